//! Programs in the shapes of a model's physics: sweeps through levels, work column by column, sums and options.
//!
//! An index now and then reaches into the next column, and a scalar is now and then left over from the iteration before,
//! so that many pieces are nearly, but not quite, those that can run in blocks or lanes.

use fastrand::Rng;
use flowprobe::ir::{Lifetime, Storage};

use super::calls::USUAL;
use super::expr::{Expr, Operator, Symbol};
use super::interpret;
use super::number::{Number, Resolution};
use super::program::{
    Block, Container, Element, GIVEN, Graph, Id, Layout, Map, Operation, Output, Program, Range, Role, Test, Transient,
};

const ARGUMENTS: usize = 3;
/// How often a piece is tried before it is given up.
const ATTEMPTS: u32 = 40;

/// The counters along the columns and through the levels.
const COLUMN: Symbol = 'i';
const LEVEL: Symbol = 'j';

#[derive(Clone, Copy)]
enum Shape {
    Scalar,
    /// One element for each column.
    Row,
    /// One for each level.
    Column,
    Field,
}

struct Maker {
    rng: Rng,
    ty: Number,
    /// How often in a hundred the columns of a field lie side by side.
    side_by_side: u32,
    containers: Vec<Container>,
}

/// The program with this seed.
pub fn program(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let ty = rng.choice([Number::Float(64), Number::Float(64), Number::Signed(64)]).unwrap();
    let mut maker = Maker { ty, side_by_side: rng.choice([0, 100, 100, 50]).unwrap(), rng, containers: Vec::new() };
    (0..ARGUMENTS).for_each(|_| _ = maker.add(Shape::Field, Role::Argument));
    if maker.chance(6) {
        maker.containers[1] = Container { role: Role::SameAs(0), ..maker.containers[0].clone() };
    }
    let graph = Graph { containers: maker.containers.clone(), body: Vec::new() };
    let mut program = Program { seed, size_type: Number::Signed(32), calls: 2, on_gpu: false, graph };
    for _ in 0..maker.rng.u32(1..4) {
        let kind = maker.rng.u32(..10);
        let attempt = |_| {
            let mut longer = program.clone();
            maker.containers.truncate(program.graph.containers.len());
            longer.graph.body.extend(match kind {
                0..4 => maker.sweep(),
                4..7 => maker.by_columns(),
                7 => maker.total(),
                _ => maker.whole_fields(),
            });
            longer.graph.containers.clone_from(&maker.containers);
            interpret::run(&longer, USUAL).is_ok().then_some(longer)
        };
        if let Some(longer) = (0..ATTEMPTS).find_map(attempt) {
            program = longer;
        }
    }
    program
}

impl Maker {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn add(&mut self, shape: Shape, role: Role) -> Id {
        let [columns, levels] = ['N', 'M'].map(|size| Expr::from(size).plus(4));
        let mut layout = Layout::dense(match shape {
            Shape::Scalar => Vec::new(),
            Shape::Row => vec![columns],
            Shape::Column => vec![levels],
            Shape::Field => vec![columns, levels],
        });
        if layout.shape.len() == 2 && self.chance(self.side_by_side) {
            layout.strides = vec![1.into(), layout.shape[0].clone()];
        }
        self.containers.push(Container { ty: self.ty, layout, role });
        self.containers.len() - 1
    }

    fn temporary(&mut self, shape: Shape) -> Id {
        let lifetime = if self.chance(15) { Lifetime::Sdfg } else { Lifetime::Scope };
        let transient = Transient { lifetime, storage: Storage::Default, zeroed: self.chance(5), private: false };
        self.add(shape, Role::Transient(transient))
    }

    fn argument(&mut self) -> Id {
        self.rng.usize(..ARGUMENTS)
    }

    /// `sway` is how often in a hundred it lies on another level.
    fn element(&mut self, container: Id, sway: u32) -> Element {
        let mut index = |name: Symbol, sway: u32| match self.chance(sway) {
            true => Expr::from(name).plus(self.rng.choice([-1, 1]).unwrap()),
            false => name.into(),
        };
        let (column, level) = (index(COLUMN, 3), index(LEVEL, sway));
        let index = match &self.containers[container].layout.shape[..] {
            [] => Vec::new(),
            [size] if size.has_symbol(|name| name == 'N') => vec![column],
            [_] => vec![level],
            _ => vec![column, level],
        };
        Element::new(container, index)
    }

