//! Moves a random program to the GPU, as far as the interpreter finds that it keeps its meaning.
//!
//! The arguments, and whatever the host's own code touches, are in pinned memory. So a missing wait shows too.

use fastrand::Rng;
use flowprobe::ir::{Lifetime, Schedule, Storage};

use super::calls::{Case, USUAL};
use super::expr::Expr;
use super::program::{Block, Container, GIVEN, Graph, Id, Map, Operation, Program, Range, Role, Test, Transient};
use super::uses::for_each_block;
use super::{features, generate, interpret};

/// The program with this seed. Its outermost maps are kernels, or else the maps of one persistent kernel.
pub fn program(seed: u64) -> Program {
    let (mut program, mut rng) = (Program { on_gpu: true, ..generate::program(seed) }, Rng::with_seed(seed));
    let has_streams = has_streams(&program.graph);
    // A block's threads cannot hand over values in registers.
    let has = features::of(&Case { program: program.clone(), calls: Vec::new() });
    let allows_blocks = !has.contains("storage Register");
    for at in 0..nth_map(&mut program.graph, usize::MAX, &mut |_| {}) {
        let with_blocks = rng.bool() && allows_blocks;
        let attempts: [&dyn Fn(&mut Map); 3] = [&|map| kernel(map, with_blocks), &|map| kernel(map, false), &split];
        _ = attempts.iter().any(|attempt| {
            let mut changed = program.clone();
            nth_map(&mut changed.graph, at, &mut |map| attempt(map));
            interpret::run(&changed, USUAL).map(|_| program = changed).is_ok()
        });
    }
    let lasts = |each: &Container| {
        matches!(each.role, Role::Transient(Transient { lifetime: Lifetime::Persistent | Lifetime::External, .. }))
    };
    if rng.u32(..4) == 0 && !has_streams && !program.graph.containers.iter().any(lasts) {
        let whole = Program { graph: persistent(&program.graph), ..program.clone() };
        _ = interpret::run(&whole, USUAL).map(|_| program = whole);
    }
    place(&mut program.graph, false);
    program
}

/// A persistent kernel cannot allocate while it runs. Kernels share a temporary unless each is proved to start it anew.
pub fn may_be_refused(case: &Case, verdict: &str) -> bool {
    verdict.contains("no bound on the size")
        || (verdict.contains("which is in host memory") && features::of(case).contains("reused private transient"))
}

fn states(blocks: &mut [Block], visit: &mut dyn FnMut(&mut Vec<Operation>)) {
    for block in blocks {
        match block {
            Block::State(operations) => visit(operations),
            Block::Loop { body, .. } => states(body, visit),
            Block::Branch { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|arm| states(arm, visit)),
            Block::Assign(..) => {}
        }
    }
}

fn has_streams(graph: &Graph) -> bool {
    let mut found = graph.containers.iter().any(|each| matches!(each.role, Role::Stream));
    for_each_block(&graph.body, &mut |block| {
        found |= matches!(block, Block::State(all) if all.iter().any(nests_streams))
    });
    found
}

fn nests_streams(operation: &Operation) -> bool {
    match operation {
        Operation::Nested { graph, .. } => has_streams(graph),
        Operation::Map(map) => map.body.iter().any(nests_streams),
        _ => false,
    }
}

/// Changes one of the outermost maps that use no stream, and returns how many there are.
fn nth_map(graph: &mut Graph, at: usize, change: &mut dyn FnMut(&mut Map)) -> usize {
    let (mut count, whole) = (0, graph.clone());
    states(&mut graph.body, &mut |operations| {
        for operation in operations {
            let used = whole.used_by(std::slice::from_ref(operation));
            match operation {
                _ if used.iter().any(|id| matches!(whole.containers[*id].role, Role::Stream)) => {}
                Operation::Map(map) if !map.body.iter().any(nests_streams) => {
                    if count == at {
                        change(map);
                    }
                    count += 1;
                }
                Operation::Nested { graph, .. } => count += nth_map(graph, at.wrapping_sub(count), change),
                _ => {}
            }
        }
    });
    count
}

fn spread(map: &mut Map, schedule: Schedule) {
    (map.schedule, map.collapse, map.threads, map.omp_schedule) = (schedule, map.axes.len(), 0, None);
}

