// Calls the programs of one batch as standard input says. For each it prints a form feed, and what goes wrong.
#include "host.hpp"

#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef HOST_PINS
#include <cuda_runtime.h>
#endif

namespace host {

int64_t threshold;

namespace {

struct Team {
  int threads;
  int64_t threshold;
};

const Team teams[] = {{1, usual_threshold}, {3, usual_threshold}, {1, 0}, {2, 0}, {4, 0}};
constexpr int most_arrays = 256, time_limit_s = 20;
// The bytes on both sides of each array, which must stay as they are.
constexpr int margin = 64, filler = 0x5a;

struct Array {
  int id, size;
  // 'i', 'u' or 'f'.
  char kind;
  int64_t count;
  char *before, *after, *memory;
};

struct Call {
  int64_t sizes[4];
  int count;
  Array* arrays;
};

template <class T> T* read(int64_t count) {
  T* items = static_cast<T*>(calloc(count + 1, sizeof(T)));
  if (int64_t(fread(items, sizeof(T), count, stdin)) != count) abort();
  return items;
}

int64_t read_number() { return *read<int64_t>(1); }

Call read_call() {
  Call call;
  for (int64_t& size : call.sizes) size = read_number();
  call.count = read_number();
  call.arrays = new Array[call.count];
  for (int at = 0; at < call.count; ++at) {
    Array& array = call.arrays[at];
    array.id = read_number();
    array.size = read_number();
    array.kind = read_number();
    array.count = read_number();
    array.before = read<char>(array.count * array.size);
    array.after = read<char>(array.count * array.size);
#ifdef HOST_PINS
    cudaMallocHost(&array.memory, array.count * array.size + 2 * margin);
#else
    array.memory = new char[array.count * array.size + 2 * margin];
#endif
    if (array.id >= most_arrays) abort();
  }
  return call;
}

// A long double holds every value of every type.
long double element(const Array& array, const char* bytes, int64_t index) {
  bytes += index * array.size;
  if (array.kind == 'f') return array.size == 4 ? *(const float*)bytes : *(const double*)bytes;
  uint64_t bits = 0;
  memcpy(&bits, bytes, array.size);
  const int unused = 64 - 8 * array.size;
  return array.kind == 'u' ? (long double)bits : (long double)(int64_t(bits << unused) >> unused);
}

bool is_right(const Array& array) {
  const char *first = array.memory + margin, *end = first + array.count * array.size;
  for (int at = 0; at < margin; ++at) {
    if (array.memory[at] == filler && end[at] == filler) continue;
    printf("wrong: a write outside a%d", array.id);
    return false;
  }
  if (memcmp(first, array.after, end - first) == 0) return true;
  for (int64_t index = 0; index < array.count; ++index) {
    const long double got = element(array, first, index), wanted = element(array, array.after, index);
    if (got == wanted) continue;
    printf("wrong: element %ld of a%d is %.20Lg, not %.20Lg,", long(index), array.id, got, wanted);
    return false;
  }
  return true;
}

bool passes(Entry entry, const Call& call, Team team) {
  void* pointers[most_arrays] = {};
  for (const Array* array = call.arrays; array < call.arrays + call.count; ++array) {
    memset(array->memory, filler, array->count * array->size + 2 * margin);
    pointers[array->id] = memcpy(array->memory + margin, array->before, array->count * array->size);
  }
  omp_set_num_threads(team.threads);
  threshold = team.threshold;
  if (!entry(pointers, call.sizes)) return printf("failed: the call reported an error"), false;
  for (int at = 0; at < call.count; ++at) {
    if (!is_right(call.arrays[at])) return false;
  }
  return true;
}

// Where a program is, for the parent to report if it dies.
struct Progress {
  int call;
  Team team;
};

int run_program(Entry entry, const Call* calls, int count, int rounds, int log) {
  alarm(time_limit_s);
  for (int round = 0; round < rounds; ++round) {
    for (const Team& team : teams) {
      for (int call = 0; call < count; ++call) {
        const Progress progress{call, team};
        if (pwrite(log, &progress, sizeof progress, 0) < 0 || !passes(entry, calls[call], team)) return 1;
      }
    }
  }
  return 0;
}

}  // namespace

// Each program runs in a process of its own, so that a crash is that program's failure alone.
int run(const Entry* entries, int programs) {
  setvbuf(stdout, nullptr, _IONBF, 0);
  dup2(1, 2);
  const int rounds = read_number(), log = fileno(tmpfile());
  for (int program = 0; program < programs; ++program) {
    const int count = read_number();
    Call* calls = new Call[count];
    for (int call = 0; call < count; ++call) calls[call] = read_call();
    printf("\f");
    if (fork() == 0) _exit(run_program(entries[program], calls, count, rounds, log));
    int status;
    Progress last;
    if (wait(&status) < 0 || pread(log, &last, sizeof last, 0) < 0) return 1;
    if (status == 0) continue;
    if (WIFSIGNALED(status)) printf("crashed: %s", strsignal(WTERMSIG(status)));
    const int64_t* sizes = calls[last.call].sizes;
    printf(" with N=%ld M=%ld K=%ld D=%ld, %d threads and threshold %ld\n", long(sizes[0]), long(sizes[1]),
           long(sizes[2]), long(sizes[3]), last.team.threads, long(last.team.threshold));
  }
  return 0;
}

}  // namespace host
