//! The statement tree: what lowering makes, passes rewrite, providers wrap and the printer prints.
//!
//! Nested graphs are inlined, so a program is three trees (init, call, exit) over one table of variables. Code that
//! has to be a function of its own, such as a kernel, stays in place: its parameters are its free variables.
//!
//! ```
//! use flowprobe_codegen::tree::{Axis, Ex, Stmt, Vars, free_variables};
//! use flowprobe_ir::Type;
//!
//! let mut vars = Vars::default();
//! let a = vars.add("a", Type::Float64.pointer());
//! let [i, n] = ["i", "n"].map(|name| vars.add(name, Type::Int64));
//!
//! // for (int64_t i = 0; i < n; ++i) a[i] = 0;
//! let clear = Stmt::Assign(Ex::from(a).at(i.into()), Ex::Int(0));
//! let body = [Stmt::repeat(Axis::upto(i, n.into()), vec![clear])];
//! assert_eq!(Vec::from_iter(free_variables(&body, &vars)), [n, a]);
//! ```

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
