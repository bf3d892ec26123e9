//! Graphs at the edge of what the compiler's optimisations may assume: aliases, shared memory and empty ranges.

use std::sync::Arc;

use flowprobe::ir::builder::ScopeBuilder;
use flowprobe::ir::{Data, DataKind, NodeKind, Schedule, Storage};
use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, run, run_from_host, save, values};
use crate::support::{Array, Sandbox, graph_json, vector};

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

#[test]
fn temporaries_in_loops_keep_their_own_memory() {
    let mut graph = GraphBuilder::new("temporaries");
    graph.array("sums", Type::Int64, "N");
    for (name, size) in [("kept", "100 * t + 1"), ("fresh", "100"), ("row", "i + 50")] {
        graph.transient(name, Type::Int64, size);
    }
    graph.for_range("time", "t=0:3", |body| {
        body.state("keep", |state| _ = state.mapped_tasklet("keep", "j=0:100*t+1", &[], "y = j", &[("y", "kept[j]")]));
        body.state("use", |state| {
            add_one(state.zeroed("fresh"), "fresh[7]");
            on_two_threads(state, "rows", |each| {
                each.local("row").zeroed("row");
                each.map("count", "j=0:i+50", |inner| add_one(inner, "row[j // 2]"));
                let add = each.tasklet("add", "y = a + 10 * b + c").output("y", "sums[i]").resolve(SUM);
                add.input("a", "row[0]").input("b", "fresh[7]").input("c", "kept[100 * t]");
            });
        });
    });
    assert_eq!(values::<i64>(&run(graph, [("sums", vector(&[0_i64; 500]))]), "sums"), [336; 500]);
}

#[test]
fn a_transient_lives_as_long_as_a_reference_to_it() {
    let mut graph = GraphBuilder::new("pointed_at");
    graph.array("out", Type::Int64, "N");
    graph.transient("target", Type::Int64, "N");
    graph.transient("other", Type::Int64, "N");
    graph.reference("pointer", Type::Int64, "N");
    graph.for_range("once", "t=0:1", |body| {
        body.state("point", |state| {
            state.mapped_tasklet("fill", "i=0:N", &[], "y = 1", &[("y", "target[i]")]);
            state.set_reference("pointer", "target");
        });
        body.state("use", |state| {
            state.mapped_tasklet("fill", "i=0:N", &[], "y = 20", &[("y", "other[i]")]);
            let inputs = [("a", "pointer[i]"), ("b", "other[i]")];
            state.mapped_tasklet("add", "i=0:N", &inputs, "y = a + b", &[("y", "out[i]")]);
        });
    });
    // As DaCe's API would, set the reference from the very access node that the map writes.
    let sandbox = Sandbox::new();
    let mut file = graph_json(save(&sandbox, graph));
    let edges = file["nodes"][0]["nodes"][0]["edges"].as_array_mut().unwrap();
    let order = edges.pop().unwrap();
    edges.last_mut().unwrap()["src"] = order["src"].clone();
    file["nodes"][0]["nodes"][0]["nodes"][4]["attributes"]["data"] = "out".into();
    let out = sandbox.run(sandbox.write("joined.sdfg", file.to_string()), [("N", Array::scalar(50))], &[]);
    assert_eq!(values::<i64>(&out, "out"), [21; 50]);
}

#[test]
fn a_copy_within_one_array_reads_before_it_writes() {
    let copies = [("0:6", "2:8"), ("2:8", "0:6"), ("0:4", "1:8:2"), ("1:8:2", "2:6"), ("::-1", ":")];
    let mut graph = GraphBuilder::new("overlaps");
    graph.array("rows", Type::Int32, "5, 8");
    graph.array("square", Type::Int32, "3, 3");
    graph.array("reshaped", Type::Int32, "3, 3");
    graph.state("copy", |state| {
        for (row, (from, to)) in copies.iter().enumerate() {
            state.copy(&format!("rows[{row}, {from}]"), &format!("rows[{row}, {to}]"));
        }
        state.copy("square[0:2, 1:3]", "square[1:3, 0:2]");
        state.copy("reshaped[0:2, 0:3]", "reshaped[0:3, 1:3]");
    });
    let (rows, nine): (Vec<i32>, Vec<i32>) = ((0..40).map(|index| index % 8).collect(), (0..9).collect());
    let square = Array::new(&[3, 3], &nine);
    let out = run(graph, [("rows", Array::new(&[5, 8], &rows)), ("square", square.clone()), ("reshaped", square)]);
    let expected = [
        [0, 1, 0, 1, 2, 3, 4, 5],
        [2, 3, 4, 5, 6, 7, 6, 7],
        [0, 0, 2, 1, 4, 2, 6, 3],
        [0, 1, 1, 3, 5, 7, 6, 7],
        [7, 6, 5, 4, 3, 2, 1, 0],
    ];
    assert_eq!(values::<i32>(&out, "rows"), expected.concat());
    assert_eq!(values::<i32>(&out, "square"), [0, 1, 2, 1, 2, 5, 4, 5, 8]);
    assert_eq!(values::<i32>(&out, "reshaped"), [0, 0, 1, 3, 2, 3, 6, 4, 5]);
}

