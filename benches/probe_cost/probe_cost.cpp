// The cost of one `timer` region in a hot loop, beside two reads of the cycle counter.
// It is built as generated code is: in a shared library that links the shared runtime.
#include <omp.h>
#include <stdio.h>

#include "flowprobe/measure.hpp"
#include "flowprobe/measure_control.h"

using namespace fp::measure;

static const SiteInfo sites[] = {{0, "tasklet", "hot", -1, -1, -1, "", 0}};
static const Library library{"probe_cost", "{}", sites, 1};
static Channel timer{&library, "timer"};

static void keep(u64 value) { __asm__ __volatile__("" : : "r"(value) : "memory"); }

/// Nanoseconds for each run of `body` in one short batch, on the slowest of `threads`.
template <class Body>
static double batch(int threads, Body body) {
  constexpr int runs = 20000;
  double slowest = 0;
#pragma omp parallel num_threads(threads) reduction(max : slowest)
  {
#pragma omp barrier
    const double start = omp_get_wtime();
    for (int i = 0; i < runs; ++i) body();
    slowest = (omp_get_wtime() - start) * 1e9 / runs;
  }
  return slowest;
}

static void keep_least(double& best, double value) { best = value < best ? value : best; }

/// The cases take turns, and each keeps its best batch, so that other load on the machine cancels.
static void compare(int threads) {
  double reads = 1e9, hot = 1e9, with_work = 1e9, off = 1e9;
  for (int round = 0; round < 200; ++round) {
    flowprobe_enable(nullptr, 1);
    keep_least(reads, batch(threads, [] { keep(ticks()), keep(ticks()); }));
    keep_least(hot, batch(threads, [] { Timer probe{timer, 0}; }));
    keep_least(with_work, batch(threads, [] {
                 Timer probe{timer, 0, WithWork{}};
                 if (probe) probe.start(24, 16, 2);
               }));
    flowprobe_enable(nullptr, 0);
    keep_least(off, batch(threads, [] {
                 Timer probe{timer, 0};
                 keep(0);
               }));
  }
  printf("%7d %9.1f %6.1f (%.2fx) %7.1f (%.2fx) %8.2f\n", threads, reads, hot, hot / reads, with_work,
         with_work / reads, off);
}

extern "C" __attribute__((visibility("default"))) int main() {
  printf("nanoseconds for each region\nthreads two reads         timer       with work      off\n");
  compare(1);
  compare(2);
  flowprobe_reset(nullptr);
}
