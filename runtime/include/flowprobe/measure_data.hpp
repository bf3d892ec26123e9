// The `data` provider: saves and restores containers and symbols in the files of DaCe's data reports.
#pragma once

#include "measure.hpp"

#pragma GCC visibility push(default)
namespace fp::measure {

/// A container at one access node. `layout` holds the shape and then the strides.
struct Capture {
  const char* name;
  const char* node;  // "CFG_STATE_NODE"
  void* pointer;
  u64 element_size;
  u32 rank;
  const __INT64_TYPE__* layout;
  // Set in a library that uses a GPU; `copy` only for device memory.
  void (*wait_for_device)();
  bool (*copy)(void* target, const void* source, u64 bytes, bool to_device);
};

void start_captures(Channel& channel) noexcept;
void restore_from(Channel& channel, const char* folder) noexcept;
void save_data(Channel& channel, const Capture& capture) noexcept;
void restore_data(Channel& channel, const Capture& capture) noexcept;
void save_number(Channel& channel, const char* name, const char* state, long double value, int digits) noexcept;
bool restore_number(Channel& channel, const char* name, const char* state, long double& value) noexcept;

}  // namespace fp::measure
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
namespace fp::measure {

template <class T>
void save_symbol(Channel& channel, const char* name, const char* state, T value) noexcept {
  const bool is_whole = static_cast<T>(0.5) == static_cast<T>(0);
  save_number(channel, name, state, static_cast<long double>(value), is_whole ? 20 : sizeof(T) > 4 ? 17 : 9);
}

template <class T>
void restore_symbol(Channel& channel, const char* name, const char* state, T& symbol) noexcept {
  long double value;
  if (restore_number(channel, name, state, value)) symbol = static_cast<T>(value);
}

}  // namespace fp::measure
#pragma GCC visibility pop
