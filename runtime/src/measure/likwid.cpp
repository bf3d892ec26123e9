// The `likwid` and `likwid-gpu` providers, on LIKWID's marker API. Functions are looked up by name,
// because the names of the GPU markers differ between versions and many builds have none.
#include <ctype.h>
#include <math.h>
#include <sched.h>

#include "counters.hpp"

namespace fp::measure::detail {

/// What the CPU, NVIDIA and AMD markers have in common.
class LikwidMarkers : public CountingInstrument {
 protected:
  LikwidMarkers() { counters_key = "counters", survives_fork = false; }

  struct Tag {
    char text[91];
  };

  /// LIKWID cuts long tags, so what makes one unique comes first.
  static Tag tag_of(const Row& row) {
    Tag tag;
    snprintf(tag.text, sizeof tag.text, "m%us%u_%s", row.source->module->id, row.site().id, row.site().name);
    for (char* at = tag.text; *at; ++at) *at = isascii(*at) && isalnum(*at) ? *at : '_';
    return tag;
  }

  bool bind_markers(void* library, const string& marker, const string& monitor) {
    return bind(library, marker + "Init", initialize_) && bind(library, marker + "Close", close_) &&
           bind(library, marker + "RegisterRegion", register_) && bind(library, marker + "StartRegion", start_) &&
           bind(library, marker + "StopRegion", stop_) && bind(library, monitor + "_getIdOfActiveGroup", group_) &&
           bind(library, monitor + "_getNumberOfEvents", event_count_) && bind(library, monitor + "_getEventName", event_name_);
  }

  /// Without likwid-perfctr, LIKWID's own result file goes beside the reports.
  static string own_result_file(const Module& module) {
    Lock lock(files_mutex);
    make_folders(module.sink->folder);
    return module.sink->folder + "/" + unique_stem() + ".likwid";
  }

  static string no_access() {
    return "LIKWID has no access to the counters (try the same events with likwid-perfctr); only times are recorded";
  }

  /// LIKWID reports a failed start only through later calls. Without a group there is nothing to count.
  string name_events() {
    const int group = group_(), count = group < 0 ? 0 : event_count_(group);
    for (int event = 0; event < count && event < static_cast<int>(max_counters); ++event) {
      const char* name = event_name_(group, event);
      string unique = name ? name : format("event %d", event);
      for (const string& earlier : counter_names) {  // one event may run on several counters
        if (earlier == unique) unique += format("#%d", event);
      }
      counter_names.push_back(unique);
    }
    return counter_names.empty() ? no_access() : "";
  }

  /// LIKWID gives NaN for an event whose counter this machine lacks, and numbers for the others.
  double count(const Counters& counters, size_t event) const override {
    const double sum = peek(counters.sum[event]);
    if (isfinite(sum)) return sum;
    warn(provider + " " + counter_names[event], provider + ": this machine has no counter for " + counter_names[event] + "; the other events are recorded");
    return NAN;
  }

  void stop() override { close_(); }

  void (*initialize_)(), (*close_)();
  int (*register_)(const char*), (*start_)(const char*), (*stop_)(const char*), (*group_)(), (*event_count_)(int);
  char* (*event_name_)(int, int);
};

/// LIKWID counts per CPU, and from 5.5 on keeps a region's state per thread. So a thread always returns to one CPU,
/// which it has to itself while it has a region open.
class LikwidCpu final : public LikwidMarkers {
  struct Seat {
    LikwidCpu* markers;
    int cpu = -1, open_regions = 0;
    cpu_set_t before{};
  };

  Seat& seat() {
    if (!pthread_getspecific(key_)) {
      pthread_setspecific(key_, new Seat{this});
      initialize_thread_();
    }
    return *static_cast<Seat*>(pthread_getspecific(key_));
  }

  static void give_up_seat(void* value) {
    const Seat* seat = static_cast<Seat*>(value);
    if (Lock lock(seat->markers->mutex); seat->cpu >= 0) --seat->markers->residents_[seat->cpu];
    delete seat;
  }

