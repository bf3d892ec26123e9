// The part of the runtime API that CUDA and HIP spell alike but for the prefix, which FP_EMULATE_NAME adds.
// Only one vendor's names exist in a build, so CUDA text in a HIP build fails here as it would with hipcc.
#pragma once

#include "device_code.hpp"
#include "emulator.hpp"

#define FP_N FP_EMULATE_NAME
#define FP_E ::flowprobe::emulate

using FP_N(Error_t) = FP_E::Status;
using FP_N(Stream_t) = FP_E::Stream*;
using FP_N(Event_t) = FP_E::Event*;
using FP_N(MemcpyKind) = FP_E::Direction;
using FP_N(MemPool_t) = struct FP_N(MemPool)*;
using FP_N(PitchedPtr) = FP_E::PitchedPointer;
using FP_N(Extent) = FP_E::Extent;
using FP_N(Memcpy3DParms) = FP_E::Copy3D;
using FP_N(Graph_t) = FP_E::Graph*;
using FP_N(GraphExec_t) = FP_E::Graph*;
using FP_N(StreamCaptureMode) = FP_E::CaptureMode;
using FP_N(StreamCaptureStatus) = FP_E::CaptureStatus;
struct FP_N(FuncAttributes) {
  std::size_t sharedSizeBytes;
  int maxDynamicSharedSizeBytes;
};

constexpr auto FP_N(Success) = FP_E::success;
constexpr auto FP_N(ErrorInvalidValue) = FP_E::invalid_value;
constexpr auto FP_N(ErrorInvalidConfiguration) = FP_E::invalid_configuration;
constexpr auto FP_N(ErrorNoDevice) = FP_E::no_device;
constexpr auto FP_N(ErrorNotReady) = FP_E::not_ready;
constexpr auto FP_N(ErrorIllegalAddress) = FP_E::illegal_address;
constexpr auto FP_N(ErrorLaunchFailure) = FP_E::launch_failure;
constexpr auto FP_N(ErrorUnknown) = FP_E::unknown;
constexpr auto FP_N(ErrorStreamCaptureUnsupported) = FP_E::capture_unsupported;
constexpr auto FP_N(StreamCaptureModeGlobal) = FP_E::CaptureMode::global;
constexpr auto FP_N(StreamCaptureModeThreadLocal) = FP_E::CaptureMode::own_thread;
constexpr auto FP_N(StreamCaptureModeRelaxed) = FP_E::CaptureMode::relaxed;
constexpr auto FP_N(StreamCaptureStatusNone) = FP_E::CaptureStatus::none;
constexpr auto FP_N(StreamCaptureStatusActive) = FP_E::CaptureStatus::active;
constexpr auto FP_N(MemcpyHostToHost) = FP_E::Direction::host_to_host;
constexpr auto FP_N(MemcpyHostToDevice) = FP_E::Direction::host_to_device;
constexpr auto FP_N(MemcpyDeviceToHost) = FP_E::Direction::device_to_host;
constexpr auto FP_N(MemcpyDeviceToDevice) = FP_E::Direction::device_to_device;
constexpr auto FP_N(MemcpyDefault) = FP_E::Direction::inferred;
constexpr unsigned FP_N(StreamNonBlocking) = 1;
constexpr unsigned FP_N(EventDefault) = 0, FP_N(EventBlockingSync) = 1, FP_N(EventDisableTiming) = 2;
constexpr int FP_N(MemPoolAttrReleaseThreshold) = 4, FP_N(FuncAttributeMaxDynamicSharedMemorySize) = 8;
// Macros in the real headers, where callers rely on the literal zero also being the null stream.
#ifdef FP_EMULATE_CUDA
#define cudaStreamDefault 0x00
#else
#define hipStreamDefault 0x00
#endif

inline FP_E::Status FP_N(GetLastError)() { return FP_E::last_error(true); }
inline FP_E::Status FP_N(PeekAtLastError)() { return FP_E::last_error(false); }
inline const char* FP_N(GetErrorString)(FP_E::Status status) { return FP_E::describe(status); }
inline const char* FP_N(GetErrorName)(FP_E::Status status) { return FP_E::describe(status); }

