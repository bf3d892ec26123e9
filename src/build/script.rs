//! Writes `build.sh`, which builds an output folder without flowprobe. Its text is the same on every machine.

use askama::Template;
use flowprobe_codegen::{Candidate, Dependency, IfMissing, Role, Vendor};

use super::sources::{EMULATOR_HEADERS, RuntimeLibrary, Sources};
use super::tool::quote;
use super::{BuildOptions, SHARED, arch, flags, gpu};
use crate::error::Result;

/// The template passes whatever comes from a graph or a user through `quote`.
#[derive(Template)]
#[template(path = "build.sh", escape = "none")]
struct Script<'a> {
    sources: &'a Sources,
    /// The vendor, unless the GPU is emulated.
    gpu: Option<Vendor>,
    arch: Option<String>,
    uses_mpi: bool,
    dependencies: Vec<&'a Dependency>,
    runtime: Vec<RuntimeLibrary>,
    link_flags: Vec<String>,
}

/// The script that builds `sources`.
pub(crate) fn text(sources: &Sources, options: &BuildOptions) -> Result<String> {
    let (emulate, needs) = (options.emulate, &sources.needs);
    let (gpu, runtime) = (sources.gpu.filter(|_| !emulate), sources.runtime_libraries(emulate));
    let arch = |vendor| arch::flags(vendor, options.arch.as_deref().unwrap_or(gpu::default_arch(vendor)));
    let beside = runtime.iter().flat_map(|library| flags::owned(&[library.soname(), "-Wl,-rpath,$ORIGIN"]));
    let is_usable = |dependency: &&Dependency| !(emulate && super::find::is_gpu_blas(dependency));
    let script = Script {
        sources,
        gpu,
        arch: gpu.map(arch).transpose()?.map(|flags| flags.join(" ")),
        uses_mpi: needs.dependencies.iter().any(|dependency| dependency.name == "MPI"),
        dependencies: needs.dependencies.iter().filter(is_usable).collect(),
        link_flags: needs.link_flags.iter().cloned().chain(beside).collect(),
        runtime,
    };
    Ok(script.to_string())
}

fn quoted(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

fn search_arguments(Candidate { header, function, libraries, define }: &Candidate) -> String {
    let libraries: Vec<_> = libraries.iter().map(|name| format!("-l{name}")).collect();
    let define = define.as_ref().map(|name| format!("-D{name}"));
    quoted(&[header.clone(), function.clone(), define, Some(libraries.join(" "))].map(Option::unwrap_or_default))
}

fn missing(dependency: &Dependency) -> String {
    format!("{} was not found; {}", dependency.name, dependency.install)
}

/// One of the graph's flags as shell words.
fn for_nvcc(flag: &str) -> String {
    let own = quote(&gpu::nvcc_flag(flag));
    match flag {
        flags::STRICT => format!("{own} -fmad=false"),
        _ if gpu::is_cxx20(flag) => {
            format!("$(${{CUDA_HOME:+$CUDA_HOME/bin/}}nvcc --help | grep -q c++20 && echo {own})")
        }
        _ => own.to_string(),
    }
}
