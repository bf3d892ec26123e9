//! Control flow: one graph's body, its regions, loops, branches and state machines.

use flowprobe_ir::{
    Block, BlockId, BlockKind, Branch, Expr, Id, Loop, Name, Names, Region, Result, Statement, Transition, Type,
    Within, assigned_symbols, refuse,
};
use indexmap::IndexSet;

use super::expression::Mode;
use super::placement::Placement;
use super::value::Value;
use super::{At, Lowerer};
use crate::tree::{Ex, LabelId, Stmt, VarId};
use crate::{Element, SiteKind};

impl<'g> Lowerer<'g> {
    /// The graph of the present frame, whose arguments and given symbols are bound.
    pub(super) fn graph(&mut self) -> Result<Vec<Stmt>> {
        let sdfg = self.frame.sdfg;
        sdfg.data.values().map(|data| &data.dtype).chain(sdfg.symbols.values()).for_each(|ty| self.require(ty));
        let mut out = Vec::new();
        let given: Names = self.frame.symbols.keys().cloned().collect();
        let assigned = assigned_symbols(sdfg);
        self.frame.placement = Placement::of(sdfg, &assigned);
        let untyped = self.declare_assigned_symbols(assigned, &mut out);
        let containers = self.frame.placement.whole.clone();
        let mut memory = self.declare(&containers);
        let mut assignments = Vec::new();
        sdfg.body.for_each_region(&mut |region| collect_assignments(region, &mut assignments));
        self.infer_symbol_types(&untyped, assignments.clone());
        self.narrow_loaded_symbols(&assignments, &given);
        self.allocate(&containers, &mut memory)?;
        let body = self.region(&sdfg.body)?;
        let (before, after) = self.finish(memory);
        out.extend(before.into_iter().chain(body).chain(self.frame.end.map(Stmt::Label)).chain(after));
        Ok(out)
    }

    /// Returns those whose type the graph does not give.
    fn declare_assigned_symbols(&mut self, assigned: IndexSet<Name>, out: &mut Vec<Stmt>) -> Vec<(Name, VarId)> {
        let (sdfg, mut untyped) = (self.frame.sdfg, Vec::new());
        for name in assigned.into_iter().filter(|name| !sdfg.data.contains_key(name)) {
            let given = self.frame.symbols.get(&name).cloned();
            let declared = given.as_ref().map(|value| &value.ty).or(sdfg.symbols.get(&name)).cloned();
            let (var, value) = self.symbol_variable(&name, declared.clone().unwrap_or(Type::Bool));
            out.push(Stmt::Declare(var, Some(given.map_or(Ex::text("{}"), |given| given.stored_in(&value)))));
            untyped.extend(declared.is_none().then(|| (name.clone(), var)));
            self.frame.symbols.insert(name.clone(), value);
            self.frame.assigned.insert(name);
        }
        untyped
    }

