//! Threads that work together: who runs the code between the maps that they divide, and where barriers go.
//!
//! The graph says that such code runs once for each block, or once for a persistent grid. Every thread runs it on
//! private copies of its variables, so all take the same branches and meet at the same barriers. Only what they write to
//! common memory is done once.

use crate::analysis::alias;
use crate::analysis::effects::Effects;
use crate::loops::{
    Among, Axis, Binary, Conduct, Expr, Map, Op, Place, Sharing, Sites, Spread, Stmt, VarId, Vars, any, walk,
};
use crate::site::SiteKind;
use flowprobe_ir::{Storage, Type, identifiers};
use rustc_hash::FxHashSet;

/// The threads that run some code as one.
#[derive(Clone, Copy)]
pub(super) enum Crew {
    Block,
    Grid,
}

impl Crew {
    /// Whether it is a map that they divide.
    pub fn divides(self, stmt: &Stmt) -> bool {
        let own = if let Crew::Block = self { Spread::GpuBlock } else { Spread::GpuGrid };
        matches!(stmt, Stmt::Map(map) if map.spread == own)
    }

    pub fn barrier(self) -> Expr {
        let name = if let Crew::Block = self { "__syncthreads" } else { "fp::gpu::grid_barrier" };
        Expr::call(name, Conduct::Barrier, Type::Void, [])
    }

    fn thread(self) -> Expr {
        Expr::place(Place::Number(if let Crew::Block = self { Among::Block } else { Among::Grid }))
    }

    fn size(self) -> Expr {
        let blocks = if let Crew::Block = self { Expr::Int(1) } else { Expr::place(Place::Count(Among::Blocks, 0)) };
        blocks * Expr::place(Place::BlockSize)
    }

    /// Makes a barrier come first each time that `expr` is evaluated.
    fn put_barrier_before(self, expr: &mut Expr) {
        *expr = Expr::apply(Op::Then, expr.ty().clone(), [self.barrier(), expr.clone()]);
    }

    /// Calls `visit` on every statement outside the maps that they divide, and on those maps.
    pub fn walk<'a>(self, body: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
        for stmt in body {
            visit(stmt);
            if !self.divides(stmt) {
                stmt.for_each_list(&mut |inner| self.walk(inner, visit));
            }
        }
    }
}

/// Whether the statement combines a value of each of the block's threads.
pub(super) fn gathers(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Update(update) if update.combine.sharing == Sharing::Gathered)
}

/// Whether the statement itself asks which thread or block runs it.
pub(super) fn knows_threads(stmt: &Stmt) -> bool {
    const STEMS: [&str; 8] =
        ["threadIdx", "blockIdx", "blockDim", "__sync", "__shfl", "__ballot", "cooperative_groups", "warpReduce"];
    match stmt {
        Stmt::Foreign(foreign) => {
            identifiers(&foreign.code).any(|word| STEMS.iter().any(|stem| word.starts_with(stem)))
        }
        _ => gathers(stmt) || stmt.has(&|part| matches!(part.parts(), Some((Op::Place(_), _)))),
    }
}

/// Whether the statement asks which thread runs it. A tasklet counts as one statement, since its locals keep the answer.
fn picks_threads(stmt: &Stmt, crew: Crew, sites: &Sites) -> bool {
    let differs = |part: &Expr| match part.parts() {
        Some((Op::Place(Place::Number(among) | Place::Index(among, _)), _)) => {
            *among == Among::Block || matches!(crew, Crew::Grid)
        }
        _ => false,
    };
    let asks = |stmt: &Stmt| stmt.has(&differs);
    match stmt {
        Stmt::Site(site, body) if sites[*site].kind == SiteKind::Tasklet => any(body, &asks),
        _ => asks(stmt),
    }
}

pub(super) fn block_map(stmt: &Stmt) -> Option<&Map> {
    if let Stmt::Map(map) = stmt { Some(&**map).filter(|map| map.spread == Spread::GpuBlock) } else { None }
}

/// Whether other threads can see what the variable stands for.
pub(super) fn is_common(vars: &Vars, var: VarId) -> bool {
    vars[var].is_memory()
        && (vars[var].storage.is_device()
            || vars[var].storage == Storage::Pinned
            || (vars[var].length.is_none() && alias::is_open(var, vars)))
}

