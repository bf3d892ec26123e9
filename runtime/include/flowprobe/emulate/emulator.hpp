// The emulated GPU, in neither vendor's spelling. src/emulate/ implements it, once per process.
//
// It is strict on purpose: device memory is out of the host's reach, new memory is poisoned, and work on a stream
// runs as late as it may. Whatever it rejects is explained on standard error and returned as the vendor's error code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#define FLOWPROBE_EMULATE 1

struct uint3 {
  unsigned x, y, z;
};
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#pragma GCC visibility push(default)
namespace flowprobe::emulate {

/// The numbers are CUDA's.
enum Status {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  invalid_configuration = 9,
  invalid_pitch = 12,
  no_device = 100,
  invalid_device = 101,
  invalid_handle = 400,
  not_ready = 600,
  illegal_address = 700,
  launch_failure = 719,
  too_many_resident = 720,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_implicit = 906,
  captured_event = 907,
  unknown = 999,
};
enum class Vendor { cuda, hip };
enum class Direction { host_to_host, host_to_device, device_to_host, device_to_device, inferred };
enum class Attribute { max_grid_x, max_grid_y, max_grid_z, processors, memory_pools, warp_size };
struct Stream;
struct Event;
struct Graph;
enum class CaptureMode { global, own_thread, relaxed };
enum class CaptureStatus { none, active, invalidated };

// The members of these three have the vendors' names.
struct PitchedPointer {
  void* ptr;
  std::size_t pitch, xsize, ysize;
};
struct Extent {
  std::size_t width, height, depth;
};
struct Copy3D {
  PitchedPointer srcPtr, dstPtr;
  Extent extent;
  Direction kind;
};

Status last_error(bool clear);
const char* describe(Status status);
/// Says what this thread's next launch or copy is for, so that messages can name it. The text must outlive the work.
void label_next(const char* element);
Status select_device(int device);
int attribute(Attribute which, Vendor vendor);

Status create_stream(Stream** stream, bool blocking);
Status destroy_stream(Stream* stream);
Status create_event(Event** event, bool timing);
Status destroy_event(Event* event);
Status record(Event* event, Stream* stream);
Status order_after(Stream* stream, Event* event);
Status query_stream(Stream* stream);
Status query_event(Event* event);
Status wait_for_stream(Stream* stream);
Status wait_for_event(Event* event);
Status wait_for_device();
Status elapsed(float* ms, Event* start, Event* stop);

Status begin_capture(Stream* stream, CaptureMode mode);
Status end_capture(Stream* stream, Graph** graph);
Status capture_status(Stream* stream, CaptureStatus* status);
Status exchange_capture_mode(CaptureMode* mode);
Status copy_graph(Graph** copy, const Graph* graph);
Status launch_graph(const Graph* graph, Stream* stream);
Status destroy_graph(Graph* graph);

Status configure_pool(std::uint64_t kept_bytes);
Status allocate(void** pointer, std::size_t bytes);
Status allocate_on(void** pointer, std::size_t bytes, Stream* stream);
Status allocate_pinned(void** pointer, std::size_t bytes);
Status release(void* pointer);
Status release_on(void* pointer, Stream* stream);
Status release_pinned(void* pointer);
/// `rank` says which of the vendor's calls was used.
Status copy(const Copy3D& copy, int rank, Stream* stream);
Status fill(void* to, int byte, std::size_t bytes, Stream* stream);

struct Launch {
  Vendor vendor;
  dim3 grid, block;
  std::size_t shared_bytes;
  Stream* stream;
};
struct FullLaunch : Launch {
  /// Whether all blocks run at the same time.
  bool together;
  std::size_t static_shared_bytes;
};
/// A kernel's argument: null unless it is a pointer.
struct Argument {
  const void* pointer;
  bool writable;
};
/// A kernel bound to its arguments. `enqueue` takes ownership of `closure`.
struct BoundKernel {
  const void* function;
  void* closure;
  void (*run)(void* closure);
  void (*destroy)(void* closure);
};
Status enqueue(const FullLaunch& launch, const BoundKernel& kernel, const Argument* arguments, std::size_t count);
Status allow_shared(const void* kernel, int bytes, std::size_t static_bytes);
int allowed_shared(const void* kernel, Vendor vendor, std::size_t static_bytes);
/// Libraries that release 3feed6d built call these two.
Status enqueue(const Launch& launch, const BoundKernel& kernel, const Argument* arguments, std::size_t count);
Status allow_shared(const void* kernel, int bytes);
/// How many blocks each processor holds at once.
constexpr int resident_blocks = 2;

// What a running kernel sees.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
extern int warpSize;
/// The block's dynamic shared memory.
extern unsigned char* shared_memory;
/// Returns once all threads of the block have called it from the same source line.
void barrier(int line);
/// The same for all threads of the grid.
void grid_barrier(int line);
/// Returns, once all lanes in `mask` have called it, the bits that lane `from` passed.
std::uint64_t exchange(std::uint64_t mask, std::uint64_t bits, int from);
/// Ends the kernel with a launch failure.
[[noreturn]] void trap();

}  // namespace flowprobe::emulate
#pragma GCC visibility pop

namespace flowprobe::emulate {

/// The static shared memory of the runtime's own functions in this library. Each kernel is charged with all of it.
__attribute__((visibility("hidden"))) inline std::size_t static_shared_bytes = 0;
template <std::size_t Bytes> __attribute__((visibility("hidden"))) inline const bool is_counted = (static_shared_bytes += Bytes);

template <class T>
Argument inspect(const T& value) {
  if constexpr (std::is_pointer_v<T>) {
    return {value, !std::is_const_v<std::remove_pointer_t<T>>};
  } else {
    return {nullptr, false};
  }
}

template <class... Params>
Status launch(void (*kernel)(Params...), const FullLaunch& shape, Params... args) {
  auto call = [=] { kernel(args...); };
  using Call = decltype(call);
  const Argument arguments[] = {inspect(args)..., {nullptr, false}};
  const BoundKernel bound{reinterpret_cast<const void*>(kernel), new Call(call),
                          [](void* closure) { (*static_cast<Call*>(closure))(); },
                          [](void* closure) { delete static_cast<Call*>(closure); }};
  return enqueue(shape, bound, arguments, sizeof...(Params));
}

template <class... Params, std::size_t... I>
Status launch_packed(void (*kernel)(Params...), const FullLaunch& shape, [[maybe_unused]] void** args, std::index_sequence<I...>) {
  return launch<Params...>(kernel, shape, *static_cast<Params*>(args[I])...);
}

}  // namespace flowprobe::emulate
