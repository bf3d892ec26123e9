// The probes that generated code opens, and the only part of the measuring runtime that is inline.
// Everything else is in libflowprobe_rt.so.1, which never keeps a pointer into a generated library.
// Every measured unit compiles this file, so it includes nothing. Its layouts belong to the soname.
#pragma once

#pragma GCC visibility push(default)
namespace fp::measure {

using u32 = __UINT32_TYPE__;
using u64 = __UINT64_TYPE__;

/// One entry of a library's site table. Probes name it by its position in the table, its slot.
struct SiteInfo {
  u32 id;
  const char* kind;
  const char* name;
  int cfg_id, state_id, node_id;  // in the original file; -1 where there is none
  const char* file;
  u32 line;
};

/// What a generated library says about itself. The runtime copies all of it.
struct Library {
  const char* name;
  const char* description;
  const SiteInfo* sites;
  u32 site_count;
};

/// Adds a member to the JSON of a library's description, for what only its build knows. An older runtime lacks it.
__attribute__((weak)) void add_to_description(const char* description, const char* member);

/// Does that for as long as the library is loaded.
struct __attribute__((visibility("hidden"))) Addition {
  Addition(const char* description, const char* member) : description(description) {
    if (add_to_description) add_to_description(description, member);
  }
  ~Addition() {
    if (add_to_description) add_to_description(description, nullptr);
  }
  const char* description;
};

/// A channel's switch: 0 when off, else where its cells start in each thread's table.
struct Gate {
  u32 first_cell;
};

/// The gate of a channel that the runtime has not seen yet. It leads every probe to the slow path.
extern const Gate unattached;

/// One provider in one library. It needs no constructor, so probes work in any start-up order.
struct Channel {
  const Library* library;
  const char* provider;
  const char* clock = "host";
  void (*anchor)() = nullptr;  // any function of the outside library that the provider drives
  int anchor_version = 0;      // the version of that library's header
  const Gate* gate = &unattached;
};

/// What one execution of a site moves and computes.
struct Work {
  double bytes, distinct_bytes, flops;
};

constexpr u32 bucket_count = 368;

/// A coarse timer stops where executions last less than this on average, and the first bucket that is not below it.
constexpr u64 fine_ns = 16384, first_coarse_bucket = 96;

/// The figures of one site on one thread. Only that thread writes them; `detour` is shared.
struct Cell {
  u32 detour;  // not 0 when probes must go through the runtime: sampling, a timeline, a reset
  u32 ns_per_tick;  // with 24 binary places
  u64 total_ns, self_ns, min_ns, max_ns;
  Work work;
  // An execution enters the histogram when the next one ends. A store whose address depends on the
  // clock would hold up the next read of the clock, which costs more than all the rest.
  u64 latest_bucket;  // `bucket_count` before the first execution
  u64 histogram[bucket_count + 1];
};

struct ThreadTable {
  Cell** cells;
  u64 size;
  u64 nested_ns;  // a running sum; a timer's share of it is the time of the timers directly inside
};

#if defined(__GLIBC__) || defined(__gnu_linux__)
__attribute__((tls_model("initial-exec")))
#endif
extern __thread ThreadTable this_thread;

/// A timer that is open.
struct Span {
  Cell* cell;
  u64 start, nested_ns;
};

enum class Space : u32 { host, pinned, device };

/// Memory that a site allocates, frees or copies.
struct Buffer {
  const char* name;
  Space space;
  const void* pointer;
  u64 bytes;
};

enum class Event : u32 { none, allocation, deallocation, copy };

/// What a meter may need to know beyond the site. It lives as long as the meter is open.
struct Subject {
  void (*wait_for_device)() = nullptr;  // set where the site may leave work on a GPU
  bool is_hip = false, is_kernel = false;
  Event event = Event::none;
  // A copy's source and target, or all that is allocated or freed. An allocation sets the pointers when it is done.
  const Buffer* buffers = nullptr;
  u32 buffer_count = 0;

