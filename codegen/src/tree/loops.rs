//! Loops, maps and the teams of threads that run them.

use flowprobe_ir::Name;

use super::{Ex, Stmt, VarId};

/// The values `start`, `start + step`, ... before `stop`. The step has either sign.
#[derive(Clone, Debug)]
pub struct Axis {
    pub var: VarId,
    pub start: Ex,
    pub stop: Ex,
    pub step: Ex,
}

impl Axis {
    /// From zero up to `extent`.
    pub fn upto(var: VarId, extent: Ex) -> Axis {
        Axis { var, start: Ex::Int(0), stop: extent, step: Ex::Int(1) }
    }

    /// The number of values, which is never negative.
    pub fn count(&self) -> Ex {
        let span = self.stop.clone() - self.start.clone();
        match self.step {
            Ex::Int(1) => span.at_least_zero(),
            Ex::Int(step @ 2..) => (span + Ex::Int(step - 1)).floor_div(Ex::Int(step)).at_least_zero(),
            _ => Ex::call("fp::ceil_div", [span, self.step.clone()]).at_least_zero(),
        }
    }

    /// The value that comes `position` steps after the first.
    pub(crate) fn nth(&self, position: Ex) -> Ex {
        self.start.clone() + position * self.step.clone()
    }

    /// Keeps the values whose positions lie in `slice`, an `fp::Slice`.
    pub(crate) fn narrow(&mut self, slice: VarId) {
        [self.start, self.stop] = ["begin", "end"].map(|end| self.nth(Ex::from(slice).field(end)));
    }
}

#[derive(Clone, Debug)]
pub struct For {
    pub axis: Axis,
    /// The text after `#pragma`, with `{}` for each of `pragma_operands`.
    pub pragma: Option<String>,
    pub pragma_operands: Vec<Ex>,
    /// Whether the step is known to be positive, even if it is no constant.
    pub ascending: bool,
    pub body: Vec<Stmt>,
}

/// Where the iterations of a map run, with `Default` resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Sequential,
    /// Over the host's threads.
    Threads,
    /// A kernel: over thread blocks if it holds a `GpuBlock` map, and else over all its threads.
    GpuGrid,
    GpuBlock,
}

/// Independent iterations. An axis may depend on those before it.
#[derive(Clone, Debug)]
pub struct Map {
    pub label: Name,
    pub spread: Spread,
    pub axes: Vec<Axis>,
    /// How many leading axes may be divided among threads, given the `atomic` flags inside. On a GPU, all.
    pub divisible: usize,
    pub unroll: bool,
    pub omp_threads: u32,
    pub omp_schedule: Option<(&'static str, u32)>,
    pub gpu_block_size: Option<Vec<Ex>>,
    pub body: Vec<Stmt>,
}

impl Map {
    /// Whether no axis depends on another.
    pub fn is_rectangular(&self) -> bool {
        let is_axis = |var| self.axes.iter().any(|axis| axis.var == var);
        self.axes.iter().flat_map(|axis| [&axis.start, &axis.stop, &axis.step]).all(|bound| !bound.mentions(&is_axis))
    }

    /// A map in which no two iterations write the same element, unless atomically.
    pub fn new(label: impl Into<Name>, spread: Spread, axes: Vec<Axis>, body: Vec<Stmt>) -> Map {
        let (label, divisible) = (label.into(), axes.len());
        Map {
            label,
            spread,
            axes,
            divisible,
            unroll: false,
            omp_threads: 0,
            omp_schedule: None,
            gpu_block_size: None,
            body,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Parallel {
    /// Declared here: an `fp::Team`, which tells a thread its place.
    pub team: VarId,
    /// One thread does the work unless this holds.
    pub condition: Option<Ex>,
    /// 0 leaves the choice to OpenMP.
    pub threads: u32,
    pub body: Vec<Stmt>,
}
