//! The passes over the loop IR, one to a file. `pipeline.rs` has their order.
//!
//! Each asks the shared analyses, and says what it did, or why not, in a remark on the site. None looks at a mark, and
//! every site stays where it is, so the program that is timed is the one that ships.

pub mod arena;
pub mod balance;
pub mod columns;
pub mod copies;
pub mod divide;
pub mod forward;
pub mod fuse;
pub mod lanes;
pub mod merge;
pub mod narrow;
pub mod open;
pub mod options;
pub mod order;
pub mod overlap;
pub mod parallel;
pub mod private;
pub mod registers;
pub mod restrict;
pub mod scalars;
pub mod scratch;
pub mod small;
pub mod strict;
pub mod sums;
pub mod tile;
pub mod totals;
pub mod vectors;
pub mod versions;
