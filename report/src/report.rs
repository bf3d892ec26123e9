//! The merged report.

use std::collections::HashMap;

use serde::Serialize;

use crate::description::{Description, Site};
use crate::memory::Memory;
use crate::ranks::{RankSpread, SlowRank};
use crate::region::Region;
use crate::roofline::Machine;
use crate::samples::Sampled;
use crate::setting::{Host, Library};
use crate::timeline::{Timeline, TimelineSummary};
use crate::what_if::Prediction;

/// A generated library.
#[derive(Debug)]
pub struct Module {
    /// What the compiler said about it.
    pub description: Description,
    /// What the `memory` provider recorded.
    pub memory: Memory,
}

/// The processes that wrote the reports.
#[derive(Debug, Default, Serialize)]
pub struct Processes {
    /// The number of report files that were merged.
    pub files: usize,
    /// How many of them were written while the process was still running.
    pub incomplete: usize,
    /// The number of different ranks among them.
    pub ranks: u32,
    /// The number of ranks that the launcher started.
    pub launched_ranks: Option<u32>,
    /// The host of the first.
    pub host: String,
    /// The longest wall time.
    pub elapsed_ns: u64,
    /// The largest resident size.
    pub peak_rss_bytes: u64,
    /// The highest cost of one `timer` probe.
    pub probe_cost_ns: f64,
}

/// Something that the measured program had to say, such as a counter that could not be read.
#[derive(Debug, Serialize)]
pub struct Note {
    /// The words.
    pub text: String,
    /// In how many reports they appear.
    pub times: usize,
}

/// The measurements of any number of processes, merged.
///
/// ```
/// use flowprobe_report::Report;
///
/// let report = Report::load(&["tests/released"])?;
/// let copy = report.regions.iter().find(|region| report.site(region).kind == "copy").unwrap();
/// assert_eq!((report.graph(copy), report.site(copy).name.as_str()), ("smooth", "copy_mean_to_a"));
/// assert_eq!(report.site(&report.regions[copy.parent.unwrap()]).kind, "state");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Report {
    /// The libraries that were measured.
    pub modules: Vec<Module>,
    /// The regions, provider by provider, each followed by those inside it.
    pub regions: Vec<Region>,
    /// Who wrote the reports.
    pub processes: Processes,
    /// Each rank's measured time outside MPI calls.
    pub compute: Option<RankSpread>,
    /// The rank that the others wait for, if there is one.
    pub slow_rank: Option<SlowRank>,
    /// What the programs had to say.
    pub notes: Vec<Note>,
    /// What had to be left out, and why.
    pub warnings: Vec<String>,
    /// The machine whose roofline the regions are placed on. The caller sets it.
    pub machine: Option<Machine>,
    /// The same for the regions that were timed on its GPU.
    pub gpu: Option<Machine>,
    /// What the timelines hold, after [`Report::summarise_timelines`].
    pub timeline: Option<TimelineSummary>,
    pub(crate) timelines: Vec<Timeline>,
    /// By module, provider and site: the samples in the site's own code, and those with all that lies in it.
    pub(crate) samples: HashMap<(usize, String, usize), [Sampled; 2]>,
    pub(crate) all_samples: Sampled,
    strata: HashMap<usize, Sampled>,
    pub(crate) host: Host,
    pub(crate) libraries: Vec<Library>,
    /// The sum over the ranks of their time outside MPI calls.
    pub(crate) compute_ns: f64,
    pub(crate) prediction: Option<Prediction>,
}

impl Report {
    /// The site that `region` measures.
    pub fn site(&self, region: &Region) -> &Site {
        &self.modules[region.module].description.sites[region.site]
    }

    /// The name of the graph that `region` is in.
    pub fn graph(&self, region: &Region) -> &str {
        &self.modules[region.module].description.graph
    }

    /// The names of the sites around `region` and its own, from the outside in, joined by `/`.
    pub fn path(&self, region: &Region) -> String {
        let description = &self.modules[region.module].description;
        let sites = std::iter::once(region.site).chain(description.ancestors(region.site));
        let wholes = sites.filter(|&site| description.whole_of(site).is_none());
        let mut names: Vec<&str> = wholes.map(|site| description.sites[site].name.as_str()).collect();
        names.reverse();
        names.join("/")
    }

    /// Whether any provider took samples, or would have in a longer run.
    pub fn is_sampled(&self) -> bool {
        self.regions.iter().any(Region::is_beside_samples)
    }

    /// The samples of all libraries.
    pub fn all_samples(&self) -> &Sampled {
        &self.all_samples
    }

    /// The samples in the code of `region` itself, without that of the regions in it.
    pub fn own_samples(&self, region: &Region) -> Option<&Sampled> {
        self.samples_of(region).map(|[own, _]| own)
    }

    /// Half the width of the 95% interval of the share of a region that is known from samples.
    pub fn share_error(&self, region: &Region) -> Option<f64> {
        let [_, inside] = self.samples_of(region).filter(|_| region.is_from_samples())?;
        self.sampling_error([(self.timer_around(region)?, inside)])
    }

    /// The index of the nearest timed region around `region`.
    pub(crate) fn timer_around(&self, region: &Region) -> Option<usize> {
        self.around(region).find(|&at| !self.regions[at].is_from_samples())
    }

    /// Notes the samples that divide the time of each timed region.
    pub(crate) fn settle_strata(&mut self) {
        let mut strata = HashMap::<usize, Sampled>::new();
        for (index, region) in self.regions.iter().enumerate() {
            let timed = if region.is_from_samples() { self.timer_around(region) } else { Some(index) };
            timed
                .zip(self.own_samples(region))
                .into_iter()
                .for_each(|(at, own)| strata.entry(at).or_default().add(own));
        }
        self.strata = strata;
    }

    /// Half the width of the 95% interval of the share of some samples, each part of which comes after its timed region.
    /// That region's time is exact, and only its division is in doubt.
    pub(crate) fn sampling_error<'a>(&self, parts: impl IntoIterator<Item = (usize, &'a Sampled)>) -> Option<f64> {
        let square = |(timed, part): (usize, &Sampled)| {
            let (all, region) = (self.strata.get(&timed)?, &self.regions[timed]);
            let error = part.error((part.ns / all.ns).min(1.0), all)?;
            Some((error * region.share * (all.ns / region.wall_ns).min(1.0)).powi(2))
        };
        parts.into_iter().filter_map(square).reduce(|a, b| a + b).map(f64::sqrt)
    }

    pub(crate) fn samples_of(&self, region: &Region) -> Option<&[Sampled; 2]> {
        self.samples.get(&(region.module, region.provider.clone(), region.site))
    }

    /// The indices of the regions around `region`, from the inside out.
    pub(crate) fn around(&self, region: &Region) -> impl Iterator<Item = usize> {
        std::iter::successors(region.parent, |&parent| self.regions[parent].parent)
    }
}
