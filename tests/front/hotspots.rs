//! `hotspots` and `auto`: whether their shares are true, and whether they leave their host alone.
//!
//! The truth is what timers around whole states measure in the same run, so a busy machine changes both alike.

use std::path::{Path, PathBuf};

use flowprobe::ir::{Schedule, SourcePosition};
use flowprobe::{GraphBuilder, Type};
use serde_json::Value;

use crate::support::made::{save, values};
use crate::support::measuring::{generate, graph, region, selecting, summary};
use crate::support::{Array, BINARY, Finish, Sandbox, fixture, vector};

const HOST: &str = include_str!("hotspots/host.c");

/// Adds a loop of `steps` steps, each of which sets `a[0]` by `code`, from the line `line` of `model.py`.
fn chain(graph: &mut GraphBuilder, label: &str, steps: &str, code: &str, line: u32) {
    graph.for_range(label, &format!("i=0:{steps}"), |body| {
        body.state(&format!("{label}_step"), |state| {
            let tasklet = state.tasklet(&format!("{label}_tasklet"), code).input("x", "a[0]").output("y", "a[0]");
            tasklet.node().meta.source = Some(SourcePosition { file: "model.py".into(), line });
        });
    });
}

/// One call takes `N` divisions.
fn divisions(name: &str) -> GraphBuilder {
    let mut graph = GraphBuilder::new(name);
    graph.symbol("N", Type::Int64).array("a", Type::Float64, "1");
    chain(&mut graph, "divide", "N", "y = 1 / (max(x, 0.1) + 0.5)", 7);
    graph
}

