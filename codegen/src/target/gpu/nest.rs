//! Spreads a map's axes over x, y and z, and writes the loops in which each thread or block finds its share.

use flowprobe_ir::Type;
use rustc_hash::FxHashMap;

use super::block::Crew;
use super::reduce::{Gathering, Reductions};
use crate::analysis::affine::difference;
use crate::analysis::alias;
use crate::analysis::cost::for_each_element;
use crate::loops::{Among, Axis, Binary, Expr, Place, Stmt, VarId, Vars};

pub(super) const LETTERS: [&str; 3] = ["x", "y", "z"];

/// Among whom the iterations are divided.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Team {
    /// All threads of the grid. Each runs one iteration, unless it `folds` several into one result.
    Grid { folds: bool },
    /// The blocks of the grid, likewise.
    Blocks { folds: bool },
    /// The threads or the blocks of a persistent kernel, in one row.
    Resident(Among),
    /// The threads of one block, with its sizes where they are constants.
    Block([Option<i64>; 3]),
}

impl Team {
    pub fn is_of_blocks(self) -> bool {
        matches!(self, Team::Blocks { .. } | Team::Resident(Among::Blocks))
    }

    /// A member's first position.
    fn index(self, dimension: usize) -> Expr {
        match self {
            Team::Grid { .. } => Expr::place(Place::Iteration(Among::Grid, dimension)),
            Team::Blocks { .. } | Team::Resident(Among::Blocks) => {
                Expr::place(Place::Iteration(Among::Blocks, dimension))
            }
            Team::Resident(_) => {
                let first = Expr::place(Place::Iteration(Among::Blocks, 0)) * Expr::place(Place::BlockSize);
                first + Expr::place(Place::Number(Among::Block))
            }
            Team::Block(_) => Expr::place(Place::Index(Among::Block, dimension)),
        }
    }

    /// The number of members.
    fn stride(self, dimension: usize) -> Expr {
        let count = |among| Expr::place(Place::Count(among, dimension));
        match self {
            Team::Grid { .. } => count(Among::Grid),
            Team::Blocks { .. } | Team::Resident(Among::Blocks) => count(Among::Blocks),
            Team::Resident(_) => count(Among::Blocks) * Expr::place(Place::BlockSize),
            Team::Block(_) => count(Among::Block),
        }
    }

    fn size(self, dimension: usize) -> Option<i64> {
        if let Team::Block(sizes) = self { sizes[dimension] } else { None }
    }
}

/// A map's axes by dimension, x first. Only z has several: all those that x and y leave.
#[derive(Clone, Debug)]
pub(super) struct Nest {
    pub dimensions: Vec<Vec<Axis>>,
    /// The axes whose range depends on another. Each thread runs them in order.
    dependent: Vec<Axis>,
}

impl Nest {
    /// `fastest` goes to x if it can; otherwise the last axis does, as in DaCe.
    pub fn new(axes: &[Axis], fastest: Option<VarId>) -> Nest {
        let is_own = |var| axes.iter().any(|axis| axis.var == var);
        let depends = |axis: &Axis| [&axis.start, &axis.stop, &axis.step].iter().any(|part| part.mentions(&is_own));
        let (dependent, mut free): (Vec<_>, Vec<_>) = axes.iter().cloned().partition(depends);
        if free.len() > 1 && Some(free[0].var) == fastest {
            free.reverse();
        }
        free.sort_by_key(|axis| Some(axis.var) == fastest);
        let mut dimensions: Vec<_> = (0..2).map_while(|_| free.pop()).map(|axis| vec![axis]).collect();
        dimensions.extend((!free.is_empty()).then_some(free));
        Nest { dimensions, dependent }
    }

    /// The number of iterations along each dimension that is used.
    pub fn counts(&self) -> Vec<Expr> {
        self.dimensions.iter().map(|axes| count(axes)).collect()
    }

    /// The same with all the axes along x.
    pub fn flattened(mut self) -> Nest {
        self.dimensions = vec![self.dimensions.into_iter().rev().flatten().collect()];
        self
    }

