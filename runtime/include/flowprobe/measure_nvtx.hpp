// NVTX, which is headers only. Without them the ranges compile to nothing.
#pragma once

#if defined(FLOWPROBE_NVTX) || __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
static inline int nvtxRangePushA(const char*) { return 0; }
static inline int nvtxRangePop() { return 0; }
#endif
