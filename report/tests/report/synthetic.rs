//! Writes report folders with chosen figures, in the format of `docs/report-format.md`.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// The Unix time at which synthetic processes start.
pub const EPOCH_NS: u64 = 1_798_000_000_000_000_000;

/// A folder of reports, removed when dropped.
pub struct Folder(tempfile::TempDir);

impl Folder {
    /// A folder with the description of one library.
    pub fn new(sites: Value) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path().join("descriptions")).unwrap();
        let sites = sites.as_array().unwrap();
        let element = |(id, site): (usize, &Value)| json!({"kind": site["kind"], "label": site["name"], "parent": site["parent"], "site": id});
        let outline: Vec<_> = sites.iter().enumerate().map(element).collect();
        let description = json!({"version": 1, "graph": sites[0]["name"], "sites": sites, "outline": outline,
                                 "code": [{"name": "a.cpp", "text": "one\ntwo\nthree\n"}]});
        fs::write(folder.path().join("descriptions/d0.json"), description.to_string()).unwrap();
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a report and returns its path.
    pub fn write(&self, report: &Value) -> PathBuf {
        let path = self.path().join(format!("flowprobe-node-{}-0.json", report["process"]["pid"]));
        fs::write(&path, report.to_string()).unwrap();
        path
    }

    /// Writes a report with a timeline of `[start, end, site, thread, track]` on channel 0.
    pub fn write_timeline(&self, mut report: Value, events: impl IntoIterator<Item = [u64; 5]>) -> PathBuf {
        let name = format!("flowprobe-node-{}-0.timeline", report["process"]["pid"]);
        let mut file = BufWriter::new(fs::File::create(self.path().join(&name)).unwrap());
        file.write_all(b"FPTIMELN\x01\0\0\0\x20\0\0\0").unwrap();
        for [start, end, site, thread, track] in events {
            for long in [start, end, site << 32, thread | track << 32] {
                file.write_all(&long.to_le_bytes()).unwrap();
            }
        }
        report["timeline"] = json!(name);
        self.write(&report);
        self.path().join(name)
    }
}

pub fn site(kind: &str, name: &str, parent: Option<usize>) -> Value {
    json!({"kind": kind, "name": name, "parent": parent, "providers": ["timer"], "lines": [0, 2, 2]})
}

/// `base` with the fields of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// The row of a site whose executions on thread 0 took `durations`.
pub fn row(site: usize, durations: &[u64]) -> Value {
    let mut histogram = std::collections::BTreeMap::new();
    for &ns in durations {
        let shift = u64::from(ns.max(8).ilog2() - 3);
        *histogram.entry(8 * shift + (ns >> shift)).or_insert(0) += 1;
    }
    json!({"site": site, "thread": 0, "count": durations.len(), "sampled": durations.len(),
           "total_ns": durations.iter().sum::<u64>(), "min_ns": durations.iter().min(), "max_ns": durations.iter().max(),
           "histogram": Vec::from_iter(histogram)})
}

pub fn channel(id: u32, provider: &str, rows: Vec<Value>) -> Value {
    json!({"id": id, "provider": provider, "clock": "host", "rows": rows})
}

pub fn process(pid: u32, channels: Vec<Value>) -> Value {
    json!({"format": "flowprobe-report", "version": 1, "complete": true, "process": {"host": "node", "pid": pid},
           "clock": {"source": "tsc", "anchors": [[0, EPOCH_NS], [1_000_000_000, EPOCH_NS + 1_000_000_000]]},
           "probe_cost_ns": 30.0, "modules": [{"name": "model", "description": "d0", "channels": channels}]})
}

/// The report of a process that used only `timer`.
pub fn timed(pid: u32, rows: Vec<Value>) -> Value {
    process(pid, vec![channel(0, "timer", rows)])
}

pub fn on_rank(mut report: Value, rank: u32, ranks: u32) -> Value {
    report["process"] =
        with(report["process"].take(), json!({"host": format!("node{rank}"), "rank": rank, "ranks": ranks}));
    report
}
