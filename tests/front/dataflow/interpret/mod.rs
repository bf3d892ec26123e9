//! Runs a program one element at a time, and stops where it has no single meaning.

mod frame;
mod memory;
mod symbols;

use std::collections::BTreeSet;

use flowprobe::ir::{Lifetime, Schedule};
use frame::Frame;
use memory::Memory;
use symbols::{Symbols, Typed};

use super::calls::{Argument, Call, Sizes, content};
use super::expr::{Expr, Symbol};
use super::number::{Number, Resolution, Undefined};
use super::program::{
    Block, DYNAMIC, Element, GIVEN, Graph, Id, Map, Operation, Output, Program, Role, Selection, Test, Transient,
    Window,
};

type Done = Result<(), Undefined>;

/// How many blocks, iterations and copied elements a call may take.
const MAX_STEPS: usize = 60_000;

/// The arguments before and after all the calls of `program`.
pub fn run(program: &Program, sizes: Sizes) -> Result<Call, Undefined> {
    let (graph, mut machine) = (&program.graph, Machine::default());
    let unsigned = matches!(program.size_type, Number::Unsigned(_));
    let given = || {
        let mut symbols = Symbols::new(if unsigned { Number::Unsigned(32) } else { Number::Signed(32) });
        GIVEN.into_iter().zip(sizes).for_each(|(name, size)| _ = symbols.set(name, Some(size)));
        symbols
    };
    let mut frame = Frame::new(graph, given());
    let mut arguments = machine.pass_arguments(&mut frame, program.seed)?;
    for _ in 0..program.calls {
        machine.blocks(&mut frame, &graph.body)?;
        frame.symbols = given();
        frame.queues.fill(Default::default());
        for (placed, container) in frame.placed.iter_mut().zip(&graph.containers) {
            match container.role {
                Role::Argument | Role::SameAs(_) => {}
                Role::Transient(Transient { lifetime: Lifetime::Persistent | Lifetime::External, .. }) => {}
                _ => *placed = None,
            }
        }
    }
    for argument in &mut arguments {
        let addresses = frame.placed(argument.id)?.memory.clone();
        argument.after = addresses.map(|address| machine.memory.read(address)).collect::<Result<_, _>>()?;
    }
    Ok(Call { sizes, arguments, widest_map: machine.widest_map })
}

#[derive(Default)]
struct Machine {
    memory: Memory,
    steps: usize,
    widest_map: usize,
}

impl Machine {
    fn pass_arguments(&mut self, frame: &mut Frame<'_>, seed: u64) -> Result<Vec<Argument>, Undefined> {
        let (graph, mut arguments) = (frame.graph, Vec::new());
        let uses = graph.uses();
        let is_twin = |other: Id, id: Id| matches!(graph.containers[other].role, Role::SameAs(first) if first == id);
        for (id, container) in graph.containers.iter().enumerate() {
            let needed = (0..uses.len()).any(|other| uses[other].any() && (other == id || is_twin(other, id)));
            match container.role {
                Role::Argument if needed => {
                    frame.allocate(id, &mut self.memory)?;
                    let addresses = frame.placed(id)?.memory.clone();
                    let before = content(seed, id, container.ty, addresses.len());
                    addresses.zip(&before).try_for_each(|(address, value)| self.memory.write(address, *value))?;
                    arguments.push(Argument { id, ty: container.ty, before, after: Vec::new() });
                }
                Role::SameAs(first) => frame.placed[id] = frame.placed[first].clone(),
                _ => {}
            }
        }
        Ok(arguments)
    }

    fn spend(&mut self, steps: usize) -> Done {
        self.steps += steps;
        if self.steps > MAX_STEPS { Err("it takes too long") } else { Ok(()) }
    }

    fn blocks(&mut self, frame: &mut Frame<'_>, blocks: &[Block]) -> Done {
        blocks.iter().try_for_each(|block| self.block(frame, block))
    }

