//! Facts derived from the shape of a state: scopes, execution order, and where each memlet's path ends.

use rustc_hash::FxHashMap;

use super::{EdgeId, Flow, Id, Memlet, NodeId, NodeKind, State, Subset, root_name};
use crate::{Diagnostic, Name, Result, refuse};

/// Side tables for one state, keyed by node and edge.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The entry node around each node. An exit lies in the scope that it closes.
    scope: Vec<Option<NodeId>>,
    /// How many scopes lie around each node.
    depth: Vec<usize>,
    top: Vec<NodeId>,
    /// For an entry node, its exit and its children in execution order, without that exit.
    inside: FxHashMap<NodeId, (Option<NodeId>, Vec<NodeId>)>,
    /// Two slots an edge: the edges that continue it outwards, through an entry and through an exit.
    outer: Vec<Option<EdgeId>>,
    /// Whether an edge is continued on the inner side.
    continued: Vec<bool>,
    /// Whether an edge without a memlet leads to each node.
    waits: Vec<bool>,
}

/// One end of a memlet's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Source,
    Destination,
}

impl Layout {
    pub(crate) fn of(state: &State) -> Result<Layout> {
        let nodes = state.graph.len();
        let mut layout = Layout { scope: vec![None; nodes], depth: vec![0; nodes], ..Layout::default() };
        let order = execution_order(state)?;
        for &node in &order {
            layout.place(state, node).map_err(|problem| problem.within(state.graph[node].describe()))?;
        }
        if let Some(entry) = order.iter().find(|node| layout.inside.get(node).is_some_and(|(exit, _)| exit.is_none())) {
            return Err(Diagnostic::new("the scope has no exit node").within(state.graph[*entry].describe()));
        }
        layout.link_paths(state);
        layout.waits = vec![false; nodes];
        state.graph.edges().for_each(|edge| layout.waits[edge.dst.index()] |= edge.memlet.is_none());
        Ok(layout)
    }

    fn place(&mut self, state: &State, node: NodeId) -> Result<()> {
        let mut scopes = state.graph.incoming(node).into_iter().map(|edge| match state.graph[edge.src].kind {
            NodeKind::Map(_) | NodeKind::Consume(_) => Some(edge.src),
            NodeKind::Exit(entry) => self.scope[entry.index()],
            _ => self.scope[edge.src.index()],
        });
        let scope = scopes.next().flatten();
        if scopes.any(|other| other != scope) {
            refuse!("its incoming edges start in different scopes"; help: "route them through the maps' entry and exit nodes");
        }
        self.scope[node.index()] = scope;
        self.depth[node.index()] = scope.map_or(0, |entry| self.depth[entry.index()] + 1);
        let siblings = scope.and_then(|entry| self.inside.get_mut(&entry));
        match (&state.graph[node].kind, siblings) {
            (NodeKind::Exit(entry), Some((exit @ None, _))) if scope == Some(*entry) => *exit = Some(node),
            (NodeKind::Exit(_), _) => {
                refuse!("the exit is not reached from inside its own scope"; help: "join the scope's last nodes to it");
            }
            (_, Some((_, children))) => children.push(node),
            (_, None) => self.top.push(node),
        }
        if state.graph[node].is_entry() {
            self.inside.insert(node, (None, Vec::new()));
        }
        Ok(())
    }

    fn link_paths(&mut self, state: &State) {
        let passes = |node: NodeId| state.graph[node].is_entry() || matches!(state.graph[node].kind, NodeKind::Exit(_));
        let mut outer_edges = FxHashMap::default();
        for edge in state.graph.edges() {
            if let Some(port) = port(&edge.weight.dst_connector, "IN_").filter(|_| state.graph[edge.dst].is_entry()) {
                outer_edges.entry((edge.dst, port)).or_insert(edge.id);
            }
            if let (Some(port), NodeKind::Exit(_)) =
                (port(&edge.weight.src_connector, "OUT_"), &state.graph[edge.src].kind)
            {
                outer_edges.entry((edge.src, port)).or_insert(edge.id);
            }
        }
        self.continued = vec![false; state.graph.edges().len()];
        for edge in state.graph.edges() {
            let read = port(&edge.weight.src_connector, "OUT_").filter(|_| state.graph[edge.src].is_entry());
            let written = port(&edge.weight.dst_connector, "IN_")
                .filter(|_| passes(edge.dst) && !state.graph[edge.dst].is_entry());
            let keys = read.map(|port| (edge.src, port)).into_iter().chain(written.map(|port| (edge.dst, port)));
            let outer = keys.filter_map(|key| outer_edges.get(&key).copied()).collect::<Vec<_>>();
            outer.iter().for_each(|outer| self.continued[outer.index()] = true);
            self.outer.push(outer.first().copied());
            self.outer.push(outer.last().copied());
        }
    }

    /// The entry node of the innermost scope around `node`.
    pub fn scope_of(&self, node: NodeId) -> Option<NodeId> {
        self.scope[node.index()]
    }

    /// How many scopes of this state lie around `node`.
    pub(crate) fn depth_of(&self, node: NodeId) -> usize {
        self.depth[node.index()]
    }

    /// The nodes directly in a scope (`None`: the state itself) in execution order, without exit nodes.
    pub fn children(&self, scope: Option<NodeId>) -> &[NodeId] {
        scope.map_or(&self.top, |entry| self.inside.get(&entry).map_or(&[], |(_, children)| children))
    }

