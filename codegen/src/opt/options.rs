//! Takes for granted that a call chooses one of the options that a loop has a branch for, if the loop needs its result.
//!
//! Models set a scalar in each arm of such a choice, and have no arm for an option that does not exist. The scalar would
//! then keep the value from the iteration before, which ties them together. A call with such an option runs the plain
//! version.

use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::analysis::liveness::scalars_live_into;
use crate::analysis::traps::may_trap;
use crate::loops::{Binary, Expr, Program, Stmt, any, walk_mut};

pub fn run(program: &mut Program) {
    program.with_versions(&mut |program, body, around| {
        if around.is_apart != Some(true) || !any(body, &|stmt| open_choice(stmt).is_some()) {
            return;
        }
        let (effects, mut granted) = (Effects::of(body), Vec::new());
        let is_fixed = |test: &Expr| !may_trap(test) && !effects.affect(test, Arguments::MayOverlap, &program.vars);
        walk_mut(body, &mut |stmt| {
            let Stmt::For(own) = stmt else { return };
            if any(&own.body, &|inner| open_choice(inner).is_some_and(|tests| is_fixed(&tests))) {
                let (mut closed, mut tests) = (own.body.clone(), Vec::new());
                close_all(&mut closed, &is_fixed, &mut tests);
                let (before, after) = (scalars_live_into(&own.body), scalars_live_into(&closed));
                if before.difference(&after).any(|var| program.vars[*var].is_plain() && effects.changes(*var)) {
                    own.body = closed;
                    granted.append(&mut tests);
                }
            }
        });
        if let Some((apart, test)) = program.apart.as_mut().zip(Expr::all(granted)) {
            (apart.test, apart.is_relied_on) = (Expr::binary(Binary::And, test, apart.test.clone()), true);
            program.sites.remark(
                around.site,
                "options",
                "runs its plain version for an option that a choice has no arm for",
                "",
            );
        }
    });
}

/// Whether any arm is taken, if the statement compares one value with several others and has no arm for the rest.
fn open_choice(stmt: &Stmt) -> Option<Expr> {
    let Stmt::If(first, _, otherwise) = stmt else { return None };
    let (mut any_holds, mut rest) = (first.clone(), bare(otherwise));
    let option =
        |test: &Expr| test.as_binary().filter(|(op, ..)| *op == Binary::Eq).map(|(_, option, _)| option.clone());
    while let [Stmt::If(test, _, otherwise)] = rest {
        (option(test)? == option(first)?).then_some(())?;
        (any_holds, rest) = (Expr::binary(Binary::Or, any_holds, test.clone()), bare(otherwise));
    }
    (rest.is_empty() && any_holds != *first).then_some(any_holds)
}

/// Without the sites around all of it.
fn bare(body: &[Stmt]) -> &[Stmt] {
    if let [Stmt::Site(_, inner) | Stmt::Block(inner)] = body { bare(inner) } else { body }
}

/// Drops the test of the last arm of each such choice, and adds what that takes for granted to `tests`.
fn close_all(body: &mut [Stmt], is_fixed: &dyn Fn(&Expr) -> bool, tests: &mut Vec<Expr>) {
    for stmt in body {
        if let Some(test) = open_choice(stmt).filter(is_fixed) {
            tests.push(test);
            close(stmt);
        }
        stmt.for_each_list_mut(&mut |inner| close_all(inner, is_fixed, tests));
    }
}

fn close(choice: &mut Stmt) {
    match choice {
        Stmt::If(_, then, otherwise) if bare(otherwise).is_empty() => *choice = Stmt::Block(std::mem::take(then)),
        Stmt::If(_, _, rest) | Stmt::Site(_, rest) | Stmt::Block(rest) => close(&mut rest[0]),
        _ => {}
    }
}
