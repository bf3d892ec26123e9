//! The table of sites: which element of the graph each stretch of code stands for, and what is known about it.
//!
//! What a site offers to probes lies here and not in the code, so no analysis can see whether it is measured.

use std::ops::{Index, IndexMut};

use flowprobe_ir::{Meta, Name, Type};

use super::{Columns, Expr, Fold, VarId, Window, Work};
use crate::site::{Context, Element, Member, Nesting, SiteKind, Traits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(u32);

impl SiteId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Site {
    pub kind: SiteKind,
    /// What DaCe's name for the range has before the label.
    pub prefix: &'static str,
    /// The element's label, its marks and its source position.
    pub meta: Meta,
    /// The name of the innermost graph around it.
    pub graph: Name,
    pub element: Element,
    pub context: Context,
    /// In the graph as it was read.
    pub in_map: bool,
    pub detail: Detail,
    /// The containers that a map or a node writes.
    pub writes: Vec<Name>,
    /// The GPU stream on which its work is queued.
    pub stream: Option<Expr>,
    /// Set if something is measured and it can be counted.
    pub work: Option<Box<Work>>,
    /// Set if something is measured.
    pub nesting: Nesting,
    /// Set if something is measured.
    pub traits: Traits,
    pub remarks: Vec<Remark>,
}

/// What only some kinds of site have.
#[derive(Clone, Debug, Default)]
pub enum Detail {
    #[default]
    None,
    /// The part of a parallel map that each thread runs. It lies inside the map's own site.
    PerThread,
    /// The whole call, with the integer symbols that it is given.
    Call(Vec<(Name, Expr)>),
    /// With whether the host may leave it before its GPU work has finished.
    State {
        nosync: bool,
        symbols: Option<Box<SymbolMark>>,
    },
    /// A copy's two sides, the containers that are allocated, or that of an access node with its mark's condition.
    Data {
        data: Vec<(Name, Window)>,
        condition: Option<Expr>,
    },
    Library(Box<Library>),
    /// Its code is going to run in blocks of columns.
    Columns(Box<Columns>),
    /// One MPI call, with the message's size and the communicator of a blocking collective that moves data.
    Mpi {
        routine: Name,
        bytes: Option<Expr>,
        collective: Option<Expr>,
        /// The other end of a message or the root of a collective, if that is a rank of the whole job.
        peer: Option<Expr>,
    },
}

impl Detail {
    pub fn for_each_variable(&self, visit: &mut dyn FnMut(VarId)) {
        for expr in self.clone().expressions_mut() {
            expr.walk(&mut |part| part.as_var().into_iter().for_each(&mut *visit));
        }
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Detail::None | Detail::PerThread | Detail::State { symbols: None, .. } | Detail::Columns(_) => Vec::new(),
            Detail::Call(sizes) => sizes.iter_mut().map(|(_, value)| value).collect(),
            Detail::State { symbols: Some(mark), .. } => {
                mark.symbols.iter_mut().map(|(_, _, value)| value).chain(&mut mark.condition).collect()
            }
            Detail::Data { data, condition } => {
                data.iter_mut().flat_map(|(_, own)| own.expressions_mut()).chain(condition).collect()
            }
            Detail::Library(library) => {
                let Library { operands, times, fold, .. } = &mut **library;
                let of_fold = fold.iter_mut().flat_map(Fold::expressions_mut);
                operands.iter_mut().flat_map(Window::expressions_mut).chain(times).chain(of_fold).collect()
            }
            Detail::Mpi { bytes, collective, peer, .. } => [bytes, collective, peer].into_iter().flatten().collect(),
        }
    }
}

/// DaCe's `symbol_instrument`, and the symbols that are defined at its state.
#[derive(Clone, Debug)]
pub struct SymbolMark {
    pub mark: Name,
    pub condition: Option<Expr>,
    pub symbols: Vec<(Name, Type, Expr)>,
}

/// The work of a library routine, into which no analysis can see.
#[derive(Clone, Debug)]
pub struct Library {
    /// What it reads and writes. Each element counts once.
    pub operands: Vec<Window>,
    /// Its floating-point operations are this number times the product of `times`.
    pub flops: f64,
    pub times: Vec<Expr>,
    /// What it computes, if loops could do that nearly as well.
    pub fold: Option<Fold>,
}

/// What a pass did at a site, or why it did nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub pass: &'static str,
    pub text: &'static str,
    /// The array or axis that it is about, if any.
    pub subject: Name,
}

