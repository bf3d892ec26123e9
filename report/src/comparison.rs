//! What two runs differ in as a whole: their time, their lines and functions, and their circumstances.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::diff::{Diff, LEAST_NOISE, LEAST_SHARE, Verdict};
use crate::report::Report;

/// So many sizes that differ are named.
const MAX_SIZES: usize = 6;

/// The time of a line, of a function or of the whole run, in both reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shift {
    /// `FILE:LINE` as the newer report that has it knows it, or a function's name.
    pub name: String,
    /// A line's text, or a function's file.
    pub detail: Option<String>,
    /// The old time, for as many calls as the new run made, and the new one.
    pub ns: [Option<f64>; 2],
    /// The largest difference that noise and the samples' error could explain.
    pub noise_ns: f64,
    /// The conclusion.
    pub verdict: Verdict,
}

impl Shift {
    /// What it got slower by.
    pub fn change_ns(&self) -> f64 {
        self.ns[1].unwrap_or(0.0) - self.ns[0].unwrap_or(0.0)
    }
}

/// One report's side of a [`Shift`]: the name, the detail, the time and its error.
type Side = (String, Option<String>, f64, f64);

impl Report {
    /// How often the mean rank called a graph, if calls were timed.
    pub(crate) fn calls(&self) -> Option<f64> {
        let calls = self
            .witnesses()
            .filter(|(_, region)| self.site(region).parent.is_none() && region.clock == crate::Clock::Host);
        Some(calls.map(|(_, region)| region.count as f64 / self.ranks()).sum()).filter(|calls| *calls > 0.0)
    }
}