    fn range(&mut self, size: Symbol) -> Range {
        Range::new(
            self.rng.choice([1, 1, 1, 2]).unwrap(),
            Expr::from(size).plus(self.rng.choice([3, 3, 3, 2]).unwrap()),
            1,
        )
    }

    /// A function of all of `sources` and of an argument. Its value stays small.
    fn step(&mut self, sources: &[Id], target: Id) -> Operation {
        let sources = [sources, &[self.argument()]].concat();
        let inputs = Vec::from_iter(sources.into_iter().map(|source| self.element(source, 40)));
        let sum = (0..inputs.len()).fold(Expr::from(-7), |sum, at| sum.plus(Expr::Input(at).times([1, -2, 3][at % 3])));
        let value = sum.with(Operator::Max, -90).with(Operator::Min, 90);
        let mut output = Output::plain(self.element(target, 3), value);
        match self.rng.u32(..14) {
            0 | 1 => output.condition = Some(Expr::Input(0).with(Operator::Less, 5)),
            2 => output.resolution = Some(Resolution::Sum),
            _ => {}
        }
        Operation::Tasklet { inputs, outputs: vec![output] }
    }

    fn levels(&mut self, body: Vec<Block>) -> Block {
        let Range { start, stop, .. } = self.range('M');
        let range = match self.rng.u32(..10) {
            0..3 => Range::new(stop.minus(1), start.minus(1), -1),
            _ => Range::new(start, stop, 1),
        };
        Block::Loop { variable: LEVEL, range, as_cycle: self.chance(20), body }
    }

    fn loop_over_columns(&mut self, body: Vec<Block>) -> Block {
        Block::Loop { variable: COLUMN, range: self.range('N'), as_cycle: self.chance(20), body }
    }

    /// A loop through the levels, with a map or a loop over the columns for each step.
    fn sweep(&mut self) -> Vec<Block> {
        let (mut body, mut latest) = (Vec::new(), vec![self.argument()]);
        if self.chance(25) {
            let scalar = self.temporary(Shape::Scalar);
            let output = Output::plain(Element::new(scalar, Vec::new()), Expr::from(LEVEL).times(3));
            body.push(Block::State(vec![Operation::Tasklet { inputs: Vec::new(), outputs: vec![output] }]));
            latest.push(scalar);
        }
        let steps = self.rng.u32(1..5);
        for step in 1..=steps {
            let target = if step == steps || self.chance(30) { self.argument() } else { self.temporary(Shape::Row) };
            let sources = Vec::from_iter(latest.iter().rev().take(3).copied());
            if self.chance(25) {
                let inside = self.with_option(&sources, target);
                body.push(self.loop_over_columns(inside));
            } else {
                let map = Operation::Map(Map::new(vec![(COLUMN, self.range('N'))], vec![self.step(&sources, target)]));
                match body.last_mut() {
                    Some(Block::State(state)) if self.rng.bool() => state.push(map),
                    _ => body.push(Block::State(vec![map])),
                }
            }
            latest.push(target);
        }
        vec![self.levels(body)]
    }

    /// A scalar that is set in the arms of a choice, and then used. Some calls choose no arm.
    fn with_option(&mut self, sources: &[Id], target: Id) -> Vec<Block> {
        let scalar = self.temporary(Shape::Scalar);
        if let Role::Transient(own) = &mut self.containers[scalar].role {
            (own.lifetime, own.zeroed) = (Lifetime::Sdfg, true);
        }
        let choice = [2, 3].into_iter().fold(Vec::new(), |otherwise, option| {
            let test = Test::Holds(Expr::from('D').with(Operator::Equal, option));
            vec![Block::Branch { test, then: vec![Block::State(vec![self.step(sources, scalar)])], otherwise }]
        });
        [choice, vec![Block::State(vec![self.step(&[scalar], target)])]].concat()
    }

