// Memory that temporaries have finished with. To use it again spares the next call its page faults.
#pragma once

#include "threads.hpp"

namespace fp {

namespace detail {

void free(void*) noexcept FP_C_SYMBOL(free);

// A piece of the heap. `block` is what has to be freed, and `data` has room for `bytes`.
struct Memory {
  void* block = nullptr;
  char* data = nullptr;
  int64_t bytes = 0;
};

}  // namespace detail

// It grows only by what is needed beyond all that it holds, so it stays near the most that was ever live at once.
class Spares {
 public:
  Spares() = default;
  ~Spares() {
    while (count_) detail::free(kept_[--count_].block);
  }
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;

  // The smallest piece that will do. If there is none, about as much is freed as the caller is going to allocate.
  __attribute__((noinline)) detail::Memory take(int64_t bytes, size_t boundary) {
    if (bytes < least) return {};
    const detail::SpinGuard guard(is_locked_);
    int best = -1;
    for (int at = 0; at < count_; ++at) {
      const bool fits = kept_[at].bytes >= bytes && reinterpret_cast<uintptr_t>(kept_[at].data) % boundary == 0;
      if (fits && (best < 0 || kept_[at].bytes <= kept_[best].bytes)) best = at;
    }
    if (best >= 0) return remove(best);
    while (count_ && bytes > 0) {
      const detail::Memory oldest = remove(0);
      detail::free(oldest.block);
      bytes -= oldest.bytes;
    }
    return {};
  }

  __attribute__((noinline)) void give(detail::Memory memory) {
    if (memory.bytes >= least) {
      const detail::SpinGuard guard(is_locked_);
      if (count_ < most) return void(kept_[count_++] = memory);
    }
    detail::free(memory.block);
  }

 private:
  // The C library keeps smaller pieces itself. AddressSanitizer sees the bounds only of a new one.
#ifdef __SANITIZE_ADDRESS__
  static constexpr int64_t least = INT64_MAX;
#else
  static constexpr int64_t least = 64 << 10;
#endif
  static constexpr int most = 512;

  detail::Memory remove(int at) {
    const detail::Memory memory = kept_[at];
    for (--count_; at < count_; ++at) kept_[at] = kept_[at + 1];
    return memory;
  }

  detail::Memory kept_[most];
  int count_ = 0;
  bool is_locked_ = false;
};

}  // namespace fp
