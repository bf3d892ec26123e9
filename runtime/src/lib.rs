//! The C++ that generated code includes or links, embedded so that the binary stands alone.
//!
//! This crate holds text and knows nothing about graphs. `include/` has the headers, which generated code includes as
//! `"flowprobe/NAME"`. `src/` has what is compiled once for all graphs: the measuring runtime and the GPU emulator.
//!
//! ```
//! let mut headers = flowprobe_runtime::FILES.iter().filter_map(|file| file.path.strip_prefix("include/"));
//! assert!(headers.any(|name| name == "flowprobe/core.hpp"));
//! ```
#![warn(missing_docs)]

/// One embedded file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File {
    /// The path below the crate's root, such as `include/flowprobe/core.hpp`.
    pub path: &'static str,
    /// The file's content.
    pub text: &'static str,
}

/// Every embedded file, sorted by path.
pub static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The embedded file at `path`.
///
/// ```
/// let header = flowprobe_runtime::file("include/flowprobe/measure_tool.h").unwrap();
/// assert!(header.text.contains("flowprobe_tool_connect"));
/// assert_eq!(flowprobe_runtime::file("include/dace/dace.h"), None);
/// ```
pub fn file(path: &str) -> Option<&'static File> {
    FILES.binary_search_by(|file| file.path.cmp(path)).ok().map(|index| &FILES[index])
}
