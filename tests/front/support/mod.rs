//! Runs the `flowprobe` binary in a folder of the test's own, with one build cache for all tests.
//!
//! ```ignore
//! let sandbox = Sandbox::new();
//! let out = sandbox.run(fixture("axpy.sdfg"), [("x", vector(&[1.0, 2.0])), ("a", Array::scalar(2.0))], &["-i", "timer"]);
//! assert_eq!(out["x"].values::<f64>().unwrap(), [2.0, 4.0]);
//! let said = sandbox.flowprobe(["check", "missing.sdfg"]).fails().stderr;
//! ```

pub mod made;
pub mod measuring;
pub mod native;
pub mod sanitizer;
pub mod stand_ins;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use flowprobe::array::{Plain, npz};
pub use flowprobe::{Array, Arrays};
use tempfile::TempDir;

/// The binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_flowprobe");

/// The path of `name` in `fixtures/`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// The build cache that tests share.
pub fn shared_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// A one-dimensional array.
pub fn vector<T: Plain>(values: &[T]) -> Array {
    Array::new(&[values.len()], values)
}

/// The JSON of the graph at `path`, for a test to change.
pub fn graph_json(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_str(&flowprobe::GraphFile::read(path).unwrap().into_text().unwrap()).unwrap()
}

/// The arrays in an `.npz` file.
pub fn read_npz(path: impl AsRef<Path>) -> Arrays {
    npz::read(path.as_ref()).unwrap()
}

/// Asserts that `actual` has every array of `expected`, with `|actual - expected| <= tolerance * (1 + |expected|)`.
#[track_caller]
pub fn assert_close(actual: &Arrays, expected: &Arrays, tolerance: f64) {
    assert!(!expected.is_empty(), "nothing is expected");
    for (name, want) in expected {
        let got = actual.get(name).unwrap_or_else(|| panic!("`{name}` is missing from the output"));
        assert_eq!(got.to_string(), want.to_string(), "the type or shape of `{name}`");
        let near =
            |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * (1.0 + b.abs());
        for (index, (got, want)) in got.numbers().zip(want.numbers()).enumerate() {
            let ((a, b), (c, d)) = (got.parts(), want.parts());
            let same = if let flowprobe::array::Number::Int(_) = want { got == want } else { near(a, c) && near(b, d) };
            assert!(same, "element {index} of `{name}` is {got}, not {want}");
        }
        assert!(want.numbers().next().is_some() || got == want, "the records of `{name}` differ");
    }
}

/// The results of `work` for all the items, in their order.
pub fn on_every_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|at| *at < items.len());
    let worker = || std::iter::from_fn(take).map(|at| (at, work(&items[at]))).collect::<Vec<_>>();
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// What a finished command left.
#[derive(Debug)]
pub struct Finished {
    /// None after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command and checks how it ends.
pub trait Finish {
    fn finish(&mut self) -> Finished;

    #[track_caller]
    fn exits_with(&mut self, code: i32) -> Finished {
        let finished = self.finish();
        assert_eq!(finished.code, Some(code), "stdout:\n{}\nstderr:\n{}", finished.stdout, finished.stderr);
        finished
    }

    #[track_caller]
    fn succeeds(&mut self) -> Finished {
        self.exits_with(0)
    }

    /// Expects a reported failure, which is neither a panic nor wrong usage.
    #[track_caller]
    fn fails(&mut self) -> Finished {
        self.exits_with(1)
    }

    /// Expects a reported failure whose message has all of `parts`.
    #[track_caller]
    fn fails_saying(&mut self, parts: &[&str]) -> Finished {
        let finished = self.fails();
        for part in parts {
            assert!(finished.stderr.contains(part), "{part:?} is not in:\n{}", finished.stderr);
        }
        finished
    }
}

impl Finish for Command {
    fn finish(&mut self) -> Finished {
        let output = self.output().unwrap_or_else(|cause| panic!("cannot start {:?}: {cause}", self.get_program()));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// A temporary folder in which commands run. Relative paths mean files in it.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("flowprobe-test-").unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("cannot read {name}: {cause}"))
    }

