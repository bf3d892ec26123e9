//! Values with their types in the graph, and Python's operators on them.
//!
//! They mean what they do in DaCe, except that a signed and an unsigned integer meet in a type that holds both.

use flowprobe_ir::{BinaryOp, Result, Type, UnaryOp, refuse};

use crate::loops::{Binary, Conduct, Expr, Literal, Op, Unary, unknown};

/// An expression with its type in the graph. That is its own, except for an `int32` that is held in 64 bits.
#[derive(Clone, Debug)]
pub struct Value {
    pub ex: Expr,
    pub ty: Type,
}

/// Whether an assignment converts it to any other such type by itself.
fn is_plain(ty: &Type) -> bool {
    ty.is_integer() || matches!(ty, Type::Float32 | Type::Float64)
}

fn lane(ty: &Type) -> &Type {
    if let Type::Vector(lane, _) = ty { lane } else { ty }
}

/// The type that holds the values of both. Nothing does for `uint64` and a signed type, and then the sign counts.
pub fn holding(a: &Type, b: &Type) -> Type {
    match a.common(b) {
        Type::UInt32 | Type::UInt64 if a.is_signed() || b.is_signed() => Type::Int64,
        Type::UInt8 | Type::UInt16 if a.is_signed() || b.is_signed() => Type::Int32,
        common => common,
    }
}

impl From<Expr> for Value {
    fn from(ex: Expr) -> Value {
        Value { ty: ex.ty().clone(), ex }
    }
}

impl Value {
    pub fn integer(value: i128) -> Value {
        match (i64::try_from(value), u64::try_from(value)) {
            (Ok(value), _) => Expr::Int(value),
            (_, Ok(large)) => Expr::literal(Literal::Unsigned(large), Type::UInt64),
            _ => Expr::real(value as f64),
        }
        .into()
    }

    /// The result of index arithmetic, as a value of type `int32` or `int64`.
    pub fn from_index(ex: Expr, ty: Type) -> Value {
        match ex {
            Expr::Int(_) => Value::from(ex).cast(&ty),
            _ => Value { ex: ex.index(), ty },
        }
    }

    pub fn is_wide(&self) -> bool {
        self.ty == Type::Int32 && *self.ex.ty() == Type::Int64
    }

    /// Whether it is a bare literal that the unsigned type `ty` holds, and so takes that type, as in NumPy.
    pub fn adapts_to(&self, ty: &Type) -> bool {
        let most = ty.size().filter(|_| ty.is_unsigned()).map(|bytes| u64::MAX >> (64 - 8 * bytes));
        self.ex.as_int().zip(most).is_some_and(|(value, most)| u64::try_from(value).is_ok_and(|value| value <= most))
    }

    /// The expression, with exactly the type `ty`.
    pub fn exact(self) -> Expr {
        if self.is_wide() { self.ex.cast(&self.ty) } else { self.ex }
    }

    /// The expression as a 64-bit integer, or a bare literal.
    pub fn index(self) -> Expr {
        self.ex.index()
    }

    /// An explicit conversion.
    #[must_use]
    pub fn cast(self, ty: &Type) -> Value {
        match ty {
            _ if self.ty == *ty || *ty == unknown() => self,
            _ if ty.is_integer() => self.ex.cast(ty).into(),
            _ => self.exact().cast(ty).into(),
        }
    }

    /// The expression to assign to something of type `ty`.
    pub fn assigned_to(self, ty: &Type) -> Expr {
        let is_opaque = matches!(self.ty, Type::Opaque(_)) || matches!(ty, Type::Opaque(_));
        if self.ty.is_integer() && ty.is_integer() {
            self.ex
        } else if (is_plain(&self.ty) && is_plain(ty)) || is_opaque {
            self.exact()
        } else {
            self.cast(ty).ex
        }
    }

    /// The expression to assign to `variable`, which may be wider than its type says.
    pub fn stored_in(self, variable: &Value) -> Expr {
        let is_converted = variable.is_wide() && !self.ty.is_integer();
        if is_converted { self.cast(&variable.ty).ex } else { self.assigned_to(&variable.ty) }
    }

    /// The expression as a condition.
    pub fn truth(self) -> Expr {
        if self.ty.is_complex() { Expr::binary(Binary::Ne, self.ex, Expr::Int(0)) } else { self.ex }
    }

    pub fn unary(self, op: UnaryOp) -> Result<Value> {
        let ty = self.ty.arithmetic(&self.ty);
        Ok(match op {
            UnaryOp::Not => (!self.truth()).into(),
            UnaryOp::Invert if self.ty == Type::Bool => (!self.ex).into(),
            UnaryOp::Invert if lane(&ty).is_float() || lane(&ty).is_complex() => {
                refuse!("`~` needs an integer, not {ty}")
            }
            UnaryOp::Invert => Value { ex: Expr::unary(Unary::Invert, self.ex), ty },
            UnaryOp::Negate if let Some(value) = self.ex.as_int() => Value::integer(-i128::from(value)),
            UnaryOp::Negate => Value { ex: Expr::unary(Unary::Negate, self.ex), ty },
        })
    }

