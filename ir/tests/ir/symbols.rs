//! Which symbols a graph takes from its caller. One too many or too few shifts every later C argument.

use flowprobe_ir::Dialect::{V1, V2};
use flowprobe_ir::{Dialect, Expr, GraphBuilder, Type, free_symbols};

/// The symbols of a graph that has the arguments `a[SIZE]` and `grid[ROWS, COLUMNS]`.
fn taken(dialect: Dialect, describe: impl FnOnce(&mut GraphBuilder)) -> String {
    let mut graph = GraphBuilder::new("graph");
    graph.array("a", Type::Int32, "SIZE");
    graph.array("grid", Type::Int32, "ROWS, COLUMNS");
    describe(&mut graph);
    free_symbols(&graph.build().unwrap(), dialect).join(" ")
}

fn store(graph: &mut GraphBuilder, value: &str, memlet: &str) {
    graph.state("store", |state| _ = state.tasklet("store", &format!("out = {value}")).output("out", memlet));
}

#[test]
fn an_argument_needs_its_strides_and_a_transient_its_size_too() {
    assert_eq!(taken(V2, |graph| store(graph, "0", "a[0]")), "");
    assert_eq!(taken(V2, |graph| store(graph, "0", "grid[0, 0]")), "COLUMNS");
    let transients = |graph: &mut GraphBuilder| {
        graph.transient("used", Type::Int32, "M, N");
        graph.transient("unused", Type::Int32, "K");
        store(graph, "0", "used[0, 0]");
    };
    assert_eq!(taken(V2, transients), "M N");
}

#[test]
fn a_tasklet_needs_where_a_memlet_starts_and_a_copy_all_of_it() {
    assert_eq!(taken(V2, |graph| store(graph, "0", "a[FROM:TO]")), "FROM");
    assert_eq!(taken(V2, |graph| _ = graph.state("copy", |state| _ = state.copy("a[FROM:TO]", "a[0:4]"))), "FROM TO");
}

#[test]
fn code_needs_the_declared_symbols_that_it_reads() {
    let code = |graph: &mut GraphBuilder| {
        for name in ["Python", "cpp", "_init", "local", "unused", "global"] {
            graph.symbol(name, Type::Int32);
        }
        graph.constant("FIXED", Type::Int32, Expr::Int(3));
        (graph.support().init, graph.support().global) = ("(void)_init;".into(), "int global;".into());
        graph.state("both", |state| {
            state.tasklet("python", "local = Python + FIXED\nout = local").output("out", "a[FIXED]");
            state.cpp_tasklet("native", "out = cpp + unused_not;").output("out", "a[0]");
        });
    };
    assert_eq!(taken(V2, code), "Python _init cpp", "sorted by code point");
}

#[test]
fn what_the_graph_assigns_before_use_is_not_taken() {
    let assigned = |graph: &mut GraphBuilder| {
        graph.assign("first", "START");
        graph.assign("counted", "counted + 1");
        graph.for_range("loop", "k=first:STOP", |body| {
            body.state("fill", |state| _ = state.mapped_tasklet("fill", "i=k:END", &[], "o = 0", &[("o", "a[i]")]));
        });
    };
    assert_eq!(taken(V2, assigned), "END START STOP counted");
}

#[test]
fn a_nested_graph_passes_on_only_the_mappings_that_it_uses() {
    let call = |graph: &mut GraphBuilder| {
        graph.state("call", |state| {
            let node = state.nested("inner", |inner| store(inner, "0", "b[used]"));
            node.output("b", "a").symbol("used", "P + 1").symbol("spare", "Q");
        });
    };
    assert_eq!(taken(V2, call), "P");
}

#[test]
fn only_dace_2_takes_a_symbol_that_some_branches_assign() {
    let branches = |exhaustive| {
        move |graph: &mut GraphBuilder| {
            graph.conditional("choose", |choice| {
                choice.when("a[0] > 0", |then| then.assign("k", "1"));
                if exhaustive {
                    choice.otherwise(|other| other.assign("k", "2"));
                }
            });
            store(graph, "0", "a[k]");
        }
    };
    assert_eq!([taken(V1, branches(false)), taken(V2, branches(false)), taken(V2, branches(true))], ["", "k", ""]);
}

#[test]
fn only_dace_2_takes_the_strides_of_an_array_in_a_loop_header() {
    let header = |graph: &mut GraphBuilder| _ = graph.while_loop("wait", "grid[1, 1] > 0", |_| {});
    assert_eq!([taken(V1, header), taken(V2, header)], ["", "COLUMNS"]);
}
