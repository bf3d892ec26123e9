// How to call the system's BLAS and LAPACK, and the rule for when they get the work.
//
// FP_HAVE_BLAS and FP_HAVE_LAPACK say that those libraries are linked, with 32-bit integers.
// FP_BLAS_ALWAYS sends them every call that they can take, however small.
#pragma once

#include "routines.hpp"

namespace fp {
namespace detail {

// BLAS's letter for a type, or 0 if it has none.
template <class T> constexpr char blas_letter = 0;
template <> inline constexpr char blas_letter<float> = 's';
template <> inline constexpr char blas_letter<double> = 'd';
template <> inline constexpr char blas_letter<complex<float>> = 'c';
template <> inline constexpr char blas_letter<complex<double>> = 'z';

// Declares a Fortran routine in its four precisions, and `system_NAME<T>` to call the one for T.
#define FP_FORTRAN_ROUTINE(name, ...)                                       \
  void s##name(__VA_ARGS__) FP_C_SYMBOL(s##name##_);                        \
  void d##name(__VA_ARGS__) FP_C_SYMBOL(d##name##_);                        \
  void c##name(__VA_ARGS__) FP_C_SYMBOL(c##name##_);                        \
  void z##name(__VA_ARGS__) FP_C_SYMBOL(z##name##_);                        \
  template <class T, class... A> void system_##name(A... arguments) {       \
    if constexpr (blas_letter<T> == 's') s##name(arguments...);             \
    if constexpr (blas_letter<T> == 'd') d##name(arguments...);             \
    if constexpr (blas_letter<T> == 'c') c##name(arguments...);             \
    if constexpr (blas_letter<T> == 'z') z##name(arguments...);             \
  }

#if defined(FP_HAVE_BLAS) || defined(FP_HAVE_LAPACK)
__attribute__((weak)) int openblas_threading() FP_C_SYMBOL(openblas_get_parallel);

// Whether the system's library is the faster way to do this many multiplications of T.
template <class T> bool worth_system_call([[maybe_unused]] double multiplications) {
  if (blas_letter<T> == 0) return false;
#ifdef FP_BLAS_ALWAYS
  return true;
#else
  if (is_strict || multiplications < 4096) return false;
  // The threads of an OpenBLAS that has its own pool and those of OpenMP each spin for
  // milliseconds after their work, and take the cores from the others.
  const bool own_pool = openblas_threading && openblas_threading() == 1;
  if (!own_pool || (!in_parallel() && max_threads() == 1)) return true;
  return !in_parallel() && multiplications > (is_complex<T> ? 2e7 : 1e9) * max_threads();
#endif
}

// How BLAS, which counts by columns, must be told about a matrix. `leading` is 0 if it cannot be.
struct FortranLayout {
  char transpose;
  int leading;
};

template <class T> FortranLayout fortran_layout(Matrix<T> a) {
  for (const char transpose : "NT") {
    const int64_t leading = a.columns == 1 ? a.rows : a.column_stride;
    const bool fits = max(a.rows, a.columns, leading) <= INT32_MAX;
    if (transpose && fits && (a.row_stride == 1 || a.rows == 1) && leading >= a.rows) return {transpose, int(leading)};
    a = a.transposed();
  }
  return {'N', 0};
}
#endif

}  // namespace detail
}  // namespace fp
