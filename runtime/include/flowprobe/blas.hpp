// Matrix products and tensor contractions for any strides, with or without the system's BLAS.
#pragma once

#include "copy.hpp"
#include "system_blas.hpp"

namespace fp {
namespace detail {

#if defined(__AVX512F__)
constexpr int register_bytes = 64;
#elif defined(__AVX__)
constexpr int register_bytes = 32;
#else
constexpr int register_bytes = 16;
#endif

// A processor's vector of T, readable at any element. Complex numbers go one at a time.
template <class T, bool = is_float<T> || is_integer<T>> struct Register {
  using type = T;
};
template <class T> struct Register<T, true> {
  typedef T type __attribute__((vector_size(register_bytes), aligned(alignof(T)), may_alias));
};

// Multiplications per thread below which a matrix product gains nothing from another thread.
constexpr int64_t products_per_thread = 1 << 17;

// `alpha * sum + beta * old`, where a `beta` of zero ignores even a not-a-number.
template <class T> inline void blend(T& old, T alpha, T sum, T beta) {
  old = beta == T(0) ? T(alpha * sum) : T(alpha * sum + beta * old);
}

// The blocked product. A block of B is packed to stay in the second cache, a strip of A's rows is
// read where it lies and stays in the first, and a tile of C stays in registers.
template <class T> struct Product {
  typedef typename Register<T>::type V;
  static constexpr int lanes = sizeof(V) / sizeof(T);
  static constexpr int height = lanes == 1 ? 3 : register_bytes == 64 ? 8 : 6;
  static constexpr int width = 2 * lanes;
  static constexpr int64_t depth = 256;
  static constexpr int64_t breadth = (256 << 10) / (depth * sizeof(T));

  // Lays out `b` as panels of `width` columns, padding the last with zeros.
  static void pack(T* __restrict packed, Matrix<T> b) {
    const int64_t whole = b.column_stride == 1 ? b.columns / width * width : 0;
    for (int64_t p = 0; p < b.rows; ++p) {
      for (int64_t j = 0; j < whole; j += width) {
        __builtin_memcpy(static_cast<void*>(packed + j * b.rows + p * width), &b(p, j), width * sizeof(T));
      }
    }
    for (int64_t j = whole; j < b.columns; j += width) {
      const int64_t count = min(width, b.columns - j);
      T* const panel = packed + j * b.rows;
      if (count < width) __builtin_memset(static_cast<void*>(panel), 0, size_t(b.rows) * width * sizeof(T));
      for (int64_t k = 0; k < count; ++k) {
        for (int64_t p = 0; p < b.rows; ++p) panel[p * width + k] = b(p, j + k);
      }
    }
  }

  static void tile(int64_t count, const T* const (&row)[height], const T* panel, T alpha, T beta, Matrix<T> c) {
    V sum[height][2] = {};
    const V* const b = reinterpret_cast<const V*>(panel);
    for (int64_t i = 0; i < c.rows; ++i) __builtin_prefetch(&c(i, c.columns - 1), 1);
#pragma GCC unroll 2
    for (int64_t p = 0; p < count; ++p) {
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) {
        sum[i][0] += b[2 * p] * row[i][p];
        sum[i][1] += b[2 * p + 1] * row[i][p];
      }
    }
    V result[height][2];
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) result[i][0] = sum[i][0] * alpha, result[i][1] = sum[i][1] * alpha;
    const int64_t whole = c.column_stride == 1 ? c.columns / lanes : 0;
    for (int64_t i = 0; i < c.rows; ++i) {
      V* const out = reinterpret_cast<V*>(&c(i, 0));
      for (int k = 0; k < 2 && k < whole; ++k) out[k] = beta == T(0) ? result[i][k] : result[i][k] + out[k] * beta;
    }
    for (int64_t j = whole * lanes; j < c.columns; ++j) {
      for (int64_t i = 0; i < c.rows; ++i) blend(c(i, j), T(1), reinterpret_cast<T*>(result[i])[j], beta);
    }
  }

  // One strip of rows of `a` times the whole packed block.
  static void strip(T alpha, Matrix<T> a, const T* packed, T beta, Matrix<T> c, T* spare) {
    if (a.column_stride != 1) {
      const Matrix<T> gathered{spare, a.rows, a.columns, depth, 1};
      for (int64_t p = 0; p < a.columns; ++p) {
        for (int64_t i = 0; i < a.rows; ++i) gathered(i, p) = a(i, p);
      }
      a = gathered;
    }
    const T* row[height];
    for (int i = 0; i < height; ++i) row[i] = &a(min(i, a.rows - 1), 0);
    for (int64_t j = 0; j < c.columns; j += width) {
      tile(a.columns, row, packed + j * a.columns, alpha, beta, c.block(0, j, c.rows, min(width, c.columns - j)));
    }
  }

