// Building blocks of reductions whose operation may be applied in any order.
#pragma once

#include "core.hpp"

namespace fp {

// Combines `element(i)` for each i in begin..end into `total`. Long ranges are summed up in
// independent lanes, which vectorise without licence to reorder anything else.
template <class T, class Combine, class Element>
inline T fold(int64_t begin, int64_t end, T total, Combine combine, Element element) {
  constexpr int lanes = sizeof(T) > 8 ? 4 : 16;
  int64_t i = begin;
  if (end - begin >= 2 * lanes) {
    T partial[lanes];
    for (int lane = 0; lane < lanes; ++lane) partial[lane] = T(element(i + lane));
    for (i += lanes; i + lanes <= end; i += lanes) {
      FP_OMP(simd)
      for (int lane = 0; lane < lanes; ++lane) partial[lane] = T(combine(partial[lane], T(element(i + lane))));
    }
    for (int lane = 0; lane < lanes / 2; ++lane) partial[lane] = T(combine(partial[lane], partial[lane + lanes / 2]));
    for (int lane = 0; lane < lanes / 4; ++lane) partial[lane] = T(combine(partial[lane], partial[lane + lanes / 4]));
    for (int lane = 0; lane < lanes / 4; ++lane) total = T(combine(total, partial[lane]));
  }
  for (; i < end; ++i) total = T(combine(total, T(element(i))));
  return total;
}

// Combines `piece(begin, end)` into `total` for pieces that cover 0..count, on as many threads as
// `work` elements are worth. `piece` must start from the operation's neutral value.
template <class T, class Combine, class Piece>
inline T fold_in_parts(int64_t count, int64_t work, T total, Combine combine, Piece piece) {
  constexpr int most = 256;
  const int parts = int(min(detail::threads_for(work, detail::bytes_per_thread / 4), count, most));
  if (parts <= 1) return T(combine(total, piece(0, count)));
  T partial[most];
  detail::split(parts, count, [&partial, piece](int part, int64_t begin, int64_t end) { partial[part] = piece(begin, end); });
  for (int part = 0; part < parts; ++part) total = T(combine(total, partial[part]));
  return total;
}

}  // namespace fp
