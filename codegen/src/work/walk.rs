//! Summarises each kind of statement, and stores the result at the sites.

use flowprobe_ir::{Storage, Type};
use indexmap::IndexMap;

use super::footprint::Footprint;
use super::integers::{Loop, cases, countable};
use super::operations::flops;
use super::summary::Summary;
use crate::analysis::access::{self, Access, How, Part};
use crate::analysis::affine::{Poly, normal};
use crate::analysis::alias;
use crate::loops::{Axis, Copy, Detail, Expr, Factor, Home, Library, Op, Program, SiteId, Stmt, Term, VarId, Window};
use crate::site::{Context, SiteKind};

/// A branch on integers is counted exactly if its sides have no more terms than this, and else bounded.
const MAX_CASES: usize = 32;

pub(super) struct Walker<'p> {
    pub program: &'p mut Program,
    /// A stand-in for the address in each pointer that is not a variable, such as a member of a structure.
    origins: IndexMap<Expr, VarId>,
}

impl<'p> Walker<'p> {
    pub fn new(program: &'p mut Program) -> Self {
        Walker { program, origins: IndexMap::new() }
    }

    /// Whether `var` points to an array in memory, rather than being a scalar, a register array or a table.
    fn is_memory(&self, var: VarId) -> bool {
        let described = &self.program.vars[var];
        let is_near = matches!(described.storage, Storage::GpuShared) || described.home == Home::Global;
        described.ty.pointee().is_some() && described.length.is_none() && !is_near
    }

    fn counter(&mut self) -> VarId {
        self.program.vars.add("counter", Type::Int64)
    }

    /// How far into its array a place lies, given as what [`alias::address`] says of it.
    pub fn offset(&mut self, (root, offset): (&Expr, Poly)) -> Option<Expr> {
        let offset = countable(&offset.to_expr())?;
        if root.as_var().is_some() {
            return Some(offset);
        }
        let vars = &mut self.program.vars;
        let origin = *self.origins.entry(root.clone()).or_insert_with(|| vars.add("origin", Type::Int64));
        Some(vars.value(origin) + offset)
    }

    pub fn statement(&mut self, stmt: &Stmt) -> Summary {
        match stmt {
            // The version for arrays that overlap has the same operations, and seldom runs.
            Stmt::If(_, usual, other) if self.program.tests_apart(stmt) => {
                self.list(other);
                self.list(usual)
            }
            Stmt::If(condition, then, otherwise) => {
                let (then, otherwise) = (self.list(then), self.list(otherwise));
                let mut summary =
                    match cases(condition).filter(|_| then.terms.len() + otherwise.terms.len() <= MAX_CASES) {
                        Some([holds, fails]) => then.only_if(&holds).and(otherwise.only_if(&fails)),
                        None => then.or(otherwise),
                    };
                summary.add(self.own(stmt));
                summary
            }
            Stmt::While(_, steps, body) => {
                let mut summary = self.list(body).and(self.list(steps)).and(self.own(stmt));
                self.repeat(&mut summary, None);
                summary
            }
            Stmt::For(counted) => {
                counted.guard.into_iter().for_each(|guard| _ = self.site(guard, &[]));
                let mut summary = self.axes(std::slice::from_ref(&counted.axis), &counted.body);
                summary.assigned.extend((!counted.declares).then_some(counted.axis.var));
                summary
            }
            Stmt::Map(map) => self.axes(&map.axes, &map.body),
            Stmt::Copy(copy) => self.copy(copy),
            Stmt::Site(site, body) => self.site(*site, body),
            Stmt::Block(body) => self.list(body),
            Stmt::Parallel(team) => self.list(&team.body),
            Stmt::Break | Stmt::Continue => Summary { breaks: true, ..Summary::default() },
            Stmt::Goto(target) => Summary { jumps: [target.0].into_iter().collect(), ..Summary::default() },
            _ => self.own(stmt),
        }
    }