  // Even steps of at most `limit`, in multiples of `unit`, so that the last is no sliver.
  static int64_t step(int64_t total, int64_t limit, int64_t unit) {
    return ceil_div(ceil_div(total, ceil_div(total, limit)), unit) * unit;
  }

  static void serial(T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
    const int64_t k_step = step(a.columns, depth, 1), n_step = step(c.columns, breadth, width);
    HostBuffer memory;
    T* const packed = memory.allocate<T>(k_step * n_step + height * depth, "a matrix product's workspace");
    T* const spare = packed + k_step * n_step;
    for (int64_t j = 0; j < c.columns; j += n_step) {
      for (int64_t p = 0; p < a.columns; p += k_step) {
        const int64_t n = min(n_step, c.columns - j), k = min(k_step, a.columns - p);
        pack(packed, b.block(p, j, k, n));
        for (int64_t i = 0; i < c.rows; i += height) {
          const int64_t m = min(height, c.rows - i);
          strip(alpha, a.block(i, p, m, k), packed, p == 0 ? beta : T(1), c.block(i, j, m, n), spare);
        }
      }
    }
  }

  // Cuts `c` into a grid of nearly square blocks, one for each thread.
  static void parallel(T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
    const int threads = threads_for(c.rows * c.columns * a.columns, products_per_thread);
    int across = 1;
    for (int option = 2; option <= threads; ++option) {
      const auto edge = [&](int parts) { return 2 * c.rows * parts / threads + c.columns / parts; };
      if (threads % option == 0 && edge(option) < edge(across)) across = option;
    }
    const int64_t m = ceil_div(c.rows, threads / across * height) * height;
    const int64_t n = ceil_div(c.columns, across * width) * width;
    split(threads, threads, [&](int part, int64_t, int64_t) {
      const int64_t i = part / across * m, j = part % across * n;
      const int64_t rows = min(m, c.rows - i), columns = min(n, c.columns - j);
      if (rows <= 0 || columns <= 0) return;
      serial(alpha, a.block(i, 0, rows, a.columns), b.block(0, j, b.rows, columns), beta, c.block(i, j, rows, columns));
    });
  }
};

