//! `flowprobe regions`.

use std::path::PathBuf;

use clap::ValueHint;
use flowprobe::{BuildOptions, Builder, Cache, Error, Result, Sources};

use super::console;
use super::flags::{MeasureFlags, VendorFlag};

/// Build libflowprobe_regions.so, through which a C or Fortran host opens named regions around its graphs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe regions -o regions -i auto
  flowprobe regions -o regions -i tx --gpu hip")]
pub struct Args {
    /// The folder for the library, its C header, its Fortran module and its sources
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: PathBuf,

    #[command(flatten)]
    measure: MeasureFlags,

    /// Whose marker library `tx` uses
    #[arg(long, value_enum, default_value = "cuda")]
    gpu: VendorFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let providers = args.measure.providers(&args.measure.provider_texts()?)?;
    let generated =
        flowprobe::providers::regions(&args.measure.selections, args.gpu.into(), &providers).map_err(Error::new)?;
    generated.warnings.iter().for_each(console::warn);
    let builder = Builder::new(Cache::from_env()?, BuildOptions::default())?;
    let builder = builder.observed_by(|event| console::show(event, false));
    console::print(format!("{}\n", builder.library(&Sources::from(&generated), &args.output)?.display()))
}
