// Strided copies, reductions, contractions and factorisations, against plain loops.
#include <flowprobe/linalg.hpp>
#include <flowprobe/reduce.hpp>

#include <initializer_list>

#include "check.hpp"

using fp::Matrix;

static int64_t draw(int64_t bound) {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return int64_t(state >> 33) % bound;
}

// A matrix of small whole numbers, stored by rows, by columns, with gaps or backwards.
template <class T> struct Sample {
  fp::HostBuffer memory;
  Matrix<T> m;

  Sample(int64_t rows, int64_t columns, int64_t layout = draw(4)) {
    T* const data = memory.allocate<T>(layout == 2 ? 2 * rows * (columns + 1) : rows * columns, "sample");
    m = {data, rows, columns, columns, 1};
    if (layout == 1) m = {data, rows, columns, 1, rows};
    if (layout == 2) m = {data, rows, columns, 2 * columns + 2, 2};
    if (layout == 3 && rows > 0) m = {data + (rows - 1) * columns, rows, columns, -columns, 1};
    fp::detail::set_each(m, [](int64_t, int64_t) {
      if constexpr (fp::detail::is_complex<T>) return T(draw(9) - 4, draw(9) - 4);
      else return T(draw(9) - 4);
    });
  }
};

template <class T> static void plain_product(T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
  fp::detail::set_each(c, [&](int64_t i, int64_t j) {
    T sum = 0;
    for (int64_t p = 0; p < a.columns; ++p) sum += a(i, p) * b(p, j);
    return alpha * sum + beta * c(i, j);
  });
}

template <class T> static bool close(Matrix<T> a, Matrix<T> b, double tolerance = 0) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) {
      if (!(fp::abs(a(i, j) - b(i, j)) <= tolerance)) return false;
    }
  }
  return true;
}

template <class T> static void product(T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
  fp::contract<T>(alpha, a.data, b.data, beta, c.data,
                  {{c.rows, a.row_stride, 0, c.row_stride}, {c.columns, 0, b.column_stride, c.column_stride},
                   {a.columns, a.column_stride, b.row_stride, 0}});
}

template <class T> static void products() {
  const int64_t sizes[] = {0, 1, 1, 2, 7, 16, 33, 70, 290};
  for (int round = 0; round < 150; ++round) {
    const int64_t m = sizes[draw(9)], n = sizes[draw(9)], k = sizes[draw(m * n > 9000 ? 7 : 9)];
    const Sample<T> a(m, k), b(k, n), c(m, n), expected(m, n);
    const T alpha = T(draw(3) + 1), beta = T(draw(3));
    fp::copy_matrix(expected.m, c.m);
    plain_product(alpha, a.m, b.m, beta, expected.m);
    if (beta == T(0) && !fp::detail::is_integer<T>) fp::detail::set_each(c.m, [](auto, auto) { return fp::highest<T>(); });
    product(alpha, a.m, b.m, beta, c.m);
    CHECK(close(c.m, expected.m));
  }
}

static void overlapping_operands() {
  const Sample<double> a(40, 40), b(40, 40), expected(40, 40);
  fp::copy_matrix(expected.m, a.m.transposed());
  fp::copy_matrix(a.m, a.m.transposed());
  CHECK(close(a.m, expected.m));
  plain_product(1.0, a.m, b.m, 2.0, expected.m);
  product(1.0, a.m, b.m, 2.0, a.m);
  CHECK(close(a.m, expected.m));
}

// c[b, i, j, n] = sum over p and q of x[b, i, p, j, q] * y[q, b, p, n], and a transposed copy of c.
static void tensors() {
  const Sample<double> x(1, 3 * 4 * 5 * 6 * 7, 0), y(1, 7 * 3 * 5 * 8, 0), c(1, 3 * 4 * 6 * 8, 0), t(1, 3 * 4 * 6 * 8, 0);
  fp::contract<double>(1, x.m.data, y.m.data, 0, c.m.data,
                       {{3, 840, 40, 192}, {4, 210, 0, 48}, {5, 42, 8, 0}, {6, 7, 0, 8}, {7, 1, 120, 0}, {8, 0, 1, 1}});
  fp::copy_strided(t.m.data, c.m.data, {{3, 1, 192}, {4, 18, 48}, {6, 3, 8}, {8, 72, 1}});
  for (int e = 0; e < 3 * 4 * 6 * 8; ++e) {
    const int b = e / 192, i = e / 48 % 4, j = e / 8 % 6, n = e % 8;
    double sum = 0;
    for (int p = 0; p < 5; ++p) {
      for (int q = 0; q < 7; ++q) sum += x.m.data[840 * b + 210 * i + 42 * p + 7 * j + q] * y.m.data[120 * q + 40 * b + 8 * p + n];
    }
    CHECK(c.m.data[e] == sum && t.m.data[b + 18 * i + 3 * j + 72 * n] == sum);
  }
}

