//! Products and reductions of device data, where one thread for each result would leave most of the GPU idle.

use flowprobe_ir::Type;

use super::Node;
use super::contraction::Contraction;
use super::loops::{is_small, scaled};
use crate::loops::{Binary, Combine, Conduct, Expr, Routine, Sharing, Spread, Stmt, Window};
use crate::reduction::Reduction;

/// A result of at most this many terms is left to one thread.
const FEW_TERMS: i64 = 32;

/// The axes of a contraction that is a batch of matrix products: batch, rows, columns and the summed one.
fn matrix_axes(Contraction { inputs, out, kept, .. }: &Contraction) -> Option<[Option<usize>; 4]> {
    let [a, b] = &**inputs else { return None };
    let has = |window: &Window, axis: usize| window.strides[axis] != Expr::Int(0);
    let last = |own: &Window, other: &Window| (0..*kept).rfind(|axis| has(own, *axis) && !has(other, *axis));
    let (row, column) = (last(a, b)?, last(b, a)?);
    let batch = (0..*kept).find(|axis| ![row, column].contains(axis));
    (*kept <= 3 && out.rank() == kept + 1).then_some([batch, Some(row), Some(column), Some(*kept)])
}

/// Whether a sum of this type is as good in any order, and has atomic updates that do not round too early.
fn may_regroup(ty: &Type) -> bool {
    ty.is_number() && !matches!(ty, Type::Bool | Type::Float16 | Type::BFloat16)
}

impl Node<'_> {
    /// Returns false, having done nothing, if plain loops will do.
    pub(super) fn contract_on_device(&mut self, product: &Contraction) -> bool {
        let Contraction { inputs, out, kept, alpha, beta, conjugate } = product;
        let ty = &out.dtype;
        let is_exact = !ty.is_integer() || (alpha.as_int().is_some() && beta.as_int().is_some());
        let is_uniform = ty.is_number() && *ty != Type::Bool && inputs.iter().all(|input| input.dtype == *ty);
        if self.spread() != Spread::GpuGrid || !is_exact || !is_uniform || *conjugate {
            return false;
        }
        if let Some(axes) = matrix_axes(product) {
            self.gemm(product, axes);
            return true;
        }
        if !may_regroup(ty) || is_small(&out.extents[*kept..], FEW_TERMS) {
            return false;
        }
        let results = out.picked(&(0..*kept).collect::<Vec<_>>());
        if *beta != Expr::Int(1) {
            self.assign_each(&results, [results.clone()], |[old]| {
                if *beta == Expr::Int(0) { Expr::Int(0) } else { scaled(beta, old) }
            });
        }
        let [(old, before), (new, added)] = ["old", "value"].map(|name| self.variable(name, ty.clone()));
        let result = Expr::binary(Binary::Add, before, added);
        let sum = Combine { old, new, result, reduction: Some(Reduction::Sum), sharing: Sharing::Undecided };
        self.accumulate(out, &sum, |indices| {
            let term = inputs.iter().map(|input| input.at(indices)).reduce(|a, b| Expr::binary(Binary::Mul, a, b));
            scaled(alpha, term.unwrap_or(Expr::Int(1)))
        });
        true
    }

    fn gemm(&mut self, product: &Contraction, axes: [Option<usize>; 4]) {
        let Contraction { inputs, out, alpha, beta, .. } = product;
        let ty = &out.dtype;
        let list = |values: &[Expr], chosen: &[usize], absent: i64| {
            Expr::list(chosen.iter().map(|at| axes[*at].map_or(Expr::Int(absent), |axis| values[axis].clone().index())))
        };
        let arguments = [
            list(&out.extents, &[0, 1, 2, 3], 1),
            alpha.clone().cast(ty),
            inputs[0].pointer.clone().read_only(),
            list(&inputs[0].strides, &[0, 1, 3], 0),
            inputs[1].pointer.clone().read_only(),
            list(&inputs[1].strides, &[0, 3, 2], 0),
            beta.clone().cast(ty),
            out.pointer.clone(),
            list(&out.strides, &[0, 1, 2], 0),
        ];
        self.scope.program().text.include("flowprobe/gpu/gemm.hpp");
        self.count_routine(2.0, &out.extents, ty);
        let gemm =
            Routine { name: "fp::gpu::gemm".into(), types: vec![ty.clone()], conduct: Conduct::Queued, unit: None };
        self.body.push(Stmt::Eval(Expr::routine(gemm, Type::Void, arguments)));
    }

    /// Reduces `source` into `out`, which has extent one and stride zero where `reduced` has the source's extent.
    /// Returns false, having done nothing, if plain loops will do.
    pub(super) fn reduce_on_device(
        &mut self,
        [out, source]: [&Window; 2],
        reduced: &[Expr],
        combine: &Combine,
        start: Option<&Expr>,
    ) -> bool {
        let is_suited = self.spread() == Spread::GpuGrid && combine.reduction.is_some();
        if !is_suited || matches!(out.dtype, Type::Float16 | Type::BFloat16) || is_small(reduced, FEW_TERMS) {
            return false;
        }
        if let Some(start) = start {
            self.assign_each(out, [], |[]| start.clone());
        }
        let targets = Window { extents: source.extents.clone(), ..out.clone() };
        self.accumulate(&targets, combine, |indices| source.at(indices).cast(&out.dtype));
        true
    }

    /// One kernel over all of `targets`' extents, whose threads share each target.
    fn accumulate(&mut self, targets: &Window, combine: &Combine, value: impl FnOnce(&[Expr]) -> Expr) {
        self.for_each(targets, |_, indices| {
            vec![Stmt::update(targets.at(indices), value(indices), combine.with(Sharing::Undecided))]
        });
    }
}
