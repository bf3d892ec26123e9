//! Measures this machine's roofline, and remembers it in the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flowprobe_codegen::{File, Needs, Role};
use flowprobe_report::Machine;

use crate::build::{Builder, Cache, Sources};
use crate::error::{Error, IoContext, Result};
use crate::output::{self, PendingFile};

impl Builder {
    /// Builds and runs the benchmark behind the roofline, with the flags that graphs get. It takes a few seconds.
    pub fn measure_machine(&self) -> Result<Machine> {
        let unit = |name: &str, text: &str| File { name: name.to_owned(), role: Role::Source, text: text.to_owned() };
        let files = vec![unit("roofline.cpp", Machine::PROGRAM)];
        let sources = Sources { name: "roofline".to_owned(), files, gpu: None, needs: Needs::default() };
        let product =
            self.product(&sources, &[unit("main.cpp", "int measure();\nint main() { return measure(); }\n")])?;
        let program = product.main.path();
        let ran = Command::new(&program).output().doing("run", &program)?;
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
    Machine::parse(&fs::read_to_string(path).doing("read", path)?).map_err(|why| {
        Error::new(format!("{} does not describe a machine: {why}", path.display()))
            .help("write one with `flowprobe roofline -o FILE`")
    })
}

/// Writes `machine` as JSON.
pub fn write_machine(machine: &Machine, file: PendingFile) -> Result<()> {
    file.finish(|out| writeln!(out, "{}", serde_json::to_string_pretty(machine)?))
}
