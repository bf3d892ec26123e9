//! Whether some code may read a value that it finds in a variable, rather than one that it has put there itself.

use super::access::{self, Access, How, Part, Region};
use super::affine::{Poly, difference};
use super::effects::Effects;
use super::ranges::Ranges;
use crate::loops::{Axis, Expr, For, Stmt, VarId, VarSet, Vars, jumps_out};

/// So many boxes are tried with the others.
const MAX_JOINED: usize = 16;

/// The answer is yes wherever it is not known that each element is written before it is read.
pub fn is_live_into(body: &[Stmt], var: VarId, vars: &Vars) -> bool {
    is_live_given(body, &Effects::of(body), var, vars)
}

/// The same, for a caller that has the `effects` of `body`.
pub fn is_live_given(body: &[Stmt], effects: &Effects, var: VarId, vars: &Vars) -> bool {
    Liveness { var, look: Look::Quick }.is_live(body, effects, vars)
}

/// The same, but it also follows recurrences and joins boxes, which takes a walk for each loop.
pub fn is_live_on_close_look(body: &[Stmt], effects: &Effects, var: VarId, vars: &Vars) -> bool {
    Liveness { var, look: Look::Close }.is_live(body, effects, vars)
}

/// The variables that `body` may read before it has assigned them as a whole: the same answer, for all scalars at once.
pub fn scalars_live_into(body: &[Stmt]) -> VarSet {
    fn list(body: &[Stmt], assigned: &mut VarSet, live: &mut VarSet) {
        let before = assigned.len();
        for stmt in body {
            if let Stmt::Label(_) = stmt {
                assigned.truncate(before);
            }
            let counter = if let Stmt::For(counted) = stmt { Some(counted.axis.var) } else { None };
            access::of_statement(stmt, &mut |Access { var, how, part }| match (how, part) {
                (How::Write, Part::Variable) => _ = assigned.insert(var),
                (How::Modify, _) if counter == Some(var) => _ = assigned.insert(var),
                _ if assigned.contains(&var) && !matches!(how, How::Keep) => {}
                _ => _ = live.insert(var),
            });
            let (here, mut arms) = (assigned.len(), Vec::new());
            match stmt {
                Stmt::Site(_, inner) | Stmt::Block(inner) => list(inner, assigned, live),
                _ => stmt.for_each_list(&mut |inner| {
                    list(inner, assigned, live);
                    arms.push(assigned.split_off(here));
                }),
            }
            if let (Stmt::If(..), [then, otherwise]) = (stmt, &arms[..]) {
                assigned.extend(then.intersection(otherwise));
            }
        }
    }
    let mut live = VarSet::default();
    list(body, &mut VarSet::default(), &mut live);
    live
}

/// What has certainly been written: the variable itself, or a box of its buffer by its two corners.
#[derive(Clone, PartialEq)]
enum Written {
    Variable,
    Box { strides: Vec<Expr>, start: Expr, corners: [Vec<Expr>; 2] },
}

struct Liveness {
    var: VarId,
    look: Look,
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Quick,
    Close,
    /// Every read counts as covered.
    AtWrites,
}

impl Liveness {
    fn is_live(&self, body: &[Stmt], effects: &Effects, vars: &Vars) -> bool {
        let mut ranges = Ranges::new(&[], body, effects, vars);
        effects.kept.contains(&self.var) || !self.list(body, &mut Vec::new(), &mut ranges)
    }

    fn finds(&self, written: &[Written], part: Part<'_>, ranges: &Ranges<'_>) -> bool {
        match self.look {
            Look::Quick => written.iter().any(|known| covers(known, part, ranges, false)),
            Look::Close => joined(written).iter().any(|known| covers(known, part, ranges, true)),
            Look::AtWrites => true,
        }
    }

    /// What the iterations before the present one have filled.
    fn earlier(&self, counted: &For, ranges: &mut Ranges<'_>) -> Vec<Written> {
        let mut each = Vec::new();
        if self.look == Look::Close && counted.follows_axis() {
            Liveness { look: Look::AtWrites, ..*self }.list(&counted.body, &mut each, ranges);
        }
        let so_far = Axis { stop: ranges.counter(counted.axis.var), ..counted.axis.clone() };
        swept(each, &[so_far], &counted.body, ranges)
    }

