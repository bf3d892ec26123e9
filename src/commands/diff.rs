//! `flowprobe diff`.

use std::path::PathBuf;

use clap::ValueHint;
use flowprobe::report::Diff;
use flowprobe::{Error, PendingFile, Result};

use super::console;
use super::report::{add_known_roofs, load, percentage};

/// The error names no more regions than this.
const MAX_NAMED: usize = 5;

/// Compare two runs, and tell change from noise
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe diff before after                  What got slower or faster
  flowprobe diff before after --fail-over 15   Exit with 1 if a region got over 15% slower")]
pub struct Args {
    /// The earlier run: a folder of reports, or one report
    #[arg(value_hint = ValueHint::AnyPath)]
    old: PathBuf,
    /// The later run
    #[arg(value_hint = ValueHint::AnyPath)]
    new: PathBuf,
    /// Fail if a region got slower by more than this, and beyond the noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_over: Option<f64>,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    /// The page of the later run, with the changes
    Html,
}

pub fn run(args: &Args) -> Result<()> {
    let (old, mut new) = (load(&[&args.old], None)?, load(&[&args.new], None)?);
    add_known_roofs(&mut new);
    let diff = Diff::new(&old, &new);
    let fill = |out: &mut dyn std::io::Write| match args.format {
        Format::Table => write!(out, "{diff}"),
        Format::Json => diff.write_json(out),
        Format::Html => diff.write_html(out),
    };
    match &args.output {
        Some(path) => PendingFile::create(path)?.finish(fill)?,
        None => console::stream(fill)?,
    }
    args.fail_over.map_or(Ok(()), |percent| gate(&diff, percent))
}

fn gate(diff: &Diff, percent: f64) -> Result<()> {
    if !diff.has_pairs() {
        let advice = "measure the same program in both, with the same providers";
        return Err(Error::new("the two runs have no region in common").help(advice));
    }
    let mut slower: Vec<_> = diff.regressions(percent).map(|change| diff.label(change)).collect();
    if slower.len() > MAX_NAMED {
        let more = slower.split_off(MAX_NAMED).len();
        slower.push(format!("and {more} more"));
    }
    if slower.is_empty() { Ok(()) } else { Err(Error::new(format!("over {percent}% slower: {}", slower.join(", ")))) }
}
