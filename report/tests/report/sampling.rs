//! Shares and sums where only some executions were measured.

use serde_json::{Value, json};

use crate::synthetic::{Folder, on_rank, row, site, timed, with};
use crate::{MS, load, named};

/// A graph around a loop around two maps, and a copy after the loop.
fn folder() -> Folder {
    let inner = [("region", "steps", 0), ("map", "sweep", 1), ("map", "edges", 1), ("copy", "copy_out", 0)];
    let inner = inner.map(|(kind, name, parent)| site(kind, name, Some(parent)));
    Folder::new([site("sdfg", "model", None)].into_iter().chain(inner).collect())
}

/// The row of a site that ran `count` times, of which these were measured.
fn sample(site: usize, count: u64, durations: &[u64]) -> Value {
    let row = with(row(site, durations), json!({"count": count}));
    if durations.is_empty() { with(row, json!({"min_ns": 0, "max_ns": 0})) } else { row }
}

/// The shares in percent, in the order of the sites.
fn shares(rows: Vec<Value>) -> Vec<f64> {
    let folder = folder();
    folder.write(&timed(1, rows));
    load(&folder).regions.iter().map(|region| (100.0 * region.share).round()).collect()
}

#[test]
fn a_region_without_a_sample_counts_as_what_is_inside_it() {
    let leaves = [sample(2, 100, &[7 * MS]), sample(3, 100, &[2 * MS]), sample(4, 1, &[100 * MS])];
    let under = |graph: &[u64]| shares([&[sample(0, 1, graph), sample(1, 1, &[])], &leaves[..]].concat());
    assert_eq!(under(&[]), [100.0, 90.0, 70.0, 20.0, 10.0]);
    assert_eq!(under(&[2000 * MS]), [100.0, 45.0, 35.0, 10.0, 5.0]);
}

#[test]
fn estimates_never_outgrow_the_region_around_them() {
    let leaves = [sample(2, 100, &[30 * MS]), sample(3, 100, &[10 * MS])];
    let rows = [&[row(0, &[1000 * MS]), row(1, &[800 * MS])], &leaves[..]].concat();
    assert_eq!(shares(rows), [100.0, 80.0, 60.0, 20.0]);
}

#[test]
fn a_rank_without_a_sample_is_taken_to_be_like_the_others() {
    let folder = folder();
    for (rank, graph) in [(0, &[100 * MS][..]), (1, &[])] {
        folder.write(&on_rank(timed(rank, vec![sample(0, 1, graph), sample(2, 90, &[MS])]), rank, 2));
    }
    let report = load(&folder);
    assert_eq!(named(&report, "model").total_ns, 200.0 * MS as f64);
    assert_eq!(named(&report, "sweep").share, 0.9);
    assert!(report.slow_rank.is_none());
}
