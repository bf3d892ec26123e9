// Steps from a frame to its caller's, inside a signal handler.
//
// The compiler's own unwinder takes locks, and crashes on the wrong tables of hand-written BLAS kernels. This one takes
// no lock, and reads nothing but a loaded object's tables and the thread's own stack.
#pragma once

#include <ucontext.h>

#include "support.hpp"

namespace fp::measure::detail {

#if defined(__x86_64__) || defined(__aarch64__)
constexpr bool can_unwind = true;
#else
constexpr bool can_unwind = false;
#endif

struct Frame {
  u64 pc, sp, fp;
  u64 link;         // the register that holds a return address, where there is one
  bool is_calling;  // whether `pc` is a return address, rather than the interrupted instruction

  u64 instruction() const { return pc - is_calling; }
};

Frame interrupted_frame(const ucontext_t& context);

/// The part of a thread's stack that may be read.
struct Stack {
  u64 low, high;

  bool read(u64 address, u64& word) const;
};

enum class Step { done, outermost, lost };

/// `index` is the `.eh_frame_hdr` of the object that holds the frame's code, or null.
Step step_out(Frame& frame, const void* index, const Stack& stack);

/// What the instruction before a return address is.
struct CallSite {
  bool is_call;
  u64 slot;  // the entry of the global offset table that it goes through, or 0
};

/// `low` and `high` bound the code that holds `address`.
CallSite call_before(u64 address, u64 low, u64 high);

}  // namespace fp::measure::detail
