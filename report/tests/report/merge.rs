//! Threads, samples, processes and ranks add up, and bad files cost only themselves.

use std::fs;

use flowprobe_report::{Accuracy, Error, Limit, Machine, Report, TableOptions, table};
use serde_json::json;

use crate::synthetic::{Folder, on_rank, row, site, timed, with};
use crate::{MS, load, model, model_process, model_sites, named};

#[test]
fn a_parallel_map_is_one_region_with_its_threads_imbalance() {
    let report = load(&model("stencil"));
    let stencil = named(&report, "stencil");
    assert_eq!((stencil.count, stencil.total_ns, stencil.self_ns, stencil.threads), (10, 40e6, 40e6, 2));
    assert!((stencil.thread_imbalance.unwrap() - 0.2).abs() < 1e-9);
    assert_eq!((stencil.gb_per_s(), stencil.distinct_gb_per_s()), (Some(12.0), Some(4.0)));
    let counted = report.regions.iter().find(|region| region.provider == "papi").unwrap();
    assert_eq!((counted.count, counted.counters["perf::PAGE-FAULTS"]), (10, 1000.0));
}

#[test]
fn samples_are_scaled_and_a_while_loop_sums_the_work_inside_it() {
    let report = load(&model("stencil"));
    let spmv = named(&report, "spmv");
    assert!(spmv.is_estimate());
    assert_eq!((spmv.total_ns, spmv.bytes), (10e6, Some(1e7)));
    let repeat = named(&report, "until_converged");
    assert_eq!((repeat.self_ns, repeat.flops, repeat.accuracy), (5e6, Some(5.2e7), Accuracy::AtMost));
}

#[test]
fn work_that_nobody_counted_makes_the_sum_a_lower_bound() {
    let mut sites = model_sites("stencil");
    sites[4]["providers"] = json!([]);
    let folder = Folder::new(sites);
    folder.write(&timed(1, vec![row(1, &[MS]), with(row(2, &[MS]), json!({"bytes": 80}))]));
    let report = load(&folder);
    let repeat = named(&report, "until_converged");
    assert_eq!((repeat.bytes, repeat.accuracy), (Some(80.0), Accuracy::AtLeast));
}

#[test]
fn quantiles_are_within_a_bucket_of_the_truth() {
    let folder = Folder::new(json!([site("sdfg", "model", None)]));
    let durations: Vec<u64> = (1..=1000).map(|step| step * 1000).collect();
    folder.write(&timed(1, vec![row(0, &durations[..300])]));
    folder.write(&timed(2, vec![row(0, &durations[300..])]));
    let report = load(&folder);
    let durations = &report.regions[0].durations;
    assert_eq!((durations.min_ns(), durations.max_ns()), (Some(1000), Some(1_000_000)));
    for fraction in [0.1, 0.5, 0.99] {
        assert!((durations.quantile(fraction).unwrap() / (fraction * 1e6) - 1.0).abs() < 0.01);
    }
}

#[test]
fn maps_are_placed_on_the_roofline() {
    let map = |name| with(site("map", name, Some(0)), json!({"work": "exact"}));
    let folder =
        Folder::new(json!([site("sdfg", "model", None), map("triad"), map("gemm"), map("tiny"), map("cached")]));
    let work = |site, ns, bytes: f64, flops: f64| {
        with(row(site, &[ns]), json!({"bytes": bytes, "distinct_bytes": bytes, "flops": flops}))
    };
    let rows = vec![
        work(1, 240 * MS, 24e8, 2e8),
        work(2, 80 * MS, 24e6, 2e9),
        work(3, 900, 80.0, 1.0),
        work(4, 8000, 2e5, 1.0),
    ];
    folder.write(&timed(1, rows));
    let mut report = load(&folder);
    let machine = json!({"host": "node", "threads": 2, "peak_gflop_per_s": 100, "team_ns": 1000,
                         "bandwidth": [{"bytes": 1e5, "gb_per_s": 100}, {"bytes": 1e9, "gb_per_s": 20}]});
    report.machine = Some(Machine::parse(&machine.to_string()).unwrap());
    let place = |name| report.placement(named(&report, name)).map(|place| (place.limit, place.of_roof)).unwrap();
    assert_eq!(place("triad"), (Limit::MemoryBound, 0.5));
    assert_eq!(place("gemm"), (Limit::ComputeBound, 0.25));
    assert_eq!(place("tiny").0, Limit::TooSmall);
    assert_eq!(place("cached"), (Limit::MemoryBound, 0.25));
}

