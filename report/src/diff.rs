//! Compares two reports, region by region, and tells change from noise.

use crate::matching;
use crate::region::Region;
use crate::report::Report;

/// Two runs of one build differ by about this much even on a quiet machine, and a histogram is no finer.
pub(crate) const LEAST_NOISE: f64 = 0.1;

/// With fewer executions than this there is no spread to judge by...
const ENOUGH_SAMPLES: f64 = 5.0;

/// ...so the noise is taken to be this, and a change must also be longer than a time slice.
const UNKNOWN_NOISE: f64 = 0.25;
const TIME_SLICE_NS: f64 = 5e6;

/// A change of less than this part of the whole run, or of this many nanoseconds in an execution, does not count.
pub(crate) const LEAST_SHARE: f64 = 0.005;
const LEAST_CHANGE_NS: f64 = 1000.0;

/// What became of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It got slower, beyond the noise.
    Slower,
    /// It got faster, beyond the noise.
    Faster,
    /// Only the new report has it.
    Added,
    /// Only the old report has it.
    Removed,
    /// Any difference is within the noise, or too small to matter.
    Same,
}

/// One region in both reports.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    /// The region in the old report.
    pub old: Option<&'a Region>,
    /// The region in the new report.
    pub new: Option<&'a Region>,
    /// The change in the median duration of an execution, as a fraction of the old one. Where only samples tell of the
    /// region, it is that of its time in a call of the graph.
    pub change: Option<f64>,
    /// The largest change that noise could explain, likewise.
    pub noise: Option<f64>,
    /// The conclusion.
    pub verdict: Verdict,
}

/// The comparison of two reports. Its `Display` is the table.
///
/// Regions are matched by their names and by what they write, so the graph may have been edited in between.
///
/// ```
/// use flowprobe_report::{Diff, Report, Verdict};
///
/// let [old, mut new] = [Report::load(&["tests/released"])?, Report::load(&["tests/released"])?];
/// new.regions.retain(|region| region.provider == "timer");
/// let diff = Diff::new(&old, &new);
/// assert_eq!(diff.regressions(10.0).count(), 0);
/// assert_eq!(diff.changes[0].verdict, Verdict::Removed);
/// assert_eq!(diff.label(&diff.changes[0]), "alloc_smooth (memory)");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Diff<'a> {
    /// The baseline, to which changes are relative.
    pub old: &'a Report,
    /// The report that is judged.
    pub new: &'a Report,
    /// Every region: the slower ones first, and within a verdict those that cost most.
    pub changes: Vec<Change<'a>>,
}

