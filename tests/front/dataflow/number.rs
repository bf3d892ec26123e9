//! The types of elements, and the ways to resolve a write.
//!
//! Every value is a whole number, in floats too, so that results are exact in any order.

use std::fmt;
use std::ops::RangeInclusive;

/// Why a program has no single meaning.
pub type Undefined = &'static str;

/// A type with its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Bool,
    Signed(u32),
    Unsigned(u32),
    Float(u32),
}

use Number::{Bool, Float, Signed, Unsigned};

impl Number {
    pub const ALL: [Number; 11] = [
        Bool,
        Signed(8),
        Signed(16),
        Signed(32),
        Signed(64),
        Unsigned(8),
        Unsigned(16),
        Unsigned(32),
        Unsigned(64),
        Float(32),
        Float(64),
    ];

    pub fn is_integer(self) -> bool {
        matches!(self, Signed(_) | Unsigned(_))
    }

    /// The whole numbers that it holds without a gap.
    pub fn range(self) -> RangeInclusive<i128> {
        match self {
            Bool => 0..=1,
            Signed(bits) => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            Unsigned(bits) => 0..=(1 << bits) - 1,
            Float(32) => -(1 << 24)..=1 << 24,
            Float(_) => -(1 << 53)..=1 << 53,
        }
    }

    pub fn exactly(self, value: i128) -> Result<i128, Undefined> {
        let range = self.range();
        if *range.start() <= value && value <= *range.end() { Ok(value) } else { Err("a value does not fit its type") }
    }

    /// A cast or an assignment. Only integers wrap.
    pub fn convert(self, value: i128, from: Number) -> Result<i128, Undefined> {
        match (self, from) {
            (Bool, _) => Ok((value != 0).into()),
            (Float(_), _) | (_, Float(_)) => self.exactly(value),
            (Signed(bits), _) => Ok(value << (128 - bits) >> (128 - bits)),
            (Unsigned(bits), _) => Ok(value & ((1 << bits) - 1)),
        }
    }

    /// The type in which C computes with the two.
    pub fn beside(self, other: Number) -> Number {
        let rank = |ty| match ty {
            Float(bits) => 1000 + bits,
            Unsigned(bits) => 2 * bits + 1,
            Signed(bits) => 2 * bits,
            Bool => 0,
        };
        let higher = if rank(self) < rank(other) { other } else { self };
        if rank(higher) < rank(Signed(32)) { Signed(32) } else { higher }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bool => write!(out, "bool"),
            Signed(bits) => write!(out, "int{bits}"),
            Unsigned(bits) => write!(out, "uint{bits}"),
            Float(bits) => write!(out, "float{bits}"),
        }
    }
}

/// A write-conflict resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
    /// A maximum that is not spelled as one.
    Larger,
    /// Updates commute, but partial results do not combine by the same lambda.
    Difference,
    /// A sum modulo a prime.
    Checksum,
    /// The order of the updates matters.
    Hash,
}

impl Resolution {
    pub const ALL: [Resolution; 13] = {
        use Resolution::*;
        [Sum, Product, Min, Max, BitAnd, BitOr, BitXor, And, Or, Larger, Difference, Checksum, Hash]
    };

    pub fn lambda(self) -> String {
        let body = match self {
            Self::Sum => "a + b",
            Self::Product => "b * a",
            Self::Min => "min(a, b)",
            Self::Max => "max(b, a)",
            Self::BitAnd => "a & b",
            Self::BitOr => "a | b",
            Self::BitXor => "a ^ b",
            Self::And => "a and b",
            Self::Or => "a or b",
            Self::Larger => "a if a > b else b",
            Self::Difference => "a - b",
            Self::Checksum => "(a + b) % 101",
            Self::Hash => "(3 * a + b) % 101",
        };
        format!("lambda a, b: {body}")
    }

    pub fn suits(self, ty: Number) -> bool {
        match self {
            Self::Min | Self::Max | Self::Larger => true,
            Self::Sum | Self::Product | Self::Difference => ty != Bool,
            Self::BitAnd | Self::BitOr | Self::BitXor | Self::And | Self::Or => !matches!(ty, Float(_)),
            Self::Checksum | Self::Hash => ty.is_integer(),
        }
    }

    pub fn commutes(self) -> bool {
        self != Self::Hash
    }

    /// The element's new value. `reach` bounds every partial result since its last plain write, in any grouping.
    pub fn apply(self, ty: Number, old: i128, new: i128, reach: &mut i128) -> Result<i128, Undefined> {
        *reach = match self {
            Self::Sum | Self::Difference => reach.saturating_add(new.abs()),
            Self::Product => (*reach).max(1).saturating_mul(new.abs().max(1)),
            Self::BitAnd | Self::BitOr | Self::BitXor => {
                (*reach).max(new.abs()).saturating_mul(2).min(*ty.range().end())
            }
            _ => (*reach).max(new.abs()),
        };
        let wraps = matches!(ty, Unsigned(_) | Signed(8 | 16));
        if matches!(self, Self::Sum | Self::Difference | Self::Product) && !wraps {
            ty.exactly(*reach)?;
        }
        let small = |value| Unsigned(24).exactly(value);
        let result = match self {
            Self::Sum => old + new,
            Self::Product => old.wrapping_mul(new),
            Self::Min => old.min(new),
            Self::Max | Self::Larger => old.max(new),
            Self::BitAnd => old & new,
            Self::BitOr => old | new,
            Self::BitXor => old ^ new,
            Self::And => (old != 0 && new != 0).into(),
            Self::Or => (old != 0 || new != 0).into(),
            Self::Difference => old - new,
            Self::Checksum => (small(old)? + small(new)?) % 101,
            Self::Hash => (3 * small(old)? + small(new)?) % 101,
        };
        *reach = (*reach).max(result.saturating_abs());
        ty.convert(result, ty)
    }
}
