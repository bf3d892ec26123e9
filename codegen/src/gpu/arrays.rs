//! Finds room for the arrays that live inside a kernel: in shared memory, in scratch memory or on the device's heap.

use flowprobe_ir::{Result, Storage, Type, refuse};
use rustc_hash::{FxHashMap, FxHashSet};

use super::block::block_map;
use super::bounds::Locals;
use super::effects::{Effects, is_memory};
use crate::tree::{Allocate, Ex, Stmt, VarId, Vars, free_variables, walk, walk_mut};
use crate::type_name;

/// A thread's array of more bytes than this goes to scratch memory, since a device limits a thread's stack.
const STACK_BYTES: u64 = 32 << 10;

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
/// Code that asks which thread runs it is written for CUDA's own rules, so its registers stay each thread's own.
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
        if is_result && is_owned && !knows_threads && !vars[var].storage.is_device() {
            vars[var].storage = Storage::GpuShared;
        } else if !is_memory(vars, var) && !by_threads.changes(var) && !knows_threads {
            vars[var].storage = Storage::Register;
        }
    }
}

/// Places the arrays of one kernel.
pub(super) struct Placer<'a> {
    vars: &'a mut Vars,
    locals: &'a Locals,
    /// Whether the threads of a block work together. If not, what the graph calls shared belongs to one iteration.
    cooperative: bool,
    /// The variables that the graph declares once for each block.
    of_block: FxHashSet<VarId>,
    arrays: Arrays,
    /// What now stands for the scalars and the arrays of constant length that have moved.
    moved: FxHashMap<VarId, Ex>,
    /// The pointers and holders of the allocations that are no longer needed.
    gone: FxHashSet<VarId>,
}

