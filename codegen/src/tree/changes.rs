//! What a piece of code may change, and so which expressions have the same value all through it.

use rustc_hash::FxHashSet;

use super::{Ex, Stmt, VarId, Vars, walk, written_variables};

/// The variables and the memory that some statements may write.
pub(crate) struct Changes {
    variables: FxHashSet<VarId>,
    /// The pointers and arrays through which elements are written.
    memory: FxHashSet<VarId>,
    /// Whether one of those may lead to another's elements.
    anywhere: bool,
}

impl Changes {
    pub fn of(body: &[Stmt], vars: &Vars) -> Changes {
        let mut memory = FxHashSet::default();
        walk(body, &mut |stmt| {
            match stmt {
                Stmt::Site(..) => return,
                Stmt::Assign(target, _) if !matches!(target, Ex::Var(_)) => memory.extend(target.base()),
                Stmt::Update(update) => memory.extend(update.target.base()),
                Stmt::Copy(copy) => memory.extend(copy.destination.pointer.base()),
                Stmt::Foreign(code) => {
                    memory.extend(code.bindings.iter().filter(|each| each.written).filter_map(|each| each.value.base()))
                }
                _ => {}
            }
            stmt.for_each_expression(&mut |ex| ex.walk(&mut |part| memory.extend(passed_memory(part, vars))));
        });
        let anywhere = memory.iter().any(|var| !vars[*var].is_alone());
        Changes { variables: written_variables(body, vars), memory, anywhere }
    }

    /// Whether `ex` may have another value after the statements than before.
    pub fn affect(&self, ex: &Ex, vars: &Vars) -> bool {
        let own = match ex {
            Ex::Var(var) => self.variables.contains(var),
            Ex::Index(_) => {
                let is_reached =
                    |base| self.memory.contains(&base) || !(self.memory.is_empty() || vars[base].is_alone());
                self.anywhere || ex.base().is_none_or(is_reached)
            }
            _ => false,
        };
        own || ex.operands().iter().any(|operand| self.affect(operand, vars))
    }
}

/// The memory whose address `ex` gives to a function, if it is a call.
fn passed_memory<'a>(ex: &'a Ex, vars: &'a Vars) -> impl Iterator<Item = VarId> + 'a {
    let arguments = if matches!(ex, Ex::Call(..) | Ex::Invoke(_)) { ex.operands() } else { &[] };
    let is_address = |argument: &&Ex| match argument {
        Ex::Var(var) => vars[*var].length.is_some() || vars[*var].ty.pointee().is_some(),
        Ex::Cast(ty, _) => ty.pointee().is_some(),
        _ => matches!(argument, Ex::Unary("&", _) | Ex::Field(..)),
    };
    arguments.iter().filter(is_address).filter_map(Ex::base)
}
