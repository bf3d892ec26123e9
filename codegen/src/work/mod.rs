//! Counts the bytes and floating-point operations of each site, as formulas that a probe evaluates once.
//!
//! It reads the loop IR backwards. What it knows about a run of statements is in terms of the variables' values at the
//! start of that run, so an assignment is a substitution and a loop is a sum. At a site, all that is left are variables
//! that exist when it opens. Work whose amount only the data can tell is bounded, and flagged.

mod count;
mod footprint;
mod integers;
mod nesting;
mod operations;
mod sequence;
mod summary;
mod walk;

use crate::loops::Program;

/// Gives the host's sites their work and their nesting. It runs before any pass but those that fuse.
pub(crate) fn count(program: &mut Program) {
    program.with_call(|program, body, _| walk::Walker::new(program).list(body));
    program.with_call(|program, body, call| {
        nesting::survey(body, &mut program.sites);
        program.sites[call].nesting.is_call = true;
    });
    program.text.include("flowprobe/work.hpp");
}
