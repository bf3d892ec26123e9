//! A map becomes a loop nest. An outermost one gets a function of its own, and a parallel one a team of threads, each
//! of which runs its slice in that function.

use flowprobe_ir::Type;

use crate::analysis::cost;
use crate::loops::{
    Axis, Binary, Conduct, Detail, Expr, For, Hint, Map, Outlined, Parallel, Program, Restrict, Site, SiteId, Spread,
    Stmt, VarId, class,
};
use crate::site::{Context, SiteKind};

/// A function would only stand between a map with less work than this and the code around it.
const TINY: i64 = 200;
/// An axis of at most this constant length is worth more unrolled than divided.
const SHORT: i64 = 16;
/// Larger unrolled maps are left to the compiler's judgement.
const MAX_UNROLL: i64 = 64;

pub fn run(program: &mut Program) {
    program.with_call(|program, body, _| Host { program }.list(body, Place::default()));
}

struct Host<'p> {
    program: &'p mut Program,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// The site of the map whose statement this is.
    site: Option<SiteId>,
    /// Whether a map around it already is a function of its own.
    outlined: bool,
    /// In a `CPU_Persistent` map: the team, and this thread's place at its barrier.
    team: Option<(VarId, VarId)>,
}

impl Host<'_> {
    fn list(&mut self, body: &mut [Stmt], place: Place) {
        let inner = Place { site: None, ..place };
        for stmt in body {
            match stmt {
                Stmt::Site(site, body) => self.list(
                    body,
                    Place { site: Some(*site).filter(|site| self.program.sites[*site].kind == SiteKind::Map), ..place },
                ),
                Stmt::Launch(_) => {}
                Stmt::Map(_) | Stmt::Parallel(_) => {
                    *stmt = match stmt.take() {
                        Stmt::Map(map) => self.map(*map, place),
                        Stmt::Parallel(team) => self.persistent(*team),
                        other => other,
                    }
                }
                _ => stmt.for_each_list_mut(&mut |list| self.list(list, inner)),
            }
        }
    }

    fn persistent(&mut self, mut parallel: Parallel) -> Stmt {
        let vars = &mut self.program.vars;
        let (barrier, member) = (vars.add("barrier", class("Barrier")), vars.add("member", class("Member")));
        parallel.body.insert(0, Stmt::Declare(member, Some(vars.value(barrier))));
        self.list(&mut parallel.body, Place { site: None, outlined: true, team: Some((parallel.team, member)) });
        Stmt::Block(vec![Stmt::Declare(barrier, None), Stmt::Parallel(Box::new(parallel))])
    }

    fn map(&mut self, mut map: Map, place: Place) -> Stmt {
        let is_tiny = |map: &Map| cost::of_map(map).and_then(|work| work.as_int()).is_some_and(|work| work < TINY);
        let stays_inline = place.outlined || (map.spread == Spread::Sequential && is_tiny(&map));
        let iterations = (map.spread == Spread::Threads).then(|| cost::iterations(&map));
        // A block runs whole maps, which are as large as they are anywhere.
        self.list(&mut map.body, Place { site: None, outlined: !map.division.is_blocks, ..place });
        if map.division.is_blocks {
            super::split::if_large(&mut map.body);
        }
        let name = smol_str::format_smolstr!("map_{}", map.label);
        let function = |body| {
            Stmt::Outlined(Box::new(Outlined { name, is_part: false, is_large: false, restrict: Restrict::None, body }))
        };
        match (map.spread, place.team) {
            (Spread::Team, Some((team, member))) => {
                let (team, member) = (self.program.vars.value(team), self.program.vars.value(member));
                let mut body = self.shares(map, &team, false);
                body.push(Stmt::Eval(Expr::call("fp::wait", Conduct::Barrier, Type::Void, [member.output()])));
                Stmt::Block(body)
            }
            (Spread::Threads, _) => {
                let (team, threads) = (self.program.vars.add("team", class("Team")), map.omp_threads);
                let condition = Expr::all(std::mem::take(&mut map.division.conditions));
                let mut body = vec![function(self.shares(map, &self.program.vars.value(team), true))];
                if let Some(site) = place.site {
                    let sites = &mut self.program.sites;
                    let Site { kind, prefix, meta, graph, element, context, in_map, writes, nesting, .. } =
                        &sites[site];
                    let own = Site::new(*kind, prefix, meta.clone(), graph.clone(), *element);
                    let own = Site {
                        detail: Detail::PerThread,
                        context: Context::Parallel,
                        in_map: *in_map || *context == Context::Parallel,
                        writes: writes.clone(),
                        nesting: *nesting,
                        ..own
                    };
                    body = vec![Stmt::Site(sites.add(own), body)];
                }
                Stmt::Parallel(Box::new(Parallel { team, condition, threads, iterations, body }))
            }
            _ if stays_inline => Stmt::Block(self.loops(map, None)),
            _ => function(self.loops(map, None)),
        }
    }

    /// The loops of one thread of `team`. The outermost of the divided axes is divided first.
    fn shares(&mut self, mut map: Map, team: &Expr, may_schedule: bool) -> Vec<Stmt> {
        if let Some((kind, chunk)) = map.omp_schedule.filter(|_| may_schedule) {
            return self.loops(map, Some(Hint::Share(kind, chunk)));
        }
        if std::mem::take(&mut map.division.is_uneven) {
            let vars = &mut self.program.vars;
            let rounds = Expr::call("fp::rounds", Conduct::Pure, Type::Int64, [team.clone()]);
            let (rounds, part) = (Axis::upto(vars.add("round", Type::Int64), rounds), vars.add("part", class("Team")));
            let place = Expr::call("fp::in_round", Conduct::Pure, class("Team"), [team.clone(), rounds.counter()]);
            let (part, mut body) = (vars.value(part), vec![Stmt::Declare(part, Some(place))]);
            body.extend(self.shares(map, &part, false));
            return vec![Stmt::For(Box::new(For { independent: true, ..For::new(rounds, body) }))];
        }
        let divided = &map.division.divided;
        let mut axes: Vec<&mut Axis> = map.axes.iter_mut().filter(|axis| divided.contains(&axis.var)).take(3).collect();
        let is_short = |axis: &Axis| axis.count().as_int().is_some_and(|count| count <= SHORT);
        if axes.iter().any(|axis| !is_short(axis)) {
            while axes.pop_if(|axis| is_short(axis)).is_some() {}
        }
        let (mut out, count, vars) = (Vec::new(), axes.len(), &mut self.program.vars);
        for (position, axis) in axes.into_iter().enumerate() {
            let slice = vars.add(smol_str::format_smolstr!("{}_slice", vars[axis.var].name), class("Slice"));
            let share = if position + 1 == count { "fp::share" } else { "fp::share_outer" };
            out.push(Stmt::Declare(
                slice,
                Some(Expr::call(share, Conduct::Pure, class("Slice"), [team.clone(), axis.count()])),
            ));
            [axis.start, axis.stop] = ["begin", "end"].map(|end| axis.nth(vars.value(slice).field(end, Type::Int64)));
        }
        out.extend(self.loops(map, None));
        if count == 0 {
            let is_first = Expr::binary(Binary::Eq, team.clone().field("index", Type::Int64), Expr::Int(0));
            out = vec![Stmt::when(is_first, out)];
        }
        out
    }

    /// `sharing` is the way in which OpenMP divides the outermost loop, if it does.
    fn loops(&mut self, map: Map, mut sharing: Option<Hint>) -> Vec<Stmt> {
        let mut body = map.body;
        for (depth, mut axis) in map.axes.into_iter().enumerate().rev() {
            let independent = map.division.free.contains(&axis.var);
            let unrolled = map.unroll.then(|| axis.count().as_int()).flatten().filter(|count| *count <= MAX_UNROLL);
            // OpenMP has to see which way a loop runs, so one whose step may have either sign counts upwards.
            if depth == 0 && sharing.is_some() && axis.step.as_int().is_none_or(|step| step == 0) {
                let position = Axis::upto(self.program.vars.add("position", Type::Int64), axis.count());
                body.insert(0, Stmt::Declare(axis.var, Some(axis.nth(position.counter()))));
                axis = position;
            }
            let hint = sharing.take_if(|_| depth == 0).or(unrolled.map(|count| Hint::Unroll(Some(count.max(1)))));
            body = vec![Stmt::For(Box::new(For { independent, hint, ..For::new(axis, body) }))];
        }
        body
    }
}
