// Streams and events. Work runs only when the host waits or asks for it, and then only what that depends on.
//
// Two things are tracked apart: what has run, and what the program may rely on having run (`Knowledge`).
#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <set>

#include "device.hpp"

namespace flowprobe::emulate {
namespace {

/// A longer queue starts to drain, as a real one does, so that a long time loop needs bounded memory.
constexpr std::size_t longest_queue = 1 << 16;

std::int64_t now_ns() {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// For each stream, how many of its operations are certain to be done: a vector clock.
class Knowledge {
 public:
  bool covers(Point point) const { return point.count <= (point.stream < counts_.size() ? counts_[point.stream] : 0); }
  void learn(Point point) {
    if (counts_.size() <= point.stream) counts_.resize(point.stream + 1);
    counts_[point.stream] = std::max(counts_[point.stream], point.count);
  }
  void learn(const Knowledge& other) {
    for (std::size_t stream = 0; stream < other.counts_.size(); ++stream) learn(Point{stream, other.counts_[stream]});
  }

 private:
  std::vector<std::uint64_t> counts_;
};

struct Operation {
  std::vector<Point> after;
  std::function<void()> work;
  std::int64_t issued_ns;
};

}  // namespace

struct Stream {
  std::size_t number = 0;
  bool alive = true;
  /// Whether it is ordered against the null stream.
  bool blocking = true;
  std::deque<Operation> queue;
  std::uint64_t done = 0;
  /// What is certain once everything queued is done.
  Knowledge known;
  /// When the last operation would have ended, had each begun as early as it could and taken its CPU time.
  std::int64_t clock_ns = 0;

