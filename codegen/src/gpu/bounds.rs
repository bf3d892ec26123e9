//! Upper bounds that the host can compute on sizes that vary inside a kernel.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::tree::{Axis, Ex, Stmt, VarId, walk};

/// An integer expression as a constant plus multiples of terms that are not sums themselves.
#[derive(Clone, Debug, Default)]
pub(super) struct Linear {
    pub terms: Vec<(Ex, i64)>,
    constant: i64,
}

impl Linear {
    pub fn of(ex: &Ex) -> Linear {
        Linear::default().plus(ex, 1)
    }

    fn plus(mut self, ex: &Ex, factor: i64) -> Linear {
        match (ex, ex.operands()) {
            (Ex::Int(value), _) => self.constant = self.constant.saturating_add(value.saturating_mul(factor)),
            (Ex::Binary("+", _), [a, b]) => return self.plus(a, factor).plus(b, factor),
            (Ex::Binary("-", _), [a, b]) => return self.plus(a, factor).plus(b, factor.saturating_neg()),
            (Ex::Binary("*", _), [Ex::Int(times), a] | [a, Ex::Int(times)]) => {
                return self.plus(a, factor.saturating_mul(*times));
            }
            (Ex::Unary("-", _), [a]) => return self.plus(a, factor.saturating_neg()),
            (Ex::Cast(flowprobe_ir::Type::Int64, _), [a @ (Ex::Var(_) | Ex::Int(_))]) => return self.plus(a, factor),
            _ => match self.terms.iter_mut().find(|(term, _)| term == ex) {
                Some((_, sum)) => *sum = sum.saturating_add(factor),
                None => self.terms.push((ex.clone(), factor)),
            },
        }
        self.terms.retain(|(_, factor)| *factor != 0);
        self
    }

    pub fn as_int(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    fn to_ex(&self) -> Ex {
        let add = |sum: Ex, (term, factor): &(Ex, i64)| sum + Ex::Int(*factor) * term.clone();
        self.terms.iter().fold(Ex::Int(self.constant), add)
    }
}

/// What is known about the variables that a kernel declares.
#[derive(Debug, Default)]
pub(super) struct Locals {
    declared: FxHashSet<VarId>,
    /// The least and the greatest value of loop variables, and of those that are set only once.
    ranges: FxHashMap<VarId, [Ex; 2]>,
}

impl Locals {
    pub fn of(axes: &[Axis], body: &[Stmt]) -> Locals {
        let mut locals = Locals::default();
        let mut assigned = Vec::new();
        axes.iter().for_each(|axis| locals.add_axis(axis));
        walk(body, &mut |stmt| {
            stmt.for_each_declared(&mut |var| _ = locals.declared.insert(var));
            match stmt {
                Stmt::Map(map) => map.axes.iter().for_each(|axis| locals.add_axis(axis)),
                Stmt::For(inner) => locals.add_axis(&inner.axis),
                Stmt::Declare(var, Some(value)) => _ = locals.ranges.insert(*var, [value.clone(), value.clone()]),
                Stmt::Assign(Ex::Var(var), _) => assigned.push(*var),
                Stmt::Update(update) => assigned.extend(update.target.base()),
                Stmt::Copy(copy) => assigned.extend(copy.destination.pointer.base()),
                Stmt::Foreign(foreign) => {
                    assigned.extend(
                        foreign.bindings.iter().filter(|each| each.written).filter_map(|each| each.value.base()),
                    );
                }
                _ => {}
            }
        });
        assigned.iter().for_each(|var| _ = locals.ranges.remove(var));
        locals
    }

    fn add_axis(&mut self, Axis { var, start, stop, step }: &Axis) {
        self.declared.insert(*var);
        match step {
            Ex::Int(1..) => self.ranges.insert(*var, [start.clone(), stop.clone() - Ex::Int(1)]),
            Ex::Int(..=-1) => self.ranges.insert(*var, [stop.clone() + Ex::Int(1), start.clone()]),
            _ => None,
        };
    }

    pub fn contains(&self, var: VarId) -> bool {
        self.declared.contains(&var)
    }

    /// Whether only the kernel can compute it: it uses a local variable, or loads from memory.
    pub fn varies(&self, ex: &Ex) -> bool {
        match ex {
            Ex::Var(var) => self.contains(*var),
            Ex::Index(_) => true,
            _ => ex.operands().iter().any(|operand| self.varies(operand)),
        }
    }

