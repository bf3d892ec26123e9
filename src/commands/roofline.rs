//! `flowprobe roofline`.

use std::path::PathBuf;

use clap::ValueHint;
use flowprobe::codegen::Vendor;
use flowprobe::{Builder, Cache, PendingFile, Result, write_roofs};

use super::console;
use super::flags::{DeviceFlags, VendorFlag};

/// Measure the bandwidth and peak of this machine and its GPU, so that reports can place maps on a roofline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe roofline                                  Later reports from this host use the result
  OMP_NUM_THREADS=16 flowprobe roofline -o node.json  For `flowprobe report --machine node.json` elsewhere")]
pub struct Args {
    /// Also write the result to this file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Measure this GPU, and fail if that cannot be done [default: the machine's, if it has one]
    #[arg(long, value_enum)]
    gpu: Option<VendorFlag>,

    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let (copy, options) = (args.output.as_deref().map(PendingFile::create).transpose()?, args.device.options());
    let asked = args.gpu.map(Vendor::from).or(options.emulate.then_some(Vendor::Cuda));
    let builder = Builder::new(Cache::from_env()?, options)?.observed_by(|event| console::show(event, false));
    let if_possible = |vendor| {
        builder.measure_gpu(vendor).inspect_err(|why| console::warn(format!("the GPU was not measured: {why}"))).ok()
    };
    let gpu = match asked {
        Some(vendor) => Some(builder.measure_gpu(vendor)?),
        None => builder.installed_gpu().and_then(if_possible),
    };
    let machine = builder.measure_machine()?;
    let kept = PendingFile::create(&Cache::from_env()?.machine_file(&machine.host)?)?;
    copy.into_iter().chain([kept]).try_for_each(|file| write_roofs(&machine, gpu.as_ref(), file))?;
    console::print(format!("{machine}{}", gpu.map(|gpu| format!("\n{}", gpu.as_gpu())).unwrap_or_default()))
}
