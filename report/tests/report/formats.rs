//! What each format shows, and that labels stay text in all of them.

use std::fs;

use flowprobe_report::{Filter, Report, TableOptions, csv, html, json, table, trace};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::synthetic::{EPOCH_NS, Folder, on_rank, row, site, timed};
use crate::{MS, load, model, model_sites};

pub const AWKWARD: &str = "=1+1,\"q\" \\ </script><!-- <b>x</b> /* data */ */\n\u{1b}[2J 天気予報 طقس \u{202e}";

fn written<T>(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<T>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn events(report: &Report, phase: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&written(|out| trace(report, &Filter::default(), out))).unwrap();
    assert!(trace["sdfgHash"].is_string());
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase).cloned().collect()
}

#[test]
fn the_table_is_a_tree_with_everything_that_was_recorded() {
    let folder = model("stencil");
    let mut report = load(&folder);
    report.summarise_timelines();
    insta::assert_snapshot!(table(&report, &TableOptions::default()));
}

#[test]
fn filters_and_the_flat_view_choose_regions() {
    let report = load(&model("stencil"));
    let names = |filter: Filter| -> Vec<&str> {
        let chosen = Filter { providers: vec!["Timer".into()], ..filter }.apply(&report);
        chosen.into_iter().map(|index| report.site(&report.regions[index]).name.as_str()).collect()
    };
    assert_eq!(names(Filter { top: Some(2), ..Filter::default() }), ["stencil", "spmv"]);
    assert_eq!(names(Filter { top: Some(1), sort: "total".parse().ok(), ..Filter::default() }), ["model"]);
    assert_eq!(names(Filter { pattern: Some("u_new".into()), ..Filter::default() }), ["stencil", "copy_u_new_to_u"]);
    assert_eq!(names(Filter { pattern: Some("s*v".into()), ..Filter::default() }), ["spmv"]);
    assert_eq!(names(Filter { kinds: vec!["map".into()], min_share: 0.5, ..Filter::default() }), ["stencil"]);
    assert_eq!(names(Filter { levels: Some(1), ..Filter::default() }), ["model"]);
}

#[test]
fn a_deep_and_long_table_fits_100_columns_and_says_what_it_hides() {
    let sites: Vec<_> = (0..200_usize).map(|id| site("map", &"天気_long_".repeat(20), id.checked_sub(1))).collect();
    let folder = Folder::new(json!(sites));
    folder.write(&timed(1, (0..200).map(|id| row(id, &[(1 << 50) - MS * id as u64])).collect()));
    let report = load(&folder);
    assert!(table(&report, &TableOptions::default()).contains("140 smaller regions not shown"));
    let all = table(&report, &TableOptions { all: true, ..TableOptions::default() });
    assert!(all.lines().count() > 200 && all.lines().all(|line| line.width() <= 100), "{all}");
}

#[test]
fn labels_stay_text_in_every_format() {
    let folder = model(AWKWARD);
    let report = load(&folder);
    let text = table(&report, &TableOptions::default());
    assert!(!text.contains(['\u{1b}', '\u{202e}']) && text.lines().all(|line| line.width() <= 100));

    let summary: Value = serde_json::from_str(&written(|out| json(&report, &Filter::default(), out))).unwrap();
    assert_eq!(summary["regions"][2]["name"], AWKWARD);
    assert!(events(&report, "X").iter().any(|event| event["name"] == AWKWARD));

    let sheet = written(|out| csv(&report, &Filter::default(), out));
    let rows: Vec<_> = ::csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!(&rows[2][2], format!("'{AWKWARD}"));

    let page = written(|out| html(&report, out));
    assert_eq!(
        (page.matches("</script>").count(), page.matches("<!--").count(), page.matches("<b>").count()),
        (2, 0, 0)
    );
    assert!(!page.contains("http://") && !page.contains("https://"));
}