impl<'a> Diff<'a> {
    /// Compares `new` with `old`.
    pub fn new(old: &'a Report, new: &'a Report) -> Self {
        let alone = |old, new, verdict| Change { old, new, change: None, noise: None, verdict };
        let mut unmatched: Vec<_> = old.regions.iter().map(Some).collect();
        let (mut changes, both) = (Vec::new(), Self { old, new, changes: Vec::new() });
        for (region, counterpart) in new.regions.iter().zip(matching::pair(old, new)) {
            changes.push(match counterpart.and_then(|index| unmatched[index].take()) {
                Some(before) if before.is_from_samples() || region.is_from_samples() => {
                    both.compare_sums(Some(before), Some(region))
                }
                None if region.is_from_samples() => both.compare_sums(None, Some(region)),
                Some(before) => compare(before, region).unwrap_or(alone(Some(before), Some(region), Verdict::Same)),
                None => alone(None, Some(region), Verdict::Added),
            });
        }
        changes.extend(unmatched.into_iter().flatten().map(|region| match region.is_from_samples() {
            true => both.compare_sums(Some(region), None),
            false => alone(Some(region), None, Verdict::Removed),
        }));
        let self_ns = |change: &Change| change.new.or(change.old).map_or(0.0, |region| region.self_ns);
        changes.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(self_ns(b).total_cmp(&self_ns(a))));
        Self { old, new, changes }
    }

    fn compare_sums(&self, old: Option<&'a Region>, new: Option<&'a Region>) -> Change<'a> {
        let side = |report: &Report, region: Option<&Region>, scale: f64| {
            let error_ns = report.share_error(region?).unwrap_or(0.0) * report.run_ns();
            Some((scale * region?.wall_ns / report.ranks(), scale * error_ns))
        };
        let (before, after) = (side(self.old, old, self.scale()), side(self.new, new, 1.0));
        let (noise_ns, verdict) = self.judge(before, after);
        let pair = before.zip(after).map(|((before, _), (after, _))| (before.max(1.0), after));
        let (change, noise) = pair.map(|(before, after)| (after / before - 1.0, noise_ns / before)).unzip();
        Change { old, new, change, noise, verdict }
    }

    /// The regions that got slower beyond the noise and by more than `percent`.
    pub fn regressions(&self, percent: f64) -> impl Iterator<Item = &Change<'a>> {
        let slower = self.changes.iter().filter(|change| change.verdict == Verdict::Slower);
        slower.filter(move |change| change.change.is_some_and(|change| 100.0 * change > percent))
    }

    /// Whether the reports have any region in common.
    pub fn has_pairs(&self) -> bool {
        self.changes.iter().any(|change| change.change.is_some())
    }

    /// Whether some region that matters ran too few times for its noise to be known.
    pub(crate) fn lacks_samples(&self) -> bool {
        let pairs = self.changes.iter().filter_map(|change| change.old.zip(change.new));
        let timed = pairs.filter(|(old, new)| !old.is_from_samples() && !new.is_from_samples());
        timed.filter(|(_, new)| new.share > 0.5).any(|(old, new)| has_few_samples(old) || has_few_samples(new))
    }
}

fn has_few_samples(region: &Region) -> bool {
    region.durations.count() < ENOUGH_SAMPLES
}

/// How much of a difference in median durations could be chance. Interference only ever adds time, so the question is
/// how much faster the slower side might have been, and how much slower whole runs of the faster side were.
fn chance_ns(slower: &Region, faster: &Region) -> Option<f64> {
    // The rank of a sample's median has a standard deviation of half the root of its size. This is two of those.
    let reach = 1.0 / slower.durations.count().max(1.0).sqrt();
    let low = slower.durations.quantile(0.5 - reach)?;
    let low = slower.run_medians_ns.map_or(low, |(least, _)| least.min(low));
    let faster_median = faster.durations.quantile(0.5)?;
    let high = faster.run_medians_ns.map_or(faster_median, |(_, most)| most.max(faster_median));
    Some((slower.durations.quantile(0.5)? - low) + (high - faster_median))
}

fn compare<'a>(old: &'a Region, new: &'a Region) -> Option<Change<'a>> {
    let before = old.durations.quantile(0.5)?.max(1.0);
    let change = new.durations.quantile(0.5)?.max(1.0) / before - 1.0;
    let chance_ns = if change > 0.0 { chance_ns(new, old) } else { chance_ns(old, new) }?;
    let few = has_few_samples(old) || has_few_samples(new);
    let least = if few { UNKNOWN_NOISE.max(TIME_SLICE_NS / before) } else { LEAST_NOISE.max(LEAST_CHANGE_NS / before) };
    let noise = least.max(chance_ns / before);

    // A change in the code moves the fastest execution too; a busy machine seldom slows every one.
    let best = new.durations.min_ns()? as f64 / (old.durations.min_ns()? as f64).max(1.0) - 1.0;
    let confirmed = best * change.signum() > (change.abs() / 3.0).clamp(LEAST_NOISE / 2.0, UNKNOWN_NOISE);
    let matters = old.share.max(new.share) * (change.abs() / (1.0 + change.max(0.0))) >= LEAST_SHARE;
    let verdict = match change.abs() > noise && confirmed && matters {
        true if change > 0.0 => Verdict::Slower,
        true => Verdict::Faster,
        false => Verdict::Same,
    };
    Some(Change { old: Some(old), new: Some(new), change: Some(change), noise: Some(noise), verdict })
}
