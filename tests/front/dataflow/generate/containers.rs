//! Arguments, layouts and views.

use super::{Context, Generator};
use crate::dataflow::expr::{Expr, Operator};
use crate::dataflow::number::Number;
use crate::dataflow::program::{Container, Id, Layout, Range, Role, Selection, Window};

impl Generator {
    pub(super) fn add(&mut self, ty: Number, layout: Layout, role: Role) -> Id {
        self.containers.push(Container { ty, layout, role });
        self.containers.len() - 1
    }

    pub(super) fn shape_of(&self, id: Id) -> Vec<Expr> {
        self.containers[id].layout.shape.clone()
    }

    pub(super) fn usual_type(&mut self) -> Number {
        if self.chance(80) { self.ty } else { self.any_type() }
    }

    pub(super) fn size(&mut self) -> Expr {
        self.pick(&['N', 'N', 'N', 'M', 'M', 'K']).into()
    }

    pub(super) fn shape(&mut self) -> Vec<Expr> {
        let (first, second) = (self.size(), self.size());
        match self.rng.u32(..20) {
            0..7 => vec![first],
            7..13 if first != second => vec![first, second],
            7..13 => vec!['N'.into(), 'M'.into()],
            13 => vec![first.plus(2)],
            14 => vec![first.plus(second)],
            15 => vec![first.times(2)],
            16 => vec![Expr::from('N').times('M')],
            17 => vec![first, 3.into()],
            _ => vec![self.pick(&[1, 1, 3]).into()],
        }
    }

    /// Row-major, column-major or with gaps.
    pub(super) fn layout(&mut self, shape: Vec<Expr>) -> Layout {
        let (strides, total) = match (&shape[..], self.rng.u32(..10)) {
            ([rows, columns], 0..2) => (vec![1.into(), rows.clone()], rows.times(columns)),
            ([rows, columns], 2) => (vec![columns.plus(1), 1.into()], rows.times(columns.plus(1))),
            ([length], 0) => (vec![2.into()], length.times(2)),
            _ => return Layout::dense(shape),
        };
        Layout { shape, strides, total, start: 0.into() }
    }

    pub(super) fn argument(&mut self, ty: Number, shape: Vec<Expr>) -> Id {
        let layout = self.layout(shape);
        self.add(ty, layout, Role::Argument)
    }

    pub(super) fn any_argument(&mut self) -> Id {
        let (ty, shape) = (self.usual_type(), self.shape());
        self.argument(ty, shape)
    }

    /// A visible container that passes `test`, most often one in focus.
    pub(super) fn visible(&mut self, context: &Context, test: impl Fn(&Container) -> bool) -> Option<Id> {
        let passing = |ids: &[Id]| ids.iter().copied().filter(|id| test(&self.containers[*id])).collect::<Vec<_>>();
        let (focus, all) = (passing(&context.focus), passing(&context.visible));
        if !focus.is_empty() && self.chance(55) { self.choose(&focus) } else { self.choose(&all) }
    }

    /// A window onto the container, with the size and the stride of each axis that it keeps.
    fn slice(&mut self, context: &Context, id: Id) -> (Window, Vec<(Expr, Expr)>) {
        let Layout { shape, strides, .. } = self.containers[id].layout.clone();
        let fixed = (shape.len() == 2 && self.chance(50)).then(|| self.rng.usize(..2));
        let (mut axes, mut kept) = (Vec::new(), Vec::new());
        for (axis, (size, stride)) in shape.iter().zip(strides).enumerate() {
            if fixed == Some(axis) {
                axes.push(Selection::At(self.index(context, size)));
                continue;
            }
            let count = self.count_within(size);
            let range = self.range_of(size, &count).expect("the count fits");
            kept.push((count, stride.times(&range.step)));
            axes.push(Selection::Over(range));
        }
        (Window { container: id, axes }, kept)
    }

    /// A view of a visible array: a slice, perhaps transposed, repeated, reshaped or overlapping itself.
    pub(super) fn view(&mut self, context: &Context) -> Option<(Id, Id)> {
        let parent = self.visible(context, |each| match each.role {
            Role::Reference | Role::Connector { row: Some(_), .. } => false,
            _ => !each.layout.shape.is_empty(),
        })?;
        let Container { ty, layout: Layout { shape, strides, .. }, .. } = self.containers[parent].clone();
        let (mut of, mut axes) = self.slice(context, parent);
        match (&shape[..], self.rng.u32(..10)) {
            ([size @ Expr::Binary(operator, parts)], 0..6) if parts[1] != 2.into() => {
                let is_product = *operator == Operator::Mul;
                let row = if is_product { strides[0].times(&parts[1]) } else { strides[0].clone() };
                of.axes = vec![Selection::Over(Range::new(0, size, 1))];
                axes = vec![(parts[0].clone(), row), (parts[1].clone(), strides[0].clone())];
            }
            (_, 0..4) if axes.len() == 1 => axes.insert(self.rng.usize(..2), (self.size(), 0.into())),
            (_, 4) => axes[0].1 = 0.into(),
            (_, 6..8) => axes.reverse(),
            _ => {}
        }
        let (shape, strides) = axes.into_iter().unzip();
        Some((self.add(ty, Layout { strides, ..Layout::dense(shape) }, Role::View(of)), parent))
    }
}
