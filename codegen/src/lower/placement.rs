//! Decides where each transient of one graph is declared: in the innermost place that covers all its uses.

use flowprobe_ir::{BinaryOp, Expr as Syntax};
use flowprobe_ir::{
    Binding, Data, End, Lifetime, Name, Names, NodeId, NodeKind, Schedule, Sdfg, State, Storage, root_name,
};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::lifetimes::Carried;

/// A state, known by its address.
type StateKey = *const State;

/// A container with the facts that its allocation needs.
#[derive(Clone, Copy)]
pub struct Placed<'g> {
    pub name: &'g Name,
    pub data: &'g Data,
    pub setzero: bool,
    /// Whether its size is only known later than its declaration, so that each state that uses it allocates it.
    pub deferred: bool,
    /// Whether each thread of a GPU block has its own, although it is declared for the block.
    pub per_thread: bool,
    pub sharing: Share,
}

/// How a temporary that only maps use is shared between them.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    /// As in DaCe.
    Plain,
    /// Each iteration of each map gets its own, which is right if none reads what it has not written.
    OnTrial {
        /// Whether an access node suggests that one does.
        is_doubtful: bool,
    },
    /// That was not so.
    Carried,
}

#[derive(Default)]
pub struct Placement<'g> {
    /// Declared for the whole graph.
    pub whole: Vec<Placed<'g>>,
    /// Declared in a state, or in a scope of it.
    scoped: FxHashMap<(StateKey, Option<NodeId>), Vec<Placed<'g>>>,
    /// The deferred containers that each state uses.
    deferred: FxHashMap<StateKey, Vec<Placed<'g>>>,
}

/// One access node, or one memlet that names a container without one.
struct Use<'g> {
    state: &'g State,
    scope: Option<NodeId>,
    /// Whether it finds a value that this execution of the state did not put there, or leaves one for a reference.
    inherits: bool,
    setzero: bool,
}

/// By the container's name.
type Uses<'g> = FxHashMap<&'g str, Vec<Use<'g>>>;

impl<'g> Placement<'g> {
    /// `assigned` are the symbols and scalars that edges and loop headers assign.
    pub fn of(sdfg: &'g Sdfg, assigned: &IndexSet<Name>, carried: &Carried) -> Placement<'g> {
        let (uses, in_control) = (collect(sdfg), named_outside_states(sdfg, assigned));
        let mut placement = Placement::default();
        for (name, data) in
            sdfg.data.iter().filter(|(name, data)| data.transient && !sdfg.constants.contains_key(*name))
        {
            let uses = uses.get(name.as_str()).map_or(&[][..], Vec::as_slice);
            let (setzero, per_thread) = (uses.iter().any(|each| each.setzero), stays_with_thread(data, uses));
            let sharing = if carried.contains(&std::ptr::from_ref(data)) { Share::Carried } else { Share::Plain };
            let placed = Placed { name, data, setzero, deferred: false, per_thread, sharing };
            let everywhere = in_control.contains(name) || per_thread || sharing == Share::Carried;
            // Allocating it for the whole graph would divide where the graph may not.
            let may_wait = data.lifetime != Lifetime::External && divides_by_symbol(&data.total_size);
            let changes = data.total_size.mentions(|name| assigned.contains(name) || sdfg.data.contains_key(name));
            if data.binding == Binding::View {
                placement.whole.extend((everywhere || uses.iter().any(|each| each.inherits)).then_some(placed));
            } else if let Some(scopes) = local_scopes(data, uses, sdfg).filter(|_| !everywhere) {
                let placed = if scopes.len() > 1 {
                    Placed { sharing: Share::OnTrial { is_doubtful: uses.iter().any(|each| each.inherits) }, ..placed }
                } else {
                    placed
                };
                scopes.into_iter().for_each(|scope| placement.scoped.entry(scope).or_default().push(placed));
            } else if data.is_allocated()
                && (changes || (may_wait && !everywhere && !setzero && data.lifetime != Lifetime::Persistent))
            {
                placement.defer(placed, uses);
            } else {
                placement.whole.push(placed);
            }
        }
        placement
    }

    fn defer(&mut self, placed: Placed<'g>, uses: &[Use<'g>]) {
        self.whole.push(Placed { deferred: true, ..placed });
        for in_state in uses.chunk_by(|a, b| std::ptr::eq(a.state, b.state)) {
            let setzero = in_state.iter().any(|each| each.setzero);
            self.deferred.entry(in_state[0].state).or_default().push(Placed { setzero, deferred: true, ..placed });
        }
    }

