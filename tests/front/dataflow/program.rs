//! A dataflow program, as the generator makes it and the interpreter runs it.

use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::expr::{Expr, Symbol};
use super::number::{Number, Resolution};

/// The symbols that a call is given: three sizes, and a divisor that may be zero.
pub const GIVEN: [Symbol; 4] = ['N', 'M', 'K', 'D'];
/// The size that edges assign.
pub const ASSIGNED: Symbol = 'S';
/// What a map's dynamic input is called.
pub const DYNAMIC: Symbol = 'n';

/// A container's place in its graph.
pub type Id = usize;

#[derive(Clone, Debug)]
pub struct Program {
    /// It also decides the sizes and the content of the arguments.
    pub seed: u64,
    /// The type of the given symbols.
    pub size_type: Number,
    /// How often it is called between init and exit.
    pub calls: u32,
    /// Whether its arguments are in pinned memory.
    pub on_gpu: bool,
    pub graph: Graph,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Those that the body does not use are left out of the compiled graph.
    pub containers: Vec<Container>,
    pub body: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub ty: Number,
    pub layout: Layout,
    pub role: Role,
}

/// A scalar has no axes.
#[derive(Clone, Debug)]
pub struct Layout {
    pub shape: Vec<Expr>,
    pub strides: Vec<Expr>,
    /// The number of elements in its memory.
    pub total: Expr,
    /// Where in its memory the first element is.
    pub start: Expr,
}

#[derive(Clone, Debug)]
pub enum Role {
    Argument,
    /// An argument for which the caller passes the memory of another.
    SameAs(Id),
    /// A container of the outer graph, or with an outer index for `row`, only that part of it.
    Connector {
        outer: Id,
        row: Option<Expr>,
    },
    Transient(Transient),
    View(Window),
    Reference,
    Stream,
}

#[derive(Clone, Debug)]
pub struct Transient {
    pub lifetime: Lifetime,
    pub storage: Storage,
    pub zeroed: bool,
    /// Whether no value passes from one iteration to another, in the maps that have it as a local.
    pub private: bool,
}

#[derive(Clone, Debug)]
pub enum Block {
    State(Vec<Operation>),
    /// A loop region, or else a cycle of states.
    Loop {
        variable: Symbol,
        range: Range,
        as_cycle: bool,
        body: Vec<Block>,
    },
    Branch {
        test: Test,
        then: Vec<Block>,
        otherwise: Vec<Block>,
    },
    Assign(Symbol, Expr),
}

#[derive(Clone, Debug)]
pub enum Test {
    Holds(Expr),
    IsOdd(Element),
}

#[derive(Clone, Debug)]
pub enum Operation {
    Tasklet {
        inputs: Vec<Element>,
        outputs: Vec<Output>,
    },
    Map(Map),
    Copy {
        from: Window,
        to: Window,
        resolution: Option<Resolution>,
    },
    /// Each inner symbol gets the value of an outer expression.
    Nested {
        graph: Graph,
        symbols: Vec<(Symbol, Expr)>,
    },
    SetReference {
        reference: Id,
        target: Window,
    },
    /// In the body, an input from the stream is the item at hand.
    Consume {
        stream: Id,
        body: Vec<Operation>,
    },
}

#[derive(Clone, Debug)]
pub struct Map {
    pub axes: Vec<(Symbol, Range)>,
    pub schedule: Schedule,
    /// 0 leaves the choice to OpenMP.
    pub threads: u32,
    pub omp_schedule: Option<(&'static str, u32)>,
    /// How many of the leading axes may run concurrently.
    pub collapse: usize,
    /// Where the symbol [`DYNAMIC`] comes from.
    pub dynamic: Option<Element>,
    /// The containers whose access nodes are inside the map.
    pub locals: Vec<Id>,
    pub body: Vec<Operation>,
}

/// As in Python. Only a constant step is negative.
#[derive(Clone, Debug)]
pub struct Range {
    pub start: Expr,
    pub stop: Expr,
    pub step: Expr,
}

#[derive(Clone, Debug)]
pub struct Element {
    pub container: Id,
    pub index: Vec<Expr>,
    /// Whether the tasklet gets the whole array and indexes it in its code, perhaps by its earlier inputs.
    pub in_code: bool,
}

#[derive(Clone, Debug)]
pub struct Window {
    pub container: Id,
    pub axes: Vec<Selection>,
}

#[derive(Clone, Debug)]
pub enum Selection {
    At(Expr),
    Over(Range),
}

#[derive(Clone, Debug)]
pub struct Output {
    pub target: Element,
    pub value: Expr,
    pub condition: Option<Expr>,
    pub resolution: Option<Resolution>,
    pub nonatomic: bool,
}

impl Range {
    pub fn new(start: impl Into<Expr>, stop: impl Into<Expr>, step: impl Into<Expr>) -> Range {
        Range { start: start.into(), stop: stop.into(), step: step.into() }
    }

    pub fn runs_down(&self) -> bool {
        matches!(self.step, Expr::Int(..0))
    }
}

impl Layout {
    pub fn dense(shape: Vec<Expr>) -> Layout {
        let product = |sizes: &[Expr]| sizes.iter().fold(Expr::Int(1), |product, size| product.times(size));
        let strides = (1..=shape.len()).map(|after| product(&shape[after..])).collect();
        Layout { strides, total: product(&shape), start: Expr::Int(0), shape }
    }
}

impl Element {
    pub fn new(container: Id, index: Vec<Expr>) -> Element {
        Element { container, index, in_code: false }
    }

    pub fn window(self) -> Window {
        Window { container: self.container, axes: self.index.into_iter().map(Selection::At).collect() }
    }
}

impl Output {
    pub fn plain(target: Element, value: Expr) -> Output {
        Output { target, value, condition: None, resolution: None, nonatomic: false }
    }
}

impl Map {
    pub fn new(axes: Vec<(Symbol, Range)>, body: Vec<Operation>) -> Map {
        let schedule = Schedule::Default;
        Map { axes, schedule, threads: 0, omp_schedule: None, collapse: 1, dynamic: None, locals: Vec::new(), body }
    }
}
