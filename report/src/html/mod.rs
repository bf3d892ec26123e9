//! One offline page. The data is embedded as JSON, and the scripts beside this file draw it, always as text nodes.
//!
//! Every figure arrives as the text that the terminal has for it.

mod data;

use std::io::{self, Write};

use askama::Template;
use serde_json::Value;

use crate::diff::Diff;
use crate::report::Report;

const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 11] = [
    include_str!("common.js"),
    include_str!("state.js"),
    include_str!("layout.js"),
    include_str!("graph.js"),
    include_str!("flame.js"),
    include_str!("roofline.js"),
    include_str!("table.js"),
    include_str!("answers.js"),
    include_str!("source.js"),
    include_str!("code.js"),
    include_str!("main.js"),
];

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    data: Value,
}

/// Writes the report as one HTML file that needs no network.
///
/// The page holds the graph's outline, the generated source, and the user's sources that were found.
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
    Page { data: data::page(report, None) }.write_into(&mut out)
}

impl Diff<'_> {
    /// Writes the page of the new run, with the change of each region, line and function.
    ///
    /// # Errors
    ///
    /// Only those of `out`.
    pub fn write_html(&self, mut out: impl Write) -> io::Result<()> {
        Page { data: data::page(self.new, Some(self)) }.write_into(&mut out)
    }
}
