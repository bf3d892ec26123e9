// Floating-point numbers of 16 and 8 bits. They are storage formats: arithmetic on them is done in float.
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

// A format with fewer exponent bits than a float. Without infinities, it uses its top exponent for
// numbers too, keeps one pattern for not-a-number, and overflows to that.
template <class Storage, int Exponent, int Fraction, bool Infinities = true> struct Narrow {
  using Bits = Storage;
  static constexpr int bias = (1 << (Exponent - 1)) - 1, dropped = 23 - Fraction;
  static constexpr uint32_t sign_bit = 1u << (Exponent + Fraction), rebias = uint32_t(127 - bias) << 23;
  static constexpr uint32_t overflow = sign_bit - (Infinities ? 1u << Fraction : 1u);

  FP_HD static Bits encode(float x) {
    const uint32_t bits = bit_cast<uint32_t>(x), sign = bits >> 31 ? sign_bit : 0, size = bits & 0x7fffffff;
    const int below = 1 - bias - (int(size >> 23) - 127);
    if (size > 0x7f800000) return Bits(sign | overflow | 1u << (Fraction - 1));
    if (below <= 0) return Bits(sign | min(shift_rounding(size - rebias, dropped), overflow));
    if (below > Fraction + 1) return Bits(sign);
    return Bits(sign | shift_rounding((size & 0x7fffff) | 0x800000, dropped + below));
  }

  FP_HD static float decode(Bits bits) {
    const uint32_t sign = bits & sign_bit ? 0x80000000 : 0, size = bits & (sign_bit - 1);
    if (size >= overflow) return bit_cast<float>(sign | 0x7f800000 | size << dropped);
    if (size >> Fraction) return bit_cast<float>(sign | ((size << dropped) + rebias));
    return bit_cast<float>(sign | bit_cast<uint32_t>(float(size) / float(1 << (bias - 1 + Fraction))));
  }
};

// The upper half of a float.
struct Brain16 {
  using Bits = uint16_t;
  static constexpr uint32_t sign_bit = 0x8000;

  FP_HD static uint16_t encode(float x) {
    const uint32_t bits = bit_cast<uint32_t>(x);
    return uint16_t(x != x ? bits >> 16 | 0x40 : shift_rounding(bits, 16));
  }

  FP_HD static float decode(uint16_t bits) { return bit_cast<float>(uint32_t(bits) << 16); }
};

}  // namespace detail

template <class Format> struct half_float {
  typename Format::Bits bits;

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

using float16 = half_float<detail::Narrow<uint16_t, 5, 10>>;
using bfloat16 = half_float<detail::Brain16>;
using float8_e5m2 = half_float<detail::Narrow<uint8_t, 5, 2>>;
using float8_e4m3fn = half_float<detail::Narrow<uint8_t, 4, 3, false>>;

// The neighbour of `from` among the numbers of its format, on the side of `to`.
template <class Format> FP_HD half_float<Format> nextafter(half_float<Format> from, half_float<Format> to) {
  if (from != from || to != to || from == to) return half_float<Format>(from != from ? float(from) : float(to));
  if (from == 0) from.bits = typename Format::Bits(to > 0 ? 1 : Format::sign_bit + 1);
  else from.bits = typename Format::Bits((from < to) == (from > 0) ? from.bits + 1 : from.bits - 1);
  return from;
}

}  // namespace fp