inline FP_E::Status FP_N(GetDeviceCount)(int* count) { return *count = 1, FP_E::success; }
inline FP_E::Status FP_N(GetDevice)(int* device) { return *device = 0, FP_E::success; }
inline FP_E::Status FP_N(SetDevice)(int device) { return FP_E::select_device(device); }
inline FP_E::Status FP_N(DeviceGetAttribute)(int* value, FP_E::Attribute which, int) {
  return *value = FP_E::attribute(which, FP_EMULATE_VENDOR), FP_E::success;
}
inline FP_E::Status FP_N(DeviceSynchronize)() { return FP_E::wait_for_device(); }

inline FP_E::Status FP_N(FuncSetAttribute)(const void* kernel, int, int bytes) {
  return FP_E::allow_shared(kernel, bytes, FP_E::static_shared_bytes);
}
inline FP_E::Status FP_N(FuncGetAttributes)(FP_N(FuncAttributes)* attributes, const void* kernel) {
  *attributes = {FP_E::static_shared_bytes, FP_E::allowed_shared(kernel, FP_EMULATE_VENDOR, FP_E::static_shared_bytes)};
  return FP_E::success;
}
inline FP_E::Status FP_N(OccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks, const void*, int, std::size_t) {
  return *blocks = FP_E::resident_blocks, FP_E::success;
}

// In both, the kernel must keep its type: do not cast it to `void*`.
template <class... Params>
FP_E::Status FP_N(LaunchKernel)(void (*kernel)(Params...), dim3 grid, dim3 block, void** args, std::size_t shared_bytes = 0,
                                FP_E::Stream* stream = nullptr) {
  return FP_E::launch_packed(kernel, {{FP_EMULATE_VENDOR, grid, block, shared_bytes, stream}, false, FP_E::static_shared_bytes}, args,
                             std::index_sequence_for<Params...>{});
}
template <class... Params>
FP_E::Status FP_N(LaunchCooperativeKernel)(void (*kernel)(Params...), dim3 grid, dim3 block, void** args, std::size_t shared_bytes = 0,
                                           FP_E::Stream* stream = nullptr) {
  return FP_E::launch_packed(kernel, {{FP_EMULATE_VENDOR, grid, block, shared_bytes, stream}, true, FP_E::static_shared_bytes}, args,
                             std::index_sequence_for<Params...>{});
}

inline FP_E::Status FP_N(StreamBeginCapture)(FP_E::Stream* stream, FP_E::CaptureMode mode) { return FP_E::begin_capture(stream, mode); }
inline FP_E::Status FP_N(StreamEndCapture)(FP_E::Stream* stream, FP_E::Graph** graph) { return FP_E::end_capture(stream, graph); }
inline FP_E::Status FP_N(StreamIsCapturing)(FP_E::Stream* stream, FP_E::CaptureStatus* status) { return FP_E::capture_status(stream, status); }
inline FP_E::Status FP_N(ThreadExchangeStreamCaptureMode)(FP_E::CaptureMode* mode) { return FP_E::exchange_capture_mode(mode); }
inline FP_E::Status FP_N(GraphInstantiateWithFlags)(FP_E::Graph** ready, FP_E::Graph* graph, unsigned long long) {
  return FP_E::copy_graph(ready, graph);
}
inline FP_E::Status FP_N(GraphLaunch)(FP_E::Graph* graph, FP_E::Stream* stream) { return FP_E::launch_graph(graph, stream); }
inline FP_E::Status FP_N(GraphDestroy)(FP_E::Graph* graph) { return FP_E::destroy_graph(graph); }
inline FP_E::Status FP_N(GraphExecDestroy)(FP_E::Graph* graph) { return FP_E::destroy_graph(graph); }

inline FP_E::Status FP_N(StreamCreateWithFlags)(FP_E::Stream** stream, unsigned flags) {
  return FP_E::create_stream(stream, !(flags & FP_N(StreamNonBlocking)));
}
inline FP_E::Status FP_N(StreamCreate)(FP_E::Stream** stream) { return FP_E::create_stream(stream, true); }
inline FP_E::Status FP_N(StreamDestroy)(FP_E::Stream* stream) { return FP_E::destroy_stream(stream); }
inline FP_E::Status FP_N(StreamSynchronize)(FP_E::Stream* stream) { return FP_E::wait_for_stream(stream); }
inline FP_E::Status FP_N(StreamQuery)(FP_E::Stream* stream) { return FP_E::query_stream(stream); }
inline FP_E::Status FP_N(StreamWaitEvent)(FP_E::Stream* stream, FP_E::Event* event, unsigned = 0) {
  return FP_E::order_after(stream, event);
}

