//! What becomes of code that a pass puts inside a new parallel map.

use crate::loops::{Axis, Expr, Program, Spread, Stmt, walk_mut};

/// Its own maps get their teams only where the new one has none, which is when `is_shared` fails. A map that has nothing
/// to share but axes for which `is_taken` holds needs none at all.
pub fn put_in_team(program: &mut Program, body: &mut [Stmt], is_shared: &Expr, is_taken: &dyn Fn(&Axis) -> bool) {
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Site(site, _) => program.sites[*site].enter_team(),
        Stmt::For(counted) => counted.guard.iter().for_each(|site| program.sites[*site].enter_team()),
        Stmt::Map(map) if map.spread == Spread::Threads => {
            if map.axes.iter().all(|axis| is_taken(axis) || axis.is_short()) && !crate::loops::any(&map.body, &Stmt::is_long_loop) {
                map.spread = Spread::Sequential;
            } else {
                map.division.conditions.push(!is_shared.clone());
            }
        }
        _ => {}
    });
}
