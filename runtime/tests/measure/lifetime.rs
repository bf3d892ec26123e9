//! Threads, forks, kills, unloading and folders that can't be written.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use crate::harness::{INNER, OUTER, Scene, build, library};

#[test]
fn ended_threads_keep_their_figures_and_hand_on_their_memory() {
    let scene = Scene::new();
    scene.run(&["threads"]);
    let report = scene.report();
    assert_eq!(report.sum(INNER, "count"), 10 * 3 * 100 * 200);
    assert!(report.rows(INNER).len() <= 3);
}

#[test]
#[ignore = "needs ThreadSanitizer"]
fn thread_sanitizer_finds_no_race() {
    let program = build("tsan", &["-fsanitize=thread", "-O1"]);
    for sampling in ["1", "0.5"] {
        let scene = Scene::of(&program).with("FLOWPROBE_FLUSH_SECONDS", "0.002").with("FLOWPROBE_SAMPLE", sampling);
        let scene = scene.with("FLOWPROBE_TIMELINE", "1").with("TSAN_OPTIONS", "halt_on_error=1");
        scene.run(&["threads"]);
        assert_eq!(scene.report().sum(INNER, "count"), 600_000);
        scene.run(&["threads", "with every control"]);
    }
}

#[test]
fn a_forked_child_starts_from_nothing_in_its_own_file() {
    let scene = Scene::new().with("FLOWPROBE_TIMELINE", "1");
    scene.run(&["forks"]);
    let reports = scene.reports();
    let mut seen: Vec<_> = reports
        .iter()
        .map(|report| (report.sum(INNER, "count"), report.sum(OUTER, "count"), report.timeline().len()))
        .collect();
    seen.sort();
    assert_eq!(seen, [(6, 1, 7), (20, 0, 20)]);
}

#[test]
fn eight_processes_share_a_folder() {
    let scene = Scene::new().with("FLOWPROBE_FLUSH_SECONDS", "0.001");
    let children: Vec<_> = (0..8).map(|_| scene.command(&["many", "20000"]).spawn().unwrap()).collect();
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
    let counts: Vec<_> = scene.reports().iter().map(|report| report.sum(INNER, "count")).collect();
    assert_eq!(counts, [20_000; 8]);
    assert_eq!((scene.files("out/reports").len(), scene.files("out/reports/descriptions").len()), (9, 1));
}

#[test]
fn a_killed_process_keeps_what_it_had() {
    let scene = Scene::new().with("FLOWPROBE_FLUSH_SECONDS", "0.001").with("FLOWPROBE_TIMELINE", "1");
    let mut child = scene.command(&["until_killed"]).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    // Reading while it writes also shows that a report is never seen half written.
    while Instant::now() < deadline && scene.reports().iter().all(|report| report.sum(INNER, "count") < 20_000) {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    let report = scene.report();
    assert_eq!(report.json["complete"], false);
    assert!(report.sum(INNER, "count") >= 20_000 && !report.timeline().is_empty());
}

#[test]
fn a_rank_that_its_launcher_terminates_reports_first() {
    let scene = Scene::new().with("PMI_RANK", "1").with("FLOWPROBE_FLUSH_SECONDS", "0");
    assert_eq!(scene.command(&["terminated"]).status().unwrap().signal(), Some(15));
    assert_eq!(scene.report().sum(INNER, "count"), 9);
}

#[test]
fn a_disk_that_takes_no_more_gets_one_warning_and_no_broken_report() {
    let scene = Scene::new().with("FLOWPROBE_TIMELINE", "1");
    let warnings = scene.run(&["full_disk"]).warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("out/reports"), "{warnings:?}");
    assert!(scene.reports().is_empty());
    assert!(
        scene.files("out/reports").iter().all(|file| !file.file_name().unwrap().to_string_lossy().starts_with('.'))
    );
}

#[test]
fn a_folder_that_cannot_be_made_gets_one_warning() {
    let scene = Scene::new().with("FLOWPROBE_FLUSH_SECONDS", "0.001");
    std::fs::write(scene.path("out"), "a file").unwrap();
    let warnings = scene.run(&["nested"]).warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("FLOWPROBE_REPORT_DIR"), "{warnings:?}");
}

#[test]
fn hundreds_of_libraries_load_and_unload() {
    let scene = Scene::new().with("FLOWPROBE_FLUSH_SECONDS", "0.01");
    scene.run(&["libraries", &library("runtime/tests/measure/library.cpp", "measured", &["-fvisibility=hidden"])]);
    let report = scene.report();
    assert_eq!((report.rows(0).len(), report.sum(0, "count")), (300, 600));
    assert_eq!(report.json["modules"][299]["name"], "\"library 299\"");
}

#[test]
fn probes_work_before_and_after_main() {
    let scene = Scene::new().with("AROUND_MAIN", "1");
    scene.run(&["many", "1"]);
    assert_eq!(scene.report().sum(INNER, "count"), 3);
}
