//! Replays the timelines with shorter regions.
//!
//! The start and the end of each event is a point, which waits for some earlier points: the one before it on its thread
//! or stream, a team's start, a launch, another rank's call. It comes as long after the last of those as it did, less
//! the cut of the region that this time lies in.

use std::collections::{HashMap, VecDeque};

use super::messages::Messages;
use super::{Prediction, Stretch, own_ns};
use crate::region::Clock;
use crate::report::Report;
use crate::timeline::{Event, Lane};

/// What goes on within this time of the end of some GPU work is taken to have waited for it.
const WAKE_NS: f64 = 100e3;

/// A smaller part of the run is left out of the critical path.
const LEAST_STRETCH: f64 = 1e-4;

/// In the order of the measured times.
struct Point {
    ns: f64,
    process: usize,
    /// The region that the time before it lies in.
    region: Option<usize>,
    waits_for: Vec<usize>,
    /// Points that it did not have to wait for, but can't come before.
    follows: Vec<usize>,
}

#[derive(Default)]
struct Track {
    last: Option<usize>,
    /// Each with its start.
    open: Vec<(usize, usize)>,
}

/// What has been seen of one process so far.
#[derive(Default)]
struct Process {
    tracks: HashMap<Lane, Track>,
    last_on_host: Option<usize>,
    /// By the region of each parallel map that is open: its start, and the ends of its threads' parts.
    teams: HashMap<usize, (usize, Vec<usize>)>,
    /// By module and site: the launches whose work has not started.
    launches: HashMap<(usize, usize), VecDeque<usize>>,
    /// The start and the end of each outermost event.
    busy: Vec<[usize; 2]>,
}

struct Replay<'r> {
    report: &'r Report,
    points: Vec<Point>,
    processes: Vec<Process>,
    messages: Messages<'r>,
}

/// `kept` is the part of each region's own time that stays. Nothing if the timelines hold no call.
pub(super) fn predict(report: &Report, kept: &[f64]) -> Result<Option<Prediction>, String> {
    let factors = factors(report, kept);
    let origin = report.timelines.iter().map(|timeline| timeline.epoch_ns()).min().unwrap_or(0);
    let (mut events, mut order) = (Vec::new(), Vec::new());
    for (process, timeline) in report.timelines.iter().enumerate() {
        for event in timeline.events(report)? {
            let event = event.map_err(|error| format!("cannot read the timeline of {}: {error}", timeline.name()))?;
            if factors[event.region].is_some() {
                let [start, end] = [event.start_ns, event.end_ns].map(|ns| timeline.unix_ns(ns) - origin);
                // Files are in the order of the ends. At one time ends come first, and then starts from the outside in.
                let number = events.len() as i64;
                order.extend([(start, true, -number), (end.max(start + 1), false, number)]);
                events.push((process, event));
            }
        }
    }
    order.sort_unstable();
    let processes = report.timelines.iter().map(|_| Process::default()).collect();
    let mut replay = Replay { report, points: Vec::new(), processes, messages: Messages::default() };
    for (ns, is_start, number) in order {
        let number = number.unsigned_abs() as usize;
        replay.add(ns as f64, events[number].0, (number, &events[number].1), is_start);
    }

    let mut path = indexmap::IndexMap::new();
    let before = replay.run(&|_| 1.0, &mut |place, ns| path.entry(place).or_insert([0.0; 2])[0] += ns);
    let after =
        replay.run(&|at| factors[at].unwrap_or(1.0), &mut |place, ns| path.entry(place).or_insert([0.0; 2])[1] += ns);
    let mut critical_path = Vec::from_iter(path.into_iter().map(|((region, rank), ns)| Stretch { region, rank, ns }));
    critical_path.retain(|stretch| stretch.ns[0].max(stretch.ns[1]) > LEAST_STRETCH * before);
    critical_path.sort_by(|a, b| b.ns[0].max(b.ns[1]).total_cmp(&a.ns[0].max(a.ns[1])));
    let prediction =
        Prediction { baseline_ns: before, predicted_ns: after, is_replayed: true, critical_path, cuts: Vec::new() };
    Ok((before > 0.0).then_some(prediction))
}

/// For each region whose events count, what stays of the time between the timed regions in it.
fn factors(report: &Report, kept: &[f64]) -> Vec<Option<f64>> {
    let mut sums = vec![None; kept.len()];
    for (index, region) in report.witnesses() {
        let Some(timed) = (if region.is_from_samples() { report.timer_around(region) } else { Some(index) }) else {
            continue;
        };
        let (stays, all) = sums[timed].get_or_insert((0.0, 0.0));
        let ns = own_ns(region).max(1e-3);
        (*stays, *all) = (*stays + kept[index] * ns, *all + ns);
    }
    sums.into_iter().map(|sum| sum.map(|(stays, all)| stays / all)).collect()
}