    /// Writes an `.npz` file.
    pub fn write_npz<N: Into<String>>(&self, name: &str, arrays: impl IntoIterator<Item = (N, Array)>) -> PathBuf {
        let mut bytes = Vec::new();
        npz::write(&mut bytes, &arrays.into_iter().map(|(name, array)| (name.into(), array)).collect()).unwrap();
        self.write(name, bytes)
    }

    /// Any program, to be run here with the shared cache and two threads.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        let own =
            std::env::vars_os().map(|(name, _)| name).filter(|name| name.to_string_lossy().starts_with("FLOWPROBE"));
        own.for_each(|name| _ = command.env_remove(name));
        command.env("FLOWPROBE_CACHE", shared_cache()).env("OMP_NUM_THREADS", "2").env("OMP_WAIT_POLICY", "passive");
        command
    }

    /// A program that may start Open MPI. That listens on every address that it sees, so it gets a network namespace
    /// of its own with only a loopback device.
    pub fn without_network(&self, program: &str) -> Command {
        let mut command = self.command("unshare");
        command.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh", program]);
        command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        let settings = [
            ("rmaps_base_oversubscribe", "1"),
            ("hwloc_base_binding_policy", "none"),
            ("pml", "ob1"),
            ("btl", "self,vader"),
            ("plm", "isolated"),
            ("btl_vader_single_copy_mechanism", "none"),
        ];
        command.envs(settings.map(|(name, value)| (format!("OMPI_MCA_{name}"), value)));
        command
    }

    /// Open MPI's `mpirun`, to which a program is still to be added.
    pub fn mpirun(&self, ranks: usize) -> Command {
        let mut command = self.without_network("mpirun");
        command.args(["-n", &ranks.to_string()]);
        command
    }

    /// `flowprobe ARGUMENTS...`, not yet started.
    pub fn flowprobe<A: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = A>) -> Command {
        let mut command = self.command(BINARY);
        command.args(arguments);
        command
    }

    /// `flowprobe SUBCOMMAND GRAPH FLAGS...`, not yet started.
    pub fn on(&self, subcommand: &str, graph: impl AsRef<Path>, flags: &[&str]) -> Command {
        let mut command = self.flowprobe([subcommand]);
        command.arg(graph.as_ref()).args(flags);
        command
    }

    /// `flowprobe run` on `inputs`, not yet started. [`outputs`](Self::outputs) reads what it writes.
    pub fn run_command<N: Into<String>>(
        &self,
        graph: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = (N, Array)>,
        flags: &[&str],
    ) -> Command {
        self.write_npz("in.npz", inputs);
        self.on("run", graph, &[&["--args", "in.npz", "--output", "out.npz"], flags].concat())
    }

    /// The arrays after the latest [`run_command`](Self::run_command).
    pub fn outputs(&self) -> Arrays {
        read_npz(self.path("out.npz"))
    }

    /// Runs `graph` on `inputs`, and returns every array. Reports go to `flowprobe-reports`.
    #[track_caller]
    pub fn run<N: Into<String>>(
        &self,
        graph: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = (N, Array)>,
        flags: &[&str],
    ) -> Arrays {
        self.run_command(graph, inputs, flags).succeeds();
        self.outputs()
    }

    /// Runs the fixture folder `case` (`graph.sdfg` or `graph.sdfgz`, `args.npz`), and compares with `expected.npz`.
    #[track_caller]
    pub fn check_case(&self, case: &str, flags: &[&str], tolerance: f64) -> Finished {
        self.check_case_with(&mut self.case_command(case, flags), case, tolerance)
    }

    /// `flowprobe run` on the fixture folder `case`, not yet started.
    pub fn case_command(&self, case: &str, flags: &[&str]) -> Command {
        let folder = fixture(case);
        let graph = ["graph.sdfgz", "graph.sdfg"].map(|name| folder.join(name)).into_iter().find(|path| path.exists());
        let mut command =
            self.on("run", graph.expect("a graph in the case"), &[&["--output", "out.npz"], flags].concat());
        command.arg("--args").arg(folder.join("args.npz"));
        command
    }

    /// Runs a [`case_command`](Self::case_command), and compares with the case's `expected.npz`.
    #[track_caller]
    pub fn check_case_with(&self, command: &mut Command, case: &str, tolerance: f64) -> Finished {
        let finished = command.succeeds();
        assert_close(&self.outputs(), &read_npz(fixture(case).join("expected.npz")), tolerance);
        finished
    }
}
