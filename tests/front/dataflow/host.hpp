// What a batch of programs and their host share.
#pragma once

#include <stdlib.h>

#include "flowprobe/program.hpp"

namespace host {

const int64_t usual_threshold = FP_TEAM_THRESHOLD;
extern int64_t threshold;

// One compilation serves every threshold.
#undef FP_TEAM_THRESHOLD
#define FP_TEAM_THRESHOLD host::threshold

// And both versions of a kernel.
#define FP_GPU_SMALL_INDEX (host::threshold ? INT32_MAX - 1 : 0)

// Takes the arrays by their ids, and the given symbols. Returns whether every call succeeded.
using Entry = bool (*)(void* const* arrays, const int64_t* sizes);

// Converts to whichever pointer a parameter wants.
struct Pointer {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};

int run(const Entry* entries, int programs);

}  // namespace host
