//! What goes into code generation, and what comes out.

use flowprobe_ir::{Data, Diagnostic, Dialect, Name, Storage, Type};
use serde::{Deserialize, Serialize};

/// A GPU programming interface. It also picks the marker library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[default]
    Cuda,
    Hip,
}

/// Everything besides the graph and the providers that affects the generated text.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub vendor: Vendor,
    /// Selections of the form `PROVIDER[:KIND,...][=GLOB]`, which add to the marks in the graph.
    pub selections: Vec<String>,
    pub manifest: Manifest,
}

/// What a caller such as the Python back end knows better than the graph's file does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The exact parameters of `__program_NAME` after the state, in order.
    pub arguments: Option<Vec<String>>,
    /// The exact parameters of `__dace_init_NAME`, in order.
    pub init_arguments: Option<Vec<String>>,
    pub dialect: Option<Dialect>,
    /// Header names, without quotes.
    pub includes: Vec<String>,
    pub compile_flags: Vec<String>,
    pub link_flags: Vec<String>,
    /// Member declarations for the state struct.
    pub state_fields: Vec<String>,
    pub init_code: String,
    pub exit_code: String,
}

/// The sources of one library, and what it takes to build and call it.
#[derive(Clone, Debug)]
pub struct Generated {
    /// The graph's name as a C identifier. It is safe in a file name.
    pub name: String,
    /// They include the runtime's headers as `"flowprobe/NAME"`.
    pub files: Vec<File>,
    pub signature: Signature,
    /// Whose GPU compiler the sources need; none for a CPU graph.
    pub gpu: Option<Vendor>,
    pub needs: Needs,
    pub warnings: Vec<Diagnostic>,
}

/// One generated file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    /// A bare file name.
    pub name: String,
    pub role: Role,
    pub text: String,
}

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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// Whether the code links the shared measuring runtime.
    pub measuring_runtime: bool,
    pub dependencies: Vec<Dependency>,
    pub compile_flags: Vec<String>,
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
    pub if_missing: IfMissing,
}

/// One form of a [`Dependency`]. It is found if its header compiles and its function links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub header: Option<String>,
    /// A C function that the libraries must define.
    pub function: Option<String>,
    /// Names for `-l`.
    pub libraries: Vec<String>,
    /// The macro to define when this form is used.
    pub define: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfMissing {
    /// The generated code has its own way.
    Fallback,
    /// The build goes on, and says what is lost.
    Warn(String),
    Fail,
}

/// The C interface of a generated library.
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
