//! What a state holds: nodes, and memlets between them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::spelled::spelled;
use super::{Digraph, Layout, Link, Meta, NodeId, Range, Sdfg, Subset};
use crate::{Expr, Lambda, Name, Statement, Type};

/// An acyclic dataflow graph that runs as one step of the control flow.
///
/// It is DaCe's `SDFGState`. The methods that follow memlets need the [`layout`](Self::layout), and panic without it.
///
/// ```
/// use flowprobe_ir::{BlockId, BlockKind, End, GraphBuilder, Type, check};
///
/// let mut graph = GraphBuilder::new("clear");
/// graph.array("x", Type::Float64, "N");
/// graph.state("only", |state| _ = state.mapped_tasklet("zero", "i=0:N", &[], "out = 0", &[("out", "x[i]")]));
/// let checked = check(graph.build()?, None)?;
/// let BlockKind::State(state) = &checked.sdfg().body.graph[BlockId(0)].kind else { unreachable!() };
///
/// // The tasklet's output leads through the map's exit to `x`.
/// let write = state.graph.edges().find(|edge| edge.src_connector.as_deref() == Some("out")).unwrap();
/// let (target, _) = state.endpoint(write, End::Destination);
/// assert_eq!(state.graph[write.dst].describe(), r#"exit of "zero""#);
/// assert_eq!(state.graph[target].describe(), r#"access node "x""#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct State {
    /// The nodes of all its scopes, and the edges between them, with the ids that they have in the file.
    pub graph: Digraph<NodeId, Node, Edge>,
    /// Whether the host may leave the state before its GPU work has finished.
    pub nosync: bool,
    /// DaCe's `symbol_instrument`: `Save` or `Restore`.
    pub symbol_mark: Option<Name>,
    /// When the symbols are saved or restored; always, without one.
    pub symbol_mark_condition: Option<Code>,
    /// Scopes, order and memlet paths. Empty until the graph is checked.
    pub layout: Layout,
}

/// A dataflow edge with its ends.
pub type Flow<'g> = Link<'g, NodeId, Edge>;

/// A dataflow node.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its label, marks and source position. An access node's label is its container's name.
    pub meta: Meta,
    /// What it does.
    pub kind: NodeKind,
    /// The connectors whose type the file gives; the others are known from their edges.
    pub input_types: Vec<(Name, Type)>,
    /// Likewise, for the connectors that edges leave.
    pub output_types: Vec<(Name, Type)>,
}

/// What a dataflow node does. Each variant is one or two of DaCe's node classes.
#[derive(Clone, Debug)]
pub enum NodeKind {
    /// Stands for a container: DaCe's `AccessNode`.
    Access(Access),
    /// Runs a piece of code on its connectors.
    Tasklet(Box<Tasklet>),
    /// Opens a map scope.
    Map(Box<Map>),
    /// Opens a consume scope.
    Consume(Box<Consume>),
    /// Closes the scope of the given entry node.
    Exit(NodeId),
    /// Calls another graph: DaCe's `NestedSDFG`.
    Nested(Box<Nested>),
    /// Does a known operation, such as a matrix product: DaCe's `LibraryNode`.
    Library(Box<Library>),
}

/// A place where a container is read or written.
#[derive(Clone, Debug)]
pub struct Access {
    /// A container, or a dotted path to a member of a structure.
    pub data: Name,
    /// Whether the transient starts as zeros.
    pub setzero: bool,
    /// When a `Save` or `Restore` mark applies.
    pub mark_condition: Option<Code>,
}

/// Code in either language.
#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    /// Parsed, so that it can be typed and translated.
    Python(Arc<[Statement]>),
    /// The user's text, which is never parsed or rewritten.
    Cpp(Arc<str>),
}

/// C++ that goes outside the graph's own function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Support {
    /// Goes at file scope, before the graph's code.
    pub global: String,
    /// Runs once, when the library is initialised.
    pub init: String,
    /// Runs once, when the library's state is released.
    pub exit: String,
    /// Member declarations for the state struct.
    pub state_fields: Vec<String>,
}

/// A piece of code that reads its input connectors and symbols, and writes its output connectors.
#[derive(Clone, Debug)]
pub struct Tasklet {
    /// What runs at each execution.
    pub code: Code,
    /// DaCe's `code_global`, `code_init`, `code_exit` and `state_fields`.
    pub support: Support,
    /// Names in the code that are not the symbols that they look like.
    pub ignored_symbols: Vec<Name>,
    /// In a kernel, only the threads, warps and blocks with these numbers run it.
    pub location: Vec<(GpuUnit, Range)>,
}