// Matrix times column. Both forms work on four lines of the matrix at a time.
template <class T> struct ColumnProduct {
  typedef typename Register<T>::type V;
  static constexpr int lanes = sizeof(V) / sizeof(T);

  // For a matrix stored by rows: a dot product for each.
  static void by_rows(T alpha, Matrix<T> a, Matrix<T> x, T beta, Matrix<T> y) {
    const bool dense = a.column_stride == 1 && x.row_stride == 1;
    const int64_t whole = dense ? a.columns / (2 * lanes) * 2 : 0;
    for (int64_t i = 0; i < a.rows; i += 4) {
      V sum[4][2] = {};
      for (int64_t p = 0; p < whole; p += 2) {
        const V* const factor = reinterpret_cast<const V*>(x.data) + p;
#pragma GCC unroll 4
        for (int r = 0; r < 4; ++r) {
          const V* const row = reinterpret_cast<const V*>(&a(min(i + r, a.rows - 1), 0)) + p;
          sum[r][0] += row[0] * factor[0];
          sum[r][1] += row[1] * factor[1];
        }
      }
      const V both[4] = {sum[0][0] + sum[0][1], sum[1][0] + sum[1][1], sum[2][0] + sum[2][1], sum[3][0] + sum[3][1]};
      for (int r = 0; r < min(4, a.rows - i); ++r) {
        T total = 0;
        for (int lane = 0; lane < lanes; ++lane) total += reinterpret_cast<const T*>(both + r)[lane];
        for (int64_t p = whole * lanes; p < a.columns; ++p) total += a(i + r, p) * x(p, 0);
        blend(y(i + r, 0), alpha, total, beta);
      }
    }
  }

  // For a matrix with dense columns: adds their multiples to `sum`.
  static void add_columns(Matrix<T> a, Matrix<T> x, T* __restrict sum) {
    int64_t p = 0;
    for (; p + 4 <= a.columns; p += 4) {
      const T *c0 = &a(0, p), *c1 = &a(0, p + 1), *c2 = &a(0, p + 2), *c3 = &a(0, p + 3);
      const T x0 = x(p, 0), x1 = x(p + 1, 0), x2 = x(p + 2, 0), x3 = x(p + 3, 0);
      for (int64_t i = 0; i < a.rows; ++i) sum[i] = T(sum[i] + c0[i] * x0 + c1[i] * x1 + c2[i] * x2 + c3[i] * x3);
    }
    for (; p < a.columns; ++p) {
      const T *const column = &a(0, p), factor = x(p, 0);
      for (int64_t i = 0; i < a.rows; ++i) sum[i] += column[i] * factor;
    }
  }

  static void parallel(T alpha, Matrix<T> a, Matrix<T> x, T beta, Matrix<T> y) {
    const int threads = threads_for(a.rows * a.columns * int64_t(sizeof(T)), bytes_per_thread);
    if (a.row_stride != 1 || a.rows < 8) {
      return split(threads, a.rows, [&](int, int64_t begin, int64_t end) {
        by_rows(alpha, a.block(begin, 0, end - begin, a.columns), x, beta, y.block(begin, 0, end - begin, 1));
      });
    }
    // Each thread takes whole columns if it can, as it would for the transposed product.
    const int parts = !is_strict && a.columns >= 32 * threads ? threads : 1;
    const int64_t pitch = ceil_div(a.rows, 16) * 16;
    HostBuffer memory;
    T* const sums = memory.ensure<T>(parts * pitch, "a matrix product's workspace");
    split(threads, parts > 1 ? a.columns : a.rows, [&](int part, int64_t begin, int64_t end) {
      if (parts == 1) return add_columns(a.block(begin, 0, end - begin, a.columns), x, sums + begin);
      add_columns(a.block(0, begin, a.rows, end - begin), x.block(begin, 0, end - begin, 1), sums + part * pitch);
    });
    for (int64_t i = 0; i < a.rows; ++i) {
      for (int part = 1; part < parts; ++part) sums[i] += sums[part * pitch + i];
      blend(y(i, 0), alpha, sums[i], beta);
    }
  }
};

#ifdef FP_HAVE_BLAS
FP_FORTRAN_ROUTINE(gemm, const char*, const char*, const int*, const int*, const int*, const void*, const void*,
                   const int*, const void*, const int*, const void*, void*, const int*, size_t, size_t)
FP_FORTRAN_ROUTINE(gemv, const char*, const int*, const int*, const void*, const void*, const int*, const void*,
                   const int*, const void*, void*, const int*, size_t)

// Hands the product to the system's BLAS, if that is worth it and the strides allow it.
template <class T> bool system_product(T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
  if (!worth_system_call<T>(double(c.rows) * double(c.columns) * double(a.columns))) return false;
  const FortranLayout left = fortran_layout(a), right = fortran_layout(b), out = fortran_layout(c);
  if (!left.leading || !right.leading || !out.leading) return false;
  const int m = int(c.rows), n = int(c.columns), k = int(a.columns);
  if (n == 1) {
    const int x_step = right.transpose == 'N' ? 1 : right.leading, y_step = out.transpose == 'N' ? 1 : out.leading;
    const bool plain = left.transpose == 'N';
    if (beta == T(0)) {
      for (int i = 0; i < m; ++i) c(i, 0) = T(0);  // Some versions would scale a not-a-number.
    }
    system_gemv<T>(&left.transpose, plain ? &m : &k, plain ? &k : &m, &alpha, a.data, &left.leading, b.data, &x_step,
                   &beta, c.data, &y_step, size_t(1));
  } else if (out.transpose == 'N') {
    system_gemm<T>(&left.transpose, &right.transpose, &m, &n, &k, &alpha, a.data, &left.leading, b.data,
                   &right.leading, &beta, c.data, &out.leading, size_t(1), size_t(1));
  } else {
    system_gemm<T>(right.transpose == 'N' ? "T" : "N", left.transpose == 'N' ? "T" : "N", &n, &m, &k, &alpha, b.data,
                   &right.leading, a.data, &left.leading, &beta, c.data, &out.leading, size_t(1), size_t(1));
  }
  return true;
}
#endif

