//! One run of one graph: where its containers are, and how long they live.

use std::collections::VecDeque;
use std::ops::Range;

use flowprobe::ir::{Lifetime, Storage};

use super::memory::Memory;
use super::symbols::{Symbols, Typed};
use crate::dataflow::expr::Expr;
use crate::dataflow::number::Undefined;
use crate::dataflow::program::{Block, Container, Element, Graph, Id, Role, Selection, Transient, Window};
use crate::dataflow::uses::for_each_block;

/// A container's elements.
#[derive(Clone)]
pub struct Placed {
    /// The allocation that they are in.
    pub memory: Range<usize>,
    pub first: i64,
    /// The valid indices and the stride of each axis.
    pub axes: Vec<(Range<i64>, i64)>,
}

#[derive(Clone, Default)]
pub struct Queue {
    pub items: VecDeque<i128>,
    /// Whether a parallel scope has pushed to it, so that the items may be in any order.
    pub shuffled: bool,
    /// The item that a consume scope is working on.
    pub at_hand: Option<i128>,
}

pub struct Frame<'g> {
    pub graph: &'g Graph,
    pub symbols: Symbols,
    pub placed: Vec<Option<Placed>>,
    pub queues: Vec<Queue>,
    /// How many states use each container.
    states: Vec<u32>,
}

impl Placed {
    fn address(&self, index: &[i64]) -> Result<usize, Undefined> {
        let mut address = self.first;
        for (position, (valid, stride)) in index.iter().zip(&self.axes) {
            if *position < valid.start || *position >= valid.end {
                return Err("an index is out of bounds");
            }
            address += position * stride;
        }
        let inside = self.memory.start as i64 <= address && address < self.memory.end as i64;
        if inside { Ok(address as usize) } else { Err("an address is out of bounds") }
    }
}

