//! Worker processes report every call that returned, however they were forked and however they end.

use std::fs;

use flowprobe::report::Report;

use crate::support::measuring::graph;
use crate::support::{Finish, Sandbox};

/// Starts a worker for each way to end, and prints how many calls were made in all.
const HOST: &str = include_str!("workers/host.c");

/// The report after the host has run with `arguments`, and the number of calls.
fn run(sandbox: &Sandbox, arguments: &[&str], variables: &[(&str, &str)]) -> (Report, u64) {
    if !sandbox.path("host").exists() {
        let mut build = sandbox.on("build", graph("sites"), &["-o", "out", "-i", "timer:sdfg,map", "-i", "memory"]);
        build.env("CXXFLAGS", "-O0").succeeds();
        sandbox.command("cc").arg(sandbox.write("host.c", HOST)).args(["-o", "host", "-ldl"]).succeeds();
    }
    let _ = fs::remove_dir_all(sandbox.path("flowprobe-reports"));
    let said = sandbox.command(sandbox.path("host")).args(arguments).envs(variables.iter().copied()).succeeds();
    let report = Report::load(&[sandbox.path("flowprobe-reports")]).unwrap();
    assert_eq!(report.warnings, [""; 0]);
    (report, said.stdout.parse().unwrap())
}

fn count(report: &Report, kind: &str) -> u64 {
    let region = report.regions.iter().find(|region| region.provider == "timer" && report.site(region).kind == kind);
    region.unwrap().count
}

#[test]
fn every_call_is_reported_whenever_the_fork_was() {
    let sandbox = Sandbox::new();
    for moment in ["before-load", "before-init", "after-call"] {
        let (report, calls) = run(&sandbox, &[moment, "7"], &[]);
        assert_eq!((count(&report, "sdfg"), count(&report, "map")), (calls, 3 * calls), "{moment}");
        assert_eq!(report.modules[0].memory.containers[0].allocations, 3 * calls, "{moment}");
    }
}

#[test]
fn a_long_journal_gives_way_to_a_new_report() {
    let sandbox = Sandbox::new();
    let (report, calls) = run(&sandbox, &["after-call", "5000"], &[("FLOWPROBE_JOURNAL", "on")]);
    assert_eq!(count(&report, "sdfg"), calls);
    let sizes =
        sandbox.path("flowprobe-reports").read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(sizes.max().unwrap() < 5 << 20);
}

#[test]
fn the_timeline_of_a_worker_is_whole() {
    let sandbox = Sandbox::new();
    let (_, calls) = run(&sandbox, &["after-call", "7"], &[("FLOWPROBE_TIMELINE", "on")]);
    let trace = sandbox.on("report", "flowprobe-reports", &["--format", "trace"]).succeeds().stdout;
    let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
    let is_call = |event: &&serde_json::Value| event["cat"] == "timer" && event["name"] == "sites";
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(is_call).count() as u64, calls);
}

#[test]
fn a_line_that_a_dying_worker_left_unfinished_is_ignored() {
    let sandbox = Sandbox::new();
    let (_, calls) = run(&sandbox, &["after-call", "7"], &[("FLOWPROBE_FLUSH_SECONDS", "0")]);
    let mut files = sandbox.path("flowprobe-reports").read_dir().unwrap().map(|file| file.unwrap().path());
    let journal = files.find(|file| file.extension().is_some_and(|end| end == "journal")).unwrap();
    let text = fs::read(&journal).unwrap();
    fs::write(&journal, &text[..text.len() - 20]).unwrap();
    let report = Report::load(&[sandbox.path("flowprobe-reports")]).unwrap();
    assert_eq!((count(&report, "sdfg"), report.warnings.len()), (calls - 1, 0));
}
