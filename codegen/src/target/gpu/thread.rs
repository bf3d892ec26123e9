//! What is left for one thread to do: plain loops, element copies and atomic updates.

use super::block::is_common;
use super::reduce::operation;
use crate::analysis::alias;
use crate::loops::{
    Axis, Conduct, Detail, Expr, For, Hint, Map, Sharing, Sites, Spread, Stmt, Vars, unknown, walk, walk_mut,
};
use crate::site::Context;
use flowprobe_ir::Type;

/// Plain loops, the first axis outermost.
pub(super) fn in_order(axes: Vec<Axis>, unroll: bool, body: Vec<Stmt>) -> Stmt {
    let nested = axes.into_iter().rfold(body, |body, axis| {
        let hint = (unroll && axis.count().as_int().is_some()).then_some(Hint::Unroll(None));
        vec![Stmt::For(Box::new(For { hint, ..For::new(axis, body) }))]
    });
    match <[Stmt; 1]>::try_from(nested) {
        Ok([only @ Stmt::For(_)]) => only,
        Ok(body) => Stmt::Block(body.into()),
        Err(body) => Stmt::Block(body),
    }
}

/// Sends each copy whose sides may overlap through an array of the thread's own.
pub(super) fn hold_overlapping_copies(body: &mut [Stmt], vars: &mut Vars) {
    for stmt in body {
        match stmt {
            Stmt::Copy(copy)
                if copy.source.count() != Expr::Int(1) && alias::within_copy(copy, vars) == alias::Alias::Maybe =>
            {
                let mut steps = Vec::new();
                let halves = copy.by_way_of_temporary(vars, &mut steps);
                steps.extend(halves.map(|step| Stmt::Copy(Box::new(step))));
                *stmt = Stmt::Block(steps);
            }
            _ => stmt.for_each_list_mut(&mut |inner| hold_overlapping_copies(inner, vars)),
        }
    }
}

/// Turns the remaining maps and copies into loops, and atomic updates into the device's.
pub(super) fn finish(body: &mut [Stmt], vars: &mut Vars) {
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Map(map) => {
            let Map { axes, unroll, body, .. } = &mut **map;
            *stmt = in_order(std::mem::take(axes), *unroll, std::mem::take(body));
        }
        Stmt::Copy(copy) => {
            let Map { axes, mut body, .. } = copy.elementwise(Spread::Sequential, vars);
            finish(&mut body, vars);
            *stmt = in_order(axes, false, body);
        }
        _ => finish_update(stmt, vars),
    });
}

fn finish_update(stmt: &mut Stmt, vars: &Vars) {
    let Stmt::Update(update) = stmt else { return };
    // A device has no atomic instructions for a thread's own memory.
    if update.combine.sharing == Sharing::Atomic && update.target.base().is_some_and(|base| !is_common(vars, base)) {
        update.combine.sharing = Sharing::Alone;
    }
    if let Some(reduction) = update.combine.reduction.filter(|_| update.combine.sharing == Sharing::Atomic) {
        let (target, value) = (update.target.clone().address(), update.value.clone().cast(update.target.ty()));
        let operation = Expr::call(&operation(reduction), Conduct::Pure, unknown(), []);
        *stmt =
            Stmt::Eval(Expr::call("fp::gpu::atomic_update", Conduct::Memory, Type::Void, [target, value, operation]));
    }
}

/// Sites in device code stay only so that a mark on them can be warned about. They keep no variable alive.
pub(super) fn silence_sites(body: &[Stmt], sites: &mut Sites) {
    walk(body, &mut |stmt| {
        let own = match stmt {
            Stmt::Site(site, _) => Some(*site),
            Stmt::For(counted) => counted.guard,
            _ => None,
        };
        let Some(site) = own.map(|site| &mut sites[site]) else { return };
        (site.context, site.work) = (Context::Device, None);
        match &mut site.detail {
            Detail::State { symbols: Some(mark), .. } => (mark.symbols, mark.condition) = (Vec::new(), None),
            detail => *detail = Detail::None,
        }
    });
}
