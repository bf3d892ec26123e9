// The host's own regions, and the calls of graphs inside them. Each path of names is a library of one site.
#include "flowprobe/measure_regions.hpp"
#include "state.hpp"

namespace fp::measure::detail {

/// Deeper regions count as part of the one around them.
constexpr size_t deepest_region = 64;

/// A region or a graph's calls, within the same regions.
struct HostSite {
  string name, within, description;  // `within` is the JSON of the names around it
  bool is_call = false;
  size_t depth = 0;
  SiteInfo site{};
  Library library{};
  vector<Channel*> channels;
  vector<HostSite*> inside;
};

/// Something that a thread has open.
struct Opened {
  string name;
  const Module* graph;  // set for a call
  const RegionSetup* setup;
  HostSite* place;
  bool measures;  // whether `place` is its own
  pid_t process;
  Cell* timer;
  Channel* meters[RegionSetup::most_meters];
};

static __thread vector<Opened>* open_frames = nullptr;

static HostSite& place_in(HostSite& outer, const string& name, bool is_call) {
  Lock lock(registry_mutex);
  for (HostSite* known : outer.inside) {
    if (known->is_call == is_call && known->name == name) return *known;
  }
  HostSite& place = *outer.inside.emplace_back(new HostSite);
  const char* const kind = is_call ? "call" : "host";
  place.name = name, place.is_call = is_call, place.depth = outer.depth + 1;
  if (outer.depth > 0) place.within = outer.within + (outer.depth > 1 ? "," : "") + json_string(outer.name);
  place.description = format("{\"version\":1,\"graph\":\"%s\",\"within\":[%s],\"sites\":[{\"kind\":\"%s\",\"name\":%s}]}",
                             host_library, place.within.c_str(), kind, json_string(name).c_str());
  place.site = {0, kind, place.name.c_str(), -1, -1, -1, "", 0};
  place.library = {host_library, place.description.c_str(), &place.site, 1};
  return place;
}

static Channel& channel_of(HostSite& place, const Channel& like) {
  Lock lock(registry_mutex);
  for (Channel* known : place.channels) {
    if (strcmp(known->provider, like.provider) == 0) return *known;
  }
  place.channels.push_back(new Channel{&place.library, like.provider, like.clock, like.anchor, like.anchor_version});
  return *place.channels.back();
}

static void open_here(Channel& channel) { open_meter(channel, 0, nullptr); }
static void close_here(Channel& channel) { close_meter_if_open(channel, 0); }

static Cell* start_timing(HostSite& place) { return open_meter(channel_of(place, {nullptr, region_provider}), 0, nullptr); }

static void close_innermost(vector<Opened>& frames) {
  const Opened& frame = frames.back();
  if (frame.timer) close_meter(*frame.timer);
  for (u32 at = frame.setup->meter_count; at-- > 0;) {
    const auto on_team = frame.setup->meters[at].on_team;
    if (frame.meters[at]) on_team ? on_team(close_here, *frame.meters[at]) : close_here(*frame.meters[at]);
  }
  if (!frame.graph && frame.setup->pop) frame.setup->pop();
  frames.pop_back();
}

static void complain(const string& name, const char* fault) { warn("region " + name, "the region `" + name + "` " + fault); }

/// Closes all but the first `kept`.
static void close_forgotten(vector<Opened>& frames, size_t kept) {
  while (frames.size() > kept) {
    const Opened& frame = frames.back();
    if (!frame.graph && frame.process == getpid()) complain(frame.name, "was left open, so its time runs on to the end of what is around it");
    close_innermost(frames);
  }
}

struct FramesKey {
  static void release(void*) {
    end_open_regions();
    delete open_frames;
    open_frames = nullptr;
  }
  FramesKey() { pthread_key_create(&key, release); }
  pthread_key_t key;
};

/// Made after the first region's meters have started, so that it acts before they stop.
struct ClosingAtExit {
  ClosingAtExit() { atexit(end_open_regions); }
};

void end_call_in_region(const Module& graph) {
  for (size_t at = open_frames ? open_frames->size() : 0; at-- > 0;) {
    if ((*open_frames)[at].graph == &graph) return close_forgotten(*open_frames, at);
  }
}

}  // namespace fp::measure::detail

namespace fp::measure {
using namespace detail;

void begin_region(const RegionSetup& setup, const char* given) noexcept {
  if (!open_frames) pthread_setspecific(immortal<FramesKey>().key, open_frames = new vector<Opened>);
  vector<Opened>& frames = *open_frames;
  Opened frame{given ? given : "", nullptr, &setup, frames.empty() ? &immortal<HostSite>() : frames.back().place, true, getpid(), nullptr, {}};
  // A region inside one of its own name, by recursion or because that was left open, is part of it.
  for (size_t at = frames.size(); frame.measures && at-- > 0;) frame.measures = frames[at].graph || frames[at].name != frame.name;
  frame.measures &= frame.place->depth < deepest_region;
  if (setup.push) setup.push(frame.name.c_str());
  if (frame.measures) frame.place = &place_in(*frame.place, frame.name, false);
  for (u32 at = 0; frame.measures && at < setup.meter_count; ++at) {
    Channel& channel = channel_of(*frame.place, setup.meters[at].like);
    if (!prepare(channel)) continue;
    const auto on_team = setup.meters[at].on_team;
    on_team ? on_team(open_here, channel) : open_here(channel);
    frame.meters[at] = &channel;
  }
  immortal<ClosingAtExit>();
  if (frame.measures && setup.is_timed) frame.timer = start_timing(*frame.place);
  frames.push_back(frame);
}

void end_region(const char* given) noexcept {
  const char* const name = given ? given : "";
  for (size_t at = open_frames ? open_frames->size() : 0; at-- > 0 && !(*open_frames)[at].graph;) {
    if ((*open_frames)[at].name != name) continue;
    close_forgotten(*open_frames, at + 1);
    return close_innermost(*open_frames);
  }
  complain(name, "was closed while it was not open on that thread, as when it is closed twice");
}

void end_open_regions() noexcept {
  if (open_frames) close_forgotten(*open_frames, 0);
}

void begin_call(Channel& channel) noexcept {
  if (!open_frames || open_frames->empty()) return;
  const Opened& outer = open_frames->back();
  const Module* const graph = attach(channel).module;
  // A graph that another calls back into is part of that one's call.
  Opened frame{"", graph, outer.setup, outer.place, !outer.graph && outer.setup->is_timed, 0, nullptr, {}};
  if (frame.measures) frame.timer = start_timing(place_in(*outer.place, graph->name, true));
  open_frames->push_back(frame);
}

}  // namespace fp::measure
