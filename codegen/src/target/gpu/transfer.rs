//! Copies that the host starts and that touch device memory.

use std::slice::from_ref;

use flowprobe_ir::{Result, Storage, Type, refuse};

use super::kernel;
use super::{Gpu, Queue, is_kernel, memory};
use crate::analysis::alias;
use crate::loops::{Axis, Conduct, Copy, Expr, Spread, Stmt, VarSet, Vars, Window, class, walk, walk_mut};

/// Splits each copy that accumulates device data into host memory: the host has to wait for the data, and then add it.
pub(super) fn stage_host_updates(body: &mut [Stmt], vars: &mut Vars) {
    walk_mut(body, &mut |stmt| {
        let Stmt::Copy(copy) = stmt else { return };
        let is_host = matches!(
            copy.destination.storage,
            Storage::Heap | Storage::Register | Storage::ThreadLocal | Storage::Pinned
        );
        if copy.combine.is_none() || copy.source.storage != Storage::GpuGlobal || !is_host {
            return;
        }
        let mut steps = Vec::new();
        let [fetch, add] = copy.by_way_of(copy.source.temporary("staged", Storage::Heap, vars, &mut steps));
        steps.extend([Stmt::Copy(Box::new(fetch)), Stmt::Map(Box::new(add.elementwise(Spread::Sequential, vars)))]);
        *stmt = Stmt::Block(steps);
    });
}

/// Drops the copies to the host from device memory that nothing can have written. Their values are undefined, so the
/// host may as well keep its own. DaCe's GPU transformation makes one for an argument that a condition reads first.
pub(super) fn drop_undefined(body: &mut [Stmt], untouched: &mut VarSet) {
    for stmt in body {
        match stmt {
            Stmt::Site(_, inner) | Stmt::Block(inner) => drop_undefined(inner, untouched),
            Stmt::Allocate(allocate) if !allocate.keep => _ = untouched.insert(allocate.pointer),
            Stmt::Copy(copy)
                if copy.source.storage == Storage::GpuGlobal
                    && !copy.destination.storage.is_device()
                    && copy.combine.is_none()
                    && copy.source.pointer.base().is_some_and(|base| untouched.contains(&base)) =>
            {
                _ = stmt.take()
            }
            Stmt::Label(_) => untouched.clear(),
            _ if untouched.is_empty() => {}
            _ => walk(from_ref(stmt), &mut |inner| inner.for_each_used(&mut |var| _ = untouched.swap_remove(&var))),
        }
    }
}

/// Sets single elements from the host's variables by a kernel. That takes the value when it is queued, so unlike a copy
/// it needs no wait before the variable changes or ends.
pub(super) fn pass_scalars(body: &mut [Stmt], vars: &mut Vars) {
    for stmt in body.iter_mut().filter(|stmt| !is_kernel(stmt)) {
        match stmt {
            Stmt::Copy(copy)
                if copy.destination.storage == Storage::GpuGlobal && is_host_number(&copy.source, vars) =>
            {
                *stmt = Stmt::Map(Box::new(copy.elementwise(Spread::GpuGrid, vars)));
            }
            _ => stmt.for_each_list_mut(&mut |inner| pass_scalars(inner, vars)),
        }
    }
}

fn is_host_number(window: &Window, vars: &Vars) -> bool {
    let var = window.pointer.addressed().and_then(Expr::as_var).filter(|_| window.rank() == 0);
    var.is_some_and(|var| vars[var].ty.is_number() && !vars[var].storage.is_device())
}

/// Copies to the host the elements of device memory that a kernel's range needs, since they decide its grid.
pub(super) fn fetch_ranges(body: &mut Vec<Stmt>, vars: &mut Vars) {
    if !body.iter().any(is_kernel) {
        return body.iter_mut().for_each(|stmt| stmt.for_each_list_mut(&mut |inner| fetch_ranges(inner, vars)));
    }
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::Map(map) if map.spread == Spread::GpuGrid => {
                let own: Vec<_> = map.axes.iter().map(|axis| axis.var).collect();
                // A range that depends on another is evaluated in the kernel.
                let is_outer =
                    |axis: &&mut Axis| !axis.bounds().iter().any(|bound| bound.mentions(&|var| own.contains(&var)));
                let bounds = map.axes.iter_mut().filter(is_outer).flat_map(Axis::bounds_mut);
                bounds.for_each(|bound| *bound = fetched(bound, vars, body));
            }
            Stmt::Declare(_, Some(value)) | Stmt::If(value, ..) => *value = fetched(value, vars, body),
            _ => {}
        }
        body.push(stmt);
    }
}

