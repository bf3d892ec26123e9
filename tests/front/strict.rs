//! The caller's arithmetic: `--strict-fp`, flags of their own, and C++20.

use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, save, values};
use crate::support::{Array, Finish, Sandbox, fixture, vector};

const SIDE: usize = 96;

fn numbers(count: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..count).map(|_| (rng.f64() - 0.5) * 10_f64.powi(rng.i32(-6..6))).collect()
}

/// Each way of running that must not change a bit.
fn settings() -> impl Iterator<Item = (&'static str, [&'static str; 3])> {
    let levels = [("1", ["-O0", "-i", "tx"]), ("2", ["-O1", "-i", "timer"]), ("7", ["-O2", "-i", "tx"])];
    levels.into_iter().chain([("7", ["-O0", "-i", "tx"])])
}

#[test]
fn strict_sums_are_those_of_plain_loops() {
    let sandbox = Sandbox::new();
    let mut graph = GraphBuilder::new("sums");
    graph.array("a", Type::Float64, "N, N");
    for (name, shape) in [("all", "1"), ("across", "1"), ("columns", "N"), ("diagonals", "2 * N")] {
        graph.array(name, Type::Float64, shape);
    }
    graph.state("only", |state| {
        for (read, target) in
            [("i, j", "all[0]"), ("j, i", "across[0]"), ("i, j", "columns[j]"), ("j, i", "diagonals[i + j]")]
        {
            state.map("each", "i=0:N, j=0:N", |each| {
                each.tasklet("add", "y = x * x + x / 3.0")
                    .input("x", &format!("a[{read}]"))
                    .output("y", target)
                    .resolve(SUM);
            });
        }
    });
    let (graph, a) = (save(&sandbox, graph), numbers(SIDE * SIDE));
    let (mut all, mut across, mut columns, mut diagonals) = (0.0, 0.0, vec![0.0; SIDE], vec![0.0; 2 * SIDE]);
    for (i, j) in (0..SIDE).flat_map(|i| (0..SIDE).map(move |j| (i, j))) {
        let [own, mirrored] = [a[i * SIDE + j], a[j * SIDE + i]].map(|x| x * x + x / 3.0);
        (all, across) = (all + own, across + mirrored);
        (columns[j], diagonals[i + j]) = (columns[j] + own, diagonals[i + j] + mirrored);
    }
    let expected = [("all", vec![all]), ("across", vec![across]), ("columns", columns), ("diagonals", diagonals)];
    for (threads, flags) in settings() {
        let zeros = expected.iter().map(|(name, sums)| (*name, vector(&vec![0.0; sums.len()])));
        let mut command = sandbox.run_command(&graph, zeros.chain([("a", Array::new(&[SIDE, SIDE], &a))]), &flags);
        command
            .arg("--strict-fp")
            .env("OMP_NUM_THREADS", threads)
            .env("CXXFLAGS", "-march=native -DFP_TEAM_THRESHOLD=0")
            .succeeds();
        for (name, sums) in &expected {
            assert_eq!(values::<f64>(&sandbox.outputs(), name), *sums, "{name} on {threads} threads with {flags:?}");
        }
    }
}

#[test]
fn strict_routines_give_the_same_bits_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    sandbox.on("codegen", fixture("library/products/graph.sdfgz"), &["-o", ".", "--strict-fp"]).succeeds();
    assert!(sandbox.read("build.sh").contains("-DFP_STRICT -ffp-contract=off"));
    sandbox.on("codegen", fixture("library/reductions/graph.sdfgz"), &["-o", "."]).succeeds();
    sandbox.write(
        "main.cpp",
        r#"#include <stdio.h>
        #include "flowprobe/blas.hpp"
        #include "flowprobe/reduce.hpp"
        constexpr int n = 1200;
        static double a[n * n], c[n * n], whole, plain;
        int main() {
          for (int i = 0; i < n * n; ++i) plain += a[i] = 1.0 / (1 + i % 977) - 1e-3 * (i % 13);
          fp::reduce<fp::Reduction::Sum>(&whole, a, {{n, 0, n}, {n, 0, 1}}, 0.0);
          printf("%d %a", whole == plain, fp::dot<double>(n * n, a, 1, a, 1));
          fp::contract<double>(1, a, a, 0, c, {{n, 1, 0, 1}, {n, n, 1, 0}});
          fp::contract<double>(1, a, a, 1, c, {{300, n, 0, n}, {300, 0, 1, 1}, {600, 1, n, 0}});
          unsigned long hash = 0;
          for (double each : c) hash = hash * 31 + *reinterpret_cast<unsigned long*>(&each);
          printf(" %lx", hash);
        }"#,
    );
    let flags = ["-std=c++17", "-O1", "-fopenmp", "-DFP_STRICT", "-ffp-contract=off", "-fno-strict-aliasing"];
    sandbox.command("c++").args(flags).args(["main.cpp", "-o", "host"]).succeeds();
    let printed = ["1", "2", "7"]
        .map(|threads| sandbox.command(sandbox.path("host")).env("OMP_NUM_THREADS", threads).succeeds().stdout);
    assert!(printed[0].starts_with("1 ") && printed.iter().all(|each| *each == printed[0]), "{printed:?}");
}

