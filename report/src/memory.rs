//! What the `memory` provider recorded.

use serde::{Deserialize, Serialize};

use crate::wire;

/// The allocations of one library. Over several processes, sums are added and peaks are those of the largest.
///
/// ```
/// use flowprobe_report::Report;
///
/// let report = Report::load(&["tests/released"])?;
/// let host = &report.modules[0].memory.spaces[0];
/// assert_eq!((host.peak_bytes, host.live_at_peak[0].name.as_str()), (8_000_000, "mean"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default, Serialize)]
pub struct Memory {
    /// One entry for each allocation site.
    pub containers: Vec<Container>,
    /// One entry for each memory space.
    pub spaces: Vec<Space>,
}

/// The allocations of one container.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Container {
    /// Its name in the graph.
    pub name: String,
    /// `host`, `pinned` or `device`.
    pub space: String,
    /// The allocation's site.
    pub site: usize,
    /// How often it was allocated.
    pub allocations: u64,
    /// The sum over all allocations.
    pub bytes: u64,
    /// The largest allocation.
    pub largest_bytes: u64,
}

/// The high-water mark of a memory space.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Space {
    /// `host`, `pinned` or `device`.
    pub space: String,
    /// The most that this library held at once.
    pub peak_bytes: u64,
    /// The most that all measured libraries of the process held at once.
    pub process_peak_bytes: u64,
    /// What this library held at its peak.
    pub live_at_peak: Vec<Live>,
}

/// A container that was allocated at the peak.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Live {
    /// Its name in the graph.
    pub name: String,
    /// Its size.
    pub bytes: u64,
}

impl Memory {
    pub(crate) fn add(&mut self, other: wire::Memory) {
        for new in other.containers {
            match self.containers.binary_search_by(|old| (old.site, &old.name).cmp(&(new.site, &new.name))) {
                Ok(at) => {
                    let old = &mut self.containers[at];
                    old.allocations = old.allocations.saturating_add(new.allocations);
                    old.bytes = old.bytes.saturating_add(new.bytes);
                    old.largest_bytes = old.largest_bytes.max(new.largest_bytes);
                }
                Err(at) => self.containers.insert(at, new),
            }
        }
        for new in other.spaces {
            match self.spaces.iter_mut().find(|old| old.space == new.space) {
                Some(old) => {
                    let process_peak_bytes = old.process_peak_bytes.max(new.process_peak_bytes);
                    if new.peak_bytes > old.peak_bytes {
                        *old = new;
                    }
                    old.process_peak_bytes = process_peak_bytes;
                }
                None => self.spaces.push(new),
            }
        }
    }
}
