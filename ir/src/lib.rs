//! The dataflow graph: its types, DaCe's file format, validation, and facts derived from it.
//!
//! This crate knows nothing about C++ or measurement, and does no I/O: text comes in, a [`Checked`] graph goes out.
//! The JSON stops at the reader, so that the differences between DaCe's versions are settled in one place.
//!
//! | To | Use |
//! |---|---|
//! | Get a graph | [`source::decode`] and [`read`] for a file, or a [`GraphBuilder`] |
//! | Validate it | [`check()`] |
//! | Look into it | [`Sdfg`], whose [`Region`]s hold [`State`]s, which hold [`Node`]s; [`free_symbols`] |
//! | Work with sizes and indices | [`Expr`], [`Poly`], [`Subset`] |
//! | Save it | [`write()`], or [`patch`] to add marks to a file's own text |
//!
//! ```
//! use flowprobe_ir::{GraphBuilder, Type, check, free_symbols, read, write};
//!
//! let mut graph = GraphBuilder::new("double");
//! graph.array("x", Type::Float64, "N");
//! graph.state("only", |state| {
//!     state.mapped_tasklet("twice", "i=0:N", &[("a", "x[i]")], "b = 2 * a", &[("b", "x[i]")]);
//! });
//! let file = write(&graph.build()?);
//!
//! let checked = check(read(&file, &|_| unreachable!("no graph is stored apart"))?, None)?;
//! assert_eq!(checked.sdfg().data["x"].dtype, Type::Float64);
//! assert_eq!(free_symbols(checked.sdfg(), checked.dialect()), ["N"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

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
pub use reader::{Loader, MAX_JSON_DEPTH, read, read_with_sources};
pub use symbols::{Names, assigned_symbols, free_symbols};
pub use syntax::*;
pub use types::{CallbackType, StructType, Type};
pub use writer::write;

/// An identifier or a label. Short ones are stored inline, and cloning never allocates.
pub type Name = smol_str::SmolStr;
