//! What the timer records, and the switches that change it.

use serde_json::json;

use crate::harness::{INNER, OUTER, Scene};

fn bucket_start(bucket: u64) -> u64 {
    if bucket < 8 { bucket } else { (8 + bucket % 8) << (bucket / 8 - 1) }
}

#[test]
fn nested_regions_add_up_on_every_clock_and_path() {
    for (name, value) in [("FLOWPROBE", "on"), ("FLOWPROBE_CLOCK", "monotonic"), ("FLOWPROBE_TIMELINE", "1")] {
        let scene = Scene::new().with(name, value);
        let outside_ns: u64 = scene.run(&["nested"]).out.trim().parse().unwrap();
        let report = scene.report();
        assert_eq!((report.sum(OUTER, "count"), report.sum(INNER, "count")), (3, 6));
        let (outer_ns, inner_ns) = (report.sum(OUTER, "total_ns"), report.sum(INNER, "total_ns"));
        assert!(
            inner_ns >= 6_000_000 && outer_ns >= inner_ns + 6_000_000 && outer_ns <= outside_ns + outside_ns / 1000
        );
        assert_eq!(report.sum(OUTER, "self_ns"), outer_ns - inner_ns);
        assert_eq!(["bytes", "distinct_bytes", "flops"].map(|figure| report.sum(INNER, figure)), [144, 96, 12]);

        let buckets = report.rows(INNER)[0]["histogram"].as_array().unwrap();
        for (bucket, extreme) in [(&buckets[0], "min_ns"), (buckets.last().unwrap(), "max_ns")] {
            let bucket = bucket[0].as_u64().unwrap();
            assert!((bucket_start(bucket)..bucket_start(bucket + 1)).contains(&report.sum(INNER, extreme)));
        }
    }
}

#[test]
fn a_timeline_longer_than_its_buffer_is_whole_and_nests() {
    let scene = Scene::new().with("FLOWPROBE_TIMELINE", "on");
    scene.run(&["many", "50000"]);
    let report = scene.report();
    let records = report.timeline();
    assert_eq!(records.len(), 100_000);
    for pair in records.chunks(2) {
        assert_eq!((pair[0].site, pair[1].site), (INNER, OUTER));
        assert!(pair[1].start <= pair[0].start && pair[0].end <= pair[1].end);
    }
    let inner_ns: u64 = records.iter().step_by(2).map(|record| record.end - record.start).sum();
    assert_eq!(inner_ns, report.sum(INNER, "total_ns"));
}

#[test]
fn memory_does_not_grow_with_the_run() {
    let scene = Scene::new();
    scene.run(&["steady_memory"]);
    assert_eq!(scene.report().sum(INNER, "count"), 2_100_000);
}

#[test]
fn every_nth_is_counted_for_each_site() {
    let scene = Scene::new().with("FLOWPROBE_SAMPLE", "7,timer=2");
    scene.run(&["many", "101"]);
    let report = scene.report();
    assert_eq!(report.channel()["sampling"], json!({"every": 2}));
    for site in [OUTER, INNER] {
        assert_eq!((report.sum(site, "count"), report.sum(site, "sampled")), (101, 51));
        assert!(report.rows(site)[0].get("self_ns").is_none());
    }
}

#[test]
fn sampling_by_probability_follows_its_seed() {
    let sampled = ["1", "1", "2"].map(|seed| {
        let scene = Scene::new().with("FLOWPROBE_SAMPLE", "0.1").with("FLOWPROBE_SEED", seed);
        scene.run(&["many", "100000"]);
        assert_eq!(scene.report().sum(INNER, "count"), 100_000);
        scene.report().sum(INNER, "sampled")
    });
    assert!(sampled[0] == sampled[1] && sampled[1] != sampled[2], "{sampled:?}");
    assert!(sampled.iter().all(|count| (9_600..10_400).contains(count)), "{sampled:?}");
}

