//! The order of the passes at each level.

use flowprobe_ir::{Checked, Diagnostic, Result, refuse};

use crate::api::{Level, Options, Tuning, Vendor};
use crate::loops::{Detail, Program, text, verify};
use crate::opt::{
    arena, balance, columns, copies, divide, forward, fuse, lanes, merge, narrow, open, options, order, overlap,
    parallel, private, registers, restrict, scalars, scratch, small, strict, sums, tile, totals, vectors, versions,
};
use crate::target::{gpu, host};

#[derive(Clone, Copy)]
enum Step {
    /// The same at every level.
    Always(fn(&mut Program)),
    /// From `-O1` on.
    Optional(fn(&mut Program)),
    /// Only at `-O2`.
    Full(fn(&mut Program)),
    /// One way at `-O1`, and another at `-O2`.
    Graded(fn(&mut Program), fn(&mut Program)),
    /// What has to be done in any case: plainly at `-O0`, and else well.
    Either(fn(&mut Program), fn(&mut Program)),
    /// It depends on the vendor, and may refuse the graph.
    Device(fn(&mut Program, Vendor) -> Result<()>),
}

/// What follows `lower`. Work is counted before `blocks`.
const PASSES: [(&str, Step); 34] = [
    ("arguments", Step::Optional(overlap::declare)),
    ("versions", Step::Full(versions::split)),
    ("forward", Step::Graded(forward::in_maps, forward::everywhere)),
    ("open", Step::Full(open::run)),
    ("fuse", Step::Full(fuse::run)),
    ("options", Step::Full(options::run)),
    ("totals", Step::Full(totals::run)),
    ("scalars", Step::Optional(scalars::run)),
    ("scratch", Step::Full(scratch::run)),
    ("parallel", Step::Full(parallel::run)),
    ("merge", Step::Full(merge::run)),
    ("columns", Step::Full(columns::run)),
    ("close", Step::Full(open::close)),
    ("join", Step::Full(versions::join)),
    ("blocks", Step::Full(columns::blocks::run)),
    ("copies", Step::Either(copies::plainly, copies::tuned)),
    ("registers", Step::Optional(registers::run)),
    ("small", Step::Optional(small::run)),
    ("divide", Step::Either(divide::as_promised, divide::by_proof)),
    ("balance", Step::Optional(balance::run)),
    ("order", Step::Optional(order::run)),
    ("handles", Step::Device(gpu::handles::provide)),
    ("gpu", Step::Device(gpu::run)),
    ("host", Step::Always(host::maps::run)),
    ("split", Step::Always(host::split::run)),
    ("restrict", Step::Optional(restrict::run)),
    ("lanes", Step::Optional(lanes::run)),
    ("tile", Step::Optional(tile::run)),
    ("sums", Step::Optional(sums::run)),
    ("private", Step::Optional(private::run)),
    ("vectors", Step::Optional(vectors::run)),
    ("arena", Step::Graded(arena::run, arena::with_spares)),
    ("overlap", Step::Optional(overlap::test)),
    ("narrow", Step::Optional(narrow::run)),
];

/// The names of the passes, in their order. One that a level leaves out changes nothing.
///
/// ```
/// assert_eq!(flowprobe_codegen::passes().next(), Some("lower"));
/// ```
pub fn passes() -> impl Iterator<Item = &'static str> {
    std::iter::once("lower").chain(PASSES.map(|(name, _)| name))
}

pub(crate) struct Outcome {
    pub program: Program,
    /// Whether anything asks to measure it.
    pub is_measured: bool,
    pub warning: Option<Diagnostic>,
}

/// The loop IR after the pass `last`, or after all.
pub(crate) fn run(graph: &Checked, options: &Options, tuning: Tuning, last: Option<&str>) -> Result<Outcome> {
    let Some(count) = last.map_or(Some(PASSES.len()), |last| passes().position(|name| name == last)) else {
        refuse!("there is no pass {:?}", last.unwrap_or_default(); help: "the passes are {}", Vec::from_iter(passes()).join(", "));
    };
    let mut program = crate::lower::lower(graph, options)?;
    check(&program, "lower")?;
    let is_marked = |site: &crate::loops::Site| {
        !site.meta.marks.is_empty() || matches!(site.detail, Detail::State { symbols: Some(_), .. })
    };
    let is_measured = !options.selections.is_empty() || program.sites.iter().any(is_marked);
    if tuning.strict_fp {
        strict::begin(&mut program);
    }
    if is_measured && tuning.level != Level::O2 && last.is_none() && program.device.is_none() {
        let (lowered, mut full) = (program.sites.iter().count(), program.clone());
        for (name, _) in PASSES.iter().take_while(|(name, _)| *name != "copies") {
            run_pass(name, &mut full, Level::O2, options.vendor)?;
        }
        crate::observe::outlook::compare(&mut program, &full, lowered);
    }
    let mut warning = None;
    for (name, _) in &PASSES[..count] {
        if is_measured && *name == "blocks" {
            crate::work::count(&mut program);
        }
        run_pass(name, &mut program, tuning.level, options.vendor)?;
        if tuning.strict_fp && *name == "divide" {
            warning = strict::uncovered(&mut program);
        }
        if is_measured && *name == "order" {
            crate::observe::loops(&mut program);
        }
    }
    if is_measured {
        crate::observe::memory(&mut program);
    }
    Ok(Outcome { program, is_measured, warning })
}

pub(crate) fn run_pass(name: &str, program: &mut Program, level: Level, vendor: Vendor) -> Result<()> {
    match (PASSES.iter().find(|(known, _)| *known == name).map(|(_, step)| *step), level) {
        (None, _)
        | (Some(Step::Optional(_) | Step::Graded(..)), Level::O0)
        | (Some(Step::Full(_)), Level::O0 | Level::O1) => {
            return Ok(());
        }
        (Some(Step::Either(run, _)), Level::O0) | (Some(Step::Graded(run, _)), Level::O1) => run(program),
        (
            Some(
                Step::Always(run) | Step::Optional(run) | Step::Full(run) | Step::Either(_, run) | Step::Graded(_, run),
            ),
            _,
        ) => run(program),
        (Some(Step::Device(run)), _) => run(program, vendor)?,
    }
    check(program, name)
}

/// Runs the verifier, in builds with debug assertions such as those of the tests.
fn check(program: &Program, pass: &str) -> Result<()> {
    match cfg!(debug_assertions).then(|| verify::problems(program)).unwrap_or_default().first() {
        Some(problem) => Err(Diagnostic::new(format!("internal error: after the pass `{pass}`, {problem}"))),
        None => Ok(()),
    }
}

pub(crate) fn dump(graph: &Checked, options: &Options, tuning: Tuning, pass: &str) -> Result<String> {
    Ok(text::program(&run(graph, options, tuning, Some(pass))?.program))
}
