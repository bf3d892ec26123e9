// NVTX, which is headers only. Without them the ranges compile to nothing.
#pragma once

#if !defined(FLOWPROBE_NO_TX) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#ifndef FLOWPROBE_NO_TX
#pragma message("flowprobe: markers are off, because nvtx3/nvToolsExt.h is not on the include path")
#endif
static inline int nvtxRangePushA(const char*) { return 0; }
static inline int nvtxRangePop() { return 0; }
#endif
