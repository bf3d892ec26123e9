// rocTX. Build with -DFLOWPROBE_ROCTX_SDK -lrocprofiler-sdk-roctx, or with -DFLOWPROBE_ROCTX_LEGACY -lroctx64.
// With neither, the ranges compile to nothing.
#pragma once

#if defined(FLOWPROBE_ROCTX_SDK)
#include <rocprofiler-sdk-roctx/roctx.h>
#elif defined(FLOWPROBE_ROCTX_LEGACY)
#include <roctracer/roctx.h>
#else
static inline int roctxRangePushA(const char*) { return 0; }
static inline int roctxRangePop() { return 0; }
#endif
