// Stands in for the HIP runtime when a graph is built with --emulate.
#pragma once

#define FP_EMULATE_NAME(name) hip##name
#define FP_EMULATE_VENDOR ::flowprobe::emulate::Vendor::hip
#include "../common_names.hpp"

constexpr auto hipErrorOutOfMemory = flowprobe::emulate::out_of_memory;
constexpr auto hipDeviceAttributeMaxGridDimX = flowprobe::emulate::Attribute::max_grid_x;
constexpr auto hipDeviceAttributeMaxGridDimY = flowprobe::emulate::Attribute::max_grid_y;
constexpr auto hipDeviceAttributeMaxGridDimZ = flowprobe::emulate::Attribute::max_grid_z;
constexpr auto hipDeviceAttributeMultiprocessorCount = flowprobe::emulate::Attribute::processors;
constexpr auto hipDeviceAttributeMemoryPoolsSupported = flowprobe::emulate::Attribute::memory_pools;
constexpr auto hipDeviceAttributeWarpSize = flowprobe::emulate::Attribute::warp_size;

template <class T>
hipError_t hipHostMalloc(T** pointer, std::size_t bytes, unsigned = 0) {
  return flowprobe::emulate::allocate_pinned(reinterpret_cast<void**>(pointer), bytes);
}
inline hipError_t hipHostFree(void* pointer) { return flowprobe::emulate::release_pinned(pointer); }

/// As in HIP, a failure shows only in `hipGetLastError`.
template <class... Params, class... Args>
void hipLaunchKernelGGL(void (*kernel)(Params...), dim3 grid, dim3 block, std::size_t shared_bytes, hipStream_t stream,
                        Args... args) {
  using namespace flowprobe::emulate;
  launch<Params...>(kernel, {{FP_EMULATE_VENDOR, grid, block, shared_bytes, stream}, false, static_shared_bytes}, args...);
}

template <class T>
T __shfl(T value, int lane) { return flowprobe::emulate::shuffle(~0ull, value, lane); }
template <class T>
T __shfl_down(T value, unsigned by) { return flowprobe::emulate::shuffle_down(~0ull, value, by); }
template <class T>
T __shfl_xor(T value, int bits) { return flowprobe::emulate::shuffle(~0ull, value, flowprobe::emulate::lane() ^ bits); }
