//! Builds many programs into one executable, and finds out which of them go wrong.

use std::collections::BTreeSet;
use std::fs::File;

use flowprobe::codegen::{Generated, Level};

use super::calls::Case;
use super::toolchain::Toolchain;
use super::unit;
use crate::support::{Finish, Sandbox};

/// The levels at which each program is compiled.
pub const LEVELS: &[Level] = &[Level::O0, Level::O1, Level::O2];

/// What went wrong with a program. The text starts with a word for its kind, and a colon.
pub type Verdict = Option<String>;

/// Runs each call of each case `rounds` times, with each team of the host's.
pub fn check(cases: &[&Case], level: Level, toolchain: &Toolchain, rounds: u32) -> Vec<Verdict> {
    let (mut verdicts, mut programs) = (vec![None; cases.len()], Vec::new());
    for (number, case) in cases.iter().enumerate() {
        let generate = |level| unit::generate(&format!("program_{number}"), &case.program, level);
        let lower = LEVELS.iter().take_while(|&&lower| lower != level).last().and_then(|&lower| generate(lower).ok());
        match generate(level) {
            // The same text has been run at the level before.
            Ok(generated) if lower.is_some_and(|lower| lower.files == generated.files) => {}
            Ok(generated) => programs.push((number, (*case, generated))),
            Err(verdict) if case.program.on_gpu && super::gpu::may_be_refused(case, &verdict) => {}
            Err(verdict) => verdicts[number] = Some(verdict),
        }
    }
    let (numbers, programs): (Vec<_>, Vec<_>) = programs.into_iter().unzip();
    for (number, verdict) in numbers.into_iter().zip(build_and_run(&programs, toolchain, rounds)) {
        verdicts[number] = verdict;
    }
    verdicts
}

fn build_and_run(programs: &[(&Case, Generated)], toolchain: &Toolchain, rounds: u32) -> Vec<Verdict> {
    if programs.is_empty() {
        return Vec::new();
    }
    let sandbox = Sandbox::new();
    sandbox.write("batch.cpp", unit::source(programs));
    let routines = programs.iter().flat_map(|(_, generated)| unit::routines(generated));
    let mut objects: BTreeSet<_> = routines.map(|file| toolchain.object(&file.name, &file.text)).collect();
    objects.insert(toolchain.object("host.cpp", include_str!("host.cpp")));
    objects.extend(toolchain.emulator.clone());
    let compiled = toolchain.command(&sandbox).args(["batch.cpp", "-o", "batch"]).args(objects).finish();
    if compiled.code != Some(0) {
        if programs.len() == 1 {
            let errors: Vec<_> = compiled.stderr.lines().filter(|line| line.contains("error")).take(3).collect();
            return vec![Some(format!("uncompilable: {}", errors.join("\n")))];
        }
        let halves = programs.chunks(programs.len().div_ceil(2));
        let verdicts = Vec::from_iter(halves.flat_map(|half| build_and_run(half, toolchain, rounds)));
        assert!(verdicts.iter().any(Option::is_some), "the programs only compile apart:\n{}", compiled.stderr);
        return verdicts;
    }
    let input = sandbox.write("input", unit::input(programs.iter().map(|(case, _)| *case), rounds));
    let mut host = sandbox.command(sandbox.path("batch"));
    let printed = host.envs(toolchain.environment.clone()).stdin(File::open(input).unwrap()).succeeds().stdout;
    let verdicts: Vec<_> =
        printed.split('\x0c').skip(1).map(|text| (!text.is_empty()).then(|| with_headline(text))).collect();
    assert_eq!(verdicts.len(), programs.len(), "{printed}");
    verdicts
}

/// The host's own line comes last, after whatever a sanitizer or the C library has to say.
fn with_headline(text: &str) -> String {
    let summary = text.lines().find_map(|line| line.strip_prefix("SUMMARY: "));
    match text.trim_end().rsplit_once('\n') {
        Some((before, own)) => format!("{}{own}\n{before}", summary.unwrap_or_default()),
        None => text.trim_end().to_owned(),
    }
}
