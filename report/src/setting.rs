//! What is known about the circumstances of a run, beyond its times.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::report::Report;
use crate::source::SourceFile;
use crate::wire;

/// The machine, as the first process saw it.
#[derive(Debug, Default)]
pub(crate) struct Host {
    pub processor: Option<String>,
    /// The threads that a team would have.
    pub threads: Option<u32>,
    pub cpus: Option<u32>,
    /// The ranks that share it.
    pub ranks: u32,
}

/// One for each of the report's modules.
#[derive(Debug, Default)]
pub(crate) struct Library {
    /// Where its sources are kept, if they are.
    pub kept_sources: PathBuf,
    /// By the name that source positions have for them.
    pub sources: BTreeMap<String, Arc<SourceFile>>,
    /// The least and the greatest value of each symbol.
    pub sizes: BTreeMap<String, (i64, i64)>,
    /// The page faults and the system's time in each thread's first call, and in the later ones.
    pub system: [(f64, f64); 2],
    /// By site: why the C++ compiler did not vectorise its loop, or nothing if it did.
    pub vectoriser: HashMap<usize, Option<String>>,
}

impl Library {
    pub fn add(&mut self, samples: &wire::Samples) {
        for (name, &(least, most)) in &samples.sizes {
            let known = self.sizes.entry(name.clone()).or_insert((least, most));
            *known = (known.0.min(least), known.1.max(most));
        }
        for (sum, (faults, ns)) in self.system.iter_mut().zip(samples.system) {
            *sum = (sum.0 + faults as f64, sum.1 + ns as f64);
        }
    }
}

impl Report {
    /// The number of ranks, or 1.
    pub(crate) fn ranks(&self) -> f64 {
        f64::from(self.processes.ranks.max(1))
    }

    /// How many threads a process had, if that is known.
    pub(crate) fn threads(&self) -> Option<u32> {
        self.host.threads.or(self.regions.iter().map(|region| region.threads).max().filter(|threads| *threads > 1))
    }

    /// How many of them can run at once.
    pub(crate) fn cores(&self) -> f64 {
        let own = self.host.cpus.map_or(u32::MAX, |cpus| cpus / self.host.ranks.max(1));
        f64::from(self.threads().unwrap_or(1).min(own).max(1))
    }
}
