//! Maps, copies, and what is local to an iteration.

use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::{Context, Generator};
use crate::dataflow::expr::{Expr, Operator, Symbol};
use crate::dataflow::number::Number;
use crate::dataflow::program::{
    Block, DYNAMIC, Element, Id, Layout, Map, Operation, Range, Role, Selection, Transient, Window,
};

const PARAMETERS: [Symbol; 5] = ['i', 'j', 'k', 'p', 'q'];

impl Generator {
    /// Anything that a state or an iteration can do.
    pub(super) fn operation(&mut self, context: &Context) -> Option<Operation> {
        let (maps, nests) = (context.depth < 4 && context.variables.len() < 4, context.depth < 3);
        match (context.in_map, self.rng.u32(..20)) {
            (false, 0..14) | (true, 0..4) if maps => self.map(context),
            (true, 4) if nests => self.nested(context),
            (false, 14..17) => self.copy(context),
            _ => self.tasklet(context),
        }
    }

    pub(super) fn map(&mut self, context: &Context) -> Option<Operation> {
        let (mut map, mut inside) = self.empty_map(context);
        match self.rng.u32(..20) {
            0..3 => {
                let private = self.private(&inside);
                self.use_private(&mut map, &inside, private)?;
                return Some(Operation::Map(map));
            }
            3..5 => {
                let (view, parent) = self.view(&inside)?;
                map.locals.push(view);
                inside.feature(view);
                inside.focus.extend([view, parent]);
            }
            _ => {}
        }
        for _ in 0..self.pick(&[1, 1, 1, 2]) {
            map.body.push(self.operation(&inside)?);
        }
        Some(Operation::Map(map))
    }

    /// A map with any ranges and settings, and the context of its body.
    pub(super) fn empty_map(&mut self, context: &Context) -> (Map, Context) {
        let count =
            if context.variables.is_empty() { self.pick(&[1, 1, 2, 2, 2, 3]) } else { self.pick(&[1, 1, 1, 2]) };
        let (names, mut inside) = self.parameters(context, count);
        let mut map = Map::new(Vec::new(), Vec::new());
        for name in names {
            let bound = self.bound(&inside);
            let range = self.map_range(context, &inside, &bound, &mut map.dynamic);
            map.axes.push((name, range));
            inside.variables.push((name, bound));
        }
        self.schedule(&mut map, &mut inside);
        (map, inside)
    }

    /// A map over each element of `shape`, and the context of its body.
    pub(super) fn map_over(&mut self, context: &Context, shape: &[Expr]) -> (Map, Context) {
        let (names, mut inside) = self.parameters(context, shape.len());
        inside.variables.extend(names.iter().copied().zip(shape.iter().cloned()));
        let axes = names.into_iter().zip(shape).map(|(name, size)| (name, Range::new(0, size, 1)));
        let mut map = Map::new(axes.collect(), Vec::new());
        self.schedule(&mut map, &mut inside);
        (map, inside)
    }

    /// New names, or some that hide outer ones.
    fn parameters(&mut self, context: &Context, count: usize) -> (Vec<Symbol>, Context) {
        let (mut names, mut inside) = (Vec::new(), Context { in_map: true, ..context.deeper() });
        while names.len() < count {
            let new = PARAMETERS.into_iter().find(|name| context.bound_of(*name).is_none() && !names.contains(name));
            let hiding = self.choose(&context.variables).map(|(name, _)| name).filter(|name| !names.contains(name));
            let name = if self.chance(25) { hiding.or(new) } else { new.or(hiding) };
            names.extend(name);
        }
        inside.variables.retain(|(name, _)| !names.contains(name));
        (names, inside)
    }

    /// A size to count up to, often that of an array in focus.
    pub(super) fn bound(&mut self, context: &Context) -> Expr {
        let sizes: Vec<_> = context.focus.iter().flat_map(|id| self.shape_of(*id)).collect();
        match self.choose(&sizes) {
            Some(size) if self.chance(60) && !size.has_symbol(|name| name.is_lowercase()) => size,
            _ if self.chance(8) => 3.into(),
            _ => self.size(),
        }
    }

    fn map_range(&mut self, outside: &Context, inside: &Context, bound: &Expr, dynamic: &mut Option<Element>) -> Range {
        let earlier = self.choose(&inside.variables).map(|(name, _)| Expr::from(name));
        match (earlier, self.rng.u32(..40)) {
            (_, 0..12) if inside.may_divide => Range::new(0, bound.clone().with(Operator::FloorDiv, 'D'), 1),
            (Some(earlier), 0..2) => Range::new(earlier, bound, 1),
            (Some(earlier), 2..4) => Range::new(0, earlier.plus(1).with(Operator::Min, bound), 1),
            (Some(earlier), 4..6) => {
                Range::new(earlier.times(2), earlier.times(2).plus(2).with(Operator::Min, bound), 1)
            }
            (_, 6..8) if dynamic.is_none() => {
                let Some(id) = self.visible(outside, |each| matches!(each.ty, Number::Signed(_))) else {
                    return Range::new(0, bound, 1);
                };
                *dynamic = Some(self.element(outside, id));
                Range::new(0, Expr::from(DYNAMIC).with(Operator::Min, bound), 1)
            }
            (_, 8) => Range::new(0, bound, 'D'),
            _ => self.range_below(bound),
        }
    }

    pub(super) fn range_below(&mut self, bound: &Expr) -> Range {
        match self.rng.u32(..20) {
            0..2 => Range::new(self.pick(&[1, 1, 3]), bound, 1),
            2..4 => Range::new(self.rng.i64(0..2), bound, self.rng.i64(2..4)),
            4..7 => Range::new(bound.minus(1), -1, self.pick(&[-1, -1, -2])),
            _ => Range::new(0, bound, 1),
        }
    }

