// What probes need from a GPU: timing with events that nobody waits for, and waits and copies for those that must.
#pragma once

#include <pthread.h>

#include "gpu/vendor.hpp"
#include "measure.hpp"

#pragma GCC visibility push(hidden)
namespace fp::measure {

#ifdef FLOWPROBE_EMULATE
constexpr const char* gpu_clock = "emulated";
#else
constexpr const char* gpu_clock = "gpu";
#endif

/// A failure here is the graph's own, and stays for the graph's next check to find.
inline void wait_for_device() { (void)FP_GPU(DeviceSynchronize)(); }

inline bool copy_with_device(void* target, const void* source, u64 bytes, bool to_device) {
  const auto direction = to_device ? FP_GPU(MemcpyHostToDevice) : FP_GPU(MemcpyDeviceToHost);
  return FP_GPU(Memcpy)(target, source, bytes, direction) == FP_GPU(Success) && FP_GPU(DeviceSynchronize)() == FP_GPU(Success);
}

/// The events of one library. They are made on demand up to a limit, and read once they have passed.
class EventPool {
 public:
  struct Pair {
    Pair* next;
    gpu::Event start, end;
    int device;
    gpu::Stream stream;
    u32 slot, epoch;
    u64 queued_ns;
    Work work;
  };

  constexpr explicit EventPool(Channel& channel) : channel_(channel) {}

  /// Null if this execution is not measured.
  __attribute__((noinline)) Pair* open(u32 slot, gpu::Stream stream) noexcept {
    const Cell* cell = admit(channel_, slot);
    if (!cell) return nullptr;
    // Captured work runs later, any number of times, and its events may not be read.
    if (gpu::vendor::is_capturing(stream)) return count_dropped(channel_, slot), nullptr;
    Guard guard(mutex_);
    Pair* pair = take();
    if (pair && !succeeds(FP_GPU(EventRecord)(pair->start, stream))) destroy(pair), pair = nullptr;
    if (!pair) return count_dropped(channel_, slot), nullptr;
    *pair = {nullptr, pair->start, pair->end, pair->device, stream, slot, epoch_of(*cell), process_time_ns(), {}};
    return pair;
  }

  __attribute__((noinline)) void close(Pair* pair) noexcept {
    const bool recorded = succeeds(FP_GPU(EventRecord)(pair->end, pair->stream));
    Guard guard(mutex_);
    if (!recorded) return drop(pair);
    (newest_ ? newest_->next : oldest_) = pair;
    newest_ = pair;
  }

  /// Reads what has finished, without waiting.
  void collect() noexcept {
    Guard guard(mutex_);
    collect_finished();
  }

  /// Waits for the rest and gives the events back, when the graph is closed.
  void drain() noexcept {
    Guard guard(mutex_);
    collect_finished();
    const gpu::vendor::BesideCapture beside;
    for (Pair* pair = oldest_; pair; pair = pair->next) (void)succeeds(FP_GPU(EventSynchronize)(pair->end));
    newest_ = nullptr;
    while (Pair* pair = pop(oldest_)) read(pair);
    while (Pair* pair = pop(free_)) destroy(pair);
    if (reference_) destroy(reference_);
    reference_ = nullptr;
  }

  bool is_on() const noexcept { return first_cell(channel_); }

 private:
  static constexpr u32 max_tracks = 64;

  struct Guard {
    explicit Guard(pthread_mutex_t& mutex) : held(mutex) { pthread_mutex_lock(&held); }
    ~Guard() { pthread_mutex_unlock(&held); }
    pthread_mutex_t& held;
  };

  /// A failure of ours must not be left for the graph or its caller to find.
  static bool succeeds(gpu::Status status) {
    if (status != FP_GPU(Success) && FP_GPU(PeekAtLastError)() == status) (void)FP_GPU(GetLastError)();
    return status == FP_GPU(Success);
  }

  static Pair* pop(Pair*& list) {
    Pair* first = list;
    if (first) list = first->next;
    return first;
  }

  Pair* take() {
    int device = 0;
    if (!succeeds(FP_GPU(GetDevice)(&device))) return nullptr;
    if (!limit_) limit_ = number_setting("FLOWPROBE_GPU_EVENTS", 1024);
    if (!free_ && made_ >= limit_) collect_finished();
    if (Pair* pair = pop(free_)) {
      if (pair->device == device) return pair;
      destroy(pair);  // an event belongs to the device on which it was made
    }
    return made_ < limit_ ? make(device) : nullptr;
  }

