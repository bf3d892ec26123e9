//! The host's own regions. Each path of names is a library in the files, and all are one tree in a report.

use std::collections::HashMap;

use crate::description::{Description, Site};
use crate::report::Report;

/// What stands for the graph's name.
pub(crate) const GRAPH: &str = "(host)";
/// The provider of their times.
pub(crate) const PROVIDER: &str = "regions";
/// The kind of a region. That of a graph's calls in one is `call`.
const KIND: &str = "host";
/// The runtime nests them no deeper.
const DEEPEST: usize = 64;

/// The sites of the joint description, by their parent, kind and name.
#[derive(Default)]
pub(crate) struct Paths(HashMap<(Option<usize>, String, String), usize>);

impl Paths {
    /// The site in `joint` that stands for the only one of `own`.
    pub fn join(&mut self, joint: &mut Description, own: Description) -> Option<usize> {
        let around = own.within.into_iter().take(DEEPEST).map(|name| (KIND.to_owned(), name));
        let path = around.chain(own.sites.into_iter().take(1).map(|site| (site.kind, site.name)));
        path.fold(None, |parent, (kind, name)| {
            let new = |(parent, kind, name): &(_, String, String)| {
                joint.sites.push(Site { kind: kind.clone(), name: name.clone(), parent: *parent, ..Site::default() });
                joint.sites.len() - 1
            };
            Some(*self.0.entry((parent, kind, name)).or_insert_with_key(new))
        })
    }
}

impl Report {
    /// The time in the host's regions that lies in no measured graph, and all the time in them, for the mean rank.
    pub(crate) fn outside_graphs(&self) -> Option<(f64, f64)> {
        let timed = || self.regions.iter().filter(|region| region.provider == PROVIDER);
        let outside: f64 = timed().filter(|region| self.site(region).kind == KIND).map(|region| region.self_ns).sum();
        let whole: f64 = timed().filter(|region| region.parent.is_none()).map(|region| region.total_ns).sum();
        (whole > 0.0).then(|| (outside / self.ranks(), whole / self.ranks()))
    }
}
