//! The time by line and by function of the user's own program.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::region::{Clock, Region};
use crate::report::Report;
use crate::samples::Sampled;

/// The providers that say where a library's time on the host goes, the best first.
const WITNESSES: [&str; 3] = ["auto", "hotspots", "timer"];

/// One line of the program that the graphs were made from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Line {
    /// The file's name, as source positions have it.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// Without its indentation, if the source was found.
    pub text: Option<String>,
    /// The function that it is in. Without the source, that is taken to be the innermost graph.
    pub function: String,
    /// The time of the sites that come from it, without the sites in those. A team's threads share the time that passes.
    pub self_ns: f64,
    /// `self_ns` as a fraction of the time of all calls.
    pub share: f64,
    /// Half the width of the 95% interval of `share`, if samples went into it.
    pub share_error: Option<f64>,
    /// Those samples.
    pub sampled: Sampled,
    /// The index of the region that has most of its time.
    pub region: usize,
    /// Where its function starts, and what tells its file from another of that name, if the source was found.
    pub(crate) place: Option<(u32, u64)>,
    /// Its samples by the timed region that they lie in.
    strata: IndexMap<usize, Sampled>,
}

/// A function of that program, over all the graphs that hold its code.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Function {
    /// As the user named it.
    pub name: String,
    /// As for a [`Line`].
    pub file: String,
    /// Where it starts, if the source was found.
    pub line: Option<u32>,
    /// The time of its own lines.
    pub self_ns: f64,
    /// `self_ns` as a fraction of the time of all calls.
    pub share: f64,
    /// As for a [`Line`].
    pub share_error: Option<f64>,
    /// The index of the region that has most of the time of its hottest line.
    pub region: usize,
    strata: IndexMap<usize, Sampled>,
}

impl Report {
    /// The regions, with their indices, that tell best of each library's calls on the host, and those on a GPU.
    pub(crate) fn witnesses(&self) -> impl Iterator<Item = (usize, &Region)> {
        let standing = |region: &Region| WITNESSES.iter().position(|name| *name == region.provider);
        let mut best: HashMap<usize, usize> = HashMap::new();
        for (region, standing) in self.regions.iter().filter_map(|region| Some((region, standing(region)?))) {
            best.entry(region.module).and_modify(|best| *best = standing.min(*best)).or_insert(standing);
        }
        self.regions.iter().enumerate().filter(move |(_, region)| {
            let description = &self.modules[region.module].description;
            let is_best = standing(region).is_some_and(|standing| best[&region.module] == standing);
            let in_call = description.outwards(region.site).all(|site| description.sites[site].kind != "init");
            in_call && (region.clock != Clock::Host || is_best)
        })
    }

    /// The time of all calls, or of as much of them as was measured. With ranks it is that of the mean rank.
    pub fn run_ns(&self) -> f64 {
        let mut times = HashMap::<usize, [f64; 2]>::new();
        for (_, region) in self.witnesses().filter(|(_, region)| region.parent.is_none()) {
            times.entry(region.module).or_default()[usize::from(region.clock != Clock::Host)] += region.wall_ns;
        }
        times.into_values().map(|[host, device]| host.max(device)).sum::<f64>() / self.ranks()
    }

    /// The source position of `region`, or else of what it holds or lies in.
    pub(crate) fn position(&self, region: &Region) -> Option<(&str, u32)> {
        self.modules[region.module].description.position(region.site)
    }

    /// The name of the function that a site comes from.
    pub(crate) fn function_of(&self, module: usize, site: usize) -> &str {
        let description = &self.modules[module].description;
        let known = description.position(site).and_then(|(file, line)| self.source(module, file)?.function(line));
        let graph = || description.outwards(site).map(|site| &description.sites[site]).find(|site| site.kind == "sdfg");
        known.map(|(name, _)| name).or_else(|| Some(graph()?.name.as_str())).unwrap_or(&description.graph)
    }

    /// The functions whose code a map or a node holds, as far as the source tells.
    pub(crate) fn functions_in(&self, region: &Region) -> IndexSet<&str> {
        let description = &self.modules[region.module].description;
        let holds_code = matches!(self.site(region).kind.as_str(), "map" | "node");
        let inside = (region.site..description.sites.len())
            .take_while(|&site| holds_code && description.outwards(site).any(|outer| outer == region.site));
        let positions = inside.filter_map(|site| description.sites[site].position());
        positions.filter_map(|(file, line)| Some(self.source(region.module, file)?.function(line)?.0)).collect()
    }

    /// The lines that took time, the costliest first. Time in a graph that names no source is in none of them.
    pub fn lines(&self) -> Vec<Line> {
        let on_device = self.regions.iter().filter(|region| region.clock != Clock::Host);
        let has_events = HashSet::<usize>::from_iter(on_device.map(|region| region.module));
        // Where a GPU's work is timed, the host's launching of it and waiting for it would count it again.
        let waits = |region: &Region| {
            let is_call = self.site(region).parent.is_none();
            region.clock == Clock::Host && has_events.contains(&region.module) && (region.launch_only || is_call)
        };
        let (mut lines, mut whole_ns) = (IndexMap::<_, (Line, f64)>::new(), 0.0);
        for (index, region) in self.witnesses().filter(|(_, region)| region.self_ns > 0.0 && !waits(region)) {
            let ns = region.self_ns * region.wall_ns / region.total_ns;
            whole_ns += ns;
            let Some((file, line)) = self.position(region) else { continue };
            let source = self.source(region.module, file);
            let new = || Line {
                file: file.into(),
                line,
                text: source.and_then(|source| source.line(line)).map(str::to_owned),
                function: self.function_of(region.module, region.site).into(),
                place: source.and_then(|source| Some((source.function(line)?.1, source.identity))),
                ..Line::default()
            };
            let key = (file, line, source.map(|source| source.identity));
            let (sum, most_ns) = lines.entry(key).or_insert_with(|| (new(), 0.0));
            sum.self_ns += ns;
            if ns > *most_ns {
                (sum.region, *most_ns) = (index, ns);
            }
            if let Some(own) = self.own_samples(region) {
                let timed = self.timer_around(region).filter(|_| region.is_from_samples());
                sum.strata.entry(timed.unwrap_or(index)).or_default().add(own);
                sum.sampled.add(own);
            }
        }
        let finish = |(line, _): (Line, f64)| {
            let share = line.self_ns / whole_ns;
            Line { share, share_error: self.sampling_error(line.strata.iter().map(|(at, own)| (*at, own))), ..line }
        };
        let mut lines = Vec::from_iter(lines.into_values().map(finish));
        lines.sort_by(|a, b| b.self_ns.total_cmp(&a.self_ns));
        lines
    }

    /// The functions that took time, the costliest first.
    pub fn functions(&self) -> Vec<Function> {
        let mut functions = IndexMap::<_, Function>::new();
        for Line { file, function: name, self_ns, share, strata, region, place, .. } in self.lines() {
            let key = (file.clone(), name.clone(), place);
            let new = Function { name, file, line: place.map(|(line, _)| line), region, ..Function::default() };
            let sum = functions.entry(key).or_insert(new);
            (sum.self_ns, sum.share) = (sum.self_ns + self_ns, sum.share + share);
            strata.iter().for_each(|(at, own)| sum.strata.entry(*at).or_default().add(own));
            sum.share_error = self.sampling_error(sum.strata.iter().map(|(at, own)| (*at, own)));
        }
        let mut functions = Vec::from_iter(functions.into_values());
        functions.sort_by(|a, b| b.self_ns.total_cmp(&a.self_ns));
        functions
    }
}