/// What a tasklet's `location` can select.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuUnit {
    /// Threads, by their number within the block: `gpu_thread`.
    Thread,
    /// Warps, by their number within the block: `gpu_warp`.
    Warp,
    /// Thread blocks, by their number within the grid: `gpu_block`.
    Block,
}

impl GpuUnit {
    /// Its key in DaCe's `location`.
    pub(crate) fn key(self) -> &'static str {
        match self {
            GpuUnit::Thread => "gpu_thread",
            GpuUnit::Warp => "gpu_warp",
            GpuUnit::Block => "gpu_block",
        }
    }
}

spelled!(
    /// Where and how the iterations of a scope run.
    Schedule {
        /// Follows from the scopes around it and from where its data is.
        Default = "Default",
        /// One after the other, on the thread that reaches it.
        Sequential = "Sequential",
        /// One after the other, with a request to unroll the loop.
        Unrolled = "Unrolled",
        /// Shared among a team of OpenMP threads.
        Multicore = "CPU_Multicore",
        /// Once on each thread of a team, which then shares the parallel maps inside.
        CpuPersistent = "CPU_Persistent",
        /// Shared among the MPI ranks.
        Mpi = "MPI",
        /// Chosen like `Default`.
        GpuDefault = "GPU_Default",
        /// As a GPU kernel.
        GpuDevice = "GPU_Device",
        /// Shared among the threads of a block, inside a kernel.
        GpuThreadBlock = "GPU_ThreadBlock",
    }
);

impl Schedule {
    /// Whether it is DaCe's `GPU_Persistent`: a kernel whose whole grid runs the body once, and divides the maps in it.
    pub fn is_gpu_persistent(&self) -> bool {
        self.name() == "GPU_Persistent"
    }

    /// Whether it is DaCe's `GPU_ThreadBlock_Dynamic`: a range that differs between the iterations of a kernel.
    pub fn is_gpu_dynamic(&self) -> bool {
        self.name() == "GPU_ThreadBlock_Dynamic"
    }
}

/// What a map's author tells the GPU's compiler about its kernel. Zero and empty text mean nothing.
///
/// ```
/// use flowprobe_ir::{KernelLimits, NodeId, State};
///
/// let (mut state, mut limits) = (State::default(), KernelLimits::default());
/// limits.registers = 64;
/// state.set_kernel_limits(NodeId(0), limits);
/// assert_eq!(state.kernel_limits(NodeId(0)).registers, 64);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelLimits {
    /// DaCe's `gpu_launch_bounds`: the arguments of `__launch_bounds__`, or `-1` for none.
    pub launch_bounds: Name,
    /// DaCe's `gpu_min_warps_per_eu`, which is their second.
    pub least_resident: u32,
    /// DaCe's `gpu_maxnreg`, which takes their place.
    pub registers: u32,
}

impl State {
    /// Those of the map with this entry node.
    pub fn kernel_limits(&self, entry: NodeId) -> KernelLimits {
        self.layout.kernel_limits.get(&entry).cloned().unwrap_or_default()
    }

    /// Replaces those of the map with this entry node.
    pub fn set_kernel_limits(&mut self, entry: NodeId, limits: KernelLimits) {
        if limits != self.kernel_limits(entry) {
            self.layout.kernel_limits.insert(entry, limits);
        }
    }
}

