// Arithmetic, number types, memory and DaCe's names, against Python's results and the standard library.
#include <flowprobe/dace_math.hpp>
#include <flowprobe/dace_memory.hpp>
#include <flowprobe/stream.hpp>

#include <complex>

#include "check.hpp"

using fp::complex128, fp::complex64, fp::float16;
using fp::detail::same;

static void division() {
  CHECK(fp::floor_div(-7, 2) == -4 && fp::floor_div(7, -2L) == -4 && fp::floor_div(-8, -2) == 4);
  CHECK(fp::ceil_div(-7, 2) == -3 && fp::ceil_div(7u, 2u) == 4 && fp::ceil_div(-7, -2) == 4);
  CHECK(fp::py_mod(-7, 2) == 1 && fp::py_mod(7, -2) == -1 && fp::c_mod(-7, 2) == -1);
  CHECK(fp::floor_div(1.0, 0.1) == 9 && fp::floor_div(-7.5f, 2) == -4 && fp::py_mod(-7.5, 2) == 0.5);
  int quotient, remainder;
  fp::cpp_divmod(-7, 2, quotient, remainder);
  CHECK(quotient == -3 && remainder == -1);
  CHECK(fp::gcd(-12, 18) == 6 && fp::lcm(4, -6) == 12);
}

static void powers_and_extremes() {
  CHECK(fp::pow(int64_t(3), 39) == 4052555153018976267 && fp::pow(-2, 5) == -32 && fp::pow(0, 0) == 1);
  CHECK(fp::pow(2, -1) == 0 && fp::pow(-1, -3) == -1 && fp::pow(2.0, -3) == 0.125);
  CHECK(fp::pow(4.0, 0.5) == 2 && fp::fractional_pow(2, -1) == 0.5);
  static_assert(same<decltype(fp::pow(2.0f, 2)), float> && same<decltype(fp::sqrt(4)), double>);
  CHECK(fp::min(3, 2.5, 7L) == 2.5 && fp::max(1, 2, int64_t(1) << 40, 4) == int64_t(1) << 40);
  CHECK(fp::highest<int8_t>() == 127 && fp::lowest<int64_t>() == INT64_MIN && fp::highest<bool>());
  CHECK(fp::isinf(fp::lowest<float16>()) && fp::highest<uint16_t>() == 65535);
  CHECK(fp::bitwise_shift(-1, -28) == 15 && fp::bitwise_extract(0xabcd, 4, 8) == 0xbc);
}

static void halves() {
  for (uint32_t bits = 0; bits < 0x7c00; ++bits) {
    float16 low, high;
    low.bits = uint16_t(bits), high.bits = uint16_t(bits + 1);
    const double middle = (double(low) + (bits == 0x7bff ? 65536.0 : double(high))) / 2;
    CHECK(float16(float(low)).bits == bits && float16(middle).bits == bits + (bits & 1));
    CHECK(float16(std::nextafter(middle, 0.0)).bits == bits);
    CHECK(float16(std::nextafter(middle, 1e9)).bits == bits + 1);
  }
  CHECK(float16(1).bits == 0x3c00 && float16(-2.0).bits == 0xc000 && fp::isnan(float16(NAN)));
  CHECK(fp::float8_e4m3fn(464) == 448 && fp::isnan(fp::float8_e4m3fn(470)) && fp::float8_e4m3fn(0.002) == 0x1p-9);
  CHECK(fp::float8_e5m2(1.2) == 1.25 && fp::isinf(fp::float8_e5m2(7e4)) && fp::float8_e5m2(-1).bits == 0xbc);
  CHECK(fp::bfloat16(1.00390625f) == 1 && fp::bfloat16(3) * 2 == 6 && fp::sqrt(float16(4)) == 2);
  CHECK(fp::max(float16(0), 1e-20) == 1e-20 && fp::nextafter(float16(1), float16(2)).bits == 0x3c01);
}

static void complex_numbers() {
  using Z = std::complex<double>;
  const auto near = [](complex128 ours, Z theirs) { return abs(ours - theirs) <= 1e-13 * std::abs(theirs); };
  for (const Z z : {Z(0.3, 0.2), Z(-2, 0.5), Z(3, -4), Z(-0.1, -25), Z(-3, 0), Z(1e-9, 1e-9)}) {
    const complex128 w = z;
#define SAME(f) CHECK(near(fp::f(w), std::f(z)));
    SAME(exp) SAME(log) SAME(log10) SAME(sqrt) SAME(sin) SAME(cos) SAME(tan) SAME(sinh) SAME(cosh) SAME(tanh)
    SAME(asin) SAME(acos) SAME(atan) SAME(asinh) SAME(acosh) SAME(atanh)
    CHECK(near(2 / w, 2.0 / z) && near(fp::pow(w, 1.5), std::pow(z, 1.5)) && near(fp::pow(w, -2), 1.0 / (z * z)));
    CHECK(near(std::conj(w) * std::abs(w), std::conj(z) * std::abs(z)) && near(std::pow(w, 2), z * z));
    using namespace std;
    const Z back = exp(w);
    CHECK(near(back, exp(z)) && near(pow(w, 2.0), z * z));
  }
  static_assert(same<decltype(complex64() * 2), complex64> && same<decltype(complex64() * 2.0), complex128>);
  CHECK(complex64(2) == 2.0 && complex64(0, 1) * complex128(0, 1) == -1 && double(complex64(3, 4)) == 3);
  CHECK(dace::complexJ() * 2.0 == complex128(0, 2) && fp::max(complex64(1, 2), complex64(1, 3)).im == 3);
}

