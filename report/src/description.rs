//! What the compiler says about a library: its sites, an outline of its graph, and its code.
//!
//! ```
//! let report = flowprobe_report::Report::load(&["tests/released"])?;
//! let description = &report.modules[0].description;
//! let map = description.sites.iter().position(|site| site.kind == "map").unwrap();
//! assert_eq!(description.sites[map].writes, ["mean"]);
//!
//! let around = description.ancestors(map).map(|site| description.sites[site].kind.as_str());
//! assert_eq!(Vec::from_iter(around), ["state", "region", "sdfg"]);
//! # Ok::<(), flowprobe_report::Error>(())
//! ```

use serde::{Deserialize, Serialize};

use crate::region::Accuracy;
use crate::traits::Traits;

/// The version of the description that this crate reads.
const VERSION: u32 = 1;

/// Sites nest no deeper than this, which keeps paths and indentation small whatever a file holds.
const MAX_DEPTH: usize = 1000;

/// The description of one generated library.
#[derive(Debug, Default, Deserialize)]
pub struct Description {
    version: u32,
    /// The graph's name.
    pub graph: String,
    /// The sites, indexed by site id.
    pub sites: Vec<Site>,
    /// The elements of the graph, for drawing. An element comes after its parent.
    #[serde(default)]
    pub outline: Vec<Element>,
    /// The generated sources.
    #[serde(default)]
    pub code: Vec<Unit>,
    /// For each unit of a sampled library: the lines at which the code passes to another site, or to none.
    #[serde(default)]
    line_sites: Vec<Vec<(u32, Option<usize>)>>,
    /// By site, in their order.
    #[serde(default)]
    traits: Vec<(usize, Traits)>,
    /// The function of each kernel, with the site that launches it.
    #[serde(default)]
    pub(crate) kernels: Vec<(usize, String)>,
    #[serde(default)]
    pub(crate) kernel_usage: Vec<crate::kernels::Usage>,
    /// For one of the host's regions, the names of those around it.
    #[serde(default)]
    pub(crate) within: Vec<String>,
    /// For each site, the one whose source position stands for it.
    #[serde(skip)]
    placed_at: Vec<Option<usize>>,
}

/// A place in the program that can be measured.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Site {
    /// `sdfg`, `region`, `state`, `map`, `node`, `copy` and so on.
    pub kind: String,
    /// The label in the graph.
    pub name: String,
    /// The site around this one. It has a smaller id.
    pub parent: Option<usize>,
    /// The ids in the graph's file: the control-flow graph, then the block in it, then the node in that.
    pub ids: Vec<u32>,
    /// `FILE:LINE` in the program that the graph was made from.
    pub source: Option<String>,
    /// The arrays that the site writes.
    pub writes: Vec<String>,
    /// Each thread of a team runs its own part of one execution.
    pub per_thread: bool,
    /// It lies inside a parallel map, where threads run it side by side.
    pub in_team: bool,
    /// The site only hands work to a device, so the host's clock does not see that work.
    pub launch: bool,
    /// It is one MPI call.
    pub mpi: bool,
    /// How well the work counts of this site are known. Absent if they are not.
    pub work: Option<Accuracy>,
    /// It may do work that lies in none of the listed sites inside it.
    pub hidden_work: bool,
    /// The providers that have a probe here.
    pub providers: Vec<String>,
    /// The site's code: the unit's index, and the first and last line, counted from 1.
    pub lines: Option<[usize; 3]>,
}

/// A block or node of the graph.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Element {
    /// `sdfg`, `region`, `state`, `map`, `node`, `tasklet`, `access` or `jump`.
    pub kind: String,
    /// What to write on it.
    pub label: String,
    /// The element that it lies in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    /// The site that measures it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<usize>,
    /// The elements with the same parent that its edges lead to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<usize>,
}

/// One generated source file.
#[derive(Debug, Deserialize, Serialize)]
pub struct Unit {
    /// The file's name.
    pub name: String,
    /// Its text.
    pub text: String,
}

impl Site {
    pub(crate) fn position(&self) -> Option<(&str, u32)> {
        let (file, line) = self.source.as_deref()?.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    }
}

