//! Adds up report files, one at a time. What it keeps grows with the number of sites, not of files.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use indexmap::IndexMap;

use crate::description::{Description, Site};
use crate::line_table::LineTable;
use crate::ranks::{RankTime, Sketch, slow_rank};
use crate::region::{Clock, Region};
use crate::render::text::printable;
use crate::render::{hotspots, units};
use crate::report::{Module, Note, Report};
use crate::samples::Samples;
use crate::setting::{Host, Library};
use crate::sum::Sum;
use crate::timeline::Timeline;
use crate::{files, host_regions, source, tree, wire};

/// No more different notes than this are kept.
const MAX_NOTES: usize = 50;

/// So many of the ranks whose figures end early are named.
const MAX_NAMED_RANKS: usize = 5;
/// Above this share of samples that lead to no site, something is wrong with a line table.
const MOST_UNPLACED: f64 = 0.5;

/// One provider in one library.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ChannelKey {
    module: usize,
    provider: String,
    clock: Clock,
}

/// What has been added up for one of those.
#[derive(Default)]
struct Channel {
    sums: IndexMap<usize, Sum>,
    samples: Samples,
    /// The sites whose timers stopped in some process, and so have only a part of the time.
    too_fine: BTreeSet<usize>,
}

#[derive(Default)]
pub(crate) struct Merger {
    report: Report,
    /// The module for each description id, or `None` if the description could not be read.
    modules: HashMap<String, Option<usize>>,
    /// The module that holds all the host's regions, and by description id the site of each there.
    host_module: Option<usize>,
    host_sites: HashMap<String, usize>,
    host_paths: host_regions::Paths,
    channels: IndexMap<ChannelKey, Channel>,
    /// By module and id, or `None` for one that could not be read.
    line_tables: HashMap<(usize, String), Option<LineTable>>,
    /// The ranks whose last report was written while they ran, and when that was.
    ended_early: IndexMap<u32, u64>,
    notes: IndexMap<String, usize>,
    compute: Sketch,
    /// The time and the host of the rank that has computed longest so far.
    slowest: Option<(f64, String)>,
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
            match files::json::<wire::File>(path) {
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
        self.channels.values_mut().for_each(|channel| channel.samples.close_rank(rank));
    }

