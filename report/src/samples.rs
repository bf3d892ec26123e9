//! Adds up samples by site, and fits them under the regions that were timed.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use crate::description::Description;
use crate::line_table::LineTable;
use crate::ranks::{RankTime, Sketch};
use crate::region::Region;
use crate::wire;

/// The name under which the waiting of a team stands among the callees.
pub(crate) const WAITING: &str = "waiting";
/// The name under which atomic updates stand among them.
pub(crate) const ATOMIC: &str = "atomic updates";
/// The prefixes of the OpenMP runtimes' functions and files.
const OPENMP: [&str; 5] = ["GOMP_", "__kmpc_", "libgomp", "libomp", "libiomp"];

/// The samples that fell in some code.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sampled {
    /// How many there are.
    pub count: u64,
    /// The part of the time that was spent in other libraries, by the function that was called. The time for which a
    /// team's threads wait for each other is listed as `waiting`, and that in their updates of shared
    /// elements as `atomic updates`.
    pub callees: IndexMap<String, f64>,
    /// The time that they stand for, and the sum of the squares of each one's time.
    pub(crate) ns: f64,
    pub(crate) squares: f64,
}

impl Sampled {
    pub(crate) fn add(&mut self, other: &Sampled) {
        self.count = self.count.saturating_add(other.count);
        self.ns += other.ns;
        self.squares += other.squares;
        for (name, ns) in &other.callees {
            *self.callees.entry(name.clone()).or_default() += ns;
        }
    }

    fn scale(&mut self, factor: f64) {
        self.ns *= factor;
        self.squares *= factor * factor;
        self.callees.values_mut().for_each(|ns| *ns *= factor);
    }

    /// Half the width of the 95% interval of `share`, if these are its samples among `all`.
    pub(crate) fn error(&self, share: f64, all: &Sampled) -> Option<f64> {
        // One more sample on each side, or a single one would seem certain.
        let one = all.squares / all.count as f64;
        let (inside, outside) = (self.squares + one, (all.squares - self.squares).max(0.0) + one);
        let deviation = ((1.0 - share).powi(2) * inside + share.powi(2) * outside).sqrt() / all.ns;
        (self.count > 0 && all.ns > 0.0).then(|| (2.0 * deviation).min(1.0))
    }

    /// The callees, the costliest first.
    pub fn ranked_callees(&self) -> Vec<(&str, f64)> {
        let mut callees = Vec::from_iter(self.callees.iter().map(|(name, &ns)| (name.as_str(), ns)));
        callees.sort_by(|a, b| b.1.total_cmp(&a.1));
        callees
    }
}

/// What is known about the code of one site, without the sites in it.
#[derive(Default)]
struct Own {
    sampled: Sampled,
    /// For a parallel map: the mean times of its threads, by the clock.
    work_ns: f64,
    wait_ns: f64,
    threads: u32,
}

/// The samples of one library, while they are being added up.
#[derive(Default)]
pub(crate) struct Samples {
    own: BTreeMap<usize, Own>,
    /// The time of the rank whose files are being read, with that of the sites inside.
    pub this_rank_ns: HashMap<usize, f64>,
    ranks: HashMap<usize, Sketch>,
    /// The time of the samples that led to no site, and are the call's own.
    pub unplaced_ns: f64,
    /// Whether some call may have been running when its report was written, so that its timers lack what its samples have.
    pub has_open_calls: bool,
}

impl Samples {
    pub fn add_hits(&mut self, description: &Description, mut table: Option<&mut LineTable>, hits: &[wire::Hit]) {
        let Some(call) = description.call() else { return };
        for (count, ns, addresses, callee) in hits.iter().filter(|hit| hit.0 > 0) {
            let site = addresses.iter().find_map(|&address| table.as_mut()?.site(description, address));
            let ns = *ns as f64;
            self.unplaced_ns += if site.is_none() { ns } else { 0.0 };
            let callee = if OPENMP.iter().any(|prefix| callee.starts_with(prefix)) { WAITING } else { callee };
            let is_atomic = || table.as_ref().zip(addresses.first()).is_some_and(|(table, at)| table.is_atomic(*at));
            let callee = if callee.is_empty() && is_atomic() { ATOMIC } else { callee };
            let callees = IndexMap::from_iter((!callee.is_empty()).then(|| (callee.to_owned(), ns)));
            let sampled = Sampled { count: *count, callees, ns, squares: ns * ns / *count as f64 };
            let site = site.map_or(call, |site| description.whole_of(site).unwrap_or(site));
            self.at(description, site, ns).sampled.add(&sampled);
        }
    }

    pub fn add_teams(&mut self, description: &Description, teams: &[(usize, u32, u64, u64)]) {
        for &(site, threads, work_ns, wait_ns) in teams.iter().filter(|team| team.0 < description.sites.len()) {
            let own = self.at(description, site, wait_ns as f64);
            own.work_ns += work_ns as f64;
            own.wait_ns += wait_ns as f64;
            own.threads = own.threads.max(threads);
        }
    }

    fn at(&mut self, description: &Description, site: usize, ns: f64) -> &mut Own {
        description.outwards(site).for_each(|site| *self.this_rank_ns.entry(site).or_default() += ns);
        self.own.entry(site).or_default()
    }

