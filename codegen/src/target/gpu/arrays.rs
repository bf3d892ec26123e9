//! Finds room for the arrays that live inside a kernel: in shared memory, in scratch memory or on the device's heap.

use flowprobe_ir::{Result, Storage, Type, refuse};
use rustc_hash::{FxHashMap, FxHashSet};

use super::block::{Crew, block_map};
use crate::analysis::alias;
use crate::analysis::effects::Effects;
use crate::loops::{
    Allocate, Among, Conduct, Expr, Place, Routine, Stmt, VarId, VarSet, Vars, class, free_variables, rewrite_all,
    walk, walk_mut,
};

/// A thread's array of more bytes than this goes to scratch memory, since a device limits a thread's stack.
const STACK_BYTES: u64 = 32 << 10;

/// An array of `count` elements for each owner, in one allocation that the host makes.
pub(super) struct Scratch {
    pub pointer: VarId,
    pub count: Expr,
    pub owner: Owner,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Thread,
    Block,
    Grid,
}

/// Where a kernel's own arrays are.
pub(super) struct Arrays {
    /// Statements for the top of the kernel, which point the variables at their memory.
    pub prologue: Vec<Stmt>,
    pub shared_bytes: Expr,
    pub scratch: Vec<Scratch>,
    /// The shared arrays that the graph declares inside a thread-block map.
    pub shared_by_threads: Vec<VarId>,
}

impl Arrays {
    /// Whether several threads use any of them.
    pub fn has_common(&self) -> bool {
        self.shared_bytes != Expr::Int(0) || self.scratch.iter().any(|each| each.owner != Owner::Thread)
    }
}

/// The bytes that `count` elements take, rounded up so that what follows is aligned.
pub(super) fn array_bytes(element: &Type, count: Expr) -> Expr {
    match element.size().and_then(|size| count.as_int()?.max(0).checked_mul(i64::try_from(size).ok()?)?.checked_add(15))
    {
        Some(bytes) => Expr::Int(bytes / 16 * 16),
        None => for_type("fp::gpu::array_bytes", element, Type::Int64, count),
    }
}

fn for_type(name: &str, element: &Type, result: Type, argument: Expr) -> Expr {
    let routine = Routine { name: name.into(), types: vec![element.clone()], conduct: Conduct::Pure, unit: None };
    Expr::routine(routine, result, [argument])
}

/// Removes the statements that fail `keep`, at any depth.
fn retain(body: &mut Vec<Stmt>, keep: &dyn Fn(&Stmt) -> bool) {
    body.retain(keep);
    body.iter_mut().for_each(|stmt| stmt.for_each_list_mut(&mut |inner| retain(inner, keep)));
}

/// Puts `new` wherever an expression has a variable of `replacements`.
pub(super) fn substitute(body: &mut [Stmt], replacements: &FxHashMap<VarId, Expr>) {
    if !replacements.is_empty() {
        rewrite_all(body, &mut |part| replacements.get(&part.as_var()?).cloned());
    }
}

/// Moves to shared memory the block's variables through which its threads hand over a result: those that they update
/// atomically, or write for the code between the thread-block maps to read.
/// Scalars that only the block sets move the other way, since each thread can compute its own with no barrier.
/// Code that asks which thread runs it is written for CUDA's own rules, so its registers stay each thread's own.
pub(super) fn share_results(body: &[Stmt], knows_threads: bool, vars: &mut Vars) {
    let (mut declared, mut by_threads, mut by_block) = (Vec::new(), Effects::default(), Effects::default());
    Crew::Block.walk(body, &mut |stmt| match stmt {
        _ if block_map(stmt).is_some() => by_threads.extend(&Effects::of(std::slice::from_ref(stmt))),
        _ => {
            declared.extend(if let Stmt::Declare(var, _) = stmt { Some(*var) } else { None });
            by_block.add_own(stmt);
        }
    });
    for var in declared {
        let is_result = by_threads.atomics.contains(&var) || (by_threads.changes(var) && by_block.reads.contains(&var));
        let is_owned = vars[var].ty.pointee().is_none() || !alias::is_open(var, vars);
        if is_result && is_owned && !knows_threads && !vars[var].storage.is_device() {
            vars[var].storage = Storage::GpuShared;
        } else if !vars[var].is_memory() && !by_threads.changes(var) && !knows_threads {
            vars[var].storage = Storage::Register;
        }
    }
}

