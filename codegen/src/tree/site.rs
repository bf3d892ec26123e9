//! A place in the generated code that providers may measure, in the graph's own terms.

use flowprobe_ir::{Meta, Name, SourcePosition, Type};

use super::{Ex, Window};
use crate::site::{Accuracy, Context, Element, SiteKind};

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

/// What one execution of a site does. The expressions are of type `double`, and valid where the site opens.
#[derive(Clone, Debug)]
pub struct Work {
    /// The bytes that are read from arrays and written to them. A copy or an accumulating write counts once.
    pub bytes: Ex,
    /// An upper bound on the distinct bytes among those; zero if the site is too large to tell.
    pub distinct_bytes: Ex,
    /// Floating-point operations.
    pub flops: Ex,
    /// How far `bytes` and `flops` can be trusted.
    pub accuracy: Accuracy,
}

/// The work of a site whose body is a call that the tree cannot see into.
#[derive(Clone, Debug)]
pub struct Routine {
    /// What it reads and writes. Each element counts once.
    pub operands: Vec<Window>,
    /// Its floating-point operations are this number times the product of `times`.
    pub flops: f64,
    /// Integers.
    pub times: Vec<Ex>,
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
    /// Each with its name in the graph and its type, sorted by name. Without a `symbol_mark`, the whole call has the
    /// integer symbols that it is given, and an MPI call may have `peer`: the other end's rank in the job, or the root's.
    pub symbols: Vec<(Name, Type, Ex)>,
    /// When a data or symbol mark applies.
    pub condition: Option<Ex>,
    /// Set if the site is one MPI call. Its `name` is then the routine's.
    pub mpi: Option<MpiCall>,
    /// A routine's work is part of `work`, so providers find none here.
    pub routine: Option<Routine>,
    /// Its bytes and operations, if something is measured and they can be counted.
    pub work: Option<Work>,
    /// Its number, from 0 in the order of the code. The instrumentation pass sets it.
    pub id: Option<u32>,
    /// The providers that have a probe here.
    pub probed_by: Vec<Name>,
}

/// What stands before the code of a site, for readers.
pub(crate) fn site_comment(kind: SiteKind, label: &str, source: Option<&SourcePosition>) -> Option<String> {
    let word = Some(kind.word()).filter(|_| !matches!(kind, SiteKind::Alloc | SiteKind::Init | SiteKind::Access))?;
    Some(match source {
        Some(source) => format!("{word} {label} ({}:{})", source.file, source.line),
        None => [word, " ", label].concat(),
    })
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
