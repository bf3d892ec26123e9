//! Makes a kernel and its launch from a map over the grid.

use flowprobe_ir::{Result, Type};
use rustc_hash::FxHashSet;

use super::arrays::{Arrays, Placer, Sizes, array_bytes, share_results};
use super::block::{Barriers, block_map, is_common, knows_threads, varying_in, write_once};
use super::nest::{LETTERS, Nest, Team, fastest_axis};
use super::{Gpu, Queue, memory, parameters, thread};

use crate::analysis::effects::{Effects, ignores_overlap, mixes_arguments};
use crate::analysis::ranges::Ranges;
use crate::loops::{
    Binary, Conduct, Expr, Launch, Map, Program, Sites, Spread, Stmt, VarId, Vars, any, class, unknown,
};

/// The most threads in a block, for both vendors.
const MOST_THREADS: i64 = 1024;

/// The size of a thread block.
enum Block {
    /// The runtime picks it, from the extent of the map.
    Fitted,
    Constant([i64; 3]),
    /// The host computes it from these sizes.
    Within(Vec<Expr>),
}

impl Block {
    fn within(sizes: Vec<Expr>) -> Block {
        let Some(constants) = sizes.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() else {
            return Block::Within(sizes);
        };
        let size = |dimension: usize, most: i64| constants.get(dimension).map_or(1, |size| (*size).clamp(1, most));
        let x = size(0, MOST_THREADS);
        let y = size(1, MOST_THREADS / x);
        Block::Constant([x, y, size(2, (MOST_THREADS / (x * y)).min(64))])
    }

    /// The block that the graph asks for. As in DaCe, sizes beyond the map's last dimension multiply that one's.
    fn given(sizes: &[Expr], dimensions: usize) -> Block {
        let (kept, extra) = sizes.split_at((dimensions.max(1) - 1).min(sizes.len()));
        let last = extra.iter().cloned().fold(Expr::Int(1), |product, size| product * size);
        Block::within(if dimensions == 0 { Vec::new() } else { [kept, &[last]].concat() })
    }

