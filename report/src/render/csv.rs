//! The regions as CSV, with the figures that the JSON has.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::Value;

use super::json::region;
use crate::report::Report;
use crate::select::Filter;

/// The columns before the counters, each with the JSON pointer of its value in a region.
const COLUMNS: [(&str, &str); 37] = [
    ("graph", "/graph"),
    ("path", "/path"),
    ("name", "/name"),
    ("kind", "/kind"),
    ("provider", "/provider"),
    ("clock", "/clock"),
    ("count", "/count"),
    ("sampled", "/sampled"),
    ("total_ns", "/total_ns"),
    ("self_ns", "/self_ns"),
    ("share", "/share"),
    ("min_ns", "/min_ns"),
    ("median_ns", "/median_ns"),
    ("p99_ns", "/p99_ns"),
    ("max_ns", "/max_ns"),
    ("threads", "/threads"),
    ("thread_imbalance", "/thread_imbalance"),
    ("too_short", "/too_short"),
    ("bytes", "/bytes"),
    ("distinct_bytes", "/distinct_bytes"),
    ("flops", "/flops"),
    ("work", "/work"),
    ("gb_per_s", "/gb_per_s"),
    ("gflop_per_s", "/gflop_per_s"),
    ("intensity", "/intensity"),
    ("limit", "/roofline/limit"),
    ("writes", "/writes"),
    ("source", "/source"),
    ("ranks", "/ranks"),
    ("rank_min_ns", "/rank_min/ns"),
    ("rank_min", "/rank_min/rank"),
    ("rank_median_ns", "/rank_median/ns"),
    ("rank_median", "/rank_median/rank"),
    ("rank_max_ns", "/rank_max/ns"),
    ("rank_max", "/rank_max/rank"),
    ("rank_imbalance", "/rank_imbalance"),
    ("wait_ns", "/wait_ns"),
];

/// Writes a line for each region, with a column for each counter and energy zone.
///
/// Text that a spreadsheet would take for a formula gets a `'` in front.
///
/// # Errors
///
/// Only those of `out`.
///
/// ```
/// use flowprobe_report::{Filter, Report, csv};
///
/// let report = Report::load(&["tests/released"])?;
/// let mut sheet = Vec::new();
/// csv(&report, &Filter { pattern: Some("copy_*".into()), ..Filter::default() }, &mut sheet)?;
/// assert!(String::from_utf8(sheet)?.contains(",copy_mean_to_a,copy,timer,host,15,"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn csv(report: &Report, filter: &Filter, out: impl Write) -> io::Result<()> {
    let chosen = filter.apply(report);
    let regions = || chosen.iter().map(|&index| &report.regions[index]);
    let counters: BTreeSet<&String> = regions().flat_map(|region| region.counters.keys()).collect();
    let zones: BTreeSet<&String> = regions().flat_map(|region| region.joules.keys()).collect();

    let mut writer = csv::Writer::from_writer(out);
    let names =
        counters.iter().map(|name| format!("counter:{name}")).chain(zones.iter().map(|z| format!("joules:{z}")));
    writer.write_record(COLUMNS.iter().map(|column| column.0.to_owned()).chain(names))?;
    for &index in &chosen {
        let region = region(report, index);
        let fixed = COLUMNS.iter().map(|column| region.pointer(column.1).unwrap_or(&Value::Null));
        let counted = counters.iter().map(|name| &region["counters"][name]);
        writer.write_record(fixed.chain(counted).chain(zones.iter().map(|zone| &region["joules"][zone])).map(field))?;
    }
    writer.flush()
}

fn field(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => return other.to_string(),
    };
    // A spreadsheet would take these for the start of a formula.
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        format!("'{text}")
    } else {
        text
    }
}
