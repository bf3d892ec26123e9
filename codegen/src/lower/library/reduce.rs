//! Nodes that combine the elements along some axes of their input.

use flowprobe_ir::{Result, Type, parse_lambda, refuse};

use super::Node;
use super::loops::{Nest, builtin, is_small};
use crate::loops::{Axis, Binary, Combine, Expr, Fold, Sharing, Stmt, Unit, Window, class};
use crate::site::Context;

/// A reduction of at most this many elements is left to plain loops.
const SMALL: i64 = 64;

/// A result, and the input that it is reduced from.
struct Folding {
    /// The input's shape, with extent one and stride zero along the reduced axes.
    out: Window,
    source: Window,
    /// The input's extents along the reduced axes, and one along the others.
    reduced: Vec<Expr>,
}

impl Folding {
    fn new(out: &Window, source: Window, is_reduced: impl Fn(usize) -> bool) -> Result<Folding> {
        let extents = |reduced: bool| -> Vec<Expr> {
            let extent =
                |axis: usize| if is_reduced(axis) == reduced { source.extents[axis].clone() } else { Expr::Int(1) };
            (0..source.rank()).map(extent).collect()
        };
        let mut out = out.shaped_like(&Window { extents: extents(false), ..source.clone() })?;
        (0..out.rank()).filter(|axis| is_reduced(*axis)).for_each(|axis| out.strides[axis] = Expr::Int(0));
        Ok(Folding { out, reduced: extents(true), source })
    }
}

/// The input's indices, from those of a result and those of the loops that reduce into it.
fn joined(outer: &[Expr], inner: &Nest) -> Vec<Expr> {
    outer.iter().zip(&inner.indices).map(|(outer, inner)| outer.clone() + inner.clone()).collect()
}