impl Diff<'_> {
    /// The factor that takes the old run's times to as many calls as the new run made.
    pub(crate) fn scale(&self) -> f64 {
        self.new.calls().zip(self.old.calls()).map_or(1.0, |(new, old)| new / old)
    }

    /// The time of all calls.
    pub fn whole(&self) -> Shift {
        let [old, new] =
            [self.old, self.new].map(|report| Some(("the whole run".to_owned(), None, report.run_ns(), 0.0)));
        self.shift([old, new])
    }

    /// The lines that took time in either run, the largest change first. One that has moved is known by its text.
    pub fn lines(&self) -> Vec<Shift> {
        let [mut old, mut new] = [self.old, self.new].map(Report::lines);
        let by_text = old.iter().chain(&new).all(|line| line.text.is_some());
        [&mut old, &mut new].into_iter().for_each(|lines| lines.sort_by_key(|line| line.line));
        let sides = [(self.old, old), (self.new, new)].map(|(report, lines)| {
            let mut seen = HashMap::new();
            Vec::from_iter(lines.into_iter().map(|line| {
                let key = match line.text.clone().filter(|_| by_text) {
                    Some(text) => (line.file.clone(), format!("{} {text}", line.function)),
                    None => (line.file.clone(), line.line.to_string()),
                };
                let number = *seen.entry(key.clone()).and_modify(|number| *number += 1).or_insert(0);
                let (ns, error) = (line.self_ns / report.ranks(), line.share_error.unwrap_or(0.0) * report.run_ns());
                ((key, number), (format!("{}:{}", line.file, line.line), line.text, ns, error))
            }))
        });
        self.shifts(sides)
    }

    /// The functions that took time in either run, the largest change first.
    pub fn functions(&self) -> Vec<Shift> {
        self.shifts([self.old, self.new].map(|report| {
            Vec::from_iter(report.functions().into_iter().map(|own| {
                let (ns, error) = (own.self_ns / report.ranks(), own.share_error.unwrap_or(0.0) * report.run_ns());
                ((own.file.clone(), own.name.clone()), (own.name, Some(own.file), ns, error))
            }))
        }))
    }

    fn shifts<K: std::hash::Hash + Eq>(&self, sides: [Vec<(K, Side)>; 2]) -> Vec<Shift> {
        let mut pairs = IndexMap::<K, [Option<Side>; 2]>::new();
        for (at, side) in sides.into_iter().enumerate() {
            for (key, mut own) in side {
                let place = &mut pairs.entry(key).or_default()[at];
                own.2 += place.as_ref().map_or(0.0, |namesake| namesake.2);
                *place = Some(own);
            }
        }
        let mut shifts = Vec::from_iter(pairs.into_values().map(|pair| self.shift(pair)));
        shifts.sort_by(|a, b| b.change_ns().abs().total_cmp(&a.change_ns().abs()));
        shifts
    }

    fn shift(&self, [old, new]: [Option<Side>; 2]) -> Shift {
        let figures = |side: &Option<Side>, scale: f64| side.as_ref().map(|side| (side.2 * scale, side.3 * scale));
        let [before, after] = [figures(&old, self.scale()), figures(&new, 1.0)];
        let (name, detail, ..) = new.or(old).unwrap_or_default();
        let (noise_ns, verdict) = self.judge(before, after);
        Shift { name, detail, ns: [before, after].map(|side| side.map(|(ns, _)| ns)), noise_ns, verdict }
    }

    /// The noise and the verdict for two sums, each with its sampling error. What only one run has may have had no
    /// sample in the other by chance.
    pub(crate) fn judge(&self, before: Option<(f64, f64)>, after: Option<(f64, f64)>) -> (f64, Verdict) {
        let [(old_ns, old_error), (new_ns, new_error)] = [before, after].map(Option::unwrap_or_default);
        // The errors are 95% intervals, and of many lines some would pass those by chance.
        let chance_ns = 1.5 * old_error.hypot(new_error);
        let noise_ns = (LEAST_NOISE * old_ns).hypot(chance_ns).max(LEAST_SHARE * self.new.run_ns());
        let verdict = match (before, after) {
            _ if (new_ns - old_ns).abs() <= noise_ns => Verdict::Same,
            (None, _) => Verdict::Added,
            (_, None) => Verdict::Removed,
            _ if new_ns > old_ns => Verdict::Slower,
            _ => Verdict::Faster,
        };
        (noise_ns, verdict)
    }

    /// What differs between the runs besides the program: `sizes`, `threads`, `ranks`, `machine` or `calls`, with the old
    /// and the new in words.
    pub fn circumstances(&self) -> Vec<(&'static str, [String; 2])> {
        let reports = [self.old, self.new];
        let both = |read: &dyn Fn(&Report) -> Option<String>| Some([read(self.old)?, read(self.new)?]);
        let has_processors = reports.iter().all(|report| report.host.processor.is_some());
        let machine = |report: &Report| match report.host.processor.as_ref().filter(|_| has_processors) {
            Some(processor) => Some(format!("{} ({processor})", report.processes.host)),
            None => Some(report.processes.host.clone()),
        };
        let all = [
            ("sizes", self.sizes()),
            ("threads", both(&|report| Some(report.threads()?.to_string()))),
            ("ranks", both(&|report| Some(report.ranks().to_string()))),
            ("machine", both(&machine)),
            ("calls", both(&|report| Some(report.calls()?.to_string()))),
        ];
        all.into_iter().filter_map(|(what, sides)| Some((what, sides.filter(|[old, new]| old != new)?))).collect()
    }

    /// The symbols that differ. Only samples record them, so otherwise it goes by the operations of a call.
    fn sizes(&self) -> Option<[String; 2]> {
        let [old, new] = [self.old, self.new].map(|report| {
            let mut sizes = std::collections::BTreeMap::new();
            for (name, &(least, most)) in report.libraries.iter().flat_map(|library| &library.sizes) {
                sizes
                    .entry(name)
                    .and_modify(|known: &mut (i64, i64)| *known = (known.0.min(least), known.1.max(most)))
                    .or_insert((least, most));
            }
            sizes
        });
        if old.is_empty() || new.is_empty() {
            let work = |report: &Report| {
                let outermost = report.witnesses().filter(|(_, region)| region.parent.is_none());
                let bytes =
                    outermost.filter_map(|(_, region)| region.bytes).sum::<f64>() / report.ranks() / report.calls()?;
                (bytes > 0.0).then(|| format!("{} accessed in a call", crate::render::units::bytes(bytes)))
            };
            return Some([work(self.old)?, work(self.new)?]);
        }
        let differing = old.iter().filter(|(name, range)| new.get(*name).is_some_and(|other| other != *range));
        let names = Vec::from_iter(differing.map(|(name, _)| *name).take(MAX_SIZES));
        Some([old, new].map(|sizes| {
            let told = names.iter().map(|name| match sizes[name] {
                (least, most) if least == most => format!("{name}={least}"),
                (least, most) => format!("{name}={least}..{most}"),
            });
            Vec::from_iter(told).join(", ")
        }))
    }
}
