//! The kinds of statement.

use std::sync::Arc;

use flowprobe_ir::{Name, Type};

use super::{Allocate, Axis, Copy, Ex, For, Map, Parallel, Update, VarId};
use crate::Site;

/// The target of a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub u32);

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

/// `close` runs on every way out of `body`. All three share one scope.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    pub open: Vec<Stmt>,
    pub body: Vec<Stmt>,
    pub close: Vec<Stmt>,
    /// Whether an exception runs `close` too. Without it, only jumps and the end do.
    pub on_throw: bool,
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
