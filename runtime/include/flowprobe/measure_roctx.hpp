// rocTX. The build names the library that it links; with neither, the ranges compile to nothing.
#pragma once

#if defined(FLOWPROBE_ROCTX_SDK)
#include <rocprofiler-sdk-roctx/roctx.h>
#elif defined(FLOWPROBE_ROCTX_LEGACY) && __has_include(<roctracer/roctx.h>)
#include <roctracer/roctx.h>
#elif defined(FLOWPROBE_ROCTX_LEGACY)
#include <roctx.h>
#else
#ifndef FLOWPROBE_NO_TX
#pragma message("flowprobe: markers are off; use -DFLOWPROBE_ROCTX_SDK -lrocprofiler-sdk-roctx or -DFLOWPROBE_ROCTX_LEGACY -lroctx64")
#endif
static inline int roctxRangePushA(const char*) { return 0; }
static inline int roctxRangePop() { return 0; }
#endif
