//! The merged report, and how files become one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::description::{Description, Site};
use crate::files;
use crate::memory::Memory;
use crate::merge::Merger;
use crate::ranks::{RankSet, RankSpread, SlowRank};
use crate::region::Region;
use crate::roofline::Machine;
use crate::timeline::{Timeline, TimelineSummary};

/// After this many warnings the rest are only counted.
const MAX_WARNINGS: usize = 20;

/// Why there is no report at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path that was given cannot be opened.
    #[error("cannot read {}: {source}", path.display())]
    Path {
        /// The path.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
    /// The folders hold no report files.
    #[error(
        "no report in {0}\n  help: make one with `flowprobe run GRAPH -i timer --report DIR`, or set \
         FLOWPROBE_REPORT_DIR for a measured library"
    )]
    NoReports(String),
    /// There are files, but none could be used.
    #[error("no usable report:\n  {}", .0.join("\n  "))]
    Unreadable(Vec<String>),
    /// There are reports, but none from the chosen ranks.
    #[error("no report is from the chosen ranks")]
    NoSuchRanks,
}

/// A generated library.
#[derive(Debug)]
pub struct Module {
    /// What the compiler said about it.
    pub description: Description,
    /// What the `memory` provider recorded.
    pub memory: Memory,
}

/// The processes that wrote the reports.
#[derive(Debug, Default, Serialize)]
pub struct Processes {
    /// The number of report files that were merged.
    pub files: usize,
    /// How many of them were written while the process was still running.
    pub incomplete: usize,
    /// The number of different ranks among them.
    pub ranks: u32,
    /// The number of ranks that the launcher started.
    pub launched_ranks: Option<u32>,
    /// The host of the first.
    pub host: String,
    /// The longest wall time.
    pub elapsed_ns: u64,
    /// The largest resident size.
    pub peak_rss_bytes: u64,
    /// The highest cost of one `timer` probe.
    pub probe_cost_ns: f64,
}

/// Something that the measured program had to say, such as a counter that could not be read.
#[derive(Debug, Serialize)]
pub struct Note {
    /// The words.
    pub text: String,
    /// In how many reports they appear.
    pub times: usize,
}

/// The measurements of any number of processes, merged.
#[derive(Debug, Default)]
pub struct Report {
    /// The libraries that were measured.
    pub modules: Vec<Module>,
    /// The regions, provider by provider, each followed by those inside it.
    pub regions: Vec<Region>,
    /// Who wrote the reports.
    pub processes: Processes,
    /// Each rank's measured time outside MPI calls.
    pub compute: Option<RankSpread>,
    /// The rank that the others wait for, if there is one.
    pub slow_rank: Option<SlowRank>,
    /// What the programs had to say.
    pub notes: Vec<Note>,
    /// What had to be left out, and why.
    pub warnings: Vec<String>,
    /// The machine whose roofline the regions are placed on. The caller sets it.
    pub machine: Option<Machine>,
    /// What the timelines hold, after [`Report::summarise_timelines`].
    pub timeline: Option<TimelineSummary>,
    pub(crate) timelines: Vec<Timeline>,
}

impl Report {
    /// Merges report files and the reports in folders. Files that cannot be used are named in
    /// [`warnings`](Self::warnings), as long as one can.
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        Self::load_ranks(paths, None)
    }

    /// Like [`load`](Self::load), for some ranks only.
    pub fn load_ranks(paths: &[impl AsRef<Path>], ranks: Option<&RankSet>) -> Result<Self, Error> {
        let mut merger = Merger::default();
        // A rank may have several files. Taking them together lets the merge forget each rank when it is done.
        let mut by_rank = Vec::new();
        for path in find(paths)? {
            match files::rank_of(&path) {
                Ok(rank) => by_rank.push((rank, path)),
                Err(why) => merger.skip(&path, &why),
            }
        }
        if let Some(ranks) = ranks.filter(|_| !by_rank.is_empty()) {
            by_rank.retain(|(rank, _)| rank.is_some_and(|rank| ranks.contains(rank)));
            if by_rank.is_empty() {
                return Err(Error::NoSuchRanks);
            }
        }
        by_rank.sort();
        for group in by_rank.chunk_by(|a, b| a.0 == b.0) {
            merger.add_rank(group[0].0, group.iter().map(|(_, path)| path.as_path()));
        }

        let mut report = merger.finish();
        if report.warnings.len() > MAX_WARNINGS {
            let more = report.warnings.split_off(MAX_WARNINGS).len();
            report.warnings.push(format!("and {more} more"));
        }
        if report.processes.files == 0 || (report.modules.is_empty() && !report.warnings.is_empty()) {
            return Err(Error::Unreadable(report.warnings));
        }
        Ok(report)
    }

    /// The site that `region` measures.
    pub fn site(&self, region: &Region) -> &Site {
        &self.modules[region.module].description.sites[region.site]
    }

    /// The name of the graph that `region` is in.
    pub fn graph(&self, region: &Region) -> &str {
        &self.modules[region.module].description.graph
    }

    /// The names of the sites around `region` and its own, from the outside in, joined by `/`.
    pub fn path(&self, region: &Region) -> String {
        let description = &self.modules[region.module].description;
        let sites = std::iter::once(region.site).chain(description.ancestors(region.site));
        let wholes = sites.filter(|&site| description.whole_of(site).is_none());
        let mut names: Vec<&str> = wholes.map(|site| description.sites[site].name.as_str()).collect();
        names.reverse();
        names.join("/")
    }
}

/// The files that `paths` stand for, each once.
fn find(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>, Error> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let failed = |source| Error::Path { path: path.to_owned(), source };
        let real = path.canonicalize().map_err(failed)?;
        if real.is_dir() {
            let files = files::reports_in(path).map_err(failed)?;
            found.extend(files.into_iter().filter(|file| seen.insert(real.join(file.file_name().unwrap_or_default()))));
        } else if seen.insert(real) {
            found.push(path.to_owned());
        }
    }
    if found.is_empty() {
        let names: Vec<_> = paths.iter().map(|path| path.as_ref().display().to_string()).collect();
        return Err(Error::NoReports(names.join(", ")));
    }
    Ok(found)
}
