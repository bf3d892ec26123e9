//! Lays out a state machine: a cycle that counts becomes a loop, a chain needs no jumps, and anything else uses `goto`.

use super::counted;
use crate::analysis::effects::Effects;
use crate::loops::{Expr, For, LabelId, Op, Program, Stmt, Unary, any, jumps_out, walk};

/// One block of a region, lowered.
#[derive(Default)]
pub struct Block {
    pub body: Vec<Stmt>,
    /// In the order in which they are tried. Only the last may be without a condition.
    pub edges: Vec<Edge>,
    /// Where jumps in the body go, if it has become a loop.
    exits: Vec<usize>,
}

pub struct Edge {
    pub condition: Option<Expr>,
    pub assignments: Vec<Stmt>,
    /// The number of a block, or the number of blocks for the end of the region.
    pub target: usize,
}

impl Block {
    pub fn new(body: Vec<Stmt>, edges: Vec<Edge>) -> Block {
        Block { body, edges, exits: Vec::new() }
    }

    fn targets(&self) -> impl Iterator<Item = usize> {
        self.edges.iter().map(|edge| edge.target).chain(self.exits.iter().copied())
    }
}

struct Machine<'p> {
    program: &'p mut Program,
    /// None once it has been laid out.
    blocks: Vec<Option<Block>>,
    /// For each block, those that lead to it.
    sources: Vec<Vec<usize>>,
    /// One for each block that is jumped to, and a last one for the end.
    labels: Vec<Option<LabelId>>,
}

/// `blocks` are in reverse postorder.
pub fn lay_out(mut blocks: Vec<Block>, program: &mut Program) -> Vec<Stmt> {
    if let [only] = &mut blocks[..]
        && only.edges.is_empty()
    {
        return std::mem::take(&mut only.body);
    }
    let count = blocks.len();
    let mut sources = vec![Vec::new(); count + 1];
    for (from, block) in blocks.iter().enumerate() {
        block.targets().for_each(|target| sources[target].push(from));
    }
    let blocks = blocks.into_iter().map(Some).collect();
    let mut machine = Machine { program, blocks, sources, labels: vec![None; count + 1] };
    // An inner loop's guard comes after the outer one's.
    (0..count).rev().for_each(|guard| _ = machine.fold_loop(guard));
    let rest: Vec<usize> = (0..count).filter(|at| machine.blocks[*at].is_some()).collect();
    let mut out = machine.list(&rest, count);
    out.extend(machine.labels[count].map(Stmt::Label));
    out
}

/// Whether exactly one of the two conditions holds.
fn are_opposite(a: &Expr, b: Option<&Expr>) -> bool {
    let negates = |own: &Expr, other: &Expr| match (own.parts(), own.as_binary(), other.as_binary()) {
        (Some((Op::Unary(Unary::Not), [inner])), ..) => inner == other,
        (_, Some((op, a, b)), Some(theirs)) => {
            a.ty().is_integer() && b.ty().is_integer() && op.opposite().is_some_and(|op| theirs == (op, a, b))
        }
        _ => false,
    };
    b.is_none_or(|b| negates(a, b) || negates(b, a))
}

