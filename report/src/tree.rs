//! Arranges regions in the graph's own structure, and derives what depends on it: self time and shares.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::description::Description;
use crate::region::{Clock, Region};
use crate::work::settle_work;

/// Orders the regions of one provider in one library so that each is followed by those inside it.
pub(crate) fn arrange(description: &Description, regions: Vec<Region>) -> Vec<Region> {
    let mut by_site: BTreeMap<usize, Region> = regions.into_iter().map(|region| (region.site, region)).collect();
    fold_threads(description, &mut by_site);

    let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    for &site in by_site.keys() {
        let parent = description.ancestors(site).find(|outer| by_site.contains_key(outer));
        children.entry(parent).or_default().push(site);
    }
    let mut ordered: Vec<Region> = Vec::new();
    let mut stack: Vec<_> = children.remove(&None).into_iter().flatten().rev().map(|site| (site, None)).collect();
    while let Some((site, parent)) = stack.pop() {
        let Some(region) = by_site.remove(&site) else { continue };
        let depth = parent.map_or(0, |parent: usize| ordered[parent].depth + 1);
        let inner = children.remove(&Some(site)).into_iter().flatten();
        stack.extend(inner.rev().map(|site| (site, Some(ordered.len()))));
        let launch_only = region.clock == Clock::Host && description.sites[site].launch;
        ordered.push(Region { parent, depth, self_ns: region.total_ns, launch_only, ..region });
    }
    fill_unsampled(description, &mut ordered);
    subtract_children(description, &mut ordered);
    if ordered
        .iter()
        .any(|region| region.bytes.or(region.flops).is_some() || matches!(&*region.provider, "timer" | "auto"))
    {
        settle_work(description, &mut ordered);
    }
    ordered
}

/// Makes one region of a parallel map and of its threads' parts.
fn fold_threads(description: &Description, by_site: &mut BTreeMap<usize, Region>) {
    let parts: Vec<_> = by_site.keys().filter_map(|&part| Some((part, description.whole_of(part)?))).collect();
    for (part, site) in parts {
        let Some(part) = by_site.remove(&part) else { continue };
        let Some(whole) = by_site.get_mut(&site) else {
            by_site.insert(site, Region { site, ..part });
            continue;
        };
        whole.threads = part.threads;
        whole.thread_imbalance = part.thread_imbalance;
        // Counters are per thread, so the threads' sum replaces what the first thread saw around the whole.
        whole.counters.extend(part.counters);
    }
}

/// A region of which no execution was measured took at least as long as those inside it.
fn fill_unsampled(description: &Description, regions: &mut [Region]) {
    for index in (0..regions.len()).rev() {
        let Region { parent: Some(parent), total_ns, wall_ns, .. } = regions[index] else { continue };
        let parent = &mut regions[parent];
        if parent.sampled == 0 && !parent.is_from_samples() {
            parent.wall_ns += wall_ns;
            parent.total_ns += if description.sites[parent.site].in_team { total_ns } else { wall_ns };
            parent.self_ns = parent.total_ns;
        }
    }
}

fn subtract_children(description: &Description, regions: &mut [Region]) {
    for index in (0..regions.len()).rev() {
        let Region { parent: Some(parent), total_ns, wall_ns, sampled, inner_probes, .. } = regions[index] else {
            continue;
        };
        let parent = &mut regions[parent];
        // Seen from outside a team, only one thread's part of what runs in it takes time.
        let part = if description.sites[parent.site].in_team || total_ns == 0.0 { 1.0 } else { wall_ns / total_ns };
        parent.self_ns = (parent.self_ns - part * total_ns).max(0.0);
        parent.inner_probes += part * (sampled as f64 + inner_probes);
    }
}

/// Joins arranged channels: the host's regions, `auto` and `timer` first, and within a provider the libraries that took longest. Also returns where
/// each channel's regions went.
pub(crate) fn join(channels: Vec<Vec<Region>>) -> (Vec<Region>, Vec<Range<usize>>) {
    let outermost_ns =
        |regions: &[Region]| regions.iter().filter(|r| r.parent.is_none()).map(|r| r.wall_ns).sum::<f64>();
    let mut places = vec![0..0; channels.len()];
    let mut channels: Vec<_> = channels.into_iter().enumerate().filter(|(_, regions)| !regions.is_empty()).collect();
    let group = |Region { provider, clock, .. }: &Region| {
        (provider != crate::host_regions::PROVIDER, !matches!(&**provider, "auto" | "timer"), provider.clone(), *clock)
    };
    channels
        .sort_by(|(_, a), (_, b)| group(&a[0]).cmp(&group(&b[0])).then(outermost_ns(b).total_cmp(&outermost_ns(a))));

    let mut all: Vec<Region> = Vec::new();
    for (channel, regions) in channels {
        let first = all.len();
        all.extend(regions.into_iter().map(|region| Region { parent: region.parent.map(|at| first + at), ..region }));
        places[channel] = first..all.len();
    }
    for regions in all.chunk_by_mut(|a, b| (&a.provider, a.clock) == (&b.provider, b.clock)) {
        let whole_ns = outermost_ns(regions);
        for region in regions.iter_mut().filter(|_| whole_ns > 0.0) {
            region.share = region.wall_ns / whole_ns;
        }
    }
    fit_estimates(&mut all);
    (all, places)
}

/// Each region is sampled by itself, so by chance those inside another may seem to take longer than it does. They then
/// divide its share among them.
fn fit_estimates(regions: &mut [Region]) {
    let mut inside = vec![(0.0, false); regions.len()];
    for region in regions.iter() {
        if let Some((ns, has_estimate)) = region.parent.map(|parent| &mut inside[parent]) {
            *ns += region.wall_ns;
            *has_estimate |= region.is_estimate();
        }
    }
    for index in 0..regions.len() {
        let Some(at) = regions[index].parent else { continue };
        let (parent, (inside_ns, has_estimate)) = (&regions[at], inside[at]);
        let whole_ns =
            if has_estimate || parent.is_estimate() { parent.wall_ns.max(inside_ns) } else { parent.wall_ns };
        if whole_ns > 0.0 {
            regions[index].share = parent.share * regions[index].wall_ns / whole_ns;
        }
    }
}
