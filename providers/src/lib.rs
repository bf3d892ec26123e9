//! The built-in providers, and [`TextProvider`] for those that a file describes.
//!
//! They use only the public [`Provider`] API, so an outside crate can do all that they do. Each writes a line or two of
//! C++ for a site; the work itself is done by `runtime/include/flowprobe/measure*` and the shared measuring runtime.
//!
//! ```
//! use flowprobe_codegen::{Options, generate};
//! use flowprobe_ir::{GraphBuilder, check};
//!
//! let mut graph = GraphBuilder::new("idle");
//! graph.state("wait", |_| {});
//! let graph = check(graph.build()?, None)?;
//!
//! let options = Options { selections: vec!["tx:state".into()], ..Options::default() };
//! let generated = generate(&graph, &options, &mut flowprobe_providers::builtin())?;
//! assert!(generated.files[0].text.contains(r#"nvtxRangePushA("state_wait");"#));
//! # Ok::<(), flowprobe_ir::Diagnostics>(())
//! ```

#![warn(missing_docs)]

mod auto;
mod counters;
mod data;
mod energy;
mod events;
mod gpu_events;
mod hotspots;
mod meter;
mod regions;
mod text;
mod timer;
mod tx;

use flowprobe_codegen::Provider;
pub use regions::regions;
pub use text::{TextError, TextProvider};

/// All built-in providers, outermost first: those that cost most stand outside those that measure most finely.
///
/// The order is that in which probes open where several providers share a site. Push a provider of your own to put it
/// innermost.
///
/// ```
/// let providers = flowprobe_providers::builtin();
/// let marked_timer = providers.iter().find(|provider| provider.dace_names().contains(&"Timer"));
/// assert_eq!(marked_timer.map(|provider| provider.name()), Some("timer"));
/// ```
pub fn builtin() -> Vec<Box<dyn Provider>> {
    vec![
        Box::new(data::Data),
        Box::new(events::Tool),
        Box::new(events::Kokkos),
        Box::new(events::Memory),
        Box::new(tx::Tx),
        Box::new(energy::Energy),
        Box::new(counters::LikwidGpu),
        Box::new(gpu_events::GpuEvents),
        Box::new(auto::Auto),
        Box::new(hotspots::Hotspots),
        Box::new(timer::Timer),
        Box::new(counters::Likwid),
        Box::new(counters::Papi),
        Box::new(counters::Perf),
    ]
}
