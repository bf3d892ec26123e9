//! Builds graphs in Rust, from the same short texts that DaCe's Python API takes.
//!
//! A graph is described in program order. Blocks follow each other unless an [edge](RegionBuilder::edge) says
//! otherwise, and within a state the builder adds the access nodes, and the edges through maps, that keep the order
//! in which the operations were given. No call fails: [`GraphBuilder::build`] reports what is wrong, and where.
//!
//! | Text | Examples |
//! |---|---|
//! | Shape | `"N"`, `"M, N + 2"` |
//! | Memlet | `"A[i, 0:N]"`, `"A[1::2, :]"`, `"A"` for all of it, `"grid.depth[k]"` for a structure's member |
//! | Ranges of a map | `"i=0:N, j=1:M:2"` |
//!
//! As in Python, a range stops before its end.
//!
//! ```
//! use flowprobe_ir::{GraphBuilder, Type};
//!
//! let mut graph = GraphBuilder::new("smooth");
//! graph.array("a", Type::Float64, "N");
//! graph.transient("next", Type::Float64, "N");
//! graph.for_range("time", "t=0:STEPS", |body| {
//!     body.state("step", |state| {
//!         let neighbours = [("left", "a[i - 1]"), ("right", "a[i + 1]")];
//!         state
//!             .mapped_tasklet("mean", "i=1:N-1", &neighbours, "out = (left + right) / 2", &[("out", "next[i]")])
//!             .instrument("Timer");
//!         state.copy("next[1:N-1]", "a[1:N-1]");
//!     });
//! });
//! let sdfg = graph.build()?;
//! assert_eq!(sdfg.symbols.keys().collect::<Vec<_>>(), ["N", "STEPS"]);
//! # Ok::<(), flowprobe_ir::Diagnostics>(())
//! ```
//!
//! A mistake names its element:
//!
//! ```
//! let mut graph = flowprobe_ir::GraphBuilder::new("broken");
//! graph.state("only", |state| {
//!     state.tasklet("clear", "out = 0").output("out", "x[0]");
//! });
//! let message = graph.build().unwrap_err().to_string();
//! assert!(message.contains("there is no container `x`"));
//! assert!(message.contains(r#"sdfg "broken" > state "only" > tasklet "clear""#));
//! ```

mod control;
mod dataflow;
mod text;
mod wiring;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub use control::{BlockBuilder, ConditionalBuilder, EdgeBuilder, RegionBuilder};
pub use dataflow::{NodeBuilder, ScopeBuilder};
use indexmap::IndexMap;

use crate::{
    Binding, BlockKind, Constant, Data, DataKind, Diagnostic, Diagnostics, Dialect, Expr, Meta, Name, NodeKind, Region,
    Result, Sdfg, StructType, Support, Type, Within, assigned_symbols, check, free_symbols, refuse,
};

/// Describes one graph. It dereferences to the [`RegionBuilder`] of its body.
///
/// The symbols in shapes, ranges, memlets and conditions are 32-bit integers unless [`symbol`](Self::symbol) declares
/// them. A symbol that only a tasklet's code uses has to be declared.
///
/// ```
/// use flowprobe_ir::{GraphBuilder, Storage, Type};
///
/// let mut graph = GraphBuilder::new("upload");
/// graph.symbol("N", Type::Int64);
/// graph.array("host", Type::Float32, "N");
/// graph.transient("device", Type::Float32, "N").storage = Storage::GpuGlobal;
/// graph.state("only", |state| _ = state.copy("host", "device"));
/// let sdfg = graph.build()?;
/// assert!(sdfg.data["device"].storage.is_device() && sdfg.symbols["N"] == Type::Int64);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct GraphBuilder {
    sdfg: Sdfg,
    /// The memlet that each view looks at.
    views: IndexMap<Name, String>,
    body: RegionBuilder,
    problems: Vec<Diagnostic>,
}

