//! The host's allocations of device and pinned memory.

use flowprobe_ir::{Storage, Type};

use super::{Gpu, Queue};
use crate::loops::{Allocate, Expr, Home, Op, Stmt, VarId, Vars, class, walk};

fn buffer(kind: &str) -> Type {
    class(&format!("gpu::{kind}Buffer"))
}

/// Whether the variable owns device or pinned memory.
pub(super) fn is_holder(vars: &Vars, var: VarId) -> bool {
    ["Device", "Lasting", "Pooled", "Pinned"].into_iter().any(|class| vars[var].ty == buffer(class))
}

/// Gives the holders of device and pinned memory their types. Memory that is taken again and again comes from the
/// pool, because freeing any other kind waits for the device.
pub(super) fn choose_holders(body: &[Stmt], repeated: bool, vars: &mut Vars) {
    let repeated = repeated || body.iter().any(|stmt| matches!(stmt, Stmt::Label(_)));
    for stmt in body {
        match stmt {
            Stmt::Allocate(allocate) => {
                let lasts = vars[allocate.holder].home != Home::Local;
                vars[allocate.holder].ty = match vars[allocate.pointer].storage {
                    Storage::GpuGlobal if lasts => buffer("Lasting"),
                    Storage::GpuGlobal => buffer(if allocate.pool || repeated { "Pooled" } else { "Device" }),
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
        if let Stmt::Assign(Expr::Var(reference, _), target) | Stmt::Declare(reference, Some(target)) = stmt
            && vars[*reference].is_memory()
            && target.base().is_some_and(|base| vars[base].storage == Storage::GpuGlobal)
        {
            vars[*reference].storage = Storage::GpuGlobal;
        }
    });
}

fn call(
    holder: VarId,
    method: &'static str,
    pointer: VarId,
    arguments: impl IntoIterator<Item = Expr>,
    vars: &Vars,
) -> Expr {
    let op = Op::Method(method, Some(vars[pointer].element().clone()));
    Expr::apply(op, vars[pointer].ty.clone(), std::iter::once(vars.value(holder)).chain(arguments))
}

/// Points the array at what its holder returns for `arguments`.
pub(super) fn allocation(allocate: &Allocate, arguments: impl IntoIterator<Item = Expr>, vars: &Vars) -> Stmt {
    let method = if allocate.keep { "ensure" } else { "allocate" };
    Stmt::Assign(vars.value(allocate.pointer), call(allocate.holder, method, allocate.pointer, arguments, vars))
}

/// Declares `pointer` as device memory that lasts, in the order of the queue's stream, to the end of the scope.
pub(super) fn temporary(gpu: &mut Gpu, queue: &Queue, pointer: VarId, count: Expr) -> [Stmt; 2] {
    let [context, stream, element] = queue.head(gpu);
    let vars = &mut gpu.program.vars;
    let holder = vars.add(format!("{}_memory", vars[pointer].name), buffer("Pooled"));
    let memory = call(holder, "allocate", pointer, [context, count, element, stream], vars);
    [Stmt::Declare(holder, None), Stmt::Declare(pointer, Some(memory))]
}
