//! What each loop on the host could do better: run on threads, take smaller steps, or use vector lanes.

use crate::analysis::affine::{Poly, normal};
use crate::analysis::alias::Arguments;
use crate::analysis::cost::{distances, for_each_element};
use crate::analysis::dependence::{Dependence, only_reduced};
use crate::analysis::effects::Effects;
use crate::analysis::liveness::is_live_given;
use crate::loops::{
    Axis, Element, Expr, For, Map, Op, Program, SiteId, Sites, Spread, Stmt, VarId, Vars, any, jumps_out, walk,
};
use crate::site::{Repeat, SiteKind};

/// From this distance on, each iteration needs a cache line of its own.
const FAR: u32 = 7;
/// A loop whose variables times its statements come to more than this is not searched for temporaries.
const MAX_SEARCH: usize = 20_000_000;
/// So many arrays are named.
const MAX_NAMES: usize = 4;

pub fn survey(program: &mut Program) {
    program.with_call(|program, body, site| {
        let Program { vars, sites, .. } = program;
        Survey { vars, sites, around: Vec::new(), in_team: false }.list(body, site, false);
    });
}

struct Survey<'p> {
    vars: &'p Vars,
    sites: &'p mut Sites,
    /// The counters of the loops around, and whether the iterations of each are independent.
    around: Vec<(VarId, bool)>,
    in_team: bool,
}

impl Survey<'_> {
    /// `is_whole` says that a loop here is all that `site` stands for.
    fn list(&mut self, body: &mut [Stmt], site: SiteId, is_whole: bool) {
        let is_whole = is_whole && body.iter().filter(|stmt| stmt.is_loop()).count() < 2;
        for stmt in body {
            let depth = (self.around.len(), self.in_team);
            match stmt {
                Stmt::Site(inner, body) => {
                    let is_whole = !matches!(self.sites[*inner].kind, SiteKind::Sdfg | SiteKind::State);
                    self.list(body, *inner, is_whole);
                    continue;
                }
                Stmt::Map(map) if matches!(map.spread, Spread::GpuGrid | Spread::GpuBlock) => continue,
                Stmt::Map(map) => {
                    self.in_team |= map.spread != Spread::Sequential;
                    let moving = map.axes.iter().filter(|axis| axis.count() != Expr::Int(1));
                    self.around.extend(moving.map(|axis| (axis.var, map.division.free.contains(&axis.var))));
                    self.note(&map.axes, &map.body, depth.0, site, is_whole);
                    if let Some(own) = self.sites[site].traits.loops.last_mut().filter(|_| is_whole) {
                        own.may_be_uneven = may_be_uneven(map, self.vars);
                    }
                }
                Stmt::For(counted) => {
                    self.around.push((counted.axis.var, is_independent(counted, self.vars)));
                    self.note(std::slice::from_ref(&counted.axis), &counted.body, depth.0, site, is_whole);
                }
                Stmt::Parallel(_) => self.in_team = true,
                _ => {}
            }
            let is_whole = is_whole && matches!(stmt, Stmt::Block(_));
            stmt.for_each_list_mut(&mut |inner| self.list(inner, site, is_whole));
            self.around.truncate(depth.0);
            self.in_team = depth.1;
        }
    }

    /// Describes the loop over the counters from `first` on.
    fn note(&mut self, axes: &[Axis], body: &[Stmt], first: usize, site: SiteId, is_whole: bool) {
        let own = &self.around[first..];
        let Some(&(counter, is_free)) = own.last() else { return };
        let has_team = |stmt: &Stmt| match stmt {
            Stmt::Map(map) => map.spread != Spread::Sequential,
            other => matches!(other, Stmt::Parallel(_)),
        };
        let name = |var: VarId| self.vars[var].name.to_string();
        let idle = own.iter().find(|(_, is_free)| *is_free).filter(|_| !self.in_team && !any(body, &has_team));
        let mut repeat =
            Repeat { counter: name(counter), could_share: idle.map(|(var, _)| name(*var)), ..Repeat::default() };
        let factor = |factor: &Expr| factor.as_var().map(name).unwrap_or_default();
        let iterations = iterations(axes, body).unwrap_or_default();
        repeat.iterations =
            iterations.terms().map(|(factors, times)| (times, factors.iter().map(factor).collect())).collect();
        if !any(body, &Stmt::is_loop) {
            let mut elements = Vec::new();
            for_each_element(body, &mut |element, weight| elements.push((element, weight)));
            let is_plain = |(element, _): &(&Element, u32)| {
                let is_loaded = |index: &Expr| index.any(&|part| matches!(part, Expr::Element(_)));
                distances(element, &[counter])[0] <= 1 && !element.indices.iter().any(is_loaded)
            };
            repeat.could_vectorise = is_free && elements.iter().all(is_plain);
            self.note_strides(&elements, is_free, &mut repeat);
        }
        let inside = if is_whole { Vec::new() } else { outermost_sites(body) };
        repeat.span = inside.len();
        let holder = if is_whole { Some(site) } else { inside.first().copied() };
        holder.into_iter().for_each(|site| self.sites[site].traits.loops.push(repeat.clone()));
    }

    /// Looks for a loop around the innermost that would touch far fewer cache lines in its place.
    fn note_strides(&self, elements: &[(&Element, u32)], is_free: bool, repeat: &mut Repeat) {
        let Some(((own, _), outer)) = self.around.split_last() else { return };
        let distance = |element: &Element, counter: VarId| distances(element, &[counter])[0];
        let weigh = |counter: VarId, test: fn(u32) -> bool| -> u32 {
            elements.iter().filter(|(element, _)| test(distance(element, counter))).map(|(_, weight)| weight).sum()
        };
        let far = |counter: VarId| weigh(counter, |distance| distance >= FAR);
        let better = outer.iter().filter(|(var, _)| weigh(*var, |distance| distance == 1) > 0).rev();
        let Some(&(better, may_sink)) = better.min_by_key(|(var, _)| far(*var)) else { return };
        if 2 * far(better) < far(*own) {
            let strided = elements.iter().filter(|(element, _)| distance(element, *own) >= FAR);
            let memories = strided.filter_map(|(element, _)| element.buffer.start.base());
            let names = indexmap::IndexSet::<_>::from_iter(memories.map(|var| self.vars[var].name.to_string()));
            repeat.strided = names.into_iter().take(MAX_NAMES).collect();
            repeat.better = Some(self.vars[better].name.to_string());
            repeat.may_swap = may_sink && (is_free || outer.last().is_some_and(|(var, _)| *var == better));
        }
    }
}

