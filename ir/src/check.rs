//! Validation. Later stages take only a [`Checked`] graph, and trust what is established here.

use crate::dialect;
use crate::{
    Binding, BlockKind, Data, DataKind, Diagnostic, Diagnostics, Dialect, End, Expr, Flow, Layout, Lifetime, NodeId,
    NodeKind, Region, Result, Schedule, Sdfg, State, Storage, Subset, Within, refuse,
};

/// How deep maps and consume scopes may nest, counted through nested graphs. The depth of the JSON does not bound it.
const MAX_SCOPE_DEPTH: usize = 1000;

/// A graph whose references resolve, whose states have their [`Layout`], and whose dialect is settled.
#[derive(Clone, Debug)]
pub struct Checked {
    sdfg: Sdfg,
    dialect: Dialect,
}

impl Checked {
    /// The graph. It can no longer be changed, since that would outdate its side tables.
    pub fn sdfg(&self) -> &Sdfg {
        &self.sdfg
    }

    /// The convention by which its nested graphs get their arrays: [`Dialect::V2`] where it makes no difference.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }
}

/// Validates a graph, and reports all the independent problems. `dialect` overrides what the reader detected.
///
/// # Errors
///
/// The dataflow has a cycle or ill-formed scopes, a name or a rank does not fit its container, a storage or schedule is
/// not supported, or the dialect matters and is not known.
///
/// ```
/// use flowprobe_ir::{Data, Sdfg, Storage, Type, check};
///
/// let mut sdfg = Sdfg::default();
/// sdfg.data.insert("x".into(), Data::scalar(Type::Int32));
/// assert!(check(sdfg.clone(), None).is_ok());
///
/// sdfg.data["x"].storage = Storage::named("FPGA_Local");
/// let problems = check(sdfg, None).unwrap_err().0;
/// assert_eq!(problems[0].problem, "the storage `FPGA_Local` is not supported");
/// ```
pub fn check(mut sdfg: Sdfg, dialect: Option<Dialect>) -> Result<Checked, Diagnostics> {
    let mut problems = Problems::default();
    problems.within(sdfg.describe(), |problems| lay_out(&mut sdfg.body, 0, problems));
    let dialect = dialect.or(sdfg.dialect);
    if problems.0.is_empty() {
        check_sdfg(&sdfg, &mut problems);
    }
    if dialect.is_none() && problems.0.is_empty() {
        problems.note(check_unambiguous(&sdfg));
    }
    if !problems.0.is_empty() {
        return Err(Diagnostics(problems.0));
    }
    Ok(Checked { sdfg, dialect: dialect.unwrap_or(Dialect::V2) })
}

#[derive(Default)]
struct Problems(Vec<Diagnostic>);

impl Problems {
    fn note(&mut self, result: Result<()>) {
        self.0.extend(result.err());
    }

    /// Runs `check`, and places what it finds in `element`.
    fn within(&mut self, element: String, check: impl FnOnce(&mut Self)) {
        let before = self.0.len();
        check(self);
        self.0[before..].iter_mut().for_each(|problem| problem.at.push(element.clone()));
    }
}

/// Gives every state its [`Layout`]. `depth` scopes of outer graphs lie around `region`.
fn lay_out(region: &mut Region, depth: usize, problems: &mut Problems) {
    for (_, block) in region.graph.nodes_mut() {
        problems.within(block.describe(), |problems| match &mut block.kind {
            BlockKind::State(state) => lay_out_state(state, depth, problems),
            _ => block.regions_mut().into_iter().for_each(|inner| lay_out(inner, depth, problems)),
        });
    }
}

fn lay_out_state(state: &mut State, depth: usize, problems: &mut Problems) {
    let layout = Layout::of(state).map_err(|problem| problems.0.push(problem)).ok();
    let depth_of = |id| depth + layout.as_ref().map_or(0, |layout| layout.depth_of(id));
    for (id, node) in state.graph.nodes_mut() {
        if node.is_entry() && depth_of(id) == MAX_SCOPE_DEPTH {
            let problem = Diagnostic::new(format!("scopes are nested more than {MAX_SCOPE_DEPTH} levels deep"));
            problems.0.push(problem.help("give one map several parameters").within(node.describe()));
        }
        if let NodeKind::Nested(nested) = &mut node.kind {
            problems.within(nested.sdfg.describe(), |problems| lay_out(&mut nested.sdfg.body, depth_of(id), problems));
        }
    }
    state.layout = layout.unwrap_or_default();
}

fn check_unambiguous(root: &Sdfg) -> Result<()> {
    dialect::first_ambiguity(root).map_or(Ok(()), |(sdfg, state, edge)| {
        Err(Diagnostic::new(
            "DaCe 1 and 2 pass this array to a nested graph differently, and the file does not say which wrote it",
        )
        .help("give `--dialect v1` or `--dialect v2`")
        .within(state.describe_edge(edge))
        .within(sdfg.describe()))
    })
}

fn check_sdfg(sdfg: &Sdfg, problems: &mut Problems) {
    problems.within(sdfg.describe(), |problems| {
        for (name, data) in &sdfg.data {
            problems.note(check_data(data).within(|| format!("container {name:?}")));
        }
        check_region(sdfg, &sdfg.body, false, problems);
    });
}

