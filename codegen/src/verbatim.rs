//! C++ that passes through the compiler untouched.

use indexmap::{IndexMap, IndexSet};

/// C++ from the user, from providers and from passes, that is printed as it is.
#[derive(Clone, Debug, Default)]
pub struct Verbatim {
    /// Each as it follows `#include`, with its quotes or angle brackets.
    pub includes: IndexSet<String>,
    /// Member declarations of the state struct.
    pub state_fields: IndexSet<String>,
    /// The user's own code at file scope, after the state struct.
    pub user_globals: IndexSet<String>,
    /// Declarations at file scope that every unit sees.
    pub declarations: Vec<String>,
    /// Definitions at the end of the main unit, such as further exported functions.
    pub definitions: Vec<String>,
    /// C declarations for `NAME.h`.
    pub interface: Vec<String>,
    /// Further units for the C++ compiler, by file name. They include nothing of the graph's.
    pub units: IndexMap<String, String>,
}

impl Verbatim {
    /// Includes a header of the runtime (`flowprobe/NAME`) or of the system.
    pub fn include(&mut self, header: &str) {
        self.includes.insert(if header.starts_with("flowprobe/") {
            format!("\"{header}\"")
        } else {
            format!("<{header}>")
        });
    }
}
