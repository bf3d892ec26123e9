// LAPACKE, with the graph's own complex types, for the tasklets into which DaCe expands its nodes.
#pragma once

#include "complex.hpp"

#define lapack_complex_float fp::complex64
#define lapack_complex_double fp::complex128
#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif
#include <lapacke.h>
