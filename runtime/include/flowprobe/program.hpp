// What every generated library needs around its graph: thread teams, and errors at the C boundary.
#pragma once

#include "core.hpp"

#define FP_NOINLINE __attribute__((noinline))

// A map with less work than this, in loads, stores and operations, runs on the calling thread.
#ifndef FP_TEAM_THRESHOLD
#define FP_TEAM_THRESHOLD 24000
#endif

namespace fp {

template <class Signature> using Function = Signature*;

FP_HD inline void trap() {
#ifdef __CUDA_ARCH__
  __trap();
#else
  __builtin_trap();
#endif
}

// ---- Memory that may overlap ----

struct Dimension {
  int64_t extent, stride;
};

// The bytes between the ends of one of the caller's arrays.
struct Span {
  uintptr_t begin, end;
  bool is_written;
};

template <class T, size_t rank> Span span(const T* first, bool is_written, const Dimension (&axes)[rank]) {
  Span all{reinterpret_cast<uintptr_t>(first), reinterpret_cast<uintptr_t>(first) + sizeof(T), is_written};
  for (const Dimension& axis : axes) {
    if (axis.extent <= 0) return {0, 0, false};
    (axis.stride < 0 ? all.begin : all.end) += uintptr_t(axis.extent - 1) * uintptr_t(axis.stride) * sizeof(T);
  }
  return all;
}

// Whether no array that is written overlaps another.
template <size_t count> FP_NOINLINE bool are_apart(const Span (&arrays)[count]) {
  for (const Span& written : arrays) {
    if (!written.is_written) continue;
    for (const Span& other : arrays) {
      if (&other != &written && other.begin < written.end && written.begin < other.end) return false;
    }
  }
  return true;
}

// Whether different indices mean different elements: each axis has to step past all that the finer ones reach.
template <size_t rank> bool is_distinct(const Dimension (&axes)[rank]) {
  for (const Dimension& axis : axes) {
    int64_t reach = 0;
    for (const Dimension& finer : axes) {
      if (&finer != &axis && abs(finer.stride) <= abs(axis.stride)) reach += max(finer.extent - 1, 0) * abs(finer.stride);
    }
    if (axis.extent > 1 && abs(axis.stride) <= reach) return false;
  }
  return true;
}

namespace detail {
template <class Pointer> struct restricted;
template <class T> struct restricted<T*> { using type = T* __restrict__; };
}  // namespace detail

template <bool apart, class Pointer>
using RestrictIf = detail::either<apart, typename detail::restricted<Pointer>::type, Pointer>;

// The version of a function for arrays that overlap is seldom run, and so is compiled for size, which is quick.
#define FP_BOTH_VERSIONS(name)                 \
  template decltype(name<true>) name<true>;    \
  template __attribute__((cold)) decltype(name<false>) name<false>;

// ---- Threads ----

#ifdef _OPENMP
int thread_number() noexcept FP_C_SYMBOL(omp_get_thread_num);
int thread_count() noexcept FP_C_SYMBOL(omp_get_num_threads);
#else
inline int thread_number() noexcept { return 0; }
inline int thread_count() noexcept { return 1; }
#endif
// More than any thread's number, in this team and in any that a map starts. None asks for more than `asked`.
inline int thread_limit(int asked) noexcept { return max(detail::max_threads(), thread_count(), asked); }

// One thread's place among those that share a map.
struct Team {
  int64_t index = 0, size = 1;
};

inline Team this_team() { return {thread_number(), thread_count()}; }

// The iterations from `begin` up to `end`.
struct Slice {
  int64_t begin, end;
};

// This thread's even share of `count` iterations.
inline Slice share(Team team, int64_t count) {
  if (team.size == 1) return {0, count};
  const int64_t each = count / team.size, more = count % team.size;
  const int64_t begin = team.index * each + min(team.index, more);
  return {begin, begin + each + (team.index < more)};
}

// The same, but where there are fewer iterations than threads, several threads get the same one.
// `team` becomes the group that does, which goes on to share the next axis.
inline Slice share_outer(Team& team, int64_t count) {
  if (count >= team.size || count == 0) {
    const Slice own = share(team, count);
    team = {};
    return own;
  }
  const int64_t group = team.index * count / team.size;
  const int64_t first = (group * team.size + count - 1) / count, next = ((group + 1) * team.size + count - 1) / count;
  team = {team.index - first, next - first};
  return {group, group + 1};
}

// Where iterations differ in length, each thread takes a share in each of so many rounds.
inline int64_t rounds(Team team) { return team.size > 1 ? 8 : 1; }

// The rounds go back and forth, which evens out work that grows steadily.
inline Team in_round(Team team, int64_t round) {
  return {round * team.size + (round % 2 ? team.size - 1 - team.index : team.index), rounds(team) * team.size};
}

// Whether the threads would get about even shares of `count` iterations.
inline bool fills_team(int64_t count) {
  const int threads = detail::max_threads();
  return count >= 4 * threads || (count > 0 && count % threads == 0);
}

// How columns are cut into blocks.
struct Blocks {
  int64_t count, width;
  // Whether the threads divide the blocks. If not, the maps in a block have teams of their own.
  bool is_shared;
};

// A block takes about the first cache, if each column takes `bytes`. Columns that are lanes need long vectors.
inline Blocks blocks(int64_t columns, int64_t bytes, bool are_lanes, bool has_enough_work) {
  if (columns <= 0) return {0, 1, false};
  const int64_t threads = has_enough_work ? detail::max_threads() : 1;
  if (threads > 1 && !(are_lanes ? columns >= threads : fills_team(columns))) return {1, columns, false};
  const int64_t fitting = (32 << 10) / max(bytes, 1), wanted = are_lanes ? max(fitting, 128) : max(min(fitting, 32), 4);
  const int64_t count = ceil_div(ceil_div(columns, wanted), threads) * threads;
  int64_t width = ceil_div(columns, count);
  if (are_lanes && width > 8) width = ceil_div(width, 8) * 8;
  return {ceil_div(columns, width), width, threads > 1};
}

// The size of each thread's own copy of an array that a map only sums into, or 0 if none is worth
// making: all the copies together have to be smaller than the work, or small in themselves.
inline int64_t private_elements(Team team, int64_t elements, int64_t iterations) {
  const bool pays = elements <= max(iterations / team.size, 64) && elements <= (8 << 20);
  return team.size > 1 && pays ? max(elements, 0) : 0;
}

// ---- Errors ----

namespace detail {
long write(int, const void*, size_t) FP_C_SYMBOL(write);
}

// Keeps why something failed. An empty message means that nothing did.
struct Failure {
  char message[sizeof(Error::message)];

