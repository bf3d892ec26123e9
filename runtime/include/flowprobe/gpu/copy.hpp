// Copies to, from and on the device, in any layout.
//
// Strides are often known only at run time, so the choice is made here: one plain or pitched call wherever one can do
// it, and otherwise a kernel, through a staging buffer if one side is on the host.
#pragma once

#include "buffer.hpp"
#include "launch.hpp"

namespace fp::gpu {

enum class Direction { to_device, to_host, on_device };

// One dimension of a copy, with the strides of both sides in elements.
struct Axis {
  int64_t count, to, from;
};

namespace detail {

// The axes of a copy, fastest first.
template <int capacity> struct Layout {
  Axis axes[capacity];
  int rank;

  int64_t elements() const {
    int64_t count = 1;
    for (int i = 0; i < rank; ++i) count *= axes[i].count;
    return count;
  }

  // Sorts by the strides of one side, drops axes of one element and joins those that continue each other.
  void simplify(int64_t Axis::*side) {
    for (int i = 1; i < rank; ++i) {
      for (int j = i; j > 0 && axes[j].*side < axes[j - 1].*side; --j) {
        const Axis moved = axes[j];
        axes[j] = axes[j - 1];
        axes[j - 1] = moved;
      }
    }
    int kept = 0;
    for (int i = 0; i < rank; ++i) {
      if (axes[i].count == 1) continue;
      Axis& last = axes[max(kept - 1, 0)];
      if (kept > 0 && axes[i].to == last.to * last.count && axes[i].from == last.from * last.count) last.count *= axes[i].count;
      else axes[kept++] = axes[i];
    }
    rank = kept;
  }

  // The same copy with one side replaced by a dense buffer.
  Layout with_dense(int64_t Axis::*side) const {
    Layout dense = *this;
    int64_t stride = 1;
    for (int i = 0; i < rank; stride *= axes[i++].count) dense.axes[i].*side = stride;
    dense.simplify(side);
    return dense;
  }
};

// The leading axes of a layout that one runtime call can copy: `depth` slices of `height` rows of `width` elements.
struct Box {
  int64_t width = 1;
  Axis rows{1, 0, 0}, slices{1, 0, 0};
  int axes_used = 0;

  Box(const Axis* axes, int rank, int64_t size) {
    if (rank > 0 && axes[0].to == 1 && axes[0].from == 1) width = axes[axes_used++].count;
    const auto is_pitch = [&](int64_t stride) { return stride >= width && stride <= INT32_MAX / size; };
    if (axes_used == rank || !is_pitch(axes[axes_used].to) || !is_pitch(axes[axes_used].from)) return;
    rows = axes[axes_used++];
    const auto is_slice = [&](int64_t stride, int64_t pitch) { return stride % pitch == 0 && stride / pitch >= rows.count; };
    if (axes_used < rank && is_slice(axes[axes_used].to, rows.to) && is_slice(axes[axes_used].from, rows.from)) {
      slices = axes[axes_used++];
    }
  }
};

// A copy on its way, and where to report its failure.
struct Transfer {
  Context& context;
  int stream;
  const char* element;
  Direction direction;

  void copy_box(char* to, const char* from, const Box& box, size_t size) const {
    const auto kind = direction == Direction::to_device ? FP_GPU(MemcpyHostToDevice)
                      : direction == Direction::to_host ? FP_GPU(MemcpyDeviceToHost)
                                                        : FP_GPU(MemcpyDeviceToDevice);
    const size_t width = size_t(box.width) * size, height = size_t(box.rows.count);
    const size_t to_pitch = size_t(box.rows.to) * size, from_pitch = size_t(box.rows.from) * size;
    context.submit(stream, "the copy", element, [&](Stream on) {
      if (height == 1) return FP_GPU(MemcpyAsync)(to, from, width, kind, on);
      if (box.slices.count == 1) return FP_GPU(Memcpy2DAsync)(to, to_pitch, from, from_pitch, width, height, kind, on);
      FP_GPU(Memcpy3DParms) copy = {};
      copy.dstPtr = {to, to_pitch, width, size_t(box.slices.to / box.rows.to)};
      copy.srcPtr = {const_cast<char*>(from), from_pitch, width, size_t(box.slices.from / box.rows.from)};
      copy.extent = {width, height, size_t(box.slices.count)};
      copy.kind = kind;
      return FP_GPU(Memcpy3DAsync)(&copy, on);
    });
  }

