//! Spells expressions, so that each has in C++ the type that it has in the loop IR.

use flowprobe_ir::Type;

use super::{Speller, var};
use crate::loops::{Among, Binary, Element, Expr, Literal, Op, Place, Unary, index_type};
use crate::names::{identifier, type_name};
use crate::tree::{Ex, ORIGIN};

impl Speller<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Ex {
        match (expr, expr.parts()) {
            (_, Some((op, operands))) => self.applied(op, expr.ty(), operands),
            (Expr::Var(id, _), _) => Ex::Var(var(*id)),
            (Expr::Element(element), _) => self.element(element),
            _ => Ex::Int(expr.as_int().unwrap_or_default()),
        }
    }

    /// A value that is about to be stored in something of type `ty`.
    pub(super) fn stored(&mut self, value: &Expr, ty: &Type) -> Ex {
        if !matches!(value.parts(), Some((Op::Literal(_), _))) {
            self.note_conversion(value.ty(), ty);
        }
        self.expr(value)
    }

    pub(super) fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Ex> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn index(&mut self, index: &Expr) -> Ex {
        let spelt = self.expr(index);
        let is_index = index.as_int().is_some() || *index.ty() == Type::Int64 || *index.ty() == index_type();
        if is_index { spelt } else { spelt.cast(Type::Int64) }
    }

    /// The one place where an index for each axis becomes an offset.
    fn element(&mut self, element: &Element) -> Ex {
        let offset =
            element.terms().fold(Ex::Int(0), |sum, (index, stride)| sum + self.index(index) * self.index(stride));
        self.expr(&element.buffer.start).at(offset)
    }

    /// Two operands, converted where C++ would not by itself combine them in type `ty`.
    fn meeting_in(&mut self, ty: &Type, [a, b]: [&Expr; 2]) -> [Ex; 2] {
        let is_right = |a: &Type, b: &Type| {
            !(ty.is_integer() && a.is_integer() && b.is_integer()) || a.arithmetic(b) == ty.arithmetic(ty)
        };
        let is_literal = [a, b].map(|operand| operand.as_int().is_some());
        let casts = match is_literal {
            _ if is_right(a.ty(), b.ty()) => [false, false],
            [true, false] if is_right(a.ty(), ty) => [false, true],
            [_, true] if is_right(ty, b.ty()) => [true, false],
            _ => [a.ty() != ty, b.ty() != ty],
        };
        [(a, casts[0]), (b, casts[1])]
            .map(|(operand, cast)| if cast { self.expr(operand).cast(ty.clone()) } else { self.expr(operand) })
    }

    fn binary(&mut self, op: Binary, ty: &Type, a: &Expr, b: &Expr) -> Ex {
        let [left, right] = match op {
            _ if op.is_comparison() || op.is_logical() => [self.expr(a), self.expr(b)],
            _ if op.is_shift() => [self.promoted(a, ty), self.expr(b)],
            _ => self.meeting_in(ty, [a, b]),
        };
        let sign = match op {
            Binary::Rem if !ty.is_integer() && *ty != index_type() => "fp::c_mod",
            Binary::FloorDiv => "fp::floor_div",
            Binary::CeilDiv => "fp::ceil_div",
            Binary::FloorRem => "fp::py_mod",
            Binary::Pow => {
                // It declares the vector form.
                if b.ty().is_float() {
                    self.text.include("flowprobe/math.hpp");
                }
                "fp::pow"
            }
            Binary::Min => "fp::min",
            Binary::Max => "fp::max",
            Binary::And => "&&",
            Binary::Or => "||",
            _ => op.sign().unwrap_or_default(),
        };
        if sign.starts_with("fp::") { Ex::call(sign, [left, right]) } else { Ex::binary(sign, left, right) }
    }

    /// One operand, converted if C++ would not promote it to `ty`.
    fn promoted(&mut self, operand: &Expr, ty: &Type) -> Ex {
        let is_narrower = ty.is_integer() && operand.ty().is_integer() && operand.ty().arithmetic(operand.ty()) != *ty;
        if is_narrower { self.expr(operand).cast(ty.clone()) } else { self.expr(operand) }
    }

    fn applied(&mut self, op: &Op, ty: &Type, operands: &[Expr]) -> Ex {
        match (op, operands) {
            (Op::Literal(literal), _) => self::literal(literal, ty),
            (Op::Unary(Unary::Not), [a]) => Ex::unary("!", self.expr(a)),
            (Op::Unary(op), [a]) => Ex::unary(if *op == Unary::Negate { "-" } else { "~" }, self.promoted(a, ty)),
            (Op::Binary(op), [a, b]) => self.binary(*op, ty, a, b),
            (Op::Select, [condition, a, b]) => {
                let (condition, [then, otherwise]) = (self.expr(condition), self.meeting_in(ty, [a, b]));
                Ex::select(condition, then, otherwise)
            }
            (Op::Cast, [a @ Expr::Var(own, _)]) if *ty == index_type() && self.indices.contains(own) => self.expr(a),
            (Op::Cast, [a]) => self.stored(a, ty).cast(ty.clone()),
            (Op::Builtin(builtin), _) => {
                self.text.include(builtin.header());
                Ex::call(builtin.callee(), self.all(operands))
            }
            (Op::User(name), _) => Ex::call(name.clone(), self.all(operands)),
            (Op::Callback, _) => Ex::Invoke(self.all(operands).into()),
            (Op::Routine(routine), _) => Ex::call(super::routines::callee(routine, &mut self.text), self.all(operands)),
            (Op::Place(place), _) => self::place(*place),
            (Op::Method(name, of), [object, arguments @ ..]) => {
                let name = of.as_ref().map_or(name.to_string(), |of| format!("{name}<{}>", type_name(of)));
                self.expr(object).method(&name, self.all(arguments))
            }
            (Op::Address, [place]) => self.expr(place).address(),
            (Op::Field(name), [outer]) => self.expr(outer).field(identifier(name)),
            (Op::Lane, [outer, index]) => Ex::Index([self.expr(outer), self.expr(index)].into()),
            (Op::Record, _) if *ty == Type::Void => Ex::braces(self.all(operands)),
            (Op::Record, _) => Ex::Construct(ty.clone(), self.all(operands).into()),
            (Op::Output | Op::ReadOnly, [inner]) => self.expr(inner),
            // C's comma operator.
            _ => Ex::call("", self.all(operands)),
        }
    }
}

