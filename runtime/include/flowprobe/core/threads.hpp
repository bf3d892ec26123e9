// Dividing work among threads, and atomic updates.
#pragma once

#include "arithmetic.hpp"

namespace fp {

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

}  // namespace fp
