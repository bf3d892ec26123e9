// Uses the measuring runtime the way generated code does. The first argument names a scenario.
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <initializer_list>

#include "flowprobe/measure_control.h"
#include "flowprobe/measure_data.hpp"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

using namespace fp::measure;

enum Slot : u32 { outer, inner, other, alloc_a, alloc_b, dealloc };
static const SiteInfo sites[] = {{10, "state", "outer \"quoted\"", 0, 0, -1, "a.py", 1}, {11, "map", "inner", 0, 0, 1, "a.py", 2},
                                 {12, "map", "other", 0, 0, 2, "", 0}, {13, "alloc", "a", 0, -1, -1, "", 0},
                                 {14, "alloc", "b", 0, -1, -1, "", 0}, {15, "alloc", "free", 0, -1, -1, "", 0}};
static const Library library{"graph", "{\"name\":\"graph\"}", sites, 6};
static Channel timer{&library, "timer"};
static char** arguments;

static u64 now_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ul + now.tv_nsec;
}

static void run(Slot slot, int times) {
  for (int i = 0; i < times; ++i) Timer probe{timer, slot};
}

static flowprobe_figures figures_of(Slot slot) {
  flowprobe_figures all[8];
  const size_t count = flowprobe_read("graph", all, 8);
  for (size_t i = 0; i < count; ++i) {
    if (all[i].site == sites[slot].id) return all[i];
  }
  return {};
}

static long resident_pages() {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages;
}

static Subject about(Event event, const Buffer& buffer) { return {nullptr, false, false, event, &buffer, 1}; }

static void nested() {
  prepare(timer);
  run(other, 1);
  const u64 before = now_ns();
  for (int i = 0; i < 3; ++i) {
    Timer probe{timer, outer};
    usleep(2000);
    for (int j = 0; j < 2; ++j) {
      Timer probe{timer, inner, WithWork{}};
      if (probe) probe.start(24, 16, 2);
      usleep(1000);
    }
  }
  printf("%lu\n", now_ns() - before);
}

static void many() {
  const int times = atoi(arguments[0]);
  for (int i = 0; i < times; ++i) {
    Timer probe{timer, outer};
    run(inner, 1);
  }
}

static void steady_memory() {
  run(inner, 100000);
  flowprobe_flush();
  const long before = resident_pages();
  run(inner, 2000000);
  CHECK(resident_pages() - before < 64);
}

static void controls() {
  flowprobe_enable("graph", 0);
  run(inner, 5);
  CHECK(flowprobe_read(nullptr, nullptr, 0) == 0);
  flowprobe_enable("another", 1);
  run(inner, 5);
  flowprobe_enable(nullptr, 1);
  run(inner, 7);
  const flowprobe_figures seven = figures_of(inner);
  CHECK(seven.count == 7 && !strcmp(seven.name, "inner") && !strcmp(seven.provider, "timer"));
  CHECK(seven.min_ns <= seven.median_ns && seven.median_ns <= seven.p99_ns && seven.p99_ns <= seven.max_ns);
  {
    Timer open_across_the_reset{timer, outer};
    flowprobe_reset("graph");
  }
  CHECK(flowprobe_read("graph", nullptr, 0) == 0);
  flowprobe_set_timeline("graph", 1);
  run(inner, 2);
  CHECK(flowprobe_flush() == 0 && flowprobe_save("graph", "saved", "one call") == 0);
  run(inner, 3);
  CHECK(flowprobe_save("graph", "/proc/nowhere", nullptr) == -1 && figures_of(inner).count == 3);
  CHECK(flowprobe_set_report_dir("graph", "later/on") == 0);
  run(inner, 4);
}