/// A site without a position has that of the first thing in it, unless it is a whole graph, or else its parent's.
fn placed_at(sites: &[Site]) -> Vec<Option<usize>> {
    let mut places = Vec::from_iter(sites.iter().enumerate().map(|(id, site)| site.position().map(|_| id)));
    let mut first_inside = vec![None; sites.len()];
    for (id, site) in sites.iter().enumerate().rev() {
        places[id] = places[id].or(first_inside[id].filter(|_| site.kind != "sdfg"));
        if let Some(parent) = site.parent {
            first_inside[parent] = places[id].or(first_inside[parent]);
        }
    }
    for (id, site) in sites.iter().enumerate() {
        places[id] = places[id].or_else(|| places[site.parent?]);
    }
    places
}

impl Description {
    /// Parses a description and checks its references, so that others can follow them freely.
    pub(crate) fn parse(text: &[u8]) -> Result<Self, String> {
        let mut description: Self = serde_json::from_slice(text).map_err(|error| error.to_string())?;
        if description.version != VERSION {
            return Err(format!("it has version {}, and this flowprobe reads version {VERSION}", description.version));
        }
        check_tree("site", description.sites.iter().map(|site| site.parent))?;
        check_tree("element", description.outline.iter().map(|element| element.parent))?;
        for (id, element) in description.outline.iter().enumerate() {
            let is_sibling = |&next: &usize| description.outline.get(next).is_some_and(|e| e.parent == element.parent);
            if !element.next.iter().all(is_sibling) {
                return Err(format!("an edge of element {id} leads out of its parent"));
            }
        }
        description.traits.sort_by_key(|(site, _)| *site);
        description.placed_at = placed_at(&description.sites);
        Ok(description)
    }

    /// The file and the line that a site's time is shown at.
    pub(crate) fn position(&self, site: usize) -> Option<(&str, u32)> {
        self.sites.get((*self.placed_at.get(site)?)?)?.position()
    }

    pub(crate) fn traits(&self, site: usize) -> Option<&Traits> {
        self.traits.binary_search_by_key(&site, |(site, _)| *site).ok().map(|at| &self.traits[at].1)
    }

    /// The sites that have traits.
    pub(crate) fn all_traits(&self) -> impl Iterator<Item = (usize, &Traits)> {
        self.traits.iter().filter(|(site, _)| *site < self.sites.len()).map(|(site, traits)| (*site, traits))
    }

    /// The site that holds the traits of the innermost loop around the code of `site`.
    pub(crate) fn loop_around(&self, site: usize) -> Option<usize> {
        self.outwards(site).find(|outer| self.traits(*outer).is_some_and(|traits| !traits.loops.is_empty()))
    }

    /// The sites around `site`, from the inside out.
    pub fn ancestors(&self, site: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.sites[site].parent, |&site| self.sites[site].parent)
    }

    /// `site`, and then those around it.
    pub(crate) fn outwards(&self, site: usize) -> impl Iterator<Item = usize> {
        std::iter::once(site).chain(self.ancestors(site))
    }

    /// The site of a whole call.
    pub(crate) fn call(&self) -> Option<usize> {
        self.sites.iter().position(|site| site.kind == "sdfg" && site.parent.is_none())
    }

    /// The innermost site that a line of a generated file belongs to.
    pub(crate) fn site_at(&self, file: &str, line: u32) -> Option<usize> {
        let changes = self.line_sites.get(self.code.iter().position(|unit| unit.name == file)?)?;
        let (_, site) = changes[..changes.partition_point(|(first, _)| *first <= line)].last()?;
        site.filter(|&site| site < self.sites.len())
    }

    /// The site of the whole map, if `site` is one thread's part of it.
    pub(crate) fn whole_of(&self, site: usize) -> Option<usize> {
        let part = &self.sites[site];
        part.parent
            .filter(|&whole| part.per_thread && self.sites[whole].kind == "map" && self.sites[whole].ids == part.ids)
    }
}

fn check_tree(what: &str, parents: impl Iterator<Item = Option<usize>>) -> Result<(), String> {
    let mut depths: Vec<usize> = Vec::new();
    for (id, parent) in parents.enumerate() {
        let depth = match parent {
            None => 0,
            Some(parent) => depths.get(parent).ok_or_else(|| format!("{what} {id} comes before its parent"))? + 1,
        };
        if depth > MAX_DEPTH {
            return Err(format!("{what} {id} is nested more than {MAX_DEPTH} deep"));
        }
        depths.push(depth);
    }
    Ok(())
}
