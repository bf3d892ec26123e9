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
    /// Every element is read before any is written.
    pub(super) fn copy(&mut self, copy: &Copy, place: Place<'_>) -> Stmt {
        if !copy.may_overlap(self.vars) {
            return self.disjoint_copy(copy, place);
        }
        self.direct_copy(copy, true).unwrap_or_else(|| {
            let mut steps = Vec::new();
            let halves = copy.by_way_of_temporary(self.vars, &mut steps);
            steps.extend(halves.map(|step| self.disjoint_copy(&step, place)));
            Stmt::Block(steps)
        })
    }

    fn disjoint_copy(&mut self, copy: &Copy, place: Place<'_>) -> Stmt {
        let transposes = unit_axis(&copy.source).zip(unit_axis(&copy.destination)).is_some_and(|(from, to)| from != to);
        self.direct_copy(copy, transposes && !place.in_parallel).unwrap_or_else(|| {
            let spread = if place.in_parallel { Spread::Sequential } else { Spread::Threads };
            Stmt::Map(Box::new(elementwise(copy, spread, self.vars)))
        })
    }

    /// One statement that does the copy even if its sides overlap. It calls the tiled copy only if `tiled` allows.
    fn direct_copy(&mut self, copy: &Copy, tiled: bool) -> Option<Stmt> {
        let (source, destination) = (&copy.source, &copy.destination);
        if source.extents.is_empty() && destination.extents.is_empty() {
            return Some(element_copy(copy, destination.element([]), source.element([])));
        }
        if copy.combine.is_some() || source.dtype != destination.dtype || source.extents != destination.extents {
            return None;
        }
        if let ([count], Some(_), Some(_)) = (&source.extents[..], unit_axis(source), unit_axis(destination)) {
            let arguments = [&destination.pointer, &source.pointer, count].map(Ex::clone);
            return Some(Stmt::Eval(Ex::call("fp::copy_n", arguments)));
        }
        tiled.then(|| strided_copy(self.text, destination, source)).flatten()
    }
}

/// The dimension in which neighbours lie side by side.
fn unit_axis(window: &Window) -> Option<usize> {
    window.strides.iter().position(|stride| *stride == Ex::Int(1))
}
