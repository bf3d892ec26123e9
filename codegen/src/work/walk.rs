//! Summarises each kind of statement, and stores the result at the sites.

use flowprobe_ir::{Expr, Poly, Storage, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::count::Factor;
use super::footprint::Footprint;
use super::integers::{Integers, Loop, minus, normal, plus};
use super::operations::{flops, type_of};
use super::summary::{Summary, Term};
use super::{Routine, render};
use crate::tree::{Axis, Combine, Ex, Foreign, Home, Stmt, VarId, Vars, Window, walk};
use crate::{Context, Site, SiteKind};

/// A branch on integers is counted exactly if its sides have no more terms than this, and else bounded.
const MAX_CASES: usize = 32;

pub(super) struct Walker<'v> {
    vars: &'v Vars,
    integers: Integers<'v>,
    /// Pointers that only ever point into registers or at a scalar.
    private: FxHashSet<VarId>,
}

impl<'v> Walker<'v> {
    pub fn new(vars: &'v Vars, body: &[Stmt]) -> Self {
        let mut walker = Self { vars, integers: Integers::new(vars), private: FxHashSet::default() };
        walk(body, &mut |stmt| {
            if let Stmt::Declare(pointer, Some(target)) = stmt
                && vars[*pointer].ty.pointee().is_some()
                && target.base().is_some_and(|base| !walker.is_memory(base))
            {
                walker.private.insert(*pointer);
            }
        });
        walker
    }

    /// Whether `var` points to an array in memory, rather than being a scalar, a register array or a table.
    fn is_memory(&self, var: VarId) -> bool {
        let described = &self.vars[var];
        let is_near = matches!(described.storage, Storage::GpuShared) || described.home == Home::Global;
        described.ty.pointee().is_some() && described.length.is_none() && !is_near && !self.private.contains(&var)
    }

    pub fn list(&mut self, body: &mut [Stmt]) -> Summary {
        let parts: Vec<Summary> = body.iter_mut().map(|stmt| self.statement(stmt)).collect();
        let labels: FxHashMap<u32, usize> =
            body.iter().enumerate().filter_map(|(at, stmt)| Some((label(stmt)?, at))).collect();
        // After a label, a variable that the list assigns may have come by any path.
        let changing: FxHashSet<VarId> =
            parts.iter().filter(|_| !labels.is_empty()).flat_map(|p| p.assigned.clone()).collect();
        // The first statement of the cycle that the current one lies on.
        let mut cycle_start = usize::MAX;
        let mut rest = Summary::default();
        for (at, (stmt, mut part)) in body.iter().zip(parts).enumerate().rev() {
            cycle_start = part.jumps.iter().filter_map(|target| labels.get(target)).fold(cycle_start, |a, b| a.min(*b));
            if at >= cycle_start {
                part.lose_count();
            }
            match stmt {
                Stmt::Declare(var, Some(value)) | Stmt::Assign(Ex::Var(var), value) => {
                    self.assign(&mut rest, *var, value)
                }
                Stmt::Label(_) => self.forget(&mut rest, &changing),
                _ => self.forget(&mut rest, &part.assigned),
            }
            let next = body.get(at + 1).and_then(label);
            if part.breaks
                || part
                    .jumps
                    .iter()
                    .any(|&target| Some(target) != next && labels.get(&target).is_none_or(|&to| to > at))
            {
                rest.may_be_skipped();
            }
            rest.add(part);
        }
        rest.jumps.retain(|target| !labels.contains_key(target));
        rest
    }

