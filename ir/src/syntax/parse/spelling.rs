//! What DaCe and SymPy add to Python's syntax, turned back into plain Python.

use std::borrow::Cow;
use std::sync::Arc;

use super::expression::join;
use crate::{BinaryOp, Call, Expr, Result, Type, UnaryOp};

/// Rewrites what DaCe adds to Python's syntax: `$name`, `$?`, and typed literals such as `2i64`.
pub(super) fn without_dace_spellings(text: &str) -> Cow<'_, str> {
    let typed = |pair: &[u8]| (pair[0].is_ascii_digit() || pair[0] == b'.') && b"iufc".contains(&pair[1]);
    if text.contains(['"', '\'']) || !(text.contains(['$', '?']) || text.as_bytes().windows(2).any(typed)) {
        return Cow::Borrowed(text);
    }
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let length = word_length(rest, first).max(first.len_utf8());
        let word = &rest[..length];
        match (word, typed_literal(word)) {
            ("$", _) => {}
            ("?", _) => plain.push_str("__unknown_size"),
            (_, Some((digits, ty))) => plain.push_str(&format!("dace.{ty}({digits})")),
            _ => plain.push_str(word),
        }
        rest = &rest[length..];
    }
    Cow::Owned(plain)
}

fn word_length(text: &str, first: char) -> usize {
    let mut previous = ' ';
    let end = text.find(|letter: char| {
        let in_number = letter == '.' || (matches!(letter, '+' | '-') && matches!(previous, 'e' | 'E'));
        previous = letter;
        !(letter.is_alphanumeric() || letter == '_' || (first.is_ascii_digit() && in_number))
    });
    end.unwrap_or(text.len())
}

fn typed_literal(word: &str) -> Option<(&str, Type)> {
    let (digits, suffix) = word.split_at(word.find(['i', 'u', 'f', 'c'])?);
    digits.parse::<f64>().ok()?;
    let family = match &suffix[..1] {
        "i" => "int",
        "u" => "uint",
        "f" => "float",
        _ => "complex",
    };
    Some((digits, Type::named(&format!("{family}{}", &suffix[1..]))?))
}

/// SymPy and DaCe write many operators as calls; these become the operators again.
pub(super) fn operator_call(call: Call, depth: usize) -> Result<Expr> {
    let binary = match call.function.strip_prefix("__").unwrap_or(&call.function) {
        "Eq" | "Is" => Some(BinaryOp::Eq),
        "Ne" | "NotEq" | "IsNot" => Some(BinaryOp::Ne),
        "Lt" => Some(BinaryOp::Lt),
        "Le" | "LtE" => Some(BinaryOp::Le),
        "Gt" => Some(BinaryOp::Gt),
        "Ge" | "GtE" => Some(BinaryOp::Ge),
        "bitwise_and" | "BitwiseAnd" => Some(BinaryOp::BitAnd),
        "bitwise_or" | "BitwiseOr" => Some(BinaryOp::BitOr),
        "bitwise_xor" | "BitwiseXor" => Some(BinaryOp::BitXor),
        "left_shift" | "LeftShift" => Some(BinaryOp::ShiftLeft),
        "right_shift" | "RightShift" => Some(BinaryOp::ShiftRight),
        _ => None,
    };
    Ok(match (call.function.as_str(), call.arguments.as_slice(), binary) {
        (_, [a, b], Some(op)) => Expr::binary(op, a.clone(), b.clone()),
        ("__int_floor", [a, b], _) => Expr::binary(BinaryOp::FloorDiv, a.clone(), b.clone()),
        ("Rational", [a, b], _) => Expr::binary(BinaryOp::Div, a.clone(), b.clone()),
        ("symbol", [first @ Expr::Name(_), ..], _) | ("SymExpr", [first, ..], _) => first.clone(),
        ("And" | "AND", _, _) => join(BinaryOp::And, call.arguments, depth)?,
        ("Or" | "OR", _, _) => join(BinaryOp::Or, call.arguments, depth)?,
        ("Not", [a], _) => Expr::Unary(UnaryOp::Not, Arc::new(a.clone())),
        ("bitwise_invert" | "__bitwise_invert" | "BitwiseNot", [a], _) => {
            Expr::Unary(UnaryOp::Invert, Arc::new(a.clone()))
        }
        ("IfExpr" | "ITE", [a, b, c], _) => Expr::Select(Arc::new([a.clone(), b.clone(), c.clone()])),
        ("Attr", [base, Expr::Name(field)], _) => Expr::Field(Arc::new(base.clone()), field.clone()),
        ("Subscript", [base, indices @ ..], _) => Expr::Index(Arc::new(base.clone()), indices.into()),
        _ => Expr::Call(Arc::new(call)),
    })
}
