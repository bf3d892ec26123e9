//! Follows a memlet through the entries and exits of scopes, to the nodes that it really joins.

use super::{Flow, Id, Memlet, NodeId, State, Subset, root_name};
use crate::Name;

/// One end of a memlet's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Where the data comes from.
    Source,
    /// Where it goes.
    Destination,
}

impl State {
    /// The next edge of the memlet's path towards `end`, through an entry (source) or an exit (destination).
    pub fn step<'g>(&'g self, edge: Flow<'g>, end: End) -> Option<Flow<'g>> {
        self.layout.continuation(edge.id, end).map(|next| self.graph.edge(next))
    }

    /// The edges from `edge` outwards to one end of its path.
    pub fn path<'g>(&'g self, edge: Flow<'g>, end: End) -> impl Iterator<Item = Flow<'g>> {
        std::iter::successors(Some(edge), move |edge| self.step(*edge, end))
    }

    /// The node and connector at one end of the path of an innermost edge.
    pub fn endpoint<'g>(&'g self, edge: Flow<'g>, end: End) -> (NodeId, Option<&'g Name>) {
        let last = self.path(edge, end).last().unwrap_or(edge);
        match end {
            End::Source => (last.src, last.weight.src_connector.as_ref()),
            End::Destination => (last.dst, last.weight.dst_connector.as_ref()),
        }
    }

    /// The data name and the subset that an innermost memlet gives for one end. No subset means all of it.
    pub fn side<'g>(&'g self, edge: Flow<'g>, end: End) -> Option<(&'g Name, Option<&'g Subset>)> {
        let memlet: &Memlet = edge.weight.memlet.as_ref()?;
        let access = |end| self.graph[self.endpoint(edge, end).0].as_access().map(|access| &access.data);
        let named = |end| access(end).is_some_and(|data| *data == memlet.data || data == root_name(&memlet.data));
        let data_end = match (named(End::Source), named(End::Destination)) {
            (true, true) if memlet.data_is_source == Some(false) => End::Destination,
            (true, _) => End::Source,
            (false, true) => End::Destination,
            (false, false) if access(End::Source).is_none() && access(End::Destination).is_none() => end,
            (false, false) => return access(end).map(|_| (&memlet.data, memlet.subset.as_ref())),
        };
        if end == data_end {
            Some((&memlet.data, memlet.subset.as_ref()))
        } else {
            Some((access(end)?, memlet.other_subset.as_ref()))
        }
    }

    /// The edge that binds the access node of a view, and the end at which the viewed container lies.
    pub fn view_edge(&self, view: NodeId) -> Option<(Flow<'_>, End)> {
        let find = || self.find_view_edge(view).map(|(edge, end)| (edge.id, end));
        let found = self.layout.view_edges.get(view.index()).map_or_else(find, |known| *known.get_or_init(find));
        found.map(|(edge, end)| (self.graph.edge(edge), end))
    }

    fn find_view_edge(&self, view: NodeId) -> Option<(Flow<'_>, End)> {
        let incoming = self.graph.incoming(view).into_iter().map(|edge| (edge, End::Source));
        let outgoing = self.graph.outgoing(view).into_iter().map(|edge| (edge, End::Destination));
        let edges: Vec<_> = incoming.chain(outgoing).filter(|(edge, _)| edge.memlet.is_some()).collect();
        let inputs = edges.iter().filter(|(_, end)| *end == End::Source).count();
        let own_name = &self.graph[view].as_access()?.data;
        let score = |(edge, end): &(Flow<'_>, End)| {
            let (own, far) = match end {
                End::Source => (&edge.dst_connector, &edge.src_connector),
                End::Destination => (&edge.src_connector, &edge.dst_connector),
            };
            let leads_to_data = self.graph[self.endpoint(*edge, *end).0].as_access().is_some();
            let alone = if *end == End::Source { inputs == 1 } else { edges.len() - inputs == 1 };
            let names_other = edge.memlet.as_ref().is_some_and(|memlet| memlet.data != *own_name);
            let named = own.as_deref() == Some("views");
            (leads_to_data && (named || (alone && far.as_deref() != Some("views")))).then_some((
                named,
                names_other,
                *end == End::Source,
            ))
        };
        edges
            .iter()
            .filter_map(|edge| Some((score(edge)?, *edge)))
            .max_by_key(|(score, _)| *score)
            .map(|(_, edge)| edge)
    }
}
