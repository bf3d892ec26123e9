//! Makes a map of counted loops whose iterations are proved independent.
//!
//! Loops that hold nothing but each other become the axes of one map. So a vertical sweep is left with one bound axis,
//! and `order` puts the columns inside it where they lie side by side.

use flowprobe_ir::{Storage, Type};

use crate::analysis::alias::Arguments;
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::{Effects, mixes_arguments};
use crate::analysis::traps::{axes_may_move, may_trap};
use crate::edit::nested;
use crate::loops::{Around, Axis, Conduct, Expr, Fold, For, Map, Program, SiteId, Spread, Stmt, VarId, any, jumps_out};

pub fn run(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut list);
    }
}

fn list(program: &mut Program, body: &mut Vec<Stmt>, around: Around) {
    for stmt in body {
        if !convert(program, stmt, around) && !matches!(stmt, Stmt::Map(_) | Stmt::Parallel(_)) {
            let inside = around.inside(stmt);
            stmt.for_each_list_mut(&mut |inner| list(program, inner, inside));
        }
    }
}

/// Loops that hold nothing but each other.
#[derive(Default)]
struct Nest<'s> {
    axes: Vec<Axis>,
    /// For each depth that a statement ends at: the axes and the sites so far, and the body there.
    ends: Vec<(usize, usize, &'s [Stmt])>,
    sites: Vec<SiteId>,
}

fn is_plain(map: &Map) -> bool {
    matches!(map.spread, Spread::Threads | Spread::Sequential)
        && map.omp_threads == 0
        && map.omp_schedule.is_none()
        && !map.unroll
}

fn has_team(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Map(map) if map.spread == Spread::Threads)
}

