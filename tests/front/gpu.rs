//! GPU graphs, on the emulator and through the real compilers. `runtime/tests/gpu.rs` tests the emulator itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Array, Finish, Sandbox, assert_close, fixture, graph_json, read_npz};

pub fn graph(case: &str) -> PathBuf {
    fixture(&format!("gpu/{case}/graph.sdfgz"))
}

/// The names of all cases that suit `vendor` and need none of its libraries.
pub fn cases(vendor: &str) -> Vec<String> {
    let mut names = Vec::new();
    for folder in fixture("gpu").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let about = about(&folder);
        if about[if vendor == "cuda" { "hip_only" } else { "cuda_only" }].is_null()
            && about["needs_libraries"].is_null()
        {
            names.push(folder.file_name().unwrap().to_str().unwrap().to_owned());
        }
    }
    names.sort();
    names
}

pub fn about(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap()
}

/// `run --emulate` on a case's arguments, unoptimised for speed, with the emulator's log in `calls`.
pub fn emulate(sandbox: &Sandbox, case: &str, graph: &Path, flags: &[&str]) -> Command {
    let mut command = sandbox.on("run", graph, &[&["--emulate", "--output", "out.npz"], flags].concat());
    command.arg("--args").arg(fixture(&format!("gpu/{case}/args.npz")));
    command.env("CXXFLAGS", "-O0").env("FLOWPROBE_EMULATE_LOG", sandbox.write("calls", ""));
    command
}

/// Runs a case, compares its results, and returns the runtime calls that it made.
#[track_caller]
pub fn check(case: &str, flags: &[&str], environment: &[(&str, &str)]) -> Vec<String> {
    let (sandbox, folder) = (Sandbox::new(), fixture(&format!("gpu/{case}")));
    println!("{case} {flags:?} {environment:?}");
    emulate(&sandbox, case, &graph(case), flags).envs(environment.iter().copied()).succeeds();
    assert_close(&sandbox.outputs(), &read_npz(folder.join("expected.npz")), about(&folder)["rtol"].as_f64().unwrap());
    sandbox.read("calls").lines().map(str::to_owned).collect()
}

pub fn starting<'a>(calls: &'a [String], prefix: &str) -> Vec<&'a String> {
    calls.iter().filter(|call| call.starts_with(prefix)).collect()
}

/// The calls from the first launch to the last.
fn between_launches(calls: &[String]) -> &[String] {
    let is_launch = |call: &String| call.starts_with("launch");
    &calls[calls.iter().position(is_launch).unwrap()..=calls.iter().rposition(is_launch).unwrap()]
}

/// A case's graph with a change to its JSON text.
pub fn edited(sandbox: &Sandbox, case: &str, old: &str, new: &str) -> PathBuf {
    let text = graph_json(graph(case)).to_string();
    assert!(text.contains(old), "{old} is not in {case}");
    sandbox.write("edited.sdfg", text.replace(old, new))
}

pub fn source(graph: &Path, flags: &[&str]) -> String {
    let sandbox = Sandbox::new();
    sandbox.on("codegen", graph, flags).args(["-o", "out"]).succeeds();
    let mut files = sandbox.path("out").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_gpu_source = |file: &PathBuf| [".cu", ".hip.cpp"].iter().any(|end| file.to_str().unwrap().ends_with(end));
    std::fs::read_to_string(files.find(is_gpu_source).unwrap()).unwrap()
}

#[test]
fn every_case_is_right_as_cuda_on_any_grid_in_either_thread_order() {
    for case in cases("cuda") {
        check(&case, &[], &[("FLOWPROBE_EMULATE_ORDER", "forward")]);
        // With so few blocks, ranges take many launches. The kernels have 64-bit indices wherever they can.
        let strained = [
            ("CXXFLAGS", "-O0 -DFP_GPU_SMALL_INDEX=0"),
            ("FLOWPROBE_EMULATE_ORDER", "reverse"),
            ("FLOWPROBE_EMULATE_MAX_GRID", "2"),
            ("FLOWPROBE_EMULATE_WARP", "64"),
        ];
        check(&case, &[], &strained);
    }
}

