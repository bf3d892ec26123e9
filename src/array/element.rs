//! Element types as NumPy and C lay them out, and single numbers.

use std::fmt;
use std::str::FromStr;

use half::f16;

/// The type of an array's elements.
///
/// ```
/// use flowprobe::array::Element;
///
/// let pair = Element::c_struct([("id".into(), Element::Int(2)), ("mass".into(), Element::Float(8))]);
/// assert_eq!((pair.to_string().as_str(), pair.size()), ("{id: int16, mass: float64}", 16));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    /// One byte, 0 or 1.
    Bool,
    /// A signed integer of this many bytes.
    Int(usize),
    /// An unsigned integer of this many bytes.
    Uint(usize),
    /// An IEEE 754 number of this many bytes.
    Float(usize),
    /// Two floats, of this many bytes together.
    Complex(usize),
    /// A C struct or a NumPy record.
    Record {
        /// The members, by ascending offset.
        fields: Vec<Field>,
        /// The size in bytes, with padding.
        size: usize,
    },
}

/// A member of an [`Element::Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The member's name.
    pub name: String,
    /// Its distance in bytes from the start of the record.
    pub offset: usize,
    /// Its type.
    pub element: Element,
}

impl Element {
    /// A record of `members`, padded as a C compiler would.
    pub fn c_struct(members: impl IntoIterator<Item = (String, Self)>) -> Self {
        let (mut fields, mut end, mut alignment) = (Vec::new(), 0_usize, 1);
        for (name, element) in members {
            let offset = end.next_multiple_of(element.alignment());
            (end, alignment) = (offset + element.size(), alignment.max(element.alignment()));
            fields.push(Field { name, offset, element });
        }
        Self::Record { fields, size: end.next_multiple_of(alignment) }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        match *self {
            Self::Bool => 1,
            Self::Int(size)
            | Self::Uint(size)
            | Self::Float(size)
            | Self::Complex(size)
            | Self::Record { size, .. } => size,
        }
    }

    fn alignment(&self) -> usize {
        match self {
            Self::Complex(size) => size / 2,
            Self::Record { fields, .. } => fields.iter().map(|field| field.element.alignment()).max().unwrap_or(1),
            number => number.size(),
        }
    }

    /// The numbers that make up one element, each with its offset.
    pub(crate) fn leaves(&self) -> Vec<(usize, &Self)> {
        let Self::Record { fields, .. } = self else { return vec![(0, self)] };
        let mut leaves = Vec::new();
        for field in fields {
            leaves.extend(field.element.leaves().into_iter().map(|(offset, leaf)| (field.offset + offset, leaf)));
        }
        leaves
    }

    /// The number in `bytes`, which hold one element. A record is no number.
    pub(crate) fn load(&self, bytes: &[u8]) -> Option<Number> {
        Some(match self {
            Self::Bool | Self::Uint(_) => Number::Int(load_int(bytes)),
            Self::Int(size) => Number::Int(load_int(bytes) << (128 - 8 * size) >> (128 - 8 * size)),
            Self::Float(_) => Number::Float(load_float(bytes)),
            Self::Complex(size) => Number::Complex(load_float(&bytes[..size / 2]), load_float(&bytes[size / 2..])),
            Self::Record { .. } => return None,
        })
    }

    /// Writes `number` as one element. Floats may be rounded; any other change of value gives `None`.
    pub(crate) fn store(&self, number: Number, bytes: &mut [u8]) -> Option<()> {
        let bits = 8 * self.size() as u32;
        let (real, imaginary) = number.parts();
        let range = match self {
            Self::Bool => 0..2,
            Self::Uint(_) => 0..1 << bits,
            Self::Int(_) => -1 << (bits - 1)..1 << (bits - 1),
            Self::Float(_) => return if imaginary == 0.0 { store_float(real, bytes) } else { None },
            Self::Complex(size) => {
                let (first, second) = bytes.split_at_mut(size / 2);
                return store_float(real, first).and(store_float(imaginary, second));
            }
            Self::Record { .. } => return None,
        };
        store_int(number.as_int().filter(|value| range.contains(value))?, bytes);
        Some(())
    }
}

fn load_int(bytes: &[u8]) -> i128 {
    let push = |value: i128, byte: &u8| value << 8 | i128::from(*byte);
    if cfg!(target_endian = "little") { bytes.iter().rev().fold(0, push) } else { bytes.iter().fold(0, push) }
}

fn store_int(value: i128, bytes: &mut [u8]) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    if cfg!(target_endian = "big") {
        bytes.reverse();
    }
}

fn load_float(bytes: &[u8]) -> f64 {
    match (bytes.len(), load_int(bytes) as u64) {
        (2, bits) => f16::from_bits(bits as u16).into(),
        (4, bits) => f32::from_bits(bits as u32).into(),
        (_, bits) => f64::from_bits(bits),
    }
}

