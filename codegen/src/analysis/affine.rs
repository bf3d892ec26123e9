//! The normal form of sizes and indices, in which equal things look equal.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use flowprobe_ir::Type;
use rustc_hash::FxBuildHasher;

use crate::loops::{Binary, Element, Expr, Op, Unary, VarId};

/// A product with more terms or factors than these is left as it is.
const MAX_TERMS: usize = 64;
const MAX_DEGREE: usize = 16;

/// A constant plus multiples of products. A factor is a variable, or anything else that cannot be multiplied out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Poly {
    /// Sorted, as are the factors of each. None is a multiple of zero.
    terms: Vec<(Vec<Expr>, i64)>,
    offset: i64,
}

fn rank(factor: &Expr) -> (bool, u64) {
    factor.as_var().map_or_else(|| (true, FxBuildHasher.hash_one(factor)), |var| (false, var.index() as u64))
}

fn compare(a: &[Expr], b: &[Expr]) -> Ordering {
    a.iter().map(rank).cmp(b.iter().map(rank))
}

impl From<i64> for Poly {
    fn from(offset: i64) -> Poly {
        Poly { terms: Vec::new(), offset }
    }
}

impl Poly {
    pub fn of(expr: &Expr) -> Poly {
        Poly::expand(expr).unwrap_or_else(|| Poly::factor(expr.clone()))
    }

    /// How far an element lies from the start of its buffer.
    pub fn offset_of(element: &Element) -> Poly {
        Poly::of(&element.terms().fold(Expr::Int(0), |sum, (index, stride)| sum + index.clone() * stride.clone()))
    }

    /// `expr` as it is.
    pub fn factor(expr: Expr) -> Poly {
        Poly { terms: vec![(vec![expr], 1)], offset: 0 }
    }

    /// Only signed arithmetic is that of the integers, since it may not overflow.
    fn expand(expr: &Expr) -> Option<Poly> {
        if let Expr::Int(value) = expr {
            return Some((*value).into());
        }
        match expr.parts().filter(|_| matches!(expr.ty(), Type::Int32 | Type::Int64))? {
            (Op::Cast, [inner]) if inner.ty().is_integer() && inner.ty().common(expr.ty()) == *expr.ty() => {
                Some(Poly::of(inner))
            }
            (Op::Unary(Unary::Negate), [inner]) => Poly::of(inner).times(&(-1).into()),
            (Op::Binary(op), [a, b]) if a.ty().is_integer() && b.ty().is_integer() => {
                let (a, b) = (Poly::of(a), Poly::of(b));
                Poly::binary(*op, &a, &b).or_else(|| {
                    let is_exact = op.divides() || matches!(op, Binary::Min | Binary::Max);
                    is_exact.then(|| Poly::factor(Expr::wide(*op, a.to_expr(), b.to_expr())))
                })
            }
            _ => None,
        }
    }

    fn binary(op: Binary, a: &Poly, b: &Poly) -> Option<Poly> {
        let constants = || a.constant().zip(b.constant());
        let power = |base: &Poly| {
            let exponent = b.constant().filter(|exponent| (0..63).contains(exponent))?;
            (0..exponent).try_fold(Poly::from(1), |product, _| product.times(base))
        };
        match op {
            Binary::Add => a.plus(b, 1),
            Binary::Sub => a.plus(b, -1),
            Binary::Mul => a.times(b),
            Binary::Pow => power(a),
            Binary::ShiftLeft => a.times(&power(&2.into())?),
            Binary::Min | Binary::Max => {
                let is_first_less = a.plus(b, -1)?.constant()? < 0;
                Some(if is_first_less == (op == Binary::Min) { a.clone() } else { b.clone() })
            }
            Binary::Div | Binary::FloorDiv | Binary::CeilDiv if b.constant() == Some(1) => Some(a.clone()),
            Binary::Div => constants().and_then(|(a, b)| a.checked_div(b)).map(Poly::from),
            Binary::FloorDiv => constants().filter(|(_, b)| *b > 0).map(|(a, b)| a.div_euclid(b).into()),
            Binary::CeilDiv => {
                constants().filter(|(_, b)| *b > 0).and_then(|(a, b)| Some(a.checked_add(b - 1)?.div_euclid(b).into()))
            }
            _ => None,
        }
    }

