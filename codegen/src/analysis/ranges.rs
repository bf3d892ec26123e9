//! Bounds on the integers that vary inside some code, in terms of those that do not.

use flowprobe_ir::Type;
use rustc_hash::FxHashMap;

use super::access;
use super::affine::Poly;
use super::alias::Arguments;
use super::effects::Effects;
use super::traps::may_trap;
use crate::loops::{Axis, Binary, Expr, Op, Stmt, VarId, Vars, walk};

/// The search for a bound is given up after this many steps.
const STEPS: u32 = 500;
/// A value with more parts than this is not put in place of its variable, so that chains cannot explode.
const MAX_PARTS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lower,
    Upper,
}

/// What is known at one place in a region of code.
pub struct Ranges<'a> {
    vars: &'a Vars,
    /// Those of the whole region.
    effects: &'a Effects,
    /// How many statements of the region give each variable a value, other than the zero that it starts with.
    assignments: FxHashMap<VarId, u32>,
    /// Outermost first.
    known: Vec<(VarId, Known)>,
}

enum Known {
    Equal(Expr),
    /// The least and the greatest value of a counter.
    Between([Option<Expr>; 2]),
}

impl<'a> Ranges<'a> {
    /// At the start of `body`, whose effects are given, inside loops over `axes`.
    pub fn new(axes: &[Axis], body: &[Stmt], effects: &'a Effects, vars: &'a Vars) -> Self {
        let mut assignments = FxHashMap::default();
        walk(body, &mut |stmt| {
            if !matches!(stmt, Stmt::Declare(_, Some(value)) if *value == Expr::zero(value.ty().clone())) {
                access::of_statement(stmt, &mut |access| {
                    *assignments.entry(access.var).or_default() += u32::from(access.how.changes())
                });
            }
        });
        let mut ranges = Ranges { vars, effects, assignments, known: Vec::new() };
        axes.iter().for_each(|axis| ranges.enter(axis, None));
        ranges
    }

