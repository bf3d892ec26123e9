//! Graphs that communicate, under Open MPI. NumPy computed every rank's results.

use std::path::Path;

use serde_json::json;

use crate::library::with_changed_node;
use crate::support::{BINARY, Finish, Sandbox, assert_close, fixture, graph_json, read_npz};

/// Runs `graph` with the per-rank files in `data`, and compares every rank's arrays.
fn check(graph: &Path, data: &Path, ranks: usize, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut run = sandbox.mpirun(ranks);
    run.args([BINARY, "run"]).arg(graph).arg("--args").arg(data.join("args.{rank}.npz"));
    run.args(["--output", "out.{rank}.npz"]).args(flags).succeeds();
    for rank in 0..ranks {
        let expected = read_npz(data.join(format!("expected.{rank}.npz")));
        assert_close(&read_npz(sandbox.path(format!("out.{rank}.npz"))), &expected, 1e-10);
    }
    sandbox
}

fn check_case(case: &str, ranks: usize, flags: &[&str]) -> Sandbox {
    let folder = fixture(&format!("mpi/{case}"));
    check(&folder.join("graph.sdfgz"), &folder.join(ranks.to_string()), ranks, flags)
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn programs_agree_with_numpy_on_two_ranks() {
    for case in ["blocking_ring", "collectives", "halo_exchange", "scatter_matmul"] {
        check_case(case, 2, &[]);
    }
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn the_stencil_and_the_product_agree_on_four_ranks() {
    for case in ["halo_exchange", "scatter_matmul"] {
        check_case(case, 4, &[]);
    }
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn strided_buffers_communicators_and_maps_over_ranks_work() {
    let folder = fixture("library/communication");
    check(&folder.join("graph.sdfgz"), &folder, 2, &[]);
}

#[test]
#[ignore = "needs Open MPI and unshare"]
fn each_call_is_a_region_with_its_bytes() {
    let sandbox = check_case("blocking_ring", 2, &["-i", "timer", "--report", "reports"]);
    let report = sandbox.flowprobe(["report", "reports", "--format", "json"]).succeeds().stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    for routine in ["MPI_Send", "MPI_Recv"] {
        let regions = report["regions"].as_array().unwrap().iter().filter(|region| region["name"] == routine);
        let total = |field: &str| regions.clone().map(|region| region[field].as_f64().unwrap()).sum::<f64>();
        // Each of two ranks passes on 13 doubles in each of three steps.
        assert_eq!((total("count"), total("bytes")), (6.0, 6.0 * 13.0 * 8.0), "{routine}");
    }
}

/// Loads, starts, ends and unloads the library twice, and then uses MPI itself.
const HOST: &str = r#"
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int count, char** arguments) {
  const int owns = count > 1;
  if (owns) MPI_Init(&count, &arguments);
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen("out/libblocking_ring.so", RTLD_NOW);
    void* (*init)(int, int) = dlsym(library, "__dace_init_blocking_ring");
    int (*end)(void*) = dlsym(library, "__dace_exit_blocking_ring");
    void* state = init(1, 1);
    if (!state || end(state) != 0 || dlclose(library) != 0) return 2;
  }
  int ranks = 0, one = 1;
  MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%d ranks\n", ranks);
  if (owns) MPI_Finalize();
}
"#;

#[test]
#[ignore = "needs Open MPI and unshare"]
fn whoever_starts_mpi_ends_it_and_no_sooner_than_the_process() {
    let sandbox = Sandbox::new();
    sandbox.on("build", fixture("mpi/blocking_ring/graph.sdfgz"), &["-o", "out"]).succeeds();
    sandbox.command("mpicc").arg(sandbox.write("host.c", HOST)).args(["-o", "host", "-ldl"]).succeeds();
    // The launcher fails if MPI is finalized twice, or never.
    for arguments in [&["owner"][..], &[]] {
        assert_eq!(sandbox.mpirun(2).arg("./host").args(arguments).succeeds().stdout, "2 ranks\n2 ranks\n");
    }
}

#[test]
#[ignore = "needs Debian's Open MPI, whose header only its compiler wrapper finds"]
fn only_graphs_that_need_mpi_look_for_it() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    for tool in ["c++", "as", "ld"] {
        std::os::unix::fs::symlink(Path::new("/usr/bin").join(tool), sandbox.path("bin").join(tool)).unwrap();
    }
    let build = |case: &str| {
        let mut command = sandbox.on("build", fixture(case).join("graph.sdfgz"), &["-o", "out"]);
        command.env("PATH", sandbox.path("bin")).env("FLOWPROBE_CACHE", sandbox.path("cache")).env("CXXFLAGS", "-O0");
        command
    };
    build("mpi/blocking_ring").fails_saying(&["MPI", "libopenmpi-dev"]);
    build("library/elementwise").succeeds();
}

#[test]
fn both_module_names_give_the_same_code() {
    let (sandbox, graph) = (Sandbox::new(), fixture("mpi/halo_exchange/graph.sdfgz"));
    let old = graph_json(&graph).to_string().replace("dace.libraries.comm.", "dace.libraries.mpi.");
    sandbox.on("codegen", graph, &["-o", "new"]).succeeds();
    sandbox.on("codegen", sandbox.write("old.sdfg", old), &["-o", "old"]).succeeds();
    assert!(sandbox.read("old/halo_exchange.cpp").contains("MPI_Isend("));
    assert_eq!(sandbox.read("old/halo_exchange.cpp"), sandbox.read("new/halo_exchange.cpp"));
}

#[test]
fn process_grids_and_unknown_operations_are_refused_by_name() {
    let sandbox = Sandbox::new();
    for (property, value, complaint) in [("grid", "rows", "process grid"), ("op", "MPI_MAXLOC", "\"MPI_MAXLOC\"")] {
        let change = |node: &mut serde_json::Value| node["attributes"][property] = json!(value);
        let graph =
            sandbox.write("graph.sdfg", with_changed_node("library/communication/graph.sdfgz", ".Allreduce", change));
        sandbox.on("codegen", graph, &["-o", "out"]).fails_saying(&[complaint, "library node \"a\""]);
    }
}
