//! `flowprobe doctor`.

use std::fs;
use std::path::{Path, PathBuf};

use flowprobe::codegen::known_dependencies;
use flowprobe::{BuildOptions, Builder, Cache, Finding, Result};

use super::console;

/// Fails only if nothing can be built at all.
pub fn run() -> Result<()> {
    let cache = Cache::from_env()?;
    let usage = format!("{} ({} of {} MiB)", cache.folder().display(), cache.size() >> 20, cache.limit() >> 20);
    section(
        "flowprobe",
        &[Finding::new("version", Some(env!("CARGO_PKG_VERSION").into()), ""), Finding::new("cache", Some(usage), "")],
    )?;
    section("Counters", &counters(Path::new("/")))?;

    let builder = Builder::new(cache, BuildOptions::default())?;
    section("Compilers", &builder.survey_compilers())?;
    let dependencies = known_dependencies(&flowprobe::providers::builtin());
    let libraries: Vec<_> =
        dependencies.iter().map(|dependency| builder.survey_library(dependency)).collect::<Result<_>>()?;
    section("Libraries", &libraries)?;
    console::print("Only the C++ compiler is required. The rest is needed when a graph or a provider uses it.\n")
}

fn section(title: &str, findings: &[Finding]) -> Result<()> {
    let line = |Finding { name, status }: &Finding| match status {
        Ok(found) => format!("  {name:12} found    {found}\n"),
        Err(advice) => format!("  {name:12} missing  {advice}\n"),
    };
    console::print(format!("{title}\n{}\n", findings.iter().map(line).collect::<String>()))
}

/// What the kernel, whose files are below `root`, offers to this user. No counter is opened.
fn counters(root: &Path) -> Vec<Finding> {
    let entries = |folder| fs::read_dir(root.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_core_unit =
        |unit: &PathBuf| ["events/cpu-cycles", "events/cpu_cycles"].iter().any(|event| unit.join(event).exists());
    let paranoia = fs::read_to_string(root.join("proc/sys/kernel/perf_event_paranoid")).ok();
    let allowed = paranoia.and_then(|level| level.trim().parse::<i32>().ok()).filter(|level| *level <= 2);
    let hardware = entries("sys/bus/event_source/devices").find(is_core_unit).filter(|_| allowed.is_some());
    let zones = entries("sys/class/powercap").filter(|zone| fs::read(zone.join("energy_uj")).is_ok()).count();
    let registers = root.join("dev/cpu/0/msr");
    vec![
        Finding::new(
            "perf events",
            allowed.map(|level| format!("kernel.perf_event_paranoid is {level}")),
            "for `papi`, have an administrator run `sysctl kernel.perf_event_paranoid=2`",
        ),
        Finding::new(
            "CPU counters",
            hardware.map(|unit| unit.display().to_string()),
            "the kernel offers none, as is usual in a virtual machine; `papi` can still count page faults and time",
        ),
        Finding::new(
            "MSR device",
            registers.exists().then(|| registers.display().to_string()),
            "for `likwid`, have an administrator run `modprobe msr`, or use a LIKWID built for perf events",
        ),
        Finding::new(
            "RAPL energy",
            (zones > 0).then(|| format!("{zones} readable zones")),
            "for `energy`, have an administrator make /sys/class/powercap/*/energy_uj readable",
        ),
    ]
}

#[test]
fn counters_are_found_in_the_kernels_files() {
    let root = tempfile::tempdir().unwrap();
    let found = || counters(root.path()).iter().map(|finding| finding.status.is_ok()).collect::<Vec<_>>();
    let create = |name: &str, content: &str| {
        fs::create_dir_all(root.path().join(name).with_file_name("")).unwrap();
        fs::write(root.path().join(name), content).unwrap();
    };
    create("sys/bus/event_source/devices/cpu/events/cpu-cycles", "");
    create("proc/sys/kernel/perf_event_paranoid", "4\n");
    assert_eq!(found(), [false; 4]);
    create("proc/sys/kernel/perf_event_paranoid", "2\n");
    create("sys/class/powercap/intel-rapl:0/energy_uj", "1");
    assert_eq!(found(), [true, true, false, true]);
}
