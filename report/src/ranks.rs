//! How time is spread over MPI ranks, in memory that does not grow with their number.

use serde::Serialize;

use crate::region::Region;
use crate::report::Report;

/// Up to this many ranks the median is exact.
const MAX_GROUPS: usize = 256;

/// A rank is slow if it computes this much longer than the typical rank...
const SLOW_RATIO: f64 = 1.2;

/// ...and the difference is more than the scheduler's noise.
const SLOW_EXCESS_NS: f64 = 1e6;

/// One rank's time in a region.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RankTime {
    /// Its number, as the launcher gave it.
    pub rank: u32,
    /// Its wall time in nanoseconds, summed over its executions and report files.
    pub ns: f64,
}

/// The time in a region, across the ranks that ran it.
#[derive(Clone, Debug)]
pub struct RankSpread {
    /// How many ranks ran the region.
    pub ranks: u32,
    /// The fastest of them.
    pub min: RankTime,
    /// The middle one, or the faster of the middle two. Beyond 256 ranks it is a rank close to the middle.
    pub median: RankTime,
    /// The slowest of them.
    pub max: RankTime,
    /// How much longer the slowest rank took than the mean of all ranks, as a fraction. Ranks that never ran the region
    /// count as taking no time.
    pub imbalance: f64,
}

/// A rank that the others have to wait for.
#[derive(Clone, Debug, Serialize)]
pub struct SlowRank {
    /// Its number, as the launcher gave it.
    pub rank: u32,
    /// Its host.
    pub host: String,
    /// Its measured time outside MPI calls.
    pub compute_ns: f64,
    /// The same for the median rank.
    pub median_compute_ns: f64,
    /// The index of the region that best explains the difference.
    pub region: Option<usize>,
}

/// A summary of one time for each rank. Ranks with nearly equal times are grouped once there are too many.
#[derive(Debug, Default)]
pub(crate) struct Sketch {
    /// One member of each group and the group's size, ordered by time.
    groups: Vec<(RankTime, u32)>,
    /// Times that differ only in this many low bits share a group.
    ignored_bits: u32,
    extremes: Option<(RankTime, RankTime)>,
    ranks: u32,
    sum_ns: f64,
}

impl Sketch {
    pub fn add(&mut self, time: RankTime) {
        self.ranks += 1;
        self.sum_ns += time.ns;
        let (min, max) = self.extremes.unwrap_or((time, time));
        self.extremes = Some((if time.ns < min.ns { time } else { min }, if time.ns > max.ns { time } else { max }));

        let bits = self.ignored_bits;
        match self.groups.binary_search_by_key(&group_of(time, bits), |group| group_of(group.0, bits)) {
            Ok(at) => self.groups[at].1 += 1,
            Err(at) => self.groups.insert(at, (time, 1)),
        }
        while self.groups.len() > MAX_GROUPS {
            self.coarsen();
        }
    }

    fn coarsen(&mut self) {
        self.ignored_bits += 1;
        let bits = self.ignored_bits;
        self.groups.dedup_by(|later, kept| {
            let same = group_of(later.0, bits) == group_of(kept.0, bits);
            if same {
                *kept = (if later.1 > kept.1 { later.0 } else { kept.0 }, kept.1 + later.1);
            }
            same
        });
    }

    /// The spread, given how many ranks reported at all.
    pub fn spread(&self, all_ranks: u32) -> Option<RankSpread> {
        let (min, max) = self.extremes?;
        let mut seen = 0;
        let (median, _) = *self.groups.iter().find(|group| {
            seen += group.1;
            seen >= self.ranks.div_ceil(2)
        })?;
        let mean = self.sum_ns / f64::from(all_ranks);
        let imbalance = if mean > 0.0 { (max.ns / mean - 1.0).max(0.0) } else { 0.0 };
        Some(RankSpread { ranks: self.ranks, min, median, max, imbalance })
    }
}

fn group_of(time: RankTime, ignored_bits: u32) -> u64 {
    time.ns.max(0.0).to_bits() >> ignored_bits
}

impl RankSpread {
    /// Whether the slowest rank stands out from the rest.
    fn has_straggler(&self) -> bool {
        self.max.ns > SLOW_RATIO * self.median.ns && self.max.ns - self.median.ns > SLOW_EXCESS_NS
    }

    /// The time that the slowest rank spent beyond the typical one, which may never have run the region.
    fn excess_ns(&self, all_ranks: u32) -> f64 {
        if self.ranks * 2 <= all_ranks { self.max.ns } else { self.max.ns - self.median.ns }
    }
}

/// The rank that computed longest, which ran on `host`, if it stands out.
pub(crate) fn slow_rank(report: &Report, host: String) -> Option<SlowRank> {
    let compute = report.compute.as_ref().filter(|compute| compute.has_straggler())?;
    let rank = compute.max.rank;
    let excess = |region: &Region| {
        let spread = region.ranks.as_ref().filter(|spread| spread.max.rank == rank && !report.site(region).mpi);
        spread.map_or(0.0, |spread| spread.excess_ns(report.processes.ranks))
    };
    // The cause is the innermost region that holds a good part of the largest delay.
    let largest = report.regions.iter().map(excess).fold(0.0, f64::max);
    let causes = report.regions.iter().enumerate().filter(|(_, region)| excess(region) > largest / 2.0);
    let region = causes.max_by_key(|&(index, region)| (region.depth, std::cmp::Reverse(index))).map(|cause| cause.0);
    Some(SlowRank { rank, host, compute_ns: compute.max.ns, median_compute_ns: compute.median.ns, region })
}
