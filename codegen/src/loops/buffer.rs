//! Buffers, their elements, and windows on them.

use std::rc::Rc;

use flowprobe_ir::{Storage, Type};

use super::{Expr, Op, unknown};

/// Axes laid over some memory. The variable that `start` is reached from says which memory that is, so a view and
/// what it views are two buffers that are known to be one memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    /// The address of the element whose indices are all zero.
    pub start: Expr,
    pub element: Type,
    /// In elements.
    pub strides: Vec<Expr>,
    /// Those that the library knows, and that never change. They are facts, and no access evaluates them.
    pub extents: Vec<Option<Expr>>,
    /// If `start` is an element of another buffer: the opposite corner of the box there that holds all of this one.
    pub corner: Option<Vec<Expr>>,
    /// Whether the layout is that of a whole container, rather than one that a view has made up.
    pub is_given: bool,
}

/// A buffer and one index for each of its axes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub buffer: Rc<Buffer>,
    pub indices: Vec<Expr>,
}

impl Element {
    /// The index and stride of each axis along which it lies away from the start.
    pub fn terms(&self) -> impl Iterator<Item = (&Expr, &Expr)> {
        self.indices.iter().zip(&self.buffer.strides).filter(|(index, _)| **index != Expr::Int(0))
    }
}

impl Buffer {
    /// The consecutive elements from `start` on.
    pub fn line(start: Expr) -> Buffer {
        let element = if *start.ty() == Type::String { Some(&Type::Int8) } else { start.ty().pointee() };
        let element = element.cloned().unwrap_or_else(unknown);
        Buffer { start, element, strides: vec![Expr::Int(1)], extents: vec![None], corner: None, is_given: true }
    }

    /// One element. The first is whatever `start` is the address of, so that a scalar stays a variable.
    pub fn at(self: &Rc<Self>, mut indices: Vec<Expr>) -> Expr {
        // Otherwise the element would seem to move with such an index.
        let idle = indices.iter_mut().zip(&self.strides).filter(|(_, stride)| **stride == Expr::Int(0));
        idle.for_each(|(index, _)| *index = Expr::Int(0));
        let element = Element { buffer: self.clone(), indices };
        match self.start.addressed() {
            Some(first) if element.terms().next().is_none() => first.clone(),
            _ => Expr::Element(Rc::new(element)),
        }
    }

    /// The element of another buffer at which this one starts.
    pub fn origin(&self) -> Option<&Element> {
        let mut start = &self.start;
        while let Some((Op::Cast, [inner])) = start.parts() {
            start = inner;
        }
        if let Expr::Element(element) = start.addressed()? { Some(element) } else { None }
    }

    pub(super) fn rewrite(&self, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Buffer {
        let mut each = |part: &Expr| part.rewrite(replacement);
        Buffer {
            start: each(&self.start),
            element: self.element.clone(),
            strides: self.strides.iter().map(&mut each).collect(),
            extents: self.extents.iter().map(|extent| extent.as_ref().map(&mut each)).collect(),
            corner: self.corner.as_ref().map(|corner| corner.iter().map(&mut each).collect()),
            is_given: self.is_given,
        }
    }
}

/// A strided box of elements, all of which a copy or a routine works on.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The first element's address.
    pub pointer: Expr,
    pub dtype: Type,
    /// Never `Default`.
    pub storage: Storage,
    /// An empty range gives zero or less.
    pub extents: Vec<Expr>,
    /// In elements, with the range's step included.
    pub strides: Vec<Expr>,
    /// As for a [`Buffer`].
    pub corner: Option<Vec<Expr>>,
}

impl Window {
    /// Consecutive elements in row-major order.
    pub fn dense(pointer: Expr, dtype: Type, storage: Storage, extents: Vec<Expr>) -> Window {
        let strides = (1..=extents.len()).map(|after| Expr::product(extents[after..].iter().cloned())).collect();
        Window { pointer, dtype, storage, extents, strides, corner: None }
    }

    pub fn rank(&self) -> usize {
        self.extents.len()
    }

    pub fn buffer(&self) -> Buffer {
        Buffer {
            start: self.pointer.clone(),
            element: self.dtype.clone(),
            strides: self.strides.clone(),
            extents: self.extents.iter().cloned().map(Some).collect(),
            corner: self.corner.clone(),
            is_given: false,
        }
    }

    /// The element at one index for each dimension.
    pub fn at(&self, indices: &[Expr]) -> Expr {
        Rc::new(self.buffer()).at(indices.iter().take(self.rank()).cloned().collect())
    }

    pub fn first(&self) -> Expr {
        self.pointer.clone().pointee()
    }

    /// The element that comes `position` places after the first, in row-major order of the indices.
    pub fn nth(&self, mut position: Expr) -> Expr {
        let mut indices = Vec::new();
        for extent in self.extents.iter().skip(1).rev() {
            indices.insert(0, Expr::wide(super::Binary::Rem, position.clone(), extent.clone()));
            position = Expr::wide(super::Binary::Div, position, extent.clone());
        }
        indices.insert(0, position);
        self.at(&indices)
    }

    /// The same without the dimensions of extent one.
    #[must_use]
    pub fn squeezed(mut self) -> Window {
        let kept = self.extents.drain(..).zip(self.strides.drain(..)).filter(|(extent, _)| *extent != Expr::Int(1));
        (self.extents, self.strides) = kept.unzip();
        self
    }

    /// The number of elements, which is never negative.
    pub fn count(&self) -> Expr {
        Expr::product(self.extents.iter().map(|extent| extent.clone().at_least_zero()))
    }

    /// `{{extent, stride here, stride in source}, ...}`, as the runtime's routines take two windows of one shape.
    pub fn paired_with(&self, source: &Window) -> Expr {
        let lists = [&source.extents, &self.strides, &source.strides];
        Expr::list((0..source.rank()).map(|axis| Expr::list(lists.map(|list| list[axis].clone()))))
    }

    /// The expressions that say where it is.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        std::iter::once(&self.pointer).chain(&self.extents).chain(&self.strides)
    }

    /// The same, and those of its corner.
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let sizes = self.extents.iter_mut().chain(&mut self.strides);
        std::iter::once(&mut self.pointer).chain(sizes).chain(self.corner.iter_mut().flatten())
    }
}
