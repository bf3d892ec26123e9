//! What is shown of each region, and how. The terminal's table and the page both draw these rows, and decide nothing.

use std::collections::{BTreeSet, HashMap};

use super::text::{self, plural};
use super::{hotspots, units};
use crate::region::{Accuracy, Clock, Region};
use crate::report::Report;

pub(crate) type Marks = BTreeSet<Mark>;

pub(crate) struct Column {
    pub heading: &'static str,
    /// Its name in the JSON.
    pub key: &'static str,
}

pub(crate) struct Row {
    /// The figures that stand for the region, which may be those of its work on a GPU.
    pub figures: Region,
    pub label: String,
    /// For each column, its text and the value that it is sorted by.
    pub cells: Vec<(String, Option<f64>)>,
    pub remark: String,
}

/// The provider of `region` and its clock.
pub(crate) fn title(region: &Region) -> String {
    let clock = match region.clock {
        Clock::Host => "host clock",
        Clock::Gpu => "GPU clock",
        Clock::Emulated => "emulated GPU",
    };
    format!("{} ({clock})", region.provider)
}

/// The columns of the tree that `region` is in.
pub(crate) fn columns(region: &Region) -> impl Iterator<Item = Column> + use<> {
    let is_sampled = region.is_beside_samples();
    let all = [
        ("by", "method", is_sampled),
        ("calls", "count", true),
        ("total", "total_ns", true),
        ("self", "self_ns", true),
        ("share", "share", true),
        ("95%", "share_error", is_sampled),
        ("median", "median_ns", !is_sampled),
        ("p99", "p99_ns", !is_sampled),
        ("imbal", "thread_imbalance", true),
        ("GB/s", "gb_per_s", true),
        ("GFLOP/s", "gflop_per_s", true),
    ];
    all.into_iter().filter(|(.., is_shown)| *is_shown).map(|(heading, key, _)| Column { heading, key })
}

/// For each launch in the tree of `auto`, the region of the events that timed its work. The table shows that in its place.
pub(crate) fn events_in_auto(report: &Report, chosen: &[usize]) -> HashMap<usize, usize> {
    let regions = || chosen.iter().map(|&index| (index, &report.regions[index]));
    let on_device = regions().filter(|(_, region)| region.clock != Clock::Host);
    let events: HashMap<_, _> = on_device.map(|(index, region)| ((region.module, region.site), index)).collect();
    let launches = regions().filter(|(_, region)| region.provider == "auto");
    launches.filter_map(|(index, region)| Some((index, *events.get(&(region.module, region.site))?))).collect()
}

