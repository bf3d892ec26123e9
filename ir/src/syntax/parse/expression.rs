//! The parser library's expressions to ours.

use std::sync::Arc;

use ruff_python_ast as py;

use super::limits::{MAX_EXPRESSION_DEPTH, check_repeatable, too_deep};
use super::spelling::operator_call;
use crate::{BinaryOp, Call, Diagnostic, Expr, Result, UnaryOp, refuse};

pub(super) fn operator(op: py::Operator) -> Result<BinaryOp> {
    Ok(match op {
        py::Operator::Add => BinaryOp::Add,
        py::Operator::Sub => BinaryOp::Sub,
        py::Operator::Mult => BinaryOp::Mul,
        py::Operator::Div => BinaryOp::Div,
        py::Operator::FloorDiv => BinaryOp::FloorDiv,
        py::Operator::Mod => BinaryOp::Mod,
        py::Operator::Pow => BinaryOp::Pow,
        py::Operator::LShift => BinaryOp::ShiftLeft,
        py::Operator::RShift => BinaryOp::ShiftRight,
        py::Operator::BitAnd => BinaryOp::BitAnd,
        py::Operator::BitOr => BinaryOp::BitOr,
        py::Operator::BitXor => BinaryOp::BitXor,
        py::Operator::MatMult => refuse!("the operator `@` is not supported in code"; help: "use a MatMul node"),
    })
}

fn comparison(op: py::CmpOp) -> Result<BinaryOp> {
    Ok(match op {
        py::CmpOp::Eq | py::CmpOp::Is => BinaryOp::Eq,
        py::CmpOp::NotEq | py::CmpOp::IsNot => BinaryOp::Ne,
        py::CmpOp::Lt => BinaryOp::Lt,
        py::CmpOp::LtE => BinaryOp::Le,
        py::CmpOp::Gt => BinaryOp::Gt,
        py::CmpOp::GtE => BinaryOp::Ge,
        py::CmpOp::In | py::CmpOp::NotIn => refuse!("the operator `in` is not supported"; help: "compare with `==`"),
    })
}

/// `a op b op c`, from the left.
pub(super) fn join(op: BinaryOp, operands: Vec<Expr>, depth: usize) -> Result<Expr> {
    if depth + operands.len() > MAX_EXPRESSION_DEPTH {
        return Err(too_deep());
    }
    Ok(operands.into_iter().reduce(|a, b| Expr::binary(op, a, b)).unwrap_or(Expr::Bool(op == BinaryOp::And)))
}

pub(super) fn expression(node: &py::Expr, depth: usize) -> Result<Expr> {
    if depth > MAX_EXPRESSION_DEPTH {
        return Err(too_deep());
    }
    let one = |node: &py::Expr| expression(node, depth + 1);
    let all = |nodes: &[py::Expr]| operands(nodes, depth);
    Ok(match node {
        py::Expr::Name(name) => Expr::name(name.id.as_str()),
        py::Expr::NumberLiteral(literal) => number(&literal.value)?,
        py::Expr::BooleanLiteral(literal) => Expr::Bool(literal.value),
        py::Expr::NoneLiteral(_) => Expr::None,
        py::Expr::StringLiteral(literal) => Expr::Str(literal.value.to_str().into()),
        py::Expr::BytesLiteral(literal) => {
            Expr::Str(String::from_utf8_lossy(&literal.value.bytes().collect::<Vec<u8>>()).into())
        }
        py::Expr::UnaryOp(signed) => unary(signed.op, one(&signed.operand)?),
        py::Expr::BinOp(binary) => Expr::binary(operator(binary.op)?, one(&binary.left)?, one(&binary.right)?),
        py::Expr::BoolOp(chain) => {
            join(if chain.op == py::BoolOp::And { BinaryOp::And } else { BinaryOp::Or }, all(&chain.values)?, depth)?
        }
        py::Expr::Compare(chain) => comparisons(chain, depth)?,
        py::Expr::If(choice) => Expr::Select(Arc::new([one(&choice.test)?, one(&choice.body)?, one(&choice.orelse)?])),
        py::Expr::Attribute(field) => Expr::Field(Arc::new(one(&field.value)?), field.attr.as_str().into()),
        py::Expr::Subscript(subscript) => match one(&subscript.slice)? {
            Expr::Tuple(indices) => Expr::Index(Arc::new(one(&subscript.value)?), indices),
            index => Expr::Index(Arc::new(one(&subscript.value)?), Arc::new([index])),
        },
        // A slice only occurs where it selects one element, which is its first.
        py::Expr::Slice(slice) => Expr::call(
            "slice",
            vec![
                slice.lower.as_deref().map_or(Ok(Expr::Int(0)), one)?,
                slice.upper.as_deref().map_or(Ok(Expr::None), one)?,
            ],
        ),
        py::Expr::Tuple(tuple) => Expr::Tuple(all(&tuple.elts)?.into()),
        py::Expr::List(list) => Expr::Tuple(all(&list.elts)?.into()),
        py::Expr::Call(written) => call(written, depth)?,
        _ => refuse!("comprehensions, lambdas, dictionaries, f-strings and the like are not supported in code";
            help: "use numbers, operators, calls, subscripts and conditional expressions"),
    })
}

