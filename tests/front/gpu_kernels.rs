//! What kernels look like: their threads, their indices and their limits.

use flowprobe::ir::{Schedule, Storage};
use flowprobe::{GraphBuilder, Type};

use crate::gpu::{check, emulate, graph, source, starting};
use crate::support::{Finish, Sandbox, vector};

#[test]
fn a_thread_runs_one_iteration_and_a_large_range_takes_several_launches() {
    let code = source(&graph("map_2d_stencil"), &[]);
    let kernel = code.split("\n\n").find(|part| part.contains("__global__")).unwrap();
    assert!(!kernel.contains("for (") && !kernel.contains("int64_t"), "{kernel}");
    assert!(code.contains("kernel_laplace_43<int32_t>, kernel_laplace_43<int64_t>"), "{code}");
    assert!(!source(&graph("map_2d_stencil"), &["-O0"]).contains("fp_index"));

    let launches = |most| starting(&check("map_1d_axpy", &[], &[("FLOWPROBE_EMULATE_MAX_GRID", most)]), "launch").len();
    assert_eq!([launches(""), launches("3"), launches("1")], [1, 2, 4]);
}

#[test]
fn offsets_past_31_bits_take_the_wide_version() {
    let sandbox = Sandbox::new();
    check("far_apart", &[], &[]);
    // The case does tell the two apart.
    let mut forced = emulate(&sandbox, "far_apart", &graph("far_apart"), &[]);
    forced.env("CXXFLAGS", "-O0 -DFP_GPU_SMALL_INDEX=1e30").fails_saying(&["went outside device memory"]);
}

#[test]
fn large_values_and_far_ranges_stay_exact() {
    let mut builder = GraphBuilder::new("far");
    builder.symbol("F", Type::Int64).array("y", Type::Float64, "3").storage = Storage::GpuGlobal;
    builder.state("only", |state| {
        let fill = state.mapped_tasklet("fill", "i=F:F+3", &[], "b = i * 1000003 + 1", &[("b", "y[i - F]")]);
        fill.schedule(Schedule::GpuDevice);
    });
    let sandbox = Sandbox::new();
    let path = sandbox.write("far.sdfg", flowprobe::ir::write(&builder.build().unwrap()));
    for first in [7_i64, 1 << 30, (1 << 31) - 2, -(1 << 31) - 1] {
        let mut run =
            sandbox.run_command(&path, [("y", vector(&[0.0; 3]))], &["--emulate", "-D", &format!("F={first}")]);
        run.env("CXXFLAGS", "-O0 -fsanitize=signed-integer-overflow -fno-sanitize-recover=all").succeeds();
        let expected = [0, 1, 2].map(|at| ((first + at) * 1_000_003 + 1) as f64);
        assert_eq!(sandbox.outputs()["y"], vector(&expected), "from {first}");
    }
}

#[test]
fn launch_bounds_and_register_limits_are_honoured_and_written_back() {
    let sandbox = Sandbox::new();
    let read = flowprobe::Graph::load(graph("kernel_limits")).unwrap();
    let written = sandbox.write("written.sdfg", flowprobe::ir::write(read.checked().sdfg()));
    for code in [graph("kernel_limits"), written].map(|path| source(&path, &[])) {
        let heads = code.split("__global__ void ").skip(1).map(|rest| rest.split("kernel_").next().unwrap().trim());
        let limited = "FP_GPU_REGISTERS(32, fp::gpu::block_threads)";
        assert_eq!(Vec::from_iter(heads), ["__launch_bounds__(64)", "__launch_bounds__(512, 2)", "", limited]);
    }
    assert!(starting(&check("kernel_limits", &[], &[]), "launch")[0].contains("block=64x1x1"));
}

#[test]
fn a_persistent_kernel_is_one_launch() {
    for case in ["persistent_solver", "persistent_blocks", "persistent_fused"] {
        assert_eq!(starting(&check(case, &[], &[]), "launch").len(), 1, "{case}");
    }
}

#[test]
fn a_reduction_for_wider_warps_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.on("check", graph("wide_warps"), &[]).fails_saying(&[
        "warps of 64 threads",
        "node \"Reduce\"",
        "unexpanded",
    ]);
    let mut narrow = emulate(&sandbox, "wide_warps", &graph("wide_warps"), &["--gpu", "hip"]);
    narrow.env("FLOWPROBE_EMULATE_WARP", "32").fails_saying(&["warps of 64 threads, but the device's have 32"]);
}

#[test]
fn a_copy_of_device_memory_that_was_never_written_leaves_the_host_s_values() {
    for (is_written, expected) in [(false, [1.0, 2.0]), (true, [5.0, 5.0])] {
        let mut builder = GraphBuilder::new("fetch");
        builder.array("y", Type::Float64, "2");
        let data = builder.array("t", Type::Float64, "2");
        (data.transient, data.storage) = (true, Storage::GpuGlobal);
        builder.state("first", |state| {
            if is_written {
                state.mapped_tasklet("fill", "i=0:2", &[], "b = 5", &[("b", "t[i]")]).schedule(Schedule::GpuDevice);
            }
        });
        builder.state("second", |state| _ = state.copy("t[0:2]", "y[0:2]"));
        let sandbox = Sandbox::new();
        let path = sandbox.write("fetch.sdfg", flowprobe::ir::write(&builder.build().unwrap()));
        sandbox.run_command(path, [("y", vector(&[1.0, 2.0]))], &["--emulate"]).env("CXXFLAGS", "-O0").succeeds();
        assert_eq!(sandbox.outputs()["y"], vector(&expected));
    }
}

#[test]
fn what_a_block_s_threads_write_is_there_for_a_tasklet_of_the_block() {
    let mut builder = GraphBuilder::new("handed");
    builder.array("y", Type::Float64, "2").storage = Storage::GpuGlobal;
    let data = builder.array("t", Type::Float64, "4");
    (data.transient, data.storage) = (true, Storage::Register);
    builder.state("only", |state| {
        let grid = state.map("grid", "b=0:1", |block| {
            block.local("t");
            block.mapped_tasklet("fill", "i=0:4", &[], "v = i", &[("v", "t[i]")]).schedule(Schedule::GpuThreadBlock);
            block.tasklet("use", "p = v\nq = v + 1").input("v", "t[3]").output("p", "y[0]").output("q", "y[1]");
        });
        grid.schedule(Schedule::GpuDevice);
    });
    let sandbox = Sandbox::new();
    let path = sandbox.write("handed.sdfg", flowprobe::ir::write(&builder.build().unwrap()));
    sandbox.run_command(path, [("y", vector(&[0.0; 2]))], &["--emulate"]).env("CXXFLAGS", "-O0").succeeds();
    assert_eq!(sandbox.outputs()["y"], vector(&[3.0, 4.0]));
}
