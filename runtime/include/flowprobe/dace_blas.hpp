// The complex factors whose addresses DaCe's expansions pass to CBLAS.
#pragma once

#include "complex.hpp"

namespace dace::blas {

struct BlasConstants {
  static BlasConstants Get() { return {}; }
  static const fp::complex64* Complex64Zero() { return &factor<fp::complex64, 0>; }
  static const fp::complex64* Complex64Pone() { return &factor<fp::complex64, 1>; }
  static const fp::complex128* Complex128Zero() { return &factor<fp::complex128, 0>; }
  static const fp::complex128* Complex128Pone() { return &factor<fp::complex128, 1>; }

 private:
  template <class T, int Value> static constexpr T factor{Value, 0};
};

}  // namespace dace::blas
