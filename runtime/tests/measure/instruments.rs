//! The providers that live in the runtime, against real libraries and the stand-ins of `fixtures/stand-ins`.

use serde_json::json;

use crate::harness::{INNER, OUTER, Printed, Scene, library, papi_knows_this_processor};

/// The program ran, said once why it has no counters, and reported times without them.
fn assert_unavailable(scene: &Scene, printed: &Printed, reason: &str) {
    assert!(printed.warnings.len() == 1 && printed.warnings[0].contains(reason), "{:?}", printed.warnings);
    let report = scene.report();
    assert!(report.channel()["unavailable"].as_str().unwrap().contains(reason));
    assert!(report.sum(INNER, "sampled") > 0);
    assert!(report.rows(INNER).iter().all(|row| row.get("counters").or(row.get("joules")).is_none()));
}

#[test]
fn memory_knows_what_was_live_at_the_peak() {
    let scene = Scene::new().with("FLOWPROBE_SAMPLE", "100");
    scene.run(&["allocations", "memory"]);
    let report = scene.report();
    let memory = &report.channel()["memory"];
    assert_eq!(
        memory["containers"][0],
        json!({"name": "a", "space": "host", "site": 13, "allocations": 2, "bytes": 220, "largest_bytes": 120, "live_bytes": 0})
    );
    let live = json!([{"name": "a", "site": 13, "bytes": 100}, {"name": "b", "site": 14, "bytes": 50}]);
    assert_eq!(
        memory["spaces"],
        json!([{"space": "host", "peak_bytes": 150, "live_bytes": 0, "process_peak_bytes": 150, "live_at_peak": live}])
    );
}

const PACKAGE_COUNTER: &str = "powercap/intel-rapl:0/energy_uj";

fn scene_with_zones() -> Scene {
    let scene = Scene::new().with("FLOWPROBE_POWERCAP_DIR", "powercap");
    for (zone, name) in [("intel-rapl:0", "package-0"), ("intel-rapl:0:0", "dram"), ("intel-rapl-mmio:0", "again")] {
        let folder = scene.path("powercap").join(zone);
        std::fs::create_dir_all(&folder).unwrap();
        for (file, text) in [("name", name), ("energy_uj", "9000000"), ("max_energy_range_uj", "10000000")] {
            std::fs::write(folder.join(file), format!("{text}\n")).unwrap();
        }
    }
    scene
}

#[test]
fn energy_adds_up_across_wraps() {
    let scene = scene_with_zones().with("FLOWPROBE_NVML", "absent.so");
    scene.run(&["energy", PACKAGE_COUNTER]);
    for site in [OUTER, INNER] {
        assert_eq!(scene.report().rows(site)[0]["joules"], json!({"package-0": 20, "package-0/dram": 0}));
    }
}

#[test]
fn energy_sees_a_wrap_inside_a_long_region() {
    let scene = scene_with_zones().with("FLOWPROBE_NVML", "absent.so");
    scene.run(&["long_energy", PACKAGE_COUNTER]);
    assert_eq!(scene.report().sum(OUTER, "joules/package-0"), 10);
}

#[test]
fn energy_reads_the_gpus_that_can_say() {
    let nvml = library("fixtures/stand-ins/nvml.c", "nvml", &[]);
    let scene = Scene::new().with("FLOWPROBE_POWERCAP_DIR", "absent").with("FLOWPROBE_NVML", &nvml);
    assert_eq!(scene.run(&["energy"]).warnings.len(), 1);
    assert_eq!(scene.report().rows(INNER)[0]["joules"], json!({"gpu-0": 6}));
}

#[test]
fn energy_without_a_source_says_so() {
    let scene = Scene::new().with("FLOWPROBE_POWERCAP_DIR", "absent").with("FLOWPROBE_NVML", "absent.so");
    assert_unavailable(&scene, &scene.run(&["energy"]), "no RAPL zone in absent");
}

#[test]
fn a_kokkos_connector_gets_balanced_calls_even_when_a_tasklet_exits() {
    let connector = library("fixtures/stand-ins/kokkos.c", "kokkos", &[]);
    let scene =
        Scene::new().with("KOKKOS_TOOLS_LIBS", &format!("{connector};chained.so")).with("KOKKOS_TOOLS_ARGS", "-a -b");
    let expected = "arguments 3 -b\nregion outer \"quoted\"\nallocate Host a 100\nallocate Host b 50\n\
        deallocate Host a 100\ndeallocate Host b 50\nallocate Host a 120\ndeallocate Host a 120\n\
        kernel inner on 1\nregion other\nfinalize with 0 blocks\n";
    assert_eq!(scene.run(&["allocations", "kokkos"]).out, expected);
    assert_eq!(scene.run(&["allocations", "kokkos", "exit"]).out, expected);
    assert!(scene.files(".").is_empty());
}

