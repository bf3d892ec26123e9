//! Describes what a state or a map does: tasklets, maps, copies, nested graphs and library nodes.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{GraphBuilder, described, mark, text};
use crate::{
    Access, Code, Consume, Diagnostic, Library, Map, Name, Nested, Node, NodeKind, Result, Schedule, Sdfg, Subset,
    Support, Tasklet, Type, parse_expression, parse_statements, refuse,
};

/// Describes the operations of a state, or of one iteration of a map, in the order in which they take effect.
///
/// ```
/// use flowprobe_ir::{GraphBuilder, Type};
///
/// let mut graph = GraphBuilder::new("sum_of_squares");
/// graph.array("a", Type::Float64, "M, N");
/// graph.array("sums", Type::Float64, "M");
/// graph.transient("square", Type::Float64, "");
/// graph.state("only", |state| {
///     state.map("elements", "i=0:M, j=0:N", |each| {
///         each.local("square");
///         each.tasklet("multiply", "out = x * x").input("x", "a[i, j]").output("out", "square");
///         each.tasklet("add", "out = x").input("x", "square").output("out", "sums[i]").resolve("lambda a, b: a + b");
///     });
/// });
/// // The map's entry and exit, two tasklets, and an access node for each container.
/// graph.build()?.body.for_each_state(&mut |state| assert_eq!(state.graph.len(), 7));
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ScopeBuilder {
    pub(super) operations: Vec<NodeBuilder>,
    pub(super) locals: Vec<Name>,
    pub(super) zeroed: Vec<Name>,
}

/// One operation, with its memlets.
#[derive(Clone, Debug)]
pub struct NodeBuilder {
    /// For a copy, the access node that it writes.
    pub(super) node: Node,
    pub(super) content: Content,
    pub(super) ports: Vec<Port>,
    /// The first mistake in its description.
    pub(super) problem: Option<Diagnostic>,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    /// A tasklet or a library node.
    Code,
    /// From its first port to its second.
    Copy,
    /// The body of a map or a consume scope.
    Scope(ScopeBuilder),
    Graph(Box<GraphBuilder>),
}

/// A connector with its memlet.
#[derive(Clone, Debug, Default)]
pub(super) struct Port {
    pub connector: Option<Name>,
    pub memlet: String,
    pub is_output: bool,
    pub dynamic: bool,
    pub wcr: Option<String>,
    pub nonatomic: bool,
}

fn tasklet(code: Code) -> NodeKind {
    NodeKind::Tasklet(Box::new(Tasklet {
        code,
        support: Support::default(),
        ignored_symbols: Vec::new(),
        location: Vec::new(),
    }))
}

pub(super) fn access(data: &str) -> NodeKind {
    NodeKind::Access(Access { data: data.into(), setzero: false, mark_condition: None })
}

impl ScopeBuilder {
    /// Adds a Python tasklet.
    pub fn tasklet(&mut self, label: &str, code: &str) -> &mut NodeBuilder {
        let parsed = parse_statements(code);
        let kind = tasklet(Code::Python(parsed.as_deref().unwrap_or_default().into()));
        self.add(label, kind, Content::Code).noting(parsed.map(drop))
    }

    /// Adds a C++ tasklet.
    pub fn cpp_tasklet(&mut self, label: &str, code: &str) -> &mut NodeBuilder {
        self.add(label, tasklet(Code::Cpp(Arc::from(code))), Content::Code)
    }

    /// Adds a map over ranges such as `i=0:N, j=0:M`.
    pub fn map(&mut self, label: &str, ranges: &str, body: impl FnOnce(&mut Self)) -> &mut NodeBuilder {
        let parsed = text::named_ranges(ranges);
        let (params, ranges): (_, Vec<_>) = parsed.iter().flatten().cloned().unzip();
        let map = Map {
            params,
            ranges: Subset(ranges.into()),
            schedule: Schedule::Default,
            unroll: false,
            collapse: 1,
            omp_threads: 0,
            omp_schedule: None,
            gpu_block_size: None,
        };
        self.add(label, NodeKind::Map(Box::new(map)), Content::Scope(described(body))).noting(parsed.map(drop))
    }

    /// Adds a map around one Python tasklet, and returns the map. Inputs and outputs are `(connector, memlet)`.
    pub fn mapped_tasklet(
        &mut self,
        label: &str,
        ranges: &str,
        inputs: &[(&str, &str)],
        code: &str,
        outputs: &[(&str, &str)],
    ) -> &mut NodeBuilder {
        self.map(label, ranges, |body| {
            let tasklet = body.tasklet(label, code);
            inputs.iter().for_each(|(connector, memlet)| _ = tasklet.input(connector, memlet));
            outputs.iter().for_each(|(connector, memlet)| _ = tasklet.output(connector, memlet));
        })
    }