#[test]
fn hip_is_right_where_the_vendors_differ() {
    for case in [
        "axis_sums",
        "wide_blocks",
        "pinned_staging",
        "native_code",
        "warp_reductions",
        "wide_warps",
        "persistent_solver",
        "block_reductions",
    ] {
        check(case, &["--gpu", "hip"], &[]);
    }
}

#[test]
fn an_expansion_into_cublas_gets_its_handle_and_factors() {
    let sandbox = Sandbox::new();
    // A toolkit as conda lays it out.
    let source = sandbox.write("cublas.c", "void cublasCreate_v2(void) {}");
    crate::support::stand_ins::stand_in(&sandbox, source.to_str().unwrap(), "cuda/lib/libcublas.so", &[]);
    let header = std::fs::read(fixture("../runtime/tests/gpu/blas/cublas_v2.h")).unwrap();
    for target in ["x86_64-linux", "sbsa-linux"] {
        sandbox.write(&format!("cuda/targets/{target}/include/cublas_v2.h"), &header);
    }
    let mut run = emulate(&sandbox, "cublas_product", &graph("cublas_product"), &[]);
    run.env("CUDA_HOME", sandbox.path("cuda")).succeeds();
    assert_close(&sandbox.outputs(), &read_npz(fixture("gpu/cublas_product/expected.npz")), 1e-12);
}

#[test]
fn an_expansion_into_a_library_that_cannot_be_set_up_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let sparse = edited(&sandbox, "cublas_product", "cublas_handle", "cusparse_handle");
    sandbox.on("check", sparse, &[]).fails_saying(&["cuSPARSE", "tasklet \"", "unexpanded"]);
    sandbox.on("check", graph("cublas_product"), &["--gpu", "hip"]).fails_saying(&["cuBLAS", "unexpanded"]);
}

#[test]
fn gpu_events_add_no_wait_inside_a_time_loop() {
    for case in ["time_loop", "pooled_loop"] {
        let waits = |calls: &[String]| starting(between_launches(calls), "wait").len();
        let (plain, measured) = (check(case, &[], &[]), check(case, &["-i", "gpu-events"], &[]));
        assert_eq!((waits(&plain), waits(&measured)), (0, 0));
        assert!(starting(&measured, "record").len() >= 2 * starting(&measured, "launch").len());
        // The count does see waits where there are some.
        let stalling = check(case, &["-i", "gpu-events"], &[("FLOWPROBE_GPU_SYNC", "1")]);
        assert_eq!(waits(&stalling), starting(&stalling, "launch").len() - 1);
    }
}

#[test]
fn independent_branches_run_on_separate_streams() {
    let calls = check("stream_branches", &[], &[]);
    let mut streams: Vec<&str> =
        starting(&calls, "launch").iter().map(|call| call.split(' ').nth(1).unwrap()).collect();
    streams.sort_unstable();
    streams.dedup();
    assert_eq!(streams.len(), 3, "{calls:#?}");
    assert!(starting(between_launches(&calls), "wait").is_empty());
}

#[test]
fn a_box_is_copied_by_one_pitched_call() {
    for (case, kinds) in [
        ("copy_2d_pitched", ["copy2d", "copy2d"]),
        ("copy_fortran_order", ["copy1d", "copy2d"]),
        ("copy_3d_strided", ["copy3d", "copy3d"]),
        ("device_arguments_copy", ["copy2d", "copy1d"]),
    ] {
        let calls = check(case, &[], &[]);
        let own: Vec<&str> = calls.iter().filter(|call| call.contains("`copy_")).map(|call| &call[..6]).collect();
        assert_eq!(own, kinds, "{case}");
    }
}

