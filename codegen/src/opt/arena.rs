//! Takes heap allocations out of loops, by putting their temporaries in an arena (`flowprobe/core/arena.hpp`).
//!
//! The call has one, and so has each thread of a team. The other temporaries are told of it too, so that they take the
//! place of its idle pages.

use rustc_hash::FxHashSet;

use crate::loops::{Expr, Home, Literal, Op, Program, Stmt, VarId, Vars, class, walk};

pub fn run(program: &mut Program) {
    program.with_call(|program, body, site| {
        if share_buffers(body, &mut program.vars, None) {
            program.sites.remark(site, "arena", "the temporaries of loops reuse their memory", "");
        }
    });
}

/// The same, and the memory of all temporaries is kept for the next call (`flowprobe/core/spares.hpp`).
pub fn with_spares(program: &mut Program) {
    program.with_call(|program, body, site| {
        let vars = &mut program.vars;
        let spares = vars.add("spares", class("Spares"));
        vars[spares].home = Home::State;
        // A graph that keeps nothing else may be called without a state.
        let (ty, none) = (class("Spares").pointer(), Expr::literal(Literal::Null, class("Spares").pointer()));
        let source = Expr::apply(Op::Select, ty, [vars.value(program.state), vars.value(spares).address(), none]);
        if share_buffers(body, vars, Some(source)) {
            program.state_vars.push(spares);
            program.sites.remark(site, "arena", "temporaries reuse their memory, in loops and in the next call", "");
        }
    });
}

/// Says whether there was any to share.
fn share_buffers(body: &mut Vec<Stmt>, vars: &mut Vars, spares: Option<Expr>) -> bool {
    let mut kept = FxHashSet::default();
    walk(body, &mut |stmt| {
        kept.extend(if let Stmt::Allocate(allocate) = stmt { allocate.keep.then_some(allocate.holder) } else { None })
    });
    let mut repeated = FxHashSet::default();
    find_repeated(body, false, vars, &mut repeated);
    repeated.retain(|holder| !kept.contains(holder));
    (spares.is_some() || !repeated.is_empty()) && Pool { vars, repeated }.open(body, spares)
}

/// Collects the holders that one thread declares again and again.
fn find_repeated(body: &[Stmt], in_loop: bool, vars: &Vars, found: &mut FxHashSet<VarId>) {
    let in_loop = in_loop || body.iter().any(|stmt| matches!(stmt, Stmt::Label(_)));
    for stmt in body {
        let in_loop = match stmt {
            Stmt::Declare(holder, _) if in_loop && vars[*holder].ty == class("HostBuffer") => {
                found.insert(*holder);
                continue;
            }
            Stmt::Parallel(_) => false,
            Stmt::While(..) | Stmt::For(_) => true,
            _ => in_loop,
        };
        stmt.for_each_list(&mut |inner| find_repeated(inner, in_loop, vars, found));
    }
}

struct Pool<'p> {
    vars: &'p mut Vars,
    repeated: FxHashSet<VarId>,
}

impl Pool<'_> {
    /// Gives the call, or each thread of a team, an arena if it needs one. Returns whether it does.
    fn open(&mut self, body: &mut Vec<Stmt>, source: Option<Expr>) -> bool {
        let arena = self.vars.add("arena", class("Arena"));
        let is_used = self.attach(body, arena);
        if is_used {
            body.insert(0, Stmt::Declare(arena, source));
        }
        is_used
    }

    fn attach(&mut self, body: &mut [Stmt], arena: VarId) -> bool {
        // The top of a stack is the cheapest to release.
        body.chunk_by_mut(|a, b| matches!((a, b), (Stmt::Release(_), Stmt::Release(_)))).for_each(<[_]>::reverse);
        let mut is_used = false;
        for stmt in body {
            match stmt {
                Stmt::Declare(holder, value) if self.vars[*holder].ty == class("HostBuffer") => {
                    let name = if self.repeated.contains(holder) { "LoopBuffer" } else { "HeapBuffer" };
                    (self.vars[*holder].ty, *value, is_used) = (class(name), Some(self.vars.value(arena)), true);
                }
                Stmt::Parallel(team) => {
                    let outer = self.vars.value(arena).method("for_team", class("Arena"), []);
                    is_used |= self.open(&mut team.body, Some(outer))
                }
                _ => stmt.for_each_list_mut(&mut |inner| is_used |= self.attach(inner, arena)),
            }
        }
        is_used
    }
}
