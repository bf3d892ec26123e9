//! Turns generated sources into a library or a program, with whatever compilers and libraries are installed.

mod arch;
mod cache;
mod compile;
mod compiler;
mod find;
mod flags;
mod gpu;
mod host;
mod kernels;
mod key;
mod memo;
mod remarks;
mod script;
mod sources;
mod survey;
mod tool;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};

pub use cache::Cache;
use compile::{Folder, Includes, Linked, Unit};
pub use find::{Blas, Flags};
use flags::owned;
use flowprobe_codegen::{File, Role, Vendor};
use gpu::GpuCompiler;
use host::Host;
pub use memo::Memo;
use sources::RuntimeLibrary;
pub use sources::Sources;
pub use survey::Finding;

use crate::error::{IoContext, Result};

const HOW_TO_GET_OPENMP: &str = "install it (Debian: `apt install libomp-dev`), or set CXX=g++";

/// What makes a library, whose calls of its own exports never end up in another graph's.
const SHARED: &[&str] = &["-shared", "-Wl,-Bsymbolic-functions"];

/// The choices that affect how sources are built, but not their text.
#[derive(Clone, Debug, Default)]
pub struct BuildOptions {
    /// GPU architectures such as `sm_90` or `gfx90a`, separated by commas or semicolons. The default is this machine's.
    pub arch: Option<String>,
    /// Whether GPU sources are built for the CPU.
    pub emulate: bool,
    /// Which BLAS to use.
    pub blas: Blas,
    /// How many compilers may run at once. The default is one for each core.
    pub jobs: Option<NonZero<usize>>,
}

