// LU and Cholesky factors, solves and inverses for any strides, with or without the system's LAPACK.
//
// Our own forms halve the matrix again and again, so that nearly all work is in matrix products.
#pragma once

#include "blas.hpp"
#include "complex.hpp"

namespace fp {
namespace detail {

// The order at which halving stops.
constexpr int64_t leaf_order = 8;

// A dense matrix on the heap.
template <class T> class OwnedMatrix {
  HostBuffer memory_;

 public:
  const Matrix<T> view;

  OwnedMatrix(int64_t rows, int64_t columns, bool by_columns = false)
      : view{memory_.allocate<T>(rows * columns, "a factorisation's workspace"), rows, columns,
             by_columns ? 1 : columns, by_columns ? rows : 1} {}
  OwnedMatrix(Matrix<T> source, bool by_columns) : OwnedMatrix(source.rows, source.columns, by_columns) {
    copy_matrix(view, source);
  }
};

template <class T, class Value> void set_each(Matrix<T> a, Value value) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a(i, j) = value(i, j);
  }
}

template <class T> void poison(Matrix<T> a) {
  set_each(a, [](int64_t, int64_t) { return T(__builtin_nanf("")); });
}

template <class T> void subtract_row(Matrix<T> a, int64_t target, T factor, int64_t source) {
  T* __restrict const to = &a(target, 0);
  const T* __restrict const from = &a(source, 0);
  for (int64_t j = 0; j < a.columns; ++j) to[j * a.column_stride] -= factor * from[j * a.column_stride];
}

enum class Triangle { unit_lower, lower, upper };

template <class T> void substitute_serial(Triangle kind, Matrix<T> t, Matrix<T> b) {
  const int64_t n = t.rows, half = ceil_div(n / 2, leaf_order) * leaf_order;
  const bool upper = kind == Triangle::upper;
  if (n > leaf_order) {
    const int64_t first = upper ? half : 0, second = upper ? 0 : half;
    const int64_t done = upper ? n - half : half, rest = n - done;
    const Matrix<T> solved = b.block(first, 0, done, b.columns), others = b.block(second, 0, rest, b.columns);
    substitute_serial(kind, t.block(first, first, done, done), solved);
    multiply(T(-1), t.block(second, first, rest, done), solved, T(1), others);
    return substitute_serial(kind, t.block(second, second, rest, rest), others);
  }
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = upper ? n - 1 - step : step;
    for (int64_t p = upper ? i + 1 : 0; p < (upper ? n : i); ++p) subtract_row(b, i, t(i, p), p);
    if (kind == Triangle::unit_lower) continue;
    const T scale = T(1) / t(i, i);
    for (int64_t j = 0; j < b.columns; ++j) b(i, j) *= scale;
  }
}

// Overwrites `b` with the solution of `t @ x = b`, reading only one triangle of `t`.
template <class T> void substitute(Triangle kind, Matrix<T> t, Matrix<T> b) {
  const int64_t groups = ceil_div(b.columns, 16);
  const int threads = threads_for(t.rows * t.rows * b.columns / 2, products_per_thread);
  split(!is_strict && threads <= groups ? threads : 1, groups, [&](int, int64_t begin, int64_t end) {
    substitute_serial(kind, t, b.block(0, 16 * begin, b.rows, min(16 * end, b.columns) - 16 * begin));
  });
}

template <class T> void swap_rows(Matrix<T> a, int64_t i, int64_t other) {
  for (int64_t j = 0; i != other && j < a.columns; ++j) {
    const T held = a(i, j);
    a(i, j) = a(other, j);
    a(other, j) = held;
  }
}

// LU of a few columns. Pivots count from 1, as LAPACK's do.
template <class T> int factor_panel(Matrix<T> a, int* pivots) {
  int singular = 0;
  for (int64_t k = 0; k < min(a.rows, a.columns); ++k) {
    int64_t best = k;
    auto largest = abs(real(a(k, k))) + abs(imag(a(k, k)));
    for (int64_t i = k + 1; i < a.rows; ++i) {
      const auto size = abs(real(a(i, k))) + abs(imag(a(i, k)));
      if (size > largest) largest = size, best = i;
    }
    pivots[k] = int(best + 1);
    if (largest == 0) {
      if (!singular) singular = int(k + 1);
      continue;
    }
    swap_rows(a, k, best);
    const Matrix<T> below = a.block(k + 1, 0, a.rows - k - 1, a.columns).transposed();
    const T pivot = a(k, k);
    for (int64_t i = 0; i < below.columns; ++i) below(k, i) /= pivot;
    for (int64_t j = k + 1; j < a.columns; ++j) subtract_row(below, j, a(k, j), k);
  }
  return singular;
}

