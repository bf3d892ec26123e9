//! Generates and runs the graphs of `fixtures/measure` with providers, and reads what they measured.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Finish, Finished, Sandbox, fixture, vector};

/// A graph of `fixtures/measure`.
pub fn graph(name: &str) -> PathBuf {
    fixture(&format!("measure/{name}.sdfgz"))
}

/// `-i` before each selection.
pub fn selecting<'a>(selections: &[&'a str]) -> Vec<&'a str> {
    selections.iter().flat_map(|selection| ["-i", selection]).collect()
}

/// The generated sources without the description, which repeats them, and the warnings.
pub fn generate(graph: impl AsRef<Path>, flags: &[&str]) -> (String, String) {
    let sandbox = Sandbox::new();
    let warnings = sandbox.on("codegen", graph, flags).args(["-o", "out"]).succeeds().stderr;
    let mut files: Vec<PathBuf> = sandbox.path("out").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| {
        file.extension().is_some_and(|end| ["cpp", "cu", "hip"].map(Into::into).contains(&end.to_owned()))
    });
    files.sort();
    let code = |file| {
        std::fs::read_to_string(file).unwrap().split("// What `flowprobe report` needs").next().unwrap().to_owned()
    };
    let warnings = warnings.lines().filter(|line| line.contains("warning") || line.starts_with("  "));
    (files.iter().map(code).collect(), warnings.collect::<Vec<_>>().join("\n"))
}

/// Only the lines that measuring adds, so that a provider's snapshot does not change with the optimiser.
pub fn added_lines(graph: &Path, flags: &[&str], selections: &[&str]) -> String {
    let (plain, measured) = (generate(graph, flags).0, generate(graph, &[flags, &selecting(selections)].concat()).0);
    let is_new = |line: &&str| !plain.lines().any(|old| old.trim() == *line);
    let is_ours = |line: &&str| ["measure", "fp_probe", "likwid", "papi"].iter().any(|word| line.contains(word));
    let lines = measured.lines().map(str::trim).filter(is_new).filter(is_ours);
    lines.collect::<Vec<_>>().join("\n")
}

/// Runs `sites` or its like on `size` zeros, unoptimised for speed, with the report in `r`.
pub fn run(sandbox: &Sandbox, graph: impl AsRef<Path>, size: usize, flags: &[&str]) -> Command {
    let inputs = [("field", vector(&vec![0.0; size])), ("total", vector(&[1.0]))];
    let mut command = sandbox.run_command(graph, inputs, flags);
    command.args(["--report", "r"]).env("CXXFLAGS", "-O0");
    command
}

/// Finishes a [`run`], whose results no probe may have changed.
#[track_caller]
pub fn unchanged(sandbox: &Sandbox, command: &mut Command) -> Finished {
    let finished = command.succeeds();
    let values = |name: &str| sandbox.outputs()[name].values::<f64>().unwrap().to_vec();
    assert!(values("field").iter().all(|value| *value == 3.0) && values("total") == [8.0]);
    finished
}

pub fn summary(sandbox: &Sandbox, folder: &str) -> Value {
    serde_json::from_str(&sandbox.on("report", folder, &["--format", "json"]).succeeds().stdout).unwrap()
}

/// The first region of `provider` whose name has `name` in it.
#[track_caller]
pub fn region<'a>(summary: &'a Value, provider: &str, name: &str) -> &'a Value {
    let mut regions = summary["regions"].as_array().unwrap().iter();
    regions
        .find(|region| region["provider"] == provider && region["name"].as_str().unwrap().contains(name))
        .expect(name)
}
