//! Makes a kernel and its launch from a map over the grid.

use flowprobe_ir::{Result, Type};
use rustc_hash::FxHashSet;

use super::arrays::{Arrays, Placer, array_bytes, element_type, share_results, walk_block_level};
use super::block::{Barriers, block_map, is_common, knows_threads, varying_in, write_once};
use super::bounds::{Locals, larger};
use super::effects::Effects;
use super::nest::{LETTERS, Nest, Team, fastest_axis};
use super::{Gpu, Queue, memory, parameters, thread};
use crate::tree::{Ex, Launch, Map, Spread, Stmt, VarId, Vars, walk};

/// The most threads in a block, for both vendors.
const MOST_THREADS: i64 = 1024;

/// The size of a thread block.
enum Block {
    /// The runtime picks it, from the extent of the map.
    Fitted,
    Constant([i64; 3]),
    /// The host computes it from these sizes.
    Within(Vec<Ex>),
}

impl Block {
    fn within(sizes: Vec<Ex>) -> Block {
        let Some(constants) = sizes.iter().map(Ex::as_int).collect::<Option<Vec<_>>>() else {
            return Block::Within(sizes);
        };
        let size = |dimension: usize, most: i64| constants.get(dimension).map_or(1, |size| (*size).clamp(1, most));
        let x = size(0, MOST_THREADS);
        let y = size(1, MOST_THREADS / x);
        Block::Constant([x, y, size(2, (MOST_THREADS / (x * y)).min(64))])
    }

    /// The block that the graph asks for. As in DaCe, sizes beyond the map's last dimension multiply that one's.
    fn given(sizes: &[Ex], dimensions: usize) -> Block {
        let (kept, extra) = sizes.split_at((dimensions.max(1) - 1).min(sizes.len()));
        let last = extra.iter().cloned().fold(Ex::Int(1), |product, size| product * size);
        Block::within(if dimensions == 0 { Vec::new() } else { [kept, &[last]].concat() })
    }

    /// The smallest block that holds each of the thread-block maps.
    fn around(maps: &[&Map], locals: &Locals) -> Block {
        const GUESS: [i64; 3] = [32, 4, 2];
        let mut sizes: Vec<Ex> = Vec::new();
        for map in maps {
            for (dimension, count) in Nest::new(&map.axes, None).counts().iter().enumerate() {
                let size = locals.upper_bound(count).unwrap_or(Ex::Int(GUESS[dimension]));
                match sizes.get_mut(dimension) {
                    Some(known) => *known = larger(known.clone(), size),
                    None => sizes.push(size),
                }
            }
        }
        Block::within(sizes)
    }

    fn known_sizes(&self) -> [Option<i64>; 3] {
        match self {
            Block::Constant(sizes) => sizes.map(Some),
            Block::Within(sizes) => [0, 1, 2].map(|dimension| (dimension >= sizes.len()).then_some(1)),
            Block::Fitted => [None; 3],
        }
    }

    fn most_threads(&self) -> Ex {
        match self {
            Block::Fitted => Ex::text("fp::gpu::block_threads"),
            Block::Constant(sizes) => Ex::Int(sizes.iter().product()),
            Block::Within(_) => Ex::Int(MOST_THREADS),
        }
    }

    fn argument(&self) -> Option<Ex> {
        match self {
            Block::Fitted => None,
            Block::Constant(sizes) => Some(Ex::call("dim3", sizes.map(Ex::Int))),
            Block::Within(sizes) => Some(Ex::call("fp::gpu::block_within", [extent(sizes), Ex::Int(MOST_THREADS)])),
        }
    }
}

/// An integer as an element of a braced list, which allows no narrowing.
pub(super) fn wide(value: &Ex) -> Ex {
    if value.as_int().is_some() { value.clone() } else { value.clone().cast(Type::Int64) }
}

fn extent(counts: &[Ex]) -> Ex {
    Ex::braces(counts.iter().map(wide))
}

fn any_knows_threads(body: &[Stmt]) -> bool {
    let mut found = false;
    walk(body, &mut |stmt| found |= knows_threads(stmt));
    found
}

