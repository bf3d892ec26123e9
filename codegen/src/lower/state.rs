//! States and their scopes: which nodes run, in what order, and with which memory.

use flowprobe_ir::{Code, End, Flow, Name, NodeId, NodeKind, Result, Statement, Within, refuse, root_name};

use super::data::Located;
use super::placement::Share;
use super::{At, Lowerer};
use crate::analysis::liveness::is_live_into;
use crate::loops::{Detail, Expr, Site, Stmt, SymbolMark};
use crate::site::Context;
use crate::site::SiteKind;
use flowprobe_ir::Storage;

impl<'g> Lowerer<'g> {
    pub(super) fn state(&mut self, at: At<'g>) -> Result<Vec<Stmt>> {
        self.frame.state = Default::default();
        let mut symbols = None;
        if let Some(mark) = at.state.symbol_mark.clone() {
            let condition = self.mark_condition(at.state.symbol_mark_condition.as_ref())?;
            let variables =
                self.frame.symbols.iter().filter(|(_, value)| value.ex.as_var().is_some() && value.ty.is_number());
            let mut values: Vec<_> =
                variables.map(|(name, value)| (name.clone(), value.ty.clone(), value.ex.clone())).collect();
            values.sort_by(|a, b| a.0.cmp(&b.0));
            symbols = Some(Box::new(SymbolMark { mark, condition, symbols: values }));
        }
        let detail = Detail::State { nosync: at.state.nosync, symbols };
        let site = Site { detail, ..self.site(SiteKind::State, "state_", at.meta, at.element) };
        let (mut before, body, after) = self.scope(at, None)?;
        if before.is_empty() {
            return Ok(vec![self.wrap(site, body)]);
        }
        before.extend([self.wrap(site, body)].into_iter().chain(after));
        Ok(vec![Stmt::Block(before)])
    }

    /// The body of a map or a consume scope.
    pub(super) fn scope_body(&mut self, at: At<'g>, entry: NodeId) -> Result<Vec<Stmt>> {
        let (before, body, after) = self.scope(at, Some(entry))?;
        Ok(before.into_iter().chain(body).chain(after).collect())
    }

    /// A scope's allocations, its nodes, and its deallocations.
    fn scope(&mut self, at: At<'g>, entry: Option<NodeId>) -> Result<(Vec<Stmt>, Vec<Stmt>, Vec<Stmt>)> {
        let containers = self.frame.placement.in_scope(at.state, entry);
        let mut memory = self.declare(&containers);
        self.allocate(&containers, &mut memory)?;
        if entry.is_none() {
            self.allocate_deferred(&self.frame.placement.deferred_in(at.state), &mut memory)?;
        }
        let (nodes, mut body) = (at.state.layout.children(entry), Vec::new());
        // Views are bound before any inner map can hide a symbol in their offsets.
        for &node in nodes {
            self.view(at, node).within(|| at.state.graph[node].describe())?;
        }
        for edge in entry.into_iter().flat_map(|entry| at.state.graph.outgoing(entry)) {
            if matches!(at.state.graph[edge.dst].kind, NodeKind::Exit(_)) {
                self.transfer(at, edge, &mut body)?;
            }
        }
        for &node in nodes {
            self.node(at, node, &mut body).within(|| at.state.graph[node].describe())?;
        }
        for placed in &containers {
            let Share::OnTrial { is_doubtful } = placed.sharing else { continue };
            let Located { pointer, storage, .. } = self.container(placed.name)?;
            // Kernels cannot hand anything on but through the device's memory.
            let can_carry = is_doubtful
                || self.frame.context == Context::Device
                || self.around.context != Context::Device
                || storage == Storage::GpuGlobal;
            if can_carry && pointer.base().is_none_or(|var| is_live_into(&body, var, &self.program.vars)) {
                self.lifetimes.carried.insert(placed.data);
            }
        }
        let (before, after) = self.finish(memory);
        Ok((before, body, after))
    }

    fn node(&mut self, at: At<'g>, id: NodeId, out: &mut Vec<Stmt>) -> Result<()> {
        let node = &at.state.graph[id];
        let (kind, prefix) = match node.kind {
            NodeKind::Access(_) | NodeKind::Exit(_) => return self.access(at, id, out),
            NodeKind::Tasklet(_) => (SiteKind::Tasklet, ""),
            NodeKind::Map(_) | NodeKind::Consume(_) => (SiteKind::Map, "scope_"),
            NodeKind::Nested(_) | NodeKind::Library(_) => (SiteKind::Node, ""),
        };
        let mut site = self.site(kind, prefix, &node.meta, at.node(id));
        let body = match &node.kind {
            NodeKind::Tasklet(tasklet) => self.tasklet(at, id, tasklet, out)?,
            NodeKind::Map(map) => self.map(at, id, map)?,
            NodeKind::Consume(consume) => self.consume(at, id, consume)?,
            NodeKind::Nested(nested) => self.nested(at, id, nested)?,
            NodeKind::Library(library) => self.library(at, id, library, &mut site)?,
            NodeKind::Access(_) | NodeKind::Exit(_) => Vec::new(),
        };
        if kind != SiteKind::Tasklet {
            site.writes = written(at, at.state.layout.exit_of(id).unwrap_or(id));
        }
        out.push(self.wrap(site, body));
        Ok(())
    }

