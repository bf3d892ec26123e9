//! The write-conflict resolutions that passes may regroup.

use flowprobe_ir::Type;

/// Write-conflict resolutions that have a name, because they may be reordered and have an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// `old + new`.
    Sum,
    /// `old * new`.
    Product,
    /// The smaller of the two. Its identity is infinity, or the largest integer.
    Min,
    /// The larger of the two. Its identity is minus infinity, or the smallest integer.
    Max,
    /// `old & new`.
    BitAnd,
    /// `old | new`.
    BitOr,
    /// `old ^ new`.
    BitXor,
    /// `old && new`.
    And,
    /// `old || new`.
    Or,
}

impl Reduction {
    /// Whether partial results may be combined in any grouping, and the identity left out, in type `ty`.
    pub fn regroups(self, ty: &Type) -> bool {
        match self {
            _ if ty.is_small_float() => false,
            Reduction::And | Reduction::Or => *ty == Type::Bool,
            Reduction::Min | Reduction::Max => !ty.is_complex(),
            _ => true,
        }
    }
}
