// Checks the GPU headers against plain loops on the host. It runs on the emulator, and on a real GPU.
#include "flowprobe/gpu.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include "../cpp/check.hpp"
#include "flowprobe/complex.hpp"
#include "flowprobe/gpu/copy.hpp"
#include "flowprobe/gpu/dace.hpp"
#include "flowprobe/gpu/gemm.hpp"
#include "flowprobe/half.hpp"

using namespace fp::gpu;

static Context* gpu;
static std::mt19937 random_bits(7);

static int pick(int low, int high) { return low + int(random_bits() % unsigned(high - low + 1)); }

template <class T> struct OnDevice {
  explicit OnDevice(const std::vector<T>& values) : count(int64_t(values.size())) {
    data = buffer.allocate<T>(*gpu, count, "test data");
    copy_n(*gpu, 0, "upload", Direction::to_device, data, values.data(), count);
    gpu->wait(0, "upload");
  }
  std::vector<T> fetch() const {
    std::vector<T> values(count);
    copy_n<T>(*gpu, 0, "download", Direction::to_host, values.data(), data, count);
    gpu->wait(0, "download");
    return values;
  }
  DeviceBuffer buffer;
  int64_t count;
  T* data;
};

template <class T> static std::vector<T> numbers(size_t count, int most = 1000) {
  std::vector<T> values(count);
  for (T& value : values) value = T(pick(0, most));
  return values;
}

// ---- Copies ----

// Strides that lay `counts` out in a random order, with random steps, padding and directions. Returns the first offset.
static int64_t scatter_axes(Axis (&axes)[4], int64_t Axis::*side, bool shuffled) {
  int order[] = {0, 1, 2, 3};
  if (shuffled) std::shuffle(order, order + 4, random_bits);
  int64_t stride = pick(0, 3) ? 1 : 2, first = pick(0, 9);
  for (const int i : order) {
    const bool backwards = pick(0, 9) == 0;
    axes[i].*side = backwards ? -stride : stride;
    if (backwards) first += (axes[i].count - 1) * stride;
    stride *= axes[i].count + (pick(0, 1) ? 0 : 1);
  }
  return first;
}

static void copies_of_every_layout() {
  constexpr int room = 1400;
  for (int trial = 0; trial < 400; ++trial) {
    Axis axes[4];
    for (Axis& axis : axes) axis.count = pick(0, 99) ? pick(1, 4) : 0;
    const int64_t to = scatter_axes(axes, &Axis::to, trial % 3 == 0) + 200, from = scatter_axes(axes, &Axis::from, trial % 5 == 0) + 200;
    const bool in_place = trial % 4 == 3;
    if (in_place && trial % 8 == 3 && std::all_of(axes, axes + 4, [](Axis axis) { return axis.to > 0; })) {
      for (Axis& axis : axes) axis.from = axis.to;
    }
    const std::vector<int> source = numbers<int>(room + 200);
    std::vector<int> target = in_place ? source : numbers<int>(room + 200), expected = target;
    for (int64_t flat = 0; flat < axes[0].count * axes[1].count * axes[2].count * axes[3].count; ++flat) {
      int64_t rest = flat, write = to, read = from;
      for (const Axis& axis : axes) {
        write += rest % axis.count * axis.to;
        read += rest % axis.count * axis.from;
        rest /= axis.count;
      }
      expected[write] = source[read];
    }
    const Direction direction = in_place ? Direction::on_device : Direction(trial % 4);
    const OnDevice<int> device_source(source), device_target(target);
    const int* const origin = direction == Direction::to_device ? source.data() : in_place ? device_target.data : device_source.data;
    copy(*gpu, 0, "copy", direction, (direction == Direction::to_host ? target.data() : device_target.data) + to, origin + from, axes);
    gpu->wait(0, "copy");
    CHECK((direction == Direction::to_host ? target : device_target.fetch()) == expected);
  }
}

