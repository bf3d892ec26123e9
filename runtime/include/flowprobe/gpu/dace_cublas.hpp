// What the tasklets of DaCe's cuBLAS expansions find in `__state->cublas_handle`.
#pragma once

#include "dace_handle.hpp"

#include <cublas_v2.h>

struct __half;

namespace dace::blas {

inline void CheckCublasError(int status) { fp::gpu::check_library(status, "cuBLAS"); }

// The tasklets take it that factors and results are in device memory.
struct Cublas {
  using Handle = cublasHandle_t;
  static void create(Handle& handle) {
    CheckCublasError(cublasCreate(&handle));
    CheckCublasError(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  }
  static void destroy(Handle handle) { (void)cublasDestroy(handle); }
};

class CublasHandle : public fp::gpu::LibraryHandle<Cublas> {
 public:
  ~CublasHandle() { (void)cudaFree(factors_); }

  CublasHandle& Constants(int = -1) {
    const Factors values;
    const bool failed = !factors_ && (cudaMalloc(reinterpret_cast<void**>(&factors_), sizeof values) ||
                                      cudaMemcpy(factors_, &values, sizeof values, cudaMemcpyHostToDevice) || cudaDeviceSynchronize());
    if (failed) fp::fail("cannot put the factors for cuBLAS on the device: %s", cudaGetErrorString(cudaGetLastError()));
    return *this;
  }

#define FP_FACTORS(Name, T, one)                                                       \
  const T* Name##Zero() const { return reinterpret_cast<const T*>(factors_->zero); } \
  const T* Name##Pone() const { return reinterpret_cast<const T*>(factors_->one); }
  FP_FACTORS(Half, __half, one16)
  FP_FACTORS(Float, float, one32)
  FP_FACTORS(Double, double, one64)
  FP_FACTORS(Complex64, cuComplex, one32)
  FP_FACTORS(Complex128, cuDoubleComplex, one64)
#undef FP_FACTORS

 private:
  // Each is a real number, and with the zero after it a complex one.
  struct Factors {
    double zero[2] = {0, 0}, one64[2] = {1, 0};
    float one32[2] = {1, 0};
    uint16_t one16[1] = {0x3c00};
  };
  Factors* factors_ = nullptr;
};

}  // namespace dace::blas
