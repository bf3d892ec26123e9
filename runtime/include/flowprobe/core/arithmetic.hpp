// The arithmetic of indices and sizes, with Python's rounding.
#pragma once

#include "compiler.hpp"
#include "types.hpp"

namespace fp {

template <class A> FP_HD constexpr A min(A a) { return a; }
template <class A> FP_HD constexpr A max(A a) { return a; }

template <class A, class B, detail::when<!detail::is_vector<A> && !detail::is_vector<B>> = 0>
FP_HD constexpr detail::common<A, B> min(A a, B b) {
  using T = detail::common<A, B>;
  return T(a) < T(b) ? T(a) : T(b);
}

template <class A, class B, detail::when<!detail::is_vector<A> && !detail::is_vector<B>> = 0>
FP_HD constexpr detail::common<A, B> max(A a, B b) {
  using T = detail::common<A, B>;
  return T(a) > T(b) ? T(a) : T(b);
}

template <class A, class B, class C, class... Rest>
FP_HD constexpr auto min(A a, B b, C c, Rest... rest) {
  using T = decltype((min(min(a, b), c) + ... + rest));
  T result = min(T(a), min(T(b), T(c)));
  ((result = min(result, T(rest))), ...);
  return result;
}

template <class A, class B, class C, class... Rest>
FP_HD constexpr auto max(A a, B b, C c, Rest... rest) {
  using T = decltype((max(max(a, b), c) + ... + rest));
  T result = max(T(a), max(T(b), T(c)));
  ((result = max(result, T(rest))), ...);
  return result;
}

// Defines fp::detail::libm_NAME, the C library's function for float and for double.
#define FP_LIBM_UNARY(name)                                                   \
  namespace detail {                                                          \
  FP_HD inline float libm_##name(float x) { return FP_LIBM(name##f)(x); }     \
  FP_HD inline double libm_##name(double x) { return FP_LIBM(name)(x); }      \
  }
#define FP_LIBM_BINARY(name)                                                           \
  namespace detail {                                                                   \
  FP_HD inline float libm_##name(float x, float y) { return FP_LIBM(name##f)(x, y); }  \
  FP_HD inline double libm_##name(double x, double y) { return FP_LIBM(name)(x, y); }  \
  }

FP_LIBM_UNARY(fabs)
FP_LIBM_UNARY(floor)
FP_LIBM_UNARY(sqrt)
FP_LIBM_BINARY(fmod)
FP_LIBM_BINARY(pow)

template <class T, detail::when_real<T> = 0> FP_HD constexpr T abs(T x) {
  if constexpr (detail::is_signed<T>) return x < 0 ? T(-x) : x;
  else if constexpr (detail::is_integer<T>) return x;
  else return T(detail::libm_fabs(detail::working<T>(x)));
}

// C's remainder, with the sign of the dividend.
template <class A, class B, detail::when_real<A, B> = 0>
FP_HD constexpr detail::common<A, B> c_mod(A a, B b) {
  using T = detail::common<A, B>;
  if constexpr (detail::is_integer<T>) return T(T(a) % T(b));
  else return T(detail::libm_fmod(detail::working<T>(a), detail::working<T>(b)));
}

namespace detail {
// Whether a division that left this remainder was rounded up rather than down.
template <class T> FP_HD constexpr bool rounded_up(T remainder, T divisor) {
  if constexpr (is_integer<T> && !is_signed<T>) return false;
  else return remainder != 0 && (remainder < 0) != (divisor < 0);
}
}  // namespace detail

// Python's `%`, with the sign of the divisor.
template <class A, class B, detail::when_real<A, B> = 0>
FP_HD constexpr detail::common<A, B> py_mod(A a, B b) {
  using T = detail::common<A, B>;
#ifndef FP_DEVICE_PASS
  // A periodic index is nearly always in range already, and a division costs far more than this test.
  if constexpr (detail::is_integer<T>) {
    const bool in_range = uint64_t(T(a)) < uint64_t(max(T(b), T(0)));
    if (__builtin_expect(!__builtin_constant_p(b) && in_range, 1)) return T(a);
  }
#endif
  const T remainder = c_mod(a, b);
  return detail::rounded_up(remainder, T(b)) ? T(remainder + T(b)) : remainder;
}

// Python's `//`.
template <class A, class B, detail::when_real<A, B> = 0>
FP_HD constexpr detail::common<A, B> floor_div(A a, B b) {
  using T = detail::common<A, B>;
  if constexpr (detail::is_integer<T>) {
    return T(T(a) / T(b) - detail::rounded_up(c_mod(a, b), T(b)));
  } else {
    using W = detail::working<T>;
    if (b == 0) return T(W(a) / W(b));
    // The remainder is exact, so this quotient is within rounding of a whole number.
    const W remainder = c_mod(W(a), W(b));
    const W whole = detail::libm_floor((W(a) - remainder) / W(b) + W(0.5));
    return T(whole - W(detail::rounded_up(remainder, W(b))));
  }
}

// The quotient rounded towards positive infinity.
template <class A, class B, detail::when_real<A, B> = 0>
FP_HD constexpr detail::common<A, B> ceil_div(A a, B b) {
  using T = detail::common<A, B>;
  return T(floor_div(a, b) + (c_mod(a, b) != 0));
}

// How many values a range has whose stop lies `span` past its start. With a step of zero it has none.
FP_HD constexpr int64_t steps(int64_t span, int64_t step) { return step == 0 ? 0 : max(ceil_div(span, step), 0); }

FP_HD constexpr int64_t direction(int64_t value) { return value < 0 ? -1 : 1; }

// Negative, zero or positive as `a` is below, at or above `b`, whatever their signs and widths.
template <class A, class B> FP_HD constexpr int order(A a, B b) {
  const bool a_is_negative = detail::is_signed<A> && int64_t(a) < 0, b_is_negative = detail::is_signed<B> && int64_t(b) < 0;
  if (a_is_negative != b_is_negative) return a_is_negative ? -1 : 1;
  return (uint64_t(a) > uint64_t(b)) - (uint64_t(a) < uint64_t(b));
}

namespace detail {

template <class T> FP_HD constexpr T repeated_product(T base, uint64_t exponent) {
  // With a constant exponent these fold to bare multiplications, even before vectorisation.
  if (exponent == 0) return T(1);
  if (exponent == 1) return base;
  if (exponent == 2) return T(base * base);
  if (exponent == 3) return T(base * base * base);
  if (exponent == 4) return T(T(base * base) * T(base * base));
  T result = exponent & 1 ? base : T(1);
  while (exponent >>= 1) {
    base = T(base * base);
    if (exponent & 1) result = T(result * base);
  }
  return result;
}

template <class T, class E> FP_HD constexpr T whole_power(T base, E exponent) {
  if constexpr (is_signed<E>) {
    if (exponent < 0) return T(T(1) / repeated_product(base, 0 - uint64_t(exponent)));
  }
  return repeated_product(base, uint64_t(exponent));
}
}  // namespace detail

// `base ** exponent`. Two integers give an integer, which wraps; a negative power of one is
// truncated like any other integer quotient.
template <class A, class B, detail::when_real<A, B> = 0>
FP_HD constexpr detail::common<A, B> pow(A base, B exponent) {
  using T = detail::common<A, B>;
  using W = detail::working<T>;
  if constexpr (detail::is_integer<T>) {
    if constexpr (detail::is_signed<B>) {
      if (exponent < 0 && abs(base) != 1) return T(0);
    }
    return T(detail::repeated_product(uint64_t(base), uint64_t(abs(exponent))));
  } else if constexpr (detail::is_integer<B>) {
    return T(detail::whole_power(W(base), exponent));
  } else {
#if !defined(__CUDACC__) && !defined(__HIPCC__) && !defined(FP_SCALAR_MATH) && !defined(FP_STRICT)
    const W power = W(exponent);
    if (__builtin_constant_p(power)) {
      if (power == W(0.5)) return T(detail::libm_sqrt(W(base)));
      if (power == W(-0.5)) return T(1 / detail::libm_sqrt(W(base)));
      if (power >= -4 && power <= 4 && power == int(power)) {
        return T(detail::whole_power(W(base), int(power)));
      }
    }
#endif
    return T(detail::libm_pow(W(base), W(exponent)));
  }
}

// The identity of `min`: infinity, or the largest integer.
template <class T> FP_HD constexpr T highest() {
  if constexpr (detail::is_signed<T>) return T(~uint64_t(0) >> (65 - 8 * sizeof(T)));
  else if constexpr (detail::is_integer<T>) return T(~uint64_t(0));
  else return T(__builtin_huge_valf());
}

// The identity of `max`: minus infinity, or the smallest integer.
template <class T> FP_HD constexpr T lowest() {
  if constexpr (detail::is_signed<T>) return T(-highest<T>() - 1);
  else if constexpr (detail::is_integer<T>) return T(0);
  else return T(-__builtin_huge_valf());
}

}  // namespace fp
