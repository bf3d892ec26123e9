//! `flowprobe instrument`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use flate2::Compression;
use flate2::write::GzEncoder;
use flowprobe::codegen::marks_for;
use flowprobe::ir::patch::add_marks;
use flowprobe::{Error, Graph, GraphFile, PendingFile, Result};

use super::console;
use super::flags::{GraphFlags, MeasureFlags};

/// Store selections in a graph as marks; everything else in the file stays as it is
#[derive(clap::Args)]
#[command(mut_arg("selections", |arg| arg.required(true)), after_help = "\
Examples:
  flowprobe instrument model.sdfg -i timer:state -o timed.sdfg
  flowprobe instrument model.sdfgz -i tx -i 'papi:map=*flux*' -o marked.sdfgz")]
pub struct Args {
    #[command(flatten)]
    input: GraphFlags,

    #[command(flatten)]
    measure: MeasureFlags,

    /// The file to write, gzipped if it ends in .sdfgz or .gz; - for standard output
    #[arg(short, long, value_name = "GRAPH2", value_hint = ValueHint::FilePath)]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let providers = args.measure.providers(&args.measure.provider_texts()?)?;
    let file = GraphFile::read(&args.input.graph)?;
    let path = file.path().to_owned();
    let text = file.into_text()?;
    let graph = Graph::parse(&text, &path, args.input.dialect())?;
    let in_file = |problem| Error::new(format!("{}: {problem}", path.display()));

    let mut marks = Vec::new();
    for selection in &args.measure.selections {
        let own = marks_for(graph.checked(), std::slice::from_ref(selection), &providers).map_err(in_file)?;
        if own.is_empty() {
            console::warn(format!("the selection {selection:?} matches nothing"));
        }
        marks.extend(own);
    }
    write(&args.output, &add_marks(&text, &marks).map_err(in_file)?)
}

fn write(path: &Path, text: &str) -> Result<()> {
    if path == Path::new("-") {
        return console::print(text);
    }
    PendingFile::create(path)?.finish(|file| {
        if path.extension().is_some_and(|extension| extension == "sdfgz" || extension == "gz") {
            let mut encoder = GzEncoder::new(file, Compression::default());
            encoder.write_all(text.as_bytes()).and_then(|()| encoder.try_finish())
        } else {
            file.write_all(text.as_bytes())
        }
    })
}
