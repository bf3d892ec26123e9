//! Gives one team of threads a whole run of maps and loops, where each thread can keep to its own columns.
//!
//! It takes them through all of the run a block at a time, without waiting for another thread. A block stays in the cache,
//! and the run's temporaries shrink to its size. This pass finds the runs, and [`blocks`] cuts them up.

pub mod blocks;
mod plan;

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::columns::{Families, Family, Outline, Use, Verdict};
use crate::analysis::effects::{Effects, mixes_arguments};
use crate::loops::{
    Around, Columns, Detail, Expr, Program, SiteId, Stmt, VarId, VarSet, any, rewrite_all, walk, walk_mut,
};
use crate::site::SiteKind;

/// The search looks at each statement of a list about this often at most.
const EFFORT: usize = 12;

pub fn run(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut list);
    }
}

/// Some statements of a list that are to run in blocks.
struct Run {
    places: Range<usize>,
    /// By the number of each loop in the run, parents first: the offset of a column loop.
    offsets: FxHashMap<usize, i64>,
    /// The variables of the list that only the run uses, and that each block needs for itself.
    owned: VarSet,
    columns: Columns,
}

fn list(program: &mut Program, body: &mut Vec<Stmt>, around: Around) {
    let is_team = |stmt: &Stmt| matches!(stmt, Stmt::Map(map) if map.spread == crate::loops::Spread::Threads);
    if !any(body, &is_team) {
        return;
    }
    // A run that is the whole of a site is better placed inside it.
    let is_wrapper = matches!(&body[..], [Stmt::Site(..) | Stmt::Block(_)]);
    let mut runs = if is_wrapper { Vec::new() } else { Search::new(body, program).runs() };
    runs.retain(|run| {
        let effects = Effects::of(&body[run.places.clone()]);
        !mixes_arguments(&effects, &program.vars) || program.rely_on_apart(effects.all(), around)
    });
    let mut waiting = runs.into_iter().peekable();
    let mut rest = std::mem::take(body).into_iter().enumerate();
    while let Some((at, mut stmt)) = rest.next() {
        if let Some(run) = waiting.next_if(|run| run.places.start == at) {
            let others = rest.by_ref().take(run.places.len() - 1).map(|(_, stmt)| stmt);
            let inside = std::iter::once(stmt).chain(others).collect();
            wrap(program, run, inside, body, around);
            continue;
        }
        if !matches!(stmt, Stmt::Map(_) | Stmt::Parallel(_)) {
            let inside = around.inside(&stmt);
            stmt.for_each_list_mut(&mut |inner| list(program, inner, inside));
        }
        body.push(stmt);
    }
}

/// The variable, if this declares one and could stand anywhere.
fn declared(stmt: &Stmt) -> Option<VarId> {
    match stmt {
        Stmt::Declare(var, value) if value.as_ref().is_none_or(|own| *own == Expr::zero(own.ty().clone())) => {
            Some(*var)
        }
        _ => None,
    }
}

/// Puts the run in a site of its own at the end of `out`, with the declarations of what it owns.
fn wrap(program: &mut Program, mut run: Run, mut inside: Vec<Stmt>, out: &mut Vec<Stmt>, around: Around) {
    let is_owned = |stmt: &mut Stmt| declared(stmt).is_some_and(|var| run.owned.contains(&var));
    let mut body = if run.owned.is_empty() { Vec::new() } else { out.extract_if(.., is_owned).collect() };
    out.extend(inside.extract_if(.., |stmt| declared(stmt).is_some_and(|var| !run.owned.contains(&var))));
    let mut number = 0;
    name_counters(&mut inside, &mut number, &mut run, program);
    body.append(&mut inside);

    let members = members(&body, program);
    let is_whole = program.sites[around.site].kind != SiteKind::State && members.len() > 1;
    let site = program.sites.add_map(members.first().copied().filter(|_| !is_whole).unwrap_or(around.site));
    program.sites.list_members(site, &members);
    program.sites[site].detail = Detail::Columns(Box::new(run.columns));
    program.sites.remark(
        site,
        "columns",
        "is made of code that keeps its columns apart, and runs in blocks of them",
        "",
    );
    out.push(Stmt::Site(site, body));
}

/// The sites outside the maps, and those of the outermost maps.
fn members(body: &[Stmt], program: &Program) -> Vec<SiteId> {
    let mut found = Vec::new();
    walk(body, &mut |stmt| match stmt {
        Stmt::Site(site, inner) if !program.sites[*site].in_map && any(inner, &Stmt::is_loop) => found.push(*site),
        _ => {}
    });
    found
}

/// Gives each column loop a counter that no other loop has, by which it is known from here on.
fn name_counters(body: &mut [Stmt], number: &mut usize, run: &mut Run, program: &mut Program) {
    for stmt in body {
        *number += usize::from(matches!(stmt, Stmt::While(..)));
        for at in 0..stmt.axes().len() {
            if let Some(offset) = run.offsets.get(number) {
                let old = stmt.axes()[at].var;
                let new = program.vars.insert(program.vars[old].clone());
                let renamed = &mut |part: &Expr| (part.as_var() == Some(old)).then(|| program.vars.value(new));
                rewrite_all(std::slice::from_mut(stmt), renamed);
                walk_mut(std::slice::from_mut(stmt), &mut |inner| {
                    if let Stmt::Site(site, _) = inner {
                        let offered = program.sites[*site].detail.expressions_mut();
                        offered.into_iter().for_each(|expr| *expr = expr.rewrite(renamed));
                    }
                });
                stmt.axes_mut()[at].var = new;
                run.columns.loops.push((new, *offset));
            }
            *number += 1;
        }
        stmt.for_each_list_mut(&mut |inner| name_counters(inner, number, run, program));
    }
}

