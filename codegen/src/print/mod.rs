//! Prints the statement tree.

mod expression;

pub use expression::{Shown, type_name};
