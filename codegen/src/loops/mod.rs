//! The loop IR: what a program computes. Every decision is made here, and the C++ tree only spells the result.
//!
//! Nested graphs are inlined, so a program is three lists of statements (init, call, exit) over a table of variables
//! and a table of sites. It knows no analysis and no target.

mod arithmetic;
mod buffer;
mod columns;
mod duplicate;
mod expr;
mod fold;
mod nest;
mod op;
#[cfg(test)]
pub mod parse;
mod passes;
mod program;
mod site;
mod stmt;
pub mod text;
mod vars;
pub mod verify;
mod visit;
mod work;

pub use buffer::{Buffer, Element, Window};
pub use columns::{Columns, Narrowed};
pub use expr::Expr;
pub use fold::Fold;
pub use nest::{Axis, Division, For, Hint, Map, Occupancy, Parallel, Spread};
pub use op::{Among, Binary, Conduct, Literal, Op, Place, Routine, Unary, Unit, class, index_type, unknown};
pub use passes::Around;
pub use program::{Apart, DeviceCode, Function, Program, Workspace};
pub use site::{Detail, Library, Remark, Site, SiteId, Sites, SymbolMark};
pub use stmt::{
    Allocate, Binding, Combine, Copy, Foreign, Indices, LabelId, Launch, Outlined, Parameter, Restrict, Sharing, Stmt,
    Update,
};
pub use vars::{Home, Reach, Var, VarId, VarSet, Vars, holds_pointers};
pub use visit::{any, free_variables, jumps_out, retain, rewrite_all, walk, walk_mut};
pub use work::{Distinct, Factor, Term, Work};
