//! Input that is large in one direction is either refused by name or handled in time that grows with its size.

use flowprobe_ir::{Data, Dialect, End, Expr, GraphBuilder, NodeId, Sdfg, Type, check, free_symbols, parse_statements};
use serde_json::{Value, json};

use crate::load;

fn graph(arrays: Value, nodes: Vec<Value>, edges: Vec<Value>) -> Value {
    json!({
        "type": "SDFG", "attributes": { "name": "g", "_arrays": arrays },
        "nodes": [{ "type": "SDFGState", "label": "s", "nodes": nodes, "edges": edges }],
    })
}

fn array(class: &str, rank: usize) -> Value {
    json!({ "type": class, "attributes": { "shape": vec![1; rank] } })
}

fn edge(src: usize, dst: usize, data: Option<&str>) -> Value {
    json!({ "src": src, "dst": dst, "attributes": { "data": { "attributes": { "data": data } } } })
}

/// `depth` maps of `rank` parameters around `inner`.
fn in_maps(depth: usize, rank: usize, inner: Value) -> Value {
    let range = json!({ "type": "Range", "ranges": vec![json!({ "start": 0, "end": 1 }); rank] });
    let entry = json!({ "type": "MapEntry", "attributes": { "params": vec!["i"; rank], "range": range } });
    let exits = (0..depth).rev().map(|entry| json!({ "type": "MapExit", "scope_entry": entry }));
    let nodes = vec![entry; depth].into_iter().chain([inner]).chain(exits).collect();
    graph(json!({}), nodes, (0..2 * depth).map(|node| edge(node, node + 1, None)).collect())
}

fn idle() -> Value {
    json!({ "type": "Tasklet" })
}

#[test]
fn containers_and_maps_have_at_most_64_dimensions() {
    let with_rank = |rank| [graph(json!({ "a": array("Array", rank) }), vec![], vec![]), in_maps(1, rank, idle())];
    assert!(with_rank(64).iter().all(|file| load(file).is_ok()));
    for file in with_rank(65) {
        assert_eq!(load(&file).unwrap_err().problem, "65 dimensions are past the limit of 64");
    }
}

#[test]
fn scopes_nest_1000_deep_counting_through_nested_graphs() {
    let problems = |outer, inner| {
        let nested = json!({ "type": "NestedSDFG", "attributes": { "sdfg": in_maps(inner, 1, idle()) } });
        let found = check(load(&in_maps(outer, 1, nested)).unwrap(), None).err();
        Vec::from_iter(found.into_iter().flat_map(|found| found.0).map(|each| each.problem))
    };
    assert!(problems(600, 400).is_empty());
    for (outer, inner) in [(600, 401), (1100, 1)] {
        assert_eq!(problems(outer, inner), ["scopes are nested more than 1000 levels deep"]);
    }
}

#[test]
fn comments_and_line_ends_do_not_count_towards_the_depth_of_code() {
    for first_line in ["# an open ( in a comment\n", "s = '('\n", ""] {
        for line in ["x = 1 + 2\n", "x = 1 + 2\r\n"] {
            let statements = parse_statements(&(first_line.to_owned() + &line.repeat(12_000))).unwrap();
            assert_eq!(statements.iter().filter(|each| each.to_string() == "x = 1 + 2").count(), 12_000);
        }
    }
    let one_expression = format!("x = ( # )\n{}1)", ("-".repeat(19_000) + "\n").repeat(50));
    assert!(parse_statements(&one_expression).unwrap_err().problem.contains("limit of 20000 operators"));
}

#[test]
fn a_name_of_very_many_members_is_not_found() {
    let mut sdfg = Sdfg::default();
    sdfg.data.extend(["a", "b"].map(|name| (name.into(), Data::array(Type::Int8, vec![Expr::Int(1)]))));
    assert!(sdfg.find_data(&format!("a{}", ".a".repeat(100_000))).is_none());
}

#[test]
fn a_view_with_very_many_readers_is_bound_by_its_one_input() {
    let access = |data| json!({ "type": "AccessNode", "attributes": { "data": data } });
    let arrays = json!({ "a": array("Array", 1), "v": array("ArrayView", 1), "b": array("Array", 1) });
    let edges = [vec![edge(0, 1, Some("a"))], vec![edge(1, 2, Some("v")); 30_000]].concat();
    let checked = check(load(&graph(arrays, ["a", "v", "b"].map(access).into(), edges)).unwrap(), None).unwrap();
    let mut bound = None;
    checked.sdfg().body.for_each_state(&mut |state| bound = state.view_edge(NodeId(1)));
    assert_eq!(bound.map(|(edge, end)| (edge.src, end)), Some((NodeId(0), End::Source)));
}

#[test]
fn a_symbol_is_found_among_very_many_locals() {
    let code: String = (0..50_000).map(|local| format!("v{local} = w\n")).collect();
    let mut graph = GraphBuilder::new("g");
    graph.symbol("w", Type::Int32);
    graph.state("only", |state| _ = state.tasklet("long", &code));
    assert_eq!(free_symbols(&graph.build().unwrap(), Dialect::V2), ["w"]);
}