    fn block(&mut self, frame: &mut Frame<'_>, block: &Block) -> Done {
        self.spend(1)?;
        match block {
            Block::State(operations) => {
                let used = frame.graph.used_by(operations);
                frame.enter_state(&used, &mut self.memory)?;
                self.operations(frame, operations)?;
                frame.leave_state(&used)?;
            }
            Block::Loop { variable, range, body, .. } => {
                let mut value = frame.symbols.index(&range.start)?;
                while (frame.symbols.index(&range.stop)? - value) * if range.runs_down() { -1 } else { 1 } > 0 {
                    self.spend(1)?;
                    frame.symbols.set(*variable, Some(value));
                    self.blocks(frame, body)?;
                    value = frame.symbols.index(&Expr::from(*variable).plus(&range.step))?;
                }
                frame.symbols.set(*variable, None);
            }
            Block::Branch { test, then, otherwise } => {
                let holds = match test {
                    Test::Holds(condition) => frame.symbols.code(condition, &[])?.0 != 0,
                    Test::IsOdd(element) => self.read(frame, element, &[])?.0 % 2 != 0,
                };
                self.blocks(frame, if holds { then } else { otherwise })?;
            }
            Block::Assign(name, value) => _ = frame.symbols.set(*name, Some(frame.symbols.code(value, &[])?.0 as i64)),
        }
        Ok(())
    }

    fn operations(&mut self, frame: &mut Frame<'_>, operations: &[Operation]) -> Done {
        operations.iter().try_for_each(|operation| match operation {
            Operation::Tasklet { inputs, outputs } => self.tasklet(frame, inputs, outputs),
            Operation::Map(map) => self.map(frame, map),
            Operation::Copy { from, to, resolution } => self.copy(frame, from, to, *resolution),
            Operation::Nested { graph, symbols } => self.nested(frame, graph, symbols),
            Operation::SetReference { reference, target } => frame.point(*reference, target),
            Operation::Consume { stream, body } => self.consume(frame, *stream, body),
        })
    }

    fn read(&mut self, frame: &mut Frame<'_>, element: &Element, inputs: &[Typed]) -> Result<Typed, Undefined> {
        let container = &frame.graph.containers[element.container];
        let value = match container.role {
            Role::Stream => self.pop(frame, element.container)?,
            _ => self.memory.read(frame.address(element, inputs)?)?,
        };
        Ok((value, container.ty))
    }

    fn pop(&self, frame: &mut Frame<'_>, stream: Id) -> Result<i128, Undefined> {
        let queue = &mut frame.queues[stream];
        match queue.at_hand {
            Some(item) => Ok(item),
            None if queue.shuffled || self.memory.in_parallel() => Err("the order of a stream's items is open"),
            None => queue.items.pop_front().ok_or("an empty stream is read"),
        }
    }

    fn push(&self, frame: &mut Frame<'_>, stream: Id, item: i128) {
        frame.queues[stream].shuffled |= self.memory.in_parallel();
        frame.queues[stream].items.push_back(item);
    }

    /// All inputs are read before any output is written, and the outputs have no order.
    fn tasklet(&mut self, frame: &mut Frame<'_>, elements: &[Element], outputs: &[Output]) -> Done {
        let (mut inputs, mut written) = (Vec::new(), Vec::new());
        for element in elements {
            inputs.push(self.read(frame, element, &inputs)?);
        }
        for output in outputs {
            if let Some(condition) = &output.condition
                && frame.symbols.code(condition, &inputs)?.0 == 0
            {
                continue;
            }
            let container = &frame.graph.containers[output.target.container];
            let (value, from) = frame.symbols.code(&output.value, &inputs)?;
            let value = container.ty.convert(value, from)?;
            if let Role::Stream = container.role {
                self.push(frame, output.target.container, value);
                continue;
            }
            let address = frame.address(&output.target, &inputs)?;
            let way = output.resolution.filter(|resolution| resolution.commutes());
            if written.iter().any(|(other, other_way)| *other == address && (way.is_none() || way != *other_way)) {
                return Err("two outputs of a tasklet collide");
            }
            written.push((address, way));
            self.store(address, (value, container.ty), output.resolution, output.nonatomic)?;
        }
        Ok(())
    }

    fn store(&mut self, address: usize, value: Typed, resolution: Option<Resolution>, nonatomic: bool) -> Done {
        match resolution {
            Some(resolution) => self.memory.update(address, value, resolution, nonatomic),
            None => self.memory.write(address, value.0),
        }
    }

    fn map(&mut self, frame: &mut Frame<'_>, map: &Map) -> Done {
        let parallel = match map.schedule {
            Schedule::Sequential | Schedule::Unrolled => false,
            Schedule::Default => !self.memory.in_parallel(),
            _ => true,
        };
        let mut hidden = None;
        if let Some(element) = &map.dynamic {
            let value = Number::Signed(32).exactly(self.read(frame, element, &[])?.0)?;
            hidden = Some(frame.symbols.set(DYNAMIC, Some(value as i64)));
        }
        if parallel {
            let steps = self.steps;
            self.memory.fork()?;
            self.axes(frame, map, 0, map.collapse)?;
            self.memory.join();
            self.widest_map = self.widest_map.max(self.steps - steps);
        } else {
            self.axes(frame, map, 0, 0)?;
        }
        hidden.into_iter().for_each(|value| _ = frame.symbols.set(DYNAMIC, value));
        Ok(())
    }

