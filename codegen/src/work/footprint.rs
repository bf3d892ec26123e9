//! The distinct elements that accesses touch.
//!
//! An access starts as one element, at an index into its array. Each loop around it either moves it, which adds a
//! dimension, or does not, which is reuse. Accesses that lie a few steps apart, as a stencil's do, share one box.

use flowprobe_ir::Type;

use super::count::{replace_in, sum_over};
use super::integers::{Loop, Values, at, mentions, replace};
use crate::analysis::affine::{Poly, difference, normal};
use crate::loops::{Expr, Factor, VarId};

/// Accesses further apart than this many steps do not share a box.
const MAX_HALO: i64 = 16;

/// With more boxes than this in one array, their overlap is not looked for.
const MAX_STRETCHED: usize = 8;

/// The elements of one array that one access touches.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Footprint {
    pub array: VarId,
    pub element_bytes: u64,
    /// The index of the first element. If data decides it, every iteration is taken to touch a new element.
    first: Option<Expr>,
    /// The dimensions of a box.
    axes: Vec<Axis>,
    /// How many such boxes there are, where they follow no simple pattern.
    repeats: Vec<Factor>,
    /// The least and the greatest index.
    ends: Option<[Expr; 2]>,
}

#[derive(Clone, Debug, PartialEq)]
struct Axis {
    /// Positive, as far as one can tell.
    stride: Expr,
    size: Expr,
}

/// The value of `expr` when all symbols are large, which tells the sign and the order of strides.
fn typical(expr: &Expr) -> Option<i64> {
    Poly::of(&expr.rewrite(&mut |part| part.as_var().map(|_| Expr::Int(1000)))).constant()
}

impl Footprint {
    pub fn element(array: VarId, element_bytes: u64, index: Option<Expr>) -> Self {
        let first = index.map(|index| normal(&index));
        let ends = first.clone().map(|first| [first.clone(), first]);
        Self { array, element_bytes, first, axes: Vec::new(), repeats: Vec::new(), ends }
    }

    /// The same, seen from the array that this one points into, `offset` elements from its start.
    pub fn rebased(self, array: VarId, offset: Option<&Expr>) -> Self {
        let moved = |index: Expr| Some(normal(&(offset?.clone() + index)));
        let ends = self.ends.and_then(|[least, most]| Some([moved(least)?, moved(most)?]));
        Self { array, first: self.first.and_then(moved), ends, ..self }
    }

    /// This and the `size` - 1 copies of it that follow at intervals of `stride`. `var` is new.
    pub fn widened(self, size: Expr, stride: Expr, var: VarId) -> Option<Self> {
        let moved = self.clone().rebased(self.array, Some(&(stride * Expr::Var(var, Type::Int64))));
        moved.over(&Loop { var, start: Expr::Int(0), step: Expr::Int(1), trips: size, counter: var })
    }

    /// The same with variables replaced, unless its size becomes unknown.
    pub fn replace(&self, values: Values) -> Option<Self> {
        let axis =
            |axis: &Axis| Some(Axis { stride: replace(&axis.stride, values)?, size: replace(&axis.size, values)? });
        Some(Self {
            first: self.first.as_ref().and_then(|first| replace(first, values)),
            axes: self.axes.iter().map(axis).collect::<Option<_>>()?,
            repeats: replace_in(&self.repeats, values, &mut false)?,
            ends: self.ends.as_ref().and_then(|[least, most]| Some([replace(least, values)?, replace(most, values)?])),
            ..*self
        })
    }

    /// What all iterations of a loop touch together.
    pub fn over(&self, over: &Loop) -> Option<Self> {
        let ends = self
            .ends
            .as_ref()
            .and_then(|[least, most]| Some([extreme(least, over, false)?, extreme(most, over, true)?]));
        self.as_box(over).or_else(|| self.repeated(over)).map(|footprint| Self { ends, ..footprint })
    }

    /// The result as one box, if the loop moves the access evenly or not at all.
    fn as_box(&self, over: &Loop) -> Option<Self> {
        let first = self.first.as_ref()?;
        let (slope, _) = Poly::of(first).linear_in(over.var)?;
        let stride = normal(&(slope.to_expr() * over.step.clone()));
        let direction = typical(&stride)?.signum();
        let stride = normal(&(stride * Expr::Int(direction)));
        let [lowest, highest] =
            if direction < 0 { [over.last(), over.start.clone()] } else { [over.start.clone(), over.last()] };
        let along = self.axes.iter().position(|axis| axis.stride == stride);
        let varies = self.axes.iter().any(|axis| mentions(&axis.size, over.var));
        let is_uneven = self.axes.iter().any(|axis| mentions(&axis.stride, over.var))
            || self.repeats.iter().any(|factor| factor.mentions(over.var));
        if is_uneven || (varies && direction != 0 && along.is_none()) {
            return None;
        }
        let mut axes = Vec::new();
        for (index, axis) in self.axes.iter().enumerate() {
            let moved = if along == Some(index) { over.trips.clone() - Expr::Int(1) } else { Expr::Int(0) };
            let [first, last] = [at(&axis.size, over.var, &lowest)?, at(&axis.size, over.var, &highest)? + moved];
            let size = if mentions(&axis.size, over.var) { first.max(last) } else { last };
            axes.push(Axis { stride: axis.stride.clone(), size: normal(&size) });
        }
        if direction != 0 && along.is_none() {
            axes.push(Axis { stride, size: normal(&over.trips) });
        }
        Some(Self { first: at(first, over.var, &lowest), axes, repeats: self.repeats.clone(), ends: None, ..*self })
    }

