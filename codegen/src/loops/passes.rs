//! How a pass goes through the call.

use super::{Program, SiteId, Spread, Stmt, VarId};
use crate::site::Context;

/// Where a statement stands.
#[derive(Clone, Copy)]
pub struct Around {
    /// The innermost site, which takes the pass's remarks.
    pub site: SiteId,
    pub context: Context,
    /// In one of the two versions of the call: whether the caller's arrays have been found apart.
    pub is_apart: Option<bool>,
}

impl Around {
    pub fn call(site: SiteId) -> Around {
        Around { site, context: Context::Host, is_apart: None }
    }

    /// Where the statements inside `stmt` stand.
    pub fn inside(self, stmt: &Stmt) -> Around {
        let context = match stmt {
            Stmt::Site(site, _) => return Around { site: *site, ..self },
            Stmt::Parallel(_) => Context::Parallel,
            Stmt::Launch(_) => Context::Device,
            Stmt::Map(map) if map.spread == Spread::Threads => Context::Parallel,
            Stmt::Map(map) if map.spread == Spread::GpuGrid => Context::Device,
            _ => self.context,
        };
        Around { context, ..self }
    }
}

type Visit<'v> = &'v mut dyn FnMut(&mut Program, &mut Stmt, Around);

impl Program {
    /// Calls `visit` on the graph's statements: those of the version for arrays that are apart, if there are two.
    pub fn with_versions(&mut self, visit: &mut dyn FnMut(&mut Program, &mut Vec<Stmt>, Around)) {
        self.with_call(|program, body, site| {
            for stmt in body {
                let Stmt::Site(_, graph) = stmt else { continue };
                match &mut graph[..] {
                    [only @ Stmt::If(..)] if program.tests_apart(only) => {
                        let Stmt::If(_, own, _) = only else { continue };
                        visit(program, own, Around { is_apart: Some(true), ..Around::call(site) })
                    }
                    _ => visit(program, graph, Around::call(site)),
                }
            }
        });
    }

    /// Whether it chooses between code for a caller's arrays that are apart, and code for the others.
    pub fn tests_apart(&self, stmt: &Stmt) -> bool {
        matches!((stmt, &self.apart), (Stmt::If(test, ..), Some(apart)) if test.as_var() == Some(apart.var))
    }

    /// Says whether `arrays` are apart where the statement stands, and if so keeps the version for where they are not.
    pub fn rely_on_apart(&mut self, arrays: impl IntoIterator<Item = VarId>, around: Around) -> bool {
        let apart = self.apart.as_mut().filter(|apart| around.is_apart == Some(true) && apart.of(arrays).is_some());
        apart.map(|apart| apart.is_relied_on = true).is_some()
    }

    /// Calls `visit` on every statement of the call, and then on those inside what it has made of it.
    pub fn top_down(&mut self, visit: Visit<'_>) {
        self.with_call(|program, body, site| list(program, body, Around::call(site), true, visit));
    }

    /// Calls `visit` on every statement of the call, after those inside it.
    pub fn bottom_up(&mut self, visit: Visit<'_>) {
        self.with_call(|program, body, site| list(program, body, Around::call(site), false, visit));
    }
}

fn list(program: &mut Program, body: &mut [Stmt], around: Around, parents_first: bool, visit: Visit<'_>) {
    for stmt in body {
        if parents_first {
            visit(program, stmt, around);
        }
        let mut inside = around.inside(stmt);
        let mut arms = if program.tests_apart(stmt) { &[true, false][..] } else { &[] }.iter();
        stmt.for_each_list_mut(&mut |inner| {
            inside.is_apart = arms.next().copied().or(around.is_apart);
            list(program, inner, inside, parents_first, visit)
        });
        if !parents_first {
            visit(program, stmt, around);
        }
    }
}
