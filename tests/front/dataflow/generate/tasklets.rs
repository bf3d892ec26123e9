//! Tasklets: what they read, what they compute, and how they write.

use super::{Context, Generator};
use crate::dataflow::expr::{Expr, Operator};
use crate::dataflow::number::{Number, Resolution};
use crate::dataflow::program::{Element, GIVEN, Id, Operation, Output, Role};

const INT64: Number = Number::Signed(64);

impl Generator {
    pub(super) fn tasklet(&mut self, context: &Context) -> Option<Operation> {
        self.tasklet_reading(context, Vec::new())
    }

    /// A tasklet that has `inputs` among its inputs.
    pub(super) fn tasklet_reading(&mut self, context: &Context, mut inputs: Vec<Element>) -> Option<Operation> {
        for _ in 0..self.pick(&[1, 1, 2]) - usize::from(!inputs.is_empty()) {
            inputs.push(self.input(context, &inputs)?);
        }
        let (count, mut outputs) = (inputs.len(), Vec::<Output>::new());
        for _ in 0..self.pick(&[1, 1, 1, 2, 2, 3]) {
            let value = self.value(context, &inputs[..count]);
            let earlier = outputs.last().filter(|_| self.chance(35)).map(|output| output.target.container);
            let mut output = self.output(context, earlier, value, &mut inputs)?;
            output.condition = self.chance(12).then(|| self.comparison(context, &inputs[..count]));
            outputs.push(output);
        }
        Some(Operation::Tasklet { inputs, outputs })
    }

    /// A tasklet that only writes `target`, from other containers.
    pub(super) fn tasklet_writing(&mut self, context: &Context, target: Element) -> Option<Operation> {
        let inputs = vec![self.input(&Context { focus: Vec::new(), ..context.clone() }, &[])?];
        let outputs = vec![Output::plain(target, self.value(context, &inputs))];
        Some(Operation::Tasklet { inputs, outputs })
    }

    fn input(&mut self, context: &Context, earlier: &[Element]) -> Option<Element> {
        let id = self.visible(context, |_| true)?;
        let own = if self.chance(50) { self.own_element(context, id) } else { None };
        let element = own.unwrap_or_else(|| self.element(context, id));
        Some(if self.chance(12) { self.indexed_in_code(element, !earlier.is_empty()) } else { element })
    }

    /// The same element, or with `indirect`, one that the first input selects.
    fn indexed_in_code(&mut self, mut element: Element, indirect: bool) -> Element {
        let container = self.containers[element.container].clone();
        if element.index.is_empty() || matches!(container.role, Role::Connector { row: Some(_), .. }) {
            return element;
        }
        if indirect {
            let axis = self.rng.usize(..element.index.len());
            element.index[axis] = Expr::Input(0).cast(INT64).with(Operator::Modulo, &container.layout.shape[axis]);
        }
        Element { in_code: true, ..element }
    }

    /// A new argument, so that the result stays to be seen, or else a visible container.
    pub(super) fn target(&mut self, context: &Context, own: bool) -> Option<Id> {
        if context.in_nested || self.chance(if context.focus.is_empty() { 35 } else { 55 }) {
            return self.visible(context, |_| true);
        }
        let given = |bound: &&Expr| !bound.has_symbol(|name| !GIVEN.contains(&name));
        let (ty, mut shape) = (self.usual_type(), self.shape());
        if let Some(bound) = context.lane.and_then(|lane| context.bound_of(lane)).filter(given).filter(|_| own) {
            let axis = self.rng.usize(..shape.len());
            shape[axis] = bound.clone();
        }
        Some(self.argument(ty, shape))
    }

    /// The resolution at hand if the type allows it, and now and then another.
    pub(super) fn resolution(&mut self, context: &Context, ty: Number) -> Resolution {
        let wanted = if self.chance(85) { context.resolution } else { self.any_resolution() };
        [wanted, Resolution::Sum].into_iter().find(|each| each.suits(ty)).unwrap_or(Resolution::Or)
    }

