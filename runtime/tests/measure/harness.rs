//! Builds the runtime and `scenarios.cpp` once, runs a scenario in a folder of its own and reads what it left.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// The ids of the sites in `scenarios.cpp`.
pub const OUTER: u64 = 10;
pub const INNER: u64 = 11;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn compile(source: &str, output: &Path, flags: &[&str]) {
    let mut command = Command::new(std::env::var("CXX").unwrap_or_else(|_| "c++".into()));
    command.args(if source.ends_with(".c") { ["-xc", "-std=gnu11"] } else { ["-xc++", "-std=c++17"] });
    command.args(["-Wall", "-Wextra", "-Werror", "-fPIC", "-pthread", "-I"]).arg(repository("runtime/include"));
    command.arg(repository(source)).arg("-o").arg(output).args(flags).arg("-ldl");
    let done = command.current_dir(output.parent().unwrap()).output().expect("the compiler starts");
    assert!(done.status.success(), "{source}:\n{}", String::from_utf8_lossy(&done.stderr));
}

const LINK_RUNTIME: [&str; 3] = ["-L.", "-l:libflowprobe_rt.so.1", "-Wl,-rpath,$ORIGIN"];

/// Returns the path of the scenarios program.
pub fn build(variant: &str, flags: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("measure_{variant}"));
    std::fs::create_dir_all(&folder).unwrap();
    let shared = ["-shared", "-fvisibility=hidden", "-Wl,-soname,libflowprobe_rt.so.1", "-Wl,-z,nodelete"];
    compile("runtime/src/measure/runtime.cpp", &folder.join("libflowprobe_rt.so.1"), &[&shared, flags].concat());
    let program = folder.join("scenarios");
    compile("runtime/tests/measure/scenarios.cpp", &program, &[&LINK_RUNTIME[..], &["-fopenmp"], flags].concat());
    program
}

fn plain_build() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("plain", &[]));
    &PROGRAM
}

/// Builds `source` as the shared library `name`, beside the runtime, and returns its path.
pub fn library(source: &str, name: &str, flags: &[&str]) -> String {
    let path = plain_build().with_file_name(format!("lib{name}.so"));
    compile(source, &path, &[&["-shared"], &LINK_RUNTIME[..], flags].concat());
    path.to_str().unwrap().into()
}

pub fn papi_knows_this_processor() -> bool {
    let program = plain_build().with_file_name("papi_knows");
    compile("fixtures/measure/papi_knows.c", &program, &["-lpapi"]);
    Command::new(program).status().unwrap().success()
}

/// A working directory, whose report folder `out/reports` does not exist yet.
pub struct Scene {
    folder: tempfile::TempDir,
    program: PathBuf,
    variables: Vec<(String, String)>,
}

/// What a scenario printed.
pub struct Printed {
    pub out: String,
    pub warnings: Vec<String>,
}

impl Scene {
    pub fn new() -> Self {
        Self::of(plain_build())
    }

    pub fn of(program: &Path) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), program: program.into(), variables: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words).current_dir(self.folder.path()).env_clear();
        command.env("FLOWPROBE_REPORT_DIR", "out/reports").env("OMP_WAIT_POLICY", "passive");
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, words: &[&str]) -> Printed {
        let done = self.command(words).output().unwrap();
        let errors = String::from_utf8_lossy(&done.stderr);
        assert!(done.status.success(), "{words:?} ended with {}:\n{errors}", done.status);
        let warnings = errors.lines().filter_map(|line| line.strip_prefix("flowprobe: warning: ")).map(String::from);
        Printed { out: String::from_utf8_lossy(&done.stdout).into(), warnings: warnings.collect() }
    }

    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Every report in `folder`. Each must parse, and its descriptions must be there.
    pub fn reports_in(&self, folder: &str) -> Vec<Report> {
        let files = self.files(folder).into_iter();
        files.filter(|file| file.extension().is_some_and(|end| end == "json")).map(|file| Report::read(&file)).collect()
    }

    pub fn reports(&self) -> Vec<Report> {
        self.reports_in("out/reports")
    }

    pub fn report_in(&self, folder: &str) -> Report {
        let mut reports = self.reports_in(folder);
        assert_eq!(reports.len(), 1);
        reports.remove(0)
    }

    pub fn report(&self) -> Report {
        self.report_in("out/reports")
    }
}

pub struct Report {
    pub json: Value,
    folder: PathBuf,
}

/// One timeline record.
pub struct Record {
    pub start: u64,
    pub end: u64,
    pub site: u64,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

impl Report {
    fn read(file: &Path) -> Self {
        let json: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let folder = file.parent().unwrap().to_owned();
        for module in items(&json["modules"]) {
            assert!(folder.join(format!("descriptions/{}.json", module["description"].as_str().unwrap())).exists());
        }
        Self { json, folder }
    }

    /// The first channel of the first library.
    pub fn channel(&self) -> &Value {
        &self.json["modules"][0]["channels"][0]
    }

    pub fn rows(&self, site: u64) -> Vec<&Value> {
        let channels = items(&self.json["modules"]).flat_map(|module| items(&module["channels"]));
        channels.flat_map(|channel| items(&channel["rows"])).filter(|row| row["site"] == site).collect()
    }

    /// The sum over all rows of `site` of the whole number at the JSON pointer `/figure`.
    pub fn sum(&self, site: u64, figure: &str) -> u64 {
        let value = |row: &&Value| row.pointer(&format!("/{figure}")).and_then(Value::as_u64).expect(figure);
        self.rows(site).iter().map(value).sum()
    }

    pub fn timeline(&self) -> Vec<Record> {
        let bytes = std::fs::read(self.folder.join(self.json["timeline"].as_str().unwrap())).unwrap();
        assert_eq!(&bytes[..16], b"FPTIMELN\x01\0\0\0\x20\0\0\0");
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let record = |bytes: &[u8]| Record {
            start: number(&bytes[..8]),
            end: number(&bytes[8..16]),
            site: number(&bytes[20..24]),
        };
        bytes[16..].chunks_exact(32).map(record).collect()
    }
}