template <class T> int factor_lu(Matrix<T> a, int* pivots) {
  const int64_t m = a.rows, n = a.columns, order = min(m, n);
  if (order <= leaf_order) {
    const OwnedMatrix<T> panel(a, true);
    const int singular = factor_panel(panel.view, pivots);
    copy_matrix(a, panel.view);
    return singular;
  }
  const int64_t half = ceil_div(order / 2, leaf_order) * leaf_order;
  const int early = factor_lu(a.block(0, 0, m, half), pivots);
  for (int64_t k = 0; k < half; ++k) swap_rows(a.block(0, half, m, n - half), k, pivots[k] - 1);
  const Matrix<T> top = a.block(0, half, half, n - half), rest = a.block(half, half, m - half, n - half);
  substitute(Triangle::unit_lower, a.block(0, 0, half, half), top);
  multiply(T(-1), a.block(half, 0, m - half, half), top, T(1), rest);
  const int late = factor_lu(rest, pivots + half);
  for (int64_t k = half; k < order; ++k) swap_rows(a.block(0, 0, m, half), k, (pivots[k] += int(half)) - 1);
  return early ? early : late ? late + int(half) : 0;
}

// Finds the upper `u` with `a = conj(u).T @ u`. The lower triangle is used as workspace.
template <class T> int factor_upper(Matrix<T> a) {
  const int64_t n = a.rows, half = ceil_div(n / 2, leaf_order) * leaf_order;
  const auto mirror = [&](int64_t i, int64_t j, int64_t rows, int64_t columns) {
    const Matrix<T> image = a.block(j, i, columns, rows);
    copy_matrix(image, a.block(i, j, rows, columns).transposed());
    if constexpr (is_complex<T>) set_each(image, [&](int64_t r, int64_t c) { return conj(image(r, c)); });
    return image;
  };
  if (n > leaf_order) {
    if (const int failed = factor_upper(a.block(0, 0, half, half))) return failed;
    const Matrix<T> top = a.block(0, half, half, n - half), rest = a.block(half, half, n - half, n - half);
    substitute(Triangle::lower, a.block(0, 0, half, half), top);
    multiply(T(-1), mirror(0, half, half, n - half), top, T(1), rest);
    const int failed = factor_upper(rest);
    return failed ? failed + int(half) : 0;
  }
  for (int64_t k = 0; k < n; ++k) {
    if (!(real(a(k, k)) > 0)) return int(k + 1);
    const auto root = sqrt(real(a(k, k)));
    a(k, k) = root;
    for (int64_t j = k + 1; j < n; ++j) a(j, k) = conj(a(k, j) /= root);
    for (int64_t i = k + 1; i < n; ++i) subtract_row(a.block(0, i, n, n - i), i, a(i, k), k);
  }
  return 0;
}

#ifdef FP_HAVE_LAPACK
FP_FORTRAN_ROUTINE(getrf, const int*, const int*, void*, const int*, int*, int*)
FP_FORTRAN_ROUTINE(getrs, const char*, const int*, const int*, const void*, const int*, const int*, void*, const int*,
                   int*, size_t)
FP_FORTRAN_ROUTINE(potrf, const char*, const int*, void*, const int*, int*, size_t)
#endif

// Whether LAPACK gets a job on `a` that takes `share` multiplications for each element.
template <class T> bool for_lapack([[maybe_unused]] Matrix<T> a, [[maybe_unused]] double share) {
#ifdef FP_HAVE_LAPACK
  return a.rows > 0 && a.columns > 0 && max(a.rows, a.columns) <= INT32_MAX &&
         worth_system_call<T>(double(a.rows) * double(a.columns) * share);
#else
  return false;
#endif
}

template <class T> int lu_in_place(Matrix<T> a, int* pivots) {
  if (!for_lapack(a, double(min(a.rows, a.columns)) / 3)) return factor_lu(a, pivots);
  int info = 0;
#ifdef FP_HAVE_LAPACK
  const OwnedMatrix<T> columns(a, true);
  const int m = int(a.rows), n = int(a.columns);
  system_getrf<T>(&m, &n, columns.view.data, &m, pivots, &info);
  copy_matrix(a, columns.view);
#endif
  return info;
}