/// Runs `graph` with `selections`, and returns the table and the JSON.
fn profile(sandbox: &Sandbox, graph: &Path, selections: &[&str], flags: &[&str]) -> (String, Value) {
    let _ = std::fs::remove_dir_all(sandbox.path("r"));
    let mut command = sandbox.on("run", graph, &[&selecting(selections), flags, &["--report", "r"]].concat());
    (command.env("OMP_NUM_THREADS", "2").succeeds().stdout, summary(sandbox, "r"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_true_share(summary: &Value, share: &Value, name: &str) {
    let truth = number(&region(summary, "timer", name)["total_ns"]) / number(&region(summary, "timer", "")["total_ns"]);
    assert!((number(share) - truth).abs() < 0.05, "{name} takes {truth}, not {share}");
}

fn line(summary: &Value, line: u32) -> &Value {
    summary["lines"].as_array().unwrap().iter().find(|each| each["line"] == line).expect("the line")
}

fn callee_ns(figures: &Value, name: &str) -> f64 {
    let callees = figures["callees"].as_array().into_iter().flatten();
    callees.filter(|callee| callee["name"].as_str().unwrap().contains(name)).map(|each| number(&each["self_ns"])).sum()
}

#[test]
fn lines_get_their_true_shares_with_the_time_of_what_they_call() {
    let (sandbox, mut graph) = (Sandbox::new(), divisions("parts"));
    chain(&mut graph, "decay", "N // 3", "y = exp(-x)", 12);
    let graph = save(&sandbox, graph);
    for provider in ["hotspots", "auto"] {
        let (table, summary) = profile(&sandbox, &graph, &[provider, "timer:sdfg,region"], &["-D", "N=40000000"]);
        assert_true_share(&summary, &line(&summary, 7)["share"], "divide");
        assert_true_share(&summary, &line(&summary, 12)["share"], "decay");
        let decay = line(&summary, 12);
        assert!(decay["file"] == "model.py" && callee_ns(decay, "exp") > 0.5 * number(&decay["self_ns"]), "{decay}");
        assert!((0.001..0.2).contains(&number(&decay["share_error"])), "{decay}");
        assert!(table.lines().take(12).any(|row| row.starts_with("model.py:12") && row.contains("exp ")), "{table}");

        let method = |name| region(&summary, provider, name)["method"].as_str().unwrap();
        let of_loop = if provider == "auto" { "timer" } else { "samples" };
        assert_eq!([method("parts"), method("decay"), method("decay_tasklet")], ["timer", of_loop, "samples"]);
    }
    for format in ["csv", "trace", "html"] {
        assert!(sandbox.on("report", "r", &["--format", format]).succeeds().stdout.contains("decay_tasklet"));
    }
    sandbox.flowprobe(["diff", "r", "r", "--fail-over", "1"]).succeeds();
}

#[test]
fn a_short_run_and_a_missing_line_table_say_so() {
    let sandbox = Sandbox::new();
    let graph = save(&sandbox, divisions("brief"));
    let (table, short) = profile(&sandbox, &graph, &["auto"], &["-D", "N=100"]);
    assert!(table.contains("too short for enough samples") && short["notes"].to_string().contains("too short"));

    let mut stripped = sandbox.on("run", &graph, &["-i", "hotspots", "-D", "N=40000000", "--report", "s"]);
    assert!(stripped.env("LDFLAGS", "-s").succeeds().stdout.contains("was it stripped"));
    let tables = sandbox.path("s/descriptions").read_dir().unwrap().map(|file| file.unwrap().path());
    tables
        .filter(|file| file.extension().unwrap() == "lines")
        .for_each(|file| std::fs::write(file, "\x7fELF").unwrap());
    assert!(sandbox.on("report", "s", &[]).succeeds().stderr.contains("line table cannot be read"));
}

/// The second of the two iterations does all the work, so each thread waits for half the time on average.
#[test]
fn threads_share_the_time_that_passes_and_waiting_is_shown() {
    let (sandbox, mut graph) = (Sandbox::new(), divisions("uneven"));
    graph.array("b", Type::Float64, "2");
    graph.state("spread", |state| {
        let code = "z = x\nfor k in range(i * N):\n    z = 1 / (z + 0.5)\ny = z";
        let map = state.mapped_tasklet("halves", "i=0:2", &[("x", "b[i]")], code, &[("y", "b[i]")]);
        map.schedule(Schedule::Multicore);
    });
    let (_, summary) =
        profile(&sandbox, &save(&sandbox, graph), &["hotspots", "timer:sdfg,region,map"], &["-D", "N=40000000", "-O0"]);
    let map = region(&summary, "hotspots", "halves");
    assert_true_share(&summary, &map["share"], "halves");
    assert_true_share(&summary, &region(&summary, "hotspots", "divide")["share"], "divide");
    let waiting = number(&map["wait_ns"]) / number(&map["total_ns"]);
    assert!((0.4..0.65).contains(&waiting) && map["threads"] == 2 && number(&map["samples"]) > 5.0, "{map}");
    assert_eq!(callee_ns(map, "waiting"), number(&map["wait_ns"]));
}

/// Returns the figures of the product.
fn product_beside_divisions(blas: &str) -> Value {
    let (sandbox, mut graph) = (Sandbox::new(), divisions("product"));
    ["p", "q", "r"].into_iter().for_each(|name| _ = graph.array(name, Type::Float64, "M, M"));
    graph.state("multiply", |state| _ = state.matmul("dense", "p", "q", "r"));
    let flags = ["-D", "N=10000000", "-D", "M=1100", "--repeat", "3", "--blas", blas];
    let (_, summary) = profile(&sandbox, &save(&sandbox, graph), &["hotspots", "timer:sdfg,node"], &flags);
    let product = region(&summary, "hotspots", "dense");
    assert_true_share(&summary, &product["share"], "dense");
    product.clone()
}

#[test]
fn time_in_a_routine_of_our_own_goes_to_its_site() {
    assert!(number(&product_beside_divisions("none")["samples"]) > 5.0);
}

#[test]
#[ignore = "needs OpenBLAS"]
fn time_in_blas_goes_to_the_site_that_called_it() {
    let product = product_beside_divisions("openblas");
    assert!(callee_ns(&product, "dgemm") > 0.9 * number(&product["total_ns"]), "{product}");
}

#[test]
fn time_in_a_block_move_goes_to_its_copy_by_name() {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("moving"));
    graph.array("a", Type::Float64, "N");
    graph.array("b", Type::Float64, "N");
    graph.state("move", |state| _ = state.copy("a[0:N]", "b[0:N]"));
    let graph = save(&sandbox, graph);
    for (size, calls) in [("N=400000", "4000"), ("N=8000000", "100")] {
        let (_, summary) = profile(&sandbox, &graph, &["hotspots"], &["-D", size, "--repeat", calls]);
        let copy = region(&summary, "hotspots", "copy_a_to_b");
        assert!(callee_ns(copy, "mem") > 0.0 && callee_ns(copy, "libc") < callee_ns(copy, "mem"), "{copy}");
    }
}

#[test]
fn system_calls_in_a_tasklet_are_not_cut_short() {
    let (sandbox, mut graph) = (Sandbox::new(), divisions("sleepy"));
    graph.support().global = "#include <poll.h>\n#include <unistd.h>".into();
    graph.state("rest", |state| {
        state.cpp_tasklet("sleep", "y = usleep(50000) + poll(nullptr, 0, 50);").output("y", "a[0]");
    });
    let inputs = [("a", vector(&[1.0])), ("N", Array::scalar(20_000_000))];
    assert_eq!(values::<f64>(&sandbox.run(save(&sandbox, graph), inputs, &["-i", "auto"]), "a"), [0.0]);
    let summary = summary(&sandbox, "flowprobe-reports");
    assert!(number(&region(&summary, "auto", "rest")["total_ns"]) >= 1e8);
    assert!(number(&region(&summary, "auto", "divide")["samples"]) > 5.0);
}

#[test]
fn a_timer_gives_way_to_samples_where_its_site_turns_out_short() {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("steps"));
    graph.array("a", Type::Float64, "N, N");
    graph.for_range("time", "t=0:T", |body| {
        body.state("step", |state| {
            let (from, to) = ([("x", "a[i, j]")], [("y", "a[i, j]")]);
            state.mapped_tasklet("relax", "i=0:N, j=0:N", &from, "y = 1 / (x + 0.5)", &to);
        });
    });
    let graph = save(&sandbox, graph);
    let (_, large) = profile(&sandbox, &graph, &["auto"], &["-D", "N=600", "-D", "T=5"]);
    let map = region(&large, "auto", "relax");
    assert!(map["method"] == "timer" && map["count"] == 5 && map["bytes"] == 5 * 600 * 600 * 16, "{map}");

    let (_, small) = profile(&sandbox, &graph, &["auto"], &["-D", "N=8", "-D", "T=2000000"]);
    assert_eq!(region(&small, "auto", "relax")["method"], "samples");
    assert_eq!(region(&small, "auto", "time")["bytes"], 2_000_000_u64 * 64 * 16);
}

#[test]
fn probes_in_an_innermost_loop_get_one_warning_and_auto_puts_none_there() {
    let sandbox = Sandbox::new();
    let graph = save(&sandbox, divisions("fine"));
    let (_, warning) = generate(&graph, &["-i", "timer", "-i", "perf"]);
    assert!(warning.matches("warning").count() == 1 && warning.contains("`-i auto`"), "{warning}");
    assert_eq!(generate(&graph, &["-i", "timer:sdfg,region"]).1, "");
    let (code, warning) = generate(&graph, &["-i", "auto"]);
    let inner = code.split("// state divide_step").nth(1).unwrap().split('}').next().unwrap();
    assert!(warning.is_empty() && inner.contains("a[0] = ") && !inner.contains("measure"), "{warning}{inner}");
}

#[test]
fn auto_shows_the_events_of_a_gpu_in_its_tree_and_follows_the_switch() {
    let sandbox = Sandbox::new();
    let run = |switch: &str| {
        let mut command =
            crate::support::measuring::run(&sandbox, graph("gpu_sites"), 100, &["--emulate", "-i", "auto"]);
        command.env("FLOWPROBE", switch).succeeds().stdout
    };
    let table = run("auto");
    assert!(table.lines().any(|row| row.contains("map ") && row.contains("emulator")), "{table}");
    assert!(!table.contains("gpu-events ("), "{table}");
    assert_eq!(region(&summary(&sandbox, "r"), "gpu-events", "")["method"], "events");
    assert_eq!(run("off"), "");
}

/// Builds the graphs `first` and `second`, runs the host, removes the libraries, and checks that the samples of
/// each process and library account for the time of its calls.
fn hosted(scenario: &str) -> Value {
    let sandbox = Sandbox::new();
    for name in ["first", "second"] {
        sandbox.on("build", save(&sandbox, divisions(name)), &["-o", name, "-i", "auto"]).succeeds();
    }
    sandbox.command("cc").arg(sandbox.write("host.c", HOST)).args(["-o", "host", "-ldl", "-pthread"]).succeeds();
    let ran = sandbox.command(sandbox.path("host")).args([scenario, "first", "first", "second", "second"]).succeeds();
    assert_eq!(ran.stderr, "");
    ["first", "second"].iter().for_each(|name| std::fs::remove_dir_all(sandbox.path(name)).unwrap());
    let files = sandbox.path("flowprobe-reports").read_dir().unwrap().map(|file| file.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|end| end == "json") && scenario != "short-calls") {
        let report: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        for channels in report["modules"].as_array().unwrap().iter().map(|module| &module["channels"]) {
            let own = channels.as_array().unwrap().iter().find(|each| each["provider"] == "hotspots").unwrap();
            let hits = own["samples"]["hits"].as_object().unwrap().values().flat_map(|hits| hits.as_array().unwrap());

            let part = hits.map(|hit| number(&hit[1])).sum::<f64>()
                / own["rows"].as_array().unwrap().iter().map(|row| number(&row["total_ns"])).sum::<f64>();
            assert!((0.85..1.15).contains(&part), "{own}");
        }
    }
    summary(&sandbox, "flowprobe-reports")
}