    fn add_term(&mut self, factors: Vec<Expr>, times: i64) -> Option<()> {
        if factors.is_empty() {
            self.offset = self.offset.checked_add(times)?;
            return Some(());
        }
        match self.terms.iter().position(|(known, _)| *known == factors) {
            Some(at) => match self.terms[at].1.checked_add(times)? {
                0 => _ = self.terms.remove(at),
                sum => self.terms[at].1 = sum,
            },
            None if times == 0 => {}
            None => {
                let at = self.terms.partition_point(|(known, _)| compare(known, &factors).is_lt());
                self.terms.insert(at, (factors, times));
            }
        }
        Some(())
    }

    /// Each product with its multiple. The constant is the product of nothing, and comes last.
    pub fn terms(&self) -> impl Iterator<Item = (&[Expr], i64)> {
        let constant = (self.offset != 0).then_some((&[][..], self.offset));
        self.terms.iter().map(|(factors, times)| (&factors[..], *times)).chain(constant)
    }

    /// `self + times * other`, unless a number overflows.
    pub fn plus(&self, other: &Poly, times: i64) -> Option<Poly> {
        let mut sum = self.clone();
        other.terms().try_for_each(|(factors, own)| sum.add_term(factors.to_vec(), own.checked_mul(times)?))?;
        Some(sum)
    }

    /// The greater multiple of each product, where none is negative.
    pub fn termwise_max(&self, other: &Poly) -> Option<Poly> {
        let mut both = self.clone();
        for (factors, times) in other.terms() {
            let own = self.terms().find(|(own, _)| *own == factors).map_or(0, |(_, own)| own);
            both.add_term(factors.to_vec(), (times - own).max(0))?;
        }
        Some(both)
    }

    pub fn times(&self, other: &Poly) -> Option<Poly> {
        if self.terms.len() * other.terms.len() > MAX_TERMS {
            return None;
        }
        let mut product = Poly::default();
        for ((left, a), (right, b)) in self.terms().flat_map(|own| other.terms().map(move |theirs| (own, theirs))) {
            let mut factors = Some([left, right].concat()).filter(|factors| factors.len() <= MAX_DEGREE)?;
            factors.sort_by_key(rank);
            product.add_term(factors, a.checked_mul(b)?)?;
        }
        Some(product)
    }

    pub fn constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.offset)
    }

    pub fn factors(&self) -> impl Iterator<Item = &Expr> {
        self.terms.iter().flat_map(|(factors, _)| factors)
    }

    pub fn mentions(&self, test: &dyn Fn(VarId) -> bool) -> bool {
        self.factors().any(|factor| factor.mentions(test))
    }

    /// The slope and the rest, if it is `slope * factor + rest`. Other factors may still have `factor` inside them.
    pub fn split(&self, factor: &Expr) -> Option<(Poly, Poly)> {
        let (mut slope, mut rest) = (Poly::default(), Poly::default());
        for (factors, times) in self.terms() {
            let others: Vec<Expr> = factors.iter().filter(|own| *own != factor).cloned().collect();
            match factors.len() - others.len() {
                0 => rest.add_term(others, times)?,
                1 => slope.add_term(others, times)?,
                _ => return None,
            }
        }
        Some((slope, rest))
    }

    /// The slope and the rest, if it is `slope * var + rest` and neither depends on `var`.
    pub fn linear_in(&self, var: VarId) -> Option<(Poly, Poly)> {
        let Some(factor) = self.factors().find(|factor| factor.as_var() == Some(var)) else {
            return (!self.mentions(&|found| found == var)).then(|| (Poly::default(), self.clone()));
        };
        self.split(factor)
            .filter(|(slope, rest)| ![slope, rest].iter().any(|part| part.mentions(&|found| found == var)))
    }

    /// The same in 64 bits, with the positive terms first.
    pub fn to_expr(&self) -> Expr {
        let term = |(factors, times): (&[Expr], i64)| Expr::Int(times) * Expr::product(factors.iter().cloned());
        let positive =
            self.terms().filter(|(_, times)| *times > 0).map(term).fold(Expr::Int(0), |sum, next| sum + next);
        let negative = self.terms().filter(|(_, times)| *times < 0);
        negative.fold(positive, |sum, (factors, times)| sum - term((factors, times.wrapping_neg())))
    }
}

/// The form of an integer in which equal ones look equal.
pub fn normal(expr: &Expr) -> Expr {
    Poly::of(expr).to_expr()
}

/// `a - b`, if that is a constant.
pub fn difference(a: &Expr, b: &Expr) -> Option<i64> {
    if a == b { Some(0) } else { Poly::of(a).plus(&Poly::of(b), -1)?.constant() }
}
