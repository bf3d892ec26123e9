//! Windows on memory, and the statements that allocate, copy and update it.

use flowprobe_ir::{Name, Storage, Type};

use super::{Ex, Stmt, VarId, Vars};

/// A temporary of at most this many elements lives on the stack.
const STACK_ELEMENTS: i64 = 256;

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

    /// Whether both lie in one container, or in two that the graph allows to overlap.
    pub(crate) fn may_overlap(&self, other: &Window, vars: &Vars) -> bool {
        let bases = self.pointer.base().zip(other.pointer.base());
        bases.is_none_or(|(a, b)| a == b || !(vars[a].is_alone() && vars[b].is_alone()))
    }

    /// New, dense memory with this shape and type, which `out` declares. `for_kernels` puts it in the GPU's memory.
    pub(crate) fn temporary(&self, name: &str, for_kernels: bool, vars: &mut Vars, out: &mut Vec<Stmt>) -> Window {
        let (count, dtype) = (self.count(), self.dtype.clone());
        let on_stack = count.as_int().filter(|count| *count <= STACK_ELEMENTS && !for_kernels);
        let pointer = vars.add(name, if on_stack.is_some() { dtype.clone() } else { dtype.pointer() });
        let storage = match on_stack {
            Some(_) => Storage::Register,
            None if for_kernels => Storage::GpuGlobal,
            None => Storage::Heap,
        };
        let var = &mut vars[pointer];
        (var.length, var.storage, var.unique) = (on_stack.map(i64::unsigned_abs), storage.clone(), dtype.is_number());
        out.push(Stmt::Declare(pointer, None));
        if on_stack.is_none() {
            let holder = vars.add(format!("{name}_memory"), Type::Opaque("fp::HostBuffer".into()));
            let allocate =
                Allocate { name: name.into(), pointer, holder, count, alignment: 0, keep: false, pool: false };
            out.extend([Stmt::Declare(holder, None), Stmt::Allocate(Box::new(allocate))]);
        }
        let after =
            |axis: usize| self.extents[axis + 1..].iter().fold(Ex::Int(1), |product, next| product * next.clone());
        let strides = (0..self.extents.len()).map(after).collect();
        Window { pointer: pointer.into(), dtype, storage, extents: self.extents.clone(), strides }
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

impl Copy {
    /// Whether an element may be written before it is read, if the elements are copied one by one.
    pub(crate) fn may_overlap(&self, vars: &Vars) -> bool {
        let Copy { source, destination, .. } = self;
        let in_place = source.dtype == destination.dtype && source.is_same(destination);
        source.may_overlap(destination, vars) && !in_place
    }

    /// The two copies that do the same by way of new memory of the running thread's own, which `out` declares.
    pub(crate) fn by_way_of_temporary(&self, vars: &mut Vars, out: &mut Vec<Stmt>) -> [Copy; 2] {
        self.by_way_of(self.source.temporary(&format!("{}_held", self.label), false, vars, out))
    }

    /// The two copies that do the same by way of `held`. The second resolves conflicts.
    pub(crate) fn by_way_of(&self, held: Window) -> [Copy; 2] {
        [Copy { destination: held.clone(), combine: None, ..self.clone() }, Copy { source: held, ..self.clone() }]
    }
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
    /// A negative number counts as zero.
    pub count: Ex,
    /// In bytes. The element type's own alignment holds in any case.
    pub alignment: u32,
    /// Whether an earlier allocation stays, with its content, and only grows if it has to.
    pub keep: bool,
    /// Whether GPU memory may come from a pool.
    pub pool: bool,
}

/// Write-conflict resolutions that have a name, because they may be reordered and have an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// `old + new`.
    Sum,
    /// `old * new`.
    Product,
    /// The smaller of the two. Its identity is infinity, or the largest integer.
    Min,
    /// The larger of the two. Its identity is minus infinity, or the smallest integer.
    Max,
    /// `old & new`.
    BitAnd,
    /// `old | new`.
    BitOr,
    /// `old ^ new`.
    BitXor,
    /// `old && new`.
    And,
    /// `old || new`.
    Or,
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
