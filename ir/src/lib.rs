//! The dataflow graph: its types, DaCe's file format, validation, and facts derived from it.
//!
//! This crate knows nothing about C++ or measurement, and does no I/O: text comes in, a [`Checked`] graph goes out.
//! The JSON stops at the reader, so that the differences between DaCe's versions are settled in one place.

pub mod builder;
mod check;
mod diagnostic;
mod dialect;
mod graph;
pub mod patch;
mod reader;
pub mod source;
mod symbols;
mod syntax;
mod types;
mod writer;

pub use builder::GraphBuilder;
pub use check::{Checked, check};
pub use diagnostic::{Diagnostic, Diagnostics, Result, Within};
pub use dialect::{Passing, passing};
pub use graph::*;
pub use reader::{Loader, MAX_JSON_DEPTH, read};
pub use symbols::{Names, assigned_symbols, free_symbols};
pub use syntax::*;
pub use types::{CallbackType, StructType, Type};
pub use writer::write;

/// An identifier or a label. Short ones are stored inline, and cloning never allocates.
pub type Name = smol_str::SmolStr;
