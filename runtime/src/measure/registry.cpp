// Takes in libraries, channels and threads when their first probe runs.
#include "state.hpp"

namespace fp::measure {
const Gate unattached{~u32{0}};
__thread ThreadTable this_thread;
}  // namespace fp::measure

namespace fp::measure::detail {

pthread_mutex_t startup_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t files_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;

void Instrument::fail(const string& reason) {
  const string *expected = nullptr, *kept = new string(reason);
  if (!__atomic_compare_exchange_n(&failure_, &expected, kept, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) delete kept;
  warn(provider, provider + ": " + reason, !reports);  // a channel in a report has the reason itself
}

double Instrument::count(const Counters& counters, size_t index) const { return peek(counters.sum[index]); }

static Instrument* make_instrument(const string& provider) {
  if (provider == "energy") return make_energy();
  if (provider == "hotspots") return make_hotspots();
  if (provider == "kokkos") return make_kokkos();
  if (provider == "likwid") return make_likwid();
  if (provider == "likwid-gpu") return make_likwid_gpu();
  if (provider == "memory") return make_memory();
  if (provider == "papi") return make_papi();
  if (provider == "perf") return make_perf();
  if (provider == "tool") return make_tool();
  auto* clock_only = new Instrument;
  clock_only->reports = provider != "data";
  clock_only->measures_every_execution = provider == region_provider;
  return clock_only;
}

static Instrument* instrument_for(const string& provider) {
  for (Instrument* known : registry().instruments) {
    if (known->provider == provider) return known;
  }
  Instrument* made = make_instrument(provider);
  made->provider = provider;
  registry().instruments.push_back(made);
  return made;
}

const Choice& choice_for(const string& library) {
  for (const Choice& choice : registry().choices) {
    if (choice.library == library) return choice;
  }
  return registry().fallback;
}

Sink* sink_for(const string& folder) {
  for (Sink* sink : registry().sinks) {
    if (sink->folder == folder) return sink;
  }
  auto* sink = new Sink;
  sink->folder = folder;
  sink->stem = unique_stem();
  registry().sinks.push_back(sink);
  return sink;
}

static string description_of(const Library& library) {
  string text = library.description;
  for (const auto& [description, member] : registry().additions) {
    if (description == library.description) text.insert(1, member + ",");
  }
  return text;
}

static bool is_copy_of(const Module& module, const Library& library) {
  if (module.name != library.name || module.sites.size() != library.site_count) return false;
  for (u32 slot = 0; slot < library.site_count; ++slot) {
    if (module.sites[slot].id != library.sites[slot].id) return false;
  }
  return module.description == description_of(library);
}

static Module& module_for(const Library& library) {
  for (Module* known : registry().modules) {
    if (is_copy_of(*known, library)) return *known;
  }
  auto* module = new Module;
  module->id = registry().modules.size();
  module->name = library.name;
  module->description = description_of(library);
  module->description_id = content_id(module->description);
  module->sink = sink_for(choice_for(module->name).report_dir);
  for (u32 slot = 0; slot < library.site_count; ++slot) {
    const SiteInfo& site = library.sites[slot];
    module->sites.push_back({sizeof(flowprobe_tool_site), module->name.c_str(), strdup(site.kind), strdup(site.name),
                             strdup(site.file), site.id, site.line, site.cfg_id, site.state_id, site.node_id, 0});
  }
  registry().modules.push_back(module);
  return *module;
}

void apply_switch(Source& source) {
  Module& module = *source.module;
  const string& provider = source.instrument->provider;
  const bool is_allowed = provider == region_provider ? settings().rank_is_selected : settings().allows(provider);
  const bool is_on = choice_for(module.name).is_on && is_allowed;
  put(source.first_cell, is_on ? source.base : 0);
  const bool has_timeline = choice_for(module.name).has_timeline && source.instrument->has_timeline;
  put(source.has_timeline, has_timeline);
  for (Row* row : source.rows) {
    has_timeline ? __atomic_fetch_or(&row->detour, traced, __ATOMIC_RELAXED) : __atomic_fetch_and(&row->detour, ~traced, __ATOMIC_RELAXED);
  }
  if (!is_on && module.memory && source.instrument->provider == "memory") forget_live_memory(*module.memory);
}

static Source& source_for(const Channel& channel) {
  Module& module = module_for(*channel.library);
  for (Source* known : module.sources) {
    if (known->instrument->provider == channel.provider && known->clock == channel.clock) return *known;
  }
  auto* source = new Source;
  source->id = registry().sources.size();
  source->base = registry().next_cell;
  source->module = &module;
  source->instrument = instrument_for(channel.provider);
  source->clock = channel.clock;
  source->sampling = settings().sampling(channel.provider, source->instrument->samples_by_default);
  if (source->instrument->measures_every_execution) source->sampling = {};
  apply_switch(*source);
  registry().next_cell += module.sites.size();
  registry().sources.push_back(source);
  module.sources.push_back(source);
  return *source;
}

Source& attach(Channel& channel) {
  const Gate* gate = __atomic_load_n(&channel.gate, __ATOMIC_ACQUIRE);
  if (gate == &unattached) {
    watch_process();
    Lock lock(registry_mutex);
    gate = &source_for(channel);
    __atomic_store_n(&channel.gate, gate, __ATOMIC_RELEASE);
  }
  return *static_cast<Source*>(const_cast<Gate*>(gate));
}

void reset(Module& module) {
  for (Source* source : module.sources) {
    add(source->epoch, u32{1});
    reset_samples(*source);
    for (Row* row : source->rows) __atomic_fetch_or(&row->detour, stale, __ATOMIC_RELEASE);
  }
  if (module.memory) reset_memory(*module.memory);
}

static void release_thread(void* record) {
  this_thread = {};
  Lock lock(registry_mutex);
  static_cast<Thread*>(record)->is_taken = false;
}

struct ThreadKey {
  ThreadKey() { pthread_key_create(&key, release_thread); }
  pthread_key_t key;
};

static Thread& take_thread_record() {
  for (Thread* thread : registry().threads) {
    if (!thread->is_taken) return thread->is_taken = true, *thread;
  }
  auto* thread = new Thread;
  thread->id = registry().threads.size();
  registry().threads.push_back(thread);
  return *thread;
}

static Thread& current_thread() {
  const pthread_key_t key = immortal<ThreadKey>().key;
  if (!pthread_getspecific(key)) pthread_setspecific(key, &take_thread_record());
  return *static_cast<Thread*>(pthread_getspecific(key));
}

static Row* make_row(Source& source, u32 slot, Thread& thread) {
  struct alignas(128) PaddedRow : Row {};  // threads must not share a cache line
  Row* row = new PaddedRow();
  row->source = &source;
  row->thread = &thread;
  row->slot = slot;
  row->ns_per_tick = process_clock().ns_per_tick;
  row->detour = stale;
  if (source.sampling.is_on()) row->detour |= sampled;
  if (source.has_timeline) row->detour |= traced;
  if (!process_clock().uses_counter) row->detour |= slow_clock;
  if (source.instrument->counters_key) row->counters = new Counters();
  source.rows.push_back(row);
  return row;
}

Row* existing_row(const Source& source, u32 slot) {
  const u64 index = u64{source.base} + slot;
  return index < this_thread.size ? static_cast<Row*>(this_thread.cells[index]) : nullptr;
}

Row* row_of(Source& source, u32 slot) {
  if (Row* row = existing_row(source, slot)) return row;
  if (slot >= source.module->sites.size()) return nullptr;
  Lock lock(registry_mutex);
  Thread& thread = current_thread();
  thread.cells.resize(registry().next_cell);
  this_thread.cells = thread.cells.data();
  this_thread.size = thread.cells.size();
  Cell*& cell = thread.cells[source.base + slot];
  if (!cell) cell = make_row(source, slot, thread);
  return static_cast<Row*>(cell);
}

}  // namespace fp::measure::detail

void fp::measure::add_to_description(const char* description, const char* member) {
  detail::Lock lock(detail::registry_mutex);
  auto& all = detail::registry().additions;
  if (member) return all.push_back({description, member});
  for (auto each = all.begin(); each != all.end();) each = each->first == description ? all.erase(each) : each + 1;
}
