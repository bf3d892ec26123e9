/* Calls five graphs, with every export that they have in common. It is both C and C++. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu_five.h"
#include "cpu_four.h"
#include "cuda_one.h"
#include "cuda_two.h"
#include "hip_three.h"

#define CHECK(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

#define CALL(graph)                       \
  __program_##graph(state, x, y, 8);      \
  CHECK(!flowprobe_last_error_##graph()); \
  printf("%g ", y[0])

#define ON_GPU(graph)                                                                     \
  {                                                                                       \
    graph##_state_t* state = __dace_init_##graph(8);                                      \
    void* memory = flowprobe_device_alloc_##graph(sizeof x);                              \
    CHECK(memory && !flowprobe_device_copy_##graph(memory, x, sizeof x, 1));              \
    flowprobe_device_free_##graph(memory);                                                \
    CHECK(__dace_gpu_set_stream(state, 0, NULL) && !__dace_gpu_set_stream(state, 8, NULL)); \
    __dace_gpu_set_all_streams(state, NULL);                                              \
    CALL(graph);                                                                          \
    CHECK(!__dace_gpu_last_error(state) && !__dace_exit_##graph(state));                  \
  }

#define ON_CPU(graph, count)                                                              \
  {                                                                                       \
    static char workspace[1024];                                                          \
    graph##_state_t* state = __dace_init_##graph(8);                                      \
    CHECK(__dace_get_external_memory_size_CPU_Heap_##graph(state, 8) == count * sizeof x); \
    __dace_set_external_memory_CPU_Heap_##graph(state, workspace, 8);                     \
    __dace_set_instrumented_data_report_##graph(state, "captures");                       \
    CALL(graph);                                                                          \
    CHECK(!__dace_exit_##graph(state));                                                   \
  }

int main(void) {
  double x[8] = {10}, y[8];
  ON_GPU(cuda_one)
  ON_GPU(cuda_two)
  ON_GPU(hip_three)
  ON_CPU(cpu_four, 4)
  ON_CPU(cpu_five, 5)
  CHECK(flowprobe_read_cuda_one(NULL, 0) && flowprobe_read_hip_three(NULL, 0));
  return 0;
}
