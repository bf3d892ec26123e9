// Calls the emulated `running_ahead` graph once, captures a second call into a graph, launches that twice, and prints
// the first result.
#include <vector>

#include FP_RUNTIME
#include "running_ahead.h"

int main() {
  constexpr int n = 70;
  const std::vector<double> ones(n, 1);
  double* arrays[2];
  for (double*& array : arrays) {
    array = static_cast<double*>(flowprobe_device_alloc(sizeof(double) * n));
    if (flowprobe_device_copy(array, ones.data(), sizeof(double) * n, 1)) return 2;
  }
  FP_NAME(Stream_t) stream;
  FP_NAME(StreamCreate)(&stream);
  auto* const state = __dace_init_running_ahead(n);
  // The graph's second stream stays its own, and joins the capture.
  __dace_gpu_set_stream(state, 0, stream);
  __program_running_ahead(state, arrays[0], arrays[1], n, 1);

  FP_NAME(Graph_t) graph;
  FP_NAME(GraphExec_t) ready;
  FP_NAME(StreamBeginCapture)(stream, FP_NAME(StreamCaptureModeGlobal));
  __program_running_ahead(state, arrays[0], arrays[1], n, 10);
  if (FP_NAME(StreamEndCapture)(stream, &graph) || FP_NAME(GraphInstantiateWithFlags)(&ready, graph, 0)) return 3;
  for (int launch = 0; launch < 2; ++launch) FP_NAME(GraphLaunch)(ready, stream);

  double result;
  if (flowprobe_device_copy(&result, arrays[1], sizeof result, 0)) return 4;
  std::printf("%g\n", result);
  FP_NAME(GraphExecDestroy)(ready);
  FP_NAME(GraphDestroy)(graph);
  return __dace_exit_running_ahead(state);
}
