//! A process holds no more memory than the temporaries that are live at once, which is what `memory` reports.

use flowprobe::ir::Schedule;
use flowprobe::ir::builder::{RegionBuilder, ScopeBuilder};
use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, run_from_host, save, values};
use crate::support::{Array, Sandbox, vector};

/// The elements of one unit of size, which takes 16 MB.
const UNIT: i32 = 2_000_000;

/// Temporaries by name, each with its size in units.
type Sizes<'a> = &'a [(&'a str, u32)];

fn graph_with(sizes: Sizes<'_>) -> GraphBuilder {
    let mut graph = GraphBuilder::new("temporaries");
    graph.array("total", Type::Int64, "1");
    sizes.iter().for_each(|(name, units)| _ = graph.transient(name, Type::Int64, &format!("{units} * N")));
    graph
}

/// Fills each of the temporaries with its size, and then adds them all to `total`.
fn fill_and_add(scope: &mut ScopeBuilder, sizes: Sizes<'_>) {
    for (name, units) in sizes {
        let (range, element) = (format!("i=0:{units} * N"), format!("{name}[i]"));
        scope.mapped_tasklet("fill", &range, &[], &format!("y = {units}"), &[("y", &element)]);
    }
    for (name, units) in sizes {
        scope.map("add", &format!("i=0:{units} * N"), |each| {
            each.tasklet("add", "y = x").input("x", &format!("{name}[i]")).output("y", "total[0]").resolve(SUM);
        });
    }
}

fn state(region: &mut RegionBuilder, sizes: Sizes<'_>) {
    region.state(&format!("with_{}", sizes[0].0), |state| fill_and_add(state, sizes));
}

/// Checks the sum and the peak, both in units.
#[track_caller]
fn check(graph: GraphBuilder, total: i64, peak: u32) {
    let sandbox = Sandbox::new();
    let inputs = [("total", vector(&[0_i64])), ("N", Array::scalar(UNIT))];
    let out = sandbox.run(save(&sandbox, graph), inputs, &["-i", "memory", "--report", "r"]);
    assert_eq!(values::<i64>(&out, "total"), [total * i64::from(UNIT)]);
    let units = |bytes: u64| bytes as f64 / 8.0 / f64::from(UNIT);
    let report = flowprobe::report::Report::load(&[sandbox.path("r")]).unwrap();
    assert_eq!(units(report.modules[0].memory.spaces[0].peak_bytes), f64::from(peak));
    let resident = units(report.processes.peak_rss_bytes);
    assert!((resident - f64::from(peak)).abs() < 1.5, "{resident} units are resident, and {peak} live");
}

#[test]
fn one_after_a_loop_takes_the_place_of_one_in_it() {
    let [early, late] = [("early", 4), ("late", 5)];
    let mut graph = graph_with(&[early, late]);
    graph.for_range("steps", "t=0:2", |body| state(body, &[early]));
    state(&mut graph, &[late]);
    check(graph, 2 * 16 + 25, 5);
}

#[test]
fn those_of_different_sizes_share_in_loops_and_branches() {
    let sizes = [("a", 4), ("b", 1), ("c", 1), ("d", 4), ("e", 5)];
    let mut graph = graph_with(&sizes);
    graph.for_range("steps", "t=0:4", |body| {
        state(body, &sizes[..2]);
        body.conditional("which", |branches| {
            branches.when("t % 2 == 0", |even| state(even, &sizes[2..4]));
            branches.otherwise(|odd| state(odd, &sizes[4..]));
        });
    });
    check(graph, 4 * 17 + 2 * 17 + 2 * 25, 5);
}

#[test]
fn those_in_a_map_take_the_place_of_those_around_it() {
    for schedule in [Schedule::Sequential, Schedule::Multicore] {
        let mut graph = graph_with(&[("outer", 4)]);
        graph.for_range("steps", "t=0:2", |body| {
            state(body, &[("outer", 4)]);
            body.state("spread", |spread| {
                let map = spread.map("spread", "j=0:2", |each| {
                    let inner = each.nested("inner", |inner| {
                        inner.transient("own", Type::Int64, "2 * N");
                        state(inner, &[("own", 2)]);
                    });
                    inner.output("total", "total").resolve(SUM);
                });
                map.schedule(schedule.clone());
            });
        });
        check(graph, 2 * (16 + 2 * 4), 4);
    }
}

#[test]
fn a_loop_soon_touches_no_new_page() {
    let sizes = [("a", 4), ("b", 1), ("c", 2), ("d", 4), ("e", 1)];
    let mut graph = graph_with(&sizes);
    graph.for_range("steps", "t=0:T", |body| sizes.chunks(3).for_each(|sizes| state(body, sizes)));
    let host = r#"#include <stdio.h>
        #include <sys/prctl.h>
        #include <sys/resource.h>
        #include "temporaries.h"
        static long faults(int steps) {
          rusage before, after;
          int64_t total = 0;
          auto* state = __dace_init_temporaries(200000, steps);
          getrusage(RUSAGE_SELF, &before);
          __program_temporaries(state, &total, 200000, steps);
          getrusage(RUSAGE_SELF, &after);
          __dace_exit_temporaries(state);
          return after.ru_minflt - before.ru_minflt;
        }
        int main() {
          prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // whether a huge page is free is chance
          const long few = faults(4);
          printf("%ld %ld", few, faults(60));
        }"#;
    let printed = run_from_host(&Sandbox::new(), graph, host, "-O1");
    let faults: Vec<u32> = printed.split(' ').map(|count| count.parse().unwrap()).collect();
    assert!(faults[1] <= 2 * faults[0], "page faults in 4 steps and in 60: {faults:?}");
}
