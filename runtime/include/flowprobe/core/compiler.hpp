// Macros that hide the differences between host, CUDA and HIP compilers.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define FP_HD __host__ __device__
#define FP_LIBM(name) ::name
#else
#define FP_HD
#define FP_LIBM(name) __builtin_##name
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define FP_DEVICE_PASS 1
#endif

#define FP_EXPORT extern "C" __attribute__((visibility("default")))
// For a name that the code of other graphs has too, even in the same program.
#define FP_SHARED_EXPORT FP_EXPORT __attribute__((weak))

#define FP_QUOTE_TOKENS(...) #__VA_ARGS__
#define FP_QUOTE(...) FP_QUOTE_TOKENS(__VA_ARGS__)

// Binds a declaration to a C symbol. It needs no header and cannot clash with one.
#define FP_C_SYMBOL(name) __asm__(FP_QUOTE(__USER_LABEL_PREFIX__) FP_QUOTE(name))

#ifdef _OPENMP
#define FP_OMP(...) _Pragma(FP_QUOTE_TOKENS(omp __VA_ARGS__))
#else
#define FP_OMP(...)
#endif
