//! From a file to a checked graph, and from that to sources, with the file named in every message.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flowprobe_codegen::{Generated, Level, Options, Provider, Tuning};
use flowprobe_ir::source::{self, SourceError};
use flowprobe_ir::{Checked, Diagnostic, Diagnostics, Dialect, Sdfg};

use crate::error::{Error, IoContext, Result};

/// How many of a graph's problems are shown.
const MAX_PROBLEMS: usize = 20;

/// How many times a graph may pull in nested graphs from other files.
const MAX_NESTED_FILES: usize = 10_000;

/// The bytes of a graph file, as they are on disk.
///
/// ```
/// let file = flowprobe::GraphFile::read("fixtures/language/casts/graph.sdfgz")?;
/// assert!(file.bytes().starts_with(b"\x1f\x8b"), "it is still gzipped");
/// assert!(file.into_text()?.starts_with('{'));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Hash)]
pub struct GraphFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl GraphFile {
    /// Reads the file at `path`, or standard input for `-`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            let path = PathBuf::from("standard input");
            return Ok(Self { bytes: read_bounded(io::stdin().lock(), 0).doing("read", &path)?, path });
        }
        let bytes = read_file(path)
            .doing("read", path)
            .map_err(|error| error.help("give the path of an `.sdfg` or `.sdfgz` file"))?;
        Ok(Self { path: path.to_owned(), bytes })
    }

    /// Where the bytes came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The content, which may be compressed.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The JSON text.
    pub fn into_text(self) -> Result<String> {
        source::decode(self.bytes).map_err(|cause| Error::new(format!("{}: {cause}", self.path.display())))
    }

    /// Reads and validates the graph. `dialect` overrides the one that the content suggests.
    pub fn into_graph(self, dialect: Option<Dialect>) -> Result<Graph> {
        let path = self.path.clone();
        Graph::parse(&self.into_text()?, &path, dialect)
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    read_bounded(file, size)
}