    /// Widens each symbol, starting from `bool`, until it holds everything that is assigned to it.
    fn infer_symbol_types(&mut self, untyped: &[(Name, VarId)], mut assignments: Vec<(&Name, &Expr)>) {
        let variables: rustc_hash::FxHashMap<&Name, VarId> = untyped.iter().map(|(name, var)| (name, *var)).collect();
        assignments.retain(|(name, _)| variables.contains_key(name));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (name, expr) in &assignments {
                // An error is reported where the assignment is lowered, with its place.
                let Ok(value) = self.value(expr, Mode::Control) else { continue };
                let (var, old) = (variables[name], &self.frame.symbols[*name].ty);
                // A counter such as `k + 1` is promoted by C, which says nothing about the symbol.
                let promoted = value.ty == Type::Int32
                    && *old != Type::Bool
                    && old.is_integer()
                    && expr.mentions(|read| read == *name);
                let ty = old.common(&value.ty);
                if ty != *old && !promoted {
                    let wide = ty == Type::Int32;
                    self.program.vars[var].ty = if wide { Type::Int64 } else { ty.clone() };
                    self.frame.symbols.insert((*name).clone(), Value { ex: var.into(), ty, wide });
                    changed = true;
                }
            }
        }
    }

    /// An `int32` symbol that only ever holds a loaded element stays in 32 bits, so that its loop vectorises as well.
    fn narrow_loaded_symbols(&mut self, assignments: &[(&Name, &Expr)], given: &Names) {
        let is_load =
            |value: &Expr| matches!(value, Expr::Index(..)) || matches!(value, Expr::Name(name) if self.is_data(name));
        let computed: Names =
            assignments.iter().filter(|(_, value)| !is_load(value)).map(|(name, _)| (*name).clone()).collect();
        for (name, _) in assignments.iter().filter(|(name, _)| !computed.contains(*name) && !given.contains(*name)) {
            if let Some(Value { ex: Ex::Var(var), wide: wide @ true, .. }) = self.frame.symbols.get_mut(*name) {
                (self.program.vars[*var].ty, *wide) = (Type::Int32, false);
            }
        }
    }

    /// Blocks are laid out in reverse postorder, so that a chain needs no jumps; anything else uses `goto`.
    fn region(&mut self, region: &'g Region) -> Result<Vec<Stmt>> {
        let order = reverse_postorder(region);
        let mut labels: Vec<Option<LabelId>> = vec![None; region.graph.len() + 1];
        let mut parts = Vec::with_capacity(order.len());
        for (position, &id) in order.iter().enumerate() {
            let block = &region.graph[id];
            let element = Element { region: region.id, block: Some(id.0), ..Element::default() };
            let mut part = self.block(block, element).within(|| block.describe())?;
            let next = order.get(position + 1).map_or(region.graph.len(), |next| next.index());
            self.transitions(region, id, next, &mut labels, &mut part)
                .within(|| format!("edge out of {}", block.describe()))?;
            parts.push(part);
        }
        let labelled =
            order.iter().zip(parts).flat_map(|(id, part)| labels[id.index()].map(Stmt::Label).into_iter().chain(part));
        Ok(labelled.chain(labels[region.graph.len()].map(Stmt::Label)).collect())
    }

    /// `labels` has an entry for each block, and a last one for the region's end.
    fn transitions(
        &mut self,
        region: &'g Region,
        from: BlockId,
        next: usize,
        labels: &mut [Option<LabelId>],
        out: &mut Vec<Stmt>,
    ) -> Result<()> {
        let mut edges = region.graph.outgoing(from);
        edges.sort_by_key(|edge| edge.condition.is_none());
        let mut jump = |this: &mut Self, target: usize| Stmt::Goto(*labels[target].get_or_insert_with(|| this.label()));
        let mut otherwise = region.graph.len();
        for edge in edges {
            let mut taken = self.assignments(edge.weight)?;
            let Some(condition) = &edge.condition else {
                out.append(&mut taken);
                otherwise = edge.dst.index();
                break;
            };
            taken.push(jump(self, edge.dst.index()));
            out.push(Stmt::If(self.condition(condition)?, taken, Vec::new()));
        }
        if otherwise != next {
            out.push(jump(self, otherwise));
        }
        Ok(())
    }

    fn assignments(&mut self, edge: &Transition) -> Result<Vec<Stmt>> {
        for (name, value) in &edge.assignments {
            if let Some((other, _)) =
                edge.assignments.iter().find(|(other, _)| other != name && value.mentions(|read| read == other))
            {
                refuse!("`{name}` is computed from `{other}`, which the same edge assigns"; help: "put the two assignments on separate edges");
            }
        }
        edge.assignments.iter().map(|(name, value)| self.assignment(&Expr::Name(name.clone()), value)).collect()
    }

    fn assignment(&mut self, target: &Expr, value: &Expr) -> Result<Stmt> {
        let (place, value) = (self.value(target, Mode::Control)?, self.value(value, Mode::Control)?);
        if place.ex.base().is_none() {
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
                return Ok(vec![self.frame.loops.last().copied().flatten().map_or(Stmt::Continue, Stmt::Goto)]);
            }
            BlockKind::Return => {
                let end = self.frame.end.unwrap_or_else(|| self.label());
                return Ok(vec![Stmt::Goto(*self.frame.end.insert(end))]);
            }
            BlockKind::Region(region) => ("region", self.region(region)?),
            BlockKind::Loop(repeat) => ("loop", self.repeat(repeat)?),
            BlockKind::Conditional(branches) => ("conditional", self.conditional(branches)?),
        };
        Ok(vec![Stmt::site(
            self.site(SiteKind::Region, format!("{prefix}_{}", block.meta.label), &block.meta, element),
            body,
        )])
    }

    fn repeat(&mut self, repeat: &'g Loop) -> Result<Vec<Stmt>> {
        let mut out = self.header(&repeat.init)?;
        let (condition, update) = (self.condition(&repeat.condition)?, self.header(&repeat.update)?);
        let next = repeat.inverted.then(|| self.label());
        self.frame.loops.push(next);
        let mut body = self.region(&repeat.body)?;
        self.frame.loops.pop();
        let Some(next) = next else {
            out.push(Stmt::While(condition, update, body));
            return Ok(out);
        };
        let test = vec![Stmt::If(Ex::unary("!", condition), vec![Stmt::Break], Vec::new())];
        let tail = if repeat.update_before_condition { [update, test] } else { [test, update] };
        body.extend([Stmt::Label(next)].into_iter().chain(tail.into_iter().flatten()));
        out.push(Stmt::While(Ex::text("true"), Vec::new(), body));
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
                body = vec![Stmt::site(
                    self.site(SiteKind::Region, format!("region_{}", branch.meta.label), &branch.meta, element),
                    body,
                )];
            }
            lowered.push((condition, body));
        }
        Ok(lowered.into_iter().rfold(Vec::new(), |otherwise, (condition, body)| match condition {
            Some(condition) => vec![Stmt::If(condition, body, otherwise)],
            None => body,
        }))
    }
}

fn collect_assignments<'g>(region: &'g Region, out: &mut Vec<(&'g Name, &'g Expr)>) {
    for (_, block) in region.graph.nodes() {
        let BlockKind::Loop(repeat) = &block.kind else { continue };
        for statement in repeat.init.iter().chain(&repeat.update) {
            if let Statement::Assign { targets, value } = statement
                && let [Expr::Name(name)] = targets.as_slice()
            {
                out.push((name, value));
            }
        }
    }
    out.extend(region.graph.edges().flat_map(|edge| edge.weight.assignments.iter().map(|(name, value)| (name, value))));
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