    pub fn in_scope(&self, state: &State, scope: Option<NodeId>) -> Vec<Placed<'g>> {
        self.scoped.get(&(state, scope)).cloned().unwrap_or_default()
    }

    pub fn deferred_in(&self, state: &State) -> Vec<Placed<'g>> {
        self.deferred.get(&(state as StateKey)).cloned().unwrap_or_default()
    }
}

fn divides_by_symbol(size: &Syntax) -> bool {
    let mut found = false;
    size.walk(&mut |part| {
        let divisor = match part {
            Syntax::Binary(BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod, operands) => operands.last(),
            Syntax::Binary(BinaryOp::Pow, operands)
                if operands[1].evaluate(&|_| Some(1)).is_some_and(|power| power < 0) =>
            {
                operands.first()
            }
            Syntax::Call(call) if call.function.starts_with("int_") || call.function.ends_with("Mod") => {
                call.arguments.last()
            }
            _ => None,
        };
        found |= divisor.is_some_and(|divisor| divisor.mentions(|_| true));
    });
    found
}

/// The containers that control flow or a layout names, and that so have no access node to show for it.
fn named_outside_states(sdfg: &Sdfg, assigned: &IndexSet<Name>) -> Names {
    let mut by_name = Names::default();
    let mut note = |name: &Name| by_name.extend(sdfg.data.contains_key(name).then(|| name.clone()));
    sdfg.body
        .for_each_region(&mut |region| region.for_each_control_expression(&mut |expr| expr.for_each_name(&mut note)));
    assigned.iter().for_each(&mut note);
    sdfg.data
        .values()
        .flat_map(|data| data.strides.iter().chain([&data.total_size]))
        .for_each(|expr| expr.for_each_name(&mut note));
    by_name
}

/// Notes that a range, an index or a memlet without access nodes names a container, if `name` is one.
fn note_read<'g>(uses: &mut Uses<'g>, sdfg: &'g Sdfg, name: &Name, state: &'g State, scope: Option<NodeId>) {
    if let Some((name, _)) = sdfg.data.get_key_value(name) {
        uses.entry(name).or_default().push(Use { state, scope, inherits: false, setzero: false });
    }
}

fn collect(sdfg: &Sdfg) -> Uses<'_> {
    let mut uses = Uses::default();
    sdfg.body.for_each_state(&mut |state| {
        for (id, node) in state.graph.nodes() {
            let scope = state.layout.scope_of(id);
            let mut read = |name: &Name| note_read(&mut uses, sdfg, name, state, scope);
            match &node.kind {
                NodeKind::Map(map) => {
                    map.ranges.iter().flat_map(|range| range.parts()).for_each(|expr| expr.for_each_name(&mut read))
                }
                NodeKind::Nested(nested) => nested.symbols.values().for_each(|expr| expr.for_each_name(&mut read)),
                NodeKind::Consume(consume) => consume.condition.iter().for_each(|expr| expr.for_each_name(&mut read)),
                NodeKind::Access(access) => {
                    let name = root_name(&access.data);
                    let inherits = match sdfg.data.get(name).map(|data| data.binding) {
                        Some(Binding::View) => state.view_edge(id).is_none(),
                        _ => {
                            let is_stream =
                                sdfg.data.get(name).is_some_and(|data| data.kind == flowprobe_ir::DataKind::Stream);
                            let is_certain =
                                |memlet: &flowprobe_ir::Memlet| !memlet.dynamic || is_stream || scope.is_some();
                            !access.setzero
                                && !state
                                    .graph
                                    .incoming(id)
                                    .iter()
                                    .any(|edge| edge.memlet.as_ref().is_some_and(is_certain))
                        }
                    };
                    let inherits = inherits || is_pointed_at(sdfg, state, id);
                    uses.entry(name).or_default().push(Use { state, scope, inherits, setzero: access.setzero });
                }
                _ => {}
            }
        }
        for edge in state.graph.edges().filter(|edge| state.layout.is_innermost(edge.id)) {
            let Some(memlet) = &edge.weight.memlet else { continue };
            let scope = if state.graph[edge.src].is_entry() { Some(edge.src) } else { state.layout.scope_of(edge.src) };
            let mut read = |name: &Name| note_read(&mut uses, sdfg, name, state, scope);
            let ends = [End::Source, End::Destination].map(|end| &state.graph[state.endpoint(edge, end).0]);
            if ends.iter().all(|node| node.as_access().is_none()) {
                read(&memlet.data);
            }
            memlet
                .subset
                .iter()
                .chain(&memlet.other_subset)
                .flat_map(|subset| subset.iter().flat_map(|range| range.parts()))
                .for_each(|expr| expr.for_each_name(&mut read));
        }
    });
    uses
}

