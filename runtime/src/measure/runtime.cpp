// libflowprobe_rt.so.1, the one measuring runtime of a process, as a single unit:
//
//   c++ -std=c++17 -O1 -fPIC -shared -fvisibility=hidden -pthread -I include src/measure/runtime.cpp
//       -o libflowprobe_rt.so.1 -Wl,-soname,libflowprobe_rt.so.1 -Wl,-z,nodelete -ldl
#include "clock.cpp"
#include "control.cpp"
#include "data.cpp"
#include "energy.cpp"
#include "flush.cpp"
#include "journal.cpp"
#include "kokkos.cpp"
#include "lifetime.cpp"
#include "likwid.cpp"
#include "memory.cpp"
#include "papi.cpp"
#include "probes.cpp"
#include "registry.cpp"
#include "report.cpp"
#include "settings.cpp"
#include "support.cpp"
#include "tool.cpp"
