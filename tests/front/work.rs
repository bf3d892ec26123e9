//! The bytes and operations in reports, against known answers. `fixtures/work/make.py` has the programs.

use serde_json::Value;

use crate::support::{Finish, Sandbox, fixture};

/// The regions of two calls of a fixture, timed by `spec`.
fn regions(graph: &str, spec: &str, symbols: &[(&str, u64)]) -> Vec<Value> {
    let sandbox = Sandbox::new();
    let mut run =
        sandbox.on("run", fixture(&format!("work/{graph}.sdfgz")), &["-i", spec, "--repeat", "2", "--report", "r"]);
    run.args(symbols.iter().map(|(name, value)| format!("-D{name}={value}"))).env("CXXFLAGS", "-O0").succeeds();
    let summary: Value =
        serde_json::from_str(&sandbox.on("report", "r", &["--format", "json"]).succeeds().stdout).unwrap();
    summary["regions"].as_array().unwrap().clone()
}

/// The accuracy, bytes, distinct bytes and operations of one call, in the first region of `kind`.
fn work<'a>(regions: &'a [Value], kind: &str) -> (&'a str, u64, u64, u64) {
    let region = regions.iter().find(|region| region["kind"] == kind).unwrap();
    let [bytes, distinct, flops] =
        ["bytes", "distinct_bytes", "flops"].map(|key| region[key].as_u64().unwrap_or(0) / 2);
    (region["work"].as_str().unwrap_or("unknown"), bytes, distinct, flops)
}

#[test]
fn a_triad_is_24_bytes_and_2_operations_an_element() {
    for n in [0, 7, 100_000] {
        let regions = regions("triad", "timer", &[("N", n)]);
        for kind in ["sdfg", "state", "map"] {
            assert_eq!(work(&regions, kind), ("exact", 24 * n, 24 * n, 2 * n), "{kind}");
        }
    }
}

#[test]
fn a_matrix_product_reuses_its_operands() {
    let (m, n, k) = (30, 50, 70);
    let (symbols, operands) = ([("M", m), ("N", n), ("K", k)], 8 * (m * k + k * n + m * n));
    assert_eq!(work(&regions("product", "timer", &symbols), "map"), ("exact", 24 * m * n * k, operands, 2 * m * n * k));
    assert_eq!(
        work(&regions("library_product", "timer", &symbols), "node"),
        ("exact", operands, operands, 2 * m * n * k)
    );
}

#[test]
fn a_stencil_touches_far_less_than_it_accesses() {
    let (m, n, t) = (40, 60, 3);
    let (inner, regions) = ((m - 2) * (n - 2), regions("stencil", "timer", &[("M", m), ("N", n), ("T", t)]));
    for (kind, executions) in [("map", t), ("region", 1)] {
        let (accuracy, bytes, distinct, flops) = work(&regions, kind);
        assert_eq!((accuracy, bytes, flops), ("exact", 40 * inner * t, 4 * inner * t), "{kind}");
        // The four corners of the input are never read, but lie in the box that is.
        assert!((m * n - 4 + inner..=m * n + inner).contains(&(distinct / 8 / executions)), "{kind}: {distinct}");
    }
}

#[test]
fn triangular_loops_are_summed_with_their_empty_rows() {
    for graph in ["triangle", "triangle_as_states"] {
        for n in [2_u64, 5, 1000] {
            let steps: u64 = (0..n).map(|i| i.saturating_sub(2)).sum();
            let regions = regions(graph, "timer:map", &[("N", n)]);
            let (accuracy, bytes, distinct, flops) = work(&regions, "map");
            assert_eq!((accuracy, bytes, flops), ("exact", 32 * steps, 2 * steps), "{graph}");
            assert!((8 * steps..=8 * (steps + 2 * n)).contains(&distinct), "{graph}: {distinct}");
        }
    }
}

#[test]
fn a_shrinking_loop_nest_is_the_sum_of_its_executions() {
    let n = 50;
    let (steps, regions) = ((1..n).map(|k| k * k).sum::<u64>(), regions("elimination", "timer", &[("N", n)]));
    for kind in ["sdfg", "map"] {
        let (accuracy, bytes, _, flops) = work(&regions, kind);
        assert_eq!((accuracy, bytes, flops), ("exact", 32 * steps, 2 * steps), "{kind}");
    }
    assert_eq!(work(&regions, "sdfg").2, 8 * (n * n - 1), "all but the first element");
}

#[test]
fn the_last_tile_and_a_branch_on_the_index_are_counted_exactly() {
    assert_eq!(work(&regions("tiles", "timer:map", &[("N", 1001)]), "map"), ("exact", 12 * 1001, 8 * 1001, 1001));
    let regions = regions("boundary", "timer:map", &[("N", 100)]);
    let (accuracy, bytes, _, flops) = work(&regions, "map");
    assert_eq!((accuracy, bytes, flops), ("exact", 24 * 97, 97));
}

#[test]
fn work_that_depends_on_data_is_a_flagged_bound() {
    assert_eq!(work(&regions("masked", "timer", &[("N", 100)]), "map"), ("at_most", 2400, 1600, 100));
    assert_eq!(work(&regions("halving", "timer:sdfg", &[("N", 100)]), "sdfg").0, "at_least");
    let timed_inside = regions("halving", "timer", &[("N", 100)]);
    assert_eq!(work(&timed_inside, "sdfg").3, 300, "8 is halved three times");
}

#[test]
fn a_map_whose_range_lies_in_data_is_counted_as_it_ran() {
    assert_eq!(work(&regions("window", "timer:map", &[("N", 100), ("T", 4)]), "map"), ("exact", 160, 160, 10));
}