    /// Calls `visit` on every statement at any depth, parents first, with what is known there.
    pub fn walk<'s>(&mut self, body: &'s [Stmt], visit: &mut dyn FnMut(&'s Stmt, &Ranges<'a>)) {
        let before = self.depth();
        for stmt in body {
            visit(stmt, self);
            self.inside(stmt, |ranges| stmt.for_each_list(&mut |inner| ranges.walk(inner, visit)));
            self.pass(stmt, before);
        }
        self.leave(before);
    }

    pub fn depth(&self) -> usize {
        self.known.len()
    }

    /// Forgets what was learnt since `depth`.
    pub fn leave(&mut self, depth: usize) {
        self.known.truncate(depth);
    }

    /// Runs `work` with the ranges of the statement's counters known.
    pub fn inside<T>(&mut self, stmt: &Stmt, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.depth();
        self.enter_loops(stmt);
        let result = work(self);
        self.leave(before);
        result
    }

    /// Learns the ranges of the statement's counters.
    pub fn enter_loops(&mut self, stmt: &Stmt) {
        let test = if let Stmt::For(counted) = stmt { counted.test } else { None };
        stmt.axes().iter().for_each(|axis| self.enter(axis, test));
    }

    /// Learns from a statement that has run. Its list began at `depth`.
    pub fn pass(&mut self, stmt: &Stmt, depth: usize) {
        match stmt {
            Stmt::Declare(var, Some(value)) | Stmt::Assign(Expr::Var(var, _), value) => {
                let (own, is_once) = (&self.vars[*var], self.assignments.get(var) == Some(&1));
                let holds_it = value.ty().is_signed() && own.ty.is_signed() && own.ty.common(value.ty()) == own.ty;
                let is_set = *value != Expr::zero(value.ty().clone());
                if is_once && holds_it && is_set && !super::alias::has_other_names(*var, self.vars) {
                    let mut parts = 0;
                    let value = self.steady(value).inspect(|value| value.walk(&mut |_| parts += 1));
                    self.known.extend(value.filter(|_| parts <= MAX_PARTS).map(|value| (*var, Known::Equal(value))));
                }
            }
            Stmt::Label(_) => self.leave(depth),
            _ => {}
        }
    }

    fn enter(&mut self, Axis { var, start, stop, step }: &Axis, test: Option<Binary>) {
        let start = self.steady(start).filter(|start| !start.mentions(&|found| found == *var));
        let before_stop = |by: i64| self.steady(stop).map(|stop| stop + Expr::Int(by));
        let ends = match (step, test) {
            (Expr::Int(1..), _) => [start, before_stop(-1)],
            (Expr::Int(step), _) if *step < 0 => [before_stop(1), start],
            (_, Some(Binary::Lt)) => [None, before_stop(-1)],
            (_, Some(_)) => [before_stop(1), None],
            (_, None) => [None, None],
        };
        self.known.push((*var, Known::Between(ends)));
    }

    fn find(&self, var: VarId) -> Option<(usize, &Known)> {
        self.known.iter().enumerate().rev().find(|(_, (known, _))| *known == var).map(|(at, (_, known))| (at, known))
    }

    pub fn counter(&self, var: VarId) -> Expr {
        self.vars.value(var)
    }

    /// The value that the variable has just been given.
    pub fn value(&self, var: VarId) -> Option<&Expr> {
        if let Known::Equal(value) = self.find(var)?.1 { Some(value) } else { None }
    }

    /// `expr` with each variable that has just been given a value replaced by that.
    pub fn resolve(&self, expr: &Expr) -> Expr {
        if self.known.iter().all(|(_, known)| matches!(known, Known::Between(_))) {
            return expr.clone();
        }
        expr.rewrite(&mut |part| Some(self.value(part.as_var()?)?.clone().cast(part.ty())))
    }

    /// `expr` resolved, if it then changes only with the counters of the loops around this place.
    pub fn steady(&self, expr: &Expr) -> Option<Expr> {
        let expr = self.resolve(expr);
        let still = expr.rewrite(&mut |part| self.find(part.as_var()?).map(|_| Expr::Int(1)));
        (!self.effects.affect(&still, Arguments::Apart, self.vars)).then_some(expr)
    }

    /// Whether `expr` may differ between two places or moments of the region.
    pub fn varies(&self, expr: &Expr) -> bool {
        expr.mentions(&|var| self.find(var).is_some()) || self.effects.affect(expr, Arguments::Apart, self.vars)
    }

    /// A value that `size` never exceeds, and that can be computed before the region, even where that never runs.
    pub fn most(&self, size: &Expr) -> Option<Expr> {
        let stays = |factor: &Expr| !self.varies(factor) && !may_trap(factor);
        match size.as_binary().filter(|_| !stays(size)) {
            // The extents of a size are not negative where it matters, and each is best bounded by itself.
            Some((Binary::Mul, a, b)) if [a, b].iter().all(|extent| extent.as_int().is_none_or(|known| known > 0)) => {
                Some(self.most(a)?.at_least_zero() * self.most(b)?.at_least_zero())
            }
            parts => best(self.bounds(&Poly::of(&self.resolve(size)), Side::Upper, &stays)).or_else(|| {
                let (_, a, b) = parts.filter(|(op, ..)| *op == Binary::Add)?;
                Some(self.most(a)? + self.most(b)?)
            }),
        }
    }

    /// Whether `expr` is certainly not negative here.
    pub fn is_not_negative(&self, expr: &Expr) -> bool {
        let bounds = self.bounds(&Poly::of(&self.resolve(expr)), Side::Lower, &|factor| !self.varies(factor));
        bounds.iter().any(|bound| bound.constant().is_some_and(|least| least >= 0))
    }

    /// Bounds on `value`, which has been resolved, that have only factors for which `stays` holds. Each one is true.
    pub fn bounds(&self, value: &Poly, side: Side, stays: &dyn Fn(&Expr) -> bool) -> Vec<Poly> {
        Search { ranges: self, stays, steps: STEPS }.bounds(value, side)
    }
}

/// A constant is worth more than a tight bound.
fn best(bounds: Vec<Poly>) -> Option<Expr> {
    bounds.iter().filter_map(Poly::constant).min().map(Expr::Int).or(bounds.first().map(Poly::to_expr))
}

struct Search<'r, 'a> {
    ranges: &'r Ranges<'a>,
    stays: &'r dyn Fn(&Expr) -> bool,
    steps: u32,
}

