//! The kinds of statement.

use std::sync::Arc;

use flowprobe_ir::{Name, Storage, Type};

use super::{Axis, Binary, Expr, For, Hint, Map, Occupancy, Parallel, SiteId, Spread, VarId, Vars, Window, class};
use crate::reduction::Reduction;

/// A temporary of at most this many elements lives on the stack.
const STACK_ELEMENTS: i64 = 256;

/// The target of a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub u32);

/// A statement's site, and with it its source position, is that of the innermost `Site` around it.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// The variable lasts to the end of the list. Without a value, numbers are undefined.
    Declare(VarId, Option<Expr>),
    /// The target, and a value that is converted to its type.
    Assign(Expr, Expr),
    /// A call whose result is not needed.
    Eval(Expr),
    Update(Box<Update>),
    Foreign(Box<Foreign>),
    Block(Vec<Stmt>),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// A loop that does not count: its condition, the assignments after each iteration, and its body.
    While(Expr, Vec<Stmt>, Vec<Stmt>),
    For(Box<For>),
    Break,
    Continue,
    /// A label stands directly in a list that also holds, at any depth, the jumps to it. No declaration follows it
    /// or a jump to it in that list.
    Label(LabelId),
    Goto(LabelId),
    /// The code of one element of the graph. Every analysis and pass sees through it.
    Site(SiteId, Vec<Stmt>),
    Allocate(Box<Allocate>),
    /// Frees what the holder has.
    Release(VarId),
    Map(Box<Map>),
    Copy(Box<Copy>),
    Parallel(Box<Parallel>),
    Outlined(Box<Outlined>),
    Launch(Box<Launch>),
}

impl Stmt {
    /// A plain loop.
    pub fn repeat(axis: Axis, body: Vec<Stmt>) -> Stmt {
        Stmt::For(Box::new(For::new(axis, body)))
    }

    /// A GPU thread's loop over its share of a range. The step is positive.
    pub fn stride(axis: Axis, body: Vec<Stmt>) -> Stmt {
        Stmt::For(Box::new(For { test: Some(Binary::Lt), hint: Some(Hint::Rolled), ..For::new(axis, body) }))
    }

    pub fn when(condition: Expr, then: Vec<Stmt>) -> Stmt {
        Stmt::If(condition, then, Vec::new())
    }

    /// Takes the statement out, so that something made from it can be put in its place.
    pub fn take(&mut self) -> Stmt {
        std::mem::replace(self, Stmt::Block(Vec::new()))
    }
}

/// Whether another thread may update the same element meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Until the maps around it are divided.
    Undecided,
    Alone,
    Atomic,
    /// Every thread of a GPU block runs it, and sets its own target to the combination of all their values.
    Gathered,
}

/// How an old and a new value make the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Combine {
    /// Stands for the target's present value. The statement that has the `Combine` declares it.
    pub old: VarId,
    /// Stands for the value that is written, in the target's type.
    pub new: VarId,
    pub result: Expr,
    /// Set if `result` is one of the named operations.
    pub reduction: Option<Reduction>,
    pub sharing: Sharing,
}

impl Combine {
    /// The operation, if partial results of type `ty` may be combined in any grouping.
    pub fn regrouping(&self, ty: &Type) -> Option<Reduction> {
        self.reduction.filter(|op| op.regroups(ty))
    }

    #[must_use]
    pub fn with(&self, sharing: Sharing) -> Combine {
        Combine { sharing, ..self.clone() }
    }
}

impl Reduction {
    /// The value of type `ty` that changes nothing.
    pub(crate) fn neutral(self, ty: &Type) -> Expr {
        let limit = |name: &str| {
            let (types, conduct) = (vec![ty.clone()], super::Conduct::Pure);
            Expr::routine(super::Routine { name: name.into(), types, conduct, unit: None }, ty.clone(), [])
        };
        match self {
            Reduction::Sum | Reduction::BitOr | Reduction::BitXor | Reduction::Or => Expr::Int(0).cast(ty),
            Reduction::Product | Reduction::And => Expr::Int(1).cast(ty),
            Reduction::BitAnd => Expr::Int(-1).cast(ty),
            Reduction::Min => limit("fp::highest"),
            Reduction::Max => limit("fp::lowest"),
        }
    }
}

