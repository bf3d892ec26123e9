//! Compiles and runs the C++ programs in `tests/cpp`, which check the headers that generated code includes.

use std::path::Path;
use std::process::Command;

fn check(program: &str, variant: &str, compiler: &str, flags: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{program}_{variant}"));
    let mut build = Command::new(compiler);
    build.args(["-std=c++17", "-Wall", "-Wextra", "-Werror", "-fopenmp", "-I"]).arg(root.join("include"));
    build.arg(root.join(format!("tests/cpp/{program}.cpp"))).arg("-o").arg(&binary).args(flags);
    let mut run = Command::new(&binary);
    run.env("OMP_NUM_THREADS", "2").env("OMP_WAIT_POLICY", "passive");
    for mut command in [build, run] {
        let output = command.output().expect("the command starts");
        let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program} ({variant}):\n{text}");
    }
}

fn default_compiler() -> String {
    std::env::var("CXX").unwrap_or_else(|_| "c++".into())
}

#[test]
fn arithmetic_and_memory_helpers_agree_with_python() {
    check("numbers", "plain", &default_compiler(), &["-O1"]);
}

#[test]
fn work_and_memory_are_shared_out_whole() {
    check("sharing", "plain", &default_compiler(), &[]);
}

#[test]
fn functions_in_vector_lanes_are_close_and_keep_special_values() {
    check("lanes", "plain", &default_compiler(), &["-O3", "-march=native", "-fno-math-errno", "-fno-trapping-math"]);
}

#[test]
fn linear_algebra_agrees_with_plain_loops() {
    check("algebra", "plain", &default_compiler(), &[]);
}

#[test]
#[ignore = "needs clang and OpenBLAS"]
fn linear_algebra_agrees_through_the_system_libraries() {
    check("algebra", "system", "clang++", &["-DFP_HAVE_BLAS", "-DFP_HAVE_LAPACK", "-DFP_BLAS_ALWAYS", "-lopenblas"]);
}

#[test]
#[ignore = "needs g++ with its sanitizers"]
fn headers_are_clean_under_the_sanitizers() {
    for program in ["numbers", "algebra"] {
        check(
            program,
            "sanitized",
            "g++",
            &["-march=native", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
        );
    }
}
