//! A map that reads a producer's temporary, and what it becomes when it computes those elements itself.

use rustc_hash::FxHashMap;

use super::producer::Producer;
use crate::analysis::access::{self, How, Part};
use crate::analysis::alias::{self, Alias};
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::Effects;
use crate::analysis::ranges::Ranges;
use crate::loops::{Expr, Map, Program, Stmt, VarId, Vars, any, walk};

pub struct Consumer {
    pub map: Map,
    /// By the number of each statement, parents first: the elements that it reads, each with its producer's iteration.
    reads: FxHashMap<usize, Vec<(Expr, Vec<Expr>)>>,
    /// The different iterations among those.
    pub iterations: Vec<Vec<Expr>>,
    /// Whether a loop around a read would compute the same element again.
    pub repeats: bool,
}

impl Consumer {
    /// Nothing unless each use of the temporary is a read of an element that the producer writes.
    pub fn of(map: Map, producer: &Producer, vars: &Vars) -> Option<Consumer> {
        let in_ranges =
            map.axes.iter().flat_map(|axis| axis.bounds()).any(|bound| bound.mentions(&|var| var == producer.array));
        let (effects, mut is_known, mut number) = (Effects::of(&map.body), !in_ranges, 0);
        let (mut reads, mut iterations) = (FxHashMap::<usize, Vec<_>>::default(), Vec::<Vec<Expr>>::new());
        Ranges::new(&map.axes, &map.body, &effects, vars).walk(&map.body, &mut |stmt, ranges| {
            let is_simple = matches!(stmt, Stmt::Declare(..) | Stmt::Assign(..) | Stmt::If(..))
                || matches!(stmt, Stmt::Update(update) if !update.combine.result.mentions(&|var| var == producer.array));
            let mut count = 0;
            access::of_statement(stmt, &mut |access| {
                if access.var == producer.array {
                    is_known &= is_simple && matches!((access.how, access.part), (How::Read, Part::Element(_)));
                    count += 1;
                }
            });
            stmt.for_each_expression(&mut |expr| {
                for_each_read(expr, producer.array, &mut |element| {
                    let iteration = producer.iteration_for(element, ranges);
                    count -= i32::from(iteration.is_some());
                    iterations.extend(iteration.clone().filter(|own| !iterations.contains(own)));
                    reads.entry(number).or_default().extend(iteration.map(|own| (element.clone(), own)));
                })
            });
            is_known &= count == 0 && (reads.contains_key(&number) || !stmt.has(&|part| part.as_var() == Some(producer.array)));
            number += 1;
        });
        let mut consumer = Consumer { map, reads, iterations, repeats: false };
        let outermost =
            Vec::from_iter(consumer.map.axes.iter().filter(|axis| axis.count() != Expr::Int(1)).map(|axis| axis.var));
        consumer.repeats = consumer.repeats_in(&consumer.map.body, &outermost, &mut 0, false);
        is_known.then_some(consumer)
    }

    /// How often the producer's code would stand in it.
    pub fn copies(&self) -> usize {
        self.reads.values().map(Vec::len).sum()
    }

    fn repeats_in(&self, body: &[Stmt], counters: &[VarId], number: &mut usize, in_while: bool) -> bool {
        let mut found = false;
        for stmt in body {
            for (_, iteration) in self.reads.get(number).into_iter().flatten() {
                // Each counter needs an index of its own: `a[i + k]` comes round again.
                let moving = iteration.iter().filter(|index| index.mentions(&|var| counters.contains(&var))).count();
                found |= in_while || moving < counters.len();
            }
            *number += 1;
            let own = match stmt {
                Stmt::For(repeat) => vec![repeat.axis.var],
                Stmt::Map(map) => map.axes.iter().map(|axis| axis.var).collect(),
                _ => Vec::new(),
            };
            let (counters, in_while) = ([counters, &own].concat(), in_while || matches!(stmt, Stmt::While(..)));
            stmt.for_each_list(&mut |inner| found |= self.repeats_in(inner, &counters, number, in_while));
        }
        found
    }

    /// The map with the producer's code in place of its reads, unless it would overwrite what that code needs.
    pub fn fused(mut self, producer: &Producer, program: &mut Program) -> Option<Map> {
        let effects = Effects::of(&self.map.body);
        let is_input =
            |var| producer.inputs.iter().any(|input| alias::between(*input, var, &program.vars) == Alias::Maybe);
        let overwrites = effects.changed().chain(effects.rebound.iter().copied()).any(is_input);
        if effects.is_opaque || (overwrites && !self.reads_first(&is_input)) {
            return None;
        }
        let mut body = std::mem::take(&mut self.map.body);
        self.insert(&mut body, &mut 0, producer, program);
        let promised = std::mem::take(&mut self.map.promised);
        let map = Map { body, ..self.map };
        let is_independent =
            || Dependence::of(&map, &Effects::of(&map.body), &program.vars).free.iter().all(|free| *free);
        (!overwrites || is_independent()).then_some(Map { promised, ..map })
    }

    /// Whether an iteration has read all its elements before it writes an input.
    fn reads_first(&self, is_input: &dyn Fn(VarId) -> bool) -> bool {
        let (last, mut number, mut is_early) = (self.reads.keys().max().copied().unwrap_or(0), 0, false);
        walk(&self.map.body, &mut |stmt| {
            is_early |= number < last && Effects::own(stmt).changed().any(is_input);
            number += 1;
        });
        !is_early && !any(&self.map.body, &Stmt::is_loop)
    }

    fn insert(&self, body: &mut Vec<Stmt>, number: &mut usize, producer: &Producer, program: &mut Program) {
        for mut stmt in std::mem::take(body) {
            let mut values: Vec<(&Expr, Expr)> = Vec::new();
            for (element, iteration) in self.reads.get(number).into_iter().flatten() {
                if values.iter().all(|(known, _)| *known != element) {
                    let (code, value) = producer.compute(iteration, program);
                    body.extend(code);
                    values.push((element, value));
                }
            }
            *number += 1;
            if !values.is_empty() {
                let mut value_of =
                    |part: &Expr| values.iter().find(|(known, _)| *known == part).map(|(_, value)| value.clone());
                stmt.for_each_expression_mut(&mut |expr| *expr = expr.rewrite(&mut value_of));
            }
            stmt.for_each_list_mut(&mut |inner| self.insert(inner, number, producer, program));
            body.push(stmt);
        }
    }
}

/// Calls `visit` on each outermost element of `array` in `expr`.
fn for_each_read(expr: &Expr, array: VarId, visit: &mut dyn FnMut(&Expr)) {
    match expr {
        Expr::Element(_) if expr.base() == Some(array) => visit(expr),
        _ => expr.for_each_operand(&mut |operand| for_each_read(operand, array, visit)),
    }
}
