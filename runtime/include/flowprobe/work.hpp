// Arithmetic for the counts of bytes and operations that probes report. It is all in double, which
// holds every size exactly and cannot overflow or trap.
#pragma once

namespace fp::work {

inline double min(double a, double b) { return b < a ? b : a; }
inline double max(double a, double b) { return a < b ? b : a; }
inline double abs(double a) { return max(a, -a); }

// The number of iterations of a loop whose bounds are `span` apart.
inline double size(double span) { return max(span, 0); }

// A count is worked out before the branch that may guard a division in the program itself.
inline double quotient(double a, double b) { return b == 0 ? 0 : a / b; }
inline double int_floor(double a, double b) { return __builtin_floor(quotient(a, b)); }
inline double int_ceil(double a, double b) { return __builtin_ceil(quotient(a, b)); }
inline double int_div(double a, double b) { return __builtin_trunc(quotient(a, b)); }

// The sum of `term(k)` for k from 0 to `count` - 1, one at a time.
template <class Term> double sum(double count, Term term) {
  double total = 0;
  for (double k = 0; k < count; ++k) total += term(k);
  return total;
}

// The sum of a polynomial of the given degree over `count` steps from `first`, by Newton's formula.
template <int Degree, class Term> double polynomial_sum(double first, double count, Term term) {
  double differences[Degree + 1], total = 0, binomial = 1;
  for (int k = 0; k <= Degree; ++k) differences[k] = term(first + k);
  for (int order = 0; order <= Degree; ++order) {
    binomial = binomial * (count - order) / (order + 1);
    total += binomial * differences[0];
    for (int k = 0; k < Degree - order; ++k) differences[k] = differences[k + 1] - differences[k];
  }
  return total;
}

// The sum of the product of `size(span(k))` over `count` steps from `first`, where each span is convex
// or concave in k. Such a function is a straight line wherever its first step lies on its chord, so
// halving finds the few pieces on which the product is a polynomial.
template <class... Spans> double closed_sum(double first, double count, Spans... spans) {
  constexpr int degree = sizeof...(Spans);
  const auto product = [&](double k) { return (size(spans(k)) * ...); };
  if (count <= degree + 2) return sum(count, [&](double k) { return product(first + k); });

  const double half = __builtin_floor(count / 2), last = first + count - 1;
  const auto is_straight = [&](auto span) {
    const double a = span(first), slope = span(first + 1) - a, b = span(last);
    // Past 2^53 nothing is exact, and halving might never end.
    if (!(max(abs(a), abs(b)) < 9e15 && last < 9e15)) return true;
    return b == a + slope * (count - 1) && ((a >= 0 && b >= 0) || (a <= 0 && b <= 0));
  };
  if ((is_straight(spans) && ...)) return polynomial_sum<degree>(first, count, product);
  return closed_sum(first, half, spans...) + closed_sum(first + half, count - half, spans...);
}

}  // namespace fp::work
