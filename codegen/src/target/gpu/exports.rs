//! DaCe's GPU exports, and ours for device memory. They take the state of any graph and the stream of any vendor
//! (`flowprobe/gpu/state.hpp`).

use super::device_blas;
use crate::api::Vendor;
use crate::loops::Program;

/// Each one's result, name, further parameters, comment, and the call that it passes on to.
const CONTROLS: [[&str; 5]; 3] = [
    ["int", "last_error", "", "The first GPU error since the last call of this function, or 0.", "take_error()"],
    [
        "bool",
        "set_stream",
        ", int index, void* stream",
        "Replaces one of the graph's streams; false if it has no such one.",
        "set_stream(index, stream)",
    ],
    [
        "void",
        "set_all_streams",
        ", void* stream",
        "Sends all the graph's work to one stream.",
        "set_all_streams(stream)",
    ],
];

pub(super) fn add(Program { signature, text, needs, .. }: &mut Program, vendor: Vendor) {
    if text.includes.contains("\"flowprobe/gpu/gemm.hpp\"") {
        needs.depend(device_blas(vendor));
    }
    text.state_fields.insert("fp::gpu::Context* gpu_context;".into());
    text.interface.push(if vendor == Vendor::Cuda { "struct CUstream_st;" } else { "struct ihipStream_t;" }.into());
    for [result, name, parameters, about, call] in CONTROLS {
        text.interface.push(format!("/* {about} */\n{result} __dace_gpu_{name}(void* state{parameters});"));
        let parameters = parameters.replace("void*", "fp::gpu::Stream");
        let head = format!("FP_SHARED_EXPORT {result} __dace_gpu_{name}({}* state{parameters})", signature.state());
        text.declarations.push(format!("{head};"));
        text.definitions.push(format!("{head} {{ return fp::gpu::controls_of(state).{call}; }}"));
    }
    text.interface.push(include_str!("memory_exports.h").trim_end().into());
    text.definitions.push(format!("FP_GPU_MEMORY_EXPORTS({})", signature.name));
}
