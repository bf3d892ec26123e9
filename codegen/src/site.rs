//! A place in the generated code that providers may measure, in the graph's own terms.

use flowprobe_ir::{Meta, Name, SourcePosition, Type};

use crate::tree::{Ex, Window};
use crate::work::{Routine, Work};

/// What a site stands for. These are the kinds that a selection names.
///
/// ```
/// use flowprobe_codegen::SiteKind;
///
/// assert_eq!(SiteKind::named("Copy"), Some(SiteKind::Copy));
/// assert_eq!(SiteKind::Copy.owner().map(SiteKind::word), Some("state"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SiteKind {
    /// One call of the root graph, or one execution of a nested one.
    Sdfg,
    /// A loop, a conditional, a branch or a plain region.
    Region,
    /// A state's dataflow, without the allocations around it.
    State,
    /// A map or a consume scope.
    Map,
    /// A nested graph's node or a library node.
    Node,
    /// An edge between two containers.
    Copy,
    /// The allocations, or the deallocations, at one place.
    Alloc,
    /// Init or exit.
    Init,
    /// One execution of a tasklet's code. Only a mark, or a selection that names this kind, measures it.
    Tasklet,
    /// An access node, once its container has been written. It has no code, only data to save or restore.
    Access,
}

impl SiteKind {
    /// Every kind, in the order in which messages list them.
    pub const ALL: [SiteKind; 10] = {
        use SiteKind::*;
        [Sdfg, Region, State, Map, Node, Copy, Alloc, Init, Tasklet, Access]
    };

    /// The word for it in selections and reports.
    pub fn word(self) -> &'static str {
        ["sdfg", "region", "state", "map", "node", "copy", "alloc", "init", "tasklet", "access"][self as usize]
    }

    /// The kind that `word` names, in any letter case.
    pub fn named(word: &str) -> Option<SiteKind> {
        SiteKind::ALL.into_iter().find(|kind| kind.word().eq_ignore_ascii_case(word))
    }

    /// For a kind that is no element with marks of its own, the kind of element whose marks it carries.
    pub fn owner(self) -> Option<SiteKind> {
        match self {
            SiteKind::Copy => Some(SiteKind::State),
            SiteKind::Alloc | SiteKind::Init => Some(SiteKind::Sdfg),
            _ => None,
        }
    }
}

/// An element's ids in the original file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Element {
    /// The `cfg_list_id` of the region that holds the block, or of the graph or branch itself.
    pub region: u32,
    /// The state's or region's number in that region; none for a graph or a branch.
    pub block: Option<u32>,
    /// The node's number in that state.
    pub node: Option<u32>,
    /// For a copy, its edge's number in that state.
    pub edge: Option<u32>,
}

/// Who executes a statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Context {
    /// The calling thread.
    #[default]
    Host,
    /// Any thread of a parallel host region.
    Parallel,
    /// Any thread of a GPU kernel, where no provider can run.
    Device,
}

/// Memory that a site works on.
#[derive(Clone, Debug)]
pub struct SiteData {
    /// The container's name in the graph.
    pub name: Name,
    /// The elements concerned, as expressions that are valid at the site.
    pub window: Window,
}

/// What a site knows about the MPI call that it stands for.
#[derive(Clone, Debug, Default)]
pub struct MpiCall {
    /// The message's size, if there is one. A receive knows it only after the call.
    pub bytes: Option<Ex>,
    /// The communicator of a blocking collective that moves data.
    pub collective: Option<Ex>,
}

