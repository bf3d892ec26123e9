//! The parts of the terminal report that appear only when there is something to put in them.

use indexmap::IndexSet;

use super::grid::Grid;
use super::shown::label;
use super::text::{self, left_out, plural};
use super::units;
use crate::ranks::{RankSpread, RankTime};
use crate::region::Region;
use crate::report::{Module, Report};

/// Counters are shown this many to a table.
const COUNTER_COLUMNS: usize = 3;

fn regions<'a>(report: &'a Report, shown: &'a [usize]) -> impl Iterator<Item = &'a Region> + Clone {
    shown.iter().map(|&index| &report.regions[index])
}

pub(super) fn ranks(report: &Report, shown: &[usize]) -> String {
    if report.processes.ranks < 2 {
        return String::new();
    }
    let cells = |spread: &RankSpread| {
        let time = |time: RankTime| [units::time(time.ns), format!("#{}", time.rank)];
        let times = [spread.min, spread.median, spread.max].into_iter().flat_map(time);
        [spread.ranks.to_string()].into_iter().chain(times).chain([units::percent(spread.imbalance)]).collect()
    };
    let headings = ["ranks", "min", "rank", "median", "rank", "max", "rank", "imbalance"];
    let mut grid = Grid::new("across ranks", &headings);
    for region in regions(report, shown) {
        if let Some(spread) = &region.ranks {
            grid.row(region.depth, &label(report, region), cells(spread));
        }
    }
    grid.finish()
}

pub(super) fn messages(report: &Report, shown: &[usize]) -> String {
    let mut grid = Grid::new("MPI, all ranks", &["calls", "bytes", "time", "waiting"]);
    for region in regions(report, shown).filter(|region| report.site(region).mpi) {
        let row = |calls, bytes, ns, wait: Option<f64>| {
            vec![units::amount(calls), units::bytes(bytes), units::time(ns), wait.map(units::time).unwrap_or_default()]
        };
        let bytes = region.message_sizes.values().map(|bin| bin.bytes).sum();
        grid.row(0, &report.site(region).name, row(region.count as f64, bytes, region.total_ns, region.wait_ns));
        for (&bin, sum) in &region.message_sizes {
            let [least, most] = [i32::from(bin) - 1, i32::from(bin)].map(|bits| 2f64.powi(bits));
            let sizes = if bin == 0 {
                "empty".into()
            } else {
                format!("{} to {}", units::bytes(least), units::bytes(most - 1.0))
            };
            grid.row(2, &sizes, row(sum.calls, sum.bytes, sum.total_ns, None));
        }
    }
    grid.finish()
}

/// Counters and energy, summed over threads and ranks.
pub(super) fn counters(report: &Report, shown: &[usize]) -> String {
    type Sums = indexmap::IndexMap<String, f64>;
    let table = |sums: fn(&Region) -> &Sums, unit: fn(f64) -> String| {
        let rows = regions(report, shown).filter(|region| !sums(region).is_empty());
        let names: IndexSet<&String> = rows.clone().flat_map(|region| sums(region).keys()).collect();
        let mut out = String::new();
        for names in Vec::from_iter(names).chunks(COUNTER_COLUMNS) {
            let headings: Vec<String> = names.iter().map(|name| text::fit(name, 22)).collect();
            let mut grid =
                Grid::new(&report.regions[shown[0]].provider, &Vec::from_iter(headings.iter().map(String::as_str)));
            for region in rows.clone() {
                let sign = if region.is_estimate() { "~" } else { "" };
                let cell = |name: &&String| sums(region).get(*name).map(|&sum| format!("{sign}{}", unit(sum)));
                let cells = names.iter().map(|name| cell(name).unwrap_or_default());
                grid.row(region.depth, &label(report, region), cells.collect());
            }
            out += &grid.finish();
        }
        out
    };
    table(|region| &region.counters, units::amount) + &table(|region| &region.joules, units::joules)
}

/// `name`, with its graph if there are several.
fn qualified(report: &Report, module: &Module, name: &str) -> String {
    if report.modules.len() == 1 { name.to_owned() } else { format!("{}/{name}", module.description.graph) }
}

