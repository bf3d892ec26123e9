// Stands in for the CUDA runtime when a graph is built with --emulate.
#pragma once

#define FP_EMULATE_CUDA 1
#define FP_EMULATE_NAME(name) cuda##name
#define FP_EMULATE_VENDOR ::flowprobe::emulate::Vendor::cuda
#include "common_names.hpp"

constexpr auto cudaErrorMemoryAllocation = flowprobe::emulate::out_of_memory;
constexpr auto cudaDevAttrMaxGridDimX = flowprobe::emulate::Attribute::max_grid_x;
constexpr auto cudaDevAttrMaxGridDimY = flowprobe::emulate::Attribute::max_grid_y;
constexpr auto cudaDevAttrMaxGridDimZ = flowprobe::emulate::Attribute::max_grid_z;
constexpr auto cudaDevAttrMultiProcessorCount = flowprobe::emulate::Attribute::processors;
constexpr auto cudaDevAttrMemoryPoolsSupported = flowprobe::emulate::Attribute::memory_pools;
constexpr auto cudaDevAttrWarpSize = flowprobe::emulate::Attribute::warp_size;

template <class T>
cudaError_t cudaMallocHost(T** pointer, std::size_t bytes) {
  return flowprobe::emulate::allocate_pinned(reinterpret_cast<void**>(pointer), bytes);
}
template <class T>
cudaError_t cudaHostAlloc(T** pointer, std::size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }
inline cudaError_t cudaFreeHost(void* pointer) { return flowprobe::emulate::release_pinned(pointer); }

template <class T>
T __shfl_sync(unsigned long long mask, T value, int lane) { return flowprobe::emulate::shuffle(mask, value, lane); }
template <class T>
T __shfl_down_sync(unsigned long long mask, T value, unsigned by) { return flowprobe::emulate::shuffle_down(mask, value, by); }
template <class T>
T __shfl_xor_sync(unsigned long long mask, T value, int bits) {
  return flowprobe::emulate::shuffle(mask, value, flowprobe::emulate::lane() ^ bits);
}
inline void __syncwarp(unsigned long long mask = ~0ull) { flowprobe::emulate::shuffle(mask, 0, flowprobe::emulate::lane()); }
inline void __trap() { flowprobe::emulate::trap(); }