inline FP_E::Status FP_N(EventCreateWithFlags)(FP_E::Event** event, unsigned flags) {
  return FP_E::create_event(event, !(flags & FP_N(EventDisableTiming)));
}
inline FP_E::Status FP_N(EventCreate)(FP_E::Event** event) { return FP_E::create_event(event, true); }
inline FP_E::Status FP_N(EventDestroy)(FP_E::Event* event) { return FP_E::destroy_event(event); }
inline FP_E::Status FP_N(EventRecord)(FP_E::Event* event, FP_E::Stream* stream = nullptr) { return FP_E::record(event, stream); }
inline FP_E::Status FP_N(EventQuery)(FP_E::Event* event) { return FP_E::query_event(event); }
inline FP_E::Status FP_N(EventSynchronize)(FP_E::Event* event) { return FP_E::wait_for_event(event); }
inline FP_E::Status FP_N(EventElapsedTime)(float* ms, FP_E::Event* start, FP_E::Event* stop) {
  return FP_E::elapsed(ms, start, stop);
}

template <class T>
FP_E::Status FP_N(Malloc)(T** pointer, std::size_t bytes) { return FP_E::allocate(reinterpret_cast<void**>(pointer), bytes); }
template <class T>
FP_E::Status FP_N(MallocAsync)(T** pointer, std::size_t bytes, FP_E::Stream* stream) {
  return FP_E::allocate_on(reinterpret_cast<void**>(pointer), bytes, stream);
}
inline FP_E::Status FP_N(Free)(void* pointer) { return FP_E::release(pointer); }
inline FP_E::Status FP_N(FreeAsync)(void* pointer, FP_E::Stream* stream) { return FP_E::release_on(pointer, stream); }
inline FP_E::Status FP_N(DeviceGetDefaultMemPool)(FP_N(MemPool_t)* pool, int) { return *pool = nullptr, FP_E::success; }
inline FP_E::Status FP_N(MemPoolSetAttribute)(FP_N(MemPool_t), int, void* bytes) {
  return FP_E::configure_pool(*static_cast<std::uint64_t*>(bytes));
}

inline FP_E::Status FP_N(Memcpy3DAsync)(const FP_E::Copy3D* copy, FP_E::Stream* stream = nullptr) {
  return FP_E::copy(*copy, 3, stream);
}
inline FP_E::Status FP_N(Memcpy2DAsync)(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                                        std::size_t width, std::size_t height, FP_E::Direction kind,
                                        FP_E::Stream* stream = nullptr) {
  return FP_E::copy({{const_cast<void*>(from), from_pitch, width, height}, {to, to_pitch, width, height}, {width, height, 1}, kind},
                    2, stream);
}
inline FP_E::Status FP_N(MemcpyAsync)(void* to, const void* from, std::size_t bytes, FP_E::Direction kind,
                                      FP_E::Stream* stream = nullptr) {
  return FP_E::copy({{const_cast<void*>(from), bytes, bytes, 1}, {to, bytes, bytes, 1}, {bytes, 1, 1}, kind}, 1, stream);
}
inline FP_E::Status FP_N(Memcpy)(void* to, const void* from, std::size_t bytes, FP_E::Direction kind) {
  const FP_E::Status status = FP_N(MemcpyAsync)(to, from, bytes, kind);
  return status ? status : FP_E::wait_for_stream(nullptr);
}
inline FP_E::Status FP_N(MemsetAsync)(void* to, int byte, std::size_t bytes, FP_E::Stream* stream = nullptr) {
  return FP_E::fill(to, byte, bytes, stream);
}
inline FP_E::Status FP_N(Memset)(void* to, int byte, std::size_t bytes) { return FP_E::fill(to, byte, bytes, nullptr); }

#undef FP_N
#undef FP_E
