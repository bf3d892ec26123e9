// The emulated device as a whole: its settings, limits and errors, and the checks on a launch.
#include "device.hpp"

#include <algorithm>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>

namespace flowprobe::emulate {
namespace {

constexpr std::size_t default_shared_bytes = 48 << 10, hip_shared_bytes = 64 << 10, opt_in_shared_bytes = 227 << 10;

std::mutex api_lock;
Status fault = success;
thread_local Status last = success;
thread_local const char* next_label = nullptr;
auto& shared_allowance = *new std::map<const void*, std::size_t>;

[[noreturn]] void bad_setting(const char* name, const char* expected) {
  std::fprintf(stderr, "flowprobe emulator: %s is `%s`, but must be %s\n", name, std::getenv(name), expected);
  std::_Exit(1);
}

/// The position of the variable's value among `words`; 0 if it is not set.
int choice(const char* name, std::initializer_list<const char*> words, const char* expected) {
  const char* value = std::getenv(name);
  if (!value || !*value) return 0;
  const auto found = std::find_if(words.begin(), words.end(), [&](const char* word) { return !std::strcmp(word, value); });
  if (found == words.end()) bad_setting(name, expected);
  return static_cast<int>(found - words.begin());
}

long long positive(const char* name, long long otherwise) {
  const char* value = std::getenv(name);
  if (!value || !*value) return otherwise;
  char* end = nullptr;
  const long long number = std::strtoll(value, &end, 10);
  if (*end || number <= 0) bad_setting(name, "a positive number");
  return number;
}

void explain(const char* format, std::va_list values) {
  char text[1024];
  std::vsnprintf(text, sizeof text, format, values);
  std::fprintf(stderr, "flowprobe emulator: %s\n", text);
}

int shared_limit(const void* kernel, Vendor vendor, std::size_t static_bytes) {
  const auto asked = shared_allowance.find(kernel);
  if (vendor == Vendor::cuda && asked != shared_allowance.end()) return static_cast<int>(asked->second);
  return static_cast<int>((vendor == Vendor::hip ? hip_shared_bytes : default_shared_bytes) - static_bytes);
}

Status check_shape(const FullLaunch& launch, const void* kernel, const char* label) {
  const dim3 grid = launch.grid, block = launch.block;
  const auto fits = [&](unsigned blocks, unsigned threads, Attribute limit) {
    const bool too_many_threads = launch.vendor == Vendor::hip && std::uint64_t{blocks} * threads > UINT_MAX;
    return blocks > 0 && threads > 0 && threads <= 1024 && !too_many_threads &&
           blocks <= static_cast<unsigned>(attribute(limit, launch.vendor));
  };
  if (!fits(grid.x, block.x, Attribute::max_grid_x) || !fits(grid.y, block.y, Attribute::max_grid_y) ||
      !fits(grid.z, block.z, Attribute::max_grid_z) || block.x * block.y * block.z > 1024 ||
      (launch.vendor == Vendor::cuda && block.z > 64)) {
    return reject(invalid_configuration, "%s: a grid of %ux%ux%u blocks of %ux%ux%u threads is outside the device's limits",
                  label, grid.x, grid.y, grid.z, block.x, block.y, block.z);
  }
  const int allowed = shared_limit(kernel, launch.vendor, launch.static_shared_bytes);
  if (launch.shared_bytes > static_cast<std::size_t>(allowed)) {
    return reject(invalid_value, "%s: needs %zu bytes of shared memory beside %zu static ones, but may have %d", label,
                  launch.shared_bytes, launch.static_shared_bytes, allowed);
  }
  const int resident = resident_blocks * attribute(Attribute::processors, launch.vendor);
  if (launch.together && std::uint64_t{grid.x} * grid.y * grid.z > static_cast<std::uint64_t>(resident)) {
    return reject(too_many_resident, "%s: the device holds only %d blocks at once", label, resident);
  }
  return success;
}

}  // namespace

const Settings& settings() {
  static const Settings read{
      static_cast<Settings::Order>(
          choice("FLOWPROBE_EMULATE_ORDER", {"alternate", "forward", "reverse"}, "alternate, forward or reverse")),
      32 * choice("FLOWPROBE_EMULATE_WARP", {"", "32", "64"}, "32 or 64"),
      static_cast<int>(std::min<long long>(positive("FLOWPROBE_EMULATE_MAX_GRID", 0), INT_MAX)),
      static_cast<std::size_t>(positive("FLOWPROBE_EMULATE_MEMORY", 16ll << 30)),
      choice("FLOWPROBE_EMULATE_QUERY", {"run", "busy"}, "run or busy") == 1,
      choice("FLOWPROBE_EMULATE_HAZARDS", {"on", "off"}, "on or off") == 0,
      choice("FLOWPROBE_EMULATE_POOLS", {"on", "off"}, "on or off") == 0,
  };
  return read;
}

Call::Call() : is_labelled(next_label), label(next_label ? next_label : "an unnamed operation") {
  next_label = nullptr;
  api_lock.lock();
}

Call::~Call() { api_lock.unlock(); }

Status reject(Status status, const char* format, ...) {
  std::va_list values;
  va_start(values, format);
  explain(format, values);
  va_end(values);
  return last = status;
}

Status break_device(Status status, const char* format, ...) {
  if (fault) return fault;
  std::va_list values;
  va_start(values, format);
  explain(format, values);
  va_end(values);
  return fault = status;
}

Status device_fault() { return fault; }

void log(const char* format, ...) {
  static const char* const path = std::getenv("FLOWPROBE_EMULATE_LOG");
  if (!path || !*path) return;
  static std::FILE* const file = std::fopen(path, "a");
  if (!file) bad_setting("FLOWPROBE_EMULATE_LOG", "a file that can be written");
  std::va_list values;
  va_start(values, format);
  std::vfprintf(file, format, values);
  va_end(values);
  std::fputc('\n', file);
  std::fflush(file);
}

Status last_error(bool clear) {
  const std::lock_guard<std::mutex> hold(api_lock);
  const Status status = fault ? fault : last;
  if (clear) last = success;
  return status;
}

const char* describe(Status status) {
  switch (status) {
    case success: return "no error";
    case invalid_value: return "invalid argument";
    case out_of_memory: return "out of memory";
    case invalid_configuration: return "invalid configuration argument";
    case invalid_pitch: return "invalid pitch argument";
    case no_device: return "no device is detected";
    case invalid_device: return "invalid device ordinal";
    case invalid_handle: return "invalid resource handle";
    case not_ready: return "device not ready";
    case illegal_address: return "an illegal memory access was encountered";
    case launch_failure: return "unspecified launch failure";
    case too_many_resident: return "too many blocks in cooperative launch";
    case capture_unsupported: return "operation not permitted when stream is capturing";
    case capture_invalidated: return "operation failed due to a previous error during capture";
    case capture_implicit: return "operation would make the legacy stream depend on a capturing blocking stream";
    case captured_event: return "operation not permitted on an event last recorded in a capturing stream";
    default: return "unknown error";
  }
}

void label_next(const char* element) { next_label = element; }

Status select_device(int device) {
  return device == 0 ? success : reject(invalid_device, "there is no device %d, only device 0", device);
}

int attribute(Attribute which, Vendor vendor) {
  const auto grid_limit = [](int limit) { return settings().max_grid ? std::min(settings().max_grid, limit) : limit; };
  switch (which) {
    case Attribute::max_grid_x: return grid_limit(INT_MAX);
    case Attribute::max_grid_y:
    case Attribute::max_grid_z: return grid_limit(65535);
    case Attribute::processors: return 2;
    case Attribute::memory_pools: return settings().has_pools;
    case Attribute::warp_size: return settings().warp_size ? settings().warp_size : vendor == Vendor::hip ? 64 : 32;
  }
  return 0;
}

int allowed_shared(const void* kernel, Vendor vendor, std::size_t static_bytes) {
  const std::lock_guard<std::mutex> hold(api_lock);
  return shared_limit(kernel, vendor, static_bytes);
}

Status allow_shared(const void* kernel, int bytes, std::size_t static_bytes) {
  const Call call;
  if (bytes < 0 || static_cast<std::size_t>(bytes) + static_bytes > opt_in_shared_bytes) {
    return reject(invalid_value, "%s: needs %d bytes of shared memory, but the device has %zu", call.label, bytes,
                  opt_in_shared_bytes - static_bytes);
  }
  shared_allowance[kernel] = static_cast<std::size_t>(bytes);
  return success;
}

Status enqueue(const FullLaunch& launch, const BoundKernel& kernel, const Argument* arguments, std::size_t count) {
  const Call call;
  const std::shared_ptr<void> closure(kernel.closure, kernel.destroy);
  if (const Status status = check_stream(launch.stream)) return status;
  if (const Status status = check_shape(launch, kernel.function, call.label)) return status;
  std::vector<Argument> pointers;
  for (std::size_t i = 0; i < count; ++i) {
    if (!arguments[i].pointer) continue;
    if (!is_visible_to_kernels(arguments[i].pointer)) {
      return reject(illegal_address, "%s: argument %zu of the kernel is a host pointer or freed memory", call.label, i + 1);
    }
    pointers.push_back(arguments[i]);
  }
  log("launch stream=%zu grid=%ux%ux%u block=%ux%ux%u shared=%zu %s", stream_number(launch.stream), launch.grid.x,
      launch.grid.y, launch.grid.z, launch.block.x, launch.block.y, launch.block.z, launch.shared_bytes, call.label);
  const Point point = defer(launch.stream, [launch, kernel, closure, pointers, label = call.label] {
    run_grid(launch, kernel, label);
    for (const Argument& argument : pointers) {
      if (!is_end_intact(argument.pointer)) break_device(illegal_address, "%s: wrote past the end of an allocation", label);
    }
  });
  for (const Argument& argument : pointers) {
    if (const Status status = note_use(argument, launch.stream, point, call.label)) return status;
  }
  return success;
}

Status enqueue(const Launch& launch, const BoundKernel& kernel, const Argument* arguments, std::size_t count) {
  return enqueue(FullLaunch{launch, false, 0}, kernel, arguments, count);
}

Status allow_shared(const void* kernel, int bytes) { return allow_shared(kernel, bytes, 0); }

}  // namespace flowprobe::emulate
