//! The host's allocations of device and pinned memory.

use flowprobe_ir::{Storage, Type};

use super::arrays::element_type;
use super::effects::is_memory;
use super::{Gpu, Queue};
use crate::tree::{Allocate, Ex, Home, Stmt, VarId, Vars, walk};
use crate::type_name;

fn buffer(class: &str) -> Type {
    Type::Opaque(format!("fp::gpu::{class}Buffer").into())
}

/// Whether the variable owns device or pinned memory.
pub(super) fn is_holder(vars: &Vars, var: VarId) -> bool {
    ["Device", "Pooled", "Pinned"].into_iter().any(|class| vars[var].ty == buffer(class))
}

/// Gives the holders of device and pinned memory their types. Memory that is taken again and again comes from the
/// pool, because freeing any other kind waits for the device.
pub(super) fn choose_holders(body: &[Stmt], repeated: bool, vars: &mut Vars) {
    let repeated = repeated || body.iter().any(|stmt| matches!(stmt, Stmt::Label(_)));
    for stmt in body {
        match stmt {
            Stmt::Allocate(allocate) => {
                let is_pooled = (allocate.pool || repeated) && vars[allocate.holder].home == Home::Local;
                vars[allocate.holder].ty = match vars[allocate.pointer].storage {
                    Storage::GpuGlobal => buffer(if is_pooled { "Pooled" } else { "Device" }),
                    Storage::Pinned => buffer("Pinned"),
                    _ => continue,
                };
            }
            _ if super::is_kernel(stmt) => {}
            _ => {
                let repeated = repeated || matches!(stmt, Stmt::While(..) | Stmt::For(_) | Stmt::Map(_));
                stmt.for_each_list(&mut |inner| choose_holders(inner, repeated, vars));
            }
        }
    }
}

/// Gives each reference that is set to device memory that storage.
pub(super) fn follow_references(body: &[Stmt], vars: &mut Vars) {
    walk(body, &mut |stmt| {
        if let Stmt::Assign(Ex::Var(reference), target) | Stmt::Declare(reference, Some(target)) = stmt
            && is_memory(vars, *reference)
            && target.base().is_some_and(|base| vars[base].storage == Storage::GpuGlobal)
        {
            vars[*reference].storage = Storage::GpuGlobal;
        }
    });
}

fn call(holder: VarId, method: &str, pointer: VarId, arguments: impl IntoIterator<Item = Ex>, vars: &Vars) -> Ex {
    Ex::from(holder).method(&format!("{method}<{}>", type_name(&element_type(vars, pointer))), arguments)
}

/// Points the array at what its holder returns for `arguments`.
pub(super) fn allocation(allocate: &Allocate, arguments: impl IntoIterator<Item = Ex>, vars: &Vars) -> Stmt {
    let method = if allocate.keep { "ensure" } else { "allocate" };
    Stmt::Assign(allocate.pointer.into(), call(allocate.holder, method, allocate.pointer, arguments, vars))
}

/// Declares `pointer` as device memory that lasts, in the order of the queue's stream, to the end of the scope.
pub(super) fn temporary(gpu: &mut Gpu, queue: &Queue, pointer: VarId, count: Ex) -> [Stmt; 2] {
    let [context, stream, element] = queue.head(gpu);
    let vars = &mut gpu.program.vars;
    let holder = vars.add(format!("{}_memory", vars[pointer].name), buffer("Pooled"));
    let memory = call(holder, "allocate", pointer, [context, count, element, stream], vars);
    [Stmt::Declare(holder, None), Stmt::Declare(pointer, Some(memory))]
}
