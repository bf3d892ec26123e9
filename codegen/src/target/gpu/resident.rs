//! Persistent kernels: one grid stays on the device and runs all the maps inside, with barriers between them.
//!
//! The code between those maps runs once for the grid, in the same way as that between thread-block maps runs once for
//! a block.

use flowprobe_ir::Result;
use rustc_hash::FxHashSet;

use super::Gpu;
use super::arrays::{Arrays, Placer};
use super::block::{Barriers, Crew, block_map, is_common, write_once};
use super::cooperate::check_gathering;
use super::kernel::{Bounds, Spreading, divide};
use super::nest::{Nest, Team, fastest_axis};
use super::shape::{self, Block, FITTED_THREADS, shaping};
use crate::analysis::effects::Effects;
use crate::loops::{Among, Expr, Map, Program, Sites, Spread, Stmt, Vars, any};

/// More than any device holds at once.
const MOST_BLOCKS: i64 = 8192;

pub(super) fn spread(gpu: &mut Gpu, mut map: Map, bounds: &Bounds) -> Result<Spreading> {
    let Program { vars, sites, text, .. } = &mut *gpu.program;
    text.include("flowprobe/gpu/grid_barrier.hpp");
    let most = shape::most_threads(map.occupancy);
    let block = match &map.gpu_block_size {
        _ if !bounds.block_maps.is_empty() => Block::around(&bounds.block_maps, most),
        Some(sizes) => Block::given(sizes, 1, most),
        None => Block::within(vec![Expr::Int(FITTED_THREADS)], most),
    };
    let mut body = std::mem::take(&mut map.body);
    check_gathering(&body, &block)?;
    let mut arrays = Placer::place_for_grid(&mut body, &bounds.sizes, vars)?;
    write_once(&mut body, Crew::Grid, vars, sites);
    Barriers { crew: Crew::Grid, vars, sites, watched: &|var| is_common(vars, var), varying: FxHashSet::default() }
        .list(&mut body, &mut Effects::default());
    spread_maps(&mut body, &block, bounds, &mut arrays, vars, sites)?;

    let body = [std::mem::take(&mut arrays.prologue), body].concat();
    let arguments = [gpu.context.clone()].into_iter().chain(block.argument()).chain([Expr::Int(MOST_BLOCKS)]);
    let shape = shaping("fp::gpu::resident", arguments);
    Ok(Spreading { body, block, extent: vec![Expr::Int(MOST_BLOCKS)], shape, arrays, cooperates: true })
}

/// Replaces the maps over the grid by each thread's or block's share of them. They take turns with the shared memory.
fn spread_maps(
    body: &mut [Stmt],
    block: &Block,
    bounds: &Bounds,
    arrays: &mut Arrays,
    vars: &mut Vars,
    sites: &Sites,
) -> Result<()> {
    for stmt in body {
        match stmt {
            Stmt::Map(map) if map.spread == Spread::GpuGrid => {
                let by_blocks = any(&map.body, &|stmt| block_map(stmt).is_some());
                let team = Team::Resident(if by_blocks { Among::Blocks } else { Among::Grid });
                let nest = Nest::new(&map.axes, fastest_axis(&map.axes, &map.body)).flattened();
                let (own, code, _) = divide(&nest, team, std::mem::take(&mut map.body), block, bounds, vars, sites)?;
                arrays.shared_bytes = arrays.shared_bytes.clone().max(own.shared_bytes);
                arrays.scratch.extend(own.scratch);
                *stmt = Stmt::Block(code);
            }
            _ => {
                let mut spread = Ok(());
                stmt.for_each_list_mut(&mut |inner| {
                    spread = spread.clone().and_then(|()| spread_maps(inner, block, bounds, arrays, vars, sites));
                });
                spread?;
            }
        }
    }
    Ok(())
}
