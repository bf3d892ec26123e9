//! The providers on CPU graphs, from selection to report. `fixtures/measure/make.py` has the graphs, and
//! `runtime/tests/measure` tests the measuring runtime by itself.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::measuring::{added_lines, generate, graph, region, run, selecting, summary, unchanged};
use crate::support::stand_ins::{likwid_stand_in, rocm_with, stand_in};
use crate::support::{Finish, Sandbox, fixture, graph_json, vector};

/// The names of the ranges that `tx` opens.
fn ranges(graph: impl AsRef<Path>, selections: &[&str]) -> String {
    let code = generate(graph, &selecting(selections)).0;
    code.split("nvtxRangePushA(\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn without_a_provider_there_is_no_trace_of_one() {
    let (code, warnings) = generate(graph("sites"), &[]);
    assert!(!["measure", "fp_probe", "Range", "work.hpp"].iter().any(|word| code.contains(word)), "{code}");
    assert_eq!(warnings, "");
    assert!(!generate(graph("sites"), &["-i", "tx"]).0.contains("fp::measure"));
}

#[test]
fn every_kind_of_site_in_cpp() {
    insta::assert_snapshot!(generate(graph("sites"), &selecting(&["tx", "tx:tasklet"])).0);
}

#[test]
fn what_each_provider_adds() {
    for provider in ["timer", "papi", "likwid", "memory", "energy", "kokkos", "tool"] {
        insta::assert_snapshot!(provider, added_lines(&graph("sites"), &[], &[provider]));
    }
    insta::assert_snapshot!("data", added_lines(&graph("sites"), &[], &["data=next", "restore=field"]));
}

#[test]
fn selections_take_kinds_and_patterns() {
    let everything = "init_sites alloc_sites state_work scope_add_map copy_next_to_field call sdfg_inner state_twice \
        dealloc_sites conditional_check sdfg_sites loop_steps exit_sites";
    let cases: [(&[&str], &str); 7] = [
        (&["gpu_tx_markers"], everything),
        (&["TX:Map, tasklet"], "add scope_add_map double"),
        (&["tx:state=work", "tx=scope_*"], "state_work scope_add_map copy_next_to_field"),
        (&["tx:sdfg=sites"], "init_sites alloc_sites dealloc_sites sdfg_sites exit_sites"),
        (&["tx:alloc,init=??*t_sites"], "init_sites exit_sites"),
        (&["tx:region=loop_*", "tx:region"], "conditional_check loop_steps"),
        (&["tx:copy=*_to_field"], "copy_next_to_field"),
    ];
    for (selections, expected) in cases {
        assert_eq!(ranges(graph("sites"), selections), expected, "{selections:?}");
    }
}

#[test]
fn a_stored_selection_gives_the_same_code() {
    let cases: [&[&str]; 5] = [
        &["tx", "timer", "memory"],
        &["timer:copy,alloc=*next*", "tx:state"],
        &["tx:sdfg=inner", "timer:region=loop_*", "papi:map,tasklet"],
        &["timer:init", "Restore=next"],
        &["memory=alloc_*", "energy:node"],
    ];
    for selections in cases {
        let sandbox = Sandbox::new();
        sandbox.on("instrument", graph("sites"), &selecting(selections)).args(["-o", "marked.sdfg"]).succeeds();
        let (stored, warnings) = generate(sandbox.path("marked.sdfg"), &[]);
        assert_eq!(warnings, "");
        let direct = generate(graph("sites"), &selecting(selections)).0;
        let is_probe = |line: &&str| line.contains("fp_probe") || line.contains("Range");
        let opened = |code: &str| code.lines().map(str::trim).filter(is_probe).collect::<Vec<_>>().join("\n");
        assert_eq!(opened(&stored), opened(&direct), "{selections:?}");
    }
}

#[test]
fn a_bad_selection_is_refused_with_what_would_do() {
    let sandbox = Sandbox::new();
    let cases = [
        ("timr", ["no provider \"timr\"", "timer"]),
        ("timer:maps", ["no kind of site \"maps\"", "state, map"]),
        ("timer:", ["no kind of site \"\"", "state, map"]),
        ("memory:state", ["does not measure", "it measures alloc"]),
        ("timer=", ["pattern", "empty"]),
    ];
    for (selection, parts) in cases {
        sandbox.on("codegen", graph("sites"), &["-i", selection, "-o", "out"]).fails_saying(&parts);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn what_cannot_be_honoured_gets_one_warning_each() {
    let mut json = graph_json(graph("sites"));
    let work = &mut json["nodes"][0]["nodes"][0];
    work["attributes"]["instrument"] = json!("GPU_Events");
    for node in work["nodes"].as_array_mut().unwrap() {
        match node["type"].as_str().unwrap() {
            "MapEntry" => node["attributes"]["instrument"] = json!("FPGA"),
            "Tasklet" => node["attributes"]["instrument"] = json!("energy"),
            "NestedSDFG" => node["attributes"]["instrument"] = json!("Save"),
            _ => {}
        }
    }
    let sandbox = Sandbox::new();
    let path = sandbox.write("marked.sdfg", json.to_string());
    let warnings = generate(&path, &["-i", "timer=nothing*"]).1;
    insta::assert_snapshot!(warnings.replace(path.to_str().unwrap(), "marked.sdfg"));
}

#[test]
fn marks_that_fail_for_one_cause_share_a_warning() {
    let mut json = graph_json(graph("sites"));
    let nodes = json["nodes"][0]["nodes"][0]["nodes"].as_array_mut().unwrap();
    let marked = nodes.iter_mut().filter(|node| node["type"] != "MapExit");
    let count = marked.map(|node| node["attributes"]["instrument"] = json!("FPGA")).count();
    let sandbox = Sandbox::new();
    let warnings = generate(sandbox.write("marked.sdfg", json.to_string()), &[]).1;
    assert_eq!(warnings.matches("warning:").count(), 1, "{warnings}");
    assert!(
        count > 4 && warnings.contains(&format!("({count} elements: ")) && warnings.contains(", ...)"),
        "{warnings}"
    );
}

#[test]
fn the_timer_counts_every_site_even_through_a_break() {
    let sandbox = Sandbox::new();
    let flags = selecting(&["timer", "timer:tasklet", "memory"]);
    unchanged(&sandbox, &mut run(&sandbox, graph("sites"), 50_000, &flags));
    let summary = summary(&sandbox, "r");
    let counts = [
        ("init_", 1),
        ("steps", 1),
        ("work", 3),
        ("add_map", 3),
        ("copy_", 3),
        ("check", 3),
        ("double", 3),
        ("exit_", 1),
    ];
    for (name, count) in counts {
        assert_eq!(region(&summary, "timer", name)["count"], count, "{name}");
    }
    let regions = summary["regions"].as_array().unwrap();
    assert_eq!(regions.iter().find(|region| region["name"] == "add").unwrap()["count"], 150_000);
    assert_eq!(summary["memory"][0]["spaces"][0]["live_at_peak"], json!([{"name": "next", "bytes": 400_000}]));

    let sandbox = Sandbox::new();
    unchanged(&sandbox, run(&sandbox, graph("sites"), 50_000, &flags).env("FLOWPROBE", "off"));
    assert_eq!(sandbox.path("r").read_dir().into_iter().flatten().count(), 0);
}

#[test]
fn a_c_caller_measures_one_call_and_need_not_close_the_library() {
    let sandbox = Sandbox::new();
    sandbox.on("build", graph("sites"), &["-i", "timer:sdfg", "-o", "lib"]).env("CXXFLAGS", "-O0").succeeds();
    let mut compiler = sandbox.command(std::env::var("CXX").unwrap_or_else(|_| "c++".into()));
    compiler.args(["-xc", "-std=c99", "-Wall", "-Werror", "-DCONTROLS"]).arg(fixture("measure/caller.c"));
    compiler.args(["-Ilib", "-Llib", "-lsites", "-Wl,-rpath,$ORIGIN/lib", "-o", "caller"]).succeeds();
    let printed = sandbox.command(sandbox.path("caller")).env("FLOWPROBE", "off").succeeds();
    assert_eq!(printed.stdout, "sdfg_sites 1\nsdfg_inner 3\n");
    for folder in ["one-call", "at-exit"] {
        assert_eq!(region(&summary(&sandbox, folder), "timer", "inner")["count"], 3);
    }
    assert!(!sandbox.path("flowprobe-reports").exists());
}

#[test]
fn both_roctx_libraries_get_balanced_ranges() {
    for (headers, library) in [("rocprofiler-sdk-roctx", "rocprofiler-sdk-roctx"), ("roctracer", "roctx64")] {
        let sandbox = Sandbox::new();
        let mut command = run(&sandbox, graph("sites"), 4, &["--gpu", "hip", "-i", "tx"]);
        unchanged(&sandbox, command.env("ROCM_PATH", rocm_with(&sandbox, headers, library)).env("ROCTX_LOG", "log"));
        let log = sandbox.read("log");
        assert!(log.starts_with(&format!("{library} push sdfg_sites\n{library} push loop_steps\n")), "{log}");
        assert_eq!(
            (log.matches("push scope_add_map").count(), log.matches("push").count()),
            (3, log.matches("pop").count())
        );
    }
}

#[test]
fn without_a_marker_library_the_build_warns_and_goes_on() {
    let sandbox = Sandbox::new();
    let mut command = run(&sandbox, graph("sites"), 4, &["--gpu", "hip", "-i", "tx"]);
    let said = unchanged(&sandbox, command.env("ROCM_PATH", sandbox.path("absent"))).stderr;
    assert!(said.contains("markers are off") && said.contains("ROCM_PATH"), "{said}");
}

#[test]
fn a_missing_counter_library_is_named_with_its_package() {
    // Whether or not they are installed, this compiler cannot link them.
    let (sandbox, real) = (Sandbox::new(), std::env::var("CXX").unwrap_or_else(|_| "c++".into()));
    let script = format!("case \"$*\" in *papi*|*likwid*) exit 1;; esac\nexec {real} \"$@\"\n");
    let compiler = sandbox.write("cxx", format!("#!/bin/sh\n{script}"));
    sandbox.command("chmod").args(["+x", "cxx"]).succeeds();
    for (provider, package) in [("papi", "libpapi-dev"), ("likwid", "liblikwid-dev")] {
        let mut build = sandbox.on("build", graph("sites"), &["-i", provider, "-o", "out"]);
        build.env("CXX", &compiler).fails_saying(&[package]);
    }
}

#[test]
fn the_providers_that_drive_outside_code_work_together() {
    let sandbox = Sandbox::new();
    let mut command = run(
        &sandbox,
        graph("sites"),
        50_000,
        &selecting(&["kokkos", "tool:map,alloc", "likwid:map,state", "energy:sdfg"]),
    );
    command.env("KOKKOS_TOOLS_LIBS", stand_in(&sandbox, "fixtures/stand-ins/kokkos.c", "kokkos.so", &[]));
    command.env("FLOWPROBE_TOOLS", stand_in(&sandbox, "examples/tool/event_log.c", "tool.so", &[]));
    command.env("FLOWPROBE_NVML", stand_in(&sandbox, "fixtures/stand-ins/nvml.c", "nvml.so", &[]));
    let printed =
        unchanged(&sandbox, command.env("CXXFLAGS", likwid_stand_in(&sandbox)).env("FLOWPROBE_POWERCAP_DIR", "none"))
            .stdout;
    let thrice = [
        "kernel scope_add_map on 1\n",
        "\nallocate Host next 400000\n",
        "deallocate Host next 400000\n",
        "copy Host field from Host next 400000\n",
        "next has 400000 bytes of host memory\n",
    ];
    for line in thrice {
        assert_eq!(printed.matches(line).count(), 3, "{line}\n{printed}");
    }
    assert!(printed.contains("finalize with 0 blocks\n") && printed.contains("close cpu\n"));
    let summary = summary(&sandbox, "r");
    assert_eq!(region(&summary, "energy", "inner")["joules"]["gpu-0"], 4.5);
    assert_eq!(region(&summary, "likwid", "twice")["counters"]["FIRST"], 300.0);
    for name in ["work", "add_map"] {
        let region = region(&summary, "likwid", name);
        assert_eq!((&region["count"], &region["counters"]["FIRST"]), (&json!(3), &json!(600)), "{region}");
    }
}

#[test]
fn a_provider_file_needs_no_rust() {
    let sandbox = Sandbox::new();
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/text-provider/calls.toml");
    let printed =
        unchanged(&sandbox, &mut run(&sandbox, graph("sites"), 4, &["--provider", file, "-i", "calls:region"])).stdout;
    let checks: String = (1..=3).map(|time| format!("> region check, execution {time}\n< check\n")).collect();
    assert!(printed.starts_with(&format!("start\n> region steps, execution 1\n{checks}< steps\nend\n")), "{printed}");
}

/// Runs `saves` and returns its capture.
fn capture(sandbox: &Sandbox) -> PathBuf {
    unchanged(sandbox, run(sandbox, graph("saves"), 4, &[]).env("FLOWPROBE_DATA_DIR", "data"));
    sandbox.path("data").read_dir().unwrap().next().unwrap().unwrap().path()
}

#[test]
fn captured_data_replays_under_its_conditions() {
    let sandbox = Sandbox::new();
    let capture = capture(&sandbox);
    assert_eq!(capture.join("next").read_dir().unwrap().count(), 1);
    assert_eq!(
        ["t/0_0", "t/0_1", "N/0_1"].map(|name| std::fs::read_to_string(capture.join(name)).unwrap()),
        ["1", "2", "4"]
    );

    // The last step's `next` comes from the capture, so other inputs give the same field.
    let inputs = [("field", vector(&[7.0; 4])), ("total", vector(&[1.0]))];
    let mut replay = sandbox.run_command(graph("restores"), inputs, &[]);
    let said = unchanged(&sandbox, replay.env("FLOWPROBE_DATA_DIR", "data").env("CXXFLAGS", "-O0")).stderr;
    assert!(!said.contains("warning"), "{said}");
}

#[test]
#[ignore = "needs DaCe"]
fn dace_reads_a_capture() {
    let sandbox = Sandbox::new();
    let script = "import sys, dace\n\
        from dace.codegen.instrumentation.data.data_report import InstrumentedDataReport\n\
        report = InstrumentedDataReport(dace.SDFG.from_file(sys.argv[1]), sys.argv[2])\n\
        print(report['next'].tolist(), [int(n) for n in report['N']])";
    let read = sandbox.command("python").args(["-c", script]).arg(graph("saves")).arg(capture(&sandbox)).succeeds();
    assert_eq!(read.stdout, "[3.0, 3.0, 3.0, 3.0] [4, 4]\n");
}

#[test]
#[ignore = "needs PAPI, perf_event and LIKWID"]
fn real_papi_and_likwid_run_in_a_graph() {
    let (sandbox, pages) = (Sandbox::new(), 200);
    // The map is the first to touch `next`, which is too small for huge pages and too large for the heap's free space.
    let mut command = run(&sandbox, graph("sites"), pages * 512, &selecting(&["papi:map", "likwid:state"]));
    unchanged(&sandbox, command.env("FLOWPROBE_PAPI_EVENTS", "perf::PAGE-FAULTS"));
    let summary = summary(&sandbox, "r");
    let faults = &region(&summary, "papi", "add_map")["counters"]["perf::PAGE-FAULTS"];
    sandbox.command("cc").arg(fixture("measure/papi_knows.c")).args(["-lpapi", "-o", "knows"]).succeeds();
    if sandbox.command(sandbox.path("knows")).finish().code == Some(0) {
        assert!((pages - 1..pages + 8).contains(&(faults.as_f64().unwrap() as usize)), "{faults}");
    } else {
        assert!(faults.is_null() && summary["notes"].to_string().contains("use `perf`"), "{summary}");
    }
    let has_counts =
        region(&summary, "likwid", "work")["counters"].as_object().is_some_and(|counts| !counts.is_empty());
    assert_ne!(has_counts, summary["notes"].to_string().contains("no access to the counters"));
}

#[test]
#[ignore = "needs Open MPI"]
fn mpi_calls_are_timed_and_marked_on_each_rank() {
    let (sandbox, case) = (Sandbox::new(), fixture("mpi/collectives"));
    let mut job = sandbox.mpirun(2);
    job.args([crate::support::BINARY, "run", "--report", "r", "--gpu", "hip"])
        .args(selecting(&["timer:node", "tx:node=MPI_*"]));
    job.arg(case.join("graph.sdfgz")).arg("--args").arg(case.join("2/args.{rank}.npz"));
    job.env("ROCM_PATH", rocm_with(&sandbox, "roctracer", "roctx64")).env("ROCTX_LOG", "log");
    // Rank 0 does not measure, and must still reach the barriers.
    job.env("FLOWPROBE_MPI_WAIT", "1").env("FLOWPROBE_RANKS", "1").succeeds();
    assert_eq!(sandbox.read("log").matches("push MPI_Allreduce\n").count(), 4);
    let summary = summary(&sandbox, "r");
    let broadcast = region(&summary, "timer", "MPI_Bcast");
    assert_eq!([&broadcast["ranks"], &broadcast["count"], &broadcast["bytes"]], [1, 1, 88], "{broadcast}");
    assert!((1..broadcast["total_ns"].as_u64().unwrap()).contains(&broadcast["wait_ns"].as_u64().unwrap()));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_aborts_leaves_its_report() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.mpirun(1);
    job.args([crate::support::BINARY, "run", "--report", "r", "-i", "timer:map", "-DN=4", "-Dcode=7"])
        .arg(graph("aborts"));
    assert_ne!(job.env("FLOWPROBE_FLUSH_SECONDS", "0").finish().code, Some(0));
    let summary = summary(&sandbox, "r");
    assert_eq!([&region(&summary, "timer", "add_map")["count"], &summary["processes"]["incomplete"]], [1, 1]);
}
