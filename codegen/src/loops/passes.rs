//! How a pass goes through the call.

use super::{Program, SiteId, Spread, Stmt};
use crate::site::Context;

/// Where a statement stands.
#[derive(Clone, Copy)]
pub struct Around {
    /// The innermost site, which takes the pass's remarks.
    pub site: SiteId,
    pub context: Context,
}

impl Around {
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
    /// Calls `visit` on every statement of the call, and then on those inside what it has made of it.
    pub fn top_down(&mut self, visit: Visit<'_>) {
        self.with_call(|program, body, site| list(program, body, Around { site, context: Context::Host }, true, visit));
    }

    /// Calls `visit` on every statement of the call, after those inside it.
    pub fn bottom_up(&mut self, visit: Visit<'_>) {
        self.with_call(|program, body, site| {
            list(program, body, Around { site, context: Context::Host }, false, visit)
        });
    }
}

fn list(program: &mut Program, body: &mut [Stmt], around: Around, parents_first: bool, visit: Visit<'_>) {
    for stmt in body {
        if parents_first {
            visit(program, stmt, around);
        }
        let inside = around.inside(stmt);
        stmt.for_each_list_mut(&mut |inner| list(program, inner, inside, parents_first, visit));
        if !parents_first {
            visit(program, stmt, around);
        }
    }
}
