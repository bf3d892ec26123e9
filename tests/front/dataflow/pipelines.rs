//! Programs in the two shapes that `-O2` changes: chains of maps with temporaries between them, and nests of loops.
//!
//! Ranges and offsets are loose, so that most pieces are nearly, but not quite, those that allow a change.

use fastrand::Rng;
use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::calls::USUAL;
use super::expr::{Expr, Operator};
use super::interpret;
use super::number::{Number, Resolution};
use super::program::{
    Block, Container, Element, Graph, Id, Layout, Map, Operation, Output, Program, Range, Role, Selection, Test,
    Transient, Window,
};

const ARGUMENTS: usize = 3;
const AXES: [(char, char); 2] = [('i', 'N'), ('j', 'M')];
/// How often a piece is tried before it is given up.
const ATTEMPTS: u32 = 30;

struct Maker {
    rng: Rng,
    containers: Vec<Container>,
}

/// The program with this seed.
pub fn program(seed: u64) -> Program {
    let mut maker = Maker { rng: Rng::with_seed(seed), containers: Vec::new() };
    (0..ARGUMENTS).for_each(|_| _ = maker.array(Role::Argument));
    if maker.rng.u32(..12) == 0 {
        maker.containers[1] = Container { role: Role::SameAs(0), ..maker.containers[0].clone() };
    }
    let graph = Graph { containers: maker.containers.clone(), body: Vec::new() };
    let mut program = Program { seed, size_type: Number::Signed(32), calls: 2, on_gpu: false, graph };
    let (pieces, loops) = (maker.rng.u32(2..7), maker.rng.choice([0, 0, 3, 10]).unwrap());
    for piece in 1..=pieces {
        let is_loop = maker.rng.u32(..10) < loops;
        let mut attempt = || {
            let mut longer = program.clone();
            maker.containers.truncate(program.graph.containers.len());
            let body = &mut longer.graph.body;
            match (is_loop, body.last_mut()) {
                (true, _) => body.extend(maker.nest()),
                (false, Some(Block::State(state))) if maker.rng.bool() => state.push(maker.stage(piece == pieces)),
                _ => body.push(Block::State(vec![maker.stage(piece == pieces)])),
            }
            let inner = body.split_off(maker.rng.usize(..body.len()));
            match maker.rng.u32(..14) {
                0 => body.push(Block::Loop { variable: 'p', range: Range::new(0, 2, 1), as_cycle: false, body: inner }),
                1 => body.push(Block::Branch {
                    test: Test::Holds(Expr::from('D').with(Operator::NotEqual, 0)),
                    then: inner,
                    otherwise: Vec::new(),
                }),
                _ => body.extend(inner),
            }
            longer.graph.containers.clone_from(&maker.containers);
            let loops_over_p = longer.to_string().matches("p=0:2").count();
            (loops_over_p < 2 && interpret::run(&longer, USUAL).is_ok()).then_some(longer)
        };
        if let Some(longer) = (0..ATTEMPTS).find_map(|_| attempt()) {
            program = longer;
        }
    }
    program
}

impl Maker {
    fn array(&mut self, role: Role) -> Id {
        let mut layout = Layout::dense(AXES.map(|(_, size)| Expr::from(size).plus(4)).into());
        if self.rng.u32(..5) == 0 {
            layout.strides = vec![1.into(), layout.shape[0].clone()];
        }
        self.containers.push(Container { ty: Number::Signed(64), layout, role });
        self.containers.len() - 1
    }

    fn transient(&mut self) -> Role {
        let lifetime =
            self.rng.choice([Lifetime::Scope, Lifetime::Scope, Lifetime::Sdfg, Lifetime::Persistent]).unwrap();
        Role::Transient(Transient {
            lifetime,
            storage: Storage::Default,
            zeroed: self.rng.u32(..12) == 0,
            private: false,
        })
    }

    /// An array, and more often a late one.
    fn any(&mut self) -> Id {
        let arrays =
            Vec::from_iter((0..self.containers.len()).filter(|id| !self.containers[*id].layout.shape.is_empty()));
        arrays[self.rng.usize(..arrays.len()).max(self.rng.usize(..arrays.len()))]
    }

    fn element(&mut self, container: Id) -> Element {
        let index = AXES.map(|(name, _)| match self.rng.u32(..16) {
            0 => Expr::from(2),
            1 | 2 => Expr::from(name).plus(1),
            3 | 4 => Expr::from(name).minus(1),
            _ => name.into(),
        });
        Element::new(container, index.into())
    }

