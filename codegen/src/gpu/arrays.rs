//! Finds room for the arrays that live inside a kernel: in shared memory, in scratch memory or on the device's heap.

use flowprobe_ir::{Result, Storage, Type, refuse};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::block::block_map;
use super::bounds::Locals;
use super::effects::{Effects, is_memory};
use crate::tree::{Allocate, Ex, Home, Stmt, VarId, Vars, free_variables, walk, walk_mut};
use crate::type_name;

/// An array of `count` elements for each thread, or for each block, in one allocation that the host makes.
pub(super) struct Scratch {
    pub pointer: VarId,
    pub count: Ex,
    pub per_block: bool,
}

/// Where a kernel's own arrays are.
pub(super) struct Arrays {
    /// Statements for the top of the kernel, which point the variables at their memory.
    pub prologue: Vec<Stmt>,
    pub shared_bytes: Ex,
    pub scratch: Vec<Scratch>,
    /// The shared arrays that the graph declares inside a thread-block map.
    pub shared_by_threads: Vec<VarId>,
}

/// The bytes that `count` elements take, rounded up so that what follows is aligned.
pub(super) fn array_bytes(element: &Type, count: Ex) -> Ex {
    match element.size().and_then(|size| count.as_int()?.max(0).checked_mul(i64::try_from(size).ok()?)?.checked_add(15))
    {
        Some(bytes) => Ex::Int(bytes / 16 * 16),
        None => Ex::call(format!("fp::gpu::array_bytes<{}>", type_name(element)), [count]),
    }
}

pub(super) fn element_type(vars: &Vars, var: VarId) -> Type {
    let var = &vars[var];
    var.ty.pointee().filter(|_| var.length.is_none()).unwrap_or(&var.ty).clone()
}

/// Calls `visit` on every statement outside thread-block maps, and on those maps.
pub(super) fn walk_block_level<'a>(body: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        if block_map(stmt).is_none() {
            stmt.for_each_list(&mut |inner| walk_block_level(inner, visit));
        }
    }
}

/// Removes the statements that fail `keep`, at any depth.
fn retain(body: &mut Vec<Stmt>, keep: &dyn Fn(&Stmt) -> bool) {
    body.retain(keep);
    body.iter_mut().for_each(|stmt| stmt.for_each_list_mut(&mut |inner| retain(inner, keep)));
}

/// Puts `new` wherever an expression has a variable of `replacements`.
pub(super) fn substitute(body: &mut [Stmt], replacements: &FxHashMap<VarId, Ex>) {
    let mut replacement = |ex: &Ex| match (ex, ex.operands()) {
        (Ex::Var(var), _) => replacements.get(var).cloned(),
        (Ex::Unary("&", _), [Ex::Var(var)]) => replacements.get(var).cloned().map(Ex::address),
        _ => None,
    };
    if !replacements.is_empty() {
        walk_mut(body, &mut |stmt| stmt.for_each_expression_mut(&mut |ex| *ex = ex.rewrite(&mut replacement)));
    }
}

/// Moves to shared memory the block's variables through which its threads hand over a result: those that they update
/// atomically, or write for the code between the thread-block maps to read.
/// Scalars that only the block sets move the other way, since each thread can compute its own with no barrier.
pub(super) fn share_results(body: &[Stmt], knows_threads: bool, vars: &mut Vars) {
    let (mut declared, mut by_threads, mut by_block) = (Vec::new(), Effects::default(), Effects::default());
    walk_block_level(body, &mut |stmt| match stmt {
        _ if block_map(stmt).is_some() => by_threads.extend(&Effects::of(std::slice::from_ref(stmt), vars)),
        Stmt::Declare(var, _) => declared.push(*var),
        _ => by_block.add_own(stmt, vars),
    });
    for var in declared {
        let is_result = by_threads.atomics.contains(&var) || (by_threads.changes(var) && by_block.reads.contains(&var));
        let is_owned = vars[var].unique || vars[var].length.is_some() || !is_memory(vars, var);
        if is_result && is_owned && !vars[var].storage.is_device() {
            vars[var].storage = Storage::GpuShared;
        } else if !is_memory(vars, var) && !by_threads.changes(var) && !knows_threads {
            vars[var].storage = Storage::Register;
        }
    }
}

/// Places the arrays of one kernel.
pub(super) struct Placer<'a> {
    pub vars: &'a mut Vars,
    pub locals: &'a Locals,
    /// Whether the threads of a block work together. If not, what the graph calls shared belongs to one iteration.
    pub cooperative: bool,
}

