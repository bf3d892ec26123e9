//! The types of elements, connectors and symbols.

use std::fmt;
use std::sync::Arc;

use crate::Name;

/// The type of one value.
///
/// It is DaCe's `typeclass`. Numbers have NumPy's names, which is also how they are displayed.
///
/// ```
/// use flowprobe_ir::Type;
///
/// assert_eq!(Type::named("double"), Some(Type::Float64));
/// assert_eq!(Type::Complex64.size(), Some(8));
/// assert_eq!(Type::Float32.pointer().to_string(), "pointer to float32");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// C++'s `bool`, of one byte.
    Bool,
    /// C's `int8_t`.
    Int8,
    /// C's `int16_t`.
    Int16,
    /// C's `int32_t`, which DaCe assumes where a file gives no type.
    Int32,
    /// C's `int64_t`, which also stands for Python's `int`.
    Int64,
    /// C's `uint8_t`.
    UInt8,
    /// C's `uint16_t`.
    UInt16,
    /// C's `uint32_t`.
    UInt32,
    /// C's `uint64_t`.
    UInt64,
    /// Eight bits, four of them the exponent, without infinities: `float8_e4m3fn`.
    Float8E4M3,
    /// Eight bits, five of them the exponent: `float8_e5m2`.
    Float8E5M2,
    /// IEEE 754 half precision.
    Float16,
    /// The upper half of a `float`: its range, with seven bits of fraction.
    BFloat16,
    /// C's `float`.
    Float32,
    /// C's `double`, which also stands for Python's `float`.
    Float64,
    /// Two `float`s, the real part first.
    Complex64,
    /// Two `double`s, the real part first.
    Complex128,
    /// No value; what an untyped pointer points at.
    Void,
    /// A C string.
    String,
    /// The address of a value of this type.
    Pointer(Arc<Type>),
    /// A fixed number of lanes.
    Vector(Arc<Type>, u32),
    /// A C++ type known only by its spelling. `pyobject` is a Python object's address.
    Opaque(Name),
    /// A C struct, held by value.
    Struct(Arc<StructType>),
    /// A function that the caller passes in, as the value of a symbol.
    Callback(Arc<CallbackType>),
}

/// A C struct with its fields in memory order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StructType {
    /// The struct's name in C++.
    pub name: Name,
    /// Each field's name and type. Padding is not listed; it is what C adds.
    pub fields: Vec<(Name, Type)>,
}

/// A C function pointer. Results that are not returned by value are among the parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallbackType {
    /// What it takes, in order. An array is a pointer to its first element.
    pub parameters: Vec<Type>,
    /// [`Type::Void`] unless there is exactly one result and it is no array.
    pub result: Type,
}

const NAMES: [(&str, Type); 17] = [
    ("bool", Type::Bool),
    ("int8", Type::Int8),
    ("int16", Type::Int16),
    ("int32", Type::Int32),
    ("int64", Type::Int64),
    ("uint8", Type::UInt8),
    ("uint16", Type::UInt16),
    ("uint32", Type::UInt32),
    ("uint64", Type::UInt64),
    ("float8_e4m3fn", Type::Float8E4M3),
    ("float8_e5m2", Type::Float8E5M2),
    ("float16", Type::Float16),
    ("bfloat16", Type::BFloat16),
    ("float32", Type::Float32),
    ("float64", Type::Float64),
    ("complex64", Type::Complex64),
    ("complex128", Type::Complex128),
];

