//! Writes regions, their blocks and the edges between them.

use serde_json::Value;

use super::{DACE_MARKS, Object, Writer, code, python, statements};
use crate::{Block, BlockId, BlockKind, Branch, Link, Loop, Meta, Region, Statement, Transition};

pub(super) fn is_state(block: &Block) -> bool {
    matches!(block.kind, BlockKind::State(_))
}

fn head(class: &str, meta: &Meta, id: Option<BlockId>, attributes: Object) -> Object {
    Object::of_type(class)
        .with("label", meta.label.as_str())
        .with("id", id.map(|id| id.0))
        .with("collapsed", false)
        .with("attributes", attributes)
}

/// DaCe has neither an `instrument` field nor a source position on any block but a state.
fn marks(meta: &Meta) -> Object {
    Object::default().with_marks(meta, &[]).with_source(meta)
}

fn loop_attributes(repeat: &Loop, meta: &Meta) -> Object {
    let header = |list: &[Statement]| (!list.is_empty()).then(|| statements(list));
    marks(meta)
        .with_some("loop_variable", repeat.variable.as_deref())
        .with_some("init_statement", header(&repeat.init))
        .with("loop_condition", python(&repeat.condition))
        .with_some("update_statement", header(&repeat.update))
        .with_flag("inverted", repeat.inverted)
        .with("update_before_condition", repeat.update_before_condition)
}

fn transition(edge: Link<'_, BlockId, Transition>) -> Value {
    let assignments = edge.assignments.iter().map(|(name, value)| (name, value.to_string().into()));
    let attributes = Object::default()
        .with_some("condition", edge.condition.as_ref().map(python))
        .with("assignments", Object::from_iter(assignments));
    let payload = Object::of_type("InterstateEdge").with("attributes", attributes);
    Object::of_type("Edge")
        .with("attributes", Object::default().with("data", payload))
        .with("src", edge.src.0.to_string())
        .with("dst", edge.dst.0.to_string())
        .into()
}

impl Writer<'_> {
    /// Adds the content of `region` to its `head`.
    pub(super) fn region(self, head: Object, region: &Region) -> Object {
        head.with("cfg_list_id", region.id)
            .with("start_block", region.entry().map(|start| start.0))
            .with("nodes", Value::from_iter(region.graph.nodes().map(|(id, block)| self.block(id, block))))
            .with("edges", Value::from_iter(region.graph.edges().map(transition)))
    }

    fn block(self, id: BlockId, block: &Block) -> Object {
        let (meta, id) = (&block.meta, Some(id));
        let jump = |class| head(class, meta, id, marks(meta)).with("nodes", [0; 0]).with("edges", [0; 0]);
        match &block.kind {
            BlockKind::State(state) => {
                let attributes = Object::default()
                    .with_marks(meta, DACE_MARKS)
                    .with_flag("nosync", state.nosync)
                    .with_some("symbol_instrument", state.symbol_mark.as_deref())
                    .with_some("symbol_instrument_condition", state.symbol_mark_condition.as_ref().map(code));
                self.state(head("SDFGState", meta, id, attributes), state)
            }
            BlockKind::Region(region) => self.region(head("ControlFlowRegion", meta, id, marks(meta)), region),
            BlockKind::Loop(repeat) => {
                self.region(head("LoopRegion", meta, id, loop_attributes(repeat, meta)), &repeat.body)
            }
            BlockKind::Conditional(branches) => head("ConditionalBlock", meta, id, marks(meta))
                .with_some("cfg_list_id", branches.first().and_then(|first| first.body.id.checked_sub(1)))
                .with("branches", Value::from_iter(branches.iter().map(|branch| self.branch(branch)))),
            BlockKind::Break => jump("BreakBlock"),
            BlockKind::Continue => jump("ContinueBlock"),
            BlockKind::Return => jump("ReturnBlock"),
        }
    }

    fn branch(self, branch: &Branch) -> Value {
        let region = self.region(head("ControlFlowRegion", &branch.meta, None, marks(&branch.meta)), &branch.body);
        Value::Array(vec![branch.condition.as_ref().map(python).into(), region.into()])
    }
}
