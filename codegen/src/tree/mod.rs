//! The statement tree: what lowering makes, passes rewrite, providers wrap and the printer prints.
//!
//! Nested graphs are inlined, so a program is three trees (init, call, exit) over one table of variables. Code that
//! has to be a function of its own, such as a kernel, stays in place: its parameters are its free variables.

mod ex;
mod visit;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use ex::Ex;
use flowprobe_ir::{Name, Storage, StructType, Type};
use indexmap::{IndexMap, IndexSet};
pub use visit::{free_variables, walk, walk_mut, written_variables};

use crate::{Needs, Signature, Site};

/// A variable of the generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(u32);

/// The target of a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub u32);

#[derive(Clone, Debug)]
pub struct Var {
    /// A wish until the naming pass has run, and the C++ identifier afterwards.
    pub name: Name,
    /// Classes of the runtime are [`Type::Opaque`].
    pub ty: Type,
    /// Makes it an array of that many `ty`. As an expression it is then a pointer.
    pub length: Option<u64>,
    /// For a pointer or an array, where the elements are; otherwise where the variable itself is.
    pub storage: Storage,
    /// Whether it is a pointer to plain numbers that no other variable with this flag overlaps.
    pub unique: bool,
    /// For a pointer to a dense array: how many elements it has, if that is known throughout the call.
    pub elements: Option<Ex>,
    pub home: Home,
}

impl Var {
    /// Whether no memory is reached through it that another such variable reaches too.
    pub fn is_alone(&self) -> bool {
        self.unique || !matches!(self.ty, Type::Pointer(_) | Type::Struct(_))
    }
}

/// Where a variable is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// By a statement, or as a parameter.
    Local,
    /// In the state struct; it is printed as `__state->name`.
    State,
    /// At file scope.
    Global,
}

/// The table of variables.
#[derive(Clone, Debug, Default)]
pub struct Vars(Vec<Var>);

impl Vars {
    /// Adds a local variable on the host.
    pub fn add(&mut self, name: impl Into<Name>, ty: Type) -> VarId {
        self.0.push(Var {
            name: name.into(),
            ty,
            length: None,
            storage: Storage::Register,
            unique: false,
            elements: None,
            home: Home::Local,
        });
        VarId(self.0.len() as u32 - 1)
    }

    pub fn ids(&self) -> impl Iterator<Item = VarId> + use<> {
        (0..self.0.len() as u32).map(VarId)
    }
}

impl Index<VarId> for Vars {
    type Output = Var;

