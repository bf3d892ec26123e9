// The keywords, variables and functions of device code, for a host compiler.
#pragma once

#include <math.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "emulator.hpp"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time.
#define __shared__ static

using flowprobe::emulate::blockDim;
using flowprobe::emulate::blockIdx;
using flowprobe::emulate::gridDim;
using flowprobe::emulate::threadIdx;
using flowprobe::emulate::warpSize;

namespace flowprobe::emulate {

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize; }

template <class T>
T shuffle(std::uint64_t mask, T value, int from) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a shuffle moves one number");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange(mask, bits, from % warpSize);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T shuffle_down(std::uint64_t mask, T value, unsigned by) {
  const int from = lane() + static_cast<int>(by);
  return shuffle(mask, value, from < warpSize ? from : lane());
}

}  // namespace flowprobe::emulate

inline void __syncthreads(int line = __builtin_LINE()) { flowprobe::emulate::barrier(line); }
inline void __threadfence() {}
inline void __threadfence_block() {}
template <class T>
T __ldg(const T* address) { return *address; }

// A thread is never interrupted, so plain updates are atomic. Only the overloads that both vendors have exist.
#define FP_EMULATE_ATOMIC(name, T, result) \
  inline T name(T* address, T value) {     \
    T old;                                 \
    std::memcpy(&old, address, sizeof old); \
    const T updated = result;              \
    std::memcpy(address, &updated, sizeof old); \
    return old;                            \
  }
#define FP_EMULATE_INTEGER_ATOMICS(T)                         \
  FP_EMULATE_ATOMIC(atomicAdd, T, old + 0ull + value)         \
  FP_EMULATE_ATOMIC(atomicExch, T, value)                     \
  FP_EMULATE_ATOMIC(atomicMin, T, value < old ? value : old)  \
  FP_EMULATE_ATOMIC(atomicMax, T, value > old ? value : old)  \
  FP_EMULATE_ATOMIC(atomicAnd, T, old & value)                \
  FP_EMULATE_ATOMIC(atomicOr, T, old | value)                 \
  FP_EMULATE_ATOMIC(atomicXor, T, old ^ value)                \
  inline T atomicCAS(T* address, T expected, T value) {       \
    const T old = atomicOr(address, 0);                       \
    return old == expected ? atomicExch(address, value) : old; \
  }
FP_EMULATE_INTEGER_ATOMICS(int)
FP_EMULATE_INTEGER_ATOMICS(unsigned)
FP_EMULATE_INTEGER_ATOMICS(unsigned long long)
FP_EMULATE_ATOMIC(atomicAdd, float, old + value)
FP_EMULATE_ATOMIC(atomicAdd, double, old + value)
FP_EMULATE_ATOMIC(atomicExch, float, value)
#undef FP_EMULATE_INTEGER_ATOMICS
#undef FP_EMULATE_ATOMIC