    /// Adds a scope that runs until `stream` is empty. In `body`, an input from that stream is the item at hand.
    pub fn consume(&mut self, label: &str, stream: &str, body: impl FnOnce(&mut Self)) -> &mut NodeBuilder {
        let consume = Consume { worker: "worker".into(), workers: 1.into(), condition: None, chunk: 1 };
        self.add(label, NodeKind::Consume(Box::new(consume)), Content::Scope(described(body))).port(
            "IN_stream",
            stream,
            false,
        )
    }

    /// Copies between two memlets with equally many elements. In a map, one of them has to be [`local`](Self::local).
    pub fn copy(&mut self, from: &str, to: &str) -> &mut NodeBuilder {
        self.add(to, access(to), Content::Copy).port("", from, false).port("", to, true)
    }

    /// Points a reference at the first element of the memlet `target`.
    pub fn set_reference(&mut self, reference: &str, target: &str) -> &mut NodeBuilder {
        self.add(reference, access(reference), Content::Copy).port("", target, false).port("set", reference, true)
    }

    /// Adds a nested graph.
    ///
    /// Each connector is a container of that graph, which sees the whole outer container in the outer coordinates and
    /// need not declare it. A symbol has its outer value unless [`NodeBuilder::symbol`] gives another.
    ///
    /// ```
    /// use flowprobe_ir::{GraphBuilder, Type};
    ///
    /// let mut graph = GraphBuilder::new("running_sums");
    /// graph.array("a", Type::Float64, "M, N");
    /// graph.state("only", |state| {
    ///     state.map("rows", "i=0:M", |row| {
    ///         let call = row.nested("scan", |inner| {
    ///             inner.for_range("columns", "j=1:N", |body| {
    ///                 body.state("add", |state| {
    ///                     let add = state.tasklet("add", "sum = left + own").output("sum", "b[i, j]");
    ///                     add.input("left", "b[i, j - 1]").input("own", "b[i, j]");
    ///                 });
    ///             });
    ///         });
    ///         call.input("b", "a[i, :]").output("b", "a[i, :]");
    ///     });
    /// });
    /// let mut containers = Vec::new();
    /// graph.build()?.for_each_sdfg(&mut |sdfg| containers.extend(sdfg.data.keys().cloned()));
    /// assert_eq!(containers, ["a", "b"]);
    /// # Ok::<(), flowprobe_ir::Diagnostics>(())
    /// ```
    pub fn nested(&mut self, name: &str, describe: impl FnOnce(&mut GraphBuilder)) -> &mut NodeBuilder {
        let mut graph = GraphBuilder::new(name);
        describe(&mut graph);
        let nested = Nested { sdfg: Sdfg::default(), symbols: IndexMap::new() };
        self.add(name, NodeKind::Nested(Box::new(nested)), Content::Graph(Box::new(graph)))
    }

    /// Adds a library node of DaCe's Python class `classpath`.
    pub fn library(&mut self, label: &str, classpath: &str) -> &mut NodeBuilder {
        let library =
            Library { classpath: classpath.into(), schedule: Schedule::Default, properties: serde_json::Map::new() };
        self.add(label, NodeKind::Library(Box::new(library)), Content::Code)
    }

    /// Adds the library node for `product = left @ right`.
    pub fn matmul(&mut self, label: &str, left: &str, right: &str, product: &str) -> &mut NodeBuilder {
        let node = self.library(label, "dace.libraries.blas.nodes.matmul.MatMul");
        node.input("_a", left).input("_b", right).output("_c", product)
    }

    /// Adds the library node that folds `from` into `to` with the lambda `combine`. Its properties `axes` and
    /// `identity` default to all axes and to the old content of `to`.
    pub fn reduce(&mut self, label: &str, from: &str, to: &str, combine: &str) -> &mut NodeBuilder {
        let node = self.library(label, "dace.libraries.standard.nodes.reduce.Reduce");
        node.property("wcr", combine).input("", from).output("", to)
    }

    /// Gives each iteration of this map its own instance of a transient.
    pub fn local(&mut self, transient: &str) -> &mut Self {
        self.locals.push(transient.into());
        self
    }

    /// Makes a transient that is used here start as zeros.
    pub fn zeroed(&mut self, transient: &str) -> &mut Self {
        self.zeroed.push(transient.into());
        self
    }

