//! What the programs of a run have in them, so that the generator cannot lose a feature unnoticed.

use std::collections::BTreeSet;

use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::calls::{Case, WIDE};
use super::expr::{Expr, Operator, Symbol};
use super::number::{Number, Resolution};
use super::program::{ASSIGNED, Block, Element, Graph, Map, Operation, Output, Role, Selection};
use super::uses::for_each_block;

pub type Features = BTreeSet<String>;

const NAMED: &str = "size 0, size 1, wide map, nested map, shadowing map, three axes, step, negative step, \
    triangular range, dynamic range, own team size, collapse, nonatomic, update in place, two updates of one array, \
    indirect index, conditional write, resolving copy, copy into one element, overlapping copy, copy in a map, view, \
    view in a map, reference, aliasing arguments, zero stride, negative stride, assigned size, private transient, \
    reused private transient, shared transient in a map, setzero, stream, consume, nested graph, swapped symbols, \
    guarded division, loop, cycle, branch";

/// Everything that a run of a few hundred programs has.
pub fn expected() -> Features {
    let lifetimes =
        [Lifetime::Scope, Lifetime::State, Lifetime::Sdfg, Lifetime::Global, Lifetime::Persistent, Lifetime::External];
    let storages = [Storage::Default, Storage::Register, Storage::Heap, Storage::ThreadLocal];
    let schedules = [Schedule::Default, Schedule::Sequential, Schedule::Multicore];
    let mut all: Features = NAMED.split(", ").map(str::to_owned).collect();
    all.extend(Number::ALL.map(|ty| ty.to_string()));
    all.extend(Resolution::ALL.map(|resolution| format!("resolution {resolution:?}")));
    all.extend(lifetimes.map(|lifetime| format!("lifetime {lifetime:?}")));
    all.extend(storages.map(|storage| format!("storage {storage:?}")));
    all.extend(schedules.map(|schedule| format!("schedule {schedule:?}")));
    all
}

/// The same for programs that have been moved to the GPU.
pub fn expected_on_gpu() -> Features {
    let schedules = [Schedule::GpuDevice, Schedule::GpuThreadBlock, Schedule::named("GPU_Persistent")];
    let storages = [Storage::GpuGlobal, Storage::Pinned].map(|storage| format!("storage {storage:?}"));
    schedules.map(|schedule| format!("schedule {schedule:?}")).into_iter().chain(storages).collect()
}

pub fn of(case: &Case) -> Features {
    let mut survey = Survey::default();
    for call in &case.calls {
        survey.note("size 0", call.sizes[..3].contains(&0));
        survey.note("size 1", call.sizes[..3].contains(&1));
        survey.note("wide map", call.widest_map as i64 >= WIDE);
    }
    survey.graph(&case.program.graph);
    survey.found
}

#[derive(Default)]
struct Survey {
    found: Features,
    /// Those of the maps around.
    parameters: Vec<Symbol>,
    /// The names of the private transients that maps have used.
    privates: Vec<String>,
}

impl Survey {
    fn note(&mut self, feature: &str, present: bool) {
        self.found.extend(present.then(|| feature.to_owned()));
    }

    fn graph(&mut self, graph: &Graph) {
        for (container, _) in graph.containers.iter().zip(graph.uses()).filter(|(_, used)| used.any()) {
            let strides = &container.layout.strides;
            self.found.insert(container.ty.to_string());
            self.note("zero stride", strides.contains(&0.into()));
            self.note("negative stride", strides.iter().any(|stride| matches!(stride, Expr::Int(..0))));
            self.note("assigned size", container.layout.total.has_symbol(|name| name == ASSIGNED));
            match &container.role {
                Role::SameAs(_) => self.note("aliasing arguments", true),
                Role::View(_) => self.note("view", true),
                Role::Reference => self.note("reference", true),
                Role::Stream => self.note("stream", true),
                Role::Transient(transient) => {
                    self.found.insert(format!("lifetime {:?}", transient.lifetime));
                    self.found.insert(format!("storage {:?}", transient.storage));
                    self.note("setzero", transient.zeroed);
                }
                Role::Argument | Role::Connector { .. } => {}
            }
        }
        for_each_block(&graph.body, &mut |block| match block {
            Block::State(operations) => self.operations(graph, operations),
            Block::Loop { as_cycle, .. } => self.note(if *as_cycle { "cycle" } else { "loop" }, true),
            Block::Branch { .. } => self.note("branch", true),
            Block::Assign(..) => {}
        });
    }