impl<'s> Nest<'s> {
    fn of(stmt: &'s Stmt, program: &Program) -> Nest<'s> {
        let (mut nest, mut next) = (Nest::default(), Some(stmt));
        while let Some(stmt) = next {
            let body = match stmt {
                Stmt::For(repeat) if counts(repeat, program) => {
                    nest.axes.push(repeat.axis.clone());
                    nest.sites.extend(repeat.guard);
                    &repeat.body
                }
                Stmt::Map(map) if is_plain(map) => {
                    nest.axes.extend(map.axes.iter().cloned());
                    &map.body
                }
                _ => break,
            };
            nest.ends.push((nest.axes.len(), nest.sites.len(), body));
            next = nest.only(body, program);
        }
        nest
    }

    /// The one statement of `body`, apart from sites.
    fn only(&mut self, body: &'s [Stmt], program: &Program) -> Option<&'s Stmt> {
        let mut found = None;
        for stmt in body {
            match stmt {
                Stmt::Site(site, _) if program.sites[*site].shows_data() => return None,
                Stmt::Site(site, inner) if inner.is_empty() => self.sites.push(*site),
                _ if found.is_some() => return None,
                _ => found = Some(stmt),
            }
        }
        match found? {
            Stmt::Site(site, inner) => {
                self.sites.push(*site);
                self.only(inner, program)
            }
            Stmt::Block(inner) => self.only(inner, program),
            other => Some(other),
        }
    }
}

fn counts(repeat: &For, program: &Program) -> bool {
    repeat.follows_axis()
        && repeat.declares
        && repeat.hint.is_none()
        && program.vars[repeat.axis.var].ty == Type::Int64
        && !jumps_out(&repeat.body)
}

/// Says whether it has made a map of the statement.
fn convert(program: &mut Program, stmt: &mut Stmt, around: Around) -> bool {
    let own = match &*stmt {
        Stmt::Map(map) if map.spread == Spread::Threads => Some(&**map),
        Stmt::For(_) => None,
        _ => return false,
    };
    let nest = Nest::of(stmt, program);
    let label = program.sites[around.site].meta.label.clone();
    let mut reason = "stays a loop, since it does not simply count";
    let mut chosen = None;
    // A map by itself is what it is already.
    for &(rank, sites, body) in nest.ends.iter().skip(usize::from(own.is_some())).rev() {
        let map =
            Map { promised: 0, ..Map::new(label.clone(), Spread::Threads, nest.axes[..rank].to_vec(), body.to_vec()) };
        match check(program, &map, around) {
            Ok(()) => chosen = Some((map, nest.sites[..sites].to_vec())),
            Err(why) => reason = why,
        }
        if chosen.is_some() {
            break;
        }
    }
    let Some((mut map, merged)) = chosen else {
        if own.is_none() {
            program.sites.remark(around.site, "parallel", reason, "");
        }
        return false;
    };
    let site = match own {
        Some(own) => {
            map.promised = own.promised;
            around.site
        }
        None => program.sites.add_map(around.site),
    };
    merged.into_iter().for_each(|member| program.sites.absorb(around.site, member));
    let mut is_shared = Expr::bool(true);
    if any(&map.body, &has_team) {
        is_shared = Expr::call("fp::fills_team", Conduct::Pure, Type::Bool, [map.axes[0].count()]);
        map.division.conditions.push(is_shared.clone());
    }
    nested::put_in_team(program, &mut map.body, &is_shared, &|_| false);
    program.sites.remark(site, "parallel", "is made of loops with independent iterations", "");
    let map = Stmt::Map(Box::new(map));
    *stmt = if site == around.site { map } else { Stmt::Site(site, vec![map]) };
    true
}

/// Why threads cannot divide any axis of `map` without atomics, if they cannot.
fn check(program: &mut Program, map: &Map, around: Around) -> Result<(), &'static str> {
    let is_fixed = |stmt: &Stmt| match stmt {
        Stmt::Map(inner) => inner.spread != Spread::Sequential && !is_plain(inner),
        _ => matches!(stmt, Stmt::Copy(_) | Stmt::Parallel(_)) || Fold::call_in(stmt).is_some(),
    };
    if any(&map.body, &is_fixed) {
        return Err("stays a loop, since the work in it has threads of its own");
    }
    let (vars, mut effects) = (&program.vars, Effects::of(&map.body));
    let bounds = || map.axes.iter().flat_map(Axis::bounds);
    let are_steady = |arguments| !bounds().any(|bound| effects.affect(bound, arguments, vars));
    let may_move = axes_may_move(map) && !bounds().any(|bound| map.axes.len() > 1 && may_trap(bound));
    if !are_steady(Arguments::Apart) || !may_move || effects.all().any(|var| vars[var].storage == Storage::ThreadLocal)
    {
        return Err("stays a loop, since a range or an array in it depends on the iteration or the thread");
    }
    let needs_apart = mixes_arguments(&effects, vars) || !are_steady(Arguments::MayOverlap);
    let Dependence { free, updated } = Dependence::of(map, &effects, vars);
    // Each thread will have its own part of a total, which takes one atomic update in the end.
    let is_total = |memory: VarId| {
        let moves =
            |target: &Expr| target.mentions(&|var| map.is_axis(var)) || effects.moves(target, Arguments::Apart, vars);
        let is_other =
            |stmt: &Stmt| matches!(stmt, Stmt::Update(own) if own.target.base() == Some(memory) && moves(&own.target));
        !program.is_strict && !any(&map.body, &is_other) && !any(&map.body, &has_team)
    };
    let is_good = |axis: usize| free[axis] && updated.iter().all(|each| each.apart[axis] || is_total(each.memory));
    if !(0..free.len()).any(is_good) {
        return Err("stays a loop, since its iterations may depend on each other");
    }
    if any(&map.body, &has_team) && (map.axes.len() > 1 || map.axes[0].is_short() || bounds().any(may_trap)) {
        return Err("stays a loop, since the work in it has threads of its own");
    }
    bounds().for_each(|bound| bound.walk(&mut |part| effects.reads.extend(part.as_var())));
    if needs_apart && !program.rely_on_apart(effects.all(), around) {
        return Err("stays a loop, since the caller's arrays may overlap");
    }
    Ok(())
}
