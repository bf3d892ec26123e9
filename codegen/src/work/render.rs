//! Writes a summary as C++, with the functions of `flowprobe/work.hpp`.

use flowprobe_ir::{BinaryOp, Expr, Name, UnaryOp};
use indexmap::{IndexMap, IndexSet};

use super::Work;
use super::count::{Factor, has_closed_sum};
use super::footprint::Footprint;
use super::integers::Integers;
use super::summary::{Summary, Term};
use crate::tree::{Ex, VarId};

/// The distinct bytes of a site with more boxes than this are not worth their formula.
const MAX_BOXES: usize = 64;

pub(super) fn work(summary: &Summary, integers: &Integers) -> Work {
    let total = |amount: fn(&Term) -> f64| {
        formula(integers, |writer| {
            let terms = summary.terms.iter().filter(|term| amount(term) > 0.0);
            terms.map(|term| writer.product(amount(term), &term.times)).collect()
        })
    };
    let distinct_bytes =
        formula(integers, |writer| boxes(summary).iter().map(|boxes| writer.bytes_of(boxes)).collect());
    Work {
        bytes: total(|term| term.bytes),
        distinct_bytes,
        flops: total(|term| term.flops),
        accuracy: summary.accuracy,
    }
}

/// The footprints in each array, with those that overlap made one.
fn boxes(summary: &Summary) -> Vec<Vec<Footprint>> {
    let mut by_array: IndexMap<VarId, Vec<Footprint>> = IndexMap::new();
    for footprint in &summary.footprints {
        let boxes = by_array.entry(footprint.array).or_default();
        if !boxes.iter_mut().any(|known| known.absorb(footprint).is_some()) {
            boxes.push(footprint.clone());
        }
    }
    let is_small = by_array.values().map(Vec::len).sum::<usize>() <= MAX_BOXES;
    by_array.into_values().filter(|_| is_small).collect()
}

/// The sum of `terms`, as a lambda that is called at once, which takes the program's integers into `double`.
fn formula(integers: &Integers, terms: impl FnOnce(&mut Writer) -> Vec<String>) -> Ex {
    let mut writer = Writer::default();
    let terms = terms(&mut writer);
    let sum = terms.join(" + ");
    if let Ok(numbers) = sum.split_terminator(" + ").map(str::parse).collect::<Result<Vec<f64>, _>>() {
        return Ex::text(format!("{:?}", numbers.iter().fold(0.0, |sum, number| sum + number)));
    }
    let named = writer.names.iter().enumerate().filter_map(|(place, name)| Some((place, integers.var(name)?)));
    let (parameters, arguments): (Vec<_>, Vec<_>) =
        named.map(|(place, var)| (format!("double n{place}"), Ex::Var(var))).unzip();
    let lambda = format!("[]({}) {{ return {sum}; }}", parameters.join(", "));
    Ex::Invoke([Ex::text(lambda)].into_iter().chain(arguments).collect())
}

#[derive(Default)]
struct Writer {
    /// The names so far. Each is written as `n` and its place here.
    names: IndexSet<Name>,
}

impl Writer {
    fn name(&mut self, name: &Name) -> String {
        format!("n{}", self.names.insert_full(name.clone()).0)
    }

    fn bytes_of(&mut self, boxes: &[Footprint]) -> String {
        let counts: Vec<_> = boxes.iter().map(|each| self.product(each.element_bytes as f64, &each.count())).collect();
        let Some(stretch) = Footprint::stretch(boxes) else { return counts.join(" + ") };
        let whole = self.product(boxes[0].element_bytes as f64, &[Factor::Size(stretch)]);
        format!("fp::work::min({}, {whole})", counts.join(" + "))
    }

    fn product(&mut self, scale: f64, factors: &[Factor]) -> String {
        let scale = (scale != 1.0 || factors.is_empty()).then(|| format!("{scale:?}"));
        scale.into_iter().chain(factors.iter().map(|factor| self.factor(factor))).collect::<Vec<_>>().join(" * ")
    }

    fn factor(&mut self, factor: &Factor) -> String {
        match factor {
            Factor::Size(span) | Factor::Taken(span) => format!("fp::work::size({})", self.integer(span)),
            Factor::Sum { counter, trips, product } => {
                let (trips, name) = (self.integer(trips), self.name(counter));
                let lambda = |body: String| format!("[&](double {name}) {{ return {body}; }}");
                if has_closed_sum(product, counter) && product.iter().all(|factor| factor.span().is_some()) {
                    let spans = product.iter().filter_map(Factor::span).map(|span| lambda(self.integer(span)));
                    format!("fp::work::closed_sum(0, {trips}, {})", spans.collect::<Vec<_>>().join(", "))
                } else {
                    format!("fp::work::sum({trips}, {})", lambda(self.product(1.0, product)))
                }
            }
        }
    }

    fn integer(&mut self, expr: &Expr) -> String {
        match expr {
            Expr::Name(name) => self.name(name),
            Expr::Unary(UnaryOp::Negate, operand) => format!("-({})", self.integer(operand)),
            Expr::Binary(op, operands) => self.binary(*op, operands),
            Expr::Call(call) => {
                let arguments: Vec<_> = call.arguments.iter().map(|argument| self.integer(argument)).collect();
                format!("fp::work::{}({})", call.function.to_lowercase(), arguments.join(", "))
            }
            // `Integers` makes nothing else but whole numbers.
            number => format!("{number}.0"),
        }
    }

    fn binary(&mut self, op: BinaryOp, operands: &[Expr; 2]) -> String {
        let is_sum =
            operands.each_ref().map(|operand| matches!(operand, Expr::Binary(BinaryOp::Add | BinaryOp::Sub, _)));
        let [left, right] = operands.each_ref().map(|operand| self.integer(operand));
        let grouped = |text: String, is_sum: bool| if is_sum { format!("({text})") } else { text };
        match op {
            BinaryOp::Add => format!("{left} + {right}"),
            BinaryOp::Sub => format!("{left} - {}", grouped(right, is_sum[1])),
            BinaryOp::Mul => format!("{} * {}", grouped(left, is_sum[0]), grouped(right, is_sum[1])),
            BinaryOp::Pow => format!("__builtin_pow({left}, {right})"),
            _ => format!("fp::work::quotient({left}, {right})"),
        }
    }
}
