// The one routine that we use of cuBLAS or rocBLAS: a batch of column-major matrix products.
#pragma once

#include "../complex.hpp"
#include "context.hpp"

#ifndef FLOWPROBE_GPU_HIP
#include <cublas_v2.h>
#elif __has_include(<rocblas/rocblas.h>)
#include <rocblas/rocblas.h>
#else
#include <rocblas.h>
#endif

namespace fp::gpu::blas {

using Handle = FP_GPU_EITHER(cublasHandle_t, rocblas_handle);

template <class T> constexpr bool supports = fp::detail::one_of<T, float, double, complex64, complex128>;

struct Operand {
  const void* data;
  bool transposed;
  int leading;
  int64_t batch_stride;
};

// The library's routine for a type, and its own name for that type.
template <class T> struct Routine;
#define FP_GPU_ROUTINE(T, Theirs, function) \
  template <> struct Routine<T> {           \
    using Number = Theirs;                  \
    static constexpr auto call = function;  \
  };
FP_GPU_ROUTINE(float, float, FP_GPU_EITHER(cublasSgemmStridedBatched, rocblas_sgemm_strided_batched))
FP_GPU_ROUTINE(double, double, FP_GPU_EITHER(cublasDgemmStridedBatched, rocblas_dgemm_strided_batched))
FP_GPU_ROUTINE(complex64, FP_GPU_EITHER(cuComplex, rocblas_float_complex),
               FP_GPU_EITHER(cublasCgemmStridedBatched, rocblas_cgemm_strided_batched))
FP_GPU_ROUTINE(complex128, FP_GPU_EITHER(cuDoubleComplex, rocblas_double_complex),
               FP_GPU_EITHER(cublasZgemmStridedBatched, rocblas_zgemm_strided_batched))
#undef FP_GPU_ROUTINE

inline void check(Context& context, int status, const char* action, const char* element) {
  if (status == 0) return;
  context.record_error(FP_GPU(ErrorUnknown));
  (void)FP_GPU(DeviceSynchronize)();
  fail("%s: %s failed with %s status %d", element, action, FP_GPU_EITHER("cuBLAS", "rocBLAS"), status);
}

// A handle has one workspace, which products on two streams must not share. So each stream gets its own.
class Handles {
 public:
  ~Handles() {
    for (int i = 0; i < count_; ++i) (void)FP_GPU_EITHER(cublasDestroy, rocblas_destroy_handle)(handles_[i]);
  }

  Handle on(Context& context, Stream stream, const char* element) {
    for (int i = 0; i < count_; ++i) {
      if (streams_[i] == stream) return handles_[i];
    }
    const vendor::BesideCapture beside;
    const int at = next_;
    if (at < count_) {
      context.wait_for_device(element);
    } else {
      check(context, FP_GPU_EITHER(cublasCreate, rocblas_create_handle)(&handles_[at]), "starting the BLAS library", element);
      ++count_;
    }
    check(context, FP_GPU_EITHER(cublasSetStream, rocblas_set_stream)(handles_[at], stream), "choosing the BLAS stream", element);
    streams_[at] = stream;
    next_ = (at + 1) % most;
    return handles_[at];
  }

 private:
  // A caller that brings ever new streams gets the oldest handle again.
  static constexpr int most = 2 * Context::max_streams;

  Handle handles_[most] = {};
  Stream streams_[most] = {};
  int count_ = 0, next_ = 0;
};

inline Handle handle_for(Context& context, Stream stream, const char* element) {
  if (!context.blas) {
    context.blas = new Handles;
    context.destroy_blas = [](void* all) { delete static_cast<Handles*>(all); };
  }
  return static_cast<Handles*>(context.blas)->on(context, stream, element);
}

template <class T>
void gemm(Context& context, int stream, const char* element, int batch, int m, int n, int k, T alpha, Operand a, Operand b, T beta,
          Operand c) {
  using Number = typename Routine<T>::Number;
  const auto operation = [](const Operand& operand) {
    return operand.transposed ? FP_GPU_EITHER(CUBLAS_OP_T, rocblas_operation_transpose)
                              : FP_GPU_EITHER(CUBLAS_OP_N, rocblas_operation_none);
  };
  const auto numbers = [](const void* data) { return static_cast<Number*>(const_cast<void*>(data)); };
  alignas(16) const T scale = alpha;
  alignas(16) const T keep = beta;
  context.submit(stream, "the matrix product", element, [&](Stream on) {
    check(context,
          Routine<T>::call(handle_for(context, on, element), operation(a), operation(b), m, n, k, numbers(&scale), numbers(a.data),
                           a.leading, a.batch_stride, numbers(b.data), b.leading, b.batch_stride, numbers(&keep), numbers(c.data),
                           c.leading, c.batch_stride, batch),
          "the matrix product", element);
    return FP_GPU(Success);
  });
}

}  // namespace fp::gpu::blas
