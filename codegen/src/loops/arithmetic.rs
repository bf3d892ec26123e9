//! The arithmetic of sizes and indices: in 64 bits, and folded where that is plain.

use flowprobe_ir::Type;

use super::{Binary, Expr, Op, Unary};

impl Expr {
    /// `left op right` in 64 bits, as it is written.
    pub fn wide(op: Binary, left: Expr, right: Expr) -> Expr {
        Expr::apply(Op::Binary(op), Type::Int64, [left, right])
    }

    /// This number as a 64-bit integer, or as a bare literal.
    #[must_use]
    pub fn index(self) -> Expr {
        match (&self, self.parts()) {
            (Expr::Int(_), _) => self,
            (_, Some((Op::Cast, [Expr::Int(value)]))) if self.holds(*value) => Expr::Int(*value),
            _ => self.cast(&Type::Int64),
        }
    }

    /// Whether its type has room for `value`.
    fn holds(&self, value: i64) -> bool {
        match self.ty() {
            Type::Int64 => true,
            Type::Int32 => i32::try_from(value).is_ok(),
            Type::UInt32 | Type::UInt64 => u32::try_from(value).is_ok(),
            _ => false,
        }
    }

    #[must_use]
    pub fn floor_div(self, divisor: Expr) -> Expr {
        match (&self, &divisor) {
            (_, Expr::Int(1)) => self,
            (Expr::Int(a), Expr::Int(b @ 1..)) => Expr::Int(a.div_euclid(*b)),
            _ => Expr::wide(Binary::FloorDiv, self, divisor),
        }
    }

    #[must_use]
    pub fn ceil_div(self, divisor: Expr) -> Expr {
        match divisor {
            Expr::Int(positive @ 1..) => (self + Expr::Int(positive - 1)).floor_div(divisor),
            _ => Expr::wide(Binary::CeilDiv, self, divisor),
        }
    }

    #[must_use]
    pub fn min(self, other: Expr) -> Expr {
        self.extreme(Binary::Min, other, i64::min)
    }

    #[must_use]
    pub fn max(self, other: Expr) -> Expr {
        self.extreme(Binary::Max, other, i64::max)
    }

    fn extreme(self, op: Binary, other: Expr, pick: fn(i64, i64) -> i64) -> Expr {
        match (&self, &other) {
            (Expr::Int(a), Expr::Int(b)) => Expr::Int(pick(*a, *b)),
            _ if self == other => self,
            _ => Expr::wide(op, self, other),
        }
    }

    #[must_use]
    pub fn at_least_zero(self) -> Expr {
        self.max(Expr::Int(0))
    }

    /// The product of the factors.
    pub fn product(factors: impl IntoIterator<Item = Expr>) -> Expr {
        factors.into_iter().fold(Expr::Int(1), |product, factor| product * factor)
    }

    /// The part without a constant term, if there is one, and that term.
    fn split(self) -> (Option<Expr>, i64) {
        match (&self, self.as_binary().filter(|_| *self.ty() == Type::Int64)) {
            (Expr::Int(value), _) => (None, *value),
            (_, Some((Binary::Add, rest, Expr::Int(value)))) => (Some(rest.clone().index()), *value),
            (_, Some((Binary::Sub, rest, Expr::Int(value)))) => (Some(rest.clone().index()), value.wrapping_neg()),
            _ => (Some(self.index()), 0),
        }
    }

    fn joined(rest: Option<Expr>, constant: i64) -> Expr {
        match (rest, constant) {
            (None, _) => Expr::Int(constant),
            (Some(rest), 0) => rest,
            (Some(rest), ..0) => Expr::wide(Binary::Sub, rest, Expr::Int(constant.wrapping_neg())),
            (Some(rest), _) => Expr::wide(Binary::Add, rest, Expr::Int(constant)),
        }
    }

    fn negated(&self) -> Option<Expr> {
        match self.parts() {
            Some((Op::Unary(Unary::Negate), [operand])) if *self.ty() == Type::Int64 => Some(operand.clone().index()),
            _ => None,
        }
    }
}

impl std::ops::Add for Expr {
    type Output = Expr;

    fn add(self, other: Expr) -> Expr {
        let ((left, a), (right, b)) = (self.split(), other.split());
        let rest = match (left, right) {
            (Some(left), Some(right)) => Some(match (left.negated(), right.negated()) {
                (_, Some(right)) => Expr::wide(Binary::Sub, left, right),
                (Some(left), _) => Expr::wide(Binary::Sub, right, left),
                _ => Expr::wide(Binary::Add, left, right),
            }),
            (left, right) => left.or(right),
        };
        Expr::joined(rest, a.wrapping_add(b))
    }
}

impl std::ops::Sub for Expr {
    type Output = Expr;

    fn sub(self, other: Expr) -> Expr {
        let ((left, a), (right, b)) = (self.split(), other.split());
        let rest = match (left, right) {
            (left, right) if left == right => None,
            (Some(left), Some(right)) => Some(Expr::wide(Binary::Sub, left, right)),
            (left, right) => left.or(right.map(|right| -right)),
        };
        Expr::joined(rest, a.wrapping_sub(b))
    }
}

impl std::ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        match self {
            Expr::Int(value) => Expr::Int(value.wrapping_neg()),
            _ => self.negated().unwrap_or_else(|| Expr::apply(Op::Unary(Unary::Negate), Type::Int64, [self])),
        }
    }
}

impl std::ops::Mul for Expr {
    type Output = Expr;

    fn mul(self, other: Expr) -> Expr {
        match (self, other) {
            (Expr::Int(a), Expr::Int(b)) => Expr::Int(a.wrapping_mul(b)),
            (Expr::Int(0), _) | (_, Expr::Int(0)) => Expr::Int(0),
            (Expr::Int(1), other) | (other, Expr::Int(1)) => other.index(),
            (Expr::Int(-1), other) | (other, Expr::Int(-1)) => -other,
            (left, right) => Expr::wide(Binary::Mul, left, right),
        }
    }
}

impl std::ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        Expr::unary(Unary::Not, self)
    }
}
