//! Summarises a list of statements, which may jump among themselves as a state machine's do.

use rustc_hash::{FxHashMap, FxHashSet};

use super::integers::countable;
use super::summary::Summary;
use super::walk::Walker;
use crate::analysis::alias;
use crate::loops::{Expr, Stmt, VarId};

impl Walker<'_> {
    pub fn list(&mut self, body: &[Stmt]) -> Summary {
        let steps: Vec<Summary> = body.iter().map(|stmt| self.statement(stmt)).collect();
        let label = |(at, stmt): (usize, &Stmt)| if let Stmt::Label(label) = stmt { Some((label.0, at)) } else { None };
        let labels: FxHashMap<u32, usize> = body.iter().enumerate().filter_map(label).collect();
        // A label is a join if anything but the step before it leads there. Then a variable that the list assigns may
        // have come by any path.
        let jumps = steps.iter().enumerate().flat_map(|(at, step)| step.jumps.iter().map(move |label| (at, *label)));
        let joins: FxHashSet<u32> =
            jumps.filter(|(at, label)| labels.get(label) != Some(&(at + 1))).map(|jump| jump.1).collect();
        let assigned = steps.iter().filter(|_| !labels.is_empty()).flat_map(|step| &step.assigned);
        let changing: FxHashSet<VarId> = assigned.copied().collect();

        // The first step of the cycle that the current one lies on.
        let mut cycle_start = usize::MAX;
        let mut rest = Summary::default();
        for (at, (stmt, mut step)) in body.iter().zip(steps).enumerate().rev() {
            let targets: Vec<_> = step.jumps.iter().map(|target| labels.get(target).copied()).collect();
            cycle_start = targets.iter().flatten().fold(cycle_start, |start, &target| start.min(target));
            if at >= cycle_start {
                step.lose_count();
            }
            match stmt {
                Stmt::Declare(var, Some(value)) | Stmt::Assign(Expr::Var(var, _), value) => {
                    self.assign(&mut rest, *var, value)
                }
                Stmt::Label(label) if joins.contains(&label.0) => rest.forget(&changing),
                _ => rest.forget(&step.assigned),
            }
            if step.breaks || targets.iter().any(|target| target.is_none_or(|target| target > at + 1)) {
                rest.may_be_skipped();
            }
            rest.add(step);
        }
        rest.jumps.retain(|target| !labels.contains_key(target));
        rest
    }

    /// Takes `rest` back across an assignment.
    pub fn assign(&mut self, rest: &mut Summary, var: VarId, value: &Expr) {
        let ty = self.program.vars[var].ty.clone();
        if let Some(array) = value.base().filter(|_| ty.pointee().is_some()) {
            let offset = self.offset(alias::address(value)).filter(|_| self.program.vars[array].ty == ty);
            for footprint in rest.footprints.iter_mut().filter(|footprint| footprint.array == var) {
                *footprint = footprint.clone().rebased(array, offset.as_ref());
            }
        } else if ty.is_integer() {
            let value = countable(value);
            rest.replace(&|found| (found == var).then(|| value.clone()));
        }
    }
}
