// Launches, and a thread's place in one.
//
// A generated kernel has a thread or a block for each iteration. A range that is too large for one grid takes several
// launches, each of which is told where it starts. An empty range takes none.
#pragma once

#include "shape.hpp"

namespace fp::gpu {

// The first iteration of a launch, and from it that of the running thread or block.
template <class Index> struct Origin {
  Index x, y, z;
#define FP_GPU_AXIS(axis)                                                                                                        \
  __device__ Index thread_##axis() const { return axis + Index(blockIdx.axis) * Index(blockDim.axis) + Index(threadIdx.axis); } \
  __device__ Index block_##axis() const { return axis + Index(blockIdx.axis); }
  FP_GPU_AXIS(x)
  FP_GPU_AXIS(y)
  FP_GPU_AXIS(z)
#undef FP_GPU_AXIS
};

// hipcc 5.2 leaves a kernel undefined if its address is taken while the type of a parameter is incomplete.
static_assert(sizeof(Origin<int32_t>) < sizeof(Origin<int64_t>));

// The room that an array takes in shared or scratch memory, so that the next one is aligned too.
template <class T> FP_HD constexpr int64_t array_bytes(int64_t count) { return (max(count, 0) * int64_t(sizeof(T)) + 15) / 16 * 16; }

namespace detail {

template <class T> struct exactly {
  using type = T;
};

// The default limit on shared memory covers the kernel's static arrays too, whose size only the device knows.
inline void reserve_shared(Context& context, const char* element, const void* kernel, int64_t bytes) {
  int allowed = 0;
  context.check(vendor::dynamic_shared_limit(kernel, allowed), "reserving shared memory", element);
  if (bytes <= allowed) return;
  vendor::label_next(element);
  context.check(vendor::allow_dynamic_shared(kernel, int(min(bytes, INT32_MAX))), "reserving shared memory", element);
}

}  // namespace detail

// One launch of `shape.grid`. The kernel has to loop over whatever that leaves out.
template <class... Params>
void launch_grid(Context& context, int stream, const char* element, void (*kernel)(Params...), Shape shape, int64_t shared,
                 typename detail::exactly<Params>::type... args) {
  if (shape.grid.x == 0) return;
  const void* const address = reinterpret_cast<const void*>(kernel);
  if (shared > 0) detail::reserve_shared(context, element, address, shared);
  if (shape.is_resident) {
    const int threads = int(shape.block.x * shape.block.y * shape.block.z);
    int each = 0;
    context.check(FP_GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(&each, address, threads, size_t(shared)), "sizing the grid", element);
    shape.grid.x = min(shape.grid.x, unsigned(max(each * context.limits.processors, 1)));
  }
  context.submit(stream, "the kernel", element, [&](Stream on) {
    return vendor::launch<Params...>(kernel, shape.grid, shape.block, size_t(shared), on, shape.is_resident, args...);
  });
}

// As many launches as cover `shape.all`.
template <class Index, class... Params>
void launch(Context& context, int stream, const char* element, void (*kernel)(Origin<Index>, Params...), Shape shape, int64_t shared,
            typename detail::exactly<Params>::type... args) {
  const dim3 most = shape.grid, share = shape.share;
  if (most.x == 0) return;
  const int64_t all_x = shape.fold & fold_x ? most.x : shape.all.x, all_y = shape.fold & fold_y ? most.y : shape.all.y,
                all_z = shape.fold & fold_z ? most.z : shape.all.z;
  for (int64_t z = 0; z < all_z; z += most.z) {
    for (int64_t y = 0; y < all_y; y += most.y) {
      for (int64_t x = 0; x < all_x; x += most.x) {
        shape.grid = dim3(unsigned(min(all_x - x, most.x)), unsigned(min(all_y - y, most.y)), unsigned(min(all_z - z, most.z)));
        const Origin<Index> origin{Index(x * share.x), Index(y * share.y), Index(z * share.z)};
        launch_grid(context, stream, element, kernel, shape, shared, origin, args...);
      }
    }
  }
}

// The same with the version of a kernel that has 32-bit indices if they will do, and else with the other.
template <class... Small, class... Large, class... Args>
void launch(Context& context, int stream, const char* element, void (*small)(Origin<int32_t>, Small...),
            void (*large)(Origin<int64_t>, Large...), Shape shape, int64_t shared, Args... args) {
  if (shape.is_small) return launch(context, stream, element, small, shape, shared, static_cast<Small>(args)...);
  launch(context, stream, element, large, shape, shared, args...);
}

// Fails unless a warp has at least `lanes` threads.
inline void need_warp(const Context& context, const char* element, int lanes) {
  if (context.limits.warp_size >= lanes) return;
  fail("%s: DaCe expanded this reduction for warps of %d threads, but the device's have %d; save the graph with its library nodes "
       "unexpanded", element, lanes, context.limits.warp_size);
}

// ---- In a kernel ----

// Where the caller is along an axis of this launch, and how many there are like it.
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
