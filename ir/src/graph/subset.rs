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
///
/// ```
/// use flowprobe_ir::{Expr, Range};
///
/// let odd = Range::new(1.into(), 9.into(), 2.into());
/// assert_eq!(odd.size(), Expr::Int(5));
/// assert!(Range::index(Expr::name("i")).is_single());
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    /// The first index.
    pub start: Expr,
    /// The bound that no index passes. Unlike Python's stop, it may be an index itself.
    pub end: Expr,
    /// The distance between indices; negative to count down.
    pub step: Expr,
    /// How many consecutive indices are taken at each step.
    pub tile: Expr,
}

impl Range {
    /// A range without tiles. `end` is included.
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
///
/// It is displayed as in Python, where a range stops before its end.
///
/// ```
/// use flowprobe_ir::{Expr, Range, Subset};
///
/// let row = Subset([Range::index(Expr::name("i")), Range::new(0.into(), 7.into(), 1.into())].into());
/// assert_eq!(row.to_string(), "i, 0:8");
/// assert_eq!(row.volume(), Expr::Int(8));
/// ```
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
