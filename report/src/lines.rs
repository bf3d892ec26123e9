//! The time by line of the user's own program.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::description::Description;
use crate::region::{Clock, Region};
use crate::report::Report;
use crate::samples::Sampled;

/// The providers that say where a library's time on the host goes, the best first.
const WITNESSES: [&str; 3] = ["auto", "hotspots", "timer"];

/// One line of the program that the graphs were made from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Line {
    /// The file's name, without its folders.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// The time of the sites that come from it, without the sites in those. A team's threads share the time that passes.
    pub self_ns: f64,
    /// `self_ns` as a fraction of the time of all calls.
    pub share: f64,
    /// Half the width of the 95% interval of `share`, if samples went into it.
    pub share_error: Option<f64>,
    /// Those samples.
    pub sampled: Sampled,
}

/// Each site's source position. One without has that of the first thing in it, unless it is a whole graph, or else its
/// parent's.
fn positions(description: &Description) -> Vec<Option<(&str, u32)>> {
    let sites = &description.sites;
    let own = sites.iter().map(|site| {
        let (file, line) = site.source.as_deref()?.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    });
    let mut positions = Vec::from_iter(own);
    let mut first_inside = vec![None; sites.len()];
    for (id, site) in sites.iter().enumerate().rev() {
        positions[id] = positions[id].or(first_inside[id].filter(|_| site.kind != "sdfg"));
        if let Some(parent) = site.parent {
            first_inside[parent] = positions[id].or(first_inside[parent]);
        }
    }
    for (id, site) in sites.iter().enumerate() {
        positions[id] = positions[id].or_else(|| positions[site.parent?]);
    }
    positions
}

/// The regions whose self times add up to the time of all calls, once.
fn witnesses(report: &Report) -> impl Iterator<Item = &Region> {
    let standing = |region: &Region| WITNESSES.iter().position(|name| *name == region.provider);
    let mut best: HashMap<usize, usize> = HashMap::new();
    for (region, standing) in report.regions.iter().filter_map(|region| Some((region, standing(region)?))) {
        best.entry(region.module).and_modify(|best| *best = standing.min(*best)).or_insert(standing);
    }
    let on_device = report.regions.iter().filter(|region| region.clock != Clock::Host);
    let has_events = std::collections::HashSet::<usize>::from_iter(on_device.map(|region| region.module));
    report.regions.iter().filter(move |region| {
        let description = &report.modules[region.module].description;
        // Where a GPU's work is timed, the host's launching of it and waiting for it would count it again.
        let waits = has_events.contains(&region.module) && (region.launch_only || report.site(region).parent.is_none());
        let is_best = standing(region).is_some_and(|standing| best[&region.module] == standing);
        let in_call = description.outwards(region.site).all(|site| description.sites[site].kind != "init");
        in_call && (region.clock != Clock::Host || (is_best && !waits))
    })
}

impl Report {
    /// The lines that took time, the costliest first. Time in a graph that names no source is in none of them.
    pub fn lines(&self) -> Vec<Line> {
        let positions = Vec::from_iter(self.modules.iter().map(|module| positions(&module.description)));
        let (mut lines, mut whole_ns) = (IndexMap::<(&str, u32), Line>::new(), 0.0);
        for region in witnesses(self).filter(|region| region.self_ns > 0.0) {
            let ns = region.self_ns * region.wall_ns / region.total_ns;
            whole_ns += ns;
            let Some((file, line)) = positions[region.module][region.site] else { continue };
            let sum = lines.entry((file, line)).or_insert_with(|| Line { file: file.into(), line, ..Line::default() });
            sum.self_ns += ns;
            self.own_samples(region).into_iter().for_each(|own| sum.sampled.add(own));
        }
        let all = self.all_samples();
        let finish = |line: Line| {
            let share = line.self_ns / whole_ns;
            Line { share, share_error: line.sampled.error(share, all), ..line }
        };
        let mut lines = Vec::from_iter(lines.into_values().map(finish));
        lines.sort_by(|a, b| b.self_ns.total_cmp(&a.self_ns));
        lines
    }
}
