//! How often something is executed: a product of loop sizes, and of sums where one size depends on another loop.

use flowprobe_ir::{BinaryOp, Expr, Name, UnaryOp};

use super::integers::{Loop, Values, mentions, normal, replace};

/// One factor of a count. It is never negative.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Factor {
    /// This integer, or zero if it is negative.
    Size(Expr),
    /// Like `Size`, but at most 1: whether a branch is taken.
    Taken(Expr),
    /// The sum of a product, over `counter` from 0 to `trips` - 1.
    Sum { counter: Name, trips: Expr, product: Vec<Factor> },
}

impl Factor {
    pub fn mentions(&self, name: &Name) -> bool {
        match self {
            Factor::Size(expr) | Factor::Taken(expr) => mentions(expr, name),
            Factor::Sum { trips, product, .. } => mentions(trips, name) || product.iter().any(|f| f.mentions(name)),
        }
    }

    /// The integer, if this is no sum.
    pub fn span(&self) -> Option<&Expr> {
        match self {
            Factor::Size(expr) | Factor::Taken(expr) => Some(expr),
            Factor::Sum { .. } => None,
        }
    }
}

/// `product` with names replaced, unless a size becomes unknown. A branch that becomes unknown is assumed to be taken,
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
            Factor::Sum { counter, trips, product } => result.push(Factor::Sum {
                counter: counter.clone(),
                trips: replace(trips, values)?,
                product: replace_in(product, values, assumed)?,
            }),
        }
    }
    Some(result)
}

/// The sum of `product` over the iterations of a loop.
pub(super) fn sum_over(product: &[Factor], over: &Loop) -> Option<Vec<Factor>> {
    let (varying, mut result): (Vec<_>, Vec<_>) = product.iter().cloned().partition(|f| f.mentions(&over.var));
    let trips = normal(&over.trips);
    if varying.is_empty() {
        result.insert(0, Factor::Size(trips));
        return Some(result);
    }
    let value = over.value(Expr::Name(over.counter.clone()));
    let mut assumed = false;
    let product = replace_in(&varying, &|name| (*name == over.var).then(|| Some(value.clone())), &mut assumed)?;
    result.insert(0, Factor::Sum { counter: over.counter.clone(), trips, product });
    (!assumed).then_some(result)
}

/// Whether the sum of `product` over `name` has a closed form.
pub(super) fn has_closed_sum(product: &[Factor], name: &Name) -> bool {
    product.iter().all(|factor| !factor.mentions(name) || factor.span().is_some_and(|span| bend(span, name).is_some()))
}

/// How an expression curves as `name` grows: 0 not at all, 1 only upwards, -1 only downwards.
fn bend(expr: &Expr, name: &Name) -> Option<i64> {
    if !mentions(expr, name) {
        return Some(0);
    }
    let agree = |a: i64, b: i64| (a * b >= 0).then_some((a + b).signum());
    match expr {
        Expr::Name(_) => Some(0),
        Expr::Unary(UnaryOp::Negate, operand) => Some(-bend(operand, name)?),
        Expr::Binary(op, operands) => {
            let [left, right] = &**operands;
            let (a, b) = (bend(left, name)?, bend(right, name)?);
            let scaled = |bend: i64, by: &Expr| if bend == 0 { Some(0) } else { Some(bend * by.as_int()?.signum()) };
            match op {
                BinaryOp::Add => agree(a, b),
                BinaryOp::Sub => agree(a, -b),
                BinaryOp::Mul if !mentions(left, name) => scaled(b, left),
                BinaryOp::Mul if !mentions(right, name) => scaled(a, right),
                _ => None,
            }
        }
        Expr::Call(call) => {
            let mut bends = call.arguments.iter().map(|argument| bend(argument, name));
            match call.function.as_str() {
                "Min" => bends.try_fold(-1, |all, next| agree(all, next?)),
                "Max" => bends.try_fold(1, |all, next| agree(all, next?)),
                "Abs" => (bends.next()?? == 0).then_some(1),
                _ => None,
            }
        }
        _ => None,
    }
}
