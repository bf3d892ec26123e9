//! The statements of Python tasklets and loop headers.

use super::Expr;
use crate::{Name, SourcePosition, Type};

/// A statement of a Python tasklet or a loop header.
///
/// ```
/// let code = flowprobe_ir::parse_statements("if a > 0:\n  total += a")?;
/// assert_eq!(code[0].to_string(), "if a > 0:\n    total = total + a");
///
/// let mut assigned = Vec::new();
/// code[0].for_each_assigned(&mut |name| assigned.push(name.as_str()));
/// assert_eq!(assigned, ["total"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// `a = b = value`. An augmented assignment is stored written out.
    Assign {
        /// Names, subscripts, members, or tuples of them, from left to right.
        targets: Vec<Expr>,
        /// What each target gets.
        value: Expr,
    },
    /// `name: type`, which comes before the assignment that it annotates.
    Declare {
        /// The local variable.
        name: Name,
        /// Its type from here on.
        ty: Type,
    },
    /// An expression that is there for its effect, such as a call.
    Eval(Expr),
    /// `if`, with any `elif` as another `If` in `otherwise`.
    If {
        /// Chooses between the two suites.
        condition: Expr,
        /// Runs if the condition holds.
        then: Vec<Statement>,
        /// Runs if it does not. Empty without an `else`.
        otherwise: Vec<Statement>,
    },
    /// `for variable in range(start, stop, step)`.
    For {
        /// Takes each value of the range.
        variable: Name,
        /// Start, stop and step, with the defaults filled in. The stop is excluded.
        range: [Expr; 3],
        /// Runs for each value.
        body: Vec<Statement>,
    },
    /// `while`, without an `else`.
    While {
        /// Tested before each pass.
        condition: Expr,
        /// Runs while the condition holds.
        body: Vec<Statement>,
    },
    /// `assert condition`. The message is dropped.
    Assert(Expr),
    /// Leaves the tasklet's own innermost loop.
    Break,
    /// Goes on with the next pass of that loop.
    Continue,
    /// Ends the tasklet. It has no value.
    Return,
}

impl Statement {
    /// Where the statements after this one came from, if it is a string of the form `"#line LINE FILE"`.
    ///
    /// ```
    /// let code = flowprobe_ir::parse_statements("'#line 12 model.py'\ny = x")?;
    /// assert_eq!(code[0].position().map(|position| position.line), Some(12));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn position(&self) -> Option<SourcePosition> {
        let Statement::Eval(Expr::Str(text)) = self else { return None };
        let (line, file) = text.strip_prefix("#line ")?.split_once(' ')?;
        Some(SourcePosition { file: file.into(), line: line.parse().ok().filter(|line| *line > 0)? })
    }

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
