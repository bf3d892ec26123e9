//! Makes a kernel and its launch from a map over the grid.

use flowprobe_ir::{Result, Type};

use super::arrays::{Arrays, Owner, Placer, Sizes, array_bytes, share_results};
use super::block::{block_map, knows_threads};
use super::cooperate::{check_gathering, cooperate, expanded_warp};
use super::nest::{Nest, Team, fastest_axis};
use super::shape::{self, Block, FITTED_THREADS, shaping};
use super::{Gpu, Queue, memory, parameters, resident, thread};
use crate::analysis::effects::{Effects, ignores_overlap, mixes_arguments};
use crate::analysis::ranges::Ranges;
use crate::loops::{Expr, Indices, Launch, Map, Occupancy, Program, Sites, Spread, Stmt, Vars, any, class, walk};

/// A kernel's code, with every map over threads or blocks replaced by each one's share of it.
pub(super) struct Spreading {
    pub body: Vec<Stmt>,
    pub block: Block,
    /// The iterations along x, y and z that the grid has to cover.
    pub extent: Vec<Expr>,
    pub shape: Expr,
    pub arrays: Arrays,
    /// Whether a thread may read what another has written.
    pub cooperates: bool,
}

/// The bounds that the host can compute on what varies inside a kernel.
pub(super) struct Bounds {
    /// On the counts of each thread-block map.
    pub block_maps: Vec<Vec<Option<Expr>>>,
    pub sizes: Sizes,
}

impl Bounds {
    fn of(map: &Map, effects: &Effects, vars: &Vars) -> Bounds {
        let (mut block_maps, mut sizes) = (Vec::new(), Sizes::default());
        Ranges::new(&map.axes, &map.body, effects, vars).walk(&map.body, &mut |stmt, ranges| {
            match (stmt, block_map(stmt)) {
                (_, Some(inner)) => {
                    let counts = Nest::new(&inner.axes, None).counts();
                    block_maps.push(counts.iter().map(|count| ranges.most(count)).collect())
                }
                (Stmt::Allocate(allocate), _) if effects.declared.contains(&allocate.pointer) => {
                    // Where several statements allocate one array, it has to be large enough for each.
                    let size = ranges.most(&allocate.count);
                    let known = sizes.entry(allocate.pointer).or_insert(size.clone());
                    *known = known.take().zip(size).map(|(known, size)| known.max(size));
                }
                _ => {}
            }
        });
        Bounds { block_maps, sizes }
    }
}

/// The statements that launch `map` as a kernel.
pub(super) fn launch(gpu: &mut Gpu, queue: &Queue, mut map: Map) -> Result<Stmt> {
    let mut host = Vec::from_iter(expanded_warp(&map.body, gpu, queue)?);
    let Program { vars, sites, .. } = &mut *gpu.program;
    thread::silence_sites(&map.body, sites);
    thread::hold_overlapping_copies(&mut map.body, vars);
    let effects = Effects::of(&map.body);
    let ignores_overlap = !mixes_arguments(&effects, vars) || ignores_overlap(&map.body, &effects, vars);
    let (bounds, mut axes) = (Bounds::of(&map, &effects, vars), map.axes.clone());
    walk(&map.body, &mut |stmt| match stmt {
        Stmt::Map(inner) if inner.spread != Spread::Sequential => axes.extend(inner.axes.iter().cloned()),
        _ => {}
    });
    let (name, occupancy) = (map.label.clone(), map.occupancy);
    let spread = if map.is_persistent { resident::spread } else { spread };
    let Spreading { mut body, block, extent, shape, arrays, cooperates } = spread(gpu, map, &bounds)?;
    thread::finish(&mut body, &mut gpu.program.vars);

    let shape = allocate_scratch(gpu, queue, &arrays, shape, &mut host);
    let promises = parameters::Promises { independent: !cooperates, ignores_overlap };
    let parameters = parameters::bind(gpu, &mut body, promises, &mut host)?;
    let most_threads = match occupancy {
        Occupancy::Bounded { threads: Some(threads), .. } => Expr::Int(threads),
        _ => block.most_threads(),
    };
    let launch = Stmt::Launch(Box::new(Launch {
        name,
        head: queue.head(gpu).into(),
        shape,
        shared_bytes: arrays.shared_bytes,
        most_threads,
        occupancy,
        extent,
        axes,
        indices: Indices::Wide,
        parameters,
        body,
    }));
    Ok(if host.is_empty() { launch } else { Stmt::Block([host, vec![launch]].concat()) })
}

