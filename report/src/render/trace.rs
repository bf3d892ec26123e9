//! Chrome's trace format, as Perfetto, DaCe's `InstrumentationReport` and DaCe's viewer read it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Map, Value, json};

use crate::region::Region;
use crate::report::Report;
use crate::select::Filter;
use crate::timeline::{Event, Lane, Timeline};

/// GPU streams get thread ids from here up, which puts them below the threads.
const FIRST_STREAM_ID: u64 = 1 << 20;

/// Only this many threads and streams of a process are named.
const MAX_NAMED_LANES: usize = 1 << 16;

/// Streams the timelines as a trace, with all processes on one clock. Without a timeline, each region becomes one event
/// as long as its total. Returns warnings about timelines that could not be read.
///
/// It writes in small pieces, so give it a buffered `out`.
///
/// # Errors
///
/// Writing fails, or reading does in the middle of a timeline.
///
/// ```
/// use flowprobe_report::{Filter, Report, trace};
///
/// let report = Report::load(&["tests/released"])?;
/// let mut text = Vec::new();
/// let warnings = trace(&report, &Filter { kinds: vec!["sdfg".into()], ..Filter::default() }, &mut text)?;
/// let calls = String::from_utf8(text)?.matches(r#""ph":"X""#).count();
/// assert_eq!((calls, warnings.len()), (5, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn trace(report: &Report, filter: &Filter, out: impl Write) -> io::Result<Vec<String>> {
    let mut heads = vec![None; report.regions.len()];
    for index in filter.apply(report) {
        let region = &report.regions[index];
        heads[index] = Some(Heads { spans: span_heads(report, region), rates: rate_heads(report, region) });
    }
    let mut writer = Writer { report, out, heads, separator: "", end_ns: 0 };
    // DaCe loads nothing without a hash, but is content with an empty one.
    writer.out.write_all(br#"{"sdfgHash":"","displayTimeUnit":"ns","traceEvents":["#)?;

    let mut warnings = Vec::new();
    let origin_ns = report.timelines.iter().map(Timeline::epoch_ns).min().unwrap_or(0);
    for (process, timeline) in report.timelines.iter().enumerate() {
        match timeline.events(report) {
            Ok(events) => writer.timeline(process + 1, timeline, origin_ns, events)?,
            Err(warning) => warnings.push(warning),
        }
    }
    if warnings.len() == report.timelines.len() {
        writer.totals()?;
    }
    writer.sums()?;
    writeln!(writer.out, "\n]}}")?;
    Ok(warnings)
}

/// The ids by which DaCe finds a region's element.
fn ids(report: &Report, region: &Region) -> Map<String, Value> {
    let names = ["cfg_id", "state_id", "id"].map(str::to_owned);
    names.into_iter().zip(report.site(region).ids.iter().map(|&id| id.into())).collect()
}

/// What all events of a region share, each as the inside of a JSON object.
#[derive(Clone)]
struct Heads {
    /// For a whole execution, and for a thread's part of it.
    spans: [String; 2],
    /// For the counter events at the start and at the end of an execution.
    rates: Option<[String; 2]>,
}

