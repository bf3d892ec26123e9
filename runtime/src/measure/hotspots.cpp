// The `hotspots` provider: times each call, adds up the samples that fall in it, and times the waiting of teams.
#include "hotspots.hpp"

#include <map>

namespace fp::measure::detail {

struct Tally {
  u64 count, ns;
};

struct Samples {
  std::map<const Binary*, std::map<Place, Tally>> hits;
};

static void add_sample(const Sample& sample) {
  Source& source = *sample.source;
  if (sample.epoch != peek(source.epoch)) return;  // it is from before a reset or a fork
  if (!source.samples) source.samples = new Samples;
  Tally& tally = source.samples->hits[sample.binary][sample.place];
  tally = {tally.count + 1, tally.ns + sample.ns};
}

class Hotspots final : public Instrument {
 public:
  Hotspots() { measures_every_execution = true, has_timeline = false; }

 private:
  string start(const Channel&, const Module&) override { return start_sampler(); }
  void forked() override { restart_sampler_after_fork(); }

  void poll() override {
    Lock lock(registry_mutex);
    drain_samples(add_sample);
  }
};

Instrument* make_hotspots() { return new Hotspots; }

bool has_samples(const Source& source) {
  if (source.module->binaries.empty()) return false;
  drain_samples(add_sample);
  return source.samples;
}

void reset_samples(Source& source) {
  delete source.samples;
  source.samples = nullptr;
  reset_calls(source);
}

static string hits_json(const std::map<Place, Tally>& hits) {
  string json = "[";
  for (const auto& [place, tally] : hits) {
    string frames;
    for (const u32 address : place.frames) {
      if (address) append_item(frames, format("%u", address));
    }
    append_item(json, format("\n[%lu,%lu,[%s],%s]", tally.count, tally.ns, frames.c_str(), json_string(place.callee).c_str()));
  }
  return json + ']';
}

/// A team waits for as long as it lasts, less the mean time for which its threads work.
static string teams_json(const Source& source) {
  struct Team {
    u64 threads, lasted_ns, worked_ns;
  };
  std::map<u32, Team> teams;
  for (const Row* row : source.rows) {
    if (row->is_stale() || row->has_samples() || !peek(row->self_ns)) continue;
    Team& team = teams[row->site().id];
    team = {team.threads + 1, team.lasted_ns + peek(row->total_ns), team.worked_ns + peek(row->self_ns)};
  }
  string json = "[";
  for (const auto& [site, team] : teams) {
    const u64 waited_ns = team.lasted_ns > team.worked_ns ? team.lasted_ns - team.worked_ns : 0;
    append_item(json, format("[%u,%lu,%lu,%lu]", site, team.threads, team.worked_ns, waited_ns));
  }
  return json + ']';
}

string samples_json(const Source& source) {
  string binaries;
  if (has_samples(source)) {
    for (const auto& [binary, hits] : source.samples->hits) append_item(binaries, json_string(binary->id) + ":" + hits_json(hits));
  }
  return "{\"hits\":{" + binaries + "},\"teams\":" + teams_json(source) + calls_json(source) + '}';
}

/// In shorter calls, a few system calls at both ends would show.
static bool follows_long_call(const Row& row) { return !row.previous_ns || row.previous_ns >= 500000; }

/// Setting and clearing a wall-clock timer takes up to 0.1 ms in a virtual machine.
static bool can_afford_wall_clock(const Row& row) { return !row.previous_ns || row.previous_ns >= 5000000; }

/// Starts sampling the calling thread, in the frame above `top`.
static void begin(Activity& activity, Channel& channel, Code& code, void* top, bool wants_wall_clock) {
  Instrument& instrument = *static_cast<Row*>(activity.cell)->source->instrument;
  activity.is_sampled = false;
  if (!instrument.works()) return;
  study_code(channel, code);
  activity.code = &code;
  activity.top = reinterpret_cast<u64>(top);
  if (!__atomic_load_n(&code.binary, __ATOMIC_ACQUIRE)) return;  // it was switched off meanwhile
  if (const char* problem = enter(activity, wants_wall_clock)) instrument.fail(problem);
}

}  // namespace fp::measure::detail

namespace fp::measure {
using namespace detail;

void study_code(Channel& channel, Code& code) noexcept {
  if (!__atomic_load_n(&code.binary, __ATOMIC_ACQUIRE) && prepare(channel)) study(*attach(channel).module, code);
}

void begin_sampled_call(Activity& activity, Channel& channel, Code& code, u32 slot, bool may_sleep) noexcept {
  study_code(channel, code);
  activity.cell = open_meter(channel, slot, nullptr);
  if (!activity.cell) return;
  Row& row = static_cast<Row&>(*activity.cell);
  if (follows_long_call(row)) row.kernel_at_open = kernel_work();
  activity.threads = 1;
  begin(activity, channel, code, __builtin_frame_address(0), !may_sleep && can_afford_wall_clock(row));
}

void end_sampled_call(Activity& activity) noexcept {
  Row& row = static_cast<Row&>(*activity.cell);
  if (activity.is_sampled) leave(activity);
  if (follows_long_call(row)) add_kernel_work(row, !row.previous_ns);
  row.previous_ns = process_clock().now() - row.opened_ns;
  close_meter(row);
}

void begin_in_team(Activity& activity, Channel& channel, Code& code, u32 slot, u32 threads) noexcept {
  activity.cell = admit(channel, slot);
  if (!activity.cell) return;
  activity.threads = threads;
  activity.start = process_clock().now();
  begin(activity, channel, code, __builtin_frame_address(0), false);
}

void end_in_team(Activity& activity) noexcept {
  Row& row = static_cast<Row&>(*activity.cell);
  if (activity.is_sampled) leave(activity);
  const u64 ns = process_clock().now() - activity.start;
  if (!row.is_stale()) activity.threads ? add(row.self_ns, ns / activity.threads) : add(row.total_ns, ns);
}

}  // namespace fp::measure
