//! Looks for the outside libraries that generated code can use.
//!
//! Files are sought first, which starts no process. Only a candidate whose files are there is tried with the
//! linker, and only a yes is cached.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use flowprobe_codegen::{Candidate, Dependency, IfMissing, Needs, Vendor};

use super::host::flag_values;
use super::tool::{Tool, setting};
use super::{Builder, Event, flags, gpu};
use crate::error::{Error, Result};

/// The variables that change what an MPI's wrapper prints.
const MPI_VARIABLES: &[&str] =
    &["OMPI_CPPFLAGS", "OMPI_CFLAGS", "OMPI_LDFLAGS", "OMPI_LIBS", "OPAL_PREFIX", "MPICC_PROFILE", "I_MPI_ROOT"];

/// Which BLAS does a CPU graph's matrix products.
///
/// ```
/// use flowprobe::Blas;
///
/// assert_eq!("none".parse(), Ok(Blas::None));
/// assert_eq!("MKL".parse(), Ok(Blas::Libraries(vec!["mkl_rt".into()])));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Blas {
    /// An installed one where that is faster, and flowprobe's own kernels otherwise.
    #[default]
    Auto,
    /// Only flowprobe's own kernels, so that nothing is linked.
    None,
    /// Always these libraries, by their names for `-l`.
    Libraries(Vec<String>),
}

impl FromStr for Blas {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "" => return Err("give `auto`, `none` or a library's name".to_owned()),
            "auto" => Self::Auto,
            "none" => Self::None,
            "mkl" => Self::Libraries(vec!["mkl_rt".to_owned()]),
            known @ ("openblas" | "blis" | "flexiblas") => Self::Libraries(vec![known.to_owned()]),
            _ => Self::Libraries(text.split(',').map(str::to_owned).collect()),
        })
    }
}

/// The flags that using some libraries takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// For each unit.
    pub compile: Vec<String>,
    /// For the link.
    pub link: Vec<String>,
}

pub(crate) fn is_gpu_blas(dependency: &Dependency) -> bool {
    dependency.candidates.iter().any(|candidate| candidate.define.as_deref() == Some(flags::GPU_BLAS_MACRO))
}

/// The folders in which to look.
struct Places {
    /// Where the compiler looks by itself.
    known_includes: Vec<PathBuf>,
    /// Where it must be told to.
    other_includes: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
}

impl Builder {
    /// The flags for everything in `needs`. Fails if a required library is missing, and warns of an optional one.
    pub(crate) fn resolve(&self, needs: &Needs) -> Result<Flags> {
        let mut all = Flags { compile: needs.compile_flags.clone(), link: needs.link_flags.clone() };
        let mut errors = Vec::new();
        for dependency in needs.dependencies.iter().filter_map(|dependency| self.as_chosen(dependency)) {
            let missing = format!("{} was not found", dependency.name);
            match (self.find_with(&dependency, needs)?, &dependency.if_missing) {
                (Some(flags), _) => {
                    all.compile.extend(flags.compile);
                    all.link.extend(flags.link);
                }
                (None, IfMissing::Fallback) => {}
                (None, IfMissing::Warn(lost)) => {
                    self.notify(Event::Warning(&format!("{missing}: {lost}\n  help: {}", dependency.install)));
                }
                (None, IfMissing::Fail) => {
                    errors.push(Error::new(format!("{missing}, and this build needs it")).help(&dependency.install));
                }
            }
        }
        all.compile.extend(matches!(self.options.blas, Blas::Libraries(_)).then(|| "-DFP_BLAS_ALWAYS".to_owned()));
        Error::unless_empty(errors).map(|()| all)
    }

    /// The flags for the first form of `dependency` that is installed.
    pub fn find(&self, dependency: &Dependency) -> Result<Option<Flags>> {
        self.find_with(dependency, &Needs::default())
    }

    /// `dependency` as the options change it, unless they rule it out.
    fn as_chosen(&self, dependency: &Dependency) -> Option<Dependency> {
        let mut dependency = dependency.clone();
        match (dependency.name.as_str(), &self.options.blas) {
            ("BLAS" | "LAPACK", Blas::None) => return None,
            (name @ ("BLAS" | "LAPACK"), Blas::Libraries(libraries)) => {
                let chosen = Candidate { libraries: libraries.clone(), ..dependency.candidates.first()?.clone() };
                if name == "BLAS" {
                    dependency.name = format!("the BLAS `{}`", libraries.join(","));
                    dependency.install = "add its folder to LIBRARY_PATH, or choose another with `--blas`".to_owned();
                    dependency.if_missing = IfMissing::Fail;
                }
                dependency.candidates = vec![chosen];
            }
            _ if self.options.emulate && is_gpu_blas(&dependency) => return None,
            _ => {}
        }
        Some(dependency)
    }

    fn find_with(&self, dependency: &Dependency, needs: &Needs) -> Result<Option<Flags>> {
        if dependency.name == "MPI"
            && let Some(mut flags) = self.ask_mpi_wrapper()?
        {
            flags.compile.extend(dependency.candidates.first().and_then(define));
            return Ok(Some(flags));
        }
        let places = self.places(needs);
        for candidate in &dependency.candidates {
            let Some(flags) = places.locate(candidate) else { continue };
            let Some(function) = &candidate.function else { return Ok(Some(flags)) };
            let source = format!("extern \"C\" char {function}();\nint main() {{ return {function}(); }}\n");
            let all = [&flags.link[..], &self.host.user_flags, &self.host.user_link_flags].concat();
            if self.links(&self.host.tool, &source, &all)? {
                return Ok(Some(flags));
            }
        }
        Ok(None)
    }

