//! Small graphs on which a compiler easily goes wrong, each with NumPy's result.

use crate::support::Sandbox;

/// A test for each folder of `fixtures/faults`, with its tolerance and the size of the default team.
macro_rules! cases {
    ($($(#[$about:meta])* $name:ident: tolerance $tolerance:literal, threads $threads:literal;)*) => {$(
        $(#[$about])*
        #[test]
        fn $name() {
            let (sandbox, case) = (Sandbox::new(), concat!("faults/", stringify!($name)));
            let mut command = sandbox.case_command(case, &[]);
            sandbox.check_case_with(command.env("OMP_NUM_THREADS", stringify!($threads)), case, $tolerance);
        }
    )*};
}

cases! {
    /// An inner map's parameter hides the parallel map's, so every thread sums into every element.
    shadowed_index_sum: tolerance 1e-10, threads 4;
    /// Each `i` updates its own element in place, which is safe as long as threads divide only the first axis.
    threaded_axis_reordered: tolerance 0.0, threads 4;
    /// The first axis keeps a `wcr_nonatomic` checksum apart, while two other sums would prefer the second.
    threaded_axis_nonatomic: tolerance 0.0, threads 4;
    /// A copy resolves a long array into one element, with a lambda that is no plain sum.
    resolving_copy_to_element: tolerance 0.0, threads 4;
    /// Iterations reach one element through a view with a stride of zero.
    sum_through_zero_stride: tolerance 1e-10, threads 4;
    /// A map asks for more threads than the default team has, and each fills its own `CPU_ThreadLocal` array.
    thread_local_large_team: tolerance 0.0, threads 1;

    /// A map fills one row of a transient. In the next state, a map fills the other row and reads both.
    carried_across_states: tolerance 1e-10, threads 2;
    /// A transient of SDFG lifetime, sized by a symbol that an edge assigns, gains one element in each iteration.
    carried_across_iterations: tolerance 1e-10, threads 2;
    /// A sequential map pops items into a scalar, and the next state reads the last of them.
    stream_pop_to_scalar: tolerance 1e-10, threads 2;

    /// A range divides by zero in a branch that does not run.
    guarded_division: tolerance 1e-10, threads 2;
    /// A map over `0:K:S`, where both are zero, runs no iteration.
    empty_range_step_zero: tolerance 1e-10, threads 2;

    /// A temporary of `N // 2**K` elements is filled and summed.
    size_over_symbolic_power: tolerance 1e-10, threads 2;
    /// A map covers a coarse grid of `N // 2**K` points.
    coarse_grid_size: tolerance 1e-10, threads 2;
    /// A map over `ceiling(Max(1, N / 4))` tiles has three for `N = 9`.
    ceiling_of_clamped_fraction: tolerance 1e-10, threads 2;

    /// A tasklet's variable starts as -1 and is only sometimes given an unsigned value.
    local_stays_signed: tolerance 0.0, threads 2;
    /// A loop counts down to zero from an unsigned size.
    unsigned_size_counts_down: tolerance 1e-10, threads 2;
    /// `1 << n` for an int64 `n` of 31 and more.
    literal_shifted_by_int64: tolerance 1e-10, threads 2;
    /// A Python tasklet casts with the names of C's types.
    c_type_casts: tolerance 1e-10, threads 2;

    /// `floor(x / width)` where `x` is a whole multiple of `width`.
    floor_of_exact_quotient: tolerance 1e-10, threads 2;
    /// The error of rounding doubles to single precision.
    rounding_to_single_lost: tolerance 0.0, threads 2;

    /// A tasklet calls `norm`, which the graph's global code defines.
    own_function_named_norm: tolerance 1e-10, threads 2;
    /// `out = inp` between connectors of whole arrays assigns a pointer, and moves no data.
    pointer_assignment: tolerance 1e-10, threads 2;
}
