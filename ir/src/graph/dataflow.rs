//! What a state holds: nodes, and memlets between them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::spelled::spelled;
use super::{Digraph, Layout, Link, Meta, NodeId, Range, Sdfg, Subset};
use crate::{Expr, Lambda, Name, Statement, Type};

/// An acyclic dataflow graph that runs as one step of the control flow.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub graph: Digraph<NodeId, Node, Edge>,
    /// Whether the host may leave the state before its GPU work has finished.
    pub nosync: bool,
    /// DaCe's `symbol_instrument`: `Save` or `Restore`.
    pub symbol_mark: Option<Name>,
    pub symbol_mark_condition: Option<Code>,
    /// Scopes, order and memlet paths. Empty until the graph is checked.
    pub layout: Layout,
}

/// A dataflow edge with its ends.
pub type Flow<'g> = Link<'g, NodeId, Edge>;

/// A dataflow node.
#[derive(Clone, Debug)]
pub struct Node {
    pub meta: Meta,
    pub kind: NodeKind,
    /// The connectors whose type the file gives; the others are known from their edges.
    pub input_types: Vec<(Name, Type)>,
    pub output_types: Vec<(Name, Type)>,
}

#[derive(Clone, Debug)]
pub enum NodeKind {
    Access(Access),
    Tasklet(Box<Tasklet>),
    /// Opens a map scope.
    Map(Box<Map>),
    /// Opens a consume scope.
    Consume(Box<Consume>),
    /// Closes the scope of the given entry node.
    Exit(NodeId),
    Nested(Box<Nested>),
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
    Python(Arc<[Statement]>),
    Cpp(Arc<str>),
}

/// C++ that goes outside the graph's own function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Support {
    pub global: String,
    pub init: String,
    pub exit: String,
    /// Member declarations for the state struct.
    pub state_fields: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Tasklet {
    pub code: Code,
    pub support: Support,
    /// Names in the code that are not the symbols that they look like.
    pub ignored_symbols: Vec<Name>,
    /// In a kernel, only the threads, warps and blocks with these numbers run it.
    pub location: Vec<(GpuUnit, Range)>,
}

/// What a tasklet's `location` can select.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuUnit {
    Thread,
    Warp,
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
        Default = "Default",
        Sequential = "Sequential",
        Unrolled = "Unrolled",
        Multicore = "CPU_Multicore",
        CpuPersistent = "CPU_Persistent",
        Mpi = "MPI",
        GpuDefault = "GPU_Default",
        GpuDevice = "GPU_Device",
        GpuThreadBlock = "GPU_ThreadBlock",
    }
);

/// A scope whose iterations are independent of each other.
#[derive(Clone, Debug)]
pub struct Map {
    pub params: Vec<Name>,
    pub ranges: Subset,
    pub schedule: Schedule,
    pub unroll: bool,
    /// How many of the leading parameters the author wants shared between threads.
    pub collapse: u32,
    /// 0 leaves the choice to OpenMP.
    pub omp_threads: u32,
    /// `static`, `dynamic` or `guided`, with a chunk size that may be 0.
    pub omp_schedule: Option<(&'static str, u32)>,
    pub gpu_block_size: Option<Vec<Expr>>,
}

/// A scope that runs once for each item of a stream.
#[derive(Clone, Debug)]
pub struct Consume {
    /// The symbol that holds a worker's number.
    pub worker: Name,
    pub workers: Expr,
    /// Work ends when this holds, or when the stream is empty.
    pub condition: Option<Expr>,
    /// How many items one execution takes at most.
    pub chunk: u32,
}

/// A call of another graph. Its connectors are that graph's arguments.
#[derive(Clone, Debug)]
pub struct Nested {
    pub sdfg: Sdfg,
    /// Each inner symbol as an outer expression.
    pub symbols: IndexMap<Name, Expr>,
}

/// An operation known by name.
#[derive(Clone, Debug)]
pub struct Library {
    /// The Python class, such as `dace.libraries.blas.nodes.gemm.Gemm`.
    pub classpath: Name,
    pub schedule: Schedule,
    /// The node's attributes as they are in the file, where those at their default are often left out.
    pub properties: serde_json::Map<String, serde_json::Value>,
}

/// Joins two connectors.
#[derive(Clone, Debug, Default)]
pub struct Edge {
    pub src_connector: Option<Name>,
    pub dst_connector: Option<Name>,
    /// Without a memlet, the edge only orders its ends.
    pub memlet: Option<Memlet>,
}

/// The data that moves along an edge.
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
    pub wcr: Option<Arc<Lambda>>,
    /// The author's promise that resolved writes never collide.
    pub wcr_nonatomic: bool,
}

impl Node {
    pub fn new(label: impl Into<Name>, kind: NodeKind) -> Node {
        Node { meta: Meta::labelled(label), kind, input_types: Vec::new(), output_types: Vec::new() }
    }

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
pub fn root_name(data: &str) -> &str {
    data.split_once('.').map_or(data, |(root, _)| root)
}
