//! Further cases of each kind of fault in `faults.rs`, at every level.

use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, run_from_host, save, values};
use crate::support::{Array, Arrays, Sandbox, vector};

/// Every array after one call of `graph`, on which the levels have to agree.
#[track_caller]
fn run_levels<const N: usize>(graph: GraphBuilder, inputs: [(&str, Array); N]) -> Arrays {
    let sandbox = Sandbox::new();
    let path = save(&sandbox, graph);
    let [plain, optimised] = ["-O0", "-O1"].map(|level| sandbox.run(&path, inputs.clone(), &[level]));
    assert_eq!(plain, optimised);
    optimised
}

/// A state whose tasklets store each of `codes`' `y` in an element of `out`.
fn store_each(graph: &mut GraphBuilder, ty: Type, codes: &[&str]) {
    graph.array("out", ty, &codes.len().to_string());
    graph.state("store", |state| {
        for (at, code) in codes.iter().enumerate() {
            state.tasklet(&format!("case_{at}"), code).output("y", &format!("out[{at}]"));
        }
    });
}

#[test]
fn integers_keep_their_sign_and_width() {
    let mut graph = GraphBuilder::new("integers");
    graph.symbol("u", Type::UInt32).symbol("s", Type::Int32).symbol("b", Type::UInt8).symbol("k", Type::Int64);
    let cases = [
        ("y = u + s", -2),
        ("y = 1 if s < u else 0", 1),
        ("y = min(u, s)", -5),
        ("y = s if u > 0 else u", -5),
        ("y = s // u", -2),
        ("x = 0\nfor i in range(u - 1, -1, -1):\n    x = x + i\ny = x", 3),
        ("y = 3 << k", 3 << 39),
        ("y = 3 ** k", 4_052_555_153_018_976_267),
        ("y = (1 << k) - 1", (1 << 39) - 1),
        ("y = int(b) * -b", -40_000),
        ("y = long(2.5) * 2", 4),
        ("y = short(70000 + u)", 4467),
    ];
    store_each(&mut graph, Type::Int64, &cases.map(|(code, _)| code));
    let symbols =
        [("u", Array::scalar(3_u32)), ("s", Array::scalar(-5)), ("b", Array::scalar(200_u8)), ("k", Array::scalar(39))];
    assert_eq!(values::<i64>(&run_levels(graph, symbols), "out"), cases.map(|(_, value)| value));
}

#[test]
fn ranges_round_where_they_say() {
    let cases = [
        ("int_floor(N, 3**K)", 2),
        ("int_ceil(N, 2**K)", 6),
        ("floor(N / 2**K)", 5),
        ("floor(N * 2**(-K))", 5),
        ("ceiling(Min(N / 4, 7))", 6),
        ("ceiling(Abs(N / 4 - 10))", 5),
        ("floor(N / 4 + N / 8)", 8),
        ("ceiling(N / 4) * 4", 24),
    ];
    let mut graph = GraphBuilder::new("ranges");
    graph.array("out", Type::Int64, &cases.len().to_string());
    graph.state("count", |state| {
        for (at, (stop, _)) in cases.iter().enumerate() {
            state.map(&format!("case_{at}"), &format!("i=0:{stop}"), |each| {
                each.tasklet("one", "y = 1").output("y", &format!("out[{at}]")).resolve(SUM);
            });
        }
    });
    let inputs = [("out", vector(&[0_i64; 8])), ("N", Array::scalar(23)), ("K", Array::scalar(2))];
    assert_eq!(values::<i64>(&run_levels(graph, inputs), "out"), cases.map(|(_, count)| count));
}

#[test]
fn a_function_of_the_users_wins_over_a_built_in_one() {
    let mut graph = GraphBuilder::new("own");
    graph.symbol("v", Type::Float64);
    let own = ["sign", "conj", "heaviside", "frac"];
    graph.support().global = own.map(|name| format!("static double {name}(double x) {{ return x + 10; }}\n")).concat();
    store_each(&mut graph, Type::Float64, &["y = sign(v)", "y = conj(v)", "y = heaviside(v)", "y = frac(v)"]);
    assert_eq!(values::<f64>(&run_levels(graph, [("v", Array::scalar(0.5))]), "out"), [10.5; 4]);
}

#[test]
fn a_quotient_that_is_whole_stays_whole() {
    let mut graph = GraphBuilder::new("quotients");
    graph.array("a", Type::Float64, "N");
    graph.array("out", Type::Float64, "N");
    graph.state("divide", |state| {
        let code = "y = int(x / 49.0) + ceil(-x / 49.0) + (1.0 if x / 49.0 == i else 0.0)";
        state.mapped_tasklet("each", "i=0:N", &[("x", "a[i]")], code, &[("y", "out[i]")]);
    });
    let multiples = Vec::from_iter((0..100).map(|at| f64::from(at) * 49.0));
    assert_eq!(values::<f64>(&run_levels(graph, [("a", vector(&multiples))]), "out"), [1.0; 100]);
}

#[test]
fn a_loop_that_never_runs_does_not_divide() {
    let mut graph = GraphBuilder::new("guarded");
    graph.array("a", Type::Int64, "4");
    graph.transient("part", Type::Int64, "4 // D");
    graph.for_range("rounds", "r=0:D", |body| {
        body.state("use", |state| {
            state.mapped_tasklet("fill", "i=0:4 // D", &[], "y = 8 % D", &[("y", "part[i]")]);
            state.copy("part", "a[0:4 // D]");
        });
    });
    let out = run_levels(graph, [("a", vector(&[7_i64; 4])), ("D", Array::scalar(0))]);
    assert_eq!(values::<i64>(&out, "a"), [7; 4]);
}

/// The second argument starts inside the first, so each iteration reads what the one before has written.
#[test]
fn arguments_that_overlap_in_part_are_used_in_the_graphs_order() {
    let host = r#"#include <cstdio>
        #include "shifted.h"
        int main() {
          double memory[9] = {1}, sums[8] = {1, 1, 1, 1, 1, 1, 1, 1};
          __program_shifted(__dace_init_shifted(8), memory, memory + 1, sums, sums + 7, 8);
          std::printf("%g %g", memory[8], sums[7]);
        }"#;
    let mut graph = GraphBuilder::new("shifted");
    ["a", "b", "c"].into_iter().for_each(|name| _ = graph.array(name, Type::Float64, "N"));
    graph.array("d", Type::Float64, "1");
    graph.for_range("each", "i=0:N", |body| {
        body.state("step", |state| {
            state.tasklet("double", "y = 2 * x").input("x", "a[i]").output("y", "b[i]");
            state.tasklet("add", "y = x").input("x", "c[i]").output("y", "d[0]").resolve(SUM);
        });
    });
    assert_eq!(run_from_host(&Sandbox::new(), graph, host, "-O3"), "256 16");
}
