// DaCe's helpers for conflicting writes, for C++ tasklets. All but `_wcr_fixed` are for the host.
#pragma once

#include "dace.hpp"

namespace dace {

enum class ReductionType {
  Custom, Min, Max, Sum, Product, Logical_And, Bitwise_And, Logical_Or, Bitwise_Or, Logical_Xor,
  Bitwise_Xor, Min_Location, Max_Location, Exchange
};

// Both functions combine `value` into `*target` and return what was there before.
template <class T> struct wcr_custom {
  template <class Combine> static T reduce(Combine combine, T* target, const T& value) {
    const T old = *target;
    *target = combine(old, value);
    return old;
  }

  template <class Combine> static T reduce_atomic(Combine combine, T* target, const T& value) {
    return fp::atomic_update(target, value, combine);
  }
};

template <ReductionType Kind, class T> struct _wcr_fixed {
  FP_HD T operator()(T old, T value) const {
    using R = ReductionType;
    if constexpr (Kind == R::Min) return fp::min(old, value);
    else if constexpr (Kind == R::Max) return fp::max(old, value);
    else if constexpr (Kind == R::Sum) return T(old + value);
    else if constexpr (Kind == R::Product) return T(old * value);
    else if constexpr (Kind == R::Logical_And) return T(old && value);
    else if constexpr (Kind == R::Logical_Or) return T(old || value);
    else if constexpr (Kind == R::Logical_Xor) return T(!old != !value);
    else if constexpr (Kind == R::Bitwise_And) return T(old & value);
    else if constexpr (Kind == R::Bitwise_Or) return T(old | value);
    else if constexpr (Kind == R::Bitwise_Xor) return T(old ^ value);
    else {
      static_assert(Kind == R::Exchange, "this reduction has no fixed operation");
      return value;
    }
  }
};

template <ReductionType Kind, class T> struct wcr_fixed {
  static T reduce(T* target, const T& value) { return wcr_custom<T>::reduce(_wcr_fixed<Kind, T>(), target, value); }
  static T reduce_atomic(T* target, const T& value) { return fp::atomic_update(target, value, _wcr_fixed<Kind, T>()); }
};

}  // namespace dace