impl Type {
    /// The numeric type that DaCe and NumPy call `name`.
    pub fn named(name: &str) -> Option<Type> {
        let name = match name {
            "bool_" => "bool",
            "short" => "int16",
            "ushort" => "uint16",
            "intc" => "int32",
            "uintc" | "uint" | "unsigned" => "uint32",
            "int" | "int_" | "longlong" | "intp" | "long" | "ptrdiff_t" | "intptr_t" | "ssize_t" => "int64",
            "ulonglong" | "ulong" | "uintp" | "size_t" | "uintptr_t" => "uint64",
            "half" => "float16",
            "float" | "double" => "float64",
            "complex" => "complex128",
            other => other.strip_suffix("_t").filter(|name| name.contains("int")).unwrap_or(other),
        };
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, ty)| ty.clone())
    }

    /// A pointer to this type.
    #[must_use]
    pub fn pointer(&self) -> Type {
        Type::Pointer(Arc::new(self.clone()))
    }

    /// What a pointer points at.
    pub fn pointee(&self) -> Option<&Type> {
        match self {
            Type::Pointer(pointee) => Some(pointee),
            _ => None,
        }
    }

    /// A signed integer. Floating-point types do not count.
    pub fn is_signed(&self) -> bool {
        matches!(self, Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64)
    }

    /// An unsigned integer. `bool` does not count.
    pub fn is_unsigned(&self) -> bool {
        matches!(self, Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64)
    }

    /// Signed, unsigned or boolean.
    pub fn is_integer(&self) -> bool {
        self.is_signed() || self.is_unsigned() || *self == Type::Bool
    }

    /// Real floating point of any width.
    pub fn is_float(&self) -> bool {
        self.is_small_float() || matches!(self, Type::Float32 | Type::Float64)
    }

    /// Floating point of fewer than 32 bits, which C++ lacks.
    pub fn is_small_float(&self) -> bool {
        matches!(self, Type::Float8E4M3 | Type::Float8E5M2 | Type::Float16 | Type::BFloat16)
    }

    /// A pair of `float`s or of `double`s.
    pub fn is_complex(&self) -> bool {
        matches!(self, Type::Complex64 | Type::Complex128)
    }

    /// Integer, real or complex.
    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || self.is_complex()
    }

    /// The type of a complex number's parts; any other type itself.
    #[must_use]
    pub fn real(&self) -> Type {
        match self {
            Type::Complex64 => Type::Float32,
            Type::Complex128 => Type::Float64,
            other => other.clone(),
        }
    }

    /// The size in bytes, padding included, where it does not take a C++ compiler to know it.
    pub fn size(&self) -> Option<u64> {
        self.size_and_alignment().map(|(size, _)| size)
    }

    fn size_and_alignment(&self) -> Option<(u64, u64)> {
        Some(match self {
            Type::Bool | Type::Int8 | Type::UInt8 | Type::Float8E4M3 | Type::Float8E5M2 => (1, 1),
            Type::Int16 | Type::UInt16 | Type::Float16 | Type::BFloat16 => (2, 2),
            Type::Int32 | Type::UInt32 | Type::Float32 => (4, 4),
            Type::Int64 | Type::UInt64 | Type::Float64 | Type::String | Type::Pointer(_) | Type::Callback(_) => (8, 8),
            Type::Complex64 => (8, 4),
            Type::Complex128 => (16, 8),
            Type::Void | Type::Opaque(_) => return None,
            Type::Vector(lane, lanes) => {
                let (size, alignment) = lane.size_and_alignment()?;
                (size.checked_mul(u64::from(*lanes))?, alignment)
            }
            Type::Struct(layout) => {
                let (mut end, mut widest) = (0_u64, 1);
                for (_, field) in &layout.fields {
                    let (size, alignment) = field.size_and_alignment()?;
                    end = end.checked_next_multiple_of(alignment)?.checked_add(size)?;
                    widest = widest.max(alignment);
                }
                (end.max(1).checked_next_multiple_of(widest)?, widest)
            }
        })
    }

    /// The type that holds values of both types, without C's promotion of narrow integers.
    ///
    /// ```
    /// use flowprobe_ir::Type;
    ///
    /// assert_eq!(Type::Int8.common(&Type::Int16), Type::Int16);
    /// assert_eq!(Type::Int8.arithmetic(&Type::Int16), Type::Int32);
    /// assert_eq!(Type::Complex64.common(&Type::Float64), Type::Complex128);
    /// ```
    #[must_use]
    pub fn common(&self, other: &Type) -> Type {
        if self == other {
            return self.clone();
        }
        match (self, other) {
            (Type::Vector(a, lanes), Type::Vector(b, _)) => Type::Vector(Arc::new(a.common(b)), *lanes),
            (a, _) if !a.is_number() => a.clone(),
            (_, b) if !b.is_number() => b.clone(),
            (a, b) if a.is_complex() || b.is_complex() => match a.real().common(&b.real()) {
                Type::Float64 => Type::Complex128,
                _ => Type::Complex64,
            },
            (a, b) if a.is_small_float() && b.is_small_float() => Type::Float32,
            (a, b) => {
                let rank = |ty: &Type| (ty.is_float(), *ty != Type::Bool, ty.size(), ty.is_unsigned());
                if rank(a) > rank(b) { a.clone() } else { b.clone() }
            }
        }
    }

    /// The type of `a + b` in C++.
    #[must_use]
    pub fn arithmetic(&self, other: &Type) -> Type {
        let common = self.common(other);
        if common.is_integer() { common.common(&Type::Int32) } else { common }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Void => out.write_str("void"),
            Type::String => out.write_str("string"),
            Type::Pointer(pointee) => write!(out, "pointer to {pointee}"),
            Type::Vector(lane, lanes) => write!(out, "vector of {lanes} {lane}"),
            Type::Opaque(name) => out.write_str(name),
            Type::Struct(layout) => write!(out, "struct {}", layout.name),
            Type::Callback(_) => out.write_str("callback"),
            number => out.write_str(NAMES.iter().find(|(_, ty)| ty == number).map_or("?", |(name, _)| name)),
        }
    }
}