    /// Whether every read finds what has been `written`, to which the statements add.
    fn list(&self, body: &[Stmt], written: &mut Vec<Written>, ranges: &mut Ranges<'_>) -> bool {
        let (depth, before) = (ranges.depth(), written.len());
        let is_covered = body.iter().all(|stmt| {
            if let Stmt::Label(_) = stmt {
                written.truncate(before);
            }
            let is_covered = self.own(stmt, written, ranges) && self.inside(stmt, written, ranges);
            ranges.pass(stmt, depth);
            is_covered
        });
        ranges.leave(depth);
        is_covered
    }

    fn own(&self, stmt: &Stmt, written: &mut Vec<Written>, ranges: &Ranges<'_>) -> bool {
        let mut is_covered = true;
        if !matches!(stmt, Stmt::Declare(var, _) if *var == self.var) {
            access::of_statement(stmt, &mut |Access { var, how, part }| match how {
                _ if var != self.var => {}
                How::Write => written.extend(filled(part, ranges)),
                How::Rebind | How::Keep => {}
                _ => is_covered &= self.finds(written, part, ranges),
            });
        }
        is_covered
    }

    fn inside(&self, stmt: &Stmt, written: &mut Vec<Written>, ranges: &mut Ranges<'_>) -> bool {
        let from_here = |body: &[Stmt], ranges: &mut Ranges<'_>| {
            let mut own = written.clone();
            self.list(body, &mut own, ranges).then(|| own.split_off(written.len()))
        };
        let added = match stmt {
            Stmt::Site(_, body) | Stmt::Block(body) => from_here(body, ranges),
            Stmt::If(_, then, otherwise) => from_here(then, ranges)
                .zip(from_here(otherwise, ranges))
                .map(|(then, otherwise)| then.into_iter().filter(|own| otherwise.contains(own)).collect()),
            Stmt::For(counted) => ranges.inside(stmt, |ranges| {
                let mut own = [written.clone(), self.earlier(counted, ranges)].concat();
                let before = own.len();
                let each = self.list(&counted.body, &mut own, ranges).then(|| own.split_off(before))?;
                Some(swept(each, std::slice::from_ref(&counted.axis), &counted.body, ranges))
            }),
            Stmt::Map(map) => {
                ranges.inside(stmt, |ranges| Some(swept(from_here(&map.body, ranges)?, &map.axes, &map.body, ranges)))
            }
            _ => {
                let mut is_covered = true;
                stmt.for_each_list(&mut |inner| is_covered &= from_here(inner, ranges).is_some());
                is_covered.then(Vec::new)
            }
        };
        added.map(|added| written.extend(added)).is_some()
    }
}

/// What a write certainly fills.
fn filled(part: Part<'_>, ranges: &Ranges<'_>) -> Vec<Written> {
    let count = match part {
        Part::Window(window) if window.pointer.addressed().is_some_and(|place| place.as_var().is_some()) => None,
        Part::Window(window) => Some(Expr::product(window.extents.iter().cloned())),
        Part::Element(_) => Some(Expr::Int(1)),
        Part::Variable => None,
        Part::Handed => return Vec::new(),
    };
    let Some(count) = count else { return vec![Written::Variable] };
    let as_box = |Region { buffer, corners }: Region| {
        let sizes = corners[0].iter().zip(&corners[1]).map(|(first, last)| last.clone() - first.clone() + Expr::Int(1));
        difference(&Expr::product(sizes), &count).filter(|more| *more == 0)?;
        let steady = |parts: &[Expr]| parts.iter().map(|part| ranges.steady(part)).collect::<Option<Vec<_>>>();
        let corners = [steady(&corners[0])?, steady(&corners[1])?];
        Some(Written::Box { strides: steady(&buffer.strides)?, start: ranges.steady(&buffer.start)?, corners })
    };
    part.regions().into_iter().filter_map(as_box).collect()
}

