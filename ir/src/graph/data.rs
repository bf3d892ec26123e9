//! Data containers: what they hold, their layout, and where and how long they live.

use std::sync::Arc;

use super::spelled::spelled;
use super::subset::product;
use crate::{BinaryOp, Expr, Name, Poly, Range, Subset, Type};

/// Describes one container: what it holds, its layout, and where and how long it lives.
///
/// It is DaCe's data descriptor, an entry of `sdfg.arrays`.
///
/// ```
/// use flowprobe_ir::{Data, Expr, Type};
///
/// let grid = Data::array(Type::Float64, vec![Expr::name("M"), Expr::name("N")]).transient();
/// assert_eq!(grid.strides, [Expr::name("N"), Expr::Int(1)]);
/// assert_eq!(grid.whole().to_string(), "0:M, 0:N");
/// assert!(grid.is_allocated());
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    /// How its elements are organised.
    pub kind: DataKind,
    /// Whether it has memory of its own, or looks at another container's.
    pub binding: Binding,
    /// The type of one element. That of a structure is its struct, not a pointer to it.
    pub dtype: Type,
    /// `[1]` for a scalar or a structure.
    pub shape: Vec<Expr>,
    /// In elements, one for each dimension.
    pub strides: Vec<Expr>,
    /// Added to the index of each dimension.
    pub offset: Vec<Expr>,
    /// The number of elements to allocate.
    pub total_size: Expr,
    /// How many elements of a transient's allocation come before its first.
    pub start_offset: Expr,
    /// Whether the graph owns the memory; otherwise it is an argument.
    pub transient: bool,
    /// The memory space that it is in.
    pub storage: Storage,
    /// When a transient is allocated and freed. It means nothing for an argument.
    pub lifetime: Lifetime,
    /// In bytes; 0 leaves the choice to the compiler.
    pub alignment: u32,
    /// Whether an argument may overlap another.
    pub may_alias: bool,
    /// Whether device memory comes from the stream-ordered pool.
    pub pool: bool,
}

/// The class of a container in DaCe, apart from being a view or a reference.
#[derive(Clone, Debug, PartialEq)]
pub enum DataKind {
    /// One value. As an argument of the whole program it is passed by value.
    Scalar,
    /// Elements at strided positions of one block of memory.
    Array,
    /// An array of queues.
    Stream,
    /// A C struct whose array and structure members are pointers.
    Structure(Arc<[(Name, Data)]>),
    /// An array of pointers to containers of the given description.
    Containers(Arc<Data>),
}

/// Whether a container has memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// It has: the graph allocates it, or the caller passes it.
    Own,
    /// Each access node is bound to another container by one of its edges.
    View,
    /// Points where the last edge into a `set` connector pointed it.
    Reference,
}

spelled!(
    /// The memory space of a container.
    ///
    /// ```
    /// use flowprobe_ir::Storage;
    ///
    /// assert_eq!(Storage::named("StorageType.GPU_Global"), Storage::GpuGlobal);
    /// assert_eq!(Storage::Pinned.name(), "CPU_Pinned");
    /// ```
    Storage {
        /// Follows from the schedule of the scope that it is used in.
        Default = "Default",
        /// A local variable of the thread that uses it.
        Register = "Register",
        /// The host's ordinary memory.
        Heap = "CPU_Heap",
        /// Page-locked host memory, which a GPU can copy from while the host goes on.
        Pinned = "CPU_Pinned",
        /// Host memory with one instance for each thread.
        ThreadLocal = "CPU_ThreadLocal",
        /// The GPU's main memory.
        GpuGlobal = "GPU_Global",
        /// On-chip memory with one instance for each thread block.
        GpuShared = "GPU_Shared",
    }
);

spelled!(
    /// How long a transient lives.
    Lifetime {
        /// As long as the innermost scope that holds all its uses.
        Scope = "Scope",
        /// As long as the state that uses it, even if a map in it would do; or as the graph, if several do.
        State = "State",
        /// As long as one execution of the graph that declares it.
        Sdfg = "SDFG",
        /// As long as one call of the whole program.
        Global = "Global",
        /// From the library's initialisation to its exit, so it keeps its content between calls.
        Persistent = "Persistent",
        /// Like `Persistent`, in a workspace that the caller provides.
        External = "External",
    }
);

impl Storage {
    /// Whether only a GPU can address it.
    pub fn is_device(&self) -> bool {
        matches!(self, Storage::GpuGlobal | Storage::GpuShared)
    }
}

impl Data {
    /// A dense row-major array argument.
    pub fn array(dtype: Type, shape: Vec<Expr>) -> Data {
        Data {
            kind: DataKind::Array,
            binding: Binding::Own,
            dtype,
            strides: (1..=shape.len()).map(|after| product(shape[after..].iter().cloned())).collect(),
            offset: vec![Expr::Int(0); shape.len()],
            total_size: product(shape.iter().cloned()),
            start_offset: Expr::Int(0),
            shape,
            transient: false,
            storage: Storage::Default,
            lifetime: Lifetime::Scope,
            alignment: 0,
            may_alias: false,
            pool: false,
        }
    }

    /// A scalar argument.
    pub fn scalar(dtype: Type) -> Data {
        Data { kind: DataKind::Scalar, ..Data::array(dtype, vec![Expr::Int(1)]) }
    }

    /// The same, owned by the graph.
    #[must_use]
    pub fn transient(self) -> Data {
        Data { transient: true, ..self }
    }

    /// Whether the graph has to provide its memory.
    pub fn is_allocated(&self) -> bool {
        self.transient && self.binding == Binding::Own
    }

    /// The member `name` of a structure, or of the structures that this array holds.
    pub fn member(&self, name: &str) -> Option<&Data> {
        match &self.kind {
            DataKind::Structure(members) => members.iter().find(|(member, _)| member == name).map(|(_, data)| data),
            DataKind::Containers(element) => element.member(name),
            _ => None,
        }
    }

    /// The subset that selects every element.
    pub fn whole(&self) -> Subset {
        let range = |(size, offset): (&Expr, &Expr)| {
            let start = Poly::of(&Expr::binary(BinaryOp::Sub, Expr::Int(0), offset.clone())).to_expr();
            let end =
                Expr::binary(BinaryOp::Add, start.clone(), Expr::binary(BinaryOp::Sub, size.clone(), Expr::Int(1)));
            Range::new(start, Poly::of(&end).to_expr(), Expr::Int(1))
        };
        Subset(self.shape.iter().zip(&self.offset).map(range).collect())
    }
}