  /// The CPUs that this process may use, whichever of them the calling thread is bound to.
  static string usable_cpus() {
    cpu_set_t usable, of_thread;
    CPU_ZERO(&usable);
    for (const string& thread : list_folder("/proc/self/task")) {
      if (sched_getaffinity(atoi(thread.c_str()), sizeof of_thread, &of_thread) == 0) CPU_OR(&usable, &usable, &of_thread);
    }
    string list;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &usable)) append_item(list, format("%d", cpu));
    }
    return list;
  }

  string start(const Channel& channel, const Module& module) override {
    void* library = keep_library_of(channel.anchor);
    if (!bind_markers(library, "likwid_marker", "perfmon") || !bind(library, "likwid_markerThreadInit", initialize_thread_) ||
        !bind(library, "likwid_markerGetRegion", get_)) {
      return "the shared LIKWID library is not loaded; only times are recorded";
    }
    const bool is_alone = !getenv("LIKWID_FILEPATH");
    if (is_alone) {
      setenv("LIKWID_FILEPATH", own_result_file(module).c_str(), 1);
      setenv("LIKWID_MODE", "1", 0);
      setenv("LIKWID_EVENTS", "CLOCK", 0);
      setenv("LIKWID_THREADS", usable_cpus().c_str(), 0);
    }
    CPU_ZERO(&free_cpus_);
    for (const string& cpu : split(variable("LIKWID_THREADS"), ',')) CPU_SET(atoi(cpu.c_str()), &free_cpus_);
    listed_cpus_ = free_cpus_;
    pthread_key_create(&key_, give_up_seat);
    library_ = library;
    // LIKWID exits or crashes on a processor or an event group that it does not know.
    if (const string problem = try_in_child(start_and_let_go, this); !problem.empty()) {
      return "LIKWID's set-up " + problem + ", so it has no access to the counters; only times are recorded";
    }

    cpu_set_t affinity;
    sched_getaffinity(0, sizeof affinity, &affinity);
    initialize_();
    const string problem = name_events();
    note_shared_counters();
    if (is_alone || !problem.empty()) sched_setaffinity(0, sizeof affinity, &affinity);
    return problem;
  }

  /// Closing the markers leaves the counters taken if no region has run.
  static void start_and_let_go(void* markers) {
    const auto& self = *static_cast<LikwidCpu*>(markers);
    self.initialize_();
    if (self.group_() < 0) return;
    for (const char* name : {"perfmon_finalize", "HPMfinalize"}) {
      if (void (*finalize)(); bind(self.library_, name, finalize)) finalize();
    }
  }

  void note_shared_counters() {
    char* (*counter_of)(int, int);
    bind(library_, "perfmon_getCounterName", counter_of);
    for (size_t event = 0; event < counter_names.size(); ++event) {
      const char* counter = counter_of ? counter_of(group_(), event) : nullptr;
      is_shared_[event] = counter && strncmp(counter, "PMC", 3) != 0 && strncmp(counter, "FIXC", 4) != 0;
    }
  }

  /// A counter that several CPUs share, as those of memory and energy are, is read on one of them and is 0 on the others.
  double count(const Counters& counters, size_t event) const override {
    const double sum = LikwidMarkers::count(counters, event);
    if (sum != 0 || !is_shared_[event]) return sum;
    warn("likwid shared", "likwid: events such as " + counter_names[event] + " are counted for a whole socket, on its first CPU "
                          "in LIKWID_THREADS; regions that have no thread there leave them out");
    return NAN;
  }

  /// The CPU with the fewest threads among those that the caller may use, if possible the one that it is on.
  int choose_cpu(const cpu_set_t& allowed) const {
    int best = -1;
    for (int step = 0, here = sched_getcpu(); step < CPU_SETSIZE; ++step) {
      const int cpu = ((here < 0 ? 0 : here) + step) % CPU_SETSIZE;
      const bool is_usable = CPU_ISSET(cpu, &listed_cpus_) && CPU_ISSET(cpu, &allowed);
      if (is_usable && (best < 0 || residents_[cpu] < residents_[best])) best = cpu;
    }
    return best;
  }

  static bool needs_pinning(const Seat& mine) { return CPU_COUNT(&mine.before) > 1 || !CPU_ISSET(mine.cpu, &mine.before); }

  bool take_seat(Seat& mine) {
    sched_getaffinity(0, sizeof mine.before, &mine.before);
    Lock lock(mutex);
    if (mine.cpu < 0 && (mine.cpu = choose_cpu(mine.before)) >= 0) ++residents_[mine.cpu];
    if (mine.cpu >= 0 && CPU_ISSET(mine.cpu, &free_cpus_)) {
      cpu_set_t only;
      CPU_ZERO(&only);
      CPU_SET(mine.cpu, &only);
      if (!needs_pinning(mine) || sched_setaffinity(0, sizeof only, &only) == 0) return CPU_CLR(mine.cpu, &free_cpus_), true;
    }
    warn("likwid cpus", "likwid: a thread has no CPU of LIKWID_THREADS to itself; its executions are counted but not measured");
    return false;
  }

  void leave_region(Seat& mine) {
    if (--mine.open_regions > 0) return;
    if (needs_pinning(mine)) sched_setaffinity(0, sizeof mine.before, &mine.before);
    Lock lock(mutex);
    CPU_SET(mine.cpu, &free_cpus_);
  }

  bool read(const Tag& tag, double* values) {
    int events = counter_names.size(), calls = 0;
    double seconds = 0;
    get_(tag.text, &events, values, &seconds, &calls);
    return events == static_cast<int>(counter_names.size());
  }

  bool open(Row& row) override {
    Seat& mine = seat();
    if (mine.open_regions == 0 && !take_seat(mine)) return false;
    ++mine.open_regions;
    const Tag tag = tag_of(row);
    row.is_registered = row.is_registered || register_(tag.text) >= 0;
    if (row.is_registered && read(tag, row.counters->at_open) && start_(tag.text) >= 0) return true;
    leave_region(mine);
    return refuse(no_access());
  }

  void close(Row& row) override {
    const Tag tag = tag_of(row);
    double now[max_counters];
    stop_(tag.text) >= 0 && read(tag, now) ? add_gain(row, now) : fail(no_access());
    leave_region(seat());
  }

  void abandon(Row&) override { leave_region(seat()); }

  void* library_;
  pthread_key_t key_;
  cpu_set_t listed_cpus_, free_cpus_;
  int residents_[CPU_SETSIZE] = {};  // how many threads each CPU is the seat of
  bool is_shared_[max_counters] = {};
  void (*initialize_thread_)(), (*get_)(const char*, int*, double*, double*, int*);
};

