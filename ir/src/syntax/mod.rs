//! Expressions and statements: the one syntax of sizes, ranges, conditions and Python tasklets.

mod display;
mod expr;
mod parse;
mod poly;
mod statement;
mod tokens;

pub use expr::{BinaryOp, Call, Expr, Lambda, UnaryOp};
pub use parse::{MAX_CODE_BYTES, MAX_EXPRESSION_DEPTH, parse_expression, parse_lambda, parse_statements};
pub use poly::Poly;
pub use statement::Statement;
pub use tokens::identifiers;
