//! What the writer saves means the same to our reader and to DaCe.

use std::path::{Path, PathBuf};

use flowprobe::codegen::{File, Options, Vendor};
use flowprobe::{Graph, GraphBuilder, Type, ir, providers};

use crate::support::made::{SUM, save};
use crate::support::{Array, Finish, Sandbox, assert_close, fixture, read_npz};

fn graphs_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_graph = |path: &PathBuf| path.extension().is_some_and(|kind| kind == "sdfg" || kind == "sdfgz");
    paths.flat_map(|path| if path.is_dir() { graphs_under(&path) } else { vec![path] }).filter(is_graph).collect()
}

fn code_or_refusal(graph: &Graph) -> Result<Vec<File>, String> {
    let options = Options { vendor: Vendor::Hip, ..Options::default() };
    graph.generate(&options, &mut providers::builtin()).map(|own| own.files).map_err(|why| why.to_string())
}

fn code(graph: &Graph) -> Vec<File> {
    code_or_refusal(graph).unwrap()
}

#[test]
fn saved_graphs_read_back_to_the_same_code() {
    let paths = ["language", "gpu"].map(|folder| graphs_under(&fixture(folder))).concat();
    assert!(paths.len() > 20);
    for path in paths {
        let graph = Graph::load(&path).unwrap();
        let again = Graph::parse(&ir::write(graph.checked().sdfg()), &path, None).unwrap();
        assert_eq!(again.checked().dialect(), graph.checked().dialect(), "{}", path.display());
        let [ours, theirs] = [&again, &graph].map(code_or_refusal);
        assert_eq!(ours, theirs, "{}", path.display());
        // DaCe's expansions into these need a caller that sets them up.
        assert!(ours.is_ok() || ours.is_err_and(|why| why.contains("cuBLAS") || why.contains("cuSOLVER")));
    }
}

/// Uses every kind of block and of operation, and has marks on each kind of element.
fn sampler() -> GraphBuilder {
    let mut graph = GraphBuilder::new("sampler");
    graph.instrument("Timer").instrument("memory").symbol("N", Type::Int64);
    graph.array("a", Type::Float64, "N, N");
    graph.array("sums", Type::Float64, "N");
    graph.transient("product", Type::Float64, "N, N");
    graph.transient("square", Type::Float64, "");
    graph.view("first", Type::Float64, "N", "a[0, :]");
    let rounds = graph.for_range("rounds", "t=5:0:-1", |body| {
        body.conditional("skip", |choice| {
            choice.when("t == 4", |then| _ = then.continue_loop());
            choice.when("t == 2", |then| _ = then.break_loop()).instrument("tx");
        });
        body.state("work", work).instrument("Timer");
    });
    rounds.instrument("Timer");
    graph.state("again", |state| {
        state.cpp_tasklet("halve", "b = a0 / 2;").input("a0", "sums[k // 2]").output("b", "sums[k // 2]");
    });
    let end = graph.return_early().label();
    graph.edge("rounds", "again").assign("k", "0");
    graph.edge("again", &end).when("k == 3");
    graph.state("next", |_| {});
    graph.edge("again", "next").when("k != 3");
    graph.edge("next", "again").assign("k", "k + 1");
    graph
}

fn work(state: &mut ir::builder::ScopeBuilder) {
    state.matmul("multiply", "a", "a", "product").instrument("Timer");
    let squares = state.map("squares", "i=0:N, j=0:N:2", |each| {
        each.local("square");
        each.tasklet("square", "y = x * x").input("x", "product[i, j]").output("y", "square").instrument("tx");
        each.tasklet("add", "y = x / t").input("x", "square").output("y", "sums[i]").resolve(SUM);
    });
    squares.instrument("Timer");
    state.copy("product[:, 1]", "first");
    state.reduce("largest", "product", "sums[0]", "lambda a, b: max(a, b)");
    state.map("rows", "i=1:N", |row| {
        let call = row.nested("shrink", |inner| {
            inner.state("shrink", |state| {
                state.tasklet("shrink", "y = x / 3").input("x", "b[i, i - 1]").output("y", "b[i, i - 1]");
            });
        });
        call.input("b", "a[i, :]").output("b", "a[i, :]");
    });
}

#[test]
fn a_built_graph_and_its_file_give_the_same_code() {
    let sandbox = Sandbox::new();
    let (built, loaded) = (Graph::new(sampler().build().unwrap()), Graph::load(save(&sandbox, sampler())));
    assert_eq!(code(&built.unwrap()), code(&loaded.unwrap()));
}

#[test]
#[ignore = "needs DaCe"]
fn dace_validates_saved_graphs_and_runs_a_built_one() {
    let sandbox = Sandbox::new();
    let built = save(&sandbox, sampler());
    let saved = graphs_under(&fixture("language")).into_iter().map(|path| Graph::load(path).unwrap());
    let saved = saved.filter(|graph| graph.checked().dialect() == ir::Dialect::V2).enumerate();
    let saved =
        saved.map(|(number, graph)| sandbox.write(&format!("{number}.sdfg"), ir::write(graph.checked().sdfg())));
    let matrix: Vec<f64> = (0..16).map(|index| f64::from(index % 7) / 8.0).collect();
    let inputs = [("a", Array::new(&[4, 4], &matrix)), ("sums", Array::new(&[4], &[0.0; 4]))];
    let ours = sandbox.run(&built, inputs, &[]);
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/front/writer_in_dace.py");
    sandbox.command("python").arg(script).args(["in.npz", "dace.npz"]).arg(built).args(saved).succeeds();
    assert_close(&ours, &read_npz(sandbox.path("dace.npz")), 1e-12);
}
