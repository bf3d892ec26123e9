//! Reads regions, their blocks and the edges between them.

use super::json::{Json, malformed};
use super::{Reader, dangling, ends, numbered};
use crate::{
    Block, BlockId, BlockKind, Branch, Code, Digraph, Expr, Loop, Region, Result, Statement, Transition, Within, refuse,
};

impl Reader<'_> {
    pub(super) fn region(&mut self, json: &Json) -> Result<Region> {
        let id = json.any(&["cfg_list_id", "sdfg_list_id"]).as_count().unwrap_or(self.regions);
        self.regions += 1;
        let (blocks, edges) = (numbered(json)?, json.list("edges")?);
        let mut graph = Digraph::with_capacity(blocks.len(), edges.len());
        for block in blocks {
            graph.add_node(self.block(block)?);
        }
        for edge in edges {
            let [src, dst] = ends(edge)?;
            let transition = self.transition(edge.get("attributes").get("data").get("attributes"));
            let transition = transition.within(|| format!("edge from block {src} to block {dst}"))?;
            graph.add_edge(BlockId(src), BlockId(dst), transition).ok_or_else(|| dangling([src, dst]))?;
        }
        Ok(Region { graph, start: json.any(&["start_block", "start_state"]).as_count().map(BlockId), id })
    }

    fn block(&mut self, json: &Json) -> Result<Block> {
        let (meta, class) = (self.meta(json), json.text("type")?);
        let kind = self.block_kind(class, json);
        let place = || format!("{} {:?}", if class == "SDFGState" { "state" } else { "region" }, meta.label);
        Ok(Block { kind: kind.within(place)?, meta })
    }

    fn block_kind(&mut self, class: &str, json: &Json) -> Result<BlockKind> {
        Ok(match class {
            "SDFGState" => BlockKind::State(Box::new(self.state(json)?)),
            "LoopRegion" => BlockKind::Loop(Box::new(self.repeat(json)?)),
            "ConditionalBlock" => {
                self.regions += 1;
                BlockKind::Conditional(
                    json.list("branches")?.iter().map(|each| self.branch(each)).collect::<Result<_>>()?,
                )
            }
            "ControlFlowRegion" | "FunctionCallRegion" | "UnstructuredControlFlow" | "NamedRegion" | "UserRegion" => {
                BlockKind::Region(self.region(json)?)
            }
            "BreakBlock" | "BreakState" => BlockKind::Break,
            "ContinueBlock" | "ContinueState" => BlockKind::Continue,
            "ReturnBlock" => BlockKind::Return,
            _ => refuse!("blocks of kind `{class}` are not supported"; help: "use states, loops and conditionals"),
        })
    }

    fn repeat(&mut self, json: &Json) -> Result<Loop> {
        let attributes = json.get("attributes");
        Ok(Loop {
            variable: attributes.get("loop_variable").as_str().filter(|name| !name.is_empty()).map(Into::into),
            init: self.header_statements(attributes.get("init_statement"))?,
            condition: self.condition(attributes.get("loop_condition"))?.unwrap_or(Expr::Bool(true)),
            update: self.header_statements(attributes.get("update_statement"))?,
            inverted: attributes.flag("inverted")?,
            update_before_condition: attributes.flag_or("update_before_condition", true)?,
            body: self.region(json)?,
        })
    }

    fn header_statements(&mut self, json: &Json) -> Result<Vec<Statement>> {
        match json.optional(|code| self.code(code))? {
            None => Ok(Vec::new()),
            Some(Code::Python(statements)) => Ok(statements.to_vec()),
            Some(Code::Cpp(_)) => refuse!("a loop header in C++ is not supported"; help: "write it in Python"),
        }
    }

    fn branch(&mut self, json: &Json) -> Result<Branch> {
        let [condition, region] = json.as_pair().ok_or_else(|| malformed("branches", "a list of pairs"))?;
        let meta = self.meta(region);
        let body = if region.get("type").as_str() == Some("LoopRegion") {
            let mut graph = Digraph::default();
            graph.add_node(self.block(region)?);
            Region { graph, start: None, id: region.get("cfg_list_id").as_count().unwrap_or(0) }
        } else {
            self.region(region).within(|| format!("branch {:?}", meta.label))?
        };
        Ok(Branch { condition: self.condition(condition)?, meta, body })
    }

    fn transition(&mut self, attributes: &Json) -> Result<Transition> {
        let mut assignments = Vec::new();
        for (name, value) in attributes.entries("assignments")? {
            let value = match value.as_str() {
                Some(text) => self.expression(text)?,
                None => self.symbolic(value)?,
            };
            assignments.push((name.into(), value));
        }
        Ok(Transition { condition: self.condition(attributes.get("condition"))?, assignments })
    }
}
