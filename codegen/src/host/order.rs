//! Orders a map's loops so that the innermost takes the smallest steps through memory.

use crate::tree::{Ex, Map, Stmt, VarId, walk};

/// What an access costs a loop that does not move it.
const INVARIANT: u32 = 0;
const UNIT: u32 = 1;
/// For each factor of a stride.
const FACTOR: u32 = 16;

fn factors(ex: &Ex) -> u32 {
    match ex {
        Ex::Binary("*", parts) => factors(&parts[0]) + factors(&parts[1]),
        Ex::Int(value) => value.unsigned_abs().max(1).ilog2() * FACTOR / 8,
        _ => FACTOR,
    }
}

/// Roughly the logarithm of how far `offset` moves when `var` grows by one.
fn stride(offset: &Ex, var: VarId) -> u32 {
    match offset {
        Ex::Var(found) if *found == var => UNIT,
        Ex::Binary("*", parts) => match [stride(&parts[0], var), stride(&parts[1], var)] {
            [INVARIANT, INVARIANT] => INVARIANT,
            [INVARIANT, inner] => inner + factors(&parts[0]),
            [inner, _] => inner + factors(&parts[1]),
        },
        _ => offset.operands().iter().map(|operand| stride(operand, var)).max().unwrap_or(INVARIANT),
    }
}

/// The offset of every access.
fn offsets(map: &Map) -> Vec<&Ex> {
    let mut offsets: Vec<&Ex> = Vec::new();
    walk(&map.body, &mut |stmt| {
        if let Stmt::Assign(Ex::Index(target), _) = stmt {
            // A store counts twice.
            offsets.push(&target[1]);
        }
        stmt.for_each_expression(&mut |ex| {
            ex.walk(&mut |part| offsets.extend(if let Ex::Index(parts) = part { Some(&parts[1]) } else { None }))
        });
    });
    offsets
}

/// How many accesses in `map` take every iteration to another cache line.
pub fn scattered_accesses(map: &Map) -> usize {
    let moving = || map.axes.iter().filter(|axis| axis.count() != Ex::Int(1));
    let smallest = |offset: &Ex| moving().map(|axis| stride(offset, axis.var)).filter(|step| *step != INVARIANT).min();
    offsets(map).into_iter().filter(|offset| smallest(offset).is_some_and(|step| step >= FACTOR)).count()
}

/// The map has to be rectangular. Axes that are alike keep their order.
pub fn by_memory(map: &mut Map) {
    if map.axes.len() < 2 {
        return;
    }
    let offsets = offsets(map);
    let cost = |var: VarId| offsets.iter().map(|offset| stride(offset, var)).sum::<u32>();
    // An axis that no address shows, such as one that goes through a symbol, gives no reason to move anything.
    if map.axes.iter().all(|axis| cost(axis.var) > 0) {
        let costs: Vec<(VarId, u32)> = map.axes.iter().map(|axis| (axis.var, cost(axis.var))).collect();
        map.axes.sort_by_key(|axis| {
            std::cmp::Reverse(costs.iter().find(|(var, _)| *var == axis.var).map(|(_, cost)| *cost))
        });
    }
}
