// The reduction across a warp that DaCe's expansion of `Reduce` calls.
#pragma once

#include "../dace_memory.hpp"
#include "atomic.hpp"

namespace dace {

// All lanes of a warp must call it, and all get the result. If the warp is not full, only the first is sure to.
template <ReductionType Kind, class T> struct warpReduce {
  static __device__ T reduce(T value) { return in_groups_of(warpSize, value); }
  template <int Width> static __device__ T mini_reduce(T value) { return in_groups_of(Width, value); }

 private:
  static __device__ T in_groups_of(int width, T value) {
    using namespace fp::gpu;
    const int lane = thread_in_block() % warpSize;
    const int lanes = fp::min(int(warpSize), threads_in_block() - (thread_in_block() - lane));
    for (int bit = 1; bit < width && bit < lanes; bit *= 2) {
      const int partner = lane ^ bit;
      unsigned words[(sizeof(T) + 3) / 4] = {};
      T theirs;
      fp::gpu::detail::copy_bytes(words, &value, sizeof value);
      for (unsigned& word : words) word = vendor::shuffle(word, partner < lanes ? partner : lane, lanes);
      fp::gpu::detail::copy_bytes(&theirs, words, sizeof theirs);
      if (partner < lanes) value = _wcr_fixed<Kind, T>()(value, theirs);
    }
    return value;
  }
};

}  // namespace dace
