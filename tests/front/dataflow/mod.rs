//! Random dataflow graphs, whose compiled code has to do what a plain interpreter does.
//!
//! Each seed is one program. `FLOWPROBE_TEST_SEEDS=FIRST..END` tries others than the usual ones.

mod batch;
mod build;
mod calls;
mod expr;
mod features;
mod generate;
mod gpu;
mod interpret;
mod models;
mod number;
mod pipelines;
mod program;
mod search;
mod show;
mod shrink;
mod text;
mod toolchain;
mod unit;
mod uses;

use calls::Case;
use number::Number;
use program::{Block, Container, Element, Graph, Layout, Operation, Program, Role};
use toolchain::Toolchain;

/// One program in this many is compiled with the default flags, which takes far longer.
const OPTIMISED_EVERY: u64 = 16;

#[test]
fn random_graphs_do_what_the_interpreter_does() {
    let (optimised, others) = search::seeds(0..480).partition(|seed| seed % OPTIMISED_EVERY == 0);
    search::check(&[(optimised, Toolchain::optimised()), (others, Toolchain::unoptimised())]);
}

/// Checks the programs of `maker`, of which one in fifty has to get each of the `remarks` at `-O2`.
fn check_shapes(maker: fn(u64) -> Program, optimised_every: u64, remarks: &[&str]) {
    let seeds = search::seeds(0..320);
    let dump = |seed| {
        let graph = flowprobe::Graph::new(build::graph("one", &maker(seed)).build().unwrap()).unwrap();
        graph.dump(flowprobe::codegen::Level::O2, &Default::default(), "arena").unwrap()
    };
    let dumps = Vec::from_iter(seeds.clone().take(320).map(dump));
    let counts =
        Vec::from_iter(remarks.iter().map(|own| (own, dumps.iter().filter(|dump| dump.contains(own)).count())));
    println!("of {}: {counts:#?}", dumps.len());
    assert!(counts.iter().all(|(_, count)| *count >= dumps.len() / 50));
    let (optimised, others) = seeds.partition(|seed| seed % optimised_every == 0);
    search::check_made_by(maker, &[(optimised, Toolchain::optimised()), (others, Toolchain::unoptimised())]);
}

#[test]
fn random_pipelines_do_what_the_interpreter_does() {
    let remarks = ["fuse: computes", "fuse: is not", "parallel: is made", "parallel: stays", "has a plain version"];
    check_shapes(pipelines::program, OPTIMISED_EVERY, &remarks);
}

#[test]
fn random_models_do_what_the_interpreter_does() {
    let of_blocks =
        ["columns: is made", "blocks: a temporary", "options: runs", "totals: a sum", "balance: each", "tile: runs"];
    let of_lanes = ["lanes: has neighbouring", "lanes: runs a few", "vectors: tells", "vectors: has no lanes"];
    // What the compiler is told about lanes only matters where it optimises.
    check_shapes(models::program, OPTIMISED_EVERY / 2, &[&of_blocks[..], &of_lanes].concat());
}

#[test]
fn a_wrong_element_is_blamed_on_its_program() {
    let copying = |seed: u64| {
        let array = Container { ty: Number::Signed(16), layout: Layout::dense(vec!['N'.into()]), role: Role::Argument };
        let [from, to] = [0, 1].map(|id| Element::new(id, vec![0.into()]).window());
        let body = vec![Block::State(vec![Operation::Copy { from, to, resolution: None }])];
        Case::new(Program {
            seed,
            size_type: Number::Signed(32),
            calls: 1,
            on_gpu: false,
            graph: Graph { containers: vec![array; 2], body },
        })
    };
    let mut cases = [0, 1, 2].map(copying);
    cases[1].calls[0].arguments[1].after[3] ^= 1;
    let verdicts = batch::check(&cases.each_ref(), batch::LEVELS[0], &Toolchain::unoptimised(), 1);
    assert!(
        matches!(&verdicts[..], [None, Some(found), None] if found.starts_with("wrong: element 3 of a1")),
        "{verdicts:?}"
    );
}

#[test]
#[ignore = "needs clang with libomp and ThreadSanitizer"]
fn random_graphs_have_no_races() {
    search::check(&[(search::seeds(1000..1480).collect(), Toolchain::sanitized())]);
    for maker in [pipelines::program, models::program] {
        search::check_made_by(maker, &[(search::seeds(1000..1160).collect(), Toolchain::sanitized())]);
    }
}

#[test]
fn random_graphs_do_the_same_as_kernels() {
    search::check(&[(search::seeds(0..240).collect(), Toolchain::emulated())]);
}
