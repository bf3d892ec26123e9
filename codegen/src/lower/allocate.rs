//! Declares, allocates and frees transients.

use flowprobe_ir::{Binding, Data, DataKind, Lifetime, Name, Result, Storage, Type, Within, refuse};

use super::Lowerer;
use super::data::{Located, Root};
use super::placement::Placed;
use crate::tree::{Allocate, Axis, Ex, Home, Map, Spread, Stmt, VarId, Window};
use crate::{Context, SiteData, SiteKind, type_name};

/// Arrays of constant size up to this many bytes go on the stack, unless their storage says otherwise.
const SMALL_BYTES: u64 = 256;
/// `Register` arrays above this many bytes go on the heap, since a thread's stack may be small.
const STACK_BYTES: u64 = 32 << 10;

/// The statements for the containers of one scope.
#[derive(Default)]
pub struct Memory {
    /// Declarations, which come before anything that can jump.
    declared: Vec<Stmt>,
    allocated: Vec<Stmt>,
    released: Vec<Stmt>,
    /// What `allocated` allocates.
    data: Vec<SiteData>,
    names: Vec<Name>,
}

/// Containers that outlive the scope that names them. Their sizes are in terms of the root's symbols.
#[derive(Default)]
pub struct LongLived {
    /// From init to exit.
    pub persistent: Memory,
    /// For the whole call.
    pub global: Memory,
    /// The state's pointer to each `External` container, and its number of elements.
    pub external: Vec<(VarId, Ex)>,
    /// The holders of the containers whose allocation is deferred, by their pointers.
    holders: rustc_hash::FxHashMap<VarId, VarId>,
}

