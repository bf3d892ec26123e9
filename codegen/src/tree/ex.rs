//! Expressions of the generated code. The constructors fold what would only clutter it.

use std::sync::Arc;

use flowprobe_ir::{Name, Type};

use super::VarId;

/// A C++ expression over the program's variables. Cloning is cheap.
///
/// ```
/// use flowprobe_codegen::tree::{Ex, Vars};
/// use flowprobe_ir::Type;
///
/// let mut vars = Vars::default();
/// let (a, i) = (vars.add("a", Type::Float64.pointer()), vars.add("i", Type::Int64));
/// let element = Ex::from(a).shifted(Ex::Int(2)).at(Ex::from(i) - Ex::Int(1));
/// assert_eq!(vars.show(&element).to_string(), "a[i + 1]");
/// assert_eq!(element.base(), Some(a));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ex {
    /// An integer literal without a suffix, which the constructors can fold.
    Int(i64),
    /// A literal, or a name that needs no variable of ours. It binds as tightly as a name does.
    Text(Name),
    /// Printed under the name that the naming pass gives it.
    Var(VarId),
    /// One of `-`, `!`, `~`, `&`.
    Unary(&'static str, Arc<Ex>),
    /// An infix operator of C++ and its operands. The printer adds the brackets.
    Binary(&'static str, Arc<[Ex; 2]>),
    /// `condition ? then : otherwise`, in that order.
    Select(Arc<[Ex; 3]>),
    /// A function, by its qualified name, and its arguments.
    Call(Name, Arc<[Ex]>),
    /// The first is the function, and the rest are its arguments.
    Invoke(Arc<[Ex]>),
    /// A pointer and an offset in elements.
    Index(Arc<[Ex; 2]>),
    /// A member of a struct. That of `pointer[0]` is printed with `->`.
    Field(Arc<Ex>, Name),
    /// A C-style conversion, which may also reinterpret a pointer.
    Cast(Type, Arc<Ex>),
    /// `Type{...}`.
    Construct(Type, Arc<[Ex]>),
}

impl Ex {
    /// C++ that is printed as it is, and never gets brackets.
    pub fn text(text: impl Into<Name>) -> Ex {
        Ex::Text(text.into())
    }

    /// A C string literal.
    pub fn string(text: &str) -> Ex {
        Ex::text(crate::names::string_literal(text))
    }

    /// `function(arguments...)`. The name may hold template arguments.
    pub fn call(function: impl Into<Name>, arguments: impl IntoIterator<Item = Ex>) -> Ex {
        Ex::Call(function.into(), arguments.into_iter().collect())
    }

    /// `{a, b, ...}`, for a parameter that takes such a list.
    pub fn braces(items: impl IntoIterator<Item = Ex>) -> Ex {
        Ex::Construct(Type::Opaque(Name::default()), items.into_iter().collect())
    }

    /// `left op right` as written: unlike `+`, `-` and `*` on `Ex`, it folds and reorders nothing.
    pub fn binary(op: &'static str, left: Ex, right: Ex) -> Ex {
        Ex::Binary(op, Arc::new([left, right]))
    }

    /// `op operand`, for one of the operators of [`Ex::Unary`].
    pub fn unary(op: &'static str, operand: Ex) -> Ex {
        Ex::Unary(op, Arc::new(operand))
    }

    /// `condition ? then : otherwise`, which evaluates only one side.
    pub fn select(condition: Ex, then: Ex, otherwise: Ex) -> Ex {
        Ex::Select(Arc::new([condition, then, otherwise]))
    }

    /// `self.name(arguments...)`.
    #[must_use]
    pub fn method(self, name: &str, arguments: impl IntoIterator<Item = Ex>) -> Ex {
        Ex::Invoke(std::iter::once(self.field(name)).chain(arguments).collect())
    }

    /// `self.name`.
    #[must_use]
    pub fn field(self, name: impl Into<Name>) -> Ex {
        Ex::Field(Arc::new(self), name.into())
    }

    /// `(ty)self`, even if that is its type already.
    #[must_use]
    pub fn cast(self, ty: Type) -> Ex {
        Ex::Cast(ty, Arc::new(self))
    }

    /// The element `offset` places after this pointer.
    #[must_use]
    pub fn at(self, offset: Ex) -> Ex {
        match &self {
            Ex::Unary("&", place) => match &**place {
                Ex::Index(parts) => parts[0].clone().at(parts[1].clone() + offset),
                _ if offset == Ex::Int(0) => (**place).clone(),
                _ => Ex::Index(Arc::new([self, offset])),
            },
            _ => Ex::Index(Arc::new([self, offset])),
        }
    }

    /// The address of this variable, element or member.
    #[must_use]
    pub fn address(self) -> Ex {
        match &self {
            Ex::Index(parts) if parts[1] == Ex::Int(0) => parts[0].clone(),
            _ => Ex::unary("&", self),
        }
    }

    /// This pointer, moved by `offset` elements.
    #[must_use]
    pub fn shifted(self, offset: Ex) -> Ex {
        self.at(offset).address()
    }

    /// The integer quotient, rounded down.
    #[must_use]
    pub fn floor_div(self, divisor: Ex) -> Ex {
        match (&self, &divisor) {
            (_, Ex::Int(1)) => self,
            (Ex::Int(a), Ex::Int(b @ 1..)) => Ex::Int(a.div_euclid(*b)),
            _ => Ex::call("fp::floor_div", [self, divisor]),
        }
    }

    /// This integer, or zero if it is negative.
    #[must_use]
    pub fn at_least_zero(self) -> Ex {
        match self {
            Ex::Int(value) => Ex::Int(value.max(0)),
            _ => Ex::call("fp::max", [self, Ex::Int(0)]),
        }
    }

    /// The value of a literal. Nothing is evaluated, so `1 + 1` from [`Ex::binary`] has none.
    pub fn as_int(&self) -> Option<i64> {
        if let Ex::Int(value) = self { Some(*value) } else { None }
    }

    /// The expressions directly below this one, in the order in which they are printed.
    pub fn operands(&self) -> &[Ex] {
        match self {
            Ex::Int(_) | Ex::Text(_) | Ex::Var(_) => &[],
            Ex::Unary(_, operand) | Ex::Field(operand, _) | Ex::Cast(_, operand) => std::slice::from_ref(operand),
            Ex::Binary(_, operands) | Ex::Index(operands) => &**operands,
            Ex::Select(operands) => &**operands,
            Ex::Call(_, operands) | Ex::Invoke(operands) | Ex::Construct(_, operands) => operands,
        }
    }

    /// Calls `visit` on this expression and on all below it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Ex)) {
        visit(self);
        self.operands().iter().for_each(|operand| operand.walk(visit));
    }

    /// Whether any variable in it satisfies `test`.
    pub fn mentions(&self, test: &dyn Fn(VarId) -> bool) -> bool {
        match self {
            Ex::Var(var) => test(*var),
            _ => self.operands().iter().any(|operand| operand.mentions(test)),
        }
    }

    /// The variable that this pointer or element is reached from.
    pub fn base(&self) -> Option<VarId> {
        match self {
            Ex::Var(var) => Some(*var),
            Ex::Unary("&", _) | Ex::Index(_) | Ex::Field(..) | Ex::Cast(..) => self.operands()[0].base(),
            _ => None,
        }
    }

    /// Replaces the outermost parts for which `replacement` has an answer.
    #[must_use]
    pub fn rewrite(&self, replacement: &mut dyn FnMut(&Ex) -> Option<Ex>) -> Ex {
        if let Some(new) = replacement(self) {
            return new;
        }
        let mut each = |operand: &Ex| operand.rewrite(replacement);
        match self {
            Ex::Int(_) | Ex::Text(_) | Ex::Var(_) => self.clone(),
            Ex::Unary(op, operand) => Ex::unary(op, each(operand)),
            Ex::Field(operand, name) => each(operand).field(name.clone()),
            Ex::Cast(ty, operand) => each(operand).cast(ty.clone()),
            Ex::Binary(op, operands) => Ex::Binary(op, Arc::new(operands.each_ref().map(each))),
            Ex::Index(operands) => each(&operands[0]).at(each(&operands[1])),
            Ex::Select(operands) => Ex::Select(Arc::new(operands.each_ref().map(each))),
            Ex::Call(name, operands) => Ex::Call(name.clone(), operands.iter().map(each).collect()),
            Ex::Invoke(operands) => Ex::Invoke(operands.iter().map(each).collect()),
            Ex::Construct(ty, operands) => Ex::Construct(ty.clone(), operands.iter().map(each).collect()),
        }
    }

    /// Splits an integer into a part without a constant term, if there is one, and that term.
    fn split(self) -> (Option<Ex>, i64) {
        match &self {
            Ex::Int(value) => (None, *value),
            Ex::Binary(op @ ("+" | "-"), parts) => match parts[1] {
                Ex::Int(value) => (Some(parts[0].clone()), if *op == "+" { value } else { value.wrapping_neg() }),
                _ => (Some(self), 0),
            },
            _ => (Some(self), 0),
        }
    }

    fn joined(rest: Option<Ex>, constant: i64) -> Ex {
        match (rest, constant) {
            (None, _) => Ex::Int(constant),
            (Some(rest), 0) => rest,
            (Some(rest), ..0) => Ex::binary("-", rest, Ex::Int(constant.wrapping_neg())),
            (Some(rest), _) => Ex::binary("+", rest, Ex::Int(constant)),
        }
    }
}

