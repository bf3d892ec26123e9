//! Advice on data that moves or is allocated without need.

use super::remedy::Case;
use super::{Adviser, Kind, Rule, listed};
use crate::region::{Clock, Region};
use crate::render::units;
use crate::samples::WAITING;
use crate::traits::Traits;

pub(super) const RULES: &[Rule] = &[allocation, fusion, transfer];

/// Maps that touch less than this in an execution keep their temporaries in the nearest caches.
const LARGE_BYTES: f64 = 256e3;
/// Memory gives at least this many bytes in a nanosecond. Time beyond that is not spent on moving them.
const SLOWEST_BYTES: f64 = 4.0;
/// One pass remains.
const MOST_FUSION_GAIN: f64 = 0.85;
/// The most that the system takes for a page fault, which is for a huge page.
const MOST_FAULT_NS: f64 = 200e3;

impl<'r> Adviser<'r> {
    /// The regions on the host whose traits satisfy `test`.
    fn with_traits(&self, test: fn(&Traits) -> bool) -> Vec<(usize, &'r Region, &'r Traits)> {
        let traits = |region: &Region| self.report.modules[region.module].description.traits(region.site);
        let all = self.host_regions().into_iter().filter_map(|(index, region)| Some((index, region, traits(region)?)));
        all.filter(|(.., traits)| test(traits)).collect()
    }

    /// The part of the cost of allocation that goes away with the temporaries of a chain.
    fn allocating_ns(&self, chain: &[(usize, &Region, &Traits)]) -> f64 {
        let module = chain[0].1.module;
        let allocated = self.report.modules[module].description.all_traits().flat_map(|(_, traits)| &traits.allocates);
        let is_handed =
            Vec::from_iter(allocated.map(|name| chain.iter().any(|(.., traits)| traits.hands.contains(name))));
        let own = self
            .findings
            .iter()
            .filter(|own| own.kind == Kind::Allocation && self.report.regions[own.region].module == module);
        let part = is_handed.iter().filter(|is| **is).count() as f64 / is_handed.len().max(1) as f64;
        part * own.map(|own| own.gain_ns).sum::<f64>()
    }
}

fn fusion(adviser: &mut Adviser<'_>) {
    let mut chains: Vec<Vec<(usize, &Region, &Traits)>> = Vec::new();
    for step in adviser.with_traits(|traits| !traits.hands.is_empty() && traits.arrays > 0) {
        let is_linked = |chain: &mut Vec<(usize, &Region, &Traits)>| {
            let shares = |traits: &Traits| traits.hands.iter().any(|name| step.2.hands.contains(name));
            chain[0].1.module == step.1.module && chain.iter().any(|(.., traits)| shares(traits))
        };
        let mut chain = Vec::from_iter(chains.extract_if(.., is_linked).flatten());
        chain.push(step);
        chains.push(chain);
    }
    for chain in chains.into_iter().filter(|chain| chain.len() > 1) {
        let (mut gain_ns, mut bytes) = (0.0, 0.0);
        let is_large = |region: &Region| region.distinct_bytes > Some(LARGE_BYTES * region.count as f64);
        for (_, region, traits) in chain.iter().filter(|_| chain.iter().any(|(_, region, _)| is_large(region))) {
            let part = (traits.hands.len() as f64 / traits.arrays as f64).min(1.0);
            let computes = |name: &str| name != WAITING && !name.starts_with("mem");
            let moving_ns = adviser.ns(region) - adviser.callee_ns(region, computes);
            let own_bytes = region.distinct_bytes.map(|all| part * all / adviser.report.ranks());
            // A copy goes away altogether.
            let part = if adviser.report.site(region).kind == "copy" { 1.0 } else { part };
            gain_ns += (part * moving_ns).min(own_bytes.map_or(f64::MAX, |bytes| 2.0 * bytes / SLOWEST_BYTES));
            bytes += own_bytes.unwrap_or(0.0);
        }
        gain_ns += adviser.allocating_ns(&chain);
        let evidence = format!(
            "{} passes over memory take {}, and move {} through the temporaries {}",
            chain.len(),
            adviser.cost(chain.iter().map(|(_, region, _)| adviser.ns(region)).sum()),
            units::bytes(bytes),
            listed(chain.iter().flat_map(|(.., traits)| &traits.hands))
        );
        let gain_ns =
            gain_ns.min(MOST_FUSION_GAIN * chain.iter().map(|(_, region, _)| adviser.ns(region)).sum::<f64>());
        let first = chain.iter().map(|(index, ..)| *index).min().unwrap_or_default();
        adviser.find(Kind::Fusion, first, gain_ns, evidence, Case::Usual);
    }
}

