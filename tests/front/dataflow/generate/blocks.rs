//! States, loops and branches, and the pieces in which two names share memory.

use super::{Context, Generator, Recipe};
use crate::dataflow::expr::{Expr, Operator, Symbol};
use crate::dataflow::program::{Block, Container, Layout, Operation, Range, Role, Selection, Test};

impl Generator {
    pub(super) fn recipe(&mut self, context: &Context) -> Recipe {
        let (wraps, outermost) = (u32::from(context.depth < 2), u32::from(!context.in_nested));
        let small = u32::from(context.variables.len() < 3);
        let weighted: [(u32, Recipe); 17] = [
            (22, Self::plain),
            (4, Self::copies),
            (8 * small, Self::temporary),
            (3 * small, Self::late_temporary),
            (4 * small, Self::history),
            (2 * small, Self::carried_rows),
            (2 * small, Self::running_value),
            (3 * small, Self::reused_private),
            (3 * small, Self::tiles),
            (9, Self::through_view),
            (4 * outermost, Self::through_reference),
            (2 * outermost, Self::through_twin),
            (5 * small, Self::stream),
            (9 * wraps, Self::nested_in_state),
            (8 * wraps, Self::in_loop),
            (4 * wraps, Self::in_branch),
            (4 * u32::from(context.depth < 3), Self::guarded),
        ];
        let all: Vec<_> = weighted.into_iter().flat_map(|(weight, recipe)| (0..weight).map(move |_| recipe)).collect();
        self.pick(&all)
    }

    pub(super) fn blocks(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        self.recipe(context)(self, context)
    }

    /// Starts a new state before about half of the operations.
    pub(super) fn in_states(&mut self, operations: Vec<Operation>) -> Vec<Block> {
        let mut blocks = Vec::new();
        for operation in operations {
            match blocks.last_mut() {
                Some(Block::State(state)) if self.chance(50) => state.push(operation),
                _ => blocks.push(Block::State(vec![operation])),
            }
        }
        blocks
    }

    fn plain(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let operations = (0..self.pick(&[1, 1, 1, 2])).map(|_| self.operation(context)).collect::<Option<_>>()?;
        Some(self.in_states(operations))
    }

    fn copies(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        Some(vec![Block::State(vec![self.copy(context)?])])
    }

    fn through_view(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        for _ in 0..self.pick(&[1, 1, 2]) {
            let (view, parent) = self.view(context)?;
            context.feature(view);
            context.focus.extend([view, view, parent]);
        }
        self.plain(context)
    }

    /// Two arguments are one array.
    fn through_twin(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let first = self.any_argument();
        let Container { ty, layout, .. } = self.containers[first].clone();
        context.feature(first);
        context.feature(self.add(ty, layout, Role::SameAs(first)));
        self.plain(context)
    }

    /// A reference is set, perhaps set again in a branch, and used beside what it points at.
    fn through_reference(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let is_dense = |each: &Container| {
            each.layout.strides.last() == Some(&1.into()) && !matches!(each.role, Role::Reference | Role::View(_))
        };
        let first = self.visible(context, is_dense)?;
        let (ty, size) = (self.containers[first].ty, self.shape_of(first).pop()?);
        if size.has_symbol(|name| !"NMK".contains(name)) {
            return None;
        }
        let second = self.add(ty, Layout::dense(vec![size.plus(2)]), Role::Argument);
        let reference = self.add(ty, Layout::dense(vec![size.clone()]), Role::Reference);
        let mut set = |id, start: i64| {
            let mut target = self.element(context, id).window();
            *target.axes.last_mut()? = Selection::Over(Range::new(start, size.plus(start), 1));
            Some(Block::State(vec![Operation::SetReference { reference, target }]))
        };
        let (mut blocks, again) = (vec![set(first, 0)?], set(second, 1)?);
        if self.chance(50) {
            blocks.push(Block::Branch { test: self.test(context), then: vec![again], otherwise: Vec::new() });
            context.feature(second);
        }
        context.feature(reference);
        context.focus.extend([reference, first]);
        blocks.extend(self.plain(context)?);
        Some(blocks)
    }

    /// A loop's variable and the context of its body. In a nested graph it may be a symbol that came from outside.
    pub(super) fn counter(&mut self, context: &Context, bound: &Expr) -> Option<(Symbol, Context)> {
        let mut inside = context.deeper();
        let given = self.choose(&context.variables).map(|(name, _)| name).filter(|name| !"tuv".contains(*name));
        let new = ['t', 'u', 'v'].into_iter().find(|name| context.bound_of(*name).is_none());
        let name = given.filter(|_| self.chance(20)).or(new)?;
        inside.variables.retain(|(known, _)| *known != name);
        inside.variables.push((name, bound.clone()));
        Some((name, inside))
    }

    pub(super) fn repeated(
        &mut self,
        context: &Context,
        body: impl FnOnce(&mut Self, &mut Context) -> Option<Vec<Block>>,
    ) -> Option<Block> {
        let bound = self.pick(&['K'.into(), 'K'.into(), 'M'.into(), 2.into()]);
        let (variable, mut inside) = self.counter(context, &bound)?;
        let (range, as_cycle) = (self.range_below(&bound), self.chance(35));
        Some(Block::Loop { variable, range, as_cycle, body: body(self, &mut inside)? })
    }

    fn in_loop(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let body = |this: &mut Self, inside: &mut Context| {
            let pieces = (0..this.pick(&[1, 1, 2])).map(|_| this.blocks(inside)).collect::<Option<Vec<_>>>()?;
            Some(pieces.concat())
        };
        Some(vec![self.repeated(context, body)?])
    }

    fn test(&mut self, context: &Context) -> Test {
        let given = |each: &Container| each.ty.is_integer() && matches!(each.role, Role::Argument);
        match self.visible(context, given) {
            Some(id) if self.chance(40) => Test::IsOdd(self.element(context, id)),
            _ => Test::Holds(
                self.size().with(self.pick(&[Operator::Less, Operator::NotEqual]), self.value(context, &[])),
            ),
        }
    }

    fn in_branch(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let (test, then) = (self.test(context), self.blocks(&mut context.deeper())?);
        let otherwise = if self.chance(40) { self.plain(&mut context.deeper())? } else { Vec::new() };
        Some(vec![Block::Branch { test, then, otherwise }])
    }

    /// A map whose range may divide by `D`, where that is not zero.
    fn guarded(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        let then = vec![Block::State(vec![self.map(&Context { may_divide: true, ..context.deeper() })?])];
        let test = Test::Holds(Expr::from('D').with(Operator::NotEqual, 0));
        Some(vec![Block::Branch { test, then, otherwise: Vec::new() }])
    }
}
