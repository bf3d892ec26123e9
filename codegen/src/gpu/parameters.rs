//! What a kernel is given by the host, and what it may not be given.

use flowprobe_ir::{Data, DataKind, Name, Result, Sdfg, Storage, Type, refuse};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Gpu;
use super::arrays::{element_type, substitute};
use super::effects::{Effects, is_memory};
use crate::tree::{Ex, Home, Parameter, Program, Stmt, VarId, Vars, free_variables, walk, walk_mut};

/// Makes `body` use only local variables and parameters, and returns the latter. `host` gets the declarations that
/// this takes. `independent` says that no thread reads what another writes.
pub(super) fn bind(
    gpu: &mut Gpu,
    body: &mut [Stmt],
    independent: bool,
    host: &mut Vec<Stmt>,
) -> Result<Vec<Parameter>> {
    use_device_tables(gpu.program, body);
    let vars = &mut gpu.program.vars;
    load_members_on_host(body, &gpu.device_members, vars, host);
    let effects = Effects::of(body, vars);
    let free = free_variables(body, vars);
    check_locals(body, vars)?;
    let mut copies = FxHashMap::default();
    let mut parameters = Vec::new();
    for outer in free {
        check_parameter(outer, &effects, vars)?;
        let mut var = outer;
        if vars[outer].home == Home::State {
            var = local_like(outer, vars);
            host.push(Stmt::Declare(var, Some(outer.into())));
            copies.insert(outer, var.into());
        }
        let constant = is_memory(vars, var) && !effects.changes(outer) && !is_aliased(outer, body, vars);
        parameters.push(Parameter { var, constant, restrict: vars[var].unique && (constant || independent) });
    }
    cast_away_const(body, vars);
    substitute(body, &copies);
    Ok(parameters)
}

fn local_like(outer: VarId, vars: &mut Vars) -> VarId {
    let ty = if is_memory(vars, outer) { element_type(vars, outer).pointer() } else { vars[outer].ty.clone() };
    let var = vars.add(vars[outer].name.clone(), ty);
    (vars[var].storage, vars[var].unique) = (vars[outer].storage.clone(), vars[outer].unique);
    var
}

/// Whether the body keeps an address in `var`'s memory in a pointer of its own.
pub(super) fn is_aliased(var: VarId, body: &[Stmt], vars: &Vars) -> bool {
    let mut found = false;
    walk(body, &mut |stmt| {
        if let Stmt::Declare(pointer, Some(value)) | Stmt::Assign(Ex::Var(pointer), value) = stmt {
            found |= is_memory(vars, *pointer) && value.base() == Some(var);
        }
    });
    found
}

/// The user's C++ gets plain pointers and references even to what it only reads.
fn cast_away_const(body: &mut [Stmt], vars: &Vars) {
    walk_mut(body, &mut |stmt| {
        let Stmt::Foreign(foreign) = stmt else { return };
        for binding in foreign.bindings.iter_mut().filter(|binding| !binding.written) {
            if !binding.value.base().is_some_and(|base| is_memory(vars, base)) {
                continue;
            }
            if binding.by_reference {
                binding.value = binding.value.clone().address().cast(binding.ty.pointer()).at(Ex::Int(0));
            } else if binding.ty.pointee().is_some() {
                binding.value = binding.value.clone().cast(binding.ty.clone());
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
        let wanted = crate::tree::Var { storage: Storage::GpuGlobal, ..program.vars[var].clone() };
        let is_twin = |(table, values): &&(VarId, Vec<Ex>)| {
            let known = &program.vars[*table];
            (&known.name, &known.ty, &known.storage, values) == (&wanted.name, &wanted.ty, &wanted.storage, &elements)
        };
        let twin = program.tables.iter().find(is_twin).map(|(table, _)| *table).unwrap_or_else(|| {
            let twin = program.vars.add("", Type::Void);
            program.vars[twin] = wanted.clone();
            program.tables.push((twin, elements.clone()));
            twin
        });
        twins.insert(var, twin.into());
    }
    substitute(body, &twins);
}

/// The type of a member that is reached from a structure on the host without any index.
fn host_member(ex: &Ex, vars: &Vars) -> Option<Type> {
    match ex {
        Ex::Var(var) if !vars[*var].storage.is_device() => Some(vars[*var].ty.clone()),
        Ex::Index(parts) if parts[1] == Ex::Int(0) => {
            host_member(&parts[0], vars)?.pointee().filter(|ty| matches!(ty, Type::Struct(_))).cloned()
        }
        Ex::Field(outer, name) => {
            let Type::Struct(layout) = host_member(outer, vars)? else { return None };
            layout.fields.iter().find(|(field, _)| field == name).map(|(_, ty)| ty.clone())
        }
        _ => None,
    }
}

/// The members of the graph's structures that a kernel can reach, as the names of the struct and of its field.
pub(super) fn device_members(root: &Sdfg) -> FxHashSet<(Name, Name)> {
    fn collect(data: &Data, found: &mut FxHashSet<(Name, Name)>) {
        let (DataKind::Structure(members), Type::Struct(layout)) = (&data.kind, &data.dtype) else { return };
        for (name, member) in members.iter() {
            if matches!(member.storage, Storage::GpuGlobal | Storage::Pinned) {
                found.insert((layout.name.clone(), name.clone()));
            }
            collect(member, found);
        }
    }
    let mut found = FxHashSet::default();
    root.for_each_sdfg(&mut |sdfg| sdfg.data.values().for_each(|data| collect(data, &mut found)));
    found
}

/// A structure lives on the host even if its arrays are on the device, so the host reads its members for the kernel.
fn load_members_on_host(body: &mut [Stmt], on_device: &FxHashSet<(Name, Name)>, vars: &mut Vars, host: &mut Vec<Stmt>) {
    let (free, mut loaded) = (free_variables(body, vars), IndexMap::new());
    let mut load = |ex: &Ex| {
        let Ex::Field(outer, name) = ex else { return None };
        let base = ex.base().filter(|base| free.contains(base))?;
        let (ty, Type::Struct(layout)) = (host_member(ex, vars)?, host_member(outer, vars)?) else { return None };
        let is_reachable = on_device.contains(&(layout.name.clone(), name.clone()));
        let var = loaded.entry(ex.clone()).or_insert_with(|| {
            let var = vars.add(format!("{}_{name}", vars[base].name), ty);
            if is_reachable {
                vars[var].storage = Storage::GpuGlobal;
            }
            var
        });
        Some(Ex::from(*var))
    };
    walk_mut(body, &mut |stmt| stmt.for_each_expression_mut(&mut |ex| *ex = ex.rewrite(&mut load)));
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
    let crate::tree::Var { name, ty, storage, .. } = &vars[var];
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
    if is_memory(vars, var) && !is_reachable {
        refuse!("the kernel uses `{name}`, which is in host memory";
            help: "give it the storage `GPU_Global` or `CPU_Pinned`, or copy it to the device first");
    }
    if !is_memory(vars, var) && effects.changes(var) {
        refuse!("the kernel writes `{name}`, which is a variable of the host"; help: "give it the storage `GPU_Global`");
    }
    Ok(())
}
