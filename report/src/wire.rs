//! A report file as the runtime writes it. These types stop at the merge.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::memory::{Container, Space};
use crate::region::Clock;

pub(crate) const FORMAT: &str = "flowprobe-report";
pub(crate) const VERSION: u32 = 1;

/// As much of a file as it takes to tell what it is and whose.
#[derive(Deserialize)]
pub(crate) struct Head {
    #[serde(default)]
    pub format: String,
    #[serde(default)]
    pub version: u32,
    #[serde(default)]
    pub process: Process,
}

#[derive(Deserialize)]
pub(crate) struct File {
    pub complete: bool,
    pub process: Process,
    #[serde(default)]
    pub clock: ProcessClock,
    #[serde(default)]
    pub probe_cost_ns: f64,
    pub timeline: Option<String>,
    pub journal: Option<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub modules: Vec<Module>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub elapsed_ns: u64,
    pub peak_rss_bytes: u64,
    pub cpu: Option<String>,
    pub threads: Option<u32>,
    pub cpus: Option<u32>,
}

#[derive(Default, Deserialize)]
pub(crate) struct ProcessClock {
    pub anchors: [(u64, u64); 2],
}

#[derive(Deserialize)]
pub(crate) struct Module {
    pub name: String,
    pub description: String,
    pub channels: Vec<Channel>,
}

#[derive(Deserialize)]
pub(crate) struct Channel {
    pub id: u32,
    pub provider: String,
    #[serde(default)]
    pub clock: Clock,
    pub unavailable: Option<String>,
    pub memory: Option<Memory>,
    pub samples: Option<Samples>,
    #[serde(default)]
    pub too_fine: Vec<usize>,
    #[serde(default)]
    pub rows: Vec<Row>,
}

/// How many samples, their time, the addresses of their frames from the inside out, and what the first had called.
pub(crate) type Hit = (u64, u64, Vec<u64>, String);

#[derive(Deserialize)]
pub(crate) struct Samples {
    /// By the id of the line table.
    pub hits: IndexMap<String, Vec<Hit>>,
    /// A site, its threads, and the mean times for which they worked and waited.
    pub teams: Vec<(usize, u32, u64, u64)>,
    #[serde(default)]
    pub sizes: IndexMap<String, (i64, i64)>,
    #[serde(default)]
    pub system: [(u64, u64); 2],
}

#[derive(Deserialize)]
pub(crate) struct Memory {
    pub containers: Vec<Container>,
    pub spaces: Vec<Space>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Row {
    pub site: usize,
    pub thread: u32,
    pub count: u64,
    pub sampled: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub histogram: Vec<(u16, u64)>,
    pub bytes: Option<f64>,
    pub distinct_bytes: Option<f64>,
    pub flops: Option<f64>,
    pub dropped: u64,
    pub counters: Option<IndexMap<String, f64>>,
    pub joules: Option<IndexMap<String, f64>>,
    pub message_sizes: Vec<(u8, u64, u64, u64)>,
    pub wait_ns: Option<u64>,
}

impl Row {
    /// The factor that takes a sum over the measured executions to an estimate for all of them.
    pub fn scale(&self) -> f64 {
        if self.sampled == 0 { 0.0 } else { (self.count as f64 / self.sampled as f64).max(1.0) }
    }
}
