//! The C++ that generated code includes or links, embedded so that the binary stands alone.
//!
//! This crate holds text and knows nothing about graphs.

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
pub fn file(path: &str) -> Option<&'static File> {
    FILES.binary_search_by(|file| file.path.cmp(path)).ok().map(|index| &FILES[index])
}
