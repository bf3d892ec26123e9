// CUB, and what DaCe's expansion of `Reduce` passes to it. Only the CUDA toolkit has it.
#pragma once

#include "../dace_memory.hpp"

#ifdef __CUDACC__
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/cub.cuh>

namespace dace {

struct Times {
  size_t factor;
  FP_HD size_t operator()(size_t index) const { return index * factor; }
};

// The offsets of segments of one length: 0, `length`, twice that and so on.
inline auto stridedIterator(size_t length) { return thrust::make_transform_iterator(thrust::counting_iterator<size_t>(0), Times{length}); }

}  // namespace dace
#endif
