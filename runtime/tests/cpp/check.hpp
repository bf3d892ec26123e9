// Assertions for the header tests: each failure is printed, and makes `finish` return 1.
#pragma once

#include <cstdio>

inline int failures = 0;

#define CHECK(...) \
  ((__VA_ARGS__) ? void() : void((++failures, std::printf("%s:%d: %s\n", __FILE__, __LINE__, #__VA_ARGS__))))

inline int finish() { return failures == 0 ? 0 : 1; }
