//! A normal form for sizes and indices, in which equal things look equal.

use std::collections::BTreeMap;

use super::{BinaryOp, Expr, UnaryOp};
use crate::Name;

/// Products with more terms than this are kept as opaque factors, which bounds the work.
const MAX_TERMS: usize = 64;
const MAX_DEGREE: usize = 16;

/// A factor that is not expanded further: a name, or any other expression with its text as the key.
#[derive(Clone, Debug)]
struct Atom(Name, Expr);

impl PartialEq for Atom {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Atom {}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Atom {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

/// A polynomial with rational coefficients over symbols and opaque factors.
///
/// ```
/// use flowprobe_ir::{Poly, parse_expression};
/// let of = |text| Poly::of(&parse_expression(text).unwrap());
/// assert_eq!(of("(N + 1) * (N - 1)"), of("N**2 - 1"));
/// assert_eq!(of("ceiling(3/4 * 5)").constant(), Some(4));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Poly {
    /// Sorted factors to their non-zero numerator.
    terms: BTreeMap<Vec<Atom>, i64>,
    /// Positive, and without a factor common to all numerators.
    denominator: i64,
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.checked_rem(b).unwrap_or(0)) }
}

impl Poly {
    /// The normal form of `expr`. What cannot be expanded, or would overflow, becomes an opaque factor.
    pub fn of(expr: &Expr) -> Poly {
        Self::expand(expr).unwrap_or_else(|| Self::atom(expr.clone()))
    }

    fn number(value: i64) -> Poly {
        Poly { terms: (value != 0).then(|| (Vec::new(), value)).into_iter().collect(), denominator: 1 }
    }

    fn atom(expr: Expr) -> Poly {
        let key = if let Expr::Name(name) = &expr { name.clone() } else { expr.to_string().into() };
        Poly { terms: [(vec![Atom(key, expr)], 1)].into(), denominator: 1 }
    }

    fn expand(expr: &Expr) -> Option<Poly> {
        match expr {
            Expr::Int(_) => expr.as_int().map(Self::number),
            Expr::Unary(UnaryOp::Negate, operand) => Self::of(operand).times(&Self::number(-1)),
            Expr::Binary(op, operands) => Self::binary(*op, &Self::of(&operands[0]), &Self::of(&operands[1])),
            Expr::Call(call) if call.keywords.is_empty() => {
                Self::function(&call.function, &call.arguments.iter().map(Self::of).collect::<Vec<_>>())
            }
            _ => None,
        }
    }

    fn binary(op: BinaryOp, left: &Poly, right: &Poly) -> Option<Poly> {
        match op {
            BinaryOp::Add => left.plus(right),
            BinaryOp::Sub => left.minus(right),
            BinaryOp::Mul => left.times(right),
            BinaryOp::Div => {
                let (numerator, denominator) = right.fraction().filter(|(numerator, _)| *numerator != 0)?;
                let mut inverse = Self::number(denominator * numerator.signum());
                inverse.denominator = numerator.checked_abs()?;
                left.times(&inverse)
            }
            BinaryOp::Pow => {
                let exponent = right.constant().filter(|exponent| (-63..64).contains(exponent))?;
                let power = (0..exponent.abs()).try_fold(Self::number(1), |product, _| product.times(left))?;
                if exponent < 0 { Self::binary(BinaryOp::Div, &Self::number(1), &power) } else { Some(power) }
            }
            BinaryOp::FloorDiv => Self::binary(BinaryOp::Div, left, right)?.floor(),
            BinaryOp::Mod => left.constant()?.checked_rem(right.constant()?).map(Self::number),
            BinaryOp::ShiftLeft => left.times(&Self::binary(BinaryOp::Pow, &Self::number(2), right)?),
            _ => None,
        }
    }

    fn function(name: &str, arguments: &[Poly]) -> Option<Poly> {
        let negated = |poly: &Poly| poly.times(&Self::number(-1));
        match (name, arguments) {
            ("floor", [value]) => value.floor(),
            ("ceiling" | "ceil", [value]) => negated(&negated(value)?.floor()?),
            ("int_floor", [a, b]) => Self::binary(BinaryOp::FloorDiv, a, b),
            ("int_ceil", [a, b]) => negated(&Self::binary(BinaryOp::FloorDiv, &negated(a)?, b)?),
            ("ipow" | "pow", [a, b]) => Self::binary(BinaryOp::Pow, a, b),
            ("CMod", [a, b]) => Self::binary(BinaryOp::Mod, a, b),
            ("Mod" | "PyMod", [a, b]) => a.minus(&Self::binary(BinaryOp::FloorDiv, a, b)?.times(b)?),
            ("Abs" | "abs", [value]) => value.constant()?.checked_abs().map(Self::number),
            ("dace.int32" | "dace.int64" | "int32" | "int64", [value]) => value.constant().map(Self::number),
            ("Min" | "min" | "Max" | "max", [first, rest @ ..]) => rest.iter().try_fold(first.clone(), |best, next| {
                let (difference, _) = next.minus(&best)?.fraction()?;
                Some(if (difference < 0) == name.ends_with('n') { next.clone() } else { best })
            }),
            _ => None,
        }
    }

