//! A machine's limits, and where a region stands against them.

use serde::{Deserialize, Serialize};

use crate::region::{Accuracy, Clock, Region};
use crate::report::Report;

/// A map is too small if starting and joining a thread team would take more than this part of an execution.
const TEAM_SHARE: f64 = 0.25;

/// The `host` of a GPU that is only emulated.
pub(crate) const EMULATOR: &str = "emulator";

/// What a machine's CPUs or its GPU can do, as `flowprobe roofline` measured it.
///
/// ```
/// use flowprobe_report::{Limit, Machine, Report};
///
/// let mut report = Report::load(&["tests/released"])?;
/// report.machine = Some(Machine::parse(
///     r#"{"host": "node", "threads": 2, "peak_gflop_per_s": 100, "team_ns": 2000,
///         "bandwidth": [{"bytes": 1e9, "gb_per_s": 20}]}"#,
/// )?);
/// let map = report.regions.iter().find(|region| report.site(region).kind == "map").unwrap();
/// assert_eq!(report.placement(map).map(|place| place.limit), Some(Limit::MemoryBound));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Machine {
    /// The host's name. For a GPU it is `CUDA`, `HIP` or `emulator`.
    pub host: String,
    /// The number of threads that were used.
    pub threads: u32,
    /// Double-precision operations per nanosecond, on all threads.
    pub peak_gflop_per_s: f64,
    /// The time that it takes to start and join a team of threads, or to run an empty kernel.
    pub team_ns: f64,
    /// The bandwidth of a triad on all threads, from small working sets to one that no cache holds.
    pub bandwidth: Vec<Bandwidth>,
}

/// The bandwidth at one size of working set.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Bandwidth {
    /// The size of the working set.
    pub bytes: f64,
    /// Bytes per nanosecond.
    pub gb_per_s: f64,
}

/// What holds a region back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// Moving its distinct bytes takes longer than its operations would at the peak rate.
    MemoryBound,
    /// Its operations take longer.
    ComputeBound,
    /// An execution is too short to be worth a team of threads, or a kernel.
    TooSmall,
}

/// A region's place on the roofline.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Placement {
    /// What holds it back.
    pub limit: Limit,
    /// The least time that the machine needs for its work, as a fraction of the time that it took.
    pub of_roof: f64,
    /// The bandwidth that applies to its working set.
    pub roof_gb_per_s: f64,
}

impl Machine {
    /// C++17, to be built with OpenMP and full optimisation. Its `int measure()` prints the `Machine` that it runs on.
    pub const PROGRAM: &str = include_str!("roofline.cpp");

    /// Reads the file that `flowprobe roofline` wrote.
    ///
    /// # Errors
    ///
    /// The text is not such a file, lists no bandwidth, or has a peak or a bandwidth that is not positive.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut machine: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let positive = machine.bandwidth.iter().all(|level| level.gb_per_s > 0.0) && machine.peak_gflop_per_s > 0.0;
        if machine.bandwidth.is_empty() || !positive {
            return Err("it needs a positive peak and at least one positive bandwidth".to_owned());
        }
        machine.bandwidth.sort_by(|a, b| a.bytes.total_cmp(&b.bytes));
        Ok(machine)
    }

    /// The best bandwidth that was seen for a working set of about `bytes` or more.
    pub(crate) fn gb_per_s(&self, bytes: f64) -> f64 {
        let first = self.bandwidth.iter().rposition(|level| level.bytes <= bytes).unwrap_or(0);
        self.bandwidth.iter().skip(first).map(|level| level.gb_per_s).fold(0.0, f64::max)
    }
}

impl Report {
    /// The limits that apply to times on `clock`. Emulated ones are only compared with each other.
    pub(crate) fn roof_for(&self, clock: Clock) -> Option<&Machine> {
        match clock {
            Clock::Host => self.machine.as_ref(),
            _ => self.gpu.as_ref().filter(|gpu| (gpu.host == EMULATOR) == (clock == Clock::Emulated)),
        }
    }

    /// Places a map, library node or copy on the roofline of [`machine`](Self::machine) or [`gpu`](Self::gpu).
    pub fn placement(&self, region: &Region) -> Option<Placement> {
        let machine = self.roof_for(region.clock)?;
        let kind = self.site(region).kind.as_str();
        let crosses = self.modules[region.module].description.traits(region.site).is_some_and(|own| own.crosses);
        let is_covered = !region.launch_only && !self.site(region).mpi && !crosses;
        let is_inner = self.site(region).in_team;
        if !matches!(kind, "map" | "node" | "copy") || !is_covered || is_inner || region.accuracy == Accuracy::Rough {
            return None;
        }
        let bytes = region.distinct_bytes.filter(|_| region.wall_ns > 0.0)?;
        let roof_gb_per_s = machine.gb_per_s(bytes / region.count as f64);
        let (memory_ns, compute_ns) = (bytes / roof_gb_per_s, region.flops.unwrap_or(0.0) / machine.peak_gflop_per_s);
        let limit = if kind == "map" && machine.team_ns > TEAM_SHARE * region.mean_ns() {
            Limit::TooSmall
        } else if memory_ns >= compute_ns {
            Limit::MemoryBound
        } else {
            Limit::ComputeBound
        };
        Some(Placement { limit, of_roof: memory_ns.max(compute_ns) / region.wall_ns, roof_gb_per_s })
    }
}
