// How generated code fails.
#pragma once

#include "compiler.hpp"

namespace fp {

// A failure of the running graph. The exported functions catch it and keep the message.
struct Error {
  char message[512];
};

[[noreturn]] __attribute__((cold, format(printf, 1, 2))) inline void fail(const char* format, ...) {
  Error error;
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  __builtin_vsnprintf(error.message, sizeof error.message, format, arguments);
  __builtin_va_end(arguments);
  throw error;
}

}  // namespace fp
