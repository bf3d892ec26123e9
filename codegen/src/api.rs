//! What goes into code generation, and what comes out.

use flowprobe_ir::{Data, Diagnostic, Dialect, Name, Storage, Type};
use serde::{Deserialize, Serialize};

/// A GPU programming interface. It also picks the marker library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    /// NVIDIA's CUDA, with NVTX ranges.
    #[default]
    Cuda,
    /// AMD's HIP, with rocTX ranges.
    Hip,
}

/// How much flowprobe itself optimises. It has nothing to do with the C++ compiler's level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Not at all. It is the reference for the other levels.
    O0,
    /// Every state and outermost map stays a site of its own.
    #[default]
    O1,
    /// Maps may be fused, temporaries removed, and loops run in parallel.
    O2,
}

/// How far flowprobe's own passes may go.
///
/// ```
/// use flowprobe_codegen::{Level, Tuning};
///
/// let mut tuning = Tuning::from(Level::O2);
/// tuning.strict_fp = true;
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tuning {
    /// Which passes run.
    pub level: Level,
    /// Whether results have to be the same bits at any level, with any number of threads and with any provider.
    pub strict_fp: bool,
}

impl From<Level> for Tuning {
    fn from(level: Level) -> Self {
        Self { level, strict_fp: false }
    }
}

/// Everything besides the graph, the level and the providers that affects the generated text.
///
/// ```
/// use flowprobe_codegen::{Options, Vendor, generate};
///
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let options = Options { vendor: Vendor::Hip, ..Options::default() };
/// assert_eq!(generate(&graph, &options, &mut [])?.gpu, None, "a CPU graph needs no GPU compiler");
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Whose GPU code and markers to write. A CPU graph stays a CPU graph with either.
    pub vendor: Vendor,
    /// Selections of the form `PROVIDER[:KIND,...][=GLOB]`, which add to the marks in the graph.
    pub selections: Vec<String>,
    /// The default leaves everything to the graph.
    pub manifest: Manifest,
}

/// What a caller such as the Python back end knows better than the graph's file does.
///
/// ```
/// use flowprobe_codegen::{Manifest, Options, generate};
///
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let manifest: Manifest = serde_json::from_str(r#"{"arguments": ["N", "a"]}"#).unwrap();
/// let generated = generate(&graph, &Options { manifest, ..Options::default() }, &mut [])?;
/// assert_eq!(generated.signature.arguments[0].name, "N");
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The exact parameters of `__program_NAME` after the state, in order.
    pub arguments: Option<Vec<String>>,
    /// The exact parameters of `__dace_init_NAME`, in order.
    pub init_arguments: Option<Vec<String>>,
    /// Settles DaCe's version as `--dialect` does. The command line reads it; [`generate`](crate::generate) does not.
    pub dialect: Option<Dialect>,
    /// Header names, without quotes.
    pub includes: Vec<String>,
    /// Added to the compilation of each unit.
    pub compile_flags: Vec<String>,
    /// Added to the link.
    pub link_flags: Vec<String>,
    /// Member declarations for the state struct.
    pub state_fields: Vec<String>,
    /// C++ that runs in init, before the graph's own init code.
    pub init_code: String,
    /// C++ that runs in exit, before the graph's own exit code.
    pub exit_code: String,
}

/// The sources of one library, and what it takes to build and call it.
///
/// ```
/// use flowprobe_codegen::{Role, generate};
///
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let generated = generate(&graph, &Default::default(), &mut [])?;
/// let files: Vec<_> = generated.files.iter().map(|file| (file.name.as_str(), file.role)).collect();
/// assert_eq!(files, [("fill.cpp", Role::Source), ("fill.h", Role::Interface)]);
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug)]
pub struct Generated {
    /// The graph's name as a C identifier. It is safe in a file name.
    pub name: String,
    /// They include the runtime's headers as `"flowprobe/NAME"`.
    pub files: Vec<File>,
    /// The parameters and names of the exported functions.
    pub signature: Signature,
    /// Whose GPU compiler the sources need; none for a CPU graph.
    pub gpu: Option<Vendor>,
    /// The libraries and flags without which the sources do not build.
    pub needs: Needs,
    /// One for each mark or selection that measures nothing.
    pub warnings: Vec<Diagnostic>,
}

/// One generated file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    /// A bare file name.
    pub name: String,
    /// Whether it is compiled, and by which compiler.
    pub role: Role,
    /// The whole content, which holds no absolute path of the generating machine.
    pub text: String,
}

/// What a build does with a generated [`File`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// `NAME.h`, the C interface.
    Interface,
    /// Included by the sources, and not compiled by itself.
    Included,
    /// A unit for the C++ compiler.
    Source,
    /// A unit for the GPU compiler.
    GpuSource,
}

