//! What a kernel is given by the host, and what it may not be given.

use flowprobe_ir::{Name, Result, Storage, Type, refuse};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Gpu;
use super::arrays::substitute;
use crate::analysis::alias;
use crate::analysis::effects::Effects;
use crate::loops::{
    Expr, Home, Op, Parameter, Program, Stmt, Var, VarId, Vars, free_variables, rewrite_all, walk, walk_mut,
};

/// What is known about a kernel's threads.
#[derive(Clone, Copy)]
pub(super) struct Promises {
    /// None reads what another writes.
    pub independent: bool,
    /// None could tell if the caller's arrays overlapped.
    pub ignores_overlap: bool,
}

/// Makes `body` use only local variables and parameters, and returns the latter. `host` gets the declarations that
/// this takes.
pub(super) fn bind(
    gpu: &mut Gpu,
    body: &mut [Stmt],
    promises: Promises,
    host: &mut Vec<Stmt>,
) -> Result<Vec<Parameter>> {
    use_device_tables(gpu.program, body);
    let vars = &mut gpu.program.vars;
    load_members_on_host(body, &gpu.code.members, vars, host);
    let effects = Effects::of(body);
    let free = free_variables(body, vars);
    check_locals(body, vars)?;
    let mut copies = FxHashMap::default();
    let mut parameters = Vec::new();
    let any_is_open = effects.all().any(|var| vars[var].is_memory() && alias::is_open(var, vars));
    for outer in free {
        check_parameter(outer, &effects, vars)?;
        let mut var = outer;
        if vars[outer].home == Home::State {
            var = local_like(outer, vars);
            host.push(Stmt::Declare(var, Some(vars.value(outer))));
            copies.insert(outer, vars.value(var));
        }
        let constant = vars[var].is_memory() && !effects.changes(outer) && !effects.kept.contains(&outer);
        let is_alone = !any_is_open && (promises.ignores_overlap || !alias::is_argument(var, vars));
        let restrict = is_alone && (constant || promises.independent);
        parameters.push(Parameter { var, constant, restrict, is_index: false });
    }
    cast_away_const(body, vars);
    substitute(body, &copies);
    Ok(parameters)
}

fn local_like(outer: VarId, vars: &mut Vars) -> VarId {
    let ty = vars.value(outer).ty().clone();
    vars.insert(Var { ty, length: None, home: Home::Local, ..vars[outer].clone() })
}

/// The user's C++ gets plain pointers and references even to what it only reads.
fn cast_away_const(body: &mut [Stmt], vars: &Vars) {
    walk_mut(body, &mut |stmt| {
        let Stmt::Foreign(foreign) = stmt else { return };
        for binding in foreign.bindings.iter_mut().filter(|binding| !binding.written) {
            if !binding.value.base().is_some_and(|base| vars[base].is_memory()) {
                continue;
            }
            if binding.by_reference {
                binding.value =
                    Expr::apply(Op::Cast, binding.ty.pointer(), [binding.value.clone().address()]).pointee();
            } else if binding.ty.pointee().is_some() {
                binding.value = Expr::apply(Op::Cast, binding.ty.clone(), [binding.value.clone()]);
            }
        }
    });
}

/// Gives each constant array that the body uses a twin in device memory.
fn use_device_tables(program: &mut Program, body: &mut [Stmt]) {
    let mut used = Vec::new();
    walk(body, &mut |stmt| {
        stmt.for_each_used(&mut |var| used.extend((program.vars[var].home == Home::Global).then_some(var)))
    });
    let mut twins = FxHashMap::default();
    for var in used {
        let Some((_, elements)) = program.tables.iter().find(|(table, _)| *table == var).cloned() else { continue };
        let wanted = Var { storage: Storage::GpuGlobal, ..program.vars[var].clone() };
        let is_twin = |(table, values): &&(VarId, Vec<Expr>)| {
            let known = &program.vars[*table];
            (&known.name, &known.ty, &known.storage, values) == (&wanted.name, &wanted.ty, &wanted.storage, &elements)
        };
        let twin = program.tables.iter().find(is_twin).map(|(table, _)| *table).unwrap_or_else(|| {
            let twin = program.vars.insert(wanted.clone());
            program.tables.push((twin, elements.clone()));
            twin
        });
        twins.insert(var, program.vars.value(twin));
    }
    substitute(body, &twins);
}

