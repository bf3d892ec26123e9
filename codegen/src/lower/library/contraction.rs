//! The one operation behind every product node: a sum of products over labelled axes.

use flowprobe_ir::{Result, Type, refuse};

use super::Node;
use super::loops::{blended, builtin, is_small, scaled};
use crate::loops::{Binary, Expr, Fold, Stmt, Unit, Window};
use crate::reduction::Reduction;

/// A contraction of at most this many products is left to plain loops.
const SMALL: i64 = 512;

/// An operand with a label on each dimension. Dimensions with one label run together.
#[derive(Clone, Debug)]
pub(crate) struct Labelled {
    pub window: Window,
    pub labels: Vec<usize>,
}

/// `out = alpha * (the sum of the inputs' products over the axes that out lacks) + beta * out`.
///
/// All windows have the same extents: those of `out`, and then the summed ones. One that lacks an axis has stride 0.
#[derive(Clone, Debug)]
pub(crate) struct Contraction {
    pub inputs: Vec<Window>,
    pub out: Window,
    /// How many of the axes `out` has.
    pub kept: usize,
    pub alpha: Expr,
    pub beta: Expr,
    /// Whether the first input is conjugated.
    pub conjugate: bool,
}

impl Contraction {
    /// The plain product. Dimensions of extent one are broadcast.
    pub fn new(inputs: &[Labelled], out: &Labelled) -> Result<Contraction> {
        let mut axes: Vec<(usize, Expr)> = Vec::new();
        let mut kept = 0;
        for (place, operand) in std::iter::once(out).chain(inputs).enumerate() {
            for (label, extent, _) in operand.dimensions() {
                match axes.iter().find(|(known, _)| *known == label).map(|(_, extent)| extent.as_int()) {
                    None if place > 0 && out.labels.contains(&label) => {
                        refuse!("the result is too small for the operands")
                    }
                    None => axes.push((label, extent.clone())),
                    Some(Some(known)) if extent.as_int().is_some_and(|own| own.max(0) != known.max(0)) => {
                        refuse!("an axis has extent {known} in one operand and another extent in the next")
                    }
                    Some(_) => {}
                }
            }
            kept = if place == 0 { axes.len() } else { kept };
        }
        let aligned = |operand: &Labelled| {
            let stride = |label: usize| {
                let own = operand.dimensions().filter(|(own, ..)| *own == label);
                own.fold(Expr::Int(0), |sum, (.., stride)| sum + stride.clone())
            };
            let (strides, extents) = axes.iter().map(|(label, extent)| (stride(*label), extent.clone())).unzip();
            Window { extents, strides, ..operand.window.clone() }
        };
        let (inputs, out) = (inputs.iter().map(aligned).collect(), aligned(out));
        Ok(Contraction { inputs, out, kept, alpha: Expr::Int(1), beta: Expr::Int(0), conjugate: false })
    }
}

impl Labelled {
    /// The label, extent and stride of each dimension with more than one element.
    fn dimensions(&self) -> impl Iterator<Item = (usize, &Expr, &Expr)> {
        let all = self.labels.iter().zip(&self.window.extents).zip(&self.window.strides);
        all.map(|((label, extent), stride)| (*label, extent, stride)).filter(|(_, extent, _)| **extent != Expr::Int(1))
    }
}

impl Node<'_> {
    pub(super) fn contract(&mut self, product: &Contraction) {
        let Contraction { inputs, out, kept, alpha, beta, conjugate } = product;
        let ty = &out.dtype;
        let uniform = Unit::takes(ty) && *ty != Type::Bool && inputs.iter().all(|input| input.dtype == *ty);
        // An integer routine would truncate a fractional coefficient before using it.
        let exact = !ty.is_integer() || (alpha.as_int().is_some() && beta.as_int().is_some());
        let worthwhile = (kept + 1..=Unit::MAX_RANK).contains(&out.rank()) && !is_small(&out.extents, SMALL);
        match &**inputs {
            [x, y] if self.on_host() && uniform && exact && worthwhile && !conjugate => {
                let statement = if out.rank() == 1 {
                    let [from_x, from_y] = [x, y].map(|input| input.pointer.clone().read_only());
                    let arguments = [&out.extents[0], &from_x, &x.strides[0], &from_y, &y.strides[0]];
                    let sum = self.routine(Unit::Dot, "dot", &[ty], ty.clone(), arguments.map(Expr::clone));
                    Stmt::Assign(out.first(), blended(scaled(alpha, sum), beta, out.first()))
                } else {
                    let axis = |d: usize| {
                        Expr::list([&out.extents, &x.strides, &y.strides, &out.strides].map(|list| list[d].clone()))
                    };
                    let [from_x, from_y] = [x, y].map(|input| input.pointer.clone().read_only());
                    let arguments =
                        [alpha, &from_x, &from_y, beta, &out.pointer, &Expr::list((0..out.rank()).map(axis))];
                    Stmt::Eval(self.routine(Unit::Products, "contract", &[ty], Type::Void, arguments.map(Expr::clone)))
                };
                self.count_routine(2.0, &out.extents, ty);
                // A product of two matrices uses each element many times, which a tuned routine does far better.
                let is_whole = |input: &Window| !input.strides.contains(&Expr::Int(0));
                if inputs.iter().any(is_whole) {
                    self.offer_loops(&statement, |call| Fold {
                        call,
                        factors: inputs.clone(),
                        out: out.clone(),
                        is_folded: (0..out.rank()).map(|axis| axis >= *kept).collect(),
                        reduction: Reduction::Sum,
                        start: Some(Expr::Int(0)),
                        scales: Some([alpha.clone(), beta.clone()]),
                    });
                }
                self.body.push(statement);
            }
            _ if self.contract_on_device(product) => {}
            _ => self.contract_in_loops(product),
        }
    }

    fn contract_in_loops(&mut self, product: &Contraction) {
        let Contraction { inputs, out, kept, alpha, beta, conjugate } = product;
        let widest = inputs.iter().fold(out.dtype.clone(), |ty, input| ty.common(&input.dtype));
        let ty = if widest.is_float() { widest.common(&Type::Float32) } else { widest };
        let results = out.picked(&(0..*kept).collect::<Vec<_>>());
        self.for_each(&results, |node, outer| {
            let ((var, sum), inner) = (node.variable("sum", ty.clone()), node.nest("k", &out.extents[*kept..]));
            let indices = [outer, &inner.indices].concat();
            let mut factors = inputs.iter().map(|input| input.at(&indices).cast(&ty));
            let first = factors.next().unwrap_or(Expr::Int(1));
            let first = if *conjugate { builtin("conj", first) } else { first };
            let term = factors.fold(first, |term, factor| Expr::binary(Binary::Mul, term, factor));
            let mut body = vec![Stmt::Declare(var, Some(Expr::Int(0)))];
            body.extend(inner.in_order(vec![Stmt::Assign(sum.clone(), Expr::binary(Binary::Add, sum.clone(), term))]));
            let value = blended(scaled(alpha, sum), beta, results.at(outer));
            body.push(Stmt::Assign(results.at(outer), value.cast(&out.dtype)));
            body
        });
    }
}
