//! What to change, and what that would gain.
//!
//! Each rule joins what the compiler observed about some code with what was measured there. It says nothing unless both
//! agree. Its gain is what was measured to be lost, or else a part of the code's time that is typical of its kind.

mod data;
mod loops;
mod remedy;
mod waiting;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::region::{Clock, Region};
use crate::render::units;
use crate::report::Report;
use crate::source::Language;

/// Advice has to gain this part of the run.
const LEAST_GAIN: f64 = 0.05;
/// Smaller findings of one kind are joined, if each gains this part.
const LEAST_JOINED: f64 = 0.002;
/// So many further places or arrays are named.
const MAX_NAMED: usize = 4;

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// An innermost loop takes long steps through memory.
    Stride,
    /// One thread runs a loop whose iterations are independent.
    Serial,
    /// The threads of a map have unequal work.
    Imbalance,
    /// The time goes to scalar functions of the maths library.
    MathCalls,
    /// Maps hand large temporaries to each other.
    Fusion,
    /// Threads update shared elements atomically.
    Atomics,
    /// The C++ compiler did not vectorise a loop that allows it.
    NotVectorised,
    /// Starting a team takes longer than it saves.
    SmallRegions,
    /// Memory is taken from the system again and again.
    Allocation,
    /// Data goes between the host and a GPU again and again.
    Transfer,
    /// Ranks wait for a slower one.
    MpiWait,
}

impl Kind {
    /// Its name in the table and the JSON.
    pub fn word(self) -> &'static str {
        const WORDS: &str = "stride serial imbalance math-calls fusion atomics not-vectorised small-regions allocation transfer mpi-wait";
        WORDS.split(' ').nth(self as usize).unwrap_or_default()
    }
}

/// One thing to change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advice {
    /// What is wrong.
    pub kind: Kind,
    /// The index of the region that it is about.
    pub region: usize,
    /// The place, the evidence and what to do.
    pub message: String,
    /// An estimate of how much shorter the run would be. The gains of different items need not add up.
    pub gain_ns: f64,
}

/// What a rule has found at one place.
struct Finding {
    kind: Kind,
    region: usize,
    gain_ns: f64,
    evidence: String,
    /// Picks among the remedies of its kind.
    case: remedy::Case,
}

struct Adviser<'r> {
    report: &'r Report,
    run_ns: f64,
    /// The regions on the host that advice can be about, by module and site.
    regions: IndexMap<(usize, usize), usize>,
    findings: Vec<Finding>,
}

impl Report {
    /// What would gain over 5% of the run, the greatest gain first.
    ///
    /// ```
    /// let report = flowprobe_report::Report::load(&["tests/released"])?;
    /// assert!(report.advice().iter().all(|advice| advice.gain_ns > 0.05 * report.run_ns()));
    /// # Ok::<(), flowprobe_report::Error>(())
    /// ```
    pub fn advice(&self) -> Vec<Advice> {
        let on_host = self.witnesses().filter(|(_, region)| region.clock == Clock::Host);
        let regions = on_host.map(|(index, region)| ((region.module, region.site), index)).collect();
        let mut adviser = Adviser { report: self, run_ns: self.run_ns(), regions, findings: Vec::new() };
        for rule in [loops::RULES, data::RULES, waiting::RULES].concat() {
            rule(&mut adviser);
        }
        adviser.finish()
    }
}

