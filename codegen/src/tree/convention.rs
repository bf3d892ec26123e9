//! How outlined functions and kernels take their parameters.

use flowprobe_ir::Name;
use rustc_hash::FxHashMap;

use super::VarId;

/// The first parameter of every kernel, an `fp::gpu::Origin`.
pub(crate) const ORIGIN: &str = "fp_origin";

/// By name.
#[derive(Default)]
pub(crate) struct Conventions {
    pub functions: FxHashMap<Name, Convention>,
    pub kernels: FxHashMap<Name, KernelConvention>,
}

pub(crate) struct KernelConvention {
    pub occupancy: Occupancy,
    pub indices: Indices,
    /// The parameters that have the type of an index.
    pub narrow: Vec<VarId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Indices {
    Wide,
    Narrow,
    /// There is a version for 32 bits and one for 64.
    Either,
}

pub(crate) enum Occupancy {
    /// By the launch's `most_threads`, with the fewest blocks on a processor.
    Bounded(Option<i64>),
    Unbounded,
    Registers(u32),
}

pub(crate) struct Convention {
    /// A variable that only a probe uses is not among them, and is passed by value.
    pub parameters: FxHashMap<VarId, Passing>,
    /// Set if the function has two versions, between which this variable chooses.
    pub apart: Option<VarId>,
    /// Whether it is worth a source file of its own.
    pub is_large: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Value,
    /// A pointer that overlaps no other.
    Restrict,
    /// The same in the version for arrays that are apart.
    RestrictIfApart,
    Reference,
    /// By reference, but the function works on a copy, which can stay in a register.
    Copied,
}