struct Search<'s> {
    body: &'s [Stmt],
    program: &'s Program,
    outlines: Vec<Outline<'s>>,
    families: Families,
    /// For each variable that the list declares: the first and last statement that uses it.
    lives: FxHashMap<VarId, Option<(usize, usize)>>,
    effort: usize,
}

impl<'s> Search<'s> {
    fn new(body: &'s [Stmt], program: &'s Program) -> Search<'s> {
        let outline =
            |stmt: &'s Stmt| if declared(stmt).is_some() { Outline::default() } else { Outline::of(stmt, program) };
        let outlines = Vec::from_iter(body.iter().map(outline));
        let mut lives = FxHashMap::default();
        for (at, stmt) in body.iter().enumerate() {
            if let Stmt::Declare(var, _) = stmt {
                lives.insert(*var, declared(stmt).is_none().then_some((at, at)));
            }
            if lives.is_empty() {
                continue;
            }
            let mut note = |var: VarId| {
                lives.entry(var).and_modify(|life| *life = Some((life.map_or(at, |(first, _)| first), at)));
            };
            walk(std::slice::from_ref(stmt), &mut |inner| match inner {
                Stmt::Site(site, _) => program.sites[*site].detail.for_each_variable(&mut note),
                _ => inner.for_each_used(&mut note),
            });
        }
        Search { body, program, families: Families::of(&outlines), outlines, lives, effort: EFFORT * body.len() }
    }

    fn runs(mut self) -> Vec<Run> {
        let (mut runs, mut start) = (Vec::new(), 0);
        let has_labels = self.body.iter().any(|stmt| matches!(stmt, Stmt::Label(_)));
        while start < self.body.len() && !has_labels {
            let found = if declared(&self.body[start]).is_some() { Vec::new() } else { self.candidates(start) };
            let found = found.into_iter().filter_map(|family| self.longest(start, family));
            let best = found.min_by_key(|run| (std::cmp::Reverse(run.places.end), run.columns.are_lanes));
            start = best.as_ref().map_or(start + 1, |run| run.places.end);
            runs.extend(best);
        }
        runs
    }

    /// The families of the first write from `start` on that could be to a column, the outermost loop's first.
    fn candidates(&self, start: usize) -> Vec<Family> {
        let is_wide = |var: VarId| self.program.vars[var].length.is_none();
        let fit =
            self.outlines.iter().enumerate().skip(start).take(self.effort.max(1)).take_while(|(_, own)| !own.is_unfit);
        let mut writes = fit.flat_map(|(at, own)| own.uses.iter().map(move |each| (at, each)));
        let first = writes.find(|(_, each)| each.changes && is_wide(each.var) && !each.links.is_empty());
        let of = |(at, each): (usize, &Use<'_>)| {
            let mut loops = Vec::from_iter(each.loops());
            loops.sort_unstable();
            loops.into_iter().filter_map(|own| Some(self.families.of_loop(at, own)?.0)).collect()
        };
        first.map(of).unwrap_or_default()
    }

    fn longest(&mut self, start: usize, family: Family) -> Option<Run> {
        let (way, vars) = ((&self.families, family), &self.program.vars);
        let (mut verdict, mut needed, mut end) = (Verdict::default(), start, None);
        for at in start..self.body.len() {
            if at > start && self.effort == 0 {
                break;
            }
            self.effort = self.effort.saturating_sub(1);
            let (owned, loops) = (verdict.owned.len(), verdict.loops.len());
            let own = if let Stmt::Declare(var, _) = &self.body[at] {
                declared(&self.body[at]).xor(Some(*var))
            } else {
                None
            };
            let last = verdict.add(at, &self.outlines[at], way, vars).and_then(|()| {
                let lasts = verdict.owned[owned..].iter().chain(&own).map(|var| {
                    let (first, last) = (*self.lives.get(var)?)?;
                    (first >= start).then_some(last)
                });
                lasts.chain([Some(needed)]).collect::<Option<Vec<_>>>()?.into_iter().max()
            });
            let Some(last) = last else { break };
            if last <= at && (verdict.loops.len() > loops || needed == at) {
                end = Some(at + 1);
            }
            needed = last;
        }
        let (places, mut verdict) = (start..end?, Verdict::default());
        places.clone().try_for_each(|at| verdict.add(at, &self.outlines[at], way, vars))?;
        let columns = plan::of(&verdict, &self.outlines)?;
        let mut firsts = vec![0];
        self.outlines[places.clone()].iter().for_each(|own| firsts.push(firsts[firsts.len() - 1] + own.loops.len()));
        let offsets = verdict.loops.iter().map(|(at, own, offset)| (firsts[at - start] + own, *offset)).collect();
        Some(Run { places, offsets, owned: verdict.owned.into_iter().collect(), columns })
    }
}
