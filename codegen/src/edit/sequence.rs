//! Statements that run one after another, seen through the sites and blocks around them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::analysis::effects::Effects;
use crate::loops::{SiteId, Stmt, VarId};

pub struct Item {
    pub stmt: Stmt,
    pub effects: Effects,
    /// The innermost around it.
    pub site: SiteId,
}

pub struct Sequence {
    pub items: Vec<Item>,
    /// The items that may use each variable.
    pub users: FxHashMap<VarId, BTreeSet<usize>>,
    /// For each variable that an item declares, the first item past its scope.
    pub scope_ends: FxHashMap<VarId, usize>,
}

impl Sequence {
    /// Takes the statements out of `body`, which keeps its shape.
    pub fn take(body: &mut [Stmt], site: SiteId) -> Sequence {
        let mut sequence =
            Sequence { items: Vec::new(), users: FxHashMap::default(), scope_ends: FxHashMap::default() };
        sequence.add(body, site);
        sequence
    }

    fn add(&mut self, body: &mut [Stmt], site: SiteId) {
        let mut declared = Vec::new();
        for stmt in body {
            match stmt {
                Stmt::Site(own, inner) => self.add(inner, *own),
                Stmt::Block(inner) => self.add(inner, site),
                _ => {
                    declared.extend(if let Stmt::Declare(var, _) = stmt { Some(*var) } else { None });
                    self.items.push(Item { stmt: Stmt::Break, effects: Effects::default(), site });
                    self.set(self.items.len() - 1, std::mem::replace(stmt, Stmt::Break));
                }
            }
        }
        self.scope_ends.extend(declared.into_iter().map(|var| (var, self.items.len())));
    }

    pub fn set(&mut self, at: usize, stmt: Stmt) {
        let effects = Effects::of(std::slice::from_ref(&stmt));
        effects
            .all()
            .chain(effects.kept.iter().copied())
            .for_each(|var| _ = self.users.entry(var).or_default().insert(at));
        (self.items[at].stmt, self.items[at].effects) = (stmt, effects);
    }

    /// Puts them back. An empty block stands for one that has gone.
    pub fn restore(items: &mut impl Iterator<Item = Item>, body: &mut Vec<Stmt>) {
        body.retain_mut(|stmt| match stmt {
            Stmt::Site(_, inner) | Stmt::Block(inner) => {
                Sequence::restore(items, inner);
                true
            }
            _ => {
                *stmt = items.next().expect("each place has its item").stmt;
                !matches!(stmt, Stmt::Block(_))
            }
        });
    }
}