impl GraphBuilder {
    /// An empty graph.
    pub fn new(name: &str) -> Self {
        let sdfg = Sdfg { meta: Meta::labelled(name), ..Sdfg::default() };
        Self { sdfg, views: IndexMap::new(), body: RegionBuilder::default(), problems: Vec::new() }
    }

    /// Declares a symbol's type.
    pub fn symbol(&mut self, name: &str, ty: Type) -> &mut Self {
        self.sdfg.symbols.insert(name.into(), ty);
        self
    }

    /// Adds any container. Like the shorthands for common ones, it returns the description, whose storage, lifetime
    /// or layout may then be changed.
    pub fn container(&mut self, name: &str, data: Data) -> &mut Data {
        let (index, old) = self.sdfg.data.insert_full(name.into(), data);
        if old.is_some() {
            let problem = Diagnostic::new("it is declared twice").help("rename one of them");
            self.problems.push(problem.within(format!("container {name:?}")));
        }
        &mut self.sdfg.data[index]
    }

    /// Adds a dense row-major array argument.
    pub fn array(&mut self, name: &str, dtype: Type, shape: &str) -> &mut Data {
        let shape = self.shape(name, shape);
        self.container(name, Data::array(dtype, shape))
    }

    /// Adds a scalar argument.
    pub fn scalar(&mut self, name: &str, dtype: Type) -> &mut Data {
        self.container(name, Data::scalar(dtype))
    }

    /// Adds an array that the graph owns, or with an empty `shape`, a scalar.
    pub fn transient(&mut self, name: &str, dtype: Type, shape: &str) -> &mut Data {
        let data = if shape.is_empty() { self.scalar(name, dtype) } else { self.array(name, dtype, shape) };
        data.transient = true;
        data
    }

    /// Adds an array of queues; a `shape` of `"1"` gives one queue.
    pub fn stream(&mut self, name: &str, dtype: Type, shape: &str) -> &mut Data {
        let shape = self.shape(name, shape);
        self.container(name, Data { kind: DataKind::Stream, ..Data::array(dtype, shape).transient() })
    }

    /// Adds a view of the memory that starts at the first element of the memlet `of`.
    pub fn view(&mut self, name: &str, dtype: Type, shape: &str, of: &str) -> &mut Data {
        self.views.insert(name.into(), of.to_owned());
        self.bound(name, dtype, shape, Binding::View)
    }

    /// Adds a reference, which [`ScopeBuilder::set_reference`] points at another container.
    pub fn reference(&mut self, name: &str, dtype: Type, shape: &str) -> &mut Data {
        self.bound(name, dtype, shape, Binding::Reference)
    }

    /// Adds a structure argument of the C type `struct_name`, whose members that are not scalars are pointers.
    pub fn structure(&mut self, name: &str, struct_name: &str, members: &[(&str, Data)]) -> &mut Data {
        let fields = members.iter().map(|(name, member)| {
            (
                Name::new(name),
                if member.kind == DataKind::Scalar { member.dtype.clone() } else { member.dtype.pointer() },
            )
        });
        let dtype = Type::Struct(Arc::new(StructType { name: struct_name.into(), fields: fields.collect() }));
        let members = members.iter().map(|(name, member)| (Name::new(name), member.clone())).collect();
        self.container(name, Data { kind: DataKind::Structure(members), ..Data::scalar(dtype) })
    }

    /// Adds a number that is known when the graph is compiled.
    pub fn constant(&mut self, name: &str, dtype: Type, value: Expr) -> &mut Self {
        let constant = Constant { data: Data::scalar(dtype).transient(), values: [value].into() };
        self.sdfg.constants.insert(name.into(), constant);
        self
    }

    /// The graph's own C++ at file scope, at initialisation and at exit.
    pub fn support(&mut self) -> &mut Support {
        &mut self.sdfg.support
    }

    /// Asks a provider to measure the whole graph. DaCe honours only its own spelling, such as `Timer`.
    pub fn instrument(&mut self, provider: &str) -> &mut Self {
        mark(&mut self.sdfg.meta, provider);
        self
    }

