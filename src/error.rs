//! The one error type of the library: what went wrong, and what to do about it.

use std::path::Path;
use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the user. Its `Display` form is complete and starts with `error:`.
///
/// ```
/// let error = flowprobe::Error::new("`N` has no value").help("add `-D N=100`");
/// assert_eq!(error.to_string(), "error: `N` has no value\n  help: add `-D N=100`");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    text: String,
}

impl Error {
    /// An error that says `message`.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { text: format!("error: {message}") }
    }

    /// Adds advice.
    #[must_use]
    pub fn help(self, advice: impl fmt::Display) -> Self {
        Self { text: format!("{}\n  help: {advice}", self.text) }
    }

    /// All of `errors` as one.
    pub(crate) fn join(errors: impl IntoIterator<Item = Self>) -> Self {
        Self { text: errors.into_iter().map(|error| error.text).collect::<Vec<_>>().join("\n") }
    }

    /// Fails with all of `errors` at once, if there are any.
    pub(crate) fn unless_empty(errors: Vec<Self>) -> Result<()> {
        if errors.is_empty() { Ok(()) } else { Err(Self::join(errors)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}

/// Says which file an I/O error is about.
pub(crate) trait IoContext<T> {
    /// Words a failure as "cannot VERB PATH: cause".
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::new(format!("cannot {verb} {}: {cause}", path.display())))
    }
}
