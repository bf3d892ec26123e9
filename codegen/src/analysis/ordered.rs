//! Which updates give other bits in another order, and which axes of a map they so bind.

use flowprobe_ir::Type;

use super::dependence::Updated;
use super::effects::Effects;
use crate::loops::{Combine, Map, Op, Spread, Stmt, VarId, any, walk};

/// Whether the order of such updates can show in the result.
pub fn order_shows(combine: &Combine, ty: &Type) -> bool {
    combine.regrouping(ty).is_none() || !(ty.is_integer() || *ty == Type::Bool)
}

/// The memory that the statement updates in an order that can show, if that is known, and how.
pub fn ordered_update(stmt: &Stmt) -> Option<(Option<VarId>, &Combine)> {
    match stmt {
        Stmt::Update(update) => (update.fetch.is_some() || order_shows(&update.combine, update.target.ty()))
            .then(|| (update.target.base(), &update.combine)),
        Stmt::Copy(copy) => {
            let combine = copy.combine.as_ref().filter(|combine| order_shows(combine, &copy.destination.dtype));
            Some((copy.destination.pointer.base(), combine?))
        }
        _ => None,
    }
}

pub fn has_ordered_updates(body: &[Stmt]) -> bool {
    any(body, &|stmt| ordered_update(stmt).is_some())
}

/// Whether threads that share `body` would fill a stream in an order of their own.
pub fn uses_streams(body: &[Stmt]) -> bool {
    let declared = Effects::of(body).declared;
    any(body, &|stmt| {
        stmt.has(&|part| match part.parts() {
            Some((Op::Method(..), [object, ..])) => object.base().is_none_or(|var| !declared.contains(&var)),
            _ => false,
        })
    })
}

/// Binds each axis along which one element gets several updates. Returns whether the others may still be moved.
pub fn bind_axes(map: &Map, updated: &[Updated], free: &mut [bool]) -> bool {
    let mut memories = Vec::new();
    walk(&map.body, &mut |stmt| memories.extend(ordered_update(stmt).map(|(memory, _)| memory)));
    if memories.contains(&None) || uses_streams(&map.body) {
        free.fill(false);
    }
    let mut may_move = true;
    for each in updated.iter().filter(|each| memories.contains(&Some(each.memory))) {
        let can_test = each.conditions.is_empty() || map.spread == Spread::Threads;
        free.iter_mut().zip(&each.apart).for_each(|(free, apart)| *free &= *apart && can_test);
        may_move &= each.conditions.is_empty();
    }
    may_move
}