/// The expressions directly inside one at `depth`.
fn operands(nodes: &[py::Expr], depth: usize) -> Result<Vec<Expr>> {
    nodes.iter().map(|node| expression(node, depth + 1)).collect()
}

fn number(number: &py::Number) -> Result<Expr> {
    Ok(match number {
        py::Number::Int(value) => match value.as_u64() {
            Some(value) => Expr::Int(value.into()),
            None => Expr::Float(value.to_string().parse().map_err(|_| Diagnostic::new("a number is too large"))?),
        },
        py::Number::Float(value) => Expr::Float(*value),
        py::Number::Complex { imag, .. } => Expr::Imaginary(*imag),
    })
}

/// A sign becomes part of a literal.
fn unary(op: py::UnaryOp, operand: Expr) -> Expr {
    match (op, operand) {
        (py::UnaryOp::UAdd, operand) => operand,
        (py::UnaryOp::USub, Expr::Int(value)) => Expr::Int(-value),
        (py::UnaryOp::USub, Expr::Float(value)) => Expr::Float(-value),
        (py::UnaryOp::USub, operand) => Expr::Unary(UnaryOp::Negate, Arc::new(operand)),
        (py::UnaryOp::Not, operand) => Expr::Unary(UnaryOp::Not, Arc::new(operand)),
        (py::UnaryOp::Invert, operand) => Expr::Unary(UnaryOp::Invert, Arc::new(operand)),
    }
}

/// `a < b < c` as `a < b and b < c`.
fn comparisons(chain: &py::ExprCompare, depth: usize) -> Result<Expr> {
    let mut left = expression(&chain.left, depth + 1)?;
    let mut links = Vec::new();
    for (op, right) in chain.ops.iter().zip(operands(&chain.comparators, depth)?) {
        if !links.is_empty() {
            check_repeatable(&left)?;
        }
        links.push(Expr::binary(comparison(*op)?, std::mem::replace(&mut left, right.clone()), right));
    }
    join(BinaryOp::And, links, depth)
}

fn call(call: &py::ExprCall, depth: usize) -> Result<Expr> {
    let mut keywords = Vec::new();
    for keyword in &call.arguments.keywords {
        let Some(name) = &keyword.arg else { refuse!("`**` arguments are not supported") };
        keywords.push((name.as_str().into(), expression(&keyword.value, depth + 1)?));
    }
    let (callee, arguments) = (expression(&call.func, depth + 1)?, operands(&call.arguments.args, depth)?);
    if let Expr::Call(inner) = &callee
        && inner.function == "decltype"
    {
        // DaCe's front end converts a value to the type of a connector as `decltype(out)(value)`.
        return Ok(Expr::call("__cast_like", [inner.arguments.clone(), arguments].concat()));
    }
    let Some(function) = callee.dotted() else { refuse!("only a named function can be called") };
    operator_call(Call { function, arguments, keywords }, depth)
}
