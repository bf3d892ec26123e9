//! The words in which both levels of the compiler speak of sites.

use serde::Serialize;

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

/// Each says that the lines of a generated file from this one on belong to a site, or to none.
pub(crate) type LineSites = Vec<(u32, Option<u32>)>;

/// What a report is told about the code of a site. `docs/report-description.md` specifies it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Traits {
    #[serde(skip_serializing_if = "is_default")]
    pub loops: Vec<Repeat>,
    /// The temporaries that it hands to other maps or takes from them, and how many arrays it touches in all.
    #[serde(skip_serializing_if = "is_default")]
    pub hands: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub arrays: usize,
    /// The temporaries for which it asks the system for memory, and whether it does so in each iteration of a loop.
    #[serde(skip_serializing_if = "is_default")]
    pub allocates: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allocates_in_loop: bool,
    /// It copies between the host and a device.
    #[serde(skip_serializing_if = "is_default")]
    pub crosses: bool,
    /// The arrays that its threads update atomically.
    #[serde(skip_serializing_if = "is_default")]
    pub contended: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub remarks: Vec<String>,
    /// The kinds of advice that `-O2` would do away with there.
    #[serde(skip_serializing_if = "is_default")]
    pub resolved_at_o2: Vec<&'static str>,
    /// The elements that have been fused into it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
}

/// An element whose code lies in another's site.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub(crate) struct Member {
    pub label: String,
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub kind: SiteKind,
    #[serde(skip)]
    pub element: Element,
}

/// A loop, or the loops of a map.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Repeat {
    /// That of the innermost axis.
    pub counter: String,
    /// About how many iterations it has, with those of the loops in it: a sum of a number times some symbols.
    pub iterations: Vec<(i64, Vec<String>)>,
    /// With 0 the loop is the site. Otherwise it has no site, and its body is so many sites from this one on.
    #[serde(skip_serializing_if = "is_default")]
    pub span: usize,
    /// A counter whose iterations are independent, if one thread runs them all.
    #[serde(skip_serializing_if = "is_default")]
    pub could_share: Option<String>,
    /// It is a map whose iterations may differ in their work, and whose threads take equal shares of them.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_uneven: bool,
    /// It is an innermost loop with independent iterations, which go through memory element by element.
    #[serde(skip_serializing_if = "is_default")]
    pub could_vectorise: bool,
    /// Some of the arrays that it takes long steps through, where the loop over `better` would take short ones.
    #[serde(skip_serializing_if = "is_default")]
    pub strided: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub better: Option<String>,
    /// The loop over `better` may become the innermost.
    #[serde(skip_serializing_if = "is_default")]
    pub may_swap: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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

/// In which ways a count may be off. With neither, it is exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accuracy {
    /// It includes work that the data may skip.
    pub too_high: bool,
    /// It leaves out work that could not be counted.
    pub too_low: bool,
}

impl std::ops::BitOrAssign for Accuracy {
    fn bitor_assign(&mut self, other: Self) {
        self.too_high |= other.too_high;
        self.too_low |= other.too_low;
    }
}

/// Where a site stands among the loops. A loop of constant length up to 16 is not counted, and a map counts each axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Nesting {
    /// The number of loops around it.
    pub around: u32,
    /// The depth of the deepest nest in it. Threads and kernels add one, and a library's routine counts as two.
    pub within: u32,
    /// Whether it lies in a loop, of any length, that holds no other.
    pub in_innermost_loop: bool,
    /// Whether it runs the user's C++ or a callback.
    pub has_own_code: bool,
    /// Whether it is the site of the whole call.
    pub is_call: bool,
}