    /// A value that `size` never exceeds, and that does not vary.
    pub fn upper_bound(&self, size: &Ex) -> Option<Ex> {
        const STEPS: u32 = 500;
        self.bound(Linear::of(size), &mut { STEPS })
    }

    fn bound(&self, mut sum: Linear, steps: &mut u32) -> Option<Ex> {
        *steps = steps.checked_sub(1)?;
        // Variables go last, the innermost first, so that `min(i + 32, N) - i` can cancel.
        let rank = |term: &Ex| if let Ex::Var(var) = term { (0, Some(*var)) } else { (1, None) };
        let varying = (0..sum.terms.len()).filter(|at| self.varies(&sum.terms[*at].0));
        let Some(at) = varying.max_by_key(|at| rank(&sum.terms[*at].0)) else { return Some(sum.to_ex()) };
        let (term, factor) = sum.terms.remove(at);
        let with = |value: &Ex, steps: &mut u32| self.bound(sum.clone().plus(value, factor), steps);
        match (&term, term.operands()) {
            (Ex::Var(var), _) => with(&self.ranges.get(var)?[usize::from(factor > 0)], steps),
            (Ex::Call(name, _), choices) if name == "fp::min" || name == "fp::max" => {
                let bounds = choices.iter().map(|choice| with(choice, steps));
                if (name == "fp::min") == (factor > 0) {
                    // One constant makes the block's size a constant, which is worth more than a tight bound.
                    let bounds: Vec<Ex> = bounds.flatten().collect();
                    bounds.iter().filter_map(Ex::as_int).min().map(Ex::Int).or(bounds.into_iter().next())
                } else {
                    bounds.collect::<Option<Vec<_>>>()?.into_iter().reduce(larger)
                }
            }
            // Sizes are products of extents, which are not negative where it matters.
            (Ex::Binary("*", _), [a, b]) if factor > 0 => {
                let [a, b] = [a, b].map(|extent| self.bound(Linear::of(extent), steps));
                with(&(a?.at_least_zero() * b?.at_least_zero()), steps)
            }
            (_, [dividend, divisor @ Ex::Int(1..)]) if factor > 0 && is_division(&term) => {
                let most = self.bound(Linear::of(dividend), steps)?;
                let slack = if is_call(&term, "fp::floor_div") { Ex::Int(0) } else { divisor.clone() - Ex::Int(1) };
                with(&(most + slack).floor_div(divisor.clone()), steps)
            }
            _ => None,
        }
    }
}

fn is_call(ex: &Ex, function: &str) -> bool {
    matches!(ex, Ex::Call(name, _) if name == function)
}

fn is_division(ex: &Ex) -> bool {
    matches!(ex, Ex::Binary("/", _)) || is_call(ex, "fp::floor_div") || is_call(ex, "fp::ceil_div")
}

/// The larger of two integers.
pub(super) fn larger(a: Ex, b: Ex) -> Ex {
    match (&a, &b) {
        (Ex::Int(a), Ex::Int(b)) => Ex::Int(*a.max(b)),
        _ if a == b => a,
        _ => Ex::call("fp::max", [a, b]),
    }
}

#[cfg(test)]
mod tests {
    use flowprobe_ir::Type;

    use super::*;
    use crate::tree::Vars;

    #[test]
    fn bounds_of_tiles_and_triangles() {
        let mut vars = Vars::default();
        let [i, n, table] = ["i", "N", "table"].map(|name| vars.add(name, Type::Int64));
        let locals = Locals::of(&[Axis::upto(i, n.into())], &[]);
        let bound = |size: Ex| locals.upper_bound(&size).map(|bound| vars.show(&bound).to_string());
        let (i, n) = (Ex::from(i), Ex::from(n));
        let tile = Ex::call("fp::min", [n.clone(), i.clone() + Ex::Int(32)]) - i.clone();
        assert_eq!(bound(tile.clone().at_least_zero() * tile.floor_div(Ex::Int(4))).unwrap(), "256");
        assert_eq!(bound(i.clone() + Ex::Int(1)).unwrap(), "N");
        assert_eq!(bound(n - i.clone()).unwrap(), "N");
        assert_eq!(bound(Ex::from(table).at(i)), None);
    }
}
