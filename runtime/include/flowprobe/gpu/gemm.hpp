// Matrix products on the device: cuBLAS or rocBLAS when built with FLOWPROBE_GPU_BLAS and the operands suit it, and
// a tiled kernel otherwise.
#pragma once

#include "launch.hpp"

#ifdef FLOWPROBE_GPU_BLAS
#include "blas.hpp"
#endif

namespace fp::gpu {

// The strides of a batch of matrices, in elements.
struct Strides {
  int64_t batch, row, column;
};

// `batch` products of an m-by-k and a k-by-n matrix.
struct ProductSize {
  int64_t batch, m, n, k;
};

namespace detail {

// A block of `side` by `side` threads computes a tile; each thread keeps `share` by `share` sums.
constexpr int side = 16, share = 4, tile = side * share, tile_depth = 16;
// One more than `tile`, so that a column's elements lie in different banks.
constexpr int tile_pitch = tile + 1;

// Loads `tile` lines of `tile_depth` elements, with zeros beyond the matrix. Neighbouring threads read neighbouring memory.
template <class T>
__device__ void load_tile(T* into, const T* from, int64_t line_stride, int64_t depth_stride, int64_t lines, int64_t depth) {
  const bool lines_are_fast = fp::abs(line_stride) < fp::abs(depth_stride);
  for (int index = thread_in_block(); index < tile * tile_depth; index += side * side) {
    const int line = lines_are_fast ? index % tile : index / tile_depth;
    const int step = lines_are_fast ? index / tile : index % tile_depth;
    into[step * tile_pitch + line] = line < lines && step < depth ? from[line * line_stride + step * depth_stride] : T(0);
  }
}

// Computes the first `rows` by `columns` elements of the tile at `c`.
template <class T>
__device__ void multiply_tile(int64_t rows, int64_t columns, int64_t k, T alpha, const T* a, Strides as, const T* b, Strides bs, T beta,
                              T* c, Strides cs) {
  using Total = fp::detail::either<fp::detail::is_half<T>, float, T>;
  T* const left = shared_array<T>(0);
  T* const right = left + tile_depth * tile_pitch;
  const int x = int(threadIdx.x), y = int(threadIdx.y);
  Total sums[share][share] = {};
  for (int64_t done = 0; done < k; done += tile_depth) {
    load_tile(left, a + done * as.column, as.row, as.column, rows, k - done);
    load_tile(right, b + done * bs.row, bs.column, bs.row, columns, k - done);
    __syncthreads();
    for (int step = 0; step < tile_depth; ++step) {
      for (int i = 0; i < share; ++i) {
        for (int j = 0; j < share; ++j) {
          sums[i][j] += Total(left[step * tile_pitch + y + side * i]) * Total(right[step * tile_pitch + x + side * j]);
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < share; ++i) {
    for (int j = 0; j < share; ++j) {
      if (y + side * i >= rows || x + side * j >= columns) continue;
      T& result = c[(y + side * i) * cs.row + (x + side * j) * cs.column];
      result = beta == T(0) ? T(alpha * sums[i][j]) : T(alpha * sums[i][j] + beta * result);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(side * side)
    tiled_product(ProductSize size, T alpha, const T* a, Strides as, const T* b, Strides bs, T beta, T* c, Strides cs) {
  for (int64_t item = blockIdx.z; item < size.batch; item += gridDim.z) {
    for (int64_t row = int64_t(blockIdx.y) * tile; row < size.m; row += int64_t(gridDim.y) * tile) {
      for (int64_t column = int64_t(blockIdx.x) * tile; column < size.n; column += int64_t(gridDim.x) * tile) {
        multiply_tile(size.m - row, size.n - column, size.k, alpha, a + item * as.batch + row * as.row, as,
                      b + item * bs.batch + column * bs.column, bs, beta, c + item * cs.batch + row * cs.row + column * cs.column, cs);
      }
    }
  }
}

#ifdef FLOWPROBE_GPU_BLAS
// How BLAS can read a matrix; `leading` is 0 if it cannot.
inline blas::Operand as_operand(const void* data, Strides strides, int64_t rows, int64_t columns) {
  const auto leading = [](int64_t inner, int64_t inner_stride, int64_t outer, int64_t outer_stride) {
    const int64_t stride = outer == 1 ? inner : outer_stride;
    return (inner == 1 || inner_stride == 1) && stride >= inner && stride <= INT32_MAX ? int(stride) : 0;
  };
  if (const int plain = leading(rows, strides.row, columns, strides.column)) return {data, false, plain, strides.batch};
  return {data, true, leading(columns, strides.column, rows, strides.row), strides.batch};
}

// Returns false, having done nothing, if BLAS cannot take these operands.
template <class T>
bool product_by_blas(Context& context, int stream, const char* element, ProductSize size, T alpha, const T* a, Strides as, const T* b,
                     Strides bs, T beta, T* c, Strides cs) {
  if (size.k <= 0 || max(size.batch, size.m, size.n, size.k) > INT32_MAX || min(as.batch, bs.batch, cs.batch) < 0) return false;
  const auto left = as_operand(a, as, size.m, size.k), right = as_operand(b, bs, size.k, size.n);
  const auto result = as_operand(c, cs, size.m, size.n);
  if (!left.leading || !right.leading || !result.leading || result.transposed) return false;
  blas::gemm(context, stream, element, int(size.batch), int(size.m), int(size.n), int(size.k), alpha, left, right, beta, result);
  return true;
}
#endif

}  // namespace detail

// Queues `c = alpha * a * b + beta * c`. With a `beta` of zero, `c` is not read.
template <class T>
void gemm(Context& context, int stream, const char* element, ProductSize size, T alpha, const T* a, Strides as, const T* b, Strides bs,
          T beta, T* c, Strides cs) {
  if (size.batch <= 0 || size.m <= 0 || size.n <= 0) return;
#ifdef FLOWPROBE_GPU_BLAS
  if constexpr (blas::supports<T>) {
    // BLAS wants the result by columns. One that lies by rows is its transpose, the product of the transposes.
    const auto flip = [](Strides strides) { return Strides{strides.batch, strides.column, strides.row}; };
    if (detail::product_by_blas(context, stream, element, size, alpha, a, as, b, bs, beta, c, cs) ||
        detail::product_by_blas(context, stream, element, {size.batch, size.n, size.m, size.k}, alpha, b, flip(bs), a, flip(as), beta, c,
                                flip(cs))) {
      return;
    }
  }
#endif
  using namespace detail;
  const Shape shape = per_block(context, {ceil_div(size.n, tile), ceil_div(size.m, tile), size.batch}, dim3(side, side));
  launch_grid(context, stream, element, tiled_product<T>, shape, array_bytes<T>(2 * tile_depth * tile_pitch), size, alpha, a, as, b, bs, beta,
         c, cs);
}

}  // namespace fp::gpu
