// Device and pinned memory, copies, and the check for streams that race on an allocation.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <deque>
#include <map>
#include <memory>

#include "device.hpp"

namespace flowprobe::emulate {
namespace {

constexpr std::size_t alignment = 16;
constexpr unsigned char poison_byte = 0xff;
/// With more stream-ordered releases than this pending, the oldest are carried out.
constexpr std::size_t most_pending_releases = 64;

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }
std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Bytes `begin..end` of an allocation are read or written by the operation that is done at `point`.
struct Use {
  Point point;
  std::size_t begin, end;
  bool writes;
  const char* label;
};

struct Allocation {
  Allocation(std::size_t size, bool pinned) : bytes(size), pinned(pinned) {}
  GuardedBytes bytes;
  const bool pinned;
  /// The program has freed it, but a stream has yet to get there.
  bool released = false;
  std::vector<Use> uses;
};

// Never destroyed: other libraries' destructors may still call in.
auto& allocations = *new std::map<const void*, std::unique_ptr<Allocation>>;
auto& pending_releases = *new std::deque<Point>;
std::size_t device_bytes = 0;

Allocation* find_near(const void* address) {
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return nullptr;
  Allocation* allocation = (--next)->second.get();
  return allocation->bytes.is_near(address) ? allocation : nullptr;
}

Allocation* find_live(const void* address) {
  Allocation* allocation = find_near(address);
  return allocation && !allocation->released ? allocation : nullptr;
}

Status create(void** pointer, std::size_t bytes, bool pinned, const char* label) {
  *pointer = nullptr;
  if (device_fault() || bytes == 0) return device_fault();
  watch_for_faults();
  const std::size_t room = settings().memory_bytes - device_bytes;
  auto allocation = pinned || bytes <= room ? std::make_unique<Allocation>(bytes, pinned) : nullptr;
  if (!allocation || !allocation->bytes.data()) return reject(out_of_memory, "%s: no room for %zu bytes", label, bytes);
  if (!pinned) device_bytes += bytes;
  *pointer = allocation->bytes.data();
  const void* key = allocation->bytes.mapping();
  allocations[key] = std::move(allocation);
  return success;
}

Status create_now(void** pointer, std::size_t bytes, bool pinned) {
  const Call call;
  if (const Status status = check_beside_capture("an allocation")) return *pointer = nullptr, status;
  log("%s bytes=%zu %s", pinned ? "alloc-pinned" : "alloc", bytes, call.label);
  const Status status = create(pointer, bytes, pinned, call.label);
  if (!*pointer) return status;
  GuardedBytes& memory = find_live(*pointer)->bytes;
  memory.set_accessible(true);
  memory.poison();
  memory.set_accessible(pinned);
  return success;
}

void erase(const Allocation* allocation) {
  if (!allocation->pinned) device_bytes -= allocation->bytes.size();
  allocations.erase(allocation->bytes.mapping());
}

Status check_release(const void* pointer, bool pinned) {
  const Allocation* allocation = find_live(pointer);
  if (allocation && allocation->bytes.data() == pointer && allocation->pinned == pinned) return success;
  return reject(invalid_value, "a pointer was freed that is no %s allocation", pinned ? "pinned" : "device");
}

Status release_now(void* pointer, bool pinned) {
  const Call call;
  if (!pointer) return device_fault();
  if (const Status status = check_release(pointer, pinned)) return status;
  if (const Status status = check_beside_capture("freeing memory")) return status;
  const Status status = finish_all("free");
  log(pinned ? "free-pinned" : "free");
  erase(find_live(pointer));
  return status;
}

Status note(Allocation& allocation, const Use& use, const Stream* stream) {
  if (!settings().check_hazards || is_captured(stream)) return success;
  for (const Use& old : allocation.uses) {
    if ((old.writes || use.writes) && old.begin < use.end && use.begin < old.end && !is_ordered(old.point, stream)) {
      return break_device(launch_failure, "a wait is missing: %s on stream %zu %s memory that %s on stream %zu may still %s",
                          use.label, use.point.stream, use.writes ? "writes" : "reads", old.label, old.point.stream,
                          old.writes ? "write" : "read");
    }
  }
  const auto superseded = [&](const Use& old) {
    return use.begin <= old.begin && old.end <= use.end && (use.writes || !old.writes) && is_ordered(old.point, stream);
  };
  auto& uses = allocation.uses;
  uses.erase(std::remove_if(uses.begin(), uses.end(), superseded), uses.end());
  constexpr std::size_t remembered = 256;
  if (uses.size() == remembered) uses.erase(uses.begin());
  uses.push_back(use);
  return success;
}

/// One side of a copy or fill.
struct Span {
  const unsigned char* begin;
  std::size_t bytes;
  bool writes;

