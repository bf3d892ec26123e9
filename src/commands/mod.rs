//! One module for each subcommand, and what they share. They only translate between the terminal and the library.

pub mod build;
pub mod check;
pub mod completions;
pub mod console;
pub mod diff;
pub mod doctor;
mod flags;
pub mod instrument;
pub mod providers;
pub mod regions;
pub mod report;
pub mod roofline;
pub mod run;
