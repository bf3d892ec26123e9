//! Adds up report files, one at a time. What it keeps grows with the number of sites, not of files.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use crate::description::Description;
use crate::histogram::Histogram;
use crate::load::{Module, Note, Report};
use crate::ranks::{RankTime, Sketch, SlowRank};
use crate::region::{Clock, Region};
use crate::render::text::printable;
use crate::timeline::Timeline;
use crate::{files, tree, wire};

/// No more different notes than this are kept.
const MAX_NOTES: usize = 50;

/// One provider in one library.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ChannelKey {
    module: usize,
    provider: String,
    clock: Clock,
}

/// A region while it is being added up.
#[derive(Default)]
struct Sum {
    region: Region,
    /// The busiest thread's time and the mean thread's time, each summed over processes.
    thread_ns: (f64, f64),
    /// The time of the rank whose files are being read.
    this_rank_ns: Option<f64>,
    ranks: Sketch,
}

#[derive(Default)]
pub(crate) struct Merger {
    report: Report,
    /// The module for each description id, or `None` if the description could not be read.
    modules: HashMap<String, Option<usize>>,
    channels: IndexMap<ChannelKey, IndexMap<usize, Sum>>,
    notes: IndexMap<String, usize>,
    compute: Sketch,
    /// The time, the number and the host of the rank that has computed longest so far.
    slowest: Option<(f64, u32, String)>,
}

impl Merger {
    pub fn skip(&mut self, path: &Path, why: &str) {
        self.warn(&format!("skipped {}: {why}", path.display()));
    }

    fn warn(&mut self, text: &str) {
        self.report.warnings.push(printable(text).into_owned());
    }