    fn places(&self, needs: &Needs) -> Places {
        let mkl = setting("MKLROOT").map(PathBuf::from);
        let toolkits = [Vendor::Cuda, Vendor::Hip].into_iter().flat_map(gpu::roots);
        let roots: Vec<_> = toolkits.flat_map(gpu::with_targets).chain(mkl).collect();
        let below_roots =
            |names: &'static [&str]| roots.iter().flat_map(move |root| names.iter().map(|name| root.join(name)));
        let given = |flags, option| flag_values(flags, option).map(PathBuf::from);
        let libraries = given(&needs.link_flags, "-L").chain(self.host.library_dirs());
        Places {
            known_includes: given(&needs.compile_flags, "-I")
                .chain(self.host.facts.include_dirs.iter().cloned())
                .collect(),
            other_includes: below_roots(&["include"]).collect(),
            libraries: libraries.chain(below_roots(&["lib64", "lib", "lib/intel64"])).collect(),
        }
    }

    /// Every MPI has a compiler wrapper that prints its flags.
    fn ask_mpi_wrapper(&self) -> Result<Option<Flags>> {
        let Some(wrapper) = Tool::find(setting("MPICC").unwrap_or_else(|| "mpicc".into())) else { return Ok(None) };
        let ask = || {
            let words = wrapper.ask(&["-show"]).and_then(|line| shlex::split(&line)).unwrap_or_default();
            let Flags { compile, link } = mpi_flags(&words);
            let folders = flag_values(&compile, "-I").map(PathBuf::from).chain(self.host.facts.include_dirs.clone());
            // Debian installs the wrapper without the headers.
            let header = folders.map(|folder| folder.join("mpi.h")).find(|header| header.exists());
            let read = |header| flag_values(&link, "-L").map(PathBuf::from).chain([header]).collect();
            Ok(header.filter(|_| !words.is_empty()).map(|header| (words, read(header))))
        };
        let settings: Vec<_> = MPI_VARIABLES.iter().map(|name| setting(name)).collect();
        let key = ("mpi flags", wrapper.identity, self.host.tool.identity, settings);
        Ok(self.cache.remember_found(key, ask)?.map(|words: Vec<String>| mpi_flags(&words)))
    }
}

/// The flags in the command that an MPI's wrapper would run.
fn mpi_flags(words: &[String]) -> Flags {
    let starting = |options: &[&str]| {
        words.iter().filter(|word| options.iter().any(|option| word.starts_with(option))).cloned().collect()
    };
    Flags { compile: starting(&["-I", "-D", "-pthread"]), link: starting(&["-L", "-l", "-Wl,", "-pthread"]) }
}

fn define(candidate: &Candidate) -> Option<String> {
    candidate.define.as_ref().map(|name| format!("-D{name}"))
}

impl Places {
    /// The flags for `candidate`, if all its files are there.
    fn locate(&self, candidate: &Candidate) -> Option<Flags> {
        let mut flags = Flags { compile: define(candidate).into_iter().collect(), link: Vec::new() };
        if let Some(header) = &candidate.header {
            let has_it = |folder: &&PathBuf| folder.join(header).is_file();
            if !self.known_includes.iter().any(|folder| has_it(&folder)) {
                flags.compile.push(format!("-I{}", self.other_includes.iter().find(has_it)?.display()));
            }
        }
        for name in &candidate.libraries {
            flags.link.extend(self.link_flags(name)?);
        }
        Some(flags)
    }

    fn link_flags(&self, name: &str) -> Option<Vec<String>> {
        let named = |file: String| self.libraries.iter().map(|folder| folder.join(&file)).find(|path| path.is_file());
        let path = if name.contains('/') {
            Some(PathBuf::from(name)).filter(|path| path.is_file())
        } else {
            named(format!("lib{name}.so"))
        };
        let path = path.or_else(|| self.versioned(name)).or_else(|| named(format!("lib{name}.a")))?;
        let folder = std::path::absolute(&path).ok()?.parent()?.canonicalize().ok()?;
        let mut flags = vec![format!("-L{}", folder.display()), format!("-l:{}", path.file_name()?.display())];
        let is_system = |root| folder.ancestors().take(2).any(|above| above == Path::new(root));
        if !["/usr/lib", "/usr/lib64", "/lib", "/lib64"].into_iter().any(is_system) {
            flags.push(format!("-Wl,-rpath,{}", folder.display()));
        }
        Some(flags)
    }

    /// Python wheels and run-time packages ship `libNAME.so.N` without `libNAME.so`.
    fn versioned(&self, name: &str) -> Option<PathBuf> {
        let folders = self.libraries.iter().filter(|folder| folder.is_dir());
        folders
            .flat_map(|folder| (0..20).rev().map(move |version| folder.join(format!("lib{name}.so.{version}"))))
            .find(|path| path.is_file())
    }
}