// `c = alpha * a @ b + beta * c`, where `c` shares no element with `a` or `b`.
template <class T> void multiply(T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
  if (c.rows == 0 || c.columns == 0) return;
  if (c.columns > 1 && (c.rows == 1 || abs(c.row_stride) < abs(c.column_stride))) {
    return multiply(alpha, b.transposed(), a.transposed(), beta, c.transposed());
  }
#ifdef FP_HAVE_BLAS
  if (a.columns > 0 && system_product(alpha, a, b, beta, c)) return;
#endif
  if (c.rows * c.columns * a.columns > 128) {
    if (c.columns == 1) return ColumnProduct<T>::parallel(alpha, a, b, beta, c);
    return Product<T>::parallel(alpha, a, b, beta, c);
  }
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; j < c.columns; ++j) {
      T sum = 0;
      for (int64_t p = 0; p < a.columns; ++p) sum += a(i, p) * b(p, j);
      blend(c(i, j), alpha, sum, beta);
    }
  }
}

// Simplifies the axes and takes out the longest.
inline Axis<3> take_longest(Axes<3>& axes, int array) {
  axes.simplify(array);
  int longest = 0;
  for (int d = 1; d < axes.rank; ++d) {
    if (axes.axis[d].size >= axes.axis[longest].size) longest = d;
  }
  return axes.take(longest);
}

// Runs a contraction as matrix products over its longest axes, with loops around them for the rest.
template <class T> void contract_disjoint(T alpha, const T* a, const T* b, T beta, T* c, const Axes<3>& axes) {
  Axes<3> left, right, summed, batch;
  for (int d = 0; d < axes.rank; ++d) {
    const Axis<3>& axis = axes.axis[d];
    (axis.stride[2] == 0 ? summed : axis.stride[1] == 0 ? left : axis.stride[0] == 0 ? right : batch).add(axis);
  }
  const Axis<3> m = take_longest(left, 2), n = take_longest(right, 2);
  Axis<3> k = take_longest(summed, 0);
  if (k.size <= 0 || summed.count() == 0) k.size = summed.rank = 0;
  for (int d = 0; d < left.rank; ++d) batch.add(left.axis[d]);
  for (int d = 0; d < right.rank; ++d) batch.add(right.axis[d]);

  const int64_t products = batch.count(), each = m.size * n.size * k.size;
  int threads = threads_for(products * summed.count() * each, products_per_thread);
  if (products % threads != 0 && products < 4 * threads && each > threads * products_per_thread) threads = 1;
  split(int(min(threads, products)), products, [&](int, int64_t begin, int64_t end) {
    for (int64_t product = begin; product < end; ++product) {
      for (int64_t term = 0; term < summed.count(); ++term) {
        int64_t at[3] = {};
        batch.locate(product, at);
        summed.locate(term, at);
        multiply(alpha, matrix(a + at[0], m.size, k.size, m.stride[0], k.stride[0]),
                 matrix(b + at[1], k.size, n.size, k.stride[1], n.stride[1]), term == 0 ? beta : T(1),
                 matrix(c + at[2], m.size, n.size, m.stride[2], n.stride[2]));
      }
    }
  });
}

}  // namespace detail

template <class T> void contract_axes(T alpha, const T* a, const T* b, T beta, T* c, const Axis<3>* list, int rank) {
  using namespace detail;
  Axes<3> axes;
  for (int d = 0; d < rank; ++d) {
    if (list[d].size <= 0 && list[d].stride[2] != 0) return;
    axes.add(list[d]);
  }
  if (axes.count() == 0 || (!axes.overlap(c, 2, a, 0) && !axes.overlap(c, 2, b, 1))) {
    return contract_disjoint(alpha, a, b, beta, c, axes);
  }
  // The result may lie among its operands, so it is built elsewhere.
  Axis<2> inward[max_rank], outward[max_rank];
  int kept = 0;
  int64_t count = 1;
  for (int d = axes.rank - 1; d >= 0; --d) {
    Axis<3>& axis = axes.axis[d];
    if (axis.stride[2] == 0) continue;
    inward[kept] = {axis.size, count, axis.stride[2]};
    outward[kept++] = {axis.size, axis.stride[2], count};
    axis.stride[2] = count;
    count *= axis.size;
  }
  HostBuffer memory;
  T* const result = memory.allocate<T>(count, "a matrix product in place");
  if (beta != T(0)) copy_axes<T>(result, c, inward, kept);
  contract_disjoint(alpha, a, b, beta, result, axes);
  copy_axes<T>(c, result, outward, kept);
}

}  // namespace fp