impl Search<'_, '_> {
    fn bounds(&mut self, value: &Poly, side: Side) -> Vec<Poly> {
        // Variables go last, the innermost first, so that `min(i + 32, N) - i` can cancel.
        let rank = |factor: &&Expr| factor.as_var().map_or(Some(usize::MAX), |var| Some(self.ranges.find(var)?.0));
        let Some(factor) = value.factors().filter(|factor| !(self.stays)(factor)).max_by_key(rank) else {
            return self.with_extremes_opened(value, side);
        };
        self.steps = self.steps.saturating_sub(1);
        let Some((slope, rest)) = value.split(factor).filter(|_| self.steps > 0) else { return Vec::new() };
        let Some(times) = slope.constant() else { return self.of_product(factor, &slope, &rest, side) };
        let own_side = if (times > 0) == (side == Side::Upper) { Side::Upper } else { Side::Lower };
        let (limits, is_any_enough) = self.limits(factor, own_side);
        let mut with =
            |limit: &Expr| rest.plus(&Poly::of(limit), times).map_or(Vec::new(), |sum| self.bounds(&sum, side));
        if is_any_enough {
            return limits.iter().flat_map(with).collect();
        }
        let outermost = if side == Side::Upper { Expr::max } else { Expr::min };
        let each = limits.iter().map(|limit| best(with(limit))).collect::<Option<Vec<_>>>();
        each.and_then(|each| each.into_iter().reduce(outermost)).iter().map(Poly::of).collect()
    }

    /// `value` itself, and what it becomes with each operand in place of a minimum or maximum that bounds it.
    fn with_extremes_opened(&mut self, value: &Poly, side: Side) -> Vec<Poly> {
        let mut bounds = vec![value.clone()];
        for (factors, times) in value.terms() {
            let opens = if (times > 0) == (side == Side::Upper) { Binary::Min } else { Binary::Max };
            if let [factor] = factors
                && let Some((_, a, b)) = factor.as_binary().filter(|(op, ..)| *op == opens)
            {
                let rest = value.plus(&Poly::of(factor), times.wrapping_neg());
                bounds.extend([a, b].into_iter().filter_map(|operand| rest.as_ref()?.plus(&Poly::of(operand), times)));
            }
        }
        bounds
    }

    /// Values that bound one factor, and whether each does by itself or only the outermost of them.
    fn limits(&mut self, factor: &Expr, side: Side) -> (Vec<Expr>, bool) {
        let is_upper = side == Side::Upper;
        let limits = match (factor.as_binary(), factor.parts()) {
            (Some((op @ (Binary::Min | Binary::Max), a, b)), _) => {
                return (vec![a.clone(), b.clone()], (op == Binary::Min) == is_upper);
            }
            (Some((op @ (Binary::Div | Binary::FloorDiv | Binary::CeilDiv), a, divisor @ Expr::Int(1..))), _) => {
                let bounds = self.bounds(&Poly::of(a), side);
                let may_round_up = is_upper && op != Binary::FloorDiv;
                let divided = |bound: &Poly| {
                    if may_round_up {
                        bound.to_expr().ceil_div(divisor.clone())
                    } else {
                        bound.to_expr().floor_div(divisor.clone())
                    }
                };
                bounds.iter().map(divided).collect()
            }
            (Some((Binary::FloorRem, _, Expr::Int(divisor @ 1..))), _) => {
                vec![Expr::Int(if is_upper { divisor - 1 } else { 0 })]
            }
            (_, Some((Op::Cast, [Expr::Int(value)]))) if *factor.ty() == Type::Int64 => vec![Expr::Int(*value)],
            _ => match factor.as_var().and_then(|var| self.ranges.find(var)) {
                Some((_, Known::Between(ends))) => ends[usize::from(is_upper)].iter().cloned().collect(),
                _ => Vec::new(),
            },
        };
        (limits, true)
    }

    /// Bounds on `slope * factor + rest`, where the slope is no constant.
    fn of_product(&mut self, factor: &Expr, slope: &Poly, rest: &Poly, side: Side) -> Vec<Poly> {
        let mut ends =
            |value: &Poly| Some([best(self.bounds(value, Side::Lower))?, best(self.bounds(value, Side::Upper))?]);
        let (Some(own), Some(other)) = (ends(&Poly::of(factor)), ends(slope)) else { return Vec::new() };
        // A product is greatest and least at a corner.
        let corners =
            own.iter().flat_map(|a| other.iter().map(move |b| super::affine::normal(&(a.clone() * b.clone()))));
        let outermost = corners.reduce(if side == Side::Upper { Expr::max } else { Expr::min });
        let sum = outermost.and_then(|product| rest.plus(&Poly::of(&product), 1));
        sum.map_or(Vec::new(), |sum| self.bounds(&sum, side))
    }
}
