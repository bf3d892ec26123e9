//! Whether a run gains from blocks, and what they are to be like.

use crate::analysis::affine::{Poly, difference, normal};
use crate::analysis::alias;
use crate::analysis::columns::{Lie, Outline, Verdict};
use crate::analysis::traps::may_trap;
use crate::loops::{Columns, Expr, Narrowed, Spread, Stmt};

/// The bytes that an element takes in the cache: beside its neighbours, and in a line of its own.
const ELEMENT: i64 = 8;
const LINE: i64 = 64;

/// Its list of loops is still empty.
pub fn of(verdict: &Verdict, outlines: &[Outline<'_>]) -> Option<Columns> {
    let is_beside = |lie: &Lie| lie.buffer.strides[lie.axis] == Expr::Int(1);
    let written = || verdict.written.iter().map(|var| &verdict.lies[var]);
    // A line of a temporary says little about the arrays that it is taken from.
    let are_lanes = written().filter(|lie| lie.buffer.strides.len() > 1).any(is_beside) || written().all(is_beside);
    let (mut span, mut widest) = (None::<[Expr; 2]>, Expr::Int(1));
    let (mut teams, mut is_repeated, mut is_thin, mut are_all_thin) = (0, false, false, true);
    for &(at, own, offset) in &verdict.loops {
        let (outline, each) = (&outlines[at], &outlines[at].loops[own]);
        let axis = each.axis?;
        let ends = [&axis.start, &axis.stop].map(|end| normal(&(end.clone() + Expr::Int(offset))));
        span = Some(match span {
            None => ends,
            Some([first, last]) => [extreme(first, &ends[0], false), extreme(last, &ends[1], true)],
        });
        let others = Vec::from_iter(each.stmt.axes().iter().filter(|other| other.var != axis.var));
        let is_known = |count: &Expr| {
            !may_trap(count) && !count.mentions(&|var| verdict.unsteady.contains(&var) || var == axis.var)
        };
        widest = extreme(widest, &Expr::product(others.iter().map(|other| other.count()).filter(is_known)), true);
        let around = || outline.around(Some(own)).map(|outer| outline.loops[outer].stmt);
        let is_team = |stmt: &Stmt| matches!(stmt, Stmt::Map(map) if map.spread == Spread::Threads);
        if around().any(is_team) && !axis.is_short() {
            let is_alone = around()
                .filter(|stmt| is_team(stmt))
                .flat_map(Stmt::axes)
                .all(|other| other.var == axis.var || other.is_short());
            let repeats = around().any(|stmt| !is_team(stmt) && stmt.is_long_loop() && !std::ptr::eq(stmt, each.stmt));
            (teams, is_repeated) = (teams + 1, is_repeated || repeats);
            (is_thin, are_all_thin) = (is_thin || (is_alone && repeats), are_all_thin && is_alone);
        }
    }
    // To cut the rows of a map that has more to share would only slow its streams.
    if !(is_repeated || teams > 1) || (are_lanes && !is_thin && !are_all_thin) {
        return None;
    }
    let narrow = |(var, count): &(_, Expr)| {
        let Lie { buffer, axis, offset } = verdict.lies.get(var).filter(|_| !verdict.loose.contains(var))?.clone();
        let extents = buffer.extents.iter().cloned().collect::<Option<Vec<_>>>()?;
        let order = alias::dense_order(&buffer).filter(|order| order.contains(&axis))?;
        let is_whole = difference(count, &Expr::product(extents)) == Some(0);
        is_whole.then(|| Narrowed { buffer: (*buffer).clone(), order, axis, offset })
    };
    let used =
        verdict.allocated.iter().filter(|(var, _)| verdict.lies.contains_key(var) || verdict.loose.contains(var));
    let narrowed = used.map(narrow).collect::<Option<_>>()?;
    let each = if are_lanes || widest != Expr::Int(1) { ELEMENT } else { LINE };
    let bytes = Expr::Int(each * verdict.lies.len() as i64) * widest;
    Some(Columns { loops: Vec::new(), span: span?, narrowed, are_lanes, bytes })
}

/// The greater or the less of the two. `known` is the same of several, none of which it names twice.
fn extreme(known: Expr, new: &Expr, greater: bool) -> Expr {
    let (op, sign) = if greater { (crate::loops::Binary::Max, 1) } else { (crate::loops::Binary::Min, -1) };
    let mut parts = Vec::new();
    let mut rest = &known;
    while let Some((_, left, right)) = rest.as_binary().filter(|(own, ..)| *own == op) {
        parts.push(right);
        rest = left;
    }
    parts.push(rest);
    let gap = |part: &&Expr| Poly::of(part).plus(&Poly::of(new), -1)?.constant();
    if parts.iter().filter_map(gap).any(|gap| gap * sign >= 0) { known } else { Expr::wide(op, known, new.clone()) }
}