fn check_data(data: &Data) -> Result<()> {
    let rank = data.shape.len();
    if data.strides.len() != rank || data.offset.len() != rank {
        refuse!("it has {rank} dimensions, {} strides and {} offsets", data.strides.len(), data.offset.len();
            help: "give one stride and one offset for each dimension");
    }
    if let Storage::Other(name) = &data.storage {
        refuse!("the storage `{name}` is not supported"; help: "use CPU or GPU storage");
    }
    if let Lifetime::Other(name) = &data.lifetime {
        refuse!("the lifetime `{name}` is not known"; help: "use Scope, State, SDFG, Global, Persistent or External");
    }
    match &data.kind {
        DataKind::Structure(members) => members.iter().try_for_each(|(_, member)| check_data(member)),
        DataKind::Containers(element) => check_data(element),
        _ => Ok(()),
    }
}

fn check_region(sdfg: &Sdfg, region: &Region, in_loop: bool, problems: &mut Problems) {
    if !region.graph.is_empty() && region.entry().is_none() {
        problems.0.push(Diagnostic::new("it is not clear which block runs first").help("set the region's start block"));
    }
    for (_, block) in region.graph.nodes() {
        problems.within(block.describe(), |problems| match &block.kind {
            BlockKind::State(state) => check_state(sdfg, state, problems),
            BlockKind::Break | BlockKind::Continue if !in_loop => {
                problems.0.push(Diagnostic::new("it is not inside a loop").help("use a return block, or remove it"));
            }
            kind => {
                let in_loop = in_loop || matches!(kind, BlockKind::Loop(_));
                block.regions().into_iter().for_each(|inner| check_region(sdfg, inner, in_loop, problems));
            }
        });
    }
}

fn check_state(sdfg: &Sdfg, state: &State, problems: &mut Problems) {
    for (id, node) in state.graph.nodes() {
        problems.note(check_node(sdfg, state, id).within(|| node.describe()));
        if let NodeKind::Nested(nested) = &node.kind {
            check_sdfg(&nested.sdfg, problems);
        }
    }
    for edge in state.graph.edges() {
        problems.note(check_edge(sdfg, state, edge).within(|| state.describe_edge(edge)));
    }
}

fn check_node(sdfg: &Sdfg, state: &State, id: NodeId) -> Result<()> {
    match &state.graph[id].kind {
        NodeKind::Access(access) => {
            let data = sdfg.require_data(&access.data)?;
            let set = state.graph.incoming(id).iter().any(|edge| edge.dst_connector.as_deref() == Some("set"));
            if set && data.binding != Binding::Reference {
                refuse!("`{}` is set, but is not a reference", access.data; help: "declare it with `add_reference`");
            }
        }
        NodeKind::Map(map) => {
            if map.params.len() != map.ranges.len() || map.params.is_empty() {
                refuse!("it has {} parameters and {} ranges", map.params.len(), map.ranges.len();
                    help: "give it one range for each parameter");
            }
            if map.ranges.iter().any(|range| range.step == Expr::Int(0)) {
                refuse!("a range has a step of zero"; help: "use a positive step");
            }
            if map.ranges.iter().any(|range| range.tile != Expr::Int(1)) {
                refuse!("a range has a tile size"; help: "use two parameters instead");
            }
            if let Schedule::Other(name) = &map.schedule
                && !map.schedule.is_gpu_persistent()
                && !map.schedule.is_gpu_dynamic()
            {
                refuse!("the schedule `{name}` is not supported";
                    help: "use Sequential, CPU_Multicore, MPI, GPU_Device or GPU_ThreadBlock");
            }
        }
        NodeKind::Nested(nested) => {
            let inputs = state.graph.incoming(id).into_iter().map(|edge| (edge.weight, &edge.weight.dst_connector));
            let outputs = state.graph.outgoing(id).into_iter().map(|edge| (edge.weight, &edge.weight.src_connector));
            for (_, connector) in inputs.chain(outputs).filter(|(edge, _)| edge.memlet.is_some()) {
                if let Some(name) = connector.as_ref().filter(|name| !nested.sdfg.data.contains_key(*name)) {
                    refuse!("the connector `{name}` is not a container of the nested graph"; help: "rename one of them");
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_edge(sdfg: &Sdfg, state: &State, edge: Flow<'_>) -> Result<()> {
    let Some(memlet) = &edge.memlet else { return Ok(()) };
    sdfg.require_data(&memlet.data)?;
    if !state.layout.is_innermost(edge.id) {
        return Ok(());
    }
    for end in [End::Source, End::Destination] {
        let (node, connector) = state.endpoint(edge, end);
        if let Some((name, Some(subset))) = state.side(edge, end) {
            // A member may also be chosen by a connector of the structure's access node.
            let data = sdfg.require_data(name)?;
            if connector.is_none_or(|member| data.member(member).is_none()) {
                check_rank(name, data, subset)?;
            }
        }
        let passes_on = matches!(
            (&state.graph[node].kind, end),
            (NodeKind::Map(_) | NodeKind::Consume(_), End::Source) | (NodeKind::Exit(_), End::Destination)
        );
        if let Some(connector) = connector.filter(|_| passes_on) {
            refuse!("the connector `{connector}` has no edge on the outside of its scope";
                help: "continue the memlet to an access node");
        }
    }
    Ok(())
}

fn check_rank(name: &str, data: &Data, subset: &Subset) -> Result<()> {
    let one_element = subset.is_single() && data.shape.iter().all(|size| *size == Expr::Int(1));
    if subset.len() != data.shape.len()
        && !one_element
        && !matches!(data.kind, DataKind::Structure(_) | DataKind::Stream)
    {
        refuse!("subset `{subset}` has {} dimensions, but `{name}` has {}", subset.len(), data.shape.len();
            help: "index `{name}` with one range for each of its dimensions");
    }
    Ok(())
}
