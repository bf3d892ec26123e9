//! The GPU compilers: where they are, and how they want their flags.

use std::fs;
use std::path::{Path, PathBuf};

use flowprobe_codegen::Vendor;

use super::flags::{self, owned};
use super::host::{Facts, Host};
use super::key::Key;
use super::tool::{Tool, setting, words};
use super::{Builder, Cache, arch};
use crate::error::{Error, Result};

const OLDEST_CUDA: [u32; 2] = [11, 8];

/// The folders in which the vendor's toolkit may be installed, likeliest first.
pub(crate) fn roots(vendor: Vendor) -> Vec<PathBuf> {
    let (variables, compiler, usual) = match vendor {
        Vendor::Cuda => (["CUDA_HOME", "CUDA_PATH"], "nvcc", "/usr/local/cuda"),
        Vendor::Hip => (["ROCM_PATH", "HIP_PATH"], "hipcc", "/opt/rocm"),
    };
    let on_path =
        Tool::find(compiler).and_then(|tool| Some(tool.path.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let named = variables.into_iter().filter_map(setting).filter_map(|root| std::path::absolute(root).ok());
    named.chain(on_path).chain([usual.into()]).filter(|root| root.is_dir()).collect()
}

/// A toolkit's folder, and the one for this processor below it. conda's CUDA has its headers only there.
pub(crate) fn with_targets(root: PathBuf) -> [PathBuf; 2] {
    let target = root.join(if cfg!(target_arch = "aarch64") { "targets/sbsa-linux" } else { "targets/x86_64-linux" });
    [root, target]
}

pub(crate) fn how_to_install(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Cuda => "install the CUDA toolkit, and put `nvcc` on the PATH or set CUDA_HOME",
        Vendor::Hip => "install ROCm (Debian: `apt install hipcc`), and put `hipcc` on the PATH or set ROCM_PATH",
    }
}

/// nvcc or hipcc.
#[derive(Clone, Debug)]
pub(crate) struct GpuCompiler {
    pub vendor: Vendor,
    pub tool: Tool,
}

impl GpuCompiler {
    pub fn find(vendor: Vendor) -> Result<Self> {
        let (name, toolkit) = if vendor == Vendor::Cuda { ("nvcc", "CUDA toolkit") } else { ("hipcc", "ROCm toolkit") };
        let chosen = setting(&name.to_uppercase()).map(PathBuf::from);
        let places = chosen.map_or_else(
            || roots(vendor).iter().map(|root| root.join("bin").join(name)).chain([name.into()]).collect(),
            |path| vec![path],
        );
        let tool = places.iter().find_map(Tool::find).ok_or_else(|| {
            Error::new(format!("this graph runs on a GPU, but the {toolkit} was not found: there is no `{name}`"))
                .help(format!("{}; or try the graph on the CPU with `--emulate`", how_to_install(vendor)))
        })?;
        Ok(Self { vendor, tool })
    }

    /// Makes the cache tell this compiler with one host compiler and device from the same with another.
    pub fn on(mut self, host: &Host) -> Self {
        self.tool.identity = Key::of((self.tool.identity, host.tool.identity, nvidia_models()));
        self
    }

    /// The flags for a unit, given those that the host compiler would get besides OpenMP's.
    pub fn compile_flags(&self, builder: &Builder, host_flags: &[String]) -> Result<Vec<String>> {
        let mut all = self.arch_flags(builder)?;
        if self.vendor == Vendor::Hip {
            all.extend(self.has_openmp(builder)?.then(|| "-fopenmp".to_owned()));
            return Ok([all, host_flags.to_vec(), words("HIPFLAGS")?, owned(&["-x", "hip"])].concat());
        }
        all.extend(owned(flags::NVCC));
        if setting("CXX").is_some() && setting("NVCC_CCBIN").is_none() && builder.host.tool.arguments.is_empty() {
            all.push(format!("-ccbin={}", builder.host.tool.path.display()));
        }
        let openmp = builder.host.facts.has_openmp.then(|| "-fopenmp".to_owned());
        let has_cxx20 = self.release(&builder.cache)?.is_none_or(|release| release >= flags::CXX20_CUDA);
        let given = openmp.iter().chain(host_flags).filter(|flag| has_cxx20 || !is_cxx20(flag));
        all.extend(given.map(|flag| nvcc_flag(flag)));
        // nvcc warns of a standard that is given twice.
        let last = all.iter().rfind(|flag| flag.starts_with("-std=")).cloned();
        all.retain(|flag| !flag.starts_with("-std="));
        all.extend(
            last.into_iter().chain(host_flags.iter().any(|flag| flag == flags::STRICT).then(|| "-fmad=false".into())),
        );
        Ok([all, words("NVCCFLAGS")?, owned(&["-x", "cu"])].concat())
    }

    /// The program that links its objects, and the flags that this takes.
    pub fn linker<'a>(&'a self, builder: &'a Builder) -> Result<(&'a Tool, Vec<String>)> {
        let host = &builder.host;
        if self.vendor == Vendor::Hip {
            let gnu_openmp = (host.facts.has_openmp && !host.is_clang).then_some("-lgomp");
            let openmp = if self.has_openmp(builder)? { Some("-fopenmp") } else { gnu_openmp };
            return Ok((&self.tool, self.arch_flags(builder)?.into_iter().chain(openmp.map(str::to_owned)).collect()));
        }
        let real = self.tool.path.canonicalize().unwrap_or_else(|_| self.tool.path.clone());
        let roots = real.ancestors().nth(2).map(Path::to_owned).into_iter().chain(roots(self.vendor));
        // The HPC SDK keeps the toolkit beside its compilers.
        let folders = roots.flat_map(|root| ["lib64", "lib", "../cuda/lib64"].map(|name| root.join(name)));
        let folder = folders.into_iter().find(|folder| folder.join("libcudart_static.a").exists());
        let mut all: Vec<_> = folder.map(|folder| format!("-L{}", folder.display())).into_iter().collect();
        all.extend(owned(flags::CUDA_LIBRARIES));
        all.extend(host.facts.has_openmp.then(|| "-fopenmp".to_owned()));
        Ok((&host.tool, all))
    }

    /// hipcc brings OpenMP only in some packagings.
    fn has_openmp(&self, builder: &Builder) -> Result<bool> {
        // A failed link is not remembered, so the usual reason for one is ruled out first.
        if Facts::of(&self.tool, &[], &builder.cache).is_ok_and(|(facts, _)| !facts.has_openmp) {
            return Ok(false);
        }
        let source = "#include <omp.h>\nint main() { return omp_get_max_threads(); }\n";
        builder.links(&self.tool, source, &[self.arch_flags(builder)?, owned(&["-fopenmp"])].concat())
    }

    fn arch_flags(&self, builder: &Builder) -> Result<Vec<String>> {
        let arch = builder.options.arch.clone().or_else(|| device_arch(self.vendor));
        arch::flags(self.vendor, arch.as_deref().unwrap_or(default_arch(self.vendor)))
    }

    /// That of CUDA, if it is known.
    fn release(&self, cache: &Cache) -> Result<Option<[u32; 2]>> {
        let release = || {
            let text = self.tool.ask(&["--version"]).filter(|_| self.vendor == Vendor::Cuda)?;
            let (major, rest) = text.split_once("release ")?.1.split_once('.')?;
            Some([major.parse::<u32>().ok()?, rest.split(',').next()?.parse().ok()?])
        };
        Ok(cache.remember(("nvcc's release", self.tool.identity), || Ok((release(), Vec::new())))?.0)
    }

    /// Fails if the toolkit is known to be too old.
    pub fn check_version(&self, cache: &Cache) -> Result<()> {
        let Some([major, minor]) = self.release(cache)?.filter(|release| *release < OLDEST_CUDA) else { return Ok(()) };
        let (path, [least_major, least_minor]) = (self.tool.path.display(), OLDEST_CUDA);
        Err(Error::new(format!("{path} is CUDA {major}.{minor}, but {least_major}.{least_minor} or later is needed"))
            .help("load a newer toolkit, or set CUDA_HOME to one"))
    }
}