/// Short-lived threads measure while the main thread uses every control.
static void threads() {
  const bool disturbs = arguments[0];
  for (int round = 0; round < 10; ++round) {
    pthread_t workers[3];
    for (pthread_t& worker : workers) {
      pthread_create(&worker, nullptr, [](void*) -> void* {
        static Channel memory{&library, "memory"};
        char block;
        const Buffer buffer{"a", Space::host, &block, 1};
        const Subject made = about(Event::allocation, buffer), freed = about(Event::deallocation, buffer);
        for (int i = 0; i < 100; ++i) {
          { Meter probe{memory, alloc_a, &made}; }
          run(inner, 200);
          Meter probe{memory, dealloc, &freed};
        }
        return nullptr;
      }, nullptr);
    }
    for (int i = 0; disturbs && i < 3; ++i) {
      flowprobe_enable(nullptr, i != 1), figures_of(inner), flowprobe_flush(), flowprobe_set_timeline(nullptr, i != 0);
      flowprobe_save(nullptr, nullptr, "part"), flowprobe_reset(nullptr), flowprobe_set_report_dir(nullptr, i % 2 ? "a" : "b");
    }
    for (pthread_t worker : workers) pthread_join(worker, nullptr);
  }
}

static void forks() {
  run(inner, 5);
  Timer open_across_the_fork{timer, outer};
  if (const pid_t child = fork()) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    run(inner, 1);
  } else {
    run(inner, 20);
  }
}

static void until_killed() {
  for (;;) run(inner, 100), usleep(100);
}

static void terminated() {
  run(inner, 9);
  kill(getpid(), SIGTERM);
  sleep(60);
}

static void full_disk() {
  const rlimit tiny{200, 200};
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  for (int i = 0; i < 3; ++i) run(inner, 40000), CHECK(flowprobe_flush() == -1);
}

static void libraries() {
  for (int i = 0; i < 600; ++i) {
    void* loaded = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL);
    CHECK(loaded);
    reinterpret_cast<void (*)(int)>(dlsym(loaded, "call"))(i % 300);
    CHECK(dlclose(loaded) == 0 && !dlopen(arguments[0], RTLD_NOW | RTLD_NOLOAD));
  }
}

static struct AroundMain {
  static bool is_wanted() { return getenv("AROUND_MAIN"); }
  AroundMain() { run(inner, is_wanted()); }
  ~AroundMain() { run(inner, is_wanted()); }
} around_main __attribute__((init_priority(101)));

static void messages() {
  const u64 sizes[] = {0, 8, 15, 4096};
  for (u64 bytes : sizes) {
    Timer probe{timer, inner};
    if (separates_waiting()) usleep(1000), probe.waited();
    probe.message(bytes);
  }
}

/// a (100) and b (50) are live together; then a alone (120).
static void allocations() {
  static Channel channel{&library, arguments[0]};
  static char blocks[2];
  const auto allocate = [](Slot slot, int block, u64 bytes) {
    Buffer buffer{sites[slot].name, Space::host, nullptr, bytes};
    const Subject subject = about(Event::allocation, buffer);
    Meter probe{channel, slot, &subject};
    buffer.pointer = &blocks[block];
  };
  const auto release = [](int block) {
    const Buffer buffer{"freed", Space::host, &blocks[block], 0};
    const Subject subject = about(Event::deallocation, buffer);
    Meter probe{channel, dealloc, &subject};
  };
  Meter probe{channel, outer};
  allocate(alloc_a, 0, 100), allocate(alloc_b, 1, 50), release(0), release(1), allocate(alloc_a, 0, 120), release(0);
  Meter kernel{channel, inner}, nested_map{channel, other};
  if (arguments[1]) exit(0);
}

static void write_number(const char* path, long value) {
  FILE* file = fopen(path, "r+");
  CHECK(file && fprintf(file, "%012ld\n", value) > 0 && fclose(file) == 0);
}

/// The zone's counter, which wraps at 10 J, goes from 9 J to 9 J by way of two wraps.
static void energy() {
  static Channel channel{&library, "energy"};
  Meter probe{channel, outer};
  for (long joules : {2, 8, 1, 9}) {
    Meter step{channel, inner};
    if (arguments[0]) write_number(arguments[0], joules * 1000000);
  }
}