/// Ranks that all take as long, because the others wait in an `Allreduce` for the one that is `slow`.
fn ranks(count: u32, slow: Option<u32>) -> Folder {
    let inner = |kind, name| site(kind, name, Some(0));
    let folder = Folder::new(json!([
        site("sdfg", "model", None),
        inner("map", "physics"),
        with(inner("node", "Allreduce"), json!({"mpi": true})),
        inner("map", "output")
    ]));
    for rank in 0..count {
        let work =
            if Some(rank) == slow { 90 * MS } else { 50 * MS + u64::from(rank * 7 % count) * MS / u64::from(count) };
        let wait = 95 * MS - work;
        let mut rows = vec![
            row(0, &[100 * MS]),
            row(1, &[work]),
            with(row(2, &[wait]), json!({"message_sizes": [[4, 1, 8, wait]]})),
        ];
        rows.extend((rank == 0).then(|| row(3, &[MS])));
        folder.write(&on_rank(timed(rank, rows), rank, count));
    }
    folder
}

#[test]
fn a_slow_rank_is_named_although_the_others_wait_as_long() {
    let report = load(&ranks(4, Some(2)));
    let slow = report.slow_rank.as_ref().unwrap();
    assert_eq!((slow.rank, slow.host.as_str()), (2, "node2"));
    let output = named(&report, "output").ranks.as_ref().unwrap();
    assert_eq!((output.ranks, output.max.rank, output.imbalance), (1, 0, 3.0));
    insta::assert_snapshot!(table(&report, &TableOptions::default()));
    assert!(load(&ranks(4, None)).slow_rank.is_none());
    assert_eq!(load(&ranks(2, Some(1))).slow_rank.unwrap().rank, 1);
}

#[test]
fn many_ranks_keep_exact_extremes_and_a_close_median() {
    let report = load(&ranks(1000, Some(617)));
    let physics = named(&report, "physics").ranks.as_ref().unwrap();
    assert_eq!((physics.ranks, physics.min.rank, physics.max.rank), (1000, 0, 617));
    assert!((physics.median.ns / 50.5e6 - 1.0).abs() < 1e-3);
    assert_eq!(physics.median.ns, 50e6 + f64::from(physics.median.rank * 7 % 1000) * 1e3);
}

#[test]
fn the_files_of_one_rank_add_up_and_ranks_can_be_chosen() {
    let folder = ranks(4, None);
    folder.write(&on_rank(timed(99, vec![row(1, &[30 * MS])]), 0, 4));
    let report = load(&folder);
    let physics = named(&report, "physics").ranks.as_ref().unwrap();
    assert_eq!((physics.ranks, physics.max.rank, physics.max.ns), (4, 0, 80e6));

    let chosen = |ranks: &str| Report::load_ranks(&[folder.path()], Some(&ranks.parse().unwrap()));
    assert!(table(&chosen("1-2").unwrap(), &TableOptions::default()).contains("covers 2 of 4 ranks"));
    assert!(matches!(chosen("7"), Err(Error::NoSuchRanks)));
}

#[test]
fn a_file_given_twice_counts_once() {
    let folder = Folder::new(model_sites("stencil"));
    let file = folder.write(&model_process(1));
    assert_eq!(named(&Report::load(&[folder.path(), &file, folder.path()]).unwrap(), "model").count, 1);
}

#[test]
fn bad_files_are_named_and_the_good_ones_shown() {
    let folder = model("stencil");
    let cut = folder.write(&model_process(2));
    fs::write(&cut, &fs::read(&cut).unwrap()[..200]).unwrap();
    folder.write(&with(model_process(3), json!({"version": 2})));
    let mut lost = model_process(4);
    lost["modules"][0]["description"] = json!("../flowprobe-node-1-0");
    folder.write(&with(lost, json!({"timeline": "../elsewhere"})));

    let report = load(&folder);
    assert_eq!(named(&report, "model").count, 1);
    let causes = [
        "flowprobe-node-2-0.json: it is cut short",
        "version 2",
        "description cannot be read",
        "`../elsewhere` is not",
    ];
    assert_eq!(report.warnings.len(), causes.len());
    for (warning, cause) in report.warnings.iter().zip(causes) {
        assert!(warning.contains(cause), "{warning}");
    }
    assert!(Report::load(&[cut]).unwrap_err().to_string().contains("cut short"));
}

#[test]
fn no_report_is_an_error_that_says_what_to_do() {
    let folder = Folder::new(model_sites("stencil"));
    assert!(Report::load(&[folder.path()]).unwrap_err().to_string().contains("--report DIR"));
    assert!(matches!(Report::load(&[folder.path().join("missing")]), Err(Error::Path { .. })));
    let other = Report::load(&[folder.path().join("descriptions/d0.json")]);
    assert!(other.unwrap_err().to_string().contains("not a report"));
}

#[test]
fn a_rank_whose_figures_end_early_is_named() {
    let folder = Folder::new(json!([site("sdfg", "model", None)]));
    folder.write(&on_rank(timed(1, vec![row(0, &[9_000_000])]), 0, 2));
    let mut killed = with(on_rank(timed(2, vec![row(0, &[1_000_000])]), 1, 2), json!({"complete": false}));
    killed["process"]["elapsed_ns"] = json!(250_000_000);
    folder.write(&killed);
    let notes = Report::load(&[folder.path()]).unwrap().notes;
    assert!(notes.len() == 1 && notes[0].text.ends_with("still run: rank 1 after 250 ms"), "{notes:?}");
}
