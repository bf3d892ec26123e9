//! Which containers a part of a program names.

use super::program::{Block, Graph, Id, Operation, Role, Test};

#[derive(Clone, Copy, Default)]
pub struct Use {
    pub read: bool,
    pub written: bool,
}

impl Use {
    pub fn any(self) -> bool {
        self.read || self.written
    }
}

/// Visits `blocks`, and the blocks in their loops and branches.
pub fn for_each_block<'b>(blocks: &'b [Block], visit: &mut impl FnMut(&'b Block)) {
    for block in blocks {
        visit(block);
        match block {
            Block::Loop { body, .. } => for_each_block(body, visit),
            Block::Branch { then, otherwise, .. } => {
                [then, otherwise].iter().for_each(|arm| for_each_block(arm, visit))
            }
            Block::State(_) | Block::Assign(..) => {}
        }
    }
}

impl Graph {
    /// How the whole body uses each container.
    pub fn uses(&self) -> Vec<Use> {
        let mut uses = vec![Use::default(); self.containers.len()];
        for_each_block(&self.body, &mut |block| match block {
            Block::State(operations) => self.note_all(operations, &mut uses),
            Block::Branch { test: Test::IsOdd(element), .. } => self.note(element.container, false, &mut uses),
            _ => {}
        });
        uses
    }

    /// The containers that `operations` use, with those that their views look at.
    pub fn used_by(&self, operations: &[Operation]) -> Vec<Id> {
        let mut uses = vec![Use::default(); self.containers.len()];
        self.note_all(operations, &mut uses);
        (0..uses.len()).filter(|id| uses[*id].any()).collect()
    }

    fn note(&self, id: Id, written: bool, uses: &mut [Use]) {
        *(if written { &mut uses[id].written } else { &mut uses[id].read }) = true;
        if let Role::View(of) = &self.containers[id].role {
            self.note(of.container, written, uses);
        }
    }

    fn note_all(&self, operations: &[Operation], uses: &mut [Use]) {
        for operation in operations {
            match operation {
                Operation::Tasklet { inputs, outputs } => {
                    inputs.iter().for_each(|input| self.note(input.container, false, uses));
                    outputs.iter().for_each(|output| self.note(output.target.container, true, uses));
                }
                Operation::Map(map) => {
                    map.dynamic.iter().for_each(|input| self.note(input.container, false, uses));
                    self.note_all(&map.body, uses);
                }
                Operation::Copy { from, to, .. } => {
                    self.note(from.container, false, uses);
                    self.note(to.container, true, uses);
                }
                Operation::Nested { graph, .. } => {
                    for (container, inner) in graph.containers.iter().zip(graph.uses()) {
                        let Role::Connector { outer, .. } = container.role else { continue };
                        let ways = [(inner.read, false), (inner.written, true)];
                        ways.iter().filter(|(used, _)| *used).for_each(|(_, written)| self.note(outer, *written, uses));
                    }
                }
                Operation::SetReference { reference, target } => {
                    self.note(target.container, false, uses);
                    self.note(*reference, true, uses);
                }
                Operation::Consume { stream, body } => {
                    self.note(*stream, false, uses);
                    self.note_all(body, uses);
                }
            }
        }
    }
}
