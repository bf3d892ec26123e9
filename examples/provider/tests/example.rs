//! Builds a graph with the example, and calls the library from a small program.

use std::path::Path;
use std::process::Command;

fn stdout_of(command: &mut Command) -> String {
    let done = command.output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn the_outside_provider_measures_states_and_maps() {
    let (fixtures, scratch) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/measure"), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let folder = scratch.join("example-provider");
    let cache = flowprobe::Cache::open(&scratch.join("cache"), 2 << 30).unwrap();
    flowprobe_example_provider::build(&fixtures.join("sites.sdfgz"), &folder, cache).unwrap();
    let mut compiler = Command::new(std::env::var("CXX").unwrap_or_else(|_| "c++".into()));
    compiler.arg("-xc").arg(fixtures.join("caller.c")).args([
        "-I.",
        "-L.",
        "-lsites",
        "-Wl,-rpath,$ORIGIN",
        "-o",
        "caller",
    ]);
    stdout_of(compiler.current_dir(&folder));

    let printed = stdout_of(&mut Command::new(folder.join("caller")));
    for site in ["state_work", "scope_add_map", "state_twice"] {
        assert_eq!(
            printed.lines().filter(|line| line.starts_with(site) && line.ends_with(" page faults")).count(),
            3,
            "{printed}"
        );
    }
}
