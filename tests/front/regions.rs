//! The host's own regions, from C.

use std::process::Command;

use serde_json::Value;

use crate::support::measuring::{selecting, summary};
use crate::support::stand_ins::{rocm_with, stand_in};
use crate::support::{Finish, Sandbox};

/// The path and the count of each of the host's regions, and of the calls in them, that `provider` has.
pub fn counts(report: &Value, provider: &str) -> Vec<(String, u64)> {
    let own = report["regions"].as_array().unwrap().iter().filter(|region| region["provider"] == provider);
    let of_host = own.filter(|region| region["graph"] == "(host)");
    of_host.map(|region| (region["path"].as_str().unwrap().into(), region["count"].as_u64().unwrap())).collect()
}

/// A host whose `main` has this body, in which `smooth()` calls the graph. The command runs it.
fn host(sandbox: &Sandbox, flags: &[&str], body: &str) -> Command {
    let graph = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/hosts/smooth.sdfg");
    let rocm = rocm_with(sandbox, "roctracer", "roctx64");
    sandbox.on("build", graph, &["-o", "smooth"]).args(flags).env("ROCM_PATH", &rocm).succeeds();
    sandbox.flowprobe(["regions", "-o", "regions"]).args(flags).env("ROCM_PATH", &rocm).succeeds();
    let source = format!(
        "#include <pthread.h>\n#include <unistd.h>\n#include \"flowprobe_regions.h\"\n#include \"smooth.h\"
        #define begin flowprobe_region_begin
        #define end flowprobe_region_end
        static smooth_state_t* state;
        static void smooth(void) {{ static double a[9], b[9]; __program_smooth(state, a, b, 3, 3, 0.25); }}
        static void* worker(void* name) {{ begin(name); smooth(); return 0; }}
        int main(void) {{ state = __dace_init_smooth(3, 3); (void)worker; {body} return __dace_exit_smooth(state); }}"
    );
    let mut compiler = sandbox.command("cc");
    compiler.arg(sandbox.write("main.c", source)).args(["-pthread", "-o", "host"]);
    for (folder, library) in [("smooth", "smooth"), ("regions", "flowprobe_regions")] {
        compiler.args(["-I", folder, "-L", folder, "-l", library]).arg(format!("-Wl,-rpath,$ORIGIN/{folder}"));
    }
    compiler.succeeds();
    let mut command = sandbox.command(sandbox.path("host"));
    command.env("FLOWPROBE_REPORT_DIR", "r").env("ROCTX_LOG", "log");
    command
}

fn assert_counts(report: &Value, provider: &str, expected: &[(&str, u64)]) {
    assert_eq!(counts(report, provider), Vec::from_iter(expected.iter().map(|(path, count)| ((*path).into(), *count))));
}

#[test]
fn calls_nest_under_the_regions_and_the_rest_is_outside_any_graph() {
    let sandbox = Sandbox::new();
    let body = r#"smooth(); begin("step");
        for (int i = 0; i < 3; ++i) { begin("<a> \"b\""); smooth(); smooth(); end("<a> \"b\""); smooth(); }
        begin("rest"); usleep(50000); end("rest"); end("step");"#;
    let said = host(&sandbox, &["-i", "auto"], body).env("FLOWPROBE_TIMELINE", "on").succeeds().stderr;
    assert_eq!(said, "");
    let report = summary(&sandbox, "r");
    let expected =
        [("step", 1), ("step/<a> \"b\"", 3), ("step/<a> \"b\"/smooth", 6), ("step/smooth", 3), ("step/rest", 1)];
    assert_counts(&report, "regions", &expected);
    let figure = |at: usize, key: &str| report["regions"][at][key].as_f64().unwrap();
    let outside = report["outside_graphs_ns"].as_f64().unwrap();
    assert!(
        outside >= 5e7 && (outside + figure(2, "total_ns") + figure(3, "total_ns") - figure(0, "total_ns")).abs() < 5.0
    );
    assert!(report["run_ns"].as_f64().unwrap() < outside, "the regions are no part of the graphs' time");

    let table = sandbox.on("report", "r", &[]).succeeds().stdout;
    assert!(table.starts_with("smooth on ") && table.contains(" in 10 calls; outside any graph "), "{table}");
    assert!(table.contains("\nhost step ") && table.contains("\n  call smooth "), "{table}");
    let trace: Value =
        serde_json::from_str(&sandbox.on("report", "r", &["--format", "trace"]).succeeds().stdout).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "regions");
    let names = Vec::from_iter(events.filter(|event| event["ph"] == "X").map(|event| event["name"].as_str().unwrap()));
    assert_eq!((names.len(), names.iter().filter(|name| **name == "smooth").count()), (14, 9));
    for format in ["csv", "html"] {
        assert!(sandbox.on("report", "r", &["--format", format]).succeeds().stdout.contains("rest"));
    }
    sandbox.flowprobe(["diff", "r", "r", "--fail-over", "1"]).succeeds();
}

