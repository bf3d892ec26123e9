//! Gives each stretch of a Python tasklet the site of its own source line, where the code names those.

use flowprobe_ir::{Meta, Name, SourcePosition, Statement};

use super::Lowerer;
use crate::loops::{Expr, Stmt};
use crate::site::{Element, SiteKind};

/// A tasklet's statements, without those that name a line.
pub(super) struct Lines<'s> {
    stretches: Vec<(Option<SourcePosition>, &'s [Statement])>,
}

impl<'s> Lines<'s> {
    /// Nothing unless there are several. A single line is the tasklet's own.
    pub fn of(statements: &'s [Statement]) -> Option<Lines<'s>> {
        let stretch = |own: &'s [Statement]| {
            let position = own[0].position();
            let code = &own[usize::from(position.is_some())..];
            (position, code)
        };
        statements.iter().filter(|statement| statement.position().is_some()).nth(1)?;
        Some(Lines { stretches: statements.chunk_by(|_, next| next.position().is_none()).map(stretch).collect() })
    }

    pub fn code(&self) -> Vec<&'s [Statement]> {
        self.stretches.iter().map(|(_, code)| *code).collect()
    }

    /// The number of the first stretch that reads `name`.
    pub fn first_reading(&self, name: &Name) -> Option<usize> {
        self.stretches.iter().position(|(_, code)| {
            let mut found = false;
            let mut look = |expr: &flowprobe_ir::Expr| expr.for_each_name(&mut |own| found |= own == name);
            code.iter().for_each(|statement| statement.for_each_expression(&mut look));
            found
        })
    }

    pub fn last_assigning(&self, name: &Name) -> Option<usize> {
        self.stretches.iter().rposition(|(_, code)| code.iter().any(|own| super::python::assigns(own, name)))
    }

    /// Parts the loads among `declarations` from them, in the order of the stretches that `inputs` say they are for.
    pub fn take_loads(declarations: &mut [Stmt], inputs: &[(Expr, Option<usize>)]) -> Vec<(Option<usize>, Stmt)> {
        let mut loads = Vec::new();
        for stmt in declarations {
            // An integer may be an index, whose value the analyses follow through its declaration.
            if let Stmt::Declare(var, value) = stmt
                && let Some((own, at)) =
                    inputs.iter().find(|(own, _)| own.as_var() == Some(*var) && own.ty().is_float())
            {
                loads.extend(value.take().map(|value| (*at, Stmt::Assign(own.clone(), value))));
            }
        }
        loads.sort_by_key(|(at, _)| *at);
        loads
    }
}

impl Lowerer<'_> {
    /// The statements in their order, each in the site of the stretch with its number.
    pub(super) fn on_lines(
        &mut self,
        lines: &Lines<'_>,
        (prefix, element): (&'static str, Element),
        code: Vec<(Option<usize>, Stmt)>,
    ) -> Vec<Stmt> {
        let mut runs: Vec<(Option<&SourcePosition>, Vec<Stmt>)> = Vec::new();
        for (at, stmt) in code {
            let position = at.and_then(|at| lines.stretches[at].0.as_ref());
            match runs.last_mut() {
                Some((last, run)) if *last == position => run.push(stmt),
                _ => runs.push((position, vec![stmt])),
            }
        }
        let mut out = Vec::new();
        for (position, run) in runs {
            let Some(position) = position else {
                out.extend(run);
                continue;
            };
            let meta = Meta { source: Some(position.clone()), ..Meta::labelled(format!("line_{}", position.line)) };
            out.push(self.wrap(self.site(SiteKind::Tasklet, prefix, &meta, element), run));
        }
        out
    }
}