#[test]
fn arguments_that_may_alias_see_each_others_writes() {
    let mut graph = GraphBuilder::new("twins");
    graph.array("from", Type::Int64, "N").may_alias = true;
    graph.array("to", Type::Int64, "N").may_alias = true;
    graph.state("scan", |state| {
        let scan = state.mapped_tasklet("scan", "i=1:N", &[("a", "from[i - 1]")], "b = a + 1", &[("b", "to[i]")]);
        scan.schedule(Schedule::Sequential);
        let double = state.map("double", "i=0:4", |each| {
            each.tasklet("add", "b = a").input("a", "from[1]").output("b", "to[1]").resolve(SUM);
        });
        double.schedule(Schedule::Sequential);
    });
    let host = r#"#include <cstdio>
        #include "twins.h"
        int main() {
          int64_t both[100] = {};
          __program_twins(__dace_init_twins(100), both, both, 100);
          std::printf("%ld %ld", long(both[1]), long(both[99]));
        }"#;
    assert_eq!(run_from_host(&Sandbox::new(), graph, host, "-O3"), "16 99");
}

fn check_staged_copies(storage: &Storage, flags: &[&str]) {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("staged"));
    for (name, dtype, shape) in [("grid", Type::Int32, "4, 4"), ("line", Type::Int32, "N"), ("bytes", Type::Int8, "8")]
    {
        graph.array(name, dtype, shape).storage = storage.clone();
    }
    graph.view("pairs", Type::Int16, "4", "bytes").storage = storage.clone();
    graph.state("reshape", |state| _ = state.copy("grid[0:2, 0:3]", "grid[0:3, 1:3]"));
    graph.state("add", |state| _ = state.copy("line[0:N-1]", "line[1:N]").resolve(SUM));
    graph.state("convert", |state| _ = state.copy("bytes[0:4]", "pairs"));
    let (grid, bytes) = (Array::new(&[4, 4], &Vec::from_iter(0..16)), vector(&[1_i8, 2, 3, 4, 0, 0, 0, 0]));
    let out =
        sandbox.run(save(&sandbox, graph), [("grid", grid), ("line", vector(&[1; 1000])), ("bytes", bytes)], flags);
    assert_eq!(values::<i32>(&out, "grid")[..12], [0, 0, 1, 3, 4, 2, 4, 7, 8, 5, 6, 11]);
    assert_eq!(values::<i32>(&out, "line")[1..], [2; 999]);
    assert_eq!(out["bytes"].bytes(), [1_i16, 2, 3, 4].map(i16::to_ne_bytes).concat());
}

#[test]
fn a_copy_that_reshapes_converts_or_adds_reads_before_it_writes() {
    check_staged_copies(&Storage::Default, &[]);
    check_staged_copies(&Storage::GpuGlobal, &["--emulate"]);
}

#[test]
fn a_range_is_read_once_although_the_map_changes_what_it_names() {
    let mut graph = GraphBuilder::new("fixed_range");
    graph.array("counts", Type::Int64, "3");
    graph.array("limit", Type::Int64, "2");
    graph.transient("left", Type::Int64, "");
    for (slot, (ranges, bound)) in
        [("i=0:left", "left"), ("j=0:2, i=j:left", "left"), ("i=0:limit[1]", "limit[1]")].into_iter().enumerate()
    {
        graph.state(&format!("set_{slot}"), |state| _ = state.tasklet("set", "y = 10").output("y", bound));
        graph.state(&format!("count_{slot}"), |state| {
            let count = state.map("count", ranges, |each| {
                each.tasklet("shrink", "y = x - 1").input("x", bound).output("y", bound);
                add_one(each, &format!("counts[{slot}]"));
            });
            count.schedule(Schedule::Sequential);
        });
    }
    assert_eq!(values::<i64>(&run(graph, [("counts", vector(&[0_i64; 3]))]), "counts"), [10, 19, 10]);
}

#[test]
fn a_sum_follows_an_index_that_the_loop_changes_in_memory() {
    let mut graph = GraphBuilder::new("moving_target");
    graph.array("bins", Type::Int64, "3");
    graph.array("place", Type::Int64, "2");
    graph.state("count", |state| {
        let count = state.map("count", "i=0:9", |each| {
            each.tasklet("choose", "y = i % 3").output("y", "place[1]");
            let add = each.tasklet("add", "all[at[1]] = 1").input("at", "place");
            add.output("all", "bins").resolve(SUM).dynamic();
        });
        count.schedule(Schedule::Sequential);
    });
    let out = run(graph, [("bins", vector(&[0_i64; 3])), ("place", vector(&[0_i64; 2]))]);
    assert_eq!(values::<i64>(&out, "bins"), [3; 3]);
}

