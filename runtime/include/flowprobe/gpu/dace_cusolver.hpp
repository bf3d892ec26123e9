// What the tasklets of DaCe's cuSOLVER expansions find in `__state->cusolverDn_handle`.
#pragma once

#include "dace_handle.hpp"

#include <cusolverDn.h>

namespace dace::lapack {

inline void CheckCusolverDnError(int status) { fp::gpu::check_library(status, "cuSOLVER"); }

struct CusolverDn {
  using Handle = cusolverDnHandle_t;
  static void create(Handle& handle) { CheckCusolverDnError(cusolverDnCreate(&handle)); }
  static void destroy(Handle handle) { (void)cusolverDnDestroy(handle); }
};

using CusolverDnHandle = fp::gpu::LibraryHandle<CusolverDn>;

}  // namespace dace::lapack