  const Buffer* begin() const { return buffers; }
  const Buffer* end() const { return buffers + buffer_count; }
  bool must_pair() const { return event == Event::allocation || event == Event::deallocation; }
};

// The slow paths, in the shared runtime.
bool prepare(Channel& channel) noexcept;  // whether the channel is on and its provider works
void finish(Channel& channel) noexcept;
// Weak, since the process may have loaded an earlier runtime of this soname.
__attribute__((weak)) void begin_call(Channel& channel) noexcept;
__attribute__((weak)) void end_call(Channel& channel) noexcept;
__attribute__((weak)) bool drop_if_too_fine(Cell& cell) noexcept;
__attribute__((weak)) void note_peer(Cell& cell, int rank) noexcept;
void flush_before_abort() noexcept;
void open_timer_slowly(Span& span, Channel& channel, u32 slot) noexcept;
u64 read_clock_slowly() noexcept;
void close_timer_slowly(const Span& span, u64 end) noexcept;
void set_message_size(Cell& cell, u64 bytes) noexcept;
void end_waiting(const Span& span) noexcept;
bool separates_waiting() noexcept;
Cell* admit(Channel& channel, u32 slot) noexcept;
Cell* open_meter(Channel& channel, u32 slot, const Subject* subject) noexcept;
void close_meter(Cell& cell) noexcept;
void close_meter_if_open(Channel& channel, u32 slot) noexcept;
void count_dropped(Channel& channel, u32 slot) noexcept;
void record_interval(Channel& channel, u32 slot, u32 epoch, u64 start_ns, u64 ns, u32 track, const Work& work) noexcept;
u32 epoch_of(const Cell& cell) noexcept;
bool has_timeline(Channel& channel) noexcept;
u64 process_time_ns() noexcept;
u64 number_setting(const char* variable, u64 otherwise) noexcept;
void warn_once(const char* message) noexcept;

}  // namespace fp::measure
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace fp::measure {

#define FP_MEASURE_INLINE inline __attribute__((always_inline))

/// Figures are read by the flushing thread while they grow. These compile to plain moves.
template <class T>
FP_MEASURE_INLINE T peek(const T& place) noexcept {
  T value;
  __atomic_load(const_cast<T*>(&place), &value, __ATOMIC_RELAXED);
  return value;
}

template <class T>
FP_MEASURE_INLINE void put(T& place, T value) noexcept {
  __atomic_store(&place, &value, __ATOMIC_RELAXED);
}

template <class T>
FP_MEASURE_INLINE void add(T& place, T amount) noexcept {
  put(place, peek(place) + amount);
}

/// The cycle counter. Where there is none, every cell has a detour and this is not used.
FP_MEASURE_INLINE u64 ticks() noexcept {
#if defined(__x86_64__)
  u64 low, high;
  __asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high) : : "memory");
  return high << 32 | low;
#elif defined(__aarch64__)
  u64 value;
  __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(value) : : "memory");
  return value;
#else
  return 0;
#endif
}

/// 0 when the channel is switched off.
FP_MEASURE_INLINE u32 first_cell(const Channel& channel) noexcept {
  const Gate* gate;  // nvcc 13.0 crashes on `__atomic_load_n(...)->first_cell`
  __atomic_load(const_cast<const Gate**>(&channel.gate), &gate, __ATOMIC_ACQUIRE);
  return peek(gate->first_cell);
}

/// Counts one execution of `ns`, which must be below 2^48. There are eight buckets to an octave.
FP_MEASURE_INLINE void record(Cell& cell, u64 ns) noexcept {
  const u64 shift = 60 - __builtin_clzll(ns | 8);
  add(cell.histogram[peek(cell.latest_bucket)], u64{1});
  put(cell.latest_bucket, 8 * shift + (ns >> shift));
  add(cell.total_ns, ns);
  if (__builtin_expect(ns < peek(cell.min_ns), 0)) put(cell.min_ns, ns);
  if (__builtin_expect(ns > peek(cell.max_ns), 0)) put(cell.max_ns, ns);
}

FP_MEASURE_INLINE void record_span(const Span& span, u64 ns) noexcept {
  record(*span.cell, ns);
  add(span.cell->self_ns, ns - (this_thread.nested_ns - span.nested_ns));
  this_thread.nested_ns = span.nested_ns + ns;
}

FP_MEASURE_INLINE void add_work(Cell& cell, double bytes, double distinct_bytes, double flops) noexcept {
  add(cell.work.bytes, bytes);
  add(cell.work.distinct_bytes, distinct_bytes);
  add(cell.work.flops, flops);
}

// These three are compiled once for each library, so that thousands of sites stay quick to compile.
// The calls cost nothing that can be measured: they overlap with the reads of the clock.
template <bool Starts>
__attribute__((noinline)) void open_timer(Span& span, Channel& channel, u32 slot, u32 first) noexcept {
  const u64 index = u64{first} + slot;
  Cell* cell = __builtin_expect(index < this_thread.size, 1) ? this_thread.cells[index] : nullptr;
  if (__builtin_expect(!cell || peek(cell->detour), 0)) return open_timer_slowly(span, channel, slot);
  span.cell = cell;
  span.nested_ns = this_thread.nested_ns;
  if (Starts) span.start = ticks();
}

__attribute__((noinline)) inline void start_timer(Span& span, double bytes, double distinct_bytes, double flops) noexcept {
  add_work(*span.cell, bytes, distinct_bytes, flops);
  span.start = __builtin_expect(peek(span.cell->detour), 0) ? read_clock_slowly() : ticks();
}

__attribute__((noinline)) inline void close_timer(const Span& span) noexcept {
  const u64 end = ticks(), elapsed = end - span.start;
  if (__builtin_expect(elapsed >> 32 | peek(span.cell->detour), 0)) return close_timer_slowly(span, end);
  record_span(span, (elapsed * span.cell->ns_per_tick + (1 << 23)) >> 24);
}

