//! Arrays that go into a run and come out of it, and NumPy's `.npz` files of them.
//!
//! ```
//! use flowprobe::array::{Array, Arrays, Number};
//!
//! let given = Arrays::from([("x".into(), Array::new(&[2], &[0.5, 1.5])), ("N".into(), Array::scalar(2))]);
//! assert_eq!(given["N"].number(), Some(Number::Int(2)));
//! assert_eq!(given["x"].number(), None);
//! ```

mod element;
mod layout;
pub mod npz;

use std::collections::BTreeMap;
use std::fmt;

pub use element::{Element, Field, Number};
pub(crate) use layout::Layout;

/// Arrays by name. Scalars and symbols are arrays without dimensions.
pub type Arrays = BTreeMap<String, Array>;

/// A dense array in row-major order.
///
/// ```
/// use flowprobe::Array;
///
/// let matrix = Array::new(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
/// assert_eq!(matrix.to_string(), "float64[2, 2]");
/// assert_eq!(matrix.values::<f64>(), Some(vec![1.0, 2.0, 3.0, 4.0]));
/// assert_eq!(matrix.values::<i32>(), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    element: Element,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    /// An array of `values`.
    ///
    /// # Panics
    /// If their number does not fit `shape`.
    pub fn new<T: Plain>(shape: &[usize], values: &[T]) -> Self {
        let mut bytes = Vec::with_capacity(values.len() * T::ELEMENT.size());
        values.iter().for_each(|value| value.append_to(&mut bytes));
        Self::from_bytes(T::ELEMENT, shape.to_vec(), bytes)
    }

    /// An array without dimensions.
    pub fn scalar<T: Plain>(value: T) -> Self {
        Self::new(&[], &[value])
    }

    /// An array of elements in this machine's byte order.
    ///
    /// # Panics
    /// If the length of `bytes` does not fit `element` and `shape`.
    pub fn from_bytes(element: Element, shape: Vec<usize>, bytes: Vec<u8>) -> Self {
        assert_eq!(byte_count(&element, &shape), Some(bytes.len()), "the data does not fit the shape {shape:?}");
        Self { element, shape, bytes }
    }

    /// The type of the elements.
    pub fn element(&self) -> &Element {
        &self.element
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, in this machine's byte order.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same, without copying them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn values<T: Plain>(&self) -> Option<Vec<T>> {
        (self.element == T::ELEMENT).then(|| self.bytes.chunks_exact(self.element.size()).map(T::from_bytes).collect())
    }

    /// The elements, whatever their numeric type. Records have none.
    pub fn numbers(&self) -> impl Iterator<Item = Number> {
        self.bytes.chunks_exact(self.element.size().max(1)).filter_map(|bytes| self.element.load(bytes))
    }

    /// The value, if this is a single number.
    pub fn number(&self) -> Option<Number> {
        self.numbers().next().filter(|_| self.bytes.len() == self.element.size())
    }
}

impl From<Number> for Array {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(value) => i64::try_from(value)
                .map(Self::scalar)
                .or_else(|_| u64::try_from(value).map(Self::scalar))
                .unwrap_or_else(|_| Self::scalar(value as f64)),
            Number::Float(value) => Self::scalar(value),
            Number::Complex(real, imaginary) => Self::scalar([real, imaginary]),
        }
    }
}

/// The type and shape, such as `float64[3, 4]`.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.shape)
    }
}

/// The size of a dense array, unless that overflows.
pub(crate) fn byte_count(element: &Element, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(element.size(), |bytes, extent| bytes.checked_mul(*extent))
}

/// A Rust type that an [`Array`] can hold. A pair of floats is a complex number.
pub trait Plain: Copy {
    /// The matching element type.
    const ELEMENT: Element;
    /// Appends the value in this machine's byte order.
    fn append_to(self, bytes: &mut Vec<u8>);
    /// The value in exactly one element's bytes.
    fn from_bytes(bytes: &[u8]) -> Self;
}

macro_rules! plain {
    ($($kind:ident: $($type:ty),*;)*) => {$($(
        impl Plain for $type {
            const ELEMENT: Element = Element::$kind(size_of::<Self>());
            fn append_to(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_ne_bytes());
            }
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("the bytes of one element"))
            }
        }
    )*)*};
}
plain! { Int: i8, i16, i32, i64; Uint: u8, u16, u32, u64; Float: f32, f64; }

macro_rules! complex {
    ($($part:ty),*) => {$(
        impl Plain for [$part; 2] {
            const ELEMENT: Element = Element::Complex(size_of::<Self>());
            fn append_to(self, bytes: &mut Vec<u8>) {
                self.into_iter().for_each(|part| part.append_to(bytes));
            }
            fn from_bytes(bytes: &[u8]) -> Self {
                let (real, imaginary) = bytes.split_at(size_of::<$part>());
                [real, imaginary].map(<$part>::from_bytes)
            }
        }
    )*};
}
complex!(f32, f64);

impl Plain for bool {
    const ELEMENT: Element = Element::Bool;
    fn append_to(self, bytes: &mut Vec<u8>) {
        bytes.push(self.into());
    }
    fn from_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}
