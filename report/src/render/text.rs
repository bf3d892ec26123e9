//! Words for a terminal: made safe to print, shortened and wrapped.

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

/// `1 rank` or `2 ranks`.
pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The line under a table that shows only `max_rows` of its `rows`, if it needs one.
pub(crate) fn left_out(rows: usize, max_rows: usize, noun: &str) -> String {
    if rows > max_rows {
        format!("{} not shown; --all shows them\n", plural(rows - max_rows, noun))
    } else {
        String::new()
    }
}
