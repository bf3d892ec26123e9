//! `report`, `diff` and `roofline` on what real runs wrote.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Array, BINARY, Finish, Sandbox, fixture};

fn run_stencil(sandbox: &Sandbox, folder: &str, flags: &[&str]) -> String {
    let common = ["-i", "timer", "-DM=200", "-DN=200", "-DT=4", "--report", folder];
    sandbox
        .on("run", fixture("work/stencil.sdfgz"), &[&common, flags].concat())
        .env("CXXFLAGS", "-O0")
        .succeeds()
        .stdout
}

#[test]
fn every_format_shows_a_real_run() {
    let sandbox = Sandbox::new();
    let printed = run_stencil(&sandbox, "r", &["--timeline"]);
    assert!(
        printed.contains("writes v; make.py:") && printed.lines().all(|line| line.chars().count() <= 100),
        "{printed}"
    );
    let shown = |flags: &[&str]| sandbox.on("report", "r", flags).succeeds().stdout;
    assert_eq!(shown(&["--format", "csv", "--kind", "map"]).lines().count(), 2);
    assert!(shown(&["--top", "1"]).contains("\nmap stencil_"));
    shown(&["--format", "html", "-o", "r.html"]);
    assert!(sandbox.read("r.html").contains("__program_stencil"), "the page has the generated code");

    let trace: Value = serde_json::from_str(&shown(&["--format", "trace"])).unwrap();
    let is_map = |event: &&Value| event["ph"] == "X" && event["args"]["kind"] == "map";
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(is_map).count(), 4);
}

#[test]
fn the_description_points_at_the_code_of_each_site() {
    let sandbox = Sandbox::new();
    run_stencil(&sandbox, "r", &[]);
    let file = fs::read_dir(sandbox.path("r/descriptions")).unwrap().next().unwrap().unwrap();
    let description: Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    let sites = description["sites"].as_array().unwrap();
    let map = sites.iter().position(|site| site["kind"] == "map").unwrap();
    let [unit, first, last]: [usize; 3] = serde_json::from_value(sites[map]["lines"].clone()).unwrap();
    let lines: Vec<_> = description["code"][unit]["text"].as_str().unwrap().lines().collect();
    let code = lines[first - 1..last].join("\n");
    assert!(code.contains("0.25") && code.matches('{').count() == code.matches('}').count(), "{code}");
    assert!(
        description["outline"].as_array().unwrap().iter().any(|shape| shape["kind"] == "map" && shape["site"] == map)
    );
}

#[test]
fn missing_and_cut_reports_get_a_message() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/notes.txt", "");
    sandbox.on("report", "empty", &["-o", "out.txt"]).fails_saying(&["no report in empty", "--report DIR"]);
    assert!(!sandbox.path("out.txt").exists());
    run_stencil(&sandbox, "r", &[]);
    sandbox.write("r/flowprobe-node-1-0.json", "{\"format\": \"flowprobe-rep");
    let shown = sandbox.on("report", "r", &[]).succeeds();
    assert!(shown.stderr.contains("flowprobe-node-1-0.json: it is cut short") && shown.stdout.contains("map stencil_"));
    sandbox.on("report", "r", &["--machine", "empty/notes.txt"]).fails_saying(&["does not describe a machine"]);
    sandbox.on("diff", "r", &["r", "--fail-over", "lots"]).exits_with(2);
}

