//! Which iterations of a map may touch the same element.
//!
//! All the accesses to one memory are judged together, through views and nested graphs too, since two that are each
//! safe alone may still collide with each other.

use std::rc::Rc;

use flowprobe_ir::Storage;
use indexmap::IndexMap;

use super::access::{self, Access, How, Region};
use super::affine::Poly;
use super::alias::{self, Alias, Layout};
use super::effects::Effects;
use super::ranges::{Ranges, Side};
use super::traps::may_trap;
use crate::loops::{Axis, Buffer, Conduct, Expr, Map, Sharing, Stmt, VarId, VarSet, Vars, walk};
use crate::reduction::Reduction;

/// Memory with more pairs of different accesses than this is taken to carry a dependence.
const MAX_PAIRS: usize = 4096;

/// What is known about the iterations of one map.
pub struct Dependence {
    /// For each axis: whether iterations that differ in it are independent, but for updates that may be reordered.
    pub free: Vec<bool>,
    /// The memory that iterations share and update.
    pub updated: Vec<Updated>,
}

pub struct Updated {
    pub memory: VarId,
    /// For each axis: whether iterations that differ in it write different elements.
    pub apart: Vec<bool>,
    /// `apart` is only true if these hold, which can be tested before the map.
    pub conditions: Vec<Expr>,
}

/// An access, seen from the map as a whole.
#[derive(PartialEq)]
struct Touch {
    changes: bool,
    /// Set for an update that may be reordered with its like.
    reduction: Option<Reduction>,
    is_undecided: bool,
    levels: Vec<Level>,
}

/// Where an access lies in one of the buffers that hold it.
#[derive(PartialEq)]
struct Level {
    buffer: Rc<Buffer>,
    /// For each of its axes, lower and upper bounds on the index, in which only the map's own counters vary.
    bounds: Vec<[Vec<Poly>; 2]>,
}

/// The memory that each execution of `body` has for itself.
pub fn private(body: &[Stmt], effects: &Effects, vars: &Vars) -> VarSet {
    let mut allocated = VarSet::default();
    walk(body, &mut |stmt| allocated.extend(if let Stmt::Allocate(new) = stmt { Some(new.pointer) } else { None }));
    let is_own = |var: &VarId| vars[*var].ty.pointee().is_none() || allocated.contains(var);
    let declared = effects.declared.iter().copied().filter(|var| is_own(var) && !alias::is_open(*var, vars));
    let of_thread = |var: &VarId| vars[*var].per_thread || vars[*var].storage == Storage::ThreadLocal;
    declared.chain(effects.all().filter(of_thread)).collect()
}

/// The memory that `body` touches only by updates with one reduction, so that nothing in it can tell their order.
pub fn only_reduced(body: &[Stmt], effects: &Effects, vars: &Vars) -> Vec<(VarId, Reduction)> {
    let (mut uses, mut meets_others) = (IndexMap::<VarId, Option<Reduction>>::new(), false);
    walk(body, &mut |stmt| {
        meets_others |= matches!(stmt, Stmt::Parallel(_)) || stmt.has(&|part| part.conduct() == Some(Conduct::Barrier));
        access::of_statement(stmt, &mut |Access { var, how, .. }| {
            let own = match (stmt, how) {
                (Stmt::Update(update), How::Update(combine)) if update.fetch.is_none() => {
                    combine.regrouping(update.target.ty())
                }
                _ => None,
            };
            uses.entry(var).and_modify(|known| *known = known.filter(|known| own == Some(*known))).or_insert(own);
        });
    });
    let is_alone = |own: VarId| {
        !alias::is_open(own, vars)
            && effects.all().all(|var| var == own || alias::between(own, var, vars) != Alias::Maybe)
    };
    uses.into_iter()
        .filter_map(|(var, own)| Some((var, own?)))
        .filter(|(var, _)| !meets_others && is_alone(*var))
        .collect()
}