/// Most of the cost of new memory comes when it is first touched, so it shows as the system's time in the call.
fn allocation(adviser: &mut Adviser<'_>) {
    let report = adviser.report;
    let regions = adviser.host_regions();
    for regions in regions.chunk_by(|a, b| a.1.module == b.1.module) {
        let (module, (call_index, call)) = (regions[0].1.module, regions[0]);
        let description = &report.modules[module].description;
        let sites = Vec::from_iter(description.all_traits().filter(|(_, traits)| !traits.allocates.is_empty()));
        let in_loop = sites.iter().any(|(_, traits)| traits.allocates_in_loop);
        let calls = call.count as f64 / report.ranks();
        let Some(library) = report.libraries.get(module).filter(|_| !sites.is_empty() && (in_loop || calls > 1.0))
        else {
            continue;
        };
        let counted = &library.system[usize::from(!in_loop)..];
        let (faults, system_ns) = counted.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        let threads =
            regions.iter().map(|(_, region)| f64::from(region.threads)).fold(1.0, f64::max).min(report.cores());
        let touching_ns = system_ns.min(faults * MOST_FAULT_NS) / threads / report.ranks();
        let own = regions.iter().filter(|(_, region)| report.site(region).kind == "alloc");
        let asking_ns = own.clone().map(|(_, region)| adviser.ns(region)).sum::<f64>();
        let repeated = if in_loop { 1.0 } else { 1.0 - 1.0 / calls };
        let ns = touching_ns.max(asking_ns * repeated);

        let sites = sites.iter().filter(|(_, traits)| traits.allocates_in_loop || !in_loop);
        let names = Vec::from_iter(sites.flat_map(|(_, traits)| &traits.allocates));
        let writes = |region: &Region| report.site(region).writes.iter().any(|name| names.contains(&name));
        let writers = regions.iter().filter(|(_, region)| writes(region) && region.wall_ns > 0.1 * call.wall_ns);
        let place = writers.max_by(|a, b| a.1.wall_ns.total_cmp(&b.1.wall_ns)).map_or(call_index, |(index, _)| *index);
        let evidence = format!(
            "the memory of {} is allocated anew in each {}, which takes {} with {} page faults",
            listed(&names),
            if in_loop { "iteration" } else { "call" },
            adviser.cost(ns),
            units::amount((faults / report.ranks()).round())
        );
        adviser.find(Kind::Allocation, place, ns, evidence, if in_loop { Case::InLoop } else { Case::Usual });
    }
}

fn transfer(adviser: &mut Adviser<'_>) {
    let report = adviser.report;
    let crosses =
        |region: &Region| report.modules[region.module].description.traits(region.site).is_some_and(|own| own.crosses);
    // Events time the copy itself, and come after the host's regions.
    let copies = report.witnesses().filter(|(_, region)| crosses(region) && region.count > 0);
    let copies =
        indexmap::IndexMap::<_, _>::from_iter(copies.map(|(index, region)| ((region.module, region.site), index)));
    for (index, region) in copies.into_values().map(|index| (index, &report.regions[index])) {
        // The emulator's own checks take longer than the work, and the host waits for both.
        let ns = if region.clock == Clock::Emulated { region.share * adviser.run_ns } else { adviser.ns(region) };
        let times = region.count as f64 / report.ranks();
        let evidence = format!(
            "{} goes between the host and the GPU {} times, which takes {}{}",
            report.site(region).name,
            units::amount(times),
            adviser.cost(ns),
            if region.clock == Clock::Emulated { " on the emulator" } else { "" }
        );
        adviser.find(Kind::Transfer, index, ns * (1.0 - 1.0 / times), evidence, Case::Usual);
    }
}