#[test]
fn the_example_tool_logs_events() {
    let tool = library("examples/tool/event_log.c", "event_log", &[]);
    let printed = Scene::new().with("FLOWPROBE_TOOLS", &format!("absent.so:{tool}")).run(&["allocations", "tool"]);
    assert!(printed.warnings.len() == 1 && printed.warnings[0].contains("absent.so"));
    let start = "begin 1 state outer \"quoted\"\n  begin 2 alloc a\n    a has 100 bytes of host memory\n  end 2 a\n";
    let end = "    end 9 other\n  end 8 inner\nend 1 outer \"quoted\"\n9 events\n";
    assert!(printed.out.starts_with(start) && printed.out.ends_with(end), "{}", printed.out);
}

#[test]
fn a_missing_tool_or_connector_gets_one_warning() {
    for (provider, variable) in [("tool", "FLOWPROBE_TOOLS"), ("kokkos", "KOKKOS_TOOLS_LIBS")] {
        for (value, named) in [("", variable), ("absent.so", "absent.so")] {
            let warnings = Scene::new().with(variable, value).run(&["allocations", provider]).warnings;
            assert!(warnings.len() == 1 && warnings[0].contains(named), "{warnings:?}");
        }
    }
}

#[test]
fn likwid_markers_come_from_each_thread_pinned() {
    let likwid = library("fixtures/stand-ins/likwid.c", "likwid_cpu", &[]);
    let scene = Scene::new();
    let printed = scene.run(&["counters", "likwid", &likwid, "likwid_markerInit", "0"]);
    let report = scene.report();
    let threads = std::thread::available_parallelism().unwrap().get().min(2) as u64;
    for site in [OUTER, INNER] {
        assert_eq!((report.rows(site).len(), report.sum(site, "count")), (2, 6));
        let measured = report.sum(site, "sampled");
        let first: u64 = report.rows(site).iter().filter_map(|row| row["counters"]["FIRST"].as_u64()).sum();
        assert!(measured >= 3 * threads && first == 100 * measured);
    }
    assert!(
        printed.out.matches("register m0s10_outer__quoted_\n").count() <= 2 && printed.out.ends_with("close cpu\n")
    );

    let scene = Scene::new();
    let printed = scene.run(&["gpu_counters", "likwid-gpu", &likwid, "likwid_markerInit", "0"]);
    assert_unavailable(&scene, &printed, "built without NVIDIA_INTERFACE");
}

#[test]
fn a_likwid_that_would_end_the_program_is_left_alone() {
    let likwid = library("fixtures/stand-ins/likwid.c", "likwid_fatal", &[]);
    for (name, value, reason) in [
        ("STAND_IN_UNKNOWN_CPU", "1", "would end the program (Unsupported Processor)"),
        ("LIKWID_EVENTS", "UNKNOWN", "would end the program"),
    ] {
        let scene = Scene::new().with(name, value);
        assert_unavailable(&scene, &scene.run(&["counters", "likwid", &likwid, "likwid_markerInit", "0"]), reason);
    }
}

#[test]
fn likwid_events_that_a_cpu_cannot_count_are_left_out_and_the_rest_kept() {
    let likwid = library("fixtures/stand-ins/likwid.c", "likwid_memory", &[]);
    let scene = Scene::new().with("LIKWID_EVENTS", "MEM");
    let printed = scene.run(&["counters", "likwid", &likwid, "likwid_markerInit", "0"]);
    assert!(printed.out.ends_with("close cpu\n") && printed.warnings.iter().any(|text| text.contains("for ABSENT")));
    let report = scene.report();
    let counted = Vec::from_iter(report.rows(INNER).into_iter().filter_map(|row| row.get("counters")));
    assert!(
        !counted.is_empty() && counted.iter().all(|row| row["FIRST"] != json!(null) && row.get("ABSENT").is_none())
    );
    let of_socket = Vec::from_iter(counted.iter().filter_map(|row| row["SOCKET"].as_u64()));
    assert!(of_socket.len() <= 1 && !of_socket.contains(&0), "{of_socket:?}");
    assert_eq!(of_socket.len() < counted.len(), report.json["warnings"].to_string().contains("whole socket"));
}

#[test]
fn only_workers_take_the_cpus_that_a_pinning_tool_hands_out() {
    let scene = Scene::new().with("LD_PRELOAD", &library("fixtures/stand-ins/pin.c", "pin", &[]));
    assert_eq!(scene.run(&["counters", "clock"]).out, "a thread takes a CPU\n");
    assert_eq!(scene.report().sum(INNER, "count"), 6);
}

#[test]
fn perf_counts_the_page_faults_of_each_thread_exactly() {
    let scene = Scene::new().with("FLOWPROBE_PERF_EVENTS", "page-faults,bogus,task-clock");
    let warnings = scene.run(&["counters", "perf"]).warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("bogus (there is no such event)"), "{warnings:?}");
    let report = scene.report();
    let counts = |name| Vec::from_iter(report.rows(INNER).iter().map(|row| row["counters"][name].as_u64().unwrap()));
    assert!(counts("page-faults").len() == 2 && counts("page-faults").iter().all(|count| (3000..3010).contains(count)));
    assert!(counts("task-clock").iter().all(|ns| *ns > 100_000));

    let scene = Scene::new().with("FLOWPROBE_PERF_EVENTS", "bogus");
    assert_unavailable(&scene, &scene.run(&["counters", "perf"]), "no such event");
}

