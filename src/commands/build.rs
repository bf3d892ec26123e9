//! `flowprobe codegen` and `flowprobe build`.

use std::path::PathBuf;

use clap::ValueHint;
use clap::builder::PossibleValuesParser;
use flowprobe::codegen::{Generated, fortran_module_with_controls};
use flowprobe::{Error, Memo, Result, Sources};

use super::console;
use super::flags::{BuildFlags, DeviceFlags, GenerateFlags};

/// Write a graph's sources, its C header, the runtime that they need, and a build.sh
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe codegen stencil.sdfg -o src && sh src/build.sh
  flowprobe codegen stencil.sdfg -o src --gpu hip --arch gfx90a -i tx
  flowprobe codegen stencil.sdfg -O0 --dump lower")]
pub struct CodegenArgs {
    #[command(flatten)]
    generate: GenerateFlags,

    /// The folder to write to
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath, required_unless_present = "dump")]
    output: Option<PathBuf>,

    /// Print the loop IR as it is after this pass
    #[arg(long, value_name = "PASS", value_parser = PossibleValuesParser::new(flowprobe::codegen::passes()))]
    dump: Option<String>,

    #[command(flatten)]
    bindings: BindingFlags,

    #[command(flatten)]
    device: DeviceFlags,
}

/// Write the same as `codegen`, and compile it to libNAME.so
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe build stencil.sdfg -o out -i auto
  flowprobe build stencil_gpu.sdfg -o out --gpu cuda --arch sm_90 -i tx
  CXX=clang++ CXXFLAGS=-g flowprobe build solver.sdfg -o out --blas openblas")]
pub struct BuildArgs {
    #[command(flatten)]
    generate: GenerateFlags,

    /// The folder to write to
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: PathBuf,

    #[command(flatten)]
    bindings: BindingFlags,

    #[command(flatten)]
    build: BuildFlags,
}

/// The ways to call a library besides its C header.
#[derive(clap::Args, Hash)]
struct BindingFlags {
    /// Also write NAME.f90, a Fortran module with `bind(c)` interfaces
    #[arg(long)]
    fortran: bool,

    /// Also export functions that take the arguments as an array of pointers, for bindings
    #[arg(long)]
    entry: bool,
}

impl BindingFlags {
    fn sources(&self, mut generated: Generated) -> Result<Sources> {
        if self.fortran {
            generated.files.push(fortran_module_with_controls(&generated).map_err(Error::new)?);
        }
        generated.files.extend(self.entry.then(|| flowprobe::entry_unit(&generated.signature)));
        Ok(Sources::from(&generated))
    }
}

pub fn codegen(args: &CodegenArgs) -> Result<()> {
    if let Some(pass) = &args.dump {
        console::print(args.generate.request()?.dump(pass)?)?;
    }
    let Some(output) = &args.output else { return Ok(()) };
    let (graph, generated, warnings) = args.generate.request()?.generate()?;
    // Taking a large graph apart takes a while, and the process is about to end.
    std::mem::forget(graph);
    warnings.iter().for_each(console::warn);
    args.bindings.sources(generated)?.write(output, &args.device.options())
}

pub fn build(args: &BuildArgs) -> Result<()> {
    let request = args.generate.request()?;
    let builder = args.build.builder(true)?;
    let memo = builder.memoised((request, &args.bindings), |(request, bindings)| {
        let (graph, generated, warnings) = request.generate()?;
        Ok((Memo { sources: bindings.sources(generated)?, warnings }, graph.nested_files().to_vec()))
    })?;
    memo.warnings.iter().for_each(console::warn);
    let library = builder.library(&memo.sources, &args.output)?;
    console::print(format!("{}\n", library.display()))
}
