//! Random programs that stir one number, and branch on it.

/// How often a state machine may take an edge that does not lead forwards.
pub const FUEL: i64 = 4;

#[derive(Debug)]
pub struct Block {
    /// Unique, and stirred into the hash.
    pub id: i64,
    pub marked: bool,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    /// A state that stirs in its id and the counter of the loop with the given id.
    Stir {
        counter: Option<i64>,
        in_map: bool,
    },
    /// A C++ tasklet that throws if the test holds.
    Throw(Test),
    Region(Vec<Block>),
    /// With `inverted`, whether the update comes before the test.
    Loop {
        count: i64,
        inverted: Option<bool>,
        body: Vec<Block>,
    },
    /// Each branch is a region.
    Conditional(Vec<(Option<Test>, Block)>),
    Machine(Vec<MachineNode>),
    /// A nested graph, perhaps in a parallel map of one iteration.
    Nested {
        in_map: bool,
        body: Vec<Block>,
    },
    Break,
    Continue,
    Return,
}

/// A block with the edges out of it. The last edge may be unconditional, and the tests exclude each other.
pub type MachineNode = (Block, Vec<(Option<Test>, usize)>);

/// `hash % modulus == remainder`.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub modulus: i64,
    pub remainder: i64,
}

pub struct Generator {
    state: u64,
    ids: i64,
}

/// Where a block stands.
#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// The id of the innermost loop of the same graph.
    in_loop: Option<i64>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, ids: 0 }
    }

    pub fn program(&mut self) -> Vec<Block> {
        let place = Place { depth: 0, in_loop: None };
        (0..3).map(|_| self.block(place)).collect()
    }

    fn below(&mut self, limit: i64) -> i64 {
        self.state += 1;
        (xxhash_rust::xxh3::xxh3_64_with_seed(&self.state.to_le_bytes(), self.ids as u64) % limit as u64) as i64
    }

    fn one_in(&mut self, count: i64) -> bool {
        self.below(count) == 0
    }

    fn test(&mut self, least: i64) -> Test {
        let modulus = least + self.below(3);
        Test { modulus, remainder: self.below(modulus) }
    }

    fn numbered(&mut self, kind: impl FnOnce(&mut Self, i64) -> Kind) -> Block {
        self.ids += 1;
        let id = self.ids;
        Block { id, marked: self.one_in(2), kind: kind(self, id) }
    }

    fn body(&mut self, place: Place) -> Vec<Block> {
        (0..1 + self.below(3)).map(|_| self.block(Place { depth: place.depth + 1, ..place })).collect()
    }

    fn block(&mut self, place: Place) -> Block {
        let choice = self.below(if place.depth < 3 { 16 } else { 8 });
        self.numbered(|this, id| match choice {
            0 if this.one_in(2) => Kind::Throw(this.test(6)),
            0..=5 => Kind::Stir { counter: place.in_loop, in_map: this.one_in(4) },
            6 | 7 => Kind::Conditional(vec![(Some(this.test(3)), this.jump(place))]),
            8 => Kind::Region(this.body(place)),
            9..=11 => Kind::Loop {
                count: this.below(4),
                inverted: this.one_in(2).then(|| this.one_in(2)),
                body: this.body(Place { in_loop: Some(id), ..place }),
            },
            12 => this.conditional(place),
            13 | 14 => this.machine(Place { depth: place.depth + 1, ..place }),
            _ => Kind::Nested { in_map: this.one_in(2), body: this.body(Place { in_loop: None, ..place }) },
        })
    }

    /// A region that ends in a jump.
    fn jump(&mut self, place: Place) -> Block {
        let kind = match self.below(5) {
            0 | 1 if place.in_loop.is_some() => Kind::Break,
            2 | 3 if place.in_loop.is_some() => Kind::Continue,
            _ => Kind::Return,
        };
        let jump = Block { id: 0, marked: false, kind };
        self.numbered(|_, _| Kind::Region(vec![jump]))
    }

    fn conditional(&mut self, place: Place) -> Kind {
        let mut tests: Vec<_> = (0..1 + self.below(2)).map(|_| Some(self.test(2))).collect();
        tests.extend(self.one_in(2).then_some(None));
        let branch = |test| (test, self.numbered(|this, _| Kind::Region(this.body(place))));
        Kind::Conditional(tests.into_iter().map(branch).collect())
    }

    /// Edges lead anywhere, so many of these have cycles with several entries.
    fn machine(&mut self, place: Place) -> Kind {
        let size = 2 + self.below(3) as usize;
        let node = |position: usize| {
            let test = |remainder| Some(Test { modulus: 3, remainder });
            let mut edges: Vec<_> =
                (0..self.below(3)).map(|remainder| (test(remainder), self.below(size as i64) as usize)).collect();
            if position + 1 < size {
                edges.push((test(2).filter(|_| self.one_in(4)), position + 1));
            }
            (self.block(place), edges)
        };
        Kind::Machine((0..size).map(node).collect())
    }
}