impl Dependence {
    /// `effects` are those of the map's body.
    pub fn of(map: &Map, effects: &Effects, vars: &Vars) -> Dependence {
        let private = private(&map.body, effects, vars);
        let ranges = Ranges::new(&map.axes, &map.body, effects, vars);
        let mut judge = Judge { map, ranges, touches: IndexMap::new(), conditions: Vec::new() };
        judge.collect(&|var| effects.changes(var) && !private.contains(&var));

        let shared = || effects.all().filter(|var| !private.contains(var));
        let is_tangled = |own: VarId| {
            alias::is_open(own, vars)
                || shared().any(|var| var != own && alias::between(own, var, vars) == Alias::Maybe)
        };
        let touches = std::mem::take(&mut judge.touches);
        let memories: Vec<_> = touches.iter().map(|(var, touches)| (*var, &touches[..], is_tangled(*var))).collect();

        let is_sealed = !effects.is_opaque && effects.rebound.iter().all(|var| effects.declared.contains(var));
        let free = judge.largest_set(|judge, axis, fixed| {
            let is_promised = axis < map.promised;
            let mut doubtful = memories.iter().filter(|(var, ..)| !is_promised || vars[*var].is_scratch);
            (is_promised || is_sealed)
                && doubtful.all(|(_, touches, is_tangled)| !is_tangled && judge.is_free(touches, axis, fixed))
        });

        let mut updated = Vec::new();
        for (memory, touches, _) in memories.iter().filter(|(_, touches, _)| touches.iter().any(|own| own.is_undecided))
        {
            let is_alone = !alias::is_open(*memory, vars)
                && !memories
                    .iter()
                    .any(|(var, ..)| var != memory && alias::between(*memory, *var, vars) == Alias::Maybe);
            let writes: Vec<&Touch> = touches.iter().filter(|touch| touch.changes).collect();
            let apart = judge.largest_set(|judge, axis, fixed| {
                is_alone && all_pairs(&writes, |a, b| judge.separates([a, b], axis, fixed, Doubt::Test))
            });
            updated.push(Updated { memory: *memory, apart, conditions: std::mem::take(&mut judge.conditions) });
        }
        Dependence { free, updated }
    }
}

fn all_pairs(touches: &[&Touch], mut test: impl FnMut(&Touch, &Touch) -> bool) -> bool {
    let writes = || touches.iter().filter(|touch| touch.changes);
    writes().count() * touches.len() <= MAX_PAIRS && writes().all(|a| touches.iter().all(|b| test(a, b)))
}

/// What to do about strides that only the caller knows.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    /// A container that is written without a resolution is taken not to overlap itself.
    Trust,
    Test,
}

struct Judge<'a> {
    map: &'a Map,
    /// At the start of an iteration.
    ranges: Ranges<'a>,
    touches: IndexMap<VarId, Vec<Touch>>,
    conditions: Vec<Expr>,
}