    /// The tests and loops around `body`. Also returns the dimensions along which a grid's members loop, in order to
    /// combine values before they write. A block that `reuses` its memory ends each of several iterations with a barrier.
    pub fn loops(&self, team: Team, body: Vec<Stmt>, reuses: bool, vars: &mut Vars) -> (Vec<Stmt>, Vec<usize>) {
        let mut body = body;
        let (is_grid, folds) = match team {
            Team::Grid { folds } | Team::Blocks { folds } => (true, folds),
            Team::Resident(_) | Team::Block(_) => (false, true),
        };
        let ending = || reuses.then(|| Stmt::Eval(Crew::Block.barrier()));
        body.extend(ending().filter(|_| !self.dependent.is_empty()));
        body = self.dependent.iter().rfold(body, |body, axis| vec![Stmt::repeat(axis.clone(), body)]);
        let mut reductions = Reductions::find(self, team, &mut body, vars);
        reductions.folded.retain(|_| folds);
        body.extend(ending().filter(|_| self.dependent.is_empty() && !(is_grid && reductions.folded.is_empty())));
        for (done, dimension) in reductions.order.clone().into_iter().enumerate() {
            body = if is_grid && !reductions.folded.contains(&dimension) {
                self.one_iteration(team, dimension, body)
            } else {
                self.one_loop(team, dimension, body, vars)
            };
            if done + 1 < self.dimensions.len() {
                let along_x = reductions.order[..=done].contains(&0);
                body = reductions.around(done + 1, if along_x { Gathering::Row } else { Gathering::Thread }, body);
            }
        }
        if let Team::Block(_) = team {
            let unused = (self.dimensions.len()..3).filter(|dimension| team.size(*dimension) != Some(1));
            let is_first = unused.map(|dimension| Expr::binary(Binary::Eq, team.index(dimension), Expr::Int(0)));
            if let Some(takes_part) = Expr::all(is_first) {
                body = vec![Stmt::If(takes_part, body, Vec::new())];
            }
        }
        (reductions.around(self.dimensions.len(), Gathering::Block, body), reductions.folded)
    }

    /// The grid has exactly the blocks that it needs, so only threads may lie past the end.
    fn one_iteration(&self, team: Team, dimension: usize, body: Vec<Stmt>) -> Vec<Stmt> {
        let (axes, position) = (&self.dimensions[dimension], team.index(dimension));
        let values = values_at(axes, position.clone());
        match &**axes {
            _ if team.is_of_blocks() => [values, body].concat(),
            [axis @ Axis { step: Expr::Int(1..), .. }] => {
                let takes_part = Expr::binary(Binary::Lt, axis.counter(), axis.stop.clone());
                [values, vec![Stmt::when(takes_part, body)]].concat()
            }
            _ => vec![Stmt::when(
                Expr::binary(Binary::Lt, position, count(axes)),
                [values, vec![Stmt::Block(body)]].concat(),
            )],
        }
    }

    fn one_loop(&self, team: Team, dimension: usize, body: Vec<Stmt>, vars: &mut Vars) -> Vec<Stmt> {
        let (axes, first, stride) = (&self.dimensions[dimension], team.index(dimension), team.stride(dimension));
        let count = count(axes);
        if let Some((count, threads)) =
            count.as_int().zip(team.size(dimension)).filter(|(count, threads)| count <= threads)
        {
            let body = [values_at(axes, first.clone()), vec![Stmt::Block(body)]].concat();
            let takes_part = Expr::binary(Binary::Lt, first, Expr::Int(count));
            return vec![if count == threads { Stmt::Block(body) } else { Stmt::If(takes_part, body, Vec::new()) }];
        }
        match &**axes {
            [Axis { var, start, stop, step: step @ Expr::Int(1..) }] => {
                let (start, step) = (start.clone() + step.clone() * first, step.clone() * stride);
                vec![Stmt::stride(Axis { var: *var, start, stop: stop.clone(), step }, body)]
            }
            _ => {
                let var = vars.add(format!("along_{}", LETTERS[dimension]), Type::Int64);
                let body = [values_at(axes, vars.value(var)), body].concat();
                vec![Stmt::stride(Axis { var, start: first, stop: count, step: stride }, body)]
            }
        }
    }
}

fn count(axes: &[Axis]) -> Expr {
    let exact = |axis: &Axis| match difference(&axis.stop, &axis.start) {
        Some(span) => Axis { start: Expr::Int(0), stop: Expr::Int(span), ..axis.clone() }.count(),
        None => axis.count(),
    };
    Expr::product(axes.iter().map(exact))
}

/// Declares the axes' variables for the iteration at a row-major `position`.
fn values_at(axes: &[Axis], mut position: Expr) -> Vec<Stmt> {
    let mut declarations = Vec::new();
    for (at, axis) in axes.iter().enumerate().rev() {
        let index = if at == 0 { position.clone() } else { Expr::wide(Binary::Rem, position.clone(), axis.count()) };
        position = Expr::wide(Binary::Div, position, axis.count());
        declarations.insert(0, Stmt::Declare(axis.var, Some(axis.start.clone() + axis.step.clone() * index)));
    }
    declarations
}

/// The axis along which most accesses in `body` reach neighbouring elements. Of equals, the later one.
pub(super) fn fastest_axis(axes: &[Axis], body: &[Stmt]) -> Option<VarId> {
    let mut votes: FxHashMap<VarId, u32> = FxHashMap::default();
    for_each_element(body, &mut |element, _| {
        for term in alias::position(element).1.terms() {
            if let ([Expr::Var(var, _)], 1 | -1) = term {
                *votes.entry(*var).or_default() += 1;
            }
        }
    });
    axes.iter().map(|axis| axis.var).max_by_key(|var| votes.get(var))
}