#[test]
fn pooled_memory_follows_the_stream_and_empty_ranges_launch_nothing() {
    let calls = check("pooled_loop", &[], &[]);
    assert_eq!([starting(&calls, "alloc-async").len(), starting(&calls, "free-async").len()], [12, 12]);
    assert!(starting(&check("empty_ranges", &[], &[]), "launch").is_empty());
}

#[test]
fn reductions_gather_before_they_write_and_threads_follow_the_memory_order() {
    for case in ["atomic_sum_max", "library_reduce"] {
        let code = source(&graph(case), &[]);
        assert!(code.contains(".write_by_block(") && !code.contains("atomic_update"), "{code}");
    }
    assert!(source(&graph("library_matmul"), &[]).contains("fp::gpu::gemm<double>("));
    assert!(source(&graph("copy_fortran_order"), &[]).contains("i = fp_origin.thread_x()"));
    assert!(source(&graph("copy_2d_pitched"), &[]).contains("j = fp_origin.thread_x()"));
}

#[test]
fn ranges_go_around_launches_and_never_into_kernels() {
    for (vendor, push) in [("cuda", "nvtxRangePushA("), ("hip", "roctxRangePushA(")] {
        for case in ["time_loop", "nested_loops_in_kernel", "shared_transpose"] {
            let code = source(&graph(case), &["--gpu", vendor]);
            let kernels: Vec<&str> = code.split("\n\n").filter(|part| part.contains("static __global__")).collect();
            assert!(!kernels.is_empty() && kernels.iter().all(|kernel| !kernel.contains("Range")), "{code}");
            let before_launches: Vec<&str> = code.split("fp::gpu::launch(").take(kernels.len()).collect();
            for before in before_launches {
                let innermost = before.rsplit_once(push).unwrap().1;
                assert!(innermost.starts_with("\"scope_") && !innermost.contains("RangePop"), "{code}");
            }
        }
    }
}

#[test]
fn a_failure_names_the_element() {
    let sandbox = Sandbox::new();
    let mut starved = emulate(&sandbox, "map_1d_axpy", &graph("map_1d_axpy"), &[]);
    starved
        .env("FLOWPROBE_EMULATE_MEMORY", "5000")
        .fails_saying(&["array `gpu_y`: allocating 4012 bytes failed: out of memory"]);

    let mut inputs = read_npz(fixture("gpu/atomic_histogram/args.npz"));
    inputs.insert("keys".into(), Array::new(&[501], &[500; 501]));
    let run = || sandbox.run_command(graph("atomic_histogram"), inputs.clone(), &["--emulate"]);
    run().env("CXXFLAGS", "-O0").fails_saying(&["illegal memory access"]);
    run()
        .env("CXXFLAGS", "-O0")
        .env("FLOWPROBE_GPU_SYNC", "1")
        .fails_saying(&["map `histogram", "the kernel failed: an illegal"]);
}

#[test]
fn what_a_gpu_cannot_do_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for (case, old, new, said) in [
        ("map_1d_axpy", "GPU_Device", "GPU_Warp", ["GPU_Warp", "at: "]),
        ("kernel_limits", "512, 2", "MOST_THREADS", ["`gpu_launch_bounds` is \"MOST_THREADS\"", "map \"limit_1_map\""]),
        (
            "block_reductions",
            "\"79\"",
            "\"N\"",
            ["`CUDA (block)` reduction is not in a thread-block map that", "map \"grid\""],
        ),
        (
            "device_arguments",
            "GPU_Global",
            "CPU_Heap",
            ["the kernel uses `C`, which is in host memory", "map \"blend_map\""],
        ),
        ("device_arguments", "GPU_Device", "CPU_Multicore", ["the host uses an element of `", "tasklet \"blend\""]),
    ] {
        sandbox.on("codegen", edited(&sandbox, case, old, new), &["-o", "out"]).fails_saying(&said);
    }
}