impl Placer<'_> {
    pub fn place(mut self, body: &mut Vec<Stmt>) -> Result<Arrays> {
        let mut arrays = Arrays {
            prologue: Vec::new(),
            shared_bytes: Ex::Int(0),
            scratch: Vec::new(),
            shared_by_threads: Vec::new(),
        };
        let mut of_block = FxHashSet::default();
        walk_block_level(body, &mut |stmt| stmt.for_each_declared(&mut |var| _ = of_block.insert(var)));
        let has_block_maps = {
            let mut found = false;
            walk_block_level(body, &mut |stmt| found |= block_map(stmt).is_some());
            found
        };
        let (mut fixed, mut allocations) = (IndexSet::new(), Vec::new());
        walk(body, &mut |stmt| match stmt {
            Stmt::Declare(var, _) if self.vars[*var].ty.pointee().is_none() => _ = fixed.insert(*var),
            Stmt::Allocate(allocate) => allocations.push((**allocate).clone()),
            _ => {}
        });
        // A shared array that outlives the kernel's scope in the graph still begins anew in each block.
        let outer = free_variables(body, self.vars).into_iter();
        fixed.extend(
            outer.filter(|var| self.vars[*var].storage == Storage::GpuShared && self.vars[*var].ty.pointee().is_none()),
        );

        let (mut moved, mut gone) = (FxHashMap::default(), FxHashSet::default());
        for var in fixed {
            if self.vars[var].storage == Storage::GpuShared && self.cooperative {
                let place = self.share_fixed(var, &mut arrays);
                arrays.shared_by_threads.extend(place.base().filter(|_| !of_block.contains(&var)));
                moved.insert(var, place);
            } else if self.locals.contains(var) {
                self.vars[var].storage = Storage::Register;
            }
        }
        for allocate in allocations {
            let per_block = has_block_maps && of_block.contains(&allocate.pointer);
            if self.place_allocated(&allocate, per_block, &mut arrays)? {
                gone.extend([allocate.pointer, allocate.holder]);
            }
        }
        retain(body, &|stmt| match stmt {
            Stmt::Declare(var, None) => !gone.contains(var) && !moved.contains_key(var),
            Stmt::Declare(var, _) | Stmt::Release(var) => !gone.contains(var),
            Stmt::Allocate(allocate) => !gone.contains(&allocate.pointer),
            _ => true,
        });
        walk_mut(body, &mut |stmt| match stmt {
            Stmt::Declare(var, Some(value)) if moved.contains_key(var) => {
                *stmt = Stmt::Assign((*var).into(), value.clone())
            }
            Stmt::Allocate(allocate) => {
                *stmt = super::memory::allocation(allocate, [allocate.count.clone()], self.vars)
            }
            _ => {}
        });
        substitute(body, &moved);
        Ok(arrays)
    }

    fn pointer_like(&mut self, var: VarId, name: String, storage: Storage) -> VarId {
        let pointer = self.vars.add(name, element_type(self.vars, var).pointer());
        (self.vars[pointer].storage, self.vars[pointer].unique) = (storage, true);
        pointer
    }

    fn share(&mut self, pointer: VarId, count: Ex, arrays: &mut Arrays) {
        let element = element_type(self.vars, pointer);
        let start = Ex::call(format!("fp::gpu::shared_array<{}>", type_name(&element)), [arrays.shared_bytes.clone()]);
        arrays.prologue.push(Stmt::Declare(pointer, Some(start)));
        arrays.shared_bytes = arrays.shared_bytes.clone() + array_bytes(&element, count);
    }

    /// Returns what now stands for a scalar or an array of constant length.
    fn share_fixed(&mut self, var: VarId, arrays: &mut Arrays) -> Ex {
        let pointer = self.pointer_like(var, self.vars[var].name.to_string(), Storage::GpuShared);
        let length = self.vars[var].length;
        self.share(pointer, Ex::Int(i64::try_from(length.unwrap_or(1)).unwrap_or(i64::MAX)), arrays);
        if length.is_some() { pointer.into() } else { Ex::from(pointer).at(Ex::Int(0)) }
    }

    /// Returns false if the array stays an allocation, which its thread makes.
    fn place_allocated(&mut self, allocate: &Allocate, of_block: bool, arrays: &mut Arrays) -> Result<bool> {
        let Allocate { name, pointer, holder, .. } = allocate;
        let storage = self.vars[*pointer].storage.clone();
        let is_shared = storage == Storage::GpuShared && self.cooperative;
        let per_block = of_block && storage == Storage::GpuGlobal;
        if !self.locals.contains(*pointer) || self.vars[*pointer].home != Home::Local {
            refuse!("`{name}` outlives the kernel, but its size is only known inside it"; help: "give it the lifetime `Scope`");
        }
        if !is_shared && !per_block {
            self.vars[*pointer].storage = Storage::Register;
        }
        match self.locals.upper_bound(&allocate.count) {
            Some(count) if is_shared => {
                self.share(*pointer, count, arrays);
                arrays.shared_by_threads.extend((!of_block).then_some(*pointer));
            }
            Some(count) => {
                let count = count.at_least_zero();
                let all = self.pointer_like(*pointer, format!("{name}_scratch"), Storage::GpuGlobal);
                let owner = Ex::call(if per_block { "fp::gpu::block_in_grid" } else { "fp::gpu::thread_in_grid" }, []);
                arrays.prologue.push(Stmt::Declare(*pointer, Some(Ex::from(all).shifted(owner * count.clone()))));
                arrays.scratch.push(Scratch { pointer: all, count, per_block });
            }
            None if is_shared || per_block || allocate.keep => {
                refuse!("no bound on the size of `{name}` is known before the kernel starts";
                    help: "give it a size that does not depend on data or on symbols that the kernel assigns")
            }
            None => {
                self.vars[*holder].ty = Type::Opaque("fp::gpu::ThreadBuffer".into());
                return Ok(false);
            }
        }
        Ok(true)
    }
}
