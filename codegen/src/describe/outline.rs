//! The graph reduced to labelled boxes and arrows, for a report to draw.

use crate::site::Element;
use flowprobe_ir::{Block, BlockKind, Id, Name, NodeId, NodeKind, Region, Sdfg, State};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// One box. It comes after the box that it lies in.
#[derive(Serialize)]
pub(super) struct Shape {
    kind: &'static str,
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    next: Vec<usize>,
}

/// Draws `sdfg`. `sites` gives the id of the site that measures an element.
pub(super) fn outline(sdfg: &Sdfg, sites: &FxHashMap<Element, usize>) -> Vec<Shape> {
    let mut outline = Outline { shapes: Vec::new(), sites };
    outline.whole_region("sdfg", sdfg.name(), &sdfg.body, None);
    outline.shapes
}

struct Outline<'a> {
    shapes: Vec<Shape>,
    sites: &'a FxHashMap<Element, usize>,
}

impl Outline<'_> {
    fn add(&mut self, kind: &'static str, label: &Name, element: Element, parent: Option<usize>) -> usize {
        let site = self.sites.get(&element).copied();
        self.shapes.push(Shape { kind, label: label.to_string(), parent, site, next: Vec::new() });
        self.shapes.len() - 1
    }

    fn link(&mut self, from: usize, to: usize) {
        let is_sibling = self.shapes[from].parent == self.shapes[to].parent;
        if is_sibling && !self.shapes[from].next.contains(&to) {
            self.shapes[from].next.push(to);
        }
    }

    /// A graph or a branch, which is no block of any other region.
    fn whole_region(&mut self, kind: &'static str, label: &Name, region: &Region, parent: Option<usize>) {
        let shape = self.add(kind, label, Element { region: region.id, ..Element::default() }, parent);
        self.region(region, shape);
    }

    fn region(&mut self, region: &Region, parent: usize) {
        let element = |block: u32| Element { region: region.id, block: Some(block), ..Element::default() };
        let shapes: Vec<_> = region.graph.nodes().map(|(id, block)| self.block(block, element(id.0), parent)).collect();
        region.graph.edges().for_each(|edge| self.link(shapes[edge.src.index()], shapes[edge.dst.index()]));
    }

    fn block(&mut self, block: &Block, element: Element, parent: usize) -> usize {
        let kind = match block.kind {
            BlockKind::State(_) => "state",
            BlockKind::Break | BlockKind::Continue | BlockKind::Return => "jump",
            _ => "region",
        };
        let shape = self.add(kind, &block.meta.label, element, Some(parent));
        match &block.kind {
            BlockKind::State(state) => self.state(state, element, shape),
            BlockKind::Conditional(branches) => {
                branches
                    .iter()
                    .for_each(|branch| self.whole_region("region", &branch.meta.label, &branch.body, Some(shape)));
            }
            _ => block.regions().into_iter().for_each(|region| self.region(region, shape)),
        }
        shape
    }

    fn state(&mut self, state: &State, element: Element, parent: usize) {
        let mut shapes = vec![parent; state.graph.len()];
        self.scope(state, None, element, parent, &mut shapes);
        for edge in state.graph.edges() {
            // A scope is one box, so the edges that leave its exit leave that box.
            let from = if let NodeKind::Exit(entry) = state.graph[edge.src].kind { entry } else { edge.src };
            if !matches!(state.graph[edge.dst].kind, NodeKind::Exit(_)) {
                self.link(shapes[from.index()], shapes[edge.dst.index()]);
            }
        }
    }

    fn scope(&mut self, state: &State, scope: Option<NodeId>, element: Element, parent: usize, shapes: &mut [usize]) {
        for &id in state.layout.children(scope) {
            let node = &state.graph[id];
            let (kind, label) = match &node.kind {
                NodeKind::Access(access) => ("access", &access.data),
                NodeKind::Tasklet(_) => ("tasklet", &node.meta.label),
                _ if node.is_entry() => ("map", &node.meta.label),
                _ => ("node", &node.meta.label),
            };
            let shape = self.add(kind, label, Element { node: Some(id.0), ..element }, Some(parent));
            shapes[id.index()] = shape;
            match &node.kind {
                NodeKind::Nested(nested) => {
                    self.whole_region("sdfg", nested.sdfg.name(), &nested.sdfg.body, Some(shape))
                }
                _ => self.scope(state, Some(id), element, shape, shapes),
            }
        }
    }
}
