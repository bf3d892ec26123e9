//! A GPU graph behaves as its caller has set it up, as the emulator's log shows.

use crate::gpu::{caller, check, emulate, graph, starting};
use crate::support::measuring::{region, summary};
use crate::support::{Finish, Sandbox, graph_json};

/// The runtime calls of three calls of `running_ahead`, from the first launch to the last thing that is queued.
fn during_calls(graph: &std::path::Path, flags: &[&str], environment: &[(&str, &str)]) -> Vec<String> {
    let sandbox = Sandbox::new();
    let mut run = emulate(&sandbox, "running_ahead", graph, &[&["--repeat", "3"], flags].concat());
    run.env("FLOWPROBE_EMULATE_QUERY", "busy").envs(environment.iter().copied()).succeeds();
    let calls: Vec<String> = sandbox.read("calls").lines().map(str::to_owned).collect();
    let is_launch = |call: &String| call.starts_with("launch");
    assert_eq!(calls.iter().filter(|call| is_launch(call)).count(), 12);
    calls[calls.iter().position(is_launch).unwrap()..=calls.iter().rposition(is_launch).unwrap()].to_vec()
}

#[test]
fn an_asynchronous_call_never_waits_even_when_it_is_measured_or_has_no_pools() {
    let (sandbox, plain) = (Sandbox::new(), graph("running_ahead"));
    let mut document = graph_json(&plain);
    document["nodes"].as_array_mut().unwrap().iter_mut().for_each(|state| state["attributes"]["nosync"] = true.into());
    let nosync = sandbox.write("nosync.sdfg", document.to_string());
    assert!(!starting(&during_calls(&plain, &[], &[]), "wait").is_empty());
    for flags in [&[][..], &["-i", "gpu-events", "-i", "tx", "-i", "timer"], &["-i", "auto"]] {
        let on_default = during_calls(&plain, flags, &[("CXXFLAGS", "-O0 -DFP_GPU_STREAMS=-1")]);
        assert!(starting(&on_default, "launch").iter().all(|call| call.contains("stream=0")), "{on_default:#?}");
        for calls in [on_default, during_calls(&nosync, flags, &[])] {
            assert_eq!(starting(&calls, "wait"), [""; 0], "{flags:?}");
        }
    }
    let without_pools = during_calls(&nosync, &["--gpu", "hip"], &[("FLOWPROBE_EMULATE_POOLS", "off")]);
    assert_eq!(starting(&without_pools, "wait"), [""; 0]);
    assert!(starting(&without_pools, "alloc").len() <= 3, "only the first call allocates: {without_pools:#?}");
}

#[test]
fn a_loop_reuses_its_memory_on_a_device_without_pools() {
    let calls = check("pooled_loop", &["--gpu", "hip"], &[("FLOWPROBE_EMULATE_POOLS", "off")]);
    let pooled = check("pooled_loop", &["--gpu", "hip"], &[]);
    assert!(starting(&calls, "alloc").len() <= starting(&pooled, "alloc ").len() + 2, "{calls:#?}");
}

#[test]
fn macros_choose_the_streams_the_block_the_waits_and_the_pool() {
    let with = |case, macros: &str| check(case, &[], &[("CXXFLAGS", &format!("-O0 {macros}"))]);
    let calls = with("stream_branches", "-DFP_GPU_STREAMS=2 -DFP_GPU_BLOCK_X=16 -DFP_GPU_BLOCK_Y=4");
    let launches = starting(&calls, "launch");
    assert!(launches.iter().all(|call| call.contains("block=64x1x1") && !call.contains("stream=3")), "{calls:#?}");
    assert!(launches.iter().any(|call| call.contains("stream=2")), "{calls:#?}");

    let calls = with("pooled_loop", "-DFP_GPU_SYNC=1 -DFP_GPU_POOL_BYTES=4096");
    assert_eq!(starting(&calls, "pool"), ["pool keeps=4096"]);
    assert!(calls.windows(2).all(|pair| !pair[0].starts_with("launch") || pair[1].starts_with("wait")));
}

#[test]
fn a_measured_call_can_be_captured_into_a_graph() {
    for (vendor, pools) in [("cuda", "on"), ("hip", "off")] {
        let (sandbox, flags) = (Sandbox::new(), ["--gpu", vendor, "--emulate", "-i", "gpu-events:map", "-o", vendor]);
        sandbox.on("build", graph("running_ahead"), &flags).env("CXXFLAGS", "-O0").succeeds();
        let mut run = sandbox.command(caller(&sandbox, "capture", vendor, "running_ahead", "-Wl,-rpath-link,."));
        run.envs([
            ("FLOWPROBE_REPORT_DIR", "r"),
            ("FLOWPROBE_EMULATE_POOLS", pools),
            ("FLOWPROBE_EMULATE_QUERY", "busy"),
        ]);
        let said = run.succeeds();
        assert_eq!((said.stdout.as_str(), said.stderr.as_str()), ("43\n", ""));
        let summary = summary(&sandbox, "r");
        let kernel = region(&summary, "gpu-events", "add_map");
        assert_eq!([&kernel["count"], &kernel["sampled"]], [2, 1], "the captured call is counted, but not timed");
    }
}

#[test]
fn a_kernel_gets_its_verdict_from_the_roof_of_its_own_device() {
    let sandbox = Sandbox::new();
    let measured = sandbox.flowprobe(["roofline", "--emulate", "-o", "roofs.json"]).succeeds().stdout;
    assert!(measured.contains("GPU (emulator)") && measured.contains("an empty kernel"), "{measured}");
    let mut roofs: serde_json::Value = serde_json::from_str(&sandbox.read("roofs.json")).unwrap();
    assert_eq!(roofs["gpu"]["bandwidth"].as_array().unwrap().len(), 4);

    emulate(&sandbox, "map_1d_axpy", &graph("map_1d_axpy"), &["-i", "gpu-events:map,copy", "--report", "r"]).succeeds();
    let mut limits = |change: serde_json::Value| {
        change.as_object().unwrap().iter().for_each(|(key, value)| roofs["gpu"][key] = value.clone());
        let file = sandbox.write("changed.json", roofs.to_string());
        let report = sandbox.flowprobe(["report", "r", "--format", "json", "--machine"]).arg(file).succeeds();
        let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
        let limits =
            report["regions"].as_array().unwrap().iter().filter_map(|region| region["roofline"]["limit"].as_str());
        limits.collect::<Vec<_>>().join(" ")
    };
    let slow = serde_json::json!([{"bytes": 1, "gb_per_s": 1e-6}]);
    assert_eq!(limits(serde_json::json!({"team_ns": 0, "bandwidth": slow, "peak_gflop_per_s": 1})), "memory-bound");
    assert_eq!(limits(serde_json::json!({"peak_gflop_per_s": 1e-9})), "compute-bound");
    assert_eq!(limits(serde_json::json!({"team_ns": 1e12})), "too-small");
    assert_eq!(limits(serde_json::json!({"host": "CUDA"})), "", "an emulated time says nothing about a real roof");
}
