//! Prints syntax as Python that DaCe and our own parser read back.

use std::fmt::{self, Display, Formatter};

use super::{BinaryOp, Expr, Lambda, Statement, UnaryOp};

const SELECT: u8 = 0;
const NOT: u8 = 3;
const COMPARE: u8 = 4;
const SIGN: u8 = 11;
const ATOM: u8 = 13;

fn spelling(op: BinaryOp) -> (&'static str, u8) {
    match op {
        BinaryOp::Or => ("or", 1),
        BinaryOp::And => ("and", 2),
        BinaryOp::Eq => ("==", COMPARE),
        BinaryOp::Ne => ("!=", COMPARE),
        BinaryOp::Lt => ("<", COMPARE),
        BinaryOp::Le => ("<=", COMPARE),
        BinaryOp::Gt => (">", COMPARE),
        BinaryOp::Ge => (">=", COMPARE),
        BinaryOp::BitOr => ("|", 5),
        BinaryOp::BitXor => ("^", 6),
        BinaryOp::BitAnd => ("&", 7),
        BinaryOp::ShiftLeft => ("<<", 8),
        BinaryOp::ShiftRight => (">>", 8),
        BinaryOp::Add => ("+", 9),
        BinaryOp::Sub => ("-", 9),
        BinaryOp::Mul => ("*", 10),
        BinaryOp::Div => ("/", 10),
        BinaryOp::FloorDiv => ("//", 10),
        BinaryOp::Mod => ("%", 10),
        BinaryOp::Pow => ("**", 12),
    }
}

fn precedence(expr: &Expr) -> u8 {
    match expr {
        Expr::Select(_) => SELECT,
        Expr::Binary(op, _) => spelling(*op).1,
        Expr::Unary(UnaryOp::Not, _) => NOT,
        Expr::Unary(..) | Expr::Int(..0) => SIGN,
        Expr::Float(value) | Expr::Imaginary(value) if value.is_sign_negative() => SIGN,
        _ => ATOM,
    }
}

/// An operand, in brackets if it binds less tightly than its place demands.
struct Operand<'a>(&'a Expr, u8);

impl Display for Operand<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if precedence(self.0) < self.1 { write!(out, "({})", self.0) } else { self.0.fmt(out) }
    }
}

fn list(items: &[Expr]) -> String {
    items.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ")
}

impl Display for Expr {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Int(value) => write!(out, "{value}"),
            Expr::Float(value) if value.is_infinite() => write!(out, "{}1e999", if *value < 0.0 { "-" } else { "" }),
            Expr::Float(value) if value.is_nan() => out.write_str("math.nan"),
            Expr::Float(value) => write!(out, "{value:?}"),
            Expr::Imaginary(value) => write!(out, "{value:?}j"),
            Expr::Bool(value) => out.write_str(if *value { "True" } else { "False" }),
            Expr::Str(text) => write!(out, "{}", serde_json::Value::from(text.as_str())),
            Expr::None => out.write_str("None"),
            Expr::Name(name) => out.write_str(name),
            Expr::Unary(UnaryOp::Not, operand) => write!(out, "not {}", Operand(operand, NOT)),
            Expr::Unary(UnaryOp::Negate, operand) => write!(out, "-{}", Operand(operand, SIGN)),
            Expr::Unary(UnaryOp::Invert, operand) => write!(out, "~{}", Operand(operand, SIGN)),
            Expr::Binary(op, operands) => {
                let (text, level) = spelling(*op);
                let left = level + u8::from(level == COMPARE || *op == BinaryOp::Pow);
                write!(out, "{} {text} {}", Operand(&operands[0], left), Operand(&operands[1], level + 1))
            }
            Expr::Select(parts) => {
                write!(out, "{} if {} else {}", Operand(&parts[1], 1), Operand(&parts[0], 1), parts[2])
            }
            Expr::Call(call) => {
                let keywords = call.keywords.iter().map(|(name, value)| format!("{name}={value}"));
                let all: Vec<String> = call.arguments.iter().map(Expr::to_string).chain(keywords).collect();
                write!(out, "{}({})", call.function, all.join(", "))
            }
            Expr::Index(base, indices) => write!(out, "{}[{}]", Operand(base, ATOM), list(indices)),
            Expr::Field(base, field) => write!(out, "{}.{field}", Operand(base, ATOM)),
            Expr::Tuple(items) => write!(out, "({}{})", list(items), if items.len() == 1 { "," } else { "" }),
        }
    }
}

impl Display for Lambda {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "lambda {}, {}: {}", self.parameters[0], self.parameters[1], self.body)
    }
}

fn suite(body: &[Statement]) -> String {
    let lines: Vec<String> = body.iter().map(Statement::to_string).collect();
    let text = if lines.is_empty() { "pass".to_owned() } else { lines.join("\n") };
    format!(":\n    {}", text.replace('\n', "\n    "))
}

impl Display for Statement {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Statement::Assign { targets, value } => {
                targets.iter().try_for_each(|target| write!(out, "{target} = "))?;
                value.fmt(out)
            }
            Statement::Declare { name, ty } => write!(out, "{name}: dace.{ty}"),
            Statement::Eval(value) => value.fmt(out),
            Statement::If { condition, then, otherwise } if otherwise.is_empty() => {
                write!(out, "if {condition}{}", suite(then))
            }
            Statement::If { condition, then, otherwise } => {
                write!(out, "if {condition}{}\nelse{}", suite(then), suite(otherwise))
            }
            Statement::For { variable, range, body } => {
                write!(out, "for {variable} in range({}){}", list(range), suite(body))
            }
            Statement::While { condition, body } => write!(out, "while {condition}{}", suite(body)),
            Statement::Assert(condition) => write!(out, "assert {condition}"),
            Statement::Break => out.write_str("break"),
            Statement::Continue => out.write_str("continue"),
            Statement::Return => out.write_str("return"),
        }
    }
}