/// LIKWID's GPU markers serve only the thread that started them.
class LikwidGpu final : public LikwidMarkers {
 public:
  LikwidGpu() { waits_for_device = true; }

 private:
  static constexpr int max_gpus = 16;

  /// Gives each of `names` the first value that any of them has, since versions read different ones.
  static void set_all(const char* names, string value) {
    for (const string& name : split(names, ' ')) {
      if (const char* given = getenv(name.c_str())) value = given;
    }
    for (const string& name : split(names, ' ')) setenv(name.c_str(), value.c_str(), 0);
  }

  string start(const Channel& channel, const Module& module) override {
    void* library = keep_library_of(channel.anchor);
    is_amd_ = channel.anchor_version == 1;
    const bool is_bound =
        is_amd_ ? bind_markers(library, "rocmon_marker", "rocmon") && bind(library, "rocmon_markerResetRegion", reset_)
                : (bind_markers(library, "nvmon_marker", "nvmon") && bind(library, "nvmon_markerGetRegion", get_)) ||
                      (bind_markers(library, "likwid_gpuMarker", "nvmon") && bind(library, "likwid_gpuMarkerGetRegion", get_));
    if (!is_bound) return format("this LIKWID was built without %s; only times are recorded", is_amd_ ? "ROCM_INTERFACE" : "NVIDIA_INTERFACE");
    if (is_amd_ && dlsym(library, "rocmon_markerGetGroupInfo")) return "this LIKWID's AMD interface is newer than 5.5; only times are recorded";
    set_all(is_amd_ ? "LIKWID_ROCMON_EVENTS" : "LIKWID_GEVENTS LIKWID_NVMON_EVENTS", is_amd_ ? "MEM" : "FLOPS_DP");
    set_all(is_amd_ ? "LIKWID_ROCMON_GPUS" : "LIKWID_GPUS LIKWID_NVMON_GPUS", "0");
    set_all(is_amd_ ? "LIKWID_ROCMON_FILEPATH" : "LIKWID_GPUFILEPATH LIKWID_NVMON_FILEPATH", own_result_file(module));
    owner_ = pthread_self();
    initialize_();
    // The functions that describe the group may not be called after a failed start, so ask a marker first.
    return register_("flowprobe") < 0 ? no_access() : name_events();
  }