/// For each array that a kernel declares and allocates, a bound on its size that the host can compute, if there is one.
pub(super) type Sizes = FxHashMap<VarId, Option<Expr>>;

/// Places the arrays of one kernel.
pub(super) struct Placer<'a> {
    vars: &'a mut Vars,
    sizes: &'a Sizes,
    /// Whether the threads of a block work together. If not, what the graph calls shared belongs to one iteration.
    cooperative: bool,
    /// The variables that the graph declares once for `owner`, who gets one copy of those in global memory.
    common: FxHashSet<VarId>,
    owner: Owner,
    arrays: Arrays,
    /// What now stands for the scalars and the arrays of constant length that have moved.
    moved: FxHashMap<VarId, Expr>,
    /// The pointers and holders of the allocations that are no longer needed.
    gone: FxHashSet<VarId>,
}

impl Placer<'_> {
    pub fn place(body: &mut Vec<Stmt>, cooperative: bool, sizes: &Sizes, vars: &mut Vars) -> Result<Arrays> {
        let (mut common, mut has_block_maps) = (FxHashSet::default(), false);
        Crew::Block.walk(body, &mut |stmt| {
            has_block_maps |= block_map(stmt).is_some();
            stmt.for_each_declared(&mut |var| _ = common.insert(var));
        });
        // A shared array that outlives the kernel's scope in the graph still begins anew in each block.
        let mut fixed = free_variables(body, vars);
        fixed
            .retain(|var| cooperative && vars[*var].storage == Storage::GpuShared && vars[*var].ty.pointee().is_none());
        common.extend(&fixed);
        common.retain(|_| has_block_maps);
        Placer::new(common, Owner::Block, cooperative, sizes, vars).place_all(body, fixed, &|_| true)
    }

    /// Places what a persistent kernel declares outside its maps. Whatever those change has one copy, in global memory.
    pub fn place_for_grid(body: &mut Vec<Stmt>, sizes: &Sizes, vars: &mut Vars) -> Result<Arrays> {
        let (mut own, mut by_maps) = (FxHashSet::default(), Effects::default());
        Crew::Grid.walk(body, &mut |stmt| match stmt {
            _ if Crew::Grid.divides(stmt) => by_maps.extend(&Effects::of(std::slice::from_ref(stmt))),
            Stmt::Declare(var, _) => _ = own.insert(*var),
            _ => {}
        });
        let kept = Effects::of(body).kept;
        for var in &own {
            let is_owned = vars[*var].ty.pointee().is_none() || !alias::is_open(*var, vars);
            let is_common = by_maps.changes(*var) || kept.contains(var) || vars[*var].ty.pointee().is_some();
            if is_owned {
                vars[*var].storage = if is_common { Storage::GpuGlobal } else { Storage::Register };
            }
        }
        Placer::new(own.clone(), Owner::Grid, false, sizes, vars)
            .place_all(body, VarSet::default(), &|var| own.contains(&var))
    }

    fn new<'a>(
        common: FxHashSet<VarId>,
        owner: Owner,
        cooperative: bool,
        sizes: &'a Sizes,
        vars: &'a mut Vars,
    ) -> Placer<'a> {
        let (prologue, scratch, shared_by_threads, moved, gone) = Default::default();
        let arrays = Arrays { prologue, shared_bytes: Expr::Int(0), scratch, shared_by_threads };
        Placer { vars, sizes, cooperative, common, owner, arrays, moved, gone }
    }

    /// Places `fixed`, and those of the variables of `body` that are `wanted`.
    fn place_all(mut self, body: &mut Vec<Stmt>, mut fixed: VarSet, wanted: &dyn Fn(VarId) -> bool) -> Result<Arrays> {
        let mut allocations = Vec::new();
        walk(body, &mut |stmt| match stmt {
            Stmt::Declare(var, _) if self.vars[*var].ty.pointee().is_none() && wanted(*var) => _ = fixed.insert(*var),
            Stmt::Allocate(allocate) if wanted(allocate.pointer) => allocations.push((**allocate).clone()),
            _ => {}
        });
        fixed.into_iter().for_each(|var| self.place_fixed(var));
        allocations.iter().try_for_each(|allocate| self.place_allocated(allocate))?;
        self.rewrite(body, wanted);
        Ok(self.arrays)
    }

    /// Where a variable has to be, as others see it: in shared memory, in the block's scratch memory, or private.
    fn storage(&self, var: VarId) -> Storage {
        match self.vars[var].storage {
            Storage::GpuShared if self.cooperative => Storage::GpuShared,
            Storage::GpuGlobal if self.common.contains(&var) => Storage::GpuGlobal,
            _ => Storage::Register,
        }
    }

    fn pointer_like(&mut self, var: VarId, suffix: &str, storage: Storage) -> VarId {
        let (name, element) = (format!("{}{suffix}", self.vars[var].name), self.vars[var].element().clone());
        self.vars.add_memory(name, &element, storage)
    }

    /// Points `pointer`, which stands for `original`, at `count` elements of the memory that its storage calls for.
    fn provide(&mut self, pointer: VarId, original: VarId, count: Expr) {
        let (element, storage) = (self.vars[pointer].element().clone(), self.vars[pointer].storage.clone());
        let start = if storage == Storage::GpuShared {
            let offset = self.arrays.shared_bytes.clone();
            self.arrays.shared_bytes = offset.clone() + array_bytes(&element, count);
            self.arrays.shared_by_threads.extend((!self.common.contains(&original)).then_some(pointer));
            for_type("fp::gpu::shared_array", &element, element.pointer(), offset)
        } else {
            let (count, owner) =
                (count.at_least_zero(), if storage == Storage::GpuGlobal { self.owner } else { Owner::Thread });
            let all = self.pointer_like(pointer, "_scratch", Storage::GpuGlobal);
            self.arrays.scratch.push(Scratch { pointer: all, count: count.clone(), owner });
            let number = match owner {
                Owner::Thread => Expr::place(Place::Number(Among::Grid)),
                Owner::Block => Expr::place(Place::Number(Among::Blocks)),
                Owner::Grid => Expr::Int(0),
            };
            self.vars.value(all).shifted(number * count)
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
        self.provide(pointer, var, Expr::Int(i64::try_from(length.unwrap_or(1)).unwrap_or(i64::MAX)));
        let pointer = self.vars.value(pointer);
        self.moved.insert(var, if length.is_some() { pointer } else { pointer.pointee() });
    }

    fn place_allocated(&mut self, Allocate { name, pointer, holder, .. }: &Allocate) -> Result<()> {
        if self.gone.contains(pointer) {
            return Ok(());
        }
        let Some(size) = self.sizes.get(pointer).cloned() else {
            refuse!("`{name}` outlives the kernel, but its size is only known inside it"; help: "give it the lifetime `Scope`");
        };
        self.vars[*pointer].storage = self.storage(*pointer);
        match size {
            Some(count) => {
                self.provide(*pointer, *pointer, count);
                self.gone.extend([*pointer, *holder]);
            }
            None if self.vars[*pointer].storage == Storage::Register => {
                self.vars[*holder].ty = class("gpu::ThreadBuffer");
            }
            None => refuse!("no bound on the size of `{name}` is known before the kernel starts";
                help: "give it a size that does not depend on data or on symbols that the kernel assigns"),
        }
        Ok(())
    }

    fn rewrite(&self, body: &mut Vec<Stmt>, wanted: &dyn Fn(VarId) -> bool) {
        retain(body, &|stmt| match stmt {
            Stmt::Declare(var, None) => !self.gone.contains(var) && !self.moved.contains_key(var),
            Stmt::Declare(var, _) | Stmt::Release(var) => !self.gone.contains(var),
            Stmt::Allocate(allocate) => !self.gone.contains(&allocate.pointer),
            _ => true,
        });
        walk_mut(body, &mut |stmt| match stmt {
            Stmt::Declare(var, Some(value)) if self.moved.contains_key(var) => {
                *stmt = Stmt::Assign(self.vars.value(*var), value.clone())
            }
            Stmt::Allocate(allocate) if wanted(allocate.pointer) => {
                *stmt = super::memory::allocation(allocate, [allocate.count.clone()], self.vars)
            }
            _ => {}
        });
        substitute(body, &self.moved);
    }
}
