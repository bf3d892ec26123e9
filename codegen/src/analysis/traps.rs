//! Which expressions may only be evaluated where the graph evaluates them.

use crate::loops::{Axis, Conduct, Expr, Map, Op};

/// Whether evaluating `expr` elsewhere or more often could end the program, or have any other effect.
pub fn may_trap(expr: &Expr) -> bool {
    let own = match expr.parts() {
        Some((Op::Address, [place])) => return finding_may_trap(place),
        Some((Op::Binary(op), [_, divisor])) if op.divides() && !expr.ty().is_float() => !is_safe_divisor(divisor),
        Some((Op::Builtin(builtin), _)) => !builtin.is_pure() || (expr.ty().is_integer() && builtin.may_divide()),
        _ => matches!(expr, Expr::Element(_)) || !matches!(expr.conduct(), None | Some(Conduct::Pure)),
    };
    own || finding_may_trap(expr)
}

/// The same for its operands alone, which is all that taking its address evaluates.
fn finding_may_trap(expr: &Expr) -> bool {
    let mut found = false;
    expr.for_each_operand(&mut |operand| found = found || may_trap(operand));
    found
}

/// Whether the ranges of a map may be evaluated in any order, and before any of its loops.
pub fn axes_may_move(map: &Map) -> bool {
    map.is_rectangular() && !map.axes.iter().skip(1).flat_map(Axis::bounds).any(may_trap)
}

/// Dividing the smallest integer by -1 traps as well.
fn is_safe_divisor(divisor: &Expr) -> bool {
    matches!(divisor.clone().index(), Expr::Int(..=-2 | 1..))
}
