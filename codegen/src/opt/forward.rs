//! Puts the value of an integer that is set only once in the place of its name, and drops what is then not needed.
//!
//! Graphs have a symbol for each bound of a loop, which hides that loops are nested directly and have the same range.

use rustc_hash::FxHashSet;

use crate::analysis::effects::Effects;
use crate::analysis::ranges::Ranges;
use crate::analysis::traps::may_trap;
use crate::loops::{Expr, Program, Sites, Stmt, VarId, any, retain, walk_mut};

/// Only in the maps that hold loops.
pub fn in_maps(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut |program, body, _| find_maps(program, body));
    }
}

fn find_maps(program: &mut Program, body: &mut [Stmt]) {
    for stmt in body {
        match stmt {
            Stmt::Map(map) if any(&map.body, &Stmt::is_loop) => region(program, &mut map.body),
            Stmt::Map(_) => {}
            _ => stmt.for_each_list_mut(&mut |inner| find_maps(program, inner)),
        }
    }
}

pub fn everywhere(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut |program, body, _| region(program, body));
    }
}

fn region(Program { vars, sites, .. }: &mut Program, body: &mut Vec<Stmt>) {
    let effects = Effects::of(body);
    let mut forwarded = FxHashSet::default();
    let mut ranges = Ranges::new(&[], body, &effects, vars);
    list(body, &mut ranges, sites, &mut forwarded);
    forwarded.retain(|var| effects.declared.contains(var));
    if forwarded.is_empty() {
        return;
    }
    let mut used =
        |expr: &mut Expr| expr.walk_with_facts(&mut |part| _ = part.as_var().map(|var| forwarded.remove(&var)));
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Assign(Expr::Var(..), value) => used(value),
        Stmt::Site(site, _) => sites[*site].detail.expressions_mut().into_iter().for_each(&mut used),
        _ => {
            if let Stmt::For(counted) = stmt {
                counted
                    .guard
                    .iter()
                    .for_each(|site| sites[*site].detail.expressions_mut().into_iter().for_each(&mut used));
            }
            stmt.for_each_expression_mut(&mut |expr| used(expr))
        }
    });
    retain(
        body,
        &mut |stmt| !matches!(stmt, Stmt::Declare(var, _) | Stmt::Assign(Expr::Var(var, _), _) if forwarded.contains(var)),
    );
}

fn list(body: &mut [Stmt], ranges: &mut Ranges<'_>, sites: &mut Sites, forwarded: &mut FxHashSet<VarId>) {
    let depth = ranges.depth();
    for stmt in body {
        let is_known = |part: &Expr| part.as_var().is_some_and(|var| ranges.value(var).is_some());
        let mut value_of = |part: &Expr| match part.addressed().unwrap_or(part) {
            Expr::Var(..) if part.addressed().is_some() => Some(part.clone()),
            Expr::Var(var, ty) => {
                let value = ranges.value(*var).filter(|value| !may_trap(value))?;
                forwarded.insert(*var);
                Some(value.clone().cast(ty))
            }
            _ => None,
        };
        let mut replace = |expr: &mut Expr| {
            let mut is_worth_it = false;
            expr.walk_with_facts(&mut |part| is_worth_it |= is_known(part));
            if is_worth_it {
                *expr = expr.rewrite(&mut value_of);
            }
        };
        match stmt {
            // The user's C++ may take a variable by reference.
            Stmt::Foreign(_) => {}
            Stmt::Site(site, _) if !sites[*site].shows_data() => {
                sites[*site].detail.expressions_mut().into_iter().for_each(replace)
            }
            _ => stmt.for_each_expression_mut(&mut |expr| replace(expr)),
        }
        let before = ranges.depth();
        ranges.enter_loops(stmt);
        stmt.for_each_list_mut(&mut |inner| list(inner, ranges, sites, forwarded));
        ranges.leave(before);
        ranges.pass(stmt, depth);
    }
    ranges.leave(depth);
}
