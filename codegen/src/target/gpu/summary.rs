//! What the host's statements have to do with the device.

use std::slice::from_ref;

use flowprobe_ir::{Result, identifiers, refuse};

use super::{is_kernel, memory};
use crate::analysis::alias;
use crate::analysis::effects::Effects;
use crate::loops::{Conduct, Program, Stmt, VarId, Vars, free_variables};
use crate::site::SiteKind;

/// The name by which the user's C++ asks for its stream.
pub(super) const CURRENT_STREAM: &str = "__dace_current_stream";

/// What a statement, not counting those inside it, has to do with the device.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Host,
    /// It is queued on a stream.
    Queued,
    /// The user's C++, which is told a stream to use.
    OnStream,
    /// Host code that is handed device memory, and may use it on any stream.
    Outside,
    /// It takes or returns device or pinned memory.
    Memory,
}

impl Role {
    pub fn of(stmt: &Stmt, vars: &Vars) -> Role {
        match stmt {
            _ if is_kernel(stmt) => Role::Queued,
            Stmt::Copy(copy) if copy.touches_device() => Role::Queued,
            Stmt::Eval(call) if call.conduct() == Some(Conduct::Queued) => Role::Queued,
            Stmt::Foreign(code) if identifiers(&code.code).any(|word| word == CURRENT_STREAM) => Role::OnStream,
            Stmt::Allocate(allocate) if memory::is_holder(vars, allocate.holder) => Role::Memory,
            Stmt::Release(holder) if memory::is_holder(vars, *holder) => Role::Memory,
            _ if Effects::own(stmt).all().any(|var| is_on_device(vars, var)) => Role::Outside,
            _ => Role::Host,
        }
    }
}

pub(super) fn is_on_device(vars: &Vars, var: VarId) -> bool {
    vars[var].storage.is_device() && vars[var].is_memory()
}

/// Refuses a statement that the host cannot run, because it reads or writes device memory itself.
pub(super) fn check_host_access(stmt: &Stmt, vars: &Vars) -> Result<()> {
    let touched = Effects::own(stmt).touched;
    if let Some(var) = touched.iter().find(|var| is_on_device(vars, **var)) {
        refuse!("the host uses an element of `{}`, which is in GPU memory", vars[*var].name;
            help: "copy it to the host first, or put the code in a map with the schedule `GPU_Device`");
    }
    Ok(())
}

/// What some statements and all inside them do.
#[derive(Default)]
pub(super) struct Summary {
    /// By the host, as it runs them.
    pub now: Effects,
    /// By the device, some time later.
    pub later: Effects,
    pub uses_device: bool,
    /// Whether they need all earlier work to be ordered before stream 0.
    pub needs_all: bool,
    /// Whether they free memory, which queued copies may still use.
    pub frees: bool,
}

impl Summary {
    pub fn of(body: &[Stmt], program: &Program) -> Summary {
        let mut summary = Summary::default();
        body.iter().for_each(|stmt| summary.add(stmt, program));
        summary
    }

    fn add(&mut self, stmt: &Stmt, program: &Program) {
        let vars = &program.vars;
        let role = Role::of(stmt, vars);
        self.uses_device |= role != Role::Host;
        self.needs_all |= matches!(role, Role::OnStream | Role::Outside | Role::Memory);
        self.frees |= matches!(stmt, Stmt::Release(_));
        match role {
            Role::Queued => self.add_queued(stmt, vars),
            Role::OnStream => {
                let effects = Effects::own(stmt);
                self.now.extend(&effects.filtered(|var| !is_on_device(vars, var)));
                let may_be_queued =
                    |var: VarId| var != program.state && (vars[var].is_memory() || effects.changes(var));
                self.later.extend(&effects.filtered(may_be_queued));
            }
            _ => {
                self.now.add_own(stmt);
                let had_work = std::mem::take(&mut self.uses_device);
                stmt.for_each_list(&mut |inner| inner.iter().for_each(|stmt| self.add(stmt, program)));
                self.needs_all |= self.uses_device
                    && matches!(stmt, Stmt::Site(site, _) if program.sites[*site].kind == SiteKind::State);
                self.uses_device |= had_work;
            }
        }
    }

    /// The host reads plain values when it queues the work, and the device uses the memory later.
    fn add_queued(&mut self, stmt: &Stmt, vars: &Vars) {
        let free = free_variables(from_ref(stmt), vars);
        let effects = Effects::of(from_ref(stmt)).filtered(|var| free.contains(&var));
        let copied = if let Stmt::Copy(copy) = stmt {
            [&copy.source, &copy.destination].map(|side| side.pointer.base())
        } else {
            [None; 2]
        };
        let is_queued = |var: VarId| vars[var].is_memory() || alias::is_open(var, vars) || copied.contains(&Some(var));
        self.now.extend(&effects.filtered(|var| !is_queued(var)));
        self.later.extend(&effects.filtered(is_queued));
        // A kernel may write through a pointer of its own.
        self.later.writes.extend(&effects.kept);
    }
}
