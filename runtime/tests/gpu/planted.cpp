// Small CUDA programs, each with a bug that `planted NAME bug` switches on. The emulator must pass the right version
// and fail the wrong one. The status is 0 for a right result, 2 for a wrong one and 3 for an error from the runtime.
#include <cuda_runtime.h>

#include <initializer_list>

#include "flowprobe/gpu/grid_barrier.hpp"

namespace {

constexpr int size = 64;
bool bug;

void must(cudaError_t status) {
  if (status != cudaSuccess) std::exit(3);
}

template <class... Params>
void launch(void (*kernel)(Params...), cudaStream_t stream, Params... args) {
  void* pointers[] = {&args...};
  must(cudaLaunchKernel(kernel, dim3(1), dim3(size), pointers, 0, stream));
}

double* on_device(int count = size) {
  double* data;
  must(cudaMalloc(&data, count * sizeof(double)));
  return data;
}

cudaStream_t new_stream() {
  cudaStream_t stream;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

bool counts_up(const double* values) {
  for (int i = 0; i < size; ++i) {
    if (values[i] != i) return false;
  }
  return true;
}

bool fetch_counts_up(const double* data, cudaStream_t stream = nullptr, bool wait = true) {
  static double values[size];
  must(cudaMemcpyAsync(values, data, sizeof values, cudaMemcpyDeviceToHost, stream));
  if (wait) must(cudaStreamSynchronize(stream));
  return counts_up(values);
}

__global__ void count(double* out) { out[threadIdx.x] = threadIdx.x; }
__global__ void forward(double* out, const double* in) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void mirror(double* out, bool skip_all, bool skip_some) {
  __shared__ double tile[size];
  tile[size - 1 - threadIdx.x] = size - 1 - threadIdx.x;
  if (!skip_all && !(skip_some && threadIdx.x == 5)) __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}

__global__ void swap_pairs(double* out, bool skip_some) {
  if (skip_some && threadIdx.x == 5) return;
  out[threadIdx.x] = __shfl_xor_sync(~0u, double(threadIdx.x ^ 1), 1);
}

bool barrier(bool skip_all, bool skip_some) {
  double* out = on_device();
  launch(mirror, nullptr, out, skip_all, skip_some);
  return fetch_counts_up(out);
}

bool shuffle() {
  double* out = on_device();
  launch(swap_pairs, nullptr, out, bug);
  return fetch_counts_up(out);
}

bool event_wait() {
  double *first = on_device(), *second = on_device();
  const cudaStream_t producer = new_stream(), consumer = new_stream();
  cudaEvent_t ready;
  must(cudaEventCreate(&ready));
  launch(count, producer, first);
  must(cudaEventRecord(ready, producer));
  if (!bug) must(cudaStreamWaitEvent(consumer, ready));
  launch(forward, consumer, second, static_cast<const double*>(first));
  return fetch_counts_up(second, consumer);
}

bool stream_wait() {
  double* out = on_device();
  const cudaStream_t stream = new_stream();
  launch(count, stream, out);
  return fetch_counts_up(out, stream, !bug);
}

bool host_pointer() {
  static double host[size];
  double* out = bug ? host : on_device();
  launch(count, nullptr, out);
  return fetch_counts_up(out);
}

bool host_read() {
  double* out = on_device();
  launch(count, nullptr, out);
  must(cudaDeviceSynchronize());
  return bug ? counts_up(out) : fetch_counts_up(out);
}

bool allocation(int missing) {
  double* out = on_device(bug ? size - missing : size);
  launch(count, nullptr, out);
  must(cudaDeviceSynchronize());
  return true;
}

bool uninitialised() {
  double* out = on_device();
  if (!bug) must(cudaMemset(out, 0, sizeof(double)));
  double value;
  must(cudaMemcpy(&value, out, sizeof value, cudaMemcpyDeviceToHost));
  return value == 0;
}

bool direction() {
  double value = 0;
  must(cudaMemcpy(on_device(), &value, sizeof value, bug ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice));
  return true;
}

bool reused_source() {
  double pageable[size], *source = pageable, *out = on_device();
  if (bug) must(cudaMallocHost(&source, sizeof pageable));
  for (int i = 0; i < size; ++i) source[i] = i;
  must(cudaMemcpyAsync(out, source, sizeof pageable, cudaMemcpyHostToDevice));
  source[0] = -1;
  return fetch_counts_up(out);
}

bool early_free() {
  const cudaStream_t owner = new_stream(), user = new_stream();
  double* out;
  must(cudaMallocAsync(&out, size * sizeof(double), owner));
  must(cudaStreamSynchronize(owner));
  launch(count, user, out);
  must(cudaFreeAsync(out, bug ? owner : user));
  must(cudaDeviceSynchronize());
  return true;
}

__global__ void swap_halves(double* out, double* between, bool waits) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  between[at] = size - 1 - at;
  if (waits) fp::gpu::grid_barrier();
  out[at] = between[size - 1 - at];
}

bool grid_barrier(bool waits, bool together) {
  double *out = on_device(), *between = on_device();
  void* pointers[] = {&out, &between, &waits};
  must(together ? cudaLaunchCooperativeKernel(swap_halves, dim3(2), dim3(size / 2), pointers)
                : cudaLaunchKernel(swap_halves, dim3(2), dim3(size / 2), pointers));
  return fetch_counts_up(out);
}

__global__ void count_in_shared(double* out) { out[threadIdx.x] = fp::gpu::vendor::shared_words<size>()[threadIdx.x] = threadIdx.x; }

bool static_shared() {
  constexpr int bytes = 48 << 10;
  double* out = on_device();
  void* pointers[] = {&out};
  if (!bug) must(cudaFuncSetAttribute(reinterpret_cast<void*>(count_in_shared), cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  must(cudaLaunchKernel(count_in_shared, dim3(1), dim3(size), pointers, bytes));
  return fetch_counts_up(out);
}

// `meanwhile` gets an event from before the capture and one from within it.
template <class Meanwhile> bool captured(Meanwhile meanwhile) {
  const cudaStream_t stream = new_stream();
  double* out = on_device();
  cudaEvent_t before, within;
  cudaGraph_t graph;
  for (cudaEvent_t* event : {&before, &within}) must(cudaEventCreate(event));
  must(cudaEventRecord(before, stream));
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(count, stream, out);
  must(cudaEventRecord(within, stream));
  meanwhile(before, within);
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphLaunch(graph, stream));
  must(cudaStreamSynchronize(stream));
  return fetch_counts_up(out);
}

void query(cudaEvent_t event, bool beside) {
  if (!beside) return (void)cudaEventQuery(event);
  const fp::gpu::vendor::BesideCapture relaxed;
  cudaEventQuery(event);
}

}  // namespace

int main(int argc, char** argv) {
  bug = argc > 2;
  const struct {
    const char* name;
    bool (*run)();
  } programs[] = {
      {"barrier", [] { return barrier(bug, false); }},
      {"divergent-barrier", [] { return barrier(false, bug); }},
      {"divergent-shuffle", shuffle},
      {"event-wait", event_wait},
      {"stream-wait", stream_wait},
      {"host-pointer", host_pointer},
      {"host-read", host_read},
      {"short-allocation", [] { return allocation(8); }},
      {"off-by-one", [] { return allocation(1); }},
      {"uninitialised", uninitialised},
      {"direction", direction},
      {"reused-source", reused_source},
      {"early-free", early_free},
      {"grid-barrier", [] { return grid_barrier(!bug, true); }},
      {"plain-launch", [] { return grid_barrier(true, !bug); }},
      {"static-shared", static_shared},
      {"query-in-capture", [] { return captured([](cudaEvent_t before, cudaEvent_t) { query(before, !bug); }); }},
      {"captured-event", [] { return captured([](cudaEvent_t before, cudaEvent_t within) { query(bug ? within : before, true); }); }},
  };
  for (const auto& program : programs) {
    if (argc > 1 && !std::strcmp(program.name, argv[1])) return program.run() ? 0 : 2;
  }
  return 64;
}
