//! Turns the GPU parts of a lowered program into kernels, runtime calls and waits, for CUDA and HIP alike.
//!
//! [`streams`] walks the host's code and decides where each piece of device work is queued. [`kernel`] and
//! [`transfer`] lower those pieces. The vendors differ only in the runtime's `gpu/vendor.hpp`.

mod arrays;
mod blas;
mod block;
mod bounds;
mod effects;
mod kernel;
mod memory;
mod nest;
mod parameters;
mod reduce;
mod streams;
mod summary;
mod thread;
mod transfer;

pub(crate) use blas::device_blas;
pub(crate) use effects::read_only;
use flowprobe_ir::{Checked, Name, Result, Sdfg, Type, identifiers};
use rustc_hash::FxHashSet;
use streams::Scheduler;

use crate::tree::{Binding, Ex, Foreign, Function, Home, Program, Spread, Stmt, VarId, walk, walk_mut};
use crate::{Options, SiteKind, Vendor, functions};

/// A host call of a function with this prefix queues work. It gets the context, a stream and the element's name first.
pub(crate) const QUEUED: &str = "fp::gpu::gemm";

/// The runtime's functions for the number of the calling thread in its block, and of that block in the grid.
pub(crate) const THREAD_IN_BLOCK: &str = "fp::gpu::thread_in_block";
pub(crate) const BLOCK_IN_GRID: &str = "fp::gpu::block_in_grid";

/// The runtime's function for `threadIdx`, without the axis.
const THREAD_INDEX: &str = "fp::gpu::in_block::index_";

/// CUDA's variables, and the runtime's functions for them, which end in the axis.
const PLACES: [(&str, &str); 4] = [
    ("threadIdx", THREAD_INDEX),
    ("blockDim", "fp::gpu::in_block::count_"),
    ("blockIdx", "fp::gpu::block::index_"),
    ("gridDim", "fp::gpu::block::count_"),
];

/// The value of `threadIdx.x` or its like, which Python tasklets in a kernel may use as C++ ones do.
pub(crate) fn place_in_grid(dotted: &str) -> Option<Ex> {
    let (variable, axis) = dotted.split_once('.').filter(|(_, axis)| nest::LETTERS.contains(axis))?;
    PLACES.iter().find(|(name, _)| *name == variable).map(|(_, function)| Ex::call(format!("{function}{axis}"), []))
}

/// The program, and what its device work has needed so far.
struct Gpu<'p> {
    program: &'p mut Program,
    /// The runtime's `fp::gpu::Context`.
    context: Ex,
    /// The members of structures that are in device memory, as the names of the struct and of its field.
    device_members: FxHashSet<(Name, Name)>,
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
    fn head(&self, gpu: &Gpu) -> [Ex; 3] {
        [gpu.context.clone(), Ex::Int(self.stream as i64), Ex::string(&self.element)]
    }
}

impl Gpu<'_> {
    fn stream(&self, number: usize) -> Ex {
        self.context.clone().field("streams").at(Ex::Int(number as i64))
    }
}

fn is_kernel(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Map(map) if map.spread == Spread::GpuGrid)
}

/// Lowers all device work, and gives the library its GPU context and exports.
pub(crate) fn run(program: &mut Program, graph: &Checked, options: &Options) -> Result<()> {
    let context = program.vars.add("device", Type::Opaque("fp::gpu::Context".into()));
    program.vars[context].home = Home::State;
    // First, so that it outlives the buffers.
    program.state_vars.insert(0, context);
    add_user_code(program, graph.sdfg());
    add_interface(program, options.vendor);

    let mut gpu = Gpu {
        program,
        context: context.into(),
        device_members: parameters::device_members(graph.sdfg()),
        streams: 1,
        events: 0,
    };
    let functions: [fn(&mut Program) -> &mut Function; 3] =
        [|all| &mut all.init, |all| &mut all.call, |all| &mut all.exit];
    for function in functions {
        let Function { parameters, mut body } = std::mem::take(function(gpu.program));
        Scheduler::function(&mut gpu, &mut body, &parameters)?;
        *function(gpu.program) = Function { parameters, body };
    }
    open_and_close(&mut gpu);
    Ok(())
}

/// The list inside the site of init or exit.
fn inside_site(function: &mut Function) -> &mut Vec<Stmt> {
    match function.body.iter().position(|stmt| matches!(stmt, Stmt::Site(site, _) if site.kind == SiteKind::Init)) {
        Some(at) => {
            let Stmt::Site(_, inner) = &mut function.body[at] else { unreachable!("it was found as a site") };
            inner
        }
        None => &mut function.body,
    }
}