fn store_float(value: f64, bytes: &mut [u8]) -> Option<()> {
    let (bits, finite) = match bytes.len() {
        2 => (f16::from_f64(value).to_bits().into(), f16::from_f64(value).is_finite()),
        4 => ((value as f32).to_bits().into(), (value as f32).is_finite()),
        _ => (value.to_bits().into(), value.is_finite()),
    };
    (finite == value.is_finite()).then(|| store_int(bits, bytes))
}

/// NumPy's name for the type.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int(size) => write!(f, "int{}", 8 * size),
            Self::Uint(size) => write!(f, "uint{}", 8 * size),
            Self::Float(size) => write!(f, "float{}", 8 * size),
            Self::Complex(size) => write!(f, "complex{}", 8 * size),
            Self::Record { fields, .. } => {
                let members: Vec<_> = fields.iter().map(|field| format!("{}: {}", field.name, field.element)).collect();
                write!(f, "{{{}}}", members.join(", "))
            }
        }
    }
}

/// A number as Python has them, before it is fitted to an [`Element`].
///
/// ```
/// use flowprobe::array::Number;
///
/// assert_eq!("1+2j".parse(), Ok(Number::Complex(1.0, 2.0)));
/// assert_eq!([Number::Float(1e3), Number::Float(0.5)].map(Number::as_int), [Some(1000), None]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer or a truth value.
    Int(i128),
    /// A real number.
    Float(f64),
    /// The real and the imaginary part.
    Complex(f64, f64),
}

impl Number {
    /// The real and the imaginary part.
    pub fn parts(self) -> (f64, f64) {
        match self {
            Self::Int(value) => (value as f64, 0.0),
            Self::Float(value) => (value, 0.0),
            Self::Complex(real, imaginary) => (real, imaginary),
        }
    }

    /// The value, if it is a whole number.
    pub fn as_int(self) -> Option<i128> {
        match (self, self.parts()) {
            (Self::Int(value), _) => Some(value),
            (_, (real, imaginary)) => (imaginary == 0.0 && real.fract() == 0.0).then_some(real as i128),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(real, imaginary) => write!(f, "{real:?}{imaginary:+?}j"),
        }
    }
}

/// Reads Python's spellings: `3`, `1_000`, `2.5e-3`, `True`, `1+2j`.
impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.replace(['_', ' '], "").to_ascii_lowercase();
        let truth = || plain.parse().ok().map(|value: bool| Self::Int(value.into()));
        let complex = || {
            let both = plain.strip_suffix('j')?;
            let split = |(at, _)| Some(Self::Complex(both[..at].parse().ok()?, both[at..].parse().ok()?));
            both.parse()
                .ok()
                .map(|part| Self::Complex(0.0, part))
                .or_else(|| both.match_indices(['+', '-']).find_map(split))
        };
        let real = plain.parse().map(Self::Int).or_else(|_| plain.parse().map(Self::Float));
        real.ok()
            .or_else(truth)
            .or_else(complex)
            .ok_or_else(|| format!("`{text}` is not a number such as 64, 0.5, true or 1+2j"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(text: &str, element: &Element) -> Option<String> {
        let mut bytes = vec![0; element.size()];
        element.store(text.parse().unwrap(), &mut bytes)?;
        element.load(&bytes).map(|number| number.to_string())
    }

    #[test]
    fn numbers_narrow_only_if_their_value_survives() {
        let cases = [
            ("-128", Element::Int(1), Some("-128")),
            ("128", Element::Int(1), None),
            ("-1", Element::Uint(8), None),
            ("18446744073709551615", Element::Uint(8), Some("18446744073709551615")),
            ("1e3", Element::Int(4), Some("1000")),
            ("2.5", Element::Int(4), None),
            ("nan", Element::Int(4), None),
            ("True", Element::Bool, Some("1")),
            ("2", Element::Bool, None),
            ("1_000", Element::Float(2), Some("1000.0")),
            ("1e39", Element::Float(4), None),
            ("-inf", Element::Float(4), Some("-inf")),
            ("1j", Element::Float(8), None),
            ("1e+2-0.5j", Element::Complex(8), Some("100.0-0.5j")),
        ];
        for (text, element, expected) in cases {
            assert_eq!(fit(text, &element).as_deref(), expected, "{text} as {element}");
        }
    }

    #[test]
    fn structs_are_padded_as_in_c() {
        let members = [("a", Element::Int(1)), ("b", Element::Complex(8)), ("c", Element::Int(2))];
        let record = Element::c_struct(members.map(|(name, element)| (name.to_owned(), element)));
        assert_eq!(record.leaves().iter().map(|(offset, _)| *offset).collect::<Vec<_>>(), [0, 4, 12]);
        assert_eq!(record.size(), 16);
    }
}
