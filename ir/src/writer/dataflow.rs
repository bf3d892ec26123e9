//! Writes a state: its nodes and memlets.

use serde_json::Value;

use super::data::dtype;
use super::{DACE_MARKS, Object, Writer, code, cpp, python};
use crate::patch::META;
use crate::{
    BinaryOp, Consume, Expr, Flow, GpuUnit, Id, Layout, Library, Map, Memlet, Name, Nested, Node, NodeId, NodeKind,
    Range, Schedule, State, Tasklet, Type,
};

fn names(list: &[Name]) -> Value {
    list.iter().map(Name::as_str).collect()
}

fn schedule(schedule: &Schedule) -> Option<&str> {
    (*schedule != Schedule::Default).then(|| schedule.name())
}

/// The connectors that edges use, and those that only have a type.
fn connectors<'g>(used: impl Iterator<Item = &'g Option<Name>>, types: &[(Name, Type)]) -> Object {
    let untyped = used.flatten().map(|name| (name.clone(), Value::Null));
    untyped.chain(types.iter().map(|(name, ty)| (name.clone(), dtype(ty)))).collect()
}

/// The nodes directly in each scope, which DaCe's viewer draws from.
fn scope_dict(state: &State, layout: &Layout) -> Object {
    let entries = state.graph.nodes().filter(|(_, node)| node.is_entry()).map(|(id, _)| Some(id));
    let scope = |entry: Option<NodeId>| {
        let children = layout.children(entry).iter().copied().chain(entry.and_then(|entry| layout.exit_of(entry)));
        (entry.map_or("-1".to_owned(), |entry| entry.0.to_string()), children.map(|child| child.0).collect())
    };
    std::iter::once(None).chain(entries).map(scope).collect()
}

/// The threads, warps or blocks that run a tasklet, as a slice in Python's notation.
fn location((unit, range): &(GpuUnit, Range)) -> (&'static str, Value) {
    let stop = match &range.end {
        Expr::Binary(BinaryOp::Sub, operands) if operands[1] == Expr::Int(1) => operands[0].clone(),
        end => Expr::binary(BinaryOp::Add, end.clone(), Expr::Int(1)),
    };
    let start = &range.start;
    (unit.key(), if *start == range.end { start.to_string() } else { format!("{start}:{stop}:{}", range.step) }.into())
}

fn tasklet(attributes: Object, tasklet: &Tasklet) -> Object {
    let support = &tasklet.support;
    let given = |text: &str| (!text.is_empty()).then(|| cpp(text));
    attributes
        .with("code", code(&tasklet.code))
        .with("location", Object::from_iter(tasklet.location.iter().map(location)))
        .with_some("code_global", given(&support.global))
        .with_some("code_init", given(&support.init))
        .with_some("code_exit", given(&support.exit))
        .with_some("state_fields", (!support.state_fields.is_empty()).then_some(support.state_fields.as_slice()))
        .with_some("ignored_symbols", (!tasklet.ignored_symbols.is_empty()).then(|| names(&tasklet.ignored_symbols)))
}

/// The node's own properties, with those that the graph's types also hold taken from there.
fn library(attributes: Object, node: &Node, library: &Library) -> Object {
    let mut properties = library.properties.clone();
    properties.retain(|key, _| !["instrument", META, "debuginfo", "schedule"].contains(&key.as_str()));
    properties.extend(attributes.0);
    Object(properties).with("name", node.meta.label.as_str()).with_some("schedule", schedule(&library.schedule))
}

