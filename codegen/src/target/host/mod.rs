//! Turns the host's maps into loops, teams of threads and functions.

pub mod maps;
pub mod split;
