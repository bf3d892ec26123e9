//! Windows on memory, and the statements that allocate, copy and update it.

use flowprobe_ir::{Name, Storage, Type};

use super::{Ex, VarId};

/// A strided box of elements.
#[derive(Clone, Debug)]
pub struct Window {
    /// The first element's address.
    pub pointer: Ex,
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
    pub label: Name,
    pub source: Window,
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
    /// Lowering gives it the type `fp::HostBuffer`.
    pub holder: VarId,
    pub count: Ex,
    pub alignment: u32,
    /// Whether an earlier allocation stays, with its content, and only grows if it has to.
    pub keep: bool,
    pub pool: bool,
}

/// Write-conflict resolutions that have a name, because they may be reordered and have an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
}

/// How an old and a new value make the result.
#[derive(Clone, Debug)]
pub struct Combine {
    pub old: VarId,
    pub new: VarId,
    /// An expression over `old` and `new`.
    pub result: Ex,
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub target: Ex,
    /// The target's type.
    pub ty: Type,
    pub value: Ex,
    pub combine: Combine,
    /// Whether another thread may update the same element meanwhile.
    pub atomic: bool,
}