    fn add(&mut self, label: &str, kind: NodeKind, content: Content) -> &mut NodeBuilder {
        self.operations.push_mut(NodeBuilder {
            node: Node::new(label, kind),
            content,
            ports: Vec::new(),
            problem: None,
        })
    }
}

impl NodeBuilder {
    /// Feeds `memlet` to a connector. On a map, the connector is a symbol that the ranges and the body may use.
    pub fn input(&mut self, connector: &str, memlet: &str) -> &mut Self {
        let allowed = !matches!(self.content, Content::Copy);
        self.requiring(allowed, "a copy has only one input").port(connector, memlet, false)
    }

    /// Sends a connector to `memlet`.
    pub fn output(&mut self, connector: &str, memlet: &str) -> &mut Self {
        let allowed = matches!(self.content, Content::Code | Content::Graph(_));
        self.requiring(allowed, "only tasklets, nested graphs and library nodes take outputs")
            .port(connector, memlet, true)
    }

    /// Combines what the latest output writes with the old content, by a lambda such as `lambda old, new: old + new`.
    pub fn resolve(&mut self, lambda: &str) -> &mut Self {
        let output = self.ports.iter_mut().rfind(|port| port.is_output);
        let found = output.map(|port| port.wcr = Some(lambda.to_owned())).is_some();
        self.requiring(found, "`resolve` does not follow an output")
    }

    /// Promises that no two threads [`resolve`](Self::resolve) the latest output into the same element.
    pub fn nonatomic(&mut self) -> &mut Self {
        let output = self.ports.iter_mut().rfind(|port| port.is_output).filter(|port| port.wcr.is_some());
        let found = output.map(|port| port.nonatomic = true).is_some();
        self.requiring(found, "`nonatomic` does not follow `resolve`")
    }

    /// Says that the latest memlet may move fewer elements than it selects; an output is written only when assigned.
    pub fn dynamic(&mut self) -> &mut Self {
        let found = self.ports.last_mut().map(|port| port.dynamic = true).is_some();
        self.requiring(found, "`dynamic` does not follow a memlet")
    }

    /// Gives the latest connector a type, instead of the one that its memlet suggests.
    pub fn typed(&mut self, ty: Type) -> &mut Self {
        let Some(Port { connector: Some(name), is_output, .. }) = self.ports.last() else {
            return self.requiring(false, "`typed` does not follow a connector");
        };
        let types = if *is_output { &mut self.node.output_types } else { &mut self.node.input_types };
        types.push((name.clone(), ty));
        self
    }

    /// Asks a provider to measure this node. On a copy, it marks the access node that is written.
    pub fn instrument(&mut self, provider: &str) -> &mut Self {
        mark(&mut self.node.meta, provider);
        self
    }

    /// Sets where and how a map or a library node runs.
    pub fn schedule(&mut self, schedule: Schedule) -> &mut Self {
        match &mut self.node.kind {
            NodeKind::Map(map) => map.schedule = schedule,
            NodeKind::Library(library) => library.schedule = schedule,
            _ => return self.requiring(false, "only maps and library nodes have a schedule"),
        }
        self
    }

    /// Gives a symbol of a nested graph the value of an outer expression.
    pub fn symbol(&mut self, inner: &str, value: &str) -> &mut Self {
        let result = parse_expression(value).and_then(|value| match &mut self.node.kind {
            NodeKind::Nested(nested) => Ok(_ = nested.symbols.insert(inner.into(), value)),
            _ => refuse!("only a nested graph takes symbols"),
        });
        self.noting(result)
    }

    /// Sets a property of a library node, as DaCe would save it.
    pub fn property(&mut self, name: &str, value: impl Into<serde_json::Value>) -> &mut Self {
        let NodeKind::Library(library) = &mut self.node.kind else {
            return self.requiring(false, "only a library node has properties");
        };
        library.properties.insert(name.to_owned(), value.into());
        self
    }

    /// The node itself, for whatever has no method here, such as a tasklet's state fields or a map's block size.
    pub fn node(&mut self) -> &mut Node {
        &mut self.node
    }

    fn port(&mut self, connector: &str, memlet: &str, is_output: bool) -> &mut Self {
        let connector = (!connector.is_empty()).then(|| connector.into());
        self.ports.push(Port { connector, memlet: memlet.to_owned(), is_output, ..Port::default() });
        self
    }

    fn noting(&mut self, result: Result<()>) -> &mut Self {
        self.problem = self.problem.take().or(result.err());
        self
    }

    fn requiring(&mut self, holds: bool, problem: &str) -> &mut Self {
        self.noting(if holds { Ok(()) } else { Err(Diagnostic::new(problem)) })
    }
}
