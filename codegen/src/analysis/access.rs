//! The reads and writes of one statement.

use std::rc::Rc;

use crate::loops::{Buffer, Combine, Conduct, Element, Expr, Op, Stmt, VarId, Window};

/// One use of a variable, or of the memory behind it.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub var: VarId,
    pub how: How<'a>,
    pub part: Part<'a>,
}

#[derive(Clone, Copy)]
pub enum How<'a> {
    Read,
    /// All of the part gets a new value.
    Write,
    /// Any of the part may be read, and any written.
    Modify,
    Update(&'a Combine),
    /// The pointer itself is set.
    Rebind,
    /// An address in it is put in a pointer, whose uses count for themselves.
    Keep,
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// The variable itself.
    Variable,
    Element(&'a Element),
    Window(&'a Window),
    /// Whatever a callee reaches through an address.
    Handed,
}

impl How<'_> {
    pub fn changes(self) -> bool {
        matches!(self, How::Write | How::Modify | How::Update(_))
    }
}

/// A box of a buffer's elements, by its first and last corner.
pub struct Region {
    pub buffer: Rc<Buffer>,
    pub corners: [Vec<Expr>; 2],
}

impl Part<'_> {
    /// The boxes that hold it: that in its own buffer, then that in the buffer which this one views, and so on.
    pub fn regions(self) -> Vec<Region> {
        let own = match self {
            Part::Element(Element { buffer, indices }) => {
                Region { buffer: buffer.clone(), corners: [indices.clone(), indices.clone()] }
            }
            Part::Window(window) => {
                let last = window.extents.iter().map(|extent| extent.clone() - Expr::Int(1)).collect();
                Region { buffer: Rc::new(window.buffer()), corners: [vec![Expr::Int(0); window.rank()], last] }
            }
            Part::Variable | Part::Handed => return Vec::new(),
        };
        let outer = |inner: &Region| {
            let origin = inner.buffer.origin()?;
            let last =
                inner.buffer.corner.clone().or(inner.buffer.strides.is_empty().then(|| origin.indices.clone()))?;
            (last.len() == origin.indices.len())
                .then(|| Region { buffer: origin.buffer.clone(), corners: [origin.indices.clone(), last] })
        };
        std::iter::successors(Some(own), outer).collect()
    }
}

/// Calls `visit` on the accesses of the statement itself, the reads first. Returns whether it may also do something
/// that no access shows, whose order then matters.
pub fn of_statement<'a>(stmt: &'a Stmt, visit: &mut dyn FnMut(Access<'a>)) -> bool {
    let mut finder = Finder { visit, is_opaque: false };
    match stmt {
        Stmt::Declare(var, Some(value)) => {
            finder.value(value);
            finder.note(Some(*var), assigning(value), Part::Variable);
        }
        Stmt::Assign(target, value) => {
            finder.value(value);
            finder.place(target, if target.as_var().is_some() { assigning(target) } else { How::Write });
        }
        Stmt::Update(update) => {
            finder.value(&update.value);
            finder.combine(&update.combine);
            finder.place(&update.target, How::Update(&update.combine));
            update.fetch.iter().for_each(|old| finder.place(old, How::Write));
            finder.is_opaque |= update.fetch.is_some();
        }
        Stmt::Copy(copy) => {
            copy.combine.iter().for_each(|combine| finder.combine(combine));
            finder.window(&copy.source, How::Read);
            finder.window(&copy.destination, copy.combine.as_ref().map_or(How::Write, How::Update));
        }
        Stmt::Foreign(foreign) => {
            finder.is_opaque = true;
            for binding in &foreign.bindings {
                let how = if binding.written { How::Modify } else { How::Read };
                match binding.ty.pointee() {
                    Some(_) => finder.handed(&binding.value, how),
                    None if binding.by_reference => finder.place(&binding.value, how),
                    None => finder.value(&binding.value),
                }
                if binding.by_reference && binding.ty.pointee().is_some() {
                    finder.note(binding.value.as_var(), How::Rebind, Part::Variable);
                }
            }
        }
        Stmt::Allocate(allocate) => {
            finder.value(&allocate.count);
            finder.note(Some(allocate.pointer), How::Rebind, Part::Variable);
            finder.note(Some(allocate.holder), How::Modify, Part::Variable);
        }
        Stmt::Release(holder) => finder.note(Some(*holder), How::Modify, Part::Variable),
        _ => stmt.for_each_expression(&mut |expr| finder.value(expr)),
    }
    if let Stmt::For(counted) = stmt {
        finder.note(Some(counted.axis.var).filter(|_| !counted.declares), How::Modify, Part::Variable);
    }
    finder.is_opaque
}

