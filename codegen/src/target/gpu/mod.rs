//! Turns the GPU parts of a lowered program into kernels, runtime calls and waits, for CUDA and HIP alike.
//!
//! [`streams`] walks the host's code and decides where each piece of device work is queued. [`kernel`] and
//! [`transfer`] lower those pieces. The vendors differ only in the runtime's `gpu/vendor.hpp`.

mod arrays;
mod blas;
mod block;
mod cooperate;
mod exports;
pub mod handles;
mod kernel;
mod memory;
mod nest;
mod parameters;
mod reduce;
mod resident;
mod shape;
mod streams;
mod summary;
mod thread;
mod transfer;

use crate::api::Vendor;
use crate::loops::{
    Binding, DeviceCode, Expr, Foreign, Function, Home, Program, Spread, Stmt, class, unknown, walk, walk_mut,
};
pub(crate) use blas::device_blas;
use flowprobe_ir::{Result, Type, identifiers};
use streams::Scheduler;

/// The program, and what its device work has needed so far.
struct Gpu<'p> {
    program: &'p mut Program,
    /// The runtime's `fp::gpu::Context`.
    context: Expr,
    code: DeviceCode,
    vendor: Vendor,
    /// Whether some function ends by waiting for its work.
    waits: bool,
    streams: usize,
    events: usize,
}

/// Where a piece of device work goes, and what to call it if it fails.
struct Queue {
    stream: usize,
    element: String,
}

impl Queue {
    /// The first arguments of each runtime function that queues work.
    fn head(&self, gpu: &Gpu) -> [Expr; 3] {
        [gpu.context.clone(), Expr::Int(self.stream as i64), Expr::string(&self.element)]
    }
}

impl Gpu<'_> {
    fn stream(&self, number: usize) -> Expr {
        self.context.clone().field("streams", unknown()).lane(Expr::Int(number as i64), class("gpu::Stream"))
    }
}

fn is_kernel(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Map(map) if map.spread == Spread::GpuGrid)
}

/// Lowers all device work, and gives the library its GPU context and exports.
pub(crate) fn run(program: &mut Program, vendor: Vendor) -> Result<()> {
    let Some(code) = program.device.take() else { return Ok(()) };
    let context = program.vars.add("device", class("gpu::Context"));
    program.vars[context].home = Home::State;
    // First, so that it outlives the buffers.
    program.state_vars.insert(0, context);
    add_user_code(program, &code);
    exports::add(program, vendor);
    let mut gpu =
        Gpu { context: program.vars.value(context), program, code, vendor, waits: false, streams: 1, events: 0 };
    let functions: [fn(&mut Program) -> &mut Function; 3] =
        [|all| &mut all.init, |all| &mut all.call, |all| &mut all.exit];
    for function in functions {
        let Function { parameters, mut body } = std::mem::take(function(gpu.program));
        Scheduler::function(&mut gpu, &mut body, &parameters)?;
        *function(gpu.program) = Function { parameters, body };
    }
    open_and_close(&mut gpu);
    gpu.program.device = Some(gpu.code);
    Ok(())
}

/// Puts statements at the start of the site of init or exit.
fn begin_with(function: &mut Function, statements: impl IntoIterator<Item = Stmt>) {
    let inside =
        function.body.iter_mut().find_map(|stmt| if let Stmt::Site(_, inside) = stmt { Some(inside) } else { None });
    inside.expect("init and exit have a site").splice(0..0, statements);
}

fn open_and_close(Gpu { program, context, streams, events, waits, .. }: &mut Gpu) {
    let counts = [*streams, *events].map(|count| Expr::Int(count as i64));
    let open =
        context.clone().method("open", Type::Void, counts.into_iter().chain((!*waits).then(|| Expr::bool(true))));
    let (state, address) = (program.vars.value(program.state), context.clone().address());
    let published = state.clone().pointee().field("gpu_context", address.ty().clone());
    begin_with(&mut program.init, [Stmt::Assign(published, address), Stmt::Eval(open)]);
    // Some callers go on after a failed init.
    let refusal = Stmt::Eval(Expr::fail("the graph was not initialised, or its GPU could not be set up"));
    program.call.body.insert(0, Stmt::when(!state, vec![refusal]));
    let wait = context.clone().method("wait_for_device", Type::Void, [Expr::string("the graph's exit")]);
    begin_with(&mut program.exit, [Stmt::Eval(wait)]);
}

/// Adds the C++ that the graph keeps for its GPU source, and what any of its C++ expects of DaCe's GPU runtime.
fn add_user_code(program: &mut Program, DeviceCode { init, exit, .. }: &DeviceCode) {
    let symbols = program.signature.init_arguments.iter().zip(&program.init.parameters);
    let symbols: Vec<Binding> =
        symbols.map(|(argument, var)| Binding::input(&argument.c_name, program.vars.value(*var))).collect();
    for (function, code, mut bindings) in [(&mut program.init, init, symbols), (&mut program.exit, exit, Vec::new())] {
        bindings.retain(|binding| identifiers(code).any(|word| word == binding.name));
        begin_with(
            function,
            (!code.is_empty()).then(|| Stmt::Foreign(Box::new(Foreign { code: code.as_str().into(), bindings }))),
        );
    }
    let (state, mut any) =
        (Binding::input("__state", program.vars.value(program.state)), !program.text.user_globals.is_empty());
    for body in [&mut program.init.body, &mut program.call.body, &mut program.exit.body] {
        walk(body, &mut |stmt| any |= matches!(stmt, Stmt::Foreign(_)));
        walk_mut(body, &mut |stmt| {
            let Stmt::Foreign(foreign) = stmt else { return };
            let needs_state = identifiers(&foreign.code).any(|word| matches!(word, "__state" | "DACE_GPU_CHECK"));
            if needs_state && foreign.bindings.iter().all(|binding| binding.name != state.name) {
                foreign.bindings.push(state.clone());
            }
        });
    }
    if any {
        program.text.include("flowprobe/gpu/dace.hpp");
    }
}
