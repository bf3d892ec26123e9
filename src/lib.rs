//! Compiles DaCe dataflow graphs (SDFGs) to instrumented C++, CUDA and HIP, builds them, and runs them.
//!
//! This crate is the part that touches the machine: files, compilers, the build cache and child processes. The graph
//! is in [`ir`], code generation in [`codegen`], the built-in ways of measuring in [`providers`], and the reading of
//! measurements in [`report`].
//!
//! ```
//! use flowprobe::{Arguments, Array, Arrays, BuildOptions, Builder, Cache, Graph, Program, RunOptions};
//!
//! # fn main() -> flowprobe::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//! let graph = Graph::load("fixtures/driver/lifetime_external/graph.sdfgz")?;
//! let generated = graph.generate(&Default::default(), &mut flowprobe::providers::builtin())?;
//!
//! let builder = Builder::new(Cache::open(folder, 1 << 30)?, BuildOptions::default())?;
//! let program = Program::build(&builder, &generated)?;
//!
//! // `N` follows from the shape of `a`, and `b` gets seeded values.
//! let given = Arrays::from([("a".to_owned(), Array::new(&[3], &[1.0, 2.0, 3.0]))]);
//! let outcome = program.run(Arguments::bind(&generated.signature, given, 0)?, &RunOptions::default())?;
//! assert_eq!(outcome.outputs["b"].shape(), [3]);
//! # Ok(())
//! # }
//! ```
//!
//! Building and running a graph executes the code in its tasklets. Loading one and generating code do not.
//! The deepest graphs that the reader accepts need a thread with [`STACK_BYTES`] of stack.

#![warn(missing_docs)]

pub mod array;
mod build;
mod error;
mod graph;
mod machine;
mod output;
mod run;

pub use array::{Array, Arrays};
pub use build::{Blas, BuildOptions, Builder, Cache, Event, Finding, Flags, Memo, Sources};
pub use error::{Error, Result};
pub use flowprobe_ir::{GraphBuilder, Type};
pub use graph::{Graph, GraphFile};
pub use machine::{read_machine, read_roofs, write_machine, write_roofs};
pub use output::PendingFile;
pub use run::{Arguments, Outcome, Program, Rank, RunOptions, entry_unit};
pub use {
    flowprobe_codegen as codegen, flowprobe_ir as ir, flowprobe_providers as providers, flowprobe_report as report,
};

/// Enough stack for every pass over a graph that is nested as deeply as the limits allow.
pub const STACK_BYTES: usize = 128 << 20;

/// Runs the manual's example of the builder as a test.
#[cfg(doctest)]
#[doc = include_str!("../docs/building-graphs.md")]
struct BuildingGraphs;