#[test]
fn perf_scales_counters_that_take_turns_and_explains_those_that_are_missing() {
    let scene = Scene::new().with("LD_PRELOAD", &library("fixtures/stand-ins/perf.c", "perf", &[]));
    scene.run(&["counters", "perf"]);
    let report = scene.report();
    for row in report.rows(INNER) {
        let counters = row["counters"].as_object().unwrap();
        assert_eq!(Vec::from_iter(counters.keys()), ["cycles", "task-clock", "page-faults", "context-switches"]);
        assert!(counters["cycles"] == 3 * 400 && counters["page-faults"].as_u64().unwrap() >= 3000, "{row}");
    }
    let warnings = report.json["warnings"].to_string();
    for reason in ["cache-misses, branch-misses (kernel.perf_event_paranoid", "scaled up", "instructions got no turn"] {
        assert!(warnings.contains(reason), "{warnings}");
    }
}

#[test]
fn likwid_gpu_markers_of_every_version_wait_only_for_samples() {
    for (prefix, vendors) in [("likwid_gpuMarker", &["0"][..]), ("nvmon_marker", &["0", "1"])] {
        let likwid = library("fixtures/stand-ins/likwid.c", prefix, &[&format!("-DNVIDIA={prefix}")]);
        for is_amd in vendors {
            let scene = Scene::new().with("FLOWPROBE_SAMPLE", "3");
            let printed = scene.run(&["gpu_counters", "likwid-gpu", &likwid, "likwid_markerInit", is_amd]);
            assert_eq!(
                (printed.out.matches("wait").count(), printed.out.matches("register m0s11_inner").count()),
                (4, 1)
            );
            assert_eq!(
                scene.report().rows(INNER)[0]["counters"],
                json!({"FIRST": 400, "SECOND": 28}),
                "{prefix} {is_amd}"
            );
        }
    }
}

#[test]
fn saved_data_is_restored_in_order_and_a_misfit_is_left_alone() {
    let scene = Scene::new().with("FLOWPROBE_DATA_DIR", "data");
    let warnings = scene.run(&["captures"]).warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("0_1_2_2.bin does not hold 8 bytes"), "{warnings:?}");
    let first = std::fs::read(scene.files("data")[0].join("A/0_1_2_0.bin")).unwrap();
    let header = [2i32, 2, 2, 2, 1].map(i32::to_ne_bytes).concat();
    assert_eq!(first, [header, [1f64, 2., 3., 4.].map(f64::to_ne_bytes).concat()].concat());
}

/// `PAPI_VER_CURRENT`, as generated code passes it on from the header.
fn papi_version() -> String {
    let header = std::fs::read_to_string("/usr/include/papi.h").unwrap();
    let numbers = header.split("PAPI_VERSION_NUMBER(").nth(2).unwrap().split(',');
    let parts: Vec<u32> = numbers.take(2).map(|part| part.trim().parse().unwrap()).collect();
    (parts[0] << 24 | parts[1] << 16).to_string()
}

#[test]
#[ignore = "needs PAPI and perf_event"]
fn real_papi_counts_the_page_faults_of_each_thread_exactly_or_does_not_know_the_processor() {
    let words = ["counters", "papi", "libpapi.so", "PAPI_library_init", &papi_version()];
    let scene = Scene::new().with("FLOWPROBE_PAPI_EVENTS", "perf::PAGE-FAULTS,NO_SUCH_EVENT,perf::TASK-CLOCK");
    if !papi_knows_this_processor() {
        return assert_unavailable(&scene, &scene.run(&words), "use `perf`");
    }
    let warnings = scene.run(&words).warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("cannot count NO_SUCH_EVENT;"), "{warnings:?}");
    let report = scene.report();
    let faults = |site| report.rows(site).into_iter().map(|row| row["counters"]["perf::PAGE-FAULTS"].as_u64().unwrap());
    assert_eq!(faults(INNER).collect::<Vec<_>>(), [3000, 3000]);
    assert_eq!(faults(OUTER).filter(|count| (3000..3050).contains(count)).count(), 2);

    let scene = Scene::new().with("FLOWPROBE_PAPI_EVENTS", "NO_SUCH_EVENT");
    assert_unavailable(&scene, &scene.run(&words), "FLOWPROBE_PAPI_EVENTS");
}

#[test]
#[ignore = "needs LIKWID"]
fn real_likwid_gives_counts_or_says_why_not() {
    let scene = Scene::new().with("PATH", &std::env::var("PATH").unwrap());
    let printed = scene.run(&["counters", "likwid", "liblikwid.so", "likwid_markerInit", "0"]);
    match scene.report().rows(INNER)[0]["counters"].as_object() {
        Some(counters) => assert!(counters.values().any(|count| count.as_f64().unwrap() > 0.0)),
        None => assert_unavailable(&scene, &printed, "no access to the counters"),
    }
}
