//! Bounds on the size and depth of code, which let everything after the parser recurse freely.

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;

use crate::{Diagnostic, Expr, Result, refuse};

/// The longest Python text of one tasklet or expression.
pub const MAX_CODE_BYTES: usize = 1 << 20;
/// The deepest nesting of operators, brackets and blocks in one tasklet or expression.
pub const MAX_EXPRESSION_DEPTH: usize = 1000;
/// The most operators, brackets, commas and keywords in one statement, each of which may be a level of the parser's tree.
const MAX_STATEMENT_OPERATORS: usize = 20 * MAX_EXPRESSION_DEPTH;

pub(super) fn too_deep() -> Diagnostic {
    Diagnostic::new(format!("an expression is nested more than {MAX_EXPRESSION_DEPTH} levels deep"))
        .help("split it into several statements")
}

/// The middle of `a < b < c` is stored twice, so that chains within chains would grow exponentially.
pub(super) fn check_repeatable(middle: &Expr) -> Result<()> {
    let mut parts = 0;
    middle.walk(&mut |_| parts += 1);
    if parts > MAX_EXPRESSION_DEPTH {
        refuse!("the middle of a chained comparison is past the limit of {MAX_EXPRESSION_DEPTH} operations";
            help: "assign it to a variable first");
    }
    Ok(())
}

/// The parser's tree is dropped recursively, so its depth is bounded before it is built.
pub(super) fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_CODE_BYTES {
        refuse!("Python code of {} bytes is past the limit of {MAX_CODE_BYTES}", text.len(); help: "split the tasklet");
    }
    if text.len() <= MAX_EXPRESSION_DEPTH {
        return Ok(());
    }
    let (mut lexer, mut open, mut operators) = (lex(text, Mode::Module), 0_usize, 0);
    loop {
        let token = lexer.next_token();
        match token {
            TokenKind::EndOfFile => return Ok(()),
            TokenKind::Newline => operators = 0,
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => open += 1,
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => open = open.saturating_sub(1),
            _ => {}
        }
        operators += usize::from(token.is_operator() || token.is_non_soft_keyword());
        if open > MAX_EXPRESSION_DEPTH {
            return Err(too_deep());
        }
        if operators > MAX_STATEMENT_OPERATORS {
            refuse!("a statement is past the limit of {MAX_STATEMENT_OPERATORS} operators, and may be as many levels deep";
                help: "split it into several statements");
        }
    }
}
