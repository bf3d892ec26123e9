//! The size of a kernel's blocks, and the expressions with which the host works out its grid.

use flowprobe_ir::Type;

use super::nest::LETTERS;
use crate::loops::{Binary, Conduct, Expr, Occupancy, unknown};

/// The most threads in a block, for both vendors.
const MOST_THREADS: i64 = 1024;
/// The most that the runtime fits to a range.
pub(super) const FITTED_THREADS: i64 = 256;
/// Those of one of NVIDIA's multiprocessors, which have to be enough for a block.
const REGISTERS: i64 = 65_536;

/// The size of a thread block.
pub(super) enum Block {
    /// The runtime picks it, from the extent of the map.
    Fitted,
    /// DaCe's default for a map of so many dimensions.
    Usual(usize),
    Constant([i64; 3]),
    /// The host computes it from these sizes, with at most so many threads.
    Within(Vec<Expr>, i64),
}

/// The most threads that a block of such a kernel may have.
pub(super) fn most_threads(occupancy: Occupancy) -> i64 {
    match occupancy {
        Occupancy::Bounded { threads: Some(threads), .. } => threads,
        Occupancy::Registers(each) => REGISTERS / i64::from(each.next_multiple_of(8)) / 128 * 128,
        _ => MOST_THREADS,
    }
    .clamp(1, MOST_THREADS)
}

impl Block {
    pub fn within(sizes: Vec<Expr>, most: i64) -> Block {
        let Some(constants) = sizes.iter().map(Expr::as_int).collect::<Option<Vec<_>>>() else {
            return Block::Within(sizes, most);
        };
        let size = |dimension: usize, most: i64| constants.get(dimension).map_or(1, |size| (*size).clamp(1, most));
        let x = size(0, most);
        let y = size(1, most / x);
        Block::Constant([x, y, size(2, (most / (x * y)).min(64))])
    }

    /// The block that the graph asks for. As in DaCe, sizes beyond the map's last dimension multiply that one's.
    pub fn given(sizes: &[Expr], dimensions: usize, most: i64) -> Block {
        let (kept, extra) = sizes.split_at((dimensions.max(1) - 1).min(sizes.len()));
        let last = extra.iter().cloned().fold(Expr::Int(1), |product, size| product * size);
        Block::within(if dimensions == 0 { Vec::new() } else { [kept, &[last]].concat() }, most)
    }

    /// The smallest block that holds each of the thread-block maps, given bounds on their counts.
    pub fn around(maps: &[Vec<Option<Expr>>], most: i64) -> Block {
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
        Block::within(sizes, most)
    }

    pub fn known_sizes(&self) -> [Option<i64>; 3] {
        match self {
            Block::Constant(sizes) => sizes.map(Some),
            Block::Within(sizes, _) => [0, 1, 2].map(|dimension| (dimension >= sizes.len()).then_some(1)),
            Block::Fitted | Block::Usual(_) => [None; 3],
        }
    }

    pub fn most_threads(&self) -> Expr {
        match self {
            Block::Fitted => Expr::named("fp::gpu::block_threads", Type::Int32),
            Block::Usual(_) => Expr::named("fp::gpu::settings::block_threads", Type::Int32),
            Block::Constant(sizes) => Expr::Int(sizes.iter().product()),
            Block::Within(_, most) => Expr::Int(*most),
        }
    }

    pub fn argument(&self) -> Option<Expr> {
        match self {
            Block::Fitted => None,
            Block::Usual(dimensions) => Some(shaping("fp::gpu::usual_block", [Expr::Int(*dimensions as i64)])),
            Block::Constant(sizes) => Some(shaping("dim3", sizes.map(Expr::Int))),
            Block::Within(sizes, most) => Some(shaping("fp::gpu::block_within", [extent(sizes), Expr::Int(*most)])),
        }
    }
}

/// One of the runtime's functions that work out a block or a grid.
pub(super) fn shaping(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(name, Conduct::Pure, unknown(), arguments)
}

pub(super) fn extent(counts: &[Expr]) -> Expr {
    Expr::list(counts.iter().cloned().map(Expr::index))
}

/// The runtime's mask of dimensions, if there is any.
pub(super) fn fold(dimensions: &[usize]) -> Option<Expr> {
    let bit = |dimension: &usize| Expr::named(format!("fp::gpu::fold_{}", LETTERS[*dimension]), Type::Int32);
    dimensions.iter().map(bit).reduce(|a, b| Expr::binary(Binary::BitOr, a, b))
}