    /// Adds all the files of one rank, or all those that have no rank.
    pub fn add_rank<'a>(&mut self, rank: Option<u32>, paths: impl Iterator<Item = &'a Path>) {
        let mut host = None;
        for path in paths {
            match files::report(path) {
                Ok(file) => {
                    host = Some(file.process.host.clone());
                    self.add_file(path, file);
                }
                Err(why) => self.skip(path, &why),
            }
        }
        if let (Some(rank), Some(host)) = (rank, host) {
            self.close_rank(rank, host);
        }
    }

    fn add_file(&mut self, path: &Path, mut file: wire::File) {
        let processes = &mut self.report.processes;
        if processes.files == 0 {
            processes.host.clone_from(&file.process.host);
        }
        processes.files += 1;
        processes.incomplete += usize::from(!file.complete);
        processes.launched_ranks = processes.launched_ranks.max(file.process.ranks);
        processes.elapsed_ns = processes.elapsed_ns.max(file.process.elapsed_ns);
        processes.peak_rss_bytes = processes.peak_rss_bytes.max(file.process.peak_rss_bytes);
        processes.probe_cost_ns = processes.probe_cost_ns.max(file.probe_cost_ns);

        let mut notes = std::mem::take(&mut file.warnings);
        let mut channels = Vec::new();
        for module in std::mem::take(&mut file.modules) {
            let Some(index) = self.module(path, &module) else { continue };
            for mut channel in module.channels {
                let provider = &channel.provider;
                notes.extend(channel.unavailable.take().map(|why| format!("{provider} could not measure: {why}")));
                channels.push((channel.id, self.add_channel(path, &file, index, channel)));
            }
        }
        self.add_notes(notes);
        if let Some(name) = &file.timeline {
            match files::beside(path, name) {
                Ok(timeline) => self.report.timelines.push(Timeline::new(timeline, &file, channels)),
                Err(why) => self.warn(&format!("skipped the timeline of {}: {why}", path.display())),
            }
        }
    }

    fn add_notes(&mut self, mut notes: Vec<String>) {
        notes.sort();
        notes.dedup();
        for note in notes {
            if self.notes.len() < MAX_NOTES || self.notes.contains_key(&note) {
                *self.notes.entry(note).or_default() += 1;
            }
        }
    }

    fn module(&mut self, path: &Path, module: &wire::Module) -> Option<usize> {
        let known = self.modules.get(&module.description).copied();
        if let Some(Some(index)) = known {
            return Some(index);
        }
        // Another folder may hold a description that this one lacks, so a failure is remembered only to warn once.
        let index = match files::description(path, &module.description) {
            Ok(description) => {
                self.report.modules.push(Module { description, memory: Default::default() });
                Some(self.report.modules.len() - 1)
            }
            Err(why) => {
                if known.is_none() {
                    self.warn(&format!("skipped library `{}`, whose description cannot be read: {why}", module.name));
                }
                None
            }
        };
        self.modules.insert(module.description.clone(), index);
        index
    }

    /// Returns the channel's index among all channels.
    fn add_channel(&mut self, path: &Path, file: &wire::File, module: usize, channel: wire::Channel) -> usize {
        let wire::Channel { provider, clock, memory, mut rows, .. } = channel;
        if let Some(memory) = memory {
            self.report.modules[module].memory.add(memory);
        }
        let sites = self.report.modules[module].description.sites.len();
        if let Some(row) = rows.iter().find(|row| row.site >= sites) {
            self.warn(&format!("{}: skipped site {}, which the description lacks", path.display(), row.site));
        }
        rows.retain(|row| row.site < sites && row.count > 0);
        rows.sort_by_key(|row| (row.site, row.thread));

        let description = &self.report.modules[module].description;
        let key = ChannelKey { module, provider, clock };
        let entry = self.channels.entry(key.clone());
        let index = entry.index();
        let sums = entry.or_default();
        for rows in rows.chunk_by(|a, b| a.site == b.site) {
            let site = rows[0].site;
            let sum = sums.entry(site).or_insert_with(|| Sum {
                region: Region { module, site, provider: key.provider.clone(), clock, ..Region::default() },
                ..Sum::default()
            });
            sum.add(description, file, rows);
        }
        index
    }

    fn close_rank(&mut self, rank: u32, host: String) {
        self.report.processes.ranks += 1;
        // Providers see the same time, so the one that saw most of it speaks for the rank.
        let mut by_provider: HashMap<&str, f64> = HashMap::new();
        for (key, sums) in &mut self.channels {
            let description = &self.report.modules[key.module].description;
            *by_provider.entry(&key.provider).or_default() += compute_ns(description, sums);
            for sum in sums.values_mut() {
                if let Some(ns) = sum.this_rank_ns.take() {
                    sum.ranks.add(RankTime { rank, ns });
                }
            }
        }
        let ns = by_provider.into_values().fold(0.0, f64::max);
        self.compute.add(RankTime { rank, ns });
        if self.slowest.as_ref().is_none_or(|slowest| ns > slowest.0) {
            self.slowest = Some((ns, rank, host));
        }
    }

    pub fn finish(self) -> Report {
        let mut report = self.report;
        let ranks = report.processes.ranks;
        let channels = self.channels.into_iter().map(|(key, sums)| {
            let regions = sums.into_values().map(|sum| sum.finish(ranks)).collect();
            tree::arrange(&report.modules[key.module].description, regions)
        });
        let (regions, places) = tree::join(channels.collect());
        report.regions = regions;
        report.timelines.sort_by(|a, b| a.order().cmp(&b.order()));
        report.timelines.dedup_by(|later, kept| kept.absorb(later));
        report.timelines.iter_mut().for_each(|timeline| timeline.locate_channels(&places));
        report.notes = self.notes.into_iter().map(|(text, times)| Note { text, times }).collect();
        report.compute = self.compute.spread(ranks);
        report.slow_rank = self.slowest.and_then(|(_, _, host)| slow_rank(&report, host));
        report
    }
}

/// The current rank's time in the outermost regions of a channel, less that in MPI calls, where fast ranks wait.
fn compute_ns(description: &Description, sums: &IndexMap<usize, Sum>) -> f64 {
    let mut ns = 0.0;
    for (&site, sum) in sums {
        let Some(site_ns) = sum.this_rank_ns else { continue };
        let ran = |outer: usize| sums.get(&outer).is_some_and(|sum| sum.this_rank_ns.is_some());
        match (description.ancestors(site).any(ran), !description.sites[site].mpi) {
            (false, true) if !tree::is_set_up(description, site) => ns += site_ns,
            (true, false) => ns -= site_ns,
            _ => {}
        }
    }
    ns.max(0.0)
}

fn slow_rank(report: &Report, host: String) -> Option<SlowRank> {
    let compute = report.compute.as_ref().filter(|compute| compute.has_straggler())?;
    let rank = compute.max.rank;
    let excess = |region: &Region| {
        let spread = region.ranks.as_ref().filter(|spread| spread.max.rank == rank && !report.site(region).mpi);
        spread.map_or(0.0, |spread| spread.excess_ns(report.processes.ranks))
    };
    // The cause is the innermost region that holds a good part of the largest delay.
    let largest = report.regions.iter().map(excess).fold(0.0, f64::max);
    let causes = report.regions.iter().enumerate().filter(|(_, region)| excess(region) > largest / 2.0);
    let region = causes.max_by_key(|&(index, region)| (region.depth, std::cmp::Reverse(index))).map(|cause| cause.0);
    Some(SlowRank { rank, host, compute_ns: compute.max.ns, median_compute_ns: compute.median.ns, region })
}

