//! The parser library's statements to ours.

use ruff_python_ast as py;

use super::expression::{expression, operator};
use crate::{BinaryOp, Expr, Result, Statement, Type, refuse};

pub(super) fn suite(nodes: &[py::Stmt], depth: usize) -> Result<Vec<Statement>> {
    let mut out = Vec::with_capacity(nodes.len());
    for node in nodes {
        statement(node, depth + 1, &mut out)?;
    }
    Ok(out)
}

fn statement(node: &py::Stmt, depth: usize, out: &mut Vec<Statement>) -> Result<()> {
    let one = |node: &py::Expr| expression(node, depth);
    let next = match node {
        py::Stmt::Assign(assign) => Statement::Assign {
            targets: assign.targets.iter().map(one).collect::<Result<_>>()?,
            value: one(&assign.value)?,
        },
        py::Stmt::AugAssign(assign) => {
            let target = one(&assign.target)?;
            let value = Expr::binary(operator(assign.op)?, target.clone(), one(&assign.value)?);
            Statement::Assign { targets: vec![target], value }
        }
        py::Stmt::AnnAssign(assign) => {
            let target = one(&assign.target)?;
            let annotation = one(&assign.annotation)?.dotted().unwrap_or_default();
            if let (Expr::Name(name), Some(ty)) = (&target, annotation.rsplit('.').next().and_then(Type::named)) {
                out.push(Statement::Declare { name: name.clone(), ty });
            }
            let Some(value) = &assign.value else { return Ok(()) };
            Statement::Assign { targets: vec![target], value: one(value)? }
        }
        py::Stmt::Expr(alone) => match one(&alone.value)? {
            text @ Expr::Str(_) if Statement::Eval(text.clone()).position().is_some() => Statement::Eval(text),
            // Docstrings, and the `a << A[i]` lines that only declare memlets.
            Expr::Str(_) | Expr::Binary(BinaryOp::ShiftLeft | BinaryOp::ShiftRight, _) => return Ok(()),
            value => Statement::Eval(value),
        },
        py::Stmt::If(branch) => conditional(branch, depth)?,
        py::Stmt::For(each) if each.orelse.is_empty() => {
            let (Expr::Name(variable), Some(range)) = (one(&each.target)?, range(&one(&each.iter)?)) else {
                refuse!("only loops of the form `for name in range(...)` are supported");
            };
            Statement::For { variable, range, body: suite(&each.body, depth)? }
        }
        py::Stmt::While(repeat) if repeat.orelse.is_empty() => {
            Statement::While { condition: one(&repeat.test)?, body: suite(&repeat.body, depth)? }
        }
        py::Stmt::Assert(assertion) => Statement::Assert(one(&assertion.test)?),
        py::Stmt::Break(_) => Statement::Break,
        py::Stmt::Continue(_) => Statement::Continue,
        py::Stmt::Return(exit) if exit.value.is_none() => Statement::Return,
        py::Stmt::Pass(_) | py::Stmt::Import(_) => return Ok(()),
        _ => {
            refuse!("definitions, `try`, `with`, `raise`, `return VALUE` and a loop's `else` are not supported in code";
            help: "use assignments, `if`, `for` and `while`, or a C++ tasklet")
        }
    };
    out.push(next);
    Ok(())
}

/// Each `elif` becomes an `if` in the `else` of the one before it.
fn conditional(branch: &py::StmtIf, depth: usize) -> Result<Statement> {
    let inner = depth + branch.elif_else_clauses.len();
    let mut otherwise = Vec::new();
    for clause in branch.elif_else_clauses.iter().rev() {
        let then = suite(&clause.body, inner)?;
        otherwise = match &clause.test {
            Some(test) => vec![Statement::If { condition: expression(test, inner)?, then, otherwise }],
            None => then,
        };
    }
    Ok(Statement::If { condition: expression(&branch.test, depth)?, then: suite(&branch.body, inner)?, otherwise })
}

fn range(iterable: &Expr) -> Option<[Expr; 3]> {
    let Expr::Call(call) = iterable else { return None };
    match (call.function.as_str(), call.arguments.as_slice()) {
        ("range", [stop]) => Some([Expr::Int(0), stop.clone(), Expr::Int(1)]),
        ("range", [start, stop]) => Some([start.clone(), stop.clone(), Expr::Int(1)]),
        ("range", [start, stop, step]) => Some([start.clone(), stop.clone(), step.clone()]),
        _ => None,
    }
}