    /// The smallest block that holds each of the thread-block maps, given bounds on their counts.
    fn around(maps: &[Vec<Option<Expr>>]) -> Block {
        const GUESS: [i64; 3] = [32, 4, 2];
        let mut sizes: Vec<Expr> = Vec::new();
        for counts in maps {
            for (dimension, count) in counts.iter().enumerate() {
                let size = count.clone().unwrap_or(Expr::Int(GUESS[dimension]));
                match sizes.get_mut(dimension) {
                    Some(known) => *known = known.clone().max(size),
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

    fn most_threads(&self) -> Expr {
        match self {
            Block::Fitted => Expr::named("fp::gpu::block_threads", Type::Int32),
            Block::Constant(sizes) => Expr::Int(sizes.iter().product()),
            Block::Within(_) => Expr::Int(MOST_THREADS),
        }
    }

    fn argument(&self) -> Option<Expr> {
        match self {
            Block::Fitted => None,
            Block::Constant(sizes) => Some(shaping("dim3", sizes.map(Expr::Int))),
            Block::Within(sizes) => Some(shaping("fp::gpu::block_within", [extent(sizes), Expr::Int(MOST_THREADS)])),
        }
    }
}

/// One of the runtime's functions that work out a block or a grid.
fn shaping(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(name, Conduct::Pure, unknown(), arguments)
}

fn extent(counts: &[Expr]) -> Expr {
    Expr::list(counts.iter().cloned().map(Expr::index))
}

/// The bounds that the host can compute on what varies inside a kernel: on the counts of each thread-block map, and on
/// the sizes of arrays.
fn bounds(map: &Map, effects: &Effects, vars: &Vars) -> (Vec<Vec<Option<Expr>>>, Sizes) {
    let (mut counts, mut sizes) = (Vec::new(), Sizes::default());
    Ranges::new(&map.axes, &map.body, effects, vars).walk(
        &map.body,
        &mut |stmt, ranges| match (stmt, block_map(stmt)) {
            (_, Some(inner)) => {
                counts.push(Nest::new(&inner.axes, None).counts().iter().map(|count| ranges.most(count)).collect())
            }
            (Stmt::Allocate(allocate), _) if effects.declared.contains(&allocate.pointer) => {
                // Where several statements allocate one array, it has to be large enough for each.
                let size = ranges.most(&allocate.count);
                let known = sizes.entry(allocate.pointer).or_insert(size.clone());
                *known = known.take().zip(size).map(|(known, size)| known.max(size));
            }
            _ => {}
        },
    );
    (counts, sizes)
}

/// The statements that launch `map` as a kernel.
pub(super) fn launch(gpu: &mut Gpu, queue: &Queue, mut map: Map) -> Result<Stmt> {
    let Program { vars, sites, .. } = &mut *gpu.program;
    thread::silence_sites(&map.body, sites);
    thread::hold_overlapping_copies(&mut map.body, vars);
    let effects = Effects::of(&map.body);
    let ignores_overlap = !mixes_arguments(&effects, vars) || ignores_overlap(&map.body, &effects, vars);
    let (block_maps, sizes) = bounds(&map, &effects, vars);
    let (by_blocks, knows_threads) = (!block_maps.is_empty(), any(&map.body, &knows_threads));
    let is_free = !by_blocks && !knows_threads && map.gpu_block_size.is_none();
    let nest = Nest::new(&map.axes, is_free.then(|| fastest_axis(&map.axes, &map.body)).flatten());
    let block = match &map.gpu_block_size {
        _ if by_blocks => Block::around(&block_maps),
        Some(sizes) => Block::given(sizes, nest.dimensions.len()),
        None if knows_threads => Block::given(&[Expr::Int(32)], nest.dimensions.len()),
        None => Block::Fitted,
    };

    if by_blocks {
        share_results(&map.body, knows_threads, vars);
    }
    let cooperative = by_blocks || knows_threads;
    let mut arrays = Placer::place(&mut map.body, cooperative, &sizes, vars)?;
    if by_blocks {
        cooperate(&mut map.body, &block, &arrays, vars, sites);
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
        .map(|dimension| Expr::named(format!("fp::gpu::fold_{}", LETTERS[*dimension]), Type::Int32));
    let arguments = [gpu.context.clone(), extent(&nest.counts())].into_iter().chain(block.argument());
    let arguments = arguments.chain(fold.reduce(|a, b| Expr::binary(Binary::BitOr, a, b)));
    let shape = shaping(if by_blocks { "fp::gpu::per_block" } else { "fp::gpu::per_thread" }, arguments);
    let (mut host, shape) = allocate_scratch(gpu, queue, &arrays, shape);
    let parameters = parameters::bind(
        gpu,
        &mut body,
        parameters::Promises { independent: !cooperative, ignores_overlap },
        &mut host,
    )?;
    let head = queue.head(gpu).into();
    let (shared_bytes, most_threads) = (arrays.shared_bytes, block.most_threads());
    let launch = Launch { name: map.label, head, shape, shared_bytes, most_threads, parameters, body };
    let launch = Stmt::Launch(Box::new(launch));
    Ok(if host.is_empty() { launch } else { Stmt::Block([host, vec![launch]].concat()) })
}

/// Settles, in a kernel with thread-block maps, who writes and where the barriers are.
fn cooperate(body: &mut Vec<Stmt>, block: &Block, arrays: &Arrays, vars: &mut Vars, sites: &Sites) {
    write_once(body, vars, sites);
    let vars = &*vars;
    // A block may go on to another iteration, which reuses the block's own memory but no other.
    let is_reused = |var: VarId| {
        is_common(vars, var) && arrays.prologue.iter().any(|stmt| matches!(stmt, Stmt::Declare(own, _) if *own == var))
    };
    let mut pending = Effects::of(body).filtered(is_reused);
    Barriers { vars, sites, watched: &|var| is_common(vars, var), varying: FxHashSet::default() }
        .list(body, &mut pending);
    guard_inner_sharing(body, block, &|var| arrays.shared_by_threads.contains(&var), vars, sites);
}

/// Adds barriers inside the thread-block maps in which threads pass data to each other through shared memory. That is
/// only possible where every thread runs exactly one iteration.
fn guard_inner_sharing(
    body: &mut [Stmt],
    block: &Block,
    is_shared: &dyn Fn(VarId) -> bool,
    vars: &Vars,
    sites: &Sites,
) {
    for stmt in body {
        let Stmt::Map(map) = stmt else {
            stmt.for_each_list_mut(&mut |inner| guard_inner_sharing(inner, block, is_shared, vars, sites));
            continue;
        };
        if map.spread != Spread::GpuBlock {
            guard_inner_sharing(&mut map.body, block, is_shared, vars, sites);
            continue;
        }
        let counts = Nest::new(&map.axes, None).counts();
        let counts = [0, 1, 2].map(|dimension| counts.get(dimension).map_or(Some(1), Expr::as_int));
        let fills_block = counts.iter().all(Option::is_some) && counts == block.known_sizes();
        if let Some(varying) = varying_in(map).filter(|_| fills_block) {
            Barriers { vars, sites, watched: is_shared, varying }.list(&mut map.body, &mut Effects::default());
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
fn allocate_scratch(gpu: &mut Gpu, queue: &Queue, arrays: &Arrays, shape: Expr) -> (Vec<Stmt>, Expr) {
    if arrays.scratch.is_empty() {
        return (Vec::new(), shape);
    }
    let vars = &mut gpu.program.vars;
    let bytes = |per_block: bool| {
        let chosen = arrays.scratch.iter().filter(|scratch| scratch.per_block == per_block);
        chosen.fold(Expr::Int(0), |sum, each| sum + array_bytes(vars[each.pointer].element(), each.count.clone()))
    };
    let limited = shaping("fp::gpu::within_scratch", [shape, bytes(false), bytes(true)]);
    let var = vars.add("shape", class("gpu::Shape"));
    let (mut host, shape) = (vec![Stmt::Declare(var, Some(limited))], vars.value(var));
    for scratch in &arrays.scratch {
        let owners = shape.clone().method(if scratch.per_block { "blocks" } else { "threads" }, Type::Int64, []);
        host.extend(memory::temporary(gpu, queue, scratch.pointer, owners * scratch.count.clone()));
    }
    (host, shape)
}
