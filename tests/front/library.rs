//! Library nodes on the CPU. `fixtures/library/make.py` shows what each case holds; NumPy computed the results.

use serde_json::{Value, json};

use crate::support::{Finish, Sandbox, assert_close, fixture, graph_json, read_npz};

const TOLERANCE: f64 = 1e-10;
const CASES: [&str; 4] = ["reductions", "elementwise", "products", "factorisations"];

fn check(case: &str) {
    Sandbox::new().check_case(&format!("library/{case}"), &["--blas", "none"], TOLERANCE);
}

fn check_with(case: &str, flags: &[&str], environment: &[(&str, &str)]) {
    let (sandbox, folder) = (Sandbox::new(), fixture(&format!("library/{case}")));
    let mut run = sandbox.run_command(folder.join("graph.sdfgz"), read_npz(folder.join("args.npz")), flags);
    run.envs(environment.iter().copied()).succeeds();
    assert_close(&sandbox.outputs(), &read_npz(folder.join("expected.npz")), TOLERANCE);
}

#[test]
fn reductions_agree_with_numpy() {
    check("reductions");
}

#[test]
fn elementwise_nodes_agree_with_numpy() {
    check("elementwise");
}

#[test]
fn products_agree_with_numpy_without_a_blas() {
    check("products");
}

#[test]
fn nodes_agree_with_numpy_where_loops_may_take_their_place() {
    for case in &CASES[..3] {
        check_with(case, &["--blas", "none", "-O2"], &[("CXXFLAGS", "-O0 -DFP_TEAM_THRESHOLD=0")]);
    }
}

#[test]
fn factorisations_agree_with_numpy_without_a_lapack() {
    check("factorisations");
}

#[test]
#[ignore = "needs OpenBLAS"]
fn products_and_factorisations_agree_through_openblas() {
    for case in &CASES[2..] {
        check_with(case, &["--blas", "openblas"], &[("CXXFLAGS", "-O0 -DFP_BLAS_ALWAYS")]);
    }
}

#[test]
#[ignore = "needs clang and its OpenMP"]
fn every_node_builds_with_clang() {
    for case in CASES {
        check_with(case, &["--blas", "none"], &[("CXX", "clang++"), ("CXXFLAGS", "-O0")]);
    }
}

#[test]
#[ignore = "needs OpenBLAS and LAPACKE"]
fn nodes_that_dace_has_expanded_find_their_libraries() {
    Sandbox::new().check_case("library/expanded", &[], TOLERANCE);
}

/// The graph at `path`, with `change` applied to its first library node of the given class.
pub fn with_changed_node(path: &str, class: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut graph = graph_json(fixture(path));
    let states = graph["nodes"].as_array_mut().unwrap().iter_mut();
    let mut nodes = states.filter_map(|state| state["nodes"].as_array_mut()).flatten();
    change(nodes.find(|node| node["classpath"].as_str().is_some_and(|path| path.ends_with(class))).unwrap());
    graph.to_string()
}

#[test]
fn an_unknown_node_is_refused_with_the_call_that_expands_it() {
    let sandbox = Sandbox::new();
    let graph =
        with_changed_node("library/products/graph.sdfgz", ".MatMul", |node| node["classpath"] = json!("mine.MatMul"));
    let graph = sandbox.write("graph.sdfg", graph);
    sandbox.on("codegen", graph, &["-o", "out"]).fails_saying(&[
        "`mine.MatMul`",
        "expand_library_nodes()",
        "node \"m\"",
    ]);
}

#[test]
fn wrong_properties_are_refused_by_name() {
    let sandbox = Sandbox::new();
    for (case, class, property, value, complaint) in [
        ("reductions", ".Reduce", "axes", json!([3]), "distinct axes below 3"),
        ("reductions", ".Reduce", "axes", json!([0]), "do not fit"),
        ("reductions", ".Norm2", "dim", json!(0), "an axis from 1 to 3"),
        ("elementwise", ".CShift", "shift", json!(null), "`shift` is not set"),
        ("elementwise", ".TensorTranspose", "axes", json!([0, 0, 1]), "distinct axes"),
        ("products", ".MatMul", "alpha", json!([1]), "property `alpha`"),
        ("products", ".Einsum", "einsum_str", json!("...k,kn"), "other than letters"),
        ("products", ".Einsum", "einsum_str", json!("bmk"), "2 inputs"),
        ("products", ".TensorDot", "left_axes", json!([2]), "differ in length"),
    ] {
        let graph = with_changed_node(&format!("library/{case}/graph.sdfgz"), class, |node| {
            node["attributes"][property] = value
        });
        sandbox
            .on("codegen", sandbox.write("graph.sdfg", graph), &["-o", "out"])
            .fails_saying(&[complaint, "library node"]);
    }
}

#[test]
fn every_node_that_is_listed_as_native_is_lowered() {
    let is_lowered = |classpath: String| {
        let mut graph = flowprobe::GraphBuilder::new("bare");
        graph.state("only", |state| _ = state.library("node", &classpath));
        let generated = flowprobe::Graph::new(graph.build().unwrap()).unwrap().generate(&Default::default(), &mut []);
        !generated.is_err_and(|error| error.to_string().contains("is not supported"))
    };
    let in_any_package =
        |class| ["standard", "mpi"].iter().any(|name| is_lowered(format!("dace.libraries.{name}.{class}")));
    let listed = Sandbox::new().flowprobe(["library-nodes"]).succeeds().stdout;
    let refused: Vec<&str> =
        listed.split_whitespace().chain(["Stencil"]).filter(|class| !in_any_package(*class)).collect();
    assert_eq!(refused, ["Stencil"]);
}
