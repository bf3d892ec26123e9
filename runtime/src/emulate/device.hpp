// What the parts of the emulator share. Everything here is guarded by the one lock that `Call` holds.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "flowprobe/emulate/emulator.hpp"

#define FP_PRINTF(format_index) __attribute__((format(printf, format_index, format_index + 1)))

namespace flowprobe::emulate {

// device.cpp

/// The FLOWPROBE_EMULATE_* variables, read once.
struct Settings {
  enum class Order { alternate, forward, reverse } order;
  int warp_size;  // 0: the vendor's
  int max_grid;   // 0: the vendor's
  std::size_t memory_bytes;
  bool busy_queries;
  bool check_hazards;
  bool has_pools;
};
const Settings& settings();

/// One call of the API: holds the lock and takes over the label that `label_next` left.
class Call {
 public:
  Call();
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  const bool is_labelled;
  const char* const label;
};

/// Explains a rejected call and makes `status` the thread's last error.
Status reject(Status status, const char* format, ...) FP_PRINTF(2);
/// Explains a fault of running work. As on a real device, no further work runs and every later call fails.
Status break_device(Status status, const char* format, ...) FP_PRINTF(2);
/// The fault that broke the device, or `success`.
Status device_fault();
/// Appends a line to FLOWPROBE_EMULATE_LOG.
void log(const char* format, ...) FP_PRINTF(1);

// streams.cpp

/// The moment when the first `count` operations of a stream are done.
struct Point {
  std::size_t stream = 0;
  std::uint64_t count = 0;
};
/// Fails if `stream` is neither null nor alive, may not be used during a capture, or the device is broken.
Status check_stream(const Stream* stream);
std::size_t stream_number(const Stream* stream);
/// Queues `work`, or adds it to the stream's capture, and returns the point at which it is done.
Point defer(Stream* stream, std::function<void()> work);
/// Whether the program has made sure that `earlier` comes before the last operation queued on `stream`.
bool is_ordered(Point earlier, const Stream* stream);
/// Runs queued work up to `point`, without counting that as a wait of the program's.
void catch_up(Point point);
/// Runs all queued work, as a wait of the program's, which the log attributes to `reason`.
Status finish_all(const char* reason);

// capture.cpp

/// Whether work on `stream` goes into a graph.
bool is_captured(const Stream* stream);
/// Adds `work` to the graph of a stream that `is_captured`.
void capture(const Stream* stream, std::function<void()> work);
/// Makes `stream` part of the capture that `origin` is part of.
void join_capture(const Stream* stream, const Stream* origin);
/// Fails, and spoils the captures, if `what` is forbidden because one is going on. A thread in relaxed mode may do what
/// is not `always` forbidden.
Status check_beside_capture(const char* what, bool always = false);

// memory.cpp

/// Pages between two inaccessible ones. The usable bytes end as close to the second as 16-byte alignment allows.
class GuardedBytes {
 public:
  explicit GuardedBytes(std::size_t bytes);
  ~GuardedBytes();
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;

  /// Null if the memory could not be had.
  unsigned char* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// Whether `address` lies in the pages or their guards.
  bool is_near(const void* address) const;
  const unsigned char* mapping() const { return mapping_; }
  void set_accessible(bool accessible);
  /// Sets every bit, which is a NaN in all floating-point types and -1 in the signed ones.
  void poison();
  /// Whether the few bytes between the end and the guard still hold the poison.
  bool is_padding_intact() const;

 private:
  unsigned char* mapping_ = nullptr;
  unsigned char* data_ = nullptr;
  std::size_t size_, mapped_ = 0;
};

/// Device memory can be touched only between opening and closing it.
void open_device_memory(bool open);
/// Whether `address` lies in or right beside an allocation that the host cannot touch.
bool is_device_address(const void* address);
/// Whether a kernel may be given `pointer`.
bool is_visible_to_kernels(const void* pointer);
/// Notes that the operation just queued at `point` uses the allocation behind `argument`; breaks the device if that
/// races with another stream.
Status note_use(Argument argument, const Stream* stream, Point point, const char* label);
/// Whether nothing was written just past the end of the allocation behind `pointer`.
bool is_end_intact(const void* pointer);

// threads.cpp

/// Runs every thread of a launch.
void run_grid(const FullLaunch& launch, const BoundKernel& kernel, const char* label);
/// Installs, once, the handler that explains invalid accesses.
void watch_for_faults();

}  // namespace flowprobe::emulate
