// The barrier for all threads of a resident grid.
#pragma once

#include "vendor.hpp"

#if defined(FLOWPROBE_EMULATE)
#elif defined(FLOWPROBE_GPU_HIP)
#include <hip/hip_cooperative_groups.h>
#else
#include <cooperative_groups.h>
#endif

namespace fp::gpu {

#ifdef FLOWPROBE_EMULATE
inline void grid_barrier(int line = __builtin_LINE()) { flowprobe::emulate::grid_barrier(line); }
#else
__device__ inline void grid_barrier() { cooperative_groups::this_grid().sync(); }
#endif

}  // namespace fp::gpu