/// One call of a graph, around all its probes.
struct Call {
  Channel& channel;
  FP_MEASURE_INLINE explicit Call(Channel& own) noexcept : channel(own) {
    if (begin_call) begin_call(channel);
  }
  FP_MEASURE_INLINE ~Call() {
    if (end_call) end_call(channel);
  }
};

struct WithWork {};

/// Times its own scope on the host's clock.
class Timer {
 public:
  FP_MEASURE_INLINE Timer(Channel& channel, u32 slot) noexcept {
    span_.cell = nullptr;
    if (const u32 first = first_cell(channel)) open_timer<true>(span_, channel, slot, first);
  }
  /// Leaves the clock to `start`, so that working out the site's bytes and operations is not timed.
  FP_MEASURE_INLINE Timer(Channel& channel, u32 slot, WithWork) noexcept {
    span_.cell = nullptr;
    if (const u32 first = first_cell(channel)) open_timer<false>(span_, channel, slot, first);
  }
  FP_MEASURE_INLINE ~Timer() {
    if (span_.cell) close_timer(span_);
  }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// Whether this execution is measured. `start` may be called only if it is.
  FP_MEASURE_INLINE explicit operator bool() const noexcept { return span_.cell; }
  FP_MEASURE_INLINE void start(double bytes, double distinct_bytes, double flops) noexcept {
    start_timer(span_, bytes, distinct_bytes, flops);
  }
  /// The size of the messages of the MPI call that is being timed.
  void message(u64 bytes) noexcept {
    if (span_.cell) set_message_size(*span_.cell, bytes);
  }
  /// The rank at the other end of the MPI call, or its root.
  void peer(int rank) noexcept {
    if (span_.cell && note_peer) note_peer(*span_.cell, rank);
  }
  /// The time so far was spent waiting for other ranks.
  void waited() noexcept {
    if (span_.cell) end_waiting(span_);
  }

 private:
  Span span_;
};

__attribute__((noinline)) inline void close_coarse_timer(const Span& span, bool& is_dropped) noexcept {
  close_timer(span);
  const u64 bucket = peek(span.cell->latest_bucket);
  const bool is_due = bucket < first_coarse_bucket && peek(span.cell->histogram[bucket]) % 256 == 255;
  if (is_due && drop_if_too_fine && drop_if_too_fine(*span.cell)) put(is_dropped, true);
}

/// A timer that stops for good, and sets `is_dropped`, once its site has turned out to be short and frequent.
class CoarseTimer {
 public:
  FP_MEASURE_INLINE CoarseTimer(Channel& channel, u32 slot, bool& is_dropped) noexcept : is_dropped_(is_dropped) {
    span_.cell = nullptr;
    if (const u32 first = peek(is_dropped) ? 0 : first_cell(channel)) open_timer<false>(span_, channel, slot, first);
  }
  FP_MEASURE_INLINE ~CoarseTimer() {
    if (span_.cell) close_coarse_timer(span_, is_dropped_);
  }
  CoarseTimer(const CoarseTimer&) = delete;

  /// As those of `Timer`. The clock does not run before `start`.
  FP_MEASURE_INLINE explicit operator bool() const noexcept { return span_.cell; }
  FP_MEASURE_INLINE void start(double bytes, double distinct_bytes, double flops) noexcept {
    start_timer(span_, bytes, distinct_bytes, flops);
  }

 private:
  Span span_;
  bool& is_dropped_;
};

/// Measures its own scope with whatever the runtime has for the channel's provider. A provider
/// that the runtime doesn't know gets times on the host's clock.
class Meter {
 public:
  FP_MEASURE_INLINE Meter(Channel& channel, u32 slot, const Subject* subject = nullptr) noexcept
      : cell_(first_cell(channel) ? open_meter(channel, slot, subject) : nullptr) {}
  FP_MEASURE_INLINE ~Meter() {
    if (cell_) close_meter(*cell_);
  }
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

 private:
  Cell* cell_;
};

/// A meter on every OpenMP thread, for per-thread counters around code that holds parallel regions.
class TeamMeter {
 public:
  __attribute__((noinline)) TeamMeter(Channel& channel, u32 slot) noexcept : channel_(channel), slot_(slot) {
    is_on_ = first_cell(channel) != 0;
    if (!is_on_) return;
    has_counters_ = prepare(channel);
#ifdef _OPENMP
#pragma omp parallel if (has_counters_)
#endif
    open_meter(channel, slot, nullptr);
  }
  __attribute__((noinline)) ~TeamMeter() {
    if (!is_on_) return;
#ifdef _OPENMP
#pragma omp parallel if (has_counters_)
#endif
    close_meter_if_open(channel_, slot_);
  }
  TeamMeter(const TeamMeter&) = delete;
  TeamMeter& operator=(const TeamMeter&) = delete;

 private:
  Channel& channel_;
  u32 slot_;
  bool is_on_, has_counters_ = false;
};

}  // namespace fp::measure
#pragma GCC visibility pop
