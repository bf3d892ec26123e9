//! Runs a graph in a child process, so that a crash, a sanitizer or MPI never involves the caller's.

mod arguments;
mod entry;
mod inputs;
mod rank;
mod seed;
mod symbols;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::num::NonZero;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

pub use arguments::Arguments;
pub use entry::entry_unit;
use flowprobe_codegen::Generated;
pub use rank::Rank;

use crate::array::Arrays;
use crate::build::{Builder, Product, Sources};
use crate::error::{Error, IoContext, Result};
use crate::output;

/// A graph that has been built into a program.
///
/// ```
/// use flowprobe::{Arguments, Array, Arrays, Builder, Cache, Graph, GraphBuilder, Program, RunOptions, Type};
///
/// let mut graph = GraphBuilder::new("twice");
/// graph.array("a", Type::Int32, "1");
/// graph.state("only", |state| _ = state.tasklet("double", "y = 2 * x").input("x", "a[0]").output("y", "a[0]"));
/// let generated = Graph::new(graph.build()?)?.generate(&Default::default(), &mut [])?;
///
/// let folder = tempfile::tempdir()?;
/// let program = Program::build(&Builder::new(Cache::open(folder.path(), 1 << 30)?, Default::default())?, &generated)?;
/// let arguments = Arguments::bind(&generated.signature, Arrays::from([("a".into(), Array::new(&[1], &[5]))]), 0)?;
/// let outcome = program.run(arguments, &RunOptions { calls: 3.try_into()?, ..RunOptions::default() })?;
/// assert_eq!(outcome.outputs["a"].values(), Some(vec![40]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Program {
    name: String,
    product: Product,
}

/// How to run a [`Program`].
#[derive(Clone, Debug)]
pub struct RunOptions {
    /// How many calls to make between init and exit. Each sees the arrays as the one before left them.
    pub calls: NonZero<u64>,
    /// Whether to bring the arrays back.
    pub outputs: bool,
    /// Variables to add to the program's environment, such as `FLOWPROBE_REPORT_DIR`.
    pub environment: Vec<(OsString, OsString)>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self { calls: NonZero::<u64>::MIN, outputs: true, environment: Vec::new() }
    }
}

/// What a run gave.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Every array argument after the last call, if that was asked for.
    pub outputs: Arrays,
    /// The wall time of all calls together, without init, exit and the transfer of arguments.
    pub total: Duration,
    /// The wall time of the fastest call.
    pub fastest: Duration,
    /// The process that ran the graph, which names its reports after this.
    pub pid: u32,
}

impl Program {
    /// Builds the program, from the same cached objects as the library.
    pub fn build(builder: &Builder, generated: &Generated) -> Result<Self> {
        let product = builder.product(&Sources::from(generated), &entry::units(&generated.signature))?;
        Ok(Self { name: generated.name.clone(), product })
    }

    /// Calls the graph. It shares this process's standard streams.
    pub fn run(&self, arguments: Arguments, options: &RunOptions) -> Result<Outcome> {
        let scratch = output::scratch()?;
        let path = scratch.path().join("arguments");
        File::create(&path)
            .and_then(|file| arguments.write(&mut BufWriter::new(file), options.outputs))
            .doing("write", &path)?;

        let program = self.product.main.path();
        let mut command = Command::new(&program);
        command.arg(scratch.path()).arg(options.calls.to_string()).envs(options.environment.iter().cloned());
        command.envs(self.product.library_path(scratch.path())?);
        let mut child = command.spawn().doing("start", &program)?;
        let status = child.wait().doing("wait for", &program)?;
        let log = fs::read(scratch.path().join("log")).unwrap_or_default();
        let [total, fastest] = self.judge(status, &String::from_utf8_lossy(&log))?;

        let read_back = |path: PathBuf| {
            File::open(&path).and_then(|file| arguments.read_back(&mut BufReader::new(file))).doing("read", &path)
        };
        let outputs = if options.outputs { read_back(scratch.path().join("results"))? } else { Arrays::new() };
        Ok(Outcome { outputs, total, fastest, pid: child.id() })
    }

    /// The times in the program's `log`, or what went wrong.
    fn judge(&self, status: ExitStatus, log: &str) -> Result<[Duration; 2]> {
        let latest = |word: &str| log.lines().rev().find_map(|line| line.strip_prefix(word)?.strip_prefix(' '));
        let (name, finished) = (&self.name, latest("done").is_some());
        let step = if finished { "its clean-up" } else { latest("in").unwrap_or("start-up") };
        if let Some(problem) = latest("no-gpu") {
            let error = Error::new(format!("`{name}` needs a GPU, and there is none to use: {problem}"));
            return Err(error.help("try the graph on the CPU with `--emulate`"));
        }
        if let Some((_, why)) = log.split_once("\nfailed ") {
            return Err(Error::new(format!("`{name}` failed during {step}: {}", why.trim_end())));
        }
        if let Some(signal) = status.signal() {
            return Err(Error::new(format!("`{name}` crashed during {step}, with {status}")).help(advice(signal)));
        }
        let times = latest("times").and_then(|times| times.split_once(' ')).filter(|_| finished && status.success());
        let ended =
            || Error::new(format!("`{name}` ended during {step}, with {status}")).help("see its own output above");
        times
            .map(|(total, fastest)| [total, fastest].map(|ns| Duration::from_nanos(ns.parse().unwrap_or(0))))
            .ok_or_else(ended)
    }
}

fn advice(signal: i32) -> &'static str {
    match signal {
        4 => "the code may have been built for another processor; check `-march` in CXXFLAGS",
        8 => "an integer was divided by zero; check the symbols and the integer arguments",
        9 => "the system may have run out of memory",
        6 | 7 | 11 => {
            "check the symbols and any index arrays; CXXFLAGS='-g -fsanitize=address' shows the line at fault"
        }
        _ => "the signal came from outside the graph",
    }
}
