// What the runtime knows. Nothing here is ever freed while a probe could still reach it.
//
// Locks are taken in this order: `startup_mutex`, `files_mutex`, `registry_mutex`, a meter's own,
// `warnings_mutex`. A probe takes none, except at a site's first execution on a thread.
#pragma once

#include "flowprobe/measure_tool.h"
#include "support.hpp"

namespace fp::measure::detail {

extern pthread_mutex_t startup_mutex;   // starting meters
extern pthread_mutex_t files_mutex;     // everything in a `Sink`, and emptying timelines
extern pthread_mutex_t registry_mutex;  // the lists of the `Registry`, and memory figures

// settings.cpp

struct Sampling {
  u64 every = 1;
  double probability = 1;
  bool is_on() const { return every > 1 || probability < 1; }
};

/// The environment, read once.
struct Settings {
  Settings();
  bool lists(const string& provider) const;
  bool allows(const string& provider) const { return rank_is_selected && lists(provider); }
  Sampling sampling(const string& provider, bool by_default) const;

  bool starts_on = true, timeline, separates_waiting, rank_is_selected = true;
  enum { automatic, on, off } journal = automatic;
  vector<string> providers;  // empty for all
  string report_dir, sample;
  u64 seed;
  double flush_seconds = 10;
  long rank = -1, ranks = -1, threads;
};
inline const Settings& settings() { return immortal<Settings>(); }

// clock.cpp

/// Process time: nanoseconds since the clock was first used, from the cycle counter where that is steady.
struct Clock {
  Clock();
  u64 read() const;
  u64 to_ns(u64 reading) const;
  u64 now() const { return to_ns(read()); }

  bool uses_counter;
  const char* source;
  u32 ns_per_tick;  // with 24 binary places
  u64 origin, unix_origin_ns;
};
inline const Clock& process_clock() { return immortal<Clock>(); }
u64 system_ns(clockid_t which);

// registry.cpp

struct Row;
struct Module;
struct MemoryUse;
struct Captures;
struct Counters;
struct Binary;
struct Samples;
struct Calls;
constexpr u32 max_counters = 64, max_tools = 8;

/// What a provider does in the runtime. There is one of each in a process, shared by all libraries.
class Instrument {
 public:
  /// Called once, before the first `open`. Returns why the instrument can't work, or nothing.
  virtual string start(const Channel&, const Module&) { return {}; }
  /// Returns false if this execution can't be measured; `close` is then not called.
  virtual bool open(Row&) { return true; }
  virtual void close(Row&) {}
  /// Takes the place of `close` if the instrument has failed or stopped since `open`.
  virtual void abandon(Row&) {}
  /// Called several times a second on the background thread.
  virtual void poll() {}
  /// Called once as the process exits.
  virtual void stop() {}
  /// Called in a new child process, with `registry_mutex`.
  virtual void forked() {}
  /// What a row reports for one of `counter_names`. NaN leaves it out.
  virtual double count(const Counters& counters, size_t index) const;

  /// Gives up for good, with one warning.
  void fail(const string& reason);
  const string* failure() const { return __atomic_load_n(&failure_, __ATOMIC_ACQUIRE); }
  bool works() const { return __atomic_load_n(&is_started, __ATOMIC_ACQUIRE) && !failure() && !peek(is_stopped); }

  string provider;
  bool reports = true;             // whether its rows go into reports
  bool samples_by_default = true;  // whether FLOWPROBE_SAMPLE applies when it names no provider
  bool measures_every_execution = false;  // whatever FLOWPROBE_SAMPLE says
  bool has_timeline = true;
  bool survives_fork = true;
  bool waits_for_device = false;
  const char* counters_key = nullptr;
  vector<string> counter_names;  // fixed by `start`
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  bool is_started = false, is_stopped = false;
  const string* failure_ = nullptr;
};

/// Where the reports of some libraries go: one JSON file and one timeline.
struct Sink {
  string folder, stem;
  string departed;  // the last figures of libraries that have moved to another folder
  string written_id;
  bool written_complete = false;
  int timeline = -1;
  bool timeline_failed = false;
  // The journal that the report on disk names, and the libraries that it has.
  u64 journal_number = 0, journal_bytes = 0;
  int journal = -1;
  vector<Module*> written_modules{};
  bool written_timeline = false;
};

/// The runtime's side of a `Channel`.
struct Source : Gate {
  u32 id, base;
  bool has_timeline;
  u32 epoch = 0;  // counts resets
  Module* module;
  Instrument* instrument;
  string clock;
  Sampling sampling;
  vector<Row*> rows;
  Samples* samples = nullptr;
  Calls* calls = nullptr;
  vector<u32> too_fine;  // the ids of the sites whose coarse timers have stopped for good

