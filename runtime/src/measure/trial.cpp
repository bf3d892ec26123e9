// Tries something in a child process first, because it may end the process that does it.
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "state.hpp"

namespace fp::measure::detail {

/// Nothing of the host's may run in the child: no handler, and nothing at exit.
[[noreturn]] static void attempt_in_child(void (*attempt)(void*), void* subject, int output, int verdict) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  dup2(output, STDOUT_FILENO), dup2(output, STDERR_FILENO);
  atexit([] { _exit(1); });
  attempt(subject);
  write_all(verdict, "y", 1);
  _exit(0);
}

static string last_line(FILE* file) {
  string last;
  char line[200];
  rewind(file);
  while (fgets(line, sizeof line, file)) {
    if (line[0] != '\n') last.assign(line, strcspn(line, "\n"));
  }
  return last;
}

string try_in_child(void (*attempt)(void*), void* subject) {
  constexpr int patience_ms = 60000;
  int ends[2];
  FILE* output = fdopen(syscall(SYS_memfd_create, "trial", 1), "r");
  if (!output || pipe2(ends, O_CLOEXEC) != 0) return format("cannot be tried safely (%s)", strerror(errno));
  const pid_t child = fork();
  if (child == 0) attempt_in_child(attempt, subject, fileno(output), ends[1]);
  string problem = child < 0 ? format("cannot be tried safely (%s)", strerror(errno)) : "";
  close(ends[1]);

  // The verdict comes by a pipe, since the host may reap children itself.
  pollfd answer{ends[0], POLLIN, 0};
  while (poll(&answer, 1, patience_ms) < 0 && errno == EINTR) {}
  if (child > 0 && !answer.revents) kill(child, SIGKILL), problem = "does not finish";
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {}
  if (problem.empty() && !(answer.revents & POLLIN)) {
    const string said = last_line(output);
    problem = said.empty() ? "would end the program" : "would end the program (" + said + ")";
  }
  close(ends[0]);
  fclose(output);
  return problem;
}

}  // namespace fp::measure::detail
