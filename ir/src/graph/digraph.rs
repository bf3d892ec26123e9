//! A directed multigraph whose nodes have an id type of their own and whose edges keep their file order.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use petgraph::Direction;
use petgraph::graph::{DiGraph, EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;

/// A position in one of a graph's lists, which is also the id in DaCe's file.
pub trait Id: Copy + Eq {
    /// The id of the element at `index`.
    fn new(index: usize) -> Self;
    /// The position, for indexing a side table.
    fn index(self) -> usize;
}

macro_rules! id {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id!(/** A dataflow node of one state. */ NodeId);
id!(/** A state or another block of one region. */ BlockId);
id!(/** An edge of one state or region. */ EdgeId);

/// An edge with its ends. It dereferences to what the edge carries.
#[derive(Debug)]
pub struct Link<'g, I, E> {
    /// Its position among the graph's edges.
    pub id: EdgeId,
    /// The node that it leaves.
    pub src: I,
    /// The node that it enters.
    pub dst: I,
    /// What it carries. Unlike dereferencing, this borrows from the graph and not from the link.
    pub weight: &'g E,
}

impl<I: Copy, E> Clone for Link<'_, I, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I: Copy, E> Copy for Link<'_, I, E> {}

impl<I, E> std::ops::Deref for Link<'_, I, E> {
    type Target = E;

    fn deref(&self) -> &E {
        self.weight
    }
}

/// Nodes `N` known by ids `I`, joined by edges `E`.
///
/// Nothing is ever removed, so ids stay valid. Methods that take an id panic if it is from a larger graph.
///
/// ```
/// use flowprobe_ir::{Digraph, NodeId};
///
/// let mut graph: Digraph<NodeId, &str, u32> = Digraph::default();
/// let [a, b] = ["a", "b"].map(|node| graph.add_node(node));
/// graph.add_edge(a, b, 7);
/// let edge = graph.incoming(b)[0];
/// assert_eq!((graph[edge.src], *edge.weight), ("a", 7));
/// ```
#[derive(Clone, Debug)]
pub struct Digraph<I, N, E>(DiGraph<N, E>, PhantomData<I>);

impl<I, N, E> Default for Digraph<I, N, E> {
    fn default() -> Self {
        Self(DiGraph::default(), PhantomData)
    }
}

impl<I: Id, N, E> Digraph<I, N, E> {
    /// An empty graph with room for this many nodes and edges.
    pub fn with_capacity(nodes: usize, edges: usize) -> Self {
        Self(DiGraph::with_capacity(nodes, edges), PhantomData)
    }

    /// Adds a node, whose id is the number of nodes before it.
    pub fn add_node(&mut self, node: N) -> I {
        I::new(self.0.add_node(node).index())
    }

    /// Adds an edge, unless an end is not a node of this graph.
    pub fn add_edge(&mut self, src: I, dst: I, edge: E) -> Option<EdgeId> {
        let added = self.0.try_add_edge(NodeIndex::new(src.index()), NodeIndex::new(dst.index()), edge);
        added.ok().map(|edge| EdgeId::new(edge.index()))
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.0.node_count()
    }

    /// Whether it has no nodes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All node ids, rising. The iterator does not borrow the graph.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, N, E> {
        (0..self.len()).map(I::new)
    }

    /// The nodes with their ids, in file order.
    pub fn nodes(&self) -> impl Iterator<Item = (I, &N)> {
        self.ids().zip(self.0.node_weights())
    }

    /// Like [`nodes`](Self::nodes), for changing them.
    pub fn nodes_mut(&mut self) -> impl Iterator<Item = (I, &mut N)> {
        self.ids().zip(self.0.node_weights_mut())
    }

    /// The edge `id`, with its ends.
    pub fn edge(&self, id: EdgeId) -> Link<'_, I, E> {
        let raw = &self.0.raw_edges()[id.index()];
        Link { id, src: I::new(raw.source().index()), dst: I::new(raw.target().index()), weight: &raw.weight }
    }

    /// What the edge `id` carries, for changing it. Its ends are fixed.
    pub fn edge_mut(&mut self, id: EdgeId) -> &mut E {
        &mut self.0[EdgeIndex::new(id.index())]
    }

    /// All edges, in file order.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = Link<'_, I, E>> {
        (0..self.0.edge_count()).map(|index| self.edge(EdgeId::new(index)))
    }

    /// The edges into `node`, in file order.
    pub fn incoming(&self, node: I) -> Vec<Link<'_, I, E>> {
        self.adjacent(node, Direction::Incoming)
    }

    /// The edges out of `node`, in file order.
    pub fn outgoing(&self, node: I) -> Vec<Link<'_, I, E>> {
        self.adjacent(node, Direction::Outgoing)
    }

    /// The number of edges into each node.
    pub fn in_degrees(&self) -> Vec<usize> {
        let mut degrees = vec![0; self.len()];
        self.edges().for_each(|edge| degrees[edge.dst.index()] += 1);
        degrees
    }

    fn adjacent(&self, node: I, direction: Direction) -> Vec<Link<'_, I, E>> {
        let newest_first = self.0.edges_directed(NodeIndex::new(node.index()), direction);
        let mut links: Vec<_> = newest_first.map(|edge| self.edge(EdgeId::new(edge.id().index()))).collect();
        links.reverse();
        links
    }
}

impl<I: Id, N, E> Index<I> for Digraph<I, N, E> {
    type Output = N;

    fn index(&self, id: I) -> &N {
        &self.0[NodeIndex::new(id.index())]
    }
}

impl<I: Id, N, E> IndexMut<I> for Digraph<I, N, E> {
    fn index_mut(&mut self, id: I) -> &mut N {
        &mut self.0[NodeIndex::new(id.index())]
    }
}
