//! Data containers and the parts of them that memlets select.

use std::fmt;
use std::sync::Arc;

use crate::{BinaryOp, Expr, Name, Poly, Type};

/// Describes one container: what it holds, its layout, and where and how long it lives.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    pub kind: DataKind,
    pub binding: Binding,
    /// The type of one element. That of a structure is its struct, not a pointer to it.
    pub dtype: Type,
    /// `[1]` for a scalar or a structure.
    pub shape: Vec<Expr>,
    /// In elements, one for each dimension.
    pub strides: Vec<Expr>,
    /// Added to the index of each dimension.
    pub offset: Vec<Expr>,
    /// The number of elements to allocate.
    pub total_size: Expr,
    /// How many elements of a transient's allocation come before its first.
    pub start_offset: Expr,
    /// Whether the graph owns the memory; otherwise it is an argument.
    pub transient: bool,
    pub storage: Storage,
    pub lifetime: Lifetime,
    /// In bytes; 0 leaves the choice to the compiler.
    pub alignment: u32,
    /// Whether an argument may overlap another.
    pub may_alias: bool,
    /// Whether device memory comes from the stream-ordered pool.
    pub pool: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DataKind {
    Scalar,
    Array,
    /// An array of queues.
    Stream,
    /// A C struct whose array and structure members are pointers.
    Structure(Arc<[(Name, Data)]>),
    /// An array of pointers to containers of the given description.
    Containers(Arc<Data>),
}

/// Whether a container has memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Own,
    /// Each access node is bound to another container by one of its edges.
    View,
    /// Points where the last edge into a `set` connector pointed it.
    Reference,
}