/// What the build has to supply.
///
/// ```
/// use flowprobe_codegen::{Candidate, Dependency, IfMissing, Needs};
///
/// let zlib = Dependency {
///     name: "zlib".into(),
///     install: "install zlib1g-dev".into(),
///     candidates: vec![Candidate { libraries: vec!["z".into()], ..Candidate::default() }],
///     if_missing: IfMissing::Fail,
/// };
/// let mut needs = Needs::default();
/// needs.depend(zlib.clone());
/// needs.depend(zlib.clone());
/// assert_eq!(needs.dependencies, [zlib]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// Whether the code links the shared measuring runtime.
    pub measuring_runtime: bool,
    /// The outside libraries to look for.
    pub dependencies: Vec<Dependency>,
    /// Given to the compiler for each of the graph's units.
    pub compile_flags: Vec<String>,
    /// Given to the linker, before those of the dependencies.
    pub link_flags: Vec<String>,
}

/// An outside library, looked for when the code is built.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    /// For messages and flags: `BLAS`, `LAPACK`, `MPI`, `NVTX`.
    pub name: String,
    /// How to get it, as advice for a message.
    pub install: String,
    /// The forms that it comes in. The first that is found is used.
    pub candidates: Vec<Candidate>,
    /// What happens when no candidate is found.
    pub if_missing: IfMissing,
}

impl Dependency {
    /// A library without which the build fails: one of `libraries` that has `function`, with `header`.
    pub(crate) fn required(name: &str, install: &str, header: &str, function: &str, libraries: &[&str]) -> Dependency {
        let candidate = |library: &&str| Candidate {
            header: Some(header.into()),
            function: Some(function.into()),
            libraries: vec![(*library).into()],
            define: None,
        };
        let candidates = libraries.iter().map(candidate).collect();
        Dependency { name: name.into(), install: install.into(), candidates, if_missing: IfMissing::Fail }
    }
}

/// One form of a [`Dependency`]. It is found if its header compiles and its function links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    /// As written between `<` and `>`.
    pub header: Option<String>,
    /// A C function that the libraries must define.
    pub function: Option<String>,
    /// Names for `-l`.
    pub libraries: Vec<String>,
    /// The macro to define when this form is used.
    pub define: Option<String>,
}

/// What a build does when it finds no form of a [`Dependency`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfMissing {
    /// The generated code has its own way.
    Fallback,
    /// The build goes on, and says what is lost.
    Warn(String),
    /// The build stops, with the dependency's advice.
    Fail,
}

/// The C interface of a generated library.
///
/// ```
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let signature = flowprobe_codegen::generate(&graph, &Default::default(), &mut [])?.signature;
/// assert_eq!(signature.program(), "__program_fill");
/// let names: Vec<_> = signature.arguments.iter().map(|argument| argument.name.as_str()).collect();
/// assert_eq!(names, ["a", "N"], "arrays come before scalars and symbols");
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The graph's name as a C identifier.
    pub name: String,
    /// The parameters of [`program`](Self::program) after the state.
    pub arguments: Vec<Argument>,
    /// The parameters of [`init`](Self::init), and those after the state of the workspace functions.
    pub init_arguments: Vec<Argument>,
    /// The storages for which the caller supplies a workspace.
    pub workspaces: Vec<Storage>,
    /// The graph's integer constants, which shapes may name.
    pub constants: Vec<(Name, i64)>,
}

/// One parameter.
#[derive(Clone, Debug)]
pub struct Argument {
    /// The name in the graph.
    pub name: Name,
    /// The name in `NAME.h`, which differs where the other is reserved.
    pub c_name: String,
    /// The parameter's own type: a pointer for an array, a structure, and a scalar in GPU memory.
    pub ty: Type,
    /// The container's description; none for a symbol.
    pub data: Option<Data>,
}

impl Signature {
    /// The name of the state struct.
    pub fn state(&self) -> String {
        format!("{}_state_t", self.name)
    }

    /// `STATE *init(symbols...)`, null on failure.
    pub fn init(&self) -> String {
        format!("__dace_init_{}", self.name)
    }

    /// `void program(STATE *, arguments...)`.
    pub fn program(&self) -> String {
        format!("__program_{}", self.name)
    }

    /// `int exit(STATE *)`, zero if neither it nor any call failed.
    pub fn exit(&self) -> String {
        format!("__dace_exit_{}", self.name)
    }

    /// `const char *last_error(void)`: why this thread's latest call into the library failed, or null.
    pub fn last_error(&self) -> String {
        format!("flowprobe_last_error_{}", self.name)
    }
}

impl Needs {
    /// Adds a dependency, unless it is there.
    pub fn depend(&mut self, dependency: Dependency) {
        if !self.dependencies.contains(&dependency) {
            self.dependencies.push(dependency);
        }
    }
}