    /// Runs the axes from `depth` on. Each combination of the first `concurrent` is a lane.
    fn axes(&mut self, frame: &mut Frame<'_>, map: &Map, depth: usize, concurrent: usize) -> Done {
        let Some((name, range)) = map.axes.get(depth) else { return self.iteration(frame, map) };
        for value in frame.symbols.values(range)? {
            self.spend(1)?;
            if depth < concurrent {
                self.memory.next_lane();
            }
            let hidden = frame.symbols.set(*name, Some(value));
            self.axes(frame, map, depth + 1, concurrent)?;
            frame.symbols.set(*name, hidden);
        }
        Ok(())
    }

    fn iteration(&mut self, frame: &mut Frame<'_>, map: &Map) -> Done {
        let top = self.memory.top();
        let outside: Vec<_> = map.locals.iter().map(|id| frame.placed[*id].clone()).collect();
        map.locals.iter().try_for_each(|id| frame.enter_iteration(*id, &mut self.memory))?;
        self.operations(frame, &map.body)?;
        map.locals.iter().zip(outside).for_each(|(id, placed)| frame.placed[*id] = placed);
        self.memory.free_from(top);
        Ok(())
    }

    /// Every element is read before any is written, and the writes have no order.
    fn copy(&mut self, frame: &mut Frame<'_>, from: &Window, to: &Window, resolution: Option<Resolution>) -> Done {
        let (source, target) = (&frame.graph.containers[from.container], &frame.graph.containers[to.container]);
        self.spend(frame.count(from)?.max(frame.count(to)?))?;
        let is_one = to.axes.iter().all(|axis| matches!(axis, Selection::At(_)));
        let values: Result<Vec<i128>, _> = match source.role {
            Role::Stream => {
                let count = if is_one { 1 } else { frame.queues[from.container].items.len() };
                (0..count).map(|_| self.pop(frame, from.container)).collect()
            }
            _ => frame.addresses(from)?.into_iter().map(|address| self.memory.read(address)).collect(),
        };
        let values = values?;
        if let Role::Stream = target.role {
            values.into_iter().for_each(|item| self.push(frame, to.container, item));
            return Ok(());
        }
        let mut addresses = frame.addresses(to)?;
        match source.role {
            Role::Stream => addresses.truncate(values.len()),
            _ if is_one && resolution.is_some() => addresses = addresses.repeat(values.len()),
            _ => {}
        }
        if addresses.len() != values.len() {
            return Err("the sides of a copy differ in size");
        }
        if !resolution.is_some_and(Resolution::commutes) && BTreeSet::from_iter(&addresses).len() < addresses.len() {
            return Err("a copy writes an element twice");
        }
        let mut pairs = addresses.into_iter().zip(values);
        pairs.try_for_each(|(address, value)| self.store(address, (value, target.ty), resolution, false))
    }

    fn nested(&mut self, outer: &Frame<'_>, graph: &Graph, mapping: &[(Symbol, Expr)]) -> Done {
        let mut symbols = Symbols::new(outer.symbols.ty);
        for (name, value) in mapping {
            symbols.set(*name, Some(outer.symbols.code(value, &[])?.0 as i64));
        }
        let (mut frame, top) = (Frame::new(graph, symbols), self.memory.top());
        for (placed, container) in frame.placed.iter_mut().zip(&graph.containers) {
            let Role::Connector { outer: id, row } = &container.role else { continue };
            placed.clone_from(&outer.placed[*id]);
            if let (Some(placed), Some(row)) = (placed, row) {
                let (row, rows) = (outer.symbols.index(row)?, &mut placed.axes[0].0);
                *rows = if rows.contains(&row) { row..row + 1 } else { return Err("a row is out of bounds") };
            }
        }
        self.blocks(&mut frame, &graph.body)?;
        self.memory.free_from(top);
        Ok(())
    }

    /// The items may be taken in any order, so each is a lane.
    fn consume(&mut self, frame: &mut Frame<'_>, stream: Id, body: &[Operation]) -> Done {
        self.memory.fork()?;
        while let Some(item) = frame.queues[stream].items.pop_front() {
            self.spend(1)?;
            self.memory.next_lane();
            frame.queues[stream].at_hand = Some(item);
            self.operations(frame, body)?;
        }
        frame.queues[stream] = Default::default();
        self.memory.join();
        Ok(())
    }
}
