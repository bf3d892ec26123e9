//! Loops, maps and the teams of threads that run them.

use flowprobe_ir::Name;

use super::{Ex, Stmt, VarId};

/// The values `start`, `start + step`, ... before `stop`. The step has either sign.
///
/// ```
/// use flowprobe_codegen::tree::{Axis, Ex, Vars};
///
/// let var = Vars::default().add("i", flowprobe_ir::Type::Int64);
/// let axis = Axis { var, start: Ex::Int(1), stop: Ex::Int(8), step: Ex::Int(3) };
/// assert_eq!(axis.count(), Ex::Int(3));
/// ```
#[derive(Clone, Debug)]
pub struct Axis {
    /// The counter, which the loop or the map declares.
    pub var: VarId,
    /// The first value.
    pub start: Ex,
    /// The first value that is out of range: above the last for a positive step, and below it for a negative one.
    pub stop: Ex,
    /// Never zero.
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
}

/// A counting loop, whose iterations run in order unless its pragma says otherwise.
#[derive(Clone, Debug)]
pub struct For {
    /// The counter and its range. `stop` and `step` are evaluated for each iteration.
    pub axis: Axis,
    /// The text after `#pragma`, with `{}` for each of `pragma_operands`.
    pub pragma: Option<String>,
    /// Expressions rather than text, so that they get their final names.
    pub pragma_operands: Vec<Ex>,
    /// Whether the step is known to be positive, even if it is no constant.
    pub ascending: bool,
    /// A `Break` or `Continue` in it belongs to this loop.
    pub body: Vec<Stmt>,
}

/// Where the iterations of a map run, with `Default` resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// One after another, on the thread that reaches the map.
    Sequential,
    /// Over the host's threads.
    Threads,
    /// A kernel: over thread blocks if it holds a `GpuBlock` map, and else over all its threads.
    GpuGrid,
    /// Over the threads of one block of the enclosing kernel.
    GpuBlock,
}

/// Independent iterations. An axis may depend on those before it.
#[derive(Clone, Debug)]
pub struct Map {
    /// The map's label in the graph, after which its function or kernel is named.
    pub label: Name,
    /// The schedule, as far as it can be honoured at this place.
    pub spread: Spread,
    /// Outermost first. Passes may reorder them.
    pub axes: Vec<Axis>,
    /// How many leading axes may be divided among threads, given the `atomic` flags inside. On a GPU, all.
    pub divisible: usize,
    /// Whether the graph asks for unrolling, which short axes of constant length get.
    pub unroll: bool,
    /// The size of the team; 0 leaves the choice to OpenMP.
    pub omp_threads: u32,
    /// OpenMP's kind of schedule and its chunk size, or 0 for none. Without it, threads take even shares.
    pub omp_schedule: Option<(&'static str, u32)>,
    /// The threads of a block in each dimension, if the graph chooses them.
    pub gpu_block_size: Option<Vec<Ex>>,
    /// One iteration. No jump leaves it.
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

/// An OpenMP parallel region. The first error of any thread is thrown again after it.
#[derive(Clone, Debug)]
pub struct Parallel {
    /// Declared here: an `fp::Team`, which tells a thread its place.
    pub team: VarId,
    /// One thread does the work unless this holds.
    pub condition: Option<Ex>,
    /// 0 leaves the choice to OpenMP.
    pub threads: u32,
    /// Every thread runs all of it, and finds its share of the work from `team`.
    pub body: Vec<Stmt>,
}
