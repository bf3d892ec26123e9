//! The data of the page.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::comparison::Shift;
use crate::diff::{Change, Diff, Verdict};
use crate::region::{Clock, Region};
use crate::render::shown::{self, Marks, Row};
use crate::render::{diff as changes, hotspots, sections, summary, table, text, units};
use crate::report::Report;
use crate::select::{by_provider, names};

/// So many functions and lines are listed.
const MAX_LISTED: usize = 12;

pub(super) fn page(report: &Report, diff: Option<&Diff<'_>>) -> Value {
    let all = Vec::from_iter(0..report.regions.len());
    let events = shown::events_in_auto(report, &all);
    let changed =
        diff.iter().flat_map(|diff| &diff.changes).filter_map(|change| Some((std::ptr::from_ref(change.new?), change)));
    let changed = HashMap::<_, _>::from_iter(changed);
    let mut files = Files::default();
    let (mut regions, mut trees) = (Vec::new(), Vec::new());
    for group in by_provider(report, &all) {
        let (first, mut marks) = (&report.regions[group[0]], Marks::new());
        for &index in group {
            let mut row = shown::row(report, index, &events, &mut marks);
            row.cells
                .extend(diff.map(|_| change_cell(changed.get(&std::ptr::from_ref(&report.regions[index])).copied())));
            regions.push(region(report, index, row, files.place(report, &report.regions[index])));
        }
        let columns = shown::columns(first).map(|column| [column.heading, column.key]);
        trees.push(json!({
            "title": shown::title(first), "first": group[0], "count": group.len(),
            "columns": Vec::from_iter(columns.chain(diff.map(|_| ["change", "change"]))),
            "legend": Vec::from_iter(marks.into_iter().map(|mark| mark.meaning(report))),
            "roofs": roofs(report, first), "sections": table::recorded(report, group, group, true),
        }));
    }
    let modules = report.modules.iter().map(|module| {
        let description = &module.description;
        json!({"graph": description.graph, "outline": description.outline, "code": description.code})
    });
    let advice = report.advice().into_iter().map(
        |advice| json!({"gain": summary::gain(report, &advice), "message": advice.message, "region": advice.region}),
    );
    let (title, subtitle) = table::heading(report);
    let sections = diff.map(ToString::to_string).unwrap_or_default()
        + &summary::prediction(report)
        + &sections::memory(report, usize::MAX)
        + &sections::timeline(report, usize::MAX);
    let findings =
        [diff.map(changes::overall).unwrap_or_default(), sections::findings(report), report.warnings.clone()];
    json!({
        "title": title, "subtitle": subtitle, "regions": regions, "trees": trees, "modules": Vec::from_iter(modules),
        "functions": functions(report, diff), "lines": lines(report, diff, &mut files), "files": files.0.into_values().collect::<Value>(),
        "listed": MAX_LISTED, "advice": Vec::from_iter(advice), "sections": sections, "findings": findings.concat(),
    })
}

/// The user's files, by name and identity.
#[derive(Default)]
struct Files(IndexMap<(String, Option<u64>), Value>);

impl Files {
    /// The index of the file that `region` comes from, and the line.
    fn place(&mut self, report: &Report, region: &Region) -> Option<(usize, u32)> {
        let (name, line) = report.position(region)?;
        let source = report.source(region.module, name);
        let entry = self.0.entry((name.to_owned(), source.map(|source| source.identity)));
        let index = entry.index();
        entry.or_insert_with(|| json!({"name": name, "lines": source.map(|source| &source.lines)}));
        Some((index, line))
    }
}

fn region(report: &Report, index: usize, row: Row, place: Option<(usize, u32)>) -> Value {
    let (own, figures) = (&report.regions[index], &row.figures);
    let site = report.site(own);
    json!({
        "id": index, "parent": own.parent, "depth": own.depth, "module": own.module, "site": own.site,
        "name": site.name, "label": row.label, "path": report.path(own), "names": Vec::from_iter(names(report, own)),
        "share": figures.share, "self_ns": figures.self_ns, "is_faint": figures.is_too_short(), "cells": row.cells,
        "figures": format!("{}, {}", units::time(figures.total_ns / report.ranks()), units::percent(figures.share)),
        "remark": row.remark, "facts": facts(report, figures), "lines": site.lines, "place": place, "point": point(report, figures),
    })
}

