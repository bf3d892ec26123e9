//! The ways to change the loop IR that several passes share.

pub mod nested;
pub mod sequence;
