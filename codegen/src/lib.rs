//! Lowers a checked graph to a statement tree, runs passes over the tree, and prints it as C++, CUDA or HIP.
//!
//! Generation is a graph and options in, text out. It does no I/O and never looks at what is installed, so the same
//! input gives the same bytes on any machine. No emitter knows a provider: measurement is a pass over the tree.

mod api;
mod dependencies;
#[allow(dead_code)]
mod describe;
mod fortran;
pub mod functions;
#[allow(dead_code)]
mod instrument;
#[allow(dead_code)]
pub mod names;
mod print;
mod provider;
mod site;
pub mod tree;
#[allow(dead_code)]
mod work;

pub use api::*;
pub use dependencies::known_dependencies;
use flowprobe_ir::{Checked, Diagnostic, Diagnostics};
pub use fortran::fortran_module;
pub use instrument::{Selection, marks_for};
pub use print::{Shown, type_name};
pub use provider::*;
pub use site::*;
pub use work::{Accuracy, Routine, Work};

/// Generates the library for `graph`, measured by those of `providers` that its marks or the options select.
pub fn generate(
    _graph: &Checked,
    _options: &Options,
    _providers: &mut [Box<dyn Provider>],
) -> Result<Generated, Diagnostics> {
    Err(Diagnostic::new("lowering is not supported").into())
}