template <class T> void lu_solve_in_place(Matrix<T> lu, const int* pivots, Matrix<T> b) {
#ifdef FP_HAVE_LAPACK
  if (for_lapack(b, double(lu.rows))) {
    const OwnedMatrix<T> factors(lu, true), sides(b, true);
    const int n = int(b.rows), count = int(b.columns);
    int info = 0;
    system_getrs<T>("N", &n, &count, factors.view.data, &n, pivots, sides.view.data, &n, &info, size_t(1));
    return copy_matrix(b, sides.view);
  }
#endif
  for (int64_t k = 0; k < b.rows; ++k) swap_rows(b, k, pivots[k] - 1);
  substitute(Triangle::unit_lower, lu, b);
  substitute(Triangle::upper, lu, b);
}

// Factors a dense row-major matrix from its upper triangle.
template <class T> int cholesky_in_place(Matrix<T> a) {
  if (!for_lapack(a, double(a.rows) / 6)) return factor_upper(a);
  int info = 0;
#ifdef FP_HAVE_LAPACK
  const int n = int(a.rows);
  system_potrf<T>("L", &n, a.data, &n, &info, size_t(1));
#endif
  return info;
}

template <class T> void require_square(Matrix<T> a, int64_t order) {
  if (a.rows == order && a.columns == order) return;
  fail("a %lld by %lld matrix was given where one of order %lld is needed", (long long)a.rows, (long long)a.columns,
       (long long)order);
}

inline bool are_pivots(Matrix<int> pivots) {
  for (int64_t k = 0; k < pivots.rows; ++k) {
    if (pivots(k, 0) < 1 || pivots(k, 0) > pivots.rows) return false;
  }
  return true;
}

template <class T> void set_identity(Matrix<T> a) {
  set_each(a, [](int64_t i, int64_t j) { return T(i == j); });
}

}  // namespace detail

template <class T> int getrf(Matrix<T> lu, Matrix<int> pivots, Matrix<T> a) {
  const detail::OwnedMatrix<int> order(min(a.rows, a.columns), 1);
  copy_matrix(lu, a);
  const int info = detail::lu_in_place(lu, order.view.data);
  copy_matrix(pivots.block(0, 0, min(pivots.rows, order.view.rows), 1), order.view);
  return info;
}

template <class T> int getrs(Matrix<T> x, Matrix<T> lu, Matrix<int> pivots, Matrix<T> b) {
  detail::require_square(lu, x.rows);
  if (pivots.rows < lu.rows) return -7;
  const detail::OwnedMatrix<int> order(pivots.block(0, 0, lu.rows, 1), false);
  if (!detail::are_pivots(order.view)) return -7;
  copy_matrix(x, b);
  detail::lu_solve_in_place(lu, order.view.data, x);
  return 0;
}

template <class T> int getri(Matrix<T> inverse, Matrix<T> lu, Matrix<int> pivots) {
  detail::require_square(lu, inverse.rows);
  for (int64_t k = 0; k < lu.rows; ++k) {
    if (lu(k, k) == T(0)) return int(k + 1);
  }
  const detail::OwnedMatrix<T> factors(lu, false);
  detail::set_identity(inverse);
  return getrs(inverse, factors.view, pivots, inverse);
}

// Factors one triangle of `a`. The other one is copied as it is.
template <class T> int potrf(Matrix<T> factor, Matrix<T> a, bool lower) {
  detail::require_square(a, factor.rows);
  copy_matrix(factor, a);
  const Matrix<T> upper = lower ? factor.transposed() : factor;
  const detail::OwnedMatrix<T> work(upper, false);
  const int info = detail::cholesky_in_place(work.view);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = i; j < a.rows; ++j) upper(i, j) = work.view(i, j);
  }
  return info;
}

template <class T> void cholesky(Matrix<T> factor, Matrix<T> a, bool lower) {
  if (potrf(factor, a, lower) != 0) return detail::poison(factor);
  detail::set_each(factor, [&](int64_t i, int64_t j) { return i == j || (j < i) == lower ? factor(i, j) : T(0); });
}

template <class T> void solve(Matrix<T> x, Matrix<T> a, Matrix<T> b) {
  detail::require_square(a, x.rows);
  const detail::OwnedMatrix<T> lu(a, false);
  const detail::OwnedMatrix<int> pivots(a.rows, 1);
  if (detail::lu_in_place(lu.view, pivots.view.data) != 0) return detail::poison(x);
  copy_matrix(x, b);
  detail::lu_solve_in_place(lu.view, pivots.view.data, x);
}

template <class T> void invert(Matrix<T> inverse, Matrix<T> a) {
  const detail::OwnedMatrix<T> identity(a.rows, a.rows);
  detail::set_identity(identity.view);
  solve(inverse, a, identity.view);
}

}  // namespace fp
