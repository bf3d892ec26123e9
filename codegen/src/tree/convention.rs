//! How outlined functions take their parameters.

use flowprobe_ir::Name;
use rustc_hash::FxHashMap;

use super::VarId;

/// By the function's name.
pub(crate) type Conventions = FxHashMap<Name, Convention>;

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
