// Interrupts the threads that are inside a graph, and keeps where they were.
//
// Each thread has two timers. One runs on the wall clock: it is fast and sees a thread that sleeps, but its signal cuts
// a sleep short, so it runs only in code that is all ours, and setting it for every call takes time. The other runs on
// the thread's CPU time: it fires only at the kernel's tick, but never in a sleep, so it may be left running.
#include <signal.h>
#include <sys/syscall.h>

#include "hotspots.hpp"

namespace fp::measure::detail {
namespace {

enum TimerKind { wall_timer, cpu_timer };

/// Outlives its thread, and then serves the next new one. Only that thread and its signal handler use the timers.
struct Sampled {
  static constexpr u64 ring_size = 2048;

  bool is_taken = true;
  const Activity* innermost = nullptr;
  Stack stack{};
  int signal = 0, timers[2]{};  // the timers exist if `signal` is not 0
  bool cpu_timer_runs = false;
  u64 wall_left_ns = 0;
  u64 produced = 0, consumed = 0;
  Sample ring[ring_size];
};

struct Sampler {
  u64 period_ns, tick_ns;
  int signal = 0;
  pthread_key_t key;
  vector<Sampled*> threads;  // under `registry_mutex`
};

Sampler* sampler = nullptr;
#if defined(__GLIBC__)
__attribute__((tls_model("initial-exec")))
#endif
__thread Sampled* this_sampled = nullptr;

/// Returns what was left of the time. System calls, because the functions need another library in older systems.
u64 set_timer(const Sampled& own, TimerKind kind, u64 first_ns, u64 period_ns) {
  const itimerspec next{{0, static_cast<long>(period_ns)}, {0, static_cast<long>(first_ns)}};
  itimerspec before{};
  if (own.signal) syscall(SYS_timer_settime, own.timers[kind], 0, &next, &before);
  return before.it_value.tv_nsec;
}

void stop_cpu_timer(Sampled& own) { put(own.cpu_timer_runs, false), set_timer(own, cpu_timer, 0, 0); }

void keep_sample(Sampled& own, const Activity& activity, const ucontext_t& context, u64 ns) {
  if (!activity.threads || own.produced - __atomic_load_n(&own.consumed, __ATOMIC_ACQUIRE) == Sampled::ring_size) return;
  Source* source = static_cast<Row*>(activity.cell)->source;
  own.ring[own.produced % Sampled::ring_size] = {source, static_cast<const Binary*>(activity.code->binary), ns / activity.threads,
                                                 peek(source->epoch), trace(context, activity, own.stack)};
  __atomic_store_n(&own.produced, own.produced + 1, __ATOMIC_RELEASE);
}

void on_signal(int, siginfo_t* about, void* context) {
  Sampled* own = this_sampled;
  if (!own || about->si_code != SI_TIMER) return;
  const int error = errno;
  const bool is_wall = about->si_value.sival_int == wall_timer;
  const Activity* activity = __atomic_load_n(&own->innermost, __ATOMIC_ACQUIRE);
  if (activity && activity->on_wall_clock == is_wall) {
    const u64 ns = is_wall ? sampler->period_ns * (u64(about->si_overrun) + 1) : sampler->tick_ns;
    keep_sample(*own, *activity, *static_cast<const ucontext_t*>(context), ns);
  } else if (!is_wall) {
    stop_cpu_timer(*own);
  }
  errno = error;
}

/// Whether `signal` has our handler now. One that the host uses is left alone.
bool claim(int signal) {
  struct sigaction action {};
  if (sigaction(signal, nullptr, &action) != 0) return false;
  if (action.sa_handler != SIG_DFL) return action.sa_sigaction == on_signal;
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  return sigaction(signal, &action, nullptr) == 0;
}

/// SIGURG comes first: a stray one does nothing, and debuggers pass it on. Returns 0 if the host uses them all.
int usable_signal() {
  int signal = peek(sampler->signal);
  if (claim(signal)) return signal;
  for (signal = SIGRTMAX - 1; signal >= SIGRTMIN; --signal) {
    if (claim(signal)) return put(sampler->signal, signal), signal;
  }
  return 0;
}

void delete_timers(Sampled& own) {
  if (!own.signal) return;
  own.signal = 0;
  put(own.cpu_timer_runs, false);
  for (const int timer : own.timers) syscall(SYS_timer_delete, timer);
}

bool make_timers(Sampled& own, int signal) {
  delete_timers(own);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  const pid_t thread = syscall(SYS_gettid);
  memcpy(&event.sigev_notify + 1, &thread, sizeof thread);  // the C libraries name this field differently
  event.sigev_value.sival_int = wall_timer;
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &own.timers[wall_timer]) != 0) return false;
  event.sigev_value.sival_int = cpu_timer;
  if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &own.timers[cpu_timer]) == 0) return own.signal = signal, true;
  return syscall(SYS_timer_delete, own.timers[wall_timer]), false;
}