fn read_bounded(input: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    if expected > source::MAX_BYTES as u64 {
        return Err(io::Error::other(SourceError::TooLarge));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected as usize)?;
    input.take(source::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A validated graph. Making one, and generating code from it, executes nothing that is in it.
///
/// ```
/// use flowprobe::codegen::Options;
/// use flowprobe::{Graph, GraphBuilder, Type};
///
/// let mut graph = GraphBuilder::new("fill");
/// graph.array("a", Type::Float64, "N");
/// graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
///
/// let options = Options { selections: vec!["tx:map".into()], ..Options::default() };
/// let generated = Graph::new(graph.build()?)?.generate(&options, &mut flowprobe::providers::builtin())?;
/// assert!(generated.files[0].text.contains("nvtxRangePushA(\"scope_ones"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    /// What messages call it.
    origin: String,
    checked: Checked,
    nested_files: Vec<PathBuf>,
    source_files: Vec<(String, PathBuf)>,
}

impl Graph {
    /// Reads and validates the `.sdfg` or `.sdfgz` file at `path`.
    ///
    /// ```
    /// use flowprobe::Graph;
    ///
    /// assert!(Graph::load("fixtures/language/casts/graph.sdfgz")?.nested_files().is_empty());
    /// assert!(Graph::load("missing.sdfg").unwrap_err().to_string().contains("cannot read missing.sdfg"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        GraphFile::read(path)?.into_graph(None)
    }

    /// Reads and validates the JSON `text` of the file at `path`, beside which separately stored graphs are sought.
    pub fn parse(text: &str, path: &Path, dialect: Option<Dialect>) -> Result<Self> {
        let origin = path.display().to_string();
        let nested = RefCell::new(NestedFiles::default());
        let read = flowprobe_ir::read_with_sources(text, &|name| nested.borrow_mut().load(path, name));
        let (sdfg, sources) = read.map_err(|problem| explain(&origin, problem.into()))?;
        let checked = flowprobe_ir::check(sdfg, dialect).map_err(|problems| explain(&origin, problems))?;
        // A program that was moved often lies beside its graph.
        let places = |(name, given): (flowprobe_ir::Name, String)| {
            [given.into(), path.with_file_name(&*name)].map(|place| (name.to_string(), place))
        };
        let source_files = sources.into_iter().flat_map(places).collect();
        Ok(Self { origin, checked, nested_files: nested.into_inner().paths, source_files })
    }

    /// Validates a graph that was built in memory.
    pub fn new(sdfg: Sdfg) -> Result<Self> {
        let origin = sdfg.name().to_string();
        let checked = flowprobe_ir::check(sdfg, None).map_err(|problems| explain(&origin, problems))?;
        Ok(Self { origin, checked, nested_files: Vec::new(), source_files: Vec::new() })
    }

    /// Where the program that it was made from may be: paths, each after the name that source positions have for it.
    pub fn source_files(&self) -> &[(String, PathBuf)] {
        &self.source_files
    }

    /// The graph itself.
    pub fn checked(&self) -> &Checked {
        &self.checked
    }

    /// The other files from which nested graphs were read.
    pub fn nested_files(&self) -> &[PathBuf] {
        &self.nested_files
    }

    /// Generates the library's sources, measured by those of `providers` that marks or selections ask for.
    pub fn generate(&self, options: &Options, providers: &mut [Box<dyn Provider>]) -> Result<Generated> {
        self.generate_at(Level::default(), options, providers)
    }

    /// [`Self::generate`] at another level of optimisation than the default.
    pub fn generate_at(
        &self,
        level: Level,
        options: &Options,
        providers: &mut [Box<dyn Provider>],
    ) -> Result<Generated> {
        self.generate_with(level.into(), options, providers)
    }

    /// [`Self::generate`] with more choices than the level.
    pub fn generate_with(
        &self,
        tuning: Tuning,
        options: &Options,
        providers: &mut [Box<dyn Provider>],
    ) -> Result<Generated> {
        flowprobe_codegen::generate_with(tuning, &self.checked, options, providers)
            .map_err(|problems| explain(&self.origin, problems))
    }

    /// The loop IR as text, after the pass of that name.
    pub fn dump(&self, level: Level, options: &Options, pass: &str) -> Result<String> {
        self.dump_with(level.into(), options, pass)
    }

    /// [`Self::dump`] with more choices than the level.
    pub fn dump_with(&self, tuning: Tuning, options: &Options, pass: &str) -> Result<String> {
        flowprobe_codegen::dump_with(tuning, &self.checked, options, pass)
            .map_err(|problems| explain(&self.origin, problems))
    }
}

/// Loads the graphs that are stored apart, within one budget for all of them.
#[derive(Default)]
struct NestedFiles {
    paths: Vec<PathBuf>,
    bytes: usize,
}

impl NestedFiles {
    fn load(&mut self, root: &Path, name: &str) -> flowprobe_ir::Result<String> {
        let beside = root.with_file_name("").join(name);
        let Some(path) = [beside, PathBuf::from(name)].into_iter().find(|path| path.is_file()) else {
            return Err(Diagnostic::new("there is no such file").help("put it beside the graph that names it"));
        };
        let bytes = read_file(&path).map_err(|cause| Diagnostic::new(cause.to_string()))?;
        let text = source::decode(bytes).map_err(|cause| Diagnostic::new(cause.to_string()))?;
        self.paths.push(path);
        self.bytes += text.len();
        if self.paths.len() > MAX_NESTED_FILES {
            return Err(Diagnostic::new(format!(
                "nested graphs are read from files more than {MAX_NESTED_FILES} times"
            )));
        }
        if self.bytes > source::MAX_BYTES { Err(Diagnostic::new(SourceError::TooLarge.to_string())) } else { Ok(text) }
    }
}

fn explain(origin: &str, Diagnostics(problems): Diagnostics) -> Error {
    let shown = problems.iter().take(MAX_PROBLEMS).map(|problem| Error::new(format!("{origin}: {problem}")));
    let more = problems.len().saturating_sub(MAX_PROBLEMS);
    Error::join(shown.chain((more > 0).then(|| Error::new(format!("{origin}: and {more} more problems")))))
}