/// Only the background thread sees the counter between the ends of this region.
static void long_energy() {
  static Channel channel{&library, "energy"};
  Meter probe{channel, outer};
  write_number(arguments[0], 2000000), usleep(1200000), write_number(arguments[0], 9000000);
}

static Channel& driven_channel() {
  static Channel own{&library, arguments[0]};
  if (!arguments[1]) return own;
  void* outside = dlopen(arguments[1], RTLD_NOW);
  CHECK(outside);
  static Channel channel{&library, arguments[0], "host", reinterpret_cast<void (*)()>(dlsym(outside, arguments[2])), atoi(arguments[3])};
  prepare(channel);
  dlclose(outside);
  return channel;
}

/// Each of two threads touches 1,000 fresh pages, three times.
static void counters() {
  Channel& channel = driven_channel();
  cpu_set_t before, after;
  sched_getaffinity(0, sizeof before, &before);
  omp_set_num_threads(2);
  for (int i = 0; i < 3; ++i) {
    TeamMeter probe{channel, outer};
#pragma omp parallel
    {
      const long page = sysconf(_SC_PAGESIZE);
      auto* fresh = static_cast<char*>(mmap(nullptr, 1000 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      madvise(fresh, 1000 * page, MADV_NOHUGEPAGE);
      Meter probe{channel, inner};
      for (int j = 0; j < 1000; ++j) fresh[j * page] = 1;
    }
  }
  sched_getaffinity(0, sizeof after, &after);
  CHECK(CPU_EQUAL(&before, &after));
}

static void gpu_counters() {
  Channel& channel = driven_channel();
  Subject subject;
  subject.wait_for_device = [] { CHECK(write(STDOUT_FILENO, "wait\n", 5) == 5); };
  for (int i = 0; i < 6; ++i) Meter probe{channel, inner, &subject};
}

static void captures() {
  static Channel data{&library, "data"};
  double values[4] = {1, 2, 3, 4};
  const int64_t layout[] = {2, 2, 2, 1}, single[] = {1, 1, 1, 1};
  const Capture whole{"A", "0_1_2", values, sizeof(double), 2, layout, nullptr, nullptr};
  long count = (1l << 60) + 1;
  double rate = 0.1;
  start_captures(data);
  save_data(data, whole), values[0] = 10, save_data(data, whole), save_data(data, whole);
  save_symbol(data, "N", "1", count), save_symbol(data, "rate", "1", rate);
  start_captures(data);
  count = rate = 0;
  restore_data(data, whole), CHECK(values[0] == 1);
  restore_data(data, whole), CHECK(values[0] == 10);
  restore_symbol(data, "N", "1", count), restore_symbol(data, "rate", "1", rate);
  CHECK(count == (1l << 60) + 1 && rate == 0.1);
  Capture shorter = whole;
  shorter.layout = single, values[0] = 5;
  restore_data(data, shorter), restore_data(data, whole), CHECK(values[0] == 5);
}

int main(int, char** words) {
#define SCENARIO(name) {#name, name}
  const struct {
    const char* name;
    void (*run)();
  } scenarios[] = {SCENARIO(nested), SCENARIO(many), SCENARIO(steady_memory), SCENARIO(controls), SCENARIO(threads),
                   SCENARIO(forks), SCENARIO(until_killed), SCENARIO(terminated), SCENARIO(full_disk), SCENARIO(libraries),
                   SCENARIO(messages), SCENARIO(allocations), SCENARIO(energy), SCENARIO(long_energy), SCENARIO(counters),
                   SCENARIO(gpu_counters), SCENARIO(captures)};
  arguments = words + 2;
  for (const auto& scenario : scenarios) {
    if (!strcmp(scenario.name, words[1])) return scenario.run(), 0;
  }
  return 2;
}