impl Machine<'_> {
    fn jump(&mut self, target: usize) -> Stmt {
        Stmt::Goto(*self.labels[target].get_or_insert_with(|| self.program.label()))
    }

    /// The blocks `members` one after another. What follows them is the block `after`.
    fn list(&mut self, members: &[usize], after: usize) -> Vec<Stmt> {
        let end = self.blocks.len();
        let mut parts = Vec::with_capacity(members.len());
        for (position, member) in members.iter().enumerate() {
            let Block { mut body, edges, .. } = self.blocks[*member].take().unwrap_or_default();
            let mut otherwise = end;
            for Edge { condition, mut assignments, target } in edges {
                match condition {
                    Some(condition) => {
                        assignments.push(self.jump(target));
                        body.push(Stmt::when(condition, assignments));
                    }
                    None => {
                        body.append(&mut assignments);
                        otherwise = target;
                    }
                }
            }
            if otherwise != members.get(position + 1).copied().unwrap_or(after) {
                body.push(self.jump(otherwise));
            }
            parts.push(body);
        }
        let mut out = Vec::new();
        for (member, part) in members.iter().zip(parts) {
            out.extend(self.labels[*member].map(Stmt::Label));
            part.into_iter().for_each(|stmt| counted::append(&mut out, stmt));
        }
        out
    }

    /// The blocks on the cycles through `guard`, without it, if one block leads back to it and none is entered otherwise.
    fn cycle(&self, guard: usize) -> Option<Vec<usize>> {
        let live = |at: usize| self.sources[at].iter().copied().filter(|from| self.blocks[*from].is_some());
        let [latch] = live(guard).filter(|from| *from >= guard).collect::<Vec<_>>()[..] else { return None };
        let (mut members, mut pending) = (std::collections::BTreeSet::new(), vec![latch]);
        while let Some(next) = pending.pop() {
            if next < guard {
                return None;
            } else if next > guard && members.insert(next) {
                pending.extend(live(next));
            }
        }
        // The step has to be the last thing in the body.
        (members.last() == Some(&latch)).then(|| members.into_iter().collect())
    }

    /// Makes a counted loop of the cycle that starts at `guard`, if that is an empty state with one way in and one out.
    fn fold_loop(&mut self, guard: usize) -> Option<()> {
        let head = self.blocks[guard].as_ref()?;
        let ([Stmt::Site(site, inside)], [first, second]) = (&head.body[..], &head.edges[..]) else { return None };
        let members = self.cycle(guard).filter(|_| inside.is_empty())?;
        let way_in = head.edges.iter().position(|edge| edge.target == members[0])?;
        let is_member = |target: &usize| members.binary_search(target).is_ok();
        let (entry, exit) = (&head.edges[way_in], &head.edges[1 - way_in]);
        if !are_opposite(first.condition.as_ref()?, second.condition.as_ref()) || is_member(&exit.target) {
            return None;
        }
        let blocks: Vec<&Block> = members.iter().flat_map(|at| &self.blocks[*at]).collect();
        let [back @ Edge { condition: None, .. }] = &blocks.last()?.edges[..] else { return None };
        // A break in a state machine belongs to the loop region around it.
        let is_loose = |stmt: &Stmt| {
            jumps_out(std::slice::from_ref(stmt))
                && any(std::slice::from_ref(stmt), &|own| matches!(own, Stmt::Break | Stmt::Continue))
        };
        if back.target != guard
            || blocks.iter().any(|block| block.exits.contains(&guard) || block.body.iter().any(is_loose))
        {
            return None;
        }
        let mut effects = Effects::of(&entry.assignments);
        for block in &blocks {
            let assignments = block.edges.iter().filter(|edge| edge.target != guard).map(|edge| &edge.assignments);
            assignments.chain([&block.body]).for_each(|list| walk(list, &mut |stmt| effects.add_own(stmt)));
            block
                .edges
                .iter()
                .flat_map(|edge| &edge.condition)
                .for_each(|test| effects.add_own(&Stmt::Eval(test.clone())));
        }
        let (counted, mut body) =
            counted::recognise(entry.condition.as_ref()?, &back.assignments, &effects, &self.program.vars)?;
        if !body.is_empty() && !exit.assignments.is_empty() {
            return None;
        }

        let site = *site;
        let mut exits: Vec<usize> = blocks.iter().flat_map(|block| block.targets()).collect();
        exits.retain(|target| *target != guard && !is_member(target));
        exits.iter().for_each(|target| self.sources[*target].push(guard));
        let mut edges = self.blocks[guard].take()?.edges;
        body.append(&mut edges.remove(way_in).assignments);
        self.blocks[*members.last()?].as_mut()?.edges[0].assignments.clear();
        body.extend(self.list(&members, guard));
        edges[0].condition = None;
        let body = vec![Stmt::For(Box::new(For { guard: Some(site), body, ..counted }))];
        self.blocks[guard] = Some(Block { body, edges, exits });
        Some(())
    }
}