/// Whether a reference is set to an access node's own memory, directly or through views, and so may outlive the state.
fn is_pointed_at(sdfg: &Sdfg, state: &State, node: NodeId) -> bool {
    let is_view = |node: NodeId| {
        let data = state.graph[node].as_access().and_then(|access| sdfg.find_data(&access.data));
        data.is_some_and(|data| data.binding == Binding::View)
    };
    let (mut pending, mut seen) = (if is_view(node) { Vec::new() } else { vec![node] }, Vec::new());
    while let Some(node) = pending.pop() {
        for edge in state.graph.outgoing(node) {
            if edge.dst_connector.as_deref() == Some("set") {
                return true;
            } else if is_view(edge.dst) && !seen.contains(&edge.dst) {
                seen.push(edge.dst);
                pending.push(edge.dst);
            }
        }
    }
    false
}

/// The scopes around `scope`, outermost first.
fn ancestry(state: &State, scope: Option<NodeId>) -> Vec<NodeId> {
    let mut chain: Vec<NodeId> = std::iter::successors(scope, |entry| state.layout.scope_of(*entry)).collect();
    chain.reverse();
    chain
}

/// Whether only thread-block maps use it, in several states. As in DaCe, each thread then carries its values from one
/// of them to the next.
fn stays_with_thread(data: &Data, uses: &[Use<'_>]) -> bool {
    let is_in = |each: &Use<'_>, schedule: Schedule| {
        let maps = ancestry(each.state, each.scope);
        maps.iter()
            .any(|entry| matches!(&each.state.graph[*entry].kind, NodeKind::Map(map) if map.schedule == schedule))
    };
    data.is_allocated()
        && matches!(data.storage, Storage::Default | Storage::Register)
        && uses.iter().all(|each| is_in(each, Schedule::GpuThreadBlock) && !is_in(each, Schedule::GpuDevice))
        && uses.iter().any(|each| !std::ptr::eq(each.state, uses[0].state))
}

fn common_scope(uses: &[&Use<'_>]) -> Option<NodeId> {
    let shared = |mut a: Vec<NodeId>, b: Vec<NodeId>| {
        a.truncate(a.iter().zip(&b).take_while(|(a, b)| a == b).count());
        a
    };
    uses.iter().map(|each| ancestry(each.state, each.scope)).reduce(shared)?.pop()
}

/// Where a container is declared, unless that is the whole graph. An unused one is declared nowhere.
fn local_scopes(data: &Data, uses: &[Use<'_>], sdfg: &Sdfg) -> Option<Vec<(StateKey, Option<NodeId>)>> {
    // A size that an iteration of a map works out is known nowhere else.
    let is_sized_inside = data.lifetime == Lifetime::Sdfg
        && data.total_size.mentions(|name| sdfg.data.get(name).is_some_and(|size| size.transient))
        && uses.iter().all(|each| each.scope.is_some());
    let lifetime = if is_sized_inside { &Lifetime::Scope } else { &data.lifetime };
    if !matches!(lifetime, Lifetime::Scope | Lifetime::State) {
        return (uses.is_empty() && *lifetime != Lifetime::External).then(Vec::new);
    }
    let mut by_map: IndexMap<(StateKey, Option<NodeId>), Vec<&Use<'_>>> = IndexMap::new();
    for each in uses {
        by_map.entry((each.state, ancestry(each.state, each.scope).first().copied())).or_default().push(each);
    }
    let inherits = uses.iter().any(|each| each.inherits);
    let private = *lifetime == Lifetime::Scope && by_map.keys().all(|(_, map)| map.is_some());
    // A temporary that several maps reuse is private to each, unless it carries values from one to the next.
    if private {
        return Some(by_map.iter().map(|((state, _), uses)| (*state, common_scope(uses))).collect());
    }
    let Some(first) = uses.first() else { return Some(Vec::new()) };
    let one_state = uses.iter().all(|each| std::ptr::eq(each.state, first.state));
    (one_state && !inherits).then(|| vec![(first.state as StateKey, None)])
}
