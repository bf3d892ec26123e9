// Calls the emulated `device_arguments` graph as an application would: with its own device memory and stream, and
// with an error of its own still pending. It prints the first result before and after it waits for its stream.
#include <vector>

#include FP_RUNTIME
#include "device_arguments.h"

int main() {
  constexpr int m = 2, n = 3;
  const std::vector<float> threes(m * n, 3);
  float* arrays[3];
  for (float*& array : arrays) {
    array = static_cast<float*>(flowprobe_device_alloc(sizeof(float) * m * n));
    if (flowprobe_device_copy(array, threes.data(), sizeof(float) * m * n, 1)) return 2;
  }
  FP_NAME(Stream_t) stream;
  FP_NAME(StreamCreateWithFlags)(&stream, FP_NAME(StreamNonBlocking));

  auto* const state = __dace_init_device_arguments(m, n);
  if (__dace_gpu_set_stream(state, 1, nullptr)) return 3;
  __dace_gpu_set_all_streams(state, reinterpret_cast<struct FP_STREAM*>(stream));
  FP_NAME(SetDevice)(7);
  __program_device_arguments(state, arrays[0], arrays[1], arrays[2], m, n);
  if (flowprobe_last_error_device_arguments() || __dace_gpu_last_error(state)) return 4;
  std::printf("%s, ", FP_NAME(StreamQuery)(stream) == FP_NAME(Success) ? "done" : "running");

  float result;
  FP_NAME(MemcpyAsync)(&result, arrays[2], sizeof result, FP_NAME(MemcpyDeviceToHost), stream);
  FP_NAME(StreamSynchronize)(stream);
  std::printf("%g, ", result);

  __program_device_arguments(state, arrays[0], arrays[1], &result, m, n);
  std::printf("%d: %s\n", __dace_gpu_last_error(state), flowprobe_last_error_device_arguments());
  return __dace_exit_device_arguments(state) == 0;
}