fn open_and_close(gpu: &mut Gpu) {
    let open = gpu.context.clone().method("open", [gpu.streams, gpu.events].map(|count| Ex::Int(count as i64)));
    let published = Ex::from(gpu.program.state).at(Ex::Int(0)).field("gpu_context");
    let opening = [Stmt::Assign(published, gpu.context.clone().address()), Stmt::Eval(open)];
    inside_site(&mut gpu.program.init).splice(0..0, opening);
    // Some callers go on after a failed init.
    let refusal =
        Stmt::Eval(Ex::call("fp::fail", [Ex::string("the graph was not initialised, or its GPU could not be set up")]));
    gpu.program.call.body.insert(0, Stmt::If(Ex::unary("!", gpu.program.state.into()), vec![refusal], Vec::new()));
    inside_site(&mut gpu.program.exit)
        .insert(0, Stmt::Eval(gpu.context.clone().method("wait_for_device", [Ex::string("the graph's exit")])));
}

fn bind(name: &str, var: VarId, program: &Program) -> Binding {
    Binding {
        name: name.into(),
        ty: program.vars[var].ty.clone(),
        value: var.into(),
        by_reference: false,
        written: false,
    }
}

/// Adds the C++ that the graph keeps for its GPU source, and what any of its C++ expects of DaCe's GPU runtime.
fn add_user_code(program: &mut Program, root: &Sdfg) {
    let (mut init, mut exit) = (Vec::new(), Vec::new());
    root.for_each_sdfg(&mut |sdfg| {
        let support = &sdfg.gpu_support;
        for code in [&support.global, &support.init, &support.exit].into_iter().filter(|code| !code.is_empty()) {
            functions::headers_for_cpp(code).into_iter().for_each(|header| program.text.include(header));
        }
        program.text.user_globals.extend(Some(support.global.clone()).filter(|code| !code.is_empty()));
        init.extend(Some(support.init.clone()).filter(|code| !code.is_empty() && !init.contains(code)));
        exit.extend(Some(support.exit.clone()).filter(|code| !code.is_empty() && !exit.contains(code)));
    });
    let symbols = program.signature.init_arguments.iter().zip(&program.init.parameters);
    let symbols: Vec<Binding> = symbols.map(|(argument, var)| bind(&argument.c_name, *var, program)).collect();
    for (function, code, mut bindings) in [(&mut program.init, init, symbols), (&mut program.exit, exit, Vec::new())] {
        let code = code.join("\n");
        bindings.retain(|binding| identifiers(&code).any(|word| word == binding.name));
        if !code.is_empty() {
            inside_site(function).insert(0, Stmt::Foreign(Box::new(Foreign { code: code.into(), bindings })));
        }
    }

    let (state, mut any) = (bind("__state", program.state, program), !program.text.user_globals.is_empty());
    for body in program.bodies_mut() {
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

/// DaCe's GPU exports, and ours for device memory.
fn add_interface(program: &mut Program, vendor: Vendor) {
    let state = program.signature.state();
    let text = &mut program.text;
    if text.includes.contains("\"flowprobe/gpu/gemm.hpp\"") {
        program.needs.depend(device_blas(vendor));
    }
    text.state_fields.insert("fp::gpu::Context* gpu_context;".into());
    let stream = match vendor {
        Vendor::Cuda => "struct CUstream_st*",
        Vendor::Hip => "struct ihipStream_t*",
    };
    let exports = [
        (
            "int",
            "last_error",
            String::new(),
            "The first GPU error since the last call of this function, or 0.",
            "take_error()",
        ),
        (
            "bool",
            "set_stream",
            format!(", int index, {stream} stream"),
            "Replaces one of the graph's streams; false if it has no such one.",
            "set_stream(index, stream)",
        ),
        (
            "void",
            "set_all_streams",
            format!(", {stream} stream"),
            "Sends all the graph's work to one stream.",
            "set_all_streams(stream)",
        ),
    ];
    text.interface.push(format!("{};", stream.trim_end_matches('*')));
    for (result, name, parameters, about, call) in exports {
        let head = format!("{result} __dace_gpu_{name}({state}* state{parameters})");
        text.interface.push(format!("/* {about} */\n{head};"));
        let head = head.replace(stream, "fp::gpu::Stream");
        text.declarations.push(format!("FP_EXPORT {head};"));
        text.definitions.push(format!("FP_EXPORT {head} {{ return state->gpu_context->{call}; }}"));
    }
    text.interface.push(include_str!("memory_exports.h").trim_end().into());
    text.definitions.push("FP_GPU_MEMORY_EXPORTS".into());
}
