//! The terminal report: a heading, the [`summary`], a tree of times for each clock, and the other [`sections`].

use std::collections::{HashMap, HashSet};

use super::grid::Grid;
use super::shown::{self, Marks, Row, events_in_auto};
use super::text::{left_out, plural, wrap};
use super::{sections, summary, units};
use crate::host_regions;
use crate::report::Report;
use crate::select::{Filter, by_provider};

/// Unless all rows are asked for, a tree keeps about this many.
const MAX_ROWS: usize = 60;

/// Providers whose times are only a by-product of what they measure.
const COUNTING_PROVIDERS: [&str; 6] = ["likwid", "likwid-gpu", "papi", "perf", "energy", "memory"];

/// How to lay out the table.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// Which regions to show, and whether as a tree or a list.
    pub filter: Filter,
    /// Show every row, however long the table gets.
    pub all: bool,
}

/// The report as text, at most 100 columns wide.
///
/// ```
/// use flowprobe_report::{Report, TableOptions, table};
///
/// let report = Report::load(&["tests/released"])?;
/// let text = table(&report, &TableOptions::default());
/// assert!(text.lines().any(|line| line.contains("map smooth_7") && line.contains("41.5 ms")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn table(report: &Report, options: &TableOptions) -> String {
    let mut chosen = options.filter.apply(report);
    let events = events_in_auto(report, &chosen);
    let moved: HashSet<usize> = events.values().copied().collect();
    chosen.retain(|index| !moved.contains(index));
    let (what, rest) = heading(report);
    let mut out = wrap(&format!("{what} {rest}")) + &summary::prediction(report);
    if options.filter.keeps_the_tree() {
        out += &summary::answers(report, options.all);
    }
    let mut marks = Marks::new();
    let counts_only = |group: &[usize]| COUNTING_PROVIDERS.contains(&report.regions[group[0]].provider.as_str());
    let has_times = by_provider(report, &chosen).any(|group| !counts_only(group));
    for group in by_provider(report, &chosen) {
        let shown =
            if options.all || options.filter.is_flat() { group.to_vec() } else { largest(report, group, &events) };
        let shows_times = !(has_times && counts_only(group));
        if shows_times {
            out += &times(report, &shown, &options.filter, &events, &mut marks);
            out += &left_out(group.len(), shown.len(), "smaller region");
        }
        out += &recorded(report, group, &shown, shows_times);
    }
    if chosen.is_empty() {
        out +=
            if report.regions.is_empty() { "\nNo measured region ran.\n" } else { "\nNo region passes the filters.\n" };
    }
    out += &sections::memory(report, if options.all { usize::MAX } else { MAX_ROWS / 3 });
    out += &sections::timeline(report, if options.all { usize::MAX } else { MAX_ROWS / 3 });

    let mut remarks: Vec<String> = marks.into_iter().map(|mark| mark.meaning(report)).collect();
    remarks.extend(sections::findings(report));
    if !remarks.is_empty() {
        out.push('\n');
        out.extend(remarks.iter().map(|remark| wrap(remark)));
    }
    out
}

/// The sections on what one provider recorded besides times.
pub(crate) fn recorded(report: &Report, group: &[usize], shown: &[usize], with_times: bool) -> String {
    let timed = with_times.then(|| sections::ranks(report, shown) + &sections::messages(report, group));
    timed.unwrap_or_default() + &sections::counters(report, shown)
}

/// What ran, and where and for how long.
pub(crate) fn heading(report: &Report) -> (String, String) {
    let processes = &report.processes;
    let names = report.modules.iter().map(|module| &module.description.graph);
    let what = match &Vec::from_iter(names.filter(|name| *name != host_regions::GRAPH))[..] {
        [name] => (*name).clone(),
        names => plural(names.len(), "graph"),
    };
    let who = match processes.ranks {
        0 | 1 if processes.files == 1 => format!("on {}", processes.host),
        0 | 1 => format!("summed over {}", plural(processes.files, "report")),
        ranks => format!("on {ranks} ranks; calls, total and self are means over the ranks"),
    };
    let calls =
        report.calls().map(|calls| format!(" in {}", plural(calls.round() as usize, "call"))).unwrap_or_default();
    let total = Some(report.run_ns()).filter(|ns| *ns > 0.0).map(|ns| format!(": {}{calls}", units::time(ns)));
    let outside = report.outside_graphs().map(|(ns, whole)| {
        format!("; outside any graph {}, {} of the host's regions", units::time(ns), units::percent(ns / whole))
    });
    (what, who + &total.unwrap_or_default() + &outside.unwrap_or_default())
}

/// The regions with the largest shares, in their order.
fn largest(report: &Report, group: &[usize], events: &HashMap<usize, usize>) -> Vec<usize> {
    let mut shown = group.to_vec();
    let share =
        |index: usize| events.get(&index).map_or(0.0, |&at| report.regions[at].share).max(report.regions[index].share);
    shown.sort_by(|&a, &b| share(b).total_cmp(&share(a)));
    shown.truncate(if report.regions[group[0]].is_beside_samples() { MAX_ROWS / 2 } else { MAX_ROWS });
    shown.sort_unstable();
    shown
}

fn times(
    report: &Report,
    shown: &[usize],
    filter: &Filter,
    events: &HashMap<usize, usize>,
    marks: &mut Marks,
) -> String {
    let first = &report.regions[shown[0]];
    let title = if first.is_beside_samples() { first.provider.clone() } else { shown::title(first) };
    let mut grid = Grid::new(&title, &Vec::from_iter(shown::columns(first).map(|column| column.heading)));
    for &index in shown {
        let outer = report.around(&report.regions[index]);
        let indent = if filter.is_flat() { 0 } else { outer.filter(|at| shown.binary_search(at).is_ok()).count() };
        let Row { label, cells, remark, .. } = shown::row(report, index, events, marks);
        grid.row(indent, &label, cells.into_iter().map(|(text, _)| text).collect());
        grid.remark(remark);
    }
    grid.finish()
}
