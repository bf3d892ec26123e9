//! Reads a state: its nodes and memlets.

use super::json::{Json, malformed};
use super::{Reader, code_text, dangling, ends, mark, numbered};
use crate::{
    Access, BinaryOp, Code, Consume, Digraph, Edge, Expr, GpuUnit, KernelLimits, Library, Map, Memlet, Name, Nested,
    Node, NodeId, NodeKind, Range, Result, Schedule, State, Support, Tasklet, Type, Within, refuse,
};

fn names(attributes: &Json, key: &str) -> Result<Vec<Name>> {
    let name = |json: &Json| json.as_str().map(|name| name.trim_start_matches('$').into());
    attributes.list(key)?.iter().map(|each| name(each).ok_or_else(|| malformed(key, "a list of names"))).collect()
}

fn schedule(attributes: &Json) -> Schedule {
    attributes.get("schedule").as_str().map(Schedule::named).unwrap_or_default()
}

fn kernel_limits(attributes: &Json) -> KernelLimits {
    let (count, bounds) = (|key| attributes.get(key).as_count().unwrap_or(0), attributes.get("gpu_launch_bounds"));
    let bounds =
        bounds.as_str().map(|text| Name::new(text.trim())).or(bounds.as_count().map(|count| count.to_string().into()));
    KernelLimits {
        launch_bounds: bounds.filter(|text| text != "0").unwrap_or_default(),
        least_resident: count("gpu_min_warps_per_eu"),
        registers: count("gpu_maxnreg"),
    }
}

