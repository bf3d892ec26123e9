//! Units, and columns that fit a terminal.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// No line of a table is wider than this.
pub(crate) const WIDTH: usize = 100;

/// `text` with everything that could move the cursor or reorder the line written as an escape.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_control = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_control) {
        return text.into();
    }
    text.chars().map(|c| if is_control(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// `text` made printable and no wider than `width`. Labels differ at both ends, so the middle goes.
pub(crate) fn fit(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width {
        return text.into_owned();
    }
    let tail: Vec<char> = take_columns(text.chars().rev(), width / 3).collect();
    let head = take_columns(text.chars(), width.saturating_sub(width / 3 + 1));
    head.chain(['…']).chain(tail.into_iter().rev()).collect()
}

fn take_columns(chars: impl Iterator<Item = char>, mut left: usize) -> impl Iterator<Item = char> {
    // A mark may widen the letter before it, so none is taken to be free.
    chars.take_while(move |c| left.checked_sub(c.width().unwrap_or(1).max(1)).map(|rest| left = rest).is_some())
}

/// Breaks `text` into lines at spaces, and indents all but the first.
pub(crate) fn wrap(text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(' ').map(|word| fit(word, WIDTH - 2)) {
        match lines.last_mut() {
            Some(line) if line.is_empty() => *line = word,
            Some(line) if line.width() + 1 + word.width() <= WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("  {word}")),
        }
    }
    lines.join("\n") + "\n"
}

/// `value` to three digits, in the first of `units` that leaves it under 1,000.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    for unit in units {
        if value.abs() < 999.5 {
            return format!("{}{unit}", digits(value));
        }
        value /= step;
    }
    "huge".to_owned()
}

/// `value` to three digits, or to two decimals.
pub(crate) fn digits(value: f64) -> String {
    match value.abs() {
        size if size < 9.995 => format!("{value:.2}"),
        size if size < 99.95 => format!("{value:.1}"),
        size if size < 99_999.5 => format!("{value:.0}"),
        _ => amount(value),
    }
}

pub(crate) fn time(ns: f64) -> String {
    match ns {
        ..999.5 => format!("{ns:.0} ns"),
        ..999.5e9 => scaled(ns / 1e3, 1e3, &[" µs", " ms", " s"]),
        _ => scaled(ns / 3.6e12, 1e3, &[" h", " kh"]),
    }
}

pub(crate) fn bytes(bytes: f64) -> String {
    if bytes < 999.5 { format!("{bytes:.0} B") } else { scaled(bytes / 1e3, 1e3, &[" kB", " MB", " GB", " TB", " PB"]) }
}

pub(crate) fn joules(joules: f64) -> String {
    scaled(joules * 1e6, 1e3, &[" µJ", " mJ", " J", " kJ", " MJ", " GJ"])
}

/// A count: exact while it is short.
pub(crate) fn amount(value: f64) -> String {
    match value.abs() {
        ..99_999.5 if value.fract() == 0.0 => format!("{value:.0}"),
        ..99_999.5 => digits(value),
        _ => scaled(value / 1e3, 1e3, &["k", "M", "G", "T", "P", "E"]),
    }
}

pub(crate) fn percent(fraction: f64) -> String {
    if fraction.abs() < 0.9995 { format!("{:.1}%", 100.0 * fraction) } else { amount((100.0 * fraction).round()) + "%" }
}

/// `1 rank` or `2 ranks`.
pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A table whose first column is a label and whose others are figures. A column with nothing in it is left out, and the
/// label gets the room that the figures leave.
pub(crate) struct Grid {
    rows: Vec<Row>,
}

struct Row {
    indent: usize,
    label: String,
    cells: Vec<String>,
    remark: String,
}

impl Grid {
    pub fn new(label: &str, headings: &[&str]) -> Self {
        let mut grid = Self { rows: Vec::new() };
        grid.row(0, label, headings.iter().map(|&heading| heading.to_owned()).collect());
        grid
    }

    pub fn row(&mut self, indent: usize, label: &str, cells: Vec<String>) {
        self.rows.push(Row { indent, label: printable(label).into_owned(), cells, remark: String::new() });
    }

    /// Puts a line of text under the last row.
    pub fn remark(&mut self, remark: String) {
        if let Some(row) = self.rows.last_mut() {
            row.remark = remark;
        }
    }

    /// The text, after a blank line. It is empty if there are no rows.
    pub fn finish(self) -> String {
        if self.rows.len() < 2 {
            return String::new();
        }
        let column = |at: usize| self.rows.iter().map(move |row| row.cells[at].width());
        let filled = (0..self.rows[0].cells.len()).filter(|&at| column(at).skip(1).any(|width| width > 0));
        let columns: Vec<_> = filled.map(|at| (at, column(at).max().unwrap_or(0))).collect();
        let figures: usize = columns.iter().map(|column| column.1).sum();
        let wanted = self.rows.iter().map(|row| row.indent + row.label.width()).max().unwrap_or(0);
        let gap = if wanted + figures + 2 * columns.len() <= WIDTH { 2 } else { 1 };
        let room = wanted.min(WIDTH.saturating_sub(figures + gap * columns.len()));

        let mut text = String::from("\n");
        for row in &self.rows {
            let indent = row.indent.min(room / 2);
            let mut line = " ".repeat(indent) + &fit(&row.label, room - indent);
            line += &" ".repeat(room.saturating_sub(line.width()));
            for &(at, width) in &columns {
                line += &" ".repeat(gap + width - row.cells[at].width());
                line += &row.cells[at];
            }
            text += line.trim_end();
            text.push('\n');
            if !row.remark.is_empty() {
                text += &format!("{}  ↳ {}\n", " ".repeat(indent), fit(&row.remark, WIDTH - indent - 4));
            }
        }
        text
    }
}