    /// The result if no iteration touches what another did.
    fn repeated(&self, over: &Loop) -> Option<Self> {
        let first = self.first.as_ref().and_then(|first| at(first, over.var, &over.start));
        Some(Self { first, axes: Vec::new(), repeats: sum_over(&self.count(), over)?, ends: None, ..*self })
    }

    /// The number of elements.
    pub fn count(&self) -> Vec<Factor> {
        self.repeats.iter().cloned().chain(self.axes.iter().map(|axis| Factor::Size(axis.size.clone()))).collect()
    }

    /// The length of the stretch of an array that holds all of `boxes`, where that may be less than their counts.
    pub fn stretch(boxes: &[Self]) -> Option<Expr> {
        let is_plain = matches!(boxes, [only] if only.repeats.is_empty() && only.axes.len() < 2)
            || boxes.iter().all(|each| each.count().is_empty());
        if is_plain
            || boxes.len() > MAX_STRETCHED
            || boxes.iter().any(|each| each.element_bytes != boxes[0].element_bytes)
        {
            return None;
        }
        let ends: Vec<&[Expr; 2]> = boxes.iter().map(|each| each.ends.as_ref()).collect::<Option<_>>()?;
        let outermost = |pick: fn(Expr, Expr) -> Expr, end: usize| {
            let from_first = ends.iter().map(|each| normal(&(each[end].clone() - ends[0][0].clone())));
            from_first.reduce(|a, b| normal(&pick(a, b)))
        };
        Some(normal(&(outermost(Expr::max, 1)? - outermost(Expr::min, 0)? + Expr::Int(1))))
    }

    /// Grows this box to hold `other` too, if the two differ by only a few steps.
    pub fn absorb(&mut self, other: &Self) -> Option<()> {
        if (self.array, &self.repeats, self.axes.len()) != (other.array, &other.repeats, other.axes.len()) {
            return None;
        }
        let mut first = self.first.clone()?;
        let mut apart = normal(&(other.first.clone()? - first.clone()));
        let mut axes = self.axes.clone();
        axes.sort_by_key(|axis| std::cmp::Reverse(typical(&axis.stride)));
        for axis in &mut axes {
            let theirs = other.axes.iter().find(|theirs| theirs.stride == axis.stride)?;
            let longer = difference(&theirs.size, &axis.size)?;
            let steps = (typical(&apart)? as f64 / typical(&axis.stride)? as f64).round() as i64;
            if steps.unsigned_abs() > axis.size.as_int().unwrap_or(MAX_HALO).min(MAX_HALO).unsigned_abs() {
                return None;
            }
            let (before, after) = ((-steps).max(0), steps.saturating_add(longer).max(0));
            apart = normal(&(apart - axis.stride.clone() * Expr::Int(steps)));
            first = first - axis.stride.clone() * Expr::Int(before);
            axis.size = normal(&(axis.size.clone() + Expr::Int(before.saturating_add(after))));
        }
        if apart != Expr::Int(0) {
            return None;
        }
        let both = self.ends.take().zip(other.ends.clone());
        self.ends = both.and_then(|([a, b], [c, d])| Some([outermost(a, c, false)?, outermost(b, d, true)?]));
        (self.first, self.axes) = (Some(normal(&first)), axes);
        Some(())
    }
}

/// The greatest or least value that an index takes in a loop.
fn extreme(index: &Expr, over: &Loop, greatest: bool) -> Option<Expr> {
    let rises = slope(index, over.var)?.signum() * typical(&over.step)?.signum() > 0;
    at(index, over.var, &if rises == greatest { over.last() } else { over.start.clone() })
}

fn slope(index: &Expr, name: VarId) -> Option<i64> {
    typical(&Poly::of(index).linear_in(name)?.0.to_expr())
}

fn outermost(a: Expr, b: Expr, greatest: bool) -> Option<Expr> {
    Some(if (typical(&(a.clone() - b.clone()))? > 0) == greatest { a } else { b })
}
