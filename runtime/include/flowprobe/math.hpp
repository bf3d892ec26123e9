// Mathematical functions of real numbers. Integers are computed as doubles, and halves as floats.
#pragma once

#include "core.hpp"

// Lets g++ call glibc's vector forms (within 4 units in the last place) from vectorised loops.
#if defined(__GLIBC__) && defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__) && \
    !defined(__CUDACC__) && !defined(__NVCOMPILER) && !defined(FP_SCALAR_MATH) && !defined(FP_STRICT)
#define FP_VECTOR_FORM(name)                                                 \
  extern "C" __attribute__((simd("notinbranch"))) double name(double) noexcept; \
  extern "C" __attribute__((simd("notinbranch"))) float name##f(float) noexcept;
#define FP_VECTOR_FORM_OF_TWO(name)                                                     \
  extern "C" __attribute__((simd("notinbranch"))) double name(double, double) noexcept; \
  extern "C" __attribute__((simd("notinbranch"))) float name##f(float, float) noexcept;
#if __GLIBC_PREREQ(2, 23)
FP_VECTOR_FORM(exp)
FP_VECTOR_FORM(log)
FP_VECTOR_FORM(sin)
FP_VECTOR_FORM(cos)
FP_VECTOR_FORM_OF_TWO(pow)
#endif
#if __GLIBC_PREREQ(2, 35)
FP_VECTOR_FORM(tan) FP_VECTOR_FORM(asin) FP_VECTOR_FORM(acos) FP_VECTOR_FORM(atan)
FP_VECTOR_FORM(sinh) FP_VECTOR_FORM(cosh) FP_VECTOR_FORM(tanh) FP_VECTOR_FORM(asinh)
FP_VECTOR_FORM(acosh) FP_VECTOR_FORM(atanh) FP_VECTOR_FORM(exp2) FP_VECTOR_FORM(expm1)
FP_VECTOR_FORM(log2) FP_VECTOR_FORM(log10) FP_VECTOR_FORM(log1p) FP_VECTOR_FORM(cbrt)
FP_VECTOR_FORM(erf) FP_VECTOR_FORM(erfc)
FP_VECTOR_FORM_OF_TWO(atan2) FP_VECTOR_FORM_OF_TWO(hypot)
#endif
#undef FP_VECTOR_FORM
#undef FP_VECTOR_FORM_OF_TWO
#endif

// The functions that the C library has under the same name, as lists for X macros.
#define FP_UNARY_FUNCTIONS(X)                                                                   \
  X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh)        \
  X(atanh) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(logb) X(cbrt) X(erf)      \
  X(erfc) X(tgamma) X(lgamma) X(ceil) X(trunc) X(round) X(rint) X(nearbyint)
#define FP_BINARY_FUNCTIONS(X) \
  X(atan2) X(hypot) X(copysign) X(nextafter) X(remainder) X(fdim) X(fmin) X(fmax)