    /// Whether one is signed and the other so wide and unsigned that C would make the first unsigned too.
    fn clashes_with(&self, other: &Value) -> bool {
        let one_way = |a: &Value, b: &Value| {
            a.ty.is_signed() && matches!(b.ty, Type::UInt32 | Type::UInt64) && !a.adapts_to(&b.ty)
        };
        one_way(self, other) || one_way(other, self)
    }

    /// The type in which the two meet.
    fn meeting(&self, other: &Value) -> Type {
        match [self, other] {
            _ if self.clashes_with(other) => Type::Int64,
            [literal, unsigned] | [unsigned, literal]
                if unsigned.ty == Type::UInt32 && literal.adapts_to(&Type::UInt32) =>
            {
                Type::UInt32
            }
            _ => self.ty.arithmetic(&other.ty),
        }
    }

    /// Applies `op` in type `ty`, which is held in 64 bits if an operand is.
    fn apply<const N: usize>(op: Op, ty: Type, condition: Option<Expr>, operands: [Value; N]) -> Value {
        let is_wide = ty == Type::Int32 && operands.iter().any(Value::is_wide);
        let operands = operands.map(|operand| if ty.is_integer() { operand.ex } else { operand.exact() });
        let own = if is_wide { Type::Int64 } else { ty.clone() };
        Value { ex: Expr::apply(op, own, condition.into_iter().chain(operands)), ty }
    }

    /// An operator other than a comparison or a shift.
    pub fn arithmetic(self, op: Binary, other: Value) -> Value {
        let mut ty = self.meeting(&other);
        if self.clashes_with(&other) && [&self.ty, &other.ty].contains(&&Type::UInt64) {
            let (unsigned, signed) = if self.ty.is_signed() { (&other, &self) } else { (&self, &other) };
            let clamped = |op, value: &Value, limit| value.clone().arithmetic(op, Value::integer(limit));
            match op {
                Binary::Min => {
                    return clamped(op, unsigned, i64::MAX.into()).cast(&Type::Int64).arithmetic(op, signed.clone());
                }
                Binary::Max => return clamped(op, signed, 0).cast(&Type::UInt64).arithmetic(op, unsigned.clone()),
                _ if op.divides() && self.ty.is_signed() => {}
                // The bits are the same either way, and a hash has to stay unsigned.
                _ => ty = Type::UInt64,
            }
        }
        Value::apply(Op::Binary(op), ty, None, [self, other])
    }

    pub fn compare(self, op: Binary, other: Value) -> Value {
        let [left, right] = match self.meeting(&other) {
            _ if self.clashes_with(&other) && [&self.ty, &other.ty].contains(&&Type::UInt64) => {
                [Expr::call("fp::order", Conduct::Pure, Type::Int32, [self.ex, other.ex]), Expr::Int(0)]
            }
            _ if self.clashes_with(&other) => [self.index(), other.index()],
            ty if ty.is_integer() => [self.ex, other.ex],
            _ => [self.exact(), other.exact()],
        };
        Expr::binary(op, left, right).into()
    }

    /// As in NumPy, the count's type widens the result. A literal or a symbol is Python's own integer, and has room.
    pub fn shift(self, op: Binary, count: Value) -> Value {
        let is_roomy = self.ex.as_int().is_some() || self.is_wide();
        let ty = match self.ty.arithmetic(&self.ty) {
            own if op == Binary::ShiftRight || !own.is_integer() || own.size() == Some(8) => own,
            _ if is_roomy || (count.ex.as_int().is_none() && count.ty.size() == Some(8)) => Type::Int64,
            own => own,
        };
        let own = if self.is_wide() { Type::Int64 } else { ty.clone() };
        Value { ex: Expr::apply(Op::Binary(op), own, [self.ex, count.ex]), ty }
    }

    pub fn binary(self, op: BinaryOp, other: Value) -> Result<Value> {
        let common = self.ty.common(&other.ty);
        let op = operator(op);
        if matches!(common, Type::Void | Type::Struct(_) | Type::Callback(_)) && !matches!(op, Binary::Eq | Binary::Ne)
        {
            refuse!("an operator is applied to {} and {}", self.ty, other.ty; help: "apply it to numbers");
        }
        let takes_bits = op.is_shift() || matches!(op, Binary::BitAnd | Binary::BitOr | Binary::BitXor);
        if takes_bits && (lane(&common).is_float() || lane(&common).is_complex()) {
            refuse!("a bit operator is applied to {} and {}", self.ty, other.ty; help: "cast to an integer first")
        }
        Ok(match op {
            _ if op.is_logical() => Expr::binary(op, self.truth(), other.truth()).into(),
            _ if op.is_comparison() => self.compare(op, other),
            _ if op.is_shift() => self.shift(op, other),
            Binary::Pow
                if common.is_float()
                    && let Some((Op::Literal(Literal::Real(bits)), _)) = other.ex.parts() =>
            {
                // As in DaCe, the operator with such a literal never calls `pow`.
                match f64::from_bits(*bits) {
                    0.5 if let Some((root, ty)) = crate::functions::find("sqrt", std::slice::from_ref(&common)) => {
                        Expr::apply(Op::Builtin(root), ty, [self.cast(&common).exact()]).into()
                    }
                    power if power.fract() == 0.0 && power.abs() <= 4.0 => {
                        self.cast(&common).arithmetic(op, Value::integer(power as i128))
                    }
                    _ => self.arithmetic(op, other),
                }
            }
            _ => self.arithmetic(op, other),
        })
    }