/// Leaves each write to common memory outside the crew's maps to one thread, and shares out the copies.
pub(super) fn write_once(body: &mut [Stmt], crew: Crew, vars: &mut Vars, sites: &Sites) {
    for stmt in body.iter_mut().filter(|stmt| !crew.divides(stmt)) {
        let effects = Effects::own(stmt);
        let changed: Vec<VarId> = effects.changed().collect();
        let is_once = !changed.is_empty() && changed.iter().all(|var| is_common(vars, *var));
        let picks_threads =
            picks_threads(stmt, crew, sites) || (matches!(stmt, Stmt::Foreign(_)) && knows_threads(stmt));
        match stmt {
            Stmt::Copy(copy) if is_once => {
                let (var, step) = (vars.add("element", Type::Int64), crew.size());
                let axis = Axis { var, start: crew.thread(), stop: copy.source.count(), step };
                let (from, to) = (copy.source.nth(axis.counter()), copy.destination.nth(axis.counter()));
                *stmt = Stmt::stride(axis, vec![copy.element(to, from)]);
            }
            _ if picks_threads => {}
            Stmt::Assign(..) | Stmt::Update(_) | Stmt::Eval(_) | Stmt::Foreign(_) if is_once => {
                *stmt = Stmt::when(Expr::binary(Binary::Eq, crew.thread(), Expr::Int(0)), vec![stmt.take()]);
            }
            _ => stmt.for_each_list_mut(&mut |inner| write_once(inner, crew, vars, sites)),
        }
    }
}

/// Puts a barrier wherever a thread may use memory that another has used since the last one.
pub(super) struct Barriers<'a> {
    pub crew: Crew,
    pub vars: &'a Vars,
    pub sites: &'a Sites,
    /// The memory to protect.
    pub watched: &'a dyn Fn(VarId) -> bool,
    /// The variables whose value may differ between threads. No barrier goes under a condition on them.
    pub varying: FxHashSet<VarId>,
}

impl Barriers<'_> {
    fn effects(&self, body: &[Stmt]) -> Effects {
        Effects::of(body).filtered(self.watched)
    }

    /// Whether the threads may go different ways inside the statement.
    fn diverges(&self, stmt: &Stmt) -> bool {
        let is_varying = |part: &Expr| part.as_var().is_some_and(|var| self.varying.contains(&var));
        self.crew.divides(stmt) || picks_threads(stmt, self.crew, self.sites) || stmt.has(&is_varying)
    }

    /// `pending` is what may have happened since the last barrier, before the list and then after it.
    pub fn list(&self, body: &mut Vec<Stmt>, pending: &mut Effects) {
        let has_label = body.iter().any(|stmt| matches!(stmt, Stmt::Label(_)));
        let from_anywhere = has_label.then(|| merged(self.effects(body), pending));
        for mut stmt in std::mem::take(body) {
            if let (Stmt::Label(_), Some(effects)) = (&stmt, &from_anywhere) {
                pending.extend(effects);
            }
            let is_whole = self.diverges(&stmt);
            let whole = || self.effects(std::slice::from_ref(&stmt));
            let effects = if is_whole { whole() } else { Effects::own(&stmt).filtered(self.watched) };
            // One barrier before a loop is better than one in each iteration.
            if effects.conflicts(pending, self.vars) || (stmt.is_loop() && whole().conflicts(pending, self.vars)) {
                body.push(Stmt::Eval(self.crew.barrier()));
                *pending = Effects::default();
            }
            pending.extend(&effects);
            if !is_whole {
                self.inside(&mut stmt, &effects, pending);
            }
            body.push(stmt);
        }
    }

    fn inside(&self, stmt: &mut Stmt, own: &Effects, pending: &mut Effects) {
        match stmt {
            Stmt::If(_, then, otherwise) => {
                let mut other = pending.clone();
                self.list(then, pending);
                self.list(otherwise, &mut other);
                pending.extend(&other);
            }
            Stmt::While(condition, steps, body) => {
                let all = merged(self.effects(body), &merged(self.effects(steps), own));
                pending.extend(&all);
                if own.conflicts(&all, self.vars) {
                    self.crew.put_barrier_before(condition);
                }
                if self.effects(steps).conflicts(&all, self.vars)
                    && let Some(Stmt::Assign(_, value)) = steps.first_mut()
                {
                    self.crew.put_barrier_before(value);
                }
                self.list(body, &mut pending.clone());
            }
            Stmt::For(_) | Stmt::Map(_) => {
                pending.extend(&self.effects(std::slice::from_ref(stmt)));
                stmt.for_each_list_mut(&mut |inner| self.list(inner, &mut pending.clone()));
            }
            _ => stmt.for_each_list_mut(&mut |inner| self.list(inner, pending)),
        }
    }
}

fn merged(mut effects: Effects, more: &Effects) -> Effects {
    effects.extend(more);
    effects
}

/// The variables in a thread-block map that may differ between threads, or none if even its jumps may.
pub(super) fn varying_in(map: &Map) -> Option<FxHashSet<VarId>> {
    let mut varying: FxHashSet<VarId> = map.axes.iter().map(|axis| axis.var).collect();
    varying.extend(Effects::of(&map.body).writes);
    let mut jumps = false;
    walk(&map.body, &mut |stmt| {
        jumps |= matches!(stmt, Stmt::Goto(_) | Stmt::Break | Stmt::Continue);
        let mut depends = !matches!(stmt, Stmt::For(_) | Stmt::Map(_));
        stmt.for_each_expression(&mut |ex| depends |= ex.mentions(&|var| varying.contains(&var)));
        if depends {
            stmt.for_each_declared(&mut |var| _ = varying.insert(var));
        }
    });
    (!jumps).then_some(varying)
}
