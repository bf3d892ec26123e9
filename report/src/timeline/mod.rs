//! Streams timeline files. Nothing here keeps more than one record.

mod summary;

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;

pub use summary::{TimelineSummary, Track};

use crate::render::text::printable;
use crate::report::Report;
use crate::{files, wire};

const HEADER: &[u8; 16] = b"FPTIMELN\x01\0\0\0\x20\0\0\0";

/// The timeline file of one process.
#[derive(Debug)]
pub(crate) struct Timeline {
    path: PathBuf,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// The Unix time at which process time began, and Unix nanoseconds per nanosecond of process time.
    epoch_ns: i128,
    rate: f64,
    /// The process's channel ids, each with its index in the merge.
    channels: Vec<(u32, usize)>,
    /// The same ids, each with the indices of its regions in the report.
    regions: Vec<(u32, Range<usize>)>,
    /// By channel id, the site in the report of each of the host's regions.
    host_sites: HashMap<u32, usize>,
}

/// One execution of a region.
pub(crate) struct Event {
    pub start_ns: u64,
    pub end_ns: u64,
    pub region: usize,
    /// The event is one thread's part of the region, a parallel map.
    pub is_part: bool,
    pub lane: Lane,
    /// For an MPI call, the rank at the other end or its root, if that was recorded.
    pub peer: Option<u32>,
}

/// Where an event ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Lane {
    Thread(u32),
    Stream(u32),
}

impl std::fmt::Display for Lane {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Thread(thread) => write!(out, "thread {thread}"),
            Self::Stream(stream) => write!(out, "GPU stream {stream}"),
        }
    }
}

impl Timeline {
    pub fn new(path: PathBuf, file: &wire::File, channels: Vec<(u32, usize)>, host_sites: HashMap<u32, usize>) -> Self {
        let [(first, first_unix), (last, last_unix)] = file.clock.anchors.map(|(a, b)| (i128::from(a), i128::from(b)));
        // A slope far from 1 is a step of the wall clock or a very short run, not drift.
        let slope = (last_unix - first_unix) as f64 / (last - first) as f64;
        let rate = if (slope - 1.0).abs() < 1e-3 { slope } else { 1.0 };
        let wire::Process { pid, rank, .. } = file.process;
        let host = file.process.host.clone();
        Self { path, host, pid, rank, epoch_ns: first_unix - first, rate, channels, regions: Vec::new(), host_sites }
    }

    pub fn order(&self) -> impl Ord {
        (self.rank, &self.path)
    }

    /// Takes over the channels of `other` if that names the same file, as reports saved under a label do.
    pub fn absorb(&mut self, other: &mut Self) -> bool {
        let same = self.path == other.path;
        if same {
            self.channels.append(&mut other.channels);
            self.host_sites.extend(other.host_sites.drain());
        }
        same
    }

    pub fn locate_channels(&mut self, places: &[Range<usize>]) {
        self.regions = self.channels.drain(..).map(|(id, channel)| (id, places[channel].clone())).collect();
    }

    pub fn epoch_ns(&self) -> i128 {
        self.epoch_ns
    }

    /// Process time as Unix time. It never runs backwards, so events that nest keep nesting.
    pub fn unix_ns(&self, ns: u64) -> i128 {
        self.epoch_ns + (ns as f64 * self.rate) as i128
    }

    /// `rank 3` or `pid 4242`.
    pub fn name(&self) -> String {
        self.rank.map_or_else(|| format!("pid {}", self.pid), |rank| format!("rank {rank}"))
    }

    /// Opens the file, or says in a warning's words why not.
    pub fn events(&self, report: &Report) -> Result<Events, String> {
        let skipped = |why: String| printable(&format!("skipped {}: {why}", self.path.display())).into_owned();
        let mut reader = BufReader::with_capacity(1 << 16, files::open(&self.path).map_err(skipped)?);
        let mut header = [0; HEADER.len()];
        if reader.read_exact(&mut header).is_err() || &header != HEADER {
            return Err(skipped("it is not a timeline of version 1".to_owned()));
        }
        let mut channels = HashMap::new();
        for (id, range) in &self.regions {
            channels.entry(*id).or_insert_with(|| {
                let sites = sites_of(report, range.clone());
                self.host_sites.get(id).map(|&site| vec![sites.get(site).copied().flatten()]).unwrap_or(sites)
            });
        }
        Ok(Events { reader, channels, peers: HashMap::new() })
    }
}

/// For each site of a channel, its region and whether it is a thread's part of that.
fn sites_of(report: &Report, regions: Range<usize>) -> Vec<Option<(usize, bool)>> {
    let Some(first) = report.regions[regions.clone()].first() else { return Vec::new() };
    let description = &report.modules[first.module].description;
    let mut sites = vec![None; description.sites.len()];
    for index in regions {
        sites[report.regions[index].site] = Some((index, false));
    }
    for site in 0..sites.len() {
        if let Some(whole) = description.whole_of(site) {
            sites[site] = sites[whole].map(|(index, _)| (index, true));
        }
    }
    sites
}

/// The events of a file, in its order. Records that are cut or that name something unknown are passed over.
pub(crate) struct Events {
    reader: BufReader<std::fs::File>,
    channels: HashMap<u32, Vec<Option<(usize, bool)>>>,
    /// By channel and thread, for the event that comes next there.
    peers: HashMap<(u32, u32), Option<u32>>,
}

impl Iterator for Events {
    type Item = io::Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut record = [0; 32];
            match self.reader.read_exact(&mut record) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return None,
                Err(error) => return Some(Err(error)),
            }
            let word = |at: usize| u32::from_le_bytes([record[at], record[at + 1], record[at + 2], record[at + 3]]);
            let [start_ns, end_ns] = [0, 8].map(|at| u64::from(word(at)) | u64::from(word(at + 4)) << 32);
            let [channel, site, thread, track] = [16, 20, 24, 28].map(word);
            let found = self.channels.get(&channel).and_then(|sites| *sites.get(site as usize)?);
            if found.is_some() && start_ns > 0 && end_ns == 0 {
                self.peers.insert((channel, thread), u32::try_from(start_ns - 1).ok().filter(|peer| *peer < u32::MAX));
            } else if let Some((region, is_part)) = found.filter(|_| start_ns <= end_ns) {
                let peer = if self.peers.is_empty() { None } else { self.peers.remove(&(channel, thread)).flatten() };
                let lane = track.checked_sub(1).map_or(Lane::Thread(thread), Lane::Stream);
                return Some(Ok(Event { start_ns, end_ns, region, is_part, lane, peer }));
            }
        }
    }
}
