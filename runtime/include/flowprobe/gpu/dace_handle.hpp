// The handle of a vendor's library, as the tasklets that DaCe expands library nodes into ask for it.
#pragma once

#include "context.hpp"

#if defined(FLOWPROBE_EMULATE) && __has_include(<cublas_api.h>)
#error "the emulator cannot call NVIDIA's libraries: save the graph with its library nodes unexpanded"
#endif

namespace fp::gpu {

inline void check_library(int status, const char* library) {
  if (status != 0) fail("a call of %s failed with status %d", library, status);
}

// It is made on first use. `Library` has a `Handle`, and functions to `create` and `destroy` one.
template <class Library> class LibraryHandle {
 public:
  LibraryHandle() = default;
  LibraryHandle(const LibraryHandle&) = delete;
  LibraryHandle& operator=(const LibraryHandle&) = delete;
  ~LibraryHandle() {
    if (handle_) Library::destroy(handle_);
  }

  // DaCe 1.0 passes a device, or -1 for the current one.
  typename Library::Handle& Get(int device = -1) {
    int current = -1;
    if (device >= 0 && (FP_GPU(GetDevice)(&current) != FP_GPU(Success) || device != current)) {
      fail("a library node is placed on device %d, but the graph runs on device %d", device, current);
    }
    if (!handle_) Library::create(handle_);
    return handle_;
  }

 private:
  typename Library::Handle handle_ = nullptr;
};

}  // namespace fp::gpu
