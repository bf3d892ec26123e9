//! The C++ tree: how a program is spelled. The targets make it, providers wrap its sites, and the printer prints it.
//! Every decision has been taken by then, in the loop IR, so no [`Map`] and no [`Copy`](struct@Copy) is left in it.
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

mod convention;
mod ex;
mod loops;
mod memory;
mod naming;
mod program;
pub(crate) mod shown;
pub(crate) mod site;
mod stmt;
mod vars;
mod visit;

pub use crate::reduction::Reduction;
pub use crate::verbatim::Verbatim;
pub(crate) use convention::{Convention, Conventions, Indices, KernelConvention, ORIGIN, Occupancy, Passing};
pub use ex::Ex;
pub use loops::{Axis, For, Map, Parallel, Spread};
pub use memory::{Allocate, Combine, Copy, Update, Window};
pub(crate) use naming::name_variables;
pub use program::{Function, Program, Workspace};
pub(crate) use site::{MpiCall, Site, SiteData, Work, site_comment};
pub use stmt::{Binding, Foreign, Guard, LabelId, Launch, Outlined, Parameter, Stmt};
pub use vars::{Home, Var, VarId, Vars};
pub(crate) use visit::jumps_out;
pub use visit::{free_variables, walk, walk_mut, written_variables};