  Pair* make(int device) {
    gpu::Event start, end;
    if (!succeeds(FP_GPU(EventCreate)(&start))) return nullptr;
    if (!succeeds(FP_GPU(EventCreate)(&end))) return (void)FP_GPU(EventDestroy)(start), nullptr;
    ++made_;
    return new Pair{nullptr, start, end, device, {}, 0, 0, 0, {}};
  }

  void destroy(Pair* pair) {
    (void)succeeds(FP_GPU(EventDestroy)(pair->start));
    (void)succeeds(FP_GPU(EventDestroy)(pair->end));
    delete pair;
    --made_;
  }

  void drop(Pair* pair) {
    count_dropped(channel_, pair->slot);
    destroy(pair);
  }

  /// A stream keeps its order, so after one pair that has not finished the later ones there are not asked.
  void collect_finished() {
    if (!oldest_) return;
    const gpu::vendor::BesideCapture beside;
    u64 busy_tracks = 0;
    newest_ = nullptr;
    for (Pair** link = &oldest_; Pair* pair = *link;) {
      const u64 track = u64{1} << track_of(pair->stream);
      const gpu::Status status = busy_tracks & track ? FP_GPU(ErrorNotReady) : FP_GPU(EventQuery)(pair->end);
      if (status == FP_GPU(ErrorNotReady)) {
        if (!(busy_tracks & track)) (void)succeeds(status);
        busy_tracks |= track;
        newest_ = pair;
        link = &pair->next;
      } else {
        *link = pair->next;
        read(pair);
      }
    }
  }

  u32 track_of(gpu::Stream stream) {
    for (u32 track = 0; track < track_count_; ++track) {
      if (tracks_[track] == stream) return track;
    }
    if (track_count_ < max_tracks) tracks_[track_count_++] = stream;
    return track_count_ - 1;
  }

  /// Where `pair` starts in process time: by its distance from the pair read before, but never before it was queued.
  u64 place(const Pair& pair) const {
    float ms = 0;
    if (!reference_ || reference_->device != pair.device) return pair.queued_ns;
    if (!succeeds(FP_GPU(EventElapsedTime)(&ms, reference_->start, pair.start))) return pair.queued_ns;
    const double start_ns = static_cast<double>(reference_ns_) + ms * 1e6;
    return start_ns > static_cast<double>(pair.queued_ns) ? static_cast<u64>(start_ns) : pair.queued_ns;
  }

  void read(Pair* pair) {
    float ms = 0;
    if (!succeeds(FP_GPU(EventElapsedTime)(&ms, pair->start, pair->end))) return drop(pair);
    const bool is_traced = has_timeline(channel_);
    const u64 start_ns = is_traced ? place(*pair) : 0;
    record_interval(channel_, pair->slot, pair->epoch, start_ns, ms > 0 ? static_cast<u64>(ms * 1e6 + 0.5) : 0,
                    1 + track_of(pair->stream), pair->work);
    if (is_traced && limit_ > 1) {
      Pair* const earlier = reference_;
      reference_ = pair, reference_ns_ = start_ns;
      pair = earlier;
    }
    if (pair) pair->next = free_, free_ = pair;
  }

  Channel& channel_;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  Pair *free_ = nullptr, *oldest_ = nullptr, *newest_ = nullptr, *reference_ = nullptr;
  u64 made_ = 0, limit_ = 0, reference_ns_ = 0;
  gpu::Stream tracks_[max_tracks] = {};
  u32 track_count_ = 0;
};

/// Times the work that its scope puts on a stream.
class EventTimer {
 public:
  EventTimer(EventPool& pool, u32 slot, gpu::Stream stream) noexcept
      : pool_(pool), pair_(pool.is_on() ? pool.open(slot, stream) : nullptr) {}
  ~EventTimer() {
    if (pair_) pool_.close(pair_);
  }
  EventTimer(const EventTimer&) = delete;
  EventTimer& operator=(const EventTimer&) = delete;

  /// Whether this execution is measured. `work` may be called only if it is.
  explicit operator bool() const noexcept { return pair_; }
  void work(double bytes, double distinct_bytes, double flops) noexcept { pair_->work = {bytes, distinct_bytes, flops}; }

 private:
  EventPool& pool_;
  EventPool::Pair* pair_;
};

}  // namespace fp::measure
#pragma GCC visibility pop
