//! Several graphs in one host: their headers and modules go together, and each state reaches its own library.

use flowprobe::ir::{Lifetime, Storage};
use flowprobe::{GraphBuilder, Type};

use crate::support::made::save;
use crate::support::{Finish, Sandbox};

/// Copies `x` to `y` through `count` transients, and adds `count`. Those of a GPU graph are on the device and make the
/// layout of its state, and those of a CPU graph make the size of its workspace.
fn relay(name: &str, count: usize, on_gpu: bool) -> GraphBuilder {
    let mut graph = GraphBuilder::new(name);
    graph.array("x", Type::Float64, "N");
    graph.array("y", Type::Float64, "N");
    graph.support().global = format!("FP_EXPORT double offset() {{ return {count}; }}");
    let stops: Vec<String> = (0..count).map(|index| format!("stop{index}")).collect();
    for stop in &stops {
        let data = graph.transient(stop, Type::Float64, "N");
        (data.storage, data.lifetime) =
            if on_gpu { (Storage::GpuGlobal, Lifetime::Persistent) } else { (Storage::Heap, Lifetime::External) };
    }
    let route: Vec<&str> = ["x"].into_iter().chain(stops.iter().map(String::as_str)).chain(["y"]).collect();
    graph.state("relay", |state| route.windows(2).for_each(|leg| _ = state.copy(leg[0], leg[1])));
    graph
        .state("add", |state| _ = state.cpp_tasklet("add", "b = a + offset();").input("a", "y[0]").output("b", "y[0]"));
    graph
}

/// Builds each graph, a name with its number of transients and its flags, and returns the flags that use them all.
fn build(sandbox: &Sandbox, graphs: &[(&str, usize, &[&str])]) -> Vec<String> {
    let mut uses = Vec::new();
    for (name, count, flags) in graphs {
        let graph = save(sandbox, relay(name, *count, flags.contains(&"--emulate")));
        sandbox.on("build", graph, flags).args(["-o", name]).env("CXXFLAGS", "-O0 -fno-inline").succeeds();
        uses.extend(["-I", "-L", "-l", "-Wl,-rpath,$ORIGIN/"].map(|flag| format!("{flag}{name}")));
    }
    uses
}

#[test]
fn gpu_cpu_and_measured_graphs_share_a_file_in_c_and_cpp() {
    let sandbox = Sandbox::new();
    let uses = build(
        &sandbox,
        &[
            ("cuda_one", 1, &["--emulate", "-i", "timer"]),
            ("cuda_two", 2, &["--emulate"]),
            ("hip_three", 3, &["--emulate", "--gpu", "hip", "-i", "timer"]),
            ("cpu_four", 4, &["-i", "data"]),
            ("cpu_five", 5, &["-i", "data"]),
        ],
    );
    sandbox.write("host.c", include_str!("together/host.c"));
    for (compiler, language) in [("cc", ["-xc", "-std=c99"]), ("c++", ["-xc++", "-std=c++11"])] {
        let strict = ["-pedantic", "-Wall", "-Wextra", "-Werror", "host.c", "-o", "host"];
        sandbox.command(compiler).args(language).args(strict).args(&uses).succeeds();
        assert_eq!(sandbox.command(sandbox.path("host")).succeeds().stdout, "11 12 13 14 15 ");
    }
}

#[test]
fn a_name_without_a_graph_means_the_one_whose_header_is_included() {
    let sandbox = Sandbox::new();
    let uses = build(&sandbox, &[("first", 1, &[]), ("second", 3, &[])]);
    let compile = |includes: &str| {
        let main = "int main(void) { return __dace_get_external_memory_size_CPU_Heap(__dace_init_second(8), 8) / 64; }";
        let mut command = sandbox.command("cc");
        command.arg(sandbox.write("host.c", format!("{includes}\n#include \"second.h\"\n{main}\n")));
        command.args(["-o", "host", "-Wl,--no-as-needed"]).args(&uses);
        command
    };
    compile("").succeeds();
    sandbox.command(sandbox.path("host")).exits_with(3);
    compile("#include \"first.h\"").fails_saying(&["needs_the_name_of_a_graph"]);
}

#[test]
#[ignore = "needs gfortran"]
fn two_fortran_modules_each_reach_their_own_workspace() {
    let sandbox = Sandbox::new();
    let uses = build(&sandbox, &[("first", 1, &[]), ("second", 3, &[])]);
    for name in ["first", "second"] {
        sandbox.on("codegen", format!("{name}.sdfg"), &["-o", "modules", "--fortran"]).succeeds();
    }
    sandbox.write(
        "main.f90",
        "use first_sdfg
        use second_sdfg
        print '(2i4)', first_workspace_size_CPU_Heap(first_init(8), 8), second_workspace_size_CPU_Heap(second_init(8), 8)
        end\n",
    );
    let sources = ["modules/first.f90", "modules/second.f90", "main.f90", "-o", "host"];
    sandbox.command("gfortran").args(sources).args(uses).succeeds();
    assert_eq!(sandbox.command(sandbox.path("host")).succeeds().stdout, "  64 192\n");
}
