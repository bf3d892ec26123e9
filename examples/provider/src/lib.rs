//! Builds a graph into a library that is measured by a provider of our own:
//!
//! ```text
//! cargo run -p flowprobe-example-provider --example faults -- GRAPH FOLDER
//! ```

mod faults;

use std::path::{Path, PathBuf};

use flowprobe::codegen::Options;
use flowprobe::{BuildOptions, Builder, Cache, Graph, Sources};

/// Builds `graph` in `folder`, and returns the library's path.
pub fn build(graph: &Path, folder: &Path, cache: Cache) -> flowprobe::Result<PathBuf> {
    let mut providers = flowprobe::providers::builtin();
    providers.push(Box::new(faults::Faults));
    let options = Options { selections: vec!["faults".into()], ..Options::default() };
    let generated = Graph::load(graph)?.generate(&options, &mut providers)?;
    Builder::new(cache, BuildOptions::default())?.library(&Sources::from(&generated), folder)
}