/// `target = combine(target, value)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// It may be evaluated twice.
    pub target: Expr,
    /// Converted to the target's type before it is combined.
    pub value: Expr,
    pub combine: Combine,
    /// A variable that gets the target's old value.
    pub fetch: Option<Expr>,
}

impl Stmt {
    pub fn update(target: Expr, value: Expr, combine: Combine) -> Stmt {
        Stmt::Update(Box::new(Update { target, value, combine, fetch: None }))
    }

    /// The memory that it updates, if that is known, and how.
    pub fn resolution(&mut self) -> Option<(Option<VarId>, &mut Combine)> {
        match self {
            Stmt::Update(update) => Some((update.target.base(), &mut update.combine)),
            Stmt::Copy(copy) => Some((copy.destination.pointer.base(), copy.combine.as_mut()?)),
            _ => None,
        }
    }
}

/// Elements pair up in row-major order. The two windows have equal `extents`, unless no common shape was found.
#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    /// Names the loops or the kernel that it becomes.
    pub label: Name,
    /// All of it is read before anything is written, so it may overlap the destination.
    pub source: Window,
    /// If its type differs from the source's, each element is converted.
    pub destination: Window,
    pub combine: Option<Combine>,
}

impl Copy {
    pub fn touches_device(&self) -> bool {
        self.source.storage.is_device() || self.destination.storage.is_device()
    }

    /// Copies or resolves one element.
    pub fn element(&self, target: Expr, source: Expr) -> Stmt {
        let ty = &self.destination.dtype;
        let value = if matches!(ty, Type::Struct(_)) { source } else { source.cast(ty) };
        match self.combine.clone() {
            Some(combine) => Stmt::update(target, value, combine),
            None => Stmt::Assign(target, value),
        }
    }

    /// A map over the elements, which does the same if the two sides do not overlap.
    pub fn elementwise(&self, spread: Spread, vars: &mut Vars) -> Map {
        let Copy { source, destination, .. } = self;
        let same_shape = source.extents == destination.extents;
        let extents = if same_shape { source.extents.clone() } else { vec![source.count().min(destination.count())] };
        let axes: Vec<Axis> =
            extents.into_iter().map(|extent| Axis::upto(vars.add("index", Type::Int64), extent)).collect();
        let indices: Vec<Expr> = axes.iter().map(Axis::counter).collect();
        let element = |side: &Window| if same_shape { side.at(&indices) } else { side.nth(indices[0].clone()) };
        let body = vec![self.element(element(destination), element(source))];
        // Many elements may be resolved into one, and then their order may matter.
        let promised = if self.combine.is_some() { 0 } else { axes.len() };
        Map { promised, ..Map::new(format!("copy_{}", self.label), spread, axes, body) }
    }

    /// The two copies that do the same by way of `held`. The second resolves conflicts.
    pub fn by_way_of(&self, held: Window) -> [Copy; 2] {
        [Copy { destination: held.clone(), combine: None, ..self.clone() }, Copy { source: held, ..self.clone() }]
    }

    /// The same by way of new memory of the running thread's own, which `out` declares.
    pub fn by_way_of_temporary(&self, vars: &mut Vars, out: &mut Vec<Stmt>) -> [Copy; 2] {
        self.by_way_of(self.source.temporary(&format!("{}_held", self.label), Storage::Register, vars, out))
    }
}

impl Window {
    /// New, dense memory with this shape and type, which `out` declares. `Register` means the heap if it is large.
    pub fn temporary(&self, name: &str, mut storage: Storage, vars: &mut Vars, out: &mut Vec<Stmt>) -> Window {
        let (count, dtype) = (self.count(), self.dtype.clone());
        let on_stack = count.as_int().filter(|count| *count <= STACK_ELEMENTS && storage == Storage::Register);
        if storage == Storage::Register && on_stack.is_none() {
            storage = Storage::Heap;
        }
        let pointer = vars.add_memory(name, &dtype, storage.clone());
        out.push(Stmt::Declare(pointer, None));
        match on_stack {
            Some(length) => (vars[pointer].ty, vars[pointer].length) = (dtype.clone(), Some(length.unsigned_abs())),
            None => {
                let holder = Allocate::holder(name, vars);
                out.extend([Stmt::Declare(holder, None), Allocate::new(name, pointer, holder, count).into()]);
            }
        }
        Window::dense(vars.value(pointer), dtype, storage, self.extents.clone())
    }
}

