// What a build can choose by macros. Each has the meaning of one of DaCe's `compiler.cuda` settings.
#pragma once

#include "../core.hpp"

// `max_concurrent_streams`: at most so many, or 0 for no limit. With -1 all work goes to the default stream, and a call
// does not wait for it.
#ifndef FP_GPU_STREAMS
#define FP_GPU_STREAMS 0
#endif

// `syncdebug`: 1 waits after each launch and copy.
#ifndef FP_GPU_SYNC
#define FP_GPU_SYNC 0
#endif

// `mempool_release_threshold`: the bytes that the pool keeps, or -1 for all.
#ifndef FP_GPU_POOL_BYTES
#define FP_GPU_POOL_BYTES (-1)
#endif

// `default_block_size`: FP_GPU_BLOCK_X, and with it _Y and _Z, fix the block of the kernels that choose none.
#ifndef FP_GPU_BLOCK_Y
#define FP_GPU_BLOCK_Y 1
#endif
#ifndef FP_GPU_BLOCK_Z
#define FP_GPU_BLOCK_Z 1
#endif

namespace fp::gpu::settings {

constexpr int most_streams = FP_GPU_STREAMS;
constexpr bool uses_default_stream = most_streams < 0;
constexpr bool waits_after_each = FP_GPU_SYNC;
constexpr uint64_t pool_bytes = uint64_t(int64_t(FP_GPU_POOL_BYTES));

#ifdef FP_GPU_BLOCK_X
constexpr bool fixes_block = true;
constexpr unsigned block_x = FP_GPU_BLOCK_X;
#else
constexpr bool fixes_block = false;
constexpr unsigned block_x = 32;
#endif
constexpr unsigned block_y = FP_GPU_BLOCK_Y, block_z = FP_GPU_BLOCK_Z;
constexpr int block_threads = block_x * block_y * block_z;
static_assert(block_threads >= 1 && block_threads <= 1024, "FP_GPU_BLOCK_X, _Y and _Z must make a block of 1 to 1,024 threads");

}  // namespace fp::gpu::settings
