//! Builds a graph into a library that is measured by a provider of our own:
//!
//!     cargo run -p flowprobe-example-provider -- GRAPH FOLDER

mod faults;

use flowprobe::codegen::Options;
use flowprobe::{BuildOptions, Builder, Cache, Graph, Sources};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [graph, folder] = &arguments[..] else { return Err("give a graph and an output folder".into()) };

    let mut providers = flowprobe::providers::builtin();
    providers.push(Box::new(faults::Faults));
    let options = Options { selections: vec!["faults".into()], ..Options::default() };
    let generated = Graph::load(graph)?.generate(&options, &mut providers)?;

    let builder = Builder::new(Cache::from_env()?, BuildOptions::default())?;
    println!("{}", builder.library(&Sources::from(&generated), folder.as_ref())?.display());
    Ok(())
}
