// Measures the limits of this machine's CPUs, and prints them as the JSON of a `Machine`.
// Each figure is the best of several tries, because interference only ever slows a try down.
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif
using Vector = double __attribute__((vector_size(vector_bytes)));
constexpr int lanes = vector_bytes / sizeof(double);

// The least time, in nanoseconds, in which all threads together finish `work`.
template <class Work> double best_ns(Work work) {
  double best = 1e300;
  const double deadline = omp_get_wtime() + 0.15;
  for (int tries = 0; tries < 5 || omp_get_wtime() < deadline; ++tries) {
    const double start = omp_get_wtime();
#pragma omp parallel
    work();
    best = std::min(best, (omp_get_wtime() - start) * 1e9);
  }
  return best;
}

// Independent chains of multiply-adds, enough to fill the pipelines.
double peak_gflop_per_s(int threads) {
  constexpr int chains = 12, steps = 500000;
  static volatile double seed = 0.5;
  const double ns = best_ns([] {
    const Vector factor = Vector{} + seed, term = factor + seed;
    Vector sums[chains];
    for (int chain = 0; chain < chains; ++chain) sums[chain] = factor * double(chain);
    for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * factor + term;
    }
    for (int chain = 1; chain < chains; ++chain) sums[0] += sums[chain];
    asm volatile("" : : "m"(sums[0]));
  });
  return 2.0 * lanes * chains * steps * threads / ns;
}

// `a = b + s * a` over `bytes` in all. It updates in place, so no cache line is fetched only to be overwritten, and
// the 24 bytes that each element counts for are the bytes that really move.
double gb_per_s(double bytes, int threads) {
  const long count = std::max(long(bytes / threads / (2 * vector_bytes)), 1L);
  const long rounds = std::max(long(64e6 / (2 * vector_bytes * count)), 1L);
  static thread_local Vector* arrays;
#pragma omp parallel
  {
    arrays = static_cast<Vector*>(std::aligned_alloc(vector_bytes, 2 * count * vector_bytes));
    if (!arrays) {
      std::fputs("out of memory\n", stderr);
      std::_Exit(1);
    }
    std::fill_n(arrays, 2 * count, Vector{} + 1.0);
  }
  const double ns = best_ns([=] {
    Vector *a = arrays, *b = a + count;
    for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 4
      for (long i = 0; i < count; ++i) a[i] = b[i] + 0.5 * a[i];
      asm volatile("" : : "r"(a) : "memory");
    }
  });
#pragma omp parallel
  std::free(arrays);
  return 3.0 * vector_bytes * count * rounds * threads / ns;
}

// The median, since a typical start of a team is what a map pays.
double team_ns() {
  double times[201];
  for (double& time : times) {
    const double start = omp_get_wtime();
#pragma omp parallel
    asm volatile("" : : : "memory");
    time = (omp_get_wtime() - start) * 1e9;
  }
  std::sort(times, times + 201);
  return times[100];
}

int measure() {
  omp_set_dynamic(0);
  const int threads = omp_get_max_threads();
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  std::printf("{\"host\": \"%s\", \"threads\": %d, ", host, threads);
  std::printf("\"peak_gflop_per_s\": %.2f, ", peak_gflop_per_s(threads));
  std::printf("\"team_ns\": %.0f, \"bandwidth\": [", team_ns());

  // The last working set is far beyond any cache, and well within memory.
  const double memory = double(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const double largest = std::min(std::max(1e9, 64e6 * threads), memory / 8);
  for (double bytes = 16384.0 * threads; bytes < largest / 2; bytes *= 4) {
    std::printf("{\"bytes\": %.0f, \"gb_per_s\": %.2f}, ", bytes, gb_per_s(bytes, threads));
  }
  std::printf("{\"bytes\": %.0f, \"gb_per_s\": %.2f}]}\n", largest, gb_per_s(largest, threads));
  return 0;
}
