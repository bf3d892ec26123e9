//! `-O0`, `-O1`, `-O2` and `--dump`.

use std::path::PathBuf;

use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, save, values};
use crate::support::{Array, Finish, Sandbox, vector};

/// Adds up the columns of a matrix.
fn column_sums(sandbox: &Sandbox) -> PathBuf {
    let mut graph = GraphBuilder::new("columns");
    graph.array("a", Type::Int64, "N, M");
    graph.array("b", Type::Int64, "M");
    graph.state("only", |state| {
        state.map("each", "i=0:N, j=0:M", |each| {
            each.tasklet("add", "y = x").input("x", "a[i, j]").output("y", "b[j]").resolve(SUM);
        });
    });
    save(sandbox, graph)
}

#[test]
fn every_level_gives_the_same_result_and_the_default_is_one() {
    let sandbox = Sandbox::new();
    let graph = column_sums(&sandbox);
    let text = |flags: &[&str]| {
        let inputs = [("a", Array::new(&[2, 2], &[1_i64, 2, 3, 4])), ("b", vector(&[0_i64; 2]))];
        assert_eq!(values::<i64>(&sandbox.run(&graph, inputs, flags), "b"), [4, 6]);
        sandbox.on("codegen", &graph, &[&["-o", "out"], flags].concat()).succeeds();
        sandbox.read("out/columns.cpp")
    };
    let default = text(&[]);
    assert_ne!(text(&["-O0"]), default);
    assert_eq!(text(&["-O1"]), default);
    assert_eq!(text(&["-O2"]), default);
    sandbox.on("run", &graph, &["-O3"]).exits_with(2);
}

#[test]
fn a_dump_shows_what_each_level_has_decided() {
    let sandbox = Sandbox::new();
    let graph = column_sums(&sandbox);
    let dump = |level, pass| sandbox.on("codegen", &graph, &["-o", "out", level, "--dump", pass]).succeeds().stdout;
    assert!(dump("-O1", "lower").contains("b[j] sum= "));
    assert_eq!(dump("-O0", "lower"), dump("-O1", "lower"));
    assert!(dump("-O0", "divide").contains("b[j] atomic sum= "));
    assert!(dump("-O1", "divide").contains("b[j] alone sum= "));
    assert_eq!(dump("-O0", "sums"), dump("-O0", "split"));
    sandbox.on("codegen", &graph, &["-o", "out", "--dump", "fuse"]).exits_with(2);
}