    fn add_file(&mut self, path: &Path, mut file: wire::File) {
        if let Err(why) = files::apply_journal(path, &mut file) {
            self.warn(&format!("skipped the rest of the journal of {}: {why}", path.display()));
        }
        let processes = &mut self.report.processes;
        if processes.files == 0 {
            processes.host.clone_from(&file.process.host);
            let wire::Process { threads, cpus, .. } = file.process;
            self.report.host = Host { processor: file.process.cpu.clone(), threads, cpus, ranks: 0 };
        }
        processes.files += 1;
        processes.incomplete += usize::from(!file.complete);
        processes.launched_ranks = processes.launched_ranks.max(file.process.ranks);
        processes.elapsed_ns = processes.elapsed_ns.max(file.process.elapsed_ns);
        processes.peak_rss_bytes = processes.peak_rss_bytes.max(file.process.peak_rss_bytes);
        processes.probe_cost_ns = processes.probe_cost_ns.max(file.probe_cost_ns);

        self.ended_early.extend(file.process.rank.filter(|_| !file.complete).zip(Some(file.process.elapsed_ns)));

        let mut notes = std::mem::take(&mut file.warnings);
        let (mut channels, mut moved) = (Vec::new(), HashMap::new());
        for mut module in std::mem::take(&mut file.modules) {
            let Some(index) = self.module(path, &module) else { continue };
            give_samples_to_auto(&mut module.channels);
            for mut channel in module.channels {
                if let Some(&site) = self.host_sites.get(&module.description) {
                    channel.rows.iter_mut().for_each(|row| row.site = site);
                    moved.insert(channel.id, site);
                }
                let provider = &channel.provider;
                notes.extend(channel.unavailable.take().map(|why| format!("{provider} could not measure: {why}")));
                channels.push((channel.id, self.add_channel(path, &file, index, channel)));
            }
        }
        self.add_notes(notes);
        if let Some(name) = &file.timeline {
            match files::file_name(name) {
                Ok(name) => {
                    self.report.timelines.push(Timeline::new(path.with_file_name(name), &file, channels, moved))
                }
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
            Ok(description) if description.graph == host_regions::GRAPH => {
                Some(self.add_host_region(&module.description, description))
            }
            Ok(description) => {
                self.report.modules.push(Module { description, memory: Default::default() });
                let kept_sources =
                    files::on_shelf(path, &format!("{}.sources", module.description)).unwrap_or_default();
                let sources = source::kept(&kept_sources).unwrap_or_else(|why| {
                    self.warn(&format!("skipped {}: {why}", kept_sources.display()));
                    Default::default()
                });
                self.report.libraries.push(Library { kept_sources, sources, ..Library::default() });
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

    /// Returns the module of the host's regions.
    fn add_host_region(&mut self, id: &str, own: Description) -> usize {
        let module = *self.host_module.get_or_insert_with(|| {
            let mut description = Description::default();
            description.graph.clone_from(&own.graph);
            self.report.modules.push(Module { description, memory: Default::default() });
            self.report.libraries.push(Library::default());
            self.report.modules.len() - 1
        });
        let site = self.host_paths.join(&mut self.report.modules[module].description, own);
        self.host_sites.extend(site.map(|site| (id.to_owned(), site)));
        module
    }

    /// Returns the channel's index among all channels.
    fn add_channel(&mut self, path: &Path, file: &wire::File, module: usize, channel: wire::Channel) -> usize {
        let wire::Channel { provider, clock, memory, mut rows, samples, too_fine, .. } = channel;
        if let Some(memory) = memory {
            self.report.modules[module].memory.add(memory);
        }
        let sites = self.report.modules[module].description.sites.len();
        if let Some(row) = rows.iter().find(|row| row.site >= sites) {
            self.warn(&format!("{}: skipped site {}, which the description lacks", path.display(), row.site));
        }
        rows.retain(|row| row.site < sites && row.count > 0);
        rows.sort_by_key(|row| (row.site, row.thread));

        for id in samples.iter().flat_map(|samples| samples.hits.keys()) {
            self.load_line_table(path, module, id);
        }
        let description = &self.report.modules[module].description;
        let key = ChannelKey { module, provider, clock };
        let entry = self.channels.entry(key.clone());
        let index = entry.index();
        let Channel { sums, samples: all_samples, too_fine: all_too_fine } = entry.or_default();
        all_too_fine.extend(too_fine.into_iter().filter(|&site| site < sites));
        samples.iter().for_each(|samples| self.report.libraries[module].add(samples));
        if let Some(wire::Samples { hits, teams, .. }) = samples {
            for (id, hits) in hits {
                let table = self.line_tables.get_mut(&(module, id)).and_then(Option::as_mut);
                all_samples.add_hits(description, table, &hits);
            }
            all_samples.add_teams(description, &teams);
            all_samples.has_open_calls |= !file.complete;
        }
        for rows in rows.chunk_by(|a, b| a.site == b.site) {
            let site = rows[0].site;
            let sum = sums.entry(site).or_insert_with(|| {
                Sum::new(Region { module, site, provider: key.provider.clone(), clock, ..Region::default() })
            });
            sum.add(description, file, rows);
        }
        index
    }

    /// Another folder may hold a table that this one lacks.
    fn load_line_table(&mut self, path: &Path, module: usize, id: &str) {
        let key = (module, id.to_owned());
        if matches!(self.line_tables.get(&key), Some(Some(_))) {
            return;
        }
        let table = files::line_table(path, id);
        if let Some(why) = table.as_ref().err().filter(|_| !self.line_tables.contains_key(&key)) {
            self.warn(&format!("samples name no site, since their line table cannot be read: {why}"));
        }
        if let Ok(table) = &table {
            self.report.libraries[module].vectoriser = table.vectoriser(&self.report.modules[module].description);
        }
        self.line_tables.insert(key, table.ok());
    }

    fn close_rank(&mut self, rank: u32, host: String) {
        self.report.processes.ranks += 1;
        self.report.host.ranks += u32::from(host == self.report.processes.host);
        // Providers see the same time, so the one that saw most of it speaks for the rank. Samples see all of it, and
        // unlike a timer on the whole call they know what is in MPI.
        let mut by_provider: HashMap<&str, f64> = HashMap::new();
        for (key, channel) in &mut self.channels {
            let description = &self.report.modules[key.module].description;
            // The host's regions hold its own waiting for other ranks.
            if self.host_module != Some(key.module) {
                *by_provider.entry(&key.provider).or_default() += compute_ns(description, channel);
            }
            for sum in channel.sums.values_mut() {
                if let Some(ns) = sum.this_rank_ns.take() {
                    sum.ranks.add(RankTime { rank, ns });
                }
            }
        }
        let sampled =
            ["auto", "hotspots"].iter().find_map(|name| by_provider.get(name).copied().filter(|ns| *ns > 0.0));
        let ns = sampled.unwrap_or_else(|| by_provider.into_values().fold(0.0, f64::max));
        self.compute.add(RankTime { rank, ns });
        self.report.compute_ns += ns;
        if self.slowest.as_ref().is_none_or(|slowest| ns > slowest.0) {
            self.slowest = Some((ns, host));
        }
    }

    pub fn finish(self) -> Report {
        let mut report = self.report;
        let (ranks, mut notes) = (report.processes.ranks, Vec::new());
        let channels = self.channels.into_iter().map(|(key, channel)| arrange(&mut report, key, channel, &mut notes));
        let (regions, places) = tree::join(channels.collect());
        report.regions = regions;
        report.settle_strata();
        report.timelines.sort_by(|a, b| a.order().cmp(&b.order()));
        report.timelines.dedup_by(|later, kept| kept.absorb(later));
        report.timelines.iter_mut().for_each(|timeline| timeline.locate_channels(&places));
        report.notes = self.notes.into_iter().map(|(text, times)| Note { text, times }).collect();
        notes.extend(hotspots::shortage(&report).into_iter().chain(early_end(&self.ended_early)));
        report.notes.extend(notes.into_iter().map(|text| Note { text, times: 1 }));
        report.compute = self.compute.spread(ranks);
        report.slow_rank = self.slowest.and_then(|(_, host)| slow_rank(&report, host));
        report
    }
}

/// `auto` and the samples that it brings along make one tree, in which it has timed the calls itself.
fn give_samples_to_auto(channels: &mut [wire::Channel]) {
    let auto = channels.iter().position(|channel| channel.provider == "auto" && !channel.rows.is_empty());
    if let Some((auto, own)) = auto.zip(channels.iter().position(|channel| channel.provider == "hotspots")) {
        channels[auto].samples = channels[own].samples.take();
        channels[own].rows.clear();
    }
}

/// The regions of one channel as a tree, from its timers and its samples.
fn arrange(report: &mut Report, key: ChannelKey, channel: Channel, notes: &mut Vec<String>) -> Vec<Region> {
    let (ranks, description) = (report.processes.ranks, &mut report.modules[key.module].description);
    let Channel { mut sums, samples, too_fine } = channel;
    for &site in &too_fine {
        description.sites[site].providers.retain(|provider| *provider != key.provider);
    }
    let is_dropped = |site: &usize| too_fine.contains(site);
    sums.retain(|site, _| !is_dropped(site) && !description.whole_of(*site).as_ref().is_some_and(is_dropped));
    let mut regions = sums.into_values().map(|sum| sum.finish(ranks)).collect();

    let blank = Region { module: key.module, provider: key.provider.clone(), clock: key.clock, ..Region::default() };
    if blank.is_beside_samples() {
        let (unplaced_ns, mut sampled_ns) = (samples.unplaced_ns, 0.0);
        for (site, own) in samples.fit(description, &mut regions, &blank, ranks) {
            sampled_ns += own.ns;
            report.all_samples.add(&own);
            for outer in description.outwards(site) {
                let sums = report.samples.entry((key.module, key.provider.clone(), outer)).or_default();
                sums[usize::from(outer != site)..].iter_mut().for_each(|sum| sum.add(&own));
            }
        }
        if unplaced_ns > MOST_UNPLACED * sampled_ns && report.all_samples.count >= 20 {
            notes.push(format!(
                "most samples of {} lead to no site; was it stripped, or built with -g0?",
                description.graph
            ));
        }
    }
    tree::arrange(description, regions)
}

/// A launcher may kill the other ranks outright when one fails, and then only their periodic reports are left.
fn early_end(ranks: &IndexMap<u32, u64>) -> Option<String> {
    let named = ranks.iter().take(MAX_NAMED_RANKS);
    let named = named.map(|(rank, &ns)| format!("rank {rank} after {}", units::time(ns as f64)));
    let more = (ranks.len() > MAX_NAMED_RANKS).then(|| format!("and {} more", ranks.len() - MAX_NAMED_RANKS));
    let list = Vec::from_iter(named.chain(more)).join(", ");
    (!list.is_empty()).then(|| format!("the figures of some ranks end early, as they were killed or still run: {list}"))
}

/// The current rank's time in the outermost regions of a channel, less that in MPI calls, where fast ranks wait.
fn compute_ns(description: &Description, Channel { sums, samples, .. }: &Channel) -> f64 {
    let untimed =
        samples.this_rank_ns.iter().filter(|(site, _)| description.sites[**site].mpi && !sums.contains_key(*site));
    let mut ns = -untimed.map(|(_, ns)| ns).sum::<f64>();
    for (&site, sum) in sums {
        let Some(site_ns) = sum.this_rank_ns else { continue };
        let ran = |outer: usize| sums.get(&outer).is_some_and(|sum| sum.this_rank_ns.is_some());
        let Site { mpi, kind, .. } = &description.sites[site];
        match (description.ancestors(site).any(ran), mpi) {
            // The library's set-up and tear-down are no part of a call.
            (false, false) if kind != "init" => ns += site_ns,
            (true, true) => ns -= site_ns,
            _ => {}
        }
    }
    ns.max(0.0)
}
