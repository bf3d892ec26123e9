//! Regions are matched across edits, and change is told from noise.

use flowprobe_report::{Diff, Report, Verdict};
use serde_json::json;

use crate::synthetic::{Folder, row, site, timed, with};
use crate::{MS, load};

/// A run of `calls` calls of maps, each given by its name, what it writes and its time. Executions jitter by a few
/// percent, the whole run drifts a little, and one execution in six is disturbed by up to three times.
fn run(seed: u64, calls: usize, maps: &[(&str, &str, u64)]) -> Report {
    let mut random = fastrand::Rng::with_seed(seed);
    let drift = 1.0 + 0.04 * random.f64();
    let mut sites = vec![site("sdfg", "model", None)];
    let (mut rows, mut whole) = (Vec::new(), vec![0; calls]);
    for &(name, writes, ns) in maps {
        let mut factor = || drift + 0.05 * random.f64() + if random.u8(..6) == 0 { 2.0 * random.f64() } else { 0.0 };
        let durations: Vec<u64> = (0..calls).map(|_| (ns as f64 * factor()) as u64).collect();
        whole.iter_mut().zip(&durations).for_each(|(sum, ns)| *sum += ns);
        rows.push(row(sites.len(), &durations));
        sites.push(with(site("map", name, Some(0)), json!({"writes": [writes]})));
    }
    rows.push(row(0, &whole));
    let folder = Folder::new(json!(sites));
    folder.write(&timed(1, rows));
    load(&folder)
}

fn slower_maps(old: &Report, new: &Report, percent: f64) -> Vec<String> {
    let diff = Diff::new(old, new);
    diff.regressions(percent).map(|change| diff.label(change)).filter(|label| label.starts_with("map")).collect()
}

#[test]
fn a_slowdown_of_30_percent_is_found_and_a_rerun_is_not_flagged() {
    for seed in 0..40 {
        let ns = MS + seed * 25_000;
        let maps =
            |slow| [("a", "A", 2 * MS), ("b", "B", slow), ("c", "C", 3 * MS), ("blink", "D", 50 + seed % 2 * 200)];
        let old = run(seed, 20, &maps(ns));
        assert_eq!(Diff::new(&old, &run(100 + seed, 20, &maps(ns))).regressions(0.0).count(), 0, "seed {seed}");
        let new = run(200 + seed, 30, &maps(ns * 13 / 10));
        assert_eq!(slower_maps(&old, &new, 10.0), ["map b"], "seed {seed}");
        assert!(slower_maps(&old, &new, 60.0).is_empty(), "{}", Diff::new(&old, &new));
        assert!(slower_maps(&new, &old, 0.0).is_empty(), "{}", Diff::new(&new, &old));
    }
}

#[test]
fn regions_are_matched_after_lines_shifted_and_maps_came_and_went() {
    let old = run(1, 50, &[("f_10", "A", MS), ("f_12", "B", 5 * MS), ("f_14", "C", 9 * MS), ("gone", "G", MS)]);
    let new = run(2, 50, &[("f_10", "N", 3 * MS), ("f_12", "A", MS), ("f_14", "B", 8 * MS), ("renamed", "C", 4 * MS)]);
    let diff = Diff::new(&old, &new);
    let verdict = |label| diff.changes.iter().find(|change| diff.label(change) == label).unwrap().verdict;
    let verdicts = ["map f_10", "map f_12", "map f_14", "map renamed", "map gone"].map(verdict);
    assert_eq!(verdicts, [Verdict::Added, Verdict::Same, Verdict::Slower, Verdict::Faster, Verdict::Removed]);
    insta::assert_snapshot!(diff.to_string());
}

#[test]
fn single_calls_need_a_large_change_and_say_so() {
    let once = |ns| {
        let folder = Folder::new(json!([site("map", "a", None)]));
        folder.write(&timed(1, vec![row(0, &[ns])]));
        load(&folder)
    };
    assert!(slower_maps(&once(MS), &once(2 * MS), 0.0).is_empty());
    assert!(slower_maps(&once(100 * MS), &once(115 * MS), 0.0).is_empty());
    assert_eq!(slower_maps(&once(100 * MS), &once(130 * MS), 0.0), ["map a"]);
    assert!(Diff::new(&once(MS), &once(MS)).to_string().contains("--repeat"));
}
