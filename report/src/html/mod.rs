//! One offline page. The data is embedded as JSON, and the scripts beside this file draw it, always as text nodes.

use std::io::{self, Write};

use askama::Template;
use serde_json::{Value, json};

use crate::render::json as summary;
use crate::render::sections;
use crate::report::Report;

const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 7] = [
    include_str!("common.js"),
    include_str!("layout.js"),
    include_str!("graph.js"),
    include_str!("flame.js"),
    include_str!("roofline.js"),
    include_str!("table.js"),
    include_str!("main.js"),
];

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    data: Value,
}

/// Writes the report as one HTML file that needs no network.
///
/// The page holds the graph's outline and the generated source.
///
/// # Errors
///
/// Only those of `out`.
///
/// ```
/// use flowprobe_report::{Report, html};
///
/// let mut page = Vec::new();
/// html(&Report::load(&["tests/released"])?, &mut page)?;
/// assert!(String::from_utf8(page)?.contains(r#""name":"smooth_7""#));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn html(report: &Report, mut out: impl Write) -> io::Result<()> {
    Page { data: page_data(report) }.write_into(&mut out)
}

fn page_data(report: &Report) -> Value {
    let regions = report.regions.iter().enumerate().map(|(index, region)| {
        let mut fields = summary::region(report, index);
        fields["module"] = json!(region.module);
        fields["site"] = json!(region.site);
        fields["lines"] = json!(report.site(region).lines);
        fields["verdict"] = json!(report.placement(region).map(|placement| placement.to_string()));
        fields
    });
    let modules = report.modules.iter().map(|module| {
        let description = &module.description;
        json!({"graph": description.graph, "outline": description.outline, "code": description.code})
    });
    json!({
        "regions": regions.collect::<Vec<_>>(), "modules": modules.collect::<Vec<_>>(), "machine": report.machine,
        "lines": report.is_sampled().then(|| summary::lines(report)), "processes": report.processes, "findings": ([sections::findings(report), report.warnings.clone()].concat()),
    })
}