/// Whether it is a structure on the host, or a member that is reached from one without any index.
fn is_on_host(expr: &Expr, vars: &Vars) -> bool {
    match (expr, expr.parts()) {
        (Expr::Var(var, _), _) => !vars[*var].storage.is_device(),
        (Expr::Element(element), _) => {
            matches!(expr.ty(), Type::Struct(_))
                && element.terms().next().is_none()
                && is_on_host(&element.buffer.start, vars)
        }
        (_, Some((Op::Field(_), [outer]))) => is_on_host(outer, vars),
        _ => false,
    }
}

/// A structure lives on the host even if its arrays are on the device, so the host reads its members for the kernel.
fn load_members_on_host(body: &mut [Stmt], on_device: &FxHashSet<(Name, Name)>, vars: &mut Vars, host: &mut Vec<Stmt>) {
    let (free, mut loaded) = (free_variables(body, vars), IndexMap::new());
    rewrite_all(body, &mut |member| {
        let Some((Op::Field(name), [outer])) = member.parts() else { return None };
        let base = member.base().filter(|base| free.contains(base) && is_on_host(outer, vars))?;
        let Type::Struct(layout) = outer.ty() else { return None };
        let var = *loaded.entry(member.clone()).or_insert_with(|| {
            let var = vars.add(format!("{}_{name}", vars[base].name), member.ty().clone());
            if on_device.contains(&(layout.name.clone(), name.clone())) {
                vars[var].storage = Storage::GpuGlobal;
            }
            var
        });
        Some(vars.value(var))
    });
    host.extend(loaded.into_iter().map(|(member, var)| Stmt::Declare(var, Some(member))));
}

fn is_host_object(ty: &Type) -> bool {
    match ty {
        Type::Opaque(name) => name.starts_with("fp::") && !name.starts_with("fp::gpu::"),
        Type::Pointer(pointee) => is_host_object(pointee),
        other => matches!(other, Type::Callback(_)),
    }
}

fn refuse_host_object<T>(name: &str) -> Result<T> {
    refuse!("`{name}` is a stream or a callback, which a kernel cannot use"; help: "schedule the map on the CPU")
}

fn check_locals(body: &[Stmt], vars: &Vars) -> Result<()> {
    let mut found = None;
    walk(body, &mut |stmt| {
        stmt.for_each_declared(&mut |var| found = found.or(is_host_object(&vars[var].ty).then_some(var)))
    });
    found.map_or(Ok(()), |var| refuse_host_object(&vars[var].name))
}

fn check_parameter(var: VarId, effects: &Effects, vars: &Vars) -> Result<()> {
    let Var { name, ty, storage, .. } = &vars[var];
    if is_host_object(ty) {
        return refuse_host_object(name);
    }
    if name == "__state" {
        refuse!("C++ code in a kernel uses `__state`, which is on the host"; help: "pass the value through a connector");
    }
    if *storage == Storage::GpuShared {
        refuse!("`{name}` is in shared memory, but is used outside its kernel"; help: "give it the storage `GPU_Global`");
    }
    let is_reachable = matches!(storage, Storage::GpuGlobal | Storage::Pinned);
    if vars[var].is_memory() && !is_reachable {
        refuse!("the kernel uses `{name}`, which is in host memory";
            help: "give it the storage `GPU_Global` or `CPU_Pinned`, or copy it to the device first");
    }
    if !vars[var].is_memory() && effects.changes(var) {
        refuse!("the kernel writes `{name}`, which is a variable of the host"; help: "give it the storage `GPU_Global`");
    }
    Ok(())
}
