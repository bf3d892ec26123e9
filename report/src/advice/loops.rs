//! Advice on single loops: threads, strides, maths calls and vector lanes.

use super::remedy::Case;
use super::{Adviser, Kind, Rule, listed};
use crate::region::Region;
use crate::render::units;
use crate::samples::{ATOMIC, WAITING};
use crate::traits::Repeat;

pub(super) const RULES: &[Rule] = &[serial, innermost, math_calls];

/// A loop is worth a team from this many iterations on, or from this long an execution.
const TEAM_ITERATIONS: f64 = 20_000.0;
const TEAM_NS: f64 = 50_000.0;
/// What is taken for a size that the run did not record.
const UNKNOWN_SIZE: f64 = 64.0;
/// How much of the ideal gain threads give.
const EFFICIENCY: f64 = 0.9;
/// The bytes in a nanosecond of a thread that reads along rows, and its operations without vector lanes. The two overlap.
const THREAD_BYTES: f64 = 30.0;
const THREAD_FLOPS: f64 = 2.0;
/// From so many distinct bytes in a nanosecond on, a thread waits for memory.
const STREAMING_BYTES: f64 = 6.0;
/// The part of a loop's time that goes with its strides, if its work is not known, and at most.
const STRIDE_GAIN: f64 = 0.5;
const MOST_STRIDE_GAIN: f64 = 0.8;
/// The part of a loop's time that vector lanes save, and of a function's time that its vector form does.
const LANES_GAIN: f64 = 0.5;
const VECTOR_FORM_GAIN: f64 = 0.65;

const MATHS: &str = "exp exp2 exp10 expm1 log log2 log10 log1p pow sin cos sincos tan asin acos atan atan2 sinh cosh tanh \
                     asinh acosh atanh cbrt erf erfc tgamma lgamma hypot fmod remainder cexp clog cpow csin ccos csqrt cabs";

fn is_maths(callee: &str) -> bool {
    callee.starts_with("libm.so")
        || MATHS.split(' ').any(|name| callee == name || callee.strip_suffix('f') == Some(name))
}

/// A loop that took time.
struct Measured<'r> {
    /// The index of its region, or of the first in its body.
    index: usize,
    regions: Vec<&'r Region>,
    repeat: &'r Repeat,
    ns: f64,
}

impl<'r> Adviser<'r> {
    /// Outer ones first.
    fn loops(&self) -> Vec<Measured<'r>> {
        let (report, mut found) = (self.report, Vec::new());
        for (module, description) in report.modules.iter().map(|module| &module.description).enumerate() {
            for (site, repeat) in
                description.all_traits().flat_map(|(site, own)| own.loops.iter().map(move |r| (site, r)))
            {
                let siblings = (site..description.sites.len())
                    .filter(|&other| description.sites[other].parent == description.sites[site].parent);
                let indices = siblings.take(repeat.span.max(1)).filter_map(|site| self.regions.get(&(module, site)));
                let indices = Vec::from_iter(indices.copied());
                let regions = Vec::from_iter(indices.iter().map(|&index| &report.regions[index]));
                let ns = regions.iter().map(|region| self.ns(region)).sum();
                found.extend(indices.first().map(|&index| Measured { index, regions, repeat, ns }));
            }
        }
        found
    }

    fn called_ns(&self, measured: &Measured<'_>, test: impl Fn(&str) -> bool) -> f64 {
        measured.regions.iter().map(|region| self.callee_ns(region, &test)).sum()
    }

    /// The nearest region whose work was counted, if the loop takes most of its time.
    fn counted(&self, measured: &Measured<'r>) -> Option<&'r Region> {
        let (report, own) = (self.report, measured.regions[0]);
        let mut outwards = std::iter::once(own).chain(report.around(own).map(|index| &report.regions[index]));
        let nearest = outwards.find(|region| !region.is_from_samples() && self.ns(region) >= 0.99 * measured.ns)?;
        (measured.ns > 0.6 * self.ns(nearest) && nearest.bytes > Some(0.0)).then_some(nearest)
    }

    /// The threads that run `region`.
    fn team(&self, region: &Region) -> f64 {
        let report = self.report;
        let around = report.around(region).map(|index| report.regions[index].threads);
        f64::from(around.fold(region.threads, u32::max).max(1)).min(report.cores())
    }

    fn iterations(&self, measured: &Measured<'_>) -> f64 {
        let sizes = self.report.libraries.get(measured.regions[0].module).map(|library| &library.sizes);
        let term = |(times, names): &(i64, Vec<String>)| {
            // What is subtracted is mostly a range's start, which is small.
            let unknown = if *times < 0 { 0.0 } else { UNKNOWN_SIZE };
            let size = |name| sizes.and_then(|sizes| sizes.get(name)).map_or(unknown, |(_, most)| *most as f64);
            *times as f64 * names.iter().map(size).product::<f64>()
        };
        measured.repeat.iterations.iter().map(term).sum()
    }
}

