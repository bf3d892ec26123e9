//! What it takes for results to be the same bits at any level and with any number of threads: each element gets its
//! updates from one thread, in the graph's own order.

use flowprobe_ir::Diagnostic;

use crate::analysis::ordered::ordered_update;
use crate::loops::{Program, Sharing};
use crate::site::Context;

/// The macro tells the runtime's routines.
const FLAGS: [&str; 2] = ["-DFP_STRICT", "-ffp-contract=off"];
/// So many are named in a warning.
const NAMED: usize = 3;

/// Makes the program strict. The graph's word that an update needs no atomics says nothing about its order.
pub fn begin(program: &mut Program) {
    program.is_strict = true;
    program.needs.compile_flags.extend(FLAGS.map(String::from));
    program.top_down(&mut |_, stmt, around| {
        if around.context != Context::Device
            && ordered_update(stmt).is_some_and(|(_, own)| own.sharing == Sharing::Alone)
        {
            stmt.resolution().into_iter().for_each(|(_, own)| own.sharing = Sharing::Undecided);
        }
    });
}

/// Names the places where a GPU's threads decide the order.
pub fn uncovered(program: &mut Program) -> Option<Diagnostic> {
    let mut places = indexmap::IndexSet::new();
    program.top_down(&mut |program, stmt, around| {
        if ordered_update(stmt).is_some_and(|(_, own)| matches!(own.sharing, Sharing::Atomic | Sharing::Gathered)) {
            places.insert(program.sites[around.site].describe());
        }
    });
    let named = Vec::from_iter(places.iter().take(NAMED).map(String::as_str)).join(", ");
    let message =
        format!("strict arithmetic does not cover updates by a GPU's threads, in {} place(s): {named}", places.len());
    (!places.is_empty())
        .then(|| Diagnostic::new(message).help("their order, and so the rounding, can differ between runs"))
}
