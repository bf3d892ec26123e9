//! The bytes and operations of a site, as formulas over the variables that exist when it opens.

use super::{Expr, VarId};
use crate::site::Accuracy;

/// What one execution of a site does.
#[derive(Clone, Debug)]
pub struct Work {
    pub terms: Vec<Term>,
    /// For each array, an upper bound on the bytes that are touched at all. Empty if the site is too large to tell.
    pub distinct: Vec<Distinct>,
    pub accuracy: Accuracy,
    /// Variables that the site itself begins by loading, last first, with what a probe can load in their place.
    pub loaded: Vec<(VarId, Expr)>,
}

/// Work that is done a number of times.
#[derive(Clone, Debug)]
pub struct Term {
    pub bytes: f64,
    pub flops: f64,
    pub times: Vec<Factor>,
}

#[derive(Clone, Debug)]
pub struct Distinct {
    /// The size of an element and their number, for each box that is touched.
    pub boxes: Vec<(f64, Vec<Factor>)>,
    /// The length of a stretch of the array that holds them all, where that may be less.
    pub stretch: Option<Expr>,
}

/// One factor of a count. It is never negative.
#[derive(Clone, Debug, PartialEq)]
pub enum Factor {
    /// This integer, or zero if it is negative.
    Size(Expr),
    /// Like `Size`, but at most 1: whether a branch is taken.
    Taken(Expr),
    /// The sum of a product, over `counter` from 0 to `trips` - 1. `is_closed` says that it has a closed form.
    Sum { counter: VarId, trips: Expr, product: Vec<Factor>, is_closed: bool },
}

impl Work {
    pub fn mentions(&self, test: &dyn Fn(VarId) -> bool) -> bool {
        let boxes = self.distinct.iter().flat_map(|each| &each.boxes).flat_map(|(_, factors)| factors);
        let stretches = self.distinct.iter().flat_map(|each| &each.stretch);
        self.terms.iter().flat_map(|term| &term.times).chain(boxes).any(|factor| factor.mentions_any(test))
            || stretches.chain(self.loaded.iter().map(|(_, value)| value)).any(|expr| expr.mentions(test))
    }
}

impl Factor {
    pub fn mentions(&self, var: VarId) -> bool {
        self.mentions_any(&|found| found == var)
    }

    fn mentions_any(&self, test: &dyn Fn(VarId) -> bool) -> bool {
        match self {
            Factor::Size(expr) | Factor::Taken(expr) => expr.mentions(test),
            Factor::Sum { trips, product, .. } => {
                trips.mentions(test) || product.iter().any(|factor| factor.mentions_any(test))
            }
        }
    }

    /// The integer, if this is no sum.
    pub fn span(&self) -> Option<&Expr> {
        match self {
            Factor::Size(expr) | Factor::Taken(expr) => Some(expr),
            Factor::Sum { .. } => None,
        }
    }
}
