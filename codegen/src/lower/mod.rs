//! Turns a checked graph into the loop IR, in the graph's own order. It optimises nothing and knows no target.
//!
//! Nested graphs are inlined, and a view is a buffer on the memory that it views, so every access shows which memory it
//! touches. Maps and copies stay single statements, and no update is yet known to need an atomic.

mod allocate;
mod assignments;
mod call;
mod connectors;
mod control;
mod copy;
mod counted;
mod data;
mod expression;
mod foreign;
mod index;
mod interface;
mod kernel;
mod library;
mod lifetimes;
mod lines;
mod location;
mod machine;
mod map;
mod mpi;
mod nested;
mod node;
mod placement;
mod python;
mod state;
mod symbols;
mod user_code;
mod value;

use data::Located;
use flowprobe_ir::{Checked, Dialect, Meta, Name, NodeId, Result, Sdfg, State, Type};
use lifetimes::Lifetimes;
use placement::Placement;
use rustc_hash::FxHashMap;
use symbols::Symbols;
use user_code::UserCode;

use crate::api::{Dependency, Manifest, Options};
use crate::loops::{LabelId, Program, Site, Spread, Stmt, VarId, Window};
use crate::site::{Context, Element, SiteKind};

/// Lowers the whole graph.
pub(crate) fn lower(graph: &Checked, options: &Options) -> Result<Program> {
    let mut carried = lifetimes::Carried::default();
    // A temporary is first taken to be private to each map that uses it. Only its code shows whether that is so.
    loop {
        let known = carried.len();
        let program = interface::lower(graph, options, &mut carried)?;
        if carried.len() == known {
            return Ok(program);
        }
    }
}

/// The place that lowering has reached. Each part owns the state of one concern.
struct Lowerer<'g> {
    input: Input<'g>,
    program: Program,
    frame: Frame<'g>,
    around: Surroundings,
    code: connectors::Code<'g>,
    lifetimes: Lifetimes,
    user: UserCode,
}

/// What stays the same throughout.
#[derive(Clone, Copy)]
struct Input<'g> {
    root: &'g Sdfg,
    dialect: Dialect,
    manifest: &'g Manifest,
    /// Whether a selection may want the sites of access nodes, which are many and costly to describe.
    offers_accesses: bool,
    /// Whether any graph keeps an address, so that a scalar may change without being named.
    has_references: bool,
}

/// One inlined graph.
struct Frame<'g> {
    sdfg: &'g Sdfg,
    /// The graphs around it, whose constants it can use.
    outer: Vec<&'g Sdfg>,
    /// Who runs the graph itself.
    context: Context,
    symbols: Symbols,
    /// The containers that are in scope.
    containers: FxHashMap<Name, Located<'g>>,
    placement: Placement<'g>,
    jumps: Jumps,
    state: Dataflow<'g>,
}

/// Where a graph's jumps go.
#[derive(Default)]
struct Jumps {
    /// That of a return block, once there is one.
    end: Option<LabelId>,
    /// For each enclosing loop, the label that `continue` goes to if it cannot be the loop's own.
    loops: Vec<Option<LabelId>>,
}

/// What the nodes of the state at hand have left for those after them.
#[derive(Default)]
struct Dataflow<'g> {
    views: FxHashMap<NodeId, Located<'g>>,
    /// The variable behind each output connector that leads straight to another tasklet.
    wires: FxHashMap<(NodeId, Name), VarId>,
    /// How many items a stream has drained into each array that passes them on to another stream.
    filled: FxHashMap<NodeId, VarId>,
    /// The items that each enclosing consume scope has taken.
    items: FxHashMap<NodeId, Window>,
}

/// What the enclosing maps mean for the code at hand, also across nested graphs.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    context: Context,
    /// That of the innermost map.
    spread: Option<Spread>,
    /// Whether the code runs once for each thread block, outside its thread-block maps.
    per_block: bool,
    /// Whether it runs once for the grid of a persistent kernel, outside its maps.
    per_grid: bool,
    /// Whether all the threads of a `CPU_Persistent` map run the code.
    whole_team: bool,
}

/// A state, with its ids in the file.
#[derive(Clone, Copy)]
struct At<'g> {
    state: &'g State,
    meta: &'g Meta,
    element: Element,
}

impl At<'_> {
    fn node(&self, node: NodeId) -> Element {
        Element { node: Some(node.0), ..self.element }
    }
}

impl<'g> Frame<'g> {
    fn new(sdfg: &'g Sdfg) -> Self {
        let (outer, symbols, containers, placement, jumps, state) = Default::default();
        Frame { sdfg, context: Context::Host, outer, symbols, containers, placement, jumps, state }
    }
}

impl Lowerer<'_> {
    /// A new local variable. The headers and definitions that its type needs are noted.
    fn variable(&mut self, name: impl Into<Name>, ty: Type) -> VarId {
        self.require(&ty);
        self.program.vars.add(name, ty)
    }

    fn require(&mut self, ty: &Type) {
        let is_longest = |this: &Self, layout: &flowprobe_ir::StructType| {
            this.program.structs.get(&layout.name).is_none_or(|known| known.fields.len() < layout.fields.len())
        };
        match ty {
            Type::Complex64 | Type::Complex128 => self.program.text.include("flowprobe/complex.hpp"),
            small if small.is_small_float() => self.program.text.include("flowprobe/half.hpp"),
            Type::Pointer(pointee) => self.require(pointee),
            Type::Vector(lane, _) => {
                self.require(lane);
                self.program.text.include("flowprobe/vector.hpp");
            }
            Type::Callback(callback) => {
                callback.parameters.iter().chain([&callback.result]).for_each(|ty| self.require(ty))
            }
            // A member that points back at its own structure is saved without fields, so the longest one counts.
            Type::Struct(layout) if is_longest(self, layout) => {
                layout.fields.iter().for_each(|(_, ty)| self.require(ty));
                if is_longest(self, layout) {
                    self.program.structs.shift_remove(&layout.name);
                    self.program.structs.insert(layout.name.clone(), layout.clone());
                }
            }
            _ => {}
        }
    }

    fn note_device_use(&mut self, is_used: bool) {
        if is_used {
            self.program.device.get_or_insert_default();
        }
    }

    /// A site at the present place.
    fn site(&self, kind: SiteKind, prefix: &'static str, meta: &Meta, element: Element) -> Site {
        let site = Site::new(kind, prefix, meta.clone(), self.frame.sdfg.name().clone(), element);
        Site { context: self.around.context, in_map: self.around.spread.is_some(), ..site }
    }

    /// A site that belongs to the graph at hand as a whole.
    fn graph_site(&self, kind: SiteKind, prefix: &'static str) -> Site {
        let sdfg = self.frame.sdfg;
        self.site(kind, prefix, &sdfg.meta, Element { region: sdfg.body.id, ..Element::default() })
    }

    /// `body` as the code of `site`.
    fn wrap(&mut self, site: Site, body: Vec<Stmt>) -> Stmt {
        Stmt::Site(self.program.sites.add(site), body)
    }
}

/// The outside libraries that lowering can ask for.
pub(crate) fn dependencies() -> Vec<Dependency> {
    vec![library::routines::blas(), library::routines::lapack(), mpi::dependency()]
}
