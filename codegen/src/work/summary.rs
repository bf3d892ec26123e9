//! What is known about a run of statements, in terms of the variables' values at its start.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::count::{has_closed_sum, replace_in, sum_over};
use super::footprint::Footprint;
use super::integers::{Loop, Values};
use crate::analysis::affine::normal;
use crate::loops::{Distinct, Expr, Factor, Term, VarId, Work};
use crate::site::Accuracy;

/// The distinct bytes of a site with more boxes than this are not worth their formula.
const MAX_BOXES: usize = 64;
/// Beyond this many terms or footprints, a formula would cost more than it tells: the sites inside have their own.
const MAX_TERMS: usize = 200;
const MAX_FOOTPRINTS: usize = 400;

#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    pub terms: Vec<Term>,
    pub accuracy: Accuracy,
    pub footprints: Vec<Footprint>,
    /// Whether `footprints` was given up.
    pub too_large: bool,
    /// The integer variables and the pointers that the statements may change.
    pub assigned: FxHashSet<VarId>,
    /// Whether a break or a continue may skip what follows.
    pub breaks: bool,
    /// The labels that a jump may go to, other than those among the statements.
    pub jumps: FxHashSet<u32>,
}

impl Summary {
    pub fn add_term(&mut self, mut term: Term) {
        for factor in std::mem::take(&mut term.times) {
            match factor.span().and_then(Expr::as_int) {
                Some(size) => {
                    (term.bytes, term.flops) = (term.bytes * size.max(0) as f64, term.flops * size.max(0) as f64)
                }
                None => term.times.push(factor),
            }
        }
        if term.bytes + term.flops == 0.0 {
            return;
        }
        if let Some(like) = self.terms.iter_mut().find(|like| like.times == term.times) {
            (like.bytes, like.flops) = (like.bytes + term.bytes, like.flops + term.flops);
        } else if self.terms.len() < MAX_TERMS {
            self.terms.push(term);
        } else {
            self.accuracy.too_low = true;
        }
    }

    pub fn add_footprint(&mut self, footprint: Footprint) {
        self.too_large |= self.footprints.len() == MAX_FOOTPRINTS;
        if self.too_large {
            self.footprints.clear();
        } else if !self.footprints.contains(&footprint) {
            self.footprints.push(footprint);
        }
    }

    /// Adds work that starts from the same values.
    pub fn add(&mut self, mut other: Summary) {
        self.accuracy |= other.accuracy;
        self.breaks |= other.breaks;
        self.jumps.extend(other.jumps);
        if other.too_large {
            (self.too_large, self.footprints) = (true, Vec::new());
        }
        other.terms.into_iter().for_each(|term| self.add_term(term));
        other.footprints.into_iter().for_each(|footprint| self.add_footprint(footprint));
        if other.assigned.len() > self.assigned.len() {
            std::mem::swap(&mut self.assigned, &mut other.assigned);
        }
        self.assigned.extend(other.assigned);
    }

    #[must_use]
    pub fn and(mut self, other: Summary) -> Summary {
        self.add(other);
        self
    }

    /// Takes it back across statements that may change `changed` in any way.
    pub fn forget(&mut self, changed: &FxHashSet<VarId>) {
        if !changed.is_empty() {
            self.replace(&|var| changed.contains(&var).then_some(None));
        }
    }

    /// What a site keeps of it. `is_origin` tells the variables that only stand for an address.
    pub fn work(&self, loaded: Vec<(VarId, Expr)>, is_origin: &dyn Fn(VarId) -> bool) -> Work {
        let mut by_array: IndexMap<VarId, Vec<Footprint>> = IndexMap::new();
        for footprint in &self.footprints {
            let boxes = by_array.entry(footprint.array).or_default();
            if !boxes.iter_mut().any(|known| known.absorb(footprint).is_some()) {
                boxes.push(footprint.clone());
            }
        }
        let is_small = by_array.values().map(Vec::len).sum::<usize>() <= MAX_BOXES;
        let distinct = by_array.values().filter(|_| is_small).map(|boxes| Distinct {
            boxes: boxes.iter().map(|each| (each.element_bytes as f64, each.count())).collect(),
            stretch: Footprint::stretch(boxes).filter(|length| !length.mentions(is_origin)),
        });
        Work { terms: self.terms.clone(), distinct: distinct.collect(), accuracy: self.accuracy, loaded }
    }

    /// Notes that the data may skip some of the work.
    pub fn may_be_skipped(&mut self) {
        self.accuracy.too_high |= !self.terms.is_empty();
    }

    /// Forgets the work, because there is no telling how often it is done.
    pub fn lose_count(&mut self) {
        self.accuracy = Accuracy { too_high: false, too_low: self.accuracy.too_low || !self.terms.is_empty() };
        (self.terms, self.footprints) = (Vec::new(), Vec::new());
    }

    /// Rewrites each term's count and each footprint. What has no answer is lost.
    fn rewrite(
        &mut self,
        mut count: impl FnMut(&[Factor]) -> Option<Vec<Factor>>,
        footprint: impl Fn(&Footprint) -> Option<Footprint>,
    ) {
        for term in std::mem::take(&mut self.terms) {
            match count(&term.times) {
                Some(times) => self.add_term(Term { times, ..term }),
                None => self.accuracy.too_low = true,
            }
        }
        self.footprints = self.footprints.iter().filter_map(footprint).collect();
    }

    pub fn replace(&mut self, values: Values) {
        let mut assumed = false;
        self.rewrite(|times| replace_in(times, values, &mut assumed), |footprint| footprint.replace(values));
        self.accuracy.too_high |= assumed;
    }

    /// Goes from one iteration to all. The probe would have to step through a sum that has no closed form, so one is
    /// accepted only if the program takes all those steps too.
    pub fn repeat(&mut self, over: &Loop, may_end_early: bool) {
        let affordable = |times: &[Factor], var: VarId| !may_end_early || has_closed_sum(times, var);
        self.rewrite(
            |times| sum_over(times, over).filter(|_| affordable(times, over.var)),
            |footprint| footprint.over(over).filter(|_| affordable(&footprint.count(), over.var)),
        );
    }

    /// The work of a branch that is taken in any one of `cases`.
    pub fn only_if(mut self, cases: &[Expr]) -> Summary {
        for term in std::mem::take(&mut self.terms) {
            for case in cases {
                let times = [Factor::Taken(normal(case))].into_iter().chain(term.times.iter().cloned()).collect();
                self.add_term(Term { times, ..term });
            }
        }
        self
    }

    /// The work of this branch or the other, whichever the data picks.
    pub fn or(mut self, mut other: Summary) -> Summary {
        let mut differ = self.terms.len() != other.terms.len();
        for term in std::mem::take(&mut other.terms) {
            if let Some(like) = self.terms.iter_mut().find(|like| like.times == term.times) {
                differ |= (like.bytes, like.flops) != (term.bytes, term.flops);
                (like.bytes, like.flops) = (like.bytes.max(term.bytes), like.flops.max(term.flops));
            } else {
                differ = true;
                other.terms.push(term);
            }
        }
        self.accuracy.too_high |= differ;
        self.add(other);
        self
    }
}
