//! Expressions, and the ways to walk and rewrite them.

use std::sync::Arc;

use super::Poly;
use crate::Name;

/// An expression. Cloning is cheap: operands are shared.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Int(i128),
    Float(f64),
    /// A number times the imaginary unit.
    Imaginary(f64),
    Bool(bool),
    Str(Name),
    None,
    Name(Name),
    Unary(UnaryOp, Arc<Expr>),
    Binary(BinaryOp, Arc<[Expr; 2]>),
    /// Condition, value if true, value if false.
    Select(Arc<[Expr; 3]>),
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
    pub function: Name,
    pub arguments: Vec<Expr>,
    pub keywords: Vec<(Name, Expr)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
    Invert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Exact in sizes and ranges; C's division in tasklets and on edges.
    Div,
    FloorDiv,
    /// C's remainder, with the sign of the dividend.
    Mod,
    Pow,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// A write-conflict resolution: the new content as a function of the old content and the written value.
#[derive(Clone, Debug, PartialEq)]
pub struct Lambda {
    pub parameters: [Name; 2],
    pub body: Expr,
}

impl Expr {
    pub fn name(name: impl Into<Name>) -> Expr {
        Expr::Name(name.into())
    }

    pub fn binary(op: BinaryOp, left: Expr, right: Expr) -> Expr {
        Expr::Binary(op, Arc::new([left, right]))
    }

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
