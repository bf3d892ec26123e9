//! A map becomes a loop nest. An outermost one gets a function of its own, in which pointers are known not to
//! overlap, and a parallel one gets a team of threads, each of which runs its slice in that function.

use flowprobe_ir::Type;

use super::{Pass, Place, accumulate, cost, order, private};
use crate::tree::{Axis, Ex, For, Map, Outlined, Parallel, Spread, Stmt, VarId, walk_mut};
use crate::{Context, Site};

/// Below this much work, in the units of [`cost`], waking a team takes longer than it saves.
/// Where the work is only known at run time, the macro of the same name and value decides.
const TEAM_THRESHOLD: i64 = 24_000;
/// A function would only stand between a map with less work than this and the code around it.
const TINY: i64 = 200;
const SHORT: i64 = 16;
/// Larger unrolled maps are left to the compiler's judgement.
const MAX_UNROLL: i64 = 64;

/// For a map that one thread runs after all.
fn drop_atomics(body: &mut [Stmt]) {
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Update(update) => update.atomic = false,
        Stmt::Copy(copy) => copy.combine.iter_mut().for_each(|(_, atomic)| *atomic = false),
        _ => {}
    });
}

impl Pass<'_> {
    pub(super) fn map(&mut self, mut map: Map, place: Place<'_>) -> Stmt {
        let parallel = map.spread == Spread::Threads && !place.in_parallel;
        let work = cost::of_map(&map).filter(|_| parallel && map.omp_threads == 0 && map.omp_schedule.is_none());
        let parallel = parallel && work.as_ref().and_then(Ex::as_int).is_none_or(|work| work >= TEAM_THRESHOLD);
        if !parallel && !place.in_parallel && map.spread == Spread::Threads {
            drop_atomics(&mut map.body);
        }
        let mut divisible: Vec<VarId> = map.axes[..map.divisible].iter().map(|axis| axis.var).collect();
        if !map.is_rectangular() || map.omp_schedule.is_some() {
            divisible.truncate(1);
        } else if map.spread == Spread::Threads {
            order::by_memory(&mut map);
        }
        let inside =
            Place { site: None, in_parallel: place.in_parallel || map.spread == Spread::Threads, outlined: true };
        self.list(&mut map.body, inside);
        let name = format!("map_{}", map.label).into();
        let own_function = |body| Stmt::Outlined(Box::new(Outlined { name, is_part: false, body }));
        if !parallel {
            let tiny = cost::of_map(&map).and_then(|work| work.as_int()).is_some_and(|work| work < TINY);
            let loops = self.loops(map, None);
            return if place.outlined || tiny { Stmt::Block(loops) } else { own_function(loops) };
        }
        let (team, threads) = (self.vars.add("team", Type::Opaque("fp::Team".into())), map.omp_threads);
        let iterations = cost::iterations(&map);
        let mut body = match map.omp_schedule {
            Some((kind, 0)) => self.loops(map, Some(format!("omp for schedule({kind}) nowait"))),
            Some((kind, chunk)) => self.loops(map, Some(format!("omp for schedule({kind}, {chunk}) nowait"))),
            None => {
                let mut body = self.slices(&mut map, &divisible, team);
                body.extend(self.loops(map, None));
                body
            }
        };
        body = vec![own_function(private::privatise(body, team, &iterations, self.vars))];
        if let Some(site) = place.site {
            body = vec![Stmt::site(
                Site { per_thread: true, context: Context::Parallel, work: None, ..site.clone() },
                body,
            )];
        }
        let condition = work
            .filter(|work| work.as_int().is_none())
            .map(|work| Ex::binary(">=", work, Ex::text("FP_TEAM_THRESHOLD")));
        Stmt::Parallel(Box::new(Parallel { condition, threads, team, body }))
    }

    /// Narrows the divisible axes to this thread's share. The outermost is divided first.
    fn slices(&mut self, map: &mut Map, divisible: &[VarId], team: VarId) -> Vec<Stmt> {
        let mut axes: Vec<&mut Axis> =
            map.axes.iter_mut().filter(|axis| divisible.contains(&axis.var)).take(3).collect();
        // A short axis of constant length is worth more unrolled than divided.
        let is_short = |axis: &Axis| axis.count().as_int().is_some_and(|count| count <= SHORT);
        if axes.iter().any(|axis| !is_short(axis)) {
            while axes.last().is_some_and(|axis| is_short(axis)) {
                axes.pop();
            }
        }
        let (mut out, last) = (Vec::new(), axes.len() - 1);
        for (position, axis) in axes.iter_mut().enumerate() {
            let slice = self.vars.add(format!("{}_slice", self.vars[axis.var].name), Type::Opaque("fp::Slice".into()));
            let share = if position == last { "fp::share" } else { "fp::share_outer" };
            out.push(Stmt::Declare(slice, Some(Ex::call(share, [team.into(), axis.count()]))));
            axis.narrow(slice);
        }
        out
    }

    /// `sharing` is the pragma by which OpenMP divides the outermost loop, if it does.
    fn loops(&mut self, map: Map, mut sharing: Option<String>) -> Vec<Stmt> {
        let mut body = map.body;
        for (depth, mut axis) in map.axes.into_iter().enumerate().rev() {
            let unrolled = axis.count().as_int().filter(|count| map.unroll && *count <= MAX_UNROLL);
            // OpenMP has to see which way a loop runs, so one whose step may have either sign counts upwards.
            if depth == 0 && sharing.is_some() && axis.step.as_int().is_none() {
                let position = self.vars.add("position", Type::Int64);
                body.insert(0, Stmt::Declare(axis.var, Some(axis.nth(position.into()))));
                axis = Axis::upto(position, axis.count());
            }
            let pragma =
                sharing.take_if(|_| depth == 0).or(unrolled.map(|count| format!("GCC unroll {}", count.max(1))));
            body = accumulate::in_registers(
                For { axis, pragma, pragma_operands: Vec::new(), ascending: false, body },
                map.spread == Spread::Threads,
                self.vars,
            );
        }
        body
    }
}
