//! Whether two variables may lead to one memory, and whether two indices of a buffer may mean one element.

use flowprobe_ir::Type;

use super::affine::Poly;
use crate::loops::{Binary, Buffer, Conduct, Copy, Element, Expr, Reach, VarId, Vars, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    No,
    /// Only if the caller passes arrays that overlap.
    ByCaller,
    Maybe,
}

/// What a question takes for granted about the caller's arrays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arguments {
    /// Because that has been checked, or because the graph promises that the work in question is independent.
    Apart,
    MayOverlap,
}

impl Alias {
    pub fn is_possible(self, arguments: Arguments) -> bool {
        self == Alias::Maybe || (self == Alias::ByCaller && arguments == Arguments::MayOverlap)
    }
}

/// Whether it may lead to another variable's memory.
pub fn is_open(var: VarId, vars: &Vars) -> bool {
    vars[var].reach == Reach::Open
}

pub fn is_argument(var: VarId, vars: &Vars) -> bool {
    vars[var].reach == Reach::Argument
}

/// Whether any other variable may lead to it.
pub fn has_other_names(var: VarId, vars: &Vars) -> bool {
    vars[var].is_memory() || vars[var].reach != Reach::Own
}

pub fn between(a: VarId, b: VarId, vars: &Vars) -> Alias {
    let leads_to = |from, to| is_open(from, vars) && has_other_names(to, vars);
    if a == b || leads_to(a, b) || leads_to(b, a) {
        Alias::Maybe
    } else if is_argument(a, vars) && is_argument(b, vars) {
        Alias::ByCaller
    } else {
        Alias::No
    }
}

pub fn between_windows(a: &Window, b: &Window, vars: &Vars) -> Alias {
    a.pointer.base().zip(b.pointer.base()).map_or(Alias::Maybe, |(a, b)| between(a, b, vars))
}

/// Whether both are known to be the same elements in the same order.
pub fn is_same(a: &Window, b: &Window) -> bool {
    let (a, b) = (a.clone().squeezed(), b.clone().squeezed());
    (address(&a.pointer), a.extents, a.strides) == (address(&b.pointer), b.extents, b.strides)
}

/// A pointer as the one that it is computed from, and the elements between the two.
pub fn address(pointer: &Expr) -> (&Expr, Poly) {
    if let Some(Expr::Element(element)) = pointer.addressed() { position(element) } else { (pointer, Poly::default()) }
}

/// An element as the pointer that it is reached from, and how far it lies from there.
pub fn position(element: &Element) -> (&Expr, Poly) {
    let ((root, start), own) = (address(&element.buffer.start), Poly::offset_of(element));
    start.plus(&own, 1).map_or((&element.buffer.start, own), |offset| (root, offset))
}

/// Whether an element may be written before it is read, if the elements are copied one by one.
pub fn within_copy(Copy { source, destination, .. }: &Copy, vars: &Vars) -> Alias {
    let alias = between_windows(source, destination, vars);
    let is_in_place = || source.dtype == destination.dtype && is_same(source, destination);
    if alias == Alias::No || (is_in_place() && layout(&source.buffer()) == Layout::Distinct) {
        Alias::No
    } else {
        alias
    }
}

/// Whether different indices of a buffer mean different elements.
#[derive(Debug, PartialEq)]
pub enum Layout {
    Distinct,
    /// It depends on symbols. The condition settles it, if the library is given all that this takes.
    DistinctIf(Option<Expr>),
    Overlapping,
}

pub fn layout(buffer: &Buffer) -> Layout {
    let axes = buffer.extents.iter().zip(&buffer.strides).filter(|(extent, _)| **extent != Some(Expr::Int(1)));
    layout_of_axes(axes.collect())
}

/// The same without the axes whose stride is zero, whose indices mean nothing.
pub fn layout_of_moving_axes(buffer: &Buffer) -> Layout {
    let moves = |(extent, stride): &(&Option<Expr>, &Expr)| **extent != Some(Expr::Int(1)) && **stride != Expr::Int(0);
    layout_of_axes(buffer.extents.iter().zip(&buffer.strides).filter(moves).collect())
}

fn layout_of_axes(axes: Vec<(&Option<Expr>, &Expr)>) -> Layout {
    let magnitude = |stride: &Expr| {
        let stride = Poly::of(stride);
        let is_negative = stride.terms().all(|(_, times)| times < 0);
        stride.times(&Poly::from(if is_negative { -1 } else { 1 })).unwrap_or(stride)
    };
    let mut rest: Vec<_> =
        axes.iter().map(|(extent, stride)| (extent.as_ref().map(Poly::of), magnitude(stride))).collect();
    let is_repeated = |at: usize| rest[..at].iter().any(|(_, stride)| *stride == rest[at].1);
    if (0..rest.len()).any(|at| rest[at].1 == Poly::default() || is_repeated(at)) {
        return Layout::Overlapping;
    }
    // Each axis has to step past all that the axes with smaller strides reach.
    let mut reach = Some(Poly::default());
    let gap = |stride: &Poly, reach: &Option<Poly>| stride.plus(reach.as_ref()?, -1)?.constant().filter(|gap| *gap > 0);
    while let Some((_, next)) = (0..rest.len()).filter_map(|at| Some((gap(&rest[at].1, &reach)?, at))).min() {
        let (extent, stride) = rest.remove(next);
        reach = extent.and_then(|extent| reach?.plus(&extent.plus(&1.into(), -1)?.times(&stride)?, 1));
    }
    let known: Option<Vec<Expr>> =
        axes.iter().map(|(extent, stride)| Some(Expr::list([(*extent).clone()?, (*stride).clone()]))).collect();
    match &axes[..] {
        _ if rest.is_empty() => Layout::Distinct,
        [(_, stride)] => Layout::DistinctIf(Some(Expr::binary(Binary::Ne, (*stride).clone(), Expr::Int(0)))),
        _ if known.as_ref().is_some_and(|known| !known.iter().any(|axis| axis.mentions(&|_| true))) => {
            Layout::Overlapping
        }
        _ => Layout::DistinctIf(
            known.map(|known| Expr::call("fp::is_distinct", Conduct::Pure, Type::Bool, [Expr::list(known)])),
        ),
    }
}

/// Whether the elements fill one block of memory from the buffer's start on, in some order of the axes.
pub fn is_dense(buffer: &Buffer) -> bool {
    dense_order(buffer).is_some()
}

/// That order, from the smallest stride on, without the axes of one element.
pub fn dense_order(Buffer { extents, strides, .. }: &Buffer) -> Option<Vec<usize>> {
    let mut rest = Vec::from_iter((0..extents.len()).filter(|axis| extents[*axis] != Some(Expr::Int(1))));
    let (mut order, mut expected) = (Vec::new(), Expr::Int(1));
    while let Some(found) = rest.iter().position(|axis| Poly::of(&strides[*axis]) == Poly::of(&expected)) {
        let axis = rest.remove(found);
        expected = expected * extents[axis].clone()?;
        order.push(axis);
    }
    rest.is_empty().then_some(order)
}
