//! The flags that several commands share.

use std::fs;
use std::hash::Hash;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::{ValueEnum, ValueHint};
use flowprobe::codegen::{Generated, Level, Manifest, Options, Provider, Selection, Tuning, Vendor};
use flowprobe::ir::Dialect;
use flowprobe::providers::TextProvider;
use flowprobe::{Blas, BuildOptions, Builder, Cache, Error, Graph, GraphFile, Result};

use super::console;

#[derive(Clone, Copy, Hash, ValueEnum)]
enum DialectFlag {
    /// DaCe 1.0 and earlier: a nested graph's array is a window onto the outer one
    #[value(alias = "1")]
    V1,
    /// DaCe 2.0: a nested graph's array is the whole outer one
    #[value(alias = "2")]
    V2,
}

#[derive(Clone, Copy, Hash, ValueEnum)]
pub enum VendorFlag {
    /// CUDA kernels and NVTX ranges
    Cuda,
    /// HIP kernels and rocTX ranges
    Hip,
}

impl From<VendorFlag> for Vendor {
    fn from(flag: VendorFlag) -> Self {
        if matches!(flag, VendorFlag::Hip) { Vendor::Hip } else { Vendor::Cuda }
    }
}

/// Which graph to read.
#[derive(clap::Args, Hash)]
pub struct GraphFlags {
    /// An .sdfg or .sdfgz file, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub graph: PathBuf,

    /// Which DaCe wrote the graph, where its content does not tell
    #[arg(long, value_enum)]
    dialect: Option<DialectFlag>,
}

impl GraphFlags {
    pub fn dialect(&self) -> Option<Dialect> {
        self.dialect.map(|dialect| if matches!(dialect, DialectFlag::V1) { Dialect::V1 } else { Dialect::V2 })
    }
}

/// What to measure.
#[derive(clap::Args, Hash)]
pub struct MeasureFlags {
    /// Measure with PROVIDER[:KIND,...][=GLOB], such as `auto` or `tx:map,copy=*stencil*`; repeatable
    ///
    /// This adds to the marks in the graph. `flowprobe providers` lists the providers. The kinds are sdfg, region,
    /// state, map, node, copy, alloc, init, tasklet and access.
    #[arg(short = 'i', long = "instrument", value_name = "SPEC")]
    pub selections: Vec<String>,

    /// Add the provider that this TOML file describes, to be selected by its name; repeatable
    #[arg(long = "provider", value_name = "FILE", value_hint = ValueHint::FilePath)]
    provider_files: Vec<PathBuf>,
}

impl MeasureFlags {
    pub fn provider_texts(&self) -> Result<Vec<String>> {
        self.provider_files.iter().map(|path| read_text(path)).collect()
    }

    /// The built-in providers and those in `texts`. A mistake in a selection is found here, before the graph is parsed.
    pub fn providers(&self, texts: &[String]) -> Result<Vec<Box<dyn Provider>>> {
        let mut providers = flowprobe::providers::builtin();
        for (path, text) in self.provider_files.iter().zip(texts) {
            let provider =
                TextProvider::parse(text).map_err(|cause| Error::new(format!("{}: {cause}", path.display())))?;
            if providers.iter().any(|known| known.name().eq_ignore_ascii_case(provider.name())) {
                return Err(Error::new(format!(
                    "{}: there is a provider `{}` already",
                    path.display(),
                    provider.name()
                )));
            }
            providers.push(Box::new(provider));
        }
        self.selections.iter().try_for_each(|text| Selection::parse(text, &providers).map(drop)).map_err(Error::new)?;
        Ok(providers)
    }
}

#[derive(Clone, Copy, Hash, clap::ValueEnum)]
enum LevelFlag {
    /// Not at all, as a reference for the others
    #[value(name = "0")]
    Plain,
    /// Every state and outermost map stays a site of its own
    #[value(name = "1")]
    Sites,
    /// Maps may be fused, temporaries removed, and loops run in parallel
    #[value(name = "2")]
    Full,
}

impl From<LevelFlag> for Level {
    fn from(flag: LevelFlag) -> Self {
        match flag {
            LevelFlag::Plain => Level::O0,
            LevelFlag::Sites => Level::O1,
            LevelFlag::Full => Level::O2,
        }
    }
}

/// Everything that decides the generated text.
#[derive(clap::Args, Hash)]
pub struct GenerateFlags {
    #[command(flatten)]
    pub input: GraphFlags,

    #[command(flatten)]
    measure: MeasureFlags,

