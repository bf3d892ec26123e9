//! Windows on memory, and the statements that allocate, copy and update it.

use flowprobe_ir::{Name, Storage, Type};

use super::{Ex, Reduction, VarId};
use crate::names::type_name;

/// A strided box of elements.
///
/// ```
/// use flowprobe_codegen::tree::{Ex, Window};
/// use flowprobe_ir::{Storage, Type};
///
/// // Two rows of three, in a matrix that is ten wide.
/// let (extents, strides) = ([2, 3].map(Ex::Int).into(), [10, 1].map(Ex::Int).into());
/// let window = Window { pointer: Ex::text("a"), dtype: Type::Float64, storage: Storage::Heap, extents, strides };
/// assert_eq!(window.count(), Ex::Int(6));
/// assert_eq!(window.element([1, 2].map(Ex::Int)), Ex::text("a").at(Ex::Int(12)));
/// ```
#[derive(Clone, Debug)]
pub struct Window {
    /// The first element's address.
    pub pointer: Ex,
    /// The type of one element.
    pub dtype: Type,
    /// Never `Default`.
    pub storage: Storage,
    /// One for each dimension. An empty range gives zero or less.
    pub extents: Vec<Ex>,
    /// In elements, with the range's step included.
    pub strides: Vec<Ex>,
}

impl Window {
    /// The element at one index for each dimension.
    pub fn element(&self, indices: impl IntoIterator<Item = Ex>) -> Ex {
        let terms = indices.into_iter().zip(&self.strides).map(|(index, stride)| index * stride.clone());
        self.pointer.clone().at(terms.fold(Ex::Int(0), |sum, term| sum + term))
    }

    /// The element that comes `position` places after the first, in row-major order of the indices.
    pub fn nth(&self, mut position: Ex) -> Ex {
        let mut indices = Vec::new();
        for extent in self.extents.iter().skip(1).rev() {
            indices.push(Ex::binary("%", position.clone(), extent.clone()));
            position = Ex::binary("/", position, extent.clone());
        }
        self.element(indices.into_iter().chain([position]).rev())
    }

    /// The same without the dimensions of extent one.
    #[must_use]
    pub fn squeezed(mut self) -> Window {
        let kept = self.extents.drain(..).zip(self.strides.drain(..)).filter(|(extent, _)| *extent != Ex::Int(1));
        (self.extents, self.strides) = kept.unzip();
        self
    }

    /// The number of elements, which is never negative.
    pub fn count(&self) -> Ex {
        self.extents.iter().fold(Ex::Int(1), |product, extent| product * extent.clone().at_least_zero())
    }
}

/// Elements pair up in row-major order. The two windows have equal `extents`, unless no common shape was found.
#[derive(Clone, Debug)]
pub struct Copy {
    /// Names the loops or the kernel that it becomes.
    pub label: Name,
    /// All of it is read before anything is written, so it may overlap the destination.
    pub source: Window,
    /// If its type differs from the source's, each element is converted.
    pub destination: Window,
    /// With a flag for whether it has to be atomic.
    pub combine: Option<(Combine, bool)>,
}

/// Points `pointer` at `count` elements that `holder` owns. The holder frees them at the latest when its scope ends.
#[derive(Clone, Debug)]
pub struct Allocate {
    /// The container, for messages.
    pub name: Name,
    /// Its `storage` says which memory.
    pub pointer: VarId,
    /// An `fp::HostBuffer`, or an object with the same methods.
    pub holder: VarId,
    /// A negative number counts as zero.
    pub count: Ex,
    /// In bytes. The element type's own alignment holds in any case.
    pub alignment: u32,
    /// Whether an earlier allocation stays, with its content, and only grows if it has to.
    pub keep: bool,
    /// Whether GPU memory may come from a pool.
    pub pool: bool,
}

impl Reduction {
    /// The value that changes nothing.
    pub fn identity(self, ty: &Type) -> Ex {
        match self {
            Reduction::Sum | Reduction::BitOr | Reduction::BitXor | Reduction::Or => Ex::Int(0).cast(ty.clone()),
            Reduction::Product | Reduction::And => Ex::Int(1).cast(ty.clone()),
            Reduction::BitAnd => Ex::Int(-1).cast(ty.clone()),
            Reduction::Min => Ex::call(format!("fp::highest<{}>", type_name(ty)), []),
            Reduction::Max => Ex::call(format!("fp::lowest<{}>", type_name(ty)), []),
        }
    }
}

/// How an old and a new value make the result.
#[derive(Clone, Debug)]
pub struct Combine {
    /// Stands for the target's present value. The statement that has the `Combine` declares it.
    pub old: VarId,
    /// Stands for the value that is written, in the target's type.
    pub new: VarId,
    /// An expression over `old` and `new`.
    pub result: Ex,
    /// Set if `result` is one of the named operations, which passes may regroup.
    pub reduction: Option<Reduction>,
}

/// `target = combine(target, value)`.
#[derive(Clone, Debug)]
pub struct Update {
    /// A variable or an element. It may be evaluated twice.
    pub target: Ex,
    /// The target's type.
    pub ty: Type,
    /// Converted to `ty` before it is combined.
    pub value: Ex,
    /// The memlet's write-conflict resolution.
    pub combine: Combine,
    /// Whether another thread may update the same element meanwhile.
    pub atomic: bool,
}
