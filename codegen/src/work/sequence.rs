//! Summarises a list of statements, which may jump among themselves as a state machine's do.

use rustc_hash::{FxHashMap, FxHashSet};

use super::summary::Summary;
use super::walk::Walker;
use crate::tree::{Ex, Stmt, VarId};

/// A statement, or a whole loop that was written with jumps.
struct Step<'s> {
    stmt: Option<&'s Stmt>,
    summary: Summary,
    /// Where it always goes next, if that is not the next step.
    goes_to: Option<u32>,
}

impl Step<'_> {
    fn label(&self) -> Option<u32> {
        if let Some(Stmt::Label(label)) = self.stmt { Some(label.0) } else { None }
    }

    fn jumps(&self) -> impl Iterator<Item = u32> {
        self.summary.jumps.iter().copied().chain(self.goes_to)
    }

    /// The condition and the target, if this is an edge of a state machine.
    fn edge(&self) -> Option<(&Ex, u32)> {
        match self.stmt? {
            Stmt::If(condition, taken, otherwise) if otherwise.is_empty() => match taken.last()? {
                Stmt::Goto(target) => Some((condition, target.0)),
                _ => None,
            },
            _ => None,
        }
    }
}

fn labels(steps: &[Step]) -> FxHashMap<u32, usize> {
    steps.iter().enumerate().filter_map(|(at, step)| Some((step.label()?, at))).collect()
}

/// The parts of a loop that is a guard with two edges, and a body that jumps back to it. All are indices of steps.
struct Cycle {
    /// The first of the guard's edges.
    edges: usize,
    /// The edge that enters the body.
    entry: usize,
    exit_label: u32,
    /// The body without its last two steps, which are the update and the jump.
    body: Vec<usize>,
    jump: usize,
}

impl Cycle {
    fn at(steps: &[Step], head: usize, jump: usize) -> Option<Cycle> {
        let edges = (head..jump).find(|&at| steps[at].jumps().next().is_some())?;
        let targets = [steps[edges].edge()?.1, steps[edges + 1].edge()?.1];
        let (mut members, mut inner_labels) = (vec![jump], FxHashSet::default());
        for at in (edges + 2..jump).rev() {
            let step = &steps[at];
            let falls_in = step.goes_to.is_none() && members.last() == Some(&(at + 1));
            let jumps_in = step.jumps().any(|target| inner_labels.contains(&target));
            if jumps_in && !falls_in && step.goes_to.is_none() {
                return None;
            }
            if falls_in || jumps_in {
                members.push(at);
                inner_labels.extend(step.label());
            }
        }
        let side = targets.iter().position(|target| inner_labels.contains(target))?;
        let exit_label = Some(targets[1 - side]).filter(|exit| !inner_labels.contains(exit))?;
        let body = members.get(2..)?.iter().rev().copied().collect();
        Some(Cycle { edges, entry: edges + side, exit_label, body, jump })
    }
}

