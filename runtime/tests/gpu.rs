//! The emulator catches planted bugs, and the GPU headers give right results on it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs};

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("gpu-{name}"))
}

fn compile(output: &Path, arguments: &[&str]) {
    let done = Command::new(env::var("CXX").unwrap_or("c++".into()))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["-std=c++17", "-Wall", "-Wextra", "-Iinclude/flowprobe/emulate", "-Iinclude", "-pthread", "-o"])
        .arg(output)
        .args(arguments)
        .output()
        .expect("a C++ compiler");
    assert!(done.status.success() && done.stderr.is_empty(), "{}", String::from_utf8_lossy(&done.stderr));
}

/// Builds a program against the emulator, which is compiled once.
fn build(name: &str, arguments: &[&str]) -> PathBuf {
    static EMULATOR: OnceLock<PathBuf> = OnceLock::new();
    let emulator = EMULATOR.get_or_init(|| {
        let library = scratch("emulator.so");
        let sources = flowprobe_runtime::FILES.iter().map(|file| file.path);
        let sources = sources.filter(|path| path.starts_with("src/emulate/") && path.ends_with(".cpp"));
        compile(&library, &sources.chain(["-shared", "-fPIC"]).collect::<Vec<_>>());
        library
    });
    let program = scratch(name);
    compile(&program, &[arguments, &[emulator.to_str().unwrap()]].concat());
    program
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

#[test]
fn the_emulator_catches_planted_bugs() {
    const WRONG_RESULT: Option<i32> = Some(2);
    const ERROR: Option<i32> = Some(3);
    const CRASH: Option<i32> = None;
    let program = build("planted", &["tests/gpu/planted.cpp"]);
    let bugs = [
        ("barrier", WRONG_RESULT, ""),
        ("divergent-barrier", ERROR, "63 wait at barriers, 0 in shuffles and 1 have ended"),
        ("divergent-shuffle", ERROR, "31 in shuffles"),
        ("event-wait", ERROR, "a wait is missing"),
        ("stream-wait", WRONG_RESULT, ""),
        ("host-pointer", ERROR, "argument 1 of the kernel is a host pointer"),
        ("host-read", CRASH, "host code touched device memory"),
        ("short-allocation", ERROR, "went outside device memory"),
        ("off-by-one", ERROR, "wrote past the end of an allocation"),
        ("uninitialised", WRONG_RESULT, ""),
        ("direction", ERROR, "the source is not device memory"),
        ("reused-source", WRONG_RESULT, ""),
        ("early-free", ERROR, "a wait is missing: the release"),
        ("grid-barrier", WRONG_RESULT, ""),
        ("plain-launch", ERROR, "needs a cooperative launch"),
        ("static-shared", ERROR, "49152 bytes of shared memory beside 256 static ones"),
        ("query-in-capture", ERROR, "a query of an event is forbidden while a stream is captured"),
        ("captured-event", ERROR, "recorded during a capture"),
    ];
    for (name, status, message) in bugs {
        for order in ["forward", "reverse"] {
            let run = |words: &[&str]| {
                Command::new(&program).args(words).env("FLOWPROBE_EMULATE_ORDER", order).output().unwrap()
            };
            let (right, wrong) = (run(&[name]), run(&[name, "bug"]));
            assert!(right.status.success() && text(&right).is_empty(), "{name}: {}", text(&right));
            assert_eq!(wrong.status.code(), status, "{name}: {}", text(&wrong));
            assert!(text(&wrong).contains(message), "{name}: {}", text(&wrong));
        }
    }
    // Without the check for races, running late is enough to spoil the result.
    let unchecked = Command::new(&program).args(["event-wait", "bug"]).env("FLOWPROBE_EMULATE_HAZARDS", "off").status();
    assert_eq!(unchecked.unwrap().code(), WRONG_RESULT);
}

/// Runs the header checks at both warp widths, and returns the emulator's log of one run.
fn check_headers(name: &str, flags: &[&str]) -> String {
    let program = build(name, &[flags, &["tests/gpu/runtime.cpp"]].concat());
    let log = scratch(&format!("{name}.log"));
    for (warp, max_grid) in [("32", "2"), ("64", "")] {
        fs::write(&log, "").unwrap();
        let mut command = Command::new(&program);
        command.env("FLOWPROBE_EMULATE_WARP", warp).env("FLOWPROBE_EMULATE_MAX_GRID", max_grid);
        let done = command.env("FLOWPROBE_EMULATE_LOG", &log).output().unwrap();
        assert!(done.status.success(), "warp width {warp}: {}", text(&done));
    }
    fs::read_to_string(log).unwrap()
}

#[test]
fn the_headers_work_as_cuda_with_a_stand_in_for_cublas() {
    let log = check_headers("cuda", &["-DFLOWPROBE_GPU_BLAS", "-Itests/gpu/blas"]);
    let launches = |label| log.lines().filter(|line| line.starts_with("launch") && line.ends_with(label)).count();
    assert!(launches("cuBLAS") > launches("product") && launches("product") > 0);
}

#[test]
fn the_headers_work_as_hip_and_copy_with_one_pitched_call() {
    let log = check_headers("hip", &["-DFLOWPROBE_GPU_HIP"]);
    let calls = log.lines().filter_map(|line| Some((line.split(' ').next()?, line.split_once("layout: ")?.1)));
    let expected = [("copy1d", "dense"), ("copy2d", "padded columns"), ("copy3d", "box"), ("copy2d", "halo")];
    assert_eq!(calls.collect::<Vec<_>>(), expected);
}
