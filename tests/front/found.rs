//! The smallest forms of faults that random dataflow graphs have found.

use flowprobe::ir::{Expr, Lifetime, Schedule, Storage};
use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, run, save, values};
use crate::support::{Array, Arrays, Finish, Sandbox, vector};

/// Every array after one call of `graph`, with four threads on every parallel map.
#[track_caller]
fn run_on_threads<const N: usize>(graph: GraphBuilder, inputs: [(&str, Array); N]) -> Arrays {
    let sandbox = Sandbox::new();
    let mut command = sandbox.run_command(save(&sandbox, graph), inputs, &[]);
    command.env("CXXFLAGS", "-O0 -DFP_TEAM_THRESHOLD=0").env("OMP_NUM_THREADS", "4").succeeds();
    sandbox.outputs()
}

#[test]
fn a_resolving_copy_reads_a_repeated_element_before_it_updates_it() {
    let mut graph = GraphBuilder::new("repeated");
    graph.array("a", Type::Int64, "1");
    graph.view("wide", Type::Int64, "N", "a[0]").strides = vec![Expr::Int(0)];
    graph.state("add", |state| _ = state.copy("wide", "a[0]").resolve(SUM));
    let out = run(graph, [("a", vector(&[7_i64])), ("N", Array::scalar(4))]);
    assert_eq!(values::<i64>(&out, "a"), [35]);
}

#[test]
fn a_copy_from_a_thread_local_array_reads_the_calling_threads() {
    let mut graph = GraphBuilder::new("own");
    graph.array("a", Type::Int64, "N");
    let own = graph.transient("own", Type::Int64, "N");
    (own.storage, own.lifetime) = (Storage::ThreadLocal, Lifetime::Sdfg);
    graph.state("only", |state| {
        state.mapped_tasklet("fill", "i=0:N", &[], "y = i + 1", &[("y", "own[i]")]).schedule(Schedule::Sequential);
        state.copy("own", "a[::-1]");
    });
    assert_eq!(values::<i64>(&run_on_threads(graph, [("a", vector(&[0_i64; 5]))]), "a"), [5, 4, 3, 2, 1]);
}

#[test]
fn a_range_after_an_empty_one_is_not_evaluated() {
    let mut graph = GraphBuilder::new("unreached");
    graph.array("a", Type::Int64, "M");
    graph.state("only", |state| {
        state.map("outer", "i=0:M", |each| {
            each.tasklet("mark", "y = 1").output("y", "a[i]");
            each.mapped_tasklet("inner", "j=0:N, k=0:M // D", &[], "y = 2", &[("y", "a[i]")]);
        });
    });
    let out = run(graph, [("a", vector(&[0_i64; 2])), ("N", Array::scalar(0)), ("D", Array::scalar(0))]);
    assert_eq!(values::<i64>(&out, "a"), [1, 1]);
}

#[test]
fn a_step_of_zero_inside_an_empty_map_does_no_harm() {
    let mut graph = GraphBuilder::new("unreached");
    graph.array("a", Type::Int64, "3");
    graph.state("only", |state| {
        state.map("outer", "i=0:N", |each| _ = each.mapped_tasklet("inner", "j=0:3:S", &[], "y = 2", &[("y", "a[j]")]));
    });
    let out = run_on_threads(graph, [("a", vector(&[5_i64; 3])), ("N", Array::scalar(0)), ("S", Array::scalar(0))]);
    assert_eq!(values::<i64>(&out, "a"), [5; 3]);
}

#[test]
fn a_reused_temporary_is_private_although_a_second_node_reads_it() {
    const COUNT: i64 = 200_000;
    let mut graph = GraphBuilder::new("reused");
    graph.transient("held", Type::Int64, "");
    for target in ["a", "b"] {
        graph.array(target, Type::Int64, "N");
        graph.state(target, |state| {
            state.map("items", "i=0:N", |each| {
                each.local("held").tasklet("hold", "y = i").output("y", "held");
                each.copy("held", &format!("{target}[i]"));
            });
        });
    }
    let out = run_on_threads(graph, [("N", Array::scalar(COUNT as i32))]);
    for target in ["a", "b"] {
        assert!(values::<i64>(&out, target).into_iter().eq(0..COUNT), "`{target}` holds another iteration's value");
    }
}

#[test]
fn a_temporary_that_only_maps_use_keeps_what_an_earlier_state_wrote() {
    let mut graph = GraphBuilder::new("kept");
    graph.array("a", Type::Int64, "1");
    graph.transient("held", Type::Int64, "N");
    graph.state("fill", |state| {
        state.map("items", "i=0:N", |each| _ = each.local("held").tasklet("put", "y = 7").output("y", "held[i]"));
    });
    graph.state("add", |state| {
        state.map("items", "i=0:N", |each| {
            each.local("held").tasklet("take", "y = x").input("x", "held[0]").output("y", "a[0]").resolve(SUM);
        });
    });
    let out = run_on_threads(graph, [("a", vector(&[0_i64])), ("N", Array::scalar(5))]);
    assert_eq!(values::<i64>(&out, "a"), [35]);
}