impl Judge<'_> {
    fn collect(&mut self, matters: &dyn Fn(VarId) -> bool) {
        let Judge { map, ranges, touches, .. } = self;
        ranges.walk(&map.body, &mut |stmt, ranges| {
            access::of_statement(stmt, &mut |Access { var, how, part }| {
                if !matters(var) || matches!(how, How::Rebind | How::Keep) {
                    return;
                }
                let combine = if let How::Update(combine) = how { Some(combine) } else { None };
                let regions = part.regions();
                let shared = combine.filter(|combine| combine.sharing != Sharing::Alone);
                let touch = Touch {
                    changes: how.changes(),
                    reduction: shared.and_then(|combine| combine.regrouping(combine.result.ty())),
                    is_undecided: combine.is_some_and(|combine| combine.sharing == Sharing::Undecided),
                    levels: regions.iter().filter_map(|region| level(region, map, ranges)).collect(),
                };
                let known = touches.entry(var).or_default();
                if known.len() > MAX_PAIRS || !known.contains(&touch) {
                    known.push(touch);
                }
            });
        });
    }

    /// The axes for which `holds`, given that the iterations agree in those that it has been found to hold for.
    fn largest_set(&mut self, holds: impl Fn(&mut Self, usize, &[bool]) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.map.axes.len()];
        while let Some(next) = (0..found.len()).find(|axis| !found[*axis] && holds(self, *axis, &found)) {
            found[next] = true;
        }
        found
    }

    fn is_free(&mut self, touches: &[Touch], axis: usize, fixed: &[bool]) -> bool {
        let commute = touches[0].reduction.is_some() && touches.iter().all(|own| own.reduction == touches[0].reduction);
        commute || all_pairs(&Vec::from_iter(touches), |a, b| self.separates([a, b], axis, fixed, Doubt::Trust))
    }

    /// Whether the two accesses mean different elements in any two iterations that differ in `axis`.
    fn separates(&mut self, [a, b]: [&Touch; 2], axis: usize, fixed: &[bool], doubt: Doubt) -> bool {
        let is_loose = |var| self.map.axes.iter().zip(fixed).any(|(own, fixed)| own.var == var && !fixed);
        for (a, b) in a.levels.iter().flat_map(|a| b.levels.iter().map(move |b| (a, b))) {
            let Buffer { start, element, strides, .. } = &*a.buffer;
            let is_same = (start, element, strides) == (&b.buffer.start, &b.buffer.element, &b.buffer.strides);
            if !is_same || strides.iter().chain([start]).any(|part| part.mentions(&is_loose)) {
                continue;
            }
            let mut moving = (0..strides.len()).filter(|at| strides[*at] != Expr::Int(0));
            let differs = |at: usize| {
                let both = [&a.bounds[at], &b.bounds[at]];
                self.separates_index(both, &self.map.axes[axis], &is_loose) || self.never_meet(both, &is_loose)
            };
            if !moving.any(differs) {
                continue;
            }
            // The two may know different extents, and the layout has to be sound for both.
            let mut needed = Vec::new();
            let is_sound = [a, b].iter().all(|level| match alias::layout_of_moving_axes(&level.buffer) {
                Layout::Distinct => true,
                Layout::DistinctIf(_) if doubt == Doubt::Trust => level.buffer.is_given,
                Layout::DistinctIf(Some(test)) if !self.ranges.varies(&test) && !may_trap(&test) => {
                    needed.push(test);
                    true
                }
                _ => false,
            });
            if is_sound {
                needed.dedup();
                needed.retain(|test| !self.conditions.contains(test));
                self.conditions.append(&mut needed);
                return true;
            }
        }
        false
    }

    /// Whether one range of indices lies wholly below the other, whatever values the loose counters have in each.
    fn never_meet(&self, [a, b]: [&[Vec<Poly>; 2]; 2], is_loose: &dyn Fn(VarId) -> bool) -> bool {
        let ends = |bounds: &[Poly], side: Side| -> Vec<Poly> {
            bounds.iter().flat_map(|bound| self.ranges.bounds(bound, side, &|own| !own.mentions(is_loose))).collect()
        };
        let is_above = |lower: &[Poly], upper: &[Poly]| {
            let (lower, upper) = (ends(lower, Side::Lower), ends(upper, Side::Upper));
            lower.iter().any(|low| upper.iter().any(|high| low.plus(high, -1).and_then(|gap| gap.constant()) > Some(0)))
        };
        a != b && (is_above(&a[0], &b[1]) || is_above(&b[0], &a[1]))
    }

    /// Whether two ranges of indices never meet, or move on together by more than their width with each step of `axis`.
    fn separates_index(&self, [a, b]: [&[Vec<Poly>; 2]; 2], axis: &Axis, is_loose: &dyn Fn(VarId) -> bool) -> bool {
        let stays = |factor: &Expr| factor.as_var() == Some(axis.var) || !factor.mentions(is_loose);
        let lines = |bounds: &[Poly], side: Side| -> Vec<(Poly, Poly)> {
            let bounds = bounds.iter().flat_map(|bound| self.ranges.bounds(bound, side, &stays));
            bounds.filter_map(|bound| bound.linear_in(axis.var)).collect()
        };
        let [a, b] = [a, b].map(|[lower, upper]| [lines(lower, Side::Lower), lines(upper, Side::Upper)]);
        // Unless its range is the same each time, two values of the counter may be as near as one.
        let is_regular = !axis.start.mentions(is_loose) && !axis.step.mentions(is_loose);
        let step = if is_regular { Poly::of(&axis.step) } else { Poly::from(1) };

        // Whether `lower`, after `steps` steps along `slope`, lies beyond `upper`.
        let clears = |lower: &[(Poly, Poly)], upper: &[(Poly, Poly)], slope: &Poly, steps: i64| {
            let gap = |low: &Poly, high: &Poly| low.plus(&slope.times(&step)?, steps)?.plus(high, -1)?.constant();
            let along = |line: &&(Poly, Poly)| line.0 == *slope;
            let mut pairs =
                lower.iter().filter(along).flat_map(|low| upper.iter().filter(along).map(move |high| (low, high)));
            pairs.any(|((_, low), (_, high))| gap(low, high).is_some_and(|gap| gap > 0))
        };
        // The two gaps add up to twice the distance of a step less the two widths, so that distance is positive.
        let moves_on = |slope: &Poly| {
            [1, -1].into_iter().any(|steps| clears(&a[0], &b[1], slope, steps) && clears(&b[0], &a[1], slope, steps))
        };
        let still = Poly::default();
        a[0].iter().any(|(slope, _)| moves_on(slope))
            || clears(&a[0], &b[1], &still, 0)
            || clears(&b[0], &a[1], &still, 0)
    }
}

fn level(Region { buffer, corners: [first, last] }: &Region, map: &Map, ranges: &Ranges<'_>) -> Option<Level> {
    let stays = |expr: &Expr| {
        !ranges.varies(&expr.rewrite(&mut |part| part.as_var().filter(|var| map.is_axis(*var)).map(|_| Expr::Int(1))))
    };
    let resolved = |expr: &Expr| Some(ranges.resolve(expr)).filter(stays);
    let buffer = Buffer {
        start: resolved(&buffer.start)?,
        element: buffer.element.clone(),
        strides: buffer.strides.iter().map(resolved).collect::<Option<_>>()?,
        extents: buffer.extents.iter().map(|extent| Some(ranges.resolve(extent.as_ref()?))).collect(),
        corner: None,
        is_given: buffer.is_given,
    };
    let bounds = |index: &Expr, side| ranges.bounds(&Poly::of(&ranges.resolve(index)), side, &stays);
    let bounds = first.iter().zip(last).map(|(first, last)| [bounds(first, Side::Lower), bounds(last, Side::Upper)]);
    Some(Level { buffer: Rc::new(buffer), bounds: bounds.collect() })
}
