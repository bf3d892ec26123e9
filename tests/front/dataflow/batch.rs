//! Builds many programs into one executable, and finds out which of them go wrong.

use std::collections::BTreeSet;
use std::fs::File;

use flowprobe::codegen::{Generated, Options};

use super::calls::Case;
use super::toolchain::Toolchain;
use super::unit;
use crate::support::{Finish, Sandbox};

/// The settings of flowprobe's own with which each program is compiled.
pub const LEVELS: &[Level] = &[("default", Options::default)];

pub type Level = (&'static str, fn() -> Options);

/// What went wrong with a program. The text starts with a word for its kind, and a colon.
pub type Verdict = Option<String>;

/// Runs each call of each case `rounds` times, with each team of the host's.
pub fn check(cases: &[&Case], (_, options): Level, toolchain: &Toolchain, rounds: u32) -> Vec<Verdict> {
    let (mut verdicts, mut programs) = (Vec::new(), Vec::new());
    for (number, case) in cases.iter().enumerate() {
        let generated = unit::generate(&format!("program_{number}"), &case.program, &options());
        verdicts.push(generated.map(|generated| programs.push((*case, generated))).err());
    }
    let ran = build_and_run(&programs, toolchain, rounds);
    verdicts.iter_mut().filter(|verdict| verdict.is_none()).zip(ran).for_each(|(verdict, ran)| *verdict = ran);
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
    let compiled = toolchain.command(&sandbox).args(["batch.cpp", "-o", "batch"]).args(objects).finish();
    if compiled.code != Some(0) {
        if programs.len() == 1 {
            let errors: Vec<_> = compiled.stderr.lines().filter(|line| line.contains("error")).take(3).collect();
            return vec![Some(format!("uncompilable: {}", errors.join("\n")))];
        }
        let halves = programs.chunks(programs.len().div_ceil(2));
        return halves.flat_map(|half| build_and_run(half, toolchain, rounds)).collect();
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