    fn floor(&self) -> Option<Poly> {
        self.fraction().map(|(numerator, denominator)| Self::number(numerator.div_euclid(denominator)))
    }

    fn reduced(mut terms: BTreeMap<Vec<Atom>, i64>, denominator: i64) -> Poly {
        terms.retain(|_, numerator| *numerator != 0);
        let common = terms.values().fold(denominator, |common, numerator| gcd(common, *numerator));
        terms.values_mut().for_each(|numerator| *numerator /= common);
        Poly { terms, denominator: denominator / common }
    }

    fn plus_scaled(&self, other: &Poly, sign: i64) -> Option<Poly> {
        let mut terms = self.terms.clone();
        for numerator in terms.values_mut() {
            *numerator = numerator.checked_mul(other.denominator)?;
        }
        for (factors, numerator) in &other.terms {
            let sum = terms.entry(factors.clone()).or_insert(0);
            *sum = sum.checked_add(numerator.checked_mul(self.denominator * sign)?)?;
        }
        Some(Self::reduced(terms, self.denominator.checked_mul(other.denominator)?))
    }

    /// The sum, unless it overflows.
    pub fn plus(&self, other: &Poly) -> Option<Poly> {
        self.plus_scaled(other, 1)
    }

    /// The difference, unless it overflows.
    pub fn minus(&self, other: &Poly) -> Option<Poly> {
        self.plus_scaled(other, -1)
    }

    /// The product, unless it overflows or grows too long.
    pub fn times(&self, other: &Poly) -> Option<Poly> {
        if self.terms.len() * other.terms.len() > MAX_TERMS {
            return None;
        }
        let mut terms = BTreeMap::new();
        for (left, a) in &self.terms {
            for (right, b) in &other.terms {
                let mut factors = [left.as_slice(), right].concat();
                if factors.len() > MAX_DEGREE {
                    return None;
                }
                factors.sort();
                let sum: &mut i64 = terms.entry(factors).or_default();
                *sum = sum.checked_add(a.checked_mul(*b)?)?;
            }
        }
        Some(Self::reduced(terms, self.denominator.checked_mul(other.denominator)?))
    }

    fn fraction(&self) -> Option<(i64, i64)> {
        match self.terms.len() {
            0 => Some((0, 1)),
            1 => self.terms.get([].as_slice()).map(|numerator| (*numerator, self.denominator)),
            _ => None,
        }
    }

    /// The value, if it is a whole number.
    pub fn constant(&self) -> Option<i64> {
        self.fraction().and_then(|(numerator, denominator)| (denominator == 1).then_some(numerator))
    }

    /// The value rounded towards zero, if it is a number.
    pub fn truncated(&self) -> Option<i64> {
        self.fraction().map(|(numerator, denominator)| numerator / denominator)
    }

    /// Whether any name in it satisfies `test`.
    pub fn mentions(&self, test: impl Fn(&Name) -> bool) -> bool {
        self.terms.keys().flatten().any(|atom| atom.1.mentions(&test))
    }

    /// `(slope, rest)` such that this is `slope * name + rest`, with `name` in neither.
    pub fn linear_in(&self, name: &str) -> Option<(Poly, Poly)> {
        let (mut slope, mut rest) = (BTreeMap::new(), BTreeMap::new());
        for (factors, numerator) in &self.terms {
            let (own, others): (Vec<Atom>, Vec<Atom>) =
                factors.iter().cloned().partition(|atom| atom.1.mentions(|found| found == name));
            match own.as_slice() {
                [] => rest.insert(others, *numerator),
                [Atom(_, Expr::Name(_))] => slope.insert(others, *numerator),
                _ => return None,
            };
        }
        Some((Self::reduced(slope, self.denominator), Self::reduced(rest, self.denominator)))
    }

    /// The same as an expression, with the constant term last.
    pub fn to_expr(&self) -> Expr {
        let mut sum: Option<Expr> = None;
        let (constant, symbolic): (Vec<_>, Vec<_>) = self.terms.iter().partition(|(factors, _)| factors.is_empty());
        let (positive, negative): (Vec<_>, Vec<_>) = symbolic.into_iter().partition(|(_, numerator)| **numerator > 0);
        for (factors, numerator) in positive.into_iter().chain(negative).chain(constant) {
            let subtract = sum.is_some() && *numerator < 0;
            let scale = if subtract { -i128::from(*numerator) } else { i128::from(*numerator) };
            let parts =
                (scale != 1).then_some(Expr::Int(scale)).into_iter().chain(factors.iter().map(|atom| atom.1.clone()));
            let term = parts.reduce(|a, b| Expr::binary(BinaryOp::Mul, a, b)).unwrap_or(Expr::Int(1));
            sum = Some(match sum {
                None => term,
                Some(sum) => Expr::binary(if subtract { BinaryOp::Sub } else { BinaryOp::Add }, sum, term),
            });
        }
        let sum = sum.unwrap_or(Expr::Int(0));
        if self.denominator == 1 { sum } else { Expr::binary(BinaryOp::Div, sum, self.denominator.into()) }
    }
}

impl From<i64> for Poly {
    fn from(value: i64) -> Self {
        Poly::number(value)
    }
}