impl Placer<'_> {
    pub fn place(body: &mut Vec<Stmt>, cooperative: bool, locals: &Locals, vars: &mut Vars) -> Result<Arrays> {
        let (mut of_block, mut has_block_maps) = (FxHashSet::default(), false);
        walk_block_level(body, &mut |stmt| {
            has_block_maps |= block_map(stmt).is_some();
            stmt.for_each_declared(&mut |var| _ = of_block.insert(var));
        });
        // A shared array that outlives the kernel's scope in the graph still begins anew in each block.
        let mut fixed = free_variables(body, vars);
        fixed
            .retain(|var| cooperative && vars[*var].storage == Storage::GpuShared && vars[*var].ty.pointee().is_none());
        of_block.extend(&fixed);
        of_block.retain(|_| has_block_maps);
        let mut allocations = Vec::new();
        walk(body, &mut |stmt| match stmt {
            Stmt::Declare(var, _) if vars[*var].ty.pointee().is_none() => _ = fixed.insert(*var),
            Stmt::Allocate(allocate) => allocations.push((**allocate).clone()),
            _ => {}
        });

        let arrays = Arrays {
            prologue: Vec::new(),
            shared_bytes: Ex::Int(0),
            scratch: Vec::new(),
            shared_by_threads: Vec::new(),
        };
        let mut placer = Placer {
            vars,
            locals,
            cooperative,
            of_block,
            arrays,
            moved: FxHashMap::default(),
            gone: FxHashSet::default(),
        };
        fixed.into_iter().for_each(|var| placer.place_fixed(var));
        allocations.iter().try_for_each(|allocate| placer.place_allocated(allocate))?;
        placer.rewrite(body);
        Ok(placer.arrays)
    }

    /// Where a variable has to be, as others see it: in shared memory, in the block's scratch memory, or private.
    fn storage(&self, var: VarId) -> Storage {
        match self.vars[var].storage {
            Storage::GpuShared if self.cooperative => Storage::GpuShared,
            Storage::GpuGlobal if self.of_block.contains(&var) => Storage::GpuGlobal,
            _ => Storage::Register,
        }
    }

    fn pointer_like(&mut self, var: VarId, suffix: &str, storage: Storage) -> VarId {
        let pointer = self.vars.add(format!("{}{suffix}", self.vars[var].name), element_type(self.vars, var).pointer());
        (self.vars[pointer].storage, self.vars[pointer].unique) = (storage, true);
        pointer
    }

    /// Points `pointer`, which stands for `original`, at `count` elements of the memory that its storage calls for.
    fn provide(&mut self, pointer: VarId, original: VarId, count: Ex) {
        let (element, storage) = (element_type(self.vars, pointer), self.vars[pointer].storage.clone());
        let start = if storage == Storage::GpuShared {
            let offset = self.arrays.shared_bytes.clone();
            self.arrays.shared_bytes = offset.clone() + array_bytes(&element, count);
            self.arrays.shared_by_threads.extend((!self.of_block.contains(&original)).then_some(pointer));
            Ex::call(format!("fp::gpu::shared_array<{}>", type_name(&element)), [offset])
        } else {
            let (count, per_block) = (count.at_least_zero(), storage == Storage::GpuGlobal);
            let all = self.pointer_like(pointer, "_scratch", Storage::GpuGlobal);
            self.arrays.scratch.push(Scratch { pointer: all, count: count.clone(), per_block });
            let owner = Ex::call(if per_block { super::BLOCK_IN_GRID } else { "fp::gpu::thread_in_grid" }, []);
            Ex::from(all).shifted(owner * count)
        };
        self.arrays.prologue.push(Stmt::Declare(pointer, Some(start)));
    }

    /// Places a scalar, or an array of constant length.
    fn place_fixed(&mut self, var: VarId) {
        let (storage, length) = (self.storage(var), self.vars[var].length);
        let bytes = length.unwrap_or(1).saturating_mul(self.vars[var].ty.size().unwrap_or(1));
        if storage == Storage::Register && bytes <= STACK_BYTES {
            self.vars[var].storage = storage;
            return;
        }
        let pointer = self.pointer_like(var, "", storage);
        self.provide(pointer, var, Ex::Int(i64::try_from(length.unwrap_or(1)).unwrap_or(i64::MAX)));
        self.moved.insert(var, if length.is_some() { pointer.into() } else { Ex::from(pointer).at(Ex::Int(0)) });
    }

    fn place_allocated(&mut self, Allocate { name, pointer, holder, count, .. }: &Allocate) -> Result<()> {
        if self.gone.contains(pointer) {
            return Ok(());
        }
        if !self.locals.contains(*pointer) {
            refuse!("`{name}` outlives the kernel, but its size is only known inside it"; help: "give it the lifetime `Scope`");
        }
        self.vars[*pointer].storage = self.storage(*pointer);
        match self.locals.upper_bound(count) {
            Some(count) => {
                self.provide(*pointer, *pointer, count);
                self.gone.extend([*pointer, *holder]);
            }
            None if self.vars[*pointer].storage == Storage::Register => {
                self.vars[*holder].ty = Type::Opaque("fp::gpu::ThreadBuffer".into());
            }
            None => refuse!("no bound on the size of `{name}` is known before the kernel starts";
                help: "give it a size that does not depend on data or on symbols that the kernel assigns"),
        }
        Ok(())
    }

    fn rewrite(&self, body: &mut Vec<Stmt>) {
        retain(body, &|stmt| match stmt {
            Stmt::Declare(var, None) => !self.gone.contains(var) && !self.moved.contains_key(var),
            Stmt::Declare(var, _) | Stmt::Release(var) => !self.gone.contains(var),
            Stmt::Allocate(allocate) => !self.gone.contains(&allocate.pointer),
            _ => true,
        });
        walk_mut(body, &mut |stmt| match stmt {
            Stmt::Declare(var, Some(value)) if self.moved.contains_key(var) => {
                *stmt = Stmt::Assign((*var).into(), value.clone())
            }
            Stmt::Allocate(allocate) => {
                *stmt = super::memory::allocation(allocate, [allocate.count.clone()], self.vars)
            }
            _ => {}
        });
        substitute(body, &self.moved);
    }
}
