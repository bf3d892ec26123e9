// Reductions whose operation may be applied in any order, and dot products.
#pragma once

#include "copy.hpp"

namespace fp {
namespace detail {

template <Reduction Op, class T> inline T combined(T a, T b) {
  if constexpr (Op == Reduction::Sum) return T(a + b);
  else if constexpr (Op == Reduction::Product) return T(+a * b);
  else if constexpr (Op == Reduction::Min) return min(a, b);
  else if constexpr (Op == Reduction::Max) return max(a, b);
  else if constexpr (Op == Reduction::BitAnd) return T(a & b);
  else if constexpr (Op == Reduction::BitOr) return T(a | b);
  else if constexpr (Op == Reduction::BitXor) return T(a ^ b);
  else if constexpr (Op == Reduction::And) return T(bool(a) & bool(b));
  else return T(bool(a) | bool(b));
}

template <class T> constexpr bool keeps_order = is_strict && !is_integer<T>;

// Combines `element(i)` for each i in begin..end, of which there must be one, in four independent chains.
template <Reduction Op, class T, class Element> inline T fold_in_chains(int64_t begin, int64_t end, Element element) {
  T total = element(begin);
  int64_t i = begin + 1;
  if (end - begin >= 4) {
    T b = element(i), c = element(i + 1), d = element(i + 2);
    for (i += 3; i + 4 <= end; i += 4) {
      total = combined<Op>(total, element(i)), b = combined<Op>(b, element(i + 1));
      c = combined<Op>(c, element(i + 2)), d = combined<Op>(d, element(i + 3));
    }
    total = combined<Op>(combined<Op>(total, b), combined<Op>(c, d));
  }
  for (int rest = 0; rest < 3 && i < end; ++rest) total = combined<Op>(total, element(i++));
  return total;
}

// The same for neighbouring elements, in lanes that vectorise without licence to reorder anything else.
template <Reduction Op, class T, class Element> inline T fold_in_lanes(int64_t begin, int64_t end, Element element) {
  constexpr int lanes = sizeof(T) > 8 ? 4 : 16;
  if (end - begin < 2 * lanes) return fold_in_chains<Op, T>(begin, end, element);
  T partial[lanes], quarter[4];
  FP_OMP(simd)
  for (int lane = 0; lane < lanes; ++lane) partial[lane] = element(begin + lane);
  int64_t i = begin + lanes;
  for (; i + lanes <= end; i += lanes) {
    FP_OMP(simd)
    for (int lane = 0; lane < lanes; ++lane) partial[lane] = combined<Op>(partial[lane], element(i + lane));
  }
  FP_OMP(simd)
  for (int k = 0; k < 4; ++k) {
    const T* const p = partial + k;
    if constexpr (lanes == 4) quarter[k] = p[0];
    else quarter[k] = combined<Op>(combined<Op>(p[0], p[4]), combined<Op>(p[8], p[12]));
  }
  const T total = combined<Op>(combined<Op>(quarter[0], quarter[2]), combined<Op>(quarter[1], quarter[3]));
  return i < end ? combined<Op>(total, fold_in_chains<Op, T>(i, end, element)) : total;
}

// Combines `piece(begin, end)` into `total` for pieces that cover 0..count and are not empty, on as
// many threads as `bytes` of reading are worth.
template <Reduction Op, class T, class Piece>
__attribute__((noinline)) T fold_in_parts(T total, int64_t count, int64_t bytes, Piece piece) {
  constexpr int most = 256;
  const int parts = int(min(threads_for(bytes, bytes_per_thread), count, most));
  if (parts <= 1) return count <= 0 ? total : combined<Op>(total, piece(0, count));
  T partial[most];
  split(parts, count, [&](int part, int64_t begin, int64_t end) { partial[part] = piece(begin, end); });
  for (int part = 0; part < parts; ++part) total = combined<Op>(total, partial[part]);
  return total;
}

// The part of a reduction that makes one row of results. Axes are {size, target stride, source stride}.
template <Reduction Op, class T, class S> struct RowReduction {
  static constexpr int64_t longest = 1024;

  const T* start;
  Axis<2> line;
  Axes<2> lines;

  const S* line_at(const S* source, int64_t index) const {
    int64_t offset[2] = {};
    lines.locate(index, offset);
    return source + offset[1];
  }

  // For a source that runs along the reduced axis: one result after another.
  void along(T* target, const S* source, Axis<2> row) const {
    for (int64_t j = 0; j < row.size; ++j, target += row.stride[0], source += row.stride[1]) {
      const T first = start ? *start : *target;
      if (lines.rank == 0) {
        *target = reduce_line<Op, T, S>(first, source, line.size, line.stride[1]);
        continue;
      }
      const int64_t count = line.size > 0 ? lines.count() : 0;
      if constexpr (keeps_order<T>) {
        T total = first;
        for (int64_t at = 0; at < count; ++at) total = reduce_line<Op, T, S>(total, line_at(source, at), line.size, line.stride[1]);
        *target = total;
        continue;
      }
      const int64_t bytes = count * line.size * int64_t(sizeof(S));
      *target = fold_in_parts<Op>(first, count, bytes, [&](int64_t begin, int64_t end) {
        const S* const head = line_at(source, begin);
        T total = reduce_line<Op, T, S>(T(*head), head + line.stride[1], line.size - 1, line.stride[1]);
        while (++begin < end) total = reduce_line<Op, T, S>(total, line_at(source, begin), line.size, line.stride[1]);
        return total;
      });
    }
  }

  // For a source that runs along the row, or has short lines: all results together.
  void across(T* target, const S* source, Axis<2> row) const {
    T total[longest];
    for (int64_t j = 0; j < row.size; ++j) total[j] = start ? *start : target[j * row.stride[0]];
    for (int64_t index = 0; index < lines.count(); ++index) {
      const S* next = line_at(source, index);
      for (int64_t i = 0; i < line.size; ++i, next += line.stride[1]) {
        for (int64_t j = 0; j < row.size; ++j) total[j] = combined<Op>(total[j], T(next[j * row.stride[1]]));
      }
    }
    for (int64_t j = 0; j < row.size; ++j) target[j * row.stride[0]] = total[j];
  }
};

template <Reduction Op, class T, class S> T reduce_serial(const S* source, int64_t count, int64_t stride) {
  if (stride == 1) return fold_in_lanes<Op, T>(0, count, [=](int64_t i) { return T(source[i]); });
  return fold_in_chains<Op, T>(0, count, [=](int64_t i) { return T(source[i * stride]); });
}

template <class T> T dot_serial(int64_t count, const T* x, int64_t x_stride, const T* y, int64_t y_stride) {
  constexpr Reduction sum = Reduction::Sum;
  if (x_stride == 1 && y_stride == 1) return fold_in_lanes<sum, T>(0, count, [=](int64_t i) { return T(x[i] * y[i]); });
  return fold_in_chains<sum, T>(0, count, [=](int64_t i) { return T(x[i * x_stride] * y[i * y_stride]); });
}

}  // namespace detail

template <Reduction Op, class T, class S> T reduce_line(T total, const S* source, int64_t count, int64_t stride) {
  using namespace detail;
  const int64_t bytes = count * int64_t(sizeof(S));
  if (count <= 0) return total;
  if constexpr (keeps_order<T>) {
    for (int64_t i = 0; i < count; ++i) total = combined<Op>(total, T(source[i * stride]));
    return total;
  }
  if (bytes < 2 * bytes_per_thread) return combined<Op>(total, reduce_serial<Op, T>(source, count, stride));
  return fold_in_parts<Op>(total, count, bytes, [=](int64_t begin, int64_t end) {
    return reduce_serial<Op, T>(source + begin * stride, end - begin, stride);
  });
}

template <class T> T dot(int64_t count, const T* x, int64_t x_stride, const T* y, int64_t y_stride) {
  using namespace detail;
  const int64_t bytes = count * int64_t(2 * sizeof(T));
  if (count <= 0) return T(0);
  if constexpr (keeps_order<T>) {
    T total = 0;
    for (int64_t i = 0; i < count; ++i) total = T(total + x[i * x_stride] * y[i * y_stride]);
    return total;
  }
  if (bytes < 2 * bytes_per_thread) return dot_serial(count, x, x_stride, y, y_stride);
  return fold_in_parts<Reduction::Sum>(T(0), count, bytes, [=](int64_t begin, int64_t end) {
    return dot_serial(end - begin, x + begin * x_stride, x_stride, y + begin * y_stride, y_stride);
  });
}

template <Reduction Op, class T, class S>
void reduce_axes(T* target, const S* source, const T* start, const Axis<2>* axes, int rank) {
  detail::RowReduction<Op, T, S> reduction;
  detail::Axes<2> rows;
  for (int d = 0; d < rank; ++d) {
    const auto [to, from] = axes[d].stride;
    (to == 0 ? reduction.lines : rows).add({max(axes[d].size, 0), to, from});
  }
  if (rows.count() == 0) return;
  const int64_t bytes = rows.count() * reduction.lines.count() * int64_t(sizeof(S));
  const int threads = detail::threads_for(bytes, detail::bytes_per_thread);
  rows.simplify(1);
  reduction.lines.simplify(1);
  reduction.start = start;
  reduction.line = reduction.lines.take(reduction.lines.rank - 1);
  const Axis<2> row = rows.take(rows.rank - 1), line = reduction.line;
  const bool across = row.size > 1 && (line.size < 8 || abs(row.stride[1]) < abs(line.stride[1]));

  // Rows are cut into enough pieces for every thread. A few long results use the threads within.
  const int64_t wanted = max(ceil_div(row.size, reduction.longest), rows.count() < 4 * threads ? threads : 1);
  const int64_t length = ceil_div(row.size, wanted), pieces = ceil_div(row.size, length), tasks = rows.count() * pieces;
  detail::split(across || tasks >= threads ? int(min(threads, tasks)) : 1, tasks, [&](int, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % pieces * length;
      int64_t at[2] = {first * row.stride[0], first * row.stride[1]};
      rows.locate(task / pieces, at);
      const Axis<2> piece{min(length, row.size - first), row.stride[0], row.stride[1]};
      if (across) reduction.across(target + at[0], source + at[1], piece);
      else reduction.along(target + at[0], source + at[1], piece);
    }
  });
}

}  // namespace fp
