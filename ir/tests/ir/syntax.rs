//! Parsing and printing of expressions and tasklets.

use std::sync::Arc;

use flowprobe_ir::BinaryOp::*;
use flowprobe_ir::{Expr, MAX_EXPRESSION_DEPTH, Statement, UnaryOp, parse_expression, parse_lambda, parse_statements};

use crate::expr;

/// Every way to put `inner` in an operator, beside names.
fn around(inner: &Expr) -> Vec<Expr> {
    let operators = [Add, Sub, Mul, Div, FloorDiv, Mod, Pow, ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor];
    let (own, other) = (|| inner.clone(), || Expr::name("b"));
    let binary = operators.into_iter().chain([And, Or, Eq, Ne, Lt, Le, Gt, Ge]);
    let mut all: Vec<Expr> =
        binary.flat_map(|op| [Expr::binary(op, own(), other()), Expr::binary(op, other(), own())]).collect();
    all.extend([UnaryOp::Not, UnaryOp::Invert].map(|op| Expr::Unary(op, Arc::new(own()))));
    // The parser makes a sign part of a literal.
    if !matches!(inner, Expr::Int(_) | Expr::Float(_)) {
        all.extend([Expr::Unary(UnaryOp::Negate, Arc::new(own())), Expr::Field(Arc::new(own()), "real".into())]);
    }
    let choices = [[own(), other(), other()], [other(), own(), other()], [other(), other(), own()]];
    all.extend(choices.map(|parts| Expr::Select(Arc::new(parts))));
    all.extend([Expr::call("f", vec![own(), other()]), Expr::Index(Arc::new(own()), Arc::new([own(), other()]))]);
    all
}

#[test]
fn every_pair_of_operators_is_printed_so_that_it_reads_back() {
    let leaves = [Expr::name("a"), Expr::Int(-2), Expr::Float(-0.5), Expr::Float(1e-300), Expr::Imaginary(3.0)];
    for whole in leaves.iter().flat_map(around).flat_map(|inner| around(&inner)) {
        assert_eq!(expr(&whole.to_string()), whole, "{whole}");
    }
}

#[test]
fn the_spellings_of_dace_and_sympy_become_plain_python() {
    for (written, meant) in [
        ("-1 + $N", "-1 + N"),
        ("symbol($L, dtype=dace.int64, positive=True) * 2", "L * 2"),
        ("SymExpr(Min($N, 4), $N)", "Min(N, 4)"),
        ("2i64 + 1.5f32 + 1e-3f64", "dace.int64(2) + dace.float32(1.5) + dace.float64(0.001)"),
        ("x2i64 + a1f32", "x2i64 + a1f32"),
        ("And(Eq($i, 0), Not(Lt($j, 1)))", "i == 0 and not j < 1"),
        ("__int_floor($a, 2) + left_shift(1, $k)", "a // 2 + (1 << k)"),
        ("IfExpr($c, Subscript($A, $i), Attr($s, $x))", "A[i] if c else s.x"),
        ("0 <= i < N", "0 <= i and i < N"),
        ("18446744073709551615", "18446744073709551615"),
    ] {
        assert_eq!(expr(written).to_string(), meant);
    }
}

#[test]
fn a_tasklet_is_printed_so_that_it_reads_back() {
    let code = "'''About.'''\nn: dace.int8 = 0\na = b = 'x\\n'\n(p, q) = (q, p)\nfor k in range(3):\n  while n < k:\n    \
                n += 1 - k\n    if n: break\n    elif k: continue\n    else: pass\nassert n\nf(n, by=2)\nreturn";
    let parsed = parse_statements(code).unwrap();
    let printed = parsed.iter().map(Statement::to_string).collect::<Vec<_>>().join("\n");
    assert!(printed.contains("n = n + (1 - k)") && printed.contains("for k in range(0, 3, 1):"), "{printed}");
    assert_eq!(parse_statements(&printed).unwrap(), parsed);
    let lambda = parse_lambda("(lambda x, y: (x if (x > y) else y))").unwrap();
    assert_eq!(lambda.to_string(), "lambda x, y: x if x > y else y");
}

#[test]
fn code_that_cannot_be_compiled_is_refused() {
    for (code, reason) in [
        ("a = ", "not valid Python"),
        ("a = [i for i in b]", "comprehensions"),
        ("a = b @ c", "`@`"),
        ("a = b in c", "`in`"),
        ("for i in b: pass", "range"),
        ("def f(): pass", "definitions"),
        ("a = f(1)(2)", "named function"),
    ] {
        let problem = parse_statements(code).unwrap_err().problem;
        assert!(problem.contains(reason), "{code}: {problem}");
    }
    assert!(parse_lambda("lambda x: x").unwrap_err().problem.contains("two parameters"));
    let deep = "(".repeat(MAX_EXPRESSION_DEPTH + 1) + "1" + &")".repeat(MAX_EXPRESSION_DEPTH + 1);
    assert!(parse_expression(&deep).unwrap_err().problem.contains("levels deep"));
}
