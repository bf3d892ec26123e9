//! Turns the paths that a user gives into one merged report.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::files;
use crate::merge::Merger;
use crate::report::Report;
use crate::select::RankSet;

/// After this many warnings the rest are only counted.
const MAX_WARNINGS: usize = 20;

/// Why there is no report at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path that was given cannot be opened.
    #[error("cannot read {}: {source}", path.display())]
    Path {
        /// As it was given.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
    /// The folders hold no report files.
    #[error(
        "no report in {0}\n  help: make one with `flowprobe run GRAPH -i auto --report DIR`, or set \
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

impl Report {
    /// Merges report files and the reports in folders. Files that cannot be used are named in
    /// [`warnings`](Self::warnings), as long as one can.
    ///
    /// # Errors
    ///
    /// A path cannot be opened, the folders hold no report, or none of the reports can be used.
    ///
    /// ```
    /// use flowprobe_report::{Error, Report};
    ///
    /// let report = Report::load(&["tests/released"])?;
    /// assert_eq!((report.processes.files, report.warnings.len()), (1, 0));
    /// assert!(matches!(Report::load(&["src"]), Err(Error::NoReports(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        Self::load_ranks(paths, None)
    }

    /// Like [`load`](Self::load), for some ranks only.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load), and [`Error::NoSuchRanks`]. A process that is no MPI rank is in no set of ranks.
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