/// A sign in the table that a line below it explains.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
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

    pub fn meaning(self, report: &Report) -> String {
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

/// The kind and the name, and the graph where that is not plain.
pub(crate) fn label(report: &Report, region: &Region) -> String {
    let site = report.site(region);
    let graph = report.graph(region);
    if matches!(site.kind.as_str(), "copy" | "alloc" | "init") {
        // These names begin with what they do.
        site.name.clone()
    } else if report.modules.len() > 1
        && region.parent.is_none()
        && ![&site.name, crate::host_regions::GRAPH].contains(&graph)
    {
        format!("{} {graph}/{}", site.kind, site.name)
    } else {
        format!("{} {}", site.kind, site.name)
    }
}

pub(crate) fn row(report: &Report, index: usize, events: &HashMap<usize, usize>, marks: &mut Marks) -> Row {
    let own = &report.regions[index];
    let on_device = events.get(&index).map(|&at| {
        let (timed, call) = (&report.regions[at], report.around(own).last().map(|call| &report.regions[call]));
        let share = call.map_or(timed.share, |call| call.share * timed.wall_ns / call.wall_ns);
        Region { share, ..timed.clone() }
    });
    let region = on_device.unwrap_or_else(|| own.clone());
    let mut sign = |mark: Mark, applies: bool| {
        marks.extend(applies.then_some(mark));
        if applies { mark.sign() } else { "" }
    };
    let flags = [sign(Mark::TooShort, region.is_too_short()), sign(Mark::Launch, region.launch_only)].concat();
    let estimate = sign(Mark::Estimate, region.is_estimate());
    let has_rates = rate(&region, region.gb_per_s()).is_some();
    let bound = match region.accuracy {
        Accuracy::Exact => "",
        Accuracy::AtMost => sign(Mark::AtMost, has_rates),
        Accuracy::AtLeast => sign(Mark::AtLeast, has_rates),
        Accuracy::Rough => sign(Mark::Rough, has_rates),
    };
    Row {
        label: format!("{} {flags}", label(report, &region)).trim_end().to_owned(),
        cells: columns(own).map(|column| cell(report, &region, column.key, [estimate, bound])).collect(),
        remark: remark(report, &region),
        figures: region,
    }
}

/// The emulator's rates say nothing about a GPU.
pub(crate) fn rate(region: &Region, rate: Option<f64>) -> Option<f64> {
    rate.filter(|&rate| rate >= 0.005 && region.clock != Clock::Emulated)
}

fn cell(report: &Report, region: &Region, key: &str, [estimate, bound]: [&str; 2]) -> (String, Option<f64>) {
    let shown = |value: Option<f64>, text: &dyn Fn(f64) -> String| (value.map(text).unwrap_or_default(), value);
    let is_unknown = region.sampled == 0 && !region.is_from_samples();
    let sum =
        |ns: f64| if is_unknown { "?".to_owned() } else { format!("{estimate}{}", units::time(ns / report.ranks())) };
    let bounded = |rate: f64| format!("{bound}{}", units::digits(rate));
    match key {
        "method" => (
            if region.clock == Clock::Emulated { "emulator" } else { region.method() }.into(),
            Some(region.count.min(1) as f64),
        ),
        "count" => shown((!region.is_from_samples()).then(|| region.count as f64 / report.ranks()), &units::amount),
        "total_ns" => shown(Some(region.total_ns), &sum),
        "self_ns" => shown(Some(region.self_ns), &sum),
        "share" => shown(Some(region.share), &units::percent),
        "share_error" => shown(report.share_error(region), &|error| hotspots::error(Some(error))),
        "median_ns" => shown(region.durations.quantile(0.5), &units::time),
        "p99_ns" => shown(region.durations.quantile(0.99), &units::time),
        "thread_imbalance" => shown(region.thread_imbalance, &|imbalance| format!("{:.0}%", 100.0 * imbalance)),
        "gb_per_s" => shown(rate(region, region.gb_per_s()), &bounded),
        _ => shown(rate(region, region.gflop_per_s()), &bounded),
    }
}

/// What a map or node writes, where it comes from, and what holds it back.
pub(crate) fn remark(report: &Report, region: &Region) -> String {
    let site = report.site(region);
    let holds_code = matches!(site.kind.as_str(), "map" | "node");
    let samples = report.samples_of(region).map(|samples| &samples[usize::from(holds_code)]);
    let callees = samples.map(|samples| hotspots::callees(samples, region.wall_ns)).unwrap_or_default();
    if !holds_code {
        return callees;
    }
    let mut parts = Vec::from_iter((!callees.is_empty()).then_some(callees));
    let functions = Vec::from_iter(report.functions_in(region));
    parts.extend((functions.len() > 1).then(|| format!("of {}", functions.join(" + "))));
    if !site.writes.is_empty() {
        parts.push(format!("writes {}", text::fit(&site.writes.join(", "), 28)));
    }
    parts.extend(site.source.as_deref().map(|source| text::fit(source, 28)));
    let intensity = region.intensity().filter(|&intensity| intensity > 0.0);
    parts.extend(intensity.map(|intensity| format!("{} flop/B", units::digits(intensity))));
    parts.extend(report.verdict(region).map(|verdict| verdict.text));
    parts.extend(report.modules[region.module].description.kernel_remark(region.site));
    if region.dropped > 0 {
        parts.push(format!("{} not timed", plural(region.dropped as usize, "call")));
    }
    parts.join("; ")
}
