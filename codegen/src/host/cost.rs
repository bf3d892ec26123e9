//! Estimates a map's work before it runs, to decide whether threads are worth waking.
//!
//! The unit is about one load, store or arithmetic operation.

use rustc_hash::FxHashSet;

use crate::tree::{Axis, Ex, Map, Stmt, VarId, walk};

/// The iterations assumed for a loop whose length depends on the iteration around it, or on data.
const UNKNOWN_TRIPS: i64 = 64;
/// A call into the maths library, a division or an atomic update.
const SLOW: i64 = 16;
/// An access that needs a cache line of its own.
const CACHE_LINE: i64 = 24;
/// A library routine, or a copy whose size is not known here.
const ROUTINE: i64 = 2000;

/// Nothing where the work cannot be bounded, or where the code can tell which thread runs it.
pub fn of_map(map: &Map) -> Option<Ex> {
    let estimate = Estimate::before(map);
    Some(
        estimate.loops(&map.axes)
            * (estimate.list(&map.body)? + Ex::Int(1 + CACHE_LINE * super::order::scattered_accesses(map) as i64)),
    )
}

/// The number of a map's own iterations.
pub fn iterations(map: &Map) -> Ex {
    Estimate::before(map).loops(&map.axes)
}

struct Estimate {
    /// The variables that do not exist before the map.
    inner: FxHashSet<VarId>,
}

impl Estimate {
    fn before(map: &Map) -> Estimate {
        let mut inner: FxHashSet<VarId> = map.axes.iter().map(|axis| axis.var).collect();
        walk(&map.body, &mut |stmt| stmt.for_each_declared(&mut |var| _ = inner.insert(var)));
        Estimate { inner }
    }

    fn count(&self, count: Ex) -> Ex {
        let mut reads_memory = false;
        count.walk(&mut |part| reads_memory |= matches!(part, Ex::Index(_)));
        if reads_memory || count.mentions(&|var| self.inner.contains(&var)) { Ex::Int(UNKNOWN_TRIPS) } else { count }
    }

    fn loops(&self, axes: &[Axis]) -> Ex {
        axes.iter().fold(Ex::Int(1), |product, axis| product * self.count(axis.count()))
    }

    fn list(&self, body: &[Stmt]) -> Option<Ex> {
        body.iter().try_fold(Ex::Int(0), |sum, stmt| Some(sum + self.statement(stmt)?))
    }

    fn statement(&self, stmt: &Stmt) -> Option<Ex> {
        let mut own = Some(0);
        if !matches!(stmt, Stmt::Site(..)) {
            stmt.for_each_expression(&mut |ex| own = own.zip(operations(ex)).map(|(a, b)| a + b));
        }
        let mut inside = Some(Ex::Int(0));
        stmt.for_each_list(&mut |body| inside = inside.take().zip(self.list(body)).map(|(a, b)| a + b));
        let (own, inside) = (Ex::Int(own?), inside?);
        Some(match stmt {
            Stmt::Foreign(_) => return None,
            Stmt::Map(map) => self.loops(&map.axes) * (inside + Ex::Int(1)),
            Stmt::For(repeat) => self.count(repeat.axis.count()) * (inside + Ex::Int(1)),
            Stmt::While(..) => Ex::Int(UNKNOWN_TRIPS) * (own + inside),
            Stmt::Copy(copy) => self.count(copy.source.count()) * Ex::Int(2),
            Stmt::Update(update) if update.atomic && update.combine.reduction.is_none() => own + Ex::Int(SLOW),
            Stmt::Eval(_) => own + Ex::Int(ROUTINE),
            _ => own + inside,
        })
    }
}

fn operations(ex: &Ex) -> Option<i64> {
    let own = match ex {
        Ex::Call(name, _) if name.contains("thread") || !name.starts_with("fp::") => return None,
        // Address arithmetic is free, but an address that is loaded is not.
        Ex::Index(parts) => return Some(1 + i64::from(matches!(parts[1], Ex::Index(_)))),
        Ex::Call(name, _) if matches!(name.as_str(), "fp::min" | "fp::max" | "fp::abs") => 1,
        Ex::Call(..) | Ex::Invoke(_) => SLOW,
        Ex::Binary("/" | "%", _) => SLOW / 4,
        Ex::Binary(..) | Ex::Select(_) => 1,
        _ => 0,
    };
    ex.operands().iter().try_fold(own, |sum, operand| Some(sum + operations(operand)?))
}
