// The probes of `hotspots`. They only say when a thread is inside a graph; the code between them is left as it is.
#pragma once

#include "measure.hpp"

#pragma GCC visibility push(default)
namespace fp::measure {

/// One loaded copy of a library. It has to lie in that library, and the runtime fills it in.
struct Code {
  const void* binary;
  u64 base;
};

/// What a thread is doing in a graph. The innermost one says what a sample means.
struct Activity {
  Cell* cell;
  const Code* code;
  const Activity* outer;
  u64 top, start;  // the stack above `top` is the host's
  u32 threads;     // how many share the time that passes; 0 while the thread only starts or ends a team
  bool is_sampled, on_wall_clock, was_blocked;
};

// Weak, since the process may have loaded an earlier runtime of this soname.
__attribute__((weak)) void study_code(Channel& channel, Code& code) noexcept;
__attribute__((weak)) void begin_sampled_call(Activity&, Channel&, Code&, u32 slot, bool may_sleep) noexcept;
__attribute__((weak)) void end_sampled_call(Activity&) noexcept;
__attribute__((weak)) void note_sizes(Activity&, const char* names, const long* values, u32 count) noexcept;
__attribute__((weak)) void begin_in_team(Activity&, Channel&, Code&, u32 slot, u32 threads) noexcept;
__attribute__((weak)) void end_in_team(Activity&) noexcept;

}  // namespace fp::measure
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace fp::measure {

inline void prepare_sampling(Channel& channel, Code& code) noexcept {
  study_code ? study_code(channel, code) : warn_once("hotspots: this process has loaded an earlier runtime, which takes no samples");
}

/// One call of the graph. It `may_sleep` if it runs the user's own code, whose system calls no signal may cut short.
class SampledCall {
 public:
  FP_MEASURE_INLINE SampledCall(Channel& channel, u32 slot, Code& code, bool may_sleep) noexcept {
    activity_.cell = nullptr;
    if (first_cell(channel) && begin_sampled_call) begin_sampled_call(activity_, channel, code, slot, may_sleep);
  }
  FP_MEASURE_INLINE ~SampledCall() {
    if (activity_.cell) end_sampled_call(activity_);
  }
  SampledCall(const SampledCall&) = delete;

  /// The symbols of this call, with their names between spaces.
  template <class... Integer> FP_MEASURE_INLINE void sizes(const char* names, Integer... given) noexcept {
    const long values[] = {static_cast<long>(given)...};
    if (activity_.cell && note_sizes) note_sizes(activity_, names, values, sizeof...(given));
  }

 private:
  Activity activity_;
};

/// One thread's part in a team of `threads`, or with 0 the whole team, as the thread that starts it sees it.
class InTeam {
 public:
  FP_MEASURE_INLINE InTeam(Channel& channel, u32 slot, Code& code, u32 threads) noexcept {
    activity_.cell = nullptr;
    if (first_cell(channel) && begin_in_team) begin_in_team(activity_, channel, code, slot, threads);
  }
  FP_MEASURE_INLINE ~InTeam() {
    if (activity_.cell) end_in_team(activity_);
  }
  InTeam(const InTeam&) = delete;

 private:
  Activity activity_;
};

}  // namespace fp::measure
#pragma GCC visibility pop