// The test that runs this reads from the emulator's log which calls were made.
static void pitched_copies() {
  std::vector<double> host = numbers<double>(1000);
  const OnDevice<double> device(host);
  copy(*gpu, 0, "layout: dense", Direction::to_device, device.data, host.data(), {{4, 30, 30}, {5, 6, 6}, {6, 1, 1}});
  copy(*gpu, 0, "layout: padded columns", Direction::to_device, device.data, host.data(), {{7, 1, 1}, {5, 9, 12}});
  copy<double>(*gpu, 0, "layout: box", Direction::to_host, host.data(), device.data, {{3, 80, 20}, {4, 10, 5}, {5, 1, 1}});
  copy<double>(*gpu, 0, "layout: halo", Direction::on_device, device.data, device.data + 8, {{10, 10, 10}});
  gpu->wait(0, "copies");
}

// ---- Atomics and reductions ----

enum class Level { atomic, thread, row, block };

template <class T, class Combine> __global__ void reduce_rows(T* out, const T* in, int64_t rows, int64_t columns, Level level) {
  Partial<T, Combine> all;
  for (int64_t row = in_grid::index_y(); row < rows; row += in_grid::count_y()) {
    Partial<T, Combine> line;
    for (int64_t column = in_grid::index_x(); column < columns; column += in_grid::count_x()) {
      const T value = in[row * columns + column];
      if (level == Level::atomic) fp::gpu::atomic_update(out + row, value, Combine());
      else (level == Level::block ? all : line).add(value);
    }
    if (level == Level::row) line.write_by_row(out + row);
    else line.write_by_thread(out + row);
  }
  if (level == Level::block) all.write_by_block(out);
}

template <class T, class Combine> static void reduction(int most, T (*adjust)(T) = [](T value) { return value; }) {
  constexpr int rows = 3, columns = 151;
  std::vector<T> in = numbers<T>(rows * columns, most);
  for (T& value : in) value = adjust(value);
  const std::vector<T> before(in.begin(), in.begin() + rows);
  const OnDevice<T> device_in(in);
  for (const Level level : {Level::atomic, Level::thread, Level::row, Level::block}) {
    std::vector<T> expected = before;
    for (int i = 0; i < rows * columns; ++i) {
      T& result = expected[level == Level::block ? 0 : i / columns];
      result = Combine()(result, in[i]);
    }
    for (const dim3 block : {dim3(64, 2), dim3(20), dim3(23, 3)}) {
      const OnDevice<T> out(before);
      launch_grid(*gpu, 0, "reduction", reduce_rows<T, Combine>, per_thread(*gpu, {columns, rows}, block, fold_x), 0, out.data, device_in.data,
             rows, columns, level);
      CHECK(out.fetch() == expected);
    }
  }
}

static void reductions_of_every_type() {
  using fp::complex128;
  using fp::complex64;
  reduction<double, Sum>(1000);
  reduction<double, Max>(1000, [](double value) { return -1 - value; });
  reduction<float, Min>(1000, [](float value) { return 1 + value; });
  reduction<int8_t, Sum>(100);
  reduction<uint8_t, LogicalAnd>(400, [](uint8_t value) { return uint8_t(value != 0); });
  reduction<int16_t, Max>(9000, [](int16_t value) { return int16_t(-value); });
  reduction<int32_t, Min>(9000, [](int32_t value) { return value - 4000; });
  reduction<uint32_t, BitXor>(9000);
  reduction<int64_t, Sum>(9000, [](int64_t value) { return -value * 1000000007; });
  reduction<uint64_t, Product>(9000, [](uint64_t value) { return value | 1; });
  reduction<fp::float16, Sum>(3);
  reduction<complex64, Sum>(100, [](complex64 z) { return complex64(z.re, 1 - z.re); });
  reduction<complex128, Product>(1, [](complex128 z) { return complex128(z.re, 1 - z.re); });
}

// ---- Matrix products ----