  Point tail() const { return {number, done + queue.size()}; }
};

struct Event {
  bool timing = true;
  Point point;
  Knowledge known;
  /// Null until it is recorded.
  std::shared_ptr<std::int64_t> time_ns;
  /// The stream on which it was last recorded, if that was during a capture.
  const Stream* captured_on = nullptr;
};

namespace {

// Never destroyed: other libraries' destructors may still call in. The first stream is the null stream.
auto& streams = *new std::deque<Stream>(1);
auto& events = *new std::set<const Event*>;
auto& host_knows = *new Knowledge;

Stream& resolve(const Stream* stream) { return streams[stream_number(stream)]; }

bool has_run(Point point) { return streams[point.stream].done >= point.count; }

void run_until(Point point) {
  Stream& stream = streams[point.stream];
  while (!has_run(point)) {
    const Operation operation = std::move(stream.queue.front());
    stream.queue.pop_front();
    stream.clock_ns = std::max(stream.clock_ns, operation.issued_ns);
    for (const Point earlier : operation.after) {
      run_until(earlier);
      const Stream& other = streams[earlier.stream];
      if (other.done == earlier.count) stream.clock_ns = std::max(stream.clock_ns, other.clock_ns);
    }
    const std::int64_t start_ns = now_ns();
    if (operation.work && !device_fault()) operation.work();
    stream.clock_ns += now_ns() - start_ns;
    ++stream.done;
  }
}

Point push(Stream& stream, std::vector<Point> after, std::function<void()> work) {
  if (stream.queue.size() >= longest_queue) catch_up({stream.number, stream.done + longest_queue / 2});
  for (const Stream& other : streams) {
    if (other.blocking && stream.blocking && (other.number == 0) != (stream.number == 0)) {
      after.push_back(other.tail());
      stream.known.learn(other.known);
    }
  }
  stream.queue.push_back({std::move(after), std::move(work), now_ns()});
  stream.known.learn(host_knows);
  stream.known.learn(stream.tail());
  return stream.tail();
}

Status finish(Point point, const Knowledge& known) {
  catch_up(point);
  host_knows.learn(known);
  return device_fault();
}

Status answer_query(Point point, const Knowledge& known) {
  return settings().busy_queries && !has_run(point) ? not_ready : finish(point, known);
}

Status check_event(const Event* event) {
  return events.count(event) ? device_fault() : reject(invalid_handle, "an event was used that does not exist");
}

/// The same for an event that the host asks about.
Status check_readable(const Event* event, const char* what) {
  if (const Status status = check_event(event)) return status;
  if (!event->captured_on) return check_beside_capture(what);
  check_beside_capture(what, true);
  return reject(captured_event, "%s that was recorded during a capture", what);
}

/// And for such a stream.
Status check_readable(const Stream* stream, const char* what) {
  if (const Status status = check_stream(stream)) return status;
  return check_beside_capture(what, is_captured(stream));
}

bool exists(const Stream* stream) {
  return std::any_of(streams.begin(), streams.end(), [&](const Stream& known) { return &known == stream && known.alive; });
}

}  // namespace

Status check_stream(const Stream* stream) {
  if (stream && !exists(stream)) return reject(invalid_handle, "a stream was used that does not exist");
  const auto is_implied = [](const Stream& other) { return other.blocking && is_captured(&other); };
  if (!stream && std::any_of(streams.begin(), streams.end(), is_implied)) {
    return check_beside_capture("a use of the default stream", true), capture_implicit;
  }
  return device_fault();
}

std::size_t stream_number(const Stream* stream) { return stream ? stream->number : 0; }

Point defer(Stream* stream, std::function<void()> work) {
  if (is_captured(stream)) return capture(stream, std::move(work)), Point{};
  return push(resolve(stream), {}, std::move(work));
}

bool is_ordered(Point earlier, const Stream* stream) { return resolve(stream).known.covers(earlier); }

void catch_up(Point point) {
  if (has_run(point)) return;
  open_device_memory(true);
  run_until(point);
  open_device_memory(false);
}

Status finish_all(const char* reason) {
  log("wait %s", reason);
  // Youngest first: the order least likely to hide a missing dependency.
  for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream) finish(stream->tail(), stream->known);
  return device_fault();
}

Status create_stream(Stream** stream, bool blocking) {
  const Call call;
  const auto unused = std::find_if(streams.begin(), streams.end(),
                                   [](const Stream& old) { return !old.alive && host_knows.covers(old.tail()); });
  const auto number = static_cast<std::size_t>(unused - streams.begin());
  if (number == streams.size()) streams.emplace_back();
  *stream = &streams[number];
  (*stream)->number = number;
  (*stream)->alive = true;
  (*stream)->blocking = blocking;
  return device_fault();
}

Status destroy_stream(Stream* stream) {
  const Call call;
  if (!exists(stream)) return reject(invalid_handle, "a stream was destroyed that does not exist");
  stream->alive = false;
  return device_fault();
}

Status create_event(Event** event, bool timing) {
  const Call call;
  *event = new Event;
  (*event)->timing = timing;
  events.insert(*event);
  log("create-event");
  return device_fault();
}

Status destroy_event(Event* event) {
  const Call call;
  if (!events.erase(event)) return reject(invalid_handle, "an event was destroyed that does not exist");
  delete event;
  log("destroy-event");
  return device_fault();
}

Status record(Event* event, Stream* stream) {
  const Call call;
  if (const Status status = check_event(event)) return status;
  if (const Status status = check_stream(stream)) return status;
  Stream& on = resolve(stream);
  log("record stream=%zu", on.number);
  event->captured_on = is_captured(stream) ? stream : nullptr;
  if (event->captured_on) return success;
  event->time_ns = std::make_shared<std::int64_t>();
  event->point = defer(stream, [time_ns = event->time_ns, &on] { *time_ns = on.clock_ns; });
  event->known = on.known;
  return success;
}

Status order_after(Stream* stream, Event* event) {
  const Call call;
  if (const Status status = check_event(event)) return status;
  if (const Status status = check_stream(stream)) return status;
  log("order stream=%zu after=%zu", stream_number(stream), event->point.stream);
  if (event->captured_on) return join_capture(stream, event->captured_on), success;
  push(resolve(stream), {event->point}, nullptr);
  resolve(stream).known.learn(event->known);
  return success;
}

Status query_stream(Stream* stream) {
  const Call call;
  if (const Status status = check_readable(stream, "a query of a stream")) return status;
  log("query stream=%zu", stream_number(stream));
  return answer_query(resolve(stream).tail(), resolve(stream).known);
}

Status query_event(Event* event) {
  const Call call;
  if (const Status status = check_readable(event, "a query of an event")) return status;
  log("query event");
  return answer_query(event->point, event->known);
}

Status wait_for_stream(Stream* stream) {
  const Call call;
  if (const Status status = check_readable(stream, "a wait for a stream")) return status;
  log("wait stream=%zu", stream_number(stream));
  // The empty operation brings in the null stream's implicit dependencies.
  const Point point = defer(stream, nullptr);
  return finish(point, resolve(stream).known);
}

Status wait_for_event(Event* event) {
  const Call call;
  if (const Status status = check_readable(event, "a wait for an event")) return status;
  log("wait event");
  return finish(event->point, event->known);
}

Status wait_for_device() {
  const Call call;
  if (const Status status = check_beside_capture("a wait for the device", true)) return status;
  return finish_all("device");
}

Status elapsed(float* ms, Event* start, Event* stop) {
  const Call call;
  for (const Event* event : {start, stop}) {
    if (const Status status = check_readable(event, "a timing of an event")) return status;
    if (!event->timing || !event->time_ns) return reject(invalid_handle, "an event was timed that is unrecorded or has no timing");
    if (!has_run(event->point)) return not_ready;
  }
  *ms = static_cast<float>(static_cast<double>(*stop->time_ns - *start->time_ns) * 1e-6);
  return success;
}

}  // namespace flowprobe::emulate
