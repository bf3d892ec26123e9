//! Divides the body of an independent loop into what all its iterations do alike, and the stretches between.

use flowprobe_ir::Storage;

use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::loops::{Expr, For, Hint, Program, Stmt, VarId, VarSet, Vars, any, class, jumps_out, walk};

/// A body with its stretches marked. Each is a `Map` without axes, which no body has after the pass `host`.
pub struct Cut {
    pub body: Vec<Stmt>,
    /// The numbers that were declared outside any stretch. Their declarations have become assignments.
    pub scalars: VarSet,
    /// The arrays that are declared outside any stretch.
    pub arrays: VarSet,
}

pub struct Cutter<'a> {
    own: &'a For,
    effects: &'a Effects,
    /// Only for reading: the program gets new ones meanwhile.
    vars: &'a Vars,
    /// Those of the loops around, which are the same in every lane.
    counters: Vec<VarId>,
    holders: VarSet,
    cut: Cut,
    has_failed: bool,
}

impl<'a> Cutter<'a> {
    /// `effects` are those of the loop's body.
    pub fn new(own: &'a For, effects: &'a Effects, vars: &'a Vars) -> Self {
        let cut = Cut { body: Vec::new(), scalars: VarSet::default(), arrays: VarSet::default() };
        Cutter { own, effects, vars, counters: Vec::new(), holders: VarSet::default(), cut, has_failed: false }
    }

    fn is_alike(&self, expr: &Expr) -> bool {
        let still =
            expr.rewrite(&mut |part| part.as_var().filter(|var| self.counters.contains(var)).map(|_| Expr::Int(1)));
        !expr.mentions(&|var| var == self.own.axis.var)
            && !self.effects.affect(&still, Arguments::MayOverlap, self.vars)
    }

    /// Whether all lanes take the same way through the statement itself.
    fn is_shared(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Site(..) | Stmt::Block(_) => true,
            Stmt::If(condition, ..) => self.is_alike(condition),
            Stmt::For(inner) => {
                inner.declares
                    && matches!(inner.hint, None | Some(Hint::Unroll(_)))
                    && inner.axis.bounds().into_iter().all(|bound| self.is_alike(bound))
                    && !jumps_out(&inner.body)
            }
            _ => false,
        }
    }

    /// The innermost of the long loops that can be put around the lanes.
    pub fn innermost<'s>(&mut self, body: &'s [Stmt]) -> Vec<&'s For> {
        let mut found = Vec::new();
        for stmt in body {
            if !self.is_shared(stmt) {
                continue;
            }
            let (before, depth) = (found.len(), self.counters.len());
            self.counters.extend(stmt.axes().iter().map(|axis| axis.var));
            stmt.for_each_list(&mut |inner| found.extend(self.innermost(inner)));
            self.counters.truncate(depth);
            if let Stmt::For(inner) = stmt
                && found.len() == before
                && stmt.is_long_loop()
            {
                found.push(&**inner);
            }
        }
        found
    }

    /// Nothing if the iterations have more in common than their independence speaks of.
    pub fn cut(mut self, Program { sites, .. }: &Program) -> Option<Cut> {
        let (effects, vars) = (self.effects, self.vars);
        let mut allocated = VarSet::default();
        walk(&self.own.body, &mut |stmt| {
            allocated.extend(if let Stmt::Allocate(new) = stmt { Some(new.pointer) } else { None })
        });
        let is_odd = |stmt: &Stmt| match stmt {
            Stmt::Site(site, _) => sites[*site].shows_data(),
            Stmt::Assign(target, _) => target.as_var().is_some_and(|var| !effects.declared.contains(&var)),
            Stmt::Allocate(new) => new.keep || !effects.declared.contains(&new.holder),
            _ => matches!(stmt, Stmt::Label(_)),
        };
        let is_fit = !effects.is_opaque
            && effects.kept.is_empty()
            && effects.rebound.iter().all(|var| allocated.contains(var) && effects.declared.contains(var))
            && effects.all().all(|var| vars[var].storage != Storage::ThreadLocal && !vars[var].per_thread)
            && !any(&self.own.body, &is_odd);
        let body = self.list(is_fit.then(|| self.own.body.clone())?);
        (!self.has_failed).then_some(Cut { body, ..self.cut })
    }

    fn list(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let (mut out, mut stretch) = (Vec::new(), Vec::new());
        for mut stmt in body {
            match &stmt {
                Stmt::Declare(var, value) if self.vars[*var].is_plain() => {
                    self.cut.scalars.insert(*var);
                    let value = value.clone().unwrap_or_else(|| Expr::zero(self.vars[*var].ty.clone()));
                    stretch.push(Stmt::Assign(self.vars.value(*var), value));
                    continue;
                }
                Stmt::Declare(var, None) if self.vars[*var].ty == class("HostBuffer") => _ = self.holders.insert(*var),
                Stmt::Declare(var, value) => {
                    self.has_failed |= !self.vars[*var].is_plain_array()
                        || value.as_ref().is_some_and(|value| *value != Expr::zero(value.ty().clone()));
                    self.cut.arrays.insert(*var);
                }
                Stmt::Allocate(new) if self.holders.contains(&new.holder) => {
                    let counters = std::mem::take(&mut self.counters);
                    self.has_failed |= !self.is_alike(&new.count) || !self.cut.arrays.contains(&new.pointer);
                    self.counters = counters;
                }
                Stmt::Release(holder) if self.holders.contains(holder) => {}
                _ if !self.handles_memory(&stmt) && self.innermost(std::slice::from_ref(&stmt)).is_empty() => {
                    stretch.push(stmt);
                    continue;
                }
                _ => {
                    self.has_failed |= !self.is_shared(&stmt);
                    let depth = self.counters.len();
                    self.counters.extend(stmt.axes().iter().map(|axis| axis.var));
                    stmt.for_each_list_mut(&mut |inner| *inner = self.list(std::mem::take(inner)));
                    self.counters.truncate(depth);
                }
            }
            // A declaration need not end a stretch.
            if !matches!(stmt, Stmt::Declare(..)) {
                end(&mut stretch, &mut out);
            }
            out.push(stmt);
        }
        end(&mut stretch, &mut out);
        out
    }

    /// Whether it allocates or frees an array that all the lanes share.
    fn handles_memory(&self, stmt: &Stmt) -> bool {
        any(std::slice::from_ref(stmt), &|own| match own {
            Stmt::Allocate(new) => self.holders.contains(&new.holder) || self.cut.arrays.contains(&new.pointer),
            Stmt::Release(holder) => self.holders.contains(holder),
            _ => false,
        })
    }
}

fn end(stretch: &mut Vec<Stmt>, out: &mut Vec<Stmt>) {
    if !stretch.is_empty() {
        let map = crate::loops::Map::new("", crate::loops::Spread::Sequential, Vec::new(), std::mem::take(stretch));
        out.push(Stmt::Map(Box::new(map)));
    }
}
