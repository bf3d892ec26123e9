//! Adds up report files, one at a time. What it keeps grows with the number of sites, not of files.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use crate::description::{Description, Site};
use crate::ranks::{RankTime, Sketch, slow_rank};
use crate::region::{Clock, Region};
use crate::render::text::printable;
use crate::report::{Module, Note, Report};
use crate::sum::Sum;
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

#[derive(Default)]
pub(crate) struct Merger {
    report: Report,
    /// The module for each description id, or `None` if the description could not be read.
    modules: HashMap<String, Option<usize>>,
    channels: IndexMap<ChannelKey, IndexMap<usize, Sum>>,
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
        if let Err(why) = files::apply_journal(path, &mut file) {
            self.warn(&format!("skipped the rest of the journal of {}: {why}", path.display()));
        }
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
            match files::file_name(name) {
                Ok(name) => self.report.timelines.push(Timeline::new(path.with_file_name(name), &file, channels)),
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
            let sum = sums.entry(site).or_insert_with(|| {
                Sum::new(Region { module, site, provider: key.provider.clone(), clock, ..Region::default() })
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
            self.slowest = Some((ns, host));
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
        report.slow_rank = self.slowest.and_then(|(_, host)| slow_rank(&report, host));
        report
    }
}

/// The current rank's time in the outermost regions of a channel, less that in MPI calls, where fast ranks wait.
fn compute_ns(description: &Description, sums: &IndexMap<usize, Sum>) -> f64 {
    let mut ns = 0.0;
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