  Status check(bool on_device, bool inferred, const char* label) const {
    const char* const side = writes ? "destination" : "source";
    const Allocation* allocation = find_near(begin);
    if (!begin || (allocation && allocation->released)) return reject(invalid_value, "%s: the %s is null or freed", label, side);
    if (!inferred && on_device != (allocation && !allocation->pinned)) {
      return reject(invalid_value, "%s: the %s is not %s memory", label, side, on_device ? "device" : "host");
    }
    if (allocation && (begin < allocation->bytes.data() || begin + bytes > allocation->bytes.data() + allocation->bytes.size())) {
      return reject(invalid_value, "%s: the %s reaches outside its allocation of %zu bytes", label, side, allocation->bytes.size());
    }
    return success;
  }

  Status note_at(Point point, const Stream* stream, const char* label) const {
    Allocation* allocation = find_live(begin);
    if (!allocation) return success;
    const auto offset = static_cast<std::size_t>(begin - allocation->bytes.data());
    return note(*allocation, {point, offset, offset + bytes, writes, label}, stream);
  }
};

unsigned char* row(const PitchedPointer& side, std::size_t y, std::size_t z) {
  return static_cast<unsigned char*>(side.ptr) + (z * side.ysize + y) * side.pitch;
}

Span span_of(const PitchedPointer& side, Extent extent, bool writes) {
  const auto last_row = static_cast<std::size_t>(row(side, extent.height - 1, extent.depth - 1) - row(side, 0, 0));
  return {row(side, 0, 0), last_row + extent.width, writes};
}

}  // namespace

GuardedBytes::GuardedBytes(std::size_t bytes) : size_(bytes) {
  if (bytes > SIZE_MAX / 2) return;
  const std::size_t mapped = round_up(bytes, page_size()) + 2 * page_size();
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return;
  mapping_ = static_cast<unsigned char*>(mapping);
  mapped_ = mapped;
  data_ = mapping_ + mapped - page_size() - round_up(bytes, alignment);
}

GuardedBytes::~GuardedBytes() {
  if (mapping_) munmap(mapping_, mapped_);
}

bool GuardedBytes::is_near(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(mapping_) < mapped_;
}