/// Asserts that `graph` ran `calls` times, and that samples were traced to its loop.
#[track_caller]
fn assert_sampled(summary: &Value, graph: &str, calls: u64) {
    let regions = summary["regions"].as_array().unwrap();
    let named = |name: &str| regions.iter().find(|each| each["graph"] == graph && each["name"] == name).expect(name);
    let part = number(&named("divide")["samples"]) / number(&named(graph)["samples"]);
    assert!(named(graph)["count"] == calls && part > 0.8, "{} {part}", named(graph));
}

#[test]
fn the_hosts_handlers_timers_mask_and_sleeps_are_its_own() {
    assert_sampled(&hosted("signals"), "first", 2);
}

#[test]
fn calls_far_shorter_than_a_sampling_period_are_sampled_too() {
    let summary = hosted("short-calls");
    assert!(region(&summary, "auto", "first")["count"] == 20_000 && number(&line(&summary, 7)["samples"]) > 10.0);
}

#[test]
fn a_forked_worker_takes_its_own_samples() {
    let summary = hosted("fork");
    assert_eq!(summary["processes"]["files"], 2);

    assert_sampled(&summary, "first", 2);
}

#[test]
fn two_libraries_run_at_once_and_may_be_unloaded_and_deleted() {
    let summary = hosted("two");
    assert_sampled(&summary, "first", 1);
    assert_sampled(&summary, "second", 2);
}

