//! The one place that decides which axes of a map the threads divide, and so which updates have to be atomic.

use crate::analysis::alias::{self, Layout};
use crate::analysis::dependence::{self, Dependence};
use crate::analysis::effects::Effects;
use crate::analysis::ordered;
use crate::analysis::traps::axes_may_move;
use crate::loops::{Around, Map, Program, Sharing, Spread, Stmt, VarId, any, walk_mut};
use crate::site::Context;

/// Threads divide the axes that the graph says they may.
pub fn as_promised(program: &mut Program) {
    run(program, false);
}

/// They also divide those that are proved free, and prefer those that need no atomics.
pub fn by_proof(program: &mut Program) {
    run(program, true);
}

fn run(program: &mut Program, proves: bool) {
    let has_scratch = program.vars.iter().any(|var| var.is_scratch);
    program.top_down(&mut |program, stmt, around| match stmt {
        Stmt::Map(map) if map.division.is_blocks => {}
        Stmt::Map(map) if map.spread != Spread::Sequential || map.promised > 0 => {
            divide(program, map, around, proves, has_scratch)
        }
        Stmt::Parallel(team)
            if program.is_strict && (ordered::has_ordered_updates(&team.body) || ordered::uses_streams(&team.body)) =>
        {
            team.threads = 1
        }
        Stmt::Parallel(team) => {
            let private = dependence::private(&team.body, &Effects::of(&team.body), &program.vars);
            make_atomic(&mut team.body, &|memory| !private.contains(&memory));
        }
        // All the maps around it have had their say.
        _ => {
            let is_repeating =
                matches!(stmt, Stmt::Copy(copy) if alias::layout(&copy.destination.buffer()) != Layout::Distinct);
            // What is still a copy runs on a GPU, with a thread for each element.
            let is_spread =
                matches!(stmt, Stmt::Copy(copy) if copy.touches_device() || around.context == Context::Device);
            match stmt.resolution() {
                Some((_, combine)) if is_repeating && is_spread => combine.sharing = Sharing::Atomic,
                Some((_, combine)) if combine.sharing == Sharing::Undecided => combine.sharing = Sharing::Alone,
                _ => {}
            }
        }
    });
}

fn is_undecided(stmt: &Stmt) -> bool {
    let combine = match stmt {
        Stmt::Update(update) => Some(&update.combine),
        Stmt::Copy(copy) => copy.combine.as_ref(),
        _ => None,
    };
    combine.is_some_and(|combine| combine.sharing == Sharing::Undecided)
}

fn make_atomic(body: &mut [Stmt], is_contended: &dyn Fn(VarId) -> bool) {
    walk_mut(body, &mut |stmt| match stmt.resolution() {
        Some((memory, combine)) if combine.sharing == Sharing::Undecided && memory.is_none_or(is_contended) => {
            combine.sharing = Sharing::Atomic
        }
        _ => {}
    });
}

fn divide(program: &mut Program, map: &mut Map, around: Around, proves: bool, has_scratch: bool) {
    let rank = map.axes.len();
    let has_updates = map.spread != Spread::Sequential && any(&map.body, &is_undecided);
    let on_device = matches!(map.spread, Spread::GpuGrid | Spread::GpuBlock);
    let is_strict = program.is_strict && !on_device;
    let Dependence { mut free, updated } = if has_updates || is_strict || has_scratch || (proves && map.promised < rank)
    {
        Dependence::of(map, &Effects::of(&map.body), &program.vars)
    } else {
        Dependence { free: (0..rank).map(|axis| axis < map.promised).collect(), updated: Vec::new() }
    };
    if !proves {
        free.iter_mut().skip(map.promised).for_each(|free| *free = false);
    }
    let may_move = !is_strict || ordered::bind_axes(map, &updated, &mut free);
    let mut divided: Vec<usize> = match map.spread {
        Spread::Sequential => Vec::new(),
        _ if on_device => {
            free.fill(true);
            (0..rank).collect()
        }
        Spread::Threads if map.omp_schedule.is_none() && axes_may_move(map) => {
            (0..rank).filter(|axis| free[*axis]).collect()
        }
        _ => (0..rank.min(1)).filter(|axis| free[*axis]).collect(),
    };
    // Of the axes that keep the most arrays apart the outermost, and every other that does as well.
    let score = |axis: &usize| updated.iter().filter(|each| each.apart[*axis]).count();
    if let Some(best) = divided.iter().copied().rev().max_by_key(score).filter(|_| !on_device) {
        divided.retain(|axis| updated.iter().all(|each| each.apart[*axis] || !each.apart[best]));
    }

    let Program { vars, sites, .. } = program;
    let mut contended = Vec::new();
    for each in updated.into_iter().filter(|_| !divided.is_empty()) {
        let can_test = each.conditions.is_empty() || map.spread == Spread::Threads;
        if can_test && divided.iter().all(|axis| each.apart[*axis]) {
            map.division.conditions.extend(each.conditions);
        } else {
            sites.remark(
                around.site,
                "divide",
                "threads may update one element, and do so atomically",
                &vars[each.memory].name,
            );
            sites[around.site].traits.contended.push(vars[each.memory].name.to_string());
            contended.push(each.memory);
        }
    }
    if has_updates && !divided.is_empty() {
        make_atomic(&mut map.body, &|memory| contended.contains(&memory));
    }
    for (axis, _) in map.axes.iter().zip(&free).filter(|(_, free)| proves && !**free) {
        sites.remark(around.site, "divide", "iterations may depend on each other along an axis", &vars[axis.var].name);
    }
    if divided.is_empty() && map.spread == Spread::Threads {
        sites.remark(around.site, "divide", "runs on one thread, since no axis can be divided", "");
        (map.spread, map.division.conditions) = (Spread::Sequential, Vec::new());
    }
    map.division.free =
        map.axes.iter().zip(free).filter(|(_, free)| *free && may_move).map(|(axis, _)| axis.var).collect();
    map.division.divided = divided.into_iter().map(|axis| map.axes[axis].var).collect();
}
