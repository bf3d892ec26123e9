//! A machine, and a place on its roofline, as text.

use std::fmt;

use super::grid::Grid;
use super::{text, units};
use crate::roofline::{Limit, Machine, Placement};

impl fmt::Display for Placement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.limit {
            Limit::MemoryBound => write!(out, "memory-bound, {:.0}% of roof", 100.0 * self.of_roof),
            Limit::ComputeBound => write!(out, "compute-bound, {:.0}% of roof", 100.0 * self.of_roof),
            Limit::TooSmall => write!(out, "too small for threads"),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{} with {}", text::printable(&self.host), text::plural(self.threads as usize, "thread"))?;
        writeln!(out, "peak: {} GFLOP/s in double precision", units::digits(self.peak_gflop_per_s))?;
        writeln!(out, "starting and joining the threads: {}", units::time(self.team_ns))?;
        out.write_str(&self.bandwidths())
    }
}

impl Machine {
    /// As text, if these are the limits of a GPU.
    pub fn as_gpu(&self) -> String {
        let (peak, launch) = (units::digits(self.peak_gflop_per_s), units::time(self.team_ns));
        let head = format!("GPU ({})\npeak: {peak} GFLOP/s in double precision\n", text::printable(&self.host));
        format!("{head}an empty kernel: {launch}\n{}", self.bandwidths())
    }

    fn bandwidths(&self) -> String {
        let mut grid = Grid::new("working set", &["GB/s"]);
        for level in &self.bandwidth {
            grid.row(0, &units::bytes(level.bytes), vec![units::digits(level.gb_per_s)]);
        }
        grid.finish()
    }
}
