//! Declares a symbol or a scalar inside the loops that use it, where no value passes in or out of their iterations.
//!
//! Code from Fortran has one set of counters and temporaries for a whole routine, which would tie its iterations together.

use rustc_hash::FxHashMap;

use crate::analysis::liveness::scalars_live_into;
use crate::analysis::traps::may_trap;
use crate::loops::{Expr, For, Program, Stmt, VarId, VarSet, retain, walk_mut};

pub fn run(program: &mut Program) {
    if program.device.is_some() {
        return;
    }
    program.with_versions(&mut |program, body, _| {
        let mut search = Search { program, claims: Vec::new(), loops: 0, moved: VarSet::default() };
        search.list(body);
        let Search { claims, moved, .. } = search;
        let moved: VarSet = claims.iter().map(|(var, _)| *var).filter(|var| moved.contains(var)).collect();
        let mut owned = FxHashMap::<usize, Vec<VarId>>::default();
        claims
            .into_iter()
            .filter(|(var, _)| moved.contains(var))
            .for_each(|(var, at)| owned.entry(at).or_default().push(var));
        let mut number = 0;
        retain(body, &mut |stmt| !matches!(stmt, Stmt::Declare(var, _) if moved.contains(var)));
        walk_mut(body, &mut |stmt| {
            let Stmt::For(repeat) = stmt else { return };
            for var in owned.remove(&number).unwrap_or_default() {
                if var == repeat.axis.var {
                    repeat.declares = true;
                } else {
                    repeat.body.insert(0, Stmt::Declare(var, Some(Expr::zero(program.vars[var].ty.clone()))));
                }
            }
            number += 1;
        });
    });
}

struct Search<'p> {
    program: &'p Program,
    /// The variables that a loop could own, with its number in the order in which loops end.
    claims: Vec<(VarId, usize)>,
    loops: usize,
    /// Those whose every use lies in such a loop.
    moved: VarSet,
}

/// The variables that some code uses outside the loops that could own them.
#[derive(Default)]
struct Uses {
    loose: VarSet,
    /// Those that have to stay where they are.
    fixed: VarSet,
}

impl Search<'_> {
    fn list(&mut self, body: &[Stmt]) -> Uses {
        let mut uses = Uses::default();
        for stmt in body {
            let first_claim = self.claims.len();
            let mut inside = Uses::default();
            stmt.for_each_list(&mut |inner| {
                let own = self.list(inner);
                inside.loose.extend(own.loose);
                inside.fixed.extend(own.fixed);
            });
            match stmt {
                Stmt::For(repeat) => {
                    let guard = repeat.guard.map(|site| &self.program.sites[site]);
                    guard.into_iter().for_each(|site| site.for_each_shown(&mut |var| _ = uses.fixed.insert(var)));
                    self.claim(repeat, first_claim, &mut inside)
                }
                Stmt::Site(site, _) => self.program.sites[*site].for_each_shown(&mut |var| _ = uses.fixed.insert(var)),
                _ => stmt.for_each_used(&mut |var| _ = uses.loose.insert(var)),
            }
            uses.loose.extend(inside.loose);
            uses.fixed.extend(inside.fixed);
        }
        for stmt in body {
            let Stmt::Declare(var, value) = stmt else { continue };
            let is_plain = self.program.vars[*var].is_plain();
            if !(uses.loose.swap_remove(var) | uses.fixed.swap_remove(var)) && is_plain && !value.iter().any(may_trap) {
                self.moved.insert(*var);
            }
        }
        uses
    }

    fn claim(&mut self, repeat: &For, first_claim: usize, uses: &mut Uses) {
        let (counter, live) = (repeat.axis.var, scalars_live_into(&repeat.body));
        let mut in_bounds = VarSet::default();
        for bound in repeat.axis.bounds() {
            bound.walk(&mut |part| in_bounds.extend(part.as_var()));
        }
        let counts_plainly = repeat.follows_axis() && self.program.vars[counter].ty == flowprobe_ir::Type::Int64;
        uses.loose.extend((!repeat.declares).then_some(counter));
        let is_own = |var: &VarId| {
            !in_bounds.contains(var)
                && if *var == counter { counts_plainly && !repeat.declares } else { !live.contains(var) }
        };
        let own: VarSet = uses.loose.iter().copied().filter(is_own).collect();
        uses.loose.retain(|var| !own.contains(var));
        uses.loose.extend(in_bounds);
        // A loop further in may leave a value for this one's own code.
        let inner = self.claims.split_off(first_claim);
        self.claims.extend(inner.into_iter().filter(|(var, _)| !own.contains(var)));
        self.claims.extend(own.into_iter().map(|var| (var, self.loops)));
        self.loops += 1;
    }
}
