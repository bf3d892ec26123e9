//! Leaves a map to the calling thread where waking a team would take longer than it saves.

use crate::analysis::cost;
use crate::loops::{Binary, Expr, Program, Spread, Stmt};

/// In the units of [`cost`]. Where the work is only known at run time, the macro of the same name and value decides.
const TEAM_THRESHOLD: i64 = 24_000;

pub fn run(program: &mut Program) {
    program.top_down(&mut |program, stmt, around| {
        let Stmt::Map(map) = stmt else { return };
        if map.spread != Spread::Threads || map.division.is_blocks {
            return;
        }
        let remark = match cost::of_map(map).filter(|_| map.omp_threads == 0 && map.omp_schedule.is_none()) {
            None => "always has a team, since it has OpenMP settings or code whose work or thread matters",
            Some(Expr::Int(TEAM_THRESHOLD..)) => "has enough work for a team",
            Some(Expr::Int(_)) => {
                map.spread = Spread::Sequential;
                "has too little work for a team"
            }
            Some(work) => {
                map.division.conditions.push(Expr::binary(Binary::Ge, work, cost::team_threshold()));
                "gets a team if its ranges give it enough work"
            }
        };
        program.sites.remark(around.site, "small", remark, "");
    });
}
