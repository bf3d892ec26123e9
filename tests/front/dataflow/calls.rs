//! The sizes and the data that a program is called with.

use fastrand::Rng;

use super::interpret;
use super::number::Number;
use super::program::{Id, Program};

/// The values of the given symbols.
pub type Sizes = [i64; 4];

/// The sizes for which every program is made to have a meaning.
pub const USUAL: Sizes = [5, 4, 3, 2];
/// With this many iterations, all but the lightest maps have enough work for threads.
pub const WIDE: i64 = 8000;
/// One program in this many is also called with a wide size, which takes long to interpret.
const WIDE_EVERY: u32 = 16;

/// What a program does for one set of sizes.
pub struct Call {
    pub sizes: Sizes,
    pub arguments: Vec<Argument>,
    /// The most steps that one run of a parallel map took.
    pub widest_map: usize,
}

pub struct Argument {
    pub id: Id,
    pub ty: Number,
    pub before: Vec<i128>,
    pub after: Vec<i128>,
}

/// A program with its calls.
pub struct Case {
    pub program: Program,
    pub calls: Vec<Call>,
}

impl Case {
    /// Tries usual, small, empty and wide sizes, and keeps those for which the program has a meaning.
    pub fn new(program: Program) -> Case {
        let mut rng = Rng::with_seed(!program.seed);
        let mut with = |size: i64, others: std::ops::Range<i64>, divisor: i64| {
            let mut sizes = [rng.i64(others.clone()), rng.i64(others.clone()), rng.i64(others), divisor];
            sizes[[0, 0, 1, 2][rng.usize(..4)]] = size;
            sizes
        };
        let mut sizes = vec![USUAL, with(2, 3..9, 0), with(9, 2..4, 3), with(1, 1..5, 1), with(0, 0..4, 0)];
        let wide = with(WIDE, 1..3, 1);
        sizes.extend((rng.u32(..WIDE_EVERY) == 0).then_some(wide));
        let calls = sizes.into_iter().filter_map(|sizes| interpret::run(&program, sizes).ok()).collect();
        Case { program, calls }
    }
}

/// What an argument holds at first: mostly small numbers, and sometimes any that its type has.
pub fn content(seed: u64, id: Id, ty: Number, count: usize) -> Vec<i128> {
    let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ id as u64);
    let (lowest, highest) = ty.range().into_inner();
    let (low, high) = match rng.u32(..10) {
        0 => (lowest, highest),
        1 if lowest < 0 => (-9, -1),
        1..5 => (-4, 9),
        _ => (1, 9),
    };
    let (low, high) = if ty == Number::Bool { (0, 1) } else { (low.max(lowest), high) };
    (0..count).map(|_| low + i128::from(rng.u64(..=(high - low) as u64))).collect()
}