template <class T> static void products(int trials) {
  for (int trial = 0; trial < trials; ++trial) {
    const int most = trial == 0 ? 70 : 5;
    const ProductSize size{pick(1, 2), pick(most - 4, most), pick(most - 4, most), trial == 1 ? 0 : pick(1, 20)};
    const auto layout = [&](int64_t rows, int64_t columns) {
      const int64_t step = pick(0, 7) ? 1 : 2, padding = pick(0, 2), batch = (rows * step + 2) * (columns * step + 2);
      return pick(0, 1) ? Strides{batch, columns * step + padding, step} : Strides{batch, step, rows * step + padding};
    };
    const Strides as = layout(size.m, size.k), bs = layout(size.k, size.n), cs = layout(size.m, size.n);
    const auto a = numbers<T>(2 * as.batch, 9), b = numbers<T>(2 * bs.batch, 9), c = numbers<T>(2 * cs.batch, 9);
    const T alpha = T(pick(1, 3)), beta = T(pick(0, 2));
    std::vector<T> expected = c;
    for (int64_t flat = 0; flat < size.batch * size.m * size.n; ++flat) {
      const int64_t item = flat / (size.m * size.n), i = flat / size.n % size.m, j = flat % size.n;
      T sum = T(0), &result = expected[item * cs.batch + i * cs.row + j * cs.column];
      for (int64_t k = 0; k < size.k; ++k) {
        sum += a[item * as.batch + i * as.row + k * as.column] * b[item * bs.batch + k * bs.row + j * bs.column];
      }
      result = alpha * sum + beta * result;
    }
    const OnDevice<T> da(a), db(b), dc(c);
    gemm<T>(*gpu, 0, "product", size, alpha, da.data, as, db.data, bs, beta, dc.data, cs);
    CHECK(dc.fetch() == expected);
  }
}

// The stand-in for BLAS has one workspace in each handle. The streams outnumber the handles that are kept.
static void products_on_many_streams() {
  const Stream own = gpu->streams[0];
  const OnDevice<double> two(std::vector<double>{2});
  for (int turn = 0; turn < 10; ++turn) {
    const OnDevice<double> results[] = {OnDevice(std::vector<double>{0}), OnDevice(std::vector<double>{0})};
    gpu->wait_for_device("set-up");
    for (const auto& result : results) {
      CHECK(FP_GPU(StreamCreateWithFlags)(&gpu->streams[0], FP_GPU(StreamNonBlocking)) == FP_GPU(Success));
      gemm<double>(*gpu, 0, "product", {1, 1, 1, 1}, 1, two.data, {1, 1, 1}, two.data, {1, 1, 1}, 0, result.data, {1, 1, 1});
    }
    gpu->streams[0] = own;
    gpu->wait_for_device("products");
    for (const auto& result : results) CHECK(result.fetch()[0] == 4);
  }
}

// ---- Launches and memory ----

__global__ void count_visits(int* visits, int64_t count) {
  for (int64_t z = in_grid::index_z(); z < count; z += in_grid::count_z()) {
    ThreadBuffer buffer;
    int* const one = buffer.allocate<int>(z % 3 + 1);
    one[z % 3] = 1;
    visits[z] += one[z % 3];
  }
}

static void empty_and_oversized_grids() {
  constexpr int count = 70000;
  const OnDevice<int> visits(std::vector<int>(count, 0));
  for (const int64_t extent : {0, -3, count}) {
    launch_grid(*gpu, 0, "visits", count_visits, per_thread(*gpu, {1, 1, extent}, dim3(1)), 0, visits.data, extent);
  }
  CHECK(visits.fetch() == std::vector<int>(count, 1));
}

static void growing_keeps_values() {
  PooledBuffer buffer;
  const int first[] = {4, 5};
  int all[4];
  copy_n(*gpu, 0, "upload", Direction::to_device, buffer.ensure<int>(*gpu, 2, "grown"), first, 2);
  copy_n<int>(*gpu, 0, "download", Direction::to_host, all, buffer.ensure<int>(*gpu, 4, "grown"), 4);
  gpu->wait(0, "download");
  CHECK(all[0] == 4 && all[1] == 5 && all[2] == 0 && all[3] == 0);
}

static void a_failure_names_its_element() {
  bool named = false;
  try {
    DeviceBuffer().allocate<double>(*gpu, int64_t(1) << 50, "array `huge`");
  } catch (const fp::Error& error) {
    named = __builtin_strstr(error.message, "array `huge`: allocating 9007199254740992 bytes failed");
  }
  CHECK(named && gpu->take_error() != 0 && gpu->take_error() == 0);
}

int main() try {
  Context context;
  context.open(1, 0);
  gpu = &context;
  copies_of_every_layout();
  pitched_copies();
  reductions_of_every_type();
  products<double>(60);
  products<fp::complex64>(6);
  products<int>(3);
  products_on_many_streams();
  empty_and_oversized_grids();
  growing_keeps_values();
  a_failure_names_its_element();
  return finish();
} catch (const fp::Error& error) {
  std::puts(error.message);
  return 1;
}
