//! Turns a list of operations into dataflow: access nodes, memlet paths through scopes, and edges that keep the order.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::dataflow::{Content, Port, access};
use super::{GraphBuilder, NodeBuilder, ScopeBuilder, text};
use crate::{
    Binding, Data, DataKind, Dialect, Edge, Expr, Flow, Layout, Lifetime, Memlet, Name, Node, NodeId, NodeKind, Result,
    State, Type, Within, assigned_symbols, free_symbols, parse_lambda, refuse, root_name,
};

/// A node and one of its connectors.
type Socket = (NodeId, Option<Name>);

/// The state that `scope` describes.
pub(super) fn state(graph: &GraphBuilder, scope: ScopeBuilder) -> Result<State> {
    let mut wiring = Wiring { graph, state: State::default(), levels: Vec::new() };
    wiring.scope(None, scope)?;
    wiring.state.layout = Layout::of(&wiring.state)?;
    Ok(wiring.state)
}

struct Wiring<'g> {
    graph: &'g GraphBuilder,
    state: State,
    /// The state itself, and then each open scope.
    levels: Vec<Level>,
}

#[derive(Default)]
struct Level {
    /// The entry and the exit; none for the state itself.
    ends: Option<(NodeId, NodeId)>,
    locals: Vec<Name>,
    /// The nodes directly in it.
    nodes: Vec<NodeId>,
    /// The access node that holds each container's present content.
    latest: IndexMap<Name, NodeId>,
    /// The ports of the entry and the exit, by container and whether they are outputs.
    ports: IndexSet<(Name, bool)>,
    done: Vec<Step>,
    current: Step,
}

/// What one operation touches.
#[derive(Default)]
struct Step {
    reads: Vec<Name>,
    writes: Vec<Name>,
    /// Whether it has effects, or touches memory, that its memlets do not name.
    opaque: bool,
    /// The access nodes that it reads at its own level.
    sources: Vec<NodeId>,
    /// The access nodes that it writes at its own level, which later operations read.
    sinks: IndexMap<Name, NodeId>,
    /// A node that is only reached when it has finished.
    last: Option<NodeId>,
}

impl Step {
    fn conflicts_with(&self, other: &Step) -> bool {
        let overwrites = |a: &Step, b: &Step| a.writes.iter().any(|x| b.reads.contains(x) || b.writes.contains(x));
        self.opaque || other.opaque || overwrites(self, other) || overwrites(other, self)
    }
}

