/* A host that cares about its signals. It loads DIR/libNAME.so for each pair of arguments after the first, which says
 * what to do with them, and fails if it finds anything of its own disturbed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

typedef struct {
  char path[200];
  const char* name;
  void *handle, *state;
  void (*call)(void*, double*, long);
} Graph;

static volatile sig_atomic_t alarms, strangers;

static void count(int signal) { ++*(signal == SIGPROF ? &alarms : &strangers); }

static void* function(const Graph* graph, const char* prefix) {
  char name[200];
  snprintf(name, sizeof name, "%s%s", prefix, graph->name);
  return dlsym(graph->handle, name);
}

static Graph load(char** words) {
  Graph graph = {.name = words[1]};
  snprintf(graph.path, sizeof graph.path, "%s/lib%s.so", words[0], words[1]);
  CHECK((graph.handle = dlopen(graph.path, RTLD_NOW | RTLD_LOCAL)));
  graph.state = ((void* (*)(long))function(&graph, "__dace_init_"))(0);
  graph.call = function(&graph, "__program_");
  return graph;
}

static void unload(Graph* graph) {
  CHECK(((int (*)(void*))function(graph, "__dace_exit_"))(graph->state) == 0);
  CHECK(dlclose(graph->handle) == 0 && !dlopen(graph->path, RTLD_NOW | RTLD_NOLOAD));
}

static void call(const Graph* graph, long steps) {
  double value = 1;
  graph->call(graph->state, &value, steps);
}

static void* work(void* graph) { return call(graph, 20000000), NULL; }

/* Computes outside any graph, and sleeps. */
static void live_on(void) {
  for (int round = 0; round < 20; ++round) {
    for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 1000;) {}
    CHECK(nanosleep(&(struct timespec){0, 1000000}, NULL) == 0);
  }
}

static void keep_own_signals(Graph* graph) {
  signal(SIGPROF, count), signal(SIGURG, count), signal(SIGRTMAX - 1, count);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
  work(graph);
  struct itimerval left;
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, &left);
  CHECK(alarms > 0 && left.it_interval.tv_usec == 10000);
  live_on();
  /* It takes over the signal that the sampler has fallen back on, and blocks all others. */
  signal(SIGRTMAX - 2, count);
  sigset_t all, before, after;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL), pthread_sigmask(SIG_BLOCK, NULL, &before);
  work(graph);
  pthread_sigmask(SIG_BLOCK, NULL, &after), sigpending(&all);
  for (int signal = 1; signal < NSIG; ++signal) CHECK(sigismember(&before, signal) == sigismember(&after, signal) && sigismember(&all, signal) != 1);
  CHECK(strangers == 0 && signal(SIGURG, SIG_DFL) == count);
}

int main(int arguments, char** words) {
  CHECK(arguments >= 4);
  Graph graph = load(words + 2);
  if (!strcmp(words[1], "signals")) keep_own_signals(&graph);
  if (!strcmp(words[1], "short-calls")) {
    for (int i = 0; i < 20000; ++i) call(&graph, 2000);
    live_on();
  }
  if (!strcmp(words[1], "fork")) {
    work(&graph);
    int status;
    const pid_t child = fork();
    if (!child) work(&graph), live_on(), exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  if (!strcmp(words[1], "two")) {
    Graph other = load(words + 4);
    pthread_t thread;
    pthread_create(&thread, NULL, work, &other), work(&graph), pthread_join(thread, NULL);
    unload(&other), unload(&graph), live_on();
    graph = load(words + 4);
    CHECK(unlink(graph.path) == 0);
    work(&graph);
  }
  unload(&graph);
}
