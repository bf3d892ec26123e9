// What the parts of `hotspots` share.
#pragma once

#include "flowprobe/measure_hotspots.hpp"
#include "state.hpp"
#include "unwind.hpp"

namespace fp::measure::detail {

// binary.cpp

/// The file that holds a graph's machine code. Addresses are the file's own. It never changes, and is never freed.
struct Binary {
  struct Import {
    u64 slot;
    string name;
  };

  string id;
  u64 low, high;    // of the code
  u64 frame_index;  // `.eh_frame_hdr`, or 0
  vector<Import> imports;
  bool is_program;
  string line_table;  // empty for the program, which can be read at any time
};

/// Fills in `code`, and lists its binary in `module`.
void study(Module& module, Code& code);

// trace.cpp

/// Where a thread was.
struct Place {
  u32 frames[8];    // in the graph's binary, from the inside out; 0 after the last
  char callee[48];  // what the first of them had called, if the thread was outside the binary

  bool operator<(const Place& other) const { return memcmp(this, &other, sizeof other) < 0; }
};

void prepare_tracing();
/// Async-signal-safe.
Place trace(const ucontext_t& context, const Activity& activity, Stack stack);

// sampler.cpp

struct Sample {
  Source* source;
  const Binary* binary;
  u64 ns;
  u32 epoch;
  Place place;
};

/// Returns why there can be no samples, or nothing.
string start_sampler();
/// Makes `activity` the calling thread's innermost, until `leave`. Returns why it is not sampled, or nothing.
const char* enter(Activity& activity, bool wants_wall_clock);
void leave(const Activity& activity);
/// Hands over the samples that all threads have taken. Needs `registry_mutex`.
void drain_samples(void (*take)(const Sample&));
void restart_sampler_after_fork();

}  // namespace fp::measure::detail
