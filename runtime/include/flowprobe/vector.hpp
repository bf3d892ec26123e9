// Short vectors. They are aligned like their elements, so one may be read at any place of an array.
#pragma once

#include "math.hpp"

namespace fp {

template <class T, int N> struct vec;

namespace detail {
template <class T, int N> constexpr bool is_vector<vec<T, N>> = true;

template <class T> constexpr int width = 0;
template <class T, int N> constexpr int width<vec<T, N>> = N;

template <class T> constexpr bool is_scalar = is_real<T> || is_complex<T>;

// Two vectors of one width, or a vector and a scalar.
template <class A, class B>
using when_lanewise = when<(is_vector<A> && (width<A> == width<B> || is_scalar<B>)) || (is_scalar<A> && is_vector<B>)>;

template <class T> FP_HD constexpr auto lane(const T& x, int i) {
  if constexpr (is_vector<T>) return x[i];
  else return x;
}
}  // namespace detail

template <class T, int N> struct __attribute__((may_alias)) vec {
  T s[N];

  vec() = default;
  template <class U, detail::when<detail::is_scalar<U> || detail::width<U> == N> = 0>
  FP_HD constexpr vec(const U& x) : s{} {
    for (int i = 0; i < N; ++i) s[i] = T(detail::lane(x, i));
  }
  template <class... U, detail::when<(N > 1 && sizeof...(U) == N)> = 0>
  FP_HD constexpr vec(U... lanes) : s{T(lanes)...} {}

  FP_HD constexpr T& operator[](int64_t i) { return s[i]; }
  FP_HD constexpr const T& operator[](int64_t i) const { return s[i]; }
};

// Defines `function` on each lane of `x`, or on each pair of lanes of `a` and `b`.
#define FP_LANEWISE_1(function, expression)                          \
  template <class T, int N> FP_HD auto function(vec<T, N> lanes) {   \
    T x = lanes[0];                                                  \
    vec<decltype(expression), N> result;                             \
    for (int i = 0; i < N; ++i) x = lanes[i], result[i] = expression; \
    return result;                                                   \
  }
#define FP_LANEWISE_2(function, expression)                                             \
  template <class A, class B, detail::when_lanewise<A, B> = 0>                          \
  FP_HD auto function(A left, B right) {                                                \
    constexpr int n = detail::is_vector<A> ? detail::width<A> : detail::width<B>;       \
    auto a = detail::lane(left, 0);                                                     \
    auto b = detail::lane(right, 0);                                                    \
    vec<decltype(expression), n> result;                                                \
    for (int i = 0; i < n; ++i) {                                                       \
      a = detail::lane(left, i), b = detail::lane(right, i), result[i] = expression;    \
    }                                                                                   \
    return result;                                                                      \
  }
#define FP_COMPARISON(op) FP_LANEWISE_2(operator op, a op b)
#define FP_OPERATOR(op)                                                                   \
  FP_LANEWISE_2(operator op, a op b)                                                      \
  template <class T, int N, class B> FP_HD vec<T, N>& operator op##=(vec<T, N>& a, B b) { \
    return a = a op b;                                                                    \
  }
#define FP_UNARY(name) FP_LANEWISE_1(name, name(x))
#define FP_BINARY(name) FP_LANEWISE_2(name, name(a, b))

FP_LANEWISE_1(operator+, +x)
FP_LANEWISE_1(operator-, -x)
FP_LANEWISE_1(operator~, ~x)
FP_LANEWISE_1(operator!, !x)
FP_OPERATOR(+) FP_OPERATOR(-) FP_OPERATOR(*) FP_OPERATOR(/) FP_OPERATOR(%)
FP_OPERATOR(&) FP_OPERATOR(|) FP_OPERATOR(^) FP_OPERATOR(<<) FP_OPERATOR(>>)
FP_COMPARISON(==) FP_COMPARISON(!=) FP_COMPARISON(<) FP_COMPARISON(<=) FP_COMPARISON(>) FP_COMPARISON(>=)

FP_UNARY_FUNCTIONS(FP_UNARY)
FP_UNARY(sqrt) FP_UNARY(abs) FP_UNARY(fabs) FP_UNARY(floor) FP_UNARY(sign) FP_UNARY(sign_numpy_2)
FP_UNARY(real) FP_UNARY(imag) FP_UNARY(conj) FP_UNARY(isnan) FP_UNARY(isinf) FP_UNARY(isfinite)
FP_BINARY_FUNCTIONS(FP_BINARY)
FP_BINARY(min) FP_BINARY(max) FP_BINARY(pow) FP_BINARY(fmod)
FP_BINARY(c_mod) FP_BINARY(py_mod) FP_BINARY(floor_div) FP_BINARY(ceil_div)

#undef FP_LANEWISE_1
#undef FP_LANEWISE_2
#undef FP_COMPARISON
#undef FP_OPERATOR
#undef FP_UNARY
#undef FP_BINARY

}  // namespace fp
