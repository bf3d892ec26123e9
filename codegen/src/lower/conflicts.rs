//! Finds out which iterations of a parallel map may update the same element.
//!
//! A memlet has its resolution whether or not writes collide. All the writes to one piece of memory are judged
//! together, through views too, since two that are each safe alone may still collide with each other.

use flowprobe_ir::{
    BinaryOp, End, Expr, Flow, Map, Name, Names, NodeId, NodeKind, Poly, Range, Result, Sdfg, Subset, root_name,
};
use indexmap::IndexMap;

use super::data::Root;
use super::{At, Lowerer};

/// For each piece of memory that a map updates, which parameters keep iterations that differ in them apart.
pub type Separation = IndexMap<Root, Vec<bool>>;

struct Write<'g> {
    /// The access node, where it is a view, and the name: two writes are only comparable if these are equal.
    through: (Option<NodeId>, &'g Name),
    /// The innermost subset, and the summary of it at the map's exit.
    subsets: Vec<&'g Subset>,
    resolved: bool,
}

fn resolves_conflicts(sdfg: &Sdfg) -> bool {
    let mut found = false;
    sdfg.for_each_sdfg(&mut |sdfg| {
        sdfg.body.for_each_state(&mut |state| found |= state.graph.edges().any(|edge| is_resolved(edge)));
    });
    found
}

fn is_resolved(edge: Flow<'_>) -> bool {
    edge.memlet.as_ref().is_some_and(|memlet| memlet.wcr.is_some())
}