fn assigning(like: &Expr) -> How<'static> {
    if like.ty().pointee().is_some() { How::Rebind } else { How::Write }
}

struct Finder<'a, 'v> {
    visit: &'v mut dyn FnMut(Access<'a>),
    is_opaque: bool,
}

impl<'a> Finder<'a, '_> {
    fn note(&mut self, var: Option<VarId>, how: How<'a>, part: Part<'a>) {
        var.into_iter().for_each(|var| (self.visit)(Access { var, how, part }));
    }

    fn combine(&mut self, combine: &'a Combine) {
        if combine.reduction.is_none() {
            self.value(&combine.result);
        }
    }

    fn value(&mut self, expr: &'a Expr) {
        match expr.parts() {
            _ if expr.ty().pointee().is_some() && expr.base().is_some() && !is_loaded(expr) => {
                self.locate(expr);
                self.note(expr.base(), How::Keep, Part::Handed);
            }
            None | Some((Op::Field(_) | Op::Lane, _)) => self.place(expr, How::Read),
            Some((Op::Output, [place])) => self.place(place, How::Modify),
            Some((Op::Method(..), [object, arguments @ ..])) => {
                self.place(object, How::Modify);
                self.arguments(arguments);
            }
            Some((
                Op::User(_) | Op::Callback | Op::Routine(_) | Op::Builtin(_) | Op::Place(_) | Op::Record,
                arguments,
            )) => {
                self.is_opaque |=
                    matches!(expr.conduct(), Some(Conduct::Outside | Conduct::PerThread | Conduct::Barrier));
                self.arguments(arguments);
            }
            Some((Op::Binary(_) | Op::Unary(_), operands)) if *expr.ty() == flowprobe_ir::Type::Bool => {
                // To test a pointer is not to keep it.
                let is_pointer = |operand: &Expr| operand.ty().pointee().is_some();
                operands.iter().for_each(|each| if is_pointer(each) { self.locate(each) } else { self.value(each) });
            }
            Some((_, operands)) => operands.iter().for_each(|operand| self.value(operand)),
        }
    }

    fn arguments(&mut self, arguments: &'a [Expr]) {
        for argument in arguments {
            match argument.parts() {
                Some((Op::ReadOnly, [pointer])) => self.handed(pointer, How::Read),
                _ if argument.ty().pointee().is_some() => self.handed(argument, How::Modify),
                _ => self.value(argument),
            }
        }
    }

    fn handed(&mut self, pointer: &'a Expr, how: How<'a>) {
        self.locate(pointer);
        self.note(pointer.base(), how, Part::Handed);
    }

    fn window(&mut self, window: &'a Window, how: How<'a>) {
        self.locate(&window.pointer);
        window.extents.iter().chain(&window.strides).for_each(|size| self.value(size));
        self.note(window.pointer.base(), how, Part::Window(window));
    }

    fn place(&mut self, place: &'a Expr, how: How<'a>) {
        match (place, place.parts()) {
            (Expr::Var(var, _), _) => self.note(Some(*var), how, Part::Variable),
            (Expr::Element(element), _) => {
                self.locate(place);
                self.is_opaque |= place.base().is_none();
                self.note(place.base(), how, Part::Element(element));
            }
            (_, Some((Op::Field(_) | Op::Lane, [outer, lane @ ..]))) => {
                lane.iter().for_each(|index| self.value(index));
                self.place(outer, if matches!(how, How::Write) { How::Modify } else { how });
            }
            (Expr::Int(_), _) => {}
            _ => {
                self.is_opaque |= how.changes();
                self.value(place);
            }
        }
    }

    /// The reads that it takes to find an address or a place.
    fn locate(&mut self, expr: &'a Expr) {
        match (expr, expr.parts()) {
            (Expr::Var(..) | Expr::Int(_), _) => {}
            (Expr::Element(element), _) => {
                self.locate(&element.buffer.start);
                element.terms().flat_map(|(index, stride)| [index, stride]).for_each(|part| self.value(part));
            }
            (_, Some((Op::Address | Op::Field(_) | Op::Lane | Op::Cast | Op::Output, [inner, lane @ ..]))) => {
                self.locate(inner);
                lane.iter().for_each(|index| self.value(index));
            }
            _ => self.value(expr),
        }
    }
}

/// Whether a pointer is the content of an element or a member.
fn is_loaded(pointer: &Expr) -> bool {
    matches!(pointer, Expr::Element(_))
}
