//! What a user reads when a file, or the description given to the builder, is wrong.

use flowprobe_ir::builder::ScopeBuilder;
use flowprobe_ir::{Diagnostics, GraphBuilder, Schedule, Type, check};
use serde_json::{Value, json};

use crate::{load, saved};

/// In the state, node 0 is the map, 1 its exit, 2 the tasklet, 3 `x` and 4 `y`.
fn axpy() -> GraphBuilder {
    let mut graph = GraphBuilder::new("axpy");
    graph.array("x", Type::Float64, "N");
    graph.array("y", Type::Float64, "N");
    graph.for_range("time", "t=0:4", |body| {
        body.state("step", |state| {
            state.mapped_tasklet("scale", "i=0:N", &[("a", "x[i]")], "b = 2 * a", &[("b", "y[i]")]);
        });
    });
    graph
}

/// The message for the file of [`axpy`] with the members at some JSON pointers changed.
fn damaged(changes: &[(&str, Value)]) -> String {
    let mut file = saved(axpy());
    for (pointer, value) in changes {
        let pointer = pointer.replace("STATE", "/nodes/0/nodes/0");
        let (parent, member) = pointer.rsplit_once('/').unwrap();
        file.pointer_mut(parent).unwrap()[member] = value.clone();
    }
    load(&file).map_err(Diagnostics::from).and_then(|sdfg| check(sdfg, None)).unwrap_err().to_string()
}

#[test]
fn a_damaged_file_names_the_element() {
    let two_indices = json!({ "type": "Indices", "indices": ["$i", "0"] });
    let messages = [
        ("/attributes/_arrays/x/attributes/dtype", json!("float128")),
        ("/attributes/_arrays/x/attributes/strides", json!(["1", "1"])),
        ("/attributes/_arrays/x/attributes/storage", json!("FPGA_Local")),
        ("/nodes/0/attributes/loop_condition", json!("t <")),
        ("/nodes/0/type", json!("BreakBlock")),
        ("STATE/nodes/0/attributes/params", json!(["i", "j"])),
        ("STATE/nodes/0/attributes/range/ranges/0/step", json!("0")),
        ("STATE/nodes/0/attributes/schedule", json!("SVE_Map")),
        ("STATE/nodes/1/scope_entry", json!("2")),
        ("STATE/nodes/2/type", json!("RTLTasklet")),
        ("STATE/nodes/2/attributes/code/string_data", json!("b = [a for _ in x]")),
        ("STATE/edges/0/dst_connector", json!("IN_other")),
        ("STATE/edges/0/src", json!("4")),
        ("STATE/edges/1/dst", json!("9")),
        ("STATE/edges/1/attributes/data/attributes/subset", two_indices),
        ("STATE/edges/3/attributes/data/attributes/wcr", json!("lambda a: a")),
    ];
    let messages =
        messages.map(|change| format!("{} = {}\n{}", change.0, change.1, damaged(std::slice::from_ref(&change))));
    insta::assert_snapshot!(messages.join("\n\n"));
}

#[test]
fn independent_problems_are_reported_together() {
    insta::assert_snapshot!(damaged(&[
        ("/attributes/_arrays/y/attributes/lifetime", json!("Forever")),
        ("STATE/nodes/3/attributes/data", json!("missing")),
        ("STATE/edges/2/attributes/data/attributes/data", json!("z")),
    ]));
}

#[test]
fn a_wrong_description_names_the_element() {
    let in_graph: [fn(&mut GraphBuilder); 10] = [
        |graph| _ = graph.array("x", Type::Int8, "4"),
        |graph| _ = graph.array("z", Type::Int8, "4 +"),
        |graph| _ = graph.scalar("two words", Type::Int8),
        |graph| _ = graph.symbol("x", Type::Int8),
        |graph| _ = graph.state("time", |_| {}),
        |graph| _ = graph.edge("time", "nowhere"),
        |graph| _ = graph.state("once", |_| {}).inverted(true),
        |graph| _ = graph.for_range("open", "i=0:", |_| {}),
        |graph| _ = graph.continue_loop(),
        |graph| {
            graph.return_early();
            graph.state("late", |_| {});
        },
    ];
    let in_state: [fn(&mut ScopeBuilder); 9] = [
        |state| _ = state.tasklet("work", "b = = 1"),
        |state| _ = state.tasklet("work", "b = 1").output("b", "y[0"),
        |state| _ = state.tasklet("work", "b = 1").output("b", "y[0, 1]"),
        |state| _ = state.tasklet("work", "b = 1").resolve("lambda a, b: a"),
        |state| _ = state.tasklet("work", "b = 1").schedule(Schedule::Sequential),
        |state| _ = state.tasklet("work", "b = a").input("a", "endless[0]"),
        |state| _ = state.map("each", "0:N", |_| {}),
        |state| _ = state.map("each", "i=0:N", |each| _ = each.copy("x[i]", "y[i]")),
        |state| _ = state.map("each", "i=0:N", |each| _ = each.local("x")),
    ];
    let message = |describe: &dyn Fn(&mut GraphBuilder)| {
        let mut graph = axpy();
        graph.view("endless", Type::Float64, "N", "endless");
        describe(&mut graph);
        graph.build().unwrap_err().to_string()
    };
    let in_state = in_state.map(|describe| message(&|graph| _ = graph.state("last", describe)));
    insta::assert_snapshot!([&in_graph.map(|describe| message(&describe))[..], &in_state].concat().join("\n\n"));
}
