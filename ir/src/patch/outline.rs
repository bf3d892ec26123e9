//! Where in a graph's text its elements are. `serde_json` gives no positions, and rejects Python's `NaN`.

use std::ops::Range;

use crate::{Diagnostic, MAX_JSON_DEPTH, Result};

/// The members that lead to an element or hold its marks. All others are skipped.
const KEPT: &[&str] = &["type", "id", "attributes", "nodes", "branches", "sdfg", "instrument", super::META];

/// A JSON value with its place in the text.
pub struct Value<'t> {
    pub span: Range<usize>,
    content: Content<'t>,
}

enum Content<'t> {
    /// A number, a word, or a string without its quotes and with its escapes unresolved.
    Token(&'t str),
    List(Vec<Value<'t>>),
    Object(Vec<(&'t str, Value<'t>)>),
}

impl<'t> Value<'t> {
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Content::Object(members) = &self.content else { return None };
        members.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn token(&self) -> &'t str {
        if let Content::Token(token) = self.content { token } else { "" }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.content, Content::Object(_))
    }
}

/// The outline of `text`, whose syntax the reader has checked.
pub fn of(text: &str) -> Result<Value<'_>> {
    Scanner { text, at: 0 }
        .value(0)
        .filter(Value::is_object)
        .ok_or_else(|| Diagnostic::new("the file is not a JSON object"))
}

struct Scanner<'t> {
    text: &'t str,
    at: usize,
}

impl<'t> Scanner<'t> {
    /// The next byte that is neither white space nor a separator.
    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().iter().position(|byte| !byte.is_ascii_whitespace() && !matches!(byte, b',' | b':'))?;
        self.rest().first().copied()
    }

    fn rest(&self) -> &'t [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn value(&mut self, depth: usize) -> Option<Value<'t>> {
        let first = self.peek().filter(|_| depth <= MAX_JSON_DEPTH)?;
        let start = self.at;
        let content = match first {
            b'{' => Content::Object(self.until(b'}', |scanner| {
                let (key, value) = (scanner.value(depth + 1)?.token(), scanner.value(depth + 1)?);
                Some(KEPT.contains(&key).then_some((key, value)))
            })?),
            b'[' => Content::List(self.until(b']', |scanner| scanner.value(depth + 1).map(Some))?),
            b'"' => Content::Token(self.string()?),
            _ => {
                self.at +=
                    self.rest().iter().position(|byte| b" \t\r\n,]}".contains(byte)).filter(|length| *length > 0)?;
                Content::Token(&self.text[start..self.at])
            }
        };
        Some(Value { span: start..self.at, content })
    }

    /// What `part` keeps of everything between this bracket and its `closing` one.
    fn until<T>(&mut self, closing: u8, part: impl Fn(&mut Self) -> Option<Option<T>>) -> Option<Vec<T>> {
        let mut parts = Vec::new();
        self.at += 1;
        while self.peek()? != closing {
            parts.extend(part(self)?);
        }
        self.at += 1;
        Some(parts)
    }

    fn string(&mut self) -> Option<&'t str> {
        self.at += 1;
        let start = self.at;
        loop {
            self.at += self.rest().iter().position(|byte| matches!(byte, b'"' | b'\\'))? + 1;
            if self.text.as_bytes()[self.at - 1] == b'"' {
                return Some(&self.text[start..self.at - 1]);
            }
            self.at += 1;
        }
    }
}