namespace fp {

constexpr double pi = 3.141592653589793238462643383279502884;
constexpr double ln2 = 0.693147180559945309417232121458176568;
constexpr double ln10 = 2.302585092994045684017991454684364208;

FP_UNARY_FUNCTIONS(FP_LIBM_UNARY)
FP_BINARY_FUNCTIONS(FP_LIBM_BINARY)

#define FP_UNARY(name)                                                             \
  template <class T, detail::when_real<T> = 0> FP_HD detail::fractional<T> name(T x) { \
    return detail::fractional<T>(detail::libm_##name(detail::working<T>(x)));      \
  }
#define FP_BINARY(name)                                                     \
  template <class A, class B, detail::when_real<A, B> = 0>                  \
  FP_HD detail::fractional<detail::common<A, B>> name(A a, B b) {           \
    using T = detail::fractional<detail::common<A, B>>;                     \
    return T(detail::libm_##name(detail::working<T>(a), detail::working<T>(b))); \
  }
FP_UNARY_FUNCTIONS(FP_UNARY)
FP_UNARY(sqrt)
FP_UNARY(fabs)
FP_UNARY(floor)
FP_BINARY_FUNCTIONS(FP_BINARY)
FP_BINARY(fmod)
#undef FP_UNARY
#undef FP_BINARY

// ---- Classification ----

template <class T, detail::when_real<T> = 0> FP_HD bool isnan(T x) { return x != x; }
template <class T, detail::when_real<T> = 0> FP_HD bool isinf(T x) { return fabs(x) == highest<float>(); }
template <class T, detail::when_real<T> = 0> FP_HD bool isfinite(T x) { return fabs(x) < highest<float>(); }
template <class T, detail::when_real<T> = 0> FP_HD bool signbit(T x) { return copysign(1.0, x) < 0; }

// ---- Real numbers seen as complex ones ----

template <class T, detail::when_real<T> = 0> FP_HD constexpr T real(T x) { return x; }
template <class T, detail::when_real<T> = 0> FP_HD constexpr T imag(T) { return T(0); }
template <class T, detail::when_real<T> = 0> FP_HD constexpr T conj(T x) { return x; }
template <class T, detail::when_real<T> = 0> FP_HD constexpr T norm(T x) { return T(x * x); }
template <class T, detail::when_real<T> = 0> FP_HD detail::fractional<T> arg(T x) {
  return detail::fractional<T>(x < 0 ? pi : 0);
}

// ---- Powers and logarithms ----

// A power that is never an integer, as C's `pow` and Python's `math.pow` are.
template <class A, class B> FP_HD auto fractional_pow(A base, B exponent) {
  if constexpr (detail::is_integer<A> && detail::is_integer<B>) return pow(double(base), exponent);
  else return pow(base, exponent);
}

// NumPy's `float_power`: in double precision, whatever the operands are.
template <class A, class B> FP_HD auto np_float_pow(A base, B exponent) {
  return pow(base * 1.0, exponent * 1.0);
}

template <class T> FP_HD constexpr T square(T x) { return T(x * x); }
template <class T> FP_HD constexpr T reciprocal(T x) { return T(T(1) / x); }
template <class T> FP_HD auto rsqrt(T x) { return reciprocal(sqrt(x)); }

template <class A, class B> FP_HD auto log_base(A x, B base) {
  using T = decltype(log(detail::common<A, B>(x)));
  return T(log(T(x)) / log(T(base)));
}

template <class A, class B> FP_HD auto logaddexp(A a, B b) {
  using T = detail::fractional<detail::common<A, B>>;
  return a == b ? T(a + ln2) : T(max(T(a), T(b)) + log1p(exp(-fabs(T(a) - T(b)))));
}

template <class A, class B> FP_HD auto logaddexp2(A a, B b) {
  using T = detail::fractional<detail::common<A, B>>;
  return a == b ? T(a + 1.0) : T(max(T(a), T(b)) + log1p(exp2(-fabs(T(a) - T(b)))) / ln2);
}

template <class T, class E, detail::when_real<T, E> = 0> FP_HD detail::fractional<T> ldexp(T x, E exponent) {
  return detail::fractional<T>(FP_LIBM(ldexp)(double(x), int(max(min(double(exponent), 1e4), -1e4))));
}

template <class A, class B, class C, detail::when_real<A, B, C> = 0> FP_HD auto fma(A a, B b, C c) {
  using T = detail::fractional<detail::common<detail::common<A, B>, C>>;
  if constexpr (sizeof(T) <= 4) return T(FP_LIBM(fmaf)(float(a), float(b), float(c)));
  else return T(FP_LIBM(fma)(double(a), double(b), double(c)));
}

// ---- Signs, steps and angles ----

// -1, 0 or 1. Not-a-number stays itself.
template <class T, detail::when_real<T> = 0> FP_HD constexpr T sign(T x) {
  return x != x ? x : T((T(0) < x) - (x < T(0)));
}
template <class T, detail::when_real<T> = 0> FP_HD constexpr T sign_numpy_2(T x) { return sign(x); }
template <class T> FP_HD constexpr int sgn(T x) { return (T(0) < x) - (x < T(0)); }

template <class T> FP_HD constexpr T heaviside(T x) { return T(x > 0); }
template <class A, class B> FP_HD constexpr detail::common<A, B> heaviside(A x, B at_zero) {
  using T = detail::common<A, B>;
  return x != x ? T(x) : x == 0 ? T(at_zero) : T(x > 0);
}

// NumPy's `minimum` and `maximum`, which pass on a not-a-number from either side.
template <class A, class B> FP_HD constexpr auto minimum(A a, B b) {
  return a != a ? detail::common<A, B>(a) : min(a, b);
}
template <class A, class B> FP_HD constexpr auto maximum(A a, B b) {
  return a != a ? detail::common<A, B>(a) : max(a, b);
}
template <class T, class L, class H> FP_HD constexpr auto clip(T x, L low, H high) {
  return minimum(maximum(x, low), high);
}

template <class T> FP_HD constexpr auto deg2rad(T x) { return detail::fractional<T>(x * (pi / 180)); }
template <class T> FP_HD constexpr auto rad2deg(T x) { return detail::fractional<T>(x * (180 / pi)); }

// ---- Rounding to integers ----

template <class T> FP_HD int iround(T x) { return int(round(x)); }
template <class T> FP_HD int64_t llround(T x) { return int64_t(round(x)); }

// Rounds, keeping the type of the operand.
template <class T> FP_HD T round_same(T x) {
  if constexpr (detail::is_integer<T>) return x;
  else return round(x);
}
template <class T> FP_HD auto ifloor(T x) {
  if constexpr (detail::is_integer<T>) return x;
  else return int64_t(floor(x));
}
template <class T> FP_HD auto iceil(T x) {
  if constexpr (detail::is_integer<T>) return x;
  else return int64_t(ceil(x));
}

// C's quotient, which DaCe calls `int_floor` in code.
template <class A, class B> FP_HD constexpr auto c_div(A a, B b) { return detail::common<A, B>(a / b); }

// ---- Integers ----

template <class A, class B> FP_HD constexpr detail::common<A, B> gcd(A a, B b) {
  using T = detail::common<A, B>;
  T x = T(abs(a)), y = T(abs(b));
  while (y != 0) {
    const T rest = c_mod(x, y);
    x = y;
    y = rest;
  }
  return x;
}

template <class A, class B> FP_HD constexpr detail::common<A, B> lcm(A a, B b) {
  using T = detail::common<A, B>;
  return a == 0 || b == 0 ? T(0) : T(T(abs(a)) / gcd(a, b) * T(abs(b)));
}

template <class T> FP_HD constexpr int64_t factorial(T n) {
  uint64_t product = 1;
  for (int64_t factor = 2; factor <= int64_t(n); ++factor) product *= uint64_t(factor);
  return int64_t(product);
}

// ---- Operators that symbolic expressions spell as calls ----

#define FP_OPERATOR(name, op)                                                       \
  template <class A, class B> FP_HD constexpr detail::common<A, B> name(A a, B b) { \
    return detail::common<A, B>(a op b);                                            \
  }
FP_OPERATOR(add, +)
FP_OPERATOR(subtract, -)
FP_OPERATOR(multiply, *)
FP_OPERATOR(bitwise_and, &)
FP_OPERATOR(bitwise_or, |)
FP_OPERATOR(bitwise_xor, ^)
#undef FP_OPERATOR

#define FP_COMPARISON(name, op) \
  template <class A, class B> FP_HD constexpr bool name(A a, B b) { return a op b; }
FP_COMPARISON(equal, ==)
FP_COMPARISON(not_equal, !=)
FP_COMPARISON(less, <)
FP_COMPARISON(less_equal, <=)
FP_COMPARISON(greater, >)
FP_COMPARISON(greater_equal, >=)
#undef FP_COMPARISON

template <class T> FP_HD constexpr T negative(T x) { return T(-x); }
template <class T> FP_HD constexpr T bitwise_invert(T x) {
  if constexpr (detail::same<T, bool>) return !x;
  else return T(~x);
}
template <class T, class N> FP_HD constexpr T left_shift(T x, N bits) { return T(uint64_t(x) << bits); }
template <class T, class N> FP_HD constexpr T right_shift(T x, N bits) { return T(x >> bits); }

template <class T> FP_HD constexpr bool logical_not(T x) { return !bool(x); }
template <class... T> FP_HD constexpr bool logical_and(T... x) { return (bool(x) && ...); }
template <class... T> FP_HD constexpr bool logical_or(T... x) { return (bool(x) || ...); }
template <class... T> FP_HD constexpr bool logical_xor(T... x) { return (bool(x) ^ ...); }

template <class C, class A, class B> FP_HD constexpr detail::common<A, B> select(C condition, A yes, B no) {
  return bool(condition) ? detail::common<A, B>(yes) : detail::common<A, B>(no);
}

// ---- Fortran's bit intrinsics, on the unsigned bits of their first operand ----

namespace detail {
template <class T> FP_HD constexpr uint64_t bits_of(T x) {
  return uint64_t(x) & (~uint64_t(0) >> (64 - 8 * sizeof(T)));
}
}  // namespace detail

template <class T, class N> FP_HD constexpr bool bitwise_test(T x, N bit) { return detail::bits_of(x) >> bit & 1; }
template <class T, class N> FP_HD constexpr T bitwise_set(T x, N bit) { return T(x | uint64_t(1) << bit); }
template <class T, class N> FP_HD constexpr T bitwise_clear(T x, N bit) { return T(x & ~(uint64_t(1) << bit)); }

// ISHFT: left for a positive count, right for a negative one, filling with zeros.
template <class T, class N> FP_HD constexpr T bitwise_shift(T x, N bits) {
  if (abs(bits) >= 64) return T(0);
  return T(bits > 0 ? detail::bits_of(x) << bits : detail::bits_of(x) >> abs(bits));
}

// IBITS: `length` bits from `position` up.
template <class T, class P, class N> FP_HD constexpr T bitwise_extract(T x, P position, N length) {
  return length <= 0 ? T(0) : T(detail::bits_of(x) >> position & ~uint64_t(0) >> (64 - length));
}

// ---- Functions with two results ----

template <class A, class B, class Q, class R> FP_HD void py_divmod(A a, B b, Q& quotient, R& remainder) {
  quotient = Q(floor_div(a, b));
  remainder = R(py_mod(a, b));
}

template <class A, class B, class Q, class R> FP_HD void cpp_divmod(A a, B b, Q& quotient, R& remainder) {
  quotient = Q(floor_div(a - c_mod(a, b), b));
  remainder = R(c_mod(a, b));
}

// NumPy's `modf`, in NumPy's order.
template <class T, class F, class W> FP_HD void np_modf(T x, F& fraction, W& whole) {
  fraction = isinf(x) ? F(0) : F(x - trunc(x));
  whole = W(trunc(x));
}

template <class T, class M, class E> FP_HD void np_frexp(T x, M& mantissa, E& exponent) {
  int power = 0;
  mantissa = M(FP_LIBM(frexp)(double(x), &power));
  exponent = E(power);
}

// Fortran's EXPONENT.
template <class T> FP_HD int exponent_of(T x) {
  int power = 0;
  FP_LIBM(frexp)(double(x), &power);
  return power;
}

}  // namespace fp
