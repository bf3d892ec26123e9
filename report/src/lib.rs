//! Reads, merges and compares the measurements that instrumented programs leave behind.
//!
//! [`Report::load`] merges any number of processes and ranks into one list of [`Region`]s, which [`table`], [`json`],
//! [`csv()`], [`trace`] and [`html()`] present and [`Diff`] compares. The crate knows nothing of graphs or of the
//! compiler: all that it says about a program comes from the [`description`] stored with the measurements, so a report
//! can be read on any machine. It executes nothing, and trusts nothing in the files.
//!
//! The examples read `tests/released`, the report of five calls of a graph `smooth`, each of which runs a parallel map
//! and a copy three times. It was measured by `timer` and `memory`.
//!
//! ```
//! use flowprobe_report::Report;
//!
//! let report = Report::load(&["tests/released"])?;
//! let costliest = report.regions.iter().max_by(|a, b| a.self_ns.total_cmp(&b.self_ns)).unwrap();
//! assert_eq!(report.path(costliest), "smooth/for_5/MapState/smooth_7");
//! assert_eq!(costliest.count, 15);
//! # Ok::<(), flowprobe_report::Error>(())
//! ```

#![warn(missing_docs)]

mod advice;
mod comparison;
pub mod description;
mod diff;
mod files;
mod histogram;
mod host_regions;
mod html;
mod kernels;
mod line_table;
mod lines;
mod load;
mod matching;
mod memory;
mod merge;
mod ranks;
mod region;
mod render;
mod report;
mod roofline;
mod samples;
mod select;
mod setting;
mod source;
mod sum;
mod timeline;
mod traits;
mod tree;
mod verdict;
mod what_if;
mod wire;
mod work;

pub use advice::{Advice, Kind as AdviceKind};
pub use comparison::Shift;
pub use diff::{Change, Diff, Verdict};
pub use histogram::Histogram;
pub use html::html;
pub use lines::{Function, Line};
pub use load::Error;
pub use memory::{Container, Live, Memory, Space};
pub use ranks::{RankSpread, RankTime, SlowRank};
pub use region::{Accuracy, Clock, MessageBin, Region};
pub use render::csv::csv;
pub use render::json::json;
pub use render::table::{TableOptions, table};
pub use render::trace::trace;
pub use report::{Module, Note, Processes, Report};
pub use roofline::{Bandwidth, Limit, Machine, Placement};
pub use samples::Sampled;
pub use select::{Filter, RankSet, SortKey};
pub use timeline::{TimelineSummary, Track};
pub use what_if::{Cut, Prediction, Stretch};
