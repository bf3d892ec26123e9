//! Typed expressions, and Python's operators on them with the meaning that DaCe gives them.

use flowprobe_ir::{BinaryOp, Result, Type, UnaryOp, refuse};

use crate::tree::Ex;

/// An expression with its type in the graph.
#[derive(Clone, Debug)]
pub struct Value {
    pub ex: Ex,
    pub ty: Type,
    /// Whether an `int32` is held in 64 bits.
    pub wide: bool,
}

/// The type of what the user's own C++ returns, which only the C++ compiler knows.
pub fn unknown() -> Type {
    Type::Opaque("auto".into())
}

/// Whether C++ converts it to any other such type by itself.
fn is_plain(ty: &Type) -> bool {
    ty.is_integer() || matches!(ty, Type::Float32 | Type::Float64)
}

fn lane(ty: &Type) -> &Type {
    if let Type::Vector(lane, _) = ty { lane } else { ty }
}

impl Value {
    pub fn new(ex: Ex, ty: Type) -> Value {
        Value { ex, ty, wide: false }
    }

    /// A literal has the narrowest of C's types that holds it, as in DaCe.
    pub fn integer(value: i128) -> Value {
        let literal = |suffix: &str, ty| Value::new(Ex::text(format!("{value}{suffix}")), ty);
        match (i32::try_from(value), i64::try_from(value)) {
            (Ok(small), _) if small != i32::MIN => Value::new(Ex::Int(small.into()), Type::Int32),
            _ if u32::try_from(value).is_ok() => literal("U", Type::UInt32),
            (_, Ok(large)) => Value::new(Ex::Int(large), Type::Int64),
            _ if value > 0 => literal("ULL", Type::UInt64),
            _ => Value::real(value as f64),
        }
    }

    pub fn real(value: f64) -> Value {
        let text = match value {
            f64::INFINITY => "__builtin_huge_val()".to_owned(),
            f64::NEG_INFINITY => "-__builtin_huge_val()".to_owned(),
            _ if value.is_nan() => "__builtin_nan(\"\")".to_owned(),
            _ => format!("{value:?}"),
        };
        Value::new(Ex::text(text), Type::Float64)
    }

    /// The result of index arithmetic, as a value of the integer type `ty`.
    pub fn from_index(ex: Ex, ty: Type) -> Value {
        match (&ex, &ty) {
            (Ex::Int(literal), _) => Value::integer((*literal).into()).cast(&ty),
            (_, Type::Int32) => Value { ex, ty, wide: true },
            _ => Value::new(ex, Type::Int64).cast(&ty),
        }
    }

    /// The expression, with exactly the C++ type that `ty` names.
    pub fn exact(self) -> Ex {
        if self.wide { self.ex.cast(self.ty) } else { self.ex }
    }

    /// The expression as a 64-bit integer, or a bare literal.
    pub fn index(self) -> Ex {
        match &self.ex {
            Ex::Int(_) => self.ex,
            Ex::Cast(Type::Int64 | Type::Int32, literal)
                if literal.as_int().is_some_and(|value| i32::try_from(value).is_ok()) =>
            {
                (**literal).clone()
            }
            _ if self.wide || self.ty == Type::Int64 => self.ex,
            _ => self.ex.cast(Type::Int64),
        }
    }

    /// An explicit conversion.
    #[must_use]
    pub fn cast(self, ty: &Type) -> Value {
        if self.ty == *ty || *ty == unknown() {
            self
        } else if self.wide && ty.is_integer() {
            Value::new(if *ty == Type::Int64 { self.ex } else { self.ex.cast(ty.clone()) }, ty.clone())
        } else {
            Value::new(self.exact().cast(ty.clone()), ty.clone())
        }
    }

    /// The expression to assign to something of type `ty`.
    pub fn assigned_to(self, ty: &Type) -> Ex {
        if self.ty.is_integer() && ty.is_integer() {
            self.ex
        } else if (is_plain(&self.ty) && is_plain(ty))
            || matches!(self.ty, Type::Opaque(_))
            || matches!(ty, Type::Opaque(_))
        {
            self.exact()
        } else {
            self.cast(ty).ex
        }
    }

    /// The expression to assign to `variable`, which may be wider than its type says.
    pub fn stored_in(self, variable: &Value) -> Ex {
        let fits = self.ty.common(&Type::Int32) == Type::Int32 || self.ty == Type::Int64;
        if variable.wide && !fits { self.cast(&variable.ty).ex } else { self.assigned_to(&variable.ty) }
    }

    /// The expression as a condition.
    pub fn truth(self) -> Ex {
        if self.ty.is_complex() { Ex::binary("!=", self.ex, Ex::Int(0)) } else { self.ex }
    }

