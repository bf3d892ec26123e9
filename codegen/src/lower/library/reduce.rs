//! Nodes that combine the elements along some axes of their input.

use flowprobe_ir::{Result, Type, parse_lambda, refuse};

use super::Node;
use super::loops::{Nest, converted, is_small};
use super::routines::{Group, MAX_RANK, paired_axes, takes};
use crate::tree::{Combine, Ex, Stmt, Update, Window};

/// A reduction of at most this many elements is left to plain loops.
const SMALL: i64 = 64;

/// A result, and the input that it is reduced from.
struct Folding {
    /// The input's shape, with extent one and stride zero along the reduced axes.
    out: Window,
    source: Window,
    /// The input's extents along the reduced axes, and one along the others.
    reduced: Vec<Ex>,
}

impl Folding {
    fn new(out: &Window, source: Window, is_reduced: impl Fn(usize) -> bool) -> Result<Folding> {
        let extents = |reduced: bool| -> Vec<Ex> {
            let extent =
                |axis: usize| if is_reduced(axis) == reduced { source.extents[axis].clone() } else { Ex::Int(1) };
            (0..source.rank()).map(extent).collect()
        };
        let mut out = out.shaped_like(&Window { extents: extents(false), ..source.clone() })?;
        (0..out.rank()).filter(|axis| is_reduced(*axis)).for_each(|axis| out.strides[axis] = Ex::Int(0));
        Ok(Folding { out, reduced: extents(true), source })
    }
}

/// The input's indices, from those of a result and those of the loops that reduce into it.
fn joined(outer: &[Ex], inner: &Nest) -> Vec<Ex> {
    outer.iter().zip(&inner.indices).map(|(outer, inner)| outer.clone() + inner.clone()).collect()
}

fn update(target: Ex, ty: &Type, value: Ex, combine: &Combine, atomic: bool) -> Stmt {
    Stmt::Update(Box::new(Update { target, ty: ty.clone(), value, combine: combine.clone(), atomic }))
}