#[test]
fn an_openmp_schedule_takes_a_step_of_either_sign() {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("scheduled"));
    graph.array("visits", Type::Int64, "7");
    graph.state("visit", |state| {
        if let NodeKind::Map(map) = &mut state.map("visit", "i=A:B:S", |each| add_one(each, "visits[i]")).node().kind {
            map.omp_schedule = Some(("dynamic", 2));
        }
    });
    let file = save(&sandbox, graph);
    for (step, expected) in
        [(["A=1", "B=6", "S=2"], [0, 1, 0, 1, 0, 1, 0]), (["A=6", "B=1", "S=-3"], [1, 0, 0, 1, 0, 0, 1])]
    {
        let out = sandbox.run(&file, [("visits", vector(&[0_i64; 7]))], &step.map(|each| ["-D", each]).concat());
        assert_eq!(values::<i64>(&out, "visits"), expected);
    }
}

#[test]
fn a_scalar_that_only_ends_a_copy_keeps_its_value() {
    let mut graph = GraphBuilder::new("ended");
    graph.array("x", Type::Int64, "5");
    graph.array("y", Type::Int64, "5");
    graph.transient("length", Type::Int64, "");
    graph.state("set", |state| _ = state.tasklet("set", "n = 3").output("n", "length"));
    graph.state("copy", |state| _ = state.copy("x[0:length]", "y[0:length]"));
    let out = run(graph, [("x", vector(&[1_i64; 5])), ("y", vector(&[0_i64; 5]))]);
    assert_eq!(values::<i64>(&out, "y"), [1, 1, 1, 0, 0]);
}

#[test]
fn only_the_last_value_of_a_connector_counts_unless_it_is_dynamic() {
    let mut graph = GraphBuilder::new("connectors");
    graph.array("x", Type::Int64, "1");
    graph.array("sums", Type::Int64, "5");
    let (twice, looped) = ("if a > 1:\n    y = 1\nif a > 2:\n    y = 20", "for k in range(a):\n    y = k");
    graph.state("all", |state| {
        for (slot, code) in [twice, looped, "for k in range(-a):\n    y = 1"].into_iter().enumerate() {
            state.tasklet("last", code).input("a", "x[0]").output("y", &format!("sums[{slot}]")).resolve(SUM);
        }
        state.tasklet("each", looped).input("a", "x[0]").output("y", "sums[3]").resolve(SUM).dynamic();
        state.tasklet("reuse", "a = a + 1\ny = a").input("a", "x[0]").dynamic().output("y", "sums[4]");
    });
    let out = run(graph, [("x", vector(&[4_i64])), ("sums", vector(&[100_i64; 5]))]);
    assert_eq!((values::<i64>(&out, "sums"), values::<i64>(&out, "x")), (vec![120, 103, 100, 106, 5], vec![4]));
}

#[test]
fn a_map_sees_a_scalar_change_through_a_reference() {
    let mut graph = GraphBuilder::new("scalar_reference");
    graph.array("seen", Type::Int64, "N");
    graph.transient("value", Type::Int64, "");
    graph.reference("pointer", Type::Int64, "1");
    graph.state("point", |state| _ = state.set_reference("pointer", "value"));
    graph.state("use", |state| {
        let each = state.map("each", "i=0:N", |each| {
            each.tasklet("write", "y = i + 1").output("y", "pointer[0]");
            each.tasklet("read", "y = x").input("x", "value").output("y", "seen[i]");
        });
        each.schedule(Schedule::Sequential);
    });
    assert_eq!(values::<i64>(&run(graph, [("N", Array::scalar(3))]), "seen"), [1, 2, 3]);
}

#[test]
fn a_nested_graph_keeps_its_element_although_it_changes_the_index() {
    let mut graph = GraphBuilder::new("push");
    graph.array("stack", Type::Int64, "3");
    graph.transient("top", Type::Int64, "");
    graph.state("empty", |state| _ = state.tasklet("empty", "y = 0").output("y", "top"));
    graph.state("push", |state| {
        let push = state.nested("push", |inner| {
            inner.scalar("cell", Type::Int64);
            inner.state("grow", |state| _ = state.tasklet("grow", "y = x + 1").input("x", "size").output("y", "size"));
            inner.state("store", |state| _ = state.tasklet("store", "y = 7").output("y", "cell"));
        });
        push.input("size", "top").output("size", "top").output("cell", "stack[top]");
    });
    assert_eq!(values::<i64>(&run(graph, [("stack", vector(&[0_i64; 3]))]), "stack"), [7, 0, 0]);
}
