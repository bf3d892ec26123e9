//! Which function each line of a program is in. The text need not be valid.

use std::collections::HashMap;

/// For each line the one that starts its function, and the names by those lines.
type Functions = (Vec<Option<usize>>, HashMap<usize, String>);

fn identifier(text: &str) -> &str {
    text.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default()
}

/// What a line of Python leaves open for the next.
#[derive(Default)]
struct Open {
    brackets: usize,
    quote: Option<&'static str>,
    backslash: bool,
}

impl Open {
    fn is_any(&self) -> bool {
        self.brackets > 0 || self.quote.is_some() || self.backslash
    }

    fn pass(&mut self, mut rest: &str) {
        self.backslash = false;
        while let Some(letter) = rest.chars().next() {
            let mut length = letter.len_utf8();
            match (self.quote, letter) {
                (_, '\\') => {
                    length += rest[1..].chars().next().map_or(0, char::len_utf8);
                    self.backslash = length == 1;
                }
                (Some(quote), _) if rest.starts_with(quote) => (self.quote, length) = (None, quote.len()),
                (Some(_), _) => {}
                (None, '#') => break,
                (None, '(' | '[' | '{') => self.brackets += 1,
                (None, ')' | ']' | '}') => self.brackets = self.brackets.saturating_sub(1),
                (None, _) => {
                    self.quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
                    length = self.quote.map_or(length, str::len);
                }
            }
            rest = &rest[length..];
        }
        self.quote = self.quote.filter(|quote| quote.len() == 3 || self.backslash);
    }
}

/// Decorators count as part of their function, and a method has its class's name in front.
pub(super) fn python(lines: &[String]) -> Functions {
    let (mut owners, mut names) = (Vec::new(), HashMap::new());
    // Each with its indentation, and its first line or else its name as a class.
    let mut blocks: Vec<(usize, Result<usize, &str>)> = Vec::new();
    let (mut open, mut decorated) = (Open::default(), None);
    for (at, line) in lines.iter().enumerate() {
        let code = line.trim_start();
        if !open.is_any() && !code.is_empty() && !code.starts_with('#') {
            let indent = line.len() - code.len();
            blocks.truncate(blocks.partition_point(|(own, _)| *own < indent));
            let first =
                if code.starts_with('@') { *decorated.get_or_insert(at) } else { decorated.take().unwrap_or(at) };
            if let Some(rest) = code.trim_start_matches("async ").strip_prefix("def ") {
                let class = blocks.last().and_then(|(_, block)| block.err()).map(|class| format!("{class}."));
                names.insert(at, class.unwrap_or_default() + identifier(rest));
                owners.splice(first.., (first..at).map(|_| Some(at)));
                blocks.push((indent, Ok(at)));
            } else if let Some(rest) = code.strip_prefix("class ") {
                blocks.push((indent, Err(identifier(rest))));
            }
        }
        open.pass(line);
        owners.push(blocks.iter().rev().find_map(|(_, block)| block.ok()));
    }
    (owners, names)
}

pub(super) fn fortran(lines: &[String]) -> Functions {
    let (mut owners, mut names, mut blocks) = (Vec::new(), HashMap::new(), Vec::new());
    let is_unit = |word: &str| ["subroutine", "function", "program"].iter().any(|unit| word.eq_ignore_ascii_case(unit));
    for (at, line) in lines.iter().enumerate() {
        let is_comment = line.starts_with('*') || line.starts_with("C ") || line.starts_with("c ");
        let code = line.split(['!', '\'', '"', ':']).next().filter(|_| !is_comment).unwrap_or_default();
        let words = Vec::from_iter(code.split_whitespace());
        let end = words
            .first()
            .and_then(|first| first.split_at_checked(3))
            .filter(|(end, _)| end.eq_ignore_ascii_case("end"));
        let unit = words.windows(2).find(|pair| is_unit(pair[0]) && !identifier(pair[1]).is_empty());
        if let Some(pair) = unit.filter(|_| end.is_none()) {
            names.insert(at, identifier(pair[1]).to_owned());
            blocks.push(at);
        }
        owners.push(blocks.last().copied());
        if end.is_some_and(|(_, rest)| {
            is_unit(rest) || (rest.is_empty() && words.get(1).is_none_or(|word| is_unit(word)))
        }) {
            blocks.pop();
        }
    }
    (owners, names)
}

#[cfg(test)]
mod tests {
    /// Each line ends with the name of its function, or with `-`.
    fn check(find: fn(&[String]) -> super::Functions, marked: &str) {
        let (lines, expected): (Vec<_>, Vec<_>) = marked.lines().map(|line| line.rsplit_once(" | ").unwrap()).unzip();
        let (owners, names) = find(&Vec::from_iter(lines.into_iter().map(str::to_owned)));
        assert_eq!(Vec::from_iter(owners.iter().map(|owner| owner.map_or("-", |at| &names[&at]))), expected);
    }

    #[test]
    fn python_lines_belong_to_their_functions() {
        let text = "x = '(' | -\n@wrap(a, | outer\n  b) | outer\ndef outer( | outer\n): | outer\n\t''' | outer\n\
                    def no(): | outer\n''' | outer\n# ( | outer\n\tdef größe(): | größe\n\t\ty = \\ | größe\n1 | größe\n\
                    \tz = 1 | outer\nclass Model: | -\n  def step(self): | Model.step\n    pass | Model.step\nx = 2 | -";
        check(super::python, text);
    }

    #[test]
    fn fortran_lines_belong_to_their_procedures() {
        let text = "module m | -\nSUBROUTINE Step(a) | Step\n do i = 1, n ! function f | Step\n enddo | Step\n end if | Step\n\
                    contains | Step\npure real(8) function g(x) | g\nend function | g\nEND | Step\nend module | -";
        check(super::fortran, text);
    }
}
