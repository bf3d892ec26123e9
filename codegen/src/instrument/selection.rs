//! Selections of the form `PROVIDER[:KIND,...][=GLOB]`.

use crate::provider::Provider;
use crate::site::SiteKind;
use flowprobe_ir::{Diagnostic, Name, Result, Within, refuse};

/// A parsed selection. A mark in a graph is one too, usually with neither kinds nor a pattern.
///
/// ```
/// use flowprobe_codegen::{Selection, SiteKind};
///
/// # use flowprobe_codegen::{Answer, Library, Place, Provider, Support};
/// # struct Clock;
/// # impl Provider for Clock {
/// #     fn name(&self) -> &str { "clock" }
/// #     fn summary(&self) -> &str { "" }
/// #     fn probe(&self, _: &Place<'_>) -> Answer { Ok(None) }
/// #     fn support(&self, _: &Library<'_>) -> Support { Support::default() }
/// # }
/// let providers: [Box<dyn Provider>; 1] = [Box::new(Clock)];
/// let selection = Selection::parse("clock:map,copy=*flux*", &providers)?;
/// assert_eq!(selection.kinds, [SiteKind::Map, SiteKind::Copy]);
/// assert_eq!(selection.glob.as_deref(), Some("*flux*"));
/// assert!(Selection::parse("clock:mop", &providers).is_err());
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The provider's position in the list that the selection was parsed against.
    pub provider: usize,
    /// The provider's name or one of its DaCe names, whichever was written, in its proper letter case.
    pub spelling: Name,
    /// None means all that the provider suits, except tasklets and what lies inside a map.
    pub kinds: Vec<SiteKind>,
    /// Has to match a site's whole name or label. `*` is any run of characters, and `?` any one.
    pub glob: Option<String>,
}

fn listed<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().collect::<Vec<_>>().join(", ")
}

fn find_provider(name: &str, providers: &[Box<dyn Provider>]) -> Result<(usize, Name)> {
    for (index, provider) in providers.iter().enumerate() {
        let mut spellings = std::iter::once(provider.name()).chain(provider.dace_names().iter().copied());
        if let Some(spelling) = spellings.find(|spelling| spelling.eq_ignore_ascii_case(name)) {
            return Ok((index, spelling.into()));
        }
    }
    refuse!("there is no provider {name:?}"; help: "the providers are {}", listed(providers.iter().map(|each| each.name())))
}

fn parse_kind(word: &str, provider: &dyn Provider) -> Result<SiteKind> {
    let suited = || listed(SiteKind::ALL.into_iter().filter(|kind| provider.suits(*kind)).map(SiteKind::word));
    match SiteKind::named(word.trim()) {
        Some(kind) if provider.suits(kind) => Ok(kind),
        Some(_) => {
            refuse!("`{}` does not measure the kind {word:?}", provider.name(); help: "it measures {}", suited())
        }
        None => refuse!("there is no kind of site {word:?}"; help: "`{}` measures {}", provider.name(), suited()),
    }
}

/// Whether all of `text` matches `glob`, in which `*` is any run of characters and `?` any one.
fn glob_matches(glob: &str, text: &str) -> bool {
    let (glob, text): (Vec<char>, Vec<char>) = (glob.chars().collect(), text.chars().collect());
    let (mut at_glob, mut at_text, mut last_star) = (0, 0, None);
    while at_text < text.len() {
        match (glob.get(at_glob), last_star) {
            (Some('*'), _) => (at_glob, last_star) = (at_glob + 1, Some((at_glob + 1, at_text))),
            (Some(&letter), _) if letter == '?' || letter == text[at_text] => {
                (at_glob, at_text) = (at_glob + 1, at_text + 1)
            }
            (_, Some((after, taken))) => (at_glob, at_text, last_star) = (after, taken + 1, Some((after, taken + 1))),
            (_, None) => return false,
        }
    }
    glob[at_glob..].iter().all(|letter| *letter == '*')
}

impl Selection {
    /// Parses a selection from the command line.
    pub fn parse(text: &str, providers: &[Box<dyn Provider>]) -> Result<Selection> {
        Selection::parse_mark(text, providers).within(|| format!("selection {text:?}"))
    }

    pub(super) fn parse_mark(text: &str, providers: &[Box<dyn Provider>]) -> Result<Selection> {
        let (head, glob) = text.split_once('=').map_or((text, None), |(head, glob)| (head, Some(glob)));
        let (name, kinds) = head.split_once(':').map_or((head, None), |(name, kinds)| (name, Some(kinds)));
        let (provider, spelling) = find_provider(name.trim(), providers)?;
        let kinds =
            kinds.into_iter().flat_map(|list| list.split(',')).map(|word| parse_kind(word, &*providers[provider]));
        if glob == Some("") {
            return Err(Diagnostic::new("the pattern after `=` is empty")
                .help("give one such as `=*stencil*`, or leave `=` out"));
        }
        Ok(Selection { provider, spelling, kinds: kinds.collect::<Result<_>>()?, glob: glob.map(String::from) })
    }

    /// Whether it only names a provider. As a mark, it is then about the element that has it, and otherwise about
    /// that element's copies, allocations, init or exit.
    pub(super) fn is_plain(&self) -> bool {
        self.kinds.is_empty() && self.glob.is_none()
    }

    pub(super) fn takes_kind(&self, provider: &dyn Provider, kind: SiteKind, in_map: bool) -> bool {
        let by_default = || provider.suits(kind) && kind != SiteKind::Tasklet && !in_map;
        if self.kinds.is_empty() { by_default() } else { self.kinds.contains(&kind) }
    }

    /// Whether the pattern fits the range's name or the element's label.
    pub(super) fn takes_name(&self, name: &str, label: &str) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob_matches(glob, name) || glob_matches(glob, label))
    }
}

#[cfg(test)]
mod tests {
    use super::glob_matches;

    #[test]
    fn globs_match_whole_names() {
        for (glob, text) in [("*", ""), ("a*c", "abcbc"), ("*b*", "abc"), ("a?c", "aäc"), ("**a", "a"), ("*ab", "aab")]
        {
            assert!(glob_matches(glob, text), "{glob} {text}");
        }
        for (glob, text) in [("b", "abc"), ("a*b", "abc"), ("?", ""), ("A", "a"), ("*a*a*a*b", &"a".repeat(5000))] {
            assert!(!glob_matches(glob, text), "{glob} {text}");
        }
    }
}
