// The only place that knows how CUDA and HIP differ, apart from their BLAS libraries.
#pragma once

#ifdef FLOWPROBE_GPU_HIP
#include <hip/hip_runtime.h>
#define FP_GPU(name) hip##name
#define FP_GPU_EITHER(cuda, hip) hip
#else
#include <cuda_runtime.h>
#define FP_GPU(name) cuda##name
#define FP_GPU_EITHER(cuda, hip) cuda
#endif

#include "../core.hpp"

#if defined(CUDART_VERSION) && CUDART_VERSION < 11080
#error "flowprobe's code needs CUDA 11.8 or later"
#endif

// Before a kernel's name: at most so many registers a thread, in blocks of at most so many threads. CUDA before 12.4
// has no such attribute, and gets the launch bounds that ask for the same occupancy.
#if defined(FLOWPROBE_EMULATE)
#define FP_GPU_REGISTERS(registers, threads) __launch_bounds__(threads)
#elif defined(FLOWPROBE_GPU_HIP)
#define FP_GPU_REGISTERS(registers, threads) __launch_bounds__(threads) __attribute__((amdgpu_num_vgpr(registers)))
#elif defined(__maxnreg__)
#define FP_GPU_REGISTERS(registers, threads) __maxnreg__(registers)
#else
#define FP_GPU_REGISTERS(registers, threads) \
  __launch_bounds__(fp::max(threads, fp::gpu::vendor::resident_threads(registers) / (registers < 64 ? 2 : 1)), registers < 64 ? 2 : 1)
#endif

namespace fp::gpu {

using Status = FP_GPU(Error_t);
using Stream = FP_GPU(Stream_t);
using Event = FP_GPU(Event_t);

namespace vendor {

constexpr const char* name = FP_GPU_EITHER("CUDA", "HIP");
constexpr auto max_grid_x = FP_GPU_EITHER(cudaDevAttrMaxGridDimX, hipDeviceAttributeMaxGridDimX);
constexpr auto max_grid_y = FP_GPU_EITHER(cudaDevAttrMaxGridDimY, hipDeviceAttributeMaxGridDimY);
constexpr auto max_grid_z = FP_GPU_EITHER(cudaDevAttrMaxGridDimZ, hipDeviceAttributeMaxGridDimZ);
constexpr auto processors = FP_GPU_EITHER(cudaDevAttrMultiProcessorCount, hipDeviceAttributeMultiprocessorCount);
constexpr auto warp_size = FP_GPU_EITHER(cudaDevAttrWarpSize, hipDeviceAttributeWarpSize);
constexpr auto memory_pools = FP_GPU_EITHER(cudaDevAttrMemoryPoolsSupported, hipDeviceAttributeMemoryPoolsSupported);

// HIP also limits the threads along each axis of a grid.
constexpr int64_t max_threads_per_axis = FP_GPU_EITHER(INT64_MAX, UINT32_MAX);

// How many threads of so many registers one of NVIDIA's multiprocessors holds.
constexpr int resident_threads(int registers) { return 128 * (512 / max(registers / 8 * 8, 32)); }

// The dynamic shared memory that a kernel may have without asking for more.
inline Status dynamic_shared_limit([[maybe_unused]] const void* kernel, int& bytes) {
#ifdef FLOWPROBE_GPU_HIP
  return bytes = 64 << 10, hipSuccess;
#else
  cudaFuncAttributes attributes = {};
  const Status status = cudaFuncGetAttributes(&attributes, kernel);
  return bytes = attributes.maxDynamicSharedSizeBytes, status;
#endif
}

inline Status allow_dynamic_shared(const void* kernel, int bytes) {
  return FP_GPU(FuncSetAttribute)(kernel, FP_GPU(FuncAttributeMaxDynamicSharedMemorySize), bytes);
}

// Whether work on `stream` goes into a CUDA or HIP graph, instead of running.
inline bool is_capturing(Stream stream) {
  auto status = FP_GPU(StreamCaptureStatusNone);
  // The default stream cannot be captured, and to ask about it during a capture is an error.
  if (stream && FP_GPU(StreamIsCapturing)(stream, &status) != FP_GPU(Success)) (void)FP_GPU(GetLastError)();
  return status != FP_GPU(StreamCaptureStatusNone);
}

// While it lasts, this thread's calls that concern no captured work do not spoil a capture.
class BesideCapture {
 public:
  BesideCapture() { (void)FP_GPU(ThreadExchangeStreamCaptureMode)(&mode_); }
  ~BesideCapture() { (void)FP_GPU(ThreadExchangeStreamCaptureMode)(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  FP_GPU(StreamCaptureMode) mode_ = FP_GPU(StreamCaptureModeRelaxed);
};

inline Status allocate_pinned(void** pointer, size_t bytes) { return FP_GPU_EITHER(cudaMallocHost, hipHostMalloc)(pointer, bytes); }
inline Status free_pinned(void* pointer) { return FP_GPU_EITHER(cudaFreeHost, hipHostFree)(pointer); }

// With `together`, all blocks run at the same time.
template <class... Params>
Status launch(void (*kernel)(Params...), dim3 grid, dim3 block, size_t shared_bytes, Stream stream, bool together, Params... args) {
#ifdef FLOWPROBE_EMULATE
  const auto function = kernel;  // The emulator needs its type.
#else
  const auto function = reinterpret_cast<const void*>(kernel);  // CUDA takes a typed one only from 12.6 on.
#endif
  void* pointers[] = {&args..., nullptr};
  if (together) return FP_GPU(LaunchCooperativeKernel)(function, grid, block, pointers, unsigned(shared_bytes), stream);
  return FP_GPU(LaunchKernel)(function, grid, block, pointers, shared_bytes, stream);
}

// The word of the lane `distance` further up. The first `lanes` lanes of the warp must all call it.
__device__ inline unsigned shuffle_down(unsigned word, int distance, [[maybe_unused]] int lanes) {
#ifdef FLOWPROBE_GPU_HIP
  return __shfl_down(word, distance);
#else
  return __shfl_down_sync(~0ull >> (64 - lanes), word, distance);
#endif
}

// The word of the lane `from`, likewise.
__device__ inline unsigned shuffle(unsigned word, int from, [[maybe_unused]] int lanes) {
#ifdef FLOWPROBE_GPU_HIP
  return __shfl(word, from);
#else
  return __shfl_sync(~0ull >> (64 - lanes), word, from);
#endif
}

// Ends the kernel, and makes the host's next wait fail.
__device__ inline void trap() {
#ifdef FLOWPROBE_EMULATE
  flowprobe::emulate::trap();
#else
  FP_GPU_EITHER(__trap, __builtin_trap)();
#endif
}

// The shared memory that the launch asked for.
__device__ inline unsigned char* shared_memory() {
#ifdef FLOWPROBE_EMULATE
  return flowprobe::emulate::shared_memory;
#else
  extern __shared__ __attribute__((aligned(16))) unsigned char fp_shared_memory[];
  return fp_shared_memory;
#endif
}

// Static shared memory, for a moment's use between two barriers.
template <int Count> __device__ unsigned* shared_words() {
#ifdef FLOWPROBE_EMULATE
  (void)flowprobe::emulate::is_counted<Count * sizeof(unsigned)>;
#endif
  __shared__ unsigned words[Count];
  return words;
}

// Lets the emulator name the graph element behind the next call.
inline void label_next([[maybe_unused]] const char* element) {
#ifdef FLOWPROBE_EMULATE
  flowprobe::emulate::label_next(element);
#endif
}

}  // namespace vendor
}  // namespace fp::gpu
