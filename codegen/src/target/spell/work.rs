//! Writes a site's work as C++, with the functions of `flowprobe/work.hpp`. It is computed in `double`, so never traps.

use indexmap::IndexSet;

use super::Speller;
use crate::loops::{Binary, Distinct, Expr, Factor, Term, VarId, Work};
use crate::tree::{self, Ex};

impl Speller<'_> {
    pub(super) fn work(&mut self, work: &Work) -> tree::Work {
        let mut total = |amount: fn(&Term) -> f64| {
            self.formula(work, |writer| {
                let terms = work.terms.iter().filter(|term| amount(term) > 0.0);
                terms.map(|term| writer.product(amount(term), &term.times)).collect()
            })
        };
        let (bytes, flops) = (total(|term| term.bytes), total(|term| term.flops));
        let distinct_bytes =
            self.formula(work, |writer| work.distinct.iter().map(|array| writer.bytes_of(array)).collect());
        tree::Work { bytes, distinct_bytes, flops, accuracy: work.accuracy }
    }

    /// The sum of `terms`, as a lambda that is called at once, which takes the program's integers into `double`.
    fn formula(&mut self, work: &Work, terms: impl FnOnce(&mut Writer) -> Vec<String>) -> Ex {
        let mut writer = Writer::default();
        let sum = terms(&mut writer).join(" + ");
        if let Ok(numbers) = sum.split_terminator(" + ").map(str::parse).collect::<Result<Vec<f64>, _>>() {
            return Ex::text(format!("{:?}", numbers.iter().fold(0.0, |sum, number| sum + number)));
        }
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for (place, var) in writer.names.iter().enumerate().filter(|(_, var)| !writer.counters.contains(var)) {
            let value = work.loaded.iter().fold(self.vars.value(*var), |value, (var, load)| value.with(*var, load));
            parameters.push(format!("double n{place}"));
            arguments.push(self.expr(&value));
        }
        let lambda = format!("[]({}) {{ return {sum}; }}", parameters.join(", "));
        Ex::Invoke([Ex::text(lambda)].into_iter().chain(arguments).collect())
    }
}

#[derive(Default)]
struct Writer {
    /// The variables so far. Each is written as `n` and its place here.
    names: IndexSet<VarId>,
    /// Those that the formula's own sums run over.
    counters: Vec<VarId>,
}

impl Writer {
    fn name(&mut self, var: VarId) -> String {
        format!("n{}", self.names.insert_full(var).0)
    }

    fn bytes_of(&mut self, Distinct { boxes, stretch }: &Distinct) -> String {
        let counts = boxes.iter().map(|(bytes, count)| self.product(*bytes, count)).collect::<Vec<_>>().join(" + ");
        let Some(stretch) = stretch else { return counts };
        format!("fp::work::min({counts}, {})", self.product(boxes[0].0, &[Factor::Size(stretch.clone())]))
    }

    fn product(&mut self, scale: f64, factors: &[Factor]) -> String {
        let scale = (scale != 1.0 || factors.is_empty()).then(|| format!("{scale:?}"));
        scale.into_iter().chain(factors.iter().map(|factor| self.factor(factor))).collect::<Vec<_>>().join(" * ")
    }

    fn factor(&mut self, factor: &Factor) -> String {
        match factor {
            Factor::Size(span) | Factor::Taken(span) => format!("fp::work::size({})", self.integer(span)),
            Factor::Sum { counter, trips, product, is_closed } => {
                self.counters.push(*counter);
                let (trips, name) = (self.integer(trips), self.name(*counter));
                let lambda = |body: String| format!("[&](double {name}) {{ return {body}; }}");
                if *is_closed {
                    let spans = product.iter().filter_map(Factor::span).map(|span| lambda(self.integer(span)));
                    format!("fp::work::closed_sum(0, {trips}, {})", spans.collect::<Vec<_>>().join(", "))
                } else {
                    format!("fp::work::sum({trips}, {})", lambda(self.product(1.0, product)))
                }
            }
        }
    }

    fn integer(&mut self, expr: &Expr) -> String {
        match (expr.as_var(), expr.as_binary(), expr.parts()) {
            (Some(var), ..) => self.name(var),
            (_, Some((op, a, b)), _) => self.binary(op, [a, b]),
            (.., Some((crate::loops::Op::Cast, [inner]))) => self.integer(inner),
            (.., Some((_, [negated]))) => format!("-({})", self.integer(negated)),
            _ => format!("{}.0", expr.as_int().unwrap_or_default()),
        }
    }

    fn binary(&mut self, op: Binary, operands: [&Expr; 2]) -> String {
        let is_sum = operands.map(|operand| matches!(operand.as_binary(), Some((Binary::Add | Binary::Sub, ..))));
        let [left, right] = operands.map(|operand| self.integer(operand));
        let grouped = |text: String, is_sum: bool| if is_sum { format!("({text})") } else { text };
        let function = match op {
            Binary::Add => return format!("{left} + {right}"),
            Binary::Sub => return format!("{left} - {}", grouped(right, is_sum[1])),
            Binary::Mul => return format!("{} * {}", grouped(left, is_sum[0]), grouped(right, is_sum[1])),
            Binary::Pow => "__builtin_pow",
            Binary::Min => "fp::work::min",
            Binary::Max => "fp::work::max",
            Binary::FloorDiv => "fp::work::int_floor",
            Binary::CeilDiv => "fp::work::int_ceil",
            _ => "fp::work::int_div",
        };
        format!("{function}({left}, {right})")
    }
}
