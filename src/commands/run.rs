//! `flowprobe run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use flowprobe::array::{Number, npz};
use flowprobe::report::{TableOptions, table};
use flowprobe::{Arguments, Arrays, Error, Graph, Outcome, PendingFile, Program, Rank, Result, RunOptions};

use super::console;
use super::flags::{BuildFlags, GenerateFlags};

const REPORT_VARIABLE: &str = "FLOWPROBE_REPORT_DIR";
const DEFAULT_REPORT_FOLDER: &str = "flowprobe-reports";

/// Compile a graph, call it, and show what was measured
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe run stencil.sdfg -D N=1000 -D T=20 -i auto --repeat 10
  flowprobe run stencil.sdfg --args in.npz --output out.npz
  flowprobe run stencil_gpu.sdfg --args in.npz --emulate
  CXXFLAGS='-g -fsanitize=address' flowprobe run stencil.sdfg --args in.npz
  mpirun -n 4 flowprobe run halo.sdfg --args 'in.{rank}.npz' --output 'out.{rank}.npz' -i auto --report prof")]
pub struct Args {
    #[command(flatten)]
    generate: GenerateFlags,

    /// Arguments by name, with scalars and symbols as 0-d arrays; {rank} stands for the MPI rank
    #[arg(long, value_name = "IN.npz", value_hint = ValueHint::FilePath)]
    args: Option<PathBuf>,

    /// The value of a symbol or a scalar, which overrides that in --args; repeatable
    #[arg(short = 'D', long = "define", value_name = "NAME=VALUE", value_parser = definition)]
    definitions: Vec<(String, Number)>,

    /// Write every array argument here afterwards; {rank} stands for the MPI rank
    #[arg(short, long, value_name = "OUT.npz", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Call the graph this many times, each on the arrays as the call before left them
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZero<u64>,

    /// Picks the values of the arrays that are not given
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,

    /// Keep the measurements in this folder [default: $FLOWPROBE_REPORT_DIR or flowprobe-reports]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    report: Option<PathBuf>,

    /// Also record every single execution, for `flowprobe report --format trace`
    #[arg(long)]
    timeline: bool,

    #[command(flatten)]
    build: BuildFlags,
}

fn definition(text: &str) -> Result<(String, Number), String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.parse()?))
}

pub fn run(args: &Args) -> Result<()> {
    let rank = Rank::from_env();
    let speaks = rank.index == 0;
    let (graph, generated, mut warnings) = args.generate.request()?.generate()?;
    let arguments = Arguments::bind(&generated.signature, args.given(rank)?, args.seed)?;
    warnings.extend(args.vet_ignored(&arguments, &graph)?);
    let sources = graph.source_files().to_vec();
    drop(graph);
    if !generated.needs.measuring_runtime && (args.timeline || args.report.is_some()) {
        warnings.push("no provider writes a report, so there will be none\n  help: add `-i auto`".to_owned());
    }
    warnings.iter().filter(|_| speaks).for_each(console::warn);
    if speaks && args.args.is_some() && !arguments.seeded().is_empty() {
        console::tell(format!("note: not given, and so seeded: {}", arguments.seeded().join(", ")));
    }

    let output = args.output.as_deref().map(|path| rank.output(path));
    output.iter().try_for_each(|path| PendingFile::create(path).map(drop))?;
    let program = Program::build(&args.build.builder(speaks)?, &generated)?;
    console::end_progress();

    let folder = args.report_folder();
    let earlier = if speaks && generated.needs.measuring_runtime { reports(&folder) } else { BTreeSet::new() };
    let outcome = program.run(arguments, &args.run_options(&folder))?;
    if let Some(path) = output {
        PendingFile::create(&path)?.finish(|file| npz::write(file, &outcome.outputs))?;
    }
    if speaks {
        console::tell(summary(&generated.name, &outcome, args.repeat));
    }
    if speaks && generated.needs.measuring_runtime {
        let mark = format!("-{}-", outcome.pid);
        let own = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().contains(&mark));
        show_table(
            &(&reports(&folder) - &earlier).into_iter().filter(own).collect::<Vec<_>>(),
            &folder,
            rank,
            &sources,
        )?;
    }
    Ok(())
}

impl Args {
    fn given(&self, rank: Rank) -> Result<Arrays> {
        let mut given = self.args.as_deref().map(|path| npz::read(&rank.input(path))).transpose()?.unwrap_or_default();
        given.extend(self.definitions.iter().map(|(name, value)| (name.clone(), (*value).into())));
        Ok(given)
    }

    /// Refuses misspelt names, but not symbols that the code happens not to need.
    fn vet_ignored(&self, arguments: &Arguments, graph: &Graph) -> Result<Vec<String>> {
        let sdfg = graph.checked().sdfg();
        let is_declared = |name: &str| sdfg.symbols.contains_key(name) || sdfg.constants.contains_key(name);
        let mut warnings = Vec::new();
        for (name, value) in arguments.ignored().iter().filter(|(name, _)| !is_declared(name)) {
            let problem = format!("the graph has no argument or symbol `{name}`");
            // A file may hold a size that an earlier form of the graph needed.
            if self.definitions.iter().any(|(defined, _)| defined == name) || !matches!(value, Some(Number::Int(_))) {
                return Err(Error::new(problem).help("`flowprobe check GRAPH` lists the arguments"));
            }
            warnings.push(format!("{problem}, so that is ignored"));
        }
        Ok(warnings)
    }

    fn report_folder(&self) -> PathBuf {
        let from_environment =
            || std::env::var_os(REPORT_VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        self.report.clone().or_else(from_environment).unwrap_or_else(|| DEFAULT_REPORT_FOLDER.into())
    }

    fn run_options(&self, report_folder: &Path) -> RunOptions {
        let mut environment: Vec<(OsString, OsString)> = vec![(REPORT_VARIABLE.into(), report_folder.into())];
        environment.extend(self.timeline.then(|| ("FLOWPROBE_TIMELINE".into(), "1".into())));
        RunOptions { calls: self.repeat, outputs: self.output.is_some(), environment }
    }
}

fn summary(name: &str, outcome: &Outcome, calls: NonZero<u64>) -> String {
    let mean = outcome.total.div_f64(calls.get() as f64);
    match calls.get() {
        1 => format!("{name}: 1 call, {mean:.3?}"),
        _ => format!("{name}: {calls} calls, mean {mean:.3?}, fastest {:.3?}", outcome.fastest),
    }
}

/// The report files in `folder`.
fn reports(folder: &Path) -> BTreeSet<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")).collect()
}

fn show_table(files: &[PathBuf], folder: &Path, rank: Rank, sources: &[(String, PathBuf)]) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let mut report = super::report::load(files, None)?;
    super::report::add_known_roofs(&mut report);
    report.take_sources(sources);
    report.find_sources(&[".".into()], 1);
    if let Err(cause) = report.keep_sources() {
        console::warn(format!("cannot keep the sources in {}: {cause}", folder.display()));
    }
    if !report.regions.is_empty() {
        console::print(format!("{}\n", table(&report, &TableOptions::default()).trim_end()))?;
    }
    let scope = if rank.alone { "the measurements are kept" } else { "this is rank 0; for all ranks" };
    console::tell(format!("{scope}: flowprobe report {}", folder.display()));
    Ok(())
}
