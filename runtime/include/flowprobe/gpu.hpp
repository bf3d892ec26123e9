// What every GPU graph needs, for CUDA and HIP alike. Define FLOWPROBE_GPU_HIP first to get HIP.
#pragma once

#include "gpu/atomic.hpp"
#include "gpu/buffer.hpp"
#include "gpu/context.hpp"
#include "gpu/launch.hpp"
#include "gpu/state.hpp"