    /// Ends the files of one rank, or those of no rank.
    pub fn close_rank(&mut self, rank: Option<u32>) {
        for (site, ns) in self.this_rank_ns.drain() {
            rank.into_iter().for_each(|rank| self.ranks.entry(site).or_default().add(RankTime { rank, ns }));
        }
    }

    /// Adds a region like `blank` for each site that has samples in it and no timer. Returns each site's own samples.
    pub fn fit(
        mut self,
        description: &Description,
        regions: &mut Vec<Region>,
        blank: &Region,
        all_ranks: u32,
    ) -> BTreeMap<usize, Sampled> {
        let is_whole = |region: &Region| description.whole_of(region.site).is_none();
        let timed: HashMap<usize, usize> =
            regions.iter().enumerate().filter(|(_, region)| is_whole(region)).map(|(at, r)| (r.site, at)).collect();
        self.fill_teams(description);
        self.scale_to_timers(description, regions, &timed);

        // The time of what lies in each site, and whether any of it is known only from samples.
        let mut inside = vec![(0.0, false); description.sites.len()];
        for site in (0..inside.len()).rev() {
            let own = self.own.get(&site);
            let (mut ns, mut is_sampled) = inside[site];
            ns += own.map_or(0.0, |own| own.sampled.ns + own.wait_ns);
            is_sampled |= own.is_some();
            if let Some(&at) = timed.get(&site) {
                let region = &mut regions[at];
                region.wall_ns = region.wall_ns.max(if self.has_open_calls { ns } else { 0.0 });
                region.total_ns = region.total_ns.max(region.wall_ns);
                (ns, is_sampled) = (region.wall_ns, false);
            } else if is_sampled && description.whole_of(site).is_none() {
                let ranks = self.ranks.get(&site).and_then(|sketch| sketch.spread(all_ranks));
                let threads = own.map_or(0, |own| own.threads);
                regions.push(Region { site, total_ns: ns, wall_ns: ns, ranks, threads, ..blank.clone() });
            }
            if let Some(parent) = description.sites[site].parent {
                inside[parent] = (inside[parent].0 + ns, inside[parent].1 || is_sampled);
            }
        }
        for own in self.own.values_mut().filter(|own| own.wait_ns > 0.0) {
            *own.sampled.callees.entry(WAITING.into()).or_default() += own.wait_ns;
        }
        let sampled: BTreeMap<_, _> = self.own.into_iter().map(|(site, own)| (site, own.sampled)).collect();
        for region in regions.iter_mut().filter(|region| !description.sites[region.site].mpi) {
            region.wait_ns = sampled.get(&region.site).and_then(|own| own.callees.get(WAITING)).copied();
        }
        sampled
    }

    /// A team's threads are sampled only while they run, so their samples are spread over all the time that they took.
    fn fill_teams(&mut self, description: &Description) {
        let team_around = |site: usize| {
            description.outwards(site).find(|outer| self.own.get(outer).is_some_and(|own| own.work_ns > 0.0))
        };
        let mut members: HashMap<usize, Vec<usize>> = HashMap::new();
        for (team, site) in self.own.keys().filter_map(|&site| Some((team_around(site)?, site))) {
            members.entry(team).or_default().push(site);
        }
        for (team, sites) in members {
            let (work_ns, sampled_ns) =
                (self.own[&team].work_ns, sites.iter().map(|site| self.own[site].sampled.ns).sum::<f64>());
            for site in sites.into_iter().filter(|_| sampled_ns < work_ns) {
                let own = &mut self.own.entry(site).or_default().sampled;
                if sampled_ns > 0.0 {
                    own.scale(work_ns / sampled_ns);
                } else if site == team {
                    own.ns = work_ns;
                }
            }
        }
    }

    /// A timer is exact, so the samples in a region's own time only divide that time. But where they fall short by more
    /// than chance, the thread was not running, and the rest stays with the timed region.
    fn scale_to_timers(&mut self, description: &Description, regions: &[Region], timed: &HashMap<usize, usize>) {
        let timer_around = |site: usize| description.outwards(site).find(|outer| timed.contains_key(outer));
        let mut own_ns: HashMap<usize, f64> = timed.iter().map(|(&site, &at)| (site, regions[at].wall_ns)).collect();
        let mut take = |site: Option<usize>, ns: f64| {
            site.and_then(timer_around).into_iter().for_each(|outer| *own_ns.entry(outer).or_default() -= ns);
        };
        timed.iter().for_each(|(&site, &at)| take(description.sites[site].parent, regions[at].wall_ns));
        self.own.iter().for_each(|(&site, own)| take(Some(site), own.wait_ns));

        let mut sums: HashMap<usize, Sampled> = HashMap::new();
        for (timer, own) in self.own.iter().filter_map(|(&site, own)| Some((timer_around(site)?, own))) {
            sums.entry(timer).or_default().add(&own.sampled);
        }
        for (&site, own) in &mut self.own {
            let Some(timer) = timer_around(site) else { continue };
            let (sum, exact_ns) = (&sums[&timer], own_ns[&timer].max(0.0));
            let is_chance = exact_ns - sum.ns <= 3.0 * sum.squares.sqrt();
            if sum.ns > 0.0 && is_chance && !(self.has_open_calls && exact_ns < sum.ns) {
                own.sampled.scale(exact_ns / sum.ns);
            }
        }
    }
}
