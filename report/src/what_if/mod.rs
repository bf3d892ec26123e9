//! Predicts the time of a run in which some regions are shorter.

mod messages;
mod replay;

use std::collections::HashSet;
use std::str::FromStr;

use crate::region::Region;
use crate::report::Report;
use crate::select::{names, wildcards};

/// `PATTERN=PERCENT`: that part of the matching regions' time goes away.
///
/// ```
/// assert!("stencil*=50".parse::<flowprobe_report::Cut>().is_ok());
/// assert!("stencil=150".parse::<flowprobe_report::Cut>().is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Cut {
    pattern: String,
    fraction: f64,
}

impl FromStr for Cut {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cut = text.rsplit_once('=').filter(|(pattern, _)| !pattern.is_empty()).and_then(|(pattern, percent)| {
            let percent = percent.trim().trim_end_matches('%').parse().ok().filter(|own| (0.0..=100.0).contains(own));
            Some(Self { pattern: pattern.to_owned(), fraction: percent.map(|percent: f64| percent / 100.0)? })
        });
        cut.ok_or_else(|| "expected PATTERN=PERCENT with 0 to 100 percent, such as stencil=50".to_owned())
    }
}

impl std::fmt::Display for Cut {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}% shorter", self.pattern, (1e4 * self.fraction).round() / 100.0)
    }
}

/// What some cuts would make of the run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prediction {
    /// What was asked.
    pub cuts: Vec<Cut>,
    /// The time in calls as it was measured: with a timeline on the rank that took longest, and else on the mean rank.
    pub baseline_ns: f64,
    /// The same with the cuts.
    pub predicted_ns: f64,
    /// Whether a timeline was replayed. If not, the gain is an upper bound, and there is no critical path.
    pub is_replayed: bool,
    /// What the run waited for, the longest first.
    pub critical_path: Vec<Stretch>,
}

/// The time of one region on the critical path.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stretch {
    /// Its index.
    pub region: usize,
    /// The rank that it ran on.
    pub rank: Option<u32>,
    /// Without the timed regions in it: as measured, and on the path that the cuts leave.
    pub ns: [f64; 2],
}

/// The part of a region's time that lies in none below, as the clock on the wall sees it.
fn own_ns(region: &Region) -> f64 {
    if region.total_ns > 0.0 { region.self_ns * region.wall_ns / region.total_ns } else { 0.0 }
}

impl Report {
    /// Works out what `cuts` would gain. The table and the JSON then show that.
    ///
    /// # Errors
    ///
    /// A pattern matches no region.
    ///
    /// ```
    /// let mut report = flowprobe_report::Report::load(&["tests/released"])?;
    /// let prediction = report.predict(&["smooth_7=50".parse()?])?;
    /// assert!(prediction.is_replayed && prediction.predicted_ns < 0.8 * prediction.baseline_ns);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn predict(&mut self, cuts: &[Cut]) -> Result<&Prediction, String> {
        let mut kept = vec![1.0; self.regions.len()];
        for cut in cuts {
            let matching = self.matching(&cut.pattern);
            if matching.is_empty() {
                return Err(format!("no measured region matches `{}`", crate::render::text::printable(&cut.pattern)));
            }
            matching.into_iter().for_each(|index| kept[index] *= 1.0 - cut.fraction);
        }
        let is_whole = self.has_timeline() && !self.witnesses().any(|(_, region)| region.is_estimate());
        let replayed = is_whole.then(|| replay::predict(self, &kept)).transpose();
        let replayed = replayed.unwrap_or_else(|why| {
            self.warnings.push(why);
            None
        });
        let prediction = replayed.flatten().unwrap_or_else(|| self.predict_from_sums(&kept));
        Ok(self.prediction.insert(Prediction { cuts: cuts.to_vec(), ..prediction }))
    }

    /// The regions that `pattern` names and those in them, or else those from a function that it names. A whole name
    /// comes before a part of one.
    fn matching(&self, pattern: &str) -> Vec<usize> {
        let named = |test: &dyn Fn(&str) -> bool| {
            let picked = self.witnesses().filter(|(_, region)| names(self, region).any(test));
            let sites = HashSet::<_>::from_iter(picked.map(|(_, region)| (region.module, region.site)));
            let is_inside = |region: &Region| {
                self.modules[region.module]
                    .description
                    .outwards(region.site)
                    .any(|site| sites.contains(&(region.module, site)))
            };
            Vec::from_iter(self.witnesses().filter(|(_, region)| is_inside(region)).map(|(index, _)| index))
        };
        let is_own = |region: &Region| self.function_of(region.module, region.site) == pattern;
        let of_function = self.witnesses().filter(|(_, region)| is_own(region)).map(|(index, _)| index).collect();
        let wild = wildcards(pattern);
        let rounds = [named(&|name| name == pattern), of_function, named(&|name| wild.matches(name))];
        rounds.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn predict_from_sums(&self, kept: &[f64]) -> Prediction {
        let gain = |(index, region): (usize, &Region)| {
            let longest = region.ranks.as_ref().map_or(1.0, |ranks| ranks.max.ns / region.wall_ns.max(1.0));
            (1.0 - kept[index]) * own_ns(region) * longest
        };
        let baseline_ns = self.run_ns();
        let predicted_ns = (baseline_ns - self.witnesses().map(gain).sum::<f64>()).max(0.0);
        Prediction { baseline_ns, predicted_ns, ..Prediction::default() }
    }
}