#[test]
fn json_and_csv_hold_the_same_whole_numbers() {
    let report = load(&model("stencil"));
    let summary: Value = serde_json::from_str(&written(|out| json(&report, &Filter::default(), out))).unwrap();
    let sheet = written(|out| csv(&report, &Filter::default(), out));
    let rows: Vec<std::collections::HashMap<String, String>> =
        ::csv::Reader::from_reader(sheet.as_bytes()).into_deserialize().map(Result::unwrap).collect();
    for (key, value) in
        [("count", 10), ("total_ns", 40 * MS), ("self_ns", 40 * MS), ("bytes", 480 * MS), ("flops", 50 * MS)]
    {
        assert_eq!(summary["regions"][2][key].as_u64(), Some(value));
        assert_eq!(rows[2][key], value.to_string());
    }
    assert_eq!(rows.last().unwrap()["counter:perf::PAGE-FAULTS"], "1000");
}

#[test]
fn the_trace_has_a_track_for_each_thread_and_stream_and_dace_ids() {
    let folder = model("stencil");
    let report = load(&folder);
    let names = events(&report, "M").into_iter().filter(|event| event["name"] == "thread_name");
    assert_eq!(
        Vec::from_iter(names.map(|event| event["args"]["name"].clone())),
        ["thread 0", "thread 1", "GPU stream 0"]
    );
    let spans = events(&report, "X");
    let credited: Vec<_> = spans.iter().filter(|event| event["args"]["id"] == 3).collect();
    assert_eq!((spans.len(), credited.len()), (6, 1), "the threads' parts are not credited to the map again");
    assert_eq!(
        (&credited[0]["ts"], &credited[0]["dur"], &credited[0]["args"]["sdfg_id"]),
        (&json!(0.1), &json!(0.35), &json!(1))
    );
    for counter in events(&report, "C") {
        assert!(counter["args"].as_object().unwrap().iter().all(|(key, value)| key != "sdfg_id" && value.is_number()));
    }
    assert!(events(&report, "C").iter().any(|counter| counter["args"]["GB/s"] == 12.0));
}

#[test]
fn ranks_share_one_clock_in_the_trace() {
    let folder = Folder::new(model_sites("stencil"));
    for rank in [0, 1] {
        let mut report = on_rank(timed(7 - rank, vec![row(0, &[1000])]), rank, 2);
        let started = EPOCH_NS + u64::from(rank) * 5 * MS;
        report["clock"]["anchors"] = json!([[0, started], [MS, started + MS]]);
        folder.write_timeline(report, [[2000, 3000, 0, 0, 0]]);
    }
    let starts = events(&load(&folder), "X").into_iter().map(|event| (event["pid"].as_u64(), event["ts"].as_f64()));
    assert_eq!(Vec::from_iter(starts), [(Some(1), Some(2.0)), (Some(2), Some(5002.0))]);
}

#[test]
fn without_a_timeline_the_trace_holds_the_totals() {
    let folder = Folder::new(model_sites("stencil"));
    folder.write(&timed(1, vec![row(0, &[9000]), row(2, &[2000, 2000]), row(4, &[3000])]));
    let spans =
        events(&load(&folder), "X").into_iter().map(|event| [&event["ts"], &event["dur"]].map(|v| v.as_f64().unwrap()));
    assert_eq!(Vec::from_iter(spans), [[0.0, 9.0], [0.0, 4.0], [4.0, 3.0]]);
}

#[test]
fn a_cut_timeline_keeps_its_whole_records() {
    let folder = Folder::new(model_sites("stencil"));
    let events = [[0, 10, 0, 0, 0], [15, 20, 99, 0, 0], [50, 70, 0, 0, 0], [80, 90, 0, 0, 0]];
    let path = folder.write_timeline(timed(1, vec![row(0, &[10, 20])]), events);
    fs::write(&path, &fs::read(&path).unwrap()[..16 + 3 * 32 + 9]).unwrap();
    let mut report = load(&folder);
    report.summarise_timelines();
    let track = &report.timeline.as_ref().unwrap().tracks[0];
    assert_eq!((track.events, track.busy_ns, track.longest_gap_ns), (2, 30, 40));

    fs::remove_file(path).unwrap();
    report.summarise_timelines();
    assert!(report.timeline.is_none() && report.warnings[0].contains(".timeline"));
}
