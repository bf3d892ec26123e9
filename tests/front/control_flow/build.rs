//! A random program as a graph.

use flowprobe::ir::builder::{BlockBuilder, NodeBuilder, RegionBuilder, ScopeBuilder};

use super::program::{Block, FUEL, Kind, MachineNode, Test};

fn condition(test: Test) -> String {
    format!("hash[0] % {} == {}", test.modulus, test.remainder)
}

fn on_hash(node: &mut NodeBuilder, [input, output]: [&str; 2], marked: bool) {
    mark_node(node.input(input, "hash[0]").output(output, "hash[0]"), marked);
}

fn mark_node(node: &mut NodeBuilder, marked: bool) {
    if marked {
        node.instrument("GPU_TX_MARKERS");
    }
}

fn mark_block(block: &mut BlockBuilder, marked: bool) {
    if marked {
        block.instrument("tx");
    }
}

/// Puts `body` in a parallel map of one iteration, if asked to.
fn perhaps_in_map(state: &mut ScopeBuilder, label: &str, in_map: bool, marked: bool, body: impl Fn(&mut ScopeBuilder)) {
    if in_map { mark_node(state.map(label, "lane=0:1", body), marked) } else { body(state) }
}

/// Without `marks`, nothing is marked.
pub fn blocks(region: &mut RegionBuilder, program: &[Block], marks: bool) {
    program.iter().for_each(|each| block(region, each, marks));
}

fn block(region: &mut RegionBuilder, Block { id, marked, kind }: &Block, marks: bool) {
    let (label, marked) = (&format!("b{id}"), *marked && marks);
    let added = match kind {
        Kind::Stir { counter, in_map } => {
            let counter = counter.map_or("0".to_owned(), |id| format!("i{id}"));
            let code = format!("new = (old * 31 + {id} + 7 * {counter}) % 1000003");
            let stir = |scope: &mut ScopeBuilder| on_hash(scope.tasklet(label, &code), ["old", "new"], marked);
            region.state(label, |state| perhaps_in_map(state, label, *in_map, marked, stir))
        }
        Kind::Throw(Test { modulus, remainder }) => {
            let code = format!("if (old % {modulus} == {remainder}) throw std::runtime_error(\"no\");\nkept = old;");
            region.state(label, |state| on_hash(state.cpp_tasklet(label, &code), ["old", "kept"], marked))
        }
        Kind::Region(body) => region.region(label, |inner| blocks(inner, body, marks)),
        Kind::Loop { count, inverted, body } => {
            let repeat = region.for_range(label, &format!("i{id}=0:{count}"), |inner| blocks(inner, body, marks));
            inverted.iter().fold(repeat, |repeat, update_first| repeat.inverted(*update_first))
        }
        Kind::Conditional(branches) => conditional(region, label, branches, marks),
        Kind::Machine(nodes) => region.region(label, |inner| machine(inner, *id, nodes, marks)),
        Kind::Nested { in_map, body } => {
            let call = |scope: &mut ScopeBuilder| {
                let node = scope.nested(label, |graph| {
                    blocks(graph, body, marks);
                    if marked {
                        graph.instrument("tx");
                    }
                });
                on_hash(node, ["hash", "hash"], marked);
            };
            region.state(label, |state| perhaps_in_map(state, label, *in_map, marked, call))
        }
        Kind::Break => region.break_loop(),
        Kind::Continue => region.continue_loop(),
        Kind::Return => region.return_early(),
    };
    mark_block(added, marked);
}

fn conditional<'r>(
    region: &'r mut RegionBuilder,
    label: &str,
    branches: &[(Option<Test>, Block)],
    marks: bool,
) -> &'r mut BlockBuilder {
    region.conditional(label, |choice| {
        for (test, branch) in branches {
            let Kind::Region(body) = &branch.kind else { unreachable!("a branch is a region") };
            let body = |inner: &mut RegionBuilder| blocks(inner, body, marks);
            let added = match test {
                Some(test) => choice.when(&condition(*test), body),
                None => choice.otherwise(body),
            };
            mark_block(added, branch.marked && marks);
        }
    })
}

fn machine(region: &mut RegionBuilder, id: i64, nodes: &[MachineNode], marks: bool) {
    let (fuel, label) = (format!("used{id}"), |position: usize| format!("b{}", nodes[position].0.id));
    region.state("start", |_| {});
    region.edge("start", &label(0)).assign(&fuel, "0");
    for (position, (node, edges)) in nodes.iter().enumerate() {
        block(region, node, marks);
        for (test, target) in edges {
            let edge = region.edge(&label(position), &label(*target));
            match test.map(condition) {
                Some(test) if *target <= position => {
                    edge.when(&format!("{test} and {fuel} < {FUEL}")).assign(&fuel, &format!("{fuel} + 1"))
                }
                Some(test) => edge.when(&test),
                None => edge,
            };
        }
    }
}
