//! The interface through which measurement is woven in.

/// A way of measuring sites.
pub trait Provider {
    /// The name in selections.
    fn name(&self) -> &str;
}
