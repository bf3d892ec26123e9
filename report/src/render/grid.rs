//! Columns that fit a terminal.

use unicode_width::UnicodeWidthStr;

use super::text::{WIDTH, fit, printable};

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
