//! The kinds of statement.

use std::sync::Arc;

use flowprobe_ir::{Name, Type};

use super::Site;
use super::{Allocate, Axis, Copy, Ex, For, Map, Parallel, Update, VarId};

/// The target of a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub u32);

/// One statement of the generated code.
///
/// ```
/// use flowprobe_codegen::tree::{Ex, Stmt, walk};
///
/// let leave = Stmt::If(Ex::call("done", []), vec![Stmt::Break], Vec::new());
/// let mut breaks = 0;
/// walk(&[Stmt::While(Ex::text("true"), Vec::new(), vec![leave])], &mut |stmt| {
///     breaks += usize::from(matches!(stmt, Stmt::Break));
/// });
/// assert_eq!(breaks, 1);
/// ```
#[derive(Clone, Debug)]
pub enum Stmt {
    /// One line after `//`. The printer makes the text safe.
    Comment(String),
    /// Without a value, a number or an array of numbers is left uninitialised.
    Declare(VarId, Option<Ex>),
    /// `target = value`, with the target first.
    Assign(Ex, Ex),
    /// A call whose result is not needed.
    Eval(Ex),
    /// A write with conflict resolution.
    Update(Box<Update>),
    /// C++ statements that name no local variable of ours, or are written after naming.
    Text(String),
    /// The user's C++.
    Foreign(Box<Foreign>),
    /// A C++ scope, which ends the life of what it declares.
    Block(Vec<Stmt>),
    /// The condition, what runs if it holds, and what runs if not.
    If(Ex, Vec<Stmt>, Vec<Stmt>),
    /// Condition, what follows each iteration (assignments only), and body.
    While(Ex, Vec<Stmt>, Vec<Stmt>),
    /// A loop over an [`Axis`].
    For(Box<For>),
    /// Leaves the innermost `While` or `For`.
    Break,
    /// Goes on with the next iteration, by way of a `While`'s assignments.
    Continue,
    /// A label stands directly in a list that also holds, at any depth, the jumps to it. No declaration follows it
    /// or a jump to it in that list.
    Label(LabelId),
    /// Jumps to a [`Label`](Stmt::Label), and closes the guards that it leaves.
    Goto(LabelId),
    /// Code with a closing that no jump can skip. Probes become these.
    Guard(Box<Guard>),
    /// A place that providers may measure. It declares nothing that is used after it.
    Site(Box<Site>, Vec<Stmt>),
    /// Heap or GPU memory for a pointer that is already declared. It throws if there is none.
    Allocate(Box<Allocate>),
    /// Frees what the holder has.
    Release(VarId),
    /// Like a copy, it cannot be printed: the targets write both as loops, calls and launches.
    Map(Box<Map>),
    /// Moves, converts or accumulates a box of elements.
    Copy(Box<Copy>),
    /// A team of OpenMP threads runs the body.
    Parallel(Box<Parallel>),
    /// The body becomes a function of its own. No jump leaves it.
    Outlined(Box<Outlined>),
    /// The body becomes a GPU kernel, which is launched here.
    Launch(Box<Launch>),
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

    /// `body` as a place that providers may measure.
    pub fn site(site: Site, body: Vec<Stmt>) -> Stmt {
        Stmt::Site(Box::new(site), body)
    }
}

/// `close` runs on every way out of `body`. All three share one scope.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// Runs first. If it throws, `close` does not run.
    pub open: Vec<Stmt>,
    /// The guarded code, which may jump out or throw.
    pub body: Vec<Stmt>,
    /// Printed once for each way out, so it must hold no label.
    pub close: Vec<Stmt>,
    /// Whether an exception runs `close` too. Without it, only jumps and the end do.
    pub on_throw: bool,
}

/// C++ from the graph, which becomes the body of a lambda that is called on the spot.
#[derive(Clone, Debug)]
pub struct Foreign {
    /// Printed exactly as the graph has it.
    pub code: Arc<str>,
    /// The names that the code can use.
    pub bindings: Vec<Binding>,
}

/// A name in the user's C++, and what it stands for.
#[derive(Clone, Debug)]
pub struct Binding {
    /// The lambda's parameter.
    pub name: Name,
    /// The parameter's type, without the `&` of `by_reference`.
    pub ty: Type,
    /// The argument, in the program's own variables.
    pub value: Ex,
    /// Whether the name is `value` itself rather than a copy.
    pub by_reference: bool,
    /// Whether the code writes to it or through it.
    pub written: bool,
}

/// Code that is printed as a function of its own, and called in its place.
#[derive(Clone, Debug)]
pub struct Outlined {
    /// A wish; the printer makes it unique.
    pub name: Name,
    /// Whether it is a piece of a large function, which one thread runs, rather than a map.
    pub is_part: bool,
    /// Its free variables become the parameters.
    pub body: Vec<Stmt>,
}

/// A GPU kernel, at the place where the host queues it.
#[derive(Clone, Debug)]
pub struct Launch {
    /// A wish; the printer makes it unique.
    pub name: Name,
    /// The runtime's context, the stream's number, and the element's name for messages.
    pub head: Vec<Ex>,
    /// The grid and the block, as an `fp::gpu::Shape`.
    pub shape: Ex,
    /// The dynamic shared memory of each block.
    pub shared_bytes: Ex,
    /// A constant bound on the threads of a block.
    pub most_threads: Ex,
    /// The body's free variables.
    pub parameters: Vec<Parameter>,
    /// What each thread runs.
    pub body: Vec<Stmt>,
}

/// A kernel's parameter. The flags are for a pointer.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Has the same name on the host and in the kernel.
    pub var: VarId,
    /// Whether the kernel only reads through it.
    pub constant: bool,
    /// Whether no other parameter reaches the same memory.
    pub restrict: bool,
}