impl Wiring<'_> {
    fn depth(&self) -> usize {
        self.levels.len() - 1
    }

    fn scope(&mut self, ends: Option<(NodeId, NodeId)>, scope: ScopeBuilder) -> Result<()> {
        for name in scope.locals.iter().chain(&scope.zeroed) {
            if !self.graph.sdfg.require_data(name)?.transient {
                refuse!("`{name}` is an argument, so it cannot be local or start as zeros"; help: "use a transient");
            }
        }
        let first = self.state.graph.len();
        self.levels.push(Level { ends, locals: scope.locals, ..Level::default() });
        for operation in scope.operations {
            let place = match operation.content {
                Content::Copy => format!("copy to {:?}", operation.node.meta.label),
                _ => operation.node.describe(),
            };
            self.operation(operation).within(|| place)?;
        }
        let nodes = self.levels.pop().map(|level| level.nodes).unwrap_or_default();
        for (_, node) in self.state.graph.nodes_mut().skip(first) {
            if let NodeKind::Access(access) = &mut node.kind {
                access.setzero |= scope.zeroed.contains(&access.data);
            }
        }
        ends.into_iter().for_each(|ends| self.enclose(ends, &nodes));
        Ok(())
    }

    /// Ties the loose ends of `nodes` to their scope's entry and exit.
    fn enclose(&mut self, (entry, exit): (NodeId, NodeId), nodes: &[NodeId]) {
        for &node in nodes {
            if self.state.graph.incoming(node).is_empty() {
                self.order(entry, node);
            }
            if self.state.graph.outgoing(node).is_empty() {
                self.order(node, exit);
            }
        }
        if self.state.graph.outgoing(entry).is_empty() {
            self.order(entry, exit);
        }
    }

    fn operation(&mut self, operation: NodeBuilder) -> Result<()> {
        let NodeBuilder { mut node, content, ports, problem } = operation;
        problem.map_or(Ok(()), Err)?;
        let ports = ports.into_iter().map(|port| Ok((self.memlet(&port)?, port))).collect::<Result<Vec<_>>>()?;
        let (first, last) = match content {
            Content::Copy => self.copy(node, &ports)?,
            Content::Code => self.code(node, &ports)?,
            Content::Graph(inner) => {
                self.nest(&mut node, *inner, &ports)?;
                self.code(node, &ports)?
            }
            Content::Scope(body) => {
                let label = node.meta.label.clone();
                let entry = self.add(self.depth(), node);
                let exit = self.add(self.depth(), Node::new(label, NodeKind::Exit(entry)));
                self.connect(entry, &ports)?;
                self.scope(Some((entry, exit)), body)?;
                (entry, exit)
            }
        };
        self.keep_order(first, last);
        Ok(())
    }

    /// Puts the operation between `first` and `last` after the earlier ones that it conflicts with.
    fn keep_order(&mut self, first: NodeId, last: NodeId) {
        let depth = self.depth();
        let mut step = std::mem::take(&mut self.levels[depth].current);
        step.last = step.sinks.values().next().copied().or(Some(last));
        let earlier = self.levels[depth].done.iter().filter(|earlier| earlier.conflicts_with(&step));
        let waits: Vec<NodeId> = earlier.filter_map(|earlier| earlier.last).collect();
        for node in waits.into_iter().filter(|node| !step.sources.contains(node)) {
            self.order(node, first);
        }
        self.levels[depth].latest.extend(step.sinks.clone());
        self.levels[depth].done.push(step);
    }

    fn memlet(&self, port: &Port) -> Result<Memlet> {
        let wcr = port.wcr.as_deref().map(parse_lambda).transpose()?.map(Arc::new);
        let plain = text::memlet(&port.memlet, &self.graph.sdfg)?;
        Ok(Memlet { wcr, wcr_nonatomic: port.nonatomic, dynamic: port.dynamic, ..plain })
    }

    fn code(&mut self, node: Node, ports: &[(Memlet, Port)]) -> Result<(NodeId, NodeId)> {
        text::identifier(&node.meta.label)?;
        if !ports.iter().any(|(_, port)| port.is_output) {
            self.levels.iter_mut().for_each(|level| level.current.opaque = true);
        }
        let depth = self.depth();
        if !matches!(node.kind, NodeKind::Library(_)) {
            let id = self.add(depth, node);
            return self.connect(id, ports).map(|()| (id, id));
        }
        // DaCe counts a library node's edges, so it waits for earlier operations through its inputs.
        let id = self.add(depth, node);
        self.with_new_sources(|this| this.connect(id, ports))?;
        Ok((self.levels[depth].current.sources.first().copied().unwrap_or(id), id))
    }

    fn connect(&mut self, node: NodeId, ports: &[(Memlet, Port)]) -> Result<()> {
        for (memlet, port) in ports {
            let own = (node, port.connector.clone());
            if port.is_output {
                let sink = self.sink(self.depth(), memlet)?;
                self.join(own, sink, memlet.clone());
            } else {
                let source = self.source(self.depth(), &memlet.data)?;
                self.join(source, own, memlet.clone());
            }
        }
        Ok(())
    }

    /// Runs `read` so that it gets access nodes that no other operation shares.
    fn with_new_sources<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.depth();
        let hidden = std::mem::take(&mut self.levels[depth].latest);
        let result = read(self);
        self.levels[depth].latest = hidden;
        result
    }

    /// A copy takes place as soon as its source is reached, so that source is an access node of its own.
    fn copy(&mut self, marked: Node, ports: &[(Memlet, Port)]) -> Result<(NodeId, NodeId)> {
        let [(from, _), (to, port)] = ports else { refuse!("a copy has one source and one destination") };
        let depth = self.depth();
        let [near_source, near_sink] = [from, to].map(|end| self.is_local(depth, &end.data));
        if !near_source && !near_sink {
            refuse!("neither end of the copy is local to the map"; help: "use `local`, or a tasklet");
        }
        let source = self.with_new_sources(|this| this.source(depth, &from.data))?;
        let (sink, connector) = self.sink(depth, to)?;
        let (first, last) = (
            self.levels[depth].current.sources.first().copied().unwrap_or(sink),
            if near_sink { sink } else { source.0 },
        );
        self.state.graph[last].meta.marks = marked.meta.marks;
        let memlet = match (near_sink, &port.connector) {
            (true, Some(_)) => from.clone(),
            (true, None) => Memlet {
                data: from.data.clone(),
                subset: from.subset.clone(),
                other_subset: to.subset.clone(),
                data_is_source: Some(true),
                ..to.clone()
            },
            (false, _) => Memlet { other_subset: from.subset.clone(), data_is_source: Some(false), ..to.clone() },
        };
        self.join(source, (sink, connector.or(port.connector.clone())), memlet);
        Ok((first, last))
    }

    /// Completes a nested graph with the containers and symbols that it takes from here.
    fn nest(&self, node: &mut Node, mut inner: GraphBuilder, ports: &[(Memlet, Port)]) -> Result<()> {
        let outer = &self.graph.sdfg;
        for (memlet, port) in ports {
            let Some(connector) = &port.connector else { refuse!("a connector has no name") };
            let data = Data { transient: false, binding: Binding::Own, ..outer.require_data(&memlet.data)?.clone() };
            inner.sdfg.data.entry(connector.clone()).or_insert(Data { lifetime: Lifetime::Scope, ..data });
        }
        let NodeKind::Nested(nested) = &mut node.kind else { refuse!("the node is no longer a nested graph") };
        for name in nested.symbols.keys() {
            inner.sdfg.symbols.entry(name.clone()).or_insert(Type::Int32);
        }
        let declared = inner.sdfg.symbols.clone();
        nested.sdfg = inner.assemble()?;
        let (assigned, free) = (assigned_symbols(&nested.sdfg), free_symbols(&nested.sdfg, Dialect::V2));
        for (name, ty) in nested.sdfg.symbols.iter_mut() {
            if free.contains(name) || !assigned.contains(name) {
                nested.symbols.entry(name.clone()).or_insert_with(|| Expr::Name(name.clone()));
            }
            if let Some(inherited) = outer.symbols.get(name).filter(|_| !declared.contains_key(name)) {
                *ty = inherited.clone();
            }
        }
        nested.symbols.sort_keys();
        Ok(())
    }

    fn is_local(&self, depth: usize, data: &str) -> bool {
        depth == 0 || self.levels[depth].locals.iter().any(|local| local == root_name(data))
    }

    /// Where an edge that reads `data` at `depth` starts.
    fn source(&mut self, depth: usize, data: &Name) -> Result<Socket> {
        self.note(depth, data, false)?;
        if let Some((entry, _)) = self.levels[depth].ends.filter(|_| !self.is_local(depth, data)) {
            let consumed = |edge: &Flow<'_>| {
                edge.dst_connector.as_deref() == Some("IN_stream")
                    && edge.memlet.as_ref().is_some_and(|memlet| memlet.data == *data)
            };
            if self.state.graph.incoming(entry).iter().any(consumed) {
                return Ok((entry, Some("OUT_stream".into())));
            }
            let (port, is_new) = self.port(depth, data, false);
            if is_new {
                let source = self.source(depth - 1, data)?;
                self.join(source, (entry, Some(format!("IN_{port}").into())), self.whole(data)?);
            }
            return Ok((entry, Some(format!("OUT_{port}").into())));
        }
        let node = if let Some(viewed) = self.viewed(data)? {
            let (source, view) = (self.source(depth, &viewed.data)?, self.access(depth, data));
            self.join(source, (view, Some("views".into())), viewed);
            view
        } else {
            let known = self.levels[depth].latest.get(root_name(data)).copied();
            let node = known.unwrap_or_else(|| self.access(depth, data));
            self.levels[depth].latest.insert(root_name(data).into(), node);
            node
        };
        self.levels[depth].current.sources.push(node);
        Ok((node, None))
    }

    /// Where an edge that writes `memlet` at `depth` ends.
    fn sink(&mut self, depth: usize, memlet: &Memlet) -> Result<Socket> {
        let data = &memlet.data;
        self.note(depth, data, true)?;
        if let Some((_, exit)) = self.levels[depth].ends.filter(|_| !self.is_local(depth, data)) {
            // Writes that are resolved differently cannot share a path.
            let key = memlet.wcr.as_ref().map_or(data.clone(), |wcr| format!("{data} {wcr}").into());
            let (port, is_new) = self.port(depth, &key, true);
            if is_new {
                let outer = Memlet { wcr: memlet.wcr.clone(), dynamic: memlet.dynamic, ..self.whole(data)? };
                let sink = self.sink(depth - 1, &outer)?;
                self.join((exit, Some(format!("OUT_{port}").into())), sink, outer);
            }
            return Ok((exit, Some(format!("IN_{port}").into())));
        }
        if let Some(viewed) = self.viewed(data)? {
            let (view, sink) = (self.access(depth, data), self.sink(depth, &viewed)?);
            self.join((view, Some("views".into())), sink, viewed);
            return Ok((view, None));
        }
        let known = self.levels[depth].current.sinks.get(root_name(data)).copied();
        let node = known.unwrap_or_else(|| self.access(depth, data));
        self.levels[depth].current.sinks.insert(root_name(data).into(), node);
        Ok((node, None))
    }

    /// Records that the operation at hand touches `data`, and so whatever that is a view of.
    fn note(&mut self, depth: usize, data: &Name, written: bool) -> Result<()> {
        let mut data = data.clone();
        for _ in 0..=self.graph.views.len() {
            if let Some(viewed) = self.viewed(&data)? {
                data = viewed.data;
                continue;
            }
            let step = &mut self.levels[depth].current;
            let container = self.graph.sdfg.require_data(&data)?;
            step.opaque |= container.binding == Binding::Reference || container.may_alias;
            // Reading a stream takes an item out of it.
            let written = written || container.kind == DataKind::Stream;
            if written { &mut step.writes } else { &mut step.reads }.push(root_name(&data).into());
            return Ok(());
        }
        refuse!("the view `{data}` looks at itself"; help: "let it look at an array");
    }

    fn viewed(&self, data: &Name) -> Result<Option<Memlet>> {
        let memlet = self.graph.views.get(data).map(|of| text::memlet(of, &self.graph.sdfg));
        memlet.transpose().within(|| format!("container {data:?}"))
    }

    fn whole(&self, data: &Name) -> Result<Memlet> {
        text::memlet(data, &self.graph.sdfg)
    }

    /// The port of the scope at `depth` for `key`, and whether it is new.
    fn port(&mut self, depth: usize, key: &Name, is_output: bool) -> (usize, bool) {
        let (index, is_new) = self.levels[depth].ports.insert_full((key.clone(), is_output));
        (index + 1, is_new)
    }

    fn add(&mut self, depth: usize, node: Node) -> NodeId {
        *self.levels[depth].nodes.push_mut(self.state.graph.add_node(node))
    }

    fn access(&mut self, depth: usize, data: &str) -> NodeId {
        self.add(depth, Node::new(root_name(data), access(root_name(data))))
    }

    fn join(&mut self, (src, src_connector): Socket, (dst, dst_connector): Socket, memlet: Memlet) {
        self.state.graph.add_edge(src, dst, Edge { src_connector, dst_connector, memlet: Some(memlet) });
    }

    fn order(&mut self, before: NodeId, after: NodeId) {
        self.state.graph.add_edge(before, after, Edge::default());
    }
}
