//! Finds which region of one report is which of another, when the graph may have been edited in between.
//!
//! Ids shift with every edit, and front ends put line numbers and counters in labels. So regions are paired in rounds,
//! from the surest evidence to the weakest, and a round pairs only what it can tell apart.

use indexmap::IndexMap;

use crate::region::Region;
use crate::report::Report;

/// What two regions must share in one round. `None` leaves a region out of the round.
type Evidence = fn(&Report, &Region) -> Option<String>;

const ROUNDS: [Evidence; 7] = [
    |report, region| Some(format!("{} {:?}", report.path(region), report.site(region).writes)),
    |report, region| Some(format!("{} {}", report.site(region).name, writes(report, region)?)),
    |report, region| Some(format!("{} {}", without_numbers(&report.site(region).name), writes(report, region)?)),
    writes,
    |report, region| Some(report.path(region)),
    |report, region| Some(without_numbers(&format!("{} {:?}", report.path(region), report.site(region).writes))),
    |report, region| (report.site(region).kind == "sdfg" && report.site(region).parent.is_none()).then(String::new),
];

fn writes(report: &Report, region: &Region) -> Option<String> {
    let writes = &report.site(region).writes;
    (!writes.is_empty()).then(|| format!("{writes:?}"))
}

fn without_numbers(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}

/// For each region of `new`, the index of its counterpart in `old`.
pub(crate) fn pair(old: &Report, new: &Report) -> Vec<Option<usize>> {
    let mut counterparts = vec![None; new.regions.len()];
    let mut taken = vec![false; old.regions.len()];
    // A graph is compared with one of another name only if neither has a namesake.
    let graph = |report: &Report, other: &Report| -> Vec<Option<String>> {
        let names = report.modules.iter().map(|module| &module.description.graph);
        names.map(|name| other.modules.iter().any(|m| &m.description.graph == name).then(|| name.clone())).collect()
    };
    let graphs = [graph(old, new), graph(new, old)];
    for evidence in ROUNDS {
        let mut groups: IndexMap<_, [Vec<usize>; 2]> = IndexMap::new();
        for (side, report) in [old, new].into_iter().enumerate() {
            for (index, region) in report.regions.iter().enumerate() {
                let is_free = if side == 0 { !taken[index] } else { counterparts[index].is_none() };
                if let Some(evidence) = is_free.then(|| evidence(report, region)).flatten() {
                    let kind = &report.site(region).kind;
                    let key = (&graphs[side][region.module], &region.provider, region.clock, kind, evidence);
                    groups.entry(key).or_default()[side].push(index);
                }
            }
        }
        // Look-alikes are paired in program order, but only if none was added or removed.
        for [olds, news] in groups.into_values().filter(|[olds, news]| olds.len() == news.len()) {
            for (old, new) in olds.into_iter().zip(news) {
                (taken[old], counterparts[new]) = (true, Some(old));
            }
        }
    }
    counterparts
}
