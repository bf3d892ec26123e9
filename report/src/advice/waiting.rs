//! Advice on threads and ranks that wait for each other.

use super::remedy::Case;
use super::{Adviser, Kind, Rule, listed};
use crate::region::Region;
use crate::render::units;
use crate::samples::ATOMIC;

pub(super) const RULES: &[Rule] = &[teams, atomics, ranks];

/// Threads are uneven if the busiest works this much longer than the mean.
const UNEVEN: f64 = 0.2;
/// In a longer execution than this, waiting is not the cost of starting the team.
const BRIEF_NS: f64 = 100e3;
/// The part of an atomic update's time that a plain one saves.
const ATOMIC_GAIN: f64 = 0.8;

fn teams(adviser: &mut Adviser<'_>) {
    let report = adviser.report;
    for (index, region) in adviser.host_regions() {
        if report.site(region).kind != "map" || region.threads < 2 {
            continue;
        }
        let (ns, threads) = (adviser.ns(region), f64::from(region.threads));
        let waiting_ns = region.wait_ns.map(|ns| ns / report.ranks());
        let is_brief = region.is_from_samples() || region.mean_ns() < BRIEF_NS;
        // Even work that one thread takes longer for is the machine's doing.
        let traits = report.modules[region.module].description.traits(region.site);
        let may_be_uneven = traits.is_some_and(|traits| traits.loops.iter().any(|own| own.may_be_uneven));
        let starting_ns = || Some(ns.min(report.machine.as_ref()?.team_ns * region.count as f64 / report.ranks()));
        if let Some(lost_ns) =
            waiting_ns.or_else(starting_ns).filter(|lost| is_brief && (ns - lost) * threads < 0.8 * ns)
        {
            let evidence = format!(
                "the map takes {}, of which {} goes to starting and joining {threads} threads",
                adviser.cost(ns),
                units::percent(lost_ns / ns)
            );
            adviser.find(Kind::SmallRegions, index, ns - (ns - lost_ns) * threads, evidence, Case::Usual);
        } else if let Some(excess) =
            region.thread_imbalance.filter(|excess| *excess > UNEVEN && may_be_uneven && !is_brief)
        {
            let evidence = format!(
                "in {}, the busiest of {threads} threads works {} longer than the mean",
                adviser.cost(ns),
                units::percent(excess)
            );
            // With more threads than cores, the system evens the work out.
            let gain_ns = if threads > report.cores() { 0.0 } else { ns * excess / (1.0 + excess) };
            adviser.find(Kind::Imbalance, index, gain_ns, evidence, Case::Usual);
        }
    }
}

fn atomics(adviser: &mut Adviser<'_>) {
    let report = adviser.report;
    for (index, region) in adviser.host_regions() {
        let traits = report.modules[region.module].description.traits(region.site);
        let Some(traits) = traits.filter(|traits| !traits.contended.is_empty()) else { continue };
        let ns = adviser.callee_ns(region, |name| name == ATOMIC);
        let why = traits.remarks.iter().find_map(|remark| remark.strip_prefix("private: threads share an array, "));
        let evidence = format!(
            "threads update {} atomically, which takes {}{}",
            listed(&traits.contended),
            adviser.cost(ns),
            why.map(|why| format!("; they have no copies of their own, {why}")).unwrap_or_default()
        );
        adviser.find(Kind::Atomics, index, ATOMIC_GAIN * ns, evidence, Case::Usual);
    }
}

/// With even work, every rank would compute for as long as the mean rank does.
fn ranks(adviser: &mut Adviser<'_>) {
    let report = adviser.report;
    let waiting_ns = |region: &Region| {
        let spread = region.ranks.as_ref().filter(|_| report.site(region).mpi);
        spread.map_or(
            0.0,
            |spread| if spread.ranks > 1 { adviser.ns(region) - spread.min.ns } else { adviser.ns(region) },
        )
    };
    let calls = Vec::from_iter(adviser.host_regions().into_iter().map(|(index, region)| (index, waiting_ns(region))));
    let longest = calls.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let Some((&(index, _), compute)) = longest.zip(report.compute.as_ref()) else { return };
    let (all_ns, mean_ns) = (calls.iter().map(|(_, ns)| ns).sum::<f64>(), report.compute_ns / report.ranks());
    let cause =
        report.slow_rank.as_ref().and_then(|slow| slow.region).map(|at| format!(", mostly at {}", adviser.place(at)));
    let evidence = format!(
        "the mean rank waits {} in {}, since rank {} computes {} against a mean of {}{}",
        adviser.cost(all_ns),
        report.site(&report.regions[index]).name,
        compute.max.rank,
        units::time(compute.max.ns),
        units::time(mean_ns),
        cause.unwrap_or_default()
    );
    adviser.find(Kind::MpiWait, index, all_ns.min(compute.max.ns - mean_ns), evidence, Case::Usual);
}
