// The GPU names that C++ code written for DaCe uses without including anything.
#pragma once

#include "context.hpp"

using gpuStream_t = fp::gpu::Stream;
using gpuEvent_t = fp::gpu::Event;
using gpuError_t = fp::gpu::Status;
#define gpuGetLastError FP_GPU(GetLastError)
#define gpuGetErrorString FP_GPU(GetErrorString)
#define gpuStreamSynchronize FP_GPU(StreamSynchronize)
#define gpuDeviceSynchronize FP_GPU(DeviceSynchronize)
#define gpuEventSynchronize FP_GPU(EventSynchronize)

#define DACE_GPU_CHECK(...) __state->gpu_context->check((__VA_ARGS__), #__VA_ARGS__, "the graph's C++ code")

namespace dace::cuda {
using Context = fp::gpu::Context;
}