#[test]
fn strict_arithmetic_names_the_kernels_that_it_cannot_cover() {
    let said = |case: &str| {
        Sandbox::new().on("check", fixture(&format!("gpu/{case}/graph.sdfgz")), &["--strict-fp"]).succeeds().stderr
    };
    assert!(said("axis_sums").contains("strict arithmetic does not cover updates by a GPU's threads"));
    assert_eq!(said("map_2d_stencil"), "");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_caller_who_sets_flags_gets_no_fused_multiply_add_of_ours() {
    let sandbox = Sandbox::new();
    let mut graph = GraphBuilder::new("blend");
    graph.array("a", Type::Float64, "N");
    graph.state("only", |state| {
        _ = state.mapped_tasklet("each", "i=0:N", &[("x", "a[i]")], "y = x * x + x / 3.0", &[("y", "a[i]")])
    });
    let (graph, a) = (save(&sandbox, graph), numbers(1000));
    sandbox.run_command(&graph, [("a", vector(&a))], &[]).env("CXXFLAGS", "-O3").succeeds();
    assert_eq!(values::<f64>(&sandbox.outputs(), "a"), Vec::from_iter(a.iter().map(|x| x * x + x / 3.0)));

    sandbox.on("codegen", &graph, &["-o", "out"]).succeeds();
    for (flags, is_unfused) in [("-g", false), ("-O2", true), ("-O2 -march=native", false)] {
        let log = sandbox.command("sh").args(["-x", "out/build.sh"]).env("CXXFLAGS", flags).succeeds().stderr;
        assert_eq!(
            log.lines().any(|line| line.contains("blend.cpp") && line.contains("-ffp-contract=off")),
            is_unfused,
            "{flags}"
        );
    }
}

#[test]
fn the_maths_library_s_own_results_are_kept_where_they_are_asked_for() {
    let sandbox = Sandbox::new();
    let mut graph = GraphBuilder::new("maths");
    graph.array("a", Type::Float64, "N");
    let code = "y = math.exp(x) + math.pow(x, 3.0) + x ** 3.0";
    graph.state("only", |state| _ = state.mapped_tasklet("each", "i=0:N", &[("x", "a[i]")], code, &[("y", "a[i]")]));
    let (graph, a) = (save(&sandbox, graph), Vec::from_iter((1..1000).map(|at| f64::from(at) / 97.0)));
    let expected = Vec::from_iter(a.iter().map(|x| x.exp() + x.powf(std::hint::black_box(3.0)) + x * x * x));
    for (flags, own) in [("-O3 -ffp-contract=off", &[][..]), ("", &["--strict-fp"])] {
        sandbox.run_command(&graph, [("a", vector(&a))], own).env("CXXFLAGS", flags).succeeds();
        assert_eq!(values::<f64>(&sandbox.outputs(), "a"), expected, "{flags} {own:?}");
    }
}

#[test]
fn a_tasklet_may_be_written_in_cxx_20() {
    let mut graph = GraphBuilder::new("modern");
    graph.array("a", Type::Int64, "1");
    let code =
        "struct Pair { int low, high; }; auto twice = []<class T>(T x) requires (sizeof(T) > 1) { return 2 * x; };
        y = twice(Pair{.low = 1, .high = 21}.high);";
    graph.state("only", |state| _ = state.cpp_tasklet("own", code).output("y", "a[0]"));
    assert_eq!(values::<i64>(&crate::support::made::run(graph, [("a", vector(&[0_i64]))]), "a"), [42]);
}

#[test]
fn a_tasklet_s_code_can_name_the_line_of_each_statement() {
    let sandbox = Sandbox::new();
    let mut graph = GraphBuilder::new("lined");
    graph.array("a", Type::Float64, "N");
    graph.array("b", Type::Float64, "N");
    let code = "'#line 7 /home/someone/model.py'\nt = x + 1\nz = t\n'#line 3 /home/someone/sub/physics.py'\ny = t * w";
    graph.state("only", |state| {
        state.mapped_tasklet("each", "i=0:N", &[("x", "a[i]"), ("w", "b[i]")], code, &[("y", "a[i]"), ("z", "b[i]")]);
    });
    let out = sandbox.run(
        save(&sandbox, graph),
        [("a", vector(&[1.0, 2.0])), ("b", vector(&[3.0, 4.0]))],
        &["-i", "timer:tasklet"],
    );
    assert_eq!((values::<f64>(&out, "a"), values::<f64>(&out, "b")), (vec![6.0, 12.0], vec![2.0, 3.0]));
    let report = crate::support::measuring::summary(&sandbox, "flowprobe-reports");
    let place = |line: &serde_json::Value| format!("{}:{}", line["file"].as_str().unwrap(), line["line"]);
    let lines = std::collections::BTreeSet::from_iter(report["lines"].as_array().unwrap().iter().map(place));
    assert_eq!(Vec::from_iter(lines), ["model.py:7", "physics.py:3"]);
}
