// Finds where in a graph an interrupted thread is, also when it is in a function that the graph has called.
#include <link.h>

#include "hotspots.hpp"

namespace fp::measure::detail {
namespace {

/// glibc's `struct dl_find_object`, which older headers lack.
struct FoundObject {
  u64 flags;
  void *start, *end;
  link_map* map;
  void* frame_index;
  u64 reserved[8];
};

/// The async-signal-safe way to an address's object, from glibc 2.35 on.
int (*find_object)(void*, FoundObject*) = nullptr;

/// A search for a return address gives up after this much of the stack.
constexpr u64 search_bytes = 256 << 10;
constexpr u32 max_steps = 512;
/// An address up to so far behind the start of a function is taken to lie in it.
constexpr u64 function_bytes = 4096;

bool find(u64 address, FoundObject& found) {
  return find_object && find_object(reinterpret_cast<void*>(address), &found) == 0;
}

class Tracer {
 public:
  Tracer(const Activity& activity, const Stack& stack)
      : binary_(*static_cast<const Binary*>(activity.code->binary)), base_(activity.code->base), top_(activity.top), stack_(stack) {}

  Place from(Frame frame) {
    Place place{};
    const u64 start = frame.pc;
    const bool has_caller = is_ours(frame) || (out_to_ours(frame, false) && is_ours(frame));
    if (!is_ours({start, 0, 0, 0, false})) name_callee(place, has_caller ? call_at(frame).slot : 0, start);
    if (!has_caller) return place;
    for (u32& address : place.frames) {
      address = frame.instruction() - base_;
      if (frame.sp > top_ || !out_to_ours(frame, true)) break;
    }
    return place;
  }

 private:
  bool is_ours(const Frame& frame) const { return frame.instruction() - base_ - binary_.low < binary_.high - binary_.low; }
  CallSite call_at(const Frame& frame) const { return call_before(frame.pc, base_ + binary_.low, base_ + binary_.high); }

  const void* index_for(const Frame& frame) const {
    if (is_ours(frame)) return binary_.frame_index ? reinterpret_cast<const void*>(base_ + binary_.frame_index) : nullptr;
    FoundObject found;
    return find(frame.instruction(), found) ? found.frame_index : nullptr;
  }

  /// Steps out until the next frame of ours. If it gets lost, `frame` is the last one that made sense.
  Step follow_tables(Frame& frame) {
    for (const void* index = index_for(frame); index && steps_ < max_steps; ++steps_) {
      Frame caller = frame;
      if (const Step step = step_out(caller, index, stack_); step != Step::done) return step;
      if (is_ours(caller)) return call_at(caller).is_call ? (frame = caller, Step::done) : Step::lost;
      if ((index = index_for(caller))) frame = caller;
    }
    return Step::lost;
  }

  /// Whether the tables lead from `frame` to where the thread entered the graph, as they do not from a stale word.
  bool leads_to_top(Frame frame) {
    Step step = Step::done;
    while (step == Step::done && frame.sp <= top_) step = follow_tables(frame);
    return step != Step::lost;
  }

  /// Where tables are missing or wrong, it searches the stack for a word from which they lead to a call of ours. It takes
  /// the first from which they lead on to the top, or else the first.
  bool out_to_ours(Frame& frame, bool starts_in_ours) {
    const u64 first_pc = frame.pc;
    const Step step = follow_tables(frame);
    // A team's threads have no further frame of ours, and a search could only find a stale one.
    if (step != Step::lost || (starts_in_ours && (frame.is_calling || frame.pc != first_pc))) return step == Step::done;
    Frame guess{}, first{};
    for (u64 at = frame.sp; at < frame.sp + search_bytes && at <= top_ && stack_.read(at, guess.pc); at += sizeof at) {
      guess = {guess.pc, at + sizeof at, frame.fp, 0, true};
      if (!is_ours(guess) && follow_tables(guess) != Step::done) continue;
      const CallSite call = call_at(guess);
      if (!(starts_in_ours ? call.is_call : call.slot != 0)) continue;
      if (leads_to_top(guess)) return frame = guess, true;
      if (!first.pc) first = guess;
    }
    return first.pc && (frame = first, true);
  }

  /// The function that goes with `slot`, or else the file that holds `address`.
  void name_callee(Place& place, u64 slot, u64 address) const {
    const char* name = nullptr;
    for (const Binary::Import& import : binary_.imports) {
      if (import.slot + base_ == slot) name = import.name.c_str();
    }
    // A function that was jumped to leaves no call behind, or only that which started the team.
    if (!name || !strcmp(name, "GOMP_parallel") || !strcmp(name, "__kmpc_fork_call")) {
      u64 nearest = function_bytes;
      for (const Binary::Import& import : binary_.imports) {
        const u64 distance = address - *reinterpret_cast<const u64*>(import.slot + base_);
        if (distance < nearest) nearest = distance, name = import.name.c_str();
      }
    }
    if (FoundObject found; !name && find(address, found)) {
      const char* slash = strrchr(found.map->l_name, '/');
      name = slash ? slash + 1 : found.map->l_name;
    }
    strncpy(place.callee, name && *name ? name : "other code", sizeof place.callee - 1);
  }

  const Binary& binary_;
  const u64 base_, top_;
  const Stack& stack_;
  u32 steps_ = 0;
};

}  // namespace

void prepare_tracing() { find_object = reinterpret_cast<decltype(find_object)>(dlsym(RTLD_DEFAULT, "_dl_find_object")); }

Place trace(const ucontext_t& context, const Activity& activity, Stack stack) {
  constexpr u64 red_zone = 128;
  const Frame frame = interrupted_frame(context);
  // On a coroutine's stack, nothing is known to be readable.
  stack.low = frame.sp >= stack.low + red_zone && frame.sp < stack.high ? frame.sp - red_zone : ~u64{0};
  return Tracer(activity, stack).from(frame);
}

}  // namespace fp::measure::detail