/// The largest containers, and what each memory space held at its peak.
pub(crate) fn memory(report: &Report, max_rows: usize) -> String {
    containers(report, max_rows) + &peaks(report, max_rows)
}

fn containers(report: &Report, max_rows: usize) -> String {
    let mut containers: Vec<_> =
        report.modules.iter().flat_map(|m| m.memory.containers.iter().map(move |c| (m, c))).collect();
    containers.sort_by_key(|(_, container)| std::cmp::Reverse(container.largest_bytes));
    let mut grid = Grid::new("memory", &["space", "allocations", "largest", "in all"]);
    for (module, container) in containers.iter().take(max_rows) {
        let cells = vec![
            text::fit(&container.space, 12),
            units::amount(container.allocations as f64),
            units::bytes(container.largest_bytes as f64),
            units::bytes(container.bytes as f64),
        ];
        grid.row(0, &qualified(report, module, &container.name), cells);
    }
    grid.finish() + &left_out(containers.len(), max_rows, "smaller container")
}

fn peaks(report: &Report, max_rows: usize) -> String {
    let mut out = String::new();
    let mut spaces: Vec<_> = report.modules.iter().flat_map(|m| m.memory.spaces.iter().map(move |s| (m, s))).collect();
    spaces.sort_by_key(|(_, space)| std::cmp::Reverse(space.peak_bytes));
    for (module, space) in spaces.iter().filter(|(_, space)| space.peak_bytes > 0).take(max_rows) {
        let mut live: Vec<_> = space.live_at_peak.iter().collect();
        live.sort_by_key(|live| std::cmp::Reverse(live.bytes));
        let named =
            live.iter().take(max_rows).map(|live| format!("{} ({})", live.name, units::bytes(live.bytes as f64)));
        let more = (live.len() > max_rows).then(|| format!("and {} more", live.len() - max_rows));
        let held = named.chain(more).collect::<Vec<_>>().join(", ");
        out += &text::wrap(&format!(
            "{} peak {}: {held}",
            qualified(report, module, &space.space),
            units::bytes(space.peak_bytes as f64)
        ));
    }
    out
}

pub(crate) fn timeline(report: &Report, max_rows: usize) -> String {
    let Some(timeline) = &report.timeline else { return String::new() };
    let mut grid = Grid::new("timeline", &["events", "span", "in innermost regions", "longest gap"]);
    for track in timeline.tracks.iter().take(max_rows) {
        let span_ns = track.end_ns.saturating_sub(track.start_ns).max(1) as f64;
        let cells = vec![
            units::amount(track.events as f64),
            units::time(span_ns),
            units::percent(track.busy_ns as f64 / span_ns),
            units::time(track.longest_gap_ns as f64),
        ];
        grid.row(0, &track.name, cells);
    }
    grid.finish() + &left_out(timeline.tracks.len(), max_rows, "more track")
}

/// What the reader should know beyond the figures, a sentence each.
pub(crate) fn findings(report: &Report) -> Vec<String> {
    let mut findings = Vec::new();
    if let Some(slow) = &report.slow_rank {
        let [own, median] = [slow.compute_ns, slow.median_compute_ns].map(units::time);
        let cause = slow.region.map(|index| format!(", mostly in {}", label(report, &report.regions[index])));
        findings.push(format!(
            "Slow rank: rank {} on {} spent {own} outside MPI against a median of {median}{}.",
            slow.rank,
            slow.host,
            cause.unwrap_or_default()
        ));
    }
    let processes = &report.processes;
    if let Some(launched) = processes.launched_ranks.filter(|&launched| launched > processes.ranks) {
        findings.push(format!("This covers {} of {launched} ranks.", processes.ranks));
    }
    if processes.incomplete > 0 {
        findings.push(format!(
            "{} written before the program ended: regions that were still open are not counted.",
            plural(processes.incomplete, "report")
        ));
    }
    findings.extend(report.notes.iter().map(|note| match note.times {
        1 => format!("Note: {}", note.text),
        times => format!("Note, in {times} reports: {}", note.text),
    }));
    findings
}
