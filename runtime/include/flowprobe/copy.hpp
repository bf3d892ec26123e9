// Copies between strided arrays of any rank.
#pragma once

#include "routines.hpp"

namespace fp {

namespace detail {

// A list of axes that leaves out those of one element.
template <int N> struct Axes {
  Axis<N> axis[max_rank];
  int rank = 0;

  void add(const Axis<N>& next) {
    if (next.size != 1) axis[rank++] = next;
  }

  int64_t count() const {
    int64_t product = 1;
    for (int d = 0; d < rank; ++d) product *= max(axis[d].size, 0);
    return product;
  }

  // Orders the axes by falling stride in one array, and joins those that run on in every array.
  void simplify(int array) {
    for (int d = 1; d < rank; ++d) {
      const Axis<N> moved = axis[d];
      int place = d;
      for (; place > 0 && abs(axis[place - 1].stride[array]) < abs(moved.stride[array]); --place) {
        axis[place] = axis[place - 1];
      }
      axis[place] = moved;
    }
    for (int d = rank - 1; d > 0; --d) {
      bool runs_on = true;
      for (int k = 0; k < N; ++k) runs_on &= axis[d - 1].stride[k] == axis[d].stride[k] * axis[d].size;
      if (!runs_on) continue;
      const int64_t outer = take(d - 1).size;
      axis[d - 1].size *= outer;
    }
  }

  // Removes an axis. Past either end there is one of a single element.
  Axis<N> take(int index) {
    if (index < 0 || index >= rank) return Axis<N>(1);
    const Axis<N> taken = axis[index];
    --rank;
    for (int d = index; d < rank; ++d) axis[d] = axis[d + 1];
    return taken;
  }

  // Adds to `offset` where the element numbered `index` in row-major order lies in each array.
  void locate(int64_t index, int64_t (&offset)[N]) const {
    for (int d = rank - 1; d >= 0; --d) {
      const int64_t position = d == 0 ? index : index % axis[d].size;
      if (d > 0) index /= axis[d].size;
      for (int k = 0; k < N; ++k) offset[k] += position * axis[d].stride[k];
    }
  }

  // Whether the address ranges of two of the arrays meet.
  template <class T> bool overlap(const T* a, int array_a, const T* b, int array_b) const {
    intptr_t low = intptr_t(a) - intptr_t(b), high = low;
    for (int d = 0; d < rank; ++d) {
      const int64_t last = (axis[d].size - 1) * int64_t(sizeof(T));
      const int64_t reach_a = last * axis[d].stride[array_a], reach_b = last * axis[d].stride[array_b];
      low += min(reach_a, 0) - max(reach_b, 0);
      high += max(reach_a, 0) - min(reach_b, 0);
    }
    return low < intptr_t(sizeof(T)) && high > -intptr_t(sizeof(T));
  }

  // Gives one array the strides of a dense block, in the present order of the axes.
  void make_dense(int array) {
    int64_t stride = 1;
    for (int d = rank - 1; d >= 0; stride *= axis[d--].size) axis[d].stride[array] = stride;
  }
};

// Copies a block whose rows are near each other in the source and whose columns are in the target.
template <class T>
void copy_block(T* __restrict target, const T* __restrict source, Axis<2> rows, Axis<2> columns) {
  if (columns.stride[0] == 1 && columns.stride[1] == 1) {
    for (int64_t i = 0; i < rows.size; ++i) {
      __builtin_memcpy(static_cast<void*>(target + i * rows.stride[0]), source + i * rows.stride[1],
                       size_t(columns.size) * sizeof(T));
    }
    return;
  }
  // Eight source lines stay in the first cache even when they all fall into one of its sets.
  constexpr int tile = 8;
  int64_t j = 0;
  for (; rows.size > 1 && j + tile <= columns.size; j += tile) {
    for (int64_t i = 0; i < rows.size; ++i) {
      T* const to = target + i * rows.stride[0] + j * columns.stride[0];
      const T* const from = source + i * rows.stride[1] + j * columns.stride[1];
      for (int k = 0; k < tile; ++k) to[k * columns.stride[0]] = from[k * columns.stride[1]];
    }
  }
  for (int64_t i = 0; i < rows.size; ++i) {
    for (int64_t k = j; k < columns.size; ++k) {
      target[i * rows.stride[0] + k * columns.stride[0]] = source[i * rows.stride[1] + k * columns.stride[1]];
    }
  }
}

template <class T> void copy_disjoint(T* target, const T* source, Axes<2> axes) {
  const int threads = threads_for(axes.count() * int64_t(sizeof(T)), bytes_per_thread);
  axes.simplify(0);
  const Axis<2> columns = axes.take(axes.rank - 1);
  int nearest = axes.rank - 1;
  for (int d = 0; d < axes.rank; ++d) {
    if (abs(axes.axis[d].stride[1]) < abs(axes.axis[nearest].stride[1])) nearest = d;
  }
  const Axis<2> rows = axes.take(nearest);
  const int64_t height = abs(rows.stride[1]) < abs(columns.stride[1]) ? 32 : 8, width = 16384;
  const int64_t bands = ceil_div(rows.size, height), pieces = ceil_div(columns.size, width);
  split(threads, axes.count() * bands * pieces, [&](int, int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t i = block / pieces % bands * height, j = block % pieces * width;
      int64_t offset[2];
      for (int k = 0; k < 2; ++k) offset[k] = i * rows.stride[k] + j * columns.stride[k];
      axes.locate(block / pieces / bands, offset);
      Axis<2> some_rows = rows, some_columns = columns;
      some_rows.size = min(height, rows.size - i);
      some_columns.size = min(width, columns.size - j);
      copy_block(target + offset[0], source + offset[1], some_rows, some_columns);
    }
  });
}

}  // namespace detail

template <class T> void copy_axes(T* target, const T* source, const Axis<2>* list, int rank) {
  using namespace detail;
  Axes<2> axes;
  bool in_place = target == source;
  for (int d = 0; d < rank; ++d) {
    axes.add(list[d]);
    in_place &= list[d].size == 1 || list[d].stride[0] == list[d].stride[1];
  }
  if (in_place || axes.count() == 0) return;
  if (!axes.overlap(target, 0, source, 1)) return copy_disjoint(target, source, axes);
  HostBuffer memory;
  T* const held = memory.allocate<T>(axes.count(), "an overlapping copy");
  axes.simplify(0);
  Axes<2> inward = axes;
  inward.make_dense(0);
  axes.make_dense(1);
  copy_disjoint(held, source, inward);
  copy_disjoint(target, held, axes);
}

template <class T> void copy_matrix(Matrix<T> target, Matrix<T> source) {
  copy_strided(target.data, source.data,
               {{target.rows, target.row_stride, source.row_stride},
                {target.columns, target.column_stride, source.column_stride}});
}

}  // namespace fp