/// Something that happened during a build.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The build goes on, but something is lost.
    Warning(&'a str),
    /// A unit was not in the cache.
    Compiling {
        /// The file's name.
        unit: &'a str,
        /// How many have been started, with this one.
        started: usize,
        /// How many have to be compiled.
        total: usize,
    },
    /// A command is about to run.
    Command(&'a str),
    /// A compiler succeeded, and printed this.
    CompilerOutput(&'a str),
}

/// Builds sources with this machine's compilers, as `CXX`, `CXXFLAGS` and the like say.
///
/// ```
/// use flowprobe::{BuildOptions, Builder, Cache, Sources};
///
/// # let mut graph = flowprobe::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let generated = flowprobe::Graph::new(graph.build()?)?.generate(&Default::default(), &mut [])?;
/// let folder = tempfile::tempdir()?;
/// let builder = Builder::new(Cache::open(folder.path(), 1 << 30)?, BuildOptions::default())?;
/// let library = builder.library(&Sources::from(&generated), &folder.path().join("out"))?;
/// assert!(library.ends_with("out/libfill.so") && library.is_file());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Builder {
    cache: Cache,
    host: Host,
    options: BuildOptions,
    observer: Box<dyn Fn(Event<'_>) + Send + Sync>,
}

/// A library or a program in the cache, with the runtime libraries that must lie beside it.
pub(crate) struct Product {
    pub main: Linked,
    pub runtime: Vec<Linked>,
}

impl Product {
    /// The variable that lets the program find flowprobe's runtime libraries, which are linked into `folder`.
    pub fn library_path(&self, folder: &Path) -> Result<Option<(&'static str, OsString)>> {
        const VARIABLE: &str = "LD_LIBRARY_PATH";
        for library in &self.runtime {
            std::os::unix::fs::symlink(library.path(), folder.join(&library.name)).doing("write in", folder)?;
        }
        let mut path = OsString::from(folder);
        if let Some(others) = tool::setting(VARIABLE) {
            path.extend([OsString::from(":"), others]);
        }
        Ok((!self.runtime.is_empty()).then_some((VARIABLE, path)))
    }
}

impl Builder {
    /// Finds the C++ compiler.
    pub fn new(cache: Cache, options: BuildOptions) -> Result<Self> {
        Ok(Self { host: Host::find(&cache)?, cache, options, observer: Box::new(|_| {}) })
    }

    /// Has `observer` told of warnings and progress, from any thread.
    #[must_use]
    pub fn observed_by(self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    fn notify(&self, event: Event<'_>) {
        (self.observer)(event);
    }

    /// Builds `libNAME.so`, and returns its path. `folder` is touched only after that has succeeded, and then also
    /// gets everything that [`Sources::write`] writes.
    pub fn library(&self, sources: &Sources, folder: &Path) -> Result<PathBuf> {
        let Product { main, runtime } = self.product(sources, &[])?;
        let built: Vec<_> =
            runtime.iter().chain([&main]).map(|file| Ok((file.name.clone(), file.read()?))).collect::<Result<_>>()?;
        sources.write_with(folder, &self.options, &built)?;
        Ok(folder.join(sources.library_name()))
    }

    /// Builds `sources` into a library or, given the `main` units, into a program. Both share their objects.
    pub(crate) fn product(&self, sources: &Sources, main: &[File]) -> Result<Product> {
        let gpu = self.gpu_compiler(sources)?;
        let found = self.resolve(&sources.needs)?;
        let libraries = sources.runtime_libraries(self.options.emulate);

        let is_unit = |name: &str| sources.units().chain(main).any(|unit| unit.name == name);
        let own = Folder::new(sources.tree(self.options.emulate), is_unit);
        let apart: Vec<_> =
            sources.units().map(|file| sources.independent_tree(file).map(|tree| Folder::new(tree, is_unit))).collect();
        let main_folders: Vec<_> = main.iter().map(|file| Folder::new(sources.tree_with(file), is_unit)).collect();
        let library_folders: Vec<_> = libraries.iter().map(|library| Folder::new(library.tree(), |_| false)).collect();

        let graph_unit = |(file, apart): (_, _)| {
            self.graph_unit(Option::unwrap_or(apart, &own), file, gpu.as_ref(), &found, sources.needs.measuring_runtime)
        };
        let mut units: Vec<_> =
            sources.units().zip(apart.iter().map(Option::as_ref)).map(graph_unit).collect::<Result<_>>()?;
        let main_flags = [&owned(&["-std=c++17", "-fPIC"])[..], &found.compile].concat();
        units.extend(
            main.iter().zip(&main_folders).map(|(file, folder)| self.host_unit(folder, &file.name, &main_flags)),
        );
        let own_count = units.len();
        for (library, folder) in libraries.iter().zip(&library_folders) {
            units
                .extend(library.units().iter().map(|name| self.host_unit(folder, name, &owned(RuntimeLibrary::FLAGS))));
        }

        let mut own_objects = self.compile(&units)?;
        let library_objects = own_objects.split_off(own_count);
        for (name, text) in
            [("loops.cpp", remarks::unit(&own_objects)), ("kernels.cpp", kernels::unit(&sources.name, &own_objects))]
        {
            let Some(file) = text.map(|text| File { name: name.to_owned(), role: Role::Source, text }) else {
                continue;
            };
            let folder = Folder::new(sources.tree_with(&file), |own| own == name);
            own_objects.extend(self.compile(&[self.host_unit(&folder, name, &owned(flags::LIBRARY))])?);
        }

        let mut rest = &library_objects[..];
        let mut runtime = Vec::new();
        for library in libraries {
            let objects = rest.split_off(..library.units().len()).unwrap_or_default();
            let soname = format!("-Wl,-soname,{}", library.soname());
            let flags = self.with_user_link_flags([owned(RuntimeLibrary::LINK_FLAGS), vec![soname]].concat());
            runtime.push(self.link(library.soname(), &self.host.tool, objects, &[], &flags)?);
        }

        let (linker, mut flags) =
            gpu.as_ref().map_or_else(|| Ok((&self.host.tool, self.openmp_flags())), |gpu| gpu.linker(self))?;
        flags.splice(..0, found.link);
        flags.extend(owned(if main.is_empty() { SHARED } else { &[] }));
        flags.extend((!runtime.is_empty()).then(|| "-Wl,-rpath,$ORIGIN".to_owned()));
        let shared: Vec<_> = runtime.iter().collect();
        let name = if main.is_empty() { sources.library_name() } else { sources.name.clone() };
        Ok(Product {
            main: self.link(&name, linker, &own_objects, &shared, &self.with_user_link_flags(flags))?,
            runtime,
        })
    }

    fn gpu_compiler(&self, sources: &Sources) -> Result<Option<GpuCompiler>> {
        let Some(vendor) = sources.gpu.filter(|_| !self.options.emulate) else {
            if !self.host.facts.has_openmp && sources.units().any(|unit| unit.text.contains("#pragma omp")) {
                self.notify(Event::Warning(&format!(
                    "the compiler has no OpenMP, so maps run on one thread\n  help: {HOW_TO_GET_OPENMP}"
                )));
            }
            return Ok(None);
        };
        let compiler = GpuCompiler::find(vendor)?.on(&self.host);
        compiler.check_version(&self.cache)?;
        if self.options.arch.is_none() && gpu::device_arch(vendor).is_none() {
            let arch = gpu::default_arch(vendor);
            self.notify(Event::Warning(&format!(
                "no GPU was found, so the code is built for {arch}\n  help: choose with `--arch`"
            )));
        }
        Ok(Some(compiler))
    }

    fn graph_unit<'a>(
        &'a self,
        folder: &'a Folder<'a>,
        file: &File,
        gpu: Option<&'a GpuCompiler>,
        found: &Flags,
        measures: bool,
    ) -> Result<Unit<'a>> {
        let mut flags = [owned(flags::LIBRARY), owned(flags::OPTIMISE), owned(&[flags::NATIVE])].concat();
        let is_hip = gpu.is_some_and(|gpu| gpu.vendor == Vendor::Hip) && file.role == Role::GpuSource;
        // hipcc would apply it to the kernels too.
        flags.extend(
            flags::deferring_to(&self.host.user_flags)
                .filter(|flag| !is_hip || *flag != flags::UNFUSED)
                .map(String::from),
        );
        flags.extend(found.compile.iter().cloned());
        if let Some(gpu) = gpu.filter(|_| file.role == Role::GpuSource) {
            let mut flags = gpu.compile_flags(self, &[flags, self.host.user_flags.clone()].concat())?;
            flags.extend(owned(if measures { kernels::flags(gpu.vendor) } else { &[] }));
            return Ok(Unit { folder, name: file.name.clone(), tool: &gpu.tool, flags, finds: Includes::Relative });
        }
        flags.extend(self.host.is_gcc_on_x86().then(|| flags::NO_GATHERS.to_owned()));
        let remarks = owned(remarks::flags(&flags, self.host.is_clang));
        let unit = self.host_unit(folder, &file.name, &[flags, remarks, self.openmp_flags()].concat());
        Ok(if self.options.emulate && file.role == Role::GpuSource {
            Unit { finds: Includes::Emulated, ..unit }
        } else {
            unit
        })
    }

    fn host_unit<'a>(&'a self, folder: &'a Folder<'a>, name: &str, flags: &[String]) -> Unit<'a> {
        let flags = [flags, &owned(&["-pipe"]), &self.host.user_flags, &owned(&["-x", "c++"])].concat();
        Unit { folder, name: name.to_owned(), tool: &self.host.tool, flags, finds: Includes::Host }
    }

    fn openmp_flags(&self) -> Vec<String> {
        owned(&[if self.host.facts.has_openmp { "-fopenmp" } else { "-fopenmp-simd" }])
    }

    fn with_user_link_flags(&self, flags: Vec<String>) -> Vec<String> {
        [flags, self.host.user_flags.clone(), self.host.user_link_flags.clone()].concat()
    }
}
