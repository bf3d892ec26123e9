//! A program as a graph.

use std::cell::{Cell, RefCell};

use flowprobe::ir::builder::{NodeBuilder, RegionBuilder, ScopeBuilder};
use flowprobe::ir::{self, NodeKind, parse_expression};
use flowprobe::{GraphBuilder, Type};

use super::expr::{Expr, Symbol};
use super::number::Number;
use super::program::{
    Block, Container, DYNAMIC, Element, GIVEN, Graph, Id, Map, Operation, Output, Program, Range, Role, Transient,
};
use super::text::{self, list, symbolic};

pub fn graph(name: &str, program: &Program) -> GraphBuilder {
    let graph = &program.graph;
    let is_twin = |id: Id| {
        let shares =
            |(other, each): (Id, &Container)| matches!(each.role, Role::SameAs(first) if id == first || id == other);
        graph.containers.iter().enumerate().any(shares)
    };
    let mut builder = GraphBuilder::new(name);
    let writer = Writer::new(graph, program.size_type, (0..graph.containers.len()).map(is_twin).collect());
    Writer { pins: program.on_gpu, ..writer }.graph(&mut builder);
    builder
}

fn dtype(ty: Number) -> Type {
    Type::named(&ty.to_string()).expect("a type of DaCe's")
}

fn parsed(expr: &Expr) -> ir::Expr {
    parse_expression(&symbolic(expr)).expect("an expression")
}

/// Writes one graph, without those nested in it.
struct Writer<'g> {
    graph: &'g Graph,
    size_type: Number,
    /// Which containers have to be marked as sharing memory with others.
    may_alias: Vec<bool>,
    /// Whether the arguments are in pinned memory.
    pins: bool,
    labels: Cell<u32>,
    /// The transients whose first state has been written.
    met: RefCell<Vec<Id>>,
}

impl<'g> Writer<'g> {
    fn new(graph: &'g Graph, size_type: Number, may_alias: Vec<bool>) -> Self {
        Writer { graph, size_type, may_alias, pins: false, labels: Cell::new(0), met: RefCell::default() }
    }

    fn label(&self, kind: &str) -> String {
        format!("{kind}_{}", self.labels.replace(self.labels.get() + 1))
    }

    fn graph(&self, builder: &mut GraphBuilder) {
        GIVEN.iter().for_each(|name| _ = builder.symbol(&name.to_string(), dtype(self.size_type)));
        let uses = self.graph.uses();
        (0..uses.len()).filter(|id| uses[*id].any()).for_each(|id| self.declare(builder, id));
        self.blocks(builder, &self.graph.body);
    }

    fn declare(&self, builder: &mut GraphBuilder, id: Id) {
        let Container { ty, layout, role } = &self.graph.containers[id];
        let (name, ty, shape) = (self.graph.name(id), dtype(*ty), symbolic(list(&layout.shape)));
        let data = match role {
            Role::View(of) => builder.view(&name, ty, &shape, &self.graph.window(of)),
            Role::Reference => builder.reference(&name, ty, &shape),
            Role::Stream => builder.stream(&name, ty, &shape),
            _ if layout.shape.is_empty() => builder.scalar(&name, ty),
            _ => builder.array(&name, ty, &shape),
        };
        if !layout.shape.is_empty() {
            data.strides = layout.strides.iter().map(parsed).collect();
            (data.total_size, data.start_offset) = (parsed(&layout.total), parsed(&layout.start));
        }
        if let Role::Transient(Transient { lifetime, storage, .. }) = role {
            (data.transient, data.lifetime, data.storage) = (true, lifetime.clone(), storage.clone());
        }
        if self.pins && matches!(role, Role::Argument | Role::SameAs(_) | Role::Reference) && !layout.shape.is_empty() {
            data.storage = ir::Storage::Pinned;
        }
        data.may_alias = self.may_alias[id];
    }

    fn blocks(&self, region: &mut RegionBuilder, blocks: &[Block]) {
        for block in blocks {
            match block {
                Block::State(operations) => {
                    _ = region.state(&self.label("state"), |state| self.state(state, operations))
                }
                Block::Loop { variable, range, as_cycle: true, body } => self.cycle(region, *variable, range, body),
                Block::Loop { variable, range, body, .. } => {
                    region.for_range(&self.label("loop"), &format!("{variable}={range}"), |inner| {
                        self.blocks(inner, body)
                    });
                }
                Block::Branch { test, then, otherwise } => {
                    region.conditional(&self.label("branch"), |choice| {
                        choice.when(&self.graph.test(test), |inner| self.blocks(inner, then));
                        if !otherwise.is_empty() {
                            choice.otherwise(|inner| self.blocks(inner, otherwise));
                        }
                    });
                }
                Block::Assign(name, value) => region.assign(&name.to_string(), &value.to_string()),
            }
        }
    }