    /// The GPU interface and marker library; a CPU graph still needs no GPU
    #[arg(long, value_enum, default_value = "cuda")]
    gpu: VendorFlag,

    /// How much flowprobe itself optimises; the C++ compiler's level stays
    #[arg(short = 'O', value_enum, value_name = "LEVEL", default_value = "1")]
    level: LevelFlag,

    /// Give the same bits at any level, with any number of threads and with any provider
    #[arg(long)]
    strict_fp: bool,

    /// A JSON file with the exact argument list, extra includes, flags and set-up code
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    manifest: Option<PathBuf>,
}

impl GenerateFlags {
    fn tuning(&self) -> Tuning {
        let mut tuning = Tuning::from(Level::from(self.level));
        tuning.strict_fp = self.strict_fp;
        tuning
    }

    /// The flags together with the content of the files that they name.
    pub fn request(&self) -> Result<Request<'_>> {
        let manifest = self.manifest.as_deref().map(read_text).transpose()?;
        Ok(Request {
            flags: self,
            manifest,
            providers: self.measure.provider_texts()?,
            file: GraphFile::read(&self.input.graph)?,
        })
    }
}

/// All the input of code generation. Equal hashes mean equal output.
#[derive(Hash)]
pub struct Request<'f> {
    flags: &'f GenerateFlags,
    manifest: Option<String>,
    providers: Vec<String>,
    file: GraphFile,
}

impl Request<'_> {
    /// The graph, its sources, and the warnings about it.
    pub fn generate(self) -> Result<(Graph, Generated, Vec<String>)> {
        let mut providers = self.flags.measure.providers(&self.providers)?;
        let (tuning, origin) = (self.flags.tuning(), self.file.path().display().to_string());
        let (graph, options) = self.open()?;
        let generated = graph.generate_with(tuning, &options, &mut providers)?;
        let warnings = generated.warnings.iter().map(|warning| format!("{origin}: {warning}")).collect();
        Ok((graph, generated, warnings))
    }

    /// The loop IR after `pass`.
    pub fn dump(self, pass: &str) -> Result<String> {
        let tuning = self.flags.tuning();
        let (graph, options) = self.open()?;
        graph.dump_with(tuning, &options, pass)
    }

    fn open(self) -> Result<(Graph, Options)> {
        let Self { flags, manifest, file, .. } = self;
        let parse = |(path, text): (&PathBuf, String)| {
            serde_json::from_str(&text)
                .map_err(|cause| Error::new(format!("{} is no manifest: {cause}", path.display())))
        };
        let manifest: Manifest = flags.manifest.as_ref().zip(manifest).map(parse).transpose()?.unwrap_or_default();
        let graph = file.into_graph(flags.input.dialect().or(manifest.dialect))?;
        Ok((graph, Options { vendor: flags.gpu.into(), selections: flags.measure.selections.clone(), manifest }))
    }
}

fn read_text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).map_err(|cause| Error::new(format!("cannot read {}: {cause}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// What GPU code is built for.
#[derive(clap::Args)]
pub struct DeviceFlags {
    /// GPU architectures, such as sm_90, 80,90 or gfx90a,gfx942 [default: this machine's]
    #[arg(long)]
    arch: Option<String>,

    /// Build GPU code for the CPU, with strict checks and without a GPU toolkit
    #[arg(long)]
    emulate: bool,
}

impl DeviceFlags {
    pub fn options(&self) -> BuildOptions {
        BuildOptions { arch: self.arch.clone(), emulate: self.emulate, ..BuildOptions::default() }
    }
}

/// How to compile.
#[derive(clap::Args)]
pub struct BuildFlags {
    #[command(flatten)]
    device: DeviceFlags,

    /// The BLAS for matrix products: auto, none, openblas, mkl, or library names with commas
    #[arg(long, value_name = "NAME", default_value = "auto")]
    blas: Blas,

    /// How many compilers may run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<usize>>,

    /// Show each command, and the compiler's warnings
    #[arg(short, long)]
    verbose: bool,
}

impl BuildFlags {
    /// A builder that reports to the terminal. Of many ranks only the one that `speaks` gives warnings.
    pub fn builder(&self, speaks: bool) -> Result<Builder> {
        let verbose = self.verbose;
        let options = BuildOptions { blas: self.blas.clone(), jobs: self.jobs, ..self.device.options() };
        let builder = Builder::new(Cache::from_env()?, options)?;
        Ok(if speaks || verbose { builder.observed_by(move |event| console::show(event, verbose)) } else { builder })
    }
}
