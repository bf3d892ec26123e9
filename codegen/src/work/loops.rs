//! Summarises loops and branches.

use flowprobe_ir::{Expr, Poly};

use super::integers::{Loop, minus, normal};
use super::summary::Summary;
use super::walk::Walker;
use crate::tree::{Axis, Ex, Stmt};

/// A branch on integers is counted exactly if its sides have no more terms than this, and else bounded.
const MAX_CASES: usize = 32;

impl Walker<'_> {
    pub fn branch(&mut self, condition: &Ex, then: &mut [Stmt], otherwise: &mut [Stmt]) -> Summary {
        let (then, otherwise) = (self.list(then), self.list(otherwise));
        let cases = self.integers.cases(condition).filter(|_| then.terms.len() + otherwise.terms.len() <= MAX_CASES);
        let mut summary = match cases {
            Some([holds, fails]) => {
                let mut both = then.only_if(&holds);
                both.add(otherwise.only_if(&fails));
                both
            }
            None => then.or(otherwise),
        };
        self.evaluate(&mut summary, [condition]);
        summary
    }

    pub fn axes(&mut self, axes: &[Axis], body: &mut [Stmt]) -> Summary {
        let mut summary = self.list(body);
        for axis in axes.iter().rev() {
            let over = self.range(axis).filter(|_| !summary.assigned.contains(&axis.var));
            self.repeat(&mut summary, over, false);
            self.evaluate(&mut summary, [&axis.start, &axis.stop, &axis.step]);
        }
        summary
    }

    fn range(&mut self, axis: &Axis) -> Option<Loop> {
        let [start, stop, step] = [&axis.start, &axis.stop, &axis.step].map(|part| self.integers.of(part));
        let (start, step) = (start?, normal(&step?));
        let span = minus(stop?, start.clone());
        let trips = match step.as_int() {
            Some(1) => span,
            Some(-1) => minus(0.into(), span),
            _ => Expr::call("int_ceil", vec![normal(&span), step.clone()]),
        };
        Some(Loop {
            var: self.integers.name(axis.var),
            start,
            step,
            trips: normal(&trips),
            counter: self.integers.counter(),
        })
    }

    /// Goes from the summary of one iteration to that of a loop, whose range may be unknown.
    fn repeat(&mut self, summary: &mut Summary, over: Option<Loop>, may_end_early: bool) {
        let assigned = std::mem::take(&mut summary.assigned);
        let changes =
            |expr: &Expr| expr.mentions(|name| self.integers.var(name).is_some_and(|var| assigned.contains(&var)));
        let may_end_early = may_end_early || std::mem::take(&mut summary.breaks) || !summary.jumps.is_empty();
        self.forget(summary, &assigned);
        match over.filter(|over| !changes(&over.trips) && !changes(&over.step)) {
            Some(over) => summary.repeat(&over, may_end_early),
            None => summary.lose_count(),
        }
        if may_end_early {
            summary.may_be_skipped();
        }
        (summary.assigned, summary.breaks) = (assigned, false);
    }

    pub fn while_loop(&mut self, condition: &Ex, update: &mut [Stmt], body: &mut [Stmt]) -> Summary {
        let (body, stepping) = (self.list(body), self.list(update));
        self.counted_loop(condition, update, stepping, body)
    }

    /// A loop can be counted if its `update`, whose summary is `stepping`, takes a variable towards a limit in its
    /// condition.
    pub fn counted_loop(
        &mut self,
        condition: &Ex,
        update: &[Stmt],
        mut stepping: Summary,
        mut summary: Summary,
    ) -> Summary {
        self.evaluate(&mut summary, [condition]);
        let mut tests = Vec::new();
        conjuncts(condition, &mut tests);
        let axis = tests.iter().find_map(|test| self.stepped(test, update));
        let axis = axis.filter(|axis| !summary.assigned.contains(&axis.var));
        axis.iter().for_each(|axis| _ = stepping.assigned.remove(&axis.var));
        summary.add(stepping);
        let over = axis.as_ref().and_then(|axis| self.range(axis));
        self.repeat(&mut summary, over, tests.len() > 1);
        summary.assigned.extend(axis.map(|axis| axis.var));
        summary
    }

    /// The values that `test` and `update` give a variable, from the one that it has before the loop.
    pub fn stepped(&mut self, test: &Ex, update: &[Stmt]) -> Option<Axis> {
        let Ex::Binary(op @ ("<" | "<=" | ">" | ">="), sides) = test else { return None };
        let [Stmt::Assign(Ex::Var(var), next)] = update else { return None };
        let name = self.integers.name(*var);
        let excess = Poly::of(&minus(self.integers.of(&sides[0])?, self.integers.of(&sides[1])?));
        let side = excess.linear_in(&name)?.0.constant().filter(|slope| slope.abs() == 1)?;
        let (slope, step) = Poly::of(&self.integers.of(next)?).linear_in(&name)?;
        // The direction in which the variable has to go for the test to fail.
        let direction = if op.starts_with('<') { side } else { -side };
        if slope.constant() != Some(1) || step.constant().is_some_and(|step| step.signum() != direction) {
            return None;
        }
        let (current, beyond) = (Ex::Var(*var), Ex::Int(if op.ends_with('=') { direction } else { 0 }));
        let stop = current.clone() - Ex::Int(side) * (sides[0].clone() - sides[1].clone()) + beyond;
        Some(Axis { var: *var, start: current.clone(), stop, step: next.clone() - current })
    }
}

fn conjuncts<'e>(condition: &'e Ex, found: &mut Vec<&'e Ex>) {
    match condition {
        Ex::Binary("&&", sides) => sides.iter().for_each(|side| conjuncts(side, found)),
        _ => found.push(condition),
    }
}
