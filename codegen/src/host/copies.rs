//! Picks the way to do a copy: one assignment, a block move, the runtime's tiled copy, or a map.

use flowprobe_ir::Type;

use super::{Pass, Place};
use crate::lower::library::strided_copy;
use crate::tree::{Axis, Copy, Ex, Map, Spread, Stmt, Update, Vars, Window};

/// Copies or resolves one element.
pub(crate) fn element_copy(copy: &Copy, target: Ex, source: Ex) -> Stmt {
    let ty = copy.destination.dtype.clone();
    let value = if copy.source.dtype == ty || matches!(ty, Type::Struct(_)) { source } else { source.cast(ty.clone()) };
    match copy.combine.clone() {
        Some((combine, atomic)) => Stmt::Update(Box::new(Update { target, ty, value, combine, atomic })),
        None => Stmt::Assign(target, value),
    }
}

/// The copy as a map over its elements.
pub(crate) fn elementwise(copy: &Copy, spread: Spread, vars: &mut Vars) -> Map {
    let (source, destination) = (&copy.source, &copy.destination);
    let same_shape = source.extents == destination.extents;
    let extents = if same_shape {
        source.extents.clone()
    } else {
        vec![Ex::call("fp::min", [source.count(), destination.count()])]
    };
    let axes: Vec<Axis> =
        extents.into_iter().map(|extent| Axis::upto(vars.add("index", Type::Int64), extent)).collect();
    let element = |window: &Window| {
        if same_shape {
            window.element(axes.iter().map(|axis| axis.var.into()))
        } else {
            window.nth(axes[0].var.into())
        }
    };
    let body = vec![element_copy(copy, element(destination), element(source))];
    Map::new(format!("copy_{}", copy.label), spread, axes, body)
}

impl Pass<'_> {
    pub(super) fn copy(&mut self, copy: &Copy, place: Place<'_>) -> Stmt {
        let (source, destination) = (&copy.source, &copy.destination);
        if source.extents.is_empty() && destination.extents.is_empty() {
            return element_copy(copy, destination.element([]), source.element([]));
        }
        let pointers = [destination.pointer.clone(), source.pointer.clone()];
        let unit = |window: &Window| window.strides.iter().position(|stride| *stride == Ex::Int(1));
        let may_overlap = self.may_overlap(source, destination);
        if copy.combine.is_none() && source.dtype == destination.dtype && source.extents == destination.extents {
            if source.extents.len() == 1 && unit(source).is_some() && unit(destination).is_some() {
                return Stmt::Eval(Ex::call("fp::copy_n", pointers.into_iter().chain([source.extents[0].clone()])));
            }
            let transposes = unit(source).zip(unit(destination)).is_some_and(|(from, to)| from != to);
            if (may_overlap || (transposes && !place.in_parallel))
                && let Some(call) = strided_copy(self.text, destination, source)
            {
                return call;
            }
        }
        let spread = if place.in_parallel || may_overlap { Spread::Sequential } else { Spread::Threads };
        Stmt::Map(Box::new(elementwise(copy, spread, self.vars)))
    }

    fn may_overlap(&self, a: &Window, b: &Window) -> bool {
        match (a.pointer.base(), b.pointer.base()) {
            (Some(a), Some(b)) => a == b || !(self.vars[a].is_alone() && self.vars[b].is_alone()),
            _ => true,
        }
    }
}
