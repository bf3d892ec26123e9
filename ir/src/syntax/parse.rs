//! Python text to our syntax. This is the only module that knows the parser library.

use std::borrow::Cow;
use std::sync::Arc;

use ruff_python_ast as py;
use ruff_python_ast::token::TokenKind;
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;

use super::{BinaryOp, Call, Expr, Lambda, Statement, UnaryOp};
use crate::{Diagnostic, Name, Result, Type, refuse};

/// The longest Python text of one tasklet or expression.
pub const MAX_CODE_BYTES: usize = 1 << 20;
/// The deepest nesting of operators, brackets and blocks in one tasklet or expression.
pub const MAX_EXPRESSION_DEPTH: usize = 1000;
/// The most operators, brackets, commas and keywords in one statement, each of which may be a level of the parser's tree.
const MAX_STATEMENT_OPERATORS: usize = 20 * MAX_EXPRESSION_DEPTH;

/// Parses a size, an index, a condition or an assigned value, in the spelling of any DaCe version.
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

fn too_deep() -> Diagnostic {
    Diagnostic::new(format!("an expression is nested more than {MAX_EXPRESSION_DEPTH} levels deep"))
        .help("split it into several statements")
}

/// The middle of `a < b < c` is stored twice, so that chains within chains would grow exponentially.
fn check_repeatable(middle: &Expr) -> Result<()> {
    let mut parts = 0;
    middle.walk(&mut |_| parts += 1);
    if parts > MAX_EXPRESSION_DEPTH {
        refuse!("the middle of a chained comparison is past the limit of {MAX_EXPRESSION_DEPTH} operations";
            help: "assign it to a variable first");
    }
    Ok(())
}

/// The parser's tree is dropped recursively, so its depth is bounded before it is built.
fn check_size(text: &str) -> Result<()> {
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
        if open > MAX_EXPRESSION_DEPTH || operators > MAX_STATEMENT_OPERATORS {
            return Err(too_deep());
        }
    }
}

/// Rewrites what DaCe adds to Python's syntax: `$name`, `$?`, and typed literals such as `2i64`.
fn without_dace_spellings(text: &str) -> Cow<'_, str> {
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

