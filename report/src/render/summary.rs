//! The first screen of the terminal report: where the time went in the user's terms, and what to do about it.

use super::grid::Grid;
use super::text::{left_out, wrap};
use super::{hotspots, shown, units};
use crate::report::Report;
use crate::what_if::Prediction;

/// So many of each fit on the first screen.
const MAX_FUNCTIONS: usize = 4;
const MAX_LINES: usize = 7;
const MAX_ADVICE: usize = 3;
const MAX_STRETCHES: usize = 10;
/// Where a line's callees would take more room than this, only the first is named.
const MAX_CALLEES_WIDTH: usize = 24;

pub(super) fn answers(report: &Report, all: bool) -> String {
    let most = |usual: usize| if all { usize::MAX } else { usual };
    let cells =
        |ns: f64, share, error| vec![units::time(ns / report.ranks()), units::percent(share), hotspots::error(error)];

    let mut grid = Grid::new("hottest functions", &["self", "share", "95%"]);
    for function in report.functions().iter().take(most(MAX_FUNCTIONS)) {
        let line = function.line.map(|line| format!(":{line}")).unwrap_or_default();
        let label = format!("{}  {}{line}", function.name, function.file);
        grid.row(0, &label, cells(function.self_ns, function.share, function.share_error));
    }
    let mut out = grid.finish();

    let (lines, mut grid) = (report.lines(), Grid::new("hottest lines", &["self", "share", "95%", "of which"]));
    for line in lines.iter().take(most(MAX_LINES)) {
        let mut cells = cells(line.self_ns, line.share, line.share_error);
        let callees = hotspots::callees(&line.sampled, line.self_ns);
        let first = callees.split(", ").next().filter(|_| callees.len() > MAX_CALLEES_WIDTH);
        cells.push(first.unwrap_or(&callees).to_owned());
        let label = format!("{}:{}  {}", line.file, line.line, line.text.as_deref().unwrap_or_default());
        grid.row(0, label.trim_end(), cells);
    }
    out += &grid.finish();

    let advice = report.advice();
    out += if advice.is_empty() { "" } else { "\nadvice\n" };
    for advice in advice.iter().take(most(MAX_ADVICE)) {
        out += &wrap(&format!("{} {}", gain(report, advice), advice.message));
    }
    out + &left_out(advice.len(), most(MAX_ADVICE), "more item")
}

/// Such as `[stride: gains about 1.20 s, 40%]`.
pub(crate) fn gain(report: &Report, advice: &crate::Advice) -> String {
    let (kind, percent) = (advice.kind.word(), 100.0 * advice.gain_ns / report.run_ns());
    format!("[{kind}: gains about {}, {percent:.0}%]", units::time(advice.gain_ns))
}

pub(crate) fn prediction(report: &Report) -> String {
    let Some(Prediction { cuts, baseline_ns, predicted_ns, is_replayed, critical_path }) = &report.prediction else {
        return String::new();
    };
    let method = match is_replayed {
        true => "This replays the timeline",
        false => {
            "This is an upper bound on the gain, from the sums. With a whole timeline (`run --timeline`), it follows \
                  what waits for what"
        }
    };
    let out = wrap(&format!(
        "With {}, {} become {}: a gain of {}. {method}.",
        Vec::from_iter(cuts.iter().map(ToString::to_string)).join(" and "),
        units::time(*baseline_ns),
        units::time(*predicted_ns),
        units::percent(1.0 - predicted_ns / baseline_ns.max(1.0)),
    ));
    let mut grid = Grid::new("critical path", &["rank", "measured", "predicted"]);
    for stretch in critical_path.iter().take(MAX_STRETCHES) {
        let rank = stretch.rank.map(|rank| format!("#{rank}")).unwrap_or_default();
        let cells = [rank].into_iter().chain(stretch.ns.map(units::time)).collect();
        grid.row(0, &shown::label(report, &report.regions[stretch.region]), cells);
    }
    format!("\n{out}{}", grid.finish())
}