impl Writer<'_> {
    /// Adds the content of `state` to its `head`.
    pub(super) fn state(self, head: Object, state: &State) -> Object {
        // A state that is not valid is still written, so that it can be looked at.
        let layout = Layout::of(state).ok();
        head.with_some("scope_dict", layout.as_ref().map(|layout| scope_dict(state, layout)))
            .with("nodes", Value::from_iter(state.graph.ids().map(|id| self.node(state, layout.as_ref(), id))))
            .with("edges", Value::from_iter(state.graph.edges().map(|edge| self.edge(edge))))
    }

    fn node(self, state: &State, layout: Option<&Layout>, id: NodeId) -> Object {
        let node = &state.graph[id];
        let inputs = state.graph.incoming(id).into_iter().map(|edge| &edge.weight.dst_connector);
        let outputs = state.graph.outgoing(id).into_iter().map(|edge| &edge.weight.src_connector);
        let (class, attributes) = self.node_kind(state, node);
        let limits = state.kernel_limits(id);
        let attributes = attributes
            .with_some("gpu_launch_bounds", Some(limits.launch_bounds.as_str()).filter(|text| !text.is_empty()))
            .with_some("gpu_min_warps_per_eu", Some(limits.least_resident).filter(|count| *count > 0))
            .with_some("gpu_maxnreg", Some(limits.registers).filter(|count| *count > 0))
            .with("in_connectors", connectors(inputs, &node.input_types))
            .with("out_connectors", connectors(outputs, &node.output_types));
        let entry = match node.kind {
            NodeKind::Exit(entry) => Some(entry),
            _ => layout.and_then(|layout| layout.scope_of(id)),
        };
        let exit = if node.is_entry() { Some(id) } else { entry }.and_then(|entry| layout?.exit_of(entry));
        let classpath = if let NodeKind::Library(library) = &node.kind { Some(&library.classpath) } else { None };
        Object::of_type(class)
            .with("label", node.meta.label.as_str())
            .with("id", id.0)
            .with("attributes", attributes)
            .with("scope_entry", entry.map(|entry| entry.0.to_string()))
            .with("scope_exit", exit.map(|exit| exit.0.to_string()))
            .with_some("classpath", classpath.map(Name::as_str))
    }

    fn node_kind(self, state: &State, node: &Node) -> (&'static str, Object) {
        let meta = &node.meta;
        let marked = |dace_marks| Object::default().with_marks(meta, dace_marks).with_source(meta);
        let labelled = |dace_marks| marked(dace_marks).with("label", meta.label.as_str());
        match &node.kind {
            NodeKind::Access(access) => (
                "AccessNode",
                marked(&["Save", "Restore"])
                    .with("data", access.data.as_str())
                    .with_flag("setzero", access.setzero)
                    .with_some("instrument_condition", access.mark_condition.as_ref().map(code)),
            ),
            NodeKind::Tasklet(own) => ("Tasklet", tasklet(labelled(DACE_MARKS), own)),
            NodeKind::Map(map) => ("MapEntry", self.map(labelled(DACE_MARKS), map)),
            NodeKind::Consume(consume) => ("ConsumeEntry", self.consume(labelled(DACE_MARKS), consume)),
            NodeKind::Exit(entry) => match (entry.index() < state.graph.len()).then(|| &state.graph[*entry].kind) {
                Some(NodeKind::Consume(_)) => ("ConsumeExit", Object::default()),
                _ => ("MapExit", Object::default()),
            },
            NodeKind::Nested(nested) => ("NestedSDFG", self.nested(labelled(DACE_MARKS), nested)),
            NodeKind::Library(own) => ("LibraryNode", library(labelled(&[]), node, own)),
        }
    }

    fn map(self, attributes: Object, map: &Map) -> Object {
        let capitalised = |kind: &str| kind.get(..1).unwrap_or_default().to_uppercase() + kind.get(1..).unwrap_or("");
        attributes
            .with("params", names(&map.params))
            .with("range", self.subset(&map.ranges))
            .with_some("schedule", schedule(&map.schedule))
            .with_flag("unroll", map.unroll)
            .with_some("collapse", (map.collapse > 1).then_some(map.collapse))
            .with_some("omp_num_threads", (map.omp_threads > 0).then_some(map.omp_threads))
            .with_some("omp_schedule", map.omp_schedule.map(|(kind, _)| capitalised(kind)))
            .with_some("omp_chunk_size", map.omp_schedule.map(|(_, chunk)| chunk))
            .with_some("gpu_block_size", map.gpu_block_size.as_ref().map(|size| self.symbolic_list(size)))
    }

    fn consume(self, attributes: Object, consume: &Consume) -> Object {
        attributes
            .with("pe_index", consume.worker.as_str())
            .with("num_pes", self.symbolic(&consume.workers))
            .with_some("condition", consume.condition.as_ref().map(python))
            .with("chunksize", consume.chunk)
    }

    fn nested(self, attributes: Object, nested: &Nested) -> Object {
        let symbols = nested.symbols.iter().map(|(name, value)| (name, self.symbolic(value)));
        attributes
            .with("symbol_mapping", Object::from_iter(symbols))
            .with("sdfg", Writer { sdfg: &nested.sdfg, ..self }.sdfg())
    }

    fn edge(self, edge: Flow<'_>) -> Object {
        let attributes = edge.memlet.as_ref().map_or_else(Object::default, |memlet| self.memlet(memlet));
        let payload = Object::of_type("Memlet").with("attributes", attributes);
        Object::of_type("MultiConnectorEdge")
            .with("attributes", Object::default().with("data", payload))
            .with("src", edge.src.0.to_string())
            .with("dst", edge.dst.0.to_string())
            .with("src_connector", edge.src_connector.as_deref())
            .with("dst_connector", edge.dst_connector.as_deref())
    }

    fn memlet(self, memlet: &Memlet) -> Object {
        Object::default()
            .with("data", memlet.data.as_str())
            .with_some("subset", memlet.subset.as_ref().map(|subset| self.subset(subset)))
            .with_some("other_subset", memlet.other_subset.as_ref().map(|subset| self.subset(subset)))
            .with_some("volume", memlet.subset.as_ref().map(|subset| self.symbolic(&subset.volume())))
            .with_some("is_data_src", memlet.data_is_source)
            .with_flag("dynamic", memlet.dynamic)
            .with_some("wcr", memlet.wcr.as_ref().map(|wcr| format!("({wcr})")))
            .with_flag("wcr_nonatomic", memlet.wcr_nonatomic)
    }
}
