//! The statements of Python tasklets and loop headers.

use super::Expr;
use crate::{Name, Type};

/// A statement of a Python tasklet or a loop header.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// `a = b = value`. An augmented assignment is stored written out.
    Assign {
        targets: Vec<Expr>,
        value: Expr,
    },
    /// `name: type`, which comes before the assignment that it annotates.
    Declare {
        name: Name,
        ty: Type,
    },
    Eval(Expr),
    If {
        condition: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    /// `for variable in range(start, stop, step)`.
    For {
        variable: Name,
        range: [Expr; 3],
        body: Vec<Statement>,
    },
    While {
        condition: Expr,
        body: Vec<Statement>,
    },
    Assert(Expr),
    Break,
    Continue,
    Return,
}

impl Statement {
    /// Calls `visit` on this statement and on all within it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Statement)) {
        visit(self);
        match self {
            Statement::If { then, otherwise, .. } => then.iter().chain(otherwise).for_each(|inner| inner.walk(visit)),
            Statement::For { body, .. } | Statement::While { body, .. } => {
                body.iter().for_each(|inner| inner.walk(visit));
            }
            _ => {}
        }
    }

    /// Calls `visit` on every expression in or below this statement, except names that are only assigned.
    pub fn for_each_expression<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        self.walk(&mut |statement| match statement {
            Statement::Assign { targets, value } => {
                visit(value);
                let parts = targets.iter().flat_map(Statement::target_parts);
                parts.filter(|target| !matches!(target, Expr::Name(_))).for_each(&mut *visit);
            }
            Statement::Eval(value) | Statement::Assert(value) => visit(value),
            Statement::If { condition, .. } | Statement::While { condition, .. } => visit(condition),
            Statement::For { range, .. } => range.iter().for_each(&mut *visit),
            _ => {}
        });
    }

    /// Calls `visit` on every bare name that is assigned in or below this statement.
    pub fn for_each_assigned<'a>(&'a self, visit: &mut dyn FnMut(&'a Name)) {
        self.walk(&mut |statement| match statement {
            Statement::Assign { targets, .. } => {
                for target in targets.iter().flat_map(Statement::target_parts) {
                    if let Expr::Name(name) = target {
                        visit(name);
                    }
                }
            }
            Statement::Declare { name, .. } | Statement::For { variable: name, .. } => visit(name),
            _ => {}
        });
    }

    fn target_parts(target: &Expr) -> &[Expr] {
        match target {
            Expr::Tuple(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}