static void vectors() {
  float data[5] = {0, 1, 4, 9, 16};
  auto& v = *reinterpret_cast<dace::vec<float, 4>*>(data + 1);
  v = fp::max(fp::sqrt(v) * 2.0 - 1, 2);
  v += v;
  CHECK(data[0] == 0 && data[1] == 4 && data[2] == 6 && data[4] == 14);
  CHECK(fp::pow(-v, 2)[1] == 36 && fp::min(v, 5.0f, v)[3] == 5 && dace::math::exp(v - v)[2] == 1);
}

// Temporaries come and go in any order, with any size and alignment, and none ever loses its values to another.
static void arena() {
  fp::Arena arena;
  fp::ArenaBuffer buffers[6] = {arena, arena, arena, arena, arena, arena};
  struct {
    char* data;
    int64_t size;
  } live[6] = {};
  uint64_t random = 1;
  const auto below = [&](uint64_t limit) { return ((random = random * 6364136223846793005u + 1) >> 33) % limit; };
  for (int step = 0; step < 600; ++step) {
    const int index = int(below(6));
    auto& [data, size] = live[index];
    for (int64_t at = size - 1; at >= 0; at -= 997) CHECK(data[at] == index + 1);
    buffers[index].release();
    size = 0;
    if (below(8) == 0) arena.make_room(2 << 20);
    if (below(3) == 0) continue;
    const size_t alignment = size_t(1) << below(13);
    size = int64_t(below(uint64_t(1) << below(23)));
    data = buffers[index].allocate<char>(size, "a", alignment);
    CHECK(reinterpret_cast<uintptr_t>(data) % alignment == 0);
    std::memset(data, index + 1, size_t(size));
  }
}

static void memory() {
  fp::HostBuffer buffer;
  int* small = buffer.ensure<int>(2, "a");
  small[1] = 7;
  const int64_t count = 3 << 20;
  int* large = buffer.ensure<int>(count, "a");
  CHECK(large[1] == 7 && large[count - 1] == 0 && buffer.allocate<int>(-1, "a") == large);
  CHECK(reinterpret_cast<uintptr_t>(large) % 64 == 0);
  for (int i = 0; i < count; ++i) large[i] = i;
  fp::copy_n(large + 1, large, count - 1);
  CHECK(large[count / 2 + 2] == count / 2 + 1 && large[count - 1] == count - 2);
  fp::copy_n(large, large + count / 2, count / 2);
  fp::zero(large + 1, count - 2);
  CHECK(large[0] == count / 2 - 1 && large[count - 2] == 0 && large[count - 1] == count - 2);
  #ifndef __SANITIZE_ADDRESS__
  for (const size_t bytes : {size_t(512) * 137 * 8, size_t(16) << 20}) {  // a level before the first is ours too
    void* block = nullptr;
    CHECK(fp::detail::obtain(bytes, 64, block) - static_cast<char*>(block) >= int64_t(bytes / 137));
    fp::detail::free(block);
  }
#endif
  try {
    buffer.allocate<double>(INT64_MAX / 4, "huge");
    CHECK(false);
  } catch (const fp::Error& error) {
    CHECK(std::strstr(error.message, "`huge` is too large"));
  }
}

static void threads() {
  double sum = 0;
  complex128 wave = 0;
  int largest = 0;
  fp::Stream<int> stream;
  FP_OMP(parallel for num_threads(2))
  for (int i = 0; i < 20000; ++i) {
    fp::atomic_add(&sum, 1);
    fp::atomic_add(&wave, complex128(1, -1));
    dace::wcr_fixed<dace::ReductionType::Max, int>::reduce_atomic(&largest, i);
    stream.push(i);
    int taken;
    if (i % 2 && !stream.pop(taken)) fp::atomic_add(&sum, 1);
  }
  CHECK(sum == 20000 && wave == complex128(20000, -20000) && largest == 19999 && stream.size() == 10000);

  fp::Stream<double> ordered;
  double out[6] = {};
  for (int i = 1; i <= 3; ++i) ordered.push(i);
  CHECK(ordered.drain(out, 2, 9) == 3 && out[0] == 1 && out[4] == 3 && !ordered.pop(out[1]));
}

static void dace_names() {
  CHECK(Min(3, 2L) == 2 && int_ceil(7, 2) == 4 && Mod(-7, 2) == 1 && max(1, 2.5) == 2.5 && abs(-2.5) == 2.5);
  CHECK(dace::math::pow(2, -1) == 0.5 && ipow(2, 5) == 32 && frexp(8.0) == 4 && abs(3u) == 3);
  CHECK(sqrt(float16(4)) == 2 && dace::math::sin(dace::math::pi / 2) == 1);
}

int main() {
  division();
  powers_and_extremes();
  halves();
  complex_numbers();
  vectors();
  arena();
  memory();
  threads();
  dace_names();
  return finish();
}
