//! Facts derived from the shape of a state: scopes, execution order, and which edges continue each other.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{EdgeId, End, Flow, Id, NodeId, NodeKind, State};
use crate::{Diagnostic, Result, refuse};

/// Side tables for one state, keyed by node and edge.
///
/// [`check`](crate::check()) fills it in.
///
/// ```
/// use flowprobe_ir::{BlockId, BlockKind, GraphBuilder, Type, check};
///
/// let mut graph = GraphBuilder::new("clear");
/// graph.array("x", Type::Float64, "N");
/// graph.state("only", |state| _ = state.mapped_tasklet("zero", "i=0:N", &[], "out = 0", &[("out", "x[i]")]));
/// let checked = check(graph.build()?, None)?;
/// let BlockKind::State(state) = &checked.sdfg().body.graph[BlockId(0)].kind else { unreachable!() };
///
/// let &[map, x] = state.layout.children(None) else { unreachable!() };
/// let &[tasklet] = state.layout.children(Some(map)) else { unreachable!() };
/// assert_eq!((state.layout.scope_of(tasklet), state.layout.scope_of(x)), (Some(map), None));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The author's, and not worked out. They are here because a public struct cannot get a new field.
    pub(crate) kernel_limits: FxHashMap<NodeId, super::KernelLimits>,
    /// The entry node around each node. An exit lies in the scope that it closes.
    scope: Vec<Option<NodeId>>,
    /// How many scopes lie around each node.
    depth: Vec<usize>,
    top: Vec<NodeId>,
    /// For an entry node, its exit and its children in execution order, without that exit.
    inside: FxHashMap<NodeId, (Option<NodeId>, Vec<NodeId>)>,
    /// For each edge, those that continue it outwards: through an entry, and through an exit.
    outer: Vec<[Option<EdgeId>; 2]>,
    /// Whether an edge is continued on the inner side.
    continued: Vec<bool>,
    /// Whether an edge without a memlet leads to each node.
    waits: Vec<bool>,
    /// What [`State::view_edge`] has found for each node. It is asked once for each edge of a view.
    pub(super) view_edges: Vec<OnceLock<Option<(EdgeId, End)>>>,
}

impl Layout {
    pub(crate) fn of(state: &State) -> Result<Layout> {
        let nodes = state.graph.len();
        let mut layout = Layout {
            kernel_limits: state.layout.kernel_limits.clone(),
            scope: vec![None; nodes],
            depth: vec![0; nodes],
            ..Layout::default()
        };
        let order = execution_order(state)?;
        for &node in &order {
            layout.place(state, node).map_err(|problem| problem.within(state.graph[node].describe()))?;
        }
        if let Some(entry) = order.iter().find(|node| layout.inside.get(node).is_some_and(|(exit, _)| exit.is_none())) {
            return Err(Diagnostic::new("the scope has no exit node").within(state.graph[*entry].describe()));
        }
        layout.link_paths(state);
        layout.view_edges = vec![OnceLock::new(); nodes];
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

    /// Joins the edges at `IN_x` and `OUT_x` of each entry and exit.
    fn link_paths(&mut self, state: &State) {
        let is_entry = |node: NodeId| state.graph[node].is_entry();
        let is_exit = |node: NodeId| matches!(state.graph[node].kind, NodeKind::Exit(_));
        let mut outside = FxHashMap::default();
        for edge in state.graph.edges() {
            let into_entry = head_port(edge).filter(|(node, _)| is_entry(*node));
            let out_of_exit = tail_port(edge).filter(|(node, _)| is_exit(*node));
            for port in into_entry.into_iter().chain(out_of_exit) {
                outside.entry(port).or_insert(edge.id);
            }
        }
        self.continued = vec![false; state.graph.edges().len()];
        for edge in state.graph.edges() {
            let out_of_entry = tail_port(edge).filter(|(node, _)| is_entry(*node));
            let into_exit = head_port(edge).filter(|(node, _)| is_exit(*node));
            let outer = [out_of_entry, into_exit].map(|port| outside.get(&port?).copied());
            outer.iter().flatten().for_each(|outer| self.continued[outer.index()] = true);
            self.outer.push(outer);
        }
    }

    /// The edge that continues `edge` outside its scope, towards `end`.
    pub(super) fn continuation(&self, edge: EdgeId, end: End) -> Option<EdgeId> {
        self.outer[edge.index()][usize::from(end == End::Destination)]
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

/// The node that an edge ends at, and the `x` of its connector `IN_x`.
fn head_port(edge: Flow<'_>) -> Option<(NodeId, &str)> {
    Some((edge.dst, edge.weight.dst_connector.as_ref()?.strip_prefix("IN_")?))
}

/// The node that an edge starts at, and the `x` of its connector `OUT_x`.
fn tail_port(edge: Flow<'_>) -> Option<(NodeId, &str)> {
    Some((edge.src, edge.weight.src_connector.as_ref()?.strip_prefix("OUT_")?))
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
