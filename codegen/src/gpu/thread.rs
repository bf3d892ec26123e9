//! What is left for one thread to do: plain loops, element copies and atomic updates.

use super::block::is_common;
use super::reduce::operation;
use crate::Context;
use crate::host::elementwise;
use crate::tree::{Axis, Ex, For, Map, Spread, Stmt, Vars, walk_mut};

/// Plain loops, the first axis outermost.
pub(super) fn in_order(axes: Vec<Axis>, unroll: bool, body: Vec<Stmt>) -> Stmt {
    let nested = axes.into_iter().rfold(body, |body, axis| {
        let pragma = (unroll && axis.count().as_int().is_some()).then(|| "unroll".to_owned());
        vec![Stmt::For(Box::new(For { axis, pragma, pragma_operands: Vec::new(), ascending: false, body }))]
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
            Stmt::Copy(copy) if copy.source.count() != Ex::Int(1) && copy.may_overlap(vars) => {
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
            let Map { axes, mut body, .. } = elementwise(copy, Spread::Sequential, vars);
            finish(&mut body, vars);
            *stmt = in_order(axes, false, body);
        }
        _ => finish_update(stmt, vars),
    });
}

fn finish_update(stmt: &mut Stmt, vars: &Vars) {
    let Stmt::Update(update) = stmt else { return };
    // A device has no atomic instructions for a thread's own memory.
    update.atomic &= update.target.base().is_none_or(|base| is_common(vars, base));
    if let Some(reduction) = update.combine.reduction.filter(|_| update.atomic && update.ty.is_number()) {
        let (target, value) = (update.target.clone().address(), update.value.clone().cast(update.ty.clone()));
        *stmt = Stmt::Eval(Ex::call("fp::gpu::atomic_update", [target, value, Ex::call(operation(reduction), [])]));
    }
}

/// Sites in device code stay only so that a mark on them can be warned about. They keep no variable alive.
pub(super) fn silence_sites(body: &mut [Stmt]) {
    walk_mut(body, &mut |stmt| {
        if let Stmt::Site(site, _) = stmt {
            site.context = Context::Device;
            site.data.clear();
            site.symbols.clear();
            (site.condition, site.work, site.routine) = (None, None, None);
        }
    });
}