    /// A map over the columns, each of which has sweeps, a scalar and a temporary of its own.
    fn by_columns(&mut self) -> Vec<Block> {
        let connector =
            |(outer, own): (Id, &Container)| Container { role: Role::Connector { outer, row: None }, ..own.clone() };
        let connectors = self.containers.iter().take(ARGUMENTS).enumerate().map(connector).collect();
        let outer = std::mem::replace(&mut self.containers, connectors);
        let [scalar, column] = [Shape::Scalar, Shape::Column].map(|shape| self.temporary(shape));
        let first = Output::plain(Element::new(scalar, Vec::new()), Expr::from(COLUMN).with(Operator::Min, 20));
        let mut body = vec![Block::State(vec![Operation::Tasklet { inputs: Vec::new(), outputs: vec![first] }])];
        let mut known = vec![scalar];
        for _ in 0..self.rng.u32(1..4) {
            let mut inside = Vec::new();
            for _ in 0..self.rng.u32(1..4) {
                let target = self.rng.choice([scalar, column, 0, 1, 2]).unwrap();
                let sources = Vec::from_iter(known.iter().copied().filter(|_| self.rng.bool()));
                inside.push(Block::State(vec![self.step(&sources, target)]));
                known.push(target);
            }
            let mut sweep = self.levels(inside);
            if let (Block::Loop { range, .. }, true) = (&mut sweep, self.chance(10)) {
                *range = Range::new(1, Expr::from(COLUMN).with(Operator::Min, Expr::from('M').plus(2)), 1);
            }
            let on = [Expr::from('D'), Expr::from(COLUMN).minus(3)];
            body.push(match on.get(self.rng.usize(..12)) {
                Some(on) => Block::Branch {
                    test: Test::Holds(on.clone().with(Operator::NotEqual, 0)),
                    then: vec![sweep],
                    otherwise: Vec::new(),
                },
                None => sweep,
            });
        }
        let containers = std::mem::replace(&mut self.containers, outer);
        let symbols = GIVEN.into_iter().chain([COLUMN]).map(|name| (name, Expr::from(name))).collect();
        let nested = Operation::Nested { graph: Graph { containers, body }, symbols };
        vec![Block::State(vec![Operation::Map(Map::new(vec![(COLUMN, self.range('N'))], vec![nested]))])]
    }

    /// A sum that is spelled out, into a scalar or an element, and that something in the loop may look at.
    fn total(&mut self) -> Vec<Block> {
        let corner = |container| Element::new(container, vec![0.into(), 0.into()]);
        let copy =
            |from: Element, to: Element| Operation::Copy { from: from.window(), to: to.window(), resolution: None };
        let [total, old] = [(); 2].map(|()| Element::new(self.temporary(Shape::Scalar), Vec::new()));
        let (total, term) = (if self.chance(30) { corner(self.argument()) } else { total }, self.argument());
        let [a, b] = [0, 1].map(Expr::Input);
        let value = self.rng.choice([a.plus(&b), b.plus(&a), a.minus(&b), b.minus(&a)]).unwrap();
        let add = Operation::Tasklet {
            inputs: vec![old.clone(), self.element(term, 20)],
            outputs: vec![Output::plain(total.clone(), value)],
        };
        let mut body = vec![Block::State(vec![copy(total.clone(), old.clone())]), Block::State(vec![add])];
        if self.chance(30) {
            let (seen, target) = (self.rng.choice([&total, &old]).unwrap().clone(), self.argument());
            body.insert(self.rng.usize(1..=2), Block::State(vec![copy(seen, self.element(target, 0))]));
        }
        let inner = self.loop_over_columns(body);
        let [start, end] = [copy(corner(2), total.clone()), copy(total, corner(1))].map(|own| Block::State(vec![own]));
        vec![start, self.levels(vec![inner]), end]
    }

    /// Maps over whole fields, whose temporaries are read too often to be computed again.
    fn whole_fields(&mut self) -> Vec<Block> {
        let (mut maps, mut latest, steps) = (Vec::new(), Vec::new(), self.rng.u32(1..5));
        for step in 1..=steps {
            let target = if step == steps || self.chance(30) { self.argument() } else { self.temporary(Shape::Field) };
            let margin = i64::from(step);
            let axes =
                vec![(COLUMN, self.range('N')), (LEVEL, Range::new(margin, Expr::from('M').plus(4 - margin), 1))];
            maps.push(Operation::Map(Map::new(axes, vec![self.step(&latest, target)])));
            latest.extend([target; 2]);
        }
        if self.rng.bool() {
            vec![Block::State(maps)]
        } else {
            maps.into_iter().map(|map| Block::State(vec![map])).collect()
        }
    }
}
