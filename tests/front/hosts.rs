//! The C and Fortran hosts of `examples/hosts`, built as their comments say.

use std::path::{Path, PathBuf};

use crate::support::{BINARY, Finish, Sandbox, graph_json};

/// What both hosts print: each row after one step of diffusion with a weight of a quarter.
const SMOOTHED: &str = "2.0 4.0 2.0\n1.0 0.0 3.0\n";

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/hosts").join(name)
}

#[test]
fn the_header_is_enough_for_a_c_host() {
    let sandbox = Sandbox::new();
    sandbox.on("build", example("smooth.sdfg"), &["-o", "smooth"]).succeeds();
    let strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"];
    let library = ["-Ismooth", "-Lsmooth", "-lsmooth", "-Wl,-rpath,$ORIGIN/smooth", "-o", "host"];
    sandbox.command("cc").args(strict).arg(example("c/main.c")).args(library).succeeds();
    assert_eq!(sandbox.command(sandbox.path("host")).succeeds().stdout, SMOOTHED);
}

#[test]
#[ignore = "needs gfortran and CMake"]
fn cmake_builds_the_fortran_host() {
    let sandbox = Sandbox::new();
    let settings = ["-B", "build", &format!("-DFLOWPROBE={BINARY}"), "-DCMAKE_Fortran_FLAGS=-std=f2008 -Wall -Werror"];
    sandbox.command("cmake").arg("-S").arg(example("fortran")).args(settings).succeeds();
    sandbox.command("cmake").args(["--build", "build"]).succeeds();
    assert_eq!(sandbox.command(sandbox.path("build/host")).succeeds().stdout, SMOOTHED);
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_sets_a_workspace_passes_a_complex_number_and_reads_an_error() {
    let sandbox = Sandbox::new();
    let mut graph = graph_json(example("smooth.sdfg"));
    let data = &mut graph["attributes"]["_arrays"];
    for name in ["field", "result", "weight"] {
        data[name]["attributes"]["dtype"] = "complex128".into();
    }
    data["result"]["attributes"]["transient"] = true.into();
    data["result"]["attributes"]["lifetime"] = "External".into();
    data["result"]["attributes"]["storage"] = "CPU_Heap".into();
    graph["attributes"]["init_code"] =
        serde_json::json!({"frame": {"language": "CPP", "string_data": "if (M < 0) throw 0;"}});
    sandbox.write("graph.sdfg", graph.to_string());
    sandbox.write(
        "main.f90",
        "use, intrinsic :: iso_c_binding
        use smooth_sdfg
        complex(c_double_complex), target :: field(3) = [1, 0, 1], space(64) = 0
        type(c_ptr) :: state
        state = smooth_init(-1, 3)
        print '(l1, 1x, a)', c_associated(state), smooth_last_error()
        state = smooth_init(1, 3)
        print '(l1)', smooth_workspace_size_CPU_Heap(state, 1, 3) >= 48
        call smooth_set_workspace_CPU_Heap(state, c_loc(space), 1, 3)
        call smooth_run(state, field, 1, 3, (1d0, 2d0))
        print '(2f4.1, 2i2)', sum(space), len(smooth_last_error()), smooth_exit(state)
        end\n",
    );
    sandbox.on("codegen", "graph.sdfg", &["-o", ".", "--fortran"]).succeeds();
    sandbox.command("sh").arg("build.sh").succeeds();
    let sources = ["-std=f2003", "smooth.f90", "main.f90", "-L.", "-lsmooth", "-Wl,-rpath,$ORIGIN", "-o", "host"];
    sandbox.command("gfortran").args(sources).succeeds();
    let printed = sandbox.command(sandbox.path("host")).succeeds().stdout;
    assert_eq!(printed, "F an exception was thrown\nT\n 2.0 4.0 0 0\n");
}