    /// The operations in a statement's own expressions, and each element that it reads or writes, once.
    fn own(&mut self, stmt: &Stmt) -> Summary {
        let (mut summary, mut term) = (Summary::default(), Term { bytes: 0.0, flops: 0.0, times: Vec::new() });
        stmt.for_each_expression(&mut |expr| term.flops += flops(expr));
        // Only one side of a selection is worked out.
        let has_work = |side: &Expr| {
            flops(side) > 0.0
                || side
                    .any(&|part| matches!(part, Expr::Element(_)) && part.base().is_some_and(|var| self.is_memory(var)))
        };
        summary.accuracy.too_high =
            stmt.has(&|part| matches!(part.parts(), Some((Op::Select, [_, a, b])) if has_work(a) || has_work(b)));
        // The operations of the user's C++ are unknown, and so is what it does with pointers.
        if let Stmt::Foreign(code) = stmt {
            let is_hidden = |ty: &Type| ty.pointee().is_some() || ty.is_float() || ty.is_complex();
            summary.accuracy.too_low = code.bindings.iter().any(|binding| is_hidden(&binding.ty));
        }
        let mut elements = Vec::new();
        access::of_statement(stmt, &mut |Access { var, how, part }| match part {
            Part::Variable if how.changes() && self.program.vars[var].ty.is_integer() => {
                _ = summary.assigned.insert(var)
            }
            Part::Element(element) if self.is_memory(var) && !elements.contains(&(var, element, how.changes())) => {
                elements.push((var, element, how.changes()))
            }
            Part::Handed if !matches!(how, How::Keep) => {
                summary.accuracy.too_low |= self.is_memory(var) && self.program.vars[var].element().is_number()
            }
            _ => {}
        });
        if let Stmt::Declare(var, None) = stmt {
            summary.assigned.extend(self.program.vars[*var].ty.is_integer().then_some(*var));
        }
        for (array, element, _) in elements {
            // Following a pointer to a structure, or to the next array, is address arithmetic.
            let ty = &element.buffer.element;
            let is_data =
                ty.pointee().is_none() && !(matches!(ty, Type::Struct(_)) && element.terms().next().is_none());
            if let Some(bytes) = ty.size().filter(|_| is_data) {
                term.bytes += bytes as f64;
                summary.add_footprint(Footprint::element(array, bytes, self.offset(alias::position(element))));
            }
        }
        summary.add_term(term);
        summary
    }

    fn axes(&mut self, axes: &[Axis], body: &[Stmt]) -> Summary {
        let mut summary = self.list(body);
        for axis in axes.iter().rev() {
            let over = self.range(axis).filter(|_| !summary.assigned.contains(&axis.var));
            self.repeat(&mut summary, over);
            summary.add(self.own(&Stmt::Eval(Expr::list(axis.bounds().map(Expr::clone)))));
        }
        summary
    }

    fn range(&mut self, axis: &Axis) -> Option<Loop> {
        let [start, stop, step] = axis.bounds().map(countable);
        let (start, step) = (start?, normal(&step?));
        let span = normal(&(stop? - start.clone()));
        let trips = match step {
            Expr::Int(1) => span,
            Expr::Int(-1) => normal(&-span),
            _ => normal(&Expr::wide(crate::loops::Binary::CeilDiv, span, step.clone())),
        };
        Some(Loop { var: axis.var, start, step, trips, counter: self.counter() })
    }

    /// Goes from the summary of one iteration to that of a loop, whose range may be unknown.
    fn repeat(&mut self, summary: &mut Summary, over: Option<Loop>) {
        let assigned = std::mem::take(&mut summary.assigned);
        let changes = |expr: &Expr| expr.mentions(&|var| assigned.contains(&var));
        let may_end_early = std::mem::take(&mut summary.breaks) || !summary.jumps.is_empty();
        summary.forget(&assigned);
        match over.filter(|over| !changes(&over.trips) && !changes(&over.step)) {
            Some(over) => summary.repeat(&over, may_end_early),
            None => summary.lose_count(),
        }
        if may_end_early {
            summary.may_be_skipped();
        }
        summary.assigned = assigned;
    }

