// The routines that library nodes call, as declarations only.
//
// Their definitions are in copy.hpp, reduce.hpp, blas.hpp and linalg.hpp. The generator instantiates
// those in small units of their own, which are the same for every graph and so are compiled once.
#pragma once

#include "core.hpp"

namespace fp {

// Whether a routine has to give the same bits with any number of threads, and keep a sum in its order.
#ifdef FP_STRICT
constexpr bool is_strict = true;
#else
constexpr bool is_strict = false;
#endif

// The most axes that a routine takes.
constexpr int max_rank = 32;

// One index of a loop over `N` arrays: how far it runs, and its stride in elements in each array.
// An array that lacks the axis has stride 0.
template <int N> struct Axis {
  int64_t size, stride[N];

  Axis() = default;
  template <class Count, class... S>
  constexpr Axis(Count count, S... strides) : size(int64_t(count)), stride{int64_t(strides)...} {}
};

template <class T> struct Matrix {
  T* data;
  int64_t rows, columns, row_stride, column_stride;

  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  Matrix block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {data + i * row_stride + j * column_stride, height, width, row_stride, column_stride};
  }
};

// Routines write only to their outputs, which come first, so inputs use the same view.
template <class T>
Matrix<T> matrix(const T* data, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  return {const_cast<T*>(data), max(rows, 0), max(columns, 0), row_stride, column_stride};
}

// ---- copy.hpp ----

template <class T> void copy_axes(T* target, const T* source, const Axis<2>* axes, int rank);

// Copies along axes of {size, stride in the target, stride in the source}. The two may overlap.
// Transposing copies are tiled, and large ones use threads.
template <class T, int Rank> void copy_strided(T* target, const T* source, const Axis<2> (&axes)[Rank]) {
  copy_axes<T>(target, source, axes, Rank);
}

// ---- reduce.hpp ----

enum class Reduction { Sum, Product, Min, Max, BitAnd, BitOr, BitXor, And, Or };

// Combines `count` elements into `total`, in no fixed order.
template <Reduction Op, class T, class S> T reduce_line(T total, const S* source, int64_t count, int64_t stride);

template <Reduction Op, class T, class S>
void reduce_axes(T* target, const S* source, const T* start, const Axis<2>* axes, int rank);

// Combines `source` into `target` over the axes that `target` lacks, from `start` or from what is there.
template <Reduction Op, class T, class S, int Rank>
void reduce(T* target, const S* source, const Axis<2> (&axes)[Rank], T start) {
  reduce_axes<Op, T, S>(target, source, &start, axes, Rank);
}
template <Reduction Op, class T, class S, int Rank>
void reduce(T* target, const S* source, const Axis<2> (&axes)[Rank]) {
  reduce_axes<Op, T, S>(target, source, nullptr, axes, Rank);
}

template <class T> T dot(int64_t count, const T* x, int64_t x_stride, const T* y, int64_t y_stride);

// ---- blas.hpp ----

template <class T> void contract_axes(T alpha, const T* a, const T* b, T beta, T* c, const Axis<3>* axes, int rank);

// `c = alpha * (a times b) + beta * c` over axes of {size, stride in a, stride in b, stride in c}.
// The axes that `c` lacks are summed over. `c` may overlap the others.
template <class T, int Rank>
void contract(T alpha, const T* a, const T* b, T beta, T* c, const Axis<3> (&axes)[Rank]) {
  contract_axes<T>(alpha, a, b, beta, c, axes, Rank);
}

// ---- linalg.hpp ----

// LAPACK's routines. Each returns its `info`. Pivots are a column, and count from 1.
template <class T> int getrf(Matrix<T> lu, Matrix<int> pivots, Matrix<T> a);
template <class T> int getrs(Matrix<T> x, Matrix<T> lu, Matrix<int> pivots, Matrix<T> b);
template <class T> int getri(Matrix<T> inverse, Matrix<T> lu, Matrix<int> pivots);
template <class T> int potrf(Matrix<T> factor, Matrix<T> a, bool lower);

// NumPy's functions. Where there is no answer, the result is all not-a-number.
template <class T> void cholesky(Matrix<T> factor, Matrix<T> a, bool lower);
template <class T> void solve(Matrix<T> x, Matrix<T> a, Matrix<T> b);
template <class T> void invert(Matrix<T> inverse, Matrix<T> a);

template <class T> struct complex;

}  // namespace fp
