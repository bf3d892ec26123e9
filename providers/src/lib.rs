//! The built-in providers, one module each.
//!
//! They use only the public [`Provider`] API, so an outside crate can do all that they do. Each writes a line or two of
//! C++ for a site; the work itself is done by `runtime/include/flowprobe/measure*` and the shared measuring runtime.

mod counters;
mod data;
mod energy;
mod events;
mod gpu_events;
mod meter;
mod text;
mod timer;
mod tx;

use flowprobe_codegen::Provider;
pub use text::{TextError, TextProvider};

/// All built-in providers, outermost first: those that cost most stand outside those that measure most finely.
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
        Box::new(timer::Timer),
        Box::new(counters::Likwid),
        Box::new(counters::Papi),
    ]
}
