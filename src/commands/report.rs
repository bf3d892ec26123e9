//! `flowprobe report`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use flowprobe::codegen::SiteKind;
use flowprobe::report::{self, Cut, Filter, RankSet, Report, SortKey, TableOptions};
use flowprobe::{Cache, Error, PendingFile, Result, read_roofs};

use super::console;

/// Merge measurements, and show where the time went
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  flowprobe report flowprobe-reports                       The hottest lines, advice, and the tree of times
  flowprobe report flowprobe-reports --what-if flux=50     The run's time if `flux` took half as long
  flowprobe report flowprobe-reports --kind map --top 10   The ten maps that take longest
  flowprobe report flowprobe-reports --format html -o report.html")]
pub struct Args {
    /// Folders of reports, or single reports
    #[arg(required = true, value_name = "DIR|FILE", value_hint = ValueHint::AnyPath)]
    reports: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// The roofline that `flowprobe roofline -o FILE` wrote [default: the one measured on the reports' host]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    machine: Option<PathBuf>,
    /// Read only these ranks, such as 0,8-15
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankSet>,
    /// Predict the run's time if that part of the matching regions' time went away; repeatable
    #[arg(long, value_name = "PATTERN=PERCENT")]
    what_if: Vec<Cut>,

    /// A file of the program, or a folder that holds some; repeatable [default: the current folder]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    source: Vec<PathBuf>,

    /// Copy the sources that are found to the folder of the reports
    #[arg(long)]
    keep_sources: bool,

    #[command(flatten)]
    view: View,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For the terminal
    Table,
    /// For scripts
    Json,
    /// For spreadsheets
    Csv,
    /// For Perfetto and DaCe
    Trace,
    /// One interactive page
    Html,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing regions (not for html)")]
struct View {
    /// A flat list of the N regions with most self time
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// A flat list by self, total, calls, bytes, flops or imbalance
    #[arg(long, value_name = "KEY")]
    sort: Option<SortKey>,
    /// Only regions whose name, source position or written array matches; * and ? are wildcards
    #[arg(long, value_name = "PATTERN")]
    filter: Option<String>,
    /// Only these kinds of site
    #[arg(long, value_delimiter = ',', value_parser = SiteKind::ALL.map(SiteKind::word))]
    kind: Vec<String>,
    /// Only these providers
    #[arg(long, value_delimiter = ',')]
    provider: Vec<String>,
    /// Only regions with at least this share of the time
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    min_share: Option<f64>,
    /// Only the outer N levels of the tree
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Show every row of a long table
    #[arg(long)]
    all: bool,
}

impl View {
    fn options(&self) -> TableOptions {
        let filter = Filter {
            pattern: self.filter.clone(),
            kinds: self.kind.clone(),
            providers: self.provider.clone(),
            min_share: self.min_share.unwrap_or(0.0) / 100.0,
            levels: self.depth,
            top: self.top,
            sort: self.sort,
        };
        TableOptions { filter, all: self.all }
    }
}

/// A number that is not negative, with or without `%`.
pub(super) fn percentage(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    number.filter(|number| number.is_finite() && *number >= 0.0).ok_or("expected a percentage, such as 10")
}

/// Merges reports, and warns about what had to be left out.
pub(super) fn load(paths: &[impl AsRef<Path>], ranks: Option<&RankSet>) -> Result<Report> {
    let report = Report::load_ranks(paths, ranks).map_err(Error::new)?;
    report.warnings.iter().for_each(console::warn);
    Ok(report)
}

/// Gives `report` the rooflines of the host that it is from, if they were measured with this cache.
pub(super) fn add_known_roofs(report: &mut Report) {
    let path = Cache::from_env().and_then(|cache| cache.machine_file(&report.processes.host));
    let Some(path) = path.ok().filter(|path| path.exists()) else { return };
    match read_roofs(&path) {
        Ok((machine, gpu)) => (report.machine, report.gpu) = (Some(machine), gpu),
        Err(_) => console::warn(format!("ignored {}, which is damaged", path.display())),
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut report = load(&args.reports, args.ranks.as_ref())?;
    match args.machine.as_deref().map(read_roofs).transpose()? {
        Some((machine, gpu)) => (report.machine, report.gpu) = (Some(machine), gpu),
        None => add_known_roofs(&mut report),
    }
    if let Some(missing) = args.source.iter().find(|path| !path.exists()) {
        return Err(Error::new(format!("there is no source {}", missing.display())));
    }
    let told = report.warnings.len();
    report.find_sources(&args.source, usize::MAX);
    report.find_sources(&[".".into()], 1);
    if args.keep_sources {
        report.keep_sources().map_err(|cause| Error::new(format!("cannot keep the sources: {cause}")))?;
    }
    if matches!(args.format, Format::Table | Format::Json | Format::Html) {
        report.summarise_timelines();
    }
    if !args.what_if.is_empty() {
        report
            .predict(&args.what_if)
            .map_err(|why| Error::new(why).help("`flowprobe report --all` lists the regions"))?;
    }
    report.warnings[told..].iter().for_each(console::warn);
    if args.format == Format::Trace && !report.has_timeline() {
        console::warn("there is no timeline, so the trace shows totals\n  help: record one with `run --timeline`");
    }
    let fill = |out: &mut dyn Write| write(&report, args.format, &args.view.options(), out);
    match &args.output {
        Some(path) => PendingFile::create(path)?.finish(fill),
        None => console::stream(fill),
    }
}

fn write(report: &Report, format: Format, options: &TableOptions, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Table => out.write_all(report::table(report, options).as_bytes()),
        Format::Json => report::json(report, &options.filter, out),
        Format::Csv => report::csv(report, &options.filter, out),
        Format::Html => report::html(report, out),
        Format::Trace => report::trace(report, &options.filter, out).map(|lost| lost.iter().for_each(console::warn)),
    }
}
