// The part of each probe that is not inline: first executions, resets, sampling and the timeline.
#include <math.h>

#include "state.hpp"

namespace fp::measure::detail {

/// SplitMix64.
static u64 next_random(u64& state) {
  u64 value = state += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

/// How many executions to leave out before the next sample.
static u64 draw_gap(Row& row) {
  const Sampling& sampling = row.source->sampling;
  if (sampling.probability >= 1) return sampling.every - 1;
  const double uniform = static_cast<double>((next_random(row.random) >> 11) + 1) * 0x1p-53;
  return static_cast<u64>(log(uniform) / log1p(-sampling.probability));
}

/// The ring's pages are touched at once, so that later regions don't pay for them.
static void ensure_ring(Thread& thread) {
  if (!thread.ring) thread.ring = new TimelineRecord[Thread::ring_size]();
}

/// Empties a new or reset row. Only its own thread does this, so a reset needs no lock in the probes.
static void clear(Row& row) {
  for (u64* figure : {&row.total_ns, &row.self_ns, &row.max_ns, &row.skipped, &row.dropped, &row.wait_ns}) {
    put(*figure, u64{0});
  }
  put(row.min_ns, ~u64{0});
  put(row.latest_bucket, u64{bucket_count});
  for (double* sum : {&row.work.bytes, &row.work.distinct_bytes, &row.work.flops}) put(*sum, 0.0);
  for (u64& bucket : row.histogram) put(bucket, u64{0});
  if (row.counters) {
    for (double& sum : row.counters->sum) put(sum, 0.0);
    put(row.counters->was_read, false);
  }
  for (u32 bin = 0; row.messages && bin < message_bin_count; ++bin) {
    MessageBin& messages = row.messages[bin];
    for (u64* figure : {&messages.calls, &messages.bytes, &messages.total_ns}) put(*figure, u64{0});
  }
  // The thread is not part of the seed, so the threads of a team sample the same executions.
  if (!row.random) row.random = settings().seed * 0x2545f4914f6cdd1d + row.site().id + 1;
  row.to_skip = row.source->sampling.probability < 1 ? draw_gap(row) : 0;
  __atomic_fetch_and(&row.detour, ~(stale | has_message), __ATOMIC_RELEASE);
  if (peek(row.detour) & traced) ensure_ring(*row.thread);
  if (row.source->instrument->reports) ensure_background_thread();
}

static Row* fresh_row(Source& source, u32 slot) {
  Row* row = row_of(source, slot);
  if (row && row->is_stale()) clear(*row);
  return row;
}

/// The calling thread's row, if this execution is to be measured.
static Row* admitted_row(Source& source, u32 slot) {
  Row* row = peek(source.first_cell) ? fresh_row(source, slot) : nullptr;
  if (!row || !source.sampling.is_on()) return row;
  if (row->to_skip == 0) return row->to_skip = draw_gap(*row), row;
  --row->to_skip;
  add(row->skipped, u64{1});
  return nullptr;
}

static u64 duration(u64 start_ns, u64 end_ns) {
  constexpr u64 longest = (u64{1} << 48) - 1;
  return end_ns < start_ns ? 0 : end_ns - start_ns < longest ? end_ns - start_ns : longest;
}

/// Adds to the thread's ring. If the background thread has fallen behind, this one writes it out.
static void add_record(const Row& row, u64 start_ns, u64 end_ns, u32 track) {
  Thread& thread = *row.thread;
  if (!(peek(row.detour) & traced)) return;
  ensure_ring(thread);
  if (thread.produced - __atomic_load_n(&thread.consumed, __ATOMIC_ACQUIRE) == Thread::ring_size) {
    Lock lock(files_mutex);
    drain_timelines();
  }
  thread.ring[thread.produced % Thread::ring_size] = {start_ns, end_ns, row.source->id, row.site().id, thread.id, track};
  __atomic_store_n(&thread.produced, thread.produced + 1, __ATOMIC_RELEASE);
}

static void trace(const Row& row, u64 start_ns, u64 ns, u32 track) { add_record(row, start_ns, start_ns + ns, track); }

static void record_message(Row& row, u64 ns) {
  MessageBin& bin = row.messages[row.message_bytes ? 64 - __builtin_clzll(row.message_bytes) : 0];
  add(bin.calls, u64{1});
  add(bin.bytes, row.message_bytes);
  add(bin.total_ns, ns);
  add(row.work.bytes, static_cast<double>(row.message_bytes));
  __atomic_fetch_and(&row.detour, ~has_message, __ATOMIC_RELAXED);
}

static void start_instrument(const Channel& channel, Source& source) {
  Instrument& instrument = *source.instrument;
  if (__atomic_load_n(&instrument.is_started, __ATOMIC_ACQUIRE)) return;
  Lock lock(startup_mutex);
  if (instrument.is_started) return;
  const string problem = instrument.start(channel, *source.module);
  if (!problem.empty()) instrument.fail(problem);
  __atomic_store_n(&instrument.is_started, true, __ATOMIC_RELEASE);
  if (!instrument.survives_fork) stop_at_exit();
}

static void wait_for_device(const Row& row) {
  if (row.source->instrument->waits_for_device && row.subject->wait_for_device) row.subject->wait_for_device();
}

const char* name_of(Space space) { return space == Space::host ? "host" : space == Space::pinned ? "pinned" : "device"; }

/// Runs the inline timer on a cell of its own, and keeps the quietest batch.
ProbeCost::ProbeCost() : cost_ns(1e9), bias_ns(0) {
  constexpr u32 batch = 64;
  const Clock& clock = process_clock();
  const u64 nested_ns = this_thread.nested_ns;
  for (int round = 0; round < 32; ++round) {
    Cell cell{};
    const u64 before = clock.now();
    for (u32 i = 0; i < batch; ++i) {
      const Span span{&cell, clock.read(), this_thread.nested_ns};
      record_span(span, duration(0, (clock.read() - span.start) * clock.ns_per_tick >> 24));
    }
    const double each = static_cast<double>(clock.now() - before) / batch;
    if (each < cost_ns) cost_ns = each, bias_ns = static_cast<double>(cell.total_ns) / batch;
  }
  this_thread.nested_ns = nested_ns;
}

}  // namespace fp::measure::detail

namespace fp::measure {
using namespace detail;

bool prepare(Channel& channel) noexcept {
  Source& source = attach(channel);
  if (!peek(source.first_cell)) return false;
  start_instrument(channel, source);
  return source.instrument->works();
}

void open_timer_slowly(Span& span, Channel& channel, u32 slot) noexcept {
  span.cell = admitted_row(attach(channel), slot);
  if (!span.cell) return;
  span.nested_ns = this_thread.nested_ns;
  span.start = process_clock().read();
}

u64 read_clock_slowly() noexcept { return process_clock().read(); }

void close_timer_slowly(const Span& span, u64 end) noexcept {
  const Clock& clock = process_clock();
  Row& row = *static_cast<Row*>(span.cell);
  const u64 start_ns = clock.to_ns(span.start);
  const u64 ns = duration(start_ns, clock.uses_counter ? clock.to_ns(end) : clock.now());
  if (row.is_stale()) return;  // it opened before a reset or a fork
  record_span(span, ns);
  if (peek(row.detour) & has_message) record_message(row, ns);
  trace(row, start_ns, ns, 0);
}

void set_message_size(Cell& cell, u64 bytes) noexcept {
  Row& row = static_cast<Row&>(cell);
  if (!row.messages) __atomic_store_n(&row.messages, new MessageBin[message_bin_count](), __ATOMIC_RELEASE);
  row.message_bytes = bytes;
  __atomic_fetch_or(&row.detour, has_message, __ATOMIC_RELAXED);
}

void note_peer(Cell& cell, int rank) noexcept { add_record(static_cast<Row&>(cell), rank < 0 ? u64{1} << 32 : u64(rank) + 1, 0, 0); }

void end_waiting(const Span& span) noexcept {
  add(static_cast<Row*>(span.cell)->wait_ns, duration(process_clock().to_ns(span.start), process_clock().now()));
}

Cell* admit(Channel& channel, u32 slot) noexcept { return admitted_row(attach(channel), slot); }

Cell* open_meter(Channel& channel, u32 slot, const Subject* subject) noexcept {
  static const Subject plain;
  Source& source = attach(channel);
  if (!peek(source.first_cell)) return nullptr;
  start_instrument(channel, source);
  Instrument& instrument = *source.instrument;
  if (!instrument.reports && !instrument.works()) return nullptr;
  if (const Row* outer = existing_row(source, slot); outer && outer->is_open) return nullptr;  // a callback re-entered
  // Allocations must pair with deallocations, so they are never sampled.
  Row* row = subject && subject->must_pair() ? fresh_row(source, slot) : admitted_row(source, slot);
  if (!row) return nullptr;
  row->subject = subject ? subject : &plain;
  row->engaged = instrument.works();
  if (row->engaged) wait_for_device(*row);
  if (row->engaged && !instrument.open(*row)) {
    row->engaged = false;
    if (!instrument.failure()) return add(row->dropped, u64{1}), nullptr;
  }
  row->is_open = true;
  row->opened_ns = process_clock().now();
  return row;
}

void close_meter(Cell& cell) noexcept {
  Row& row = static_cast<Row&>(cell);
  Instrument& instrument = *row.source->instrument;
  const bool engaged = row.engaged && instrument.works();
  if (engaged) wait_for_device(row);
  const u64 ns = duration(row.opened_ns, process_clock().now());
  if (row.engaged) engaged ? instrument.close(row) : instrument.abandon(row);
  row.is_open = false;
  if (!instrument.reports || row.is_stale()) return;
  record(row, ns);
  trace(row, row.opened_ns, ns, 0);
}

void close_meter_if_open(Channel& channel, u32 slot) noexcept {
  Row* row = existing_row(attach(channel), slot);
  if (row && row->is_open) close_meter(*row);
}

bool drop_if_too_fine(Cell& cell) noexcept {
  Row& row = static_cast<Row&>(cell);
  u64 count = 0;
  for (u32 bucket = 0; bucket < bucket_count; ++bucket) count += row.executions_in(bucket);
  if (peek(row.total_ns) >= count * fine_ns) return false;
  Lock lock(registry_mutex);
  if (!row.source->is_too_fine(row.site().id)) row.source->too_fine.push_back(row.site().id);
  return true;
}

void count_dropped(Channel& channel, u32 slot) noexcept {
  if (Row* row = fresh_row(attach(channel), slot)) add(row->dropped, u64{1});
}

bool has_timeline(Channel& channel) noexcept { return peek(attach(channel).has_timeline); }

u32 epoch_of(const Cell& cell) noexcept { return peek(static_cast<const Row&>(cell).source->epoch); }

void record_interval(Channel& channel, u32 slot, u32 epoch, u64 start_ns, u64 ns, u32 track, const Work& work) noexcept {
  Source& source = attach(channel);
  Row* row = epoch == peek(source.epoch) ? fresh_row(source, slot) : nullptr;
  if (!row) return;
  record(*row, duration(0, ns));
  add_work(*row, work.bytes, work.distinct_bytes, work.flops);
  trace(*row, start_ns, ns, track);
}

}  // namespace fp::measure