/// The nodes of a scope, at any depth.
pub fn descendants(at: At<'_>, entry: NodeId, out: &mut Vec<NodeId>) {
    for &child in at.state.layout.children(Some(entry)) {
        out.push(child);
        descendants(at, child, out);
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn separation(&mut self, at: At<'g>, entry: NodeId, map: &Map) -> Result<Separation> {
        let (graph, mut nodes) = (&at.state.graph, vec![entry]);
        descendants(at, entry, &mut nodes);
        let edges =
            nodes.iter().flat_map(|node| graph.outgoing(*node)).filter(|edge| at.state.layout.is_innermost(edge.id));
        let resolved = |edge: Flow<'g>| {
            is_resolved(edge)
                || matches!(&graph[edge.src].kind, NodeKind::Nested(nested) if resolves_conflicts(&nested.sdfg))
        };
        let edges: Vec<_> = edges.map(|edge| (edge, resolved(edge))).collect();
        if edges.iter().all(|(_, resolved)| !resolved) {
            return Ok(Separation::new());
        }
        let mut writes: IndexMap<Root, Vec<Write<'g>>> = IndexMap::new();
        for (edge, resolved) in edges {
            if let Some((root, write)) = self.write(at, (edge, End::Destination), entry, &nodes)? {
                writes.entry(root).or_default().push(Write { resolved, ..write });
            }
        }
        let varying = varying_names(at, &nodes[1..]);
        let anywhere = writes.contains_key(&Root::Unknown);
        writes.retain(|_, group| group.iter().any(|write| write.resolved));
        let separates = |group: &[Write<'g>], axis: usize| {
            let varies = |name: &Name| {
                map.params.contains(name) || varying.contains(name) || self.frame.sdfg.data.contains_key(name)
            };
            !anywhere
                && group.iter().all(|write| write.through == group[0].through)
                && is_separated(group, &map.params[axis], &map.ranges[axis], &varies)
        };
        let by_axis = |group: &Vec<Write<'g>>| (0..map.params.len()).map(|axis| separates(group, axis)).collect();
        Ok(writes.iter().map(|(root, group)| (*root, by_axis(group))).collect())
    }

    /// The memory at one end of an edge, unless it is private to an iteration.
    fn write(
        &mut self,
        at: At<'g>,
        (edge, end): (Flow<'g>, End),
        entry: NodeId,
        inside: &[NodeId],
    ) -> Result<Option<(Root, Write<'g>)>> {
        let (node, connector) = at.state.endpoint(edge, end);
        let (Some(_), Some((name, subset))) = (at.state.graph[node].as_access(), at.state.side(edge, end)) else {
            return Ok(None);
        };
        let binding = at.state.view_edge(node).filter(|_| self.is_view(at, node));
        if binding.is_some_and(|(own, _)| own.id == edge.id) || connector.is_some_and(|name| name == "set") {
            return Ok(None);
        }
        let root = match binding {
            Some(binding) if inside.contains(&node) => return self.write(at, binding, entry, inside),
            Some(_) => self.view(at, node)?.map(|view| view.root),
            None if self
                .frame
                .sdfg
                .data
                .get(root_name(name))
                .is_some_and(|data| data.binding != flowprobe_ir::Binding::Own) =>
            {
                Some(Root::Unknown)
            }
            None => self.frame.containers.get(root_name(name)).map(|container| container.root),
        };
        let exit = at.state.layout.exit_of(entry);
        let summary = at
            .state
            .path(edge, end)
            .find(|outer| Some(outer.dst) == exit)
            .and_then(|outer| outer.weight.memlet.as_ref());
        let summary = summary.filter(|memlet| memlet.data == *name).and_then(|memlet| memlet.subset.as_ref());
        let write = Write {
            through: (binding.map(|_| node), name),
            subsets: subset.into_iter().chain(summary).collect(),
            resolved: false,
        };
        Ok(root.map(|root| (root, write)))
    }
}

/// The parameters and dynamic inputs of the inner scopes.
fn varying_names(at: At<'_>, nodes: &[NodeId]) -> Names {
    let mut names = Names::default();
    for &node in nodes.iter().filter(|node| at.state.graph[**node].is_entry()) {
        match &at.state.graph[node].kind {
            NodeKind::Map(map) => names.extend(map.params.iter().cloned()),
            NodeKind::Consume(consume) => names.extend([consume.worker.clone()]),
            _ => {}
        }
        names.extend(at.state.graph.incoming(node).iter().filter_map(|edge| edge.dst_connector.clone()));
    }
    names
}

/// Whether, in some dimension, every write stays within the same slot that moves on with `param`.
fn is_separated(group: &[Write<'_>], param: &Name, axis: &Range, varies: &dyn Fn(&Name) -> bool) -> bool {
    let rank = group[0].subsets.first().map_or(0, |subset| subset.len());
    (0..rank).any(|dimension| {
        let slot = |write: &Write<'_>| {
            write.subsets.iter().find_map(|subset| slot(subset.get(dimension)?, param, axis, varies))
        };
        slot(&group[0]).is_some_and(|first| group[1..].iter().all(|write| slot(write).as_ref() == Some(&first)))
    })
}

/// The start of `range`, if the ranges of different values of `param` cannot overlap.
fn slot(range: &Range, param: &Name, axis: &Range, varies: &dyn Fn(&Name) -> bool) -> Option<Poly> {
    let start = Poly::of(&range.start);
    let (slope, rest) = start.linear_in(param)?;
    if range.tile != Expr::Int(1) || slope.mentions(varies) || rest.mentions(varies) {
        return None;
    }
    if range.start == range.end {
        return slope.constant().is_some_and(|slope| slope != 0).then_some(start);
    }
    let next = start.plus(&slope.times(&Poly::of(&axis.step))?)?;
    let ends_before = |end: &Expr| next.minus(&Poly::of(end)).and_then(|gap| gap.constant()).is_some_and(|gap| gap > 0);
    (range.step.as_int().is_some_and(|step| step > 0) && upper_bounds(&range.end).iter().any(ends_before))
        .then_some(start)
}

/// Expressions that `expr` does not exceed: itself, or each argument of a `Min` in it.
fn upper_bounds(expr: &Expr) -> Vec<Expr> {
    match expr {
        Expr::Call(call) if matches!(call.function.as_str(), "Min" | "min") => call.arguments.clone(),
        Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), operands) => {
            let left =
                upper_bounds(&operands[0]).into_iter().map(|bound| Expr::binary(*op, bound, operands[1].clone()));
            let right = if let (BinaryOp::Add, Expr::Call(_)) = (op, &operands[1]) {
                upper_bounds(&operands[1])
            } else {
                Vec::new()
            };
            left.chain(right.into_iter().map(|bound| Expr::binary(*op, operands[0].clone(), bound))).collect()
        }
        _ => vec![expr.clone()],
    }
}
