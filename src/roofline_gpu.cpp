// Measures the limits of this machine's GPU, and prints them as the JSON of a `Machine`.
// Each figure is the best of several tries, because interference only ever slows a try down.
#include <stdio.h>

#include "flowprobe/gpu.hpp"

using namespace fp::gpu;

namespace {

#ifdef FLOWPROBE_EMULATE
constexpr const char* name = "emulator";
constexpr int steps = 16;
constexpr int64_t most_bytes = 1 << 20;
#else
constexpr const char* name = vendor::name;
constexpr int steps = 4096;
constexpr int64_t most_bytes = int64_t(1) << 30;
#endif
constexpr const char* element = "the roofline";
constexpr int threads = 256, chains = 8, each = 4, tries = 5, launches = 10;

// Independent chains of multiply-adds, enough to fill the pipelines.
__global__ void multiply_add(Origin<int64_t>, double factor, double* out) {
  double sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = factor * (chain + int(threadIdx.x));
  for (int step = 0; step < steps; ++step) {
    for (double& sum : sums) sum = sum * factor + factor;
  }
  for (int chain = 1; chain < chains; ++chain) sums[0] += sums[chain];
  if (sums[0] < 0) *out = sums[0];
}

// `a = b + s * a`, which moves 24 bytes for each element.
__global__ void triad(Origin<int64_t> origin, double* __restrict__ a, const double* __restrict__ b) {
  const int64_t first = origin.block_x() * threads * each + threadIdx.x;
  for (int step = 0; step < each; ++step) a[first + step * threads] = b[first + step * threads] + 0.5 * a[first + step * threads];
}

__global__ void nothing(Origin<int64_t>) {}

// The least time of one of `count` launches in a row, in nanoseconds on the device's clock.
template <class Launch> double best_ns(Context& context, int count, Launch queue) {
  Event events[2];
  for (Event& event : events) context.check(FP_GPU(EventCreate)(&event), "creating an event", element);
  float best_ms = 1e30f;
  for (int attempt = 0; attempt < tries; ++attempt) {
    context.check(FP_GPU(EventRecord)(events[0], context.streams[0]), "recording an event", element);
    for (int i = 0; i < count; ++i) queue();
    context.check(FP_GPU(EventRecord)(events[1], context.streams[0]), "recording an event", element);
    context.wait(0, element);
    float ms = 0;
    context.check(FP_GPU(EventElapsedTime)(&ms, events[0], events[1]), "reading an event", element);
    best_ms = fp::min(best_ms, ms);
  }
  for (Event event : events) (void)FP_GPU(EventDestroy)(event);
  return best_ms * 1e6 / count;
}

void print_limits() {
  Context context;
  context.open(1, 0);
  DeviceBuffer memory;
  double* const data = memory.ensure<double>(context, most_bytes / sizeof(double), element);
  const auto blocks = [&](int64_t count) { return per_block(context, {count}, dim3(threads)); };

  const int busy = 64 * context.limits.processors;
  const double peak_ns = best_ns(context, 1, [&] { launch(context, 0, element, multiply_add, blocks(busy), 0, 0.5, data); });
  printf("{\"host\": \"%s\", \"threads\": %d, ", name, busy * threads);
  printf("\"peak_gflop_per_s\": %g, ", 2.0 * chains * steps * threads * busy / peak_ns);
  printf("\"team_ns\": %g, \"bandwidth\": [", best_ns(context, launches, [&] { launch(context, 0, element, nothing, blocks(1), 0); }));
  for (int64_t bytes = most_bytes / 64; bytes <= most_bytes; bytes *= 4) {
    const int64_t count = bytes / (2 * sizeof(double));
    const auto queue = [&] { launch(context, 0, element, triad, blocks(count / (threads * each)), 0, data, data + count); };
    printf("{\"bytes\": %lld, \"gb_per_s\": %g}%s", (long long)bytes, 24.0 * count / best_ns(context, launches, queue),
           bytes < most_bytes ? ", " : "]}\n");
  }
}

}  // namespace

int measure() try {
  return print_limits(), 0;
} catch (const fp::Error& error) {
  return fputs(error.message, stderr), 1;
}
