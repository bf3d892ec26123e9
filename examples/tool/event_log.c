/* A run-time tool that prints each event as it comes.
 *
 *   cc -shared -fPIC -I runtime/include examples/tool/event_log.c -o libevent_log.so
 *   FLOWPROBE_TOOLS=$PWD/libevent_log.so flowprobe run graph.sdfg -i tool
 */
#include <flowprobe/measure_tool.h>
#include <inttypes.h>
#include <stdio.h>

static uint64_t events;
static __thread int depth;

static uint64_t begin(void* log, const flowprobe_tool_site* site) {
  const uint64_t number = __atomic_add_fetch(&events, 1, __ATOMIC_RELAXED);
  fprintf(log, "%*sbegin %" PRIu64 " %s %s\n", 2 * depth++, "", number, site->kind, site->name);
  return number;
}

static void end(void* log, const flowprobe_tool_site* site, uint64_t number) {
  fprintf(log, "%*send %" PRIu64 " %s\n", 2 * --depth, "", number, site->name);
}

static void allocated(void* log, const char* name, const char* space, const void* pointer, uint64_t bytes) {
  (void)pointer;
  fprintf(log, "%*s%s has %" PRIu64 " bytes of %s memory\n", 2 * depth, "", name, bytes, space);
}

static void finalize(void* log) { fprintf(log, "%" PRIu64 " events\n", events); }

int flowprobe_tool_connect(flowprobe_tool_table* table) {
  if (table->major != FLOWPROBE_TOOL_MAJOR || !FLOWPROBE_TOOL_HAS(table, finalize)) return 1;
  table->context = stdout;
  table->begin = begin;
  table->end = end;
  table->allocated = allocated;
  table->finalize = finalize;
  return 0;
}
