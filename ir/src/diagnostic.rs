//! Errors and warnings that name the graph element they are about.

use std::fmt;

/// One problem, where it is, and what to do about it.
///
/// ```
/// use flowprobe_ir::Diagnostic;
///
/// let problem = Diagnostic::new("it has no exit").help("add one").within("map").within("state");
/// assert_eq!(problem.to_string(), "it has no exit\n  at: state > map\n  help: add one");
/// ```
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
///
/// ```
/// use flowprobe_ir::{Within, parse_expression};
///
/// let size = parse_expression("N +").within(|| "container \"x\"".into());
/// assert_eq!(size.unwrap_err().at, ["container \"x\""]);
/// ```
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
///
/// ```
/// fn half(size: u32) -> flowprobe_ir::Result<u32> {
///     if size % 2 == 1 {
///         flowprobe_ir::refuse!("the size {size} is odd"; help: "pad it to {}", size + 1);
///     }
///     Ok(size / 2)
/// }
/// assert_eq!(half(3).unwrap_err().to_string(), "the size 3 is odd\n  help: pad it to 4");
/// ```
#[macro_export]
macro_rules! refuse {
    ($problem:literal $(, $argument:expr)* ; help: $($help:tt)+) => {
        return Err($crate::Diagnostic::new(format!($problem $(, $argument)*)).help(format!($($help)+)))
    };
    ($problem:literal $(, $argument:expr)* $(,)?) => {
        return Err($crate::Diagnostic::new(format!($problem $(, $argument)*)))
    };
}
