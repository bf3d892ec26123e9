//! Finds the maps whose iterations differ in length, so that each thread gets shares from all over the range.

use crate::analysis::affine::normal;
use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::loops::{Axis, Expr, Program, Spread, Stmt, any};

pub fn run(program: &mut Program) {
    program.top_down(&mut |program, stmt, around| {
        let Stmt::Map(map) = stmt else { return };
        let is_free = map.spread == Spread::Threads && map.omp_schedule.is_none() && !map.division.is_blocks;
        if !is_free || (map.is_rectangular() && !any(&map.body, &Stmt::is_loop)) {
            return;
        }
        let effects = Effects::of(&map.body);
        // The counter of a loop in between passes on no more than its own range does.
        let varies = |axis: &Axis| {
            let mut counters = Vec::new();
            crate::loops::walk(&map.body, &mut |inner| counters.extend(inner.axes().iter().map(|own| own.var)));
            let count = normal(&axis.count());
            let still =
                count.rewrite(&mut |part| part.as_var().filter(|var| counters.contains(var)).map(|_| Expr::Int(1)));
            count.mentions(&|var| map.division.divided.contains(&var))
                || effects.affect(&still, Arguments::Apart, &program.vars)
        };
        let differs = |inner: &Stmt| matches!(inner, Stmt::While(..)) || inner.axes().iter().any(varies);
        if map.axes.iter().any(varies) || any(&map.body, &differs) {
            map.division.is_uneven = true;
            program.sites.remark(
                around.site,
                "balance",
                "each thread takes several shares, since iterations differ in length",
                "",
            );
        }
    });
}
