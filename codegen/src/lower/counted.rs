//! Finds the loops that count among those that the graph writes as a condition and a step.

use flowprobe_ir::Type;

use crate::analysis::affine::{Poly, normal};
use crate::analysis::alias::{Arguments, has_other_names};
use crate::analysis::effects::Effects;
use crate::analysis::traps::may_trap;
use crate::loops::{Axis, Binary, Expr, For, Stmt, Vars};

/// The loop `while condition: body; steps` as a counted one without its body, and what else its condition asks. The
/// counter starts from the value that it has.
pub fn recognise(condition: &Expr, steps: &[Stmt], body: &Effects, vars: &Vars) -> Option<(For, Vec<Stmt>)> {
    let [Stmt::Assign(counter @ Expr::Var(var, ty), next)] = steps else { return None };
    let (slope, step) = Poly::of(&signed(next, counter)?).linear_in(*var)?;
    let step = step.to_expr();
    let is_steady = |expr: &Expr| !body.affect(expr, Arguments::MayOverlap, vars);
    if slope.constant() != Some(1) || has_other_names(*var, vars) || !is_steady(counter) || !is_steady(&step) {
        return None;
    }
    let mut tests = Vec::new();
    conjuncts(condition, &mut tests);
    let limits = tests.iter().enumerate().filter_map(|(at, test)| Some((at, limit(test, counter)?)));
    let mut steady = limits.filter(|(_, (stop, _))| is_steady(stop));
    let (at, (stop, test)) = steady.next()?;
    let is_rising = test == Binary::Lt;
    // Its test goes first, which nothing may be able to tell.
    let is_movable = at == 0 || !tests[..=at].iter().any(|test| may_trap(test));
    let may_wrap = ty.is_unsigned() && step != Expr::Int(1);
    if step.as_int().is_some_and(|step| step == 0 || (step > 0) != is_rising) || !is_movable || may_wrap {
        return None;
    }
    tests.remove(at);
    let others = Expr::all(tests.into_iter().cloned()).map(|rest| Stmt::when(!rest, vec![Stmt::Break]));
    let axis = Axis { var: *var, start: counter.clone(), stop, step };
    Some((For { test: Some(test), declares: false, ..For::new(axis, Vec::new()) }, others.into_iter().collect()))
}

/// The counter's next value in signed arithmetic. A narrow counter is meant to wrap, and so counts nothing.
fn signed(next: &Expr, counter: &Expr) -> Option<Expr> {
    match counter.ty() {
        Type::Int32 | Type::Int64 => Some(next.clone()),
        Type::UInt32 => next
            .as_binary()
            .filter(|parts| *parts == (Binary::Add, counter, &Expr::Int(1)))
            .map(|_| counter.clone() + Expr::Int(1)),
        _ => None,
    }
}

/// The first value of the counter for which `test` fails, and how the two compare until then.
fn limit(test: &Expr, counter: &Expr) -> Option<(Expr, Binary)> {
    let (op, left, right) = test.as_binary()?;
    let (is_less, is_strict) = (matches!(op, Binary::Lt | Binary::Le), matches!(op, Binary::Lt | Binary::Gt));
    let is_exact = |side: &Expr| side.ty().is_integer() && *side.ty() != Type::UInt64;
    if !(is_less || matches!(op, Binary::Gt | Binary::Ge)) || !is_exact(left) || !is_exact(right) {
        return None;
    }
    let (slope, rest) = Poly::of(&(left.clone() - right.clone())).linear_in(counter.as_var()?)?;
    let side = slope.constant().filter(|slope| slope.abs() == 1)?;
    let direction = if is_less { side } else { -side };
    let stop = normal(&(rest.to_expr() * Expr::Int(-side) + Expr::Int(if is_strict { 0 } else { direction })));
    Some((stop, if direction > 0 { Binary::Lt } else { Binary::Gt }))
}

fn conjuncts<'e>(condition: &'e Expr, found: &mut Vec<&'e Expr>) {
    match condition.as_binary() {
        Some((Binary::And, a, b)) => [a, b].into_iter().for_each(|side| conjuncts(side, found)),
        _ => found.push(condition),
    }
}

/// Appends `stmt`. A counted loop takes over an assignment to its counter that comes just before it.
pub fn append(out: &mut Vec<Stmt>, mut stmt: Stmt) {
    if let (Stmt::For(counted), Some(Stmt::Assign(counter, start))) = (&mut stmt, out.last())
        && !counted.declares
        && counted.axis.start == *counter
        && counter.as_var() == Some(counted.axis.var)
        && start.ty().is_integer()
        && start.ty().common(counter.ty()) == *counter.ty()
    {
        counted.axis.start = start.clone();
        out.pop();
    }
    out.push(stmt);
}
