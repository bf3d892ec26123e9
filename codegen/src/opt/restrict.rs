//! Tells the C++ compiler which of a function's pointers do not overlap.

use crate::analysis::alias;
use crate::analysis::effects::{Effects, ignores_overlap, mixes_arguments};
use crate::loops::{Apart, Outlined, Program, Restrict, Stmt, Vars, any};

pub fn run(program: &mut Program) {
    program.bottom_up(&mut |program, stmt, around| {
        let Stmt::Outlined(function) = stmt else { return };
        let (restrict, remark) = choose(function, program.apart.as_ref(), &program.vars);
        let (restrict, remark) = match (restrict, around.is_apart) {
            (Restrict::IfApart, Some(true)) => (Restrict::All, "runs only where the caller's arrays are apart"),
            (Restrict::IfApart, Some(false)) => (Restrict::Own, "runs only where the caller's arrays overlap"),
            _ => (restrict, remark),
        };
        function.restrict = restrict;
        program.sites.remark(around.site, "restrict", remark, "");
    });
}

fn choose(function: &Outlined, apart: Option<&Apart>, vars: &Vars) -> (Restrict, &'static str) {
    let effects = Effects::of(&function.body);
    if effects.all().chain(effects.kept.iter().copied()).any(|var| alias::is_open(var, vars)) {
        (Restrict::None, "a reference, a structure or a `may_alias` argument may lead to any array")
    } else if !mixes_arguments(&effects, vars) || ignores_overlap(iteration(&function.body), &effects, vars) {
        (Restrict::All, "no two arrays overlap in a way that matters")
    } else if apart.and_then(|apart| apart.of(effects.all())).is_none()
        || any(&function.body, &|stmt| matches!(stmt, Stmt::Foreign(_)))
        || !uses_arguments(&function.body, vars)
    {
        // A second version of the user's C++ would have static variables of its own.
        (Restrict::Own, "the caller's arrays may overlap")
    } else {
        (Restrict::IfApart, "has a second version, for a caller whose arrays overlap")
    }
}

/// The body of the innermost of the independent loops that make up `body`, with nothing before them but declarations.
fn iteration(body: &[Stmt]) -> &[Stmt] {
    let is_idle = |stmt: &Stmt| matches!(stmt, Stmt::Declare(..)) && Effects::own(stmt).touched.is_empty();
    match body {
        [before @ .., Stmt::For(repeat)] if repeat.independent && before.iter().all(is_idle) => iteration(&repeat.body),
        _ => body,
    }
}

/// Whether `body` itself touches the caller's arrays, rather than only the functions that it calls.
fn uses_arguments(body: &[Stmt], vars: &Vars) -> bool {
    body.iter().filter(|stmt| !matches!(stmt, Stmt::Outlined(_))).any(|stmt| {
        let mut found = Effects::own(stmt).touched.iter().any(|var| alias::is_argument(*var, vars));
        stmt.for_each_list(&mut |inner| found = found || uses_arguments(inner, vars));
        found
    })
}
