//! Writes the description that a measuring library carries into its reports: its sites, an outline of the graph, and its
//! own code. With it, a report can be read without the graph. `docs/report-description.md` specifies it.

mod outline;

use std::fmt::Write;

use flowprobe_ir::{Name, Sdfg};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::api::File;
use crate::api::Role;
use crate::names::string_literal;

use crate::site::Accuracy;
use crate::site::Context;
use crate::site::Element;
use crate::site::{LineSites, SiteKind, Traits};
use crate::tree::Site;
use crate::tree::{Ex, Program, Stmt};

/// The description is written in string literals of about this many bytes.
const LITERAL_BYTES: usize = 4000;

/// Where a site's code is: the index of the file, and the first and last line, counted from 1.
pub(crate) type Lines = [usize; 3];

#[derive(Serialize)]
struct Description<'a> {
    version: u32,
    graph: &'a str,
    sites: Vec<Entry<'a>>,
    outline: Vec<outline::Shape>,
    code: Vec<Unit<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line_sites: Option<&'a [LineSites]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    traits: Vec<(usize, &'a Traits)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<(u32, &'a str)>,
}

#[derive(Serialize)]
struct Unit<'a> {
    name: &'a str,
    text: &'a str,
}

#[derive(Default, Serialize)]
struct Entry<'a> {
    kind: &'static str,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ids: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writes: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    providers: Vec<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    per_thread: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_team: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    launch: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    mpi: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hidden_work: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Lines>,
}

/// The C++ definition of the description of `program`, which was made from `sdfg` and printed as `files`. It is
/// given `line_sites` if samples are taken.
pub(crate) fn definition(
    program: &Program,
    sdfg: &Sdfg,
    files: &[File],
    lines: &dyn Fn(u32) -> Option<Lines>,
    line_sites: Option<&[LineSites]>,
    traits: &[Traits],
    kernels: &[(u32, Name)],
) -> String {
    let mut table =
        Table { entries: Vec::new(), of_element: FxHashMap::default(), lines, is_sampled: line_sites.is_some() };
    for body in program.bodies() {
        table.collect(body, None);
    }
    let code = files
        .iter()
        .map(|file| Unit { name: &file.name, text: if file.role == Role::Interface { "" } else { &file.text } });
    let description = Description {
        version: 1,
        graph: sdfg.name(),
        sites: table.entries,
        outline: outline::outline(sdfg, &table.of_element),
        code: code.collect(),
        line_sites,
        traits: traits.iter().enumerate().filter(|(_, own)| **own != Traits::default()).collect(),
        kernels: kernels.iter().map(|(site, name)| (*site, name.as_str())).collect(),
    };
    let json = serde_json::to_string(&description).expect("the description has only strings and numbers");
    let library = &program.signature.name;
    format!(
        "\n// What `flowprobe report` needs to know about this library.\n\
         inline namespace fp_probes_{library} {{\nextern const char fp_description[] ={};\n}}\n",
        literals(&json)
    )
}

/// The sites in the order of their ids.
struct Table<'a> {
    entries: Vec<Entry<'a>>,
    /// The outermost site of each graph, block and node.
    of_element: FxHashMap<Element, usize>,
    lines: &'a dyn Fn(u32) -> Option<Lines>,
    /// Whether any site may turn up in a report, and not only those with probes.
    is_sampled: bool,
}

impl<'a> Table<'a> {
    fn collect(&mut self, body: &'a [Stmt], parent: Option<usize>) {
        for stmt in body {
            if let Stmt::Site(site, body) = stmt {
                self.add(site, body, parent);
                continue;
            }
            // Conditions and assignments between states read arrays too, and are no sites.
            if let Some(around) = parent.map(|parent| &mut self.entries[parent]) {
                stmt.for_each_expression(&mut |ex| {
                    ex.walk(&mut |part| {
                        around.hidden_work |= is_control_flow(around.kind) && matches!(part, Ex::Index(_))
                    })
                });
            }
            stmt.for_each_list(&mut |inner| self.collect(inner, parent));
        }
    }

    fn add(&mut self, site: &'a Site, body: &'a [Stmt], parent: Option<usize>) {
        let id = self.entries.len();
        debug_assert_eq!(site.id, Some(id as u32));
        self.entries.push(entry(site, parent, self));
        if site.kind.owner().is_none() {
            self.of_element.entry(site.element).or_insert(id);
        }
        self.collect(body, Some(id));
        let launch = self.entries[id].launch || site.context == Context::Device;
        if let Some(around) = parent.map(|parent| &mut self.entries[parent]) {
            // The node of a nested graph does nothing but that graph, and only a whole call waits for the GPU.
            around.hidden_work &= site.kind != SiteKind::Sdfg;
            around.launch |= launch && around.parent.is_some();
        }
    }
}

fn is_control_flow(kind: &str) -> bool {
    kind == SiteKind::Sdfg.word() || kind == SiteKind::Region.word()
}

fn entry<'a>(site: &'a Site, parent: Option<usize>, table: &Table<'_>) -> Entry<'a> {
    let does_work = matches!(site.kind, SiteKind::Map | SiteKind::Node | SiteKind::Copy | SiteKind::Tasklet);
    let has_label = site.kind.owner().is_none() && site.mpi.is_none();
    let entry = Entry {
        kind: site.kind.word(),
        name: if has_label { &site.label } else { &site.name },
        parent,
        source: site.source.as_ref().map(|source| format!("{}:{}", source.file, source.line)),
        per_thread: site.per_thread,
        mpi: site.mpi.is_some(),
        hidden_work: does_work && site.mpi.is_none(),
        launch: does_work && site.stream.is_some(),
        ..Entry::default()
    };
    // A map that is measured only thread by thread is still reported as the map.
    let may_have_figures = (table.is_sampled || site.kind == SiteKind::Map) && site.context != Context::Device;
    if site.probed_by.is_empty() && !may_have_figures {
        return entry;
    }
    let element = site.element;
    Entry {
        ids: [Some(element.region), element.block, element.node].into_iter().map_while(|id| id).collect(),

        writes: site.writes.iter().map(Name::as_str).collect(),
        providers: site.probed_by.iter().map(Name::as_str).collect(),
        in_team: site.context == Context::Parallel,
        work: site.work.as_ref().map(|work| word(work.accuracy)),
        lines: site.id.and_then(table.lines),
        ..entry
    }
}

fn word(accuracy: Accuracy) -> &'static str {
    match (accuracy.too_high, accuracy.too_low) {
        (false, false) => "exact",
        (true, false) => "at_most",
        (false, true) => "at_least",
        (true, true) => "rough",
    }
}

/// `text` as adjacent string literals, one to a line.
fn literals(mut text: &str) -> String {
    let mut result = String::new();
    while !text.is_empty() {
        let (first, rest) = text.split_at(text.ceil_char_boundary(LITERAL_BYTES));
        _ = write!(result, "\n    {}", string_literal(first));
        text = rest;
    }
    result
}
