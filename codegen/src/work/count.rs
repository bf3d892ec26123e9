//! How often something is executed: a product of loop sizes, and of sums where one size depends on another loop.

use super::integers::{Loop, Values, mentions, replace};
use crate::analysis::affine::normal;
use crate::loops::{Binary, Expr, Factor, Op, Unary, VarId};

fn sum(counter: VarId, trips: Expr, product: Vec<Factor>) -> Factor {
    let is_closed = has_closed_sum(&product, counter) && product.iter().all(|factor| factor.span().is_some());
    Factor::Sum { counter, trips, product, is_closed }
}

/// `product` with variables replaced, unless a size becomes unknown. A branch that becomes unknown is assumed to be taken,
/// which sets `assumed`.
pub(super) fn replace_in(product: &[Factor], values: Values, assumed: &mut bool) -> Option<Vec<Factor>> {
    let mut result = Vec::new();
    for factor in product {
        match factor {
            Factor::Size(expr) => result.push(Factor::Size(replace(expr, values)?)),
            Factor::Taken(expr) => match replace(expr, values) {
                Some(expr) => result.push(Factor::Taken(expr)),
                None => *assumed = true,
            },
            Factor::Sum { counter, trips, product, .. } => {
                result.push(sum(*counter, replace(trips, values)?, replace_in(product, values, assumed)?))
            }
        }
    }
    Some(result)
}

/// The sum of `product` over the iterations of a loop.
pub(super) fn sum_over(product: &[Factor], over: &Loop) -> Option<Vec<Factor>> {
    let (varying, mut result): (Vec<_>, Vec<_>) = product.iter().cloned().partition(|f| f.mentions(over.var));
    let trips = normal(&over.trips);
    if varying.is_empty() {
        result.insert(0, Factor::Size(trips));
        return Some(result);
    }
    let value = over.current();
    let mut assumed = false;
    let product = replace_in(&varying, &|var| (var == over.var).then(|| Some(value.clone())), &mut assumed)?;
    result.insert(0, sum(over.counter, trips, product));
    (!assumed).then_some(result)
}

/// Whether the sum of `product` over `var` has a closed form.
pub(super) fn has_closed_sum(product: &[Factor], var: VarId) -> bool {
    product.iter().all(|factor| !factor.mentions(var) || factor.span().is_some_and(|span| bend(span, var).is_some()))
}

/// How an expression curves as `var` grows: 0 not at all, 1 only upwards, -1 only downwards.
fn bend(expr: &Expr, var: VarId) -> Option<i64> {
    if !mentions(expr, var) {
        return Some(0);
    }
    let agree = |a: i64, b: i64| (a * b >= 0).then_some((a + b).signum());
    let scaled = |bend: i64, by: &Expr| if bend == 0 { Some(0) } else { Some(bend * by.as_int()?.signum()) };
    match expr.parts() {
        None => Some(0),
        Some((Op::Cast, [inner])) => bend(inner, var),
        Some((Op::Unary(Unary::Negate), [inner])) => Some(-bend(inner, var)?),
        Some((Op::Binary(op), [left, right])) => {
            let (a, b) = (bend(left, var)?, bend(right, var)?);
            match op {
                Binary::Add => agree(a, b),
                Binary::Sub => agree(a, -b),
                Binary::Mul if !mentions(left, var) => scaled(b, left),
                Binary::Mul if !mentions(right, var) => scaled(a, right),
                Binary::Min => agree(agree(-1, a)?, b),
                Binary::Max => agree(agree(1, a)?, b),
                _ => None,
            }
        }
        _ => None,
    }
}
