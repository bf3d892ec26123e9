//! A comparison as text and as JSON.

use std::{fmt, io};

use serde_json::json;

use super::grid::Grid;
use super::table::{label, remark};
use super::text::{self, plural};
use super::units;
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
            "timer" => label(report, region),
            provider => format!("{} ({provider})", label(report, region)),
        });
        text::printable(&label.unwrap_or_default()).into_owned()
    }

    /// Writes every change as JSON.
    pub fn write_json(&self, mut out: impl io::Write) -> io::Result<()> {
        let side = |report: &Report, region: Option<&Region>| {
            let region = region?;
            let median_ns = region.durations.quantile(0.5);
            Some(json!({"path": report.path(region), "count": region.count, "median_ns": median_ns}))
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
        serde_json::to_writer_pretty(&mut out, &json!({"regions": regions.collect::<Vec<_>>()}))?;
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

fn cells(change: &Change) -> Vec<String> {
    let median = |region: Option<&Region>| region.and_then(|r| r.durations.quantile(0.5)).map(units::time);
    let mut calls: Vec<_> = change.old.into_iter().chain(change.new).map(|r| units::amount(r.count as f64)).collect();
    calls.dedup();
    let signed = |change: f64| format!("{}{}", if change < 0.0 { "" } else { "+" }, units::percent(change));
    let cells = [
        Some(calls.join(" → ")),
        median(change.old),
        median(change.new),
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
                grid.row(0, &self.label(change), cells(change));
                let changed = self.latest(change).filter(|_| change.verdict != Verdict::Same);
                grid.remark(changed.map(|(report, region)| remark(report, region)).unwrap_or_default());
            }
            counts.push(format!("{} {}", group.len(), word(group[0].verdict)));
            hidden += group.len() - shown;
        }
        writeln!(out, "{}: {}", plural(self.changes.len(), "region"), counts.join(", "))?;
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