/// The boxes, and those that two make where one goes on from the other.
fn joined(written: &[Written]) -> Vec<Written> {
    let join = |a: &Written, b: &Written| {
        let (Written::Box { strides, start, corners: [first, middle] }, Written::Box { corners: [next, last], .. }) =
            (a, b)
        else {
            return None;
        };
        let is_same = *b
            == Written::Box { strides: strides.clone(), start: start.clone(), corners: [next.clone(), last.clone()] };
        let mut other =
            (0..first.len()).filter(|at| is_same && (&first[*at], &middle[*at]) != (&next[*at], &last[*at]));
        let at = other.next().filter(|_| other.next().is_none())?;
        let corners = [first.clone(), last.clone()];
        (difference(&next[at], &middle[at]) == Some(1)).then(|| Written::Box {
            strides: strides.clone(),
            start: start.clone(),
            corners,
        })
    };
    let mut all = written.to_vec();
    for own in written.iter().take(MAX_JOINED) {
        let more = all.iter().flat_map(|known| [join(known, own), join(own, known)]).flatten();
        all.extend(Vec::from_iter(more.take(MAX_JOINED)));
    }
    all
}

/// With `is_inside`, an index is taken to lie within its container.
fn covers(written: &Written, part: Part<'_>, ranges: &Ranges<'_>, is_inside: bool) -> bool {
    let Written::Box { strides, start, corners: [least, most] } = written else { return true };
    let is_within = |inner: &Expr, outer: &Expr| ranges.is_not_negative(&(outer.clone() - inner.clone()));
    part.regions().iter().any(|Region { buffer, corners: [first, last] }| {
        let is_same = ranges.resolve(&buffer.start) == *start
            && buffer.strides.iter().map(|stride| ranges.resolve(stride)).eq(strides.iter().cloned());
        let is_inside = is_inside && buffer.is_given && start.as_var().is_some();
        let is_end =
            |at: usize| buffer.extents[at].as_ref().is_some_and(|extent| difference(extent, &most[at]) == Some(1));
        is_same
            && (0..least.len()).all(|at| {
                (is_within(&least[at], &first[at]) || (is_inside && difference(&least[at], &Expr::Int(0)) == Some(0)))
                    && (is_within(&last[at], &most[at]) || (is_inside && is_end(at)))
            })
    })
}

/// What loops over `axes` fill, given what one iteration does.
fn swept(written: Vec<Written>, axes: &[Axis], body: &[Stmt], ranges: &Ranges<'_>) -> Vec<Written> {
    let over = |written: Written, axis: &Axis| {
        let is_counter = |var| var == axis.var;
        let runs = axis.count().as_int().is_some_and(|count| count > 0);
        let Written::Box { strides, start, corners: [mut first, mut last] } = written else {
            return runs.then_some(Written::Variable);
        };
        if strides.iter().chain([&start]).any(|part| part.mentions(&is_counter)) {
            return None;
        }
        let moving: Vec<usize> =
            (0..first.len()).filter(|at| first[*at].mentions(&is_counter) || last[*at].mentions(&is_counter)).collect();
        match moving[..] {
            [] if runs => {}
            [at] if first[at] == last[at] && Poly::of(&first[at]).linear_in(axis.var)?.0.constant() == Some(1) => {
                let ends = [ranges.steady(&axis.start)?, ranges.steady(&axis.stop)? - axis.step.clone()];
                let [from, to] = ends.each_ref().map(|end| first[at].with(axis.var, end));
                (first[at], last[at]) = match axis.step {
                    _ if ends[0].mentions(&is_counter) => return None,
                    Expr::Int(1) => (from, to),
                    Expr::Int(-1) => (to, from),
                    _ => return None,
                };
            }
            _ => return None,
        }
        Some(Written::Box { strides, start, corners: [first, last] })
    };
    let is_whole = !written.is_empty() && !jumps_out(body);
    written.into_iter().filter(|_| is_whole).filter_map(|each| axes.iter().rev().try_fold(each, over)).collect()
}
