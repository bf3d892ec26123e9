//! `CPU_Persistent` maps, whose threads each run the body and share the maps in it.

use flowprobe::ir::builder::ScopeBuilder;
use flowprobe::ir::{NodeKind, Schedule};
use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, run, save, values};
use crate::support::{BINARY, Finish, Sandbox, vector};

/// A state in which three threads, numbered by `t`, run `body`.
fn team_of_three(graph: &mut GraphBuilder, body: impl FnOnce(&mut ScopeBuilder)) {
    graph.state("team", |state| {
        let team = state.map("team", "t=0:1", body).schedule(Schedule::CpuPersistent);
        if let NodeKind::Map(map) = &mut team.node().kind {
            map.omp_threads = 3;
        }
    });
}

/// A map of 100 iterations, which the team shares, that adds `value` to `target`.
fn add_together(scope: &mut ScopeBuilder, inputs: &[(&str, &str)], value: &str, target: &str) {
    let shared = scope.map("shared", "i=0:100", |each| {
        let add = each.tasklet("add", &format!("y = {value}")).output("y", target).resolve(SUM);
        inputs.iter().for_each(|(connector, memlet)| _ = add.input(connector, memlet));
    });
    shared.schedule(Schedule::Multicore);
}

fn with_counters(name: &str, counters: &[(&str, usize)]) -> GraphBuilder {
    let mut graph = GraphBuilder::new(name);
    counters.iter().for_each(|(name, size)| _ = graph.array(name, Type::Int64, &size.to_string()));
    graph
}

fn zeros<const N: usize>(counters: [(&str, usize); N]) -> [(&str, flowprobe::Array); N] {
    counters.map(|(name, size)| (name, vector(&vec![0_i64; size])))
}

#[test]
fn each_thread_runs_the_body_once_and_shares_the_maps_in_it() {
    let counters = [("threads", 4), ("first", 100), ("second", 100)];
    let mut graph = with_counters("team", &counters);
    team_of_three(&mut graph, |team| {
        team.tasklet("count", "y = 1").output("y", "threads[t]").resolve(SUM);
        let in_turn = team.nested("in_turn", |inner| {
            inner.state("first", |state| add_together(state, &[], "i", "first[i]"));
            inner.state("second", |state| add_together(state, &[("x", "first[99 - i]")], "x", "second[i]"));
        });
        in_turn.input("first", "first").output("first", "first").output("second", "second");
    });
    let out = run(graph, zeros(counters));
    assert_eq!(values::<i64>(&out, "threads"), [1, 1, 1, 0]);
    assert_eq!(values::<i64>(&out, "second"), (0..100).rev().collect::<Vec<_>>());
}

#[test]
fn a_sum_is_complete_once_the_team_has_met() {
    let counters = [("total", 1), ("seen", 3)];
    let mut graph = with_counters("complete", &counters);
    team_of_three(&mut graph, |team| {
        let in_turn = team.nested("in_turn", |inner| {
            inner.state("add", |state| {
                let rounds = state.map("rounds", "r=0:5", |round| add_together(round, &[], "1", "total[0]"));
                rounds.schedule(Schedule::Sequential);
            });
            inner.state("look", |state| {
                _ = state.tasklet("look", "y = x").input("x", "total[0]").output("y", "seen[t]")
            });
        });
        in_turn.input("total", "total").output("total", "total").output("seen", "seen[t]");
    });
    assert_eq!(values::<i64>(&run(graph, zeros(counters)), "seen"), [500; 3]);
}

#[test]
fn each_thread_has_its_own_temporaries_in_a_loop() {
    let counters = [("kept", 3), ("met", 100)];
    let mut graph = with_counters("temporaries", &counters);
    let round = |round: &mut GraphBuilder| {
        round.transient("own", Type::Int64, "1000");
        round.state("write", |state| _ = state.tasklet("write", "y = t + 1").output("y", "own[0]"));
        round.state("meet", |state| add_together(state, &[], "1", "met[i]"));
        round.state("read", |state| {
            state.tasklet("read", "y = x").input("x", "own[0]").output("y", "kept[t]").resolve(SUM);
        });
        round.state("meet_again", |state| add_together(state, &[], "1", "met[i]"));
    };
    team_of_three(&mut graph, |team| {
        let rounds = team.map("rounds", "r=0:4", |each| {
            each.nested("round", round).output("kept", "kept[t]").output("met", "met");
        });
        rounds.schedule(Schedule::Sequential);
    });
    assert_eq!(values::<i64>(&run(graph, zeros(counters)), "kept"), [4, 8, 12]);
}

#[test]
fn a_thread_that_fails_does_not_keep_the_others_waiting() {
    let (sandbox, mut graph) = (Sandbox::new(), with_counters("failing", &[("sums", 100)]));
    graph.symbol("F", Type::Int32);
    team_of_three(&mut graph, |team| {
        let rounds = team.nested("rounds", |inner| {
            inner.for_range("rounds", "r=0:3", |round| {
                round.state("check", |state| _ = state.tasklet("check", "assert t != 1 or r != F"));
                round.state("meet", |state| add_together(state, &[], "1", "sums[i]"));
            });
            inner.state("last", |state| _ = state.tasklet("check", "assert t != 1 or F != 3"));
        });
        rounds.output("sums", "sums").symbol("t", "t").symbol("F", "F");
    });
    let file = save(&sandbox, graph);
    for round in ["F=0", "F=2", "F=3"] {
        let mut bounded = sandbox.command("timeout");
        bounded.args(["120", BINARY, "run", "-D", round]).arg(&file).fails_saying(&["the assertion `t != 1 or"]);
    }
}
