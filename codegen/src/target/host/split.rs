//! Cuts a large function into parts, since a C++ compiler's time grows faster than a function's length, and since
//! parts can be compiled side by side. A loop that works on arrays itself becomes a part too, since only a function's
//! parameters can be known not to overlap.

use std::slice::from_ref;

use crate::analysis::effects::Effects;
use crate::loops::{Outlined, Program, Restrict, Stmt, any, jumps_out, walk};

/// A part has about this much weight, which is a second or two of an optimising compiler's time.
const PART_WEIGHT: usize = 1200;
/// A loop takes about as long to optimise as this many plain statements.
const LOOP_WEIGHT: usize = 30;
/// Anything lighter is not worth a call.
const LEAST_WEIGHT: usize = 60;

/// What `body` costs to compile. Sites count for nothing, so marks do not move the cuts.
fn weight(body: &[Stmt]) -> usize {
    let mut total = 0;
    walk(body, &mut |stmt| {
        total += match stmt {
            Stmt::For(_) | Stmt::While(..) | Stmt::Parallel(_) => LOOP_WEIGHT,
            Stmt::Site(..) | Stmt::Block(_) | Stmt::Declare(..) => 0,
            _ => 1,
        };
    });
    total
}

pub fn run(program: &mut Program) {
    if program.device.is_none() {
        if_large(&mut program.call.body);
        loops(&mut program.call.body);
    }
}

/// Cuts up `body`, whose variables are those of one thread.
pub fn if_large(body: &mut Vec<Stmt>) {
    if weight(body) > 2 * PART_WEIGHT {
        list(body);
    }
}

fn part(body: Vec<Stmt>, is_large: bool) -> Stmt {
    Stmt::Outlined(Box::new(Outlined { name: "part".into(), is_part: true, is_large, restrict: Restrict::None, body }))
}

/// Whether a statement touches elements, other than in the functions that it calls.
fn touches_arrays(stmt: &Stmt) -> bool {
    let mut found = !Effects::own(stmt).touched.is_empty();
    stmt.for_each_list(&mut |inner| found = found || inner.iter().any(touches_arrays));
    found && !matches!(stmt, Stmt::Outlined(_) | Stmt::Parallel(_))
}

fn loops(body: &mut [Stmt]) {
    for stmt in body.iter_mut().filter(|stmt| !matches!(stmt, Stmt::Outlined(_) | Stmt::Parallel(_))) {
        // A library node's loops have no sites in them.
        let is_short =
            matches!(stmt, Stmt::For(repeat) if !any(&repeat.body, &|inner| matches!(inner, Stmt::Site(..))));
        if stmt.is_loop()
            && !is_short
            && touches_arrays(stmt)
            && can_move(stmt)
            && weight(from_ref(stmt)) <= 2 * PART_WEIGHT
        {
            *stmt = part(vec![stmt.take()], false);
        } else {
            stmt.for_each_list_mut(&mut |inner| loops(inner));
        }
    }
}

fn list(body: &mut Vec<Stmt>) {
    let (mut run, mut run_weight) = (Vec::new(), 0);
    for mut stmt in std::mem::take(body) {
        let own = weight(from_ref(&stmt));
        let movable = own <= PART_WEIGHT && can_move(&stmt);
        if !movable || run_weight + own > PART_WEIGHT {
            flush(&mut run, std::mem::take(&mut run_weight), body);
        }
        if movable {
            run.push(stmt);
            run_weight += own;
            continue;
        }
        if own > PART_WEIGHT && !matches!(stmt, Stmt::Parallel(_) | Stmt::Outlined(_)) {
            stmt.for_each_list_mut(&mut |inner| list(inner));
        }
        body.push(stmt);
    }
    flush(&mut run, run_weight, body);
}

fn flush(run: &mut Vec<Stmt>, weight: usize, out: &mut Vec<Stmt>) {
    if weight < LEAST_WEIGHT {
        out.append(run);
    } else {
        out.push(part(std::mem::take(run), true));
    }
}

/// Whether nothing after `stmt` needs what it declares, and no jump enters or leaves it.
fn can_move(stmt: &Stmt) -> bool {
    !matches!(stmt, Stmt::Declare(..) | Stmt::Label(_)) && !jumps_out(from_ref(stmt))
}
