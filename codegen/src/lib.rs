//! Lowers a checked graph to the loop IR, optimises that, turns it into a C++ tree, and prints it as C++, CUDA or HIP.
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

mod analysis;
mod api;
mod dependencies;
mod describe;
mod edit;
#[cfg(test)]
mod file_tests;
mod fortran;
pub mod functions;
mod instrument;
mod loops;
mod lower;
pub mod names;
mod native;
mod observe;
mod opt;
mod pipeline;
mod print;
mod provider;
mod reduction;
mod shared_exports;
mod site;
mod target;
pub mod tree;
mod verbatim;
mod work;

pub use api::*;
pub use dependencies::known_dependencies;
use flowprobe_ir::{Checked, Diagnostics};
pub use fortran::{fortran_module, fortran_module_with_controls};
pub use instrument::{Selection, marks_for};
pub use names::type_name;
pub use native::NATIVE_LIBRARY_NODES;
pub use pipeline::passes;
pub use provider::*;
pub use shared_exports::SharedExport;
pub use site::*;
pub use tree::shown::Shown;
pub use tree::site::{MpiCall, Routine, Site, SiteData, Work};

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
    generate_at(Level::default(), graph, options, providers)
}

/// The loop IR as text, after the pass of that name. [`passes`] lists them.
///
/// # Errors
/// If there is no such pass, or the graph holds something that is not supported.
///
/// ```
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let text = flowprobe_codegen::dump(Default::default(), &graph, &Default::default(), "lower")?;
/// assert!(text.contains("a[i] = 1"));
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
pub fn dump(level: Level, graph: &Checked, options: &Options, pass: &str) -> Result<String, Diagnostics> {
    dump_with(level.into(), graph, options, pass)
}

/// [`dump`] with more choices than the level.
///
/// # Errors
/// As for [`dump`].
pub fn dump_with(tuning: Tuning, graph: &Checked, options: &Options, pass: &str) -> Result<String, Diagnostics> {
    Ok(pipeline::dump(graph, options, tuning, pass)?)
}

/// [`generate`] at another level than the default.
///
/// # Errors
/// As for [`generate`].
pub fn generate_at(
    level: Level,
    graph: &Checked,
    options: &Options,
    providers: &mut [Box<dyn Provider>],
) -> Result<Generated, Diagnostics> {
    generate_with(level.into(), graph, options, providers)
}

/// [`generate`] with more choices than the level.
///
/// # Errors
/// As for [`generate`].
pub fn generate_with(
    tuning: Tuning,
    graph: &Checked,
    options: &Options,
    providers: &mut [Box<dyn Provider>],
) -> Result<Generated, Diagnostics> {
    let pipeline::Outcome { program, is_measured, warning } = pipeline::run(graph, options, tuning, None)?;
    let (mut program, conventions, annexes) = target::spell::program(program, is_measured);
    tree::name_variables(&mut program);
    let instrument::Woven { warnings, teams, is_sampled, traits } =
        instrument::instrument(&mut program, &annexes, graph, options, providers)?;
    let print::Output { mut files, lines, line_sites, kernels } =
        print::print(&program, &conventions, &teams, options.vendor);
    if program.needs.measuring_runtime {
        let lines = |site| lines.get(&site).map(|lines| lines.map(|n| n as usize));
        let description = describe::definition(
            &program,
            graph.sdfg(),
            &files,
            &lines,
            is_sampled.then_some(&line_sites[..]),
            &traits,
            &kernels,
        );
        files[0].text.push_str(&description);
    }
    let gpu = program.uses_gpu.then_some(options.vendor);
    Ok(Generated {
        name: program.signature.name.clone(),
        files,
        signature: program.signature,
        gpu,
        needs: program.needs,
        warnings: warning.into_iter().chain(warnings).collect(),
    })
}
