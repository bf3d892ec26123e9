//! Ranges of indices: what a memlet selects, and what a map runs over.

use std::fmt;
use std::sync::Arc;

use crate::{BinaryOp, Expr, Poly};

/// The product of `factors`, without factors of one.
pub(super) fn product(factors: impl IntoIterator<Item = Expr>) -> Expr {
    let factors = factors.into_iter().filter(|factor| *factor != Expr::Int(1));
    factors.reduce(|a, b| Expr::binary(BinaryOp::Mul, a, b)).unwrap_or(Expr::Int(1))
}

/// The indices `start`, `start + step`, ... up to and **including** `end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub start: Expr,
    pub end: Expr,
    pub step: Expr,
    /// How many consecutive indices are taken at each step.
    pub tile: Expr,
}

impl Range {
    pub fn new(start: Expr, end: Expr, step: Expr) -> Range {
        Range { start, end, step, tile: Expr::Int(1) }
    }

    /// The range of one index.
    pub fn index(at: Expr) -> Range {
        Range::new(at.clone(), at, Expr::Int(1))
    }

    /// The number of steps. It is zero or negative for an empty range.
    pub fn size(&self) -> Expr {
        if self.start == self.end {
            return Expr::Int(1);
        }
        let span = Expr::binary(BinaryOp::Sub, self.end.clone(), self.start.clone());
        let steps = match self.step {
            Expr::Int(1) => span,
            _ => Expr::call("int_floor", vec![Poly::of(&span).to_expr(), self.step.clone()]),
        };
        Poly::of(&Expr::binary(BinaryOp::Add, steps, Expr::Int(1))).to_expr()
    }

    /// Whether it is known to hold exactly one index.
    pub fn is_single(&self) -> bool {
        self.size() == Expr::Int(1) && self.tile == Expr::Int(1)
    }

    /// Its start, end, step and tile.
    pub fn parts(&self) -> [&Expr; 4] {
        [&self.start, &self.end, &self.step, &self.tile]
    }
}

/// A range for each dimension.
#[derive(Clone, Debug, PartialEq)]
pub struct Subset(pub Arc<[Range]>);

impl std::ops::Deref for Subset {
    type Target = [Range];

    fn deref(&self) -> &[Range] {
        &self.0
    }
}

impl Subset {
    /// Whether it is known to select exactly one element.
    pub fn is_single(&self) -> bool {
        self.iter().all(Range::is_single)
    }

    /// The number of elements.
    pub fn volume(&self) -> Expr {
        product(self.iter().flat_map(|range| [range.size(), range.tile.clone()]))
    }
}

impl fmt::Display for Subset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.iter().enumerate() {
            write!(out, "{}{}", if index == 0 { "" } else { ", " }, range.start)?;
            if range.start != range.end {
                write!(out, ":{}", Poly::of(&Expr::binary(BinaryOp::Add, range.end.clone(), Expr::Int(1))).to_expr())?;
            }
            if range.step != Expr::Int(1) {
                write!(out, ":{}", range.step)?;
            }
        }
        Ok(())
    }
}
