// Owners of device and pinned memory.
#pragma once

#include "context.hpp"

namespace fp::gpu {

enum class Memory {
  // Device memory that is pooled if the call does not wait for the device, since to free any other kind would.
  device,
  // Device memory that outlives the call.
  lasting,
  // Device memory that is taken and returned in the order of a stream, without stopping the device.
  pooled,
  pinned,
};

// Owns the memory of one array. `element` names it in errors.
template <Memory kind> class Buffer {
 public:
  Buffer() = default;
  ~Buffer() {
    if (data_) context_->record_error(give_back());
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // Room for `count` elements with undefined values. The present block is kept if it will do.
  template <class T> T* allocate(Context& context, int64_t count, const char* element, int stream = 0) {
    const int64_t bytes = size_of(count, sizeof(T), element);
    if (bytes > capacity_) {
      release();
      obtain(context, bytes, element, stream);
    }
    return static_cast<T*>(data_);
  }

  // Room for `count` elements: those that were there keep their values, and new ones are zero.
  template <class T> T* ensure(Context& context, int64_t count, const char* element) {
    const int64_t bytes = size_of(count, sizeof(T), element);
    if (bytes > capacity_) grow(context, bytes, element);
    return static_cast<T*>(data_);
  }

  void release() {
    if (data_) context_->check(give_back(), "freeing memory", element_);
  }

 private:
  // Never zero, so that an empty array has an address too.
  static int64_t size_of(int64_t count, size_t size, const char* element) {
    if (count > INT64_MAX / 2 / int64_t(size)) fail("%s is too large: %lld elements of %zu bytes", element, (long long)count, size);
    return max(count, 1) * int64_t(size);
  }

  void obtain(Context& context, int64_t bytes, const char* element, int stream) {
    context_ = &context;
    element_ = element;
    stream_ = stream;
    is_pooled_ = kind == Memory::pooled || (kind == Memory::device && context.runs_ahead());
    void* data = nullptr;
    Status status = request(data, bytes);
    if (status != FP_GPU(Success) && context.spares.clear()) (void)FP_GPU(GetLastError)(), status = request(data, bytes);
    if (status != FP_GPU(Success)) {
      char action[64];
      __builtin_snprintf(action, sizeof action, "allocating %lld bytes", (long long)bytes);
      context.check(status, action, element);
    }
    data_ = data;
    capacity_ = bytes;
  }

  Status request(void*& data, int64_t& bytes) {
    const Stream stream = context_->streams[stream_];
    if (is_pooled_ && context_->limits.memory_pools) {
      context_->keep_pooled_memory(element_);
      vendor::label_next(element_);
      return FP_GPU(MallocAsync)(&data, size_t(bytes), stream);
    }
    if (is_pooled_ && (data = context_->spares.take(bytes, stream))) return FP_GPU(Success);
    // What is allocated here stays with the state, so a captured call may go on using it.
    const vendor::BesideCapture beside;
    vendor::label_next(element_);
    return kind == Memory::pinned ? vendor::allocate_pinned(&data, size_t(bytes)) : FP_GPU(Malloc)(&data, size_t(bytes));
  }

  void grow(Context& context, int64_t bytes, const char* element) {
    Buffer old;
    old.context_ = context_, old.element_ = element_, old.data_ = data_, old.capacity_ = capacity_, old.is_pooled_ = is_pooled_;
    data_ = nullptr, capacity_ = 0;
    obtain(context, bytes, element, 0);
    if constexpr (kind == Memory::pinned) {
      if (old.data_) context.wait_for_device(element);
      __builtin_memset(data_, 0, size_t(bytes));
      if (old.data_) __builtin_memcpy(data_, old.data_, size_t(old.capacity_));
    } else {
      context.submit(0, "zeroing", element, [&](Stream on) { return FP_GPU(MemsetAsync)(data_, 0, size_t(bytes), on); });
      if (!old.data_) return;
      context.submit(0, "copying", element, [&](Stream on) {
        return FP_GPU(MemcpyAsync)(data_, old.data_, size_t(old.capacity_), FP_GPU(MemcpyDeviceToDevice), on);
      });
    }
    old.release();
  }

  Status give_back() {
    void* const data = data_;
    const int64_t bytes = capacity_;
    const Stream stream = context_->streams[stream_];
    data_ = nullptr;
    capacity_ = 0;
    if (kind == Memory::pinned) return vendor::free_pinned(data);
    if (is_pooled_ && context_->limits.memory_pools) return FP_GPU(FreeAsync)(data, stream);
    if (is_pooled_ && context_->spares.keep(data, bytes, stream, settings::pool_bytes)) return FP_GPU(Success);
    return FP_GPU(Free)(data);
  }

  Context* context_ = nullptr;
  const char* element_ = nullptr;
  void* data_ = nullptr;
  int64_t capacity_ = 0;
  int stream_ = 0;
  bool is_pooled_ = false;
};

using DeviceBuffer = Buffer<Memory::device>;
using LastingBuffer = Buffer<Memory::lasting>;
using PooledBuffer = Buffer<Memory::pooled>;
using PinnedBuffer = Buffer<Memory::pinned>;

// Sets every byte of `count` elements of device memory to zero.
template <class T> void zero(Context& context, int stream, const char* element, T* target, int64_t count) {
  if (count <= 0) return;
  context.submit(stream, "zeroing", element, [&](Stream on) { return FP_GPU(MemsetAsync)(target, 0, size_t(count) * sizeof(T), on); });
}

// An array that one thread of a kernel owns, and whose size only that thread knows. It comes from the device's heap.
class ThreadBuffer {
 public:
  ThreadBuffer() = default;
  __device__ ~ThreadBuffer() { release(); }
  ThreadBuffer(const ThreadBuffer&) = delete;
  ThreadBuffer& operator=(const ThreadBuffer&) = delete;

  template <class T> __device__ T* allocate(int64_t count) { return ensure<T>(count); }

  // Room for `count` elements: those that were there keep their values, and new ones are zero.
  template <class T> __device__ T* ensure(int64_t count) {
    const int64_t bytes = max(count, 1) * int64_t(sizeof(T));
    if (bytes > capacity_) {
      char* const data = static_cast<char*>(::malloc(size_t(bytes)));
      if (!data) vendor::trap();
      for (int64_t i = 0; i < bytes; ++i) data[i] = i < capacity_ ? static_cast<char*>(data_)[i] : 0;
      release();
      data_ = data;
      capacity_ = bytes;
    }
    return static_cast<T*>(data_);
  }

  __device__ void release() {
    if (data_) ::free(data_);
    data_ = nullptr;
    capacity_ = 0;
  }

 private:
  void* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace fp::gpu

// For callers that have no GPU library of their own, or that call an emulated graph. The graph's source uses it once.
#define FP_GPU_MEMORY_EXPORTS(graph)                                                                             \
  FP_EXPORT const char* flowprobe_device_problem_##graph() { return fp::gpu::device_problem(); }                 \
  FP_EXPORT void* flowprobe_device_alloc_##graph(size_t bytes) {                                                 \
    void* data = nullptr;                                                                                        \
    return FP_GPU(Malloc)(&data, bytes ? bytes : 1) == FP_GPU(Success) ? data : nullptr;                         \
  }                                                                                                              \
  FP_EXPORT int flowprobe_device_copy_##graph(void* to, const void* from, size_t bytes, int to_device) {         \
    if (const int status = FP_GPU(DeviceSynchronize)()) return status;                                           \
    return FP_GPU(Memcpy)(to, from, bytes, to_device ? FP_GPU(MemcpyHostToDevice) : FP_GPU(MemcpyDeviceToHost)); \
  }                                                                                                              \
  FP_EXPORT void flowprobe_device_free_##graph(void* data) { (void)FP_GPU(Free)(data); }                         \
  FP_SHARED_EXPORT const char* flowprobe_device_problem() { return flowprobe_device_problem_##graph(); }         \
  FP_SHARED_EXPORT void* flowprobe_device_alloc(size_t bytes) { return flowprobe_device_alloc_##graph(bytes); }  \
  FP_SHARED_EXPORT int flowprobe_device_copy(void* to, const void* from, size_t bytes, int to_device) {          \
    return flowprobe_device_copy_##graph(to, from, bytes, to_device);                                            \
  }                                                                                                              \
  FP_SHARED_EXPORT void flowprobe_device_free(void* data) { flowprobe_device_free_##graph(data); }
