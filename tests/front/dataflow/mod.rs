//! Random dataflow graphs, whose compiled code has to do what a plain interpreter does.
//!
//! Each seed is one program. `FLOWPROBE_TEST_SEEDS=FIRST..END` tries others than the usual ones.

mod batch;
mod build;
mod calls;
mod expr;
mod features;
mod generate;
mod interpret;
mod number;
mod program;
mod search;
mod show;
mod shrink;
mod text;
mod toolchain;
mod unit;
mod uses;

use toolchain::Toolchain;

/// One program in this many is compiled with the default flags, which takes far longer.
const OPTIMISED_EVERY: u64 = 16;

#[test]
fn random_graphs_do_what_the_interpreter_does() {
    let (optimised, others) = search::seeds(0..480).partition(|seed| seed % OPTIMISED_EVERY == 0);
    search::check(&[(optimised, Toolchain::optimised()), (others, Toolchain::unoptimised())]);
}

#[test]
#[ignore = "needs clang with libomp and ThreadSanitizer"]
fn random_graphs_have_no_races() {
    search::check(&[(search::seeds(1000..1480).collect(), Toolchain::sanitized())]);
}
