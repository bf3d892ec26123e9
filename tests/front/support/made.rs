//! Runs graphs that a test makes with the builder, through the command line or from a C++ host.

use std::path::PathBuf;

use flowprobe::GraphBuilder;
use flowprobe::array::Plain;

use crate::support::{Array, Arrays, Finish, Sandbox};

/// A resolution that adds.
pub const SUM: &str = "lambda old, new: old + new";

/// Saves `graph` as `NAME.sdfg`.
#[track_caller]
pub fn save(sandbox: &Sandbox, graph: GraphBuilder) -> PathBuf {
    let sdfg = graph.build().unwrap_or_else(|problems| panic!("{problems}"));
    sandbox.write(&format!("{}.sdfg", sdfg.name()), flowprobe::ir::write(&sdfg))
}

/// Every array after one call of `graph`.
#[track_caller]
pub fn run<const N: usize>(graph: GraphBuilder, inputs: [(&str, Array); N]) -> Arrays {
    let sandbox = Sandbox::new();
    sandbox.run(save(&sandbox, graph), inputs, &[])
}

/// The elements of one array.
#[track_caller]
pub fn values<T: Plain>(arrays: &Arrays, name: &str) -> Vec<T> {
    arrays[name].values().unwrap_or_else(|| panic!("`{name}` is {}", arrays[name]))
}

/// Compiles the sources of `graph` together with `host`, runs that, and returns what it prints. Headers in the
/// sandbox are found before any that are installed.
#[track_caller]
pub fn run_from_host(sandbox: &Sandbox, graph: GraphBuilder, host: &str, optimisation: &str) -> String {
    let _ = std::fs::remove_dir_all(sandbox.path("made"));
    let generated = sandbox.on("codegen", save(sandbox, graph), &["-o", "made"]).succeeds();
    assert!(!generated.stderr.contains("warning"), "{}", generated.stderr);
    sandbox.write("made/test_host.cpp", host);
    let files = std::fs::read_dir(sandbox.path("made")).unwrap().map(|entry| entry.unwrap().path());
    let mut compiler = sandbox.command(std::env::var_os("CXX").unwrap_or("c++".into()));
    compiler.args(["-std=c++17", "-fopenmp", optimisation, "-I.", "-Imade", "-o", "host"]);
    compiler.args(files.filter(|path| path.extension().is_some_and(|kind| kind == "cpp"))).succeeds();
    sandbox.command(sandbox.path("host")).succeeds().stdout
}