    /// A copy runs at its source, as in DaCe, unless it enters a scope or its destination has to wait for more.
    fn runs_at_destination(at: At<'g>, edge: Flow<'g>) -> bool {
        let graph = &at.state.graph;
        graph[edge.dst].as_access().is_some() && (graph[edge.src].is_entry() || at.state.layout.waits(edge.dst))
    }

    fn access(&mut self, at: At<'g>, id: NodeId, out: &mut Vec<Stmt>) -> Result<()> {
        let (graph, node) = (&at.state.graph, &at.state.graph[id]);
        let Some(access) = node.as_access() else { return Ok(()) };
        // A view that is also used where no edge binds it keeps its latest binding in a variable.
        if let (Some(view), Some(kept)) = (self.view(at, id)?, self.frame.containers.get(root_name(&access.data)))
            && kept.pointer.is_place()
        {
            out.push(Stmt::Assign(kept.pointer.clone(), view.pointer));
        }
        for edge in graph
            .incoming(id)
            .into_iter()
            .filter(|edge| !graph[edge.src].is_code() && Self::runs_at_destination(at, *edge))
        {
            self.transfer(at, edge, out)?;
        }
        if !node.meta.marks.is_empty() || self.input.offers_accesses {
            let mut site = self.site(SiteKind::Access, "", &node.meta, at.node(id));
            let condition = self.mark_condition(access.mark_condition.as_ref())?;
            let whole = (self.accessed(at, id, &access.data)?, None);
            // An argument's shape may name symbols that the library is not given.
            let data = Vec::from_iter(self.window(&whole).ok().map(|window| (access.data.clone(), window)));
            site.detail = Detail::Data { data, condition };
            out.push(self.wrap(site, Vec::new()));
        }
        for edge in graph.outgoing(id).into_iter().filter(|edge| !Self::runs_at_destination(at, *edge)) {
            self.transfer(at, edge, out)?;
        }
        Ok(())
    }

    /// Does what an edge between two access nodes does, and nothing for any other edge.
    fn transfer(&mut self, at: At<'g>, edge: Flow<'g>, out: &mut Vec<Stmt>) -> Result<()> {
        let ends = [End::Source, End::Destination].map(|end| at.state.endpoint(edge, end).0);
        let binds = |node: &NodeId| {
            self.is_view(at, *node) && at.state.view_edge(*node).is_some_and(|(own, _)| own.id == edge.id)
        };
        let moves_data = edge.memlet.is_some() && at.state.layout.is_innermost(edge.id);
        if moves_data && ends.iter().all(|node| at.state.graph[*node].as_access().is_some()) && !ends.iter().any(binds)
        {
            let copy = self.copy_edge(at, edge, out).within(|| at.state.describe_edge(edge))?;
            out.push(copy);
        }
        Ok(())
    }

    fn mark_condition(&mut self, code: Option<&Code>) -> Result<Option<Expr>> {
        let expr = match code {
            None => return Ok(None),
            Some(Code::Python(statements)) if let [Statement::Eval(expr)] = &**statements => expr.clone(),
            Some(Code::Cpp(text)) => {
                flowprobe_ir::parse_expression(&text.replace("&&", " and ").replace("||", " or "))?
            }
            Some(_) => refuse!("the condition of its mark is not one expression"; help: "write a single condition"),
        };
        self.condition(&expr).map(Some)
    }
}

/// Whether a selection could want the sites of access nodes.
pub(super) fn offers_accesses(selection: &str) -> bool {
    let selection = selection.to_ascii_lowercase();
    selection.contains("access") || ["data", "save", "restore"].iter().any(|provider| selection.starts_with(provider))
}

fn written(at: At<'_>, node: NodeId) -> Vec<Name> {
    let mut names: Vec<Name> = Vec::new();
    for memlet in at.state.graph.outgoing(node).iter().filter_map(|edge| edge.weight.memlet.as_ref()) {
        if !names.contains(&memlet.data) {
            names.push(memlet.data.clone());
        }
    }
    names
}
