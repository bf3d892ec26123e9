//! Orders a map's loops so that the innermost takes the smallest steps through memory.

use std::cmp::Reverse;

use crate::analysis::cost::{distances, for_each_first_element};
use crate::analysis::traps::axes_may_move;
use crate::loops::{Element, Expr, Map, Program, Spread, Stmt, VarId, walk};

pub fn run(program: &mut Program) {
    program.top_down(&mut |program, stmt, around| {
        let Stmt::Map(map) = stmt else { return };
        let on_host = matches!(map.spread, Spread::Threads | Spread::Sequential);
        if !on_host || map.axes.len() < 2 || map.division.free.is_empty() {
            return;
        }
        let remark = if map.omp_schedule.is_some() || !axes_may_move(map) {
            "keeps its order, since it has an OpenMP schedule or a range that needs the loops around it"
        } else if reorder(map) {
            "has its loops in the order of memory"
        } else {
            "keeps its order, since no other that is allowed is better"
        };
        program.sites.remark(around.site, "order", remark, "");
    });
}

/// Says whether anything has moved.
fn reorder(map: &mut Map) -> bool {
    let counters: Vec<VarId> = map.axes.iter().map(|axis| axis.var).collect();
    let add = |costs: &mut [u32], element: &Element, weight: u32| {
        costs.iter_mut().zip(distances(element, &counters)).for_each(|(cost, distance)| *cost += weight * distance);
    };
    let (mut costs, mut of_updates) = (vec![0; counters.len()], vec![0; counters.len()]);
    for_each_first_element(&map.body, &mut |element, weight| add(&mut costs, element, weight));
    walk(&map.body, &mut |stmt| {
        if let Stmt::Update(update) = stmt
            && let Expr::Element(element) = &update.target
        {
            add(&mut of_updates, element, 1);
        }
    });
    // An axis that no address shows, such as one that goes through a symbol, gives no reason to move anything.
    if costs.contains(&0) {
        costs.fill(0);
    }
    // Where the cost is the same, as in `y[i] += x[i + k] * w[k]`, the axis that is summed over is often short.
    // The one that moves both the operands and the result makes the better vector loop.
    let moves_both = |axis: usize| (1..costs[axis]).contains(&of_updates[axis]);
    let mut order: Vec<usize> = (0..counters.len()).collect();
    order
        .sort_by_key(|&axis| (Reverse(costs[axis]), moves_both(axis), !map.division.divided.contains(&counters[axis])));
    // The axes that are not free keep their order among themselves.
    let is_bound = |axis: &usize| !map.division.free.contains(&counters[*axis]);
    let places = order.iter_mut().filter(|axis| is_bound(axis));
    places.zip((0..counters.len()).filter(is_bound)).for_each(|(place, axis)| *place = axis);
    map.axes = order.iter().map(|axis| map.axes[*axis].clone()).collect();
    !order.is_sorted()
}