/// Points `pointer` at `count` elements that `holder` owns. The holder frees them at the latest when its scope ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocate {
    /// The container, for messages.
    pub name: Name,
    /// Its `storage` says which memory.
    pub pointer: VarId,
    pub holder: VarId,
    /// A negative number counts as zero.
    pub count: Expr,
    /// In bytes. The element type's own alignment holds in any case.
    pub alignment: u32,
    /// Whether an earlier allocation stays, with its content, and only grows if it has to.
    pub keep: bool,
    /// Whether GPU memory may come from a pool.
    pub pool: bool,
}

impl Allocate {
    pub fn new(name: &str, pointer: VarId, holder: VarId, count: Expr) -> Allocate {
        Allocate { name: name.into(), pointer, holder, count, alignment: 64, keep: false, pool: false }
    }

    /// A new variable that can own the memory of the array `name`. A pass or a target may give it another class.
    pub fn holder(name: &str, vars: &mut Vars) -> VarId {
        vars.add(smol_str::format_smolstr!("{name}_memory"), class("HostBuffer"))
    }
}

impl From<Allocate> for Stmt {
    fn from(allocate: Allocate) -> Stmt {
        Stmt::Allocate(Box::new(allocate))
    }
}

/// C++ from the graph, and the names that it can use.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreign {
    pub code: Arc<str>,
    pub bindings: Vec<Binding>,
}

/// A name in the user's C++, and what it stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub name: Name,
    /// The type that the code sees.
    pub ty: Type,
    pub value: Expr,
    /// Whether the name is `value` itself rather than a copy.
    pub by_reference: bool,
    /// Whether the code writes to it or through it.
    pub written: bool,
}

impl Binding {
    /// A copy of `value` that the code only reads.
    pub fn input(name: &str, value: Expr) -> Binding {
        Binding { name: name.into(), ty: value.ty().clone(), value, by_reference: false, written: false }
    }
}

/// Code that becomes a function of its own. No jump leaves it.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlined {
    pub name: Name,
    /// Whether it is a piece of a large function, which one thread runs, rather than a map.
    pub is_part: bool,
    /// Whether it is large enough to be worth a source file of its own.
    pub is_large: bool,
    pub restrict: Restrict,
    pub body: Vec<Stmt>,
}

/// Which of a function's pointers the C++ compiler is told overlap no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restrict {
    None,
    /// All but the caller's arrays.
    Own,
    All,
    /// All if the caller's arrays have been found apart, and a second version of the function runs if not.
    IfApart,
}

/// A GPU kernel, at the place where the host queues it.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub name: Name,
    /// The runtime's context, the stream's number, and the element's name for messages.
    pub head: Vec<Expr>,
    /// The grid and the block.
    pub shape: Expr,
    /// The dynamic shared memory of each block.
    pub shared_bytes: Expr,
    /// A constant bound on the threads of a block.
    pub most_threads: Expr,
    pub occupancy: Occupancy,
    /// The iterations along x, y and z that the grid covers. Like `axes` it is a fact, and is not evaluated.
    pub extent: Vec<Expr>,
    /// Those that threads or blocks divide. Outside its axis, a variable is at most compared with the stop.
    pub axes: Vec<Axis>,
    pub indices: Indices,
    /// The body's free variables.
    pub parameters: Vec<Parameter>,
    pub body: Vec<Stmt>,
}

/// The bits in a kernel's [`index_type`](super::index_type).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indices {
    /// Nothing has that type.
    Wide,
    Narrow,
    /// There is a version for each, between which the shape chooses.
    Either,
}

/// A kernel's parameter. The first two flags are for a pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub var: VarId,
    /// Whether the kernel only reads through it.
    pub constant: bool,
    /// Whether no other parameter reaches the same memory.
    pub restrict: bool,
    /// Whether the kernel takes it as an index. Its body then converts it to that type wherever it uses it.
    pub is_index: bool,
}
