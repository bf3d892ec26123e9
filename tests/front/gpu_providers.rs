//! The providers on GPU graphs, on the emulator and through the real compilers.

use crate::support::measuring::{added_lines, generate, graph, region, run, selecting, summary, unchanged};
use crate::support::stand_ins::{likwid_stand_in, rocm_with, stand_in};
use crate::support::{Finish, Sandbox, graph_json, vector};

#[test]
fn every_kind_of_site_in_cuda_and_hip() {
    for vendor in ["cuda", "hip"] {
        let (code, warnings) = generate(graph("gpu_sites"), &["--gpu", vendor, "-i", "tx", "-i", "tx:tasklet"]);
        assert_eq!(warnings, "");
        insta::assert_snapshot!(vendor, code);
    }
}

#[test]
fn what_each_provider_adds() {
    for provider in ["gpu-events", "likwid-gpu", "kokkos:map,copy,alloc", "data=next"] {
        let name = provider.split([':', '=']).next().unwrap();
        insta::assert_snapshot!(name, added_lines(&graph("gpu_sites"), &[], &[provider]));
    }
}

#[test]
fn a_mark_inside_a_kernel_gets_a_warning_and_no_probe() {
    let mut json = graph_json(graph("gpu_sites"));
    let mut nodes = json["nodes"][0]["nodes"][0]["nodes"].as_array_mut().unwrap().iter_mut();
    nodes.find(|node| node["type"] == "Tasklet").unwrap()["attributes"]["instrument"] = "Timer".into();
    let sandbox = Sandbox::new();
    let (code, warnings) = generate(sandbox.write("marked.sdfg", json.to_string()), &[]);
    assert!(!code.contains("measure"));
    assert!(
        warnings.matches("warning").count() == 1
            && warnings.contains("GPU code")
            && warnings.contains("tasklet \"add\""),
        "{warnings}"
    );
}

/// Runs the emulated graph and counts its waits for the device.
fn waits(sandbox: &Sandbox, flags: &[&str], variables: &[(&str, &str)]) -> usize {
    sandbox.write("calls", "");
    let mut command = run(sandbox, graph("gpu_sites"), 100, &[&["--emulate"], flags].concat());
    unchanged(sandbox, command.env("FLOWPROBE_EMULATE_LOG", "calls").envs(variables.iter().copied()));
    sandbox.read("calls").lines().filter(|line| line.starts_with("wait")).count()
}

#[test]
fn gpu_events_add_no_wait_even_when_the_pool_is_full() {
    let plain = waits(&Sandbox::new(), &[], &[]);
    for (pool, queries) in [("1024", "busy"), ("3", "run"), ("2", "busy")] {
        let sandbox = Sandbox::new();
        let variables = [("FLOWPROBE_GPU_EVENTS", pool), ("FLOWPROBE_EMULATE_QUERY", queries)];
        assert_eq!(waits(&sandbox, &["-i", "gpu-events:map,copy,state", "--timeline"], &variables), plain);
        let summary = summary(&sandbox, "r");
        for name in ["work", "add_map", "copy_next"] {
            let region = region(&summary, "gpu-events", name);
            assert_eq!((region["count"].as_u64(), region["clock"].as_str()), (Some(3), Some("emulated")));
            assert!(pool != "1024" || region["sampled"] == 3, "{region}");
        }
        let is_estimate = summary["regions"].as_array().unwrap().iter().any(|region| region["estimate"] == true);
        assert_eq!(is_estimate, pool == "2", "{pool} pairs");
    }
}

#[test]
fn hip_ranges_counters_and_kokkos_calls_surround_the_launch() {
    let sandbox = Sandbox::new();
    let flags =
        [&["--gpu", "hip", "--emulate"], &selecting(&["tx", "likwid-gpu:map", "kokkos", "memory"])[..]].concat();
    let mut command = run(&sandbox, graph("gpu_sites"), 100, &flags);
    command
        .env("ROCM_PATH", rocm_with(&sandbox, "rocprofiler-sdk-roctx", "rocprofiler-sdk-roctx"))
        .env("ROCTX_LOG", "log");
    command.env("KOKKOS_TOOLS_LIBS", stand_in(&sandbox, "fixtures/stand-ins/kokkos.c", "kokkos.so", &[]));
    let printed = unchanged(&sandbox, command.env("CXXFLAGS", likwid_stand_in(&sandbox))).stdout;
    assert_eq!(sandbox.read("log").matches("push scope_add_map").count(), 3);
    for line in ["kernel scope_add_map on 3\n", "copy HIP staged from Host field 800\n"] {
        assert_eq!(printed.matches(line).count(), 3, "{printed}");
    }
    let summary = summary(&sandbox, "r");
    assert_eq!(region(&summary, "likwid-gpu", "add_map")["counters"]["FIRST"], 600.0);
    let device = &summary["memory"][0]["spaces"][0];
    assert_eq!((device["space"].as_str(), device["peak_bytes"].as_u64()), (Some("device"), Some(1600)));
}

#[test]
fn device_memory_is_captured_and_replayed() {
    let sandbox = Sandbox::new();
    unchanged(&sandbox, &mut run(&sandbox, graph("gpu_sites"), 4, &["--emulate", "-i", "save=next"]));
    let inputs = [("field", vector(&[7.0; 4])), ("total", vector(&[1.0]))];
    let mut replay =
        sandbox.run_command(graph("gpu_sites"), inputs, &["--emulate", "-i", "restore=next", "--report", "r"]);
    unchanged(&sandbox, replay.env("CXXFLAGS", "-O0"));
}

#[test]
#[ignore = "needs nvcc, hipcc, PAPI and LIKWID"]
fn every_provider_builds_with_the_real_compilers() {
    let all =
        ["tx", "timer", "gpu-events", "papi", "likwid", "likwid-gpu", "memory", "energy", "data", "kokkos", "tool"];
    for (vendor, arch) in [("cuda", "sm_90"), ("hip", "gfx90a")] {
        let sandbox = Sandbox::new();
        let mut build = sandbox.on("build", graph("gpu_sites"), &["--gpu", vendor, "--arch", arch, "-o", "out"]);
        let said =
            build.args(selecting(&all)).env("ROCM_PATH", rocm_with(&sandbox, "roctracer", "roctx64")).succeeds().stderr;
        assert!(sandbox.path("out/libgpu_sites.so").exists() && !said.contains("markers are off"), "{said}");
    }
}
