//! Checks a range of seeds on every core, and reports what fails.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use flowprobe::codegen::Level;

use super::batch::{self, LEVELS};
use super::calls::Case;
use super::features::{self, Features};
use super::program::Program;
use super::toolchain::Toolchain;
use super::{build, generate, gpu, shrink};
use crate::support::on_every_core;

/// How many programs share a compilation, at most.
const BATCH: usize = 160;
/// How many failures are shrunk, unless `FLOWPROBE_TEST_SHRINK` says otherwise.
const SHRUNK: usize = 2;
/// A run of this many programs has every feature.
const VARIED: usize = 240;

struct Failure<'t> {
    program: Program,
    verdict: String,
    level: Level,
    toolchain: &'t Toolchain,
}

/// The seeds in `FLOWPROBE_TEST_SEEDS`, or else the usual ones.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("FLOWPROBE_TEST_SEEDS").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").expect("FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Asserts that each seed's program does what the interpreter says. The seeds come in groups, each with a toolchain.
/// Returns how many graphs have each feature.
pub fn check_made_by(make: fn(u64) -> Program, groups: &[(Vec<u64>, Toolchain)]) -> BTreeMap<String, usize> {
    let start = Instant::now();
    let batches: Vec<_> =
        groups.iter().flat_map(|(seeds, toolchain)| seeds.chunks(BATCH).map(move |some| (some, toolchain))).collect();
    let (mut failures, mut counts, mut programs, mut calls) = (Vec::new(), BTreeMap::new(), 0, 0);
    for (surveyed, failed) in on_every_core(&batches, |(seeds, toolchain)| check_batch(make, seeds, toolchain)) {
        for (features, own_calls) in surveyed {
            features.into_iter().for_each(|feature| *counts.entry(feature).or_insert(0) += 1);
            (programs, calls) = (programs + 1, calls + own_calls);
        }
        failures.extend(failed);
    }
    println!(
        "{programs} graphs ran with {calls} sets of sizes in {:.0?}. Graphs by feature: {counts:?}",
        start.elapsed()
    );
    report(&failures);
    assert!(programs > 0 && failures.is_empty(), "{} failures in {programs} graphs", failures.len());
    counts
}

/// The same for the programs that have all the features.
pub fn check(groups: &[(Vec<u64>, Toolchain)]) {
    let on_gpu = groups.iter().any(|(_, toolchain)| toolchain.emulator.is_some());
    let counts = check_made_by(if on_gpu { gpu::program } else { generate::program }, groups);
    let programs: usize = groups.iter().map(|(seeds, _)| seeds.len()).sum();
    let expected = if on_gpu { features::expected_on_gpu() } else { features::expected() };
    let missing: Vec<_> = expected.into_iter().filter(|feature| !counts.contains_key(feature)).collect();
    assert!(programs < VARIED || missing.is_empty(), "no graph has {missing:?}");
}

/// Each program's features and number of calls, and the failures.
fn check_batch<'t>(
    make: fn(u64) -> Program,
    seeds: &[u64],
    toolchain: &'t Toolchain,
) -> (Vec<(Features, usize)>, Vec<Failure<'t>>) {
    let cases: Vec<_> = seeds.iter().map(|seed| Case::new(make(*seed))).collect();
    let mut failures = Vec::new();
    for &level in LEVELS {
        for (case, verdict) in cases.iter().zip(batch::check(&Vec::from_iter(&cases), level, toolchain, 1)) {
            let Some(verdict) = verdict else { continue };
            println!("seed {} ({level:?}): {}", case.program.seed, verdict.lines().next().unwrap_or_default());
            failures.push(Failure { program: case.program.clone(), verdict, level, toolchain });
        }
    }
    (cases.iter().map(|case| (features::of(case), case.calls.len())).collect(), failures)
}

/// Shrinks the first failures, prints them, and saves their graphs.
fn report(failures: &[Failure<'_>]) {
    let most = std::env::var("FLOWPROBE_TEST_SHRINK").map_or(SHRUNK, |count| count.parse().expect("a number"));
    on_every_core(&failures[..failures.len().min(most)], |Failure { program, verdict, level, toolchain }| {
        let (small, verdict) = shrink::shrink(program.clone(), verdict.clone(), *level, toolchain);
        let name = format!("seed_{}", small.seed);
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&name).with_extension("sdfg");
        if let Ok(sdfg) = build::graph(&name, &small).build() {
            std::fs::write(&path, flowprobe::ir::write(&sdfg)).unwrap();
        }
        let flags = toolchain.flags.join(" ");
        println!("\nseed {} ({level:?}; C++ {flags}), shrunk to {}:\n{small}{verdict}", small.seed, path.display());
    });
}
