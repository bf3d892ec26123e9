//! The built-in providers, written on the public `Provider` API alone.
