// The `perf` provider: the kernel's counters, through `perf_event_open`. Each thread has its own, which keep running.
#include <linux/perf_event.h>
#include <math.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "state.hpp"

namespace fp::measure::detail {

class Perf final : public Instrument {
 public:
  Perf() { counters_key = "counters"; }

 private:
  /// As the kernel gives it. A counter that shares its hardware with others runs for only a part of the time.
  struct Reading {
    u64 count, enabled_ns, running_ns;
  };
  static constexpr u32 fields = 3, max_events = max_counters / fields;

  struct Kind {
    const char* name;
    u32 type;
    u64 config;
    /// The same count from the thread's accounts, for where the kernel's part of an event is closed to this user.
    u64 (*from_accounts)() = nullptr;
  };

  struct Counter {
    Kind kind;
    bool counts_kernel, uses_accounts;
  };

  static rusage accounts() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage;
  }
  static u64 cpu_ns() { return system_ns(CLOCK_THREAD_CPUTIME_ID); }
  static u64 faults() {
    const rusage usage = accounts();
    return usage.ru_minflt + usage.ru_majflt;
  }
  static u64 switches() {
    const rusage usage = accounts();
    return usage.ru_nvcsw + usage.ru_nivcsw;
  }

  static bool find_kind(const string& name, Kind& found) {
    const Kind kinds[] = {
        {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
        {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
        {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
        {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
        {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
        {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
        {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, cpu_ns},
        {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, faults},
        {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, switches},
    };
    for (const Kind& kind : kinds) {
      if (name == kind.name) return found = kind, true;
    }
    found = {nullptr, PERF_TYPE_RAW, strtoull(name.c_str() + 1, nullptr, 16)};
    return name.size() > 1 && name[0] == 'r' && name.find_first_not_of("0123456789abcdefABCDEF", 1) == string::npos;
  }

  static int open_counter(const Counter& counter) {
    perf_event_attr wanted{};
    wanted.size = sizeof wanted;
    wanted.type = counter.kind.type;
    wanted.config = counter.kind.config;
    wanted.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    wanted.exclude_kernel = wanted.exclude_hv = !counter.counts_kernel;
    return syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
  }

  static string explain(int error) {
    if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV) return "this machine has no such counter, as is usual in a virtual one";
    if (error == EACCES || error == EPERM) return "kernel.perf_event_paranoid or the container forbids it";
    return strerror(error);
  }

  /// Returns why the event can't be counted, or nothing. Hardware counts the program alone, whoever runs it.
  string choose(const string& name) {
    Counter counter{};
    if (!find_kind(name, counter.kind)) return "there is no such event";
    if (counters_.size() == max_events) return format("at most %u events are counted", max_events);
    counter.counts_kernel = counter.kind.from_accounts;
    const int file = open_counter(counter);
    if (file < 0 && !counter.kind.from_accounts) return explain(errno);
    file < 0 ? counter.uses_accounts = true : ::close(file);
    counters_.push_back(counter);
    counter_names.push_back(name);
    return {};
  }

  string start(const Channel&, const Module&) override {
    string wanted = variable("FLOWPROBE_PERF_EVENTS"), missing, last_reason;
    if (wanted.empty()) wanted = "cycles,instructions,cache-misses,branch-misses,task-clock,page-faults,context-switches";
    for (const string& name : split(wanted, ',')) {
      const string reason = choose(name);
      if (reason.empty()) continue;
      missing += (missing.empty() ? "" : reason == last_reason ? ", " : " (" + last_reason + "), ") + name;
      last_reason = reason;
    }
    if (!missing.empty()) missing = "cannot count " + missing + " (" + last_reason + ")";
    if (counters_.empty()) return missing + "; only times are recorded";
    if (!missing.empty()) warn("perf events", "perf: " + missing + "; the other events are recorded");
    pthread_key_create(&key_, close_files);
    return {};
  }

  static void close_files(void* files) {
    for (const int file : *static_cast<vector<int>*>(files)) {
      if (file >= 0) ::close(file);
    }
    delete static_cast<vector<int>*>(files);
  }

  /// What a child inherits counts its parent's thread.
  void forked() override {
    if (!works() || !pthread_getspecific(key_)) return;
    close_files(pthread_getspecific(key_));
    pthread_setspecific(key_, nullptr);
  }

  const vector<int>& thread_files() {
    if (const void* known = pthread_getspecific(key_)) return *static_cast<const vector<int>*>(known);
    auto* files = new vector<int>;
    pthread_setspecific(key_, files);
    for (const Counter& counter : counters_) {
      files->push_back(counter.uses_accounts ? -1 : open_counter(counter));
      if (files->back() < 0 && !counter.uses_accounts) fail("cannot count on a thread (" + explain(errno) + "); only times are recorded");
    }
    return *files;
  }

  bool read_all(double* values) {
    const vector<int>& files = thread_files();
    for (size_t i = 0; i < files.size(); ++i) {
      Reading now{};
      if (counters_[i].uses_accounts) {
        now.count = counters_[i].kind.from_accounts();
      } else if (read(files[i], &now, sizeof now) != sizeof now) {
        return fail("cannot read " + counter_names[i] + "; only times are recorded"), false;
      }
      for (const u64 field : {now.count, now.enabled_ns, now.running_ns}) *values++ = static_cast<double>(field);
    }
    return true;
  }

  bool open(Row& row) override { return read_all(row.counters->at_open); }

  void close(Row& row) override {
    double now[max_counters];
    if (!read_all(now)) return;
    for (size_t i = 0; i < fields * counters_.size(); ++i) add(row.counters->sum[i], now[i] - row.counters->at_open[i]);
    put(row.counters->was_read, true);
  }

  double count(const Counters& counters, size_t event) const override {
    const double* sums = counters.sum + fields * event;
    const double enabled = peek(sums[1]), running = peek(sums[2]);
    if (running >= enabled) return peek(sums[0]);
    if (running > 0) {
      warn("perf shared", "perf: counters took turns on the hardware, so their counts are scaled up to the whole time");
      return round(peek(sums[0]) * enabled / running);
    }
    warn("perf idle " + counter_names[event], "perf: " + counter_names[event] + " got no turn on the hardware in some regions, which leave it out");
    return NAN;
  }

  vector<Counter> counters_;
  pthread_key_t key_;
};

Instrument* make_perf() { return new Perf; }

}  // namespace fp::measure::detail