impl Sum {
    /// Adds the rows that one process has for this site, one for each thread.
    fn add(&mut self, description: &Description, file: &wire::File, rows: &[wire::Row]) {
        let region = &mut self.region;
        let times = || rows.iter().map(|row| row.total_ns as f64 * row.scale());
        let (sum_ns, busiest_ns) = (times().sum::<f64>(), times().fold(0.0, f64::max));
        let site = &description.sites[region.site];
        // Counters are read on every thread, also around serial code that starts teams.
        let shared = site.per_thread || (!site.in_team && matches!(region.provider.as_str(), "papi" | "likwid"));
        let in_team = shared || site.in_team;

        // Threads that share an execution each count it; any others have executions of their own.
        let combine = |a: u64, b: u64| if shared { a.max(b) } else { a.saturating_add(b) };
        region.count = region.count.saturating_add(rows.iter().map(|row| row.count).fold(0, combine));
        region.sampled = region.sampled.saturating_add(rows.iter().map(|row| row.sampled).fold(0, combine));
        region.total_ns += if shared { busiest_ns } else { sum_ns };
        let wall_ns = if in_team { busiest_ns } else { sum_ns };
        region.wall_ns += wall_ns;
        region.threads = region.threads.max(rows.len() as u32);
        region.probe_cost_ns = region.probe_cost_ns.max(file.probe_cost_ns);
        if site.per_thread || site.in_team {
            self.thread_ns = (self.thread_ns.0 + busiest_ns, self.thread_ns.1 + sum_ns / rows.len() as f64);
        }

        let busiest = rows.iter().max_by_key(|row| row.total_ns).map(std::slice::from_ref);
        let timed = busiest.filter(|_| shared).unwrap_or(rows);
        add_durations(&mut region.durations, timed);
        rows.iter().for_each(|row| add_amounts(region, row));
        if file.process.rank.is_some() {
            *self.this_rank_ns.get_or_insert(0.0) += wall_ns;
            return;
        }
        let mut run = Histogram::default();
        add_durations(&mut run, timed);
        if let Some(median) = run.quantile(0.5) {
            let (least, most) = region.run_medians_ns.unwrap_or((median, median));
            region.run_medians_ns = Some((least.min(median), most.max(median)));
        }
    }

    fn finish(self, all_ranks: u32) -> Region {
        let (busiest, mean) = self.thread_ns;
        let thread_imbalance = (self.region.threads > 1 && mean > 0.0).then(|| (busiest / mean - 1.0).max(0.0));
        Region { thread_imbalance, ranks: self.ranks.spread(all_ranks), ..self.region }
    }
}

fn add_durations(durations: &mut Histogram, rows: &[wire::Row]) {
    for row in rows.iter().filter(|row| row.sampled > 0) {
        durations.add(&row.histogram, row.min_ns, row.max_ns);
    }
}

/// Adds what simply sums over threads.
fn add_amounts(region: &mut Region, row: &wire::Row) {
    let scale = row.scale();
    region.dropped = region.dropped.saturating_add(row.dropped);
    for (sum, amount) in [
        (&mut region.bytes, row.bytes),
        (&mut region.distinct_bytes, row.distinct_bytes),
        (&mut region.flops, row.flops),
        (&mut region.wait_ns, row.wait_ns.map(|ns| ns as f64)),
    ] {
        if let Some(amount) = amount {
            *sum.get_or_insert(0.0) += amount * scale;
        }
    }
    for (sums, amounts) in [(&mut region.counters, &row.counters), (&mut region.joules, &row.joules)] {
        for (name, amount) in amounts.iter().flatten() {
            *sums.entry(name.clone()).or_default() += amount * scale;
        }
    }
    for &(bin, calls, bytes, total_ns) in &row.message_sizes {
        let sum = region.message_sizes.entry(bin).or_default();
        sum.calls += calls as f64 * scale;
        sum.bytes += bytes as f64 * scale;
        sum.total_ns += total_ns as f64 * scale;
    }
}
