//! Makes a map of counted loops whose iterations are proved independent.
//!
//! Loops that hold nothing but each other become the axes of one map. So a vertical sweep is left with one bound axis,
//! and `order` puts the columns inside it where they lie side by side.

use flowprobe_ir::{Storage, Type};

use crate::analysis::alias::Arguments;
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::{Effects, mixes_arguments};
use crate::analysis::traps::{axes_may_move, may_trap};
use crate::loops::{Around, Axis, For, Map, Program, Site, SiteId, Spread, Stmt, any, jumps_out, walk};
use crate::site::{Context, SiteKind};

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
        None => {
            let Site { meta, graph, element, .. } = &program.sites[around.site];
            let meta = flowprobe_ir::Meta { marks: Vec::new(), ..meta.clone() };
            program.sites.add(Site::new(SiteKind::Map, "scope_", meta, graph.clone(), *element))
        }
    };
    merged.into_iter().for_each(|member| program.sites.absorb(around.site, member));
    walk(&map.body, &mut |stmt| {
        if let Stmt::Site(inner, _) = stmt {
            (program.sites[*inner].context, program.sites[*inner].in_map) = (Context::Parallel, true);
        }
    });
    program.sites.remark(site, "parallel", "is made of loops with independent iterations", "");
    let map = Stmt::Map(Box::new(map));
    *stmt = if site == around.site { map } else { Stmt::Site(site, vec![map]) };
    true
}

/// Why threads cannot divide any axis of `map` without atomics, if they cannot.
fn check(program: &mut Program, map: &Map, around: Around) -> Result<(), &'static str> {
    let has_team = |stmt: &Stmt| match stmt {
        Stmt::Map(inner) => inner.spread != Spread::Sequential,
        Stmt::Copy(_) | Stmt::Parallel(_) => true,
        _ => stmt.has(
            &|part| matches!(part.parts(), Some((crate::loops::Op::Routine(routine), _)) if routine.unit.is_some()),
        ),
    };
    if any(&map.body, &has_team) {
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
    let is_good = |axis: usize| free[axis] && updated.iter().all(|each| each.apart[axis]);
    if !(0..free.len()).any(is_good) {
        return Err("stays a loop, since its iterations may depend on each other");
    }
    bounds().for_each(|bound| bound.walk(&mut |part| effects.reads.extend(part.as_var())));
    if needs_apart && !program.rely_on_apart(effects.all(), around) {
        return Err("stays a loop, since the caller's arrays may overlap");
    }
    Ok(())
}
