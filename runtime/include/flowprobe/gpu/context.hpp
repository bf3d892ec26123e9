// A graph's streams and events, and the checking of every runtime call.
#pragma once

#include <stdlib.h>

#include "settings.hpp"
#include "spares.hpp"
#include "vendor.hpp"

namespace fp::gpu {

// Why no GPU can be used, or null if one can.
inline const char* device_problem() {
  int count = 0;
  const Status status = FP_GPU(GetDeviceCount)(&count);
  return status != FP_GPU(Success) ? FP_GPU(GetErrorString)(status) : count == 0 ? "no device is visible" : nullptr;
}

// One per initialised graph, on the device that was current then. The public fields have DaCe's names, because C++
// tasklets reach them through `__state->gpu_context`.
class Context {
 public:
  static constexpr int max_streams = 8;

  int num_streams = 0, num_events = 0;
  // Where work goes; a caller may put its own streams here. Stream 0 follows all others at the end of each state.
  Stream streams[max_streams] = {};
  Stream internal_streams[max_streams] = {};
  Event* events = nullptr;
  // The first failure since `take_error`.
  Status lasterror = FP_GPU(Success);

  struct Limits {
    int grid[3], processors, warp_size, memory_pools;
  } limits = {};

  // The BLAS library's handles, made on first use.
  void* blas = nullptr;
  void (*destroy_blas)(void*) = nullptr;

  Spares spares;

  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // `is_nosync` says that the graph's calls never wait at their end.
  void open(int stream_count, int event_count, bool is_nosync = false) {
    if (const char* problem = device_problem()) {
      fail("no %s device can be used: %s. To run without a GPU, build with --emulate", vendor::name, problem);
    }
    const char* const sync = getenv("FLOWPROBE_GPU_SYNC");
    wait_after_each_ = settings::waits_after_each || (sync && sync[0] == '1');
    is_nosync_ = is_nosync;
    read_limits();
    // They are ordered against the default stream, so what the caller queued there is done before the graph starts.
    const int own = settings::most_streams == 0 ? stream_count : min(settings::most_streams, stream_count);
    for (; own_streams_ < own; ++own_streams_) {
      check(FP_GPU(StreamCreate)(&internal_streams[own_streams_]), "creating a stream", setup);
    }
    for (; num_streams < stream_count; ++num_streams) {
      streams[num_streams] = internal_streams[num_streams] = own > 0 ? internal_streams[num_streams % own] : nullptr;
    }
    events = new Event[event_count];
    for (; num_events < event_count; ++num_events) {
      check(FP_GPU(EventCreateWithFlags)(&events[num_events], FP_GPU(EventDisableTiming)), "creating an event", setup);
    }
  }

  ~Context() {
    if (blas) destroy_blas(blas);
    for (int i = 0; i < num_events; ++i) (void)FP_GPU(EventDestroy)(events[i]);
    for (int i = 0; i < own_streams_; ++i) (void)FP_GPU(StreamDestroy)(internal_streams[i]);
    delete[] events;
  }

  void record_error(Status status) {
    if (lasterror == FP_GPU(Success)) lasterror = status;
  }

  int take_error() {
    const Status status = lasterror;
    lasterror = FP_GPU(Success);
    return int(status);
  }

  bool set_stream(int index, Stream stream) {
    if (index < 0 || index >= num_streams) return false;
    streams[index] = stream;
    return true;
  }

  void set_all_streams(Stream stream) {
    for (int i = 0; i < num_streams; ++i) streams[i] = stream;
  }

  // Fails with a message that names `element` unless `status` is a success.
  void check(Status status, const char* action, const char* element) {
    if (status != FP_GPU(Success)) report(status, action, element, "");
  }

  // Makes and checks a runtime call that puts work on a stream.
  template <class Call> void submit(int stream, const char* action, const char* element, Call call) {
    vendor::label_next(element);
    check(call(streams[stream]), action, element);
    if (wait_after_each_) check(FP_GPU(StreamSynchronize)(streams[stream]), action, element);
  }

  // Marks how far `stream` has got, for `follow`.
  void mark(int event, int stream, const char* element) {
    check(FP_GPU(EventRecord)(events[event], streams[stream]), "recording an event", element);
  }

  // Holds back later work on `stream` until the mark is reached. The host does not wait.
  void follow(int stream, int event, const char* element) {
    check(FP_GPU(StreamWaitEvent)(streams[stream], events[event], 0), "ordering two streams", element);
  }

  // Blocks the host until the stream is idle.
  void wait(int stream, const char* element) { check_wait(FP_GPU(StreamSynchronize)(streams[stream]), element); }

  // Whether a call returns before its work is done, unless that uses the host's memory.
  bool runs_ahead() const { return is_nosync_ || settings::uses_default_stream || vendor::is_capturing(streams[0]); }

  // Ends a call whose work uses only the device's memory.
  void finish(const char* element) {
    if (!runs_ahead()) wait(0, element);
  }

  // Blocks the host until the device is idle, for work on streams that we do not know.
  void wait_for_device(const char* element) { check_wait(FP_GPU(DeviceSynchronize)(), element); }

  // Makes the device's pool keep freed memory, instead of returning it at every wait.
  void keep_pooled_memory(const char* element) {
    if (keeps_pool_) return;
    FP_GPU(MemPool_t) pool;
    uint64_t bytes = settings::pool_bytes;
    const vendor::BesideCapture beside;
    check(FP_GPU(DeviceGetDefaultMemPool)(&pool, device_), "finding the memory pool", element);
    check(FP_GPU(MemPoolSetAttribute)(pool, FP_GPU(MemPoolAttrReleaseThreshold), &bytes), "setting up the memory pool", element);
    keeps_pool_ = true;
  }

 private:
  static constexpr const char* setup = "the graph's set-up";

  void read_limits() {
    check(FP_GPU(GetDevice)(&device_), "finding the device", setup);
    const auto read = [&](int& value, auto attribute) {
      check(FP_GPU(DeviceGetAttribute)(&value, attribute, device_), "reading the device's limits", setup);
    };
    read(limits.grid[0], vendor::max_grid_x);
    read(limits.grid[1], vendor::max_grid_y);
    read(limits.grid[2], vendor::max_grid_z);
    read(limits.processors, vendor::processors);
    read(limits.warp_size, vendor::warp_size);
    // An older driver does not know the question.
    if (FP_GPU(DeviceGetAttribute)(&limits.memory_pools, vendor::memory_pools, device_) != FP_GPU(Success)) {
      (void)FP_GPU(GetLastError)();
      limits.memory_pools = 0;
    }
  }

  void check_wait(Status status, const char* element) {
    if (status == FP_GPU(Success)) return;
    report(status, "waiting for the device", element,
           status == FP_GPU(ErrorStreamCaptureUnsupported) ? "; a call in which the host has to wait cannot be captured"
                                                           : "; FLOWPROBE_GPU_SYNC=1 finds the work that caused it");
  }

  [[noreturn]] __attribute__((cold, noinline)) void report(Status status, const char* action, const char* element,
                                                           const char* advice) {
    record_error(status);
    // Unwinding frees host memory that queued copies may still use.
    (void)FP_GPU(DeviceSynchronize)();
    (void)FP_GPU(GetLastError)();
    fail("%s: %s failed: %s (%s error %d)%s", element, action, FP_GPU(GetErrorString)(status), vendor::name, int(status), advice);
  }

  int device_ = 0, own_streams_ = 0;
  bool wait_after_each_ = false, is_nosync_ = false, keeps_pool_ = false;
};

}  // namespace fp::gpu
