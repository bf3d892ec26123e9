//! Typed expressions, and the ways to make, walk and rewrite them.

use std::rc::Rc;

use flowprobe_ir::{Name, Type};

use super::{Binary, Buffer, Conduct, Element, Literal, Op, Routine, Unary, VarId};

/// A value, or a place that holds one. Cloning is cheap, and equal expressions compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// An `int32` if it fits, and else an `int64`.
    Int(i64),
    /// An array of constant length has the type of a pointer.
    Var(VarId, Type),
    Element(Rc<Element>),
    Apply(Rc<Applied>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Applied {
    op: Op,
    ty: Type,
    operands: Box<[Expr]>,
}

impl Expr {
    pub fn apply(op: Op, ty: Type, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::Apply(Rc::new(Applied { op, ty, operands: operands.into_iter().collect() }))
    }

    pub fn ty(&self) -> &Type {
        match self {
            Expr::Int(value) if value.unsigned_abs() <= i32::MAX as u64 => &Type::Int32,
            Expr::Int(_) => &Type::Int64,
            Expr::Var(_, ty) => ty,
            Expr::Element(element) => &element.buffer.element,
            Expr::Apply(applied) => &applied.ty,
        }
    }

    /// The operation and its operands, for matching on.
    pub fn parts(&self) -> Option<(&Op, &[Expr])> {
        if let Expr::Apply(applied) = self { Some((&applied.op, &applied.operands)) } else { None }
    }

    pub fn as_binary(&self) -> Option<(Binary, &Expr, &Expr)> {
        if let Some((Op::Binary(op), [left, right])) = self.parts() { Some((*op, left, right)) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Expr::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_var(&self) -> Option<VarId> {
        if let Expr::Var(var, _) = self { Some(*var) } else { None }
    }

    /// What this is the address of.
    pub fn addressed(&self) -> Option<&Expr> {
        if let Some((Op::Address, [place])) = self.parts() { Some(place) } else { None }
    }

    /// What calling it does, if it is a call.
    pub fn conduct(&self) -> Option<Conduct> {
        match self.parts()?.0 {
            Op::Builtin(builtin) if builtin.is_pure() => Some(Conduct::Pure),
            Op::Builtin(_) | Op::User(_) | Op::Callback => Some(Conduct::Outside),
            Op::Routine(routine) => Some(routine.conduct),
            Op::Method(..) => Some(Conduct::Memory),
            Op::Place(_) => Some(Conduct::PerThread),
            _ => None,
        }
    }

    pub fn literal(literal: Literal, ty: Type) -> Expr {
        Expr::apply(Op::Literal(literal), ty, [])
    }

    pub fn bool(value: bool) -> Expr {
        Expr::literal(Literal::Bool(value), Type::Bool)
    }

    pub fn real(value: f64) -> Expr {
        Expr::literal(Literal::Real(value.to_bits()), Type::Float64)
    }

    pub fn string(text: &str) -> Expr {
        Expr::literal(Literal::Text(text.into()), Type::String)
    }

    pub fn zero(ty: Type) -> Expr {
        Expr::literal(Literal::Zero, ty)
    }

    pub fn named(name: impl Into<Name>, ty: Type) -> Expr {
        Expr::literal(Literal::Named(name.into()), ty)
    }

    pub fn place(place: super::Place) -> Expr {
        Expr::apply(Op::Place(place), Type::Int64, [])
    }

    pub fn list(items: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::apply(Op::Record, Type::Void, items)
    }

    /// A call of a routine that takes no template arguments.
    pub fn call(name: &str, conduct: Conduct, ty: Type, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::routine(Routine { name: name.into(), types: Vec::new(), conduct, unit: None }, ty, arguments)
    }

    pub fn routine(routine: Routine, ty: Type, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::apply(Op::Routine(Rc::new(routine)), ty, arguments)
    }

    /// Ends the call of the graph with an error.
    pub fn fail(message: &str) -> Expr {
        Expr::call("fp::fail", Conduct::Outside, Type::Void, ["%s", message].map(Expr::string))
    }

    /// `left op right` under C's conversions. Unlike `+`, `-` and `*` on `Expr`, it folds and reorders nothing.
    pub fn binary(op: Binary, left: Expr, right: Expr) -> Expr {
        let ty = match op {
            _ if op.is_comparison() || op.is_logical() => Type::Bool,
            _ if op.is_shift() => left.ty().arithmetic(left.ty()),
            _ => left.ty().arithmetic(right.ty()),
        };
        Expr::apply(Op::Binary(op), ty, [left, right])
    }

    pub fn unary(op: Unary, operand: Expr) -> Expr {
        let ty = if op == Unary::Not { Type::Bool } else { operand.ty().arithmetic(operand.ty()) };
        Expr::apply(Op::Unary(op), ty, [operand])
    }

    pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::apply(Op::Select, then.ty().common(otherwise.ty()), [condition, then, otherwise])
    }

    /// The conjunction of the conditions, if there is any.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
        conditions.into_iter().reduce(|a, b| Expr::binary(Binary::And, a, b))
    }

    /// The same as a value of type `ty`.
    #[must_use]
    pub fn cast(self, ty: &Type) -> Expr {
        if self.ty() == ty { self } else { Expr::apply(Op::Cast, ty.clone(), [self]) }
    }

    #[must_use]
    pub fn method(self, name: &'static str, ty: Type, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::apply(Op::Method(name, None), ty, std::iter::once(self).chain(arguments))
    }

    #[must_use]
    pub fn field(self, name: impl Into<Name>, ty: Type) -> Expr {
        Expr::apply(Op::Field(name.into()), ty, [self])
    }

    #[must_use]
    pub fn lane(self, index: Expr, ty: Type) -> Expr {
        Expr::apply(Op::Lane, ty, [self, index])
    }

    #[must_use]
    pub fn output(self) -> Expr {
        Expr::apply(Op::Output, self.ty().clone(), [self])
    }

    #[must_use]
    pub fn read_only(self) -> Expr {
        Expr::apply(Op::ReadOnly, self.ty().clone(), [self])
    }

    /// The address of this variable, element or member.
    #[must_use]
    pub fn address(self) -> Expr {
        Expr::apply(Op::Address, self.ty().pointer(), [self])
    }

    /// What this pointer points at.
    #[must_use]
    pub fn pointee(self) -> Expr {
        self.at(Expr::Int(0))
    }

    /// The element `offset` places after this pointer.
    #[must_use]
    pub fn at(self, offset: Expr) -> Expr {
        Rc::new(Buffer::line(self)).at(vec![offset])
    }

    /// This pointer, moved by `offset` elements.
    #[must_use]
    pub fn shifted(self, offset: Expr) -> Expr {
        if offset == Expr::Int(0) { self } else { self.at(offset).address() }
    }

    /// Calls `visit` on the expressions directly below this one. Those of an element include its buffer's.
    pub fn for_each_operand<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Expr::Int(_) | Expr::Var(..) => {}
            Expr::Element(element) => {
                visit(&element.buffer.start);
                element.terms().for_each(|(index, stride)| [index, stride].into_iter().for_each(&mut *visit));
            }
            Expr::Apply(applied) => applied.operands.iter().for_each(visit),
        }
    }

    /// Calls `visit` on this expression and on all below it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.for_each_operand(&mut |operand| operand.walk(visit));
    }

    /// The same, and on the extents, corners and idle strides of its buffers, which are not evaluated.
    pub fn walk_with_facts(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        let Expr::Element(element) = self else { return self.for_each_operand(&mut |own| own.walk_with_facts(visit)) };
        let Buffer { start, strides, extents, corner, .. } = &*element.buffer;
        let facts = extents.iter().flatten().chain(corner.iter().flatten());
        facts.chain([start]).chain(strides).chain(&element.indices).for_each(|own| own.walk_with_facts(visit));
    }

    /// Whether this expression or any below it satisfies `test`.
    pub fn any(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_operand(&mut |operand| found = found || operand.any(test));
        found
    }

    /// Whether any variable in it satisfies `test`.
    pub fn mentions(&self, test: &dyn Fn(VarId) -> bool) -> bool {
        self.any(&|part| part.as_var().is_some_and(test))
    }

    /// The variable that this address or place is reached from.
    pub fn base(&self) -> Option<VarId> {
        match self {
            Expr::Var(var, _) => Some(*var),
            Expr::Element(element) => element.buffer.start.base(),
            _ => match self.parts()? {
                (Op::Address | Op::Field(_) | Op::Lane | Op::Cast | Op::Output | Op::ReadOnly, [inner, ..]) => {
                    inner.base()
                }
                _ => None,
            },
        }
    }

    /// Whether it can be assigned.
    pub fn is_place(&self) -> bool {
        match self.parts() {
            Some((Op::Field(_) | Op::Lane, [outer, ..])) => outer.is_place() || matches!(outer.ty(), Type::Opaque(_)),
            Some((Op::Literal(Literal::Named(_)), _)) => true,
            _ => matches!(self, Expr::Var(..) | Expr::Element(_)),
        }
    }

    /// Replaces the outermost parts for which `replacement` has an answer, in buffers too.
    #[must_use]
    pub fn rewrite(&self, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
        if let Some(new) = replacement(self) {
            return new;
        }
        match self {
            Expr::Int(_) | Expr::Var(..) => self.clone(),
            Expr::Element(element) => {
                let buffer = Rc::new(element.buffer.rewrite(replacement));
                buffer.at(element.indices.iter().map(|index| index.rewrite(replacement)).collect())
            }
            Expr::Apply(applied) => {
                let operands = applied.operands.iter().map(|operand| operand.rewrite(replacement));
                Expr::apply(applied.op.clone(), applied.ty.clone(), operands)
            }
        }
    }

    /// The same with `value` in place of `var`.
    #[must_use]
    pub fn with(&self, var: VarId, value: &Expr) -> Expr {
        self.rewrite(&mut |part| (part.as_var() == Some(var)).then(|| value.clone()))
    }
}
