// Conflicting writes in a kernel: atomic updates of any type, and reductions that need few of them.
#pragma once

#include "launch.hpp"

namespace fp::gpu {

// The operations that may be regrouped.
#define FP_GPU_OPERATION(Name, result) \
  struct Name {                        \
    template <class T> FP_HD T operator()(T a, T b) const { return T(result); } \
  };
FP_GPU_OPERATION(Sum, a + b)
FP_GPU_OPERATION(Product, a * b)
FP_GPU_OPERATION(Min, fp::min(a, b))
FP_GPU_OPERATION(Max, fp::max(a, b))
FP_GPU_OPERATION(BitAnd, a & b)
FP_GPU_OPERATION(BitOr, a | b)
FP_GPU_OPERATION(BitXor, a ^ b)
FP_GPU_OPERATION(LogicalAnd, a && b)
FP_GPU_OPERATION(LogicalOr, a || b)
#undef FP_GPU_OPERATION

namespace detail {

using fp::detail::either;
using fp::detail::is_complex;
using fp::detail::is_integer;
using fp::detail::one_of;
using fp::detail::same;

__device__ inline void copy_bytes(void* to, const void* from, size_t count) {
#if defined(__CUDACC__) && !defined(__clang__)
  memcpy(to, from, count);
#else
  __builtin_memcpy(to, from, count);
#endif
}

// Updates a value that lies within one aligned word, by compare-and-swap on that word.
template <class Word, class T, class V, class Combine> __device__ void update_in_word(T* target, V value, Combine combine) {
  const size_t offset = sizeof(T) < sizeof(Word) ? reinterpret_cast<uintptr_t>(target) % sizeof(Word) : 0;
  Word* const word = reinterpret_cast<Word*>(reinterpret_cast<char*>(target) - offset);
  const Word mask = Word(~Word(0)) >> (8 * (sizeof(Word) - sizeof(T))) << (8 * offset);
  Word seen;
  copy_bytes(&seen, word, sizeof seen);
  for (;;) {
    Word bits = seen >> (8 * offset);
    T element;
    copy_bytes(&element, &bits, sizeof element);
    element = T(combine(element, value));
    copy_bytes(&bits, &element, sizeof element);
    const Word expected = seen;
    seen = atomicCAS(word, expected, (expected & ~mask) | (bits << (8 * offset) & mask));
    if (seen == expected) return;
  }
}

constexpr int lock_count = 1024;
[[maybe_unused]] static __device__ int locks[lock_count];

// Updates a value that no atomic instruction covers. Its bytes are read and written past the caches.
template <class T, class V, class Combine> __device__ void update_under_lock(T* target, V value, Combine combine) {
  using Piece = either<alignof(T) % 4 == 0, unsigned, unsigned char>;
  constexpr size_t count = sizeof(T) / sizeof(Piece);
  int* const lock = &locks[reinterpret_cast<uintptr_t>(target) / sizeof(T) % lock_count];
  volatile Piece* const memory = reinterpret_cast<volatile Piece*>(target);
  // Lanes of one warp may run in lockstep, so the holder must let go before the others try again. Being volatile,
  // the flag keeps the compiler from moving the update out of the loop.
  for (volatile bool done = false; !done;) {
    if (atomicCAS(lock, 0, 1) != 0) continue;
    __threadfence();
    Piece pieces[count];
    T element;
    for (size_t i = 0; i < count; ++i) pieces[i] = memory[i];
    copy_bytes(&element, pieces, sizeof element);
    element = T(combine(element, value));
    copy_bytes(pieces, &element, sizeof element);
    for (size_t i = 0; i < count; ++i) memory[i] = pieces[i];
    __threadfence();
    atomicExch(lock, 0);
    done = true;
  }
}

}  // namespace detail

// Sets `*target = combine(*target, value)` as one step, with the device's own instruction where it has one.
template <class T, class V, class Combine> __device__ void atomic_update(T* target, V value, Combine combine) {
  using namespace detail;
  using Word = either<sizeof(T) == 8, unsigned long long, unsigned>;
  constexpr bool is_word = is_integer<T> && sizeof(T) >= 4;
  if constexpr (same<Combine, Sum> && is_complex<T>) {
    gpu::atomic_update(&target->re, value.re, combine);
    gpu::atomic_update(&target->im, value.im, combine);
  } else if constexpr (same<Combine, Sum> && one_of<T, float, double>) {
    atomicAdd(target, value);
  } else if constexpr (same<Combine, Sum> && is_word) {
    atomicAdd(reinterpret_cast<Word*>(target), Word(value));
  } else if constexpr (same<Combine, Min> && one_of<T, int, unsigned>) {
    atomicMin(target, value);
  } else if constexpr (same<Combine, Max> && one_of<T, int, unsigned>) {
    atomicMax(target, value);
  } else if constexpr (same<Combine, BitAnd> && is_word) {
    atomicAnd(reinterpret_cast<Word*>(target), Word(value));
  } else if constexpr (same<Combine, BitOr> && is_word) {
    atomicOr(reinterpret_cast<Word*>(target), Word(value));
  } else if constexpr (same<Combine, BitXor> && is_word) {
    atomicXor(reinterpret_cast<Word*>(target), Word(value));
  } else if constexpr (sizeof(T) <= 8 && alignof(T) == sizeof(T)) {
    update_in_word<Word>(target, value, combine);
  } else {
    update_under_lock(target, value, combine);
  }
}

constexpr int most_warps = 32;

// The values of all the block's threads, combined in their order. All must call it, and all get the result.
template <class T, class Combine> __device__ T across_block(T value, Combine combine) {
  constexpr int words = (sizeof(T) + 3) / 4;
  unsigned* const of_warp = vendor::shared_words<most_warps * words>();
  const int thread = thread_in_block(), lane = thread % warpSize;
  const int lanes = fp::min(int(warpSize), threads_in_block() - (thread - lane));
  T other;
  for (int distance = 1; distance < lanes; distance *= 2) {
    unsigned packed[words] = {};
    detail::copy_bytes(packed, &value, sizeof value);
    for (unsigned& word : packed) word = vendor::shuffle_down(word, distance, lanes);
    detail::copy_bytes(&other, packed, sizeof other);
    if (lane + distance < lanes) value = T(combine(value, other));
  }
  if (lane == 0) detail::copy_bytes(of_warp + thread / warpSize * words, &value, sizeof value);
  __syncthreads();
  detail::copy_bytes(&value, of_warp, sizeof value);
  for (int warp = 1; warp * warpSize < threads_in_block(); ++warp) {
    detail::copy_bytes(&other, of_warp + warp * words, sizeof other);
    value = T(combine(value, other));
  }
  __syncthreads();
  return value;
}

// One thread's share of a reduction into one address. A thread that adds nothing writes nothing, so no identity is needed.
template <class T, class Combine> class Partial {
 public:
  __device__ void add(T value) {
    value_ = any_ ? Combine()(value_, value) : value;
    any_ = true;
  }

  __device__ void write_by_thread(T* target) const {
    if (any_) gpu::atomic_update(target, value_, Combine());
  }

  // For a target that is the same along x. All threads with this thread's y and z must call it.
  __device__ void write_by_row(T* target) {
    if (blockDim.x % warpSize == 0) gather_in_warp(warpSize);
    write_by_thread(target);
  }

  // For a target that is the same in the whole block. All its threads must call it.
  __device__ void write_by_block(T* target) {
    unsigned* const of_warp = vendor::shared_words<most_warps * words>();
    const int thread = thread_in_block(), warp = thread / warpSize, warps = (threads_in_block() + warpSize - 1) / warpSize;
    const int lanes = fp::min(int(warpSize), threads_in_block() - warp * int(warpSize));
    gather_in_warp(lanes);
    if (thread % warpSize == 0) pack(of_warp + warp * words);
    __syncthreads();
    if (thread > 0 && thread < warps) absorb(of_warp + thread * words);
    if (warp == 0 && warps > 1) gather_in_warp(lanes);
    __syncthreads();
    if (thread == 0) write_by_thread(target);
  }

 private:
  // The value, then the flag.
  static constexpr int words = (sizeof(T) + 3) / 4 + 1;

  __device__ void pack(unsigned* packed) const {
    packed[words - 2] = 0;
    detail::copy_bytes(packed, &value_, sizeof value_);
    packed[words - 1] = any_;
  }

  __device__ void absorb(const unsigned* packed) {
    T value;
    detail::copy_bytes(&value, packed, sizeof value);
    if (packed[words - 1]) add(value);
  }

  // Moves the shares of the warp's `lanes` lanes to the first.
  __device__ void gather_in_warp(int lanes) {
    const int lane = thread_in_block() % warpSize;
    for (int distance = warpSize / 2; distance > 0; distance /= 2) {
      unsigned packed[words];
      pack(packed);
      for (unsigned& word : packed) word = vendor::shuffle_down(word, distance, lanes);
      if (lane + distance < lanes) absorb(packed);
    }
    any_ = any_ && lane == 0;
  }

  T value_{};
  bool any_ = false;
};

}  // namespace fp::gpu