impl<'g> Lowerer<'g> {
    /// Declares `containers` and brings them into scope. What needs a size is left to [`Self::allocate`].
    pub(super) fn declare(&mut self, containers: &[Placed<'g>]) -> Memory {
        let mut memory = Memory::default();
        for placed in containers {
            let per_block = self.around.per_block;
            self.around.per_block &= !placed.per_thread;
            let located = self.declare_one(placed.name, placed.data, &mut memory);
            self.around.per_block = per_block;
            self.around.per_thread.extend(placed.per_thread.then_some(located.root));
            self.frame.containers.insert(placed.name.clone(), located);
            memory.names.push(placed.name.clone());
        }
        memory
    }

    fn storage_here(&self, data: &Data) -> Storage {
        match (&data.storage, self.around.context) {
            (Storage::Default, Context::Device) if self.around.per_block => Storage::GpuShared,
            (Storage::Default, Context::Device) => Storage::Register,
            (Storage::Default, _) if data.kind == DataKind::Scalar => Storage::Register,
            (Storage::Default, _) => Storage::Heap,
            (given, _) => given.clone(),
        }
    }

    /// The number of elements, if the container can be a local array.
    fn stack_length(&mut self, data: &Data, storage: &Storage) -> Option<u64> {
        let length =
            u64::try_from((self.index(&data.total_size).ok()? + self.index(&data.start_offset).ok()?).as_int()?)
                .ok()?;
        let bytes = length.saturating_mul(data.dtype.size().unwrap_or(8));
        let fits = match storage {
            Storage::GpuShared => true,
            _ if self.around.context == Context::Device => true,
            Storage::Register => bytes <= STACK_BYTES,
            Storage::Heap => bytes <= SMALL_BYTES && data.storage == Storage::Default,
            _ => false,
        };
        (fits && data.alignment <= 16).then_some(length)
    }

    fn declare_one(&mut self, name: &Name, data: &'g Data, memory: &mut Memory) -> Located<'g> {
        let storage = self.storage_here(data);
        self.program.uses_gpu |= storage.is_device() || storage == Storage::Pinned;
        let mut dtype = data.dtype.clone();
        if data.kind == DataKind::Stream {
            self.require(&dtype);
            self.include("flowprobe/stream.hpp");
            dtype = Type::Opaque(format!("fp::Stream<{}>", type_name(&dtype)).into());
        }
        let lasting = self.outlives_scope(data);
        let one_queue = data.kind == DataKind::Stream && data.shape.iter().all(|size| size.as_int() == Some(1));
        let is_variable = (matches!(data.kind, DataKind::Scalar | DataKind::Structure(_)) || one_queue)
            && data.binding == Binding::Own
            && (self.around.context == Context::Device
                || !matches!(storage, Storage::GpuGlobal | Storage::Pinned | Storage::ThreadLocal))
            && data.lifetime != Lifetime::External;
        let is_array = data.is_allocated() && !is_variable && !lasting && data.kind != DataKind::Stream;
        let length = if is_array { self.stack_length(data, &storage) } else { None };
        let var = self.variable(name.clone(), if is_variable || length.is_some() { dtype } else { dtype.pointer() });
        let entry = &mut self.program.vars[var];
        (entry.length, entry.storage) = (length, storage.clone());
        entry.unique = !is_variable
            && data.binding == Binding::Own
            && matches!(data.kind, DataKind::Array | DataKind::Scalar)
            && data.dtype.pointee().is_none();
        let initial = (length.is_none() && storage != Storage::GpuShared && !one_queue).then(|| Ex::text("{}"));
        match data.lifetime {
            Lifetime::Persistent if lasting && is_variable => self.keep_in_state(var),
            Lifetime::Global if lasting && is_variable => {
                self.long_lived.global.declared.push(Stmt::Declare(var, initial))
            }
            _ => memory.declared.push(Stmt::Declare(var, initial)),
        }
        let root = if data.binding == Binding::Own { self.new_root() } else { Root::Unknown };
        Located {
            pointer: if is_variable { Ex::from(var).address() } else { var.into() },
            data,
            storage,
            root,
            is_element: false,
        }
    }

    fn outlives_scope(&self, data: &Data) -> bool {
        let nested = !std::ptr::eq(self.frame.sdfg, self.root);
        data.binding == Binding::Own
            && match data.lifetime {
                Lifetime::Persistent | Lifetime::External => {
                    self.around.context != Context::Device || data.storage == Storage::GpuGlobal
                }
                Lifetime::Global => nested && self.around.context == Context::Host,
                _ => false,
            }
    }

    fn keep_in_state(&mut self, var: VarId) {
        let entry = &mut self.program.vars[var];
        entry.home = Home::State;
        entry.name = format!("__{}_{}", self.frame.sdfg.body.id, entry.name).into();
        self.program.state_vars.push(var);
    }

    /// Allocates the containers that were declared into `memory`.
    pub(super) fn allocate(&mut self, containers: &[Placed<'g>], memory: &mut Memory) -> Result<()> {
        for placed in containers.iter().filter(|placed| placed.data.binding == Binding::Own) {
            let located = self.container(placed.name)?;
            let located =
                self.allocate_one(placed, located, memory).within(|| format!("container {:?}", placed.name))?;
            self.frame.containers.insert(placed.name.clone(), located);
        }
        Ok(())
    }

    fn allocate_one(
        &mut self,
        placed: &Placed<'g>,
        mut located: Located<'g>,
        memory: &mut Memory,
    ) -> Result<Located<'g>> {
        let Ex::Var(pointer) = located.pointer else {
            self.allocate_members(placed, &located, memory)?;
            return Ok(located);
        };
        if self.program.vars[pointer].length.is_some() {
            let length = self.count(placed.data)?;
            memory.allocated.extend(placed.setzero.then(|| self.zero(placed.name, &located, length)));
        } else if placed.deferred {
            let holder = self.holder(placed, memory);
            self.long_lived.holders.insert(pointer, holder);
        } else if !self.outlives_scope(placed.data) || !self.allocate_long_lived(placed, &located, pointer, memory)? {
            let count = self.count(placed.data)?;
            let holder = self.holder(placed, memory);
            self.acquire(placed, &located, holder, count, memory);
        }
        if located.storage == Storage::ThreadLocal {
            let size = self.index(&placed.data.total_size)?;
            located.pointer = located.pointer.shifted(Ex::call("fp::thread_number", []) * size);
        }
        located.pointer = located.pointer.shifted(self.index(&placed.data.start_offset)?);
        Ok(located)
    }

    /// The number of elements to allocate.
    fn count(&mut self, data: &Data) -> Result<Ex> {
        let size = self.index(&data.total_size)?;
        let size = if data.storage == Storage::ThreadLocal { size * Ex::call("fp::thread_limit", []) } else { size };
        Ok(size + self.index(&data.start_offset)?)
    }

    fn holder(&mut self, placed: &Placed<'g>, memory: &mut Memory) -> VarId {
        let class = if placed.data.kind == DataKind::Stream { "fp::Objects" } else { "fp::HostBuffer" };
        let holder = self.variable(format!("{}_memory", placed.name), Type::Opaque(class.into()));
        memory.declared.push(Stmt::Declare(holder, None));
        memory.released.push(Stmt::Release(holder));
        holder
    }

    /// Points the variable behind `located` at `count` elements of `holder`.
    fn acquire(&mut self, placed: &Placed<'g>, located: &Located<'g>, holder: VarId, count: Ex, memory: &mut Memory) {
        let (Placed { name, data, deferred, .. }, Some(pointer)) = (*placed, located.pointer.base()) else { return };
        let alignment = data.alignment.max(64).checked_next_power_of_two().unwrap_or(64);
        let allocate = Allocate {
            name: name.clone(),
            pointer,
            holder,
            count: count.clone(),
            alignment,
            keep: deferred,
            pool: data.pool,
        };
        memory.allocated.push(Stmt::Allocate(Box::new(allocate)));
        let located = Located { pointer: pointer.into(), ..located.clone() };
        if placed.setzero && data.kind != DataKind::Stream {
            memory.allocated.push(self.zero(name, &located, count.clone()));
        }
        let window = Window {
            pointer: located.pointer,
            dtype: data.dtype.clone(),
            storage: located.storage,
            extents: vec![count],
            strides: vec![Ex::Int(1)],
        };
        memory.data.push(SiteData { name: name.clone(), window });
    }

    fn zero(&mut self, name: &Name, located: &Located<'g>, count: Ex) -> Stmt {
        if !located.storage.is_device() {
            return Stmt::Eval(Ex::call("fp::zero", [located.pointer.clone(), count]));
        }
        let position = self.variable("position", Type::Int64);
        let body = vec![Stmt::Assign(located.pointer.clone().at(position.into()), Ex::text("{}"))];
        let spread = match self.around.context {
            Context::Device if self.around.per_block => Spread::GpuBlock,
            Context::Device => Spread::Sequential,
            _ => Spread::GpuGrid,
        };
        Stmt::Map(Box::new(Map::new(format!("zero_{name}"), spread, vec![Axis::upto(position, count)], body)))
    }

    /// `ex` in terms of the root's symbols, if it depends on nothing else.
    pub(super) fn known_early(&self, ex: &Ex) -> Option<Ex> {
        let known = !ex.mentions(&|var| !self.early.contains_key(&var));
        known.then(|| ex.rewrite(&mut |part| if let Ex::Var(var) = part { self.early[var].clone() } else { None }))
    }

    /// Gives the container memory that outlives its scope. Says no where it has to make do with its scope's.
    fn allocate_long_lived(
        &mut self,
        placed: &Placed<'g>,
        located: &Located<'g>,
        local: VarId,
        memory: &mut Memory,
    ) -> Result<bool> {
        let count = self.count(placed.data)?;
        let (early, lifetime) = (self.known_early(&count), &placed.data.lifetime);
        if early.is_none() && *lifetime == Lifetime::External {
            refuse!("its size is not known before the call, so no workspace can be asked for"; help: "give it another lifetime");
        }
        if early.is_none() && (*lifetime == Lifetime::Global || self.around.context != Context::Host) {
            return Ok(false);
        }
        let pointer = self.variable(placed.name.clone(), Type::Void);
        self.program.vars[pointer] = self.program.vars[local].clone();
        let lasting = Located { pointer: pointer.into(), ..located.clone() };
        let mut owner = std::mem::take(if *lifetime == Lifetime::Global {
            &mut self.long_lived.global
        } else {
            &mut self.long_lived.persistent
        });
        match (lifetime, early) {
            (Lifetime::Global, Some(early)) => {
                owner.declared.push(Stmt::Declare(pointer, Some(Ex::text("{}"))));
                let holder = self.holder(placed, &mut owner);
                self.acquire(placed, &lasting, holder, early, &mut owner);
            }
            (Lifetime::External, Some(early)) => {
                self.keep_in_state(pointer);
                self.long_lived.external.push((pointer, early));
                let message = format!("no workspace was set for `{}`", placed.name);
                let fail = Stmt::Eval(Ex::call("fp::fail", [Ex::string("%s"), Ex::string(&message)]));
                self.long_lived.global.allocated.push(Stmt::If(Ex::unary("!", pointer.into()), vec![fail], Vec::new()));
                memory.allocated.extend(placed.setzero.then(|| self.zero(placed.name, &lasting, count)));
            }
            (_, early) => {
                self.keep_in_state(pointer);
                let holder = self.holder(placed, &mut owner);
                owner.declared.clear();
                self.keep_in_state(holder);
                early.into_iter().for_each(|early| self.acquire(placed, &lasting, holder, early, &mut owner));
                // A call may come with larger sizes than init was given.
                if self.around.context == Context::Host && count.as_int().is_none() {
                    let mut grown = Memory::default();
                    self.acquire(
                        &Placed { deferred: true, setzero: false, ..*placed },
                        &lasting,
                        holder,
                        count,
                        &mut grown,
                    );
                    memory.declared.append(&mut grown.allocated);
                }
            }
        }
        *(if *lifetime == Lifetime::Global { &mut self.long_lived.global } else { &mut self.long_lived.persistent }) =
            owner;
        memory.declared.push(Stmt::Assign(local.into(), pointer.into()));
        Ok(true)
    }

    /// Gives each array and structure in a transient structure its memory.
    fn allocate_members(&mut self, placed: &Placed<'g>, located: &Located<'g>, memory: &mut Memory) -> Result<()> {
        let DataKind::Structure(members) = &located.data.kind else { return Ok(()) };
        let structure = located.pointer.clone().at(Ex::Int(0));
        if let Type::Struct(layout) = &located.data.dtype {
            // DaCe also stores the symbols of the members' shapes as fields.
            for (field, ty) in layout.fields.iter().filter(|(field, _)| located.data.member(field).is_none()) {
                if let Some(symbol) = self.frame.symbols.get(field).cloned() {
                    memory.allocated.push(Stmt::Assign(
                        structure.clone().field(crate::names::identifier(field)),
                        symbol.assigned_to(ty),
                    ));
                }
            }
        }
        for (member, data) in
            members.iter().filter(|(_, data)| data.kind != DataKind::Scalar && data.binding == Binding::Own)
        {
            let own = self.declare_one(&format!("{}_{member}", placed.name).into(), data, memory);
            let own = self.allocate_one(&Placed { name: member, data, deferred: false, ..*placed }, own, memory)?;
            own.pointer.base().into_iter().for_each(|var| self.program.vars[var].unique = false);
            memory.allocated.push(Stmt::Assign(structure.clone().field(crate::names::identifier(member)), own.pointer));
        }
        Ok(())
    }

    /// Allocates, before a state that uses them, the containers whose size was not known where they were declared.
    pub(super) fn allocate_deferred(&mut self, containers: &[Placed<'g>], memory: &mut Memory) -> Result<()> {
        for placed in containers {
            let located = self.container(placed.name)?;
            if let Some(holder) =
                located.pointer.base().and_then(|pointer| self.long_lived.holders.get(&pointer).copied())
            {
                let count = self.count(placed.data).within(|| format!("container {:?}", placed.name))?;
                let described = memory.data.len();
                self.acquire(placed, &located, holder, count, memory);
                memory.data.truncate(described);
            }
        }
        Ok(())
    }

    /// The statements before and after a scope. Its containers go out of scope.
    pub(super) fn finish(&mut self, memory: Memory) -> (Vec<Stmt>, Vec<Stmt>) {
        let Memory { declared: mut before, allocated, released, data, names } = memory;
        names.iter().for_each(|name| _ = self.frame.containers.remove(name));
        if data.is_empty() {
            before.extend(allocated);
            return (before, released);
        }
        let [mut opening, mut closing] = ["alloc", "dealloc"].map(|prefix| self.graph_site(SiteKind::Alloc, prefix));
        (opening.data, closing.data, closing.ending) = (data.clone(), data, true);
        before.push(Stmt::site(opening, allocated));
        (before, vec![Stmt::site(closing, released)])
    }
}
