// The queue behind a stream container.
#pragma once

#include "core.hpp"

namespace fp {

// First in, first out, without a bound. Any number of threads may push and pop at once.
template <class T> class Stream {
 public:
  void push(const T& value) { push(&value, 1); }

  void push(const T* values, int64_t count) {
    if (count <= 0) return;
    const detail::SpinGuard guard(locked_);
    if (tail_ + count > capacity_) make_room(count);
    for (int64_t i = 0; i < count; ++i) items_[tail_++] = values[i];
  }

  // Takes the oldest element. Returns false, and leaves `value` alone, if there is none.
  bool pop(T& value) { return drain(&value, 1, 1) == 1; }

  // Takes up to `count` elements, and returns how many there were.
  int64_t pop(T* values, int64_t count) { return drain(values, 1, count); }

  // Moves up to `capacity` elements to `target`, `stride` apart, and returns how many there were.
  int64_t drain(T* target, int64_t stride, int64_t capacity) {
    const detail::SpinGuard guard(locked_);
    const int64_t count = max(min(capacity, tail_ - head_), 0);
    for (int64_t i = 0; i < count; ++i) target[i * stride] = items_[head_++];
    return count;
  }

  int64_t size() const {
    const detail::SpinGuard guard(locked_);
    return tail_ - head_;
  }

  bool empty() const { return size() == 0; }

 private:
  // Leaves at least half of the block free, so that each element is moved a bounded number of times.
  void make_room(int64_t count) {
    const int64_t held = tail_ - head_, wanted = max(2 * (held + count), capacity_, 16);
    items_ = memory_.ensure<T>(wanted, "stream");
    capacity_ = wanted;
    __builtin_memmove(static_cast<void*>(items_), items_ + head_, size_t(held) * sizeof(T));
    head_ = 0;
    tail_ = held;
  }

  HostBuffer memory_;
  T* items_ = nullptr;
  int64_t head_ = 0, tail_ = 0, capacity_ = 0;
  mutable bool locked_ = false;
};

// Takes the oldest element, which has to be there: the nodes of a state run one after another.
template <class T> T next(Stream<T>& stream) {
  T value{};
  if (!stream.pop(value)) fail("a stream is read while it is empty");
  return value;
}

// Owns an array of objects, as `HostBuffer` does one of plain values.
class Objects {
 public:
  Objects() = default;
  ~Objects() { release(); }
  Objects(const Objects&) = delete;
  Objects& operator=(const Objects&) = delete;

  template <class T> T* allocate(int64_t count, const char*, size_t) {
    release();
    objects_ = new T[max(count, 1)];
    destroy_ = [](void* objects) { delete[] static_cast<T*>(objects); };
    count_ = count;
    return static_cast<T*>(objects_);
  }

  template <class T> T* ensure(int64_t count, const char* name, size_t alignment) {
    return objects_ && count <= count_ ? static_cast<T*>(objects_) : allocate<T>(count, name, alignment);
  }

  void release() {
    if (objects_) destroy_(objects_);
    objects_ = nullptr;
  }

 private:
  void* objects_ = nullptr;
  void (*destroy_)(void*) = nullptr;
  int64_t count_ = 0;
};

}  // namespace fp
