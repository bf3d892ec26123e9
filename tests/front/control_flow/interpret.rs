//! What a random program means, worked out without the compiler.

use std::collections::{HashMap, HashSet};

use super::program::{Block, FUEL, Kind, MachineNode, Test};

/// One call.
#[derive(Default)]
pub struct Trace {
    pub hash: i64,
    pub threw: bool,
    /// `+NAME ` for each range that opens, and `- ` for each that closes.
    pub ranges: String,
    /// The jumps that left a range.
    pub closed_by: HashSet<String>,
    counters: HashMap<i64, i64>,
}

#[derive(Debug, PartialEq)]
enum Jump {
    Break,
    Continue,
    Return,
    Throw,
}

type Outcome = Result<(), Jump>;

impl Trace {
    pub fn of(program: &[Block], hash: i64) -> Trace {
        let mut trace = Trace { hash, ..Trace::default() };
        trace.threw = trace.blocks(program) == Err(Jump::Throw);
        trace
    }

    fn holds(&self, test: Option<Test>) -> bool {
        test.is_none_or(|test| self.hash % test.modulus == test.remainder)
    }

    fn blocks(&mut self, blocks: &[Block]) -> Outcome {
        blocks.iter().try_for_each(|block| self.block(block, &format!("b{}", block.id)))
    }

    fn block(&mut self, block: &Block, label: &str) -> Outcome {
        let prefixes: &[&str] = match block.kind {
            _ if !block.marked => &[],
            Kind::Stir { in_map: true, .. } => &["state_", "scope_", ""],
            Kind::Stir { .. } | Kind::Throw(_) => &["state_", ""],
            Kind::Nested { in_map: true, .. } => &["state_", "scope_", "", "sdfg_"],
            Kind::Nested { .. } => &["state_", "", "sdfg_"],
            Kind::Loop { .. } => &["loop_"],
            Kind::Conditional(_) => &["conditional_"],
            _ => &["region_"],
        };
        self.ranges.extend(prefixes.iter().map(|prefix| format!("+{prefix}{label} ")));
        let outcome = self.content(block);
        self.ranges += &"- ".repeat(prefixes.len());
        self.closed_by.extend(outcome.as_ref().err().filter(|_| block.marked).map(|jump| format!("{jump:?}")));
        outcome
    }

    fn content(&mut self, Block { id, kind, .. }: &Block) -> Outcome {
        match kind {
            Kind::Stir { counter, .. } => {
                self.hash = (self.hash * 31 + id + 7 * counter.map_or(0, |id| self.counters[&id])) % 1_000_003;
                Ok(())
            }
            Kind::Throw(test) if self.holds(Some(*test)) => Err(Jump::Throw),
            Kind::Throw(_) => Ok(()),
            Kind::Region(body) => self.blocks(body),
            Kind::Loop { count, inverted, body } => {
                let trips = match inverted {
                    None => *count,
                    Some(true) => (*count).max(1),
                    Some(false) => count + 1,
                };
                self.repeat(*id, trips, body)
            }
            Kind::Conditional(branches) => match branches.iter().position(|(test, _)| self.holds(*test)) {
                Some(taken) => self.block(&branches[taken].1, &format!("branch_{taken}")),
                None => Ok(()),
            },
            Kind::Machine(nodes) => self.machine(nodes),
            Kind::Nested { body, .. } => {
                self.blocks(body).or_else(|jump| if jump == Jump::Return { Ok(()) } else { Err(jump) })
            }
            Kind::Break => Err(Jump::Break),
            Kind::Continue => Err(Jump::Continue),
            Kind::Return => Err(Jump::Return),
        }
    }

    fn repeat(&mut self, id: i64, trips: i64, body: &[Block]) -> Outcome {
        for counter in 0..trips {
            self.counters.insert(id, counter);
            match self.blocks(body) {
                Ok(()) | Err(Jump::Continue) => {}
                Err(Jump::Break) => break,
                further => return further,
            }
        }
        Ok(())
    }

    fn machine(&mut self, nodes: &[MachineNode]) -> Outcome {
        let (mut position, mut used) = (0, 0);
        loop {
            let (block, edges) = &nodes[position];
            self.blocks(std::slice::from_ref(block))?;
            let open = |(test, target): &&(_, usize)| self.holds(*test) && (*target > position || used < FUEL);
            let Some((_, target)) = edges.iter().find(open) else { return Ok(()) };
            used += i64::from(*target <= position);
            position = *target;
        }
    }
}
