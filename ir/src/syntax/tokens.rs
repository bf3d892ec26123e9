//! The only look that is taken into C++ text: which identifiers it holds.

/// Every identifier-like word in `code`, in order, with those in comments and strings: DaCe counts them too.
///
/// ```
/// assert_eq!(Vec::from_iter(flowprobe_ir::identifiers("y = 2e3 * x; // N")), ["y", "x", "N"]);
/// ```
pub fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| word.chars().next().is_some_and(|first| !first.is_ascii_digit()))
}