void GuardedBytes::set_accessible(bool accessible) {
  mprotect(mapping_ + page_size(), mapped_ - 2 * page_size(), accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void GuardedBytes::poison() { std::memset(mapping_ + page_size(), poison_byte, mapped_ - 2 * page_size()); }

bool GuardedBytes::is_padding_intact() const {
  return std::all_of(data_ + size_, data_ + round_up(size_, alignment), [](unsigned char byte) { return byte == poison_byte; });
}

void open_device_memory(bool open) {
  for (const auto& entry : allocations) {
    if (!entry.second->pinned) entry.second->bytes.set_accessible(open);
  }
}

bool is_device_address(const void* address) {
  const Allocation* allocation = find_near(address);
  return allocation && !allocation->pinned;
}

bool is_visible_to_kernels(const void* pointer) { return find_live(pointer) != nullptr; }

Status note_use(Argument argument, const Stream* stream, Point point, const char* label) {
  Allocation& allocation = *find_live(argument.pointer);
  return note(allocation, {point, 0, allocation.bytes.size(), argument.writable, label}, stream);
}

bool is_end_intact(const void* pointer) {
  const Allocation* allocation = find_near(pointer);
  return !allocation || allocation->bytes.is_padding_intact();
}

Status allocate(void** pointer, std::size_t bytes) { return create_now(pointer, bytes, false); }
Status allocate_pinned(void** pointer, std::size_t bytes) { return create_now(pointer, bytes, true); }
Status release(void* pointer) { return release_now(pointer, false); }
Status release_pinned(void* pointer) { return release_now(pointer, true); }

// The emulator keeps no freed memory, so only the log shows this.
Status configure_pool(std::uint64_t kept_bytes) {
  const Call call;
  log("pool keeps=%lld", static_cast<long long>(kept_bytes));
  return check_beside_capture("setting up a pool");
}

Status allocate_on(void** pointer, std::size_t bytes, Stream* stream) {
  // Without pools, HIP quietly does the plain thing.
  if (!settings().has_pools) return allocate(pointer, bytes);
  const Call call;
  if (const Status status = check_stream(stream)) return status;
  log("alloc-async stream=%zu bytes=%zu %s", stream_number(stream), bytes, call.label);
  // A pool reuses what was freed earlier, so that must not count against the limit.
  const auto is_tight = [&] { return bytes > settings().memory_bytes - device_bytes; };
  while (pending_releases.size() > (is_tight() ? 0 : most_pending_releases)) {
    catch_up(pending_releases.front());
    pending_releases.pop_front();
  }
  const Status status = create(pointer, bytes, false, call.label);
  if (!*pointer) return status;
  Allocation* allocation = find_live(*pointer);
  const Point point = defer(stream, [allocation] { allocation->bytes.poison(); });
  return note_use({*pointer, true}, stream, point, "the allocation");
}

Status release_on(void* pointer, Stream* stream) {
  if (!settings().has_pools) return release(pointer);
  const Call call;
  if (const Status status = check_stream(stream); status || !pointer) return status;
  if (const Status status = check_release(pointer, false)) return status;
  log("free-async stream=%zu", stream_number(stream));
  Allocation* allocation = find_live(pointer);
  if (is_captured(stream)) {
    // Each launch of the graph uses the memory again, so it goes with the graph.
    capture(stream, [owner = std::shared_ptr<Allocation>(allocation, erase)] {});
    return allocation->released = true, success;
  }
  pending_releases.push_back(defer(stream, [allocation] { erase(allocation); }));
  const Status status = note_use({pointer, true}, stream, pending_releases.back(), "the release");
  allocation->released = true;
  return status;
}

Status copy(const Copy3D& copy, int rank, Stream* stream) {
  const Call call;
  const Extent extent = copy.extent;
  if (const Status status = check_stream(stream)) return status;
  if (!extent.width || !extent.height || !extent.depth) return success;
  for (const PitchedPointer& side : {copy.srcPtr, copy.dstPtr}) {
    if (rank > 1 && (side.pitch < extent.width || side.pitch > INT_MAX || side.ysize < extent.height)) {
      return reject(invalid_pitch, "%s: %zu rows of %zu bytes do not fit %zu rows with a pitch of %zu", call.label, extent.height,
                    extent.width, side.ysize, side.pitch);
    }
  }
  const Span from = span_of(copy.srcPtr, extent, false), to = span_of(copy.dstPtr, extent, true);
  const bool inferred = copy.kind == Direction::inferred, both = copy.kind == Direction::device_to_device;
  if (const Status status = from.check(both || copy.kind == Direction::device_to_host, inferred, call.label)) return status;
  if (const Status status = to.check(both || copy.kind == Direction::host_to_device, inferred, call.label)) return status;
  log("copy%dd stream=%zu bytes=%zu %s", rank, stream_number(stream), extent.width * extent.height * extent.depth, call.label);
  const Point point = defer(stream, [copy] {
    for (std::size_t z = 0; z < copy.extent.depth; ++z) {
      for (std::size_t y = 0; y < copy.extent.height; ++y) {
        std::memmove(row(copy.dstPtr, y, z), row(copy.srcPtr, y, z), copy.extent.width);
      }
    }
  });
  if (const Status status = from.note_at(point, stream, call.label)) return status;
  if (const Status status = to.note_at(point, stream, call.label)) return status;
  // Real runtimes take pageable data before they return, and hand-written code relies on it. Generated code must not.
  if (!call.is_labelled && !find_near(from.begin)) catch_up(point);
  return success;
}

Status fill(void* to, int byte, std::size_t bytes, Stream* stream) {
  const Call call;
  if (const Status status = check_stream(stream); status || !bytes) return status;
  const Span span{static_cast<unsigned char*>(to), bytes, true};
  if (const Status status = span.check(true, false, call.label)) return status;
  log("fill stream=%zu bytes=%zu %s", stream_number(stream), bytes, call.label);
  return span.note_at(defer(stream, [=] { std::memset(to, byte, bytes); }), stream, call.label);
}

}  // namespace flowprobe::emulate
