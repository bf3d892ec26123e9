//! The elements of the graph as it was read, which is where marks live.

use flowprobe_ir::patch::{Mark, Step};
use flowprobe_ir::{
    BlockKind, Checked, Diagnostic, Dialect, End, Meta, NodeId, NodeKind, Region, Result, Schedule, Sdfg, State,
};

use super::Selection;
use crate::provider::Provider;
use crate::site::Element;
use crate::site::SiteKind;

/// An element that can have marks.
pub(super) struct Holder<'a> {
    pub kind: SiteKind,
    pub element: Element,
    pub meta: &'a Meta,
    /// The dataflow, if it is a state.
    pub state: Option<&'a State>,
    pub around: Around<'a>,
    /// The way here from the graph, region, conditional or state that holds it.
    step: Step,
    /// What its site's name has before the label. None if only a mark makes it a site, or nothing does.
    prefix: Option<&'static str>,
    describe: &'a dyn Fn() -> String,
}

/// What lies around an element.
#[derive(Clone, Copy, Default)]
pub(super) struct Around<'a> {
    pub in_map: bool,
    pub in_kernel: bool,
    parent: Option<&'a Holder<'a>>,
}

impl Holder<'_> {
    /// Adds this element's place to `diagnostic`.
    pub fn locate(&self, diagnostic: Diagnostic) -> Diagnostic {
        let outwards = std::iter::successors(Some(self), |holder| holder.around.parent);
        outwards.fold(diagnostic, |diagnostic, holder| diagnostic.within((holder.describe)()))
    }

    /// The way here from the root, through the file's structure, in which a map holds nothing.
    fn path(&self) -> Vec<Step> {
        let around = std::iter::successors(self.around.parent, |holder| holder.around.parent);
        let outwards = std::iter::once(self).chain(around.filter(|holder| holder.kind != SiteKind::Map));
        let steps: Vec<Step> = outwards.map(|holder| holder.step).collect();
        steps.into_iter().rev().skip(1).collect()
    }

    fn inside(&self) -> Around<'_> {
        Around { parent: Some(self), ..self.around }
    }
}

type Visit<'v> = &'v mut dyn FnMut(&Holder<'_>);

/// Calls `visit` on every element that can have marks, parents first.
pub(super) fn for_each_holder(sdfg: &Sdfg, around: Around<'_>, visit: Visit<'_>) {
    let element = Element { region: sdfg.body.id, ..Element::default() };
    let holder = Holder {
        kind: SiteKind::Sdfg,
        element,
        meta: &sdfg.meta,
        state: None,
        around,
        step: Step::Graph,
        prefix: Some("sdfg_"),
        describe: &|| sdfg.describe(),
    };
    visit(&holder);
    blocks(&sdfg.body, holder.inside(), visit);
}

fn block_prefix(kind: &BlockKind) -> Option<&'static str> {
    match kind {
        BlockKind::State(_) => Some("state_"),
        BlockKind::Region(_) => Some("region_"),
        BlockKind::Loop(_) => Some("loop_"),
        BlockKind::Conditional(_) => Some("conditional_"),
        BlockKind::Break | BlockKind::Continue | BlockKind::Return => None,
    }
}

fn blocks(region: &Region, around: Around<'_>, visit: Visit<'_>) {
    for (id, block) in region.graph.nodes() {
        let element = Element { region: region.id, block: Some(id.0), ..Element::default() };
        let state = if let BlockKind::State(state) = &block.kind { Some(&**state) } else { None };
        let kind = if state.is_some() { SiteKind::State } else { SiteKind::Region };
        let holder = Holder {
            kind,
            element,
            meta: &block.meta,
            state,
            around,
            step: Step::Child(id.0),
            prefix: block_prefix(&block.kind),
            describe: &|| block.describe(),
        };
        visit(&holder);
        match &block.kind {
            BlockKind::State(state) => nodes(state, None, element, holder.inside(), visit),
            BlockKind::Conditional(branches) => {
                for (index, branch) in branches.iter().enumerate() {
                    let element = Element { region: branch.body.id, ..Element::default() };
                    let describe = &|| format!("branch {:?}", branch.meta.label);
                    let branch_holder = Holder {
                        element,
                        meta: &branch.meta,
                        around: holder.inside(),
                        step: Step::Branch(index),
                        prefix: None,
                        describe,
                        ..holder
                    };
                    visit(&branch_holder);
                    blocks(&branch.body, branch_holder.inside(), visit);
                }
            }
            _ => block.regions().into_iter().for_each(|inner| blocks(inner, holder.inside(), visit)),
        }
    }
}

fn nodes(state: &State, scope: Option<NodeId>, of_state: Element, around: Around<'_>, visit: Visit<'_>) {
    for &id in state.layout.children(scope) {
        let node = &state.graph[id];
        let kind = match node.kind {
            NodeKind::Access(_) => SiteKind::Access,
            NodeKind::Tasklet(_) => SiteKind::Tasklet,
            NodeKind::Map(_) | NodeKind::Consume(_) => SiteKind::Map,
            NodeKind::Nested(_) | NodeKind::Library(_) => SiteKind::Node,
            NodeKind::Exit(_) => continue,
        };
        let element = Element { node: Some(id.0), ..of_state };
        let holder = Holder {
            kind,
            element,
            meta: &node.meta,
            state: None,
            around,
            step: Step::Child(id.0),
            prefix: Some(if kind == SiteKind::Map { "scope_" } else { "" }),
            describe: &|| node.describe(),
        };
        visit(&holder);
        if let NodeKind::Nested(nested) = &node.kind {
            for_each_holder(&nested.sdfg, holder.inside(), visit);
        } else if node.is_entry() {
            let is_kernel = matches!(&node.kind, NodeKind::Map(map) if map.schedule == Schedule::GpuDevice);
            let inside = Around { in_map: true, in_kernel: around.in_kernel || is_kernel, ..holder.inside() };
            nodes(state, Some(id), of_state, inside, visit);
        }
    }
}

