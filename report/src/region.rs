//! The merged figures of one site and provider.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::histogram::Histogram;
use crate::ranks::RankSpread;

/// A region is not to be trusted unless it lasts this many times as long as its probes.
const TRUSTED_PROBE_COSTS: f64 = 10.0;

/// What a region's times were read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// The host's clock. Around a kernel launch it times the launch.
    #[default]
    Host,
    /// Events on the GPU stream.
    Gpu,
    /// Events of the GPU emulator, which say nothing about a real GPU.
    Emulated,
}

/// How the bytes and operations of a region relate to the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Accuracy {
    /// They are exact.
    #[default]
    Exact,
    /// Data decides how much work is done, and they are upper bounds.
    AtMost,
    /// Some of the work could not be counted.
    AtLeast,
    /// Both: they are bounds for some of the work and leave other work out.
    Rough,
}

impl Accuracy {
    /// The accuracy of a sum.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exact, either) | (either, Self::Exact) => either,
            _ if self == other => self,
            _ => Self::Rough,
        }
    }
}

/// The MPI messages of one size class.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MessageBin {
    /// The number of calls.
    pub calls: f64,
    /// Their bytes.
    pub bytes: f64,
    /// Their time.
    pub total_ns: f64,
}

/// One site as one provider saw it, summed over executions, processes and ranks.
///
/// ```
/// use flowprobe_report::Region;
///
/// let triad = Region { count: 4, total_ns: 8e6, wall_ns: 8e6, bytes: Some(96e6), ..Region::default() };
/// assert_eq!((triad.mean_ns(), triad.gb_per_s(), triad.gflop_per_s()), (2e6, Some(12.0), None));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// An index into [`Report::modules`](crate::Report::modules).
    pub module: usize,
    /// An index into that module's sites.
    pub site: usize,
    /// The provider that measured it.
    pub provider: String,
    /// The clock of its times.
    pub clock: Clock,
    /// The index of the nearest region of the same provider around it.
    pub parent: Option<usize>,
    /// The number of regions around it.
    pub depth: usize,
    /// Executions. A parallel map counts once, however many threads share it. It is 0 if only samples tell of the region.
    pub count: u64,
    /// The executions that were measured. If that is not all, the sums are estimates.
    pub sampled: u64,
    /// The executions that went unmeasured because no GPU event was free.
    pub dropped: u64,
    /// The time of all executions. Inside a parallel map, the threads' times add up.
    pub total_ns: f64,
    /// The part of that time which lies in no region below.
    pub self_ns: f64,
    /// Like `total_ns`, but inside a parallel map only the busiest thread counts.
    pub wall_ns: f64,
    /// `wall_ns` as a fraction of all that this provider timed.
    pub share: f64,
    /// The durations of the measured executions.
    pub durations: Histogram,
    /// The most threads that ran it in one process.
    pub threads: u32,
    /// How much longer the busiest thread worked than the mean thread, as a fraction.
    pub thread_imbalance: Option<f64>,
    /// The bytes that the innermost memlets moved; for an MPI call, the bytes of its messages.
    pub bytes: Option<f64>,
    /// The distinct bytes that each execution touched, summed over executions.
    pub distinct_bytes: Option<f64>,
    /// Floating-point operations.
    pub flops: Option<f64>,
    /// How far to trust `bytes` and `flops`.
    pub accuracy: Accuracy,
    /// The cost of one probe in the slowest process that ran it.
    pub probe_cost_ns: f64,
    /// How many probes of the regions inside it ran in its time.
    pub inner_probes: f64,
    /// The least and the greatest median duration among processes that are not MPI ranks: the noise between runs.
    pub run_medians_ns: Option<(f64, f64)>,
    /// Its time across ranks, if the processes were ranks.
    pub ranks: Option<RankSpread>,
    /// Hardware and software counters by name.
    pub counters: IndexMap<String, f64>,
    /// Energy by zone.
    pub joules: IndexMap<String, f64>,
    /// MPI messages by size: bin `k` holds sizes below `2^k` that no smaller bin holds.
    pub message_sizes: BTreeMap<u8, MessageBin>,
    /// The part of an MPI collective's time that was spent waiting for other ranks, or of a sampled map's for other threads.
    pub wait_ns: Option<f64>,
    /// The host's clock saw only the launch of this region's work.
    pub launch_only: bool,
}

impl Region {
    /// Whether the sums were scaled up from a sample.
    pub fn is_estimate(&self) -> bool {
        self.sampled < self.count
    }

    /// Whether its times come from samples of the program counter, and not from a probe.
    pub fn is_from_samples(&self) -> bool {
        self.count == 0 && self.is_beside_samples()
    }

    /// Whether its provider takes samples.
    pub(crate) fn is_beside_samples(&self) -> bool {
        matches!(self.provider.as_str(), "auto" | "hotspots")
    }

    /// How its times were obtained: by `timer`, `events` or `samples`.
    pub fn method(&self) -> &'static str {
        match self.clock {
            _ if self.is_from_samples() => "samples",
            Clock::Host => "timer",
            Clock::Gpu | Clock::Emulated => "events",
        }
    }

    /// The mean duration of an execution.
    pub fn mean_ns(&self) -> f64 {
        self.total_ns / self.count.max(1) as f64
    }

    /// Whether it is too short to trust beside the cost of its own probe and of those inside it.
    pub fn is_too_short(&self) -> bool {
        let probes_ns = (self.count as f64 + self.inner_probes) * self.probe_cost_ns;
        self.clock == Clock::Host && self.sampled > 0 && self.total_ns < TRUSTED_PROBE_COSTS * probes_ns
    }

    /// Bytes accessed per nanosecond, which is GB/s.
    pub fn gb_per_s(&self) -> Option<f64> {
        self.rate(self.bytes)
    }

    /// Distinct bytes per nanosecond: the traffic that no cache can save within one execution.
    pub fn distinct_gb_per_s(&self) -> Option<f64> {
        self.rate(self.distinct_bytes)
    }

    /// Operations per nanosecond, which is GFLOP/s.
    pub fn gflop_per_s(&self) -> Option<f64> {
        self.rate(self.flops)
    }

    /// Operations per distinct byte.
    pub fn intensity(&self) -> Option<f64> {
        Some(self.flops? / self.distinct_bytes.filter(|&bytes| bytes > 0.0)?)
    }

    fn rate(&self, amount: Option<f64>) -> Option<f64> {
        amount.filter(|_| self.wall_ns > 0.0 && !self.launch_only).map(|amount| amount / self.wall_ns)
    }
}