    /// A loop as DaCe 1.0 writes it, with a guard state.
    fn cycle(&self, region: &mut RegionBuilder, variable: Symbol, range: &Range, body: &[Block]) {
        let [before, guard, first, last, after] = ["before", "guard", "first", "last", "after"].map(|x| self.label(x));
        [&before, &guard, &first].into_iter().for_each(|label| _ = region.state(label, |_| {}));
        self.blocks(region, body);
        [&last, &after].into_iter().for_each(|label| _ = region.state(label, |_| {}));
        let goes_on = format!("{variable} {} {}", if range.runs_down() { ">" } else { "<" }, range.stop);
        region.edge(&before, &guard).assign(&variable.to_string(), &range.start.to_string());
        region.edge(&guard, &first).when(&goes_on);
        region.edge(&guard, &after).when(&format!("not ({goes_on})"));
        region.edge(&last, &guard).assign(&variable.to_string(), &format!("{variable} + {}", range.step));
    }

    fn state(&self, state: &mut ScopeBuilder, operations: &[Operation]) {
        for id in self.graph.used_by(operations) {
            let zeroed = matches!(self.graph.containers[id].role, Role::Transient(Transient { zeroed: true, .. }));
            if zeroed && !self.met.borrow().contains(&id) {
                state.zeroed(&self.graph.name(id));
                self.met.borrow_mut().push(id);
            }
        }
        self.operations(state, operations);
    }

    fn operations(&self, scope: &mut ScopeBuilder, operations: &[Operation]) {
        let graph = self.graph;
        for operation in operations {
            match operation {
                Operation::Tasklet { inputs, outputs } => self.tasklet(scope, inputs, outputs),
                Operation::Map(map) => self.map(scope, map),
                Operation::Copy { from, to, resolution } => {
                    let copy = scope.copy(&graph.window(from), &graph.window(to));
                    resolution.iter().for_each(|resolution| _ = copy.resolve(&resolution.lambda()));
                }
                Operation::Nested { graph: inner, symbols } => self.nested(scope, inner, symbols),
                Operation::SetReference { reference, target } => {
                    scope.set_reference(&graph.name(*reference), &graph.window(target));
                }
                Operation::Consume { stream, body } => {
                    scope.consume(&self.label("consume"), &graph.name(*stream), |each| self.operations(each, body));
                }
            }
        }
    }

    fn tasklet(&self, scope: &mut ScopeBuilder, inputs: &[Element], outputs: &[Output]) {
        let node = scope.tasklet(&self.label("tasklet"), &text::code(inputs, outputs));
        for (number, input) in inputs.iter().enumerate() {
            node.input(&text::input_connector(number, input), &self.graph.memlet(input));
            if input.in_code {
                node.dynamic();
            }
        }
        for (number, output) in outputs.iter().enumerate() {
            node.output(&format!("y{number}"), &self.graph.memlet(&output.target));
            output.resolution.iter().for_each(|resolution| _ = node.resolve(&resolution.lambda()));
            if output.nonatomic {
                node.nonatomic();
            }
            if output.condition.is_some() || output.target.in_code {
                node.dynamic();
            }
        }
    }

    fn map(&self, scope: &mut ScopeBuilder, map: &Map) {
        let node = scope.map(&self.label("map"), &text::ranges(&map.axes), |each| {
            let used = self.graph.used_by(&map.body);
            map.locals.iter().filter(|id| used.contains(id)).for_each(|id| _ = each.local(&self.graph.name(*id)));
            self.operations(each, &map.body);
        });
        map.dynamic.iter().for_each(|element| _ = node.input(&DYNAMIC.to_string(), &self.graph.memlet(element)));
        if let NodeKind::Map(built) = &mut node.schedule(map.schedule.clone()).node().kind {
            (built.omp_threads, built.omp_schedule) = (map.threads, map.omp_schedule);
            built.collapse = map.collapse as u32;
        }
    }

    fn nested(&self, scope: &mut ScopeBuilder, inner: &Graph, symbols: &[(Symbol, Expr)]) {
        let outer_of =
            |each: &Container| if let Role::Connector { outer, .. } = each.role { Some(outer) } else { None };
        let outer_ids: Vec<_> = inner.containers.iter().map(outer_of).collect();
        let overlaps = |id: Id| {
            let others = outer_ids.iter().enumerate().filter_map(|(other, outer)| outer.filter(|_| other != id));
            outer_ids[id].is_some_and(|own| others.into_iter().any(|other| self.may_overlap(own, other)))
        };
        let writer = Writer::new(inner, self.size_type, (0..outer_ids.len()).map(overlaps).collect());
        let node = scope.nested(&self.label("nested"), |builder| writer.graph(builder));
        symbols.iter().for_each(|(name, value)| _ = node.symbol(&name.to_string(), &symbolic(value)));
        self.connect(node, inner);
    }

    fn connect(&self, node: &mut NodeBuilder, inner: &Graph) {
        for (id, used) in inner.uses().into_iter().enumerate() {
            let Role::Connector { outer, row } = &inner.containers[id].role else { continue };
            let (connector, memlet) = (inner.name(id), self.graph.passed(*outer, row.as_ref()));
            if used.read {
                node.input(&connector, &memlet);
            }
            if used.written {
                node.output(&connector, &memlet);
            }
        }
    }

    fn may_overlap(&self, first: Id, second: Id) -> bool {
        match [first, second].map(|id| &self.graph.containers[id].role) {
            [Role::View(of), _] => self.may_overlap(of.container, second),
            [_, Role::View(of)] => self.may_overlap(first, of.container),
            [Role::Reference, _] | [_, Role::Reference] => true,
            _ => first == second || (self.may_alias[first] && self.may_alias[second]),
        }
    }
}