void release_sampled(void* record) {
  Sampled& own = *static_cast<Sampled*>(record);
  this_sampled = nullptr;
  own.innermost = nullptr;
  delete_timers(own);
  Lock lock(registry_mutex);
  own.is_taken = false;
}

Sampled& take_sampled() {
  Lock lock(registry_mutex);
  for (Sampled* known : sampler->threads) {
    if (!known->is_taken) return known->is_taken = true, *known;
  }
  sampler->threads.push_back(new Sampled);
  return *sampler->threads.back();
}

Sampled& current_sampled() {
  if (this_sampled) return *this_sampled;
  Sampled& own = take_sampled();
  void* low = nullptr;
  size_t size = 0;
  if (pthread_attr_t about; pthread_getattr_np(pthread_self(), &about) == 0) {
    pthread_attr_getstack(&about, &low, &size);
    pthread_attr_destroy(&about);
  }
  own.stack = {reinterpret_cast<u64>(low), reinterpret_cast<u64>(low) + size};
  pthread_setspecific(sampler->key, &own);
  return *(this_sampled = &own);
}

/// Returns whether the signal was blocked.
bool set_blocking(int how, int signal) {
  sigset_t ours, before;
  sigemptyset(&ours);
  sigaddset(&ours, signal);
  pthread_sigmask(how, &ours, &before);
  return sigismember(&before, signal) == 1;
}

/// Whether the timer of `activity` was started for it, and not for the one around it.
bool owns_wall_timer(const Activity& activity) { return activity.on_wall_clock && !activity.outer; }

}  // namespace

string start_sampler() {
  if (!can_unwind) return "samples are taken only on x86-64 and AArch64";
  constexpr u64 usual_rate = 500, least_rate = 10, most_rate = 5000;
  u64 rate = number_setting("FLOWPROBE_HOTSPOTS_RATE", usual_rate);
  if (rate < least_rate || rate > most_rate) {
    warn("rate", format("ignoring FLOWPROBE_HOTSPOTS_RATE=%lu: expected %lu to %lu samples a second", rate, least_rate, most_rate));
    rate = usual_rate;
  }
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  // A little off a round period, which a program's own rhythm might match.
  auto* made = new Sampler{987654321 / rate, static_cast<u64>(tick.tv_nsec), SIGURG, {}, {}};
  pthread_key_create(&made->key, release_sampled);
  prepare_tracing();
  Lock lock(registry_mutex);
  sampler = made;
  return {};
}

const char* enter(Activity& activity, bool wants_wall_clock) {
  Sampled& own = current_sampled();
  activity.outer = own.innermost;
  activity.on_wall_clock = activity.outer ? activity.outer->on_wall_clock : wants_wall_clock;
  activity.is_sampled = true;
  activity.was_blocked = false;
  __atomic_store_n(&own.innermost, &activity, __ATOMIC_RELEASE);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);  // from here on the handler stops no timer that is needed
  if (activity.on_wall_clock ? !owns_wall_timer(activity) : peek(own.cpu_timer_runs)) return nullptr;

  const int signal = usable_signal();
  if (!signal) return delete_timers(own), "the program uses SIGURG and every real-time signal";
  if (signal != own.signal && !make_timers(own, signal)) return "the system gives a thread no timer";
  activity.was_blocked = set_blocking(SIG_UNBLOCK, signal);
  if (activity.on_wall_clock) {
    // Going on from where the last call stopped gives each moment of a call the same chance.
    set_timer(own, wall_timer, own.wall_left_ns ? own.wall_left_ns : sampler->period_ns / 2, sampler->period_ns);
  } else {
    constexpr u64 less_than_a_tick_ns = 100000;
    put(own.cpu_timer_runs, true);
    set_timer(own, cpu_timer, 1, less_than_a_tick_ns);
  }
  return nullptr;
}

void leave(const Activity& activity) {
  Sampled& own = *this_sampled;
  if (owns_wall_timer(activity)) own.wall_left_ns = set_timer(own, wall_timer, 0, 0);
  if (activity.was_blocked && own.signal) stop_cpu_timer(own), set_blocking(SIG_BLOCK, own.signal);
  __atomic_store_n(&own.innermost, activity.outer, __ATOMIC_RELEASE);
}

void drain_samples(void (*take)(const Sample&)) {
  if (!sampler) return;
  for (Sampled* thread : sampler->threads) {
    const u64 produced = __atomic_load_n(&thread->produced, __ATOMIC_ACQUIRE);
    for (u64 next = thread->consumed; next < produced; ++next) take(thread->ring[next % Sampled::ring_size]);
    __atomic_store_n(&thread->consumed, produced, __ATOMIC_RELEASE);
  }
}

/// A child has one thread and no timer.
void restart_sampler_after_fork() {
  if (!sampler) return;
  for (Sampled* thread : sampler->threads) {
    thread->signal = 0;
    thread->cpu_timer_runs = false;
    if (thread != this_sampled) thread->is_taken = false, thread->innermost = nullptr;
  }
}

}  // namespace fp::measure::detail
