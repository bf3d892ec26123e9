//! Declares, allocates and frees transients.

use flowprobe_ir::{Binding, Data, DataKind, Lifetime, Name, Result, Storage, Type, Within};

use super::Lowerer;
use super::data::{Located, element_type};
use super::placement::{Placed, Share};
use crate::loops::{Allocate, Axis, Conduct, Detail, Expr, Map, Reach, Site, Spread, Stmt, VarId, Window, class};
use crate::site::Context;
use crate::site::SiteKind;
use flowprobe_ir::{NodeKind, Sdfg};

/// Arrays of constant size up to this many bytes go on the stack, unless their storage says otherwise.
const SMALL_BYTES: u64 = 256;
/// `Register` arrays above this many bytes go on the heap, since a thread's stack may be small.
const STACK_BYTES: u64 = 32 << 10;

/// The statements for the containers of one scope.
#[derive(Default)]
pub struct Memory {
    /// Declarations, which come before anything that can jump.
    pub declared: Vec<Stmt>,
    pub allocated: Vec<Stmt>,
    released: Vec<Stmt>,
    /// What `allocated` allocates.
    data: Vec<(Name, Window)>,
    names: Vec<Name>,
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
            if let Some(var) = located.pointer.base().map(|var| &mut self.program.vars[var]) {
                (var.per_thread, var.is_scratch) = (placed.per_thread, placed.sharing == Share::Carried);
            }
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
        self.note_device_use(storage.is_device() || storage == Storage::Pinned);
        self.require(&data.dtype);
        if data.kind == DataKind::Stream {
            self.program.text.include("flowprobe/stream.hpp");
        }
        let dtype = element_type(data);
        let lasting = self.outlives_scope(data);
        let one_queue = data.kind == DataKind::Stream && data.shape.iter().all(|size| size.as_int() == Some(1));
        let is_variable = (matches!(data.kind, DataKind::Scalar | DataKind::Structure(_)) || one_queue)
            && data.binding == Binding::Own
            && (self.around.context == Context::Device
                || !matches!(storage, Storage::GpuGlobal | Storage::Pinned | Storage::ThreadLocal))
            && data.lifetime != Lifetime::External;
        let is_array = data.is_allocated() && !is_variable && !lasting && data.kind != DataKind::Stream;
        let length = if is_array { self.stack_length(data, &storage) } else { None };
        let vars = &mut self.program.vars;
        let var = if is_variable {
            vars.add(name.clone(), dtype.clone())
        } else {
            vars.add_memory(name.clone(), &dtype, storage.clone())
        };
        let entry = &mut vars[var];
        (entry.length, entry.storage) = (length, storage.clone());
        if length.is_some() {
            entry.ty = dtype;
        }
        if data.binding != Binding::Own {
            entry.reach = Reach::Open;
        } else if is_variable && entry.reach == Reach::Own && self.input.has_references {
            entry.reach = Reach::Exposed;
        }
        let initial =
            (length.is_none() && storage != Storage::GpuShared && !one_queue).then(|| Expr::zero(entry.ty.clone()));
        match data.lifetime {
            Lifetime::Persistent if lasting && is_variable => self.keep_in_state(var),
            Lifetime::Global if lasting && is_variable => {
                self.lifetimes.global.declared.push(Stmt::Declare(var, initial))
            }
            _ => memory.declared.push(Stmt::Declare(var, initial)),
        }
        let value = self.program.vars.value(var);
        Located::new(if is_variable { value.address() } else { value }, data, storage)
    }

    /// Allocates the containers that were declared into `memory`.
    pub(super) fn allocate(&mut self, containers: &[Placed<'g>], memory: &mut Memory) -> Result<()> {
        for placed in containers {
            let mut located = self.container(placed.name)?;
            if placed.data.binding == Binding::Own {
                located =
                    self.allocate_one(placed, located, memory).within(|| format!("container {:?}", placed.name))?;
            }
            self.bind_layout(&mut located);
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
        let Expr::Var(pointer, _) = located.pointer else {
            self.allocate_members(placed, &located, memory)?;
            return Ok(located);
        };
        if self.program.vars[pointer].length.is_some() {
            let length = self.count(placed.data)?;
            memory.allocated.extend(placed.setzero.then(|| self.zero(placed.name, &located, length)));
        } else if placed.deferred {
            let is_lasting = self.outlives_scope(placed.data) && self.around.context == Context::Host;
            let holder = if is_lasting { self.lasting_holder(placed) } else { self.holder(placed, memory) };
            self.lifetimes.deferred.insert(pointer, holder);
        } else if !self.outlives_scope(placed.data) || !self.allocate_long_lived(placed, &located, pointer, memory)? {
            let count = self.count(placed.data)?;
            let holder = self.holder(placed, memory);
            self.acquire(placed, &located, holder, count, memory);
        }
        if located.storage == Storage::ThreadLocal {
            let size = self.index(&placed.data.total_size)?;
            let thread = Expr::call("fp::thread_number", Conduct::PerThread, Type::Int32, []);
            located.pointer = located.pointer.shifted(thread * size);
        }
        located.pointer = located.pointer.shifted(self.index(&placed.data.start_offset)?);
        Ok(located)
    }

    /// The number of elements to allocate.
    pub(super) fn count(&mut self, data: &Data) -> Result<Expr> {
        let mut size = self.index(&data.total_size)?;
        if data.storage == Storage::ThreadLocal {
            let asked = Expr::Int(largest_team(self.input.root).into());
            size = size * Expr::call("fp::thread_limit", Conduct::PerThread, Type::Int32, [asked]);
        }
        Ok(size + self.index(&data.start_offset)?)
    }

    pub(super) fn holder(&mut self, placed: &Placed<'g>, memory: &mut Memory) -> VarId {
        let holder = Allocate::holder(placed.name, &mut self.program.vars);
        if placed.data.kind == DataKind::Stream {
            self.program.vars[holder].ty = class("Objects");
        }
        memory.declared.push(Stmt::Declare(holder, None));
        memory.released.push(Stmt::Release(holder));
        holder
    }

    /// Points the variable behind `located` at `count` elements of `holder`.
    pub(super) fn acquire(
        &mut self,
        placed: &Placed<'g>,
        located: &Located<'g>,
        holder: VarId,
        count: Expr,
        memory: &mut Memory,
    ) {
        let (Placed { name, data, deferred, .. }, Some(pointer)) = (*placed, located.pointer.base()) else { return };
        let alignment = data.alignment.max(64).checked_next_power_of_two().unwrap_or(64);
        let allocate = Allocate::new(name, pointer, holder, count.clone());
        memory.allocated.push(Allocate { alignment, keep: deferred, pool: data.pool, ..allocate }.into());
        let located = Located { pointer: self.program.vars.value(pointer), ..located.clone() };
        // What a kept allocation grows by is zero anyway, and only a short life starts anew.
        let starts_anew = !deferred
            || matches!(data.lifetime, Lifetime::Scope | Lifetime::State)
            || self.around.context == Context::Device;
        if placed.setzero && data.kind != DataKind::Stream && starts_anew {
            memory.allocated.push(self.zero(name, &located, count.clone()));
        }
        memory
            .data
            .push((name.clone(), Window::dense(located.pointer, data.dtype.clone(), located.storage, vec![count])));
    }

    pub(super) fn zero(&mut self, name: &Name, located: &Located<'g>, count: Expr) -> Stmt {
        if !located.storage.is_device() {
            return Stmt::Eval(Expr::call("fp::zero", Conduct::Memory, Type::Void, [located.pointer.clone(), count]));
        }
        let axis = Axis::upto(self.variable("position", Type::Int64), count);
        let body =
            vec![Stmt::Assign(located.pointer.clone().at(axis.counter()), Expr::zero(located.data.dtype.clone()))];
        let spread = match self.around.context {
            Context::Device if self.around.per_block => Spread::GpuBlock,
            Context::Device if !self.around.per_grid => Spread::Sequential,
            _ => Spread::GpuGrid,
        };
        Stmt::Map(Box::new(Map::new(format!("zero_{name}"), spread, vec![axis], body)))
    }

    /// Gives each array and structure in a transient structure its memory.
    fn allocate_members(&mut self, placed: &Placed<'g>, located: &Located<'g>, memory: &mut Memory) -> Result<()> {
        let DataKind::Structure(members) = &located.data.kind else { return Ok(()) };
        let structure = located.pointer.clone().pointee();
        if let Type::Struct(layout) = &located.data.dtype {
            // DaCe also stores the symbols of the members' shapes as fields.
            for (field, ty) in layout.fields.iter().filter(|(field, _)| located.data.member(field).is_none()) {
                if let Some(symbol) = self.frame.symbols.get(field).cloned() {
                    memory
                        .allocated
                        .push(Stmt::Assign(structure.clone().field(field.clone(), ty.clone()), symbol.assigned_to(ty)));
                }
            }
        }
        for (member, data) in
            members.iter().filter(|(_, data)| data.kind != DataKind::Scalar && data.binding == Binding::Own)
        {
            let own = self.declare_one(&format!("{}_{member}", placed.name).into(), data, memory);
            let own = self.allocate_one(&Placed { name: member, data, deferred: false, ..*placed }, own, memory)?;
            own.pointer.base().into_iter().for_each(|var| self.program.vars[var].reach = Reach::Open);
            memory
                .allocated
                .push(Stmt::Assign(structure.clone().field(member.clone(), own.pointer.ty().clone()), own.pointer));
        }
        Ok(())
    }

    /// Allocates, before a state that uses them, the containers whose size was not known where they were declared.
    pub(super) fn allocate_deferred(&mut self, containers: &[Placed<'g>], memory: &mut Memory) -> Result<()> {
        for placed in containers {
            let located = self.container(placed.name)?;
            if let Some(holder) =
                located.pointer.base().and_then(|pointer| self.lifetimes.deferred.get(&pointer).copied())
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
        let [opening, closing] = [("alloc_", data.clone()), ("dealloc_", data)].map(|(prefix, data)| Site {
            detail: Detail::Data { data, condition: None },
            ..self.graph_site(SiteKind::Alloc, prefix)
        });
        before.push(self.wrap(opening, allocated));
        (before, vec![self.wrap(closing, released)])
    }
}

/// The most threads that any map asks for.
fn largest_team(root: &Sdfg) -> u32 {
    let mut most = 1;
    root.for_each_sdfg(&mut |sdfg| {
        sdfg.body.for_each_state(&mut |state| {
            let maps = state
                .graph
                .nodes()
                .filter_map(|(_, node)| if let NodeKind::Map(map) = &node.kind { Some(map) } else { None });
            most = maps.fold(most, |most, map| most.max(map.omp_threads));
        });
    });
    most
}
