//! The graph: an SDFG is a region of control flow whose states hold dataflow.

mod control;
mod data;
mod dataflow;
mod digraph;
mod layout;
mod paths;
mod spelled;
mod subset;

use std::iter::once;
use std::sync::Arc;

pub use control::{Block, BlockKind, Branch, Loop, Region, Transition};
pub use data::{Binding, Data, DataKind, Lifetime, Storage};
pub use dataflow::{
    Access, Code, Consume, Edge, Flow, GpuUnit, KernelLimits, Library, Map, Memlet, Nested, Node, NodeKind, Schedule,
    State, Support, Tasklet, root_name,
};
pub use digraph::{BlockId, Digraph, EdgeId, Id, Link, NodeId};
use indexmap::IndexMap;
pub use layout::Layout;
pub use paths::End;
pub use subset::{Range, Subset};

use crate::{Expr, MAX_JSON_DEPTH, Name, Result, Type, refuse};

/// What every element has, and what does not affect its meaning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    /// The name by which messages, markers and reports know it. It may be any text, and need not be unique.
    pub label: Name,
    /// The providers asked to measure it, in DaCe's spelling or ours.
    pub marks: Vec<Name>,
    /// From DaCe's `debuginfo`, where that names a line in a file that is not a framework's own.
    pub source: Option<SourcePosition>,
}

/// Where an element came from in the user's program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// The file's name, without its folders unless the graph has another of that name.
    pub file: Name,
    /// The first line of the element, counted from 1.
    pub line: u32,
}

/// A program, or a graph nested in one.
///
/// ```
/// use flowprobe_ir::{Data, GraphBuilder, Type};
///
/// let mut graph = GraphBuilder::new("outer");
/// graph.structure("grid", "Grid", &[("cells", Data::scalar(Type::Int64))]);
/// graph.state("only", |state| _ = state.nested("inner", |_| {}));
/// let sdfg = graph.build()?;
/// assert_eq!(sdfg.find_data("grid.cells").map(|member| &member.dtype), Some(&Type::Int64));
///
/// let mut names = Vec::new();
/// sdfg.for_each_sdfg(&mut |each| names.push(each.name().as_str()));
/// assert_eq!(names, ["outer", "inner"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sdfg {
    /// The label is the graph's name.
    pub meta: Meta,
    /// Its arguments and transients, sorted by name if it was read or built: DaCe's `arrays`.
    pub data: IndexMap<Name, Data>,
    /// Declared types. This is neither complete nor the argument list.
    pub symbols: IndexMap<Name, Type>,
    /// Values that are compiled in, which code and memlets may name like containers.
    pub constants: IndexMap<Name, Constant>,
    /// C++ for the host: the `frame` entries of DaCe's `global_code`, `init_code` and `exit_code`.
    pub support: Support,
    /// C++ meant for the GPU source only.
    pub gpu_support: Support,
    /// The control flow that one call runs.
    pub body: Region,
    /// The conventions of the file, if they are known. Only the root's counts.
    pub dialect: Option<Dialect>,
}

/// Which DaCe release's conventions a graph follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Dialect {
    /// Up to 1.0: a nested graph's argument is a window that starts at the outer memlet's first element.
    #[serde(rename = "v1", alias = "1")]
    V1,
    /// From 2.0: a nested graph's argument is the whole outer array.
    #[serde(rename = "v2", alias = "2")]
    V2,
}

/// A value known when the graph is compiled.
#[derive(Clone, Debug)]
pub struct Constant {
    /// Its type and shape.
    pub data: Data,
    /// Literals in row-major order; one for a scalar.
    pub values: Arc<[Expr]>,
}

impl Meta {
    /// Without marks or a source position.
    pub fn labelled(label: impl Into<Name>) -> Meta {
        Meta { label: label.into(), ..Meta::default() }
    }
}

impl Sdfg {
    /// What the library and its C functions are named after.
    pub fn name(&self) -> &Name {
        &self.meta.label
    }

    /// The description of a container, of a dotted member of a structure, or of a constant.
    pub fn find_data(&self, name: &str) -> Option<&Data> {
        // A container's own name may hold dots, so the longest one counts. A member takes four levels of JSON.
        let dots = name.rmatch_indices('.').map(|(at, _)| at).take(MAX_JSON_DEPTH / 4);
        let declared = |name| self.data.get(name).or_else(|| self.constants.get(name).map(|constant| &constant.data));
        let (root, members) =
            once(name.len()).chain(dots).find_map(|at| Some((declared(&name[..at])?, &name[at..])))?;
        members.split('.').skip(1).try_fold(root, |data, member| data.member(member))
    }

    /// Like [`find_data`](Self::find_data), for a name that has to be there.
    pub(crate) fn require_data(&self, name: &str) -> Result<&Data> {
        match self.find_data(name) {
            Some(data) => Ok(data),
            None => refuse!("there is no container `{name}`"; help: "add it to the graph, or correct the name"),
        }
    }

    /// How messages name it.
    pub fn describe(&self) -> String {
        format!("sdfg {:?}", self.name())
    }

    /// Calls `visit` on this graph and on every graph nested in it, parents first.
    pub fn for_each_sdfg<'g>(&'g self, visit: &mut dyn FnMut(&'g Sdfg)) {
        visit(self);
        self.body.for_each_state(&mut |state| {
            for (_, node) in state.graph.nodes() {
                if let NodeKind::Nested(nested) = &node.kind {
                    nested.sdfg.for_each_sdfg(visit);
                }
            }
        });
    }
}
