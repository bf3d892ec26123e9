//! The C and Fortran hosts of `examples/hosts`, built as their comments say.

use std::path::{Path, PathBuf};

use crate::support::measuring::{region, summary};
use crate::support::{BINARY, Finish, Sandbox, fixture, graph_json};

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
#[ignore = "needs gfortran, CMake, Open MPI and unshare"]
fn the_model_shows_its_own_regions_around_its_graphs_on_two_ranks() {
    let sandbox = Sandbox::new();
    let run = |measure: &str| {
        let settings = ["-B", "build", &format!("-DFLOWPROBE={BINARY}"), &format!("-DMEASURE={measure}")];
        let strict = "-DCMAKE_Fortran_FLAGS=-std=f2008 -Wall -Werror";
        sandbox.without_network("cmake").arg("-S").arg(example("model")).args(settings).arg(strict).succeeds();
        sandbox.command("cmake").args(["--build", "build"]).succeeds();
        sandbox.mpirun(2).arg("build/model").succeeds().stdout
    };
    // Diffusion keeps the heat of the two rings of 256 columns, one of whose rows starts at 1.
    assert_eq!(run(""), "heat 512.000\n");
    assert!(!sandbox.path("flowprobe-reports").exists());
    assert_eq!(run("auto"), "heat 512.000\nsdfg_diffuse ran 40 times\n");

    let report = summary(&sandbox, "flowprobe-reports");
    assert_eq!(report["processes"]["ranks"], 2);
    let expected = [
        ("time loop", 2),
        ("time loop/halo", 80),
        ("time loop/dynamics", 80),
        ("time loop/dynamics/diffuse", 80),
        ("time loop/diagnostics", 8),
        ("time loop/diagnostics/total_heat", 8),
    ];
    assert_eq!(crate::regions::counts(&report, "regions"), expected.map(|(path, count)| (path.into(), count)));
    assert_eq!(region(&report, "auto", "total_heat")["count"], 8);
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_has_the_controls_whether_or_not_anything_is_measured() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.f90",
        "use, intrinsic :: iso_c_binding
        use smooth_sdfg
        real(c_double) :: field(3) = 1, smoothed(3)
        type(smooth_figures), allocatable :: sites(:)
        type(c_ptr) :: state
        state = smooth_init(1, 3)
        call smooth_set_timeline(.true.)
        print '(i0)', smooth_set_report_dir('own  ')
        do i = 1, 6
          call smooth_enable(i /= 5)
          call smooth_run(state, field, smoothed, 1, 3, 0.5d0)
          if (i == 2) call smooth_reset()
        end do
        call smooth_read(sites)
        do i = 1, size(sites)
          print '(3(a, 1x), i0)', sites(i)%provider, sites(i)%kind, sites(i)%name, sites(i)%count
        end do
        print '(3i2)', smooth_save(label='first'), smooth_flush(), smooth_exit(state)
        end\n",
    );
    let printed = |flags: &[&str]| {
        sandbox.on("build", example("smooth.sdfg"), &["-o", ".", "--fortran"]).args(flags).succeeds();
        let sources = ["smooth.f90", "main.f90", "-L.", "-lsmooth", "-Wl,-rpath,$ORIGIN", "-o", "host"];
        sandbox.command("gfortran").args(["-std=f2003", "-Wall", "-Werror"]).args(sources).succeeds();
        sandbox.command(sandbox.path("host")).succeeds().stdout
    };
    assert_eq!(printed(&[]), "0\n 0 0 0\n");
    assert_eq!(printed(&["-i", "timer:sdfg"]), "0\ntimer sdfg sdfg_smooth 3\n 0 0 0\n");
    let saved = summary(&sandbox, "own");
    assert_eq!(region(&saved, "timer", "smooth")["count"], 3);
}

#[test]
#[ignore = "needs CMake"]
fn one_cmake_function_serves_a_c_project_with_products_or_a_gpu() {
    let sandbox = Sandbox::new();
    let graphs = [("kernels", "gpu/axis_sums/graph.sdfgz"), ("products", "library/products/graph.sdfgz")];
    let added = graphs.map(|(target, graph)| {
        format!("flowprobe_add_graph({target} \"{}\" INSTRUMENT timer FLAGS --emulate)\n", fixture(graph).display())
    });
    sandbox.write("flowprobe.cmake", sandbox.flowprobe(["cmake"]).succeeds().stdout);
    sandbox.write("main.c", "#include <axis_sums.h>\n#include <products.h>\nint main(void) { return flowprobe_flush_axis_sums() + flowprobe_flush_products(); }\n");
    let head = "cmake_minimum_required(VERSION 3.18)\nproject(host C)\ninclude(flowprobe.cmake)\n";
    let tail = "add_executable(host main.c)\ntarget_link_libraries(host kernels products)\n";
    sandbox.write("CMakeLists.txt", [head, &added.concat(), tail].concat());
    sandbox.command("cmake").args(["-B", "a build", &format!("-DFLOWPROBE={BINARY}")]).succeeds();
    sandbox.command("cmake").args(["--build", "a build"]).succeeds();
    sandbox.command(sandbox.path("a build/host")).succeeds();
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