/// What is known about a region beyond its row.
fn facts(report: &Report, region: &Region) -> Vec<String> {
    let amounts = [
        (region.bytes.map(units::bytes), "accessed"),
        (region.distinct_bytes.map(units::bytes), "distinct"),
        (region.flops.map(units::amount), "operations"),
    ];
    let amounts = amounts.into_iter().filter_map(|(amount, what)| Some(format!("{} {what}", amount?)));
    let counters = region.counters.iter().map(|(name, &sum)| format!("{name} {}", units::amount(sum)));
    let joules = region.joules.iter().map(|(zone, &sum)| format!("{zone} {}", units::joules(sum)));
    let traits = report.modules[region.module].description.traits(region.site);
    let vectoriser = report.libraries.get(region.module).and_then(|library| library.vectoriser.get(&region.site));
    let vectoriser =
        vectoriser.map(|why| why.as_ref().map_or("vectorised".into(), |why| format!("not vectorised: {why}")));
    let samples = report.samples_of(region).map(|[_, inside]| text::plural(inside.count as usize, "sample"));
    amounts
        .chain(samples)
        .chain(counters)
        .chain(joules)
        .chain(vectoriser)
        .chain(traits.into_iter().flat_map(|own| own.remarks.clone()))
        .collect()
}

/// A region's place on the roofline with the bandwidth of its own roof, or why it has none. Null if it needs none.
fn point(report: &Report, region: &Region) -> Value {
    let site = report.site(region);
    let has_maps = || report.modules[region.module].description.sites.iter().any(|site| site.kind == "map");
    // A graph from Fortran may have loops only.
    let is_drawn =
        matches!(site.kind.as_str(), "map" | "node") || (site.kind == "region" && region.count > 0 && !has_maps());
    match region.intensity().zip(shown::rate(region, region.gflop_per_s())) {
        _ if !is_drawn || site.mpi || site.in_team => Value::Null,
        Some((x, y)) if x > 0.0 => {
            json!({"x": x, "y": y, "roof": report.placement(region).map(|place| place.roof_gb_per_s)})
        }
        _ if region.clock == Clock::Emulated => "emulated".into(),
        _ if region.launch_only => "only the launch was timed".into(),
        _ if region.flops == Some(0.0) => "no operations".into(),
        _ => "work not counted".into(),
    }
}

fn roofs(report: &Report, first: &Region) -> Value {
    json!(report.roof_for(first.clock).map(|machine| {
        json!({"peak": machine.peak_gflop_per_s, "memory": machine.bandwidth.last().map(|level| level.gb_per_s)})
    }))
}

fn change_cell(change: Option<&Change<'_>>) -> (String, Option<f64>) {
    change.map_or_else(Default::default, |own| (changes::brief(own.change, own.verdict), own.change))
}

fn change_of(shifts: &[Shift], name: &str) -> Option<String> {
    let shift =
        shifts.iter().find(|shift| shift.name == name && shift.ns[1].is_some() && shift.verdict != Verdict::Same)?;
    Some(changes::brief(shift.ns[0].map(|before| shift.change_ns() / before), shift.verdict))
}

fn figures(report: &Report, ns: f64, share: f64, error: Option<f64>) -> [String; 3] {
    [units::time(ns / report.ranks()), units::percent(share), hotspots::error(error)]
}

fn functions(report: &Report, diff: Option<&Diff<'_>>) -> Vec<Value> {
    let shifts = diff.map(Diff::functions).unwrap_or_default();
    let listed = report.functions().into_iter().take(MAX_LISTED).map(|own| {
        json!({
            "label": format!("{}  {}", own.name, own.file), "figures": figures(report, own.self_ns, own.share, own.share_error),
            "share": own.share, "region": own.region, "change": change_of(&shifts, &own.name),
        })
    });
    listed.collect()
}

fn lines(report: &Report, diff: Option<&Diff<'_>>, files: &mut Files) -> Vec<Value> {
    let shifts = diff.map(Diff::lines).unwrap_or_default();
    let all = report.lines().into_iter().map(|own| {
        let name = format!("{}:{}", own.file, own.line);
        json!({
            "label": format!("{name}  {}", own.text.as_deref().unwrap_or_default()),
            "figures": figures(report, own.self_ns, own.share, own.share_error), "share": own.share, "region": own.region,
            "change": change_of(&shifts, &name), "place": files.place(report, &report.regions[own.region]),
        })
    });
    all.collect()
}