fn literal(literal: &Literal, ty: &Type) -> Ex {
    match literal {
        Literal::Bool(value) => Ex::text(value.to_string()),
        Literal::Real(bits) => Ex::text(crate::names::real_literal(f64::from_bits(*bits), ty)),
        Literal::Unsigned(value) => Ex::text(format!("{value}ULL")),
        Literal::Text(text) => Ex::string(text),
        Literal::Null => Ex::text("nullptr"),
        Literal::Zero => Ex::text("{}"),
        Literal::Named(name) => Ex::text(name.clone()),
    }
}

fn place(place: Place) -> Ex {
    let along = |what: &str, among: Among, axis: usize| {
        let among = ["in_grid", "block", "in_block"][among as usize];
        format!("{among}::{what}_{}", ["x", "y", "z"][axis])
    };
    let function = match place {
        Place::Iteration(among, axis) => {
            let who = if among == Among::Grid { "thread" } else { "block" };
            return Ex::text(ORIGIN).method(&format!("{who}_{}", ["x", "y", "z"][axis]), []);
        }
        Place::Index(among, axis) => along("index", among, axis),
        Place::Count(among, axis) => along("count", among, axis),
        Place::Number(among) => ["thread_in_grid", "block_in_grid", "thread_in_block"][among as usize].into(),
        Place::BlockSize => "threads_in_block".into(),
        Place::WarpSize => return Ex::text("warpSize"),
    };
    Ex::call(format!("fp::gpu::{function}"), [])
}
