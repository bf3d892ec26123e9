//! A seeded mutator. Whatever a folder holds, reading and showing it neither panics nor breaks a format.
//!
//! `FLOWPROBE_FUZZ_SECONDS` makes the run as long as wanted, and `FLOWPROBE_FUZZ_SEED` says where it starts.

use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;
use flowprobe_report::{Diff, Filter, Machine, Report, TableOptions, csv, html, json, table, trace};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::synthetic::{on_rank, row, with};
use crate::{load, model, model_process};

const SHORT_RUN: u64 = 400;

fn extreme(random: &mut Rng, like: &Value) -> Value {
    let numbers =
        json!([0, 1, 2, 3, 7, 64, 255, 495, 496, 65535, u32::MAX, i64::MAX, u64::MAX, -1, 0.5, 1e308, -1e308, 1e-320]);
    let words =
        json!(["", "map", "sdfg", "init", "timer", "gpu", "at_most", "..", "\0\n\u{1b}", "👩‍🔬\u{fe0f}天".repeat(90)]);
    let others = json!([null, true, false, [], {}, [[]], [0, 0, 0], "x", 1]);
    let pool = match like {
        Value::Number(_) if random.u8(..16) > 0 => numbers,
        Value::String(_) if random.u8(..16) > 0 => words,
        _ => others,
    };
    random.choice(pool.as_array().unwrap()).unwrap().clone()
}

/// Changes one value somewhere in `value`, keeping it JSON.
fn mutate_value(random: &mut Rng, value: &mut Value) {
    let descend = random.u8(..12) > 0;
    match value {
        Value::Array(items) if !items.is_empty() => {
            let at = random.usize(..items.len());
            match descend {
                true => mutate_value(random, &mut items[at]),
                false if random.bool() => items.push(items[at].clone()),
                false => drop(items.swap_remove(at)),
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            // Large values are chosen more often, or most changes would be to the heading.
            let weight = |(key, value): (&String, &Value)| vec![key.clone(); 1 + value.to_string().len() / 60];
            let key = random.choice(fields.iter().flat_map(weight).collect::<Vec<_>>()).unwrap();
            if descend { mutate_value(random, &mut fields[&key]) } else { drop(fields.remove(&key)) }
        }
        _ => *value = extreme(random, value),
    }
}

fn mutate(random: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some(mut value) = serde_json::from_slice(&bytes).ok().filter(|_| random.u8(..10) > 0) {
        (0..random.u8(1..5)).for_each(|_| mutate_value(random, &mut value));
        return value.to_string().into_bytes();
    }
    let at = random.usize(..=bytes.len());
    let end = (at + random.usize(1..9)).min(bytes.len());
    match random.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes[at..end].fill(0xff),
        2 => random.fill(&mut bytes[at..end]),
        _ => drop(bytes.splice(at..at, vec![b'['; random.usize(1..2000)])),
    }
    bytes
}

fn show(mut report: Report, good: &Report) {
    report.machine.clone_from(&good.machine);
    report.summarise_timelines();
    let flat = Filter { sort: "imbalance".parse().ok(), ..Filter::default() };
    let tables = [Filter::default(), flat].map(|filter| table(&report, &TableOptions { filter, all: false }));
    let diffs = [Diff::new(good, &report), Diff::new(&report, good)].map(|diff| diff.to_string());
    for line in tables.iter().chain(&diffs).flat_map(|text| text.lines()) {
        assert!(line.width() <= 100 && !line.contains(char::is_control), "{line}");
    }
    let (mut summary, mut events) = (Vec::new(), Vec::new());
    json(&report, &Filter::default(), &mut summary).unwrap();
    trace(&report, &Filter::default(), &mut events).unwrap();
    for text in [summary, events] {
        serde_json::from_slice::<serde::de::IgnoredAny>(&text).unwrap();
    }
    csv(&report, &Filter::default(), std::io::sink()).unwrap();
    html(&report, std::io::sink()).unwrap();
}

#[test]
fn mutated_reports_never_panic() {
    let folder = model("stencil");
    let mut files = ["descriptions/d0.json", "flowprobe-node-1-0.json", "flowprobe-node-1-0.timeline"]
        .map(|name| folder.path().join(name))
        .to_vec();
    for rank in [0, 1] {
        let mut report = on_rank(model_process(2 + rank), rank, 2);
        let message = json!({"message_sizes": [[4, 1, 8, 90]], "wait_ns": 9, "dropped": 1});
        report["modules"][0]["channels"][0]["rows"][6] = with(row(5, &[90]), message);
        files.push(folder.write(&report));
    }
    let mut good = load(&folder);
    let machine = r#"{"host":"","threads":1,"peak_gflop_per_s":9,"team_ns":9,"bandwidth":[{"bytes":9,"gb_per_s":9}]}"#;
    good.machine = Some(Machine::parse(machine).unwrap());
    let originals: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();

    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = setting("FLOWPROBE_FUZZ_SEED").unwrap_or(0);
    let deadline = Instant::now() + Duration::from_secs(setting("FLOWPROBE_FUZZ_SECONDS").unwrap_or(0));
    let (mut runs, mut shown) = (0, 0);
    for seed in (first..).take_while(|seed| seed - first < SHORT_RUN || Instant::now() < deadline) {
        let mut random = Rng::with_seed(seed);
        for (file, original) in files.iter().zip(&originals) {
            fs::write(file, if random.bool() { mutate(&mut random, original.clone()) } else { original.clone() })
                .unwrap();
        }
        let outcome =
            std::panic::catch_unwind(|| Report::load(&[folder.path()]).map(|report| show(report, &good)).is_ok());
        shown += u64::from(outcome.unwrap_or_else(|_| panic!("FLOWPROBE_FUZZ_SEED={seed} repeats this")));
        runs += 1;
    }
    println!("{runs} folders, {shown} shown");
    assert!(shown > runs / 2, "most mutants should get past the reader");
}