impl Node<'_> {
    pub(super) fn reduce(&mut self) -> Result<()> {
        let (source, output) = (self.only_input()?, self.only_output()?);
        let (axes, ty) = (self.axes("axes", source.rank())?, output.window.dtype.clone());
        let is_reduced = |axis: usize| axes.as_ref().is_none_or(|axes| axes.contains(&axis));
        let lambda = parse_lambda(self.text("wcr")?.unwrap_or("lambda a, b: a"))?;
        let (combine, start) = (self.scope.combine(&lambda, &ty)?, self.number("identity", &ty)?);
        if self.text("implementation")? == Some("CUDA (block)") {
            return self.reduce_across_block(source, &ty, &combine);
        }
        if let (None, Some(Combine { sharing, .. })) = (&start, output.resolution) {
            // With nothing to start from, each element goes straight into the shared output.
            let folding = Folding::new(&output.window, source, is_reduced)?;
            self.for_each(&folding.out, |node, outer| {
                let inner = node.nest("k", &folding.reduced);
                let value = folding.source.at(&joined(outer, &inner)).cast(&ty);
                inner.in_order(vec![Stmt::update(folding.out.at(outer), value, combine.with(sharing))])
            });
            return Ok(());
        }
        self.produce(&[], |node, out| {
            let folding = Folding::new(&out, source, is_reduced)?;
            if !node.reduce_by_routine(&folding, &combine, start.as_ref()) {
                let step = |total, value: Expr| Stmt::update(total, value.cast(&ty), combine.clone());
                node.fold(&folding, &ty, start, step, |total| total);
            }
            Ok(())
        })
    }

    /// This is no other way to do the same: it combines the input of all the block's threads. As in DaCe, the identity
    /// plays no part.
    fn reduce_across_block(&mut self, source: Window, ty: &Type, combine: &Combine) -> Result<()> {
        if self.site.context != Context::Device {
            refuse!("a `CUDA (block)` reduction is not in a kernel"; help: "put it in a thread-block map");
        }
        self.produce(&[], |node, out| {
            let ((var, total), (position, _)) = (node.variable("total", ty.clone()), node.variable("k", Type::Int64));
            let rest = Axis { start: Expr::Int(1), ..Axis::upto(position, source.count()) };
            let step = Stmt::update(total.clone(), source.nth(rest.counter()).cast(ty), combine.clone());
            node.body.push(Stmt::Declare(var, Some(source.first().cast(ty))));
            node.body.extend((rest.stop != Expr::Int(1)).then(|| Stmt::repeat(rest, vec![step])));
            node.body.push(Stmt::update(total.clone(), total.clone(), combine.with(Sharing::Gathered)));
            node.body.push(Stmt::Assign(out.first(), total));
            Ok(())
        })
    }

    /// Calls the runtime's reduction, if there is one for the case and it is worth a call.
    fn reduce_by_routine(&mut self, folding: &Folding, combine: &Combine, start: Option<&Expr>) -> bool {
        let Folding { out, source, reduced } = folding;
        if self.reduce_on_device([out, source], reduced, combine, start) {
            return true;
        }
        let suited =
            self.on_host() && Unit::takes(&out.dtype) && Unit::takes(&source.dtype) && source.rank() <= Unit::MAX_RANK;
        let Some(reduction) = combine.reduction.filter(|_| suited && !is_small(reduced, SMALL)) else { return false };
        let types = [&class(&format!("Reduction::{reduction:?}")), &out.dtype, &source.dtype];
        let (start, line) = (start.map(|start| start.clone().cast(&out.dtype)), source.clone().squeezed());
        let (factors, is_folded) = (vec![source.clone()], reduced.iter().map(|own| *own != Expr::Int(1)).collect());
        let (result, first, scales) = (out.clone(), start.clone(), None);
        let fold = |call| Fold { call, factors, out: result, is_folded, reduction, start: first, scales };
        let statement = if line.rank() == 1 {
            let arguments = [
                start.unwrap_or(out.first()),
                line.pointer.read_only(),
                line.extents[0].clone(),
                line.strides[0].clone(),
            ];
            Stmt::Assign(out.first(), self.routine(Unit::Reduce, "reduce_line", &types, out.dtype.clone(), arguments))
        } else {
            let arguments = [out.pointer.clone(), source.pointer.clone().read_only(), out.paired_with(source)];
            Stmt::Eval(self.routine(Unit::Reduce, "reduce", &types, Type::Void, arguments.into_iter().chain(start)))
        };
        self.count_routine(1.0, &source.extents, &out.dtype);
        self.offer_loops(&statement, fold);
        self.body.push(statement);
        true
    }

    /// Loops that make each result in a `total` of type `ty`, from `start` or from the old result, in index order.
    fn fold(
        &mut self,
        folding: &Folding,
        ty: &Type,
        start: Option<Expr>,
        step: impl FnOnce(Expr, Expr) -> Stmt,
        finish: impl FnOnce(Expr) -> Expr,
    ) {
        self.for_each(&folding.out, |node, outer| {
            let ((var, total), inner) = (node.variable("total", ty.clone()), node.nest("k", &folding.reduced));
            let step = step(total.clone(), folding.source.at(&joined(outer, &inner)));
            let mut body = vec![Stmt::Declare(var, Some(start.unwrap_or(folding.out.at(outer))))];
            body.extend(inner.in_order(vec![step]));
            body.push(Stmt::Assign(folding.out.at(outer), finish(total)));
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
            "AllNode" => (Type::Bool, 1, Binary::BitAnd),
            "AnyNode" => (Type::Bool, 0, Binary::BitOr),
            _ => (Type::Int64, 0, Binary::Add),
        };
        self.produce(&[], |node, out| {
            let folding = node.along_dim(&out, node.only_input()?)?;
            let step = |total: Expr, value: Expr| {
                Stmt::Assign(total.clone(), Expr::binary(op, total, value.cast(&Type::Bool)))
            };
            node.fold(&folding, &ty, Some(Expr::Int(start)), step, |total| total);
            Ok(())
        })
    }

    /// Fortran's `NORM2`.
    pub(super) fn norm(&mut self) -> Result<()> {
        self.produce(&[], |node, out| {
            let folding = node.along_dim(&out, node.input("_x")?)?;
            let ty = folding.source.dtype.real().common(&out.dtype.real()).common(&Type::Float32);
            let step = |total: Expr, value| {
                Stmt::Assign(total.clone(), Expr::binary(Binary::Add, total, builtin("norm", value)))
            };
            node.fold(&folding, &ty, Some(Expr::Int(0)), step, |total| builtin("sqrt", total));
            Ok(())
        })
    }

    /// `ArgMin` and `ArgMax`, given the comparisons by which a later element wins with and without a tie.
    pub(super) fn find_extreme(&mut self, [strictly, or_equal]: [Binary; 2]) -> Result<()> {
        let (source, back, origin) = (self.input("_x")?, self.flag("back", false)?, self.flag("one_based", true)?);
        let mask = self.optional_input("_mask").map(|mask| mask.broadcast(&source)).transpose()?;
        let whole = self.dim(source.rank())?.is_none();
        self.produce(&[], |node, out| {
            if whole && out.count().as_int().is_some_and(|count| usize::try_from(count) != Ok(source.rank())) {
                refuse!("the result must have one element for each of the input's {} axes", source.rank());
            }
            let folding = node.along_dim(&if whole { out.picked(&[]) } else { out.clone() }, source)?;
            node.for_each(&folding.out, |node, outer| {
                let (best_var, best) = node.variable("best", folding.source.dtype.clone());
                let (place_var, place) = node.variable("place", Type::Int64);
                let inner = node.nest("k", &folding.reduced);
                let (indices, unset) = (joined(outer, &inner), Expr::binary(Binary::Lt, place.clone(), Expr::Int(0)));
                let value = folding.source.at(&indices);
                let beats = Expr::binary(if back { or_equal } else { strictly }, value.clone(), best.clone());
                let wins = Expr::select(unset.clone(), !builtin("isnan", value.clone()), beats);
                let wins = mask.iter().fold(wins, |wins, mask| Expr::binary(Binary::And, mask.at(&indices), wins));
                let places = inner.indices.iter().zip(&folding.reduced);
                let position = places.fold(Expr::Int(0), |sum, (index, extent)| sum * extent.clone() + index.clone());
                let taken = vec![Stmt::Assign(best, value), Stmt::Assign(place.clone(), position)];
                let mut body =
                    vec![Stmt::Declare(best_var, Some(Expr::Int(0))), Stmt::Declare(place_var, Some(Expr::Int(-1)))];
                body.extend(inner.in_order(vec![Stmt::when(wins, taken)]));
                if !back {
                    // When nothing is selected, DaCe's answer lies one step beyond the search's far end.
                    let count = Window { extents: folding.reduced.clone(), ..out.clone() }.count();
                    body.push(Stmt::If(unset, vec![Stmt::Assign(place.clone(), count)], Vec::new()));
                }
                let indices = if whole { unravel(place.clone(), &folding.reduced) } else { vec![place.clone()] };
                for (axis, index) in (0..).zip(indices) {
                    let target =
                        if whole { out.clone().squeezed().nth(Expr::Int(axis)) } else { folding.out.at(outer) };
                    body.push(Stmt::Assign(target, index + Expr::Int(origin.into())));
                }
                body
            });

            Ok(())
        })
    }
}

/// The indices of the element at a row-major `position`.
fn unravel(mut position: Expr, extents: &[Expr]) -> Vec<Expr> {
    let mut indices = Vec::new();
    for extent in extents.iter().rev().map(|extent| extent.clone().max(Expr::Int(1))) {
        indices.insert(0, Expr::wide(Binary::Rem, position.clone(), extent.clone()));
        position = position.floor_div(extent);
    }
    indices
}