  // One call for each box.
  void copy_boxes(void* to, const void* from, const Axis* axes, int rank, int64_t size) const {
    const Box box(axes, rank, size);
    if (box.axes_used == rank) return copy_box(static_cast<char*>(to), static_cast<const char*>(from), box, size_t(size));
    const Axis outer = axes[rank - 1];
    for (int64_t i = 0; i < outer.count; ++i) {
      copy_boxes(static_cast<char*>(to) + i * outer.to * size, static_cast<const char*>(from) + i * outer.from * size, axes,
                 rank - 1, size);
    }
  }
};

// Whether the two sides may share an element. `distance` is from the source to the destination, in elements.
inline bool may_overlap(int64_t distance, const Axis* axes, int rank) {
  int64_t low = distance, high = distance;
  bool same_strides = true;
  for (int i = 0; i < rank; ++i) {
    const int64_t to = (axes[i].count - 1) * axes[i].to, from = (axes[i].count - 1) * axes[i].from;
    low += min(to, 0) - max(from, 0);
    high += max(to, 0) - min(from, 0);
    same_strides = same_strides && axes[i].to == axes[i].from && axes[i].to > 0;
  }
  if (low > 0 || high < 0) return false;
  // Two columns or planes of one array interleave without touching.
  int64_t span = 1;
  for (int i = 0; same_strides && i < rank; ++i) {
    bool repeats = true;
    for (int outer = i + 1; outer < rank; ++outer) repeats = repeats && axes[outer].to % axes[i].to == 0;
    const int64_t shift = py_mod(distance, axes[i].to);
    if (repeats && shift >= span && shift <= axes[i].to - span) return false;
    span += (axes[i].count - 1) * axes[i].to;
  }
  return true;
}

template <class T, int capacity>
__global__ void __launch_bounds__(block_threads) rearrange(T* to, const T* from, Layout<capacity> layout, int64_t count) {
  for (int64_t index = in_grid::index_x(); index < count; index += in_grid::count_x()) {
    int64_t rest = index, to_offset = 0, from_offset = 0;
    for (int i = 0; i < capacity && i < layout.rank; ++i) {
      const int64_t position = rest % layout.axes[i].count;
      rest /= layout.axes[i].count;
      to_offset += position * layout.axes[i].to;
      from_offset += position * layout.axes[i].from;
    }
    to[to_offset] = from[from_offset];
  }
}

template <class T, int capacity> void copy_on_device(const Transfer& transfer, T* to, const T* from, const Layout<capacity>& layout) {
  if (Box(layout.axes, layout.rank, sizeof(T)).axes_used == layout.rank) {
    const Transfer on_device{transfer.context, transfer.stream, transfer.element, Direction::on_device};
    return on_device.copy_boxes(to, from, layout.axes, layout.rank, sizeof(T));
  }
  const int64_t count = layout.elements();
  launch_grid(transfer.context, transfer.stream, transfer.element, rearrange<T, capacity>, per_thread(transfer.context, {count}), 0, to,
         from, layout, count);
}

}  // namespace detail

// Queues a copy of `count` consecutive elements between the host and the device.
template <class T> void copy_n(Context& context, int stream, const char* element, Direction direction, T* to, const T* from, int64_t count) {
  const Axis axis{count, 1, 1};
  if (count > 0) detail::Transfer{context, stream, element, direction}.copy_boxes(to, from, &axis, 1, sizeof(T));
}

// Queues a copy with any strides. On the device, the two sides may overlap.
template <class T, int rank>
void copy(Context& context, int stream, const char* element, Direction direction, T* to, const T* from, const Axis (&axes)[rank]) {
  // The host's side decides the order, since only the device can rearrange.
  int64_t Axis::*const leading = direction == Direction::to_device ? &Axis::from : &Axis::to;
  detail::Layout<rank> layout{{}, rank};
  for (int i = 0; i < rank; ++i) {
    Axis axis = axes[i];
    if (axis.count <= 0) return;
    if (axis.*leading < 0) {
      to += (axis.count - 1) * axis.to;
      from += (axis.count - 1) * axis.from;
      axis = {axis.count, -axis.to, -axis.from};
    }
    layout.axes[i] = axis;
  }
  layout.simplify(leading);

  const detail::Transfer transfer{context, stream, element, direction};
  if (direction == Direction::on_device) {
    const auto distance = (reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from)) / intptr_t(sizeof(T));
    if (!detail::may_overlap(distance, layout.axes, layout.rank)) return detail::copy_on_device(transfer, to, from, layout);
  } else if (detail::Box(layout.axes, layout.rank, sizeof(T)).axes_used == layout.rank) {
    return transfer.copy_boxes(to, from, layout.axes, layout.rank, sizeof(T));
  }

  PooledBuffer buffer;
  T* const staged = buffer.allocate<T>(context, layout.elements(), element, stream);
  const auto gather = layout.with_dense(&Axis::to), scatter = layout.with_dense(&Axis::from);
  if (direction == Direction::to_device) transfer.copy_boxes(staged, from, gather.axes, gather.rank, sizeof(T));
  else detail::copy_on_device(transfer, staged, from, gather);
  if (direction == Direction::to_host) transfer.copy_boxes(to, staged, scatter.axes, scatter.rank, sizeof(T));
  else detail::copy_on_device<T>(transfer, to, staged, scatter);
  buffer.release();
}

}  // namespace fp::gpu
