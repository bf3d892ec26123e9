// The common part of the instruments that subtract two readings of running counters.
#pragma once

#include "state.hpp"

namespace fp::measure::detail {

class CountingInstrument : public Instrument {
 protected:
  /// Adds what the counters have gained since `row.counters->at_open`.
  void add_gain(Row& row, const double* now) const {
    Counters& counters = *row.counters;
    for (size_t i = 0; i < counter_names.size(); ++i) add(counters.sum[i], now[i] - counters.at_open[i]);
    put(counters.was_read, true);
  }

  /// Gives up for good; for use in `open`.
  bool refuse(const string& reason) {
    fail(reason);
    return false;
  }
};

}  // namespace fp::measure::detail
