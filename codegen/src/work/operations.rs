//! The floating-point operations in an expression.
//!
//! An addition, subtraction, multiplication or division is one, and so is a call of a mathematical function. Complex
//! arithmetic counts the real operations of the textbook formula. Comparisons, signs, minima, rounding, conversions and
//! arithmetic on literals alone are free.

use flowprobe_ir::Type;

use crate::loops::{Binary, Expr, Op};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Number {
    Other,
    Real,
    Complex,
}

/// What kind of number a value is. Of what the user's C++ returns, that is guessed from its arguments.
fn number(expr: &Expr) -> Number {
    let lane = if let Type::Vector(lane, _) = expr.ty() { lane } else { expr.ty() };
    match lane {
        _ if lane.is_complex() => Number::Complex,
        _ if lane.is_float() => Number::Real,
        Type::Opaque(_) => {
            expr.parts().and_then(|(_, operands)| operands.iter().map(number).max()).unwrap_or(Number::Other)
        }
        _ => Number::Other,
    }
}

pub(super) fn flops(expr: &Expr) -> f64 {
    let mut total = 0.0;
    expr.walk(&mut |part| {
        let Some((op, operands)) = part.parts() else { return };
        let widest = || operands.iter().map(number).max().unwrap_or(Number::Other);
        let each = match (op, operands) {
            (Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)), [a, b]) => {
                arithmetic(*op, number(a), number(b))
            }
            (Op::Binary(op), _) if *op == Binary::Pow || op.divides() => f64::from(widest() != Number::Other),
            (Op::Builtin(builtin), _) if widest().max(number(part)) != Number::Other && *part.ty() != Type::Bool => {
                builtin.operations(widest() == Number::Complex).into()
            }
            (Op::User(_), _) => f64::from(widest() != Number::Other),
            _ => 0.0,
        };
        if each > 0.0 && part.any(&|leaf| matches!(leaf, Expr::Var(..) | Expr::Element(_))) {
            total += each * if let Type::Vector(_, lanes) = part.ty() { f64::from(*lanes) } else { 1.0 };
        }
    });
    total
}

fn arithmetic(op: Binary, left: Number, right: Number) -> f64 {
    match (op, left.min(right), left.max(right)) {
        (_, _, Number::Other) => 0.0,
        (_, _, Number::Real) | (Binary::Add | Binary::Sub, Number::Other | Number::Real, _) => 1.0,
        (Binary::Div, ..) if right == Number::Complex => 11.0,
        (Binary::Mul, Number::Complex, _) => 6.0,
        _ => 2.0,
    }
}