impl From<VarId> for Ex {
    fn from(var: VarId) -> Ex {
        Ex::Var(var)
    }
}

/// For **integers** only: it reorders terms. Floating point goes through [`Ex::binary`].
impl std::ops::Add for Ex {
    type Output = Ex;

    fn add(self, other: Ex) -> Ex {
        let ((left, a), (right, b)) = (self.split(), other.split());
        let rest = match (left, right) {
            (Some(left), Some(Ex::Unary("-", right))) => Some(Ex::binary("-", left, (*right).clone())),
            (Some(Ex::Unary("-", left)), Some(right)) => Some(Ex::binary("-", right, (*left).clone())),
            (Some(left), Some(right)) => Some(Ex::binary("+", left, right)),
            (left, right) => left.or(right),
        };
        Ex::joined(rest, a.wrapping_add(b))
    }
}

/// For integers only.
impl std::ops::Sub for Ex {
    type Output = Ex;

    fn sub(self, other: Ex) -> Ex {
        let ((left, a), (right, b)) = (self.split(), other.split());
        let rest = match (left, right) {
            (left, right) if left == right => None,
            (Some(left), Some(right)) => Some(Ex::binary("-", left, right)),
            (left, right) => left.or(right.map(|right| Ex::unary("-", right))),
        };
        Ex::joined(rest, a.wrapping_sub(b))
    }
}

/// For integers only.
impl std::ops::Mul for Ex {
    type Output = Ex;

    fn mul(self, other: Ex) -> Ex {
        match (self, other) {
            (Ex::Int(a), Ex::Int(b)) => Ex::Int(a.wrapping_mul(b)),
            (Ex::Int(0), _) | (_, Ex::Int(0)) => Ex::Int(0),
            (Ex::Int(1), other) | (other, Ex::Int(1)) => other,
            (Ex::Int(-1), other) | (other, Ex::Int(-1)) => Ex::unary("-", other),
            (left, right) => Ex::binary("*", left, right),
        }
    }
}
