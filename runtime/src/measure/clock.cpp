// The process's clock, and the rate of the cycle counter.
#include <time.h>

#include "state.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace fp::measure::detail {

u64 system_ns(clockid_t which) {
  timespec now;
  clock_gettime(which, &now);
  return now.tv_sec * u64{1000000000} + now.tv_nsec;
}

/// The counter's name if it runs at one rate on every core, or else null.
static const char* steady_counter() {
  if (variable("FLOWPROBE_CLOCK") == "monotonic") return nullptr;
#if defined(__x86_64__)
  unsigned a, b, c, features;
  if (__get_cpuid(0x80000007, &a, &b, &c, &features) && (features & 1 << 8)) return "tsc";
#elif defined(__aarch64__)
  return "cntvct";
#endif
  return nullptr;
}

struct ClockPair {
  u64 ticks, ns;
};

/// Reads both clocks at once: the tightest of several tries, since any one may be interrupted.
static ClockPair read_both() {
  ClockPair best{};
  for (u64 attempt = 0, tightest = ~u64{0}; attempt < 16; ++attempt) {
    const u64 before = ticks(), ns = system_ns(CLOCK_MONOTONIC), width = ticks() - before;
    if (width < tightest) tightest = width, best = {before + width / 2, ns};
  }
  return best;
}

/// Nanoseconds per tick, to about five digits.
static double measure_tick() {
  const ClockPair first = read_both();
  timespec pause{0, 1000000};
  while (nanosleep(&pause, &pause) != 0 && errno == EINTR) {
  }
  const ClockPair second = read_both();
  return static_cast<double>(second.ns - first.ns) / static_cast<double>(second.ticks - first.ticks);
}

Clock::Clock() {
  source = steady_counter();
  const double tick = source ? measure_tick() : 0;
  uses_counter = tick > 0.01 && tick < 255;
  if (!uses_counter) source = "monotonic";
  ns_per_tick = static_cast<u32>((uses_counter ? tick : 1) * (1 << 24) + 0.5);
  origin = read();
  unix_origin_ns = system_ns(CLOCK_REALTIME);
}

u64 Clock::read() const { return uses_counter ? ticks() : system_ns(CLOCK_MONOTONIC); }

u64 Clock::to_ns(u64 reading) const {
  return reading < origin ? 0 : static_cast<u64>(static_cast<unsigned __int128>(reading - origin) * ns_per_tick >> 24);
}

}  // namespace fp::measure::detail

fp::measure::u64 fp::measure::process_time_ns() noexcept { return detail::process_clock().now(); }
