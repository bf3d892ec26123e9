//! The flowprobe library.
