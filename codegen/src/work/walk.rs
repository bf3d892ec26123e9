//! Summarises each kind of statement, and stores the result at the sites.

use flowprobe_ir::{Expr, Storage, Type};
use rustc_hash::FxHashSet;

use super::count::Factor;
use super::footprint::Footprint;
use super::integers::{Integers, normal, plus};
use super::operations::{flops, type_of};
use super::summary::{Summary, Term};
use super::{Routine, render};
use crate::tree::{Combine, Ex, Foreign, Home, Stmt, VarId, Vars, Window, walk};
use crate::{Context, Site, SiteKind};

pub(super) struct Walker<'v> {
    pub vars: &'v Vars,
    pub integers: Integers<'v>,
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

    /// The array that a pointer points into, and how far.
    pub fn pointer(&mut self, pointer: &Ex) -> Option<(VarId, Option<Expr>)> {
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

    pub fn statement(&mut self, stmt: &mut Stmt) -> Summary {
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
    pub fn evaluate<'e>(&mut self, summary: &mut Summary, values: impl IntoIterator<Item = &'e Ex>) {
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
        // A map whose range lies in data begins by loading it, which its probe can do just as well.
        let loads = body.iter().take_while(|stmt| site.kind == SiteKind::Map && self.load(stmt).is_some()).count();
        let (loads, body) = body.split_at_mut(loads);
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
        for stmt in loads.iter_mut().rev() {
            if let Some((var, value)) = self.load(stmt) {
                for count in
                    site.work.iter_mut().flat_map(|work| [&mut work.bytes, &mut work.distinct_bytes, &mut work.flops])
                {
                    *count = count.rewrite(&mut |ex| (*ex == Ex::Var(var)).then(|| value.clone()));
                }
                self.assign(&mut summary, var, value);
            }
            summary.add(self.statement(stmt));
        }
        summary
    }

    /// The variable and the value, if `stmt` declares an integer and working it out again has no effect.
    fn load<'s>(&self, stmt: &'s Stmt) -> Option<(VarId, &'s Ex)> {
        let Stmt::Declare(var, Some(value)) = stmt else { return None };
        let mut is_plain =
            self.vars[*var].ty.is_integer() && !value.mentions(&|var| self.vars[var].storage.is_device());
        value.walk(&mut |part| is_plain &= !matches!(part, Ex::Call(..) | Ex::Invoke(_) | Ex::Text(_)));
        is_plain.then_some((*var, value))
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
