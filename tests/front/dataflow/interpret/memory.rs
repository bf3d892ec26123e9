//! Memory that knows what is undefined, and which accesses would race.

use crate::dataflow::number::{Number, Resolution, Undefined};

/// How many cells a call may allocate, over all its allocations.
const MAX_CELLS: usize = 200_000;
/// How deeply parallel scopes may nest.
const LEVELS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Update(Resolution),
    /// A write, an update that nothing protects, or accesses of several kinds.
    Exclusive,
}

/// What one run of a parallel scope has done to a cell.
#[derive(Clone, Copy)]
struct Touch {
    scope: u32,
    /// None once there have been two.
    lane: Option<u32>,
    access: Access,
}

#[derive(Clone, Copy)]
struct Cell {
    value: Option<i128>,
    reach: i128,
    /// For thread-local memory, the number of parallel scopes around its allocation.
    thread: Option<usize>,
    touches: [Option<Touch>; LEVELS],
}

/// A running parallel scope. Different lanes may run concurrently.
struct Scope {
    id: u32,
    lane: u32,
}

#[derive(Default)]
pub struct Memory {
    cells: Vec<Cell>,
    scopes: Vec<Scope>,
    scopes_run: u32,
    allocated: usize,
}

impl Memory {
    /// The address that the next allocation gets.
    pub fn top(&self) -> usize {
        self.cells.len()
    }

    pub fn allocate(&mut self, count: usize, zeroed: bool, thread_local: bool) -> Result<(), Undefined> {
        self.allocated += count;
        if self.allocated > MAX_CELLS {
            return Err("it needs too much memory");
        }
        let (value, thread) = (zeroed.then_some(0), thread_local.then_some(self.scopes.len()));
        self.cells.resize(self.top() + count, Cell { value, reach: 0, thread, touches: [None; LEVELS] });
        Ok(())
    }

    pub fn free_from(&mut self, address: usize) {
        self.cells.truncate(address);
    }

    pub fn in_parallel(&self) -> bool {
        !self.scopes.is_empty()
    }

    pub fn fork(&mut self) -> Result<(), Undefined> {
        self.scopes_run += 1;
        self.scopes.push(Scope { id: self.scopes_run, lane: 0 });
        if self.scopes.len() > LEVELS { Err("parallel scopes nest too deeply") } else { Ok(()) }
    }

    pub fn next_lane(&mut self) {
        self.scopes.last_mut().expect("a parallel scope").lane += 1;
    }

    pub fn join(&mut self) {
        self.scopes.pop();
    }

    pub fn read(&mut self, address: usize) -> Result<i128, Undefined> {
        self.touch(address, Access::Read)?.value.ok_or("undefined memory is read")
    }

    pub fn write(&mut self, address: usize, value: i128) -> Result<(), Undefined> {
        let cell = self.touch(address, Access::Exclusive)?;
        (cell.value, cell.reach) = (Some(value), value.abs());
        Ok(())
    }

    pub fn update(
        &mut self,
        address: usize,
        (value, ty): (i128, Number),
        resolution: Resolution,
        nonatomic: bool,
    ) -> Result<(), Undefined> {
        let shares = resolution.commutes() && !nonatomic;
        let cell = self.touch(address, if shares { Access::Update(resolution) } else { Access::Exclusive })?;
        let old = cell.value.ok_or("undefined memory is updated")?;
        cell.value = Some(resolution.apply(ty, old, value, &mut cell.reach)?);
        Ok(())
    }

    /// Lanes may share a cell if they all only read it, or all only update it in one way.
    fn touch(&mut self, address: usize, access: Access) -> Result<&mut Cell, Undefined> {
        let cell = &mut self.cells[address];
        if cell.thread.is_some_and(|depth| depth < self.scopes.len()) {
            return Err("another thread's memory is meant");
        }
        for (scope, touch) in self.scopes.iter().zip(&mut cell.touches) {
            match touch {
                Some(earlier) if earlier.scope == scope.id => {
                    if earlier.lane != Some(scope.lane) {
                        earlier.lane = None;
                    }
                    if earlier.access != access {
                        earlier.access = Access::Exclusive;
                    }
                    if earlier.lane.is_none() && earlier.access == Access::Exclusive {
                        return Err("iterations race");
                    }
                }
                _ => *touch = Some(Touch { scope: scope.id, lane: Some(scope.lane), access }),
            }
        }
        Ok(cell)
    }
}
