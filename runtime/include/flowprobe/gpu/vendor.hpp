// The only place that knows how CUDA and HIP differ, apart from their BLAS libraries.
#pragma once

#ifdef FLOWPROBE_GPU_HIP
#include <hip/hip_runtime.h>
#define FP_GPU(name) hip##name
#define FP_GPU_EITHER(cuda, hip) hip
#else
#include <cuda_runtime.h>
#define FP_GPU(name) cuda##name
#define FP_GPU_EITHER(cuda, hip) cuda
#endif

#include "../core.hpp"

namespace fp::gpu {

using Status = FP_GPU(Error_t);
using Stream = FP_GPU(Stream_t);
using Event = FP_GPU(Event_t);

namespace vendor {

constexpr const char* name = FP_GPU_EITHER("CUDA", "HIP");
constexpr auto max_grid_x = FP_GPU_EITHER(cudaDevAttrMaxGridDimX, hipDeviceAttributeMaxGridDimX);
constexpr auto max_grid_y = FP_GPU_EITHER(cudaDevAttrMaxGridDimY, hipDeviceAttributeMaxGridDimY);
constexpr auto max_grid_z = FP_GPU_EITHER(cudaDevAttrMaxGridDimZ, hipDeviceAttributeMaxGridDimZ);
constexpr auto processors = FP_GPU_EITHER(cudaDevAttrMultiProcessorCount, hipDeviceAttributeMultiprocessorCount);
constexpr auto warp_size = FP_GPU_EITHER(cudaDevAttrWarpSize, hipDeviceAttributeWarpSize);
constexpr auto memory_pools = FP_GPU_EITHER(cudaDevAttrMemoryPoolsSupported, hipDeviceAttributeMemoryPoolsSupported);

// HIP also limits the threads along each axis of a grid.
constexpr int64_t max_threads_per_axis = FP_GPU_EITHER(INT64_MAX, UINT32_MAX);
// A kernel that needs more shared memory than this has to ask first.
constexpr int64_t default_shared_bytes = FP_GPU_EITHER(48 << 10, 64 << 10);

inline Status allocate_pinned(void** pointer, size_t bytes) { return FP_GPU_EITHER(cudaMallocHost, hipHostMalloc)(pointer, bytes); }
inline Status free_pinned(void* pointer) { return FP_GPU_EITHER(cudaFreeHost, hipHostFree)(pointer); }

// Neither form casts the kernel to `void*`, because the emulator needs its type.
template <class... Params>
Status launch(void (*kernel)(Params...), dim3 grid, dim3 block, size_t shared_bytes, Stream stream, Params... args) {
#ifdef FLOWPROBE_GPU_HIP
  (void)hipGetLastError();  // Someone else's.
  hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, args...);
  return hipGetLastError();
#else
  void* pointers[] = {&args..., nullptr};
  return cudaLaunchKernel(kernel, grid, block, pointers, shared_bytes, stream);
#endif
}

// The word of the lane `distance` further up. The first `lanes` lanes of the warp must all call it.
__device__ inline unsigned shuffle_down(unsigned word, int distance, [[maybe_unused]] int lanes) {
#ifdef FLOWPROBE_GPU_HIP
  return __shfl_down(word, distance);
#else
  return __shfl_down_sync(~0ull >> (64 - lanes), word, distance);
#endif
}

// The word of the lane `from`, likewise.
__device__ inline unsigned shuffle(unsigned word, int from, [[maybe_unused]] int lanes) {
#ifdef FLOWPROBE_GPU_HIP
  return __shfl(word, from);
#else
  return __shfl_sync(~0ull >> (64 - lanes), word, from);
#endif
}

// Ends the kernel, and makes the host's next wait fail.
__device__ inline void trap() {
#ifdef FLOWPROBE_EMULATE
  flowprobe::emulate::trap();
#else
  FP_GPU_EITHER(__trap, __builtin_trap)();
#endif
}

// The shared memory that the launch asked for.
__device__ inline unsigned char* shared_memory() {
#ifdef FLOWPROBE_EMULATE
  return flowprobe::emulate::shared_memory;
#else
  extern __shared__ __attribute__((aligned(16))) unsigned char fp_shared_memory[];
  return fp_shared_memory;
#endif
}

// Lets the emulator name the graph element behind the next call.
inline void label_next([[maybe_unused]] const char* element) {
#ifdef FLOWPROBE_EMULATE
  flowprobe::emulate::label_next(element);
#endif
}

}  // namespace vendor
}  // namespace fp::gpu
