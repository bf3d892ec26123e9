//! Builds a graph into a library that is measured by a provider of our own:
//!
//! ```text
//! cargo run -p flowprobe-example-provider --example faults -- GRAPH FOLDER
//! ```

#![warn(missing_docs)]

mod faults;

use std::path::{Path, PathBuf};

use flowprobe::codegen::Options;
use flowprobe::{BuildOptions, Builder, Cache, Graph, Sources};

/// Builds `graph` in `folder`, and returns the library's path. Each state and map then prints its page faults.
///
/// # Errors
///
/// The graph cannot be read or compiled, or there is no C++ compiler.
///
/// ```
/// let scratch = std::env::temp_dir().join(format!("flowprobe-example-{}", std::process::id()));
/// let cache = flowprobe::Cache::open(&scratch.join("cache"), 1 << 30)?;
/// let graph = "../../fixtures/measure/sites.sdfgz".as_ref();
/// let library = flowprobe_example_provider::build(graph, &scratch, cache)?;
/// assert!(library.ends_with("libsites.so") && library.is_file());
/// # std::fs::remove_dir_all(scratch)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn build(graph: &Path, folder: &Path, cache: Cache) -> flowprobe::Result<PathBuf> {
    let mut providers = flowprobe::providers::builtin();
    providers.push(Box::new(faults::Faults));
    let options = Options { selections: vec!["faults".into()], ..Options::default() };
    let generated = Graph::load(graph)?.generate(&options, &mut providers)?;
    Builder::new(cache, BuildOptions::default())?.library(&Sources::from(&generated), folder)
}
