//! The `flowprobe` command. It exits with 0 on success, 1 on any reported failure, and 2 on wrong usage.

mod commands;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use commands::{build, check, completions, diff, doctor, instrument, providers, regions, report, roofline, run};

/// Generation makes millions of small allocations on a thread of its own, where the C library's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  flowprobe run stencil.sdfg -D N=1000 -D T=20 -i auto    Compile, run and show where the time went
  flowprobe build stencil.sdfg -o out -i tx                Make out/libstencil.so with NVTX ranges
  flowprobe codegen stencil.sdfg -o src --gpu hip          Write sources to build elsewhere
  flowprobe doctor                                         See which compilers and libraries are here

`build` and `run` execute the code in a graph; the other commands never do.";

/// Compiles DaCe dataflow graphs (SDFGs) to instrumented C++, CUDA and HIP, and shows where their time goes.
#[derive(Parser)]
#[command(name = "flowprobe", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Args),
    Codegen(build::CodegenArgs),
    Build(build::BuildArgs),
    Run(run::Args),
    Instrument(instrument::Args),
    Report(report::Args),
    Diff(diff::Args),
    Roofline(roofline::Args),
    Regions(regions::Args),
    /// Print the CMake functions that build graphs and regions into targets
    Cmake,
    /// List the ways of measuring, and the kinds of site that each suits
    Providers,
    /// List the DaCe library nodes that need no expansion
    LibraryNodes,
    /// Say which compilers, libraries and counters were found, and how to get the rest
    Doctor,
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> flowprobe::Result<()> {
        match self {
            Self::Check(args) => check::run(&args),
            Self::Codegen(args) => build::codegen(&args),
            Self::Build(args) => build::build(&args),
            Self::Run(args) => run::run(&args),
            Self::Instrument(args) => instrument::run(&args),
            Self::Report(args) => report::run(&args),
            Self::Diff(args) => diff::run(&args),
            Self::Roofline(args) => roofline::run(&args),
            Self::Regions(args) => regions::run(&args),
            Self::Cmake => commands::console::print(include_str!("../templates/flowprobe.cmake")),
            Self::Providers => providers::run(),
            Self::LibraryNodes => commands::console::print(flowprobe::codegen::NATIVE_LIBRARY_NODES),
            Self::Doctor => doctor::run(),
            Self::Completions(args) => completions::run::<Cli>(&args),
        }
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let worker = std::thread::Builder::new().stack_size(flowprobe::STACK_BYTES).spawn(|| command.run());
    let finished = worker.map_err(|cause| flowprobe::Error::new(format!("cannot start a thread: {cause}")));
    match finished.and_then(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            commands::console::tell(error);
            ExitCode::FAILURE
        }
    }
}

#[test]
fn the_command_line_is_consistent_and_every_command_has_an_example() {
    let cli = <Cli as clap::CommandFactory>::command();
    cli.clone().debug_assert();
    for command in cli.get_subcommands().filter(|command| command.get_arguments().next().is_some()) {
        let help = command.clone().render_long_help().to_string();
        assert!(help.contains(&format!("flowprobe {}", command.get_name())), "{} has no example", command.get_name());
    }
}