type Rule = fn(&mut Adviser<'_>);

/// `a, b and c`, or the first few.
fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names = Vec::from_iter(IndexSet::<String>::from_iter(names.into_iter().map(|name| name.as_ref().into())));
    if names.len() > MAX_NAMED + 1 {
        let more = names.split_off(MAX_NAMED).len();
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

impl<'r> Adviser<'r> {
    /// A region's time on the mean rank.
    fn ns(&self, region: &Region) -> f64 {
        region.wall_ns / self.report.ranks()
    }

    /// Such as `31.0 ms (12.5% of the run)`.
    fn cost(&self, ns: f64) -> String {
        format!("{} ({} of the run)", units::time(ns), units::percent(ns / self.run_ns))
    }

    fn host_regions(&self) -> Vec<(usize, &'r Region)> {
        self.regions.values().map(|&index| (index, &self.report.regions[index])).collect()
    }

    /// The time in the outside functions that `test` picks, inside `region`.
    fn callee_ns(&self, region: &Region, test: impl Fn(&str) -> bool) -> f64 {
        let callees = self.report.samples_of(region).into_iter().flat_map(|[_, inside]| &inside.callees);
        callees.filter(|(name, _)| test(name)).map(|(_, ns)| ns).sum::<f64>() / self.report.ranks()
    }

    fn find(&mut self, kind: Kind, region: usize, gain_ns: f64, evidence: String, case: remedy::Case) {
        if gain_ns > LEAST_JOINED * self.run_ns {
            self.findings.push(Finding { kind, region, gain_ns: gain_ns.min(self.run_ns), evidence, case });
        }
    }

    /// The line of a region, or else its name.
    fn place(&self, index: usize) -> String {
        let region = &self.report.regions[index];
        let name = || crate::render::shown::label(self.report, region);
        self.report.position(region).map_or_else(name, |(file, line)| format!("{file}:{line}"))
    }

    fn finish(mut self) -> Vec<Advice> {
        let mut findings = std::mem::take(&mut self.findings);
        findings.sort_by(|a, b| b.gain_ns.total_cmp(&a.gain_ns));
        // One line that is compiled into several graphs is one thing to change.
        let mut by_place = IndexMap::<_, Vec<&Finding>>::new();
        for finding in &findings {
            by_place.entry((finding.kind, self.place(finding.region))).or_default().push(finding);
        }
        let gain = |group: &[&Finding]| group.iter().map(|finding| finding.gain_ns).sum::<f64>();
        let matters = |group: &Vec<&Finding>| gain(group) > LEAST_GAIN * self.run_ns;
        let (mut groups, small): (Vec<_>, Vec<_>) = by_place.into_values().partition(matters);
        let mut joined = HashMap::<Kind, Vec<&Finding>>::new();
        small.into_iter().for_each(|group| joined.entry(group[0].kind).or_default().extend(group));
        groups.extend(joined.into_values().filter(matters));
        let mut advice = Vec::from_iter(groups.iter().map(|group| self.advise(group, gain(group))));
        advice.sort_by(|a, b| b.gain_ns.total_cmp(&a.gain_ns).then(a.region.cmp(&b.region)));
        advice
    }

    fn advise(&self, group: &[&Finding], gain_ns: f64) -> Advice {
        let (Finding { kind, region, evidence, case, .. }, place) = (group[0], self.place(group[0].region));
        let own = &self.report.regions[*region];
        let file = self.report.position(own).map_or("", |(file, _)| file);
        let remedy = remedy::of(*kind, case, Language::of(file, self.report.source(own.module, file)));
        let others = group.iter().map(|finding| self.place(finding.region)).filter(|other| *other != place);
        let others = Some(listed(others)).filter(|list| !list.is_empty());
        let others = others.map(|list| format!(" The gain includes the like at {list}.")).unwrap_or_default();
        // It is the temporaries that are allocated, wherever the time shows.
        let all = self.report.modules[own.module].description.all_traits();
        let mut here = all.filter(|(site, _)| *site == own.site || *kind == Kind::Allocation);
        let is_resolved = here.any(|(_, traits)| traits.resolved_at_o2.iter().any(|word| word == kind.word()));
        let level = if is_resolved { " Or build at -O2, which resolves this." } else { "" };
        let message = format!("{place}: {evidence}. {remedy}.{level}{others}");
        Advice { kind: *kind, region: *region, message, gain_ns: gain_ns.min(self.run_ns) }
    }
}
