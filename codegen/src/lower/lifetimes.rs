//! Memory that outlives the scope that names it.

use flowprobe_ir::{Binding, Data, Lifetime, Result, Storage, refuse};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowerer;
use super::allocate::Memory;
use super::data::Located;
use super::placement::Placed;
use crate::loops::{Expr, Home, Stmt, VarId};
use crate::site::Context;

/// The temporaries, known by the addresses of their descriptions, in which one map may leave values for another.
pub type Carried = FxHashSet<*const Data>;

#[derive(Default)]
pub struct Lifetimes {
    /// From init to exit.
    pub persistent: Memory,
    /// For the whole call.
    pub global: Memory,
    /// The state's pointer to each `External` container, and its number of elements.
    pub external: Vec<(VarId, Expr)>,
    /// The holders of the containers whose allocation is deferred, by their pointers.
    pub deferred: FxHashMap<VarId, VarId>,
    pub early: Early,
    pub carried: Carried,
}

/// The variables that init knows too: its symbols (none), and expressions over them.
#[derive(Default)]
pub struct Early(FxHashMap<VarId, Option<Expr>>);

impl Early {
    pub fn add_symbol(&mut self, var: VarId) {
        self.0.insert(var, None);
    }

    /// Notes that `var` has been set to `value`, if that is known early.
    pub fn add_copy(&mut self, var: VarId, value: &Expr, ty: &flowprobe_ir::Type) {
        self.0.extend(self.value(value).map(|value| (var, Some(value.cast(ty)))));
    }

    /// `expr` in terms of init's symbols, if it depends on nothing else.
    pub fn value(&self, expr: &Expr) -> Option<Expr> {
        let is_known = !expr.mentions(&|var| !self.0.contains_key(&var));
        is_known.then(|| expr.rewrite(&mut |part| self.0[&part.as_var()?].clone()))
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn outlives_scope(&self, data: &Data) -> bool {
        let nested = !std::ptr::eq(self.frame.sdfg, self.input.root);
        data.binding == Binding::Own
            && match data.lifetime {
                Lifetime::Persistent | Lifetime::External => {
                    self.around.context != Context::Device || data.storage == Storage::GpuGlobal
                }
                Lifetime::Global => nested && self.around.context == Context::Host,
                _ => false,
            }
    }

    pub(super) fn keep_in_state(&mut self, var: VarId) {
        let entry = &mut self.program.vars[var];
        entry.home = Home::State;
        entry.name = format!("__{}_{}", self.frame.sdfg.body.id, entry.name).into();
        self.program.state_vars.push(var);
    }

    /// Runs `work` on the memory that lasts as long as `placed` does.
    fn with_owner<T>(&mut self, placed: &Placed<'g>, work: impl FnOnce(&mut Self, &mut Memory) -> T) -> T {
        let is_global = placed.data.lifetime == Lifetime::Global;
        fn owner(lifetimes: &mut Lifetimes, is_global: bool) -> &mut Memory {
            if is_global { &mut lifetimes.global } else { &mut lifetimes.persistent }
        }
        let mut memory = std::mem::take(owner(&mut self.lifetimes, is_global));
        let result = work(self, &mut memory);
        *owner(&mut self.lifetimes, is_global) = memory;
        result
    }

    /// A holder that lasts for the whole call, or from init to exit.
    pub(super) fn lasting_holder(&mut self, placed: &Placed<'g>) -> VarId {
        self.with_owner(placed, |this, owner| {
            let holder = this.holder(placed, owner);
            if placed.data.lifetime != Lifetime::Global {
                owner.declared.pop();
                this.keep_in_state(holder);
            }
            holder
        })
    }

    /// Gives the container memory that outlives its scope. Says no where it has to make do with its scope's.
    pub(super) fn allocate_long_lived(
        &mut self,
        placed: &Placed<'g>,
        located: &Located<'g>,
        local: VarId,
        memory: &mut Memory,
    ) -> Result<bool> {
        let count = self.count(placed.data)?;
        let (mut early, lifetime) = (self.lifetimes.early.value(&count), &placed.data.lifetime);
        let on_host = self.around.context == Context::Host;
        if early.is_none() && *lifetime == Lifetime::External {
            refuse!("its size is not known before the call, so no workspace can be asked for"; help: "give it another lifetime");
        } else if early.is_none() && !on_host {
            return Ok(false);
        } else if on_host && *lifetime != Lifetime::External {
            // The graph may never come here with the symbols that would make it trap.
            early = early.filter(|count| !crate::analysis::traps::may_trap(count));
        }
        let pointer = self.program.vars.insert(self.program.vars[local].clone());
        let address = self.program.vars.value(pointer);
        let lasting = Located { pointer: address.clone(), ..located.clone() };
        match lifetime {
            Lifetime::Global => {
                self.lifetimes.global.declared.push(Stmt::Declare(pointer, Some(Expr::zero(address.ty().clone()))))
            }
            _ => self.keep_in_state(pointer),
        }
        if let (Lifetime::External, Some(early)) = (lifetime, &early) {
            self.lifetimes.external.push((pointer, early.clone()));
            let fail = Stmt::Eval(Expr::fail(&format!("no workspace was set for `{}`", placed.name)));
            self.lifetimes.global.allocated.push(Stmt::when(!address.clone(), vec![fail]));
            memory.allocated.extend(placed.setzero.then(|| self.zero(placed.name, &lasting, count)));
        } else {
            let holder = self.lasting_holder(placed);
            // A call may come with larger sizes than init was given.
            let may_grow = early.is_none() || (*lifetime != Lifetime::Global && count.as_int().is_none());
            if let Some(early) = early {
                self.with_owner(placed, |this, owner| this.acquire(placed, &lasting, holder, early, owner));
            }
            if on_host && may_grow {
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
        memory.declared.push(Stmt::Assign(self.program.vars.value(local), address));
        Ok(true)
    }
}