fn kernel(map: &mut Map, with_blocks: bool) {
    spread(map, Schedule::GpuDevice);
    for operation in map.body.iter_mut().filter(|_| with_blocks) {
        if let Operation::Map(inner) = operation {
            spread(inner, Schedule::GpuThreadBlock);
        }
    }
}

/// A kernel over the first axis alone if the map is parallel, and else a kernel of one thread.
fn split(map: &mut Map) {
    let mut inner = Map { schedule: Schedule::Sequential, threads: 0, omp_schedule: None, collapse: 1, ..map.clone() };
    let is_parallel = map.schedule != Schedule::Sequential && map.axes.len() > 1 && map.dynamic.is_none();
    let axis = if is_parallel { inner.axes.remove(0) } else { ('z', Range::new(0, 1, 1)) };
    *map = Map::new(vec![axis], vec![Operation::Map(inner)]);
    kernel(map, false);
}

fn persistent(graph: &Graph) -> Graph {
    let (mut inner, mut outer) = (graph.clone(), graph.containers.clone());
    for (id, container) in inner.containers.iter_mut().enumerate() {
        match container.role {
            Role::Argument | Role::SameAs(_) => {
                (container.role, container.layout.start) = (Role::Connector { outer: id, row: None }, 0.into())
            }
            _ => outer[id].role = Role::Reference,
        }
    }
    let nested = Operation::Nested { graph: inner, symbols: GIVEN.map(|name| (name, Expr::from(name))).into() };
    let map =
        Map { schedule: Schedule::named("GPU_Persistent"), ..Map::new(vec![('z', Range::new(0, 1, 1))], vec![nested]) };
    Graph { containers: outer, body: vec![Block::State(vec![Operation::Map(map)])] }
}

fn is_kernel(map: &Map) -> bool {
    map.schedule == Schedule::GpuDevice || map.schedule.is_gpu_persistent()
}

/// Gives the transients their storage.
fn place(graph: &mut Graph, in_kernel: bool) {
    fn inside(operations: &mut [Operation], in_kernel: bool, kernels: &mut Vec<Operation>) {
        for operation in operations {
            match operation {
                Operation::Nested { graph, .. } => place(graph, in_kernel),
                Operation::Map(map) => {
                    kernels.extend(is_kernel(map).then(|| Operation::Map(map.clone())));
                    let in_kernel = in_kernel || is_kernel(map);
                    inside(&mut map.body, in_kernel, kernels);
                }
                _ => {}
            }
        }
    }
    let (mut kernels, by_host) = (Vec::new(), used_by_host(graph));
    states(&mut graph.body, &mut |operations| inside(operations, in_kernel, &mut kernels));
    let by_kernels = graph.used_by(&kernels);
    for (id, container) in graph.containers.iter_mut().enumerate() {
        let Role::Transient(own) = &mut container.role else { continue };
        if in_kernel || (own.private && by_kernels.contains(&id) && !by_host.contains(&id)) {
            own.storage = if own.storage == Storage::Register { Storage::Register } else { Storage::Default };
            own.lifetime = if own.private { Lifetime::Scope } else { own.lifetime.clone() };
        } else if !own.private || by_kernels.contains(&id) {
            let may_leave = !by_host.contains(&id);
            // The host of these tests has only plain memory for workspaces.
            own.lifetime = if own.lifetime == Lifetime::External { Lifetime::Persistent } else { own.lifetime.clone() };
            own.storage = if may_leave { Storage::GpuGlobal } else { Storage::Pinned };
        }
    }
}

/// The containers that anything other than a kernel or a copy between arrays uses.
fn used_by_host(graph: &Graph) -> Vec<Id> {
    let mut used = Vec::new();
    for_each_block(&graph.body, &mut |block| match block {
        Block::State(operations) => {
            let is_queued = |operation: &&Operation| match operation {
                Operation::Map(map) => is_kernel(map),
                other => matches!(other, Operation::Copy { .. }) && !has_streams(graph),
            };
            let own = Vec::from_iter(operations.iter().filter(|operation| !is_queued(operation)).cloned());
            used.extend(graph.used_by(&own));
        }
        Block::Branch { test: Test::IsOdd(element), .. } => {
            used.extend(graph.used_by(&[Operation::Tasklet { inputs: vec![element.clone()], outputs: Vec::new() }]))
        }
        _ => {}
    });
    used
}
