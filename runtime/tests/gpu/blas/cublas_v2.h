// A stand-in for cuBLAS on the emulator. It checks its arguments as BLAS does, and computes by the definition.
#pragma once

#include <cuda_runtime.h>

#include "flowprobe/complex.hpp"

using cuComplex = fp::complex64;
using cuDoubleComplex = fp::complex128;
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST;
  // Every product writes it, so the emulator objects if two streams share a handle without an order.
  char* workspace = nullptr;
};
using cublasHandle_t = cublasContext*;

inline int cublasCreate(cublasHandle_t* handle) { return *handle = new cublasContext, cudaMalloc(&(*handle)->workspace, 1); }
inline int cublasDestroy(cublasHandle_t handle) { return cudaFree(handle->workspace), delete handle, 0; }
inline int cublasSetStream(cublasHandle_t handle, cudaStream_t stream) { return handle->stream = stream, 0; }
inline int cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) { return handle->mode = mode, 0; }

template <class T>
__global__ void reference_gemm(cublasOperation_t op_a, cublasOperation_t op_b, dim3 size, int k, T alpha, const T* a, int lda,
                               long long step_a, const T* b, int ldb, long long step_b, T beta, T* c, int ldc, long long step_c,
                               const T* device_alpha, const T* device_beta, char*) {
  if (device_alpha) alpha = *device_alpha, beta = *device_beta;
  for (unsigned flat = 0; flat < size.x * size.y * size.z; ++flat) {
    const int i = flat % size.x, j = flat / size.x % size.y, item = flat / size.x / size.y;
    T sum = T(0), &result = c[item * step_c + i + j * ldc];
    for (int l = 0; l < k; ++l) {
      sum += a[item * step_a + (op_a ? l + i * lda : i + l * lda)] * b[item * step_b + (op_b ? j + l * ldb : l + j * ldb)];
    }
    result = beta == T(0) ? alpha * sum : alpha * sum + beta * result;
  }
}

template <class T>
int stand_in_gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, const T* alpha, const T* a,
                  int lda, long long step_a, const T* b, int ldb, long long step_b, const T* beta, T* c, int ldc, long long step_c,
                  int batch) {
  constexpr int invalid_value = 7;
  if (lda < (op_a ? k : m) || ldb < (op_b ? n : k) || ldc < m) return invalid_value;
  dim3 size(m, n, batch);
  T factors[2] = {};
  if (handle->mode == CUBLAS_POINTER_MODE_HOST) factors[0] = *alpha, factors[1] = *beta, alpha = beta = nullptr;
  void* args[] = {&op_a, &op_b, &size, &k, &factors[0], &a, &lda, &step_a, &b, &ldb, &step_b, &factors[1], &c, &ldc, &step_c, &alpha, &beta,
                  &handle->workspace};
  flowprobe::emulate::label_next("cuBLAS");
  return cudaLaunchKernel(reference_gemm<T>, dim3(1), dim3(1), args, 0, handle->stream);
}

constexpr auto cublasSgemmStridedBatched = stand_in_gemm<float>;
constexpr auto cublasDgemmStridedBatched = stand_in_gemm<double>;
constexpr auto cublasCgemmStridedBatched = stand_in_gemm<cuComplex>;
constexpr auto cublasZgemmStridedBatched = stand_in_gemm<cuDoubleComplex>;