/// The statements that launch `map` as a kernel.
pub(super) fn launch(gpu: &mut Gpu, queue: &Queue, mut map: Map) -> Result<Stmt> {
    thread::silence_sites(&mut map.body);
    let vars = &mut gpu.program.vars;
    thread::hold_overlapping_copies(&mut map.body, vars);
    let locals = Locals::of(&map.axes, &map.body);
    let mut block_maps = Vec::new();
    walk_block_level(&map.body, &mut |stmt| block_maps.extend(block_map(stmt)));
    let (by_blocks, knows_threads) = (!block_maps.is_empty(), any_knows_threads(&map.body));
    let is_free = !by_blocks && !knows_threads && map.gpu_block_size.is_none();
    let nest = Nest::new(&map.axes, is_free.then(|| fastest_axis(&map.axes, &map.body)).flatten());
    let block = match &map.gpu_block_size {
        _ if by_blocks => Block::around(&block_maps, &locals),
        Some(sizes) => Block::given(sizes, nest.dimensions.len()),
        None if knows_threads => Block::given(&[Ex::Int(32)], nest.dimensions.len()),
        None => Block::Fitted,
    };

    if by_blocks {
        share_results(&map.body, knows_threads, vars);
    }
    let cooperative = by_blocks || knows_threads;
    let mut arrays = Placer::place(&mut map.body, cooperative, &locals, vars)?;
    if by_blocks {
        cooperate(&mut map.body, &block, &arrays, vars);
    }
    let (mut loops, folded) = nest.loops(if by_blocks { Team::Blocks } else { Team::Grid }, map.body, vars);
    spread_block_maps(&mut loops, Team::Block(block.known_sizes()), vars);
    let mut body = std::mem::take(&mut arrays.prologue);
    body.extend(loops);
    thread::finish(&mut body, vars);

    // Code that asks for its block's number expects a block for each iteration.
    let fold = folded
        .iter()
        .filter(|_| !knows_threads)
        .map(|dimension| Ex::text(format!("fp::gpu::fold_{}", LETTERS[*dimension])));
    let arguments = [gpu.context.clone(), extent(&nest.counts())].into_iter().chain(block.argument());
    let arguments = arguments.chain(fold.reduce(|a, b| Ex::binary("|", a, b)));
    let shape = Ex::call(if by_blocks { "fp::gpu::per_block" } else { "fp::gpu::per_thread" }, arguments);
    let (mut host, shape) = allocate_scratch(gpu, queue, &arrays, shape);
    let parameters = parameters::bind(gpu, &mut body, !cooperative, &mut host)?;
    let head = queue.head(gpu).into();
    let (shared_bytes, most_threads) = (arrays.shared_bytes, block.most_threads());
    let launch = Launch { name: map.label, head, shape, shared_bytes, most_threads, parameters, body };
    let launch = Stmt::Launch(Box::new(launch));
    Ok(if host.is_empty() { launch } else { Stmt::Block([host, vec![launch]].concat()) })
}

/// Settles, in a kernel with thread-block maps, who writes and where the barriers are.
fn cooperate(body: &mut Vec<Stmt>, block: &Block, arrays: &Arrays, vars: &mut Vars) {
    write_once(body, vars);
    let vars = &*vars;
    // A block may go on to another iteration, which reuses the block's own memory but no other.
    let is_reused = |var: VarId| {
        is_common(vars, var) && arrays.prologue.iter().any(|stmt| matches!(stmt, Stmt::Declare(own, _) if *own == var))
    };
    let mut pending = Effects::of(body, vars).filtered(is_reused);
    Barriers { vars, watched: &|var| is_common(vars, var), varying: FxHashSet::default() }.list(body, &mut pending);
    guard_inner_sharing(body, block, &|var| arrays.shared_by_threads.contains(&var), vars);
}

/// Adds barriers inside the thread-block maps in which threads pass data to each other through shared memory. That is
/// only possible where every thread runs exactly one iteration.
fn guard_inner_sharing(body: &mut [Stmt], block: &Block, is_shared: &dyn Fn(VarId) -> bool, vars: &Vars) {
    for stmt in body {
        let Stmt::Map(map) = stmt else {
            stmt.for_each_list_mut(&mut |inner| guard_inner_sharing(inner, block, is_shared, vars));
            continue;
        };
        if map.spread != Spread::GpuBlock {
            guard_inner_sharing(&mut map.body, block, is_shared, vars);
            continue;
        }
        let counts = Nest::new(&map.axes, None).counts();
        let counts = [0, 1, 2].map(|dimension| counts.get(dimension).map_or(Some(1), Ex::as_int));
        let fills_block = counts.iter().all(Option::is_some) && counts == block.known_sizes();
        if let Some(varying) = varying_in(map, vars).filter(|_| fills_block) {
            Barriers { vars, watched: is_shared, varying }.list(&mut map.body, &mut Effects::default());
        }
    }
}

/// Replaces the outermost thread-block maps by each thread's share of them.
fn spread_block_maps(body: &mut [Stmt], team: Team, vars: &mut Vars) {
    for stmt in body {
        match stmt {
            Stmt::Map(map) if map.spread == Spread::GpuBlock => {
                let (loops, _) = Nest::new(&map.axes, None).loops(team, std::mem::take(&mut map.body), vars);
                *stmt = Stmt::Block(loops);
            }
            _ => stmt.for_each_list_mut(&mut |inner| spread_block_maps(inner, team, vars)),
        }
    }
}

/// The host's statements that provide the kernel's scratch memory, and the shape that it is enough for.
fn allocate_scratch(gpu: &mut Gpu, queue: &Queue, arrays: &Arrays, shape: Ex) -> (Vec<Stmt>, Ex) {
    if arrays.scratch.is_empty() {
        return (Vec::new(), shape);
    }
    let vars = &mut gpu.program.vars;
    let bytes = |per_block: bool| {
        let chosen = arrays.scratch.iter().filter(|scratch| scratch.per_block == per_block);
        chosen.fold(Ex::Int(0), |sum, each| sum + array_bytes(&element_type(vars, each.pointer), each.count.clone()))
    };
    let limited = Ex::call("fp::gpu::within_scratch", [shape, bytes(false), bytes(true)]);
    let shape = vars.add("shape", Type::Opaque("fp::gpu::Shape".into()));
    let mut host = vec![Stmt::Declare(shape, Some(limited))];
    for scratch in &arrays.scratch {
        let owners = Ex::from(shape).method(if scratch.per_block { "blocks" } else { "threads" }, []);
        host.extend(memory::temporary(gpu, queue, scratch.pointer, owners * scratch.count.clone()));
    }
    (host, shape.into())
}
