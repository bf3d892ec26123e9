// The functions in a loop that may be vectorised, against the C library's in long double.
#include <flowprobe/math.hpp>

#include <cmath>
#include <vector>

#include "check.hpp"

namespace {

// Within four units in the last place, and the very same where it is no number, infinite or zero.
template <class T> bool is_close(T ours, T exact) {
  if (std::isnan(exact)) return std::isnan(ours);
  if (std::isinf(exact) || exact == 0) return ours == exact && std::signbit(ours) == std::signbit(exact);
  return std::abs(ours - exact) <= 4 * (std::nextafter(std::abs(exact), T(INFINITY)) - std::abs(exact));
}

template <class T, class Ours, class Exact> int misses(Ours ours, Exact exact) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x, y;
  for (const T size : {T(0), Limits::denorm_min(), Limits::min() / 3, T(1e-9), T(1), T(100), T(720), T(1e30), Limits::infinity(), Limits::quiet_NaN()}) {
    x.insert(x.end(), {size, -size});
  }
  while (x.size() < 1024) x.push_back(T(x.size()) / 37 - 13);
  y.resize(x.size());
  _Pragma("omp simd") for (size_t i = 0; i < 1024; ++i) y.data()[i] = ours(x.data()[i]);
  int count = 0;
  for (size_t i = 0; i < x.size(); ++i) count += !is_close(y[i], T(exact((long double)x[i])));
  return count;
}

}  // namespace

#define CHECK_BOTH(ours, exact)                                                                       \
  CHECK(misses<double>([](double x) { return ours; }, [](long double x) { return exact; }) == 0); \
  CHECK(misses<float>([](float x) { return ours; }, [](long double x) { return exact; }) == 0)
#define CHECK_NAMED(name) CHECK_BOTH(fp::name(x), std::name(x));

int main() {
  CHECK_NAMED(exp) CHECK_NAMED(log) CHECK_NAMED(sin) CHECK_NAMED(cos) CHECK_NAMED(tan) CHECK_NAMED(tanh) CHECK_NAMED(atan)
  CHECK_BOTH(fp::pow(x, decltype(x)(1.75)), std::pow(x, 1.75L));
  return finish();
}
