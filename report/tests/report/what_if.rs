//! Predictions from timelines whose critical paths are known.

use flowprobe_report::{Report, TableOptions, table};
use serde_json::{Value, json};

use crate::synthetic::{Folder, channel, on_rank, process, row, site, timed, with};
use crate::{MS, load};

const FIRST: u64 = 1;
const SECOND: u64 = 2;

/// A call of `first`, `second` and two MPI calls.
fn sites(routines: [&str; 2]) -> Value {
    let [one, other] = routines.map(|name| with(site("node", name, Some(0)), json!({"mpi": true})));
    json!([site("sdfg", "model", None), site("map", "first", Some(0)), site("map", "second", Some(0)), one, other])
}

/// Each event is a site with its start and end in milliseconds, and for an MPI call perhaps its peer.
fn write_rank(folder: &Folder, rank: u32, events: &[(u64, u64, u64, Option<u64>)]) {
    let end = events.iter().map(|event| event.2).max().unwrap();
    let events = [events, &[(0, 0, end, None)]].concat();
    let rows = events.iter().map(|&(site, start, end, _)| row(site as usize, &[(end - start) * MS]));
    let records = events.iter().flat_map(|&(site, start, end, peer)| {
        peer.map(|peer| [peer + 1, 0, site, 0, 0]).into_iter().chain([[start * MS, end * MS, site, 0, 0]])
    });
    folder.write_timeline(on_rank(timed(rank + 1, rows.collect()), rank, 3), records);
}

/// In milliseconds.
fn predicted(report: &mut Report, cuts: &[&str]) -> f64 {
    let cuts = Vec::from_iter(cuts.iter().map(|cut| cut.parse().unwrap()));
    (report.predict(&cuts).unwrap().predicted_ns / 1e4).round() / 100.0
}

#[test]
fn a_gain_stops_where_another_rank_becomes_the_slowest() {
    let folder = Folder::new(sites(["MPI_Allreduce", "MPI_Barrier"]));
    write_rank(&folder, 0, &[(FIRST, 0, 100, None), (3, 100, 102, None)]);
    write_rank(&folder, 1, &[(SECOND, 0, 60, None), (3, 60, 102, None)]);
    let mut report = load(&folder);
    for (cuts, ms) in
        [(&["first=20"][..], 82.0), (&["second=50"], 102.0), (&["first=80"], 62.0), (&["first=80", "sec*=50"], 32.0)]
    {
        assert_eq!(predicted(&mut report, cuts), ms, "{cuts:?}");
    }
    assert_eq!(predicted(&mut report, &["MPI_Allreduce=100"]), 100.0);
    predicted(&mut report, &["first=80"]);
    insta::assert_snapshot!(table(&report, &TableOptions::default()).split("\ntimer").next().unwrap());
    assert!(report.predict(&["third=10".parse().unwrap()]).unwrap_err().contains("`third`"));
}

#[test]
fn a_receive_waits_for_its_own_sender_only() {
    let folder = Folder::new(sites(["MPI_Send", "MPI_Recv"]));
    write_rank(&folder, 0, &[(4, 0, 51, Some(1)), (SECOND, 51, 100, None)]);
    write_rank(&folder, 1, &[(FIRST, 0, 50, None), (3, 50, 51, Some(0))]);
    write_rank(&folder, 2, &[(SECOND, 0, 45, None), (3, 45, 46, Some(1))]);
    assert_eq!(predicted(&mut load(&folder), &["first=100"]), 50.0);
}

#[test]
fn a_wait_needs_the_sender_of_what_was_posted() {
    let mut sites = sites(["MPI_Irecv", "MPI_Wait"]);
    sites.as_array_mut().unwrap().push(with(site("node", "MPI_Send", Some(0)), json!({"mpi": true})));
    let folder = Folder::new(sites);
    write_rank(&folder, 0, &[(3, 0, 1, Some(1)), (FIRST, 1, 90, None), (4, 90, 91, None)]);
    write_rank(&folder, 1, &[(SECOND, 0, 40, None), (5, 40, 41, Some(0))]);
    assert_eq!(predicted(&mut load(&folder), &["first=100"]), 41.0);
}

#[test]
fn a_broadcast_waits_for_its_root_alone() {
    let folder = Folder::new(sites(["MPI_Bcast", "MPI_Barrier"]));
    write_rank(&folder, 0, &[(FIRST, 0, 50, None), (3, 50, 51, Some(0)), (FIRST, 51, 151, None)]);
    write_rank(&folder, 1, &[(SECOND, 0, 40, None), (3, 40, 51, Some(0))]);
    assert_eq!(predicted(&mut load(&folder), &["first=50"]), 76.0);
}

#[test]
fn a_map_lasts_as_long_as_its_slowest_thread() {
    let part = with(site("map", "first", Some(1)), json!({"per_thread": true}));
    let inner = |name| with(site("tasklet", name, Some(2)), json!({"in_team": true}));
    let folder = Folder::new(json!([
        site("sdfg", "model", None),
        site("map", "first", Some(0)),
        part,
        inner("long"),
        inner("short")
    ]));
    let events = [(3, 0, 100), (2, 0, 100), (4, 1, 70), (2, 1, 70), (1, 0, 100), (0, 0, 100)];
    let rows = events.map(|(site, thread, ms)| with(row(site as usize, &[ms * MS]), json!({"thread": thread})));
    folder.write_timeline(timed(1, rows.into()), events.map(|(site, thread, ms)| [0, ms * MS, site, thread, 0]));
    let mut report = load(&folder);
    assert_eq!(
        [["long=10"], ["long=90"], ["short=90"], ["first=50"]].map(|cut| predicted(&mut report, &cut)),
        [90.0, 70.0, 100.0, 50.0]
    );
}

#[test]
fn a_kernel_that_the_host_outlasts_gains_nothing() {
    let kernel = with(site("map", "kernel", Some(0)), json!({"launch": true}));
    let folder = Folder::new(json!([site("sdfg", "model", None), kernel, site("map", "host", Some(0))]));
    let on_device = with(channel(1, "gpu-events", vec![row(1, &[60 * MS])]), json!({"clock": "gpu"}));
    let on_host = channel(0, "timer", vec![row(0, &[100 * MS]), row(1, &[MS]), row(2, &[99 * MS])]);
    let events = [[0, MS, 1, 0, 0], [MS, 100 * MS, 2, 0, 0], [0, 100 * MS, 0, 0, 0], [MS, 61 * MS, 1, 0, 1]];
    let path = folder.write_timeline(process(1, vec![on_host, on_device]), events);
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[16 + 3 * 32 + 16] = 1; // the last record's channel
    std::fs::write(path, bytes).unwrap();
    let mut report = load(&folder);
    assert_eq!([["kernel=50"], ["host=20"], ["host=90"]].map(|cut| predicted(&mut report, &cut)), [99.5, 80.2, 61.0]);
}

#[test]
fn without_a_timeline_the_sums_give_an_upper_bound() {
    let folder = Folder::new(sites(["MPI_Allreduce", "MPI_Barrier"]));
    folder.write(&timed(1, vec![row(0, &[100 * MS]), row(1, &[30 * MS]), row(2, &[60 * MS])]));
    let mut report = load(&folder);
    assert_eq!([["second=50"], ["model=50"], ["*s*=100"]].map(|cut| predicted(&mut report, &cut)), [70.0, 50.0, 10.0]);
    assert!(table(&report, &TableOptions::default()).contains("upper bound"));
}