fn operator(op: py::Operator) -> Result<BinaryOp> {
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

fn join(op: BinaryOp, operands: Vec<Expr>, depth: usize) -> Result<Expr> {
    if depth + operands.len() > MAX_EXPRESSION_DEPTH {
        return Err(too_deep());
    }
    Ok(operands.into_iter().reduce(|a, b| Expr::binary(op, a, b)).unwrap_or(Expr::Bool(op == BinaryOp::And)))
}

fn expression(node: &py::Expr, depth: usize) -> Result<Expr> {
    if depth > MAX_EXPRESSION_DEPTH {
        return Err(too_deep());
    }
    let one = |node: &py::Expr| expression(node, depth + 1);
    let all = |nodes: &[py::Expr]| nodes.iter().map(one).collect::<Result<Vec<Expr>>>();
    Ok(match node {
        py::Expr::Name(name) => Expr::name(name.id.as_str()),
        py::Expr::NumberLiteral(number) => match &number.value {
            py::Number::Int(value) => match value.as_u64() {
                Some(value) => Expr::Int(value.into()),
                None => Expr::Float(value.to_string().parse().map_err(|_| Diagnostic::new("a number is too large"))?),
            },
            py::Number::Float(value) => Expr::Float(*value),
            py::Number::Complex { imag, .. } => Expr::Imaginary(*imag),
        },
        py::Expr::BooleanLiteral(literal) => Expr::Bool(literal.value),
        py::Expr::NoneLiteral(_) => Expr::None,
        py::Expr::StringLiteral(literal) => Expr::Str(literal.value.to_str().into()),
        py::Expr::BytesLiteral(literal) => {
            Expr::Str(String::from_utf8_lossy(&literal.value.bytes().collect::<Vec<u8>>()).into())
        }
        py::Expr::UnaryOp(unary) => match (unary.op, one(&unary.operand)?) {
            (py::UnaryOp::UAdd, operand) => operand,
            (py::UnaryOp::USub, Expr::Int(value)) => Expr::Int(-value),
            (py::UnaryOp::USub, Expr::Float(value)) => Expr::Float(-value),
            (py::UnaryOp::USub, operand) => Expr::Unary(UnaryOp::Negate, Arc::new(operand)),
            (py::UnaryOp::Not, operand) => Expr::Unary(UnaryOp::Not, Arc::new(operand)),
            (py::UnaryOp::Invert, operand) => Expr::Unary(UnaryOp::Invert, Arc::new(operand)),
        },
        py::Expr::BinOp(binary) => Expr::binary(operator(binary.op)?, one(&binary.left)?, one(&binary.right)?),
        py::Expr::BoolOp(chain) => {
            join(if chain.op == py::BoolOp::And { BinaryOp::And } else { BinaryOp::Or }, all(&chain.values)?, depth)?
        }
        py::Expr::Compare(chain) => {
            let mut left = one(&chain.left)?;
            let mut links = Vec::new();
            for (op, right) in chain.ops.iter().zip(all(&chain.comparators)?) {
                if !links.is_empty() {
                    check_repeatable(&left)?;
                }
                links.push(Expr::binary(comparison(*op)?, std::mem::replace(&mut left, right.clone()), right));
            }
            join(BinaryOp::And, links, depth)?
        }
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
        py::Expr::Call(call) => {
            let mut keywords = Vec::new();
            for keyword in &call.arguments.keywords {
                let Some(name) = &keyword.arg else { refuse!("`**` arguments are not supported") };
                keywords.push((name.as_str().into(), one(&keyword.value)?));
            }
            let callee = one(&call.func)?;
            if let Expr::Call(inner) = &callee
                && inner.function == "decltype"
            {
                // DaCe's front end converts a value to the type of a connector as `decltype(out)(value)`.
                return Ok(Expr::call("__cast_like", [inner.arguments.clone(), all(&call.arguments.args)?].concat()));
            }
            let Some(function) = callee.dotted() else { refuse!("only a named function can be called") };
            operator_call(Call { function, arguments: all(&call.arguments.args)?, keywords }, depth)?
        }
        _ => refuse!("comprehensions, lambdas, dictionaries, f-strings and the like are not supported in code";
            help: "use numbers, operators, calls, subscripts and conditional expressions"),
    })
}

/// SymPy and DaCe write many operators as calls; these become the operators again.
fn operator_call(call: Call, depth: usize) -> Result<Expr> {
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

fn suite(nodes: &[py::Stmt], depth: usize) -> Result<Vec<Statement>> {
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
            // Docstrings, and the `a << A[i]` lines that only declare memlets.
            Expr::Str(_) | Expr::Binary(BinaryOp::ShiftLeft | BinaryOp::ShiftRight, _) => return Ok(()),
            value => Statement::Eval(value),
        },
        py::Stmt::If(branch) => {
            let depth = depth + branch.elif_else_clauses.len();
            let mut otherwise = Vec::new();
            for clause in branch.elif_else_clauses.iter().rev() {
                let then = suite(&clause.body, depth)?;
                otherwise = match &clause.test {
                    Some(test) => vec![Statement::If { condition: expression(test, depth)?, then, otherwise }],
                    None => then,
                };
            }
            Statement::If { condition: one(&branch.test)?, then: suite(&branch.body, depth)?, otherwise }
        }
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

fn range(iterable: &Expr) -> Option<[Expr; 3]> {
    let Expr::Call(call) = iterable else { return None };
    match (call.function.as_str(), call.arguments.as_slice()) {
        ("range", [stop]) => Some([Expr::Int(0), stop.clone(), Expr::Int(1)]),
        ("range", [start, stop]) => Some([start.clone(), stop.clone(), Expr::Int(1)]),
        ("range", [start, stop, step]) => Some([start.clone(), stop.clone(), step.clone()]),
        _ => None,
    }
}
