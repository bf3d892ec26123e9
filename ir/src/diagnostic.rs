//! Errors and warnings that name the graph element they are about.

use std::fmt;

/// One problem, where it is, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// What is wrong, as a clause in lower case.
    pub problem: String,
    /// The element and those around it, innermost first.
    pub at: Vec<String>,
    /// What to change.
    pub help: Option<String>,
}

/// The result of a step that stops at its first problem.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

impl Diagnostic {
    /// A problem whose place is added, by [`Within`], as it travels outwards.
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), at: Vec::new(), help: None }
    }

    /// Adds advice.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Adds the next element outwards.
    #[must_use]
    pub fn within(mut self, element: impl Into<String>) -> Self {
        self.at.push(element.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.problem)?;
        for (index, element) in self.at.iter().rev().enumerate() {
            write!(out, "{}{element}", if index == 0 { "\n  at: " } else { " > " })?;
        }
        self.help.iter().try_for_each(|help| write!(out, "\n  help: {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// Names the element in which a failed step took place.
pub trait Within {
    /// `element` is only called on failure.
    #[must_use]
    fn within(self, element: impl FnOnce() -> String) -> Self;
}

impl<T> Within for Result<T> {
    fn within(self, element: impl FnOnce() -> String) -> Self {
        self.map_err(|diagnostic| diagnostic.within(element()))
    }
}

/// All the independent problems that one run found. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<String> = self.0.iter().map(Diagnostic::to_string).collect();
        out.write_str(&texts.join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// Returns a formatted [`Diagnostic`], optionally followed by `; help: "..."`.
#[macro_export]
macro_rules! refuse {
    ($problem:literal $(, $argument:expr)* ; help: $($help:tt)+) => {
        return Err($crate::Diagnostic::new(format!($problem $(, $argument)*)).help(format!($($help)+)))
    };
    ($problem:literal $(, $argument:expr)* $(,)?) => {
        return Err($crate::Diagnostic::new(format!($problem $(, $argument)*)))
    };
}