#[test]
fn switched_off_leaves_nothing() {
    for (name, value) in [("FLOWPROBE", "off"), ("FLOWPROBE_RANKS", "0-2,4-100:2")] {
        let scene = Scene::new().with("PMI_RANK", "5").with(name, value);
        assert!(scene.run(&["many", "3"]).warnings.is_empty());
        assert!(scene.files(".").is_empty(), "{name}={value}");
    }
}

#[test]
fn a_list_of_providers_switches_on_only_those() {
    let scene = Scene::new().with("FLOWPROBE", "papi,Timer");
    assert!(scene.run(&["many", "3"]).warnings.is_empty());
    assert_eq!(scene.report().sum(INNER, "count"), 3);

    let scene = Scene::new().with("FLOWPROBE", "timr");
    let warnings = scene.run(&["many", "3"]).warnings;
    assert!(
        warnings.len() == 1 && warnings[0].contains("FLOWPROBE=timr") && scene.files(".").is_empty(),
        "{warnings:?}"
    );
}

#[test]
fn only_a_step_of_slurm_makes_a_rank() {
    let batch = || Scene::new().with("SLURM_PROCID", "0").with("SLURM_NTASKS", "8");
    let step = batch().with("SLURM_STEP_ID", "0").with("SLURM_STEP_NUM_TASKS", "4");
    for (scene, expected) in [(batch(), json!([null, null])), (step, json!([0, 4]))] {
        scene.run(&["many", "1"]);
        let process = &scene.report().json["process"];
        assert_eq!(json!([process["rank"], process["ranks"]]), expected);
    }
}

#[test]
fn a_selected_rank_reports_its_number() {
    let scene = Scene::new().with("PMI_RANK", "6").with("PMI_SIZE", "8").with("FLOWPROBE_RANKS", "0,4-100:2");
    scene.run(&["many", "3"]);
    let process = &scene.report().json["process"];
    assert_eq!((&process["rank"], &process["ranks"]), (&json!(6), &json!(8)));
}

#[test]
fn a_senseless_setting_gets_one_warning_and_the_default() {
    let settings =
        [("SAMPLE", "2.5"), ("SAMPLE", "-1"), ("SAMPLE", "timer="), ("SEED", "x"), ("RANKS", "3-1"), ("RANKS", "1-")];
    for (name, value) in settings.into_iter().chain([("TIMELINE", "maybe"), ("FLUSH_SECONDS", "nan")]) {
        let scene = Scene::new().with(&format!("FLOWPROBE_{name}"), value);
        let warnings = scene.run(&["many", "3"]).warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(&format!("{name}={value}")), "{warnings:?}");
        assert_eq!(scene.report().sum(INNER, "sampled"), 3);
    }
}

#[test]
fn controls_put_each_execution_in_one_file() {
    let scene = Scene::new();
    scene.run(&["controls"]);
    for (folder, count) in [("saved", 2), ("out/reports", 3), ("later/on", 4)] {
        let report = scene.report_in(folder);
        assert_eq!((report.sum(INNER, "count"), report.timeline().len() as u64), (count, count), "{folder}");
        assert!(report.rows(OUTER).is_empty());
    }
    assert_eq!(scene.report_in("saved").json["label"], "one call");
}

#[test]
fn messages_are_binned_by_size_and_waiting_is_kept_apart() {
    let scene = Scene::new().with("FLOWPROBE_MPI_WAIT", "1");
    scene.run(&["messages"]);
    let report = scene.report();
    let bins = report.rows(INNER)[0]["message_sizes"].as_array().unwrap();
    let sizes: Vec<_> = bins.iter().map(|bin| json!([bin[0], bin[1], bin[2]])).collect();
    assert_eq!(json!(sizes), json!([[0, 1, 0], [4, 2, 23], [13, 1, 4096]]));
    assert_eq!(report.sum(INNER, "bytes"), 4119);
    assert!((4_000_000..report.sum(INNER, "total_ns")).contains(&report.sum(INNER, "wait_ns")));
}