impl Replay<'_> {
    fn add(&mut self, ns: f64, process: usize, (number, event): (usize, &Event), is_start: bool) {
        let (report, id) = (self.report, self.points.len());
        let (region, own) = (&report.regions[event.region], &mut self.processes[process]);
        let (site, on_host) = (report.site(region), matches!(event.lane, Lane::Thread(_)));
        let track = own.tracks.entry(event.lane).or_default();
        let before = track.last.replace(id);

        let mut point =
            Point { ns, process, region: Some(event.region), waits_for: Vec::from_iter(before), follows: Vec::new() };
        let mut start = id;
        if is_start {
            if !event.is_part {
                point.region = report.timer_around(region).filter(|_| !track.open.is_empty());
            }
            track.open.push((number, id));
        } else if let Some(at) = track.open.iter().rposition(|(own, _)| *own == number) {
            start = track.open.remove(at).1;
            own.busy.extend(track.open.is_empty().then_some([start, id]));
        }

        match (event.is_part, is_start) {
            (true, true) => point.waits_for.extend(own.teams.get(&event.region).map(|(start, _)| start)),
            (true, false) => own.teams.get_mut(&event.region).into_iter().for_each(|(_, ends)| ends.push(id)),
            (false, true) if region.threads > 1 => _ = own.teams.insert(event.region, (id, Vec::new())),
            (false, true) => {}
            (false, false) => {
                point.waits_for.extend(own.teams.remove(&event.region).into_iter().flat_map(|(_, ends)| ends))
            }
        }

        let streams = own
            .tracks
            .iter()
            .filter(|(lane, track)| matches!(lane, Lane::Stream(_)) && **lane != event.lane && track.open.is_empty());
        let finished = Vec::from_iter(streams.filter_map(|(_, track)| track.last));
        let just_finished = finished.iter().filter(|end| ns - self.points[**end].ns < WAKE_NS);
        let place = (region.module, region.site);
        if on_host {
            let may_wait =
                point.region.map(|at| &report.regions[at]).is_some_and(|at| at.launch_only || at.parent.is_none());
            point.waits_for.extend(just_finished.filter(|_| may_wait));
            point.follows = if site.parent.is_none() && !is_start { finished } else { Vec::new() };
            own.launches.entry(place).or_default().extend((is_start && region.launch_only).then_some(id));
            own.last_on_host = Some(id);
        } else if is_start && region.clock != Clock::Host {
            point.waits_for.extend(own.launches.get_mut(&place).and_then(VecDeque::pop_front).or(own.last_on_host));
            point.waits_for.extend(just_finished);
        }

        if let Some(rank) = report.timelines[process].rank.filter(|_| site.mpi) {
            match is_start {
                true => self.messages.start(rank, &site.name, event.peer, id),
                false => point.waits_for.extend(self.messages.end(rank, &site.name, start)),
            }
        }
        self.points.push(point);
    }

    /// The time that the busiest process is in calls. `on_path` is told of each stretch of the critical path.
    fn run(&self, factor: &dyn Fn(usize) -> f64, on_path: &mut dyn FnMut((usize, Option<u32>), f64)) -> f64 {
        let (mut times, mut causes) = (Vec::<f64>::new(), Vec::new());
        for point in &self.points {
            let latest = |among: &[usize]| among.iter().copied().max_by(|a, b| times[*a].total_cmp(&times[*b]));
            let (mut cause, mut ns) = (latest(&point.waits_for), point.ns);
            if let Some((cause, measured)) = cause.zip(point.waits_for.iter().max()) {
                ns = times[cause] + (point.ns - self.points[*measured].ns) * point.region.map_or(1.0, factor);
            }
            if let Some(other) = latest(&point.follows).filter(|other| times[*other] > ns) {
                (cause, ns) = (Some(other), times[other]);
            }
            times.push(ns);
            causes.push(cause);
        }
        let busy_ns = |process: &Process| {
            let mut spans = Vec::from_iter(process.busy.iter().map(|span| span.map(|point| times[point])));
            spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
            let add = |(sum, until): (f64, f64), [start, end]: [f64; 2]| {
                (sum + (end - start.max(until)).max(0.0), until.max(end))
            };
            spans.into_iter().fold((0.0, f64::MIN), add).0
        };
        let all = self.processes.iter().map(|process| (busy_ns(process), process));
        let Some((ns, busiest)) = all.max_by(|a, b| a.0.total_cmp(&b.0)) else { return 0.0 };
        let last = busiest.busy.iter().map(|[_, end]| *end).max_by(|a, b| times[*a].total_cmp(&times[*b]));
        for at in std::iter::successors(last, |at| causes[*at]) {
            if let Some((region, cause)) = self.points[at].region.zip(causes[at]) {
                on_path((region, self.report.timelines[self.points[at].process].rank), times[at] - times[cause]);
            }
        }
        ns
    }
}