    /// The exit node of the scope that `entry` opens.
    pub fn exit_of(&self, entry: NodeId) -> Option<NodeId> {
        self.inside.get(&entry).and_then(|(exit, _)| *exit)
    }

    /// Whether `node` has to wait for something that sends it no data.
    pub fn waits(&self, node: NodeId) -> bool {
        self.waits[node.index()]
    }

    /// Whether this edge gives the real access, rather than a summary of the edges inside a scope.
    pub fn is_innermost(&self, edge: EdgeId) -> bool {
        !self.continued[edge.index()]
    }
}

fn port<'g>(connector: &'g Option<Name>, prefix: &str) -> Option<&'g str> {
    connector.as_ref()?.strip_prefix(prefix)
}

/// Depth first from the sources in file order, which is also the order that DaCe picks.
fn execution_order(state: &State) -> Result<Vec<NodeId>> {
    let mut waiting = state.graph.in_degrees();
    let mut ready: Vec<NodeId> = state.graph.ids().rev().filter(|node| waiting[node.index()] == 0).collect();
    let mut order = Vec::with_capacity(waiting.len());
    while let Some(node) = ready.pop() {
        order.push(node);
        for edge in state.graph.outgoing(node).into_iter().rev() {
            waiting[edge.dst.index()] -= 1;
            if waiting[edge.dst.index()] == 0 {
                ready.push(edge.dst);
            }
        }
    }
    match state.graph.ids().find(|node| waiting[node.index()] > 0) {
        Some(node) => Err(Diagnostic::new("the dataflow has a cycle")
            .help("repeat work with a loop region, not with an edge back")
            .within(state.graph[node].describe())),
        None => Ok(order),
    }
}

impl State {
    /// The next edge of the memlet's path towards `end`, through an entry (source) or an exit (destination).
    pub fn step<'g>(&'g self, edge: Flow<'g>, end: End) -> Option<Flow<'g>> {
        let next = self.graph.edge(self.layout.outer[2 * edge.id.index() + usize::from(end == End::Destination)]?);
        match end {
            End::Source => (next.dst == edge.src).then_some(next),
            End::Destination => (next.src == edge.dst).then_some(next),
        }
    }

    /// The edges from `edge` outwards to one end of its path.
    pub fn path<'g>(&'g self, edge: Flow<'g>, end: End) -> impl Iterator<Item = Flow<'g>> {
        std::iter::successors(Some(edge), move |edge| self.step(*edge, end))
    }

    /// The node and connector at one end of the path of an innermost edge.
    pub fn endpoint<'g>(&'g self, edge: Flow<'g>, end: End) -> (NodeId, Option<&'g Name>) {
        let last = self.path(edge, end).last().unwrap_or(edge);
        match end {
            End::Source => (last.src, last.weight.src_connector.as_ref()),
            End::Destination => (last.dst, last.weight.dst_connector.as_ref()),
        }
    }

    /// The data name and the subset that an innermost memlet gives for one end. No subset means all of it.
    pub fn side<'g>(&'g self, edge: Flow<'g>, end: End) -> Option<(&'g Name, Option<&'g Subset>)> {
        let memlet: &Memlet = edge.weight.memlet.as_ref()?;
        let access = |end| self.graph[self.endpoint(edge, end).0].as_access().map(|access| &access.data);
        let named = |end| access(end).is_some_and(|data| *data == memlet.data || data == root_name(&memlet.data));
        let data_end = match (named(End::Source), named(End::Destination)) {
            (true, true) if memlet.data_is_source == Some(false) => End::Destination,
            (true, _) => End::Source,
            (false, true) => End::Destination,
            (false, false) if access(End::Source).is_none() && access(End::Destination).is_none() => end,
            (false, false) => return access(end).map(|_| (&memlet.data, memlet.subset.as_ref())),
        };
        if end == data_end {
            Some((&memlet.data, memlet.subset.as_ref()))
        } else {
            Some((access(end)?, memlet.other_subset.as_ref()))
        }
    }

    /// The edge that binds the access node of a view, and the end at which the viewed container lies.
    pub fn view_edge(&self, view: NodeId) -> Option<(Flow<'_>, End)> {
        let incoming = self.graph.incoming(view).into_iter().map(|edge| (edge, End::Source));
        let outgoing = self.graph.outgoing(view).into_iter().map(|edge| (edge, End::Destination));
        let edges: Vec<_> = incoming.chain(outgoing).filter(|(edge, _)| edge.memlet.is_some()).collect();
        let inputs = edges.iter().filter(|(_, end)| *end == End::Source).count();
        let own_name = &self.graph[view].as_access()?.data;
        let score = |(edge, end): &(Flow<'_>, End)| {
            let (own, far) = match end {
                End::Source => (&edge.dst_connector, &edge.src_connector),
                End::Destination => (&edge.src_connector, &edge.dst_connector),
            };
            let leads_to_data = self.graph[self.endpoint(*edge, *end).0].as_access().is_some();
            let alone = if *end == End::Source { inputs == 1 } else { edges.len() - inputs == 1 };
            let names_other = edge.memlet.as_ref().is_some_and(|memlet| memlet.data != *own_name);
            let named = own.as_deref() == Some("views");
            (leads_to_data && (named || (alone && far.as_deref() != Some("views")))).then_some((
                named,
                names_other,
                *end == End::Source,
            ))
        };
        edges
            .iter()
            .filter_map(|edge| Some((score(edge)?, *edge)))
            .max_by_key(|(score, _)| *score)
            .map(|(_, edge)| edge)
    }
}
