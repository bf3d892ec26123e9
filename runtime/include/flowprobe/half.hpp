// Floating-point numbers of 16 bits. They are storage formats: arithmetic on them is done in float.
#pragma once

#include "core.hpp"

namespace fp {
namespace detail {

template <class To, class From> FP_HD To bit_cast(From from) {
  To to;
#if defined(__CUDACC__) && !defined(__clang__)
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

// The float next to `x` whose last bit is odd, unless `x` is a float. Rounding that float again
// gives what rounding `x` once would.
FP_HD inline float round_to_odd(double x) {
  const float nearest = float(x);
  const uint32_t bits = bit_cast<uint32_t>(nearest);
  if (double(nearest) == x || x != x || (bits & 1)) return nearest;
  return bit_cast<float>(abs(double(nearest)) > abs(x) ? bits - 1 : bits + 1);
}

// Drops the low `count` bits, rounding to nearest with ties to even.
FP_HD inline uint32_t shift_rounding(uint32_t bits, int count) {
  return (bits + (uint32_t(1) << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

// IEEE 754 binary16: 5 bits of exponent and 10 of fraction.
struct Binary16 {
  FP_HD static uint16_t encode(float x) {
    const uint32_t bits = bit_cast<uint32_t>(x), sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    const int exponent = int(size >> 23) - 127;
    if (size > 0x7f800000) return uint16_t(sign | 0x7e00);
    if (exponent > 15) return uint16_t(sign | 0x7c00);
    if (exponent >= -14) return uint16_t(sign | shift_rounding(size - (112u << 23), 13));
    if (exponent < -25) return uint16_t(sign);
    return uint16_t(sign | shift_rounding((size & 0x7fffff) | 0x800000, -1 - exponent));
  }

  FP_HD static float decode(uint16_t bits) {
    const uint32_t sign = uint32_t(bits & 0x8000) << 16, size = bits & 0x7fff;
    if (size < 0x400) return bit_cast<float>(sign | bit_cast<uint32_t>(float(size) * 0x1p-24f));
    return bit_cast<float>(sign | ((size << 13) + ((size >= 0x7c00 ? 224u : 112u) << 23)));
  }
};

// The upper half of a float.
struct Brain16 {
  FP_HD static uint16_t encode(float x) {
    const uint32_t bits = bit_cast<uint32_t>(x);
    return uint16_t(x != x ? bits >> 16 | 0x40 : shift_rounding(bits, 16));
  }

  FP_HD static float decode(uint16_t bits) { return bit_cast<float>(uint32_t(bits) << 16); }
};

}  // namespace detail

template <class Format> struct half_float {
  uint16_t bits;

  half_float() = default;
  FP_HD half_float(float x) : bits(Format::encode(x)) {}
  template <class T, detail::when_real<T> = 0>
  FP_HD half_float(T x) : bits(Format::encode(detail::round_to_odd(double(x)))) {}

  FP_HD operator float() const { return Format::decode(bits); }

  template <class T> FP_HD half_float& operator+=(T x) { return *this = half_float(float(*this) + x); }
  template <class T> FP_HD half_float& operator-=(T x) { return *this = half_float(float(*this) - x); }
  template <class T> FP_HD half_float& operator*=(T x) { return *this = half_float(float(*this) * x); }
  template <class T> FP_HD half_float& operator/=(T x) { return *this = half_float(float(*this) / x); }
};

namespace detail {
template <class Format> constexpr bool is_half<half_float<Format>> = true;
}

using float16 = half_float<detail::Binary16>;
using bfloat16 = half_float<detail::Brain16>;

// The neighbour of `from` among the 16-bit numbers, on the side of `to`.
template <class Format, class T, detail::when_real<T> = 0>
FP_HD half_float<Format> nextafter(half_float<Format> from, T to) {
  if (from != from || to != to || from == to) return half_float<Format>(from != from ? float(from) : float(to));
  if (from == 0) from.bits = to > 0 ? 0x0001 : 0x8001;
  else from.bits = uint16_t((from < to) == (from > 0) ? from.bits + 1 : from.bits - 1);
  return from;
}

}  // namespace fp
