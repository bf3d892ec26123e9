//! Links loops with the axes of the arrays that they run along.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outline;
use crate::loops::VarId;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Member {
    /// The number of a statement, and that of a loop in it.
    Loop(usize, usize),
    Axis(VarId, usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Family(usize);

/// Each member has its family, and an offset: what is added to its counter or index to give the column.
pub struct Families(FxHashMap<Member, (Family, i64)>);

impl Families {
    /// Where links contradict each other the first counts, and those of writes come first.
    pub fn of(outlines: &[Outline<'_>]) -> Families {
        let uses = || outlines.iter().enumerate().flat_map(|(at, own)| own.uses.iter().map(move |each| (at, each)));
        let changed: FxHashSet<VarId> = uses().filter(|(_, own)| own.changes).map(|(_, own)| own.var).collect();
        let (writes, reads) = (uses().filter(|(_, own)| own.changes), uses().filter(|(_, own)| !own.changes));
        let (mut known, mut families) = (FxHashMap::<Member, (Family, i64)>::default(), Vec::<Vec<Member>>::new());
        for (at, each) in writes.chain(reads).filter(|(_, own)| changed.contains(&own.var)) {
            for &(axis, own, by) in &each.links {
                let [(a, of_loop), (b, of_axis)] =
                    [Member::Loop(at, own), Member::Axis(each.var, axis)].map(|member| {
                        *known.entry(member).or_insert_with(|| {
                            families.push(vec![member]);
                            (Family(families.len() - 1), 0)
                        })
                    });
                // The index is the counter plus `by`, and both have to give the same column.
                let gap = by + of_axis - of_loop;
                let (from, to, shift) =
                    if families[a.0].len() < families[b.0].len() { (a, b, gap) } else { (b, a, -gap) };
                if a != b {
                    for member in std::mem::take(&mut families[from.0]) {
                        known.entry(member).and_modify(|(family, offset)| (*family, *offset) = (to, *offset + shift));
                        families[to.0].push(member);
                    }
                }
            }
        }
        Families(known)
    }

    pub fn of_loop(&self, statement: usize, own: usize) -> Option<(Family, i64)> {
        self.0.get(&Member::Loop(statement, own)).copied()
    }

    pub fn of_axis(&self, array: VarId, axis: usize) -> Option<(Family, i64)> {
        self.0.get(&Member::Axis(array, axis)).copied()
    }
}
