//! Streams: filled by a map or a copy, and emptied by a map, a copy or a consume scope.

use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::{Context, Generator};
use crate::dataflow::expr::Expr;
use crate::dataflow::program::{Block, Element, Id, Layout, Map, Operation, Role, Transient};

fn queue(stream: Id) -> Element {
    Element::new(stream, vec![0.into()])
}

impl Generator {
    pub(super) fn stream(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let (ty, size, in_order) = (self.usual_type(), self.size(), self.chance(65));
        let stream = self.add(ty, Layout::dense(vec![1.into()]), Role::Stream);
        let push = self.push(context, stream, &size, in_order)?;
        let pop = match self.rng.u32(..if in_order { 7 } else { 1 }) {
            0 => {
                let inside = Context { in_map: true, lane: None, ..context.deeper() };
                Operation::Consume { stream, body: vec![self.tasklet_reading(&inside, vec![queue(stream)])?] }
            }
            1..3 => {
                let target = if context.in_nested {
                    self.visible(context, |each| each.ty == ty)?
                } else {
                    self.argument(ty, vec![size.clone()])
                };
                Operation::Copy {
                    from: queue(stream).window(),
                    to: self.window(context, target, &[size])?,
                    resolution: None,
                }
            }
            3..5 => {
                let (mut map, inside) = self.sequential_map(context, &size);
                map.body.push(self.tasklet_reading(&inside, vec![queue(stream)])?);
                Operation::Map(map)
            }
            _ => return Some([vec![Block::State(vec![push])], self.pop_into_scalar(context, stream, &size)?].concat()),
        };
        Some(self.in_states(vec![push, pop]))
    }

    fn sequential_map(&mut self, context: &Context, size: &Expr) -> (Map, Context) {
        let (map, inside) = self.map_over(context, std::slice::from_ref(size));
        (
            Map { schedule: Schedule::Sequential, ..Map::new(map.axes, Vec::new()) },
            Context { lane: context.lane, ..inside },
        )
    }

    fn push(&mut self, context: &Context, stream: Id, size: &Expr, in_order: bool) -> Option<Operation> {
        let ty = self.containers[stream].ty;
        if self.chance(25)
            && let Some(source) = self.visible(context, |each| each.ty == ty)
            && let Some(from) = self.window(context, source, std::slice::from_ref(size))
        {
            return Some(Operation::Copy { from, to: queue(stream).window(), resolution: None });
        }
        let (mut map, inside) = if in_order { self.sequential_map(context, size) } else { self.empty_map(context) };
        let mut tasklet = self.tasklet_writing(&inside, queue(stream))?;
        if let Operation::Tasklet { inputs, outputs } = &mut tasklet {
            outputs[0].condition = self.chance(25).then(|| self.comparison(&inside, inputs));
        }
        map.body.push(tasklet);
        Some(Operation::Map(map))
    }

    /// A map pops into a scalar whose access node is inside it, and the next state reads the last item.
    fn pop_into_scalar(&mut self, context: &Context, stream: Id, size: &Expr) -> Option<Vec<Block>> {
        let role = Transient { lifetime: Lifetime::Scope, storage: Storage::Default, zeroed: false, private: false };
        let item = self.add(self.containers[stream].ty, Layout::dense(Vec::new()), Role::Transient(role));
        let (mut map, _) = self.sequential_map(context, size);
        map.locals.push(item);
        map.body.push(Operation::Copy { from: queue(stream).window(), to: self.whole(item), resolution: None });
        let read = self.tasklet_reading(context, vec![Element::new(item, Vec::new())])?;
        Some([Operation::Map(map), read].map(|operation| Block::State(vec![operation])).into())
    }
}
