//! Expressions, and the ways to walk and rewrite them.

use std::sync::Arc;

use super::Poly;
use crate::Name;

/// An expression. Cloning is cheap: operands are shared.
///
/// It is displayed as Python. Equality is that of the trees; [`Poly`] tells whether two are equal in value.
///
/// ```
/// use flowprobe_ir::{BinaryOp, Expr, parse_expression};
///
/// let last = Expr::binary(BinaryOp::Sub, Expr::name("N"), 1.into());
/// assert_eq!(last, parse_expression("N - 1")?);
/// assert_eq!(last.evaluate(&|_| Some(8)), Some(7));
/// assert_eq!(last.substitute(&|_| parse_expression("2 * M").ok()).to_string(), "2 * M - 1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// An integer literal, wide enough for both `int64` and `uint64`.
    Int(i128),
    /// A real literal. An integer beyond 64 bits is read as one too.
    Float(f64),
    /// A number times the imaginary unit.
    Imaginary(f64),
    /// `True` or `False`.
    Bool(bool),
    /// A string literal, with its escapes resolved.
    Str(Name),
    /// Python's `None`.
    None,
    /// A symbol, a connector, a container, a local variable or a module.
    Name(Name),
    /// An operator and its operand.
    Unary(UnaryOp, Arc<Expr>),
    /// An operator with its left and right operand. Chains such as `a < b < c` are written out.
    Binary(BinaryOp, Arc<[Expr; 2]>),
    /// Condition, value if true, value if false.
    Select(Arc<[Expr; 3]>),
    /// A function, or a conversion such as `dace.float32(x)`.
    Call(Arc<Call>),
    /// The subscripted value and its indices.
    Index(Arc<Expr>, Arc<[Expr]>),
    /// A member, or a name in a module (`math.pi`).
    Field(Arc<Expr>, Name),
    /// A tuple or a list.
    Tuple(Arc<[Expr]>),
}

/// A call of a function known by its dotted name.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// As it is written, such as `math.sin` or `Min`.
    pub function: Name,
    /// Those given by position.
    pub arguments: Vec<Expr>,
    /// Those given by name, in the order written.
    pub keywords: Vec<(Name, Expr)>,
}

/// An operator before one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    /// `-a`
    Negate,
    /// `not a`
    Not,
    /// `~a`, which flips every bit.
    Invert,
}

/// An operator between two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// Exact in sizes and ranges; C's division in tasklets and on edges.
    Div,
    /// `a // b`, which rounds towards minus infinity.
    FloorDiv,
    /// C's remainder, with the sign of the dividend.
    Mod,
    /// `a ** b`
    Pow,
    /// `a << b`
    ShiftLeft,
    /// `a >> b`
    ShiftRight,
    /// `a & b`
    BitAnd,
    /// `a | b`
    BitOr,
    /// `a ^ b`
    BitXor,
    /// `a and b`
    And,
    /// `a or b`
    Or,
    /// `a == b`, and also `a is b`.
    Eq,
    /// `a != b`, and also `a is not b`.
    Ne,
    /// `a < b`
    Lt,
    /// `a <= b`
    Le,
    /// `a > b`
    Gt,
    /// `a >= b`
    Ge,
}

/// A write-conflict resolution: the new content as a function of the old content and the written value.
#[derive(Clone, Debug, PartialEq)]
pub struct Lambda {
    /// The names of the old content and of the written value.
    pub parameters: [Name; 2],
    /// The new content.
    pub body: Expr,
}

impl Expr {
    /// A read of `name`.
    pub fn name(name: impl Into<Name>) -> Expr {
        Expr::Name(name.into())
    }

    /// `left op right`, as it stands: nothing is simplified.
    pub fn binary(op: BinaryOp, left: Expr, right: Expr) -> Expr {
        Expr::Binary(op, Arc::new([left, right]))
    }

    /// A call without keyword arguments.
    pub fn call(function: impl Into<Name>, arguments: Vec<Expr>) -> Expr {
        Expr::Call(Arc::new(Call { function: function.into(), arguments, keywords: Vec::new() }))
    }

    /// The value of an integer literal.
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Expr::Int(value) => i64::try_from(*value).ok(),
            _ => None,
        }
    }

    /// `a.b.c` as one name.
    pub fn dotted(&self) -> Option<Name> {
        match self {
            Expr::Name(name) => Some(name.clone()),
            Expr::Field(base, field) => Some(smol_str::format_smolstr!("{}.{field}", base.dotted()?)),
            _ => None,
        }
    }

    /// Calls `visit` on each direct operand.
    pub fn for_each_operand<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        match self {
            Expr::Unary(_, operand) | Expr::Field(operand, _) => visit(operand),
            Expr::Binary(_, operands) => operands.iter().for_each(visit),
            Expr::Select(operands) => operands.iter().for_each(visit),
            Expr::Tuple(items) => items.iter().for_each(visit),
            Expr::Call(call) => {
                call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)).for_each(visit)
            }
            Expr::Index(base, indices) => std::iter::once(&**base).chain(indices.iter()).for_each(visit),
            _ => {}
        }
    }

    /// Calls `visit` on this expression and on all below it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.for_each_operand(&mut |operand| operand.walk(visit));
    }

    /// Calls `visit` on every name that is read as a value.
    pub fn for_each_name<'a>(&'a self, visit: &mut dyn FnMut(&'a Name)) {
        match self {
            Expr::Name(name) => visit(name),
            _ => self.for_each_operand(&mut |operand| operand.for_each_name(visit)),
        }
    }

    /// Whether any name that is read satisfies `test`.
    pub fn mentions(&self, test: impl Fn(&Name) -> bool) -> bool {
        let mut found = false;
        self.for_each_name(&mut |name| found |= test(name));
        found
    }

    /// Replaces names, all at once.
    #[must_use]
    pub fn substitute(&self, value_of: &dyn Fn(&Name) -> Option<Expr>) -> Expr {
        let each = |operand: &Expr| operand.substitute(value_of);
        match self {
            Expr::Name(name) => value_of(name).unwrap_or_else(|| self.clone()),
            Expr::Unary(op, operand) => Expr::Unary(*op, Arc::new(each(operand))),
            Expr::Binary(op, operands) => Expr::Binary(*op, Arc::new(operands.each_ref().map(each))),
            Expr::Select(operands) => Expr::Select(Arc::new(operands.each_ref().map(each))),
            Expr::Tuple(items) => Expr::Tuple(items.iter().map(each).collect()),
            Expr::Field(base, field) => Expr::Field(Arc::new(each(base)), field.clone()),
            Expr::Index(base, indices) => Expr::Index(Arc::new(each(base)), indices.iter().map(each).collect()),
            Expr::Call(call) => Expr::Call(Arc::new(Call {
                function: call.function.clone(),
                arguments: call.arguments.iter().map(each).collect(),
                keywords: call.keywords.iter().map(|(name, value)| (name.clone(), each(value))).collect(),
            })),
            _ => self.clone(),
        }
    }

    /// The integer that a size or an index comes to, if `value_of` knows all its symbols.
    pub fn evaluate(&self, value_of: &dyn Fn(&str) -> Option<i64>) -> Option<i64> {
        Poly::of(&self.substitute(&|name| value_of(name).map(Expr::from))).truncated()
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Expr::Int(value.into())
    }
}
