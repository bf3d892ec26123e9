//! A comparison as text and as JSON.

use std::{fmt, io};

use serde_json::json;

use super::grid::Grid;
use super::shown::{label, remark};
use super::text::{self, plural};
use super::units;
use crate::comparison::Shift;
use crate::diff::{Change, Diff, Verdict};
use crate::region::Region;
use crate::report::Report;

/// At most this many regions are listed for each verdict other than `slower`.
const MAX_ROWS: usize = 12;

impl Diff<'_> {
    /// The region as the newer report that has it knows it.
    fn latest<'a>(&'a self, change: &Change<'a>) -> Option<(&'a Report, &'a Region)> {
        change.new.map(|region| (self.new, region)).or(change.old.map(|region| (self.old, region)))
    }

    /// The kind and name of a changed region, safe to print.
    pub fn label(&self, change: &Change) -> String {
        let label = self.latest(change).map(|(report, region)| match region.provider.as_str() {
            "timer" | "auto" => label(report, region),
            provider => format!("{} ({provider})", label(report, region)),
        });
        text::printable(&label.unwrap_or_default()).into_owned()
    }

    /// Writes every change as JSON.
    pub fn write_json(&self, mut out: impl io::Write) -> io::Result<()> {
        let side = |report: &Report, region: Option<&Region>| {
            let region = region?;
            let median_ns = region.durations.quantile(0.5);
            Some(
                json!({"path": report.path(region), "count": region.count, "median_ns": median_ns, "total_ns": region.total_ns}),
            )
        };
        let regions = self.changes.iter().filter_map(|change| {
            let (report, region) = self.latest(change)?;
            let site = report.site(region);
            Some(json!({
                "name": site.name, "kind": site.kind, "provider": region.provider, "verdict": change.verdict,
                "change": change.change, "noise": change.noise,
                "old": side(self.old, change.old), "new": side(self.new, change.new),
            }))
        });
        let shift = |own: &Shift| {
            json!({
                "name": own.name, "detail": own.detail, "old_ns": own.ns[0], "new_ns": own.ns[1],
                "change_ns": own.change_ns(), "noise_ns": own.noise_ns, "verdict": own.verdict,
            })
        };
        let differs =
            self.circumstances().into_iter().map(|(what, [old, new])| json!({"what": what, "old": old, "new": new}));
        let all = json!({
            "whole": shift(&self.whole()), "differences": Vec::from_iter(differs),
            "functions": Vec::from_iter(self.functions().iter().map(shift)),
            "lines": Vec::from_iter(self.lines().iter().map(shift)), "regions": Vec::from_iter(regions),
        });
        serde_json::to_writer_pretty(&mut out, &all)?;
        writeln!(out)
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Added => "added",
        Verdict::Removed => "removed",
        Verdict::Same => "same",
    }
}

fn signed(change: f64) -> String {
    format!("{}{}", if change < 0.0 { "" } else { "+" }, units::percent(change))
}

/// Such as `+12.0% slower`.
pub(crate) fn brief(change: Option<f64>, verdict: Verdict) -> String {
    format!("{}{}", change.map(|change| signed(change) + " ").unwrap_or_default(), word(verdict))
}

/// What became of the whole run, and what else differs, a sentence each.
pub(crate) fn overall(diff: &Diff<'_>) -> Vec<String> {
    let whole = diff.whole();
    let [old, new] = whole.ns.map(Option::unwrap_or_default);
    let outcome = if whole.verdict == Verdict::Same { "within the noise" } else { word(whole.verdict) };
    let scaled = if diff.scale() == 1.0 { "" } else { " for as many calls" };
    let first = (old > 0.0).then(|| {
        format!(
            "The whole run went from {}{scaled} to {}: {}, {outcome}.",
            units::time(old),
            units::time(new),
            signed(new / old - 1.0)
        )
    });
    let differs = diff
        .circumstances()
        .into_iter()
        .map(|(what, [old, new])| format!("The runs differ in their {what}: {old}, then {new}."));
    first.into_iter().chain(differs).collect()
}

/// The lines or functions that changed.
fn shifts(title: &str, all: &[Shift]) -> String {
    let changed = Vec::from_iter(all.iter().filter(|shift| shift.verdict != Verdict::Same));
    let mut grid = Grid::new(title, &["old", "new", "change", "noise", "verdict"]);
    for shift in changed.iter().take(MAX_ROWS) {
        let [old, new] = shift.ns.map(|ns| ns.map(units::time).unwrap_or_default());
        let change =
            format!("{}{}", if shift.change_ns() < 0.0 { "-" } else { "+" }, units::time(shift.change_ns().abs()));
        let cells = vec![old, new, change, format!("±{}", units::time(shift.noise_ns)), word(shift.verdict).into()];
        grid.row(0, format!("{}  {}", shift.name, shift.detail.as_deref().unwrap_or_default()).trim_end(), cells);
    }
    grid.finish()
}

/// A region that only samples tell of has its time in a call of the graph in place of a median.
fn cells(diff: &Diff<'_>, change: &Change) -> Vec<String> {
    let is_sampled = change.old.into_iter().chain(change.new).any(Region::is_from_samples);
    let median = |report: &Report, region: Option<&Region>| {
        let each_call = || Some(region?.wall_ns / report.ranks() / report.calls()?);
        if is_sampled { each_call() } else { region?.durations.quantile(0.5) }.map(units::time)
    };
    let count = |region: &Region| if is_sampled { "samples".into() } else { units::amount(region.count as f64) };
    let mut calls: Vec<_> = change.old.into_iter().chain(change.new).map(count).collect();
    calls.dedup();
    let cells = [
        Some(calls.join(" → ")),
        median(diff.old, change.old),
        median(diff.new, change.new),
        change.change.map(signed),
        change.noise.map(|noise| if noise < 10.0 { format!("±{}", units::percent(noise)) } else { "too short".into() }),
        Some(word(change.verdict).to_owned()),
    ];
    cells.map(Option::unwrap_or_default).into()
}

impl fmt::Display for Diff<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut grid = Grid::new("median time of a call", &["calls", "old", "new", "change", "noise", "verdict"]);
        let mut counts = Vec::new();
        let mut hidden = 0;
        for group in self.changes.chunk_by(|a, b| a.verdict == b.verdict) {
            let shown = if group[0].verdict == Verdict::Slower { group.len() } else { group.len().min(MAX_ROWS) };
            for change in &group[..shown] {
                grid.row(0, &self.label(change), cells(self, change));
                let changed = self.latest(change).filter(|_| change.verdict != Verdict::Same);
                grid.remark(changed.map(|(report, region)| remark(report, region)).unwrap_or_default());
            }
            counts.push(format!("{} {}", group.len(), word(group[0].verdict)));
            hidden += group.len() - shown;
        }
        overall(self).iter().try_for_each(|sentence| out.write_str(&text::wrap(sentence)))?;
        out.write_str(&(shifts("functions", &self.functions()) + &shifts("lines", &self.lines())))?;
        writeln!(out, "\n{}: {}", plural(self.changes.len(), "region"), counts.join(", "))?;
        out.write_str(&grid.finish())?;
        if hidden > 0 {
            writeln!(out, "{} not shown; --format json has all", plural(hidden, "smaller region"))?;
        }
        if self.lacks_samples() {
            writeln!(
                out,
                "\nWith under 5 calls the noise is unknown and taken to be wide. Run with --repeat 20 or more."
            )?;
        }
        Ok(())
    }
}
