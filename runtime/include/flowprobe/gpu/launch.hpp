// The shape of a launch, and a thread's place in it.
//
// Kernels loop with the stride of the grid, so any grid gives the right result. The host picks one within the device's
// limits, and launches nothing for an empty range.
#pragma once

#include "context.hpp"

namespace fp::gpu {

// How many iterations there are along each axis.
struct Extent {
  int64_t x = 1, y = 1, z = 1;
};

// Bits for the axes along which threads combine their values before they write.
enum Fold : unsigned { fold_none = 0, fold_x = 1, fold_y = 2, fold_z = 4 };

struct Shape {
  // No blocks along x: nothing to do.
  dim3 grid, block;
  int64_t blocks() const { return int64_t(grid.x) * grid.y * grid.z; }
  int64_t threads() const { return blocks() * block.x * block.y * block.z; }
};

// The most threads in a block that flowprobe shapes itself.
constexpr int block_threads = 256;

// A block that wastes few threads on `extent`: a warp along x if it can be filled, then y, z and x again.
inline dim3 block_for(const Context& context, Extent extent, unsigned fold = fold_none) {
  const auto fit = [](int64_t count, unsigned most) {
    unsigned threads = 1;
    while (threads < count && threads < most) threads *= 2;
    return threads;
  };
  const auto warp = unsigned(context.limits.warp_size);
  // Less than a warp cannot combine by shuffles, so one thread does it all.
  if (fold & fold_x && extent.x < warp) extent.x = 1;
  const unsigned x = fit(extent.x, warp), y = fit(extent.y, block_threads / x);
  const unsigned z = fit(extent.z, min(64u, block_threads / (x * y)));
  return dim3(fit(extent.x, block_threads / (y * z)), y, z);
}

// One block for each iteration, as far as the device allows. Along the axes in `fold` there are only as many as keep
// the device busy, so that few partial results meet in memory.
inline Shape per_block(const Context& context, Extent extent, dim3 block, unsigned fold = fold_none) {
  if (extent.x <= 0 || extent.y <= 0 || extent.z <= 0) return {dim3(0), block};
  int64_t blocks[] = {extent.x, extent.y, extent.z};
  const int64_t threads[] = {max(block.x, 1u), max(block.y, 1u), max(block.z, 1u)};
  constexpr int resident_threads = 2048;
  int64_t room = context.limits.processors * ceil_div(resident_threads, threads[0] * threads[1] * threads[2]);
  for (int axis = 0; axis < 3; ++axis) {
    blocks[axis] = min(blocks[axis], context.limits.grid[axis], vendor::max_threads_per_axis / threads[axis]);
    if (!(fold >> axis & 1)) room = ceil_div(room, blocks[axis]);
  }
  for (int axis = 2; axis >= 0; --axis) {
    if (!(fold >> axis & 1)) continue;
    blocks[axis] = min(blocks[axis], room);
    room = max(room / blocks[axis], 1);
  }
  return {dim3(unsigned(blocks[0]), unsigned(blocks[1]), unsigned(blocks[2])), block};
}

// One thread for each iteration, likewise.
inline Shape per_thread(const Context& context, Extent extent, dim3 block, unsigned fold = fold_none) {
  const auto blocks = [](int64_t count, int64_t threads) { return ceil_div(count, threads); };
  return per_block(context, {blocks(extent.x, block.x), blocks(extent.y, block.y), blocks(extent.z, block.z)}, block, fold);
}

inline Shape per_thread(const Context& context, Extent extent, unsigned fold = fold_none) {
  return per_thread(context, extent, block_for(context, extent, fold), fold);
}

// A block for thread-block maps of at most `extent`, with at most `most` threads. Threads loop over the rest.
inline dim3 block_within(Extent extent, int64_t most) {
  const int64_t x = min(max(extent.x, 1), most), y = min(max(extent.y, 1), most / x);
  return dim3(unsigned(x), unsigned(y), unsigned(min(max(extent.z, 1), most / (x * y), 64)));
}

// `shape` with fewer blocks, if the scratch memory of all of them would be too much.
inline Shape within_scratch(Shape shape, int64_t bytes_per_thread, int64_t bytes_per_block) {
  constexpr int64_t most_bytes = int64_t(512) << 20;
  const int64_t bytes = bytes_per_block + bytes_per_thread * shape.block.x * shape.block.y * shape.block.z;
  while (shape.blocks() > max(most_bytes / max(bytes, 1), 1)) {
    unsigned& blocks = shape.grid.z > 1 ? shape.grid.z : shape.grid.y > 1 ? shape.grid.y : shape.grid.x;
    blocks = (blocks + 1) / 2;
  }
  return shape;
}

// The room that an array takes in shared or scratch memory, so that the next one is aligned too.
template <class T> FP_HD constexpr int64_t array_bytes(int64_t count) { return (max(count, 0) * int64_t(sizeof(T)) + 15) / 16 * 16; }

namespace detail {
template <class T> struct exactly {
  using type = T;
};
}  // namespace detail

template <class... Params>
void launch(Context& context, int stream, const char* element, void (*kernel)(Params...), Shape shape, int64_t shared,
            typename detail::exactly<Params>::type... args) {
  if (shape.grid.x == 0) return;
  if (shared > vendor::default_shared_bytes) {
    vendor::label_next(element);
    context.check(FP_GPU(FuncSetAttribute)(reinterpret_cast<const void*>(kernel), FP_GPU(FuncAttributeMaxDynamicSharedMemorySize),
                                           int(min(shared, INT32_MAX))),
                  "reserving shared memory", element);
  }
  context.submit(stream, "the kernel", element, [&](Stream on) {
    return vendor::launch<Params...>(kernel, shape.grid, shape.block, size_t(shared), on, args...);
  });
}

// ---- In a kernel ----

// Where the caller is along an axis, and how many there are like it.
#define FP_GPU_AXIS(axis)                                                                                    \
  namespace in_grid {                                                                                        \
  __device__ inline int64_t index_##axis() { return int64_t(blockIdx.axis) * blockDim.axis + threadIdx.axis; } \
  __device__ inline int64_t count_##axis() { return int64_t(gridDim.axis) * blockDim.axis; }                 \
  }                                                                                                          \
  namespace in_block {                                                                                       \
  __device__ inline int64_t index_##axis() { return threadIdx.axis; }                                        \
  __device__ inline int64_t count_##axis() { return blockDim.axis; }                                         \
  }                                                                                                          \
  namespace block {                                                                                          \
  __device__ inline int64_t index_##axis() { return blockIdx.axis; }                                         \
  __device__ inline int64_t count_##axis() { return gridDim.axis; }                                          \
  }
FP_GPU_AXIS(x)
FP_GPU_AXIS(y)
FP_GPU_AXIS(z)
#undef FP_GPU_AXIS

__device__ inline int thread_in_block() { return int(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)); }
__device__ inline int threads_in_block() { return int(blockDim.x * blockDim.y * blockDim.z); }
__device__ inline int64_t block_in_grid() { return blockIdx.x + int64_t(gridDim.x) * (blockIdx.y + int64_t(gridDim.y) * blockIdx.z); }
__device__ inline int64_t thread_in_grid() { return block_in_grid() * threads_in_block() + thread_in_block(); }

// The array that starts `offset` bytes into the block's shared memory.
template <class T> __device__ T* shared_array(int64_t offset) { return reinterpret_cast<T*>(vendor::shared_memory() + offset); }

}  // namespace fp::gpu
