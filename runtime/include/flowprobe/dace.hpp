// The names that C++ tasklets written for DaCe use without including anything: types and macros.
//
// The generator adds dace_math.hpp, dace_memory.hpp and standard headers when the code names
// something of theirs.
#pragma once

#include <assert.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core.hpp"

#define DACE_EXPORTED FP_EXPORT
#define DACE_CONSTEXPR constexpr
#define DACE_ALIGN(bytes) __attribute__((aligned(bytes)))
#define DACE_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define DACE_HDFI FP_HD inline
#define DACE_HFI inline
#if defined(__CUDACC__) || defined(__HIPCC__)
#define DACE_DFI __device__ inline
#define __DACE_UNROLL _Pragma("unroll")
#else
#define DACE_DFI inline
#define __DACE_UNROLL
#endif

using pyobject = void*;

namespace dace {

using bool_ = bool;
using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using int64 = int64_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;
using uint64 = uint64_t;
using uint = unsigned;
using float32 = float;
using float64 = double;

}  // namespace dace
