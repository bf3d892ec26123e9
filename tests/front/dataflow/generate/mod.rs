//! Grows a program piece by piece, and keeps each piece only if the interpreter finds that it has a meaning.
//!
//! The pieces are loose on purpose: indices and updates are often nearly, but not quite, those that allow an
//! optimisation. A method returns `None` where its choices lead nowhere, and the piece is then tried again.

mod blocks;
mod containers;
mod indices;
mod lifetimes;
mod maps;
mod nested;
mod streams;
mod tasklets;

use fastrand::Rng;
use flowprobe::ir::Lifetime;

use super::calls::{Call, USUAL};
use super::expr::{Expr, Symbol};
use super::interpret;
use super::number::{Number, Resolution};
use super::program::{Block, Container, Graph, Id, Program, Role, Transient};

/// How often a piece is tried before it is given up.
const ATTEMPTS: u32 = 12;

/// Makes one or more blocks.
type Recipe = fn(&mut Generator, &mut Context) -> Option<Vec<Block>>;

struct Generator {
    rng: Rng,
    /// Those of the graph at hand.
    containers: Vec<Container>,
    /// The type of most containers.
    ty: Number,
}

/// What is known at the place that is being filled.
#[derive(Clone)]
struct Context {
    /// The arrays and scalars that may be used.
    visible: Vec<Id>,
    /// Those that are used most.
    focus: Vec<Id>,
    /// The map parameters and loop counters, each with a size that it stays below.
    variables: Vec<(Symbol, Expr)>,
    /// The parameter in which concurrent iterations differ.
    lane: Option<Symbol>,
    /// What most updates use, so that they may meet.
    resolution: Resolution,
    /// The maps, loops and branches around.
    depth: u32,
    in_map: bool,
    in_nested: bool,
    /// Whether a branch has made sure that `D` is not zero.
    may_divide: bool,
}

/// The program with this seed.
pub fn program(seed: u64) -> Program {
    let mut generator = Generator { rng: Rng::with_seed(seed), containers: Vec::new(), ty: Number::Bool };
    generator.ty = generator.any_type();
    let size_type = generator.pick(&[Number::Signed(32), Number::Signed(32), Number::Signed(64), Number::Unsigned(32)]);
    let mut program = Program { seed, size_type, calls: 1, on_gpu: false, graph: Graph::default() };
    let mut context = Context {
        visible: (0..3).map(|_| generator.any_argument()).collect(),
        focus: Vec::new(),
        variables: Vec::new(),
        lane: None,
        resolution: Resolution::Sum,
        depth: 0,
        in_map: false,
        in_nested: false,
        may_divide: false,
    };
    let mut pieces = generator.pick(&[1, 1, 2, 2, 3]);
    while pieces > 0 {
        let recipe = generator.recipe(&context);
        context.resolution = generator.any_resolution();
        pieces -= i32::from((0..ATTEMPTS).any(|_| generator.extend(&mut program, &mut context, recipe)));
    }
    program
}

impl Generator {
    /// Adds a piece to `program`, unless that would leave it without a meaning.
    fn extend(&mut self, program: &mut Program, context: &mut Context, recipe: Recipe) -> bool {
        self.containers.truncate(program.graph.containers.len().max(context.visible.len()));
        let (mut longer, mut after) = (program.clone(), Context { focus: Vec::new(), ..context.clone() });
        let Some(blocks) = recipe(self, &mut after) else { return false };
        longer.graph.body.extend(blocks);
        longer.graph.containers.clone_from(&self.containers);
        let lasts = |container: &Container| {
            matches!(
                container.role,
                Role::Transient(Transient { lifetime: Lifetime::Persistent | Lifetime::External, .. })
            )
        };
        longer.calls = if self.containers.iter().any(lasts) { 2 } else { 1 };
        let changes = |call: Call| call.arguments.iter().any(|array| array.before != array.after);
        let kept = interpret::run(&longer, USUAL).is_ok_and(changes);
        if kept {
            (*program, *context) = (longer, after);
        }
        kept
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.choose(choices).expect("something to pick")
    }

    fn choose<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        self.rng.choice(choices).cloned()
    }

    fn any_type(&mut self) -> Number {
        let common = [Number::Signed(32), Number::Signed(64), Number::Float(64)];
        if self.chance(35) { self.pick(&common) } else { self.pick(&Number::ALL) }
    }

    fn any_resolution(&mut self) -> Resolution {
        let suitable: Vec<_> = Resolution::ALL.into_iter().filter(|each| each.suits(self.ty)).collect();
        if self.chance(30) { Resolution::Sum } else { self.pick(&suitable) }
    }
}

impl Context {
    fn bound_of(&self, name: Symbol) -> Option<&Expr> {
        self.variables.iter().find(|(known, _)| *known == name).map(|(_, bound)| bound)
    }

    /// Makes a container visible, and one of those that are used most.
    fn feature(&mut self, id: Id) {
        self.visible.push(id);
        self.focus.push(id);
    }

    fn deeper(&self) -> Context {
        Context { depth: self.depth + 1, ..self.clone() }
    }
}
