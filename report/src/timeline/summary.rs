//! Sums up the timelines, track by track.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Event, Lane, Timeline};
use crate::report::Report;

/// A summary keeps no more tracks than this.
const MAX_TRACKS: usize = 4096;

/// What the timelines hold.
#[derive(Debug, Default, Serialize)]
pub struct TimelineSummary {
    /// The number of events.
    pub events: u64,
    /// The threads and GPU streams, up to 4,096 of them.
    pub tracks: Vec<Track>,
}

/// The events of one thread or GPU stream.
#[derive(Debug, Default, Serialize)]
pub struct Track {
    /// For example `rank 3, thread 0`.
    pub name: String,
    /// The number of events.
    pub events: u64,
    /// When the first began, in process time.
    pub start_ns: u64,
    /// When the last ended.
    pub end_ns: u64,
    /// The time in events that have no other event inside.
    pub busy_ns: u64,
    /// The longest time between two such events.
    pub longest_gap_ns: u64,
    #[serde(skip)]
    busy_until_ns: Option<u64>,
}

impl Track {
    fn add(&mut self, event: &Event) {
        // Events come in the order of their ends, so one that starts after the last has ended holds no other.
        if event.start_ns >= self.end_ns {
            self.busy_ns = self.busy_ns.saturating_add(event.end_ns - event.start_ns);
            let gap_ns = self.busy_until_ns.map_or(0, |until| event.start_ns.saturating_sub(until));
            self.longest_gap_ns = self.longest_gap_ns.max(gap_ns);
            self.busy_until_ns = Some(event.end_ns);
        }
        self.start_ns = if self.events == 0 { event.start_ns } else { self.start_ns.min(event.start_ns) };
        self.end_ns = self.end_ns.max(event.end_ns);
        self.events += 1;
    }
}

impl Report {
    /// Whether any process recorded a timeline.
    pub fn has_timeline(&self) -> bool {
        !self.timelines.is_empty()
    }

    /// Reads through the timelines, if there are any, and sets [`timeline`](Self::timeline).
    ///
    /// Its memory does not grow with the number of events. A file that cannot be read is named in
    /// [`warnings`](Self::warnings).
    ///
    /// ```
    /// use flowprobe_report::Report;
    ///
    /// let mut report = Report::load(&["tests/released"])?;
    /// report.summarise_timelines();
    /// let second_thread = &report.timeline.unwrap().tracks[1];
    /// assert_eq!(second_thread.events, 15);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn summarise_timelines(&mut self) {
        let mut summary = TimelineSummary::default();
        let warnings: Vec<_> = self.timelines.iter().filter_map(|file| summary.add(self, file).err()).collect();
        self.warnings.extend(warnings);
        self.timeline = (summary.events > 0).then_some(summary);
    }
}

impl TimelineSummary {
    fn add(&mut self, report: &Report, timeline: &Timeline) -> Result<(), String> {
        let mut tracks: BTreeMap<Lane, Track> = BTreeMap::new();
        for event in timeline.events(report)? {
            let event = event.map_err(|error| format!("cannot read {}: {error}", timeline.path.display()))?;
            self.events += 1;
            if self.tracks.len() + tracks.len() < MAX_TRACKS || tracks.contains_key(&event.lane) {
                tracks.entry(event.lane).or_default().add(&event);
            }
        }
        let named =
            tracks.into_iter().map(|(lane, track)| Track { name: format!("{}, {lane}", timeline.name()), ..track });
        self.tracks.extend(named);
        Ok(())
    }
}