  /// The running totals of a region, over all GPUs.
  bool read(const Tag& tag, double* totals) {
    double values[max_gpus][max_counters] = {}, seconds[max_gpus], *of_gpu[max_gpus];
    int gpus = max_gpus, events = counter_names.size(), calls[max_gpus];
    for (int gpu = 0; gpu < max_gpus; ++gpu) of_gpu[gpu] = values[gpu];
    get_(tag.text, &gpus, &events, of_gpu, seconds, calls);
    for (int event = 0; event < events; ++event) {
      totals[event] = 0;
      for (int gpu = 0; gpu < gpus; ++gpu) totals[event] += values[gpu][event];
    }
    return gpus > 0 && events == static_cast<int>(counter_names.size());
  }

  bool open(Row& row) override {
    if (!pthread_equal(owner_, pthread_self())) {
      warn("likwid-gpu thread", "likwid-gpu: only the first thread that used it is measured");
      return false;
    }
    const Tag tag = tag_of(row);
    if (row.is_registered && is_amd_ && !row.has_samples()) reset_(tag.text);
    if (!row.is_registered && register_(tag.text) >= 0) row.is_registered = true, rows_.push_back(&row);
    const bool is_open = row.is_registered && (is_amd_ || read(tag, row.counters->at_open)) && start_(tag.text) >= 0;
    return is_open || refuse(no_access());
  }

  void close(Row& row) override {
    const Tag tag = tag_of(row);
    double now[max_counters];
    if (stop_(tag.text) < 0 || (!is_amd_ && !read(tag, now))) return fail(no_access());
    if (!is_amd_) add_gain(row, now);
  }

  /// One line of results: "REGION GROUP GPU CALLS SECONDS COUNT VALUE...".
  void take_results(const vector<string>& fields, const vector<string>& tags) {
    const size_t region = atoi(fields[0].c_str());
    if (fields.size() < 6 + counter_names.size() || region >= tags.size()) return;
    double totals[max_counters];
    for (size_t i = 0; i < counter_names.size(); ++i) totals[i] = strtod(fields[6 + i].c_str(), nullptr);
    for (Row* row : rows_) {
      if (tags[region] == tag_of(*row).text) add_gain(*row, totals);
    }
  }

  /// The AMD markers give their counts only in the file that they write when they close.
  void stop() override {
    if (!pthread_equal(owner_, pthread_self())) return fail("the process ends on another thread than the one that started LIKWID");
    close_();
    if (!is_amd_ || rows_.empty()) return;
    string text;
    if (!read_file(variable("LIKWID_ROCMON_FILEPATH"), text)) return fail(no_access());
    vector<string> tags;  // from the lines "REGION:TAG-GROUP", which come first and in order
    for (const string& line : split(text, '\n')) {
      const size_t colon = line.find(':');
      if (colon != string::npos) tags.push_back(line.substr(colon + 1, line.rfind('-') - colon - 1));
      if (colon == string::npos && line[0] != ' ') take_results(split(line, ' '), tags);
    }
  }

  bool is_amd_;
  pthread_t owner_;
  vector<Row*> rows_;
  int (*reset_)(const char*);
  void (*get_)(const char*, int*, int*, double**, double*, int*);
};

Instrument* make_likwid() { return new LikwidCpu; }
Instrument* make_likwid_gpu() { return new LikwidGpu; }

}  // namespace fp::measure::detail