/// `expr` with variables, which `out` sets, in place of the device's elements.
fn fetched(expr: &Expr, vars: &mut Vars, out: &mut Vec<Stmt>) -> Expr {
    expr.rewrite(&mut |part| match part {
        _ if part.addressed().is_some() => Some(part.clone()),
        Expr::Element(element) => {
            let name = vars[part.base().filter(|base| vars[*base].storage == Storage::GpuGlobal)?].name.clone();
            let place = element.buffer.at(element.indices.iter().map(|index| fetched(index, vars, out)).collect());
            let var = vars.add(format!("{name}_value"), part.ty().clone());
            let window = |place: Expr, storage| Window::dense(place.address(), part.ty().clone(), storage, Vec::new());
            let (source, destination) = (window(place, Storage::GpuGlobal), window(vars.value(var), Storage::Register));
            out.extend([
                Stmt::Declare(var, None),
                Stmt::Copy(Box::new(Copy { label: name, source, destination, combine: None })),
            ]);
            Some(vars.value(var))
        }
        _ => None,
    })
}

/// The statement that queues `copy`.
pub(super) fn queue(gpu: &mut Gpu, queue: &Queue, copy: &Copy) -> Result<Stmt> {
    let may_overlap = alias::within_copy(copy, &gpu.program.vars) == alias::Alias::Maybe;
    queue_knowing(gpu, queue, copy, may_overlap)
}

fn queue_knowing(gpu: &mut Gpu, queue: &Queue, copy: &Copy, may_overlap: bool) -> Result<Stmt> {
    let (source, destination) = (copy.source.clone().squeezed(), copy.destination.clone().squeezed());
    if source.storage == Storage::GpuShared || destination.storage == Storage::GpuShared {
        refuse!("shared memory is copied outside a kernel"; help: "give the array the storage `GPU_Global`");
    }
    let moves_bytes = copy.combine.is_none() && source.dtype == destination.dtype;
    if let Some((source, destination)) = with_one_shape(source.clone(), destination.clone()).filter(|_| moves_bytes) {
        return Ok(runtime_copy(gpu, queue, &source, &destination));
    }
    if source.storage.is_device() && destination.storage.is_device() && !may_overlap {
        let map = copy.elementwise(Spread::GpuGrid, &mut gpu.program.vars);
        return kernel::launch(gpu, queue, map);
    }
    // Only a kernel can convert, reshape or accumulate, so the host's side gets a likeness on the device.
    // Within one array, that likeness keeps the kernel's writes away from its reads.
    let host_side = if source.storage.is_device() { &destination } else { &source };
    let pointer = gpu.program.vars.add_memory("staged", &host_side.dtype, Storage::GpuGlobal);
    let (address, dtype) = (gpu.program.vars.value(pointer), host_side.dtype.clone());
    let staged = Window::dense(address, dtype, Storage::GpuGlobal, host_side.extents.clone());
    let mut steps = Vec::from(memory::temporary(gpu, queue, pointer, staged.count()));
    for step in copy.by_way_of(staged) {
        steps.push(queue_knowing(gpu, queue, &step, false)?);
    }
    Ok(Stmt::Block(steps))
}

/// The two windows with equal extents, if they have them or one is a line.
fn with_one_shape(source: Window, destination: Window) -> Option<(Window, Window)> {
    let folded = |line: &Window, like: &Window| {
        let after = |axis: usize| {
            like.extents[axis + 1..].iter().fold(line.strides[0].clone(), |product, next| product * next.clone())
        };
        Window { extents: like.extents.clone(), strides: (0..like.extents.len()).map(after).collect(), ..line.clone() }
    };
    match (source.extents.len(), destination.extents.len()) {
        _ if source.extents == destination.extents => Some((source, destination)),
        (_, 1) => Some((source.clone(), folded(&destination, &source))),
        (1, _) => Some((folded(&source, &destination), destination)),
        _ => None,
    }
}

fn runtime_copy(gpu: &mut Gpu, queue: &Queue, source: &Window, destination: &Window) -> Stmt {
    gpu.program.text.include("flowprobe/gpu/copy.hpp");
    let direction = match (source.storage.is_device(), destination.storage.is_device()) {
        (false, _) => "to_device",
        (true, false) => "to_host",
        (true, true) => "on_device",
    };
    let is_line = [source, destination].iter().all(|side| matches!(*side.strides, [] | [Expr::Int(1)]));
    let (function, layout) = if is_line && (direction != "on_device" || source.extents.is_empty()) {
        ("copy_n", source.extents.first().cloned().unwrap_or(Expr::Int(1)))
    } else {
        let axis = |at: usize| {
            Expr::list([&source.extents, &destination.strides, &source.strides].map(|list| list[at].clone().index()))
        };
        ("copy", Expr::list((0..source.extents.len()).map(axis)))
    };
    let direction = Expr::named(format!("fp::gpu::Direction::{direction}"), class("gpu::Direction"));
    let arguments =
        queue.head(gpu).into_iter().chain([direction, destination.pointer.clone(), source.pointer.clone(), layout]);
    Stmt::Eval(Expr::call(&format!("fp::gpu::{function}"), Conduct::Memory, Type::Void, arguments))
}