impl Site {
    /// A site on the host, outside any map.
    pub fn new(kind: SiteKind, prefix: &'static str, meta: Meta, graph: Name, element: Element) -> Site {
        let (context, detail, writes, remarks) = (Context::Host, Detail::None, Vec::new(), Vec::new());
        Site {
            kind,
            prefix,
            meta,
            graph,
            element,
            context,
            in_map: false,
            detail,
            writes,
            stream: None,
            work: None,
            nesting: Nesting::default(),
            traits: Traits::default(),
            remarks,
        }
    }

    /// DaCe's name for the range.
    pub fn name(&self) -> String {
        match &self.detail {
            Detail::Mpi { routine, .. } => routine.to_string(),
            _ => [self.prefix, &self.meta.label].concat(),
        }
    }

    /// Whether it offers values that no statement in it uses, which so have to exist there.
    pub fn shows_data(&self) -> bool {
        self.kind == SiteKind::Access || matches!(self.detail, Detail::State { symbols: Some(_), .. })
    }

    /// Calls `visit` on the variables in those.
    pub fn for_each_shown(&self, visit: &mut dyn FnMut(VarId)) {
        let shown: Vec<&Expr> = match &self.detail {
            Detail::State { symbols: Some(mark), .. } => {
                mark.symbols.iter().map(|own| &own.2).chain(&mark.condition).collect()
            }
            Detail::Data { data, condition } if self.shows_data() => {
                data.iter().flat_map(|(_, own)| own.expressions()).chain(condition).collect()
            }
            _ => return,
        };
        shown.into_iter().for_each(|expr| expr.walk(&mut |part| part.as_var().into_iter().for_each(&mut *visit)));
    }

    /// Withdraws what it offers to probes in terms of variables that are not there any more.
    pub fn forget(&mut self, is_gone: &dyn Fn(VarId) -> bool) {
        self.work.take_if(|work| work.mentions(is_gone));
        if let Detail::Data { data, .. } = &mut self.detail {
            data.retain(|(_, window)| !window.expressions().any(|part| part.mentions(is_gone)));
        }
    }

    /// How a message names it.
    pub fn describe(&self) -> String {
        match self.kind {
            SiteKind::Copy | SiteKind::Alloc | SiteKind::Init => format!("`{}`", self.name()),
            SiteKind::Access => format!("access node `{}`", self.meta.label),
            kind => format!("{} `{}`", kind.word(), self.meta.label),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sites(Vec<Site>);

impl Sites {
    pub fn add(&mut self, site: Site) -> SiteId {
        self.0.push(site);
        SiteId(self.0.len() as u32 - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Site> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Site> {
        self.0.iter_mut()
    }

    /// Makes `site` stand for `member` too, whose code it now holds, with the marks of both.
    pub fn absorb(&mut self, site: SiteId, member: SiteId) {
        let own = &self[member];
        // A part has the marks of its state or graph, which are not for what takes it in.
        let marks = if own.kind.owner().is_none() { own.meta.marks.clone() } else { Vec::new() };
        self.list_members(site, &[member]);
        for mark in marks {
            let own = &mut self[site].meta.marks;
            own.extend((!own.contains(&mark)).then_some(mark));
        }
    }

    /// The same for members that still have their own sites, and so keep their marks.
    pub fn list_members(&mut self, site: SiteId, members: &[SiteId]) {
        let mut all = indexmap::IndexSet::<Member>::from_iter(std::mem::take(&mut self[site].traits.members));
        for own in members.iter().map(|member| &self[*member]) {
            let (name, label) = (own.name(), own.meta.label.to_string());
            all.extend(own.traits.members.iter().cloned());
            all.insert(Member { name, label, kind: own.kind, element: own.element });
        }
        self[site].traits.members = all.into_iter().collect();
    }

    /// A new site for a map that is made of what `like` stands for.
    pub fn add_map(&mut self, like: SiteId) -> SiteId {
        let Site { meta, graph, element, .. } = &self[like];
        let meta = Meta { marks: Vec::new(), ..meta.clone() };
        self.add(Site::new(SiteKind::Map, "scope_", meta, graph.clone(), *element))
    }

    /// Leaves a remark, unless the site has it already.
    pub fn remark(&mut self, site: SiteId, pass: &'static str, text: &'static str, subject: &str) {
        let (remarks, remark) = (&mut self[site].remarks, Remark { pass, text, subject: subject.into() });
        if remarks.last() != Some(&remark) {
            remarks.push(remark);
        }
    }
}

impl Index<SiteId> for Sites {
    type Output = Site;

    fn index(&self, id: SiteId) -> &Site {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<SiteId> for Sites {
    fn index_mut(&mut self, id: SiteId) -> &mut Site {
        &mut self.0[id.0 as usize]
    }
}
