//! Writes `build.sh`, which builds an output folder without flowprobe. Its text is the same on every machine.

use flowprobe_codegen::{Candidate, Dependency, IfMissing, Role, Vendor};

use super::sources::{EMULATOR_HEADERS, RuntimeLibrary, Sources};
use super::tool::quote;
use super::{BuildOptions, flags, gpu};

/// Defines `found HEADER FUNCTION DEFINE LIBRARIES`, which adds a library to the flags if it is installed.
const FOUND: &str = r#"found() {
  {
    [ -z "$1" ] || printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1"
    [ -z "$2" ] || printf 'extern "C" char %s();\nchar (*volatile used)() = %s;\n' "$2" "$2"
    echo 'int main() {}'
  } | $CXX $includes $CXXFLAGS -x c++ - -o "$objects/found" $LDFLAGS $libraries $4 2>/dev/null || return
  includes="$includes $3" libraries="$libraries $4"
}
for root in $CUDA_HOME $ROCM_PATH; do
  includes="$includes -idirafter $root/include" libraries="$libraries -L$root/lib64 -L$root/lib -Wl,-rpath,$root/lib"
done"#;

const HIPCC: &str = "${HIPCC:-hipcc} $arch";

/// The script that builds `sources`.
pub(crate) fn text(sources: &Sources, options: &BuildOptions) -> String {
    let emulate = options.emulate;
    let gpu = sources.gpu.filter(|_| !emulate);
    let uses_mpi = sources.needs.dependencies.iter().any(|dependency| dependency.name == "MPI");
    let mut lines = vec![
        "#!/bin/sh".to_owned(),
        format!(
            "# Builds {} from the sources in this folder. It reads CXX, CXXFLAGS and LDFLAGS.",
            sources.library_name()
        ),
        r#"set -e; cd "$(dirname "$0")""#.to_owned(),
        r#"objects=$(mktemp -d); trap 'rm -rf "$objects"' EXIT"#.to_owned(),
        format!("CXX=${{CXX:-{}}}", if uses_mpi { "mpicxx" } else { "c++" }),
        format!("flags='{} {} {}'", flags::LIBRARY.join(" "), flags::OPTIMISE.join(" "), flags::NATIVE),
        r#"openmp=; if echo '#include <omp.h>' | $CXX -E -x c++ - >/dev/null 2>&1; then openmp=-fopenmp; fi"#
            .to_owned(),
        format!(
            "includes='{}' libraries=",
            if gpu == sources.gpu { String::new() } else { format!("-I{EMULATOR_HEADERS}") }
        ),
    ];
    if let Some(vendor) = gpu {
        let arch = options.arch.as_deref().unwrap_or(gpu::default_arch(vendor));
        lines.push(format!("arch={}", quote(&gpu::arch_flags(vendor, arch).join(" "))));
    }
    let dependencies =
        sources.needs.dependencies.iter().filter(|dependency| !(emulate && super::find::is_gpu_blas(dependency)));
    let searches: Vec<_> = dependencies.map(search).collect();
    if !searches.is_empty() {
        lines.extend([String::new(), FOUND.to_owned()]);
        lines.extend(searches);
    }
    lines.push(String::new());
    lines.extend(sources.runtime_libraries(emulate).into_iter().map(runtime_library));
    lines.extend(sources.units().map(|unit| {
        let (compiler, language) = compiler(gpu.filter(|_| unit.role == Role::GpuSource));
        let name = quote(&unit.name);
        format!(r#"{compiler} {} -c -x {language} {name} -o "$objects"/{name}.o"#, quoted(&sources.needs.compile_flags))
    }));
    lines.push(link(sources, gpu, emulate));
    lines.join("\n") + "\n"
}

fn quoted(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

fn search(dependency: &Dependency) -> String {
    let attempt = |Candidate { header, function, libraries, define }: &Candidate| {
        let libraries: Vec<_> = libraries.iter().map(|name| format!("-l{name}")).collect();
        let arguments = [
            header.clone(),
            function.clone(),
            define.as_ref().map(|name| format!("-D{name}")),
            Some(libraries.join(" ")),
        ];
        format!("found {} ||\n  ", quoted(&arguments.map(Option::unwrap_or_default)))
    };
    let missing = format!("{} was not found; {}", dependency.name, dependency.install);
    let otherwise = match &dependency.if_missing {
        IfMissing::Fallback => "true".to_owned(),
        IfMissing::Warn(lost) => format!("echo {} >&2", quote(&format!("warning: {lost}: {missing}"))),
        IfMissing::Fail => format!("{{ echo {} >&2; exit 1; }}", quote(&format!("error: {missing}"))),
    };
    dependency.candidates.iter().map(attempt).collect::<String>() + &otherwise
}

fn runtime_library(library: RuntimeLibrary) -> String {
    let (name, units) = (library.soname(), library.units().join(" "));
    let (flags, link_flags) = (RuntimeLibrary::FLAGS.join(" "), RuntimeLibrary::LINK_FLAGS.join(" "));
    format!("[ -e {name} ] || $CXX {flags} -iquote . $CXXFLAGS {units} \\\n  -o {name} -Wl,-soname,{name} {link_flags}")
}

/// The start of the command that compiles a unit, and the name of its language.
fn compiler(gpu: Option<Vendor>) -> (String, &'static str) {
    match gpu {
        None => ("$CXX $flags $openmp -iquote . $includes $CXXFLAGS".to_owned(), "c++"),
        Some(Vendor::Cuda) => (
            format!(
                "${{CUDA_HOME:+$CUDA_HOME/bin/}}nvcc {} $arch $NVCCFLAGS \\\n  \
                 -Xcompiler \"$flags $openmp -iquote . $includes $CXXFLAGS\"",
                flags::NVCC.join(" ")
            ),
            "cu",
        ),
        Some(Vendor::Hip) => (format!("{HIPCC} $flags -iquote . $includes $CXXFLAGS $HIPFLAGS"), "hip"),
    }
}

fn link(sources: &Sources, gpu: Option<Vendor>, emulate: bool) -> String {
    let mut flags = sources.needs.link_flags.clone();
    for library in sources.runtime_libraries(emulate) {
        flags.extend([library.soname().to_owned(), "-Wl,-rpath,$ORIGIN".to_owned()]);
    }
    let (linker, libraries) = match gpu {
        None => ("$CXX $openmp".to_owned(), String::new()),
        Some(Vendor::Hip) => (HIPCC.to_owned(), "${openmp:+-lgomp}".to_owned()),
        Some(Vendor::Cuda) => (
            "cuda=${CUDA_HOME:-$(dirname \"$(command -v nvcc)\")/..}\n$CXX $openmp".to_owned(),
            format!(r#"-L"$cuda/lib64" -L"$cuda/lib" {}"#, flags::CUDA_LIBRARIES.join(" ")),
        ),
    };
    let name = quote(&sources.library_name());
    format!(r#"{linker} -shared "$objects"/*.o -o {name} {} $libraries {libraries} $CXXFLAGS $LDFLAGS"#, quoted(&flags))
}
