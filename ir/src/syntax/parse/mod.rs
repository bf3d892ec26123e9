//! Python text to our syntax. This is the only module that knows the parser library.

mod expression;
mod limits;
mod spelling;
mod statement;

use expression::expression;
use limits::check_size;
pub use limits::{MAX_CODE_BYTES, MAX_EXPRESSION_DEPTH};
use ruff_python_ast as py;
use spelling::without_dace_spellings;
use statement::suite;

use crate::{Diagnostic, Expr, Lambda, Name, Result, Statement, refuse};

/// Parses a size, an index, a condition or an assigned value, in the spelling of any DaCe version.
///
/// # Errors
///
/// The text is not a Python expression, uses something that cannot be compiled, such as a comprehension, or is past
/// [`MAX_CODE_BYTES`] or [`MAX_EXPRESSION_DEPTH`].
///
/// ```
/// use flowprobe_ir::parse_expression;
///
/// assert_eq!(parse_expression("Lt($i, __int_floor($N, 2))")?, parse_expression("i < N // 2")?);
/// assert!(parse_expression("N +").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn parse_expression(text: &str) -> Result<Expr> {
    let text = text.trim();
    if let Ok(value) = text.parse::<i64>() {
        return Ok(value.into());
    }
    match parse_python(&without_dace_spellings(text), text)? {
        py::Expr::Lambda(_) => refuse!("`{}` is a function, but a value is needed", excerpt(text)),
        parsed => expression(&parsed, 0),
    }
}

/// Parses a write-conflict resolution such as `lambda old, new: old + new`.
///
/// # Errors
///
/// As for [`parse_expression`], and if it is not a lambda of exactly two parameters.
///
/// ```
/// let sum = flowprobe_ir::parse_lambda("(lambda a, b: (a + b))")?;
/// assert_eq!((sum.parameters[0].as_str(), sum.body.to_string().as_str()), ("a", "a + b"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn parse_lambda(text: &str) -> Result<Lambda> {
    if let py::Expr::Lambda(lambda) = parse_python(text.trim(), text)?
        && let Some([old, new]) = lambda.parameters.as_ref().map(|parameters| parameters.args.as_slice())
    {
        let parameters = [old, new].map(|each| Name::new(each.parameter.name.as_str()));
        return Ok(Lambda { parameters, body: expression(&lambda.body, 0)? });
    }
    refuse!("`{}` is not a lambda of two parameters", excerpt(text); help: "write `lambda old, new: ...`")
}

/// Parses the code of a Python tasklet or a loop header.
///
/// Docstrings, imports, `pass`, and the lines such as `a << A[i]` that only declare memlets are dropped.
///
/// # Errors
///
/// As for [`parse_expression`], and for what has no [`Statement`], such as `def` or `try`.
///
/// ```
/// let code = flowprobe_ir::parse_statements("a << A[i]\nb = 2 * a")?;
/// assert_eq!(Vec::from_iter(code.iter().map(|line| line.to_string())), ["b = 2 * a"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn parse_statements(text: &str) -> Result<Vec<Statement>> {
    check_size(text)?;
    let module = ruff_python_parser::parse_module(text.trim()).map_err(|error| syntax_error(text, &error))?;
    suite(&module.syntax().body, 0)
}

fn parse_python(text: &str, original: &str) -> Result<py::Expr> {
    check_size(text)?;
    let parsed = ruff_python_parser::parse_expression(text).map_err(|error| syntax_error(original, &error))?;
    Ok(*parsed.into_syntax().body)
}

fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(60).flat_map(char::escape_debug).collect();
    if text.chars().nth(60).is_some() { format!("{start}...") } else { start }
}

fn syntax_error(text: &str, error: &ruff_python_parser::ParseError) -> Diagnostic {
    Diagnostic::new(format!("`{}` is not valid Python: {}", excerpt(text), error.error))
}
