//! Turns a checked graph into the statement tree.
//!
//! Nested graphs are inlined, and views become expressions over the pointer that they view, so every access in the
//! tree shows which memory it touches. Maps and copies stay single statements for the host and GPU passes.

mod allocate;
mod call;
mod conflicts;
mod connectors;
mod control;
mod copy;
mod data;
mod expression;
mod foreign;
mod index;
mod interface;
pub(crate) mod library;
mod location;
mod map;
mod mpi;
mod nested;
mod node;
mod placement;
mod python;
mod state;
mod team;
mod value;

use data::{Located, Root};
use flowprobe_ir::{Checked, Dialect, Meta, Name, NodeId, Result, Sdfg, State, Type};
use placement::Placement;
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use team::TEAM_MEMBER;
use value::Value;

use crate::tree::{Ex, LabelId, Program, Spread, Stmt, VarId, Window};
use crate::{Context, Element, Options, Site, SiteKind};

/// Lowers the whole graph.
pub(crate) fn lower(graph: &Checked, options: &Options) -> Result<Program> {
    interface::lower(graph, options)
}

/// Everything that lowering knows at one point of the graph.
struct Lowerer<'g> {
    dialect: Dialect,
    options: &'g Options,
    root: &'g Sdfg,
    program: Program,
    frame: Frame<'g>,
    around: Surroundings,
    /// The connectors and variables of the tasklet or lambda at hand. They hide the frame's names from its code.
    locals: FxHashMap<Name, connectors::Local<'g>>,
    /// Variables that are known from the start of a call: the root's symbols (none), and expressions over them.
    early: FxHashMap<VarId, Option<Ex>>,
    long_lived: allocate::LongLived,
    /// The words of the user's C++ at file scope, which Python code may refer to.
    user_names: FxHashSet<Name>,
    /// Whether the user's C++ includes headers, which may define any name.
    user_includes: bool,
    init_code: Vec<String>,
    exit_code: Vec<String>,
    roots: u32,
}

/// One inlined graph.
struct Frame<'g> {
    sdfg: &'g Sdfg,
    /// The graphs around it, whose constants it can use.
    outer: Vec<&'g Sdfg>,
    /// With the parameters of the enclosing maps.
    symbols: FxHashMap<Name, Value>,
    /// The symbols that edges and loop headers assign.
    assigned: FxHashSet<Name>,
    /// The containers that are in scope.
    containers: FxHashMap<Name, Located<'g>>,
    placement: Placement<'g>,
    /// Where a return block goes, once there is one.
    end: Option<LabelId>,
    /// For each enclosing loop, the label that `continue` goes to if it cannot be C's.
    loops: Vec<Option<LabelId>>,
    // These four are for the state at hand.
    views: FxHashMap<NodeId, Located<'g>>,
    /// The variable behind each output connector that leads straight to another tasklet.
    wires: FxHashMap<(NodeId, Name), VarId>,
    /// How many items a stream has drained into each array that passes them on to another stream.
    filled: FxHashMap<NodeId, VarId>,
    /// The items that each enclosing consume scope has taken.
    items: FxHashMap<NodeId, Window>,
}

/// What the enclosing maps mean for the code at hand, also across nested graphs.
#[derive(Clone, Default)]
struct Surroundings {
    context: Context,
    /// That of the innermost map.
    spread: Option<Spread>,
    /// Whether the code runs once for each thread block, outside its thread-block maps.
    per_block: bool,
    /// The team of a `CPU_Persistent` map, where all of its threads run the code.
    team: Option<team::Team>,
    /// The memory that other threads may be updating.
    contended: FxHashSet<Root>,
    /// The memory that each GPU thread has for itself, wherever it is declared.
    per_thread: FxHashSet<Root>,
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
        Frame {
            sdfg,
            outer: Vec::new(),
            symbols: FxHashMap::default(),
            assigned: FxHashSet::default(),
            containers: FxHashMap::default(),
            placement: Placement::default(),
            end: None,
            loops: Vec::new(),
            views: FxHashMap::default(),
            wires: FxHashMap::default(),
            filled: FxHashMap::default(),
            items: FxHashMap::default(),
        }
    }
}