impl Walker<'_> {
    pub fn list(&mut self, body: &mut [Stmt]) -> Summary {
        let summaries: Vec<Summary> = body.iter_mut().map(|stmt| self.statement(stmt)).collect();
        let step = |(stmt, summary)| Step {
            stmt: Some(stmt),
            summary,
            goes_to: if let &Stmt::Goto(to) = stmt { Some(to.0) } else { None },
        };
        let mut steps: Vec<Step> = body.iter().zip(summaries).map(step).collect();
        // An inner loop's head comes after the outer one's.
        let last_jump: FxHashMap<u32, usize> =
            steps.iter().enumerate().flat_map(|(at, step)| step.jumps().map(move |label| (label, at))).collect();
        for head in (0..steps.len()).rev() {
            if let Some(label) = steps[head].label().filter(|label| last_jump.get(label).is_some_and(|at| *at >= head))
            {
                self.fold_loop(&mut steps, head, label);
            }
        }
        self.sequence(steps)
    }

    /// Makes one step of the loop that starts at `head`, if there is one and it counts.
    fn fold_loop(&mut self, steps: &mut Vec<Step>, head: usize, label: u32) -> Option<()> {
        let mut back = (head..steps.len()).filter(|&at| steps[at].jumps().any(|target| target == label));
        let jump = back
            .next()
            .filter(|&at| steps[at].stmt.is_some() && steps[at].goes_to.is_some() && back.next().is_none())?;
        let cycle = Cycle::at(steps, head, jump)?;
        let (Stmt::If(condition, ..), update) = (steps[cycle.entry].stmt?, std::slice::from_ref(steps[jump - 1].stmt?))
        else {
            return None;
        };
        let is_jumped_to = steps[..head].iter().any(|step| step.jumps().any(|target| target == label));
        if steps[head..cycle.edges].iter().any(|step| !step.summary.terms.is_empty()) || is_jumped_to {
            return None;
        }

        let mut tail: Vec<_> = steps.drain(head..).map(Some).collect();
        let mut take = |at: usize| tail[at - head].take();
        // What the guard's edges assign is known to change, and no more.
        let guard = (head..cycle.edges + 2).filter_map(&mut take).flat_map(|step| step.summary.assigned).collect();
        let mut body = self.sequence(cycle.body.iter().filter_map(|&at| take(at)).collect());
        body.add(Summary { assigned: guard, ..Summary::default() });
        let stepping = take(cycle.jump - 1).map(|step| step.summary).unwrap_or_default();
        take(cycle.jump);
        // With neither edge taken the region would end, but one of them always is.
        let rest = tail.into_iter().flatten().skip_while(|step| step.label().is_none());
        let summary = self.counted_loop(condition, update, stepping, body);
        steps.push(Step { stmt: None, summary, goes_to: Some(cycle.exit_label) });
        steps.extend(rest);
        Some(())
    }

    fn sequence(&mut self, steps: Vec<Step>) -> Summary {
        let labels = labels(&steps);
        let mut arrivals: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (at, step) in steps.iter().enumerate() {
            step.jumps().for_each(|target| arrivals.entry(target).or_default().push(at));
        }
        // A label is a join if anything but the step before it leads there. Then a variable that the list assigns may
        // have come by any path.
        let is_join =
            |label: u32, at: usize| arrivals.get(&label).is_some_and(|from| from.iter().any(|from| from + 1 != at));
        let assigned = steps.iter().filter(|_| !labels.is_empty()).flat_map(|step| &step.summary.assigned);
        let changing: FxHashSet<VarId> = assigned.copied().collect();

        // The first step of the cycle that the current one lies on.
        let mut cycle_start = usize::MAX;
        let mut rest = Summary::default();
        for (at, mut step) in steps.into_iter().enumerate().rev() {
            let targets: Vec<_> = step.jumps().map(|target| labels.get(&target).copied()).collect();
            cycle_start = targets.iter().flatten().fold(cycle_start, |start, &target| start.min(target));
            let may_skip = targets.iter().any(|target| target.is_none_or(|target| target > at + 1));
            if at >= cycle_start {
                step.summary.lose_count();
            }
            match step.stmt {
                Some(Stmt::Declare(var, Some(value)) | Stmt::Assign(Ex::Var(var), value)) => {
                    self.assign(&mut rest, *var, value)
                }
                Some(Stmt::Label(label)) if is_join(label.0, at) => self.forget(&mut rest, &changing),
                _ => self.forget(&mut rest, &step.summary.assigned),
            }
            if step.summary.breaks || may_skip {
                rest.may_be_skipped();
            }
            rest.jumps.extend(step.goes_to);
            rest.add(step.summary);
        }
        rest.jumps.retain(|target| !labels.contains_key(target));
        rest
    }

    /// Takes `rest` back across an assignment.
    pub fn assign(&mut self, rest: &mut Summary, var: VarId, value: &Ex) {
        if self.vars[var].ty.pointee().is_some() {
            if let Some((array, offset)) = self.pointer(value) {
                let offset = offset.filter(|_| self.vars[array].ty == self.vars[var].ty);
                for footprint in rest.footprints.iter_mut().filter(|footprint| footprint.array == var) {
                    *footprint = footprint.clone().rebased(array, offset.as_ref());
                }
            }
        } else if self.vars[var].ty.is_integer() {
            let (name, value) = (self.integers.name(var), self.integers.of(value));
            rest.replace(&|found| (*found == name).then(|| value.clone()));
        }
    }

    /// Takes `rest` back across statements that may change `changed` in any way.
    pub fn forget(&self, rest: &mut Summary, changed: &FxHashSet<VarId>) {
        if !changed.is_empty() {
            rest.replace(&|name| self.integers.var(name).is_some_and(|var| changed.contains(&var)).then_some(None));
        }
    }
}
