// DaCe's numeric types, `dace::math`, and the helpers that it keeps in the global namespace.
#pragma once

#include <math.h>
#include <stdlib.h>

#include <cfloat>
#include <climits>
#include <limits>

#include "complex.hpp"
#include "dace.hpp"
#include "half.hpp"
#include "vector.hpp"

// Without these, the limits of a narrow format would silently all be zero.
#define FP_LIMITS(T, precision, infinities, least_normal, largest, step_at_one)                                  \
  template <> struct std::numeric_limits<T> {                                                                    \
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;         \
    static constexpr bool has_infinity = infinities, has_quiet_NaN = true;                                       \
    static constexpr int radix = 2, digits = precision;                                                          \
    FP_HD static T min() { return least_normal; }                                                                \
    FP_HD static T max() { return largest; }                                                                     \
    FP_HD static T lowest() { return -largest; }                                                                 \
    FP_HD static T epsilon() { return step_at_one; }                                                             \
    FP_HD static T denorm_min() { return least_normal * step_at_one; }                                           \
    FP_HD static T infinity() { return infinities ? __builtin_huge_valf() : 0.0f; }                              \
    FP_HD static T quiet_NaN() { return __builtin_nanf(""); }                                                    \
  };
FP_LIMITS(fp::float16, 11, true, 0x1p-14f, 65504.0f, 0x1p-10f)
FP_LIMITS(fp::bfloat16, 8, true, 0x1p-126f, 0x1.fep127f, 0x1p-7f)
FP_LIMITS(fp::float8_e5m2, 3, true, 0x1p-14f, 57344.0f, 0x1p-2f)
FP_LIMITS(fp::float8_e4m3fn, 4, false, 0x1p-6f, 448.0f, 0x1p-3f)
#undef FP_LIMITS

#define FP_USE(name) using fp::name;

namespace dace {

using fp::bfloat16, fp::complex128, fp::complex64, fp::float16, fp::float8_e4m3fn, fp::float8_e5m2;
using half = float16;

template <class T, unsigned N> using vec = fp::detail::either<N == 1, T, fp::vec<T, int(N)>>;
template <class T, unsigned N> using vecu = vec<T, N>;

// What DaCe writes for an imaginary literal: `dace::complexJ() * 2.0`.
FP_HD constexpr complex64 complexJ(int factor = 1) { return {0, factor}; }

namespace math {
using fp::pi;
constexpr double e = 2.718281828459045235360287471352662498;
constexpr double nan = __builtin_nan("");
constexpr double inf = __builtin_huge_val();

FP_UNARY_FUNCTIONS(FP_USE)
FP_BINARY_FUNCTIONS(FP_USE)
using fp::abs, fp::conj, fp::fabs, fp::floor, fp::fmod, fp::ifloor, fp::max, fp::min, fp::sqrt;

template <class A, class B> FP_HD auto pow(A base, B exponent) {
  if constexpr (fp::detail::is_signed<B>) return fp::fractional_pow(base, exponent);
  else return fp::pow(base, exponent);
}
template <class T> FP_HD constexpr T ipow(T base, unsigned exponent) { return T(fp::pow(base, exponent)); }
}  // namespace math

namespace cmath {
using fp::conj, fp::exp, fp::log, fp::sqrt;
}

}  // namespace dace

#undef FP_USE

template <class T> using cmplx = fp::complex<T>;

using dace::math::ipow;
using fp::bitwise_and, fp::bitwise_invert, fp::bitwise_or, fp::bitwise_xor, fp::left_shift, fp::right_shift;
using fp::c_mod, fp::cpp_divmod, fp::py_divmod, fp::py_mod;
using fp::conj, fp::deg2rad, fp::gcd, fp::heaviside, fp::iround, fp::lcm, fp::max, fp::min, fp::rad2deg;
using fp::np_float_pow, fp::np_frexp, fp::np_modf, fp::reciprocal, fp::sgn, fp::sign, fp::sign_numpy_2;

#define FP_RENAME(theirs, ours) \
  template <class... T> FP_HD constexpr auto theirs(T... operands) { return fp::ours(operands...); }
FP_RENAME(Min, min)
FP_RENAME(Max, max)
FP_RENAME(Abs, abs)
FP_RENAME(Mod, py_mod)
FP_RENAME(cpp_mod, c_mod)
FP_RENAME(ftn_mod, c_mod)
FP_RENAME(ftn_modulo, py_mod)
FP_RENAME(py_floor, floor_div)
FP_RENAME(int_floor_ni, floor_div)
FP_RENAME(int_floor, c_div)
FP_RENAME(int_ceil, ceil_div)
FP_RENAME(ceiling, iceil)
FP_RENAME(ROUND, round_same)
FP_RENAME(IfExpr, select)
FP_RENAME(dace_conj, conj)
#undef FP_RENAME

#define AND(a, b) ((a) && (b))
#define OR(a, b) ((a) || (b))

template <class T, fp::detail::when<fp::detail::one_of<T, unsigned, unsigned long, unsigned long long>> = 0>
FP_HD constexpr T abs(T x) { return x; }
template <class T, fp::detail::when<fp::detail::is_float<T>> = 0>
FP_HD int frexp(T x) { return fp::exponent_of(x); }

// In DaCe a complex connector is a std::complex, so tasklets hand it to the functions of `std`.
// These lose to the functions of `fp` wherever both are visible, as they take any operands.
namespace std {
#define FP_FORWARD(name)                                                                \
  template <class... T, fp::detail::when<(fp::detail::is_complex<T> || ...)> = 0>       \
  FP_HD auto name(T... operands) { return fp::name(operands...); }
FP_FORWARD(real) FP_FORWARD(imag) FP_FORWARD(abs) FP_FORWARD(arg) FP_FORWARD(norm) FP_FORWARD(conj)
FP_FORWARD(exp) FP_FORWARD(log) FP_FORWARD(log10) FP_FORWARD(sqrt) FP_FORWARD(pow)
FP_FORWARD(sin) FP_FORWARD(cos) FP_FORWARD(tan) FP_FORWARD(sinh) FP_FORWARD(cosh) FP_FORWARD(tanh)
#undef FP_FORWARD
}  // namespace std
