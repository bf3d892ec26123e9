//! `-O0`, `-O1`, `-O2` and `--dump`.

use std::path::PathBuf;

use flowprobe::ir::builder::ScopeBuilder;
use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, save, values};
use crate::support::measuring::summary;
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
    sandbox.on("codegen", &graph, &["-o", "out", "--dump", "absent"]).exits_with(2);
}

/// `b[i] = t[i] + t[i - 1]`, where `t = 2 * a` comes from a marked map in an earlier state.
fn two_stages(sandbox: &Sandbox) -> PathBuf {
    let mut graph = GraphBuilder::new("stages");
    graph.array("a", Type::Int64, "N");
    graph.array("b", Type::Int64, "N");
    graph.transient("t", Type::Int64, "N");
    graph.state("first", |state| {
        let scale = state.map("scale", "i=0:N", |each| {
            each.tasklet("twice", "y = 2 * x").input("x", "a[i]").output("y", "t[i]");
        });
        scale.instrument("Timer");
    });
    graph.state("second", |state| {
        state.map("pair", "i=1:N", |each| {
            each.tasklet("add", "y = x + w").input("x", "t[i]").input("w", "t[i - 1]").output("y", "b[i]");
        });
    });
    save(sandbox, graph)
}

#[test]
fn a_fused_site_has_the_marks_and_the_names_of_its_members() {
    let sandbox = Sandbox::new();
    let inputs = [("a", vector(&[1_i64, 2, 3])), ("b", vector(&[0_i64; 3]))];
    let mut command = sandbox.run_command(two_stages(&sandbox), inputs, &["-O2", "-i", "auto=scale", "-i", "memory"]);
    let said = command.succeeds().stderr;
    assert_eq!(values::<i64>(&sandbox.outputs(), "b"), [0, 6, 10]);
    assert!(!said.contains("not honoured"), "{said}");
    let report = summary(&sandbox, "flowprobe-reports");
    let timed = Vec::from_iter(report["regions"].as_array().unwrap().iter().filter(|own| own["kind"] == "map"));
    assert_eq!(timed.len(), 2, "{timed:?}");
    assert!(
        timed.iter().all(|own| own["name"] == "pair" && own["members"] == serde_json::json!(["scale"])),
        "{timed:?}"
    );
    assert_eq!(report["memory"], serde_json::json!([]), "the temporary is gone");
}

#[test]
fn a_caller_whose_arrays_overlap_gets_the_maps_one_after_another() {
    let sandbox = Sandbox::new();
    sandbox.on("build", two_stages(&sandbox), &["-O2", "-o", "."]).succeeds();
    sandbox.write(
        "main.c",
        r#"#include <stdio.h>
        #include "stages.h"
        int main(void) {
          int64_t both[] = {1, 2, 3, 4};
          stages_state_t* state = __dace_init_stages(4);
          __program_stages(state, both, both, 4);
          for (int i = 0; i < 4; ++i) printf("%d ", (int)both[i]);
          return __dace_exit_stages(state);
        }"#,
    );
    sandbox.command("cc").args(["main.c", "-L.", "-lstages", "-Wl,-rpath,$ORIGIN", "-o", "host"]).succeeds();
    assert_eq!(sandbox.command(sandbox.path("host")).succeeds().stdout, "1 6 10 14 ");
}

#[test]
fn a_counter_that_each_stretch_of_lanes_declares_hides_no_other() {
    let mut graph = GraphBuilder::new("shadows");
    graph.array("a", Type::Int64, "M, N");
    graph.state("only", |state| {
        state.map("columns", "i=0:N", |each| {
            let node = each.nested("column", |inner| {
                inner.array("c", Type::Int64, "M, N");
                for (name, range) in [("few", "i=0:2"), ("all", "i=1:M")] {
                    inner.state(name, |state| {
                        state.map(name, range, |each| {
                            each.tasklet("add", "y = x + 1").input("x", "c[0, j]").output("y", "c[i, j]");
                        });
                    });
                }
            });
            node.symbol("j", "i").input("c", "a[0:M, 0:N]").output("c", "a[0:M, 0:N]");
        });
    });
    let sandbox = Sandbox::new();
    let graph = save(&sandbox, graph);
    assert!(sandbox.on("codegen", &graph, &["--dump", "lanes"]).succeeds().stdout.contains("for lane in"));
    let inputs = [("a", Array::new(&[3, 3], &[10_i64, 20, 30, 0, 0, 0, 0, 0, 0]))];
    assert_eq!(values::<i64>(&sandbox.run(&graph, inputs, &[]), "a"), [11, 21, 31, 12, 22, 32, 12, 22, 32]);
}

