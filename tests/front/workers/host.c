/* host MOMENT CALLS: forks workers at that moment. Each makes CALLS calls, and each ends in another way. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { by_exit, by_quick_exit, by_exec, by_term, by_kill, after_dace_exit, after_own_fork, endings };

static void *library, *state;

static void load(void) {
  if (!library && !(library = dlopen("out/libsites.so", RTLD_NOW | RTLD_LOCAL))) abort();
}

static void call(int times) {
  double field[8] = {0}, total = 0;
  load();
  if (!state) state = ((void* (*)(int))dlsym(library, "__dace_init_sites"))(8);
  while (times--) ((void (*)(void*, double*, double*, int))dlsym(library, "__program_sites"))(state, field, &total, 8);
}

static void start_worker(int ending, int calls) {
  if (fork()) return (void)wait(NULL);
  call(calls);
  switch (ending) {
    case by_exit: exit(0);
    case by_exec: execlp("true", "true", (char*)NULL); break;
    case by_term: raise(SIGTERM); break;
    case by_kill: raise(SIGKILL); break;
    case after_dace_exit: ((int (*)(void*))dlsym(library, "__dace_exit_sites"))(state); break;
    case after_own_fork: start_worker(by_quick_exit, calls); break;
  }
  _exit(0);
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const int calls = atoi(arguments[2]), own = strcmp(arguments[1], "after-call") == 0;
  if (strcmp(arguments[1], "before-load") != 0) load();
  if (own) call(1);
  for (int ending = 0; ending < endings; ++ending) start_worker(ending, calls);
  printf("%d", own + (endings + 1) * calls);
  return 0;
}