template <class T> static void factorisations() {
  for (const int64_t n : {0, 1, 5, 9, 37, 100}) {
    const Sample<T> a(n, n), x(n, 35), b(n, 35), found(n, 35), inverse(n, n), result(n, n), unit(n, n);
    for (int64_t i = 0; i < n; ++i) a.m(i, (i + 3) % n) += 10 * n;
    plain_product(T(1), a.m, x.m, T(0), b.m);
    fp::solve(found.m, a.m, b.m);
    CHECK(close(found.m, x.m, 1e-10));
    fp::invert(inverse.m, a.m);
    plain_product(T(1), a.m, inverse.m, T(0), result.m);
    fp::detail::set_identity(unit.m);
    CHECK(close(result.m, unit.m, 1e-10));

    const Sample<int> pivots(n, 1);
    CHECK(fp::getrf(result.m, pivots.m, a.m) == 0 && fp::getri(result.m, result.m, pivots.m) == 0);
    CHECK(close(result.m, inverse.m, 1e-10));

    const Sample<T> lower(n, n), upper(n, n);
    fp::detail::set_each(lower.m, [&](auto i, auto j) { return i == j ? T(5 * n) : j < i ? lower.m(i, j) : T(0); });
    fp::detail::set_each(upper.m, [&](auto i, auto j) { return fp::conj(lower.m(j, i)); });
    plain_product(T(1), lower.m, upper.m, T(0), a.m);
    fp::cholesky(result.m, a.m, true);
    CHECK(close(result.m, lower.m, 1e-9));
    fp::cholesky(a.m, a.m, false);
    CHECK(close(a.m, upper.m, 1e-9));
  }
}

static void singular_and_oblong_matrices() {
  double flat[] = {1, 2, 2, 4}, out[4];
  int pivots[20];
  const Matrix<double> a = fp::matrix(flat, 2, 2, 2, 1), result = fp::matrix(out, 2, 2, 2, 1);
  CHECK(fp::getrf(result, fp::matrix(pivots, 2, 1, 1, 1), a) == 2 && pivots[0] == 2 && out[2] == 0.5);
  CHECK(fp::potrf(result, a, true) == 2);
  fp::invert(result, a);
  CHECK(fp::isnan(out[0]));

  for (const int64_t m : {20, 45}) {
    const int64_t n = 65 - m;
    const Sample<double> oblong(m, n), lu(m, n), l(m, 20), u(20, n);
    CHECK(fp::getrf(lu.m, fp::matrix(pivots, 20, 1, 1, 1), oblong.m) == 0);
    fp::detail::set_each(l.m, [&](auto i, auto j) { return j < i ? lu.m(i, j) : i == j; });
    fp::detail::set_each(u.m, [&](auto i, auto j) { return j < i ? 0 : lu.m(i, j); });
    for (int k = 0; k < 20; ++k) fp::detail::swap_rows(oblong.m, k, pivots[k] - 1);
    plain_product(1.0, l.m, u.m, 0.0, lu.m);
    CHECK(close(lu.m, oblong.m, 1e-10));
  }
}

static void reductions() {
  const int64_t sizes[] = {0, 1, 3, 16, 47, 2100};
  for (int round = 0; round < 80; ++round) {
    const int64_t m = sizes[draw(6)], n = sizes[draw(m > 100 ? 5 : 6)];
    const Sample<double> a(m, n), ones(n, 1), sums(m, 1), expected(m, 1);
    fp::detail::set_each(ones.m, [](auto, auto) { return 1; });
    fp::copy_matrix(expected.m, sums.m);
    plain_product(1.0, a.m, ones.m, 1.0, expected.m);
    fp::reduce<fp::Reduction::Sum>(sums.m.data, a.m.data, {{m, sums.m.row_stride, a.m.row_stride}, {n, 0, a.m.column_stride}});
    CHECK(close(sums.m, expected.m));

    double total = 0, plain_total = 5, squares = 0, plain_squares = 0;
    fp::reduce<fp::Reduction::Sum>(&total, a.m.data, {{m, 0, a.m.row_stride}, {n, 0, a.m.column_stride}}, 5.0);
    for (int64_t i = 0; i < m; ++i) {
      squares += fp::dot(n, &a.m(i, 0), a.m.column_stride, &a.m(i, 0), a.m.column_stride);
      for (int64_t j = 0; j < n; ++j) plain_total += a.m(i, j), plain_squares += a.m(i, j) * a.m(i, j);
    }
    CHECK(total == plain_total && squares == plain_squares);
  }
}

int main() {
  products<double>();
  products<fp::complex64>();
  products<int>();
  overlapping_operands();
  tensors();
  factorisations<double>();
  factorisations<fp::complex128>();
  singular_and_oblong_matrices();
  reductions();
  return finish();
}
