// What every generated file needs: errors, index arithmetic, memory and atomic updates.
//
// This header is compiled with every graph, so it includes no C++ standard header.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define FP_HD __host__ __device__
#define FP_LIBM(name) ::name
#else
#define FP_HD
#define FP_LIBM(name) __builtin_##name
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define FP_DEVICE_PASS 1
#endif

#define FP_EXPORT extern "C" __attribute__((visibility("default")))

#define FP_QUOTE_TOKENS(...) #__VA_ARGS__
#define FP_QUOTE(...) FP_QUOTE_TOKENS(__VA_ARGS__)

// Binds a declaration to a C symbol. It needs no header and cannot clash with one.
#define FP_C_SYMBOL(name) __asm__(FP_QUOTE(__USER_LABEL_PREFIX__) FP_QUOTE(name))

#ifdef _OPENMP
#define FP_OMP(...) _Pragma(FP_QUOTE_TOKENS(omp __VA_ARGS__))
#else
#define FP_OMP(...)
#endif

namespace fp {

// ---- Errors ----

// A failure of the running graph. The exported functions catch it and keep the message.
struct Error {
  char message[512];
};

[[noreturn]] __attribute__((cold, format(printf, 1, 2))) inline void fail(const char* format, ...) {
  Error error;
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  __builtin_vsnprintf(error.message, sizeof error.message, format, arguments);
  __builtin_va_end(arguments);
  throw error;
}

// ---- Facts about types ----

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

// ---- Arithmetic ----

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
#if !defined(__CUDACC__) && !defined(__HIPCC__)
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

// ---- Threads ----

namespace detail {

int sched_yield() noexcept FP_C_SYMBOL(sched_yield);

#ifdef _OPENMP
int in_parallel() noexcept FP_C_SYMBOL(omp_in_parallel);
int max_threads() noexcept FP_C_SYMBOL(omp_get_max_threads);
#else
inline int in_parallel() noexcept { return 0; }
inline int max_threads() noexcept { return 1; }
#endif

// How many threads to use when each should get at least `grain` of the work.
inline int threads_for(int64_t work, int64_t grain) {
  if (work < 2 * grain || in_parallel()) return 1;
  return int(min(work / grain, max_threads()));
}

// Calls `body(part, begin, end)` on `parts` threads for consecutive pieces of 0..count. The body is
// reached through a pointer, so that it is compiled once and one part needs no thread team.
inline void run_parts(int parts, int64_t count, void (*call)(void*, int, int64_t, int64_t), void* body) {
  if (parts <= 1) return call(body, 0, 0, count);
  FP_OMP(parallel for num_threads(parts) schedule(static, 1))
  for (int part = 0; part < parts; ++part) {
    const int64_t size = count / parts, extra = count % parts;
    const int64_t begin = part * size + min(part, extra);
    call(body, part, begin, begin + size + (part < extra));
  }
}

template <class Body> void split(int parts, int64_t count, Body body) {
  const auto call = [](void* closure, int part, int64_t begin, int64_t end) {
    (*static_cast<Body*>(closure))(part, begin, end);
  };
  run_parts(parts, count, call, &body);
}

// Holds a lock that is only ever held for a few instructions.
class SpinGuard {
 public:
  explicit SpinGuard(bool& flag) : flag_(flag) {
    for (int tries = 0; __atomic_test_and_set(&flag_, __ATOMIC_ACQUIRE); ++tries) {
      if (tries > 64) sched_yield();
    }
  }
  ~SpinGuard() { __atomic_clear(&flag_, __ATOMIC_RELEASE); }
  SpinGuard(const SpinGuard&) = delete;
  SpinGuard& operator=(const SpinGuard&) = delete;