pub(crate) fn is_cxx20(flag: &str) -> bool {
    flag == flags::CXX20 || flag == "-std=c++20"
}

/// How nvcc is given a flag of the host compiler's.
pub(crate) fn nvcc_flag(flag: &str) -> String {
    let flag = if is_cxx20(flag) { "-std=c++20" } else { flag };
    let is_shared = flag.len() > 2 && ["-I", "-std="].iter().any(|option| flag.starts_with(option));
    if is_shared { flag.to_owned() } else { format!("-Xcompiler={}", for_nvcc(flag)) }
}

/// nvcc splits what it hands to the host compiler at commas, and passes it through a shell.
fn for_nvcc(flag: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_=+./:".contains(c);
    let escape = |c: char| match c {
        ',' => r"\,".to_owned(),
        '"' => r#"\\\""#.to_owned(),
        c if plain(c) => c.to_string(),
        c => format!(r"\\{c}"),
    };
    flag.chars().map(escape).collect()
}

/// What code is built for when there is neither `--arch` nor a GPU.
pub(crate) fn default_arch(vendor: Vendor) -> &'static str {
    if vendor == Vendor::Cuda { flags::DEFAULT_CUDA_ARCH } else { flags::DEFAULT_HIP_ARCH }
}

/// The architecture of this machine's GPU, if it has one.
pub(crate) fn device_arch(vendor: Vendor) -> Option<String> {
    if vendor == Vendor::Cuda {
        return ["/dev/nvidiactl", "/dev/dxg"]
            .iter()
            .any(|device| Path::new(device).exists())
            .then(|| "native".to_owned());
    }
    let versions = fields("/sys/class/kfd/kfd/topology/nodes", "properties", "gfx_target_version");
    let version = versions.iter().filter_map(|text| text.parse::<u32>().ok()).find(|version| *version > 0)?;
    Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}

/// What `-arch=native` depends on.
fn nvidia_models() -> Vec<String> {
    fields("/proc/driver/nvidia/gpus", "information", "Model:")
}

/// What follows `key` in the file `name` of each subfolder of `folder`.
fn fields(folder: &str, name: &str, key: &str) -> Vec<String> {
    let texts = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|device| fs::read_to_string(device.path().join(name)).ok());
    let mut values: Vec<_> = texts
        .filter_map(|text| Some(text.lines().find_map(|line| line.strip_prefix(key))?.trim().to_owned()))
        .collect();
    values.sort();
    values
}