    /// Takes `rest` back across an assignment.
    fn assign(&mut self, rest: &mut Summary, var: VarId, value: &Ex) {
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
    fn forget(&self, rest: &mut Summary, changed: &FxHashSet<VarId>) {
        if !changed.is_empty() {
            rest.replace(&|name| self.integers.var(name).is_some_and(|var| changed.contains(&var)).then_some(None));
        }
    }

    /// The array that a pointer points into, and how far.
    fn pointer(&mut self, pointer: &Ex) -> Option<(VarId, Option<Expr>)> {
        match pointer {
            Ex::Var(var) => Some((*var, Some(0.into()))),
            Ex::Unary("&", place) => match &**place {
                Ex::Index(parts) => self.element(&parts[0], &parts[1]),
                _ => Some((place.base()?, None)),
            },
            // A member of a structure is told from the others by a name of its own.
            _ => Some((pointer.base()?, Some(self.integers.origin(pointer)))),
        }
    }

    fn element(&mut self, pointer: &Ex, offset: &Ex) -> Option<(VarId, Option<Expr>)> {
        let (array, start) = self.pointer(pointer)?;
        Some((array, start.zip(self.integers.of(offset)).map(|(start, offset)| plus(start, offset))))
    }

    fn statement(&mut self, stmt: &mut Stmt) -> Summary {
        let mut summary = Summary::default();
        match stmt {
            Stmt::Declare(var, value) => {
                self.evaluate(&mut summary, value.iter());
                self.note_assigned(&mut summary, &Ex::Var(*var));
            }
            Stmt::Assign(target, value) => {
                self.evaluate(&mut summary, [&*value]);
                self.evaluate(&mut summary, [&*target]);
                self.note_assigned(&mut summary, target);
            }
            Stmt::Update(update) => {
                self.evaluate(&mut summary, [&update.value, &update.combine.result]);
                self.evaluate(&mut summary, [&update.target]);
                self.note_assigned(&mut summary, &update.target);
            }
            Stmt::Eval(call) => self.opaque_call(&mut summary, call),
            Stmt::Foreign(code) => self.foreign(&mut summary, code),
            Stmt::If(condition, then, otherwise) => summary = self.branch(condition, then, otherwise),
            Stmt::While(condition, update, body) => summary = self.while_loop(condition, update, body),
            Stmt::For(inner) => summary = self.axes(std::slice::from_ref(&inner.axis), &mut inner.body),
            Stmt::Map(map) => summary = self.axes(&map.axes, &mut map.body),
            Stmt::Copy(copy) => {
                let combine = copy.combine.as_ref().map(|(combine, _)| combine);
                summary = self.copy(&copy.source, &copy.destination, combine);
            }
            Stmt::Site(site, body) => summary = self.site(site, body),
            Stmt::Break | Stmt::Continue => summary.breaks = true,
            Stmt::Goto(target) => _ = summary.jumps.insert(target.0),
            _ => {
                let mut lists = Vec::new();
                stmt.for_each_list_mut(&mut |list| lists.push(list));
                for list in lists.into_iter().rev() {
                    let earlier = self.list(list);
                    self.forget(&mut summary, &earlier.assigned);
                    summary.add(earlier);
                }
            }
        }
        summary
    }

    fn note_assigned(&self, summary: &mut Summary, target: &Ex) {
        if let Ex::Var(var) = target
            && self.vars[*var].ty.is_integer()
        {
            summary.assigned.insert(*var);
        }
    }

    /// Adds the operations in `values`, and each element that they name, once.
    fn evaluate<'e>(&mut self, summary: &mut Summary, values: impl IntoIterator<Item = &'e Ex>) {
        let mut elements = Vec::new();
        let mut term = Term { bytes: 0.0, flops: 0.0, times: Vec::new() };
        for value in values {
            term.flops += flops(self.vars, value);
            find_elements(value, &mut elements);
            // Only one side of a selection is worked out.
            value.walk(&mut |part| {
                if let Ex::Select(parts) = part {
                    summary.accuracy.too_high |= parts[1..].iter().any(|side| self.has_work(side));
                }
            });
        }
        for element in elements {
            let (Ex::Index(parts), Some(ty)) = (element, type_of(self.vars, element)) else { continue };
            let Some((array, index)) = self.element(&parts[0], &parts[1]).filter(|(array, _)| self.is_memory(*array))
            else {
                continue;
            };
            // Following a pointer to a structure, or to the next array, is address arithmetic.
            let is_data = ty.pointee().is_none() && !(matches!(ty, Type::Struct(_)) && parts[1] == Ex::Int(0));
            if let Some(bytes) = ty.size().filter(|_| is_data) {
                term.bytes += bytes as f64;
                summary.add_footprint(Footprint::element(array, bytes, index));
            }
        }
        summary.add_term(term);
    }

    fn has_work(&self, value: &Ex) -> bool {
        let mut elements = Vec::new();
        find_elements(value, &mut elements);
        flops(self.vars, value) > 0.0 || elements.iter().filter_map(|ex| ex.base()).any(|array| self.is_memory(array))
    }

    /// A call may do anything with the pointers that it is given.
    fn opaque_call(&mut self, summary: &mut Summary, call: &Ex) {
        self.evaluate(summary, call.operands());
        call.walk(&mut |part| {
            if let Ex::Unary("&", place) = part {
                self.note_assigned(summary, place);
            }
        });
        summary.accuracy.too_low |=
            call.mentions(&|var| self.is_memory(var) && self.vars[var].ty.pointee().is_some_and(Type::is_number));
    }

    /// The operations of the user's C++ are unknown, and so is what it does with pointers.
    fn foreign(&mut self, summary: &mut Summary, code: &Foreign) {
        for binding in &code.bindings {
            self.evaluate(summary, [&binding.value]);
            if binding.written {
                self.note_assigned(summary, &binding.value);
            }
            summary.accuracy.too_low |=
                binding.ty.pointee().is_some() || binding.ty.is_float() || binding.ty.is_complex();
        }
    }

