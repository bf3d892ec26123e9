//! Tests of the crate's public interface. They are one binary, so that it is linked only once.

mod dialect;
mod errors;
mod limits;
mod poly;
mod released;
mod symbols;
mod syntax;

use flowprobe_ir::{Diagnostic, Expr, GraphBuilder, Result, Sdfg, parse_expression, read, write};
use serde_json::Value;

fn expr(text: &str) -> Expr {
    parse_expression(text).unwrap_or_else(|problem| panic!("{problem}"))
}

/// The file of `graph`, for a test to change.
fn saved(graph: GraphBuilder) -> Value {
    serde_json::from_str(&write(&graph.build().unwrap())).unwrap()
}

fn load(file: &Value) -> Result<Sdfg> {
    read(&file.to_string(), &|_| Err(Diagnostic::new("there is no such file")))
}
