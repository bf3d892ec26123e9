//! Values for the arguments that were not given.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::array::{Element, Number};

/// Fills `bytes` with elements that depend only on `name` and `seed`.
///
/// Reals lie in (0, 1], and integers in `1..=largest_int`, so that they are safe as divisors.
pub(crate) fn fill(bytes: &mut [u8], element: &Element, name: &str, seed: u64, largest_int: u64) {
    let (stream, leaves) = (xxh3_64_with_seed(name.as_bytes(), seed), element.leaves());
    let mut counter = 0_u64;
    let mut next = || {
        counter += 1;
        xxh3_64_with_seed(&counter.to_le_bytes(), stream)
    };
    let real = |bits: u64| ((bits >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    for item in bytes.chunks_exact_mut(element.size().max(1)) {
        for (offset, leaf) in &leaves {
            let number = match leaf {
                Element::Bool => Number::Int((next() & 1).into()),
                Element::Float(_) => Number::Float(real(next())),
                Element::Complex(_) => Number::Complex(real(next()), real(next())),
                _ => Number::Int((1 + next() % largest_int).into()),
            };
            leaf.store(number, &mut item[*offset..][..leaf.size()]);
        }
    }
}
