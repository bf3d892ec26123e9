//! The terminal report: a heading, a tree of times for each clock, and the other [`sections`].

use std::collections::{BTreeSet, HashMap, HashSet};

use super::grid::Grid;
use super::text::{self, left_out, plural, wrap};
use super::units;
use super::{hotspots, sections};
use crate::region::{Accuracy, Clock, Region};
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
    let mut out = heading(report) + &hotspots::lines(report, options.all);
    let mut marks = BTreeSet::new();
    let counts_only = |group: &[usize]| COUNTING_PROVIDERS.contains(&report.regions[group[0]].provider.as_str());
    let has_times = by_provider(report, &chosen).any(|group| !counts_only(group));
    for group in by_provider(report, &chosen) {
        let shown =
            if options.all || options.filter.is_flat() { group.to_vec() } else { largest(report, group, &events) };
        if !(has_times && counts_only(group)) {
            out += &times(report, &shown, &options.filter, &events, &mut marks);
            out += &left_out(group.len(), shown.len(), "smaller region");
            out += &sections::ranks(report, &shown);
            out += &sections::messages(report, group);
        }
        out += &sections::counters(report, &shown);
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

fn heading(report: &Report) -> String {
    let processes = &report.processes;
    let what = match report.modules.as_slice() {
        [module] => module.description.graph.clone(),
        modules => plural(modules.len(), "graph"),
    };
    let who = match processes.ranks {
        0 | 1 if processes.files == 1 => format!("on {}", processes.host),
        0 | 1 => format!("summed over {}", plural(processes.files, "report")),
        ranks => format!("on {ranks} ranks; calls, total and self are means over the ranks"),
    };
    wrap(&format!("{what} {who}"))
}

/// For each launch in the tree of `auto`, the region of the events that timed its work. The table shows that in its place.
fn events_in_auto(report: &Report, chosen: &[usize]) -> HashMap<usize, usize> {
    let regions = || chosen.iter().map(|&index| (index, &report.regions[index]));
    let on_device = regions().filter(|(_, region)| region.clock != Clock::Host);
    let events: HashMap<_, _> = on_device.map(|(index, region)| ((region.module, region.site), index)).collect();
    let launches = regions().filter(|(_, region)| region.provider == "auto");
    launches.filter_map(|(index, region)| Some((index, *events.get(&(region.module, region.site))?))).collect()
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

/// A sign in the table that a line below it explains.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    TooShort,
    Launch,
    Estimate,
    AtMost,
    AtLeast,
    Rough,
}

impl Mark {
    fn sign(self) -> &'static str {
        match self {
            Self::TooShort => "!",
            Self::Launch => "^",
            Self::Estimate => "~",
            Self::AtMost => "≤",
            Self::AtLeast => "≥",
            Self::Rough => "≈",
        }
    }

    fn meaning(self, report: &Report) -> String {
        let cost = units::time(report.processes.probe_cost_ns);
        let meaning = match self {
            Self::TooShort => &format!("too short to trust: probes, at {cost} each, take over a tenth of its time"),
            Self::Launch => "the host's clock times only the launch; `-i gpu-events` times the work on the GPU",
            Self::Estimate => "an estimate from a sample of the calls",
            Self::AtMost => "an upper bound: the work depends on the data",
            Self::AtLeast => "a lower bound: some of the work could not be counted",
            Self::Rough => "rough: some of the work depends on the data, and some could not be counted",
        };
        format!("{} {meaning}", self.sign())
    }
}

