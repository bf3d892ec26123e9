//! Expressions, for indices and for tasklets, and their Python text.

use std::fmt;

use super::number::Number;

/// A symbol's name.
pub type Symbol = char;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Int(i64),
    Symbol(Symbol),
    /// The value of the tasklet's input with this number.
    Input(usize),
    Binary(Operator, Box<[Expr; 2]>),
    Cast(Number, Box<Expr>),
    /// A condition, and two values of one type.
    Select(Box<[Expr; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    FloorDiv,
    /// With the sign of the dividend.
    Remainder,
    /// With the sign of the divisor.
    Modulo,
    Min,
    Max,
    BitXor,
    Less,
    Equal,
    NotEqual,
}

impl Expr {
    pub fn with(self, operator: Operator, other: impl Into<Expr>) -> Expr {
        match (operator, self, other.into()) {
            (Operator::Add | Operator::Sub, same, Expr::Int(0))
            | (Operator::Add, Expr::Int(0), same)
            | (Operator::Mul, same, Expr::Int(1))
            | (Operator::Mul, Expr::Int(1), same) => same,
            (_, left, right) => Expr::Binary(operator, Box::new([left, right])),
        }
    }

    pub fn plus(&self, other: impl Into<Expr>) -> Expr {
        self.clone().with(Operator::Add, other)
    }

    pub fn minus(&self, other: impl Into<Expr>) -> Expr {
        self.clone().with(Operator::Sub, other)
    }

    pub fn times(&self, other: impl Into<Expr>) -> Expr {
        self.clone().with(Operator::Mul, other)
    }

    pub fn cast(self, ty: Number) -> Expr {
        Expr::Cast(ty, Box::new(self))
    }

    pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::Select(Box::new([condition, then, otherwise]))
    }

    pub fn operands(&self) -> &[Expr] {
        match self {
            Expr::Binary(_, operands) => &**operands,
            Expr::Cast(_, operand) => std::slice::from_ref(operand),
            Expr::Select(operands) => &**operands,
            _ => &[],
        }
    }

    /// Whether it, or a part of it, passes `test`.
    pub fn has(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().iter().any(|operand| operand.has(test))
    }

    pub fn has_symbol(&self, test: impl Fn(Symbol) -> bool) -> bool {
        self.has(&|part| matches!(part, Expr::Symbol(name) if test(*name)))
    }

    pub fn renamed(&self, rename: &impl Fn(Symbol) -> Symbol) -> Expr {
        match self {
            Expr::Int(_) | Expr::Input(_) => self.clone(),
            Expr::Symbol(name) => Expr::Symbol(rename(*name)),
            Expr::Binary(operator, parts) => {
                Expr::Binary(*operator, Box::new(parts.clone().map(|x| x.renamed(rename))))
            }
            Expr::Cast(ty, operand) => operand.renamed(rename).cast(*ty),
            Expr::Select(parts) => Expr::Select(Box::new(parts.clone().map(|x| x.renamed(rename)))),
        }
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Expr {
        Expr::Int(value)
    }
}

impl From<Symbol> for Expr {
    fn from(name: Symbol) -> Expr {
        Expr::Symbol(name)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        expr.clone()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Int(value) => write!(out, "{value}"),
            Expr::Symbol(name) => write!(out, "{name}"),
            Expr::Input(number) => write!(out, "x{number}"),
            Expr::Cast(Number::Bool, operand) => write!(out, "dace.bool_({operand})"),
            Expr::Cast(ty, operand) => write!(out, "dace.{ty}({operand})"),
            Expr::Select(parts) => write!(out, "({} if {} else {})", parts[1], parts[0], parts[2]),
            Expr::Binary(operator, operands) => {
                let [left, right] = &**operands;
                let sign = match operator {
                    Operator::Modulo => return write!(out, "PyMod({left}, {right})"),
                    Operator::Min => return write!(out, "min({left}, {right})"),
                    Operator::Max => return write!(out, "max({left}, {right})"),
                    Operator::Add => "+",
                    Operator::Sub => "-",
                    Operator::Mul => "*",
                    Operator::FloorDiv => "//",
                    Operator::Remainder => "%",
                    Operator::BitXor => "^",
                    Operator::Less => "<",
                    Operator::Equal => "==",
                    Operator::NotEqual => "!=",
                };
                write!(out, "({left} {sign} {right})")
            }
        }
    }
}
