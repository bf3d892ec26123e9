// The functions of flowprobe/measure_control.h.
#include "flowprobe/measure_control.h"
#include "state.hpp"

namespace fp::measure::detail {

static vector<Module*> modules_named(const char* library) {
  vector<Module*> found;
  for (Module* module : registry().modules) {
    if (!library || module->name == library) found.push_back(module);
  }
  return found;
}

/// The choices that a control for `library` changes.
static vector<Choice*> choices_named(const char* library) {
  Registry& all = registry();
  if (library && &choice_for(library) == &all.fallback) {
    all.choices.push_back(all.fallback);
    all.choices.back().library = library;
  }
  vector<Choice*> found;
  if (!library) found.push_back(&all.fallback);
  for (Choice& choice : all.choices) {
    if (!library || choice.library == library) found.push_back(&choice);
  }
  return found;
}

static void apply_switches(const char* library) {
  for (Module* module : modules_named(library)) {
    for (Source* source : module->sources) apply_switch(*source);
  }
}

/// Forgets a sink that no library uses any more.
static void drop_if_unused(Sink* sink) {
  Lock lock(registry_mutex);
  for (const Module* module : registry().modules) {
    if (module->sink == sink) return;
  }
  vector<Sink*>& sinks = registry().sinks;
  for (Sink*& entry : sinks) {
    if (entry == sink) entry = sinks.back();
  }
  sinks.pop_back();
  if (sink->timeline >= 0) close(sink->timeline);
  if (sink->journal >= 0) close(sink->journal);
  delete sink;
}

/// If the old folder can't be written, the figures move along instead of being lost.
static bool move_module(Module& module, const string& folder) {
  Sink* old = module.sink;
  if (old->folder == folder) return true;
  const bool written = flush_sink(*old, true);
  {
    Lock lock(registry_mutex);
    if (written && !old->written_id.empty() && has_figures(module)) {
      append_item(old->departed, module_json(module));
      reset(module);
    }
    module.sink = sink_for(folder);
  }
  drop_if_unused(old);
  return written;
}

static u64 bucket_start(u32 bucket) { return bucket < 8 ? bucket : u64{8 + bucket % 8} << (bucket / 8 - 1); }

static u64 quantile(const u64* histogram, const flowprobe_figures& figures, double share) {
  u32 bucket = 0;
  for (u64 seen = histogram[0]; bucket + 1 < bucket_count && seen < share * figures.sampled;) seen += histogram[++bucket];
  const u64 middle = (bucket_start(bucket) + bucket_start(bucket + 1)) / 2;
  return middle < figures.min_ns ? figures.min_ns : middle > figures.max_ns ? figures.max_ns : middle;
}

static flowprobe_figures sum_threads(const Source& source, const vector<const Row*>& rows) {
  const flowprobe_tool_site& site = rows[0]->site();
  flowprobe_figures sum{site.library, source.instrument->provider.c_str(), site.kind, site.name, site.id,
                        0, 0, 0, ~u64{0}, 0, 0, 0, 0};
  u64 histogram[bucket_count] = {};
  for (const Row* row : rows) {
    for (u32 bucket = 0; bucket < bucket_count; ++bucket) histogram[bucket] += row->executions_in(bucket);
    sum.count += peek(row->skipped) + peek(row->dropped);
    sum.total_ns += peek(row->total_ns);
    sum.self_ns += peek(row->self_ns);
    if (peek(row->min_ns) < sum.min_ns) sum.min_ns = peek(row->min_ns);
    if (peek(row->max_ns) > sum.max_ns) sum.max_ns = peek(row->max_ns);
  }
  for (u64 count : histogram) sum.sampled += count;
  sum.count += sum.sampled;
  if (sum.min_ns > sum.max_ns) sum.min_ns = sum.max_ns;
  if (source.sampling.is_on() || sum.self_ns > sum.total_ns) sum.self_ns = 0;
  sum.median_ns = quantile(histogram, sum, 0.5);
  sum.p99_ns = quantile(histogram, sum, 0.99);
  return sum;
}

static void collect_figures(const Source& source, vector<flowprobe_figures>& found) {
  vector<vector<const Row*>> by_slot(source.module->sites.size());
  for (const Row* row : source.rows) {
    if (!row->is_stale() && !source.is_too_fine(row->site().id)) by_slot[row->slot].push_back(row);
  }
  for (const vector<const Row*>& rows : by_slot) {
    if (rows.empty()) continue;
    const flowprobe_figures figures = sum_threads(source, rows);
    if (figures.count) found.push_back(figures);
  }
}

}  // namespace fp::measure::detail