impl<'g> Frame<'g> {
    pub fn new(graph: &'g Graph, symbols: Symbols) -> Frame<'g> {
        let count = graph.containers.len();
        let mut states = vec![0; count];
        for_each_block(&graph.body, &mut |block| {
            if let Block::State(operations) = block {
                graph.used_by(operations).into_iter().for_each(|id| states[id] += 1);
            }
        });
        Frame { graph, symbols, placed: vec![None; count], queues: vec![Queue::default(); count], states }
    }

    pub fn placed(&self, id: Id) -> Result<&Placed, Undefined> {
        self.placed[id].as_ref().ok_or("a container has no memory")
    }

    /// Lays a container's own shape and strides over `memory`.
    pub fn place(&mut self, id: Id, memory: Range<usize>, first: i64) -> Result<(), Undefined> {
        let layout = &self.graph.containers[id].layout;
        let axis = |(size, stride)| Ok((0..self.symbols.index(size)?, self.symbols.index(stride)?));
        let axes = layout.shape.iter().zip(&layout.strides).map(axis).collect::<Result<_, _>>()?;
        self.placed[id] = Some(Placed { memory, first, axes });
        Ok(())
    }

    fn size(&self, id: Id) -> Result<usize, Undefined> {
        self.symbols.index(&self.graph.containers[id].layout.total)?.try_into().map_err(|_| "a size is negative")
    }

    fn has_its_size(&self, id: Id) -> Result<bool, Undefined> {
        Ok(self.placed[id].as_ref().map(|placed| placed.memory.len()) == Some(self.size(id)?))
    }

    pub fn allocate(&mut self, id: Id, memory: &mut Memory) -> Result<(), Undefined> {
        let Container { layout, role, .. } = &self.graph.containers[id];
        let (bottom, start) = (memory.top(), self.symbols.index(&layout.start)?);
        let zeroed = matches!(role, Role::Transient(Transient { zeroed: true, .. }));
        let thread_local = matches!(role, Role::Transient(Transient { storage: Storage::ThreadLocal, .. }));
        memory.allocate(self.size(id)?, zeroed, thread_local)?;
        self.place(id, bottom..memory.top(), bottom as i64 + start)
    }

    /// Points a view or a reference at the first element of `target`.
    pub fn point(&mut self, id: Id, target: &Window) -> Result<(), Undefined> {
        let outer = self.placed(target.container)?;
        let mut first = outer.first;
        for (selection, (valid, stride)) in target.axes.iter().zip(&outer.axes) {
            let (start, ends) = match selection {
                Selection::At(index) => (index, [Some(self.symbols.index(index)?), None]),
                Selection::Over(range) => {
                    let mut values = self.symbols.values(range)?;
                    (&range.start, [values.next(), values.next_back()])
                }
            };
            if !ends.iter().flatten().all(|position| valid.contains(position)) {
                return Err("a window is out of bounds");
            }
            first += self.symbols.index(start)? * stride;
        }
        self.place(id, outer.memory.clone(), first)
    }

    /// Gives memory to what a state uses. A transient keeps its content as long as it keeps its size.
    pub fn enter_state(&mut self, used: &[Id], memory: &mut Memory) -> Result<(), Undefined> {
        for &id in used {
            match &self.graph.containers[id].role {
                Role::Transient(Transient { private: false, .. }) if !self.has_its_size(id)? => {
                    self.release(id);
                    self.allocate(id, memory)?;
                }
                // A view that a map has as a local may not have a place yet.
                Role::View(of) if self.point(id, of).is_err() => self.placed[id] = None,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn leave_state(&mut self, used: &[Id]) -> Result<(), Undefined> {
        for &id in used {
            match &self.graph.containers[id].role {
                Role::Transient(Transient { lifetime: Lifetime::Scope | Lifetime::State, .. })
                    if self.states[id] == 1 =>
                {
                    self.release(id);
                }
                Role::Stream if self.states[id] == 1 && !self.queues[id].items.is_empty() => {
                    return Err("items outlive their stream");
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives an iteration of a map one of its locals.
    pub fn enter_iteration(&mut self, id: Id, memory: &mut Memory) -> Result<(), Undefined> {
        match &self.graph.containers[id].role {
            _ if self.states[id] == 0 => Ok(()),
            Role::Transient(Transient { private: true, .. }) => self.allocate(id, memory),
            Role::Transient(Transient { lifetime: Lifetime::Scope, .. }) if self.states[id] == 1 => {
                Err("a transient that only one map has is private to its iterations")
            }
            Role::View(of) => self.point(id, of),
            _ => Ok(()),
        }
    }

    /// Takes a container's memory from it, and from whatever points there.
    pub fn release(&mut self, id: Id) {
        let Some(gone) = self.placed[id].take() else { return };
        for (placed, container) in self.placed.iter_mut().zip(&self.graph.containers) {
            if matches!(container.role, Role::Reference) {
                placed.take_if(|placed| placed.memory == gone.memory);
            }
        }
    }

    pub fn address(&self, element: &Element, inputs: &[Typed]) -> Result<usize, Undefined> {
        let position = |index: &Expr| match element.in_code {
            true => self.symbols.code(index, inputs).map(|(value, _)| value as i64),
            false => self.symbols.index(index),
        };
        let placed = self.placed(element.container)?;
        match &element.index[..] {
            [] => placed.address(&[]),
            [only] => placed.address(&[position(only)?]),
            [row, column] => placed.address(&[position(row)?, position(column)?]),
            _ => Err("a container has more than two axes"),
        }
    }

    /// The number of elements in a window.
    pub fn count(&self, window: &Window) -> Result<usize, Undefined> {
        window.axes.iter().try_fold(1, |count, selection| match selection {
            Selection::At(_) => Ok(count),
            Selection::Over(range) => Ok(count * self.symbols.values(range)?.size_hint().0),
        })
    }

    /// The addresses of a window's elements, in row-major order.
    pub fn addresses(&self, window: &Window) -> Result<Vec<usize>, Undefined> {
        let mut indices = vec![Vec::new()];
        for selection in &window.axes {
            let positions: Vec<i64> = match selection {
                Selection::At(index) => vec![self.symbols.index(index)?],
                Selection::Over(range) => self.symbols.values(range)?.collect(),
            };
            let longer =
                |index: &Vec<i64>| positions.iter().map(|last| [index, &[*last][..]].concat()).collect::<Vec<_>>();
            indices = indices.iter().flat_map(longer).collect();
        }
        let placed = self.placed(window.container)?;
        indices.iter().map(|index| placed.address(index)).collect()
    }
}
