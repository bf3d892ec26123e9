//! Takes heap allocations out of loops, by letting temporaries whose lives do not overlap share one buffer.
//!
//! A buffer is declared at the top of its function and only grows, so after the first iteration nothing is allocated,
//! and the memory is warm. Each thread has its own.

use flowprobe_ir::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::tree::{Stmt, VarId, Vars, walk};

pub fn share_buffers(body: &mut Vec<Stmt>, vars: &mut Vars) {
    let mut kept = FxHashSet::default();
    walk(body, &mut |stmt| {
        kept.extend(if let Stmt::Allocate(allocate) = stmt { allocate.keep.then_some(allocate.holder) } else { None })
    });
    Pool::fill(body, vars, &kept);
}

struct Pool<'p> {
    vars: &'p mut Vars,
    /// The holders whose content has to survive an allocation.
    kept: &'p FxHashSet<VarId>,
    buffers: Vec<VarId>,
    assigned: FxHashMap<VarId, VarId>,
}

impl Pool<'_> {
    /// Gives a function, or each thread of a team, buffers of its own.
    fn fill(body: &mut Vec<Stmt>, vars: &mut Vars, kept: &FxHashSet<VarId>) {
        let mut pool = Pool { vars, kept, buffers: Vec::new(), assigned: FxHashMap::default() };
        pool.list(body, 0, false);
        body.splice(0..0, pool.buffers.iter().map(|buffer| Stmt::Declare(*buffer, None)));
    }

    /// The first `in_use` buffers belong to the scopes around `body`.
    fn list(&mut self, body: &mut Vec<Stmt>, mut in_use: usize, repeated: bool) {
        let class = Type::Opaque("fp::HostBuffer".into());
        let repeated = repeated || body.iter().any(|stmt| matches!(stmt, Stmt::Label(_)));
        body.retain_mut(|stmt| {
            match stmt {
                Stmt::Declare(holder, _)
                    if repeated && self.vars[*holder].ty == class && !self.kept.contains(holder) =>
                {
                    if in_use == self.buffers.len() {
                        self.buffers.push(self.vars.add("buffer", class.clone()));
                    }
                    self.assigned.insert(*holder, self.buffers[in_use]);
                    in_use += 1;
                    return false;
                }
                Stmt::Release(holder) => return !self.assigned.contains_key(holder),
                Stmt::Allocate(allocate) => {
                    allocate.holder = *self.assigned.get(&allocate.holder).unwrap_or(&allocate.holder)
                }
                Stmt::Outlined(_) | Stmt::Parallel(_) => {
                    stmt.for_each_list_mut(&mut |inner| Pool::fill(inner, self.vars, self.kept));
                }
                _ => {
                    let repeated = repeated || matches!(stmt, Stmt::While(..) | Stmt::For(_));
                    stmt.for_each_list_mut(&mut |inner| self.list(inner, in_use, repeated));
                }
            }
            true
        });
    }
}