/// A scope whose iterations are independent of each other.
#[derive(Clone, Debug)]
pub struct Map {
    /// The symbols that its body sees, outermost first.
    pub params: Vec<Name>,
    /// The values of each parameter.
    pub ranges: Subset,
    /// Where and how the iterations run.
    pub schedule: Schedule,
    /// Whether the author asks for its loops to be unrolled.
    pub unroll: bool,
    /// How many of the leading parameters the author wants shared between threads.
    pub collapse: u32,
    /// 0 leaves the choice to OpenMP.
    pub omp_threads: u32,
    /// `static`, `dynamic` or `guided`, with a chunk size that may be 0.
    pub omp_schedule: Option<(&'static str, u32)>,
    /// The threads of a block in x, y and z, if it becomes a kernel and the author has chosen.
    pub gpu_block_size: Option<Vec<Expr>>,
}

/// A scope that runs once for each item of a stream.
#[derive(Clone, Debug)]
pub struct Consume {
    /// The symbol that holds a worker's number.
    pub worker: Name,
    /// How many may take items side by side: DaCe's `num_pes`.
    pub workers: Expr,
    /// Work ends when this holds, or when the stream is empty.
    pub condition: Option<Expr>,
    /// How many items one execution takes at most.
    pub chunk: u32,
}

/// A call of another graph. Its connectors are that graph's arguments.
#[derive(Clone, Debug)]
pub struct Nested {
    /// The graph that is called, with containers and symbols of its own.
    pub sdfg: Sdfg,
    /// Each inner symbol as an outer expression.
    pub symbols: IndexMap<Name, Expr>,
}

/// An operation known by name.
#[derive(Clone, Debug)]
pub struct Library {
    /// The Python class, such as `dace.libraries.blas.nodes.gemm.Gemm`.
    pub classpath: Name,
    /// Where the operation runs.
    pub schedule: Schedule,
    /// The node's attributes as they are in the file, where those at their default are often left out.
    pub properties: serde_json::Map<String, serde_json::Value>,
}

/// Joins two connectors.
#[derive(Clone, Debug, Default)]
pub struct Edge {
    /// The connector that it leaves. Access nodes mostly have none.
    pub src_connector: Option<Name>,
    /// The connector that it enters. `IN_x` of a scope's entry or exit is continued by `OUT_x`.
    pub dst_connector: Option<Name>,
    /// Without a memlet, the edge only orders its ends.
    pub memlet: Option<Memlet>,
}

/// The data that moves along an edge.
///
/// ```
/// use flowprobe_ir::{Expr, Memlet, Range, Subset, parse_lambda};
///
/// // sums[i] += value
/// let element = Subset([Range::index(Expr::name("i"))].into());
/// let wcr = Some(parse_lambda("lambda old, new: old + new")?.into());
/// let update = Memlet { wcr, ..Memlet::new("sums", Some(element)) };
/// assert!(update.subset.is_some_and(|subset| subset.is_single()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Memlet {
    /// The container that `subset` indexes, which may be at either end of a copy.
    pub data: Name,
    /// Without one, the whole container.
    pub subset: Option<Subset>,
    /// The part of the container at the other end of a copy.
    pub other_subset: Option<Subset>,
    /// Settles which end `data` is, where both ends have that name.
    pub data_is_source: Option<bool>,
    /// Whether fewer elements than the subset's may be accessed.
    pub dynamic: bool,
    /// The write-conflict resolution, which combines a written value with the old content instead of replacing it.
    pub wcr: Option<Arc<Lambda>>,
    /// The author's promise that resolved writes never collide.
    pub wcr_nonatomic: bool,
}

impl Node {
    /// A node without marks, source position or typed connectors.
    pub fn new(label: impl Into<Name>, kind: NodeKind) -> Node {
        Node { meta: Meta::labelled(label), kind, input_types: Vec::new(), output_types: Vec::new() }
    }

    /// The container that it stands for, if it is an access node.
    pub fn as_access(&self) -> Option<&Access> {
        match &self.kind {
            NodeKind::Access(access) => Some(access),
            _ => None,
        }
    }

    /// Whether it opens a scope.
    pub fn is_entry(&self) -> bool {
        matches!(self.kind, NodeKind::Map(_) | NodeKind::Consume(_))
    }

    /// Whether it computes: a tasklet, a nested graph or a library node.
    pub fn is_code(&self) -> bool {
        matches!(self.kind, NodeKind::Tasklet(_) | NodeKind::Nested(_) | NodeKind::Library(_))
    }

    /// How messages name it.
    pub fn describe(&self) -> String {
        let kind = match self.kind {
            NodeKind::Access(_) => "access node",
            NodeKind::Tasklet(_) => "tasklet",
            NodeKind::Map(_) => "map",
            NodeKind::Consume(_) => "consume scope",
            NodeKind::Exit(_) => "exit of",
            NodeKind::Nested(_) => "nested sdfg",
            NodeKind::Library(_) => "library node",
        };
        format!("{kind} {:?}", self.meta.label)
    }
}

impl Library {
    /// The class's own name, such as `Gemm`. Modules move between DaCe versions, but this stays.
    pub fn class(&self) -> &str {
        self.classpath.rsplit('.').next().unwrap_or_default()
    }
}

impl State {
    /// How messages name an edge.
    pub fn describe_edge(&self, edge: Flow<'_>) -> String {
        format!("edge {} ({} -> {})", edge.id.0, self.graph[edge.src].describe(), self.graph[edge.dst].describe())
    }
}

impl Memlet {
    /// A plain read or write of `subset`, or without one, of all of `data`.
    pub fn new(data: impl Into<Name>, subset: Option<Subset>) -> Memlet {
        let data = data.into();
        Memlet {
            data,
            subset,
            other_subset: None,
            data_is_source: None,
            dynamic: false,
            wcr: None,
            wcr_nonatomic: false,
        }
    }
}

/// The container that a possibly dotted data name starts with.
///
/// ```
/// assert_eq!(flowprobe_ir::root_name("grid.cells.area"), "grid");
/// ```
pub fn root_name(data: &str) -> &str {
    data.split_once('.').map_or(data, |(root, _)| root)
}
