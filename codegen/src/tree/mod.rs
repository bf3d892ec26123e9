//! The statement tree: what lowering makes, passes rewrite, providers wrap and the printer prints.
//!
//! Nested graphs are inlined, so a program is three trees (init, call, exit) over one table of variables. Code that
//! has to be a function of its own, such as a kernel, stays in place: its parameters are its free variables.

mod changes;
mod ex;
mod loops;
mod memory;
mod program;
mod stmt;
mod vars;
mod visit;

pub(crate) use changes::Changes;
pub use ex::Ex;
pub use loops::{Axis, For, Map, Parallel, Spread};
pub use memory::{Allocate, Combine, Copy, Reduction, Update, Window};
pub use program::{Function, Program, Verbatim, Workspace};
pub use stmt::{Binding, Foreign, Guard, LabelId, Launch, Outlined, Parameter, Stmt};
pub use vars::{Home, Var, VarId, Vars};
pub use visit::{free_variables, walk, walk_mut, written_variables};
pub(crate) use visit::{jumps_out, pointed_at};