    /// The graph, which is valid.
    ///
    /// # Errors
    ///
    /// The first mistake in the description, or else all that [`check()`] finds.
    pub fn build(self) -> Result<Sdfg, Diagnostics> {
        let mut sdfg = self.assemble()?;
        number_regions(&mut sdfg.body, &mut 0);
        sdfg.dialect = Some(Dialect::V2);
        check(sdfg.clone(), None).map(|_| sdfg)
    }

    fn shape(&mut self, name: &str, shape: &str) -> Vec<Expr> {
        text::shape(shape).unwrap_or_else(|problem| {
            self.problems.push(problem.within(format!("container {name:?}")));
            vec![Expr::Int(1)]
        })
    }

    fn bound(&mut self, name: &str, dtype: Type, shape: &str, binding: Binding) -> &mut Data {
        let shape = self.shape(name, shape);
        self.container(name, Data { binding, ..Data::array(dtype, shape).transient() })
    }

    fn assemble(mut self) -> Result<Sdfg> {
        let place = self.sdfg.describe();
        if let Some(problem) = self.problems.drain(..).next() {
            return Err(problem.within(place));
        }
        self.check_names().within(|| place.clone())?;
        let body = std::mem::take(&mut self.body).assemble(&self).within(|| place)?;
        let mut sdfg = Sdfg { body, ..self.sdfg };
        for name in undeclared_symbols(&sdfg) {
            sdfg.symbols.insert(name, Type::Int32);
        }
        // The reader's order, so that saving a graph does not change its code.
        sdfg.data.sort_keys();
        sdfg.symbols.sort_keys();
        sdfg.constants.sort_keys();
        Ok(sdfg)
    }

    fn check_names(&self) -> Result<()> {
        let sdfg = &self.sdfg;
        sdfg.data.keys().chain(sdfg.symbols.keys()).chain([sdfg.name()]).try_for_each(|name| text::identifier(name))?;
        if let Some(name) = sdfg.symbols.keys().find(|name| sdfg.data.contains_key(*name)) {
            refuse!("`{name}` is both a symbol and a container"; help: "rename one of them");
        }
        Ok(())
    }
}

impl Deref for GraphBuilder {
    type Target = RegionBuilder;

    fn deref(&self) -> &RegionBuilder {
        &self.body
    }
}

impl DerefMut for GraphBuilder {
    fn deref_mut(&mut self) -> &mut RegionBuilder {
        &mut self.body
    }
}

fn mark(meta: &mut Meta, provider: &str) {
    if !meta.marks.iter().any(|known| known == provider) {
        meta.marks.push(provider.into());
    }
}

/// The symbols that come from outside, and that DaCe wants declared.
fn undeclared_symbols(sdfg: &Sdfg) -> Vec<Name> {
    let (mut names, assigned) = (free_symbols(sdfg, Dialect::V2), assigned_symbols(sdfg));
    for size in sdfg.data.values().flat_map(|data| data.shape.iter().chain(&data.strides)) {
        size.for_each_name(&mut |name| names.extend((!assigned.contains(name)).then(|| name.clone())));
    }
    names.retain(|name| !sdfg.symbols.contains_key(name) && sdfg.find_data(name).is_none());
    names
}

/// Numbers regions as DaCe does: parents first, through nested graphs, with one number for each conditional.
fn number_regions(region: &mut Region, next: &mut u32) {
    region.id = *next;
    *next += 1;
    for (_, block) in region.graph.nodes_mut() {
        if let BlockKind::State(state) = &mut block.kind {
            for (_, node) in state.graph.nodes_mut() {
                if let NodeKind::Nested(nested) = &mut node.kind {
                    number_regions(&mut nested.sdfg.body, next);
                }
            }
        }
        *next += u32::from(matches!(block.kind, BlockKind::Conditional(_)));
        block.regions_mut().into_iter().for_each(|inner| number_regions(inner, next));
    }
}

/// A default value, filled in by `describe`.
fn described<T: Default>(describe: impl FnOnce(&mut T)) -> T {
    let mut builder = T::default();
    describe(&mut builder);
    builder
}
