//! Transients, and values that have to last from one state, iteration or call to another.

use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::{Context, Generator};
use crate::dataflow::expr::{Expr, Operator};
use crate::dataflow::program::{ASSIGNED, Block, Element, Id, Layout, Operation, Range, Role, Transient};

impl Generator {
    /// A transient that all iterations share, with any lifetime that suits its place and its shape.
    fn shared(&mut self, context: &Context, shape: Vec<Expr>, zeroed: bool) -> Id {
        let mut lifetimes = vec![Lifetime::Scope, Lifetime::Scope, Lifetime::State, Lifetime::Sdfg];
        let is_fixed = !shape.iter().any(|size| size.has_symbol(|name| name == ASSIGNED));
        let runs_once = !context.in_nested || (!zeroed && context.lane.is_none());
        if is_fixed && runs_once {
            lifetimes.extend([Lifetime::Global, Lifetime::Persistent]);
            lifetimes.extend((!context.in_nested && !zeroed && !shape.is_empty()).then_some(Lifetime::External));
        }
        let lifetime = self.pick(&lifetimes);
        let storage = match lifetime {
            Lifetime::Scope | Lifetime::State | Lifetime::Sdfg => {
                self.pick(&[Storage::Default, Storage::Register, Storage::Heap])
            }
            _ => Storage::Heap,
        };
        let layout = match (&shape[..], self.rng.u32(..12)) {
            ([size], 0) => Layout { strides: vec![(-1).into()], start: size.minus(1), ..Layout::dense(shape) },
            _ => self.layout(shape),
        };
        let ty = self.usual_type();
        self.add(ty, layout, Role::Transient(Transient { lifetime, storage, zeroed, private: false }))
    }

    /// Writes all of a transient, or now and then all but its start.
    pub(super) fn fill(&mut self, context: &Context, id: Id) -> Option<Operation> {
        let (ty, shape) = (self.containers[id].ty, self.shape_of(id));
        if self.chance(35)
            && let Some(source) = self.visible(context, |each| each.ty == ty)
            && let Some(from) = self.window(context, source, &shape)
        {
            return Some(Operation::Copy { from, to: self.whole(id), resolution: None });
        }
        if shape.is_empty() {
            return self.tasklet_writing(context, Element::new(id, Vec::new()));
        }
        let (mut map, inside) = self.map_over(context, &shape);
        if map.axes.iter().any(|(name, _)| shape[0].has_symbol(|other| other == *name)) {
            return None;
        }
        map.axes[0].1.start = i64::from(self.chance(10)).into();
        let element = Element::new(id, map.axes.iter().map(|(name, _)| Expr::from(*name)).collect());
        map.body.push(self.tasklet_writing(&inside, element)?);
        Some(Operation::Map(map))
    }

    /// Reads a transient into something else.
    pub(super) fn read_out(&mut self, context: &Context, id: Id) -> Option<Operation> {
        let (ty, shape) = (self.containers[id].ty, self.shape_of(id));
        if self.chance(30)
            && let Some(target) = self.target(context, true).filter(|target| self.containers[*target].ty == ty)
            && let Some(to) = self.window(context, target, &shape)
        {
            let resolution = self.chance(60).then(|| self.resolution(context, ty));
            return Some(Operation::Copy { from: self.whole(id), to, resolution });
        }
        if shape.is_empty() || shape[0].has_symbol(|name| name.is_lowercase()) || self.chance(20) {
            let element = self.element(context, id);
            return self.tasklet_reading(context, vec![element]);
        }
        let (mut map, inside) = self.map_over(context, &shape);
        map.axes[0].1.start = i64::from(self.chance(15)).into();
        let element = self.element(&inside, id);
        map.body.push(self.tasklet_reading(&inside, vec![element])?);
        Some(Operation::Map(map))
    }

    /// A transient is filled, perhaps worked on, and read, in one state or in several.
    pub(super) fn temporary(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let (shape, zeroed) = (if self.chance(15) { Vec::new() } else { self.shape() }, self.chance(25));
        let id = self.shared(context, shape, zeroed);
        self.life_of(context, id, zeroed)
    }

    fn life_of(&mut self, context: &mut Context, id: Id, zeroed: bool) -> Option<Vec<Block>> {
        let (before, mut operations) = (context.clone(), Vec::new());
        if !zeroed {
            operations.push(self.fill(context, id)?);
        }
        context.feature(id);
        if zeroed || self.chance(50) {
            operations.push(self.operation(context)?);
        }
        operations.push(self.read_out(&before, id)?);
        let mut blocks = self.in_states(operations);
        if blocks.len() > 1 && self.chance(30) {
            let rest = blocks.split_off(1);
            blocks.push(self.repeated(context, |_, _| Some(rest))?);
        }
        Some(blocks)
    }

