//! Gives the passes that reorder whole loops a version of the call in which the caller's arrays are apart.
//!
//! The other version stays as the graph has it, and is dropped again unless a pass has relied on the difference.

use flowprobe_ir::identifiers;

use crate::loops::{Program, Stmt, any};
use crate::site::Context;

/// The statements of the graph's own site.
fn graph_of(body: &mut [Stmt]) -> &mut Vec<Stmt> {
    let found = body.iter_mut().find_map(|stmt| if let Stmt::Site(_, inner) = stmt { Some(inner) } else { None });
    found.expect("every call has the site of its graph")
}

pub fn split(program: &mut Program) {
    if program.device.is_some() {
        return;
    }
    program.bottom_up(&mut |_, stmt, around| match stmt {
        Stmt::Copy(copy) if around.context != Context::Device && copy.source.rank() + copy.destination.rank() == 0 => {
            *stmt = copy.element(copy.destination.first(), copy.source.first())
        }
        _ => {}
    });
    let Some(apart) = program.apart.as_ref().map(|apart| program.vars.value(apart.var)) else { return };
    program.with_call(|program, body, site| {
        // A second version of the user's C++ would have static variables of its own.
        let has_state = |stmt: &Stmt| match stmt {
            Stmt::Foreign(own) => {
                program.has_user_definitions
                    || identifiers(&own.code).any(|word| ["static", "thread_local"].contains(&word))
            }
            _ => false,
        };
        if any(body, &has_state) {
            return program.sites.remark(site, "versions", "has one version, since its C++ may keep values", "");
        }
        let graph = graph_of(body);
        let other = program.duplicate(graph);
        *graph = vec![Stmt::If(apart, std::mem::take(graph), other)];
    });
}

pub fn join(program: &mut Program) {
    let Some(apart) = program.apart.clone() else { return };
    program.with_call(|program, body, site| {
        let graph = graph_of(body);
        match &mut graph[..] {
            [Stmt::If(test, ..)] if test.as_var() != Some(apart.var) => {}
            [Stmt::If(..)] if apart.is_relied_on => {
                program.sites.remark(site, "versions", "has a plain version for a caller whose arrays overlap", "")
            }
            [Stmt::If(_, own, _)] => *graph = std::mem::take(own),
            _ => {}
        }
    });
}