    /// Adds what a window touches. Returns the size of an element, if the window lies in memory.
    fn touch(&mut self, summary: &mut Summary, window: &Window) -> Option<f64> {
        let (array, bytes) = (window.pointer.base().filter(|array| self.is_memory(*array))?, window.dtype.size()?);
        let mut footprint = Some(Footprint::element(array, bytes, self.offset(alias::address(&window.pointer))));
        for (extent, stride) in window.extents.iter().zip(&window.strides).rev().filter(|axis| *axis.0 != Expr::Int(1))
        {
            let (axis, counter) = (countable(extent).zip(countable(stride)), self.counter());
            footprint =
                footprint.zip(axis).and_then(|(footprint, (size, stride))| footprint.widened(size, stride, counter));
        }
        footprint.into_iter().for_each(|footprint| summary.add_footprint(footprint));
        Some(bytes as f64)
    }

    fn copy(&mut self, Copy { source, destination, combine, .. }: &Copy) -> Summary {
        let mut summary = Summary::default();
        let bytes = self.touch(&mut summary, source).or(self.touch(&mut summary, destination)).unwrap_or(0.0);
        add_times(&mut summary, bytes, combine.as_ref().map_or(0.0, |combine| flops(&combine.result)), &source.extents);
        summary.assigned.extend(destination.pointer.addressed().and_then(Expr::as_var));
        summary
    }

    fn routine(&mut self, routine: &Library) -> Summary {
        let mut summary = Summary::default();
        for operand in &routine.operands {
            let bytes = self.touch(&mut summary, operand).unwrap_or(0.0);
            add_times(&mut summary, bytes, 0.0, &operand.extents);
        }
        add_times(&mut summary, 0.0, routine.flops, &routine.times);
        summary
    }

    fn site(&mut self, id: SiteId, body: &[Stmt]) -> Summary {
        let (kind, context) = (self.program.sites[id].kind, self.program.sites[id].context);
        // A map whose range lies in data begins by loading it, which its probe can do just as well.
        let mut loaded: Vec<_> =
            body.iter().map_while(|stmt| self.load(stmt).filter(|_| kind == SiteKind::Map)).collect();
        let (loads, body) = body.split_at(loaded.len());
        loaded.reverse();
        let mut summary = self.list(body);
        if let Detail::Library(routine) = &self.program.sites[id].detail {
            let routine = routine.clone();
            summary = Summary { assigned: summary.assigned, ..self.routine(&routine) };
        }
        if matches!(kind, SiteKind::Alloc | SiteKind::Init | SiteKind::Access) {
            return Summary { assigned: summary.assigned, ..Summary::default() };
        }
        if context != Context::Device && !(summary.terms.is_empty() && summary.accuracy.too_low) {
            let is_origin = |var| self.origins.values().any(|origin| *origin == var);
            self.program.sites[id].work = Some(Box::new(summary.work(loaded.clone(), &is_origin)));
        }
        for (stmt, (var, value)) in loads.iter().rev().zip(&loaded) {
            self.assign(&mut summary, *var, value);
            summary.add(self.own(stmt));
        }
        summary
    }

    /// The variable and the value, if `stmt` declares an integer and working it out again has no effect.
    fn load(&self, stmt: &Stmt) -> Option<(VarId, Expr)> {
        let (Stmt::Declare(var, Some(value)), vars) = (stmt, &self.program.vars) else { return None };
        let is_plain = vars[*var].ty.is_integer()
            && !value.any(&|part| {
                part.conduct().is_some() || part.as_var().is_some_and(|var| vars[var].storage.is_device())
            });
        is_plain.then(|| (*var, value.clone()))
    }
}

fn add_times(summary: &mut Summary, bytes: f64, flops: f64, sizes: &[Expr]) {
    match sizes.iter().map(|size| Some(Factor::Size(normal(&countable(size)?)))).collect() {
        Some(times) => summary.add_term(Term { bytes, flops, times }),
        None => summary.accuracy.too_low = true,
    }
}
