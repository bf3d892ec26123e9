// What libflowprobe_regions.so tells the measuring runtime about the host's regions. The layout belongs to the soname.
#pragma once

#include "measure.hpp"

#pragma GCC visibility push(default)
namespace fp::measure {

using ChannelTask = void (*)(Channel&);

__attribute__((visibility("hidden"))) inline void on_each_thread(ChannelTask task, Channel& channel) {
#ifdef _OPENMP
#pragma omp parallel
#endif
  task(channel);
}

/// The providers that a region reaches. It has to last as long as the process.
struct RegionSetup {
  static constexpr u32 most_meters = 8;

  struct Meter {
    Channel like;                                      // without its library
    void (*on_team)(ChannelTask, Channel&) = nullptr;  // set where each thread has counters of its own
  };

  __attribute__((visibility("hidden"))) void add(Channel like, bool per_thread) {
    meters[meter_count++] = {like, per_thread ? on_each_thread : nullptr};
  }

  bool is_timed = false;
  void (*push)(const char*) = nullptr;
  void (*pop)() = nullptr;
  u32 meter_count = 0;
  Meter meters[most_meters]{};
};

void begin_region(const RegionSetup& setup, const char* name) noexcept;
void end_region(const char* name) noexcept;
void end_open_regions() noexcept;

}  // namespace fp::measure
#pragma GCC visibility pop
