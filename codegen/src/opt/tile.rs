//! Runs two directly nested, independent loops in tiles, where one array lies along each.

use flowprobe_ir::Type;

use crate::analysis::cost::{FACTOR, distances, for_each_element};
use crate::analysis::traps::may_trap;
use crate::loops::{Axis, Expr, For, Program, Stmt, any};
use crate::site::Context;

/// The rows of a tile fit the first cache several times, and each is a few of its lines long.
const SIDE: i64 = 32;

pub fn run(program: &mut Program) {
    program.bottom_up(&mut |program, stmt, around| {
        let Stmt::For(outer) = stmt else { return };
        let [Stmt::For(inner)] = &outer.body[..] else { return };
        if around.context == Context::Device || !may_tile(outer, inner) || !pays(outer, inner) {
            return;
        }
        let For { axis: rows, body, .. } = &mut **outer;
        let [Stmt::For(inner)] = &mut body[..] else { return };
        let tiles = [rows, &mut inner.axis].map(|axis| {
            let var = program.vars.add(format!("{}_tile", program.vars[axis.var].name), Type::Int64);
            let tiles = Axis { var, step: Expr::Int(SIDE), ..axis.clone() };
            (axis.start, axis.stop) = (tiles.counter(), (tiles.counter() + Expr::Int(SIDE)).min(tiles.stop.clone()));
            tiles
        });
        *stmt = tiles.into_iter().rfold(stmt.take(), |body, axis| {
            Stmt::For(Box::new(For { independent: true, is_blocks: true, ..For::new(axis, vec![body]) }))
        });
        program.sites.remark(around.site, "tile", "runs in tiles, since its arrays lie in different directions", "");
    });
}

fn may_tile(outer: &For, inner: &For) -> bool {
    let is_long = |own: &For| own.axis.count().as_int().is_none_or(|count| count > 2 * SIDE);
    let is_plain = |own: &For| own.independent && own.hint.is_none() && own.axis.step == Expr::Int(1) && is_long(own);
    let stays = |bound: &Expr| !may_trap(bound) && !bound.mentions(&|var| var == outer.axis.var);
    is_plain(outer)
        && is_plain(inner)
        && inner.axis.bounds().into_iter().chain(outer.axis.bounds()).all(stays)
        && !any(&inner.body, &Stmt::is_long_loop)
}

/// Whether the inner loop takes one element from each line of an array, and the outer one comes back for the next.
fn pays(outer: &For, inner: &For) -> bool {
    let mut found = false;
    for_each_element(&inner.body, &mut |element, _| {
        let steps = distances(element, &[outer.axis.var, inner.axis.var]);
        found |= steps[0] == 1 && steps[1] >= FACTOR;
    });
    found
}
