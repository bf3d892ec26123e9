//! Counted loops, maps and the teams of threads that run them.

use flowprobe_ir::{Name, Type};

use super::{Binary, Expr, SiteId, Stmt, VarId};
use crate::reduction::Reduction;

/// The most iterations of a short loop.
const SHORT: i64 = 8;

/// The values `start`, `start + step`, ... before `stop`. The step has either sign, and with zero there are none.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub var: VarId,
    pub start: Expr,
    pub stop: Expr,
    pub step: Expr,
}

impl Axis {
    /// From zero up to `extent`.
    pub fn upto(var: VarId, extent: Expr) -> Axis {
        Axis { var, start: Expr::Int(0), stop: extent, step: Expr::Int(1) }
    }

    /// The counter, if it is one of 64 bits, as those of maps are.
    pub fn counter(&self) -> Expr {
        Expr::Var(self.var, Type::Int64)
    }

    pub fn bounds(&self) -> [&Expr; 3] {
        [&self.start, &self.stop, &self.step]
    }

    pub fn bounds_mut(&mut self) -> [&mut Expr; 3] {
        [&mut self.start, &mut self.stop, &mut self.step]
    }

    /// The number of values, which is never negative. It traps only if a bound does.
    pub fn count(&self) -> Expr {
        let span = self.stop.clone() - self.start.clone();
        match self.step {
            Expr::Int(0) => Expr::Int(0),
            Expr::Int(step @ ..0) => (-span).ceil_div(Expr::Int(step.saturating_neg())).at_least_zero(),
            Expr::Int(_) => span.ceil_div(self.step.clone()).at_least_zero(),
            _ => Expr::call("fp::steps", super::Conduct::Pure, Type::Int64, [span, self.step.clone()]),
        }
    }

    /// Whether the C++ compiler can be expected to write out all its iterations.
    pub fn is_short(&self) -> bool {
        self.count().as_int().is_some_and(|count| count <= SHORT)
    }

    /// The value that comes `position` steps after the first.
    pub fn nth(&self, position: Expr) -> Expr {
        self.start.clone() + position * self.step.clone()
    }
}

/// A counted loop, whose iterations run in order. Its body changes neither the counter nor `stop` and `step`.
#[derive(Clone, Debug, PartialEq)]
pub struct For {
    pub axis: Axis,
    /// `Lt` or `Gt`, if the counter is compared with `stop` in that way whatever the step.
    pub test: Option<Binary>,
    /// Whether the counter is the loop's own. If not, it is a symbol, which keeps its last value.
    pub declares: bool,
    /// An empty state, which is passed before each test.
    pub guard: Option<SiteId>,
    /// Whether the iterations could run in any order, apart from their updates.
    pub independent: bool,
    /// Whether each iteration is a block of those of another loop.
    pub is_blocks: bool,
    pub hint: Option<Hint>,
    pub body: Vec<Stmt>,
}

impl For {
    pub fn new(axis: Axis, body: Vec<Stmt>) -> For {
        let test = axis.step.as_int().filter(|step| *step != 0);
        let test = test.map(|step| if step > 0 { Binary::Lt } else { Binary::Gt });
        For { axis, test, declares: true, guard: None, independent: false, is_blocks: false, hint: None, body }
    }

    /// Whether it takes the very values that its axis has, as a map would.
    pub fn follows_axis(&self) -> bool {
        let test = self
            .axis
            .step
            .as_int()
            .filter(|step| *step != 0)
            .map(|step| if step > 0 { Binary::Lt } else { Binary::Gt });
        test.is_some() && test == self.test
    }
}

/// How a loop is to be run.
#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    /// Unrolled that many times, or wholly.
    Unroll(Option<i64>),
    /// Not unrolled, which in a kernel would cost registers.
    Rolled,
    /// Shared among the team by OpenMP, with this kind of schedule and chunk size, or 0 for none.
    Share(&'static str, u32),
    /// In vector lanes, each with its own part of these totals, provided that the condition holds.
    Lanes(Vec<(Reduction, VarId)>, Option<Expr>),
}