impl Lowerer<'_> {
    /// A new local variable. The headers and definitions that its type needs are noted.
    fn variable(&mut self, name: impl Into<Name>, ty: Type) -> VarId {
        self.require(&ty);
        self.program.vars.add(name, ty)
    }

    fn label(&mut self) -> LabelId {
        self.program.labels += 1;
        LabelId(self.program.labels)
    }

    /// Includes a header of the runtime (`flowprobe/NAME`) or of the system.
    fn include(&mut self, header: &str) {
        self.program.text.include(header);
    }

    fn require(&mut self, ty: &Type) {
        match ty {
            Type::Complex64 | Type::Complex128 => self.include("flowprobe/complex.hpp"),
            small if small.is_small_float() => self.include("flowprobe/half.hpp"),
            Type::Pointer(pointee) => self.require(pointee),
            Type::Vector(lane, _) => {
                self.require(lane);
                self.include("flowprobe/vector.hpp");
            }
            Type::Callback(callback) => {
                callback.parameters.iter().chain([&callback.result]).for_each(|ty| self.require(ty))
            }
            // A member that points back at its own structure is saved without fields, so the longest one counts.
            Type::Struct(layout)
                if self
                    .program
                    .structs
                    .get(&layout.name)
                    .is_none_or(|known| known.fields.len() < layout.fields.len()) =>
            {
                layout.fields.iter().for_each(|(_, ty)| self.require(ty));
                if self.program.structs.get(&layout.name).is_none_or(|known| known.fields.len() < layout.fields.len()) {
                    self.program.structs.shift_remove(&layout.name);
                    self.program.structs.insert(layout.name.clone(), layout.clone());
                }
            }
            _ => {}
        }
    }

    /// A site at the present place.
    fn site(&self, kind: SiteKind, name: String, meta: &Meta, element: Element) -> Site {
        let mut site = Site::new(kind, name, meta, self.frame.sdfg.name().clone(), element);
        site.context = self.around.context;
        site.in_map = self.around.spread.is_some();
        site
    }

    /// A site that belongs to the graph at hand as a whole, named `PREFIX_GRAPH`.
    fn graph_site(&self, kind: SiteKind, prefix: &str) -> Site {
        let sdfg = self.frame.sdfg;
        let element = Element { region: sdfg.body.id, ..Element::default() };
        self.site(kind, format!("{prefix}_{}", sdfg.name()), &sdfg.meta, element)
    }

    /// Runs `work`, which lists the symbols that it hides, and then brings those back.
    fn with_symbols<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Vec<(Name, Option<Value>)>) -> Result<T>,
    ) -> Result<T> {
        let mut hidden = Vec::new();
        let result = work(self, &mut hidden);
        for (name, value) in hidden.into_iter().rev() {
            match value {
                Some(value) => self.frame.symbols.insert(name, value),
                None => self.frame.symbols.remove(&name),
            };
        }
        result
    }

    /// Declares a variable that holds `value` from now on.
    fn remember(&mut self, name: &Name, value: Value, out: &mut Vec<Stmt>) -> Value {
        let (var, held) = self.symbol_variable(name, value.ty.clone());
        out.push(Stmt::Declare(var, Some(value.stored_in(&held))));
        held
    }

    /// A variable for a symbol. One of 32 bits is held in 64, so that no index overflows.
    fn symbol_variable(&mut self, name: &Name, ty: Type) -> (VarId, Value) {
        let wide = ty == Type::Int32;
        let var = self.variable(name.clone(), if wide { Type::Int64 } else { ty.clone() });
        (var, Value { ex: var.into(), ty, wide })
    }
}

/// The outside libraries that lowering can ask for.
pub(crate) fn dependencies() -> Vec<crate::Dependency> {
    vec![library::routines::blas(), library::routines::lapack(), mpi::dependency()]
}