fn counter_head(name: &str, category: &str, args: &Value) -> String {
    format!(r#""name":{},"cat":{},"ph":"C","tid":0,"args":{args}"#, json!(name), json!(category))
}

/// Counter tracks show the mean rates of whichever outermost map is running.
fn rate_heads(report: &Report, region: &Region) -> Option<[String; 2]> {
    let is_map = |region: &Region| report.site(region).kind == "map";
    let mut outer = report.around(region);
    let gb_per_s = region.gb_per_s().filter(|_| is_map(region) && !outer.any(|at| is_map(&report.regions[at])))?;
    Some([[gb_per_s, region.gflop_per_s().unwrap_or(0.0)], [0.0; 2]].map(|rates| {
        let [bytes, flops] = rates.map(|rate| if rate < 1e15 { (rate.max(0.0) * 1e3).round() / 1e3 } else { 0.0 });
        counter_head("mean rate", &region.provider, &json!({"GB/s": bytes, "GFLOP/s": flops}))
    }))
}

fn span_heads(report: &Report, region: &Region) -> [String; 2] {
    let site = report.site(region);
    // DaCe credits an event to the element that its ids name. A copy or an allocation has only the ids of the state
    // around it, and a thread's part those of its map, so with ids they would be counted twice.
    let is_element = matches!(site.kind.as_str(), "sdfg" | "region" | "state") || site.ids.len() == 3;
    let mut args = if is_element { ids(report, region) } else { Map::new() };
    args.extend(args.get("cfg_id").cloned().map(|id| ("sdfg_id".to_owned(), id)));
    args.insert("kind".to_owned(), json!(site.kind));
    args.extend(site.source.as_ref().map(|source| ("source".to_owned(), json!(source))));
    let part = json!({"kind": "thread's part"});
    [Value::Object(args), part].map(|args| {
        format!("\"name\":{},\"cat\":{},\"ph\":\"X\",\"args\":{args}", json!(site.name), json!(region.provider))
    })
}

/// Nanoseconds, written exactly as microseconds.
struct Micros(u128);

impl std::fmt::Display for Micros {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Writer<'a, W> {
    report: &'a Report,
    out: W,
    /// For each region that passes the filter.
    heads: Vec<Option<Heads>>,
    separator: &'static str,
    /// The end of the last event so far.
    end_ns: u128,
}

impl<W: Write> Writer<'_, W> {
    fn begin(&mut self) -> io::Result<()> {
        writeln!(self.out, "{}", std::mem::replace(&mut self.separator, ","))
    }

    fn metadata(&mut self, what: &str, pid: usize, tid: u64, args: Value) -> io::Result<()> {
        self.begin()?;
        write!(self.out, "{}", json!({"name": what, "cat": "", "ph": "M", "pid": pid, "tid": tid, "args": args}))
    }

    fn span(
        &mut self,
        region: usize,
        is_part: bool,
        (pid, tid): (usize, u64),
        [start, end]: [u128; 2],
    ) -> io::Result<()> {
        self.begin()?;
        self.end_ns = self.end_ns.max(end);
        let head = self.heads[region].as_ref().map_or("", |heads| &heads.spans[usize::from(is_part)]);
        write!(
            self.out,
            "{{{head},\"pid\":{pid},\"tid\":{tid},\"ts\":{},\"dur\":{}}}",
            Micros(start),
            Micros(end - start)
        )
    }

    /// One sample at the end of the trace.
    fn last_sample(&mut self, name: &str, category: &str, args: &Value) -> io::Result<()> {
        self.begin()?;
        write!(self.out, r#"{{{},"pid":0,"ts":{}}}"#, counter_head(name, category, args), Micros(self.end_ns))
    }

    fn timeline(
        &mut self,
        pid: usize,
        timeline: &Timeline,
        origin_ns: i128,
        events: impl Iterator<Item = io::Result<Event>>,
    ) -> io::Result<()> {
        self.metadata("process_name", pid, 0, json!({"name": format!("{} on {}", timeline.name(), timeline.host)}))?;
        self.metadata("process_sort_index", pid, 0, json!({"sort_index": pid}))?;
        let mut lanes = BTreeSet::new();
        for event in events {
            let event = event?;
            if self.heads[event.region].is_none() {
                continue;
            }
            let tid = match event.lane {
                Lane::Thread(thread) => u64::from(thread),
                Lane::Stream(stream) => FIRST_STREAM_ID + u64::from(stream),
            };
            if lanes.len() < MAX_NAMED_LANES && lanes.insert(event.lane) {
                self.metadata("thread_name", pid, tid, json!({"name": event.lane.to_string()}))?;
            }
            let times = [event.start_ns, event.end_ns].map(|ns| (timeline.unix_ns(ns) - origin_ns).unsigned_abs());
            self.span(event.region, event.is_part, (pid, tid), times)?;
            if !event.is_part {
                self.rates(event.region, pid, times)?;
            }
        }
        Ok(())
    }

    fn rates(&mut self, region: usize, pid: usize, times: [u128; 2]) -> io::Result<()> {
        let heads = self.heads[region].iter().flat_map(|heads| heads.rates.iter().flatten());
        heads
            .zip(times)
            .try_for_each(|(head, ns)| write!(self.out, ",\n{{{head},\"pid\":{pid},\"ts\":{}}}", Micros(ns)))
    }

    /// Lays the totals out like a flame graph, a track for each provider.
    fn totals(&mut self) -> io::Result<()> {
        self.metadata("process_name", 0, 0, json!({"name": "totals, not a timeline"}))?;
        // The part of each region, and of the track, that is still free.
        let mut free: Vec<[u128; 2]> = Vec::new();
        let mut track = [0, u128::MAX];
        let mut tid = 0;
        for (index, region) in self.report.regions.iter().enumerate() {
            if index == 0 || self.report.regions[index - 1].provider != region.provider {
                (tid, track) = (tid + 1, [0, u128::MAX]);
                self.metadata("thread_name", 0, tid, json!({"name": region.provider}))?;
            }
            let room = region.parent.map_or(&mut track, |parent| &mut free[parent]);
            let times = [room[0], room[1].min(room[0] + u128::from(region.wall_ns as u64))];
            room[0] = times[1];
            free.push(times);
            if self.heads[index].is_some() {
                self.span(index, false, (0, tid), times)?;
                self.rates(index, 0, times)?;
            }
        }
        Ok(())
    }

    /// Counters, energy and memory peaks are known only as sums, so each gets one sample at the end.
    fn sums(&mut self) -> io::Result<()> {
        let report = self.report;
        for (index, region) in report.regions.iter().enumerate() {
            let joules = region.joules.iter().map(|(zone, sum)| (format!("{zone} (J)"), sum));
            let sums = region.counters.iter().map(|(name, sum)| (name.clone(), sum)).chain(joules);
            let mut args: Map<_, _> =
                sums.filter(|sum| sum.1.is_finite()).map(|(name, sum)| (name, json!(sum))).collect();
            if !args.is_empty() && self.heads[index].is_some() {
                args.extend(ids(report, region));
                self.last_sample(&report.site(region).name, &region.provider, &Value::Object(args))?;
            }
        }
        for module in &report.modules {
            for space in &module.memory.spaces {
                let name = format!("{} peak bytes", module.description.graph);
                self.last_sample(&name, "memory", &json!({&space.space: space.peak_bytes}))?;
            }
        }
        Ok(())
    }
}
