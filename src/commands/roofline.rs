//! `flowprobe roofline`.

use std::path::PathBuf;

use clap::ValueHint;
use flowprobe::{BuildOptions, Builder, Cache, PendingFile, Result, write_machine};

use super::console;

/// Measure this machine's bandwidth and peak, so that reports can place maps on a roofline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe roofline                                  Later reports from this host use the result
  OMP_NUM_THREADS=16 flowprobe roofline -o node.json  For `flowprobe report --machine node.json` elsewhere")]
pub struct Args {
    /// Also write the result to this file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let copy = args.output.as_deref().map(PendingFile::create).transpose()?;
    let builder = Builder::new(Cache::from_env()?, BuildOptions::default())?;
    let machine = builder.observed_by(|event| console::show(event, false)).measure_machine()?;
    let kept = PendingFile::create(&Cache::from_env()?.machine_file(&machine.host)?)?;
    copy.into_iter().chain([kept]).try_for_each(|file| write_machine(&machine, file))?;
    console::print(machine)
}