#[test]
fn a_region_that_is_left_open_or_closed_twice_gets_one_warning() {
    let sandbox = Sandbox::new();
    let body = r#"begin("whole");
        for (int i = 0; i < 3; ++i) { begin("step"); begin("forgotten"); smooth(); end("step"); begin("twice"); end("twice"); end("twice"); }
        pthread_t other; pthread_create(&other, 0, worker, "of a thread"); pthread_join(other, 0);
        for (int i = 0; i < 100; ++i) begin("again");"#;
    let flags = [&selecting(&["timer:sdfg", "tx:sdfg"])[..], &["--gpu", "hip"]].concat();
    let said = host(&sandbox, &flags, body).succeeds().stderr;
    let warned = Vec::from_iter(said.lines().map(|line| line.split('`').nth(1).unwrap()));
    assert_eq!(warned, ["forgotten", "twice", "of a thread", "again", "whole"], "{said}");
    let report = summary(&sandbox, "r");
    let steps = [("whole", 1), ("whole/step", 3), ("whole/step/forgotten", 3), ("whole/step/forgotten/smooth", 3)];
    let rest = [("whole/twice", 3), ("whole/again", 1), ("of a thread", 1), ("of a thread/smooth", 1)];
    assert_counts(&report, "regions", &[steps, rest].concat());
    assert_eq!(report["notes"].as_array().unwrap().len(), 5);
    let log = sandbox.read("log").replace("roctx64 ", "");
    assert!(
        log.starts_with(
            "push whole\npush step\npush forgotten\npush sdfg_smooth\npop\npop\npop\npush twice\npop\npush step"
        ),
        "{log}"
    );
}

#[test]
fn regions_reach_tools_and_counters() {
    let sandbox = Sandbox::new();
    let mut command =
        host(&sandbox, &selecting(&["tool:sdfg", "perf:sdfg"]), r#"begin("step"); smooth(); end("step");"#);
    let printed =
        command.env("FLOWPROBE_TOOLS", stand_in(&sandbox, "examples/tool/event_log.c", "tool.so", &[])).succeeds();
    assert!(
        printed.stdout.starts_with("begin 1 host step\n  begin 2 sdfg sdfg_smooth\n  end 2 sdfg_smooth\nend 1 step\n"),
        "{printed:?}"
    );
    assert_counts(&summary(&sandbox, "r"), "perf", &[("step", 1)]);
}

#[test]
fn markers_alone_write_no_report_and_nothing_selected_needs_no_runtime() {
    let (sandbox, body) = (Sandbox::new(), r#"begin("step"); smooth(); end("step");"#);
    host(&sandbox, &[], body).succeeds();
    assert!(!sandbox.path("regions/libflowprobe_rt.so.1").exists());
    host(&sandbox, &["-i", "tx:sdfg", "--gpu", "hip"], body).succeeds();
    assert_eq!(
        sandbox.read("log").replace("roctx64 ", ""),
        "push step\npush sdfg_smooth\npop\npop\npush exit_smooth\npop\n"
    );
    assert!(!sandbox.path("r").exists());
}
