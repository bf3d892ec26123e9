//! Control flow: one graph's body, its regions, loops, branches and state machines.

use flowprobe_ir::{
    Block, BlockId, BlockKind, Branch, Expr as Syntax, Id, Loop, Region, Result, Statement, Transition, Within,
    assigned_symbols, refuse,
};

use super::expression::Mode;
use super::placement::Placement;
use super::{At, Lowerer, counted, machine};
use crate::analysis::effects::Effects;
use crate::loops::Expr;
use crate::loops::{For, Stmt};
use crate::site::Element;
use crate::site::SiteKind;

impl<'g> Lowerer<'g> {
    /// The graph of the present frame, whose arguments and given symbols are bound.
    pub(super) fn graph(&mut self) -> Result<Vec<Stmt>> {
        let sdfg = self.frame.sdfg;
        sdfg.data.values().map(|data| &data.dtype).chain(sdfg.symbols.values()).for_each(|ty| self.require(ty));
        let assigned = assigned_symbols(sdfg);
        self.frame.placement = Placement::of(sdfg, &assigned, &self.lifetimes.carried);
        let assignments = self.assigned_symbols(assigned);
        let containers = self.frame.placement.whole.clone();
        let mut memory = self.declare(&containers);
        let mut out = self.declare_symbols(assignments);
        for name in sdfg.data.iter().filter(|(_, data)| !data.transient).map(|(name, _)| name) {
            if let Some(mut argument) = self.frame.containers.get(name).cloned() {
                self.bind_layout(&mut argument);
                self.frame.containers.insert(name.clone(), argument);
            }
        }
        self.allocate(&containers, &mut memory)?;
        let body = self.region(&sdfg.body)?;
        let (before, after) = self.finish(memory);
        out.extend(before.into_iter().chain(body).chain(self.frame.jumps.end.map(Stmt::Label)).chain(after));
        Ok(out)
    }

    fn region(&mut self, region: &'g Region) -> Result<Vec<Stmt>> {
        let order = reverse_postorder(region);
        let mut positions = vec![0; region.graph.len()];
        order.iter().enumerate().for_each(|(position, id)| positions[id.index()] = position);
        let mut blocks = Vec::with_capacity(order.len());
        for &id in &order {
            let block = &region.graph[id];
            let element = Element { region: region.id, block: Some(id.0), ..Element::default() };
            let body = self.block(block, element).within(|| block.describe())?;
            let edges =
                self.transitions(region, id, &positions).within(|| format!("edge out of {}", block.describe()))?;
            blocks.push(machine::Block::new(body, edges));
        }
        Ok(machine::lay_out(blocks, &mut self.program))
    }

    fn transitions(&mut self, region: &'g Region, from: BlockId, positions: &[usize]) -> Result<Vec<machine::Edge>> {
        let (mut edges, mut lowered) = (region.graph.outgoing(from), Vec::new());
        edges.sort_by_key(|edge| edge.condition.is_none());
        for edge in edges {
            let assignments = self.assignments(edge.weight)?;
            let condition = edge.condition.as_ref().map(|condition| self.condition(condition)).transpose()?;
            lowered.push(machine::Edge { condition, assignments, target: positions[edge.dst.index()] });
            if edge.condition.is_none() {
                break;
            }
        }
        Ok(lowered)
    }

    fn assignments(&mut self, edge: &Transition) -> Result<Vec<Stmt>> {
        for (name, value) in &edge.assignments {
            if let Some((other, _)) =
                edge.assignments.iter().find(|(other, _)| other != name && value.mentions(|read| read == other))
            {
                refuse!("`{name}` is computed from `{other}`, which the same edge assigns"; help: "put the two assignments on separate edges");
            }
        }
        edge.assignments.iter().map(|(name, value)| self.assignment(&Syntax::Name(name.clone()), value)).collect()
    }

    fn assignment(&mut self, target: &Syntax, value: &Syntax) -> Result<Stmt> {
        let (place, value) = (self.value(target, Mode::Control)?, self.value(value, Mode::Control)?);
        if place.ex.base().is_none() || !place.ex.is_place() {
            refuse!("`{target}` cannot be assigned"; help: "assign to a symbol");
        }
        Ok(Stmt::Assign(place.ex.clone(), value.stored_in(&place)))
    }

