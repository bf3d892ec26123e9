// The block and the grid of a launch.
#pragma once

#include "context.hpp"

namespace fp::gpu {

// How many iterations there are along each axis.
struct Extent {
  int64_t x = 1, y = 1, z = 1;
};

// Bits for the axes along which threads loop, and combine their values before they write.
enum Fold : unsigned { fold_none = 0, fold_x = 1, fold_y = 2, fold_z = 4 };

struct Shape {
  // Those of one launch, within the device's limits. No blocks along x: nothing to do.
  dim3 grid, block;
  // The blocks of all launches together, and the iterations that each block takes.
  Extent all = {};
  dim3 share = {};
  unsigned fold = fold_none;
  // Whether all blocks have to run at the same time.
  bool is_resident = false;
  // Whether 32 bits hold every index.
  bool is_small = false;

  int64_t blocks() const { return int64_t(grid.x) * grid.y * grid.z; }
  int64_t threads() const { return blocks() * block.x * block.y * block.z; }
};

// The most threads in a block that `block_for` gives.
constexpr int block_threads = settings::fixes_block ? settings::block_threads : 256;

// DaCe's block for a map of so many axes: the sizes beyond its last axis multiply that one's.
inline dim3 usual_block(int axes) {
  using namespace settings;
  return axes < 2 ? dim3(settings::block_threads) : axes == 2 ? dim3(block_x, block_y * block_z) : dim3(block_x, block_y, block_z);
}

// A block that wastes few threads on `extent`: a warp along x if it can be filled, then y, z and x again.
inline dim3 block_for(const Context& context, Extent extent, unsigned fold = fold_none) {
  if (settings::fixes_block) return usual_block(extent.z > 1 ? 3 : extent.y > 1 ? 2 : 1);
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

// A block for thread-block maps of at most `extent`, with at most `most` threads. Threads loop over the rest.
inline dim3 block_within(Extent extent, int64_t most) {
  const int64_t x = min(max(extent.x, 1), most), y = min(max(extent.y, 1), most / x);
  return dim3(unsigned(x), unsigned(y), unsigned(min(max(extent.z, 1), most / (x * y), 64)));
}

// One block for each iteration. Along the axes in `fold` there are only as many as keep the device busy, so that few
// partial results meet in memory.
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
  return {dim3(unsigned(blocks[0]), unsigned(blocks[1]), unsigned(blocks[2])), block, extent, dim3(), fold};
}

// One thread for each iteration, likewise.
inline Shape per_thread(const Context& context, Extent extent, dim3 block, unsigned fold = fold_none) {
  const auto blocks = [](int64_t count, int64_t threads) { return ceil_div(count, threads); };
  Shape shape = per_block(context, {blocks(extent.x, block.x), blocks(extent.y, block.y), blocks(extent.z, block.z)}, block, fold);
  shape.share = block;
  return shape;
}

inline Shape per_thread(const Context& context, Extent extent, unsigned fold = fold_none) {
  return per_thread(context, extent, block_for(context, extent, fold), fold);
}

// A row of up to `most` blocks that can wait for each other. The launch takes fewer if the device cannot hold them.
inline Shape resident(const Context& context, dim3 block, int64_t most) {
  const int64_t each = min(ceil_div(1024, int64_t(block.x) * block.y * block.z), 16);
  Shape shape = per_block(context, {min(context.limits.processors * each, most)}, block, fold_x);
  shape.is_resident = true;
  return shape;
}

// `shape` with fewer blocks in a launch, if the scratch memory of all of them would be too much.
inline Shape within_scratch(Shape shape, int64_t bytes_per_thread, int64_t bytes_per_block) {
  constexpr int64_t most_bytes = int64_t(512) << 20;
  const int64_t bytes = bytes_per_block + bytes_per_thread * shape.block.x * shape.block.y * shape.block.z;
  while (shape.blocks() > max(most_bytes / max(bytes, 1), 1)) {
    unsigned& blocks = shape.grid.z > 1 ? shape.grid.z : shape.grid.y > 1 ? shape.grid.y : shape.grid.x;
    blocks = (blocks + 1) / 2;
  }
  return shape;
}

// The absolute value, and at least one, in a type whose products do not overflow.
template <class T> double reach(T value) { return max(fp::abs(double(value)), 1.0); }

// The largest index for which a kernel's 32-bit version runs.
#ifndef FP_GPU_SMALL_INDEX
#define FP_GPU_SMALL_INDEX (INT32_MAX - 1)
#endif

// `shape` for a kernel none of whose indices exceeds all of the `bounds`.
template <class... Bounds> Shape indexed(Shape shape, Bounds... bounds) {
  shape.is_small = ((bounds <= FP_GPU_SMALL_INDEX) && ...);
  return shape;
}

}  // namespace fp::gpu
