// Allocating, clearing and copying host memory.
#pragma once

#include "error.hpp"
#include "spares.hpp"

namespace fp {

namespace detail {

int posix_memalign(void**, size_t, size_t) noexcept FP_C_SYMBOL(posix_memalign);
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

inline int64_t bytes_of(int64_t count, size_t element, const char* name) {
  int64_t bytes;
  if (__builtin_mul_overflow(max(count, 0), int64_t(element), &bytes) || bytes > INT64_MAX / 4) {
    fail("`%s` is too large: %lld elements of %zu bytes", name, (long long)count, element);
  }
  return bytes;
}

[[noreturn]] inline void out_of_memory(const char* name, int64_t bytes) {
  fail("out of memory: `%s` needs %lld bytes", name, (long long)bytes);
}

// The least alignment that `posix_memalign` takes and that is at least `alignment`.
inline size_t boundary_for(size_t alignment) {
  size_t boundary = sizeof(void*);
  while (boundary < alignment) boundary *= 2;
  return boundary;
}

// Arrays that all start on a page boundary would compete for the same cache sets, so they are set apart by this.
constexpr size_t stagger = 17 * 256;

// Null if there is no memory. `block` is what has to be freed.
inline char* obtain(size_t bytes, size_t boundary, void*& block) {
  size_t margin = 0;
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
  // Models read the level above the first, into a value that they don't use. A large block has a mapping of its own,
  // where that would crash or not by chance. Pages that are never touched take no memory.
  constexpr size_t own_mapping = 128 << 10, page = 4096, most_margin = 256 << 10;
  if (bytes >= own_mapping && boundary <= page) margin = min(bytes / 16 / page * page, most_margin);
  constexpr size_t huge_page = 2 << 20, places = 32;
  constexpr int advise_huge_pages = 14;
  if (bytes >= 2 * huge_page && boundary <= 256) {
    const size_t padded = bytes + places * stagger + 2 * margin;
    if (posix_memalign(&block, huge_page, padded) != 0) return nullptr;
    madvise(block, padded, advise_huge_pages);
    const uint64_t hash = reinterpret_cast<uintptr_t>(block) / huge_page * 0x9e3779b97f4a7c15;
    return static_cast<char*>(block) + margin + (hash >> 32) % places * stagger;
  }
#endif
  if (posix_memalign(&block, boundary, max(bytes, size_t(1)) + 2 * margin) != 0) return nullptr;
  return static_cast<char*>(block) + margin;
}

// The same, from the spares if there are any and they have a piece that will do.
inline Memory obtain(int64_t bytes, size_t boundary, Spares* spares) {
  Memory memory = spares ? spares->take(bytes, boundary) : Memory();
  if (memory.data) return memory;
  memory.data = obtain(size_t(bytes), boundary, memory.block);
  return memory.data ? Memory{memory.block, memory.data, bytes} : Memory();
}

inline void give_up(Memory memory, Spares* spares) { spares ? spares->give(memory) : free(memory.block); }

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
  explicit HostBuffer(Spares* spares) : spares_(spares) {}
  ~HostBuffer() { detail::give_up(memory_, spares_); }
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
    detail::give_up(memory_, spares_);
    memory_ = {};
    capacity_ = 0;
  }

  int64_t capacity() const { return capacity_; }

 private:
  __attribute__((noinline)) void* resize(int64_t count, size_t element, size_t alignment,
                                         const char* name, bool keep) {
    int64_t bytes = detail::bytes_of(count, element, name);
    const size_t boundary = detail::boundary_for(alignment);
    char* const old = memory_.data;
    if (old && bytes <= capacity_ && reinterpret_cast<uintptr_t>(old) % boundary == 0) return old;
    if (!keep) release();
    bytes = max(bytes, capacity_);
    const detail::Memory memory = detail::obtain(bytes, boundary, spares_);
    if (!memory.data) detail::out_of_memory(name, bytes);
    if (keep) {
      if (old) __builtin_memcpy(memory.data, old, size_t(capacity_));
      __builtin_memset(memory.data + capacity_, 0, size_t(bytes - capacity_));
    }
    release();
    memory_ = memory;
    capacity_ = bytes;
    return memory.data;
  }

  detail::Memory memory_;
  int64_t capacity_ = 0;
  Spares* spares_ = nullptr;
};

}  // namespace fp