    /// The same for a transient whose size an edge assigns.
    pub(super) fn late_temporary(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let assignment = self.assignment(context);
        let shape = if self.chance(70) { vec![ASSIGNED.into()] } else { vec![ASSIGNED.into(), self.size()] };
        let id = self.shared(context, shape, false);
        Some([assignment].into_iter().chain(self.life_of(context, id, false)?).collect())
    }

    fn assignment(&mut self, context: &Context) -> Block {
        let size = self.size();
        let counter = self.choose(&context.variables).map_or(size.clone(), |(name, _)| name.into());
        Block::Assign(
            ASSIGNED,
            self.pick(&[size.clone(), size.plus(1), counter.plus(1), size.with(Operator::FloorDiv, 2)]),
        )
    }

    /// Each iteration of a loop writes one element of a transient, and reads an earlier one.
    pub(super) fn history(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let (bound, late) = (self.size(), self.chance(50));
        let mut blocks = Vec::from_iter(late.then(|| Block::Assign(ASSIGNED, bound.plus(1))));
        let id = self.shared(context, vec![if late { ASSIGNED.into() } else { bound.clone() }], false);
        let (variable, inside) = self.counter(context, &bound)?;
        let [now, earlier] = [variable.into(), Expr::from(variable).with(Operator::FloorDiv, 2)]
            .map(|index| Element::new(id, vec![index]));
        let operations = vec![self.tasklet_writing(&inside, now)?, self.tasklet_reading(&inside, vec![earlier])?];
        let mut body = self.in_states(operations);
        if self.chance(60) {
            body.extend(self.temporary(&mut inside.clone())?);
        }
        blocks.push(Block::Loop { variable, range: Range::new(0, bound, 1), as_cycle: self.chance(30), body });
        Some(blocks)
    }

    /// Two maps have a transient's access nodes inside them. Each writes its own row, and the second reads both.
    pub(super) fn carried_rows(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let size = self.size();
        let id = self.shared(context, vec![2.into(), size.clone()], false);
        let mut blocks = Vec::new();
        for row in 0..2 {
            let (mut map, inside) = self.map_over(context, std::slice::from_ref(&size));
            let at = |row: i64| Element::new(id, vec![row.into(), map.axes[0].0.into()]);
            let (own, reads) = (at(row), vec![at(0), at(row)]);
            map.body = vec![self.tasklet_writing(&inside, own)?, self.tasklet_reading(&inside, reads)?];
            map.locals.push(id);
            blocks.push(Block::State(vec![Operation::Map(map)]));
        }
        Some(blocks)
    }

    /// A sequential map hands a value from each iteration to the next, in a transient that outlives it.
    pub(super) fn running_value(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let shape = self.pick(&[vec![], vec![1.into()], vec![3.into()]]);
        let id = self.shared(context, shape, false);
        let (first, size) = (self.fill(context, id)?, self.size());
        let (mut map, mut inside) = self.map_over(context, &[size]);
        (map.schedule, map.threads, map.omp_schedule, inside.lane) = (Schedule::Sequential, 0, None, context.lane);
        let element = self.element(&inside, id);
        let mut step = self.tasklet_writing(&inside, element.clone())?;
        if let Operation::Tasklet { inputs, outputs } = &mut step {
            outputs[0].value = outputs[0].value.plus(Expr::Input(inputs.len()));
            inputs.push(element.clone());
        }
        map.body = vec![step, self.tasklet_reading(&inside, vec![element])?];
        map.locals.extend(self.chance(60).then_some(id));
        Some([first, Operation::Map(map)].map(|operation| Block::State(vec![operation])).into())
    }

    /// Two maps each fill the same temporary before they read it.
    pub(super) fn reused_private(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let id = self.private(&Context { variables: Vec::new(), ..context.clone() });
        if let Role::Transient(transient) = &mut self.containers[id].role {
            transient.zeroed = false;
        }
        let mut maps = Vec::new();
        for _ in 0..2 {
            let (mut map, inside) = self.empty_map(context);
            self.use_private(&mut map, &inside, id)?;
            maps.push(Operation::Map(map));
        }
        Some(self.in_states(maps))
    }
}
