/* The interface of a run-time tool: a shared library, named in FLOWPROBE_TOOLS, that is told about
 * every site that was compiled with the `tool` provider.
 *
 * Both structures only ever grow at the end, which raises FLOWPROBE_TOOL_STEP. Any other change
 * raises FLOWPROBE_TOOL_MAJOR. Test for a member with FLOWPROBE_TOOL_HAS before touching it. */
#ifndef FLOWPROBE_MEASURE_TOOL_H
#define FLOWPROBE_MEASURE_TOOL_H

#include <stddef.h>
#include <stdint.h>

#define FLOWPROBE_TOOL_MAJOR 1
#define FLOWPROBE_TOOL_STEP 0

#define FLOWPROBE_TOOL_HAS(object, member) \
  ((size_t)((const char*)&(object)->member - (const char*)(object)) + sizeof((object)->member) <= (object)->size)

#ifdef __cplusplus
extern "C" {
#endif

/* A site. Its address identifies it and stays valid, even after its library is unloaded. */
typedef struct flowprobe_tool_site {
  size_t size;
  const char *library, *kind, *name, *file;
  uint32_t id, line;
  int32_t cfg_id, state_id, node_id; /* in the graph file; -1 where there is none */
  uint32_t reserved;
} flowprobe_tool_site;

/* The runtime fills the first three members and clears the rest; the tool sets what it wants.
 * Callbacks come on the thread that runs the site, so several may run at once. `space` is "host",
 * "pinned" or "device". Whatever `begin` returns is handed to the matching `end`. */
typedef struct flowprobe_tool_table {
  size_t size;
  uint32_t major, step;
  void* context;
  uint64_t (*begin)(void* context, const flowprobe_tool_site* site);
  void (*end)(void* context, const flowprobe_tool_site* site, uint64_t token);
  void (*allocated)(void* context, const char* name, const char* space, const void* pointer, uint64_t bytes);
  void (*freeing)(void* context, const char* name, const char* space, const void* pointer);
  void (*copying)(void* context, const char* target, const char* source, uint64_t bytes);
  void (*finalize)(void* context); /* once, at exit; no callback starts after it */
} flowprobe_tool_table;

/* The one function that a tool exports. It returns 0 to be connected, anything else to decline. */
__attribute__((visibility("default"))) int flowprobe_tool_connect(flowprobe_tool_table* table);

#ifdef __cplusplus
}
#define FLOWPROBE_TOOL_PIN(condition) static_assert(condition, "the tool interface may only grow at its end")
#else
#define FLOWPROBE_TOOL_PIN(condition) _Static_assert(condition, "the tool interface may only grow at its end")
#endif

#if UINTPTR_MAX == UINT64_MAX
FLOWPROBE_TOOL_PIN(FLOWPROBE_TOOL_MAJOR == 1 && FLOWPROBE_TOOL_STEP == 0);
FLOWPROBE_TOOL_PIN(sizeof(flowprobe_tool_site) == 64 && sizeof(flowprobe_tool_table) == 72);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, size) == 0);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, library) == 8);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, kind) == 16);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, name) == 24);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, file) == 32);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, id) == 40);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, line) == 44);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, cfg_id) == 48);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, state_id) == 52);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_site, node_id) == 56);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, size) == 0);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, major) == 8);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, step) == 12);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, context) == 16);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, begin) == 24);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, end) == 32);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, allocated) == 40);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, freeing) == 48);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, copying) == 56);
FLOWPROBE_TOOL_PIN(offsetof(flowprobe_tool_table, finalize) == 64);
#endif

#endif
