// Capturing a stream's work into a graph, and what the vendors forbid meanwhile.
#include <algorithm>
#include <list>
#include <set>
#include <thread>

#include "device.hpp"

namespace flowprobe::emulate {

/// Its work runs in the order in which it was captured.
struct Graph {
  std::vector<std::function<void()>> work;
};

namespace {

struct Capture {
  const Stream* origin;
  CaptureMode mode;
  std::thread::id thread;
  std::set<const Stream*> streams;
  Graph graph{};
  bool is_spoilt = false;
};

// Never destroyed: other libraries' destructors may still call in.
auto& captures = *new std::list<Capture>;
thread_local CaptureMode own_mode = CaptureMode::global;

auto capture_of(const Stream* stream) {
  return std::find_if(captures.begin(), captures.end(), [&](const Capture& each) { return each.streams.count(stream); });
}

bool restricts(const Capture& capture) {
  if (own_mode == CaptureMode::relaxed || capture.mode == CaptureMode::relaxed) return false;
  return capture.thread == std::this_thread::get_id() || (own_mode == CaptureMode::global && capture.mode == CaptureMode::global);
}

}  // namespace

bool is_captured(const Stream* stream) { return capture_of(stream) != captures.end(); }

void capture(const Stream* stream, std::function<void()> work) {
  if (work) capture_of(stream)->graph.work.push_back(std::move(work));
}

void join_capture(const Stream* stream, const Stream* origin) {
  if (is_captured(origin)) capture_of(origin)->streams.insert(stream);
}

Status check_beside_capture(const char* what, bool always) {
  bool is_forbidden = false;
  for (Capture& each : captures) {
    if (always || restricts(each)) is_forbidden = each.is_spoilt = true;
  }
  return is_forbidden ? reject(capture_unsupported, "%s is forbidden while a stream is captured", what) : success;
}

Status begin_capture(Stream* stream, CaptureMode mode) {
  const Call call;
  if (!stream || is_captured(stream)) return reject(capture_unsupported, "this stream cannot begin a capture");
  if (const Status status = check_stream(stream)) return status;
  log("begin-capture stream=%zu", stream_number(stream));
  captures.push_back({stream, mode, std::this_thread::get_id(), {stream}});
  return success;
}

Status end_capture(Stream* stream, Graph** graph) {
  const Call call;
  const auto found = capture_of(stream);
  *graph = nullptr;
  if (found == captures.end() || found->origin != stream) return reject(invalid_value, "this stream began no capture");
  log("end-capture stream=%zu", stream_number(stream));
  if (!found->is_spoilt) *graph = new Graph(std::move(found->graph));
  captures.erase(found);
  return *graph ? success : reject(capture_invalidated, "the capture was spoilt by a forbidden call");
}

Status capture_status(Stream* stream, CaptureStatus* status) {
  const Call call;
  const auto found = capture_of(stream);
  *status = found == captures.end() ? CaptureStatus::none : found->is_spoilt ? CaptureStatus::invalidated : CaptureStatus::active;
  return success;
}

Status exchange_capture_mode(CaptureMode* mode) { return std::swap(*mode, own_mode), success; }

Status copy_graph(Graph** copy, const Graph* graph) {
  const Call call;
  if (!graph) return reject(invalid_value, "a graph was used that does not exist");
  return *copy = new Graph(*graph), success;
}

Status launch_graph(const Graph* graph, Stream* stream) {
  const Call call;
  if (!graph) return reject(invalid_value, "a graph was used that does not exist");
  if (const Status status = check_stream(stream)) return status;
  log("launch-graph stream=%zu", stream_number(stream));
  defer(stream, [work = graph->work] {
    for (const auto& step : work) {
      if (!device_fault()) step();
    }
  });
  return success;
}

Status destroy_graph(Graph* graph) {
  const Call call;
  delete graph;
  return success;
}

}  // namespace flowprobe::emulate