fn may_be_uneven(map: &Map, vars: &Vars) -> bool {
    let is_dealt_out = map.omp_schedule.is_some_and(|(kind, _)| kind != "static");
    let effects = Effects::of(&map.body);
    let varies =
        |bound: &Expr| bound.mentions(&|var| map.is_axis(var)) || effects.affect(bound, Arguments::Apart, vars);
    let differs = |stmt: &Stmt| match stmt {
        Stmt::For(inner) => varies(&normal(&inner.axis.count())),
        Stmt::Map(inner) => inner.axes.iter().any(|axis| varies(&normal(&axis.count()))),
        Stmt::If(..) | Stmt::While(..) | Stmt::Label(_) | Stmt::Eval(_) => true,
        _ => stmt.has(&|part| matches!(part.parts(), Some((Op::Select, _)))),
    };
    map.spread == Spread::Threads
        && !is_dealt_out
        && !map.division.is_uneven
        && (!map.is_rectangular() || effects.is_opaque || any(&map.body, &differs))
}

/// Those of the innermost loops, as if every branch were taken.
fn iterations(axes: &[Axis], body: &[Stmt]) -> Option<Poly> {
    fn inside(body: &[Stmt], sum: &mut Poly) {
        for stmt in body {
            let own = match stmt {
                Stmt::For(counted) => iterations(std::slice::from_ref(&counted.axis), &counted.body),
                Stmt::Map(map) => iterations(&map.axes, &map.body),
                _ => {
                    stmt.for_each_list(&mut |inner| inside(inner, sum));
                    None
                }
            };
            own.and_then(|own| sum.plus(&own, 1)).into_iter().for_each(|more| *sum = more);
        }
    }
    let mut each = Poly::from(i64::from(!any(body, &|stmt| matches!(stmt, Stmt::For(_) | Stmt::Map(_)))));
    inside(body, &mut each);
    let length = |axis: &Axis| match axis.step {
        Expr::Int(step @ (1 | -1)) => (axis.stop.clone() - axis.start.clone()) * Expr::Int(step),
        _ => axis.count(),
    };
    axes.iter().try_fold(each, |product, axis| product.times(&Poly::of(&length(axis))))
}

fn outermost_sites(body: &[Stmt]) -> Vec<SiteId> {
    let mut found = Vec::new();
    for stmt in body {
        match stmt {
            Stmt::Site(site, _) => found.push(*site),
            _ => stmt.for_each_list(&mut |inner| found.extend(outermost_sites(inner))),
        }
    }
    found
}

/// Whether it could be a parallel map, if each iteration had its own copy of what it writes before it reads it.
fn is_independent(counted: &mut For, vars: &Vars) -> bool {
    let (mut effects, mut statements) = (Effects::of(&counted.body), 0);
    if effects.is_opaque || jumps_out(&counted.body) {
        return false;
    }
    walk(&counted.body, &mut |stmt| {
        statements += 1;
        // A loop that starts its counter afresh needs no earlier value of it.
        if let Stmt::For(inner) = stmt
            && !inner.axis.start.mentions(&|var| var == inner.axis.var)
        {
            effects.declared.insert(inner.axis.var);
        }
    });
    let mut carried = Vec::from_iter(effects.changed().filter(|var| !effects.declared.contains(var)));
    carried.retain(|var| vars[*var].reach == crate::loops::Reach::Own);
    if carried.len() * statements > MAX_SEARCH {
        return false;
    }
    let axes = vec![counted.axis.clone()];
    let map = Map { promised: 0, ..Map::new("", Spread::Sequential, axes, std::mem::take(&mut counted.body)) };
    let is_live = |var: &VarId| is_live_given(&map.body, &effects, *var, vars);
    // Each question of liveness takes a walk through the body, so the many scalars are asked about last.
    let (arrays, mut scalars): (Vec<_>, Vec<_>) = carried.into_iter().partition(|var| vars[*var].is_memory());
    let reduced = only_reduced(&map.body, &effects, vars);
    scalars.retain(|var| !reduced.iter().any(|(own, _)| own == var));
    let mut shared = effects.clone();
    shared.writes.retain(|var| !(arrays.contains(var) && effects.reads.contains(var) && !is_live(var)));
    shared.declared.extend(&scalars);
    let is_free = Dependence::of(&map, &shared, vars).free[0] && !scalars.iter().any(is_live);
    counted.body = map.body;
    is_free
}