#[test]
fn diff_fails_for_a_map_that_got_slower_and_for_unrelated_runs() {
    let sandbox = Sandbox::new();
    // The sizes differ by far more than a busy machine's noise.
    for (folder, size) in [("old", "-DN=20000"), ("new", "-DN=1000000")] {
        let flags = ["-i", "timer", size, "--repeat", "20", "--report", folder];
        sandbox
            .on("run", fixture("work/triad.sdfgz"), &flags)
            .env("CXXFLAGS", "-O0")
            .env("OMP_NUM_THREADS", "1")
            .succeeds();
    }
    sandbox.on("diff", "old", &["new", "--fail-over", "20"]).fails_saying(&["over 20% slower", "map triad_"]);
    assert!(sandbox.on("diff", "old", &["new"]).succeeds().stdout.contains("slower"));
    assert!(sandbox.on("diff", "new", &["old", "--fail-over", "20"]).succeeds().stdout.contains("faster"));
    let flags = ["-i", "timer:node", "-DM=2", "-DN=2", "-DK=2", "--report", "other"];
    sandbox.on("run", fixture("work/library_product.sdfgz"), &flags).env("CXXFLAGS", "-O0").succeeds();
    sandbox.on("diff", "old", &["other", "--fail-over", "20"]).fails_saying(&["no region in common"]);
}

#[test]
#[ignore = "needs 1 GB of memory and a few seconds of two cores"]
fn the_measured_roofline_is_used_by_later_reports() {
    let sandbox = Sandbox::new();
    let with_own_cache =
        |arguments: &[&str]| sandbox.flowprobe(arguments).env("FLOWPROBE_CACHE", "cache").succeeds().stdout;
    assert!(with_own_cache(&["roofline", "-o", "node.json"]).contains("GFLOP/s"));
    let flags = ["-i", "timer", "-DN=20000000", "--repeat", "5", "--report", "r"];
    sandbox.on("run", fixture("work/triad.sdfgz"), &flags).succeeds();
    let summary: Value =
        serde_json::from_str(&with_own_cache(&["report", "r", "--kind", "map", "--format", "json"])).unwrap();
    assert_eq!(summary["regions"][0]["roofline"]["limit"], json!("memory-bound"));
    assert_eq!(summary["machine"], serde_json::from_str::<Value>(&sandbox.read("node.json")).unwrap());
}

#[test]
#[ignore = "needs Python with DaCe"]
fn dace_loads_the_trace_and_finds_the_map() {
    let sandbox = Sandbox::new();
    run_stencil(&sandbox, "r", &["--timeline", "-i", "memory"]);
    sandbox.on("report", "r", &["--format", "trace", "-o", "trace.json"]).succeeds();
    let script = "\
import sys, dace
from dace.codegen.instrumentation.report import InstrumentationReport
report, sdfg = InstrumentationReport('trace.json'), dace.SDFG.from_file(sys.argv[1])
assert str(report) and report.as_csv()
for (cfg, state, node), names in report.durations.items():
    if node >= 0:
        entry = sdfg.cfg_list[cfg].node(state).node(node)
        print(type(entry).__name__, sum(map(len, names[entry.label].values())))
";
    let said = sandbox.command("python").args(["-c", script]).arg(fixture("work/stencil.sdfgz")).succeeds().stdout;
    assert_eq!(said, "MapEntry 4\n");
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn a_rank_with_more_rows_is_named_although_its_neighbour_waits_as_long() {
    let sandbox = Sandbox::new();
    for (rank, rows) in [(0, 4), (1, 5000)] {
        let symbols =
            [("M", rows), ("N", 200), ("T", 5), ("above", 1 - rank), ("below", 1 - rank), ("down", 0), ("up", 1)];
        sandbox
            .write_npz(&format!("args.{rank}.npz"), symbols.map(|(name, value)| (name, Array::scalar::<i32>(value))));
    }
    let mut run = sandbox.mpirun(2);
    run.args([BINARY, "run"]).arg(fixture("mpi/halo_exchange/graph.sdfgz")).env("CXXFLAGS", "-O0");
    run.args(["--args", "args.{rank}.npz", "-i", "timer", "--timeline", "--report", "r"]).succeeds();
    let table = sandbox.on("report", "r", &[]).succeeds().stdout;
    assert!(table.contains("Slow rank: rank 1 "), "{table}");
    let trace = sandbox.on("report", "r", &["--format", "trace"]).succeeds().stdout;
    assert!(trace.contains("rank 0 on ") && trace.contains("rank 1 on "));
}
