// Facts about types, in place of <type_traits>.
#pragma once

namespace fp {

namespace detail {

template <bool Condition, class T> struct enable {};
template <class T> struct enable<true, T> { using type = T; };
template <bool Condition, class T = int> using when = typename enable<Condition, T>::type;

template <bool Condition, class A, class B> struct choose { using type = A; };
template <class A, class B> struct choose<false, A, B> { using type = B; };
template <bool Condition, class A, class B> using either = typename choose<Condition, A, B>::type;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <class T, class... Options> constexpr bool one_of = (same<T, Options> || ...);

template <class T>
constexpr bool is_signed = one_of<T, signed char, short, int, long, long long> ||
                           (same<T, char> && char(-1) < 0);
template <class T>
constexpr bool is_integer = is_signed<T> || one_of<T, bool, char, unsigned char, unsigned short,
                                                   unsigned, unsigned long, unsigned long long>;
template <class T> constexpr bool is_float = one_of<T, float, double, long double>;

// Specialised by half.hpp, complex.hpp and vector.hpp.
template <class T> constexpr bool is_half = false;
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_vector = false;

template <class T> constexpr bool is_real = is_integer<T> || is_float<T> || is_half<T> || __is_enum(T);
template <class... T> using when_real = when<(is_real<T> && ...)>;

template <class A, class B> struct mixed { using type = decltype(A() + B()); };
template <class A> struct mixed<A, A> { using type = A; };

// The type in which an A meets a B: their own if they agree, else the one that C promotes to.
template <class A, class B> using common = typename mixed<A, B>::type;

// The type of a function of T with fractional values, and the type in which it is computed.
template <class T> using fractional = either<is_float<T> || is_half<T>, T, double>;
template <class T> using working = either<is_half<T>, float, fractional<T>>;

}  // namespace detail

}  // namespace fp
