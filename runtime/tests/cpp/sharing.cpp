// How work and memory are shared out: rounds, blocks of columns, and spare memory.
#include <flowprobe/program.hpp>

#include <initializer_list>

#include "check.hpp"

namespace {

void rounds_cover_a_triangle_evenly() {
  for (const int64_t size : {1, 2, 7}) {
    const int64_t count = 560;
    int64_t taken[count] = {}, least = INT64_MAX, most = 0;
    for (int64_t index = 0; index < size; ++index) {
      int64_t work = 0;
      for (int64_t round = 0; round < fp::rounds({index, size}); ++round) {
        const fp::Slice own = fp::share(fp::in_round({index, size}, round), count);
        for (int64_t i = own.begin; i < own.end; ++i) ++taken[i], work += i;
      }
      least = fp::min(least, work), most = fp::max(most, work);
    }
    CHECK(least == most);
    for (const int64_t times : taken) CHECK(times == 1);
  }
}

void blocks_cover_their_columns() {
  CHECK(fp::blocks(-3, 8, true, true).count == 0);
  for (int64_t columns = 1; columns < 600; ++columns) {
    for (const bool are_lanes : {false, true}) {
      const fp::Blocks blocks = fp::blocks(columns, 4096, are_lanes, true);
      CHECK((blocks.count - 1) * blocks.width < columns && columns <= blocks.count * blocks.width);
      CHECK(blocks.is_shared || blocks.count == 1);
    }
  }
  CHECK(fp::blocks(512, 4096, true, true).width == 128 && !fp::blocks(512, 4096, true, false).is_shared);
  // Three columns would leave one of the two threads idle for half the time.
  CHECK(!fp::blocks(3, 4096, false, true).is_shared);
}

void spare_memory_is_used_again() {
  fp::Spares spares;
  const int64_t count = 100 << 10;
  const auto call = [&](int64_t first, int64_t second) {
    fp::Arena arena(&spares);
    fp::HeapBuffer a(arena), b(arena);
    double *const x = a.allocate<double>(first, "a"), *const y = b.allocate<double>(second, "b");
    CHECK(x + first <= y || y + second <= x);
    x[first - 1] = y[second - 1] = 1;
    return x;
  };
  const double* const small = call(count, 2 * count);
  CHECK(call(count, 2 * count) == small && call(2 * count, count) != small);
  // What is too small for this is given up, rather than kept beside it.
  call(8 * count, 8 * count);
  const fp::detail::Memory left = spares.take(8 * count, 64);
  CHECK(left.bytes == 64 * count);
  spares.give(left);
}

}  // namespace

int main() {
  rounds_cover_a_triangle_evenly();
  blocks_cover_their_columns();
  spare_memory_is_used_again();
  return finish();
}
