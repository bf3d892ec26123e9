//! Control flow: regions, their blocks, and the edges between them.

use super::{BlockId, Digraph, Id, Meta, State};
use crate::{Expr, Name, Statement};

/// A state machine.
///
/// It is DaCe's `ControlFlowRegion`. After each block it takes an edge whose condition holds, and ends if there is
/// none.
///
/// ```
/// let mut graph = flowprobe_ir::GraphBuilder::new("steps");
/// graph.state("first", |_| {});
/// graph.for_range("time", "t=0:10", |body| _ = body.state("step", |_| {}));
/// let body = graph.build()?.body;
/// assert_eq!(body.graph[body.entry().unwrap()].describe(), r#"state "first""#);
///
/// let mut states = 0;
/// body.for_each_state(&mut |_| states += 1);
/// assert_eq!(states, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// Its blocks and the edges between them, which may form cycles.
    pub graph: Digraph<BlockId, Block, Transition>,
    /// Where execution starts, if not exactly one block lacks a predecessor.
    pub start: Option<BlockId>,
    /// DaCe's `cfg_list_id`: the region's number within the whole file.
    pub id: u32,
}

/// A node of a state machine.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its label, marks and source position.
    pub meta: Meta,
    /// What it does, with all that is inside it.
    pub kind: BlockKind,
}

/// What a block does.
#[derive(Clone, Debug)]
pub enum BlockKind {
    /// Runs dataflow.
    State(Box<State>),
    /// Only groups blocks, as an inlined function call does.
    Region(Region),
    /// Repeats a region.
    Loop(Box<Loop>),
    /// The first branch whose condition holds is taken.
    Conditional(Vec<Branch>),
    /// Leaves the innermost loop.
    Break,
    /// Goes on with the innermost loop's update and test.
    Continue,
    /// Leaves the nearest enclosing SDFG.
    Return,
}

/// A `for`, `while` or `do`-`while` loop: DaCe's `LoopRegion`.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The symbol that counts the iterations. A `while` loop has none.
    pub variable: Option<Name>,
    /// Runs once, before anything else.
    pub init: Vec<Statement>,
    /// The loop goes on while this holds.
    pub condition: Expr,
    /// Runs after each pass through the body.
    pub update: Vec<Statement>,
    /// Whether the body runs before the first test.
    pub inverted: bool,
    /// In an inverted loop, whether the update comes before the test.
    pub update_before_condition: bool,
    /// What is repeated. Its id is also the loop's.
    pub body: Region,
}

/// One alternative of DaCe's `ConditionalBlock`.
#[derive(Clone, Debug)]
pub struct Branch {
    /// None for `else`.
    pub condition: Option<Expr>,
    /// The label and marks of its region.
    pub meta: Meta,
    /// What runs if it is taken.
    pub body: Region,
}

/// An edge of a state machine. The condition is tested first, then the symbols are assigned.
#[derive(Clone, Debug, Default)]
pub struct Transition {
    /// None for an edge that is always taken.
    pub condition: Option<Expr>,
    /// Symbols and their new values, sorted by name if the graph was read or built.
    pub assignments: Vec<(Name, Expr)>,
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