    fn header(&mut self, statements: &[Statement]) -> Result<Vec<Stmt>> {
        let mut out = Vec::new();
        for statement in statements {
            match statement {
                Statement::Assign { targets, value } if targets.len() == 1 => {
                    out.push(self.assignment(&targets[0], value)?)
                }
                Statement::Declare { .. } => {}
                other => refuse!("`{other}` is not supported in a loop header"; help: "use simple assignments"),
            }
        }
        Ok(out)
    }

    fn block(&mut self, block: &'g Block, element: Element) -> Result<Vec<Stmt>> {
        let (prefix, body) = match &block.kind {
            BlockKind::State(state) => return self.state(At { state, meta: &block.meta, element }),
            BlockKind::Break => return Ok(vec![Stmt::Break]),
            BlockKind::Continue => {
                return Ok(vec![self.frame.jumps.loops.last().copied().flatten().map_or(Stmt::Continue, Stmt::Goto)]);
            }
            BlockKind::Return => {
                let end = self.frame.jumps.end.unwrap_or_else(|| self.program.label());
                return Ok(vec![Stmt::Goto(*self.frame.jumps.end.insert(end))]);
            }
            BlockKind::Region(region) => ("region_", self.region(region)?),
            BlockKind::Loop(repeat) => ("loop_", self.repeat(repeat)?),
            BlockKind::Conditional(branches) => ("conditional_", self.conditional(branches)?),
        };
        Ok(vec![self.wrap(self.site(SiteKind::Region, prefix, &block.meta, element), body)])
    }

    fn repeat(&mut self, repeat: &'g Loop) -> Result<Vec<Stmt>> {
        let mut out = self.header(&repeat.init)?;
        let (condition, update) = (self.condition(&repeat.condition)?, self.header(&repeat.update)?);
        let next = repeat.inverted.then(|| self.program.label());
        self.frame.jumps.loops.push(next);
        let mut body = self.region(&repeat.body)?;
        self.frame.jumps.loops.pop();
        let Some(next) = next else {
            let repeat = match counted::recognise(&condition, &update, &Effects::of(&body), &self.program.vars) {
                Some((counted, tests)) => {
                    Stmt::For(Box::new(For { body: tests.into_iter().chain(body).collect(), ..counted }))
                }
                None => Stmt::While(condition, update, body),
            };
            counted::append(&mut out, repeat);
            return Ok(out);
        };
        let test = vec![Stmt::when(!condition, vec![Stmt::Break])];
        let tail = if repeat.update_before_condition { [update, test] } else { [test, update] };
        body.extend([Stmt::Label(next)].into_iter().chain(tail.into_iter().flatten()));
        out.push(Stmt::While(Expr::bool(true), Vec::new(), body));
        Ok(out)
    }

    fn conditional(&mut self, branches: &'g [Branch]) -> Result<Vec<Stmt>> {
        let mut lowered = Vec::new();
        for branch in branches {
            let place = || format!("branch {:?}", branch.meta.label);
            let condition =
                branch.condition.as_ref().map(|condition| self.condition(condition)).transpose().within(place)?;
            let mut body = self.region(&branch.body).within(place)?;
            if !branch.meta.marks.is_empty() {
                let element = Element { region: branch.body.id, ..Element::default() };
                body = vec![self.wrap(self.site(SiteKind::Region, "region_", &branch.meta, element), body)];
            }
            lowered.push((condition, body));
        }
        Ok(lowered.into_iter().rfold(Vec::new(), |otherwise, (condition, body)| match condition {
            Some(condition) => vec![Stmt::If(condition, body, otherwise)],
            None => body,
        }))
    }
}

/// The blocks that can be reached from the entry.
fn reverse_postorder(region: &Region) -> Vec<BlockId> {
    let mut seen = vec![false; region.graph.len()];
    let mut stack: Vec<(BlockId, bool)> = region.entry().map(|entry| (entry, false)).into_iter().collect();
    let mut order = Vec::with_capacity(seen.len());
    while let Some((block, finished)) = stack.pop() {
        if finished {
            order.push(block);
        } else if !std::mem::replace(&mut seen[block.index()], true) {
            stack.push((block, true));
            stack.extend(region.graph.outgoing(block).into_iter().map(|edge| (edge.dst, false)));
        }
    }
    order.reverse();
    order
}
