//! Merges 10,000 simulated ranks and reads a timeline of ten million events, and prints time and peak memory.
//!
//! Run it with `cargo bench -p flowprobe-report`. Each case runs in a process of its own, so that the peak is its own.

#[path = "../tests/report/synthetic.rs"]
mod synthetic;

use std::io::BufWriter;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use flowprobe_report::{Filter, Report, TableOptions, table, trace};
use serde_json::json;
use synthetic::{Folder, on_rank, row, site, timed, with};

const RANKS: u32 = 10_000;
const SLOW_RANK: u32 = 6_173;
const MAPS: usize = 100;
const EVENTS: u64 = 10_000_000;

fn folder() -> Folder {
    let maps = (0..MAPS).map(|map| with(site("map", &format!("map_{map}"), Some(0)), json!({"work": "exact"})));
    Folder::new([site("sdfg", "model", None)].into_iter().chain(maps).collect())
}

fn simulated(random: &mut fastrand::Rng, rank: u32) -> serde_json::Value {
    let base_ns = if rank == SLOW_RANK { 1_500_000 } else { 1_000_000 };
    let durations = |_| (0..20).map(|_| base_ns + random.u64(..400_000)).collect::<Vec<_>>();
    let maps: Vec<_> = (0..MAPS).map(durations).collect();
    let work = json!({"bytes": 2.4e8, "distinct_bytes": 1.6e8, "flops": 2e7});
    let rows = maps.iter().enumerate().map(|(map, durations)| with(row(1 + map, durations), work.clone()));
    on_rank(timed(rank, rows.chain([row(0, &[maps.concat().iter().sum()])]).collect()), rank, RANKS)
}

fn measure(case: &str, folder: &Path) {
    let started = Instant::now();
    let mut report = Report::load(&[folder]).unwrap();
    if case == "trace" {
        trace(&report, &Filter::default(), BufWriter::new(std::fs::File::create("/dev/null").unwrap())).unwrap();
    } else {
        report.summarise_timelines();
        let text = table(&report, &TableOptions::default());
        match case {
            "merge" => assert!(text.contains(&format!("Slow rank: rank {SLOW_RANK}"))),
            _ => assert_eq!(report.timeline.unwrap().events, EVENTS),
        }
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim();
    let scheduled = std::fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
    let cpu_s = scheduled.split(' ').next().and_then(|ns| ns.parse().ok()).unwrap_or(f64::NAN) / 1e9;
    println!("{case:8} {:6.2} s, {cpu_s:6.2} s of CPU time, peak memory {peak}", started.elapsed().as_secs_f64());
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    if let [_, flag, case, folder] = arguments.as_slice()
        && flag == "--case"
    {
        return measure(case, Path::new(folder));
    }
    let run = |case: &str, folder: &Folder| {
        let status = Command::new(std::env::current_exe().unwrap()).args(["--case", case]).arg(folder.path()).status();
        assert!(status.unwrap().success());
    };
    let mut random = fastrand::Rng::with_seed(1);

    let ranks = folder();
    let sizes = (0..RANKS).map(|rank| ranks.write(&simulated(&mut random, rank)).metadata().unwrap().len());
    println!("{RANKS} ranks of {} regions, {} MB", MAPS + 1, sizes.sum::<u64>() / 1_000_000);
    run("merge", &ranks);

    let timeline = folder();
    let events =
        (0..EVENTS).map(|event| [event * 1000, event * 1000 + 900, 1 + event % MAPS as u64, event / 4096 % 8, 0]);
    let size = timeline.write_timeline(simulated(&mut random, 0), events).metadata().unwrap().len();
    println!("{EVENTS} events on 8 threads, {} MB", size / 1_000_000);
    run("summary", &timeline);
    run("trace", &timeline);
}