fn times(
    report: &Report,
    shown: &[usize],
    filter: &Filter,
    events: &HashMap<usize, usize>,
    marks: &mut BTreeSet<Mark>,
) -> String {
    let first = &report.regions[shown[0]];
    let clock = match first.clock {
        Clock::Host => "host clock",
        Clock::Gpu => "GPU clock",
        Clock::Emulated => "emulated GPU",
    };
    let mut grid = if first.is_beside_samples() {
        Grid::new(&first.provider, &["by", "calls", "total", "self", "share", "95%", "imbal", "GB/s", "GFLOP/s"])
    } else {
        let headings = ["calls", "total", "self", "share", "median", "p99", "imbal", "GB/s", "GFLOP/s"];
        Grid::new(&format!("{} ({clock})", first.provider), &headings)
    };
    for &index in shown {
        let region = &report.regions[index];
        let outer = report.around(region);
        let indent = if filter.is_flat() { 0 } else { outer.filter(|at| shown.binary_search(at).is_ok()).count() };
        let on_device = events.get(&index).map(|&at| {
            let (timed, call) = (&report.regions[at], report.around(region).last().map(|call| &report.regions[call]));
            Region {
                share: call.map_or(timed.share, |call| call.share * timed.wall_ns / call.wall_ns),
                ..timed.clone()
            }
        });
        let region = on_device.as_ref().unwrap_or(region);
        let mut sign = |mark: Mark, applies: bool| {
            marks.extend(applies.then_some(mark));
            if applies { mark.sign() } else { "" }
        };
        let flags = [sign(Mark::TooShort, region.is_too_short()), sign(Mark::Launch, region.launch_only)].concat();
        let estimate = sign(Mark::Estimate, region.is_estimate());
        let has_rates = region.gb_per_s().is_some_and(|rate| rate > 0.0) && region.clock != Clock::Emulated;
        let bound = match region.accuracy {
            Accuracy::Exact => "",
            Accuracy::AtMost => sign(Mark::AtMost, has_rates),
            Accuracy::AtLeast => sign(Mark::AtLeast, has_rates),
            Accuracy::Rough => sign(Mark::Rough, has_rates),
        };
        let label = format!("{} {flags}", label(report, region));
        let mut cells = cells(report, region, estimate, bound);
        if first.is_beside_samples() {
            cells.splice(4..6, [hotspots::error(report.share_error(region))]);
            cells.insert(0, if region.clock == Clock::Emulated { "emulator" } else { region.method() }.into());
        }
        grid.row(indent, label.trim_end(), cells);
        grid.remark(remark(report, region));
    }
    grid.finish()
}

/// The kind and the name, and the graph where that is not plain.
pub(super) fn label(report: &Report, region: &Region) -> String {
    let site = report.site(region);
    let graph = report.graph(region);
    if matches!(site.kind.as_str(), "copy" | "alloc" | "init") {
        // These names begin with what they do.
        site.name.clone()
    } else if report.modules.len() > 1 && region.parent.is_none() && site.name != graph {
        format!("{} {graph}/{}", site.kind, site.name)
    } else {
        format!("{} {}", site.kind, site.name)
    }
}

fn cells(report: &Report, region: &Region, estimate: &str, bound: &str) -> Vec<String> {
    let ranks = f64::from(report.processes.ranks.max(1));
    let is_unknown = region.sampled == 0 && !region.is_from_samples();
    let sum = |ns: f64| if is_unknown { "?".to_owned() } else { format!("{estimate}{}", units::time(ns / ranks)) };
    let quantile = |fraction| region.durations.quantile(fraction).map(units::time).unwrap_or_default();
    let rate = |rate: Option<f64>| {
        let rate = rate.filter(|&rate| rate >= 0.005 && region.clock != Clock::Emulated);
        rate.map(|rate| format!("{bound}{}", units::digits(rate))).unwrap_or_default()
    };
    vec![
        if region.is_from_samples() { String::new() } else { units::amount(region.count as f64 / ranks) },
        sum(region.total_ns),
        sum(region.self_ns),
        units::percent(region.share),
        quantile(0.5),
        quantile(0.99),
        region.thread_imbalance.map(|imbalance| format!("{:.0}%", 100.0 * imbalance)).unwrap_or_default(),
        rate(region.gb_per_s()),
        rate(region.gflop_per_s()),
    ]
}

/// What a map or node writes, where it comes from, and what holds it back.
pub(super) fn remark(report: &Report, region: &Region) -> String {
    let site = report.site(region);
    let callees = report.own_samples(region).map(|own| hotspots::callees(own, region.wall_ns)).unwrap_or_default();
    if !matches!(site.kind.as_str(), "map" | "node") {
        return callees;
    }
    let mut parts = Vec::from_iter((!callees.is_empty()).then_some(callees));
    if !site.writes.is_empty() {
        parts.push(format!("writes {}", text::fit(&site.writes.join(", "), 28)));
    }
    parts.extend(site.source.as_deref().map(|source| text::fit(source, 28)));
    let intensity = region.intensity().filter(|&intensity| intensity > 0.0);
    parts.extend(intensity.map(|intensity| format!("{} flop/B", units::digits(intensity))));
    parts.extend(report.placement(region).map(|placement| placement.to_string()));
    if region.dropped > 0 {
        parts.push(format!("{} not timed", plural(region.dropped as usize, "call")));
    }
    parts.join("; ")
}
