//! The example as a command. It is no binary target, because `cargo install --git` wants only one in a repository.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [graph, folder] = &arguments[..] else { return Err("give a graph and an output folder".into()) };
    let library = flowprobe_example_provider::build(graph.as_ref(), folder.as_ref(), flowprobe::Cache::from_env()?)?;
    println!("{}", library.display());
    Ok(())
}
