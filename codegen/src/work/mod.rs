//! Counts the bytes and floating-point operations of each site, as expressions that a probe evaluates once.
//!
//! The pass reads the statement tree backwards. What it knows about a run of statements is in terms of the variables'
//! values at the start of that run, so an assignment is a substitution and a loop is a sum. At a site, all that is left
//! are variables that exist when it opens. Work whose amount only the data can tell is bounded, and flagged.

mod count;
mod footprint;
mod integers;
mod loops;
mod operations;
mod render;
mod sequence;
mod summary;
mod walk;

use crate::tree::{Ex, Program, Window};

/// What one execution of a site does. The expressions are of type `double`, and valid where the site opens.
#[derive(Clone, Debug)]
pub struct Work {
    /// The bytes that are read from arrays and written to them. A copy or an accumulating write counts once.
    pub bytes: Ex,
    /// An upper bound on the distinct bytes among those; zero if the site is too large to tell.
    pub distinct_bytes: Ex,
    /// Floating-point operations.
    pub flops: Ex,
    /// How far `bytes` and `flops` can be trusted.
    pub accuracy: Accuracy,
}

/// In which ways a count may be off. With neither, it is exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accuracy {
    /// It includes work that the data may skip.
    pub too_high: bool,
    /// It leaves out work that could not be counted.
    pub too_low: bool,
}

impl std::ops::BitOrAssign for Accuracy {
    fn bitor_assign(&mut self, other: Self) {
        self.too_high |= other.too_high;
        self.too_low |= other.too_low;
    }
}

/// The work of a site whose body is a call that the tree cannot see into.
#[derive(Clone, Debug)]
pub struct Routine {
    /// What it reads and writes. Each element counts once.
    pub operands: Vec<Window>,
    /// Its floating-point operations are this number times the product of `times`.
    pub flops: f64,
    /// Integers.
    pub times: Vec<Ex>,
}

/// Gives the host's sites their [`Work`]. It runs on the tree as lowering left it, while maps and copies are statements.
pub(crate) fn count(program: &mut Program) {
    let mut walker = walk::Walker::new(&program.vars, &program.call.body);
    walker.list(&mut program.call.body);
    program.text.includes.insert("\"flowprobe/work.hpp\"".to_owned());
}
