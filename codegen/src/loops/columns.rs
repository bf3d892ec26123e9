//! How some code is cut into blocks of columns, each of which runs all of it.

use super::{Buffer, Expr, VarId};

/// Columns are numbered. An iteration of a column loop works on one, and no other column has any part in that.
#[derive(Clone, Debug)]
pub struct Columns {
    /// The counter of each column loop, and what is added to it to give the column.
    pub loops: Vec<(VarId, i64)>,
    /// The first column, and that after the last. Both can be evaluated before the code.
    pub span: [Expr; 2],
    /// The temporaries that the code allocates, of which a block needs only its own columns.
    pub narrowed: Vec<Narrowed>,
    /// Whether neighbouring columns lie side by side in memory.
    pub are_lanes: bool,
    /// About how much of the cache one column takes at a time.
    pub bytes: Expr,
}

#[derive(Clone, Debug)]
pub struct Narrowed {
    /// It is dense.
    pub buffer: Buffer,
    /// Its axes from the smallest stride to the largest.
    pub order: Vec<usize>,
    /// The axis along which the columns lie, and what is added to its index to give the column.
    pub axis: usize,
    pub offset: i64,
}
