//! Graphs at the edge of what the compiler's optimisations may assume: aliases, shared memory and empty ranges.

use std::sync::Arc;

use flowprobe::ir::builder::ScopeBuilder;
use flowprobe::ir::{Data, DataKind, NodeKind, Schedule};
use flowprobe::{GraphBuilder, Type};

use crate::made::{SUM, run, run_from_host, values};
use crate::support::{Array, Sandbox, vector};

/// A map of `N` iterations that always gets two threads.
fn on_two_threads(state: &mut ScopeBuilder, label: &str, body: impl FnOnce(&mut ScopeBuilder)) {
    if let NodeKind::Map(map) = &mut state.map(label, "i=0:N", body).node().kind {
        map.omp_threads = 2;
    }
}

fn add_one(scope: &mut ScopeBuilder, memlet: &str) {
    scope.tasklet("one", "out = 1").output("out", memlet).resolve(SUM);
}

/// What `describe` adds up in `bins`, which both `rows` point at.
fn count_through(describe: impl FnOnce(&mut GraphBuilder)) -> String {
    let mut graph = GraphBuilder::new("count");
    graph.array("bins", Type::Int64, "2");
    let row = Data::array(Type::Int64, vec![2.into()]);
    graph.array("rows", Type::Int64.pointer(), "2").kind = DataKind::Containers(Arc::new(row));
    describe(&mut graph);
    let host = r#"#include <cstdio>
        #include "count.h"
        int main() {
          int64_t bins[2] = {}, *rows[] = {bins, bins};
          __program_count(__dace_init_count(20000000), bins, rows, 20000000);
          std::printf("%ld", long(bins[0] + bins[1]));
        }"#;
    run_from_host(&Sandbox::new(), graph, host, "-O0")
}

#[test]
fn a_sum_through_an_array_of_arrays_is_atomic() {
    let sum = count_through(|graph| {
        graph.view("row", Type::Int64, "2", "rows[i % 2]");
        graph.state("count", |state| on_two_threads(state, "count", |each| add_one(each.local("row"), "row[i % 2]")));
    });
    assert_eq!(sum, "20000000");
}

#[test]
fn a_sum_through_a_reference_in_a_nested_graph_is_atomic() {
    let inner = |inner: &mut GraphBuilder| {
        inner.reference("pointer", Type::Int64, "2");
        inner.state("point", |state| _ = state.set_reference("pointer", "bins"));
        inner.state("count", |state| add_one(state, "pointer[i % 2]"));
    };
    let sum = count_through(|graph| {
        let call =
            |each: &mut ScopeBuilder| _ = each.nested("inner", inner).input("bins", "bins").output("bins", "bins");
        graph.state("count", |state| on_two_threads(state, "count", call));
    });
    assert_eq!(sum, "20000000");
}

#[test]
fn library_nodes_in_a_parallel_map_add_to_a_shared_result() {
    let mut graph = GraphBuilder::new("shared_results");
    graph.array("ones", Type::Int64, "2, 2");
    graph.array("sums", Type::Int64, "2");
    graph.array("products", Type::Int64, "2, 2");
    graph.state("add", |state| {
        on_two_threads(state, "add", |each| {
            each.reduce("sum", "ones", "sums[i % 2]", SUM).resolve(SUM).property("identity", "0");
            each.matmul("multiply", "ones", "ones", "products").resolve(SUM);
        });
    });
    let [ones, products] = [1_i64, 0].map(|value| Array::new(&[2, 2], &[value; 4]));
    let inputs = [("N", Array::scalar(500_000)), ("ones", ones), ("products", products), ("sums", vector(&[0_i64; 2]))];
    let out = run(graph, inputs);
    assert_eq!([values::<i64>(&out, "sums"), values(&out, "products")].concat(), [1_000_000; 6]);
}