    fn operations(&mut self, graph: &Graph, operations: &[Operation]) {
        for operation in operations {
            match operation {
                Operation::Tasklet { inputs, outputs } => self.tasklet(inputs, outputs),
                Operation::Map(map) => self.map(graph, map),
                Operation::Copy { from, to, resolution } => {
                    let into_one = to.axes.iter().all(|axis| matches!(axis, Selection::At(_)));
                    self.note("resolving copy", resolution.is_some());
                    self.note("copy into one element", resolution.is_some() && into_one);
                    self.note("overlapping copy", from.container == to.container);
                    self.note("copy in a map", !self.parameters.is_empty());
                }
                Operation::Nested { graph, symbols } => {
                    self.note("nested graph", true);
                    self.note("swapped symbols", symbols.contains(&('N', 'M'.into())));
                    let outer = std::mem::take(&mut self.privates);
                    self.graph(graph);
                    self.privates = outer;
                }
                Operation::Consume { body, .. } => {
                    self.note("consume", true);
                    self.operations(graph, body);
                }
                Operation::SetReference { .. } => {}
            }
        }
    }

    fn tasklet(&mut self, inputs: &[Element], outputs: &[Output]) {
        for (position, Output { target, resolution, nonatomic, condition, .. }) in outputs.iter().enumerate() {
            let same_array = |other: &Output| other.resolution.is_some() && other.target.container == target.container;
            let same_element = |input: &Element| input.container == target.container && input.index == target.index;
            self.found.extend(resolution.map(|resolution| format!("resolution {resolution:?}")));
            self.note("nonatomic", *nonatomic);
            self.note("conditional write", condition.is_some());
            self.note("indirect index", target.index.iter().any(|index| index.has(&|part| *part == Expr::Input(0))));
            self.note("two updates of one array", resolution.is_some() && outputs[..position].iter().any(same_array));
            self.note("update in place", self.parameters.len() > 1 && inputs.iter().any(same_element));
        }
    }

    fn map(&mut self, graph: &Graph, map: &Map) {
        let around = self.parameters.len();
        self.found.insert(format!("schedule {:?}", map.schedule));
        self.note("nested map", around > 0);
        self.note("three axes", map.axes.len() == 3);
        self.note("dynamic range", map.dynamic.is_some());
        self.note("own team size", map.threads > 0);
        self.note("collapse", map.collapse > 1);
        for (name, range) in &map.axes {
            let leans = |end: &Expr| end.has_symbol(|name| self.parameters.contains(&name));
            self.note("triangular range", leans(&range.start) || leans(&range.stop));
            self.note("shadowing map", self.parameters.contains(name));
            self.note(if range.runs_down() { "negative step" } else { "step" }, range.step != 1.into());
            self.note(
                "guarded division",
                matches!(&range.stop, Expr::Binary(Operator::FloorDiv, by) if by[1] == 'D'.into()),
            );
            self.parameters.push(*name);
        }
        for &id in &map.locals {
            match &graph.containers[id].role {
                Role::Transient(transient) if transient.private => {
                    let reused = self.privates.contains(&graph.name(id));
                    self.note(if reused { "reused private transient" } else { "private transient" }, true);
                    self.privates.push(graph.name(id));
                }
                Role::Transient(_) => self.note("shared transient in a map", true),
                _ => self.note("view in a map", true),
            }
        }
        self.operations(graph, &map.body);
        self.parameters.truncate(around);
    }
}
