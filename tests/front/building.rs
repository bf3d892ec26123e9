//! `flowprobe build` and `codegen`: toolchains, libraries, the cache, and what is left after a failure.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::native::{Native, axpy};
use crate::support::{Array, Finish, Sandbox, fixture, vector};

const C_CALLER: &str = r#"#include <stdio.h>
#include "native.h"
int main(void) {
  double x[] = {1, 2}, y[] = {10, 20};
  native_state_t *state = __dace_init_native(2);
  __program_native(state, x, y, 2, 0.5f, 3);
  printf("%g %g", y[0], y[1]);
  return __dace_exit_native(state);
}"#;

fn call_from_c(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.write("caller.c", C_CALLER);
    let flags = [
        "-x",
        "c",
        "caller.c",
        "-I",
        folder,
        "-L",
        folder,
        "-lnative",
        "-o",
        "caller",
        &format!("-Wl,-rpath,{folder}"),
    ];
    sandbox.command("c++").args(flags).succeeds();
    sandbox.command(sandbox.path("caller")).succeeds().stdout
}

fn script(sandbox: &Sandbox, name: &str, text: &str) -> std::path::PathBuf {
    let path = sandbox.write(name, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// A build with a cache of its own, whose compiler notes each of its runs in `calls` and then does `also`.
fn counted_build(sandbox: &Sandbox, folder: &str, also: &str) -> Command {
    if !sandbox.path("cxx").exists() {
        script(sandbox, "cxx", &format!("echo \"$*\" >>calls\n{also}\nexec c++ \"$@\""));
    }
    let mut command = sandbox.on("build", "native.sdfg", &["-o", folder]);
    command.env("CXX", "sh ./cxx").env("FLOWPROBE_CACHE", sandbox.path("my cache"));
    command
}

fn compilations(sandbox: &Sandbox) -> usize {
    sandbox.read("calls").lines().filter(|line| line.contains(" -c ")).count()
}

#[test]
fn a_built_folder_can_be_moved_and_called_from_c() {
    let sandbox = Sandbox::new();
    sandbox.on("build", axpy().save(&sandbox), &["-o", "first", "-i", "timer"]).succeeds();
    fs::rename(sandbox.path("first"), sandbox.path("moved")).unwrap();
    assert_eq!(call_from_c(&sandbox, "moved"), "13.5 24");
    assert!(sandbox.path("flowprobe-reports").exists());
}

#[test]
fn generated_sources_build_without_flowprobe() {
    let sandbox = Sandbox::new();
    sandbox.on("codegen", axpy().save(&sandbox), &["-o", "src", "-i", "tx"]).env("CXX", "no-such-compiler").succeeds();
    sandbox.command("sh").arg("src/build.sh").succeeds();
    assert_eq!(call_from_c(&sandbox, "src"), "13.5 24");
}

#[test]
#[ignore = "needs g++ on x86-64"]
fn an_indirect_load_is_no_wide_gather_unless_the_user_wants_one() {
    let sandbox = Sandbox::new();
    let code = "#pragma omp simd\nfor (int i = 0; i < N; ++i) _y[i] = _x[_at[i]];";
    let graph = Native::new(code).symbols(&["N"]).array("x", "float64", &["N"]).array("y", "float64", &["N"]);
    let graph = graph.array("at", "int64", &["N"]).save(&sandbox);
    let gathers = |command: &mut Command, more: &str| {
        let flags = format!("-march=skylake-avx512 -mprefer-vector-width=512 {more}");
        command.env("CXX", "g++").env("CXXFLAGS", flags).succeeds();
        let listing = sandbox.command("objdump").args(["-d", "out/libnative.so"]).succeeds().stdout;
        listing.lines().any(|line| line.contains("gather") && line.contains("zmm"))
    };
    assert!(gathers(&mut sandbox.on("build", &graph, &["-o", "out"]), "-mtune-ctrl=use_gather"));
    assert!(!gathers(&mut sandbox.on("build", &graph, &["-o", "out"]), ""));
    assert!(!gathers(sandbox.command("sh").arg("out/build.sh"), ""));
}

#[test]
fn an_unchanged_graph_starts_no_process_and_other_flags_do() {
    let sandbox = Sandbox::new();
    axpy().save(&sandbox);
    counted_build(&sandbox, "a", "").succeeds();
    let calls = sandbox.read("calls");
    counted_build(&sandbox, "b", "").succeeds();
    assert_eq!(sandbox.read("calls"), calls);
    assert_eq!(fs::read(sandbox.path("a/libnative.so")).unwrap(), fs::read(sandbox.path("b/libnative.so")).unwrap());
    counted_build(&sandbox, "b", "").env("CXXFLAGS", "-O1").succeeds();
    assert_eq!(compilations(&sandbox), 2);
}

#[test]
fn the_compiler_is_the_one_that_cxx_or_the_path_names() {
    let sandbox = Sandbox::new();
    let real = sandbox.command("sh").args(["-c", "command -v c++"]).succeeds().stdout;
    let compiler = |name: &str| script(&sandbox, name, &format!("PATH=/usr/bin:/bin exec {} \"$@\"", real.trim()));
    let chosen = |cxx: &str| {
        let mut doctor = sandbox.flowprobe(["doctor"]);
        doctor.env("CXX", cxx).env("PATH", sandbox.path("bin")).env("RUSTC_WRAPPER", "sccache");
        let said = doctor.succeeds().stdout.replace(&sandbox.path("").display().to_string(), "");
        let line = said.lines().find(|line| line.contains("C++")).unwrap();
        line.split_once("found").unwrap().1.split_once(" (").unwrap().0.trim().to_owned()
    };
    for name in ["bin/clang++", "bin/g++", "bin/c++"] {
        compiler(name);
        assert_eq!(chosen(""), name);
    }
    script(&sandbox, "bin/ccache", "exec \"$@\"");
    compiler("my tools/cxx");
    assert_eq!(chosen("g++ -O1"), "bin/g++ -O1");
    assert_eq!(chosen("ccache g++ -O1"), "bin/ccache g++ -O1");
    assert_eq!(chosen("'my tools/cxx' '-DA=b c'"), "'my tools/cxx' '-DA=b c'");
}

#[test]
fn an_edited_header_of_the_users_is_noticed() {
    let sandbox = Sandbox::new();
    let graph = Native::new("_x[0] = VALUE;")
        .array("x", "int32", &["2"])
        .with_code("global_code", "#include <mine.h>")
        .save(&sandbox);
    for value in [1, 2] {
        sandbox.write("my headers/mine.h", format!("#define VALUE {value}\n"));
        sandbox.run_command(&graph, [("x", vector(&[0, 0]))], &[]).env("CXXFLAGS", "-I 'my headers'").succeeds();
        assert_eq!(sandbox.outputs()["x"], vector(&[value, 0]));
    }
}

#[test]
fn concurrent_builds_compile_once() {
    let sandbox = Sandbox::new();
    axpy().save(&sandbox);
    let builds: Vec<_> =
        (0..6).map(|_| counted_build(&sandbox, "out", "").stdout(Stdio::null()).spawn().unwrap()).collect();
    assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
    assert_eq!(compilations(&sandbox), 1);
    assert_eq!(call_from_c(&sandbox, "out"), "13.5 24");
}

#[test]
fn a_killed_build_leaves_no_output_and_does_not_spoil_the_next() {
    let sandbox = Sandbox::new();
    axpy().save(&sandbox);
    // The first link writes rubbish, and kills the flowprobe that started it.
    let sabotage = r#"case "$*" in *-shared*) if [ ! -e killed ]; then
        for last; do :; done; echo rubbish >"$last"; : >killed; kill -9 $PPID; exit 0; fi; esac"#;
    assert_eq!(counted_build(&sandbox, "out", sabotage).finish().code, None);
    assert!(!sandbox.path("out").exists());
    counted_build(&sandbox, "out", "").succeeds();
    assert_eq!(compilations(&sandbox), 1);
    assert_eq!(call_from_c(&sandbox, "out"), "13.5 24");
}

/// Rewrites every file below `folder` that is not hidden, which spares the cache's own records.
fn damage_all(folder: &Path, damage: fn(Vec<u8>) -> Vec<u8>) {
    for path in folder.read_dir().unwrap().map(|child| child.unwrap().path()) {
        if path.is_dir() {
            damage_all(&path, damage);
        } else if !path.file_name().unwrap().to_string_lossy().starts_with('.') {
            fs::write(&path, damage(fs::read(&path).unwrap())).unwrap();
        }
    }
}

#[test]
fn what_a_crash_has_damaged_in_the_cache_is_made_again() {
    let sandbox = Sandbox::new();
    axpy().save(&sandbox);
    let build = || counted_build(&sandbox, "out", "").args(["-i", "timer"]).env("CXXFLAGS", "-O0").succeeds();
    build();
    let damages: [fn(Vec<u8>) -> Vec<u8>; 2] =
        [|old| vec![0; old.len()], |old| old.into_iter().map(|byte| if byte == b'+' { b'-' } else { byte }).collect()];
    for damage in damages {
        damage_all(&sandbox.path("my cache"), damage);
        build();
        assert_eq!(call_from_c(&sandbox, "out"), "13.5 24");
    }
    let calls = sandbox.read("calls");
    build();
    assert_eq!(sandbox.read("calls"), calls, "what was made again is cached again");
}

#[test]
fn a_search_follows_the_libraries_that_a_library_needs() {
    let sandbox = Sandbox::new();
    let routines: String =
        "sdcz".chars().map(|kind| format!("void {kind}gemm_() {{ helper(); }} void {kind}gemv_() {{}}\n")).collect();
    sandbox.write("blas/blas.c", format!("void helper(void);\n{routines}"));
    sandbox.write("my helper/helper.c", "void helper(void) {}");
    let shared = |flags: &[&str]| sandbox.command("cc").args(["-shared", "-fPIC"]).args(flags).succeeds();
    shared(&["my helper/helper.c", "-o", "my helper/libhelper.so"]);
    let rpath = format!("-Wl,-rpath,{}", sandbox.path("my helper").display());
    shared(&["blas/blas.c", "-o", "blas/libown.so", "-Lmy helper", "-lhelper", &rpath]);
    let mut build = sandbox.on("build", fixture("driver/scaled_matmul/graph.sdfgz"), &["-o", "out", "--blas", "own"]);
    build.env("LIBRARY_PATH", sandbox.path("blas")).env("CXXFLAGS", "-O0");
    for _ in 0..2 {
        fs::rename(sandbox.path("my helper"), sandbox.path("away")).unwrap();
        build.fails_saying(&["the BLAS `own` was not found"]);
        fs::rename(sandbox.path("away"), sandbox.path("my helper")).unwrap();
        build.succeeds();
    }
}

#[test]
fn an_mpi_wrapper_is_asked_again_after_it_failed_or_its_answer_went_stale() {
    let sandbox = Sandbox::new();
    let wrapper = script(&sandbox, "mpicc", "cat answer");
    let answer = |folder: &str| {
        let header = sandbox.write(&format!("{folder}/mpi.h"), "");
        sandbox.write("answer", format!("cc -I{} -l{folder}", header.parent().unwrap().display()));
    };
    let found = || sandbox.flowprobe(["doctor"]).env("MPICC", &wrapper).succeeds().stdout;
    assert!(!found().contains("-lfirst"));
    answer("first");
    assert!(found().contains("-lfirst"));
    fs::remove_dir_all(sandbox.path("first")).unwrap();
    answer("second");
    assert!(found().contains("-lsecond"));
}

#[test]
fn a_cache_that_is_too_small_still_builds() {
    let sandbox = Sandbox::new();
    axpy().save(&sandbox);
    counted_build(&sandbox, "out", "").env("FLOWPROBE_CACHE_SIZE", "1k").succeeds();
    assert_eq!(call_from_c(&sandbox, "out"), "13.5 24");
}

#[test]
fn failures_name_their_cause_and_leave_nothing() {
    let sandbox = Sandbox::new();
    let graph = Native::new("no_such_function();").array("x", "int32", &["2"]).save(&sandbox);
    let build = || sandbox.on("build", &graph, &["-o", "out"]);
    build().fails_saying(&["compiling native.cpp failed", "no_such_function"]);
    build().env("CXX", "no-such-compiler").fails_saying(&["`no-such-compiler` in CXX was not found"]);
    build().env("CXX", "true").fails_saying(&["does not work as a C++ compiler"]);
    build().env_remove("CXX").env("PATH", sandbox.path("")).fails_saying(&["no C++ compiler", "apt install g++"]);
    build().env("CXXFLAGS", "-fno-such-flag").fails_saying(&["-fno-such-flag"]);
    build().args(["--manifest", "native.sdfg"]).fails_saying(&["native.sdfg is no manifest"]);
    build().args(["-i", "timmer"]).fails_saying(&["timmer", "timer"]);
    let mut gpu = sandbox.on("build", fixture("gpu/map_5d/graph.sdfgz"), &["-o", "out"]);
    gpu.env("NVCC", "no-such-nvcc").fails_saying(&["CUDA toolkit was not found", "--emulate"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_manifest_adds_headers_and_flags() {
    let sandbox = Sandbox::new();
    let graph = Native::new("_x[0] = FROM_HEADER + FROM_FLAG;").array("x", "int32", &["2"]).save(&sandbox);
    sandbox.write("extra/extra.h", "#define FROM_HEADER 40\n");
    sandbox.write("manifest.json", r#"{"includes": ["extra.h"], "compile_flags": ["-Iextra", "-DFROM_FLAG=2"]}"#);
    assert_eq!(sandbox.run(graph, [("x", vector(&[0, 0]))], &["--manifest", "manifest.json"])["x"], vector(&[42, 0]));
}

#[test]
fn a_chosen_blas_must_be_there_and_none_links_none() {
    let sandbox = Sandbox::new();
    let graph = fixture("driver/scaled_matmul/graph.sdfgz");
    sandbox
        .on("build", &graph, &["-o", "out", "--blas", "nonesuch"])
        .fails_saying(&["the BLAS `nonesuch` was not found"]);
    sandbox.check_case("driver/scaled_matmul", &["--blas", "none"], 1e-10);
    sandbox.on("build", &graph, &["-o", "out", "--blas", "none"]).succeeds();
    assert!(!String::from_utf8_lossy(&fs::read(sandbox.path("out/libscaled_matmul.so")).unwrap()).contains("dgemm_"));
}

#[test]
#[ignore = "needs OpenBLAS"]
fn a_chosen_blas_is_used() {
    let sandbox = Sandbox::new();
    sandbox.check_case("driver/scaled_matmul", &["--blas", "openblas"], 1e-10);
    sandbox.on("build", fixture("driver/scaled_matmul/graph.sdfgz"), &["-o", "out", "--blas", "openblas"]).succeeds();
    assert!(
        String::from_utf8_lossy(&fs::read(sandbox.path("out/libscaled_matmul.so")).unwrap()).contains("libopenblas")
    );
}

#[test]
#[ignore = "needs clang"]
fn clang_gives_the_same_results() {
    let sandbox = Sandbox::new();
    let inputs =
        [("x", vector(&[1.0, 2.0])), ("y", vector(&[0.0, 0.0])), ("a", Array::scalar(2)), ("k", Array::scalar(1))];
    sandbox.run_command(axpy().save(&sandbox), inputs, &["-i", "timer"]).env("CXX", "clang++").succeeds();
    assert_eq!(sandbox.outputs()["y"], vector(&[3.0, 5.0]));
}

/// Builds a GPU graph with flowprobe and with its `build.sh`, and checks that both libraries have all that they call.
fn build_for_gpu_both_ways(flags: &[&str]) {
    let sandbox = Sandbox::new();
    let graph = fixture("gpu/map_5d/graph.sdfgz");
    let library =
        sandbox.on("build", graph, flags).args(["-o", "my out"]).env("CXXFLAGS", "-DLIST=1,2").succeeds().stdout;
    let library = library.trim_end();
    let loads = || {
        let said = sandbox.command("ldd").args(["-r", library]).succeeds();
        assert!(!(said.stdout + &said.stderr).contains("undefined symbol"));
    };
    loads();
    fs::remove_file(sandbox.path(library)).unwrap();
    sandbox.command("sh").arg("my out/build.sh").succeeds();
    loads();
}

#[test]
fn an_emulated_graph_builds_both_ways() {
    build_for_gpu_both_ways(&["--emulate"]);
}

#[test]
#[ignore = "needs nvcc"]
fn a_cuda_graph_builds_both_ways() {
    build_for_gpu_both_ways(&["--arch", "sm_90"]);
}

#[test]
#[ignore = "needs hipcc"]
fn a_hip_graph_builds_both_ways() {
    build_for_gpu_both_ways(&["--gpu", "hip", "--arch", "gfx90a"]);
}

#[test]
fn doctor_says_what_is_there_and_how_to_get_the_rest() {
    let sandbox = Sandbox::new();
    let said = sandbox.flowprobe(["doctor"]).env("NVCC", "no-such-nvcc").succeeds().stdout;
    let line = |name: &str| said.lines().find(|line| line.trim_start().starts_with(name)).expect(name);
    assert!(line("C++").contains("found"));
    assert!(line("nvcc").contains("missing") && line("nvcc").contains("CUDA_HOME"));
    ["BLAS", "MPI", "NVTX", "rocTX", "LIKWID", "PAPI", "CPU counters"].into_iter().for_each(|name| _ = line(name));
    sandbox.flowprobe(["doctor"]).env("CXX", "no-such-compiler").fails_saying(&["apt install g++"]);
}

#[test]
fn the_repository_has_the_one_binary_that_cargo_install_can_pick() {
    let mut cargo = Command::new(env!("CARGO"));
    let json = cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).succeeds().stdout;
    assert_eq!(json.matches(r#""kind":["bin"]"#).count(), 1);
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("complete.sh", sandbox.flowprobe(["completions", "bash"]).succeeds().stdout);
    let ask = ". ./complete.sh; COMP_WORDS=(flowprobe run --emu); COMP_CWORD=2; _flowprobe flowprobe --emu run; echo $COMPREPLY";
    assert_eq!(sandbox.command("bash").args(["-c", ask]).succeeds().stdout.trim(), "--emulate");
}