    fn schedule(&mut self, map: &mut Map, inside: &mut Context) {
        match self.rng.u32(..20) {
            0..3 => map.schedule = Schedule::Sequential,
            3..8 => {
                map.schedule = Schedule::Multicore;
                map.threads = self.pick(&[0, 0, 0, 2, 5]);
                map.omp_schedule = self.pick(&[None, None, None, None, Some(("dynamic", 1)), Some(("static", 0))]);
                let names: Vec<_> = map.axes.iter().map(|(name, _)| *name).collect();
                let leans = |(_, range): &(_, Range)| {
                    [&range.start, &range.stop].iter().any(|end| end.has_symbol(|name| names.contains(&name)))
                };
                if !map.axes.iter().any(leans) && self.chance(30) {
                    map.collapse = map.axes.len();
                }
            }
            _ => {}
        }
        if map.schedule != Schedule::Sequential {
            inside.lane = inside.lane.or(Some(map.axes[0].0));
        }
    }

    /// A transient of which each iteration has its own.
    pub(super) fn private(&mut self, context: &Context) -> Id {
        let shape = match (self.choose(&context.variables), self.rng.u32(..10)) {
            (_, 0..3) => Vec::new(),
            (_, 3..5) => vec![3.into()],
            (Some((name, _)), 5) => vec![Expr::from(name).plus(1)],
            _ => vec![self.size()],
        };
        let storage =
            self.pick(&[Storage::Default, Storage::Default, Storage::Register, Storage::Heap, Storage::ThreadLocal]);
        let per_thread = storage == Storage::ThreadLocal;
        let is_fixed = !shape.iter().any(|size| size.has_symbol(|name| name.is_lowercase()));
        let lifetime = if per_thread && is_fixed && self.chance(50) { Lifetime::Sdfg } else { Lifetime::Scope };
        let (ty, zeroed) = (self.usual_type(), !per_thread && self.chance(25));
        self.add(ty, Layout::dense(shape), Role::Transient(Transient { lifetime, storage, zeroed, private: true }))
    }

    /// Makes each iteration fill a private transient, and then use it.
    pub(super) fn use_private(&mut self, map: &mut Map, inside: &Context, id: Id) -> Option<()> {
        map.locals.push(id);
        if !matches!(self.containers[id].role, Role::Transient(Transient { zeroed: true, .. })) {
            map.body.push(self.fill(inside, id)?);
        }
        let mut using = Context { focus: Vec::new(), ..inside.clone() };
        using.feature(id);
        if self.chance(50) {
            map.body.push(self.operation(&using)?);
        }
        map.body.push(self.read_out(inside, id)?);
        Some(())
    }

    /// Each iteration fills a tile and resolves it into an array, where neighbouring tiles may just overlap.
    pub(super) fn tiles(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let (target, step) = (self.target(context, false)?, self.rng.i64(1..4));
        let (ty, shape, width) = (self.containers[target].ty, self.shape_of(target), step + self.rng.i64(0..2));
        let axis = self.rng.choice(0..shape.len())?;
        let (mut map, inside) = self.map_over(context, &shape[axis..=axis]);
        let (name, range) = &mut map.axes[0];
        let start = if self.chance(50) {
            range.step = step.into();
            Expr::from(*name)
        } else {
            range.stop = shape[axis].plus(step - 1).with(Operator::FloorDiv, step);
            Expr::from(*name).times(step)
        };
        let stop = start.plus(width).with(Operator::Min, &shape[axis]);
        let role = Transient { lifetime: Lifetime::Scope, storage: Storage::Default, zeroed: false, private: true };
        let tile = self.add(ty, Layout::dense(vec![width.into()]), Role::Transient(role));
        let from = Window { container: tile, axes: vec![Selection::Over(Range::new(0, stop.minus(&start), 1))] };
        let mut to = self.element(context, target).window();
        to.axes[axis] = Selection::Over(Range::new(start, stop, 1));
        let resolution = Some(self.resolution(context, ty));
        (map.locals, map.body) =
            (vec![tile], vec![self.fill(&inside, tile)?, Operation::Copy { from, to, resolution }]);
        Some(vec![Block::State(vec![Operation::Map(map)])])
    }

    /// A copy of all or a part of a visible array, perhaps onto itself, or resolved into one element.
    pub(super) fn copy(&mut self, context: &Context) -> Option<Operation> {
        let source = self.visible(context, |each| !each.layout.shape.is_empty())?;
        let (ty, mut shape) = (self.containers[source].ty, self.shape_of(source));
        if shape.len() == 2 && self.chance(35) {
            shape.remove(self.rng.usize(..2));
        }
        let counts: Vec<_> = shape.iter().map(|size| self.count_within(size)).collect();
        let from = self.window(context, source, &counts)?;
        let resolution = self.chance(40).then(|| self.resolution(context, ty));
        let target = match self.rng.u32(..10) {
            0..3 => source,
            3..6 if !context.in_nested && !shape.iter().any(|size| size.has_symbol(|name| !"NMK".contains(name))) => {
                let flat = vec![Layout::dense(shape.clone()).total];
                let shape = self.pick(&[shape.clone(), shape, flat]);
                self.argument(ty, shape)
            }
            _ => self.visible(context, |each| each.ty == ty)?,
        };
        let into_one = resolution.is_some() && self.chance(35);
        let to = self.window(context, target, if into_one { &[] } else { &counts })?;
        Some(Operation::Copy { from, to, resolution })
    }
}
