//! Lowers a checked graph to a statement tree, runs passes over the tree, and prints it as C++, CUDA or HIP.
//!
//! Generation is a graph and options in, text out. It does no I/O and never looks at what is installed, so the same
//! input gives the same bytes on any machine. No emitter knows a provider: measurement is a pass over the tree.
//!
//! ```
//! use flowprobe_codegen::{Options, generate};
//! use flowprobe_ir::{GraphBuilder, Type, check};
//!
//! let mut graph = GraphBuilder::new("twice");
//! graph.array("a", Type::Float64, "N");
//! graph.state("only", |state| {
//!     state.mapped_tasklet("double", "i=0:N", &[("x", "a[i]")], "y = 2 * x", &[("y", "a[i]")]);
//! });
//!
//! let generated = generate(&check(graph.build()?, None)?, &Options::default(), &mut [])?;
//! assert_eq!(generated.files[0].name, "twice.cpp");
//! assert!(generated.files[0].text.contains("a[i] = 2 * a[i];"));
//! # Ok::<(), flowprobe_ir::Diagnostics>(())
//! ```

#![warn(missing_docs)]

mod api;
mod dependencies;
mod describe;
mod fortran;
pub mod functions;
mod gpu;
mod host;
mod instrument;
mod lower;
pub mod names;
mod native;
mod print;
mod provider;
mod shared_exports;
mod site;
pub mod tree;
mod work;

pub use api::*;
pub use dependencies::known_dependencies;
use flowprobe_ir::{Checked, Diagnostics};
pub use fortran::fortran_module;
pub use instrument::{Selection, marks_for};
pub use native::NATIVE_LIBRARY_NODES;
pub use print::{Shown, type_name};
pub use provider::*;
pub use shared_exports::SharedExport;
pub use site::*;
pub use work::{Accuracy, Routine, Work};

/// Generates the library for `graph`, measured by those of `providers` that its marks or the options select.
///
/// # Errors
/// If the graph holds something that is not supported, or a selection is wrong. The diagnostic names the element.
///
/// ```
/// use flowprobe_codegen::{Options, generate};
///
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// assert!(generate(&graph, &Options::default(), &mut [])?.warnings.is_empty());
///
/// let timed = Options { selections: vec!["timer".into()], ..Options::default() };
/// let problems = generate(&graph, &timed, &mut []).unwrap_err();
/// assert!(problems.to_string().contains("there is no provider \"timer\""));
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
pub fn generate(
    graph: &Checked,
    options: &Options,
    providers: &mut [Box<dyn Provider>],
) -> Result<Generated, Diagnostics> {
    let mut program = lower::lower(graph, options)?;
    if !options.selections.is_empty() || has_marks(&program) {
        work::count(&mut program);
    }
    if program.uses_gpu {
        gpu::run(&mut program, graph, options)?;
        shared_exports::widen_gpu_exports(&mut program, options.vendor);
    }
    host::run(&mut program);
    names::name_variables(&mut program);
    let warnings = instrument::instrument(&mut program, graph, options, providers)?;
    let print::Output { mut files, lines } = print::print(&program, options.vendor);
    if program.needs.measuring_runtime {
        let description = describe::definition(&program, graph.sdfg(), &files, &|site| {
            lines.get(&site).map(|lines| lines.map(|n| n as usize))
        });
        files[0].text.push_str(&description);
    }
    let gpu = program.uses_gpu.then_some(options.vendor);
    Ok(Generated {
        name: program.signature.name.clone(),
        files,
        signature: program.signature,
        gpu,
        needs: program.needs,
        warnings,
    })
}

fn has_marks(program: &tree::Program) -> bool {
    let mut found = false;
    tree::walk(&program.call.body, &mut |stmt| {
        found |= matches!(stmt, tree::Stmt::Site(site, _) if !site.marks.is_empty())
    });
    found
}