  bool is_too_fine(u32 site) const {
    for (const u32 listed : too_fine) {
      if (listed == site) return true;
    }
    return false;
  }
};

/// What the controls have chosen for the libraries of one name.
struct Choice {
  string library;
  bool is_on, has_timeline;
  string report_dir, data_dir;
};

/// A copy of a `Library`. Loading the same library again leads to the same module.
struct Module {
  u32 id;
  string name, description, description_id;
  vector<flowprobe_tool_site> sites;
  vector<Source*> sources;
  Sink* sink;
  MemoryUse* memory = nullptr;
  Captures* captures = nullptr;
  vector<const Binary*> binaries;
};

struct TimelineRecord {
  u64 start_ns, end_ns;
  u32 channel, site, thread, track;
};
static_assert(sizeof(TimelineRecord) == 32);

/// Outlives its thread, and then serves the next new one.
struct Thread {
  static constexpr u64 ring_size = 1 << 15;
  u32 id;
  bool is_taken = true;
  vector<Cell*> cells;
  TimelineRecord* ring = nullptr;
  u64 produced = 0, consumed = 0;
};

/// The reasons for a cell's `detour`.
enum Detour : u32 { stale = 1, sampled = 2, traced = 4, slow_clock = 8, has_message = 16 };

struct Counters {
  double sum[max_counters], at_open[max_counters];
  bool was_read;
};

struct MessageBin {
  u64 calls, bytes, total_ns;
};
constexpr u32 message_bin_count = 65;

/// What the system has done for the process.
struct KernelWork {
  u64 faults, ns;
};

/// A cell with everything that the inline code doesn't need.
struct Row : Cell {
  Source* source;
  Thread* thread;
  u32 slot;
  u64 skipped, dropped, wait_ns;
  u64 to_skip, random, previous_ns;
  Counters* counters;
  MessageBin* messages;
  // The execution that is open.
  bool is_open, is_registered;
  const Subject* subject;
  bool engaged;
  KernelWork kernel_at_open;
  u64 opened_ns, message_bytes, tokens[max_tools];

  const flowprobe_tool_site& site() const { return source->module->sites[slot]; }
  u64 executions_in(u32 bucket) const { return peek(histogram[bucket]) + (peek(latest_bucket) == bucket); }
  bool has_samples() const { return peek(latest_bucket) != bucket_count; }
  /// A stale row has been reset, but its thread has not cleared it yet. It counts as empty.
  bool is_stale() const { return __atomic_load_n(&detour, __ATOMIC_ACQUIRE) & stale; }
};

struct Registry {
  vector<Module*> modules;
  vector<Source*> sources;
  vector<Thread*> threads;
  vector<Instrument*> instruments;
  vector<Sink*> sinks;
  vector<Choice> choices;
  /// By the address of a loaded library's description.
  vector<std::pair<const void*, string>> additions;
  Choice fallback{"", settings().starts_on, settings().timeline, settings().report_dir, variable("FLOWPROBE_DATA_DIR")};
  u32 next_cell = 1;
};
inline Registry& registry() { return immortal<Registry>(); }

Source& attach(Channel& channel);
Row* row_of(Source& source, u32 slot);
Row* existing_row(const Source& source, u32 slot);
// These need `registry_mutex`.
const Choice& choice_for(const string& library);
Sink* sink_for(const string& folder);
void apply_switch(Source& source);
void reset(Module& module);

// probes.cpp
struct ProbeCost {
  ProbeCost();
  double cost_ns, bias_ns;
};
const char* name_of(Space space);

// report.cpp; `module_json` needs `registry_mutex`
bool has_figures(const Module& module);
string module_json(const Module& module);
string report_json(const string& modules, bool complete, const char* label, const string& timeline,
                   const string& journal = "");

// flush.cpp; all but `flush_all` need `files_mutex`
string unique_stem();
void drain_timelines();
bool write_report(const string& folder, const string& name, const vector<Module*>& modules, const string& json);
/// Moves the records of `modules` out of their timelines, into STEM.timeline unless `stem` is empty.
/// Returns whether that file was written.
bool take_timeline(const vector<Module*>& modules, const string& folder, const string& stem);
bool flush_sink(Sink& sink, bool complete);
bool flush_all(bool complete);

// journal.cpp; these need `files_mutex`, except the first two
void decide_on_journal(bool was_forked);
bool keeps_journal();
string journal_name(const Sink& sink, u64 number);
/// Removes the journal of a report that has been replaced.
void retire_journal(Sink& sink);
void add_to_journal(Module& module);

// lifetime.cpp
void watch_process();
void ensure_background_thread();
void stop_at_exit();
void stop_for_good(Instrument& instrument);
bool process_is_exiting();

// memory.cpp; these need `registry_mutex`
string memory_json(const MemoryUse& use);
void reset_memory(MemoryUse& use);
void forget_live_memory(MemoryUse& use);

// data.cpp
void restart_captures(Captures& captures);

// hotspots.cpp; these need `registry_mutex`

bool has_samples(const Source& source);
string samples_json(const Source& source);
void reset_samples(Source& source);

// calls.cpp; the first two need `registry_mutex`

string calls_json(const Source& source);
void reset_calls(Source& source);
KernelWork kernel_work();
void add_kernel_work(Row& row, bool is_first);

// binary.cpp

bool write_line_tables(const string& shelf, const Module& module);

// regions.cpp

/// The name of the libraries that stand for the host's regions, and the provider of their times.
constexpr char host_library[] = "(host)", region_provider[] = "regions";
void end_call_in_region(const Module& graph);

// trial.cpp

/// Returns nothing if `attempt` returns in a child process, and else a predicate such as "would end the program".
string try_in_child(void (*attempt)(void*), void* subject);

// mpi_end.cpp

/// Uses the MPI that the library `user` sees. Returns false if it is too early, so that the caller asks again later.
bool call_before_mpi_ends(void* user, void (*function)());

Instrument* make_energy();
Instrument* make_hotspots();
Instrument* make_kokkos();
Instrument* make_likwid();
Instrument* make_likwid_gpu();
Instrument* make_memory();
Instrument* make_papi();
Instrument* make_perf();
Instrument* make_tool();

}  // namespace fp::measure::detail
