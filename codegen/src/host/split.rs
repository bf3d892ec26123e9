//! Cuts a large function into parts, since a C++ compiler's time grows faster than a function's length, and since
//! parts can be compiled side by side.

use crate::tree::{Outlined, Stmt, jumps_out, pointed_at, walk};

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
            Stmt::Site(..) | Stmt::Block(_) | Stmt::Guard(_) | Stmt::Text(_) | Stmt::Declare(..) => 0,
            _ => 1,
        };
    });
    total
}

pub fn into_parts(body: &mut Vec<Stmt>) {
    // A part works on copies of the scalars that it writes, so none may be pointed at.
    if weight(body) > 2 * PART_WEIGHT && pointed_at(body).is_empty() {
        list(body);
    }
}

fn list(body: &mut Vec<Stmt>) {
    let (mut run, mut run_weight) = (Vec::new(), 0);
    for mut stmt in std::mem::take(body) {
        let own = weight(std::slice::from_ref(&stmt));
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
        out.push(Stmt::Outlined(Box::new(Outlined { name: "part".into(), is_part: true, body: std::mem::take(run) })));
    }
}

/// Whether nothing after `stmt` needs what it declares, and no jump enters or leaves it.
fn can_move(stmt: &Stmt) -> bool {
    !matches!(stmt, Stmt::Declare(..) | Stmt::Label(_)) && !jumps_out(std::slice::from_ref(stmt), &|_| true)
}