    pub fn unary(self, op: UnaryOp) -> Result<Value> {
        let ty = self.ty.arithmetic(&self.ty);
        Ok(match op {
            UnaryOp::Not => Value::new(Ex::unary("!", self.truth()), Type::Bool),
            UnaryOp::Invert if self.ty == Type::Bool => Value::new(Ex::unary("!", self.ex), Type::Bool),
            UnaryOp::Invert if lane(&ty).is_float() || lane(&ty).is_complex() => {
                refuse!("`~` needs an integer, not {ty}")
            }
            UnaryOp::Invert => Value { ex: Ex::unary("~", self.ex), ty, wide: self.wide },
            UnaryOp::Negate => Value { ex: Ex::unary("-", self.ex), ty, wide: self.wide },
        })
    }

    /// Both operands, and whether they are left in 64 bits, which gives the same result between signed integers.
    fn operands(self, other: Value) -> (Ex, Ex, bool) {
        let signed = |value: &Value| value.ty.is_signed() || value.ty == Type::Bool;
        if (self.wide || other.wide) && signed(&self) && signed(&other) {
            (self.ex, other.ex, true)
        } else {
            (self.exact(), other.exact(), false)
        }
    }

    /// Applies a C++ operator or function under the usual arithmetic conversions.
    pub fn arithmetic(self, other: Value, apply: impl FnOnce(Ex, Ex) -> Ex) -> Value {
        let ty = self.ty.arithmetic(&other.ty);
        let (left, right, wide) = self.operands(other);
        Value { ex: apply(left, right), wide: wide && ty == Type::Int32, ty }
    }

    /// Every operator but `**`.
    pub fn binary(self, op: BinaryOp, other: Value) -> Result<Value> {
        let common = self.ty.common(&other.ty);
        let whole = !lane(&common).is_float() && !lane(&common).is_complex();
        let infix = |text| move |left, right| Ex::binary(text, left, right);
        let call = |name: &'static str| move |left, right| Ex::call(name, [left, right]);
        let compared = |text, left: Value, right| {
            let (left, right, _) = left.operands(right);
            Value::new(Ex::binary(text, left, right), Type::Bool)
        };
        if matches!(common, Type::Void | Type::Struct(_) | Type::Callback(_))
            && !matches!(op, BinaryOp::Eq | BinaryOp::Ne)
        {
            refuse!("an operator is applied to {} and {}", self.ty, other.ty; help: "apply it to numbers");
        }
        Ok(match op {
            BinaryOp::And => Value::new(Ex::binary("&&", self.truth(), other.truth()), Type::Bool),
            BinaryOp::Or => Value::new(Ex::binary("||", self.truth(), other.truth()), Type::Bool),
            BinaryOp::Eq => compared("==", self, other),
            BinaryOp::Ne => compared("!=", self, other),
            BinaryOp::Lt => compared("<", self, other),
            BinaryOp::Le => compared("<=", self, other),
            BinaryOp::Gt => compared(">", self, other),
            BinaryOp::Ge => compared(">=", self, other),
            BinaryOp::Add => self.arithmetic(other, infix("+")),
            BinaryOp::Sub => self.arithmetic(other, infix("-")),
            BinaryOp::Mul => self.arithmetic(other, infix("*")),
            BinaryOp::Div => self.arithmetic(other, infix("/")),
            BinaryOp::Mod if common.is_integer() => self.arithmetic(other, infix("%")),
            BinaryOp::Mod => self.arithmetic(other, call("fp::c_mod")),
            BinaryOp::FloorDiv => self.arithmetic(other, call("fp::floor_div")),
            BinaryOp::Pow => self.arithmetic(other, call("fp::pow")),
            _ if !whole => {
                refuse!("a bit operator is applied to {} and {}", self.ty, other.ty; help: "cast to an integer first")
            }
            BinaryOp::BitAnd => self.arithmetic(other, infix("&")),
            BinaryOp::BitOr => self.arithmetic(other, infix("|")),
            BinaryOp::BitXor => self.arithmetic(other, infix("^")),
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight => {
                let (ty, text) = (self.ty.arithmetic(&self.ty), if op == BinaryOp::ShiftLeft { "<<" } else { ">>" });
                Value::new(Ex::binary(text, self.exact(), other.ex), ty)
            }
        })
    }

    pub fn select(condition: Value, then: Value, otherwise: Value) -> Value {
        if then.ty.is_signed() && otherwise.ty.is_signed() {
            return then.arithmetic(otherwise, |then, otherwise| Ex::select(condition.truth(), then, otherwise));
        }
        let ty = then.ty.common(&otherwise.ty);
        Value::new(Ex::select(condition.truth(), then.cast(&ty).exact(), otherwise.cast(&ty).exact()), ty)
    }
}