  void set(const char* why) { __builtin_snprintf(message, sizeof message, "%s", *why ? why : "unknown error"); }

  // A call has no result to say that it failed, so the reason also goes to standard error.
  void announce(const char* library) const {
    char line[sizeof message + 256];
    const int length = __builtin_snprintf(line, sizeof line, "%.200s: error: %s\n", library, message);
    (void)detail::write(2, line, size_t(length));
  }
};

// Runs a closure at the end of its scope.
template <class Close> struct Finally {
  Close close;
  ~Finally() noexcept(false) { close(); }
};

template <class Close> Finally<Close> finally(Close close) { return {close}; }

namespace detail {
constexpr char deserted[] = "a thread left its CPU_Persistent map while the others waited for it";
}

// Where the threads of a CPU_Persistent map meet. It lives outside their parallel region.
struct Barrier {
  // How many meetings were over when the first thread left.
  int64_t left_after = -1;
};

// One thread at a barrier. Leaving, by an exception too, is one last meeting, at which those that meant to go on
// fail, so that no thread waits for ever.
class Member {
 public:
  Member(Barrier& barrier) : barrier_(barrier) {}
  Member(const Member&) = delete;

  ~Member() {
    if (deserted_) return;
    __atomic_store_n(&barrier_.left_after, meetings_, __ATOMIC_RELAXED);
    meet();
  }

  void wait() {
    meet();
    deserted_ = __atomic_load_n(&barrier_.left_after, __ATOMIC_RELAXED) == meetings_++;
    if (deserted_) fail("%s", detail::deserted);
  }

 private:
  FP_NOINLINE static void meet() { FP_OMP(barrier) }

  Barrier& barrier_;
  int64_t meetings_ = 0;
  bool deserted_ = false;
};

inline void wait(Member& member) { member.wait(); }

// Carries the first error out of a parallel region, which no exception may leave.
class Relay {
 public:
  void set(const char* why) {
    // The thread that left has the better reason, if it has one.
    if (__builtin_strcmp(why, detail::deserted) == 0) __atomic_store_n(&deserted_, true, __ATOMIC_RELAXED);
    else if (!__atomic_test_and_set(&failed_, __ATOMIC_RELAXED)) failure_.set(why);
  }

  void pass_on() const {
    if (failed_ || deserted_) fail("%s", failed_ ? failure_.message : detail::deserted);
  }

 private:
  bool failed_ = false, deserted_ = false;
  Failure failure_;
};

}  // namespace fp