/// A stretch of generated code that stands for one element of the graph. Providers see it through a
/// [`Place`](crate::Place).
///
/// ```
/// use flowprobe_codegen::{Context, Element, Site, SiteKind};
/// use flowprobe_ir::Meta;
///
/// let meta = Meta { label: "step".into(), marks: vec!["Timer".into()], source: None };
/// let site = Site::new(SiteKind::State, "state_step".into(), &meta, "model".into(), Element::default());
/// assert_eq!((site.label.as_str(), site.context), ("step", Context::Host));
/// ```
#[derive(Clone, Debug)]
pub struct Site {
    /// Which selections take it, and which of the optional fields it fills.
    pub kind: SiteKind,
    /// DaCe's name for the range: `state_LABEL`, `scope_LABEL`, `copy_SRC_to_DST`, `dealloc_NAME`, a node's label.
    pub name: String,
    /// The element's own label.
    pub label: Name,
    /// The name of the innermost graph around it.
    pub graph: Name,
    /// Several sites may share one: a graph has its own, and those of its allocations, init and exit.
    pub element: Element,
    /// The line of the user's program that the element came from, if the file says.
    pub source: Option<SourcePosition>,
    /// The marks in the graph. A copy has its state's; allocations, init and exit have their graph's.
    pub marks: Vec<Name>,
    /// Which threads execute it, and so would execute a probe.
    pub context: Context,
    /// Whether any map is around it.
    pub in_map: bool,
    /// Whether this is the part of a parallel map that each thread runs. It lies inside the map's own site.
    pub per_thread: bool,
    /// Whether an `Alloc` site frees, or an `Init` site is the exit.
    pub ending: bool,
    /// Whether the host may leave a state before its GPU work has finished.
    pub nosync: bool,
    /// The GPU stream on which its work is queued.
    pub stream: Option<Ex>,
    /// A copy's source and destination; the containers that are allocated or freed; an access node's container.
    pub data: Vec<SiteData>,
    /// The containers that a map or a node writes.
    pub writes: Vec<Name>,
    /// For a state with DaCe's `symbol_instrument`: that mark, and the symbols defined there as assignable values.
    pub symbol_mark: Option<Name>,
    /// Each with its name in the graph and its type, sorted by name. Empty without a `symbol_mark`.
    pub symbols: Vec<(Name, Type, Ex)>,
    /// When a data or symbol mark applies.
    pub condition: Option<Ex>,
    /// Set if the site is one MPI call. Its `name` is then the routine's.
    pub mpi: Option<MpiCall>,
    /// What lowering knows about a call that the tree cannot see into.
    pub routine: Option<Routine>,
    /// Its bytes and operations, if something is measured and they can be counted.
    pub work: Option<Work>,
    /// Its number, from 0 in the order of the code. The instrumentation pass sets it.
    pub id: Option<u32>,
    /// The providers that have a probe here.
    pub probed_by: Vec<Name>,
}

macro_rules! expressions {
    ($name:ident, $iter:ident $(, $mutable:tt)?) => {
        /// Calls `visit` on every expression that the site offers.
        pub(crate) fn $name<'a>(&'a $($mutable)? self, visit: &mut dyn FnMut(&'a $($mutable)? Ex)) {
            self.stream.$iter().chain(self.condition.$iter()).for_each(&mut *visit);
            for MpiCall { bytes, collective } in self.mpi.$iter() {
                bytes.$iter().chain(collective.$iter()).for_each(&mut *visit);
            }
            self.symbols.$iter().for_each(|(_, _, value)| visit(value));
            if let Some(Work { bytes, distinct_bytes, flops, .. }) = & $($mutable)? self.work {
                [bytes, distinct_bytes, flops].into_iter().for_each(&mut *visit);
            }
            for SiteData { window: Window { pointer, extents, strides, .. }, .. } in self.data.$iter() {
                std::iter::once(pointer).chain(extents.$iter()).chain(strides.$iter()).for_each(&mut *visit);
            }
        }
    };
}

impl Site {
    /// A site on the host, outside any map, that offers nothing but its identity.
    pub fn new(kind: SiteKind, name: String, meta: &Meta, graph: Name, element: Element) -> Site {
        Site {
            kind,
            name,
            label: meta.label.clone(),
            graph,
            element,
            source: meta.source.clone(),
            marks: meta.marks.clone(),
            context: Context::Host,
            in_map: false,
            per_thread: false,
            ending: false,
            nosync: false,
            stream: None,
            data: Vec::new(),
            writes: Vec::new(),
            symbol_mark: None,
            symbols: Vec::new(),
            condition: None,
            mpi: None,
            routine: None,
            work: None,
            id: None,
            probed_by: Vec::new(),
        }
    }

    expressions!(for_each_expression, iter);
    expressions!(for_each_expression_mut, iter_mut, mut);
}