#[test]
fn a_write_under_one_name_is_seen_under_another() {
    let mut graph = GraphBuilder::new("aliases");
    for name in ["a", "b", "c", "seen"] {
        graph.array(name, Type::Int64, "N");
    }
    graph.transient("own", Type::Int64, "N");
    graph.reference("pointer", Type::Int64, "N");
    graph.state("point", |state| {
        state.copy("a", "own");
        state.set_reference("pointer", "own");
    });
    graph.state("use", |state| {
        state.map("each", "i=0:N", |each| {
            each.tasklet("first", "y = 1").output("y", "own[i]");
            each.tasklet("second", "y = 2").output("y", "pointer[i]");
            each.tasklet("look", "y = x").input("x", "own[i]").output("y", "seen[i]");
            let swap = each.tasklet("swap", "p = y\nq = x").input("x", "a[i]").input("y", "b[i]");
            swap.output("p", "a[i]").output("q", "b[i]");
        });
        let running = state.map("running", "i=1:N", |each| {
            each.tasklet("add", "y = x").input("x", "c[0]").output("y", "c[0]").resolve(SUM);
        });
        running.schedule(Schedule::Sequential);
    });
    let out = run(graph, [("a", vector(&[1_i64; 4])), ("b", vector(&[5_i64; 4])), ("c", vector(&[1_i64; 4]))]);
    let found = ["seen", "a", "b", "c"].map(|name| values::<i64>(&out, name));
    assert_eq!(found, [[2; 4], [5; 4], [1; 4], [8, 1, 1, 1]]);
}

#[test]
fn ranges_that_are_empty_or_run_backwards_visit_what_a_loop_would() {
    let mut graph = GraphBuilder::new("ranges");
    graph.array("counts", Type::Int64, "5");
    graph.array("grid", Type::Int64, "4, 4");
    graph.array("flat", Type::Int64, "16");
    graph.state("count", |state| {
        let ranges = ["i=5:Z, j=5:Z", "i=900:0:-7, j=0:900:S", "i=0:900, j=i:Z:-1", "i=3:Z:S"];
        for (slot, range) in ranges.iter().enumerate() {
            state.map("count", range, |each| add_one(each, &format!("counts[{slot}]")));
        }
        state.copy("grid[2:Z, 2:Z]", "flat[0:(Z - 2) * (Z - 2)]");
        state.copy("flat[3:Z]", "grid[3:Z, 0]");
    });
    graph.state("hide", |state| _ = state.map("count", "S=0:S, j=0:S", |each| add_one(each, "counts[4]")));
    let (grid, flat) = (Array::new(&[4, 4], &[1_i64; 16]), vector(&[2_i64; 16]));
    let [z, s] = [("Z", Array::scalar(0)), ("S", Array::scalar(4))];
    let out = run(graph, [z, s, ("counts", vector(&[0_i64; 5])), ("grid", grid), ("flat", flat)]);
    assert_eq!(values::<i64>(&out, "counts"), [0, 129 * 225, 899 * 450, 0, 6]);
    assert_eq!([values::<i64>(&out, "grid"), values(&out, "flat")], [[1; 16], [2; 16]]);
}

#[test]
fn tasklets_compute_what_python_does() {
    let cases = [
        ("s = 0\nfor k in range(n, 0, -2):\n    s += 0.5 * k\nout = s", 8.0),
        ("s = 0\nm = n\nfor k in range(m):\n    m -= 1\n    s += 1\nout = s", 7.0),
        ("s = 0\nfor k in range(0, n, n - 9):\n    s += 1\nout = s", 0.0),
        ("for k in range(n):\n    pass\nout = k", 6.0),
        ("if n > 9:\n    v = 1\nelse:\n    v = 2.5\nout = v", 2.5),
        ("a, b = n, 1\na, b = b, a + b\nout = 10 * a + b", 18.0),
        ("out = -n // 2.0 + (-n) // 2", -8.0),
        ("out = min(n, 6.5) + max(-n, -0.25) + abs(-0.5)", 6.75),
        ("out = (n > 1) + (n > 2) + (1 if 1 < n < 5 else 0.5)", 2.5),
        ("out = 2.0 ** -n * 128 + (-2) ** 3 + -2 ** 2", -11.0),
        ("out = (1 << 40) + 100000 * 100000", 1_109_511_627_776.0),
        ("out = 2 ** 40 - 1000 * 1000 * 1000 * 1000", 99_511_627_776.0),
        ("out = int(-2.7) + round(2.4) + math.floor(-0.5)", -1.0),
        ("out = n\nout += 1\nout *= out", 64.0),
        ("out = 0 if n == 7 else 1 // (n - 7)", 0.0),
    ];
    let mut graph = GraphBuilder::new("python");
    graph.scalar("seven", Type::Int32);
    graph.array("results", Type::Float64, &cases.len().to_string());
    graph.state("all", |state| {
        for (slot, (code, _)) in cases.iter().enumerate() {
            state.tasklet("case", code).input("n", "seven").output("out", &format!("results[{slot}]"));
        }
    });
    assert_eq!(values::<f64>(&run(graph, [("seven", Array::scalar(7))]), "results"), cases.map(|(_, value)| value));
}
