//! The graph: an SDFG is a region of control flow whose states hold dataflow.

mod data;
mod dataflow;
mod digraph;
mod layout;

use std::iter::once;
use std::sync::Arc;

pub use data::{Binding, Data, DataKind, Lifetime, Range, Storage, Subset};
pub use dataflow::{
    Access, Code, Consume, Edge, Flow, GpuUnit, Library, Map, Memlet, Nested, Node, NodeKind, Schedule, State, Support,
    Tasklet, root_name,
};
pub use digraph::{BlockId, Digraph, EdgeId, Id, Link, NodeId};
use indexmap::IndexMap;
pub use layout::{End, Layout};

use crate::{Expr, MAX_JSON_DEPTH, Name, Statement, Type};

/// What every element has, and what does not affect its meaning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub label: Name,
    /// The providers asked to measure it, in DaCe's spelling or ours.
    pub marks: Vec<Name>,
    pub source: Option<SourcePosition>,
}

/// Where an element came from in the user's program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// The file's name without its folder.
    pub file: Name,
    pub line: u32,
}

/// A program, or a graph nested in one.
#[derive(Clone, Debug, Default)]
pub struct Sdfg {
    /// The label is the graph's name.
    pub meta: Meta,
    pub data: IndexMap<Name, Data>,
    /// Declared types. This is neither complete nor the argument list.
    pub symbols: IndexMap<Name, Type>,
    pub constants: IndexMap<Name, Constant>,
    pub support: Support,
    /// C++ meant for the GPU source only.
    pub gpu_support: Support,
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
    pub data: Data,
    /// Literals in row-major order; one for a scalar.
    pub values: Arc<[Expr]>,
}

/// A state machine.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub graph: Digraph<BlockId, Block, Transition>,
    /// Where execution starts, if not exactly one block lacks a predecessor.
    pub start: Option<BlockId>,
    /// DaCe's `cfg_list_id`: the region's number within the whole file.
    pub id: u32,
}

/// A node of a state machine.
#[derive(Clone, Debug)]
pub struct Block {
    pub meta: Meta,
    pub kind: BlockKind,
}

#[derive(Clone, Debug)]
pub enum BlockKind {
    State(Box<State>),
    Region(Region),
    Loop(Box<Loop>),
    /// The first branch whose condition holds is taken.
    Conditional(Vec<Branch>),
    Break,
    Continue,
    /// Leaves the nearest enclosing SDFG.
    Return,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub variable: Option<Name>,
    pub init: Vec<Statement>,
    pub condition: Expr,
    pub update: Vec<Statement>,
    /// Whether the body runs before the first test.
    pub inverted: bool,
    /// In an inverted loop, whether the update comes before the test.
    pub update_before_condition: bool,
    pub body: Region,
}

#[derive(Clone, Debug)]
pub struct Branch {
    /// None for `else`.
    pub condition: Option<Expr>,
    pub meta: Meta,
    pub body: Region,
}

/// An edge of a state machine. The condition is tested first, then the symbols are assigned.
#[derive(Clone, Debug, Default)]
pub struct Transition {
    pub condition: Option<Expr>,
    pub assignments: Vec<(Name, Expr)>,
}

impl Meta {
    pub fn labelled(label: impl Into<Name>) -> Meta {
        Meta { label: label.into(), ..Meta::default() }
    }
}

impl Sdfg {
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

impl Block {
    /// The regions directly inside it.
    pub fn regions(&self) -> Vec<&Region> {
        match &self.kind {
            BlockKind::Region(region) => vec![region],
            BlockKind::Loop(repeat) => vec![&repeat.body],
            BlockKind::Conditional(branches) => branches.iter().map(|branch| &branch.body).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn regions_mut(&mut self) -> Vec<&mut Region> {
        match &mut self.kind {
            BlockKind::Region(region) => vec![region],
            BlockKind::Loop(repeat) => vec![&mut repeat.body],
            BlockKind::Conditional(branches) => branches.iter_mut().map(|branch| &mut branch.body).collect(),
            _ => Vec::new(),
        }
    }

    /// How messages name it.
    pub fn describe(&self) -> String {
        let kind = match self.kind {
            BlockKind::State(_) => "state",
            BlockKind::Region(_) => "region",
            BlockKind::Loop(_) => "loop",
            BlockKind::Conditional(_) => "conditional",
            BlockKind::Break => "break",
            BlockKind::Continue => "continue",
            BlockKind::Return => "return",
        };
        format!("{kind} {:?}", self.meta.label)
    }
}

impl Region {
    /// The block where execution starts: the only one without a predecessor, or else the one recorded.
    pub fn entry(&self) -> Option<BlockId> {
        let degrees = self.graph.in_degrees();
        let mut sources = self.graph.ids().filter(|block| degrees[block.index()] == 0);
        match (sources.next(), sources.next()) {
            (Some(only), None) => Some(only),
            _ if self.graph.len() == 1 => Some(BlockId(0)),
            _ => self.start.filter(|start| start.index() < self.graph.len()),
        }
    }

    /// Calls `visit` on this region and on all within it, but not on those of nested graphs.
    pub fn for_each_region<'g>(&'g self, visit: &mut dyn FnMut(&'g Region)) {
        visit(self);
        for (_, block) in self.graph.nodes() {
            block.regions().into_iter().for_each(|region| region.for_each_region(visit));
        }
    }

    /// Calls `visit` on every state in this region and those within it, but not in nested graphs.
    pub fn for_each_state<'g>(&'g self, visit: &mut dyn FnMut(&'g State)) {
        for (_, block) in self.graph.nodes() {
            match &block.kind {
                BlockKind::State(state) => visit(state),
                _ => block.regions().into_iter().for_each(|region| region.for_each_state(visit)),
            }
        }
    }

    /// Calls `visit` on what this region's own edges, loop headers and branch conditions read.
    pub fn for_each_control_expression<'g>(&'g self, visit: &mut dyn FnMut(&'g Expr)) {
        for edge in self.graph.edges() {
            edge.weight
                .condition
                .iter()
                .chain(edge.weight.assignments.iter().map(|(_, value)| value))
                .for_each(&mut *visit);
        }
        for (_, block) in self.graph.nodes() {
            match &block.kind {
                BlockKind::Loop(repeat) => {
                    visit(&repeat.condition);
                    repeat.init.iter().chain(&repeat.update).for_each(|statement| statement.for_each_expression(visit));
                }
                BlockKind::Conditional(branches) => {
                    branches.iter().filter_map(|branch| branch.condition.as_ref()).for_each(&mut *visit);
                }
                _ => {}
            }
        }
    }
}