/// Defines an enum whose variants have names in DaCe's files, with `Other` for those that we refuse.
macro_rules! spelled {
    ($(#[$about:meta])* $name:ident { $first:ident = $default:literal, $($variant:ident = $text:literal),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            #[default]
            $first,
            $($variant,)*
            /// One that flowprobe does not support.
            Other($crate::Name),
        }

        impl $name {
            /// The value that DaCe calls `name`.
            pub fn named(name: &str) -> Self {
                match name.rsplit('.').next().unwrap_or(name) {
                    $default => Self::$first,
                    $($text => Self::$variant,)*
                    other => Self::Other(other.into()),
                }
            }

            /// DaCe's name for this value.
            pub fn name(&self) -> &str {
                match self {
                    Self::$first => $default,
                    $(Self::$variant => $text,)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}
pub(crate) use spelled;

spelled!(
    /// The memory space of a container.
    Storage {
        Default = "Default",
        Register = "Register",
        Heap = "CPU_Heap",
        Pinned = "CPU_Pinned",
        ThreadLocal = "CPU_ThreadLocal",
        GpuGlobal = "GPU_Global",
        GpuShared = "GPU_Shared",
    }
);

spelled!(
    /// How long a transient lives.
    Lifetime {
        Scope = "Scope",
        State = "State",
        Sdfg = "SDFG",
        Global = "Global",
        Persistent = "Persistent",
        External = "External",
    }
);

impl Storage {
    /// Whether only a GPU can address it.
    pub fn is_device(&self) -> bool {
        matches!(self, Storage::GpuGlobal | Storage::GpuShared)
    }
}

/// The product of `factors`, without factors of one.
pub(crate) fn product(factors: impl IntoIterator<Item = Expr>) -> Expr {
    let factors = factors.into_iter().filter(|factor| *factor != Expr::Int(1));
    factors.reduce(|a, b| Expr::binary(BinaryOp::Mul, a, b)).unwrap_or(Expr::Int(1))
}

impl Data {
    /// A dense row-major array argument.
    pub fn array(dtype: Type, shape: Vec<Expr>) -> Data {
        Data {
            kind: DataKind::Array,
            binding: Binding::Own,
            dtype,
            strides: (1..=shape.len()).map(|after| product(shape[after..].iter().cloned())).collect(),
            offset: vec![Expr::Int(0); shape.len()],
            total_size: product(shape.iter().cloned()),
            start_offset: Expr::Int(0),
            shape,
            transient: false,
            storage: Storage::Default,
            lifetime: Lifetime::Scope,
            alignment: 0,
            may_alias: false,
            pool: false,
        }
    }

    /// A scalar argument.
    pub fn scalar(dtype: Type) -> Data {
        Data { kind: DataKind::Scalar, ..Data::array(dtype, vec![Expr::Int(1)]) }
    }

    /// The same, owned by the graph.
    #[must_use]
    pub fn transient(self) -> Data {
        Data { transient: true, ..self }
    }

    /// Whether the graph has to provide its memory.
    pub fn is_allocated(&self) -> bool {
        self.transient && self.binding == Binding::Own
    }

    /// The member `name` of a structure, or of the structures that this array holds.
    pub fn member(&self, name: &str) -> Option<&Data> {
        match &self.kind {
            DataKind::Structure(members) => members.iter().find(|(member, _)| member == name).map(|(_, data)| data),
            DataKind::Containers(element) => element.member(name),
            _ => None,
        }
    }

    /// The subset that selects every element.
    pub fn whole(&self) -> Subset {
        let range = |(size, offset): (&Expr, &Expr)| {
            let start = Poly::of(&Expr::binary(BinaryOp::Sub, Expr::Int(0), offset.clone())).to_expr();
            let end =
                Expr::binary(BinaryOp::Add, start.clone(), Expr::binary(BinaryOp::Sub, size.clone(), Expr::Int(1)));
            Range::new(start, Poly::of(&end).to_expr(), Expr::Int(1))
        };
        Subset(self.shape.iter().zip(&self.offset).map(range).collect())
    }
}

/// The indices `start`, `start + step`, ... up to and **including** `end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub start: Expr,
    pub end: Expr,
    pub step: Expr,
    /// How many consecutive indices are taken at each step.
    pub tile: Expr,
}

impl Range {
    pub fn new(start: Expr, end: Expr, step: Expr) -> Range {
        Range { start, end, step, tile: Expr::Int(1) }
    }

    /// The range of one index.
    pub fn index(at: Expr) -> Range {
        Range::new(at.clone(), at, Expr::Int(1))
    }

    /// The number of steps. It is zero or negative for an empty range.
    pub fn size(&self) -> Expr {
        if self.start == self.end {
            return Expr::Int(1);
        }
        let span = Expr::binary(BinaryOp::Sub, self.end.clone(), self.start.clone());
        let steps = match self.step {
            Expr::Int(1) => span,
            _ => Expr::call("int_floor", vec![Poly::of(&span).to_expr(), self.step.clone()]),
        };
        Poly::of(&Expr::binary(BinaryOp::Add, steps, Expr::Int(1))).to_expr()
    }

    /// Whether it is known to hold exactly one index.
    pub fn is_single(&self) -> bool {
        self.size() == Expr::Int(1) && self.tile == Expr::Int(1)
    }

    /// Its start, end, step and tile.
    pub fn parts(&self) -> [&Expr; 4] {
        [&self.start, &self.end, &self.step, &self.tile]
    }
}

/// A range for each dimension.
#[derive(Clone, Debug, PartialEq)]
pub struct Subset(pub Arc<[Range]>);

impl std::ops::Deref for Subset {
    type Target = [Range];

    fn deref(&self) -> &[Range] {
        &self.0
    }
}

impl Subset {
    /// Whether it is known to select exactly one element.
    pub fn is_single(&self) -> bool {
        self.iter().all(Range::is_single)
    }

    /// The number of elements.
    pub fn volume(&self) -> Expr {
        product(self.iter().flat_map(|range| [range.size(), range.tile.clone()]))
    }
}

impl fmt::Display for Subset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.iter().enumerate() {
            write!(out, "{}{}", if index == 0 { "" } else { ", " }, range.start)?;
            if range.start != range.end {
                write!(out, ":{}", Poly::of(&Expr::binary(BinaryOp::Add, range.end.clone(), Expr::Int(1))).to_expr())?;
            }
            if range.step != Expr::Int(1) {
                write!(out, ":{}", range.step)?;
            }
        }
        Ok(())
    }
}
