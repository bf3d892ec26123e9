//! Turns maps and copies on the host into loops, thread teams and calls, and makes them fast.
//!
//! Nothing here looks at marks, and every site stays where it is, so the program that is timed is the one that ships.

mod accumulate;
mod copies;
mod cost;
mod maps;
mod order;
mod pool;
mod private;
mod split;

pub(crate) use copies::{element_copy, elementwise};

use crate::tree::{Program, Stmt, Vars, Verbatim};
use crate::{Site, SiteKind};

pub(crate) fn run(program: &mut Program) {
    let mut bodies = program.bodies_mut().map(std::mem::take);
    for body in &mut bodies {
        Pass { vars: &mut program.vars, text: &mut program.text }.list(body, Place::default());
    }
    pool::share_buffers(&mut bodies[1], &mut program.vars);
    if !program.uses_gpu {
        split::into_parts(&mut bodies[1]);
    }
    [program.init.body, program.call.body, program.exit.body] = bodies;
}

struct Pass<'p> {
    vars: &'p mut Vars,
    text: &'p mut Verbatim,
}

#[derive(Clone, Copy, Default)]
struct Place<'s> {
    /// The site of the map whose statement this is.
    site: Option<&'s Site>,
    in_parallel: bool,
    /// Whether a map around it already is a function of its own.
    outlined: bool,
}

impl Pass<'_> {
    fn list(&mut self, body: &mut [Stmt], place: Place<'_>) {
        body.iter_mut().for_each(|stmt| self.statement(stmt, place));
    }

    fn statement(&mut self, stmt: &mut Stmt, place: Place<'_>) {
        match stmt {
            Stmt::Site(site, body) => {
                self.list(body, Place { site: (site.kind == SiteKind::Map).then_some(&**site), ..place });
            }
            Stmt::Copy(copy) => {
                *stmt = self.copy(copy, place);
                self.statement(stmt, Place { site: None, ..place });
            }
            Stmt::Parallel(team) => self.list(&mut team.body, Place { site: None, in_parallel: true, outlined: true }),
            Stmt::Map(_) => {
                if let Stmt::Map(map) = std::mem::replace(stmt, Stmt::Break) {
                    *stmt = self.map(*map, place);
                }
            }
            _ => stmt.for_each_list_mut(&mut |inner| self.list(inner, Place { site: None, ..place })),
        }
    }
}
