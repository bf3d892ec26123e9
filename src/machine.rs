//! Measures this machine's roofline, and remembers it in the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flowprobe_codegen::{File, Needs, Role, Vendor};
use flowprobe_report::Machine;
use serde::Serialize;
use serde_json::Value;

use crate::build::{Builder, Cache, Sources};
use crate::error::{Error, IoContext, Result};
use crate::output::{self, PendingFile};

impl Builder {
    /// Builds and runs the benchmark behind the roofline, with the flags that graphs get. It takes a few seconds.
    pub fn measure_machine(&self) -> Result<Machine> {
        self.measure(
            File { name: "roofline.cpp".to_owned(), role: Role::Source, text: Machine::PROGRAM.to_owned() },
            None,
        )
    }

    /// The same for the current GPU, or for the emulator if the options say so.
    pub fn measure_gpu(&self, vendor: Vendor) -> Result<Machine> {
        let choice = if vendor == Vendor::Hip { "#define FLOWPROBE_GPU_HIP 1\n" } else { "" };
        let text = format!("{choice}{}", include_str!("roofline_gpu.cpp"));
        self.measure(File { name: "roofline_gpu.cpp".to_owned(), role: Role::GpuSource, text }, Some(vendor))
    }

    fn measure(&self, benchmark: File, gpu: Option<Vendor>) -> Result<Machine> {
        let sources = Sources { name: "roofline".to_owned(), files: vec![benchmark], gpu, needs: Needs::default() };
        let text = "int measure();\nint main() { return measure(); }\n".to_owned();
        let product = self.product(&sources, &[File { name: "main.cpp".to_owned(), role: Role::Source, text }])?;
        let program = product.main.path();
        let scratch = output::scratch()?;
        let ran = Command::new(&program).envs(product.library_path(scratch.path())?).output().doing("run", &program)?;
        if !ran.status.success() {
            let said = String::from_utf8_lossy(&ran.stderr);
            return Err(Error::new(format!("the benchmark failed ({}): {}", ran.status, said.trim())));
        }
        Machine::parse(&String::from_utf8_lossy(&ran.stdout))
            .map_err(|why| Error::new(format!("the benchmark failed: {why}")))
    }
}

impl Cache {
    /// Where the roofline of `host` is kept.
    pub fn machine_file(&self, host: &str) -> Result<PathBuf> {
        output::inside(self.folder(), &format!("machine-{}.json", host.replace('/', "_")))
    }
}

/// Reads a file that [`write_machine`] wrote.
///
/// ```
/// let error = flowprobe::read_machine("Cargo.toml".as_ref()).unwrap_err();
/// assert!(error.to_string().contains("does not describe a machine"));
/// ```
pub fn read_machine(path: &Path) -> Result<Machine> {
    read_roofs(path).map(|(machine, _)| machine)
}

/// The same with the machine's GPU, if that was measured.
pub fn read_roofs(path: &Path) -> Result<(Machine, Option<Machine>)> {
    let text = fs::read_to_string(path).doing("read", path)?;
    let both = || {
        let (machine, json) = (Machine::parse(&text)?, text.parse::<Value>().map_err(|why| why.to_string())?);
        Ok((machine, json.get("gpu").map(|gpu| Machine::parse(&gpu.to_string())).transpose()?))
    };
    both().map_err(|why: String| {
        Error::new(format!("{} does not describe a machine: {why}", path.display()))
            .help("write one with `flowprobe roofline -o FILE`")
    })
}

/// Writes `machine` as JSON.
pub fn write_machine(machine: &Machine, file: PendingFile) -> Result<()> {
    write_roofs(machine, None, file)
}

/// The same with its GPU.
pub fn write_roofs(machine: &Machine, gpu: Option<&Machine>, file: PendingFile) -> Result<()> {
    #[derive(Serialize)]
    struct Both<'a> {
        #[serde(flatten)]
        machine: &'a Machine,
        #[serde(skip_serializing_if = "Option::is_none")]
        gpu: Option<&'a Machine>,
    }
    file.finish(|out| writeln!(out, "{}", serde_json::to_string_pretty(&Both { machine, gpu })?))
}
