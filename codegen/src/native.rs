//! Tells a caller that has DaCe at hand which library nodes it need not expand.

/// The classes of `dace.libraries` that flowprobe lowers itself, separated by white space.
///
/// ```
/// assert!(flowprobe_codegen::NATIVE_LIBRARY_NODES.split_whitespace().any(|class| class == "MatMul"));
/// ```
pub const NATIVE_LIBRARY_NODES: &str = "\
Reduce AllNode AnyNode CountLibraryNode ArgMin ArgMax Norm2
CopyLibraryNode FillLibraryNode MemsetLibraryNode MergeLibraryNode Broadcast CShift Transpose TensorTranspose
Axpy Ger MatMul Gemm BatchedMatMul Gemv Dot TensorDot Einsum
Cholesky Solve Inv Getrf Getrs Getri Potrf
Send Isend Recv Irecv Wait Waitall CommRank CommSize CommF2c CommSplit CommFree Abort
Barrier Bcast Allreduce ReduceScatter Scatter Gather Allgather Alltoall Gatherv Alltoallv
";

/// Whether `class` is listed. Lowering takes no other, so the list cannot fall behind it.
pub(crate) fn is_native(class: &str) -> bool {
    NATIVE_LIBRARY_NODES.split_ascii_whitespace().any(|listed| listed == class)
}