    pub fn select(condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = match [&then, &otherwise] {
            [a, b] if a.ty.is_signed() && b.ty.is_signed() => {
                return Value::apply(Op::Select, a.meeting(b), Some(condition.truth()), [then, otherwise]);
            }
            [literal, unsigned] | [unsigned, literal] if literal.adapts_to(&unsigned.ty) => unsigned.ty.clone(),
            [a, b] => holding(&a.ty, &b.ty),
        };
        Expr::apply(Op::Select, ty.clone(), [condition.truth(), then.cast(&ty).exact(), otherwise.cast(&ty).exact()])
            .into()
    }
}

fn operator(op: BinaryOp) -> Binary {
    match op {
        BinaryOp::Add => Binary::Add,
        BinaryOp::Sub => Binary::Sub,
        BinaryOp::Mul => Binary::Mul,
        BinaryOp::Div => Binary::Div,
        BinaryOp::FloorDiv => Binary::FloorDiv,
        BinaryOp::Mod => Binary::Rem,
        BinaryOp::Pow => Binary::Pow,
        BinaryOp::ShiftLeft => Binary::ShiftLeft,
        BinaryOp::ShiftRight => Binary::ShiftRight,
        BinaryOp::BitAnd => Binary::BitAnd,
        BinaryOp::BitOr => Binary::BitOr,
        BinaryOp::BitXor => Binary::BitXor,
        BinaryOp::And => Binary::And,
        BinaryOp::Or => Binary::Or,
        BinaryOp::Eq => Binary::Eq,
        BinaryOp::Ne => Binary::Ne,
        BinaryOp::Lt => Binary::Lt,
        BinaryOp::Le => Binary::Le,
        BinaryOp::Gt => Binary::Gt,
        BinaryOp::Ge => Binary::Ge,
    }
}

/// The type of a variable that Python gives none, from all that is assigned to it. It only ever grows.
#[derive(Clone)]
pub struct Inferred {
    pub ty: Type,
    /// Whether it is signed only because of literals that are not negative.
    may_turn_unsigned: bool,
}

impl Inferred {
    pub fn new(ty: Type) -> Inferred {
        Inferred { ty, may_turn_unsigned: false }
    }

    /// From the first value. A literal gives it the type `for_literal`.
    pub fn starting_with(value: &Value, for_literal: &Type) -> Inferred {
        match value.ex.as_int() {
            Some(literal) => Inferred { ty: value.ty.common(for_literal), may_turn_unsigned: literal >= 0 },
            None => Inferred::new(value.ty.clone()),
        }
    }

    /// Makes room for `value`, and says whether that changed the type.
    pub fn widen(&mut self, value: &Value) -> bool {
        let is_small_literal =
            value.ex.as_int().is_some_and(|literal| self.ty.is_signed() && i8::try_from(literal).is_ok());
        if !value.ty.is_number()
            || value.adapts_to(&self.ty)
            || is_small_literal
            || is_only_promoted(&value.ex, &self.ty)
        {
            self.may_turn_unsigned &= value.ex.as_int().is_none_or(|literal| literal >= 0);
            return false;
        }
        let ty = if self.may_turn_unsigned && value.ty == Type::UInt64 {
            Type::UInt64
        } else {
            holding(&self.ty, &value.ty)
        };
        self.may_turn_unsigned &= !value.ty.is_signed() || value.ex.as_int().is_some_and(|literal| literal >= 0);
        std::mem::replace(&mut self.ty, ty) != self.ty
    }
}

/// Whether `expr` is an `int32` only because C promotes the narrow integers of type `ty` in it.
fn is_only_promoted(expr: &Expr, ty: &Type) -> bool {
    let is_narrow = ty.is_integer() && *ty != Type::Bool && ty.size() < Some(4) && *expr.ty() == Type::Int32;
    let is_within = |operand: &Expr| operand.as_int().is_some() || operand.ty() == ty || is_only_promoted(operand, ty);
    is_narrow
        && matches!(expr.parts(), Some((Op::Binary(_) | Op::Unary(_), operands)) if operands.iter().all(is_within))
}
