//! A provider that is described by a small TOML file instead of Rust.

use flowprobe_codegen::names::{string_literal, word};
use flowprobe_codegen::{Answer, Library, Place, Probe, Provider, SiteKind, Support};
use serde::Deserialize;

/// Why a provider file was refused.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    /// It is not TOML, lacks `name` or `open`, or has a key that is unknown or of the wrong type.
    #[error("{0}")]
    Syntax(#[from] Box<toml::de::Error>),
    /// The name could not be written in a selection.
    #[error("{0:?} cannot be a provider's name: start with a letter, and use only letters, digits, `-` and `_`")]
    BadName(String),
    /// The name is one of a built-in provider's spellings, in any letter case.
    #[error("the name {0:?} belongs to a built-in provider; choose another")]
    TakenName(String),
    /// An entry of `kinds` is no [`SiteKind`].
    #[error("there is no kind of site {0:?}; the kinds are {all}", all = SiteKind::ALL.map(SiteKind::word).join(", "))]
    UnknownKind(String),
    /// A `${` starts none of the placeholders.
    #[error("`{key}` holds `${{{found}`; the placeholders are {all}", all = PLACEHOLDERS.map(|name| format!("${{{name}}}")).join(", "))]
    UnknownPlaceholder {
        /// `open` or `close`.
        key: &'static str,
        /// What follows the `${`, up to the `}` or the end of the line.
        found: String,
    },
}

const PLACEHOLDERS: [&str; 8] = ["name", "label", "kind", "graph", "file", "line", "id", "local"];

/// Opening and closing text for each site, with what it needs to compile. `docs/writing-providers.md` lists the keys.
///
/// ```
/// use flowprobe_codegen::{Options, generate};
/// use flowprobe_ir::{GraphBuilder, check};
/// use flowprobe_providers::TextProvider;
///
/// let provider = TextProvider::parse(
///     r#"
///     name = "say"
///     kinds = ["state"]
///     includes = ["stdio.h"]
///     open = 'puts("entering " ${label});'
///     "#,
/// )?;
///
/// let mut graph = GraphBuilder::new("idle");
/// graph.state("wait", |_| {});
/// let graph = check(graph.build()?, None)?;
/// let options = Options { selections: vec!["say".into()], ..Options::default() };
/// let generated = generate(&graph, &options, &mut [Box::new(provider)])?;
/// assert!(generated.files[0].text.contains(r#"puts("entering " "wait");"#));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextProvider {
    name: String,
    #[serde(default)]
    summary: String,
    kinds: Option<Vec<String>>,
    #[serde(default)]
    per_thread: bool,
    open: String,
    #[serde(default)]
    close: String,
    #[serde(default)]
    includes: Vec<String>,
    #[serde(default)]
    compile_flags: Vec<String>,
    #[serde(default)]
    link_flags: Vec<String>,
    #[serde(default)]
    declarations: String,
    #[serde(default)]
    definitions: String,
    #[serde(default)]
    set_up: String,
    #[serde(default)]
    tear_down: String,
}

/// Replaces each `${NAME}` in `text`. The error is what follows a `${` that starts no placeholder.
fn fill(text: &str, values: &[String; 8]) -> Result<String, String> {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece
            .split_once('}')
            .and_then(|(name, rest)| Some((PLACEHOLDERS.iter().position(|each| *each == name)?, rest)));
        let (index, rest) =
            known.ok_or_else(|| piece.split_inclusive(['}', '\n']).next().unwrap_or_default().trim())?;
        filled.extend([&values[index], rest]);
    }
    Ok(filled)
}

impl TextProvider {
    /// Reads the text of a provider file.
    ///
    /// # Errors
    ///
    /// Each [`TextError`]. The C++ in it is not looked at.
    ///
    /// ```
    /// use flowprobe_providers::{TextError, TextProvider};
    ///
    /// let misspelt = TextProvider::parse("name = 'say'\nopen = 'puts(${nme});'");
    /// assert!(matches!(misspelt, Err(TextError::UnknownPlaceholder { key: "open", .. })));
    /// ```
    pub fn parse(text: &str) -> Result<TextProvider, TextError> {
        let provider: TextProvider = toml::from_str(text).map_err(Box::new)?;
        let name = &provider.name;
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) || word(name) != name.replace('-', "_") {
            return Err(TextError::BadName(name.clone()));
        }
        let is_same = |other: &str| word(other).eq_ignore_ascii_case(&word(name));
        if crate::builtin().iter().any(|known| is_same(known.name()) || known.dace_names().iter().copied().any(is_same))
        {
            return Err(TextError::TakenName(name.clone()));
        }
        if let Some(unknown) = provider.kinds.iter().flatten().find(|kind| SiteKind::named(kind).is_none()) {
            return Err(TextError::UnknownKind(unknown.clone()));
        }
        for (key, text) in [("open", &provider.open), ("close", &provider.close)] {
            fill(text, &Default::default()).map_err(|found| TextError::UnknownPlaceholder { key, found })?;
        }
        Ok(provider)
    }
}

impl Provider for TextProvider {
    fn name(&self) -> &str {
        &self.name
    }

    fn summary(&self) -> &str {
        &self.summary
    }

    fn suits(&self, kind: SiteKind) -> bool {
        let is_listed = |words: &Vec<String>| words.iter().any(|word| SiteKind::named(word) == Some(kind));
        self.kinds.as_ref().map_or(kind != SiteKind::Access, is_listed)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        let site = place.site;
        // A parallel map is offered twice, as a whole and for each thread, and gets one probe.
        let is_other_offer = if self.per_thread { place.contents.thread_site } else { site.per_thread };
        if is_other_offer {
            return Ok(None);
        }
        let (file, line) = site.source.as_ref().map_or(("", 0), |source| (&source.file, source.line));
        let [name, label, kind, graph, file] =
            [&site.name[..], &site.label, site.kind.word(), &site.graph, file].map(string_literal);
        let values = [name, label, kind, graph, file, line.to_string(), place.slot.to_string(), place.local()];
        Ok(Some(Probe::around(fill(&self.open, &values)?, fill(&self.close, &values)?)))
    }

    fn support(&self, _: &Library<'_>) -> Support {
        let bracketed =
            |header: &String| if header.starts_with(['<', '"']) { header.clone() } else { format!("<{header}>") };
        let mut support = Support {
            includes: self.includes.iter().map(bracketed).collect(),
            declarations: self.declarations.clone(),
            definitions: self.definitions.clone(),
            set_up: self.set_up.clone(),
            tear_down: self.tear_down.clone(),
            ..Support::default()
        };
        support.needs.compile_flags.clone_from(&self.compile_flags);
        support.needs.link_flags.clone_from(&self.link_flags);
        support
    }
}

#[cfg(test)]
mod tests {
    use super::TextProvider;

    #[test]
    fn a_faulty_file_is_refused_with_the_fault() {
        let cases = [
            ("", "missing field `name`"),
            ("name = 'a'\nopen = ''\nclosing = ''", "unknown field `closing`"),
            ("name = 'a:b'\nopen = ''", "cannot be a provider's name"),
            ("name = 'GPU_events'\nopen = ''", "belongs to a built-in provider"),
            ("name = 'a'\nopen = ''\nkinds = ['maps']", "no kind of site \"maps\""),
            ("name = 'a'\nopen = 'f(${nme});'", "`open` holds `${nme}`"),
            ("name = 'a'\nopen = ''\nclose = '${id'", "`close` holds `${id`"),
        ];
        for (text, fault) in cases {
            let message = TextProvider::parse(text).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }
}
