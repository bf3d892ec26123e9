//! What a reduction or a product with a vector computes, and the loops that do the same.

use flowprobe_ir::{Name, Type};

use super::{Axis, Binary, Combine, Expr, Map, Op, Sharing, Spread, Stmt, Vars, Window};
use crate::reduction::Reduction;

/// Combines the products of the factors' elements along some axes.
#[derive(Clone, Debug)]
pub struct Fold {
    /// The call of the routine that does it.
    pub call: Expr,
    /// All have the same extents.
    pub factors: Vec<Window>,
    /// It has stride zero along the folded axes, and overlaps no factor.
    pub out: Window,
    pub is_folded: Vec<bool>,
    pub reduction: Reduction,
    /// Without it, the old result counts too.
    pub start: Option<Expr>,
    /// What the total is multiplied by, and what the old result is before it is added.
    pub scales: Option<[Expr; 2]>,
}

impl Fold {
    /// The call of a tuned routine in the statement itself.
    pub fn call_in(stmt: &Stmt) -> Option<Expr> {
        let mut found = None;
        stmt.for_each_expression(&mut |expr| {
            expr.walk(&mut |part| {
                if matches!(part.parts(), Some((Op::Routine(routine), _)) if routine.unit.is_some()) {
                    found = Some(part.clone());
                }
            })
        });
        found
    }

    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let windows = self.factors.iter_mut().chain([&mut self.out]).flat_map(Window::expressions_mut);
        windows.chain([&mut self.call]).chain(&mut self.start).chain(self.scales.iter_mut().flatten())
    }

    /// Nothing for an operation or a type whose loops would be slow.
    pub fn loops(&self, label: &Name, spread: Spread, vars: &mut Vars) -> Option<Stmt> {
        let op = match self.reduction {
            _ if self.out.dtype.is_complex() || self.out.dtype == Type::Bool => return None,
            Reduction::Sum => Binary::Add,
            Reduction::Min => Binary::Min,
            Reduction::Max => Binary::Max,
            _ => return None,
        };
        // A long sum in single precision would stop growing.
        let ty = if op == Binary::Add && self.out.dtype == Type::Float32 { &Type::Float64 } else { &self.out.dtype };
        let (mut kept, mut folded, mut indices) = (Vec::new(), Vec::new(), Vec::new());
        for (extent, is_folded) in self.factors[0].extents.iter().zip(&self.is_folded) {
            let axis = (*extent != Expr::Int(1)).then(|| Axis::upto(vars.add("index", Type::Int64), extent.clone()));
            indices.push(axis.as_ref().map_or(Expr::Int(0), Axis::counter));
            if *is_folded { &mut folded } else { &mut kept }.extend(axis);
        }
        if self.factors[0].runs_by_columns() {
            kept.reverse();
            folded.reverse();
        }
        let [total, old, new] = ["total", "old", "value"].map(|name| vars.add(name, ty.clone()));
        let (sum, target) = (vars.value(total), self.out.at(&indices));
        let elements = self.factors.iter().map(|factor| factor.at(&indices).cast(&self.out.dtype));
        let term = elements.reduce(|a, b| Expr::binary(Binary::Mul, a, b))?.cast(ty);
        let result = Expr::binary(op, vars.value(old), vars.value(new)).cast(ty);
        let combine = Combine { old, new, result, reduction: Some(self.reduction), sharing: Sharing::Undecided };
        let step = vec![Stmt::update(sum.clone(), term, combine)];
        let map = |spread, axes, body| Stmt::Map(Box::new(Map::new(label.clone(), spread, axes, body)));
        let body = vec![
            Stmt::Declare(total, Some(self.start.clone().unwrap_or(target.clone()).cast(ty))),
            map(
                if kept.is_empty() { spread } else { Spread::Sequential },
                Some(folded).filter(|own| !own.is_empty())?,
                step,
            ),
            Stmt::Assign(target.clone(), self.scaled(sum, target)?.cast(&self.out.dtype)),
        ];
        Some(if kept.is_empty() { Stmt::Block(body) } else { map(spread, kept, body) })
    }

    /// Nothing if it takes a value that may be zero to say whether the old result is read.
    fn scaled(&self, total: Expr, old: Expr) -> Option<Expr> {
        let Some([alpha, beta]) = self.scales.clone() else { return Some(total) };
        let times = |by: Expr, value| if by == Expr::Int(1) { value } else { Expr::binary(Binary::Mul, by, value) };
        let total = times(alpha, total);
        Some(if beta.as_int()? == 0 { total } else { Expr::binary(Binary::Add, total, times(beta, old)) })
    }
}
