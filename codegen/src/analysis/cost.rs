//! Estimates a map's work before it runs. The unit is about one load, store or arithmetic operation.

use super::access::{self, Part};
use super::alias;
use super::traps::may_trap;
use crate::loops::{Axis, Conduct, Element, Expr, Map, Op, Sharing, Stmt, VarId, VarSet, walk};

/// The iterations assumed for a loop whose length cannot be computed beforehand.
const UNKNOWN_TRIPS: i64 = 64;
/// A call into the maths library, or an atomic update.
const SLOW: i64 = 16;
/// An access that needs a cache line of its own.
const CACHE_LINE: i64 = 24;
/// A library routine.
const ROUTINE: i64 = 2000;
/// What [`distances`] counts for each factor of a stride that is not known.
pub const FACTOR: u32 = 16;

/// The work from which a team pays, as the macro that a build may set.
pub fn team_threshold() -> Expr {
    Expr::named("FP_TEAM_THRESHOLD", flowprobe_ir::Type::Int64)
}

/// Nothing where the work cannot be bounded, or where the code can tell which thread runs it. It never traps.
pub fn of_map(map: &Map) -> Option<Expr> {
    let estimate = Estimate::before(map);
    let moving: Vec<VarId> = map.axes.iter().filter(|axis| axis.count() != Expr::Int(1)).map(|axis| axis.var).collect();
    let mut lines = rustc_hash::FxHashSet::default();
    for_each_element(&map.body, &mut |element, _| {
        let least = distances(element, &moving).into_iter().filter(|distance| *distance > 0).min();
        lines.extend(least.filter(|distance| *distance >= FACTOR).map(|_| element));
    });
    let scattered = lines.len() as i64;
    Some(estimate.own_loops(map) * (estimate.list(&map.body)? + Expr::Int(1 + CACHE_LINE * scattered)))
}

/// The work of one iteration, if that is a constant.
pub fn of_iteration(map: &Map) -> Option<i64> {
    Estimate::before(map).list(&map.body)?.as_int()
}

/// The number of a map's own iterations.
pub fn iterations(map: &Map) -> Expr {
    Estimate::before(map).own_loops(map)
}

/// Calls `visit` on every element that is accessed, with 1 for a load and 2 for a store.
pub fn for_each_element<'a>(body: &'a [Stmt], visit: &mut dyn FnMut(&'a Element, u32)) {
    walk(body, &mut |stmt| {
        access::of_statement(stmt, &mut |access| {
            if let Part::Element(element) = access.part {
                visit(element, 1 + u32::from(matches!(access.how, access::How::Write)));
            }
        });
    });
}

/// The same for the element that the first iteration of the loops in `body` accesses, which may start at a counter.
pub fn for_each_first_element(body: &[Stmt], visit: &mut dyn FnMut(&Element, u32)) {
    let mut starts = Vec::new();
    walk(body, &mut |stmt| starts.extend(stmt.axes().iter().filter(|axis| axis.start.mentions(&|_| true))));
    for_each_element(body, &mut |element, weight| {
        if starts.is_empty() {
            return visit(element, weight);
        }
        let own = element.buffer.at(element.indices.clone());
        if let Expr::Element(first) = starts.iter().rfold(own, |own, axis| own.with(axis.var, &axis.start)) {
            visit(&first, weight);
        }
    });
}

/// For each counter, roughly the logarithm of how far the element moves with it: 0 for not at all, and 1 for to its
/// neighbour.
pub fn distances(element: &Element, counters: &[VarId]) -> Vec<u32> {
    let (_, offset) = alias::position(element);
    let distance = |var: &VarId| {
        let terms =
            offset.terms().filter(|(factors, _)| factors.iter().any(|own| own.mentions(&|found| found == *var)));
        let each = terms.map(|(factors, times)| {
            1 + (factors.len() as u32 - 1) * FACTOR + times.unsigned_abs().ilog2() * FACTOR / 8
        });
        each.max().unwrap_or(0)
    };
    counters.iter().map(distance).collect()
}

struct Estimate {
    /// The variables that do not exist before the map.
    inner: VarSet,
}

impl Estimate {
    fn before(map: &Map) -> Estimate {
        let mut inner: VarSet = map.axes.iter().map(|axis| axis.var).collect();
        walk(&map.body, &mut |stmt| stmt.for_each_declared(&mut |var| _ = inner.insert(var)));
        Estimate { inner }
    }

    fn count(&self, count: Expr) -> Expr {
        if may_trap(&count) || count.mentions(&|var| self.inner.contains(&var)) {
            Expr::Int(UNKNOWN_TRIPS)
        } else {
            count
        }
    }

    /// The graph evaluates the first range in any case.
    fn own_loops(&self, map: &Map) -> Expr {
        map.axes.split_first().map_or(Expr::Int(1), |(first, rest)| first.count() * self.loops(rest))
    }

    fn loops(&self, axes: &[Axis]) -> Expr {
        Expr::product(axes.iter().map(|axis| self.count(axis.count())))
    }

    fn list(&self, body: &[Stmt]) -> Option<Expr> {
        body.iter().try_fold(Expr::Int(0), |sum, stmt| Some(sum + self.statement(stmt)?))
    }

    fn statement(&self, stmt: &Stmt) -> Option<Expr> {
        let asks_thread = |part: &Expr| part.conduct() == Some(Conduct::PerThread);
        let mut own = Some(0).filter(|_| !stmt.has(&asks_thread));
        stmt.for_each_expression(&mut |expr| own = own.zip(operations(expr)).map(|(a, b)| a + b));
        let mut inside = Some(Expr::Int(0));
        stmt.for_each_list(&mut |body| inside = inside.take().zip(self.list(body)).map(|(a, b)| a + b));
        let (own, inside) = (Expr::Int(own?), inside?);
        Some(match stmt {
            Stmt::Foreign(_) => return None,
            Stmt::Map(map) => self.loops(&map.axes) * (inside + Expr::Int(1)),
            Stmt::For(repeat) => self.count(repeat.axis.count()) * (inside + Expr::Int(1)),
            Stmt::While(..) => Expr::Int(UNKNOWN_TRIPS) * (own + inside),
            Stmt::Copy(copy) => self.count(copy.source.count()) * Expr::Int(2),
            Stmt::Update(update) if update.combine.sharing != Sharing::Alone && update.combine.reduction.is_none() => {
                own + Expr::Int(SLOW)
            }
            Stmt::Eval(_) => own + Expr::Int(ROUTINE),
            _ => own + inside,
        })
    }
}

fn operations(expr: &Expr) -> Option<i64> {
    let is_load = |index: &Expr| index.any(&|part| matches!(part, Expr::Element(_)));
    let (op, operands) = match expr {
        // Address arithmetic is free, but an address that is loaded is not.
        Expr::Element(element) => return Some(1 + i64::from(element.indices.iter().any(is_load))),
        _ => match expr.parts() {
            Some(parts) => parts,
            None => return Some(0),
        },
    };
    let own = match op {
        Op::User(_) => return None,
        Op::Builtin(builtin) => builtin.is_pure().then_some(builtin.cost())?,
        Op::Binary(op) if op.divides() => SLOW / 4,
        Op::Binary(crate::loops::Binary::Pow) | Op::Callback | Op::Routine(_) | Op::Method(..) => SLOW,
        Op::Binary(_) | Op::Select => 1,
        _ => 0,
    };
    operands.iter().try_fold(own, |sum, operand| Some(sum + operations(operand)?))
}
