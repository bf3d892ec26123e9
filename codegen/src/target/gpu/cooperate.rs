//! What the threads of one block do together in a kernel with thread-block maps.

use flowprobe_ir::{Result, Type, refuse};
use rustc_hash::FxHashSet;

use super::arrays::Arrays;
use super::block::{Barriers, Crew, block_map, gathers, is_common, varying_in, write_once};
use super::nest::Nest;
use super::shape::Block;
use super::{Gpu, Queue};
use crate::analysis::effects::Effects;
use crate::api::Vendor;
use crate::loops::{Conduct, Expr, Map, Sites, Spread, Stmt, VarId, Vars, any, walk};

/// The threads in one of NVIDIA's warps, and in the wider of AMD's.
const NARROW_WARP: i64 = 32;
const WIDE_WARP: i64 = 64;

/// Settles who writes and where the barriers are.
pub(super) fn cooperate(body: &mut Vec<Stmt>, block: &Block, arrays: &Arrays, vars: &mut Vars, sites: &Sites) {
    write_once(body, Crew::Block, vars, sites);
    let vars = &*vars;
    Barriers { crew: Crew::Block, vars, sites, watched: &|var| is_common(vars, var), varying: FxHashSet::default() }
        .list(body, &mut Effects::default());
    guard_inner_sharing(body, block, &|var| arrays.shared_by_threads.contains(&var), vars, sites);
}

/// Whether every thread runs exactly one iteration of the thread-block map.
fn fills(map: &Map, block: &Block) -> bool {
    let counts = Nest::new(&map.axes, None).counts();
    let counts = [0, 1, 2].map(|dimension| counts.get(dimension).map_or(Some(1), Expr::as_int));
    counts.iter().all(Option::is_some) && counts == block.known_sizes()
}

/// Adds barriers inside the thread-block maps in which threads pass data to each other through shared memory. That is
/// only possible in those that fill the block.
fn guard_inner_sharing(
    body: &mut [Stmt],
    block: &Block,
    is_shared: &dyn Fn(VarId) -> bool,
    vars: &Vars,
    sites: &Sites,
) {
    for stmt in body {
        match stmt {
            Stmt::Map(map) if map.spread == Spread::GpuBlock => {
                if let Some(varying) = varying_in(map).filter(|_| fills(map, block)) {
                    Barriers { crew: Crew::Block, vars, sites, watched: is_shared, varying }
                        .list(&mut map.body, &mut Effects::default());
                }
            }
            _ => stmt.for_each_list_mut(&mut |inner| guard_inner_sharing(inner, block, is_shared, vars, sites)),
        }
    }
}

/// Refuses a reduction across the block that not every thread of the block would reach.
pub(super) fn check_gathering(body: &[Stmt], block: &Block) -> Result<()> {
    fn is_stray(stmt: &Stmt, block: &Block) -> bool {
        let mut found = gathers(stmt);
        if !block_map(stmt).is_some_and(|map| fills(map, block) && map.is_rectangular()) {
            stmt.for_each_list(&mut |inner| found = found || inner.iter().any(|stmt| is_stray(stmt, block)));
        }
        found
    }
    if body.iter().any(|stmt| is_stray(stmt, block)) {
        refuse!("a `CUDA (block)` reduction is not in a thread-block map that has one iteration for each thread";
            help: "give all the kernel's thread-block maps the same constant size, of at most 1,024 iterations");
    }
    Ok(())
}

/// DaCe's `GPUAuto` expansion of a reduction takes a block to be one warp. If it was made for wide warps, this refuses
/// the kernel or, where only the device can tell, returns the host's test.
pub(super) fn expanded_warp(body: &[Stmt], gpu: &Gpu, queue: &Queue) -> Result<Option<Stmt>> {
    let is_expansion = |stmt: &Stmt| matches!(stmt, Stmt::Foreign(tasklet) if tasklet.code.trim_start().starts_with("__out = dace::warpReduce<"));
    let mut lanes = 0;
    walk(body, &mut |stmt| {
        let map = block_map(stmt).filter(|map| any(&map.body, &is_expansion));
        let count = map.and_then(|map| Expr::product(Nest::new(&map.axes, None).counts()).as_int());
        lanes = lanes.max(count.filter(|count| *count <= WIDE_WARP).unwrap_or(0));
    });
    if lanes <= NARROW_WARP {
        return Ok(None);
    }
    if gpu.vendor == Vendor::Cuda {
        refuse!("DaCe expanded this reduction for warps of {WIDE_WARP} threads, but CUDA's have {NARROW_WARP}";
            help: "save the graph with its library nodes unexpanded, or build it with `--gpu hip`");
    }
    let arguments = [gpu.context.clone(), Expr::string(&queue.element), Expr::Int(WIDE_WARP)];
    Ok(Some(Stmt::Eval(Expr::call("fp::gpu::need_warp", Conduct::Outside, Type::Void, arguments))))
}