#[test]
fn without_a_toolkit_run_mentions_the_emulator() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.on("run", graph("map_1d_axpy"), &["-D", "N=4", "-D", "a=1"]);
    run.env("NVCC", sandbox.path("nowhere")).fails_saying(&["nvcc", "--emulate"]);
}

/// Builds `gpu/PROGRAM.cpp` against the emulated library of the graph `name`, which is in the folder `vendor`.
pub fn caller(sandbox: &Sandbox, program: &str, vendor: &str, name: &str, flag: &str) -> PathBuf {
    let (folder, header) = (sandbox.path(vendor), if vendor == "hip" { "hip/hip_runtime.h" } else { "cuda_runtime.h" });
    let mut compile = sandbox.command("c++");
    compile
        .current_dir(&folder)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/front/gpu/{program}.cpp")));
    compile.args([
        format!("-DFP_RUNTIME=<{header}>"),
        format!("-DFP_NAME(name)={vendor}##name"),
        format!("lib{name}.so"),
    ]);
    compile.args([flag, "-std=c++17", "-I.", "-Iflowprobe/emulate", "libflowprobe-emulate.so.1"]);
    compile.args(["-Wl,-rpath,$ORIGIN", "-o", program]).succeeds();
    folder.join(program)
}

#[test]
fn a_caller_keeps_its_own_stream_and_its_own_errors() {
    let sandbox = Sandbox::new();
    let waiting = graph("device_arguments");
    let mut document = graph_json(&waiting);
    document["nodes"][0]["attributes"]["nosync"] = true.into();
    let running_on = sandbox.write("nosync.sdfg", document.to_string());
    for (graph, vendor, stream, progress) in
        [(waiting, "hip", "ihipStream_t", "done"), (running_on, "cuda", "CUstream_st", "running")]
    {
        sandbox.on("build", graph, &["--gpu", vendor, "--emulate", "-o", vendor]).env("CXXFLAGS", "-O0").succeeds();
        let caller = caller(&sandbox, "caller", vendor, "device_arguments", &format!("-DFP_STREAM={stream}"));
        let said = sandbox.command(caller).env("FLOWPROBE_EMULATE_QUERY", "busy").succeeds().stdout;
        assert!(
            said.starts_with(&format!("{progress}, 9, 700: map `blend_map` in state `main`: the kernel failed")),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs nvcc and hipcc"]
fn without_a_gpu_run_mentions_the_emulator() {
    for (vendor, architecture) in [("cuda", "sm_90"), ("hip", "gfx90a")] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.on(
            "run",
            graph("map_1d_axpy"),
            &["-D", "N=4", "-D", "a=1", "--gpu", vendor, "--arch", architecture],
        );
        run.env("CUDA_VISIBLE_DEVICES", "-1")
            .env("HIP_VISIBLE_DEVICES", "-1")
            .fails_saying(&["needs a GPU", "--emulate"]);
    }
}

#[test]
#[ignore = "needs Python with DaCe, and nvcc"]
fn the_hardware_check_works_from_its_archive() {
    let sandbox = Sandbox::new();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/gpu/check.py");
    let mut pack = sandbox.command("python3");
    pack.arg(script).args(["--flowprobe", crate::support::BINARY, "--pack", "check.tar.gz"]);
    pack.args(["copy_fortran_order", "atomic_types"].map(|case| fixture(&format!("gpu/{case}")))).succeeds();
    sandbox.command("tar").args(["xf", "check.tar.gz"]).succeeds();
    let mut run = sandbox.command("python3");
    run.args(["-S", "flowprobe-gpu-check/benches/gpu/check.py", "--emulate", "--arch", "sm_90"]).env("CXXFLAGS", "-O0");
    let said = run.env("FLOWPROBE_CACHE", sandbox.path("cache")).succeeds().stdout;
    for part in ["EMULATED", "15 passed, 0 failed", "graph: ok", "Roofline (emulator)", "wait after each", "built"] {
        assert!(said.contains(part), "{said}");
    }
}