/// Where the iterations of a map run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// On the thread that reaches the map.
    Sequential,
    /// Over the host's threads.
    Threads,
    /// Over the threads of the team that reaches the map, which then wait for each other.
    Team,
    /// A kernel, or the grid of the persistent one around it: over thread blocks if it holds a `GpuBlock` map, and else
    /// over all the threads.
    GpuGrid,
    /// Over the threads of one block of the enclosing kernel.
    GpuBlock,
}

/// A nest of counted loops, which the graph says may run in parallel. An axis may depend on those before it.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    /// After which its function or kernel is named.
    pub label: Name,
    pub spread: Spread,
    /// Outermost first. Their counters have 64 bits.
    pub axes: Vec<Axis>,
    /// The graph's word that iterations which differ in one of so many leading axes are independent, but for updates.
    pub promised: usize,
    pub division: Division,
    /// Whether the graph asks for unrolling.
    pub unroll: bool,
    /// The size of the team; 0 leaves the choice to OpenMP.
    pub omp_threads: u32,
    /// OpenMP's kind of schedule and its chunk size, or 0 for none. Without it, threads take even shares.
    pub omp_schedule: Option<(&'static str, u32)>,
    /// The threads of a block in each dimension, if the graph chooses them.
    pub gpu_block_size: Option<Vec<Expr>>,
    pub occupancy: Occupancy,
    /// Whether it is a kernel without axes, whose whole grid runs the body once.
    pub is_persistent: bool,
    /// One iteration. No jump leaves it.
    pub body: Vec<Stmt>,
}

/// What the GPU's compiler is told about how many of a kernel's threads run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupancy {
    /// The most threads in a block, if the graph says more than the block does, and the fewest blocks on a processor.
    Bounded {
        threads: Option<i64>,
        blocks: Option<i64>,
    },
    Unbounded,
    /// The most for each thread.
    Registers(u32),
}

/// What has been decided about a map's threads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Division {
    /// The axes that may run in any order, and stand anywhere in the nest.
    pub free: Vec<VarId>,
    /// The axes that threads may divide, given the atomic updates inside.
    pub divided: Vec<VarId>,
    /// One thread does all the work unless these hold.
    pub conditions: Vec<Expr>,
    /// Whether the iterations are blocks of columns. The pass that made them has settled all of the above.
    pub is_blocks: bool,
    /// Whether some iterations have more work than others, so that each thread takes several shares far apart.
    pub is_uneven: bool,
}

impl Map {
    /// A map whose iterations are all independent, but for updates.
    pub fn new(label: impl Into<Name>, spread: Spread, axes: Vec<Axis>, body: Vec<Stmt>) -> Map {
        Map {
            label: label.into(),
            spread,
            promised: axes.len(),
            axes,
            division: Division::default(),
            unroll: false,
            omp_threads: 0,
            omp_schedule: None,
            gpu_block_size: None,
            occupancy: Occupancy::Bounded { threads: None, blocks: None },
            is_persistent: false,
            body,
        }
    }

    pub fn is_axis(&self, var: VarId) -> bool {
        self.axes.iter().any(|axis| axis.var == var)
    }

    /// Whether no axis depends on another.
    pub fn is_rectangular(&self) -> bool {
        self.axes.iter().flat_map(Axis::bounds).all(|bound| !bound.mentions(&|var| self.is_axis(var)))
    }
}

/// A team of the host's threads, each of which runs all of the body. The first error of any is thrown again after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Parallel {
    /// Declared here. Its fields `index` and `size` tell a thread its place.
    pub team: VarId,
    /// One thread does the work unless this holds.
    pub condition: Option<Expr>,
    /// 0 leaves the choice to OpenMP.
    pub threads: u32,
    /// An estimate of the iterations that the team shares, if it shares those of one map.
    pub iterations: Option<Expr>,
    pub body: Vec<Stmt>,
}
