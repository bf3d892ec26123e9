//! The rules that all advice follows, and the user's terms, on figures that are chosen.

use std::fs;

use flowprobe_report::{AdviceKind, Diff, Machine, Report, TableOptions, Verdict, table};
use serde_json::{Value, json};

use crate::synthetic::{Folder, row, site, timed, with};
use crate::{MS, load};

const PROGRAM: &str = "def relax(u):\n    u[1:] = u[:-1]\n\ndef step(u):\n    relax(u)\n    u *= 2\n";

/// A call of 100 ms with two loops, which take `ms` and have `traits`.
fn run(ms: [u64; 2], traits: Value, threads: u32, lines: [u32; 2]) -> Folder {
    let [first, second] = [("shift", lines[0]), ("scale", lines[1])]
        .map(|(name, line)| with(site("region", name, Some(0)), json!({"source": format!("model.py:{line}")})));
    let folder = Folder::new(json!([site("sdfg", "model_step_0", None), first, second]));
    let path = folder.path().join("descriptions/d0.json");
    let description = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    fs::write(path, with(description, json!({"traits": [[1, traits], [2, traits]]})).to_string()).unwrap();
    let mut report = timed(1, vec![row(0, &[100 * MS]), row(1, &[ms[0] * MS]), row(2, &[ms[1] * MS])]);
    report["process"] = with(report["process"].take(), json!({"threads": threads, "cpus": 4}));
    folder.write(&report);
    folder
}

fn with_source(folder: &Folder, text: impl AsRef<[u8]>) -> Report {
    fs::write(folder.path().join("model.py"), text).unwrap();
    let mut report = load(folder);
    report.find_sources(&[folder.path().into()], 1);
    report
}

fn independent() -> Value {
    json!({"loops": [{"counter": "i", "could_share": "i"}]})
}

#[test]
fn only_what_gains_over_a_twentieth_is_advised_and_small_ones_are_joined() {
    let gains = |ms, threads| {
        let advice = load(&run(ms, independent(), threads, [2, 6])).advice();
        assert!(advice.iter().all(|own| own.kind == AdviceKind::Serial));
        Vec::from_iter(
            advice.iter().map(|own| ((own.gain_ns / 1e5).round() as u64, own.message.contains("the like at"))),
        )
    };
    assert_eq!(gains([20, 60], 2), [(270, false), (90, false)]);
    assert_eq!(gains([8, 8], 2), [(72, true)]);
    assert_eq!(gains([5, 5], 2), []);
    assert_eq!(gains([20, 60], 1), []);
    assert_eq!(gains([20, 60], 64), gains([20, 60], 4));
}

#[test]
fn the_first_screen_speaks_of_functions_lines_and_advice() {
    let report = with_source(&run([60, 8], independent(), 2, [2, 6]), PROGRAM);
    insta::assert_snapshot!(table(&report, &TableOptions::default()));
}

#[test]
fn a_source_is_the_same_however_it_was_saved_and_is_kept() {
    let seen = |report: Report| Vec::from_iter(report.lines().into_iter().map(|line| (line.function, line.text)));
    let folder = run([60, 8], json!({}), 2, [2, 6]);
    let clean = seen(with_source(&folder, PROGRAM));
    assert_eq!(clean[0], ("relax".into(), Some("u[1:] = u[:-1]".into())));
    assert_eq!(seen(with_source(&folder, format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n")))), clean);
    assert_eq!(seen(with_source(&folder, [PROGRAM.as_bytes(), b"# caf\xe9"].concat())), clean);
    assert_eq!(seen(with_source(&folder, "too = 'short'"))[0], ("model_step_0".into(), None));

    with_source(&folder, PROGRAM).keep_sources().unwrap();
    assert_eq!(seen(with_source(&folder, "edited\n".repeat(9))), clean);
}

#[test]
fn of_two_sources_with_one_name_neither_is_taken() {
    let folder = run([60, 8], json!({}), 2, [2, 6]);
    for (name, text) in [("a", PROGRAM), ("b", &PROGRAM.repeat(2))] {
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::write(folder.path().join(name).join("model.py"), text).unwrap();
    }
    let mut report = load(&folder);
    report.find_sources(&[folder.path().into()], 9);
    assert!(report.lines()[0].text.is_none() && report.warnings[0].contains("2 different files are named model.py"));
}

#[test]
fn a_diff_follows_a_line_that_moved_and_names_what_else_differs() {
    let old = with_source(&run([60, 8], json!({}), 2, [2, 6]), PROGRAM);
    let new = with_source(&run([30, 8], json!({}), 4, [4, 8]), format!("import dace\n\n{PROGRAM}"));
    let diff = Diff::new(&old, &new);
    let lines = Vec::from_iter(diff.lines().into_iter().map(|line| (line.name, line.verdict)));
    assert_eq!(lines, [("model.py:4".into(), Verdict::Faster), ("model.py:8".into(), Verdict::Same)]);
    assert_eq!((diff.functions()[0].name.as_str(), diff.functions()[0].change_ns()), ("relax", -30e6));
    assert_eq!(
        (diff.whole().verdict, diff.circumstances()),
        (Verdict::Same, vec![("threads", ["2".into(), "4".into()])])
    );
}

#[test]
fn a_roof_that_explains_little_is_no_verdict() {
    let map = with(site("map", "slow", Some(0)), json!({"work": "exact"}));
    let folder = Folder::new(json!([site("sdfg", "model", None), map]));
    folder
        .write(&timed(1, vec![with(row(1, &[100 * MS]), json!({"bytes": 2e7, "distinct_bytes": 2e7, "flops": 1e6}))]));
    let mut report = load(&folder);
    let machine = r#"{"host": "node", "threads": 2, "peak_gflop_per_s": 100, "team_ns": 2000, "bandwidth": [{"bytes": 1e9, "gb_per_s": 20}]}"#;
    report.machine = Some(Machine::parse(machine).unwrap());
    let text = table(&report, &TableOptions::default());
    assert!(text.contains("1% of roof, cause not known") && !text.contains("memory-bound"), "{text}");
}
