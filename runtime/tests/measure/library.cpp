// A small measured library, written the way generated ones are, for loading and unloading.
#include "flowprobe/measure.hpp"

using namespace fp::measure;

static char name[32] = "unnamed";
static const SiteInfo sites[] = {{0, "sdfg", "whole", 0, -1, -1, "", 0}};
static const Library library{name, name, sites, 1};
static Channel timer{&library, "timer"};

extern "C" __attribute__((visibility("default"))) void call(int number) {
  __builtin_snprintf(name, sizeof name, "\"library %d\"", number);
  Timer probe{timer, 0};
}
