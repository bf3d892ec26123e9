//! Indented text that knows its line numbers.

use std::fmt::{Display, Write};

use crate::site::LineSites;

const INDENT: &str = "  ";
/// Deeper code is not indented further, so that the text grows linearly with the graph.
const MAX_DEPTH: usize = 60;

#[derive(Default)]
pub struct Text {
    pub text: String,
    pub sites: LineSites,
    lines: u32,
    depth: usize,
}

impl Text {
    /// The number, from 1, that the next line will have.
    pub fn next_line(&self) -> u32 {
        self.lines + 1
    }

    /// The site that the next line will belong to.
    pub fn site(&self) -> Option<u32> {
        self.sites.last().and_then(|(_, site)| *site)
    }

    pub fn set_site(&mut self, site: Option<u32>) {
        self.sites.pop_if(|(line, _)| *line == self.lines + 1);
        if site != self.site() {
            self.sites.push((self.next_line(), site));
        }
    }

    /// `text` holds no line break.
    pub fn line(&mut self, text: impl Display) {
        (0..self.depth.min(MAX_DEPTH)).for_each(|_| self.text.push_str(INDENT));
        _ = writeln!(self.text, "{text}");
        self.lines += 1;
    }

    pub fn blank(&mut self) {
        self.verbatim("");
    }

    /// Any number of lines, as they are: indenting could change a raw string or a continued line.
    pub fn verbatim(&mut self, text: &str) {
        let text = text.strip_suffix('\n').unwrap_or(text);
        self.text.extend([text, "\n"]);
        self.lines += text.bytes().filter(|byte| *byte == b'\n').count() as u32 + 1;
    }

    /// `HEAD {`
    pub fn open(&mut self, head: impl Display) {
        let head = head.to_string();
        self.line(format_args!("{head}{}{{", if head.is_empty() { "" } else { " " }));
        self.depth += 1;
    }

    /// `} HEAD {`
    pub fn reopen(&mut self, head: impl Display) {
        self.depth -= 1;
        self.open(format_args!("}} {head}"));
    }

    /// `}TAIL`
    pub fn close(&mut self, tail: impl Display) {
        self.depth -= 1;
        self.line(format_args!("}}{tail}"));
    }

    pub fn mark(&self) -> (usize, u32) {
        (self.text.len(), self.lines)
    }

    /// What has been written since `mark`.
    pub fn since(&self, (bytes, lines): (usize, u32)) -> Text {
        let sites = &self.sites[self.sites.partition_point(|(line, _)| *line <= lines)..];
        let sites = sites.iter().map(|(line, site)| (line - lines, *site)).collect();
        Text { text: self.text[bytes..].to_owned(), sites, lines: 0, depth: self.depth }
    }

    pub fn paste(&mut self, other: &Text) {
        self.adopt_sites(other);
        self.verbatim(&other.text);
    }

    pub fn paste_outdented(&mut self, other: &Text) {
        self.adopt_sites(other);
        other.text.lines().for_each(|line| self.verbatim(line.strip_prefix(INDENT).unwrap_or(line)));
    }

    fn adopt_sites(&mut self, other: &Text) {
        self.sites.extend(other.sites.iter().map(|(line, site)| (self.lines + line, *site)));
    }
}