/// Rank 1 computes three times as long as rank 0, which waits for it.
fn uneven_ranks(sandbox: &Sandbox) -> PathBuf {
    let mut graph = divisions("ranks");
    graph.array("b", Type::Float64, "1");
    graph.state("meet", |state| {
        let node = state.library("sum", "dace.libraries.comm.nodes.allreduce.Allreduce");
        node.input("_inbuffer", "a[0]").output("_outbuffer", "b[0]").property("op", "MPI_SUM");
    });
    for (rank, steps) in [(0, 20_000_000), (1, 60_000_000)] {
        sandbox.write_npz(&format!("in.{rank}.npz"), [("N", Array::scalar(steps))]);
    }
    save(sandbox, graph)
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn samples_merge_over_ranks_and_waiting_in_mpi_goes_to_its_call() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.mpirun(2);
    run.args([BINARY, "run"]).arg(uneven_ranks(&sandbox)).args(["--args", "in.{rank}.npz", "--report", "r"]);
    run.args(selecting(&["hotspots", "timer:sdfg,region,node"])).succeeds();
    let summary = summary(&sandbox, "r");
    let call = region(&summary, "hotspots", "MPI_Allreduce");
    assert_true_share(&summary, &call["share"], "MPI_Allreduce");
    assert_true_share(&summary, &line(&summary, 7)["share"], "divide");
    assert!(callee_ns(call, "MPI_Allreduce") > 0.9 * number(&call["total_ns"]), "{call}");
    assert_eq!(region(&summary, "hotspots", "divide")["rank_max"]["rank"], 1);
    assert_eq!(summary["slow_rank"]["rank"], 1);
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn a_kokkos_connector_ends_while_mpi_still_works() {
    let sandbox = Sandbox::new();
    let mut connector = sandbox.command("mpicc");
    connector
        .args(["-shared", "-fPIC", "-DWITH_MPI", "-o", "connector.so"])
        .arg(fixture("stand-ins/kokkos.c"))
        .succeeds();
    sandbox.on("build", save(&sandbox, divisions("alone")), &["-o", "out", "-i", "kokkos:sdfg"]).succeeds();
    let host = r#"#include <mpi.h>
        #include "out/alone.h"
        int main() {
          double a = 1;
          void* state = __dace_init_alone(1);
          MPI_Init(0, 0), __program_alone(state, &a, 1), MPI_Finalize(), __program_alone(state, &a, 1);
          return __dace_exit_alone(state);
        }"#;
    let mut compiler = sandbox.command("mpicc");
    compiler.arg(sandbox.write("host.c", host)).args(["-o", "host", "-Lout", "-lalone", "-Wl,-rpath,out"]).succeeds();
    let ran = sandbox.mpirun(2).arg("./host").env("KOKKOS_TOOLS_LIBS", sandbox.path("connector.so")).succeeds();
    assert_eq!(ran.stdout.matches("finalize on 2 ranks").count(), 2, "{}", ran.stdout);
}