    fn branch(&mut self, condition: &Ex, then: &mut [Stmt], otherwise: &mut [Stmt]) -> Summary {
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

    fn axes(&mut self, axes: &[Axis], body: &mut [Stmt]) -> Summary {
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

    /// A while loop can be counted if its update steps a variable towards a limit in its condition.
    fn while_loop(&mut self, condition: &Ex, update: &mut [Stmt], body: &mut [Stmt]) -> Summary {
        let mut summary = self.list(body);
        self.evaluate(&mut summary, [condition]);
        let mut tests = Vec::new();
        conjuncts(condition, &mut tests);
        let axis = tests.iter().find_map(|test| self.stepped(test, update));
        let axis = axis.filter(|axis| !summary.assigned.contains(&axis.var));
        let mut stepping = self.list(update);
        axis.iter().for_each(|axis| _ = stepping.assigned.remove(&axis.var));
        summary.add(stepping);
        let over = axis.as_ref().and_then(|axis| self.range(axis));
        self.repeat(&mut summary, over, tests.len() > 1);
        summary.assigned.extend(axis.map(|axis| axis.var));
        summary
    }

    /// The values that `test` and `update` give a variable, from the one that it has before the loop.
    fn stepped(&mut self, test: &Ex, update: &[Stmt]) -> Option<Axis> {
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

    fn sizes(&mut self, sizes: &[Ex]) -> Option<Vec<Factor>> {
        sizes.iter().map(|size| Some(Factor::Size(normal(&self.integers.of(size)?)))).collect()
    }

    /// Adds what a window touches. Returns the size of an element, if the window lies in memory.
    fn touch(&mut self, summary: &mut Summary, window: &Window) -> Option<f64> {
        let (array, first) = self.pointer(&window.pointer).filter(|(array, _)| self.is_memory(*array))?;
        let bytes = window.dtype.size()?;
        let mut footprint = Some(Footprint::element(array, bytes, first));
        for (extent, stride) in window.extents.iter().zip(&window.strides).rev().filter(|axis| *axis.0 != Ex::Int(1)) {
            let axis = self.integers.of(extent).zip(self.integers.of(stride));
            footprint = footprint.zip(axis).and_then(|(footprint, (size, stride))| footprint.widened(size, stride));
        }
        footprint.into_iter().for_each(|footprint| summary.add_footprint(footprint));
        Some(bytes as f64)
    }

    fn add_times(&mut self, summary: &mut Summary, bytes: f64, flops: f64, sizes: &[Ex]) {
        match self.sizes(sizes) {
            Some(times) => summary.add_term(Term { bytes, flops, times }),
            None => summary.accuracy.too_low = true,
        }
    }

    fn copy(&mut self, source: &Window, destination: &Window, combine: Option<&Combine>) -> Summary {
        let mut summary = Summary::default();
        let bytes = self.touch(&mut summary, source).or(self.touch(&mut summary, destination)).unwrap_or(0.0);
        let flops = combine.map_or(0.0, |combine| flops(self.vars, &combine.result));
        self.add_times(&mut summary, bytes, flops, &source.extents);
        if let Ex::Unary("&", place) = &destination.pointer {
            self.note_assigned(&mut summary, place);
        }
        summary
    }

    fn routine(&mut self, routine: &Routine) -> Summary {
        let mut summary = Summary::default();
        for operand in &routine.operands {
            let bytes = self.touch(&mut summary, operand).unwrap_or(0.0);
            self.add_times(&mut summary, bytes, 0.0, &operand.extents);
        }
        self.add_times(&mut summary, 0.0, routine.flops, &routine.times);
        summary
    }

    fn site(&mut self, site: &mut Site, body: &mut [Stmt]) -> Summary {
        let mut summary = self.list(body);
        if let Some(routine) = site.routine.take() {
            summary = Summary { assigned: summary.assigned, ..self.routine(&routine) };
        }
        if matches!(site.kind, SiteKind::Alloc | SiteKind::Init | SiteKind::Access) {
            return Summary { assigned: summary.assigned, ..Summary::default() };
        }
        let is_blank = summary.terms.is_empty() && summary.accuracy.too_low;
        if site.context != Context::Device && !site.per_thread && !is_blank {
            site.work = Some(render::work(&summary, &self.integers));
        }
        summary
    }
}

fn label(stmt: &Stmt) -> Option<u32> {
    if let Stmt::Label(label) = stmt { Some(label.0) } else { None }
}

fn conjuncts<'e>(condition: &'e Ex, found: &mut Vec<&'e Ex>) {
    match condition {
        Ex::Binary("&&", sides) => sides.iter().for_each(|side| conjuncts(side, found)),
        _ => found.push(condition),
    }
}

/// Collects the distinct elements whose values `ex` uses. Taking an address uses none.
fn find_elements<'e>(ex: &'e Ex, found: &mut Vec<&'e Ex>) {
    match ex {
        Ex::Unary("&", place) => return place.operands().iter().for_each(|operand| find_elements(operand, found)),
        Ex::Index(_) if !found.contains(&ex) => found.push(ex),
        _ => {}
    }
    ex.operands().iter().for_each(|operand| find_elements(operand, found));
}
