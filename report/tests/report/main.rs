//! Tests of the report crate on synthetic reports and a recorded one, whose right answers are known.

mod advice;
mod browser;
mod diff;
mod formats;
mod fuzz;
mod merge;
mod released;
mod sampling;
mod synthetic;
mod what_if;

use flowprobe_report::{Region, Report};
use serde_json::{Value, json};
use synthetic::{Folder, channel, process, row, site, with};

const MS: u64 = 1_000_000;

fn load(folder: &Folder) -> Report {
    Report::load(&[folder.path()]).unwrap()
}

fn named<'a>(report: &'a Report, name: &str) -> &'a Region {
    report.regions.iter().find(|region| report.site(region).name == name).unwrap()
}

/// A while loop around a parallel stencil and a sparse product, and a copy. `stencil` is the stencil's label.
fn model_sites(stencil: &str) -> Value {
    let map =
        json!({"ids": [1, 0, 3], "writes": ["u_new"], "source": "model.py:12", "work": "exact", "hidden_work": true});
    json!([
        with(site("sdfg", "model", None), json!({"ids": [0]})),
        with(site("region", "until_converged", Some(0)), json!({"ids": [0, 1]})),
        with(site("map", stencil, Some(1)), map.clone()),
        with(with(site("map", stencil, Some(2)), map), json!({"per_thread": true, "work": null})),
        with(
            site("map", "spmv", Some(1)),
            json!({"ids": [1, 1, 0], "writes": ["y"], "work": "at_most", "hidden_work": true})
        ),
        with(site("copy", "copy_u_new_to_u", Some(0)), json!({"ids": [0, 2], "work": "exact"})),
    ])
}

/// A process that ran the model with every kind of measurement.
fn model_process(pid: u32) -> Value {
    let timer = vec![
        row(0, &[60 * MS]),
        row(1, &[55 * MS]),
        with(row(2, &[4 * MS; 10]), json!({"bytes": 48e7, "distinct_bytes": 16e7, "flops": 5e7})),
        row(3, &[2 * MS; 10]),
        with(row(3, &[3 * MS; 10]), json!({"thread": 1})),
        with(row(4, &[MS; 5]), json!({"count": 10, "bytes": 5e6, "distinct_bytes": 5e6, "flops": 1e6})),
        with(row(5, &[100]), json!({"bytes": 16, "distinct_bytes": 16})),
    ];
    let faults =
        |thread: u32| with(row(3, &[MS; 10]), json!({"thread": thread, "counters": {"perf::PAGE-FAULTS": 500}}));
    let memory = json!({
        "containers": [{"name": "tmp", "space": "host", "site": 0, "allocations": 10, "bytes": 80000, "largest_bytes": 8000}],
        "spaces": [{"space": "host", "peak_bytes": 8000, "live_at_peak": [{"name": "tmp", "bytes": 8000}]}]});
    let channels = vec![
        channel(0, "timer", timer),
        channel(1, "papi", vec![faults(0), faults(1)]),
        channel(2, "energy", vec![with(row(0, &[60 * MS]), json!({"joules": {"package-0": 4.5}}))]),
        with(channel(3, "likwid", vec![]), json!({"unavailable": "no access to the counters"})),
        with(channel(4, "memory", vec![]), json!({"memory": memory})),
    ];
    process(pid, channels)
}

/// The model's folder, with a short timeline on two threads and a GPU stream.
fn model(stencil: &str) -> Folder {
    let folder = Folder::new(model_sites(stencil));
    let events =
        [[110, 300, 3, 0, 0], [120, 400, 3, 1, 0], [100, 450, 2, 0, 0], [700, 900, 4, 0, 0], [0, 1000, 0, 0, 0]];
    folder.write_timeline(model_process(1), events.into_iter().chain([[500, 600, 5, 0, 1]]));
    folder
}
