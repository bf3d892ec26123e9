// Runs the threads of a kernel, a block at a time, up to its end or the next grid barrier.
//
// A thread runs until it ends or must wait for others. Only then does it keep its fiber, and the next thread gets a
// new one, so a kernel without barriers or shuffles needs a single fiber.
// The fortified longjmp refuses to leave a fiber's stack.
#undef _FORTIFY_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "device.hpp"

namespace flowprobe::emulate {

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
int warpSize = 32;
unsigned char* shared_memory = nullptr;

namespace {

/// Twice what a CUDA thread may have.
constexpr std::size_t stack_bytes = 1 << 20;

struct Fiber {
  GuardedBytes stack{stack_bytes};
  ucontext_t context;
};

struct Thread {
  enum class State { ended, runnable, at_barrier, at_exchange, at_grid_barrier } state;
  Fiber* fiber;
  int line;
  std::uint64_t mask, offered, received;
  int from;
};

/// The launch that is running.
struct Grid {
  const BoundKernel& kernel;
  const char* label;
  pthread_t host_thread;
  bool together;
  /// The running block's.
  GuardedBytes* shared;
  std::vector<uint3> indices{};
  std::vector<Thread> threads{};
  bool reversed = false;
  std::size_t started = 0, current = 0;
  std::vector<Fiber*> idle{};
  /// Those that are `parked` belong to other blocks, which wait at a grid barrier.
  std::size_t fibers_used = 0, parked = 0;
  Fiber* fiber = nullptr;
  ucontext_t scheduler{};
  sigjmp_buf escape{};
  const void* bad_address = nullptr;
};

enum Escape { trapped = 1, invalid_access };

Grid* grid = nullptr;
auto& fibers = *new std::vector<Fiber*>;
constexpr int fault_signals[] = {SIGSEGV, SIGILL, SIGFPE};
struct sigaction previous_handlers[NSIG];

std::size_t in_order(std::size_t position) { return grid->reversed ? grid->threads.size() - 1 - position : position; }

void select_thread(std::size_t thread) {
  grid->current = thread;
  threadIdx = grid->indices[thread];
}

void fiber_main() {
  for (Fiber* const self = grid->fiber;;) {
    while (grid->started < grid->threads.size()) {
      select_thread(in_order(grid->started++));
      grid->kernel.run(grid->kernel.closure);
      grid->threads[grid->current].state = Thread::State::ended;
    }
    grid->idle.push_back(self);
    swapcontext(&self->context, &grid->scheduler);
  }
}

Fiber* fresh_fiber() {
  if (grid->fibers_used == fibers.size()) {
    fibers.push_back(new Fiber);
    if (!fibers.back()->stack.data()) {
      std::fputs("flowprobe emulator: no memory for a thread's stack\n", stderr);
      std::abort();
    }
    fibers.back()->stack.set_accessible(true);
  }
  Fiber* const fiber = fibers[grid->fibers_used++];
  getcontext(&fiber->context);
  fiber->context.uc_stack.ss_sp = fiber->stack.data();
  fiber->context.uc_stack.ss_size = stack_bytes;
  fiber->context.uc_link = nullptr;
  makecontext(&fiber->context, fiber_main, 0);
  return fiber;
}

void resume(Fiber* fiber) {
  grid->fiber = fiber;
  swapcontext(&grid->scheduler, &fiber->context);
}

Thread& running_thread() {
  if (!grid) {
    std::fputs("flowprobe emulator: host code called a function that only a kernel may call\n", stderr);
    std::abort();
  }
  return grid->threads[grid->current];
}

void suspend(Thread& thread, Thread::State state) {
  thread.state = state;
  thread.fiber = grid->fiber;
  swapcontext(&thread.fiber->context, &grid->scheduler);
}

std::size_t count(Thread::State state) {
  return std::count_if(grid->threads.begin(), grid->threads.end(), [&](const Thread& thread) { return thread.state == state; });
}

/// Completes the exchange of the lanes in `mask` if all of them have arrived. Lanes outside it give poison.
bool complete_exchange(Thread* warp, int lanes, std::uint64_t mask) {
  const auto takes_part = [&](int lane) { return lane >= 0 && lane < lanes && (mask >> lane & 1); };
  for (int lane = 0; lane < lanes; ++lane) {
    if (takes_part(lane) && (warp[lane].state != Thread::State::at_exchange || warp[lane].mask != mask)) return false;
  }
  for (int lane = 0; lane < lanes; ++lane) {
    if (!takes_part(lane)) continue;
    warp[lane].received = takes_part(warp[lane].from) ? warp[warp[lane].from].offered : ~0ull;
    warp[lane].state = Thread::State::runnable;
  }
  return true;
}

bool release_warps() {
  bool released = false;
  const int size = static_cast<int>(grid->threads.size());
  for (int first = 0; first < size; first += warpSize) {
    Thread* const warp = &grid->threads[first];
    const int lanes = std::min(warpSize, size - first);
    for (int lane = 0; lane < lanes; ++lane) {
      if (warp[lane].state == Thread::State::at_exchange && (warp[lane].mask >> lane & 1)) {
        released |= complete_exchange(warp, lanes, warp[lane].mask);
      }
    }
  }
  return released;
}

bool all_wait(Thread::State state, int line) {
  const auto waits = [&](const Thread& thread) { return thread.state == state && thread.line == line; };
  return std::all_of(grid->threads.begin(), grid->threads.end(), waits);
}

bool release_barrier(Thread::State state) {
  if (!all_wait(state, grid->threads.front().line)) return false;
  for (Thread& thread : grid->threads) thread.state = Thread::State::runnable;
  return true;
}

void resume_runnable() {
  for (std::size_t position = 0; position < grid->threads.size(); ++position) {
    const Thread& thread = grid->threads[in_order(position)];
    if (thread.state != Thread::State::runnable) continue;
    select_thread(in_order(position));
    resume(thread.fiber);
  }
}

void start_threads() {
  for (grid->started = 0; grid->started < grid->threads.size();) {
    if (grid->idle.empty()) grid->idle.push_back(fresh_fiber());
    Fiber* const fiber = grid->idle.back();
    grid->idle.pop_back();
    resume(fiber);
  }
}

/// Returns the line of the grid barrier at which the block stops, or 0.
int run_on() {
  // A thread holds a fiber until it ends.
  while (grid->idle.size() + grid->parked < grid->fibers_used) {
    const int line = grid->threads.front().line;
    if (all_wait(Thread::State::at_grid_barrier, line)) return line;
    if (!release_warps() && !release_barrier(Thread::State::at_barrier)) {
      break_device(launch_failure,
                   "%s: the threads of block (%u, %u, %u) do not meet: %zu wait at barriers, %zu in shuffles and %zu have ended",
                   grid->label, blockIdx.x, blockIdx.y, blockIdx.z,
                   count(Thread::State::at_barrier) + count(Thread::State::at_grid_barrier), count(Thread::State::at_exchange),
                   count(Thread::State::ended));
      return 0;
    }
    resume_runnable();
  }
  if (!grid->shared->is_padding_intact()) break_device(illegal_address, "%s: wrote past the end of shared memory", grid->label);
  return 0;
}

uint3 unflatten(std::uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

/// A block at a grid barrier.
struct Parked {
  uint3 index;
  GuardedBytes* shared;
  std::vector<Thread> threads;
  int line;
};

void run_or_park(std::vector<Parked>& parked) {
  const int line = run_on();
  if (!line) return;
  const std::size_t size = grid->threads.size();
  parked.push_back({blockIdx, grid->shared, std::exchange(grid->threads, std::vector<Thread>(size)), line});
  grid->parked += size;
}

void enter_block(uint3 index, GuardedBytes* shared) {
  blockIdx = index;
  grid->shared = shared;
  shared_memory = shared->data();
}

void run_blocks(std::deque<GuardedBytes>& shared, std::vector<Parked>& parked, std::vector<Parked>& leaving) {
  static bool odd_launch = true;
  odd_launch = !odd_launch;
  const auto is_reversed = [](bool odd) {
    return settings().order == Settings::Order::alternate ? odd : settings().order == Settings::Order::reverse;
  };
  const std::uint64_t blocks = std::uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  for (std::uint64_t block = 0; block < blocks && !device_fault(); ++block) {
    enter_block(unflatten(is_reversed(odd_launch) ? blocks - 1 - block : block, gridDim), &shared[block % shared.size()]);
    grid->reversed = is_reversed(odd_launch != (block % 2 == 1));
    grid->shared->poison();
    start_threads();
    run_or_park(parked);
  }
  while (!parked.empty() && !device_fault()) {
    const auto is_there = [&](const Parked& block) { return block.line == parked.front().line; };
    if (parked.size() < blocks || !std::all_of(parked.begin(), parked.end(), is_there)) {
      return (void)break_device(launch_failure, "%s: the blocks do not all reach the same grid barrier", grid->label);
    }
    leaving = std::exchange(parked, {});
    if (settings().order == Settings::Order::alternate) std::reverse(leaving.begin(), leaving.end());
    for (Parked& block : leaving) {
      if (device_fault()) return;
      enter_block(block.index, block.shared);
      grid->threads = std::move(block.threads);
      grid->parked -= grid->threads.size();
      release_barrier(Thread::State::at_grid_barrier);
      resume_runnable();
      run_or_park(parked);
    }
  }
}

void on_fault(int signal, siginfo_t* info, void*) {
  if (grid && pthread_equal(grid->host_thread, pthread_self())) {
    grid->bad_address = info->si_addr;
    siglongjmp(grid->escape, signal == SIGSEGV ? invalid_access : trapped);
  }
  if (signal == SIGSEGV && is_device_address(info->si_addr)) {
    constexpr char message[] = "flowprobe emulator: host code touched device memory\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message, sizeof message - 1);
  }
  // The access is tried again, and then fails as it would have without us.
  sigaction(signal, &previous_handlers[signal], nullptr);
}

}  // namespace

void watch_for_faults() {
  static bool installed = false;
  if (std::exchange(installed, true)) return;
  struct sigaction handler = {};
  handler.sa_sigaction = on_fault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : fault_signals) sigaction(signal, &handler, &previous_handlers[signal]);
}

void run_grid(const FullLaunch& launch, const BoundKernel& kernel, const char* label) {
  watch_for_faults();
  gridDim = launch.grid;
  blockDim = launch.block;
  warpSize = attribute(Attribute::warp_size, launch.vendor);
  std::deque<GuardedBytes> shared;
  for (unsigned blocks = launch.together ? gridDim.x * gridDim.y * gridDim.z : 1; blocks > 0; --blocks) {
    shared.emplace_back(launch.shared_bytes).set_accessible(true);
  }
  // They are here because a fault jumps over the frames below.
  std::vector<Parked> parked, leaving;
  Grid running{kernel, label, pthread_self(), launch.together, &shared.front()};
  running.threads.resize(blockDim.x * blockDim.y * blockDim.z);
  for (std::size_t thread = 0; thread < running.threads.size(); ++thread) running.indices.push_back(unflatten(thread, blockDim));
  grid = &running;
  if (const int escape = sigsetjmp(running.escape, 1)) {
    const char* const what = escape == trapped                           ? "trapped, or divided an integer by zero"
                             : grid->shared->is_near(grid->bad_address) ? "went outside its shared memory"
                                                                        : "went outside device memory";
    break_device(escape == trapped ? launch_failure : illegal_address, "%s: thread (%u, %u, %u) of block (%u, %u, %u) %s", label,
                 threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z, what);
  } else {
    run_blocks(shared, parked, leaving);
  }
  grid = nullptr;
}

void barrier(int line) {
  Thread& thread = running_thread();
  thread.line = line;
  suspend(thread, Thread::State::at_barrier);
}

void grid_barrier(int line) {
  Thread& thread = running_thread();
  if (!grid->together) {
    break_device(launch_failure, "%s: a grid barrier needs a cooperative launch", grid->label);
    trap();
  }
  thread.line = line;
  suspend(thread, Thread::State::at_grid_barrier);
}

std::uint64_t exchange(std::uint64_t mask, std::uint64_t bits, int from) {
  Thread& thread = running_thread();
  thread.mask = mask;
  thread.offered = bits;
  thread.from = from;
  suspend(thread, Thread::State::at_exchange);
  return thread.received;
}

void trap() {
  running_thread();
  siglongjmp(grid->escape, trapped);
}

}  // namespace flowprobe::emulate
