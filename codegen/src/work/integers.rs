//! The integers that a count may depend on, and the loops that it is summed over.

use flowprobe_ir::Type;

use crate::analysis::affine::normal;
use crate::loops::{Binary, Expr, Op, Unary, VarId};

/// An expression with more parts than this is given up, so that chains of substitutions cannot explode.
const MAX_PARTS: usize = 200;

/// `expr` in the few operators that a formula has, if it is integer arithmetic on variables alone.
pub(super) fn countable(expr: &Expr) -> Option<Expr> {
    if !expr.ty().is_signed() && !expr.ty().is_unsigned() {
        return None;
    }
    let Some((op, operands)) = expr.parts() else { return (!matches!(expr, Expr::Element(_))).then(|| expr.clone()) };
    match (op, operands) {
        (Op::Cast, [inner]) if expr.ty().size() >= Some(4) => countable(inner),
        (Op::Unary(Unary::Negate), [inner]) => Some(-countable(inner)?),
        (Op::Binary(op), [a, b]) => binary(*op, countable(a)?, countable(b)?),
        (Op::Builtin(builtin), [inner]) if builtin.name() == "abs" => countable(inner).map(magnitude),
        (Op::Select, [condition, then, otherwise]) => {
            let [holds, _] = cases(condition)?;
            let taken = holds.into_iter().map(Expr::at_least_zero).reduce(|a, b| a + b)?;
            let otherwise = countable(otherwise)?;
            Some(taken * (countable(then)? - otherwise.clone()) + otherwise).filter(is_small)
        }
        _ => None,
    }
}

fn magnitude(value: Expr) -> Expr {
    value.clone().max(-value)
}

fn binary(op: Binary, a: Expr, b: Expr) -> Option<Expr> {
    let remainder = |quotient| {
        (is_small(&a) && is_small(&b)).then(|| a.clone() - Expr::wide(quotient, a.clone(), b.clone()) * b.clone())
    };
    match op {
        Binary::Rem => remainder(Binary::Div),
        Binary::FloorRem => remainder(Binary::FloorDiv),
        Binary::ShiftLeft => Some(a * Expr::wide(Binary::Pow, Expr::Int(2), b)),
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Pow | Binary::Min | Binary::Max => Some(Expr::wide(op, a, b)),
        _ => op.divides().then(|| Expr::wide(op, a, b)),
    }
}

/// The ways in which a comparison of integers can hold, and those in which it can fail. Each way is a number that is 1
/// if it applies, and otherwise 0 or less.
pub(super) fn cases(condition: &Expr) -> Option<[Vec<Expr>; 2]> {
    let (op, left, right) = condition.as_binary()?;
    let (excess, one) = (countable(left)? - countable(right)?, || Expr::Int(1));
    let ways = |op: Binary| match op {
        Binary::Lt => vec![(-excess.clone()).min(one())],
        Binary::Le => vec![(one() - excess.clone()).min(one())],
        Binary::Gt => vec![excess.clone().min(one())],
        Binary::Ge => vec![(excess.clone() + one()).min(one())],
        Binary::Eq => vec![one() - magnitude(excess.clone())],
        _ => vec![(-excess.clone()).min(one()), excess.clone().min(one())],
    };
    Some([ways(op), ways(op.opposite()?)])
}

pub(super) fn mentions(expr: &Expr, var: VarId) -> bool {
    expr.mentions(&|found| found == var)
}

/// What a variable stands for: itself (`None`), an expression, or something unknown (`Some(None)`).
pub(super) type Values<'a> = &'a dyn Fn(VarId) -> Option<Option<Expr>>;

/// `expr` with variables replaced, unless one of them is unknown.
pub(super) fn replace(expr: &Expr, values: Values) -> Option<Expr> {
    if !expr.mentions(&|var| values(var).is_some()) {
        return Some(expr.clone());
    }
    if expr.mentions(&|var| matches!(values(var), Some(None))) {
        return None;
    }
    Some(normal(&expr.rewrite(&mut |part| values(part.as_var()?).flatten()))).filter(is_small)
}

fn is_small(expr: &Expr) -> bool {
    let mut parts = 0;
    expr.walk(&mut |_| parts += 1);
    parts <= MAX_PARTS
}

/// `expr` with `var` replaced by `value`.
pub(super) fn at(expr: &Expr, var: VarId, value: &Expr) -> Option<Expr> {
    replace(expr, &|found| (found == var).then(|| Some(value.clone())))
}

/// The values that a loop gives its variable.
pub(super) struct Loop {
    pub var: VarId,
    pub start: Expr,
    pub step: Expr,
    /// The number of iterations, or less than zero.
    pub trips: Expr,
    /// Stands for the number of an iteration.
    pub counter: VarId,
}

impl Loop {
    /// The variable's value in iteration `number`.
    fn value(&self, number: Expr) -> Expr {
        normal(&(self.start.clone() + self.step.clone() * number))
    }

    /// Its value in the iteration that `counter` stands for.
    pub fn current(&self) -> Expr {
        self.value(Expr::Var(self.counter, Type::Int64))
    }

    pub fn last(&self) -> Expr {
        self.value(self.trips.clone() - Expr::Int(1))
    }
}