    fn index(&self, id: VarId) -> &Var {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<VarId> for Vars {
    fn index_mut(&mut self, id: VarId) -> &mut Var {
        &mut self.0[id.0 as usize]
    }
}

/// A whole library.
#[derive(Clone, Debug)]
pub struct Program {
    pub signature: Signature,
    pub vars: Vars,
    /// `__state`, the pointer to the state struct, which all three functions have.
    pub state: VarId,
    pub init: Function,
    pub call: Function,
    pub exit: Function,
    /// For each storage with `External` transients, the two functions through which the caller supplies memory.
    pub workspaces: Vec<Workspace>,
    /// The variables whose home is the state struct.
    pub state_vars: Vec<VarId>,
    /// The variables at file scope, with their elements. They are constant.
    pub tables: Vec<(VarId, Vec<Ex>)>,
    pub structs: IndexMap<Name, Arc<StructType>>,
    pub text: Verbatim,
    pub needs: Needs,
    /// Whether the user's C++ defines or includes anything at file scope.
    pub has_user_definitions: bool,
    /// Whether any of it is for a GPU.
    pub uses_gpu: bool,
    /// How many labels are taken.
    pub labels: u32,
}

/// C++ from the user, from providers and from passes, that is printed as it is.
#[derive(Clone, Debug, Default)]
pub struct Verbatim {
    /// Each as it follows `#include`, with its quotes or angle brackets.
    pub includes: IndexSet<String>,
    /// Member declarations of the state struct.
    pub state_fields: IndexSet<String>,
    /// The user's own code at file scope, after the state struct.
    pub user_globals: IndexSet<String>,
    /// Declarations at file scope that every unit sees.
    pub declarations: Vec<String>,
    /// Definitions at the end of the main unit, such as further exported functions.
    pub definitions: Vec<String>,
    /// C declarations for `NAME.h`.
    pub interface: Vec<String>,
    /// Further units for the C++ compiler, by file name. They include nothing of the graph's.
    pub units: IndexMap<String, String>,
}

impl Verbatim {
    /// Includes a header of the runtime (`flowprobe/NAME`) or of the system.
    pub fn include(&mut self, header: &str) {
        self.includes.insert(if header.starts_with("flowprobe/") {
            format!("\"{header}\"")
        } else {
            format!("<{header}>")
        });
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Without the state.
    pub parameters: Vec<VarId>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub struct Workspace {
    pub storage: Storage,
    /// The parameters are init's. It ends by assigning the number of bytes to `size`.
    pub measure: Function,
    pub size: VarId,
    /// The parameters are the memory, and then init's.
    pub attach: Function,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Comment(String),
    /// Without a value, a number or an array of numbers is left uninitialised.
    Declare(VarId, Option<Ex>),
    Assign(Ex, Ex),
    Eval(Ex),
    /// A write with conflict resolution.
    Update(Box<Update>),
    /// C++ statements that name no local variable of ours, or are written after naming.
    Text(String),
    /// The user's C++.
    Foreign(Box<Foreign>),
    Block(Vec<Stmt>),
    If(Ex, Vec<Stmt>, Vec<Stmt>),
    /// Condition, what follows each iteration (assignments only), and body.
    While(Ex, Vec<Stmt>, Vec<Stmt>),
    For(Box<For>),
    /// These two belong to the innermost `While` or `For`.
    Break,
    Continue,
    /// A label stands directly in a list that also holds, at any depth, the jumps to it. No declaration follows it
    /// or a jump to it in that list.
    Label(LabelId),
    Goto(LabelId),
    Guard(Box<Guard>),
    /// A place that providers may measure. It declares nothing that is used after it.
    Site(Box<Site>, Vec<Stmt>),
    Allocate(Box<Allocate>),
    /// Frees what the holder has.
    Release(VarId),
    /// Lowering makes these; the host and GPU passes turn them into loops, calls and launches.
    Map(Box<Map>),
    Copy(Box<Copy>),
    /// A team of OpenMP threads runs the body.
    Parallel(Box<Parallel>),
    /// The body becomes a function of its own. No jump leaves it.
    Outlined(Box<Outlined>),
    /// The body becomes a GPU kernel, which is launched here.
    Launch(Box<Launch>),
}

/// `close` runs on every way out of `body`. All three share one scope.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    pub open: Vec<Stmt>,
    pub body: Vec<Stmt>,
    pub close: Vec<Stmt>,
    /// Whether an exception runs `close` too. Without it, only jumps and the end do.
    pub on_throw: bool,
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

#[derive(Clone, Debug)]
pub struct Foreign {
    pub code: Arc<str>,
    /// The names that the code can use.
    pub bindings: Vec<Binding>,
}

/// A name in the user's C++, and what it stands for.
#[derive(Clone, Debug)]
pub struct Binding {
    pub name: Name,
    pub ty: Type,
    pub value: Ex,
    pub by_reference: bool,
    /// Whether the code writes to it or through it.
    pub written: bool,
}

/// The values `start`, `start + step`, ... before `stop`. The step has either sign.
#[derive(Clone, Debug)]
pub struct Axis {
    pub var: VarId,
    pub start: Ex,
    pub stop: Ex,
    pub step: Ex,
}

impl Axis {
    /// From zero up to `extent`.
    pub fn upto(var: VarId, extent: Ex) -> Axis {
        Axis { var, start: Ex::Int(0), stop: extent, step: Ex::Int(1) }
    }

    /// The number of values, which is never negative.
    pub fn count(&self) -> Ex {
        let span = self.stop.clone() - self.start.clone();
        match self.step {
            Ex::Int(1) => span.at_least_zero(),
            Ex::Int(step @ 2..) => (span + Ex::Int(step - 1)).floor_div(Ex::Int(step)).at_least_zero(),
            _ => Ex::call("fp::ceil_div", [span, self.step.clone()]).at_least_zero(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct For {
    pub axis: Axis,
    /// The text after `#pragma`, with `{}` for each of `pragma_operands`.
    pub pragma: Option<String>,
    pub pragma_operands: Vec<Ex>,
    /// Whether the step is known to be positive, even if it is no constant.
    pub ascending: bool,
    pub body: Vec<Stmt>,
}

/// Where the iterations of a map run, with `Default` resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Sequential,
    /// Over the host's threads.
    Threads,
    /// A kernel: over thread blocks if it holds a `GpuBlock` map, and else over all its threads.
    GpuGrid,
    GpuBlock,
}

/// Independent iterations. An axis may depend on those before it.
#[derive(Clone, Debug)]
pub struct Map {
    pub label: Name,
    pub spread: Spread,
    pub axes: Vec<Axis>,
    /// How many leading axes may be divided among threads, given the `atomic` flags inside. On a GPU, all.
    pub divisible: usize,
    pub unroll: bool,
    pub omp_threads: u32,
    pub omp_schedule: Option<(&'static str, u32)>,
    pub gpu_block_size: Option<Vec<Ex>>,
    pub body: Vec<Stmt>,
}

impl Map {
    /// Whether no axis depends on another.
    pub fn is_rectangular(&self) -> bool {
        let is_axis = |var| self.axes.iter().any(|axis| axis.var == var);
        self.axes.iter().flat_map(|axis| [&axis.start, &axis.stop, &axis.step]).all(|bound| !bound.mentions(&is_axis))
    }

    /// A map in which no two iterations write the same element, unless atomically.
    pub fn new(label: impl Into<Name>, spread: Spread, axes: Vec<Axis>, body: Vec<Stmt>) -> Map {
        let (label, divisible) = (label.into(), axes.len());
        Map {
            label,
            spread,
            axes,
            divisible,
            unroll: false,
            omp_threads: 0,
            omp_schedule: None,
            gpu_block_size: None,
            body,
        }
    }
}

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

#[derive(Clone, Debug)]
pub struct Parallel {
    /// Declared here: an `fp::Team`, which tells a thread its place.
    pub team: VarId,
    /// One thread does the work unless this holds.
    pub condition: Option<Ex>,
    /// 0 leaves the choice to OpenMP.
    pub threads: u32,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub struct Outlined {
    /// A wish; the printer makes it unique.
    pub name: Name,
    /// Whether it is a piece of a large function, which one thread runs, rather than a map.
    pub is_part: bool,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub struct Launch {
    /// A wish; the printer makes it unique.
    pub name: Name,
    /// The runtime's context, the stream's number, and the element's name for messages.
    pub head: Vec<Ex>,
    /// The grid and the block, as an `fp::gpu::Shape`.
    pub shape: Ex,
    pub shared_bytes: Ex,
    /// A constant bound on the threads of a block.
    pub most_threads: Ex,
    /// The body's free variables.
    pub parameters: Vec<Parameter>,
    pub body: Vec<Stmt>,
}

/// A kernel's parameter. The flags are for a pointer.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub var: VarId,
    pub constant: bool,
    pub restrict: bool,
}

impl Stmt {
    /// A plain loop.
    pub fn repeat(axis: Axis, body: Vec<Stmt>) -> Stmt {
        Stmt::For(Box::new(For { axis, pragma: None, pragma_operands: Vec::new(), ascending: false, body }))
    }

    /// A loop whose step is positive.
    pub fn stride(axis: Axis, body: Vec<Stmt>) -> Stmt {
        Stmt::For(Box::new(For { axis, pragma: None, pragma_operands: Vec::new(), ascending: true, body }))
    }

    pub fn site(site: Site, body: Vec<Stmt>) -> Stmt {
        Stmt::Site(Box::new(site), body)
    }
}

impl Program {
    /// The bodies of init, the call and exit.
    pub fn bodies_mut(&mut self) -> [&mut Vec<Stmt>; 3] {
        [&mut self.init.body, &mut self.call.body, &mut self.exit.body]
    }
}
