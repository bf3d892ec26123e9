// Complex numbers with the layout and calling convention of C's, for the host and for devices.
#pragma once

#include "math.hpp"

namespace fp {

template <class T> struct complex;

namespace detail {
template <class T> constexpr bool is_complex<complex<T>> = true;

// Two numbers, of which one or both are complex.
template <class A, class B>
using when_complex = when<(is_complex<A> || is_complex<B>) && !is_vector<A> && !is_vector<B>>;

// Another library's complex type, such as std::complex.
template <class Z>
using when_foreign = when<!is_complex<Z> && is_float<typename Z::value_type>, decltype(int(Z().imag()))>;
}  // namespace detail

template <class T> struct complex {
  using value_type = T;

#if defined(__CUDACC__) || defined(__HIPCC__)
  T re, im;  // Shared memory allows no initialiser.
#else
  T re = 0, im = 0;
#endif

  complex() = default;
  template <class A, detail::when_real<A> = 0> FP_HD constexpr complex(A x) : re(T(x)), im(0) {}
  template <class A, class B, detail::when_real<A, B> = 0>
  FP_HD constexpr complex(A x, B y) : re(T(x)), im(T(y)) {}
  template <class U> FP_HD constexpr complex(complex<U> z) : re(T(z.re)), im(T(z.im)) {}
  template <class Z, detail::when_foreign<Z> = 0>
  constexpr complex(const Z& z) : re(T(z.real())), im(T(z.imag())) {}

  template <class Z, detail::when_foreign<Z> = 0> constexpr operator Z() const { return Z(re, im); }
  FP_HD constexpr explicit operator bool() const { return re != 0 || im != 0; }
  // A cast to a real type drops the imaginary part, as NumPy's does.
  template <class R, detail::when<detail::is_integer<R> || detail::is_float<R> || detail::is_half<R>> = 0>
  FP_HD constexpr explicit operator R() const { return R(re); }

  FP_HD constexpr T real() const { return re; }
  FP_HD constexpr T imag() const { return im; }
  FP_HD constexpr void real(T x) { re = x; }
  FP_HD constexpr void imag(T y) { im = y; }

  template <class U> FP_HD constexpr complex& operator+=(U x) { return *this = *this + x; }
  template <class U> FP_HD constexpr complex& operator-=(U x) { return *this = *this - x; }
  template <class U> FP_HD constexpr complex& operator*=(U x) { return *this = *this * x; }
  template <class U> FP_HD constexpr complex& operator/=(U x) { return *this = *this / x; }
};

using complex64 = complex<float>;
using complex128 = complex<double>;

// ---- Arithmetic ----

namespace detail {
template <class A, class B> using complex_of = complex<decltype(A() + B())>;
}

template <class T> FP_HD constexpr complex<T> operator+(complex<T> z) { return z; }
template <class T> FP_HD constexpr complex<T> operator-(complex<T> z) { return {-z.re, -z.im}; }

// Defines an operator for `a` and `b` both complex, for a real `b` and for a real `a`.
#define FP_COMPLEX_OPERATOR(op, Result, both, real_b, real_a)                                     \
  template <class A, class B> FP_HD constexpr Result operator op(complex<A> a, complex<B> b) {    \
    return both;                                                                                  \
  }                                                                                               \
  template <class A, class B, detail::when_real<B> = 0>                                           \
  FP_HD constexpr Result operator op(complex<A> a, B b) { return real_b; }                        \
  template <class A, class B, detail::when_real<A> = 0>                                           \
  FP_HD constexpr Result operator op(A a, complex<B> b) { return real_a; }                        \
  template <class A, class Z, class B = typename Z::value_type, detail::when_foreign<Z> = 0>      \
  constexpr Result operator op(complex<A> a, const Z& b) { return a op complex<B>(b); }           \
  template <class Z, class B, class A = typename Z::value_type, detail::when_foreign<Z> = 0>      \
  constexpr Result operator op(const Z& a, complex<B> b) { return complex<A>(a) op b; }
#define FP_MIXED detail::complex_of<A, B>

namespace detail {
// Smith's division, which scales first so that no square overflows.
template <class T> FP_HD constexpr complex<T> divide(complex<T> a, complex<T> b) {
  if (b.im == 0) return {a.re / b.re, a.im / b.re};
  if (abs(b.re) >= abs(b.im)) {
    const T ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
  }
  const T ratio = b.re / b.im, scale = b.im + b.re * ratio;
  return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
}
}  // namespace detail

FP_COMPLEX_OPERATOR(+, FP_MIXED, (FP_MIXED(a.re + b.re, a.im + b.im)), (FP_MIXED(a.re + b, a.im)),
                    (FP_MIXED(a + b.re, b.im)))
FP_COMPLEX_OPERATOR(-, FP_MIXED, (FP_MIXED(a.re - b.re, a.im - b.im)), (FP_MIXED(a.re - b, a.im)),
                    (FP_MIXED(a - b.re, -b.im)))
FP_COMPLEX_OPERATOR(*, FP_MIXED, (FP_MIXED(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)),
                    (FP_MIXED(a.re * b, a.im * b)), (FP_MIXED(a * b.re, a * b.im)))
FP_COMPLEX_OPERATOR(/, FP_MIXED, detail::divide(FP_MIXED(a), FP_MIXED(b)), (FP_MIXED(a.re / b, a.im / b)),
                    detail::divide(FP_MIXED(a), FP_MIXED(b)))
FP_COMPLEX_OPERATOR(==, bool, a.re == b.re && a.im == b.im, a.re == b && a.im == 0, b == a)
FP_COMPLEX_OPERATOR(!=, bool, !(a == b), !(a == b), !(a == b))
// NumPy's order: by real part, then by imaginary part.
FP_COMPLEX_OPERATOR(<, bool, a.re < b.re || (a.re == b.re && a.im < b.im), a < FP_MIXED(b), FP_MIXED(a) < b)
FP_COMPLEX_OPERATOR(>, bool, b < a, b < a, b < a)
FP_COMPLEX_OPERATOR(<=, bool, a < b || a == b, a < b || a == b, a < b || a == b)
FP_COMPLEX_OPERATOR(>=, bool, b <= a, b <= a, b <= a)
#undef FP_COMPLEX_OPERATOR
#undef FP_MIXED

// ---- Parts ----

template <class T> FP_HD constexpr T real(complex<T> z) { return z.re; }
template <class T> FP_HD constexpr T imag(complex<T> z) { return z.im; }
template <class T> FP_HD constexpr T norm(complex<T> z) { return z.re * z.re + z.im * z.im; }
template <class T> FP_HD constexpr complex<T> conj(complex<T> z) { return {z.re, -z.im}; }
template <class T> FP_HD T abs(complex<T> z) { return hypot(z.re, z.im); }
template <class T> FP_HD T fabs(complex<T> z) { return abs(z); }
template <class T> FP_HD T arg(complex<T> z) { return atan2(z.im, z.re); }

template <class T> FP_HD bool isnan(complex<T> z) { return isnan(z.re) || isnan(z.im); }
template <class T> FP_HD bool isinf(complex<T> z) { return isinf(z.re) || isinf(z.im); }
template <class T> FP_HD bool isfinite(complex<T> z) { return isfinite(z.re) && isfinite(z.im); }

template <class T> FP_HD complex<T> round(complex<T> z) { return {round(z.re), round(z.im)}; }
template <class T> FP_HD complex<T> rint(complex<T> z) { return {rint(z.re), rint(z.im)}; }

// The sign as NumPy 1 and as NumPy 2 define it.
template <class T> FP_HD complex<T> sign(complex<T> z) { return sign(z.re != 0 ? z.re : z.im); }
template <class T> FP_HD complex<T> sign_numpy_2(complex<T> z) { return z == 0 ? z : z / abs(z); }

template <class A, class B, detail::when_complex<A, B> = 0> FP_HD auto floor_div(A a, B b) {
  return decltype(a / b)(floor((a / b).re));
}

// ---- Exponentials, logarithms and powers ----

template <class T> FP_HD complex<T> exp(complex<T> z) {
  const T size = exp(z.re);
  return z.im == 0 ? complex<T>(size) : complex<T>(size * cos(z.im), size * sin(z.im));
}

template <class T> FP_HD complex<T> expm1(complex<T> z) {
  return {expm1(z.re) * cos(z.im) - 2 * square(sin(z.im / 2)), exp(z.re) * sin(z.im)};
}

template <class T> FP_HD complex<T> log(complex<T> z) { return {log(abs(z)), arg(z)}; }

template <class T> FP_HD complex<T> log1p(complex<T> z) {
  if (!(norm(z) < T(0.25))) return log(z + 1);
  return {log1p(2 * z.re + norm(z)) / 2, arg(z + 1)};
}

template <class T> FP_HD complex<T> exp2(complex<T> z) { return exp(z * T(ln2)); }
template <class T> FP_HD complex<T> log2(complex<T> z) { return log(z) / T(ln2); }
template <class T> FP_HD complex<T> log10(complex<T> z) { return log(z) / T(ln10); }

template <class T> FP_HD complex<T> sqrt(complex<T> z) {
  if (z == 0) return z;
  const T larger = sqrt(abs(z.re) / 2 + abs(z) / 2), smaller = abs(z.im) / (2 * larger);
  return z.re >= 0 ? complex<T>(larger, copysign(smaller, z.im)) : complex<T>(smaller, copysign(larger, z.im));
}

template <class A, class B, detail::when_complex<A, B> = 0>
FP_HD detail::common<A, B> pow(A base, B exponent) {
  using Z = detail::common<A, B>;
  const Z power = exponent;
  if (power.im == 0 && abs(power.re) <= 100 && power.re == int(power.re)) {
    return detail::whole_power(Z(base), int(power.re));
  }
  return base == 0 && power.re > 0 ? Z(0) : exp(power * log(Z(base)));
}

// ---- Circular and hyperbolic functions ----

namespace detail {
// Turn a number by a right angle. `0 - x` would lose the sign of a zero, which picks the side of a cut.
template <class T> FP_HD constexpr complex<T> times_i(complex<T> z) { return {-z.im, z.re}; }
template <class T> FP_HD constexpr complex<T> over_i(complex<T> z) { return {z.im, -z.re}; }
}  // namespace detail

template <class T> FP_HD complex<T> sinh(complex<T> z) { return {sinh(z.re) * cos(z.im), cosh(z.re) * sin(z.im)}; }
template <class T> FP_HD complex<T> cosh(complex<T> z) { return {cosh(z.re) * cos(z.im), sinh(z.re) * sin(z.im)}; }

template <class T> FP_HD complex<T> tanh(complex<T> z) {
  if (abs(z.re) > 20) return {copysign(T(1), z.re), 2 * sin(2 * z.im) * exp(-2 * abs(z.re))};
  const T scale = square(sinh(z.re)) + square(cos(z.im));
  return {sinh(z.re) * cosh(z.re) / scale, sin(z.im) * cos(z.im) / scale};
}

template <class T> FP_HD complex<T> sin(complex<T> z) { return detail::over_i(sinh(detail::times_i(z))); }
template <class T> FP_HD complex<T> cos(complex<T> z) { return cosh(detail::times_i(z)); }
template <class T> FP_HD complex<T> tan(complex<T> z) { return detail::over_i(tanh(detail::times_i(z))); }

// The inverses take two square roots in place of one of `1 - z * z`, which would cancel.
template <class T> FP_HD complex<T> asin(complex<T> z) {
  const complex<T> below = sqrt(1 - z), above = sqrt(1 + z);
  return {atan2(z.re, (below * above).re), asinh((conj(below) * above).im)};
}

template <class T> FP_HD complex<T> acos(complex<T> z) {
  const complex<T> below = sqrt(1 - z), above = sqrt(1 + z);
  return {2 * atan2(below.re, above.re), asinh((conj(above) * below).im)};
}

template <class T> FP_HD complex<T> acosh(complex<T> z) {
  const complex<T> below = sqrt(z - 1), above = sqrt(z + 1);
  return {asinh((conj(below) * above).re), 2 * atan2(below.im, above.re)};
}

template <class T> FP_HD complex<T> atanh(complex<T> z) { return (log1p(z) - log1p(-z)) / 2; }
template <class T> FP_HD complex<T> asinh(complex<T> z) { return detail::over_i(asin(detail::times_i(z))); }
template <class T> FP_HD complex<T> atan(complex<T> z) { return detail::over_i(atanh(detail::times_i(z))); }

}  // namespace fp
