//! What becomes of code that a pass puts inside a new parallel map.

use crate::loops::{Axis, Detail, Expr, Map, Program, Spread, Stmt, any, walk_mut};
use crate::site::Context;

/// Its own maps get their teams only where the new one has none, which is when `is_shared` fails. A map that has nothing
/// to share but axes for which `is_taken` holds needs none at all.
pub fn put_in_team(program: &mut Program, body: &mut [Stmt], is_shared: &Expr, is_taken: &dyn Fn(&Axis) -> bool) {
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Site(site, inside) => {
            program.sites[*site].context = Context::Parallel;
            // A team would need an atomic update for the total of a routine's loops.
            if matches!(program.sites[*site].detail, Detail::Library(_)) {
                walk_mut(inside, &mut |inner| match inner {
                    Stmt::Map(map) if !any(&map.body, &Stmt::is_loop) => keep_to_one_thread(map),
                    _ => {}
                });
            }
        }
        Stmt::For(counted) => counted.guard.iter().for_each(|site| program.sites[*site].context = Context::Parallel),
        Stmt::Map(map) if map.spread == Spread::Threads => {
            if map.axes.iter().all(|axis| is_taken(axis) || axis.is_short()) && !any(&map.body, &Stmt::is_long_loop) {
                keep_to_one_thread(map);
            } else {
                map.division.conditions.push(!is_shared.clone());
            }
        }
        _ => {}
    });
}

fn keep_to_one_thread(map: &mut Map) {
    (map.spread, map.division.conditions) = (Spread::Sequential, Vec::new());
}