 private:
  bool& flag_;
};

// Hidden, because an exported static would keep the library from being unloaded.
__attribute__((visibility("hidden"))) inline bool& lock_for(const void* address) {
  struct alignas(64) Lock {
    bool flag;
  };
  static Lock locks[64];
  return locks[reinterpret_cast<uintptr_t>(address) / 16 % 64].flag;
}

}  // namespace detail

// Sets `*target = combine(*target, value)` as one step, and returns the old value.
template <class T, class V, class Combine> T atomic_update(T* target, V value, Combine combine) {
  if constexpr (sizeof(T) <= 8 && alignof(T) == sizeof(T)) {
    T old, next;
    __atomic_load(target, &old, __ATOMIC_RELAXED);
    do {
      next = T(combine(old, value));
    } while (!__atomic_compare_exchange(target, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
  } else {
    const detail::SpinGuard guard(detail::lock_for(target));
    const T old = *target;
    *target = T(combine(old, value));
    return old;
  }
}

template <class T, class V> T atomic_add(T* target, V value) {
  if constexpr (detail::is_integer<T> && detail::is_integer<V> && !detail::same<T, bool>) {
    return __atomic_fetch_add(target, T(value), __ATOMIC_RELAXED);
  } else {
    return atomic_update(target, value, [](T old, V term) { return old + term; });
  }
}

// ---- Memory ----

namespace detail {

int posix_memalign(void**, size_t, size_t) noexcept FP_C_SYMBOL(posix_memalign);
void free(void*) noexcept FP_C_SYMBOL(free);
int madvise(void*, size_t, int) noexcept FP_C_SYMBOL(madvise);

// One more thread pays for itself at about this many bytes of plain memory traffic.
constexpr int64_t bytes_per_thread = 128 << 10;

__attribute__((noinline)) inline void zero_in_parts(char* target, int64_t bytes) {
  split(threads_for(bytes, bytes_per_thread), bytes, [=](int, int64_t begin, int64_t end) {
    __builtin_memset(target + begin, 0, size_t(end - begin));
  });
}

__attribute__((noinline)) inline void copy_in_parts(char* target, const char* source, int64_t bytes) {
  const uintptr_t to = reinterpret_cast<uintptr_t>(target), from = reinterpret_cast<uintptr_t>(source);
  const bool overlap = max(to, from) - min(to, from) < uintptr_t(bytes);
  split(overlap ? 1 : threads_for(bytes, bytes_per_thread), bytes, [=](int, int64_t begin, int64_t end) {
    __builtin_memmove(target + begin, source + begin, size_t(end - begin));
  });
}

}  // namespace detail

// Sets every byte of `count` elements to zero.
template <class T> FP_HD void zero(T* target, int64_t count) {
  if (count <= 0) return;
  const int64_t bytes = count * int64_t(sizeof(T));
  char* const to = reinterpret_cast<char*>(target);
#ifdef FP_DEVICE_PASS
  for (int64_t i = 0; i < bytes; ++i) to[i] = 0;
#else
  if (bytes >= 2 * detail::bytes_per_thread) return detail::zero_in_parts(to, bytes);
  __builtin_memset(to, 0, size_t(bytes));
#endif
}

// Copies `count` consecutive elements. The two ranges may overlap.
template <class T> FP_HD void copy_n(T* target, const T* source, int64_t count) {
  if (count <= 0) return;
#ifdef FP_DEVICE_PASS
  if (target < source) {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i];
  } else {
    for (int64_t i = count - 1; i >= 0; --i) target[i] = source[i];
  }
#else
  const int64_t bytes = count * int64_t(sizeof(T));
  char* const to = reinterpret_cast<char*>(target);
  const char* const from = reinterpret_cast<const char*>(source);
  if (bytes >= 2 * detail::bytes_per_thread) return detail::copy_in_parts(to, from, bytes);
  __builtin_memmove(to, from, size_t(bytes));
#endif
}

// Owns the heap memory of one array. `name` appears in the error when there is not enough.
class HostBuffer {
 public:
  HostBuffer() = default;
  ~HostBuffer() { detail::free(block_); }
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;

  // Room for `count` elements with undefined values. The present block is kept if it will do.
  template <class T> T* allocate(int64_t count, const char* name, size_t alignment = 64) {
    return static_cast<T*>(resize(count, sizeof(T), max(alignment, alignof(T)), name, false));
  }

  // Room for `count` elements: those that were there keep their values, and new ones are zero.
  template <class T> T* ensure(int64_t count, const char* name, size_t alignment = 64) {
    return static_cast<T*>(resize(count, sizeof(T), max(alignment, alignof(T)), name, true));
  }

  void release() {
    detail::free(block_);
    block_ = data_ = nullptr;
    capacity_ = 0;
  }

 private:
  __attribute__((noinline)) void* resize(int64_t count, size_t element, size_t alignment,
                                         const char* name, bool keep) {
    int64_t bytes;
    if (__builtin_mul_overflow(max(count, 0), int64_t(element), &bytes) || bytes > INT64_MAX / 2) {
      fail("`%s` is too large: %lld elements of %zu bytes", name, (long long)count, element);
    }
    size_t boundary = sizeof(void*);
    while (boundary < alignment) boundary *= 2;
    if (data_ && bytes <= capacity_ && reinterpret_cast<uintptr_t>(data_) % boundary == 0) return data_;
    if (!keep) release();
    bytes = max(bytes, capacity_);
    void* block = nullptr;
    char* const data = obtain(size_t(bytes), boundary, block);
    if (!data) fail("out of memory: `%s` needs %lld bytes", name, (long long)bytes);
    if (keep) {
      if (data_) __builtin_memcpy(data, data_, size_t(capacity_));
      __builtin_memset(data + capacity_, 0, size_t(bytes - capacity_));
    }
    detail::free(block_);
    block_ = block;
    capacity_ = bytes;
    return data_ = data;
  }

  static char* obtain(size_t bytes, size_t boundary, void*& block) {
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
    constexpr size_t huge_page = 2 << 20, stagger = 17 * 256, places = 32;
    constexpr int advise_huge_pages = 14;
    if (bytes >= 2 * huge_page && boundary <= 256) {
      const size_t padded = bytes + places * stagger;
      if (detail::posix_memalign(&block, huge_page, padded) != 0) return nullptr;
      detail::madvise(block, padded, advise_huge_pages);
      // Arrays that all start on a page boundary would compete for the same cache sets.
      const uint64_t hash = reinterpret_cast<uintptr_t>(block) / huge_page * 0x9e3779b97f4a7c15;
      return static_cast<char*>(block) + (hash >> 32) % places * stagger;
    }
#endif
    if (detail::posix_memalign(&block, boundary, max(bytes, size_t(1))) != 0) return nullptr;
    return static_cast<char*>(block);
  }

  void* block_ = nullptr;
  char* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace fp