/// Gives each iteration a thread, or a block if there are thread-block maps inside.
fn spread(gpu: &mut Gpu, mut map: Map, bounds: &Bounds) -> Result<Spreading> {
    let Program { vars, sites, .. } = &mut *gpu.program;
    let (by_blocks, knows_threads) = (!bounds.block_maps.is_empty(), any(&map.body, &knows_threads));
    let is_free = !by_blocks && !knows_threads && map.gpu_block_size.is_none();
    let nest = Nest::new(&map.axes, is_free.then(|| fastest_axis(&map.axes, &map.body)).flatten());
    let (extent, most) = (nest.counts(), shape::most_threads(map.occupancy));
    let block = match &map.gpu_block_size {
        _ if by_blocks => Block::around(&bounds.block_maps, most),
        Some(sizes) => Block::given(sizes, extent.len(), most),
        None if knows_threads && most >= FITTED_THREADS && !extent.is_empty() => Block::Usual(extent.len()),
        None if knows_threads => Block::given(&[Expr::Int(32)], extent.len(), most),
        None if most < FITTED_THREADS => Block::within(extent.clone(), most),
        None => Block::Fitted,
    };
    // Code that asks for its block's number expects a block for each iteration.
    let team = if by_blocks { Team::Blocks { folds: !knows_threads } } else { Team::Grid { folds: !knows_threads } };
    let (arrays, body, folded) = divide(&nest, team, std::mem::take(&mut map.body), &block, bounds, vars, sites)?;

    let arguments = [gpu.context.clone(), shape::extent(&extent)].into_iter().chain(block.argument());
    let name = if by_blocks { "fp::gpu::per_block" } else { "fp::gpu::per_thread" };
    let shape = shaping(name, arguments.chain(shape::fold(&folded)));
    Ok(Spreading { body, block, extent, shape, arrays, cooperates: by_blocks || knows_threads })
}

/// The code in which each member of `team` runs its share of the iterations of `body`, with the room that its arrays
/// take, and the dimensions along which it loops in order to combine values.
pub(super) fn divide(
    nest: &Nest,
    team: Team,
    mut body: Vec<Stmt>,
    block: &Block,
    bounds: &Bounds,
    vars: &mut Vars,
    sites: &Sites,
) -> Result<(Arrays, Vec<Stmt>, Vec<usize>)> {
    let knows_threads = any(&body, &knows_threads);
    check_gathering(&body, block)?;
    if team.is_of_blocks() {
        share_results(&body, knows_threads, vars);
    }
    let mut arrays = Placer::place(&mut body, team.is_of_blocks() || knows_threads, &bounds.sizes, vars)?;
    if team.is_of_blocks() {
        cooperate(&mut body, block, &arrays, vars, sites);
    }
    let (mut loops, folded) = nest.loops(team, body, team.is_of_blocks() && arrays.has_common(), vars);
    spread_block_maps(&mut loops, Team::Block(block.known_sizes()), vars);
    let body = [std::mem::take(&mut arrays.prologue), loops].concat();
    Ok((arrays, body, folded))
}

/// Replaces the outermost thread-block maps by each thread's share of them.
fn spread_block_maps(body: &mut [Stmt], team: Team, vars: &mut Vars) {
    for stmt in body {
        match stmt {
            Stmt::Map(map) if map.spread == Spread::GpuBlock => {
                let (loops, _) = Nest::new(&map.axes, None).loops(team, std::mem::take(&mut map.body), false, vars);
                *stmt = Stmt::Block(loops);
            }
            _ => stmt.for_each_list_mut(&mut |inner| spread_block_maps(inner, team, vars)),
        }
    }
}

/// Has `host` provide the kernel's scratch memory, and returns the shape that this is enough for.
fn allocate_scratch(gpu: &mut Gpu, queue: &Queue, arrays: &Arrays, shape: Expr, host: &mut Vec<Stmt>) -> Expr {
    if arrays.scratch.is_empty() {
        return shape;
    }
    let vars = &mut gpu.program.vars;
    let bytes = |owner: Owner| {
        let chosen = arrays.scratch.iter().filter(|scratch| scratch.owner == owner);
        chosen.fold(Expr::Int(0), |sum, each| sum + array_bytes(vars[each.pointer].element(), each.count.clone()))
    };
    let limited = shaping("fp::gpu::within_scratch", [shape, bytes(Owner::Thread), bytes(Owner::Block)]);
    let var = vars.add("shape", class("gpu::Shape"));
    let shape = vars.value(var);
    host.push(Stmt::Declare(var, Some(limited)));
    for scratch in &arrays.scratch {
        let owners = match scratch.owner {
            Owner::Thread => shape.clone().method("threads", Type::Int64, []),
            Owner::Block => shape.clone().method("blocks", Type::Int64, []),
            Owner::Grid => Expr::Int(1),
        };
        host.extend(memory::temporary(gpu, queue, scratch.pointer, owners * scratch.count.clone()));
    }
    shape
}