/// The name and label of each site of `kind` that `holder` may have as a part.
fn parts(holder: &Holder<'_>, kind: SiteKind) -> Vec<(String, String)> {
    let named = |prefixes: [&'static str; 2]| prefixes.map(|prefix| (prefix, holder.meta.label.to_string())).to_vec();
    let parts = match (kind, holder.state) {
        (SiteKind::Copy, Some(state)) => copy_labels(state).map(|label| ("copy", label)).collect(),
        (SiteKind::Alloc, _) => named(["alloc", "dealloc"]),
        (SiteKind::Init, _) if holder.around.parent.is_none() => named(["init", "exit"]),
        _ => Vec::new(),
    };
    parts.into_iter().map(|(prefix, label)| (format!("{prefix}_{label}"), label)).collect()
}

fn copy_labels(state: &State) -> impl Iterator<Item = String> {
    state.graph.edges().filter(|edge| edge.weight.memlet.is_some()).filter_map(|edge| {
        let [from, to] = [End::Source, End::Destination].map(|end| &state.graph[state.endpoint(edge, end).0]);
        from.as_access().and(to.as_access()).map(|_| format!("{}_to_{}", from.meta.label, to.meta.label))
    })
}

/// The mark that selects `holder`'s copies, allocations, init or exit, if `selection` takes any of those.
fn mark_for_parts(selection: &Selection, provider: &dyn Provider, holder: &Holder<'_>) -> Option<String> {
    let is_taken = |kind: &SiteKind| {
        kind.owner() == Some(holder.kind) && selection.takes_kind(provider, *kind, holder.around.in_map)
    };
    let kinds: Vec<SiteKind> = SiteKind::ALL.into_iter().filter(is_taken).collect();
    if !kinds.iter().flat_map(|kind| parts(holder, *kind)).any(|(name, label)| selection.takes_name(&name, &label)) {
        return None;
    }
    let kinds: Vec<&str> = kinds.into_iter().map(SiteKind::word).collect();
    let kinds = if selection.kinds.is_empty() { String::new() } else { format!(":{}", kinds.join(",")) };
    Some(format!("{}{kinds}={}", provider.name(), selection.glob.as_deref().unwrap_or("*")))
}

/// The marks that, once in the graph, have the effect of `selections`.
///
/// ```
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// # use flowprobe_codegen::{Answer, Library, Place, Provider, Support};
/// # struct Clock;
/// # impl Provider for Clock {
/// #     fn name(&self) -> &str { "clock" }
/// #     fn summary(&self) -> &str { "" }
/// #     fn probe(&self, _: &Place<'_>) -> Answer { Ok(None) }
/// #     fn support(&self, _: &Library<'_>) -> Support { Support::default() }
/// # }
/// let providers: [Box<dyn Provider>; 1] = [Box::new(Clock)];
/// let marks = flowprobe_codegen::marks_for(&graph, &["clock:map".into()], &providers)?;
/// assert_eq!(marks.iter().map(|mark| mark.text.as_str()).collect::<Vec<_>>(), ["clock"]);
/// assert!(flowprobe_codegen::marks_for(&graph, &["clock=absent".into()], &providers)?.is_empty());
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
pub fn marks_for(graph: &Checked, selections: &[String], providers: &[Box<dyn Provider>]) -> Result<Vec<Mark>> {
    let selections: Vec<Selection> =
        selections.iter().map(|text| Selection::parse(text, providers)).collect::<Result<_>>()?;
    let mut marks = Vec::new();
    for_each_holder(graph.sdfg(), Around::default(), &mut |holder| {
        for selection in selections.iter().filter(|_| !holder.around.in_kernel) {
            let (provider, kind, label) = (&*providers[selection.provider], holder.kind, &holder.meta.label);
            let is_taken = selection.takes_kind(provider, kind, holder.around.in_map)
                && holder.prefix.is_some_and(|prefix| selection.takes_name(&format!("{prefix}{label}"), label));
            if is_taken {
                let dace_names = provider.dace_names();
                let dace_name = dace_names.iter().find(|name| **name == selection.spelling).or(dace_names.first());
                let text: String = dace_name.copied().unwrap_or(provider.name()).into();
                // DaCe has no field on a region, and had no markers before version 2.
                let is_too_new = graph.dialect() == Dialect::V1 && text == "GPU_TX_MARKERS";
                let is_dace_value = dace_name.is_some() && kind != SiteKind::Region && !is_too_new;
                marks.push(Mark { path: holder.path(), text, is_dace_value });
            }
            let for_parts =
                mark_for_parts(selection, provider, holder).filter(|_| !(is_taken && provider.covers_parts()));
            marks.extend(for_parts.map(|text| Mark { path: holder.path(), text, is_dace_value: false }));
        }
    });
    Ok(marks)
}