    /// Later pieces leave wider margins, as stencils do.
    fn range(&mut self, size: char) -> Range {
        let least = (self.containers.len() > ARGUMENTS + 1).into();
        let (below, above) = (self.rng.i64(least..3), self.rng.i64(least..3));
        Range::new(below, Expr::from(size).plus(4 - above), 1)
    }

    fn tasklet(&mut self, mut inputs: Vec<Element>, target: Element) -> Operation {
        for _ in 0..self.rng.u32(1..3) {
            let array = self.any();
            inputs.push(self.element(array));
        }
        let sum = (0..inputs.len()).fold(Expr::from('i'), |sum, at| sum.plus(Expr::Input(at).times(at as i64 + 2)));
        let mut output = Output::plain(target, sum.with(Operator::Modulo, 97));
        match self.rng.u32(..12) {
            0 => output.condition = Some(Expr::Input(0).with(Operator::Less, 40)),
            1 => output.resolution = Some(Resolution::Sum),
            _ => {}
        }
        Operation::Tasklet { inputs, outputs: vec![output] }
    }

    fn stage(&mut self, is_last: bool) -> Operation {
        let (latest, ranges) = (self.containers.len() - 1, AXES.map(|(_, size)| self.range(size)));
        let source = if self.containers[latest].layout.shape.is_empty() { self.any() } else { latest };
        let (first, other) = (self.element(source), self.any());
        let mut operation = self.tasklet(vec![first], Element::new(0, Vec::new()));
        let role = self.transient();
        let target = match self.rng.u32(..8) {
            choice if is_last || choice == 0 => self.rng.usize(..ARGUMENTS),
            1 => other,
            _ => self.array(role),
        };
        if self.rng.u32(..6) == 0 {
            let window = |container, by: i64| {
                let moved = |own: &Range| Selection::Over(Range::new(own.start.plus(by), own.stop.plus(by), 1));
                Window { container, axes: ranges.iter().map(moved).collect() }
            };
            return Operation::Copy {
                from: window(source, self.rng.i64(0..2)),
                to: window(target, 0),
                resolution: None,
            };
        }
        if let Operation::Tasklet { outputs, .. } = &mut operation {
            outputs[0].target = self.element(target);
        }
        let mut map = Map::new(AXES.map(|(name, _)| name).into_iter().zip(ranges).collect(), vec![operation]);
        if self.rng.u32(..8) == 0 {
            map.schedule = Schedule::Sequential;
        }
        Operation::Map(map)
    }

    /// Two loops, perhaps with a scalar that is set before them, between them or inside, and read after them.
    fn nest(&mut self) -> Vec<Block> {
        let target = self.rng.usize(..ARGUMENTS);
        let (target, mut inputs, mut scalar) = (self.element(target), Vec::new(), None);
        if self.rng.bool() {
            let role = Role::Transient(Transient {
                lifetime: Lifetime::Scope,
                storage: Storage::Default,
                zeroed: false,
                private: false,
            });
            self.containers.push(Container { ty: Number::Signed(64), layout: Layout::dense(Vec::new()), role });
            scalar = Some(Element::new(self.containers.len() - 1, Vec::new()));
            inputs.extend(scalar.clone());
        }
        let copy = |from: Element, to: Element| {
            Block::State(vec![Operation::Copy { from: from.window(), to: to.window(), resolution: None }])
        };
        let corner = Element::new(2, vec![0.into(), 0.into()]);
        let mut body = vec![Block::State(vec![self.tasklet(inputs, target)])];
        if let Some(scalar) = scalar.clone().filter(|_| self.rng.u32(..4) > 0) {
            let set = Block::State(vec![self.tasklet(Vec::new(), scalar)]);
            body.insert(usize::from(self.rng.u32(..4) == 0), set);
        }
        let mut axes = AXES;
        self.rng.shuffle(&mut axes);
        for (variable, size) in axes {
            let Range { start, stop, .. } = self.range(size);
            let range = if self.rng.u32(..4) == 0 {
                Range::new(stop.minus(1), start.minus(1), -1)
            } else {
                Range::new(start, stop, 1)
            };
            body = vec![Block::Loop { variable, range, as_cycle: self.rng.u32(..4) == 0, body }];
            if let Some(scalar) = &scalar {
                body.splice(..0, (self.rng.u32(..3) == 0).then(|| copy(corner.clone(), scalar.clone())));
                body.extend((self.rng.u32(..6) == 0).then(|| copy(scalar.clone(), corner.clone())));
            }
        }
        body
    }
}
