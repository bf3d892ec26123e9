//! Finds the temporaries that one map writes only for later ones to read element by element.

use rustc_hash::FxHashMap;

use crate::analysis::affine::normal;
use crate::analysis::cost::{for_each_element, iterations};
use crate::analysis::effects::Effects;
use crate::loops::{
    Detail, Expr, Home, Map, Program, Reach, Site, SiteId, Sites, Stmt, VarId, VarSet, Vars, any, walk,
};
use crate::site::SiteKind;

/// An outermost map, a copy, or something else that touches arrays and can't be fused.
struct Step {
    site: SiteId,
    effects: Effects,
    /// None for a copy that is no map.
    iterations: Option<Expr>,
    /// The arrays of which an iteration touches anything but the one element that its counters name.
    shifted: VarSet,
}

pub fn survey(program: &mut Program) {
    program.with_call(|program, body, _| {
        let mut runs = vec![Vec::new()];
        collect(body, &program.sites, &mut runs);
        let mut uses = FxHashMap::<VarId, usize>::default();
        runs.iter().flatten().flat_map(Step::arrays).for_each(|var| *uses.entry(var).or_default() += 1);
        runs.iter().for_each(|run| note(run, &uses, &program.vars, &mut program.sites));
    });
}

/// Splits the steps into runs that no loop or branch separates.
fn collect(body: &[Stmt], sites: &Sites, runs: &mut Vec<Vec<Step>>) {
    for stmt in body {
        match stmt {
            Stmt::Site(site, body) if is_step(&sites[*site]) => {
                runs.last_mut().into_iter().for_each(|run| run.push(Step::new(*site, body, sites)));
            }
            Stmt::Site(_, body) | Stmt::Block(body) => collect(body, sites, runs),
            Stmt::Label(_) | Stmt::Goto(_) => runs.push(Vec::new()),
            _ => stmt.for_each_list(&mut |inner| {
                runs.push(Vec::new());
                collect(inner, sites, runs);
                runs.push(Vec::new());
            }),
        }
    }
}

fn is_step(site: &Site) -> bool {
    matches!(site.kind, SiteKind::Map | SiteKind::Copy | SiteKind::Tasklet)
        || matches!(site.detail, Detail::Library(_) | Detail::Mpi { .. })
}

impl Step {
    fn new(site: SiteId, body: &[Stmt], sites: &Sites) -> Step {
        let (effects, mut outermost) = (Effects::of(body), None::<&Map>);
        walk(body, &mut |stmt| outermost = outermost.or(if let Stmt::Map(map) = stmt { Some(map) } else { None }));
        let mut shifted = VarSet::default();
        match outermost {
            Some(map) => {
                let mut first = FxHashMap::default();
                for_each_element(&map.body, &mut |element, _| {
                    let Some(array) = element.buffer.start.base() else { return };
                    let own = |var: VarId| element.indices.iter().filter(|at| at.mentions(&|used| used == var)).count();
                    let mut moving = map.axes.iter().filter(|axis| axis.count() != Expr::Int(1));
                    let is_loaded = element.indices.iter().any(|at| at.any(&|part| matches!(part, Expr::Element(_))));
                    if is_loaded
                        || moving.any(|axis| own(axis.var) != 1)
                        || *first.entry(array).or_insert(element) != element
                    {
                        shifted.insert(array);
                    }
                });
                if any(&map.body, &Stmt::is_loop) {
                    shifted.extend(effects.changed());
                }
            }
            None if sites[site].kind == SiteKind::Copy => {}
            None => shifted.extend(effects.all()),
        }
        Step { site, effects, iterations: outermost.map(|map| normal(&iterations(map))), shifted }
    }

    fn arrays(&self) -> VarSet {
        self.effects.all().filter(|var| !self.effects.declared.contains(var)).collect()
    }
}

fn note(run: &[Step], uses: &FxHashMap<VarId, usize>, vars: &Vars, sites: &mut Sites) {
    let mut users = indexmap::IndexMap::<VarId, Vec<usize>>::new();
    for (at, step) in run.iter().enumerate() {
        step.arrays()
            .into_iter()
            .filter(|var| vars[*var].is_memory())
            .for_each(|var| users.entry(var).or_default().push(at));
    }
    // A step can't join those before it if it overwrites what they read at other places.
    let overwrites = |at: usize| {
        let is_needed = |var: VarId| {
            let earlier = Vec::from_iter(users.get(&var).into_iter().flatten().take_while(|user| **user < at));
            // The steps of a stencil in NumPy's style each read one slice, and a copy then stores the result.
            earlier.iter().any(|user| run[**user].shifted.contains(&var))
                || (earlier.len() > 1 && run[at].iterations.is_none())
        };
        run[at].effects.changed().any(is_needed)
    };
    for (&array, users) in &users {
        let [writer, readers @ ..] = &users[..] else { continue };
        let is_own = vars[array].reach == Reach::Own && vars[array].home != Home::Global && uses[&array] == users.len();
        let is_alike = |at: &usize| {
            let (step, first) = (&run[*at], &run[*writer]);
            let is_same_size =
                step.iterations.is_none() || first.iterations.is_none() || step.iterations == first.iterations;
            is_same_size && !step.shifted.contains(&array) && step.effects.changes(array) == (at == writer)
        };
        if is_own && !readers.is_empty() && users.iter().all(is_alike) && !readers.iter().any(|at| overwrites(*at)) {
            for step in users.iter().map(|at| &run[*at]) {
                let traits = &mut sites[step.site].traits;
                traits.hands.push(vars[array].name.to_string());
                traits.arrays = step.arrays().iter().filter(|var| vars[**var].is_memory()).count();
            }
        }
    }
}
