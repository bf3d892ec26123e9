//! Each transient is declared far enough out for every value that it has to keep.

use flowprobe::ir::Lifetime;
use flowprobe::{GraphBuilder, Type};
use serde_json::Value;

use crate::support::made::{save, values};
use crate::support::{Finish, Sandbox, graph_json, vector};

fn graph() -> GraphBuilder {
    let mut graph = GraphBuilder::new("placed");
    graph.array("out", Type::Int64, "4");
    graph
}

#[track_caller]
fn check(graph: GraphBuilder, expected: [i64; 4]) {
    check_edited(graph, |_| {}, expected);
}

/// `edit` changes the JSON of the states, for what the builder does not write.
#[track_caller]
fn check_edited(graph: GraphBuilder, edit: impl FnOnce(&mut Value), expected: [i64; 4]) {
    let sandbox = Sandbox::new();
    let mut json = graph_json(save(&sandbox, graph));
    edit(&mut json["nodes"]);
    let mut run =
        sandbox.run_command(sandbox.write("edited.sdfg", json.to_string()), [("out", vector(&[0_i64; 4]))], &[]);
    // glibc then overwrites what is freed.
    run.env("MALLOC_PERTURB_", "165").succeeds();
    assert_eq!(values::<i64>(&sandbox.outputs(), "out"), expected);
}

#[test]
fn one_that_only_a_condition_reads_lasts_until_then() {
    let mut graph = graph();
    graph.scalar("flag", Type::Int64).transient = true;
    graph.state("set", |state| _ = state.tasklet("set", "y = 3").output("y", "flag"));
    graph.conditional("test", |branches| {
        branches.when("flag > 2", |then| {
            _ = then.state("mark", |state| _ = state.tasklet("mark", "y = 1").output("y", "out[0]"))
        });
    });
    check(graph, [1, 0, 0, 0]);
}

#[test]
fn one_whose_size_is_in_a_scalar_waits_for_that() {
    let mut graph = graph();
    graph.scalar("n", Type::Int64).transient = true;
    graph.transient("t", Type::Int64, "n");
    graph.state("size", |state| _ = state.tasklet("size", "y = 3000000").output("y", "n"));
    graph.state("fill", |state| _ = state.mapped_tasklet("fill", "i=0:3000000", &[], "y = i", &[("y", "t[i]")]));
    graph.state("take", |state| _ = state.copy("t[2999996:3000000]", "out[0:4]"));
    check(graph, [2_999_996, 2_999_997, 2_999_998, 2_999_999]);
}

#[test]
fn one_that_a_reference_is_set_to_outlives_its_state() {
    let mut graph = graph();
    ["t", "other"].into_iter().for_each(|name| _ = graph.transient(name, Type::Int64, "1000"));
    graph.reference("r", Type::Int64, "1000");
    graph.state("fill", |state| {
        state.set_reference("r", "t[0:1000]");
    });
    graph.state("reuse", |state| {
        state.mapped_tasklet("reuse", "i=0:1000", &[], "y = -1", &[("y", "other[i]")]);
        state.copy("other[0:1]", "out[3:4]");
    });
    graph.state("take", |state| _ = state.copy("r[500:503]", "out[0:3]"));
    let clear = |states: &mut Value| {
        let nodes = states[0]["nodes"].as_array_mut().unwrap().iter_mut();
        nodes
            .filter(|node| node["attributes"]["data"] == "t")
            .for_each(|node| node["attributes"]["setzero"] = true.into());
    };
    check_edited(graph, clear, [0, 0, 0, -1]);
}

#[test]
fn a_view_stays_set_in_a_state_that_does_not_say_what_it_views() {
    let mut graph = graph();
    graph.view("v", Type::Int64, "2", "out[2:4]");
    graph.state("first", |state| _ = state.tasklet("put", "y = 7").output("y", "v[0]"));
    graph.state("second", |state| _ = state.tasklet("put", "y = 8").output("y", "v[1]"));
    let unbind = |states: &mut Value| {
        let is_binding = |edge: &Value| edge["src_connector"] == "views" || edge["dst_connector"] == "views";
        states[1]["edges"].as_array_mut().unwrap().retain(|edge| !is_binding(edge));
        states[1]["nodes"].as_array_mut().unwrap().retain(|node| node["attributes"]["data"] != "out");
    };
    check_edited(graph, unbind, [0, 0, 7, 8]);
}

#[test]
fn one_that_is_written_only_sometimes_keeps_its_value_through_a_loop() {
    let mut graph = graph();
    graph.scalar("last", Type::Int64).transient = true;
    graph.for_range("steps", "i=0:4", |body| {
        body.state("step", |state| {
            state.tasklet("sometimes", "if i % 2 == 0:\n    y = i + 5").output("y", "last").dynamic();
            state.tasklet("take", "y = x").input("x", "last").output("y", "out[i]");
        });
    });
    check(graph, [5, 5, 7, 7]);
}

#[test]
fn one_that_two_states_each_write_a_part_of_keeps_both() {
    let mut graph = graph();
    graph.transient("t", Type::Int64, "4");
    graph.state("first", |state| _ = state.mapped_tasklet("first", "i=0:2", &[], "y = 1", &[("y", "t[i]")]));
    graph.state("second", |state| {
        state.mapped_tasklet("second", "i=2:4", &[], "y = 2", &[("y", "t[i]")]);
        state.mapped_tasklet("take", "i=0:4", &[("x", "t[i]")], "y = x", &[("y", "out[i]")]);
    });
    check(graph, [1, 1, 2, 2]);
}

#[test]
fn one_with_the_lifetime_of_its_state_is_shared_by_a_maps_iterations() {
    let mut graph = graph();
    graph.transient("t", Type::Int64, "4").lifetime = Lifetime::State;
    graph.state("only", |state| {
        let map = state.map("shift", "i=0:4", |scope| {
            scope.local("t");
            scope.tasklet("put", "y = i + 1").output("y", "t[i]");
            scope.tasklet("get", "y = x").input("x", "t[0]").output("y", "out[i]");
        });
        map.schedule(flowprobe::ir::Schedule::Sequential);
    });
    check(graph, [1, 1, 1, 1]);
}