/// `t = 2 * a` for a matrix `a`, and then a library node that reads `t`.
fn doubled_then(sandbox: &Sandbox, ty: Type, result: &str, node: impl FnOnce(&mut ScopeBuilder)) -> PathBuf {
    let mut graph = GraphBuilder::new("folded");
    graph.array("a", ty.clone(), "N, M");
    graph.array("x", ty.clone(), "M");
    graph.array("b", ty.clone(), result);
    graph.transient("t", ty, "N, M");
    graph.state("first", |state| {
        state.map("scale", "i=0:N, j=0:M", |each| {
            each.tasklet("twice", "y = 2 * v").input("v", "a[i, j]").output("y", "t[i, j]");
        });
    });
    graph.state("second", node);
    save(sandbox, graph)
}

#[test]
fn a_reduction_and_a_product_with_a_vector_take_in_the_map_before_them() {
    let along = |axis: usize, combine: &'static str| {
        move |state: &mut ScopeBuilder| {
            state.reduce("fold", "t[0:N, 0:M]", ["b[0:M]", "b[0:N]"][axis], combine).property("axes", vec![axis]);
        }
    };
    let product = |state: &mut ScopeBuilder| _ = state.matmul("product", "t[0:N, 0:M]", "x[0:M]", "b[0:N]");
    let check = |result, node: &dyn Fn(&mut ScopeBuilder), expected: &[i64]| {
        let sandbox = Sandbox::new();
        let graph = doubled_then(&sandbox, Type::Int64, result, node);
        let dump = sandbox.on("codegen", &graph, &["-O2", "--dump", "join"]).succeeds().stdout;
        assert!(dump.contains("computes a temporary's elements"), "{dump}");
        let matrix = Array::new(&[2, 3], &[1_i64, 2, 3, 40, 50, 6]);
        let inputs = [("a", matrix), ("x", vector(&[1_i64, 0, -1])), ("b", vector(&vec![7_i64; expected.len()]))];
        assert_eq!(values::<i64>(&sandbox.run(&graph, inputs, &["-O2"]), "b"), expected);
    };
    check("M", &along(0, SUM), &[89, 111, 25]);
    check("N", &along(1, "lambda a, b: max(a, b)"), &[7, 100]);
    check("N", &product, &[-4, 68]);
}

#[test]
fn a_long_fused_sum_in_single_precision_keeps_its_digits() {
    let sandbox = Sandbox::new();
    let graph = doubled_then(&sandbox, Type::Float32, "1", |state| _ = state.reduce("all", "t[0:N, 0:M]", "b[0]", SUM));
    let inputs = [("a", Array::new(&[1, 1 << 22], &vec![0.05_f32; 1 << 22])), ("b", vector(&[0.0_f32]))];
    assert_eq!(values::<f32>(&sandbox.run(&graph, inputs, &["-O2"]), "b"), [0.1 * (1 << 22) as f32]);
}

/// The loop IR of a loop over the `int32` symbol `i`, whose body adds one to `changed`.
fn lowered_loop(header: [&str; 3], changed: &str) -> String {
    let mut graph = GraphBuilder::new("looping");
    graph.symbol("i", Type::Int32).symbol("huge", Type::UInt64);
    ["N", "S", "other"].into_iter().for_each(|name| _ = graph.symbol(name, Type::Int32));
    graph.array("a", Type::Int64, "1");
    graph.for_loop("repeat", header, |body| {
        body.state("first", |state| _ = state.tasklet("note", "y = i").output("y", "a[0]"));
        body.assign(changed, &format!("{changed} + 1"));
        body.state("second", |_| {});
    });
    let graph = flowprobe::ir::check(graph.build().unwrap(), None).unwrap();
    flowprobe::codegen::dump(Default::default(), &graph, &Default::default(), "lower").unwrap()
}

#[test]
fn a_loop_counts_only_where_its_range_is_known_at_its_start() {
    for (start, counted) in [("i = 0", "for i in 0:N'2:S'2"), ("i = huge", "for i in i:N'2:S'2")] {
        let text = lowered_loop([start, "i < N", "i = i + S"], "other");
        assert!(text.contains(counted), "{text}");
    }
    for (condition, update, changed) in [
        ("i < N", "i = 2 * i + 1", "other"),
        ("i < N", "i = i + 1", "i"),
        ("i < N", "i = i + S", "S"),
        ("i < N", "i = i + 1", "N"),
        ("N // S > 0 and i < N", "i = i + 1", "other"),
        ("i < N", "i = i - 1", "other"),
        ("i < huge", "i = i + 1", "other"),
        ("i < 2.5", "i = i + 1", "other"),
        ("2 * i < N", "i = i + 1", "other"),
    ] {
        let text = lowered_loop(["i = 0", condition, update], changed);
        assert!(text.contains("while ") && !text.contains("for i"), "{condition}; {update}; {changed}:\n{text}");
    }
}
