//! What `flowprobe doctor` reports about compilers and libraries, found in the same way as a build finds them.

use flowprobe_codegen::{Dependency, Vendor};

use super::Builder;
use super::gpu::{self, GpuCompiler};
use crate::error::Result;

/// One thing that was looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What it is.
    pub name: String,
    /// What was found, or else how to get it.
    pub status: Result<String, String>,
}

impl Finding {
    /// `name` is there if `found` describes it.
    pub fn new(name: &str, found: Option<String>, advice: &str) -> Self {
        Self { name: name.to_owned(), status: found.ok_or_else(|| advice.to_owned()) }
    }
}

impl Builder {
    /// The host's compiler, OpenMP, and the GPU compilers and devices.
    ///
    /// ```
    /// let folder = tempfile::tempdir()?;
    /// let builder = flowprobe::Builder::new(flowprobe::Cache::open(folder.path(), 1 << 30)?, Default::default())?;
    /// assert!(builder.survey_compilers().iter().any(|finding| finding.name == "C++" && finding.status.is_ok()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn survey_compilers(&self) -> Vec<Finding> {
        let (tool, facts) = (&self.host.tool, &self.host.facts);
        let mut findings = vec![
            Finding::new("C++", Some(format!("{} ({})", tool.line(&[]), facts.version)), ""),
            Finding::new("OpenMP", facts.has_openmp.then(|| "-fopenmp".to_owned()), super::HOW_TO_GET_OPENMP),
        ];
        for (vendor, compiler, device) in [(Vendor::Cuda, "nvcc", "NVIDIA GPU"), (Vendor::Hip, "hipcc", "AMD GPU")] {
            let describe = |GpuCompiler { tool, .. }| {
                let text = tool.ask(&["--version"]).unwrap_or_default();
                let version = text.lines().find(|line| line.contains("release") || line.contains("HIP version"));
                format!("{} ({})", tool.path.display(), version.unwrap_or("it does not tell its version"))
            };
            findings.push(Finding::new(
                compiler,
                GpuCompiler::find(vendor).ok().map(describe),
                gpu::how_to_install(vendor),
            ));
            let arch = gpu::device_arch(vendor).map(|arch| format!("--arch {arch}"));
            findings.push(Finding::new(device, arch, "`--emulate` runs GPU graphs on the CPU"));
        }
        findings
    }

    /// Whose GPU this machine has.
    pub fn installed_gpu(&self) -> Option<Vendor> {
        [Vendor::Cuda, Vendor::Hip].into_iter().find(|vendor| gpu::device_arch(*vendor).is_some())
    }

    /// Whether `dependency` is installed, and with which flags it is used.
    pub fn survey_library(&self, dependency: &Dependency) -> Result<Finding> {
        let flags = self.find(dependency)?.map(|flags| [flags.compile, flags.link].concat().join(" "));
        let found = flags.map(|flags| if flags.is_empty() { "on the compiler's own path".to_owned() } else { flags });
        Ok(Finding::new(&dependency.name, found, &dependency.install))
    }
}
