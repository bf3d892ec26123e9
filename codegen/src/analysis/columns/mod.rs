//! Whether a run of statements keeps the columns of its arrays apart, so that it could be run for one column at a time.
//!
//! A loop and an axis of an array go together where the counter, give or take a constant, is the index. That links
//! them into families, and each family is a way to number columns. It holds for a run if every array that the run writes
//! is only used inside the family's loops and at the iteration's own column. What the run does outside those loops is
//! then the same for every column, and may be repeated so long as it changes nothing but the run's own variables.

mod families;
mod outline;
mod verdict;

pub use families::{Families, Family};
pub use outline::{Outline, Use};
pub use verdict::{Lie, Verdict};
