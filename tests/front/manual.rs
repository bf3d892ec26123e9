//! Runs the manual's commands as they are written, beside a copy of the files that they name.

use std::path::Path;

use crate::support::{Finish, Sandbox};

/// The page's `sh` blocks, without the one that runs these tests.
fn commands(page: &str) -> String {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.filter(|block| *block != "cargo test\n").collect::<String>().replace("cargo run --release --", "flowprobe")
}

/// Returns what the commands print.
fn run(page: &str, sandbox: &Sandbox) -> String {
    let script = format!(
        "cp -r \"$ROOT/examples\" \"$ROOT/fixtures\" .\nflowprobe() {{ \"$BINARY\" \"$@\"; }}\n{}",
        commands(page)
    );
    let mut shell = sandbox.command("sh");
    shell.env("ROOT", env!("CARGO_MANIFEST_DIR")).env("BINARY", env!("CARGO_BIN_EXE_flowprobe"));
    shell.args(["-ec", &script]).succeeds().stdout
}

#[test]
fn the_readme_profiles_its_example() {
    let table = run("README.md", &Sandbox::new());
    assert!(table.contains("sdfg shallow_water_opt") && table.contains("writes h"), "{table}");
}

#[test]
fn the_command_line_page_builds_runs_and_marks() {
    let sandbox = Sandbox::new();
    run("docs/command-line.md", &sandbox);
    for made in ["out.npz", "out/liblifetime_external.so", "src/build.sh", "marked.sdfg"] {
        assert!(sandbox.path(made).exists(), "{made}");
    }
}

#[test]
#[ignore = "needs 1 GB of memory and a few seconds of two cores"]
fn the_reports_page_measures_and_compares() {
    let sandbox = Sandbox::new();
    run("docs/reports.md", &sandbox);
    assert!(sandbox.read("report.html").contains("</html>"));
}
