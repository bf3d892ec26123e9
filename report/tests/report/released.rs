//! A report that flowprobe 0.1.0 wrote keeps opening whole. Never record it again.
//!
//! `tests/released` is from `run smooth.sdfg -D N=1000000 --repeat 5 --timeline` on two threads, with the names of the
//! host and its processor replaced. The graph is marked for `timer` and `memory`, and takes three steps in each call.

use flowprobe_report::{Filter, Report, TableOptions, table, trace};
use serde_json::Value;

use crate::named;

fn released() -> Report {
    Report::load(&[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released")]).unwrap()
}

#[test]
fn its_figures_are_all_read() {
    let mut report = released();
    report.summarise_timelines();
    assert_eq!((report.regions.len(), report.warnings.as_slice()), (11, &[][..]));

    let map = named(&report, "smooth_7");
    let points = 15.0 * 999_998.0;
    assert_eq!((map.count, map.threads, map.total_ns), (15, 2, 41_460_351.0));
    assert_eq!((map.bytes, map.flops), (Some(24.0 * points), Some(2.0 * points)));
    assert_eq!(report.site(map).source.as_deref(), Some("smooth.py:7"));

    let module = &report.modules[0];
    assert_eq!(module.memory.spaces[0].peak_bytes, 8_000_000);
    assert!(module.description.outline.iter().any(|element| element.site == Some(map.site)));
    let [unit, first, last] = report.site(map).lines.unwrap();
    let mut code = module.description.code[unit].text.lines().take(last).skip(first - 1);
    assert!(code.any(|line| line.contains("for (")));
    insta::assert_snapshot!(table(&report, &TableOptions::default()));
}

#[test]
fn every_record_of_its_timeline_reaches_the_trace() {
    let mut text = Vec::new();
    let warnings = trace(&released(), &Filter::default(), &mut text).unwrap();
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    // The file has 4,720 bytes: a header of 16, and 32 for each record.
    assert_eq!((spans.count(), warnings), (147, Vec::new()));
}
