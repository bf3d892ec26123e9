// What is noted about sampled calls besides their samples: their sizes, and what the system did for them.
#include <limits.h>
#include <sys/resource.h>

#include "hotspots.hpp"

namespace fp::measure::detail {

/// Calling threads write it without a lock, so of two calls that end at once, one may be lost.
struct Calls {
  struct Size {
    long least = LONG_MAX, most = LONG_MIN;
  };
  vector<string> names;
  vector<Size> sizes;
  bool has_sizes = false;
  KernelWork first{}, later{};  // in each thread's first call, and in the others
};

static Calls& calls_of(Source& source) {
  if (Calls* known = __atomic_load_n(&source.calls, __ATOMIC_ACQUIRE)) return *known;
  Lock lock(registry_mutex);
  if (!source.calls) __atomic_store_n(&source.calls, new Calls, __ATOMIC_RELEASE);
  return *source.calls;
}

KernelWork kernel_work() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {static_cast<u64>(usage.ru_minflt), (usage.ru_stime.tv_sec * u64{1000000} + usage.ru_stime.tv_usec) * 1000};
}

void add_kernel_work(Row& row, bool is_first) {
  const KernelWork now = kernel_work(), before = row.kernel_at_open;
  if (now.faults < before.faults || now.ns < before.ns) return;  // the call has forked
  KernelWork& sum = is_first ? calls_of(*row.source).first : calls_of(*row.source).later;
  add(sum.faults, now.faults - before.faults), add(sum.ns, now.ns - before.ns);
}

void reset_calls(Source& source) {
  if (!source.calls) return;
  for (Calls::Size& size : source.calls->sizes) put(size.least, LONG_MAX), put(size.most, LONG_MIN);
  for (KernelWork* sum : {&source.calls->first, &source.calls->later}) put(sum->faults, u64{0}), put(sum->ns, u64{0});
}

string calls_json(const Source& source) {
  const Calls* calls = source.calls;
  if (!calls) return "";
  string sizes;
  for (size_t i = 0; i < calls->sizes.size(); ++i) {
    const long least = peek(calls->sizes[i].least), most = peek(calls->sizes[i].most);
    if (least <= most) append_item(sizes, json_string(calls->names[i]) + format(":[%ld,%ld]", least, most));
  }
  return ",\"sizes\":{" + sizes + format("},\"system\":[[%lu,%lu],[%lu,%lu]]", peek(calls->first.faults), peek(calls->first.ns),
                                         peek(calls->later.faults), peek(calls->later.ns));
}

}  // namespace fp::measure::detail

void fp::measure::note_sizes(Activity& activity, const char* names, const long* values, u32 count) noexcept {
  using namespace detail;
  Calls& calls = calls_of(*static_cast<Row*>(activity.cell)->source);
  if (!__atomic_load_n(&calls.has_sizes, __ATOMIC_ACQUIRE)) {
    Lock lock(registry_mutex);
    if (!calls.has_sizes) calls.names = split(names, ' '), calls.names.resize(count), calls.sizes.resize(count);
    __atomic_store_n(&calls.has_sizes, true, __ATOMIC_RELEASE);
  }
  for (u32 i = 0; i < count; ++i) {
    if (values[i] < peek(calls.sizes[i].least)) put(calls.sizes[i].least, values[i]);
    if (values[i] > peek(calls.sizes[i].most)) put(calls.sizes[i].most, values[i]);
  }
}
