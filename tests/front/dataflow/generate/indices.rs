//! Indices and windows, which mostly stay within their arrays.

use super::{Context, Generator};
use crate::dataflow::expr::{Expr, Operator, Symbol};
use crate::dataflow::program::{Element, Id, Range, Role, Selection, Window};

/// How an axis is larger than a count.
enum Room {
    Same,
    /// By this much.
    Longer(Expr),
    Twice,
}

fn room(size: &Expr, count: &Expr) -> Option<Room> {
    match (size, count) {
        _ if size == count => Some(Room::Same),
        (_, Expr::Binary(Operator::Sub, parts)) if parts[0] == *size => Some(Room::Longer(parts[1].clone())),
        (Expr::Binary(Operator::Add, parts), _) if parts[0] == *count => Some(Room::Longer(parts[1].clone())),
        (Expr::Binary(Operator::Mul, parts), _) if **parts == [count.clone(), 2.into()] => Some(Room::Twice),
        _ => None,
    }
}

pub(super) fn fits(size: &Expr, count: &Expr) -> bool {
    room(size, count).is_some()
}

impl Generator {
    /// An index that differs for each value of the variable.
    pub(super) fn index_by(&mut self, name: Symbol, bound: &Expr, size: &Expr) -> Option<Expr> {
        let variable = Expr::from(name);
        Some(match room(size, bound)? {
            _ if self.chance(15) => size.minus(1).minus(variable),
            Room::Same => variable,
            Room::Longer(by) => variable.plus(self.pick(&[0.into(), 1.into(), by])),
            Room::Twice if self.chance(25) => variable,
            Room::Twice => variable.times(2).plus(self.rng.i64(0..2)),
        })
    }

    /// Any index into an axis of this size.
    pub(super) fn index(&mut self, context: &Context, size: &Expr) -> Expr {
        let with_bound = |test: &dyn Fn(&Expr) -> bool| -> Vec<_> {
            context.variables.iter().filter(|(_, bound)| test(bound)).cloned().collect()
        };
        if let Expr::Binary(operator @ (Operator::Add | Operator::Mul), parts) = size
            && let Some((first, _)) = self.choose(&with_bound(&|bound| *bound == parts[0]))
            && let Some((second, _)) = self.choose(&with_bound(&|bound| *bound == parts[1]))
            && self.chance(75)
        {
            let scale = if *operator == Operator::Mul { parts[1].clone() } else { 1.into() };
            return Expr::from(first).times(scale).plus(second);
        }
        if let Some((name, bound)) = self.choose(&with_bound(&|bound| fits(size, bound)))
            && self.chance(80)
        {
            let index = self.index_by(name, &bound, size).expect("the variable fits");
            return if self.chance(10) { index.with(Operator::FloorDiv, 2) } else { index };
        }
        match (self.choose(&context.variables), self.choose(&context.variables), self.rng.u32(..8)) {
            _ if *size == 1.into() => 0.into(),
            (Some((first, _)), Some((second, _)), 0) => Expr::from(first).plus(second).with(Operator::Remainder, size),
            (Some((name, _)), _, 1..3) => Expr::from(name).plus(self.rng.i64(0..2)).with(Operator::Remainder, size),
            (Some((name, _)), _, 3) => Expr::from(name).with(Operator::Min, size.minus(1)),
            (_, _, 4) => size.minus(1),
            _ => 0.into(),
        }
    }

    /// The one row of its array that a nested graph is given, if it is given only one.
    fn given_row(&self, context: &Context, id: Id) -> Option<Expr> {
        let is_row = matches!(self.containers[id].role, Role::Connector { row: Some(_), .. });
        context.lane.filter(|_| is_row).map(Expr::from)
    }

    pub(super) fn element(&mut self, context: &Context, id: Id) -> Element {
        let mut index: Vec<_> = self.shape_of(id).iter().map(|size| self.index(context, size)).collect();
        self.given_row(context, id).into_iter().for_each(|row| index[0] = row);
        Element::new(id, index)
    }

    /// An element that no other lane gets from the same expression, as far as the shape tells.
    pub(super) fn own_element(&mut self, context: &Context, id: Id) -> Option<Element> {
        let (mut element, shape) = (self.element(context, id), self.shape_of(id));
        let Some(lane) = context.lane.filter(|_| self.given_row(context, id).is_none()) else { return Some(element) };
        let bound = context.bound_of(lane)?;
        let axis = self.choose(&(0..shape.len()).filter(|axis| fits(&shape[*axis], bound)).collect::<Vec<_>>())?;
        element.index[axis] = self.index_by(lane, bound, &shape[axis])?;
        Some(element)
    }

    /// A number of elements that [`range_of`](Self::range_of) can select from an axis of this size.
    pub(super) fn count_within(&mut self, size: &Expr) -> Expr {
        match size {
            Expr::Binary(_, parts) if fits(size, &parts[0]) && self.chance(70) => parts[0].clone(),
            Expr::Symbol(_) if self.chance(25) => size.minus(1),
            _ => size.clone(),
        }
    }

    /// Selects `count` elements, forwards or backwards.
    pub(super) fn range_of(&mut self, size: &Expr, count: &Expr) -> Option<Range> {
        let (start, step) = match room(size, count)? {
            Room::Same => (0.into(), 1),
            Room::Longer(by) => (self.pick(&[0.into(), 1.into(), by]), 1),
            Room::Twice => (self.rng.i64(0..2).into(), self.rng.i64(1..3)),
        };
        let last = start.plus(count.minus(1).times(step));
        Some(if self.chance(20) {
            Range::new(last, start.minus(1), -step)
        } else {
            Range::new(start, last.plus(1), step)
        })
    }

    /// A window with the given counts. Other axes are fixed.
    pub(super) fn window(&mut self, context: &Context, id: Id, counts: &[Expr]) -> Option<Window> {
        let (mut window, shape) =
            (self.own_element(context, id).unwrap_or(self.element(context, id)).window(), self.shape_of(id));
        let axes = match (counts, &shape[..]) {
            ([rows, columns], [size]) => {
                window.axes[0] = Selection::Over(self.range_of(size, &rows.times(columns))?);
                return Some(window);
            }
            ([count], [_, columns]) if fits(columns, count) && (!fits(&shape[0], count) || self.chance(50)) => 1..2,
            _ => 0..counts.len(),
        };
        for (axis, count) in axes.zip(counts) {
            window.axes[axis] = Selection::Over(self.range_of(shape.get(axis)?, count)?);
        }
        Some(window)
    }

    pub(super) fn whole(&self, id: Id) -> Window {
        let over = |size| Selection::Over(Range::new(0, size, 1));
        Window { container: id, axes: self.shape_of(id).into_iter().map(over).collect() }
    }
}