using namespace fp::measure::detail;

void flowprobe_enable(const char* library, int on) {
  Lock lock(registry_mutex);
  for (Choice* choice : choices_named(library)) choice->is_on = on;
  apply_switches(library);
}

void flowprobe_set_timeline(const char* library, int on) {
  Lock lock(registry_mutex);
  for (Choice* choice : choices_named(library)) choice->has_timeline = on;
  apply_switches(library);
}

void flowprobe_reset(const char* library) {
  Lock lock(files_mutex);
  vector<Module*> modules;
  {
    Lock inner(registry_mutex);
    modules = modules_named(library);
    for (Module* module : modules) reset(*module);
  }
  take_timeline(modules, "", "");
}

int flowprobe_flush(void) { return flush_all(true) ? 0 : -1; }

int flowprobe_set_report_dir(const char* library, const char* dir) {
  if (!dir || !*dir) return -1;
  const string folder = absolute(dir);
  Lock lock(files_mutex);
  drain_timelines();
  vector<Module*> modules;
  {
    Lock inner(registry_mutex);
    for (Choice* choice : choices_named(library)) choice->report_dir = folder;
    modules = modules_named(library);
  }
  bool written = true;
  for (Module* module : modules) written &= move_module(*module, folder);
  return written ? 0 : -1;
}

int flowprobe_save(const char* library, const char* dir, const char* label) {
  static unsigned long saved = 0;
  Lock lock(files_mutex);
  vector<Module*> modules;
  string figures;
  {
    Lock inner(registry_mutex);
    for (Module* module : modules_named(library)) {
      if (has_figures(*module)) modules.push_back(module), append_item(figures, module_json(*module));
    }
  }
  if (modules.empty()) return 0;
  const Sink& home = *modules[0]->sink;
  const string folder = dir && *dir ? dir : home.folder, stem = format("%s-%06lu", home.stem.c_str(), ++saved);
  if (!write_report(folder, stem + ".json", modules, report_json(figures, true, label, ""))) return -1;
  if (take_timeline(modules, folder, stem)) {  // only now that the folder is known to take files
    write_report(folder, stem + ".json", modules, report_json(figures, true, label, stem + ".timeline"));
  }
  {
    Lock inner(registry_mutex);
    for (Module* module : modules) reset(*module);
  }
  for (Module* module : modules) {  // the running report must not count these executions too
    if (!module->sink->written_id.empty()) flush_sink(*module->sink, true);
  }
  return 0;
}

size_t flowprobe_read(const char* library, flowprobe_figures* figures, size_t capacity) {
  vector<flowprobe_figures> found;
  Lock lock(registry_mutex);
  for (const Module* module : modules_named(library)) {
    for (const Source* source : module->sources) {
      if (source->instrument->reports) collect_figures(*source, found);
    }
  }
  for (size_t i = 0; figures && i < found.size() && i < capacity; ++i) figures[i] = found[i];
  return found.size();
}

void flowprobe_set_data_dir(const char* library, const char* dir) {
  Lock lock(registry_mutex);
  for (Choice* choice : choices_named(library)) choice->data_dir = dir && *dir ? absolute(dir) : "";
}
