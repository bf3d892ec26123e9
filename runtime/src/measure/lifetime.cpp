// The background thread, and what happens at a fork, a termination signal and exit.
#include <semaphore.h>
#include <signal.h>

#include "state.hpp"

namespace fp::measure::detail {

static bool is_watching = false, has_background_thread = false, is_exiting = false;
static sem_t termination;
static pid_t flushing_process = 0;  // the one whose background thread waits for `termination`

bool process_is_exiting() { return peek(is_exiting); }

static vector<Instrument*> working_instruments() {
  Lock lock(registry_mutex);
  vector<Instrument*> working;
  for (Instrument* instrument : registry().instruments) {
    if (instrument->works()) working.push_back(instrument);
  }
  return working;
}

static void die_of_termination() {
  signal(SIGTERM, SIG_DFL);
  kill(getpid(), SIGTERM);
}

static void on_termination(int) {
  if (peek(flushing_process) != getpid()) return die_of_termination();
  signal(SIGTERM, SIG_DFL);  // a second signal ends the process at once
  sem_post(&termination);
}

/// When one rank aborts, most launchers send SIGTERM to the others. A host's own handler is left alone.
static void flush_on_termination() {
  struct sigaction action {};
  if (settings().rank < 0 || sigaction(SIGTERM, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = on_termination;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
}

static bool is_terminated_within(double seconds) {
  const u64 deadline = system_ns(CLOCK_REALTIME) + static_cast<u64>(seconds * 1e9);
  const timespec until{static_cast<time_t>(deadline / 1000000000), static_cast<long>(deadline % 1000000000)};
  return sem_timedwait(&termination, &until) == 0;
}

/// Flushes early at first, so that a job that dies young leaves something, and then once a period.
static void* run_in_background(void*) {
  const double period = settings().flush_seconds;
  double gap = period > 0.25 ? 0.25 : period;
  const double tick = period > 0 && period < 0.25 ? period : 0.25;
  for (double waited = tick;; waited += tick) {
    if (is_terminated_within(tick)) {
      flush_all(false);
      die_of_termination();
    }
    if (process_is_exiting()) return nullptr;
    for (Instrument* instrument : working_instruments()) instrument->poll();
    if (period > 0 && waited >= gap) {
      flush_all(false);
      waited = 0;
      gap = 4 * gap < period ? 4 * gap : period;
    }
  }
}

/// The C library's own `pthread_create`. `likwid-pin` and its like replace that, to hand each new thread the next CPU
/// of a list that is meant for the workers. A sanitizer replaces it too, and has to know every thread.
static decltype(&pthread_create) plain_thread_creation() {
  decltype(&pthread_create) create = nullptr;
  if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace")) return pthread_create;
  for (const char* name : {"libc.so.6", "libpthread.so.0"}) {
    if (bind(dlopen(name, RTLD_LAZY | RTLD_NOLOAD), "pthread_create", create)) return create;
  }
  return pthread_create;
}

void ensure_background_thread() {
  if (peek(has_background_thread) || __atomic_exchange_n(&has_background_thread, true, __ATOMIC_ACQ_REL)) return;
  sem_init(&termination, 0, 0);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // signals are the host's business
  pthread_t thread;
  const int error = plain_thread_creation()(&thread, nullptr, run_in_background, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error) return warn("thread", format("cannot start a thread (%s), so reports are written only at the end", strerror(error)));
  pthread_detach(thread);
  put(flushing_process, getpid());
  flush_on_termination();
}

static void before_fork() {
  // A meter that is starting may itself fork (LIKWID's daemon), so `startup_mutex` is not taken.
  pthread_mutex_lock(&files_mutex);
  pthread_mutex_lock(&registry_mutex);
  pthread_mutex_lock(&warnings_mutex);
}

static void after_fork_in_parent() {
  pthread_mutex_unlock(&warnings_mutex);
  pthread_mutex_unlock(&registry_mutex);
  pthread_mutex_unlock(&files_mutex);
}

/// The child starts from nothing, in files of its own.
static void after_fork_in_child() {
  pthread_mutex_init(&startup_mutex, nullptr);
  for (Module* module : registry().modules) {
    reset(*module);
    if (module->captures) restart_captures(*module->captures);
  }
  for (Sink* sink : registry().sinks) {
    if (sink->timeline >= 0) close(sink->timeline);
    if (sink->journal >= 0) close(sink->journal);
    *sink = Sink{sink->folder, unique_stem(), {}, {}};
  }
  for (Thread* thread : registry().threads) thread->consumed = thread->produced;
  for (Instrument* instrument : registry().instruments) {
    pthread_mutex_init(&instrument->mutex, nullptr);
    instrument->forked();
    if (instrument->survives_fork || !instrument->works()) continue;
    instrument->failure_ = new string("it was started before this process was forked");
  }
  has_background_thread = false;
  decide_on_journal(true);
  after_fork_in_parent();
}

void watch_process() {
  if (__atomic_exchange_n(&is_watching, true, __ATOMIC_ACQ_REL)) return;
  registry();
  decide_on_journal(false);
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void stop_for_good(Instrument& instrument) {
  if (!instrument.works()) return;
  put(instrument.is_stopped, true);
  instrument.stop();
}

static void stop_instruments() {
  for (Instrument* instrument : working_instruments()) {
    if (!instrument->survives_fork) stop_for_good(*instrument);
  }
}

/// Called after an outside library has started, so that it is stopped before its statics are destroyed.
void stop_at_exit() { atexit(stop_instruments); }

/// A list of providers may name an outside one, so a slip can only be told from that at the end.
static void warn_if_switch_matched_nothing() {
  Lock lock(registry_mutex);
  for (const Instrument* instrument : registry().instruments) {
    if (settings().lists(instrument->provider)) return;
  }
  warn("FLOWPROBE", "nothing was measured: FLOWPROBE=" + variable("FLOWPROBE") + " is neither on, off nor a provider that is compiled in");
}

/// Runs after the host's exit handlers and after the destructors of the libraries that link this one.
__attribute__((destructor)) static void flush_at_exit() {
  if (!peek(is_watching)) return;
  put(is_exiting, true);
  warn_if_switch_matched_nothing();
  flush_all(true);
}

}  // namespace fp::measure::detail
