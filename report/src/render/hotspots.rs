//! What the terminal report says about samples.

use super::grid::Grid;
use super::text::{fit, left_out, plural};
use super::units;
use crate::report::Report;
use crate::samples::Sampled;

/// So many lines fit on the first screen.
const MAX_LINES: usize = 12;
/// With fewer samples than this, a share can be off by over ten points.
const ENOUGH_SAMPLES: u64 = 100;

pub(super) fn error(error: Option<f64>) -> String {
    error.map(|error| format!("±{:.1}", 100.0 * error)).unwrap_or_default()
}

/// The callees that take a good part of `ns`, each with its part.
pub(super) fn callees(sampled: &Sampled, ns: f64) -> String {
    let large = sampled.ranked_callees().into_iter().filter(|(_, own_ns)| *own_ns > 0.05 * ns).take(3);
    let named = large.map(|(name, own_ns)| format!("{} {:.0}%", fit(name, 24), (100.0 * own_ns / ns).min(100.0)));
    Vec::from_iter(named).join(", ")
}

pub(super) fn lines(report: &Report, all: bool) -> String {
    if !report.is_sampled() {
        return String::new();
    }
    let lines = report.lines();
    let shown = &lines[..if all { lines.len() } else { lines.len().min(MAX_LINES) }];

    let mut grid = Grid::new("hottest lines", &["self", "share", "95%", "of which"]);
    for line in shown {
        let cells = vec![
            units::time(line.self_ns / f64::from(report.processes.ranks.max(1))),
            units::percent(line.share),
            error(line.share_error),
            fit(&callees(&line.sampled, line.self_ns), 40),
        ];
        grid.row(0, &format!("{}:{}", line.file, line.line), cells);
    }
    grid.finish() + &left_out(lines.len(), shown.len(), "smaller line")
}

/// Says so if the samples are too few to trust.
pub(crate) fn shortage(report: &Report) -> Option<String> {
    let count = report.all_samples().count;
    (report.is_sampled() && count < ENOUGH_SAMPLES).then(|| {
        format!(
            "the run was too short for enough samples: it has {}, so shares that come from them are rough. Run longer, \
             as with --repeat",
            plural(count as usize, "sample")
        )
    })
}