    /// A plain write, an update in place, or a resolved write that lanes share or keep apart.
    fn output(&mut self, context: &Context, id: Option<Id>, value: Expr, inputs: &mut Vec<Element>) -> Option<Output> {
        let way = self.rng.u32(..20);
        let own = way < 13;
        let id = id.or_else(|| self.target(context, own))?;
        let ty = self.containers[id].ty;
        let element = if own { self.own_element(context, id) } else { None };
        let own = element.is_some() || self.containers[id].layout.shape.is_empty();
        let mut output = Output::plain(element.unwrap_or_else(|| self.element(context, id)), value);
        match way {
            0..4 if own => {}
            4..8 if own => {
                let old = Expr::Input(inputs.len());
                inputs.push(output.target.clone());
                output.value = match self.rng.u32(..3) {
                    0 => old.cast(INT64).times(3).plus(output.value.cast(INT64)).with(Operator::Modulo, 101),
                    _ => old.plus(output.value),
                };
            }
            _ => {
                let resolution = self.resolution(context, ty);
                output.value = self.term(resolution, output.value);
                (output.resolution, output.nonatomic) = (Some(resolution), own && way < 10);
            }
        }
        if self.chance(if own { 5 } else { 25 }) {
            output.target = self.indexed_in_code(output.target, !own);
        }
        Some(output)
    }

    /// A value that many updates can take without an overflow, and without all coming to the same.
    fn term(&mut self, resolution: Resolution, value: Expr) -> Expr {
        let digit = |modulus| value.clone().cast(INT64).with(Operator::Modulo, modulus);
        match resolution {
            Resolution::Product => {
                Expr::select(digit(3).with(Operator::Less, 1), self.pick(&[2, 3, -1]).into(), 1.into())
            }
            Resolution::Checksum | Resolution::Hash => digit(97),
            Resolution::BitAnd if self.chance(70) => Expr::Int(-1).minus(digit(5)),
            Resolution::And => digit(5),
            Resolution::Or => digit(5).with(Operator::Less, 1),
            _ => value,
        }
    }

    fn atom(&mut self, context: &Context) -> Expr {
        match (self.choose(&context.variables), self.rng.u32(..10)) {
            (Some((name, _)), 0..6) => name.into(),
            (_, 6) => self.size(),
            _ => self.rng.i64(1..6).into(),
        }
    }

    pub(super) fn comparison(&mut self, context: &Context, inputs: &[Element]) -> Expr {
        let left = if inputs.is_empty() || self.chance(30) { self.atom(context) } else { Expr::Input(0) };
        let operator = self.pick(&[Operator::Less, Operator::NotEqual]);
        left.with(operator, self.atom(context))
    }

    /// Something that depends on each of the inputs.
    pub(super) fn value(&mut self, context: &Context, inputs: &[Element]) -> Expr {
        let mut terms: Vec<_> = (0..inputs.len()).map(Expr::Input).collect();
        terms.extend((terms.is_empty() || self.chance(60)).then(|| self.atom(context)));
        let whole = inputs.iter().all(|input| !matches!(self.containers[input.container].ty, Number::Float(_)));
        let mut value = terms.remove(0);
        for term in terms {
            use Operator::*;
            let operator = self.pick(&[Add, Add, Add, Add, Sub, Mul, Min, Max, if whole { BitXor } else { Add }]);
            value = value.with(operator, term);
        }
        match self.rng.u32(..20) {
            0 => value.cast(self.pick(&Number::ALL)),
            1 => value.cast(INT64).with(self.pick(&[Operator::FloorDiv, Operator::Remainder, Operator::Modulo]), 3),
            2 => {
                let value = value.cast(INT64);
                Expr::select(
                    Expr::from('D').with(Operator::NotEqual, 0),
                    value.clone().with(Operator::FloorDiv, 'D'),
                    value,
                )
            }
            _ => value,
        }
    }
}