impl Reader<'_> {
    pub(super) fn state(&mut self, json: &Json) -> Result<State> {
        let (nodes, edges) = (numbered(json)?, json.list("edges")?);
        let mut graph = Digraph::with_capacity(nodes.len(), edges.len());
        for (id, node) in nodes.iter().enumerate() {
            let place = || format!("node {id} ({:?})", node.get("label").as_str().unwrap_or_default());
            graph.add_node(self.node(node).within(place)?);
        }
        for (id, json) in edges.iter().enumerate() {
            let [src, dst] = ends(json)?;
            let edge = self.edge(json).within(|| format!("edge {id} (node {src} -> node {dst})"))?;
            graph.add_edge(NodeId(src), NodeId(dst), edge).ok_or_else(|| dangling([src, dst]))?;
        }
        let attributes = json.get("attributes");
        let symbol_mark = mark(attributes.get("symbol_instrument"));
        let mut state = State {
            graph,
            nosync: attributes.flag("nosync")?,
            symbol_mark_condition: self.mark_condition(attributes.get("symbol_instrument_condition"))?,
            symbol_mark,
            layout: Default::default(),
        };
        for (id, node) in nodes.iter().enumerate().filter(|(_, node)| node.get("type").as_str() == Some("MapEntry")) {
            state.set_kernel_limits(NodeId(id as u32), kernel_limits(node.get("attributes")));
        }
        Ok(state)
    }

    fn mark_condition(&mut self, json: &Json) -> Result<Option<Code>> {
        if matches!(code_text(json).trim(), "" | "1" | "True" | "true") { Ok(None) } else { self.code(json).map(Some) }
    }

    fn node(&mut self, json: &Json) -> Result<Node> {
        let (mut meta, attributes) = (self.meta(json), json.get("attributes"));
        let kind = match json.text("type")? {
            "AccessNode" => {
                meta.label = attributes.text("data")?.into();
                NodeKind::Access(Access {
                    data: meta.label.clone(),
                    setzero: attributes.flag("setzero")?,
                    mark_condition: self.mark_condition(attributes.get("instrument_condition"))?,
                })
            }
            "Tasklet" => NodeKind::Tasklet(Box::new(self.tasklet(attributes)?)),
            "MapEntry" => NodeKind::Map(Box::new(self.map(attributes)?)),
            "ConsumeEntry" => NodeKind::Consume(Box::new(self.consume(attributes)?)),
            "MapExit" | "ConsumeExit" => {
                let entry =
                    json.get("scope_entry").as_count().ok_or_else(|| malformed("scope_entry", "a node's id"))?;
                NodeKind::Exit(NodeId(entry))
            }
            "NestedSDFG" | "ExternalNestedSDFG" => NodeKind::Nested(Box::new(self.nested(attributes)?)),
            "LibraryNode" | "UnregisteredLibraryNode" => {
                meta.label = attributes.get("name").as_str().map_or(meta.label, Name::new);
                let serde_json::Value::Object(properties) = attributes.to_value() else {
                    return Err(malformed("attributes", "an object"));
                };
                let classpath = json.text("classpath")?.into();
                NodeKind::Library(Box::new(Library { classpath, schedule: schedule(attributes), properties }))
            }
            other => refuse!("nodes of kind `{other}` are not supported"; help: "use maps, tasklets and nested graphs"),
        };
        let typed =
            matches!(kind, NodeKind::Tasklet(_) | NodeKind::Library(_) | NodeKind::Map(_) | NodeKind::Consume(_));
        let mut types = |key| if typed { self.connector_types(attributes, key) } else { Ok(Vec::new()) };
        Ok(Node { meta, input_types: types("in_connectors")?, output_types: types("out_connectors")?, kind })
    }

    fn connector_types(&mut self, attributes: &Json, key: &str) -> Result<Vec<(Name, Type)>> {
        // Old files list connectors without types.
        let entries = attributes.entries(key).unwrap_or_default().into_iter();
        let typed = entries.filter(|(name, ty)| !ty.is_null() && !name.starts_with("IN_") && !name.starts_with("OUT_"));
        typed.map(|(name, ty)| Ok((name.into(), self.dtype(ty)?))).collect()
    }

    fn tasklet(&mut self, attributes: &Json) -> Result<Tasklet> {
        let text = |key| code_text(attributes.get(key)).trim().to_owned();
        let fields = attributes.list("state_fields")?.iter().filter_map(Json::as_str).map(str::to_owned);
        Ok(Tasklet {
            code: self.code(attributes.get("code"))?,
            support: Support {
                global: text("code_global"),
                init: text("code_init"),
                exit: text("code_exit"),
                state_fields: fields.collect(),
            },
            ignored_symbols: names(attributes, "ignored_symbols")?,
            location: self.location(attributes.get("location"))?,
        })
    }

    /// Each entry is a number, or a slice in Python's notation.
    fn location(&mut self, json: &Json) -> Result<Vec<(GpuUnit, Range)>> {
        let mut location = Vec::new();
        for unit in [GpuUnit::Thread, GpuUnit::Warp, GpuUnit::Block] {
            let parts = match json.get(unit.key()) {
                Json::Text(text) => text.split(':').map(|part| self.expression(part.trim())).collect::<Result<_>>()?,
                other => Vec::from_iter(other.optional(|number| self.symbolic(number))?),
            };
            let last = |stop: &Expr| Expr::binary(BinaryOp::Sub, stop.clone(), Expr::Int(1));
            location.push(match &*parts {
                [] => continue,
                [only] => (unit, Range::index(only.clone())),
                [start, stop] => (unit, Range::new(start.clone(), last(stop), Expr::Int(1))),
                [start, stop, step] => (unit, Range::new(start.clone(), last(stop), step.clone())),
                _ => return Err(malformed(unit.key(), "a number or a slice")),
            });
        }
        Ok(location)
    }

    fn map(&mut self, attributes: &Json) -> Result<Map> {
        let count = |key| attributes.get(key).as_count().unwrap_or(0);
        let omp_schedule = match attributes.get("omp_schedule").as_str() {
            Some("Static") => Some("static"),
            Some("Dynamic") => Some("dynamic"),
            Some("Guided") => Some("guided"),
            _ => None,
        };
        let block_size = self.symbolic_list(attributes.list("gpu_block_size")?)?;
        Ok(Map {
            params: names(attributes, "params")?,
            ranges: self.subset(attributes.get("range"))?,
            schedule: schedule(attributes),
            unroll: attributes.flag("unroll")?,
            collapse: count("collapse").max(1),
            omp_threads: count("omp_num_threads"),
            omp_schedule: omp_schedule.map(|kind| (kind, count("omp_chunk_size"))),
            gpu_block_size: (!block_size.is_empty()).then_some(block_size),
        })
    }

    fn consume(&mut self, attributes: &Json) -> Result<Consume> {
        Ok(Consume {
            worker: attributes.text("pe_index")?.into(),
            workers: attributes.get("num_pes").optional(|count| self.symbolic(count))?.unwrap_or(Expr::Int(1)),
            condition: self.condition(attributes.get("condition"))?,
            chunk: attributes.get("chunksize").as_count().unwrap_or(1).max(1),
        })
    }

    fn nested(&mut self, attributes: &Json) -> Result<Nested> {
        let sdfg = match (attributes.get("sdfg"), attributes.get("ext_sdfg_path").as_str()) {
            (Json::Null, Some(path)) => self.external_sdfg(path)?,
            (Json::Null, None) => return Err(malformed("sdfg", "a graph")),
            (inline, _) => self.sdfg(inline)?,
        };
        Ok(Nested { sdfg, symbols: self.symbolic_map(attributes, "symbol_mapping")? })
    }

    fn edge(&mut self, json: &Json) -> Result<Edge> {
        let connector = |key| json.get(key).as_str().map(Name::new);
        let attributes = json.get("attributes").get("data").get("attributes");
        Ok(Edge {
            src_connector: connector("src_connector"),
            dst_connector: connector("dst_connector"),
            memlet: attributes.get("data").optional(|_| self.memlet(attributes))?,
        })
    }

    fn memlet(&mut self, attributes: &Json) -> Result<Memlet> {
        Ok(Memlet {
            data: attributes.text("data")?.into(),
            subset: attributes.get("subset").optional(|subset| self.subset(subset))?,
            other_subset: attributes.get("other_subset").optional(|subset| self.subset(subset))?,
            data_is_source: attributes.get("is_data_src").optional(|_| attributes.flag("is_data_src"))?,
            dynamic: attributes.flag("dynamic")?,
            wcr: attributes.get("wcr").optional(|wcr| self.lambda(code_text(wcr)))?,
            wcr_nonatomic: attributes.flag("wcr_nonatomic")?,
        })
    }
}