impl Node<'_> {
    pub(super) fn reduce(&mut self) -> Result<()> {
        // These are not other ways to do the same: they also combine the values of a block's threads.
        if let Some(across_threads) = self.text("implementation")?.filter(|name| name.starts_with("CUDA (block")) {
            refuse!("a reduction with the implementation `{across_threads}` is not supported";
                help: "write it as a conflict resolution on the exit of the thread-block map");
        }
        let (source, output) = (self.only_input()?, self.only_output()?);
        let (axes, ty) = (self.axes("axes", source.rank())?, output.window.dtype.clone());
        let is_reduced = |axis: usize| axes.as_ref().is_none_or(|axes| axes.contains(&axis));
        let lambda = parse_lambda(self.text("wcr")?.unwrap_or("lambda a, b: a"))?;
        let (combine, start) = (self.scope.combine(&lambda, &ty)?, self.number("identity", &ty)?);
        if let (None, Some((_, atomic))) = (&start, output.resolution) {
            // With nothing to start from, each element goes straight into the shared output.
            let folding = Folding::new(&output.window, source, is_reduced)?;
            self.for_each(&folding.out, |node, outer| {
                let inner = node.nest("k", &folding.reduced);
                let value = converted(folding.source.at(&joined(outer, &inner)), &folding.source.dtype, &ty);
                inner.in_order(vec![update(folding.out.at(outer), &ty, value, &combine, atomic)])
            });
            return Ok(());
        }
        self.produce(&[], |node, out| {
            let folding = Folding::new(&out, source, is_reduced)?;
            if !node.reduce_by_routine(&folding, &combine, start.as_ref()) {
                let step =
                    |total, value| update(total, &ty, converted(value, &folding.source.dtype, &ty), &combine, false);
                node.fold(&folding, &ty, start, step, |total| total);
            }
            Ok(())
        })
    }

    /// Calls the runtime's reduction, if there is one for the case and it is worth a call.
    fn reduce_by_routine(&mut self, folding: &Folding, combine: &Combine, start: Option<&Ex>) -> bool {
        let Folding { out, source, reduced } = folding;
        if self.reduce_on_device([out, source], reduced, combine, start) {
            return true;
        }
        let suited = self.on_host() && takes(&out.dtype) && takes(&source.dtype) && source.rank() <= MAX_RANK;
        let Some(reduction) = combine.reduction.filter(|_| suited && !is_small(reduced, SMALL)) else { return false };
        let (option, types) = (format!("fp::Reduction::{reduction:?}"), [&out.dtype, &source.dtype]);
        let (start, line) = (start.map(|start| start.clone().cast(out.dtype.clone())), source.clone().squeezed());
        let statement = if line.rank() == 1 {
            let arguments =
                [start.unwrap_or(out.first()), line.pointer, line.extents[0].clone(), line.strides[0].clone()];
            Stmt::Assign(out.first(), self.routine(Group::Reduce, "reduce_line", (Some(&option), &types), arguments))
        } else {
            let arguments = [out.pointer.clone(), source.pointer.clone(), paired_axes(out, source)];
            Stmt::Eval(self.routine(
                Group::Reduce,
                "reduce",
                (Some(&option), &types),
                arguments.into_iter().chain(start),
            ))
        };
        self.count_routine(1.0, &source.extents, &out.dtype);
        self.body.push(statement);
        true
    }

    /// Loops that make each result in a `total` of type `ty`, from `start` or from the old result, in index order.
    fn fold(
        &mut self,
        folding: &Folding,
        ty: &Type,
        start: Option<Ex>,
        step: impl FnOnce(Ex, Ex) -> Stmt,
        finish: impl FnOnce(Ex) -> Ex,
    ) {
        self.for_each(&folding.out, |node, outer| {
            let (total, inner) = (node.variable("total", ty.clone()), node.nest("k", &folding.reduced));
            let step = step(total.into(), folding.source.at(&joined(outer, &inner)));
            let mut body = vec![Stmt::Declare(total, Some(start.unwrap_or(folding.out.at(outer))))];
            body.extend(inner.in_order(vec![step]));
            body.push(Stmt::Assign(folding.out.at(outer), finish(total.into())));
            body
        });
    }

    /// Fortran's reductions go along `dim`, or over the whole array.
    fn along_dim(&self, out: &Window, source: Window) -> Result<Folding> {
        let dim = self.dim(source.rank())?;
        Folding::new(out, source, |axis| dim.is_none_or(|dim| dim == axis))
    }

    /// Fortran's `ALL`, `ANY` and `COUNT`.
    pub(super) fn reduce_mask(&mut self, class: &str) -> Result<()> {
        let (ty, start, op) = match class {
            "AllNode" => (Type::Bool, 1, "&"),
            "AnyNode" => (Type::Bool, 0, "|"),
            _ => (Type::Int64, 0, "+"),
        };
        self.produce(&[], |node, out| {
            let folding = node.along_dim(&out, node.only_input()?)?;
            let step =
                |total: Ex, value: Ex| Stmt::Assign(total.clone(), Ex::binary(op, total, value.cast(Type::Bool)));
            node.fold(&folding, &ty, Some(Ex::Int(start)), step, |total| total);
            Ok(())
        })
    }

    /// Fortran's `NORM2`.
    pub(super) fn norm(&mut self) -> Result<()> {
        self.include("math");
        self.produce(&[], |node, out| {
            let folding = node.along_dim(&out, node.input("_x")?)?;
            let ty = folding.source.dtype.real().common(&out.dtype.real()).common(&Type::Float32);
            let step =
                |total: Ex, value| Stmt::Assign(total.clone(), Ex::binary("+", total, Ex::call("fp::norm", [value])));
            node.fold(&folding, &ty, Some(Ex::Int(0)), step, |total| Ex::call("fp::sqrt", [total]));
            Ok(())
        })
    }

    /// `ArgMin` and `ArgMax`, given the comparisons by which a later element wins with and without a tie.
    pub(super) fn find_extreme(&mut self, [strictly, or_equal]: [&'static str; 2]) -> Result<()> {
        let (source, back, origin) = (self.input("_x")?, self.flag("back", false)?, self.flag("one_based", true)?);
        let mask = self.optional_input("_mask").map(|mask| mask.broadcast(&source)).transpose()?;
        let whole = self.dim(source.rank())?.is_none();
        self.produce(&[], |node, out| {
            if whole && out.count().as_int().is_some_and(|count| usize::try_from(count) != Ok(source.rank())) {
                refuse!("the result must have one element for each of the input's {} axes", source.rank());
            }
            let folding = node.along_dim(&if whole { out.picked(&[]) } else { out.clone() }, source)?;
            node.for_each(&folding.out, |node, outer| {
                let (best, place) =
                    (node.variable("best", folding.source.dtype.clone()), node.variable("place", Type::Int64));
                let inner = node.nest("k", &folding.reduced);
                let (indices, unset) = (joined(outer, &inner), Ex::binary("<", place.into(), Ex::Int(0)));
                let value = folding.source.at(&indices);
                let beats = Ex::binary(if back { or_equal } else { strictly }, value.clone(), best.into());
                let wins = Ex::select(unset.clone(), Ex::call("!fp::isnan", [value.clone()]), beats);
                let wins = mask.iter().fold(wins, |wins, mask| Ex::binary("&&", mask.at(&indices), wins));
                let places = inner.indices.iter().zip(&folding.reduced);
                let position = places.fold(Ex::Int(0), |sum, (index, extent)| sum * extent.clone() + index.clone());
                let taken = vec![Stmt::Assign(best.into(), value), Stmt::Assign(place.into(), position)];
                let mut body = vec![Stmt::Declare(best, Some(Ex::Int(0))), Stmt::Declare(place, Some(Ex::Int(-1)))];
                body.extend(inner.in_order(vec![Stmt::If(wins, taken, Vec::new())]));
                if !back {
                    // When nothing is selected, DaCe's answer lies one step beyond the search's far end.
                    let count = Window { extents: folding.reduced.clone(), ..out.clone() }.count();
                    body.push(Stmt::If(unset, vec![Stmt::Assign(place.into(), count)], Vec::new()));
                }
                let indices = if whole { unravel(place.into(), &folding.reduced) } else { vec![place.into()] };
                for (axis, index) in (0..).zip(indices) {
                    let target = if whole { out.clone().squeezed().nth(Ex::Int(axis)) } else { folding.out.at(outer) };
                    body.push(Stmt::Assign(target, index + Ex::Int(origin.into())));
                }
                body
            });
            node.include("math");
            Ok(())
        })
    }
}

/// The indices of the element at a row-major `position`.
fn unravel(mut position: Ex, extents: &[Ex]) -> Vec<Ex> {
    let mut indices = Vec::new();
    for extent in extents.iter().rev().map(|extent| Ex::call("fp::max", [extent.clone(), Ex::Int(1)])) {
        indices.insert(0, Ex::binary("%", position.clone(), extent.clone()));
        position = position.floor_div(extent);
    }
    indices
}