fn serial(adviser: &mut Adviser<'_>) {
    let (report, mut advised) = (adviser.report, std::collections::HashSet::new());
    let cores = report.cores();
    for measured in adviser.loops().into_iter().filter(|_| cores > 1.0) {
        let (Some(counter), own) = (&measured.repeat.could_share, measured.regions[0]) else { continue };
        let is_timed = !own.is_from_samples() && measured.repeat.span == 0;
        let is_long = if is_timed { own.mean_ns() > TEAM_NS } else { adviser.iterations(&measured) > TEAM_ITERATIONS };
        let description = &report.modules[own.module].description;
        // A library's routine has threads of its own.
        let is_in_library = adviser
            .called_ns(&measured, |name| !is_maths(name) && !name.starts_with("_ZGV") && !name.starts_with("mem"))
            > 0.5 * measured.ns;
        if !is_long || is_in_library || description.outwards(own.site).any(|site| advised.contains(&(own.module, site)))
        {
            continue;
        }
        advised.extend(measured.regions.iter().map(|region| (region.module, region.site)));
        let at_roof = report.machine.as_ref().zip(adviser.counted(&measured)).and_then(|(machine, counted)| {
            let bytes = counted.distinct_bytes?;
            Some(bytes / machine.gb_per_s(bytes / counted.count as f64) / report.ranks())
        });
        let gain_ns = (measured.ns * (1.0 - 1.0 / cores) * EFFICIENCY).min(measured.ns - at_roof.unwrap_or(0.0));
        let evidence = format!(
            "the loop over {counter} takes {} on one of {cores} threads, and its iterations are independent",
            adviser.cost(measured.ns)
        );
        let case = if report.site(own).kind == "map" && measured.repeat.span == 0 { Case::Map } else { Case::Usual };
        adviser.find(Kind::Serial, measured.index, gain_ns, evidence, case);
    }
}

fn innermost(adviser: &mut Adviser<'_>) {
    for measured in adviser.loops() {
        let own_ns = measured.ns - adviser.called_ns(&measured, |_| true);
        match &measured.repeat.better {
            Some(better) => stride(adviser, &measured, better, own_ns),
            None if own_ns > adviser.called_ns(&measured, |name| name != WAITING) => lanes(adviser, &measured, own_ns),
            None => {}
        }
    }
}

fn stride<'r>(adviser: &mut Adviser<'r>, measured: &Measured<'r>, better: &str, own_ns: f64) {
    let (counted, Repeat { counter, strided, may_swap, .. }) = (adviser.counted(measured), measured.repeat);
    let gain_ns = counted.map_or(STRIDE_GAIN * own_ns, |counted| {
        let alone_ns = (counted.bytes.unwrap_or(0.0) / THREAD_BYTES).max(counted.flops.unwrap_or(0.0) / THREAD_FLOPS);
        let good_ns = alone_ns / adviser.team(measured.regions[0]) / adviser.report.ranks();
        (own_ns - good_ns * measured.ns / adviser.ns(counted)).min(MOST_STRIDE_GAIN * own_ns)
    });
    let rate = counted.and_then(Region::gb_per_s).map(|rate| format!(" at {} GB/s", units::digits(rate)));
    let evidence = format!(
        "the innermost loop, over {counter}, steps across the rows of {}, and takes {}{}",
        listed(strided),
        adviser.cost(measured.ns),
        rate.unwrap_or_default()
    );
    let (inner, outer) = (counter.clone(), better.to_owned());
    let case = if *may_swap { Case::Swap { inner, outer } } else { Case::Layout { inner } };
    adviser.find(Kind::Stride, measured.index, gain_ns, evidence, case);
}

fn lanes<'r>(adviser: &mut Adviser<'r>, measured: &Measured<'r>, own_ns: f64) {
    let (report, own) = (adviser.report, measured.regions[0]);
    let said = report.libraries.get(own.module).and_then(|library| library.vectoriser.get(&own.site)?.as_ref());
    let Some(reason) = said.filter(|_| measured.repeat.could_vectorise && measured.repeat.span == 0) else { return };
    let streams = adviser.counted(measured).is_some_and(|counted| {
        let rate = counted.distinct_gb_per_s().unwrap_or(0.0) / adviser.team(own);
        rate > STREAMING_BYTES || report.placement(counted).is_some_and(|placement| placement.of_roof > 0.5)
    });
    if !streams && adviser.called_ns(measured, |name| name == ATOMIC) == 0.0 && adviser.iterations(measured) >= 16.0 {
        let evidence = format!(
            "the loop over {} takes {} and has independent iterations, but the C++ compiler did not vectorise it: {reason}",
            measured.repeat.counter,
            adviser.cost(measured.ns)
        );
        let case = match report.site(own).kind.as_str() {
            _ if reason.contains("control flow") => Case::Branch,
            "region" => Case::Usual,
            _ => Case::Map,
        };
        adviser.find(Kind::NotVectorised, measured.index, LANES_GAIN * own_ns, evidence, case);
    }
}

fn math_calls(adviser: &mut Adviser<'_>) {
    let report = adviser.report;
    // By line, with the first region there.
    let mut lines = indexmap::IndexMap::<_, (usize, Vec<(&str, f64)>)>::new();
    for (index, region) in adviser.host_regions() {
        let callees = report.own_samples(region).map(|own| own.ranked_callees()).unwrap_or_default();
        for callee in callees.into_iter().filter(|(name, _)| is_maths(name)) {
            lines.entry((region.module, adviser.place(index))).or_insert((index, Vec::new())).1.push(callee);
        }
    }
    for (index, mut callees) in lines.into_values() {
        callees.sort_by(|a, b| b.1.total_cmp(&a.1));
        let ns = callees.iter().map(|(_, ns)| ns).sum::<f64>() / report.ranks();
        let names = listed(callees.iter().map(|(name, _)| name));
        let evidence = format!("calls of {names}, one element at a time, take {}", adviser.cost(ns));
        adviser.find(Kind::MathCalls, index, VECTOR_FORM_GAIN * ns, evidence, Case::Function(callees[0].0.to_owned()));
    }
}
