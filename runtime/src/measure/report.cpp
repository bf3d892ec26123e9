// Writes figures as the JSON of docs/report-format.md.
#include <math.h>
#include <sys/resource.h>

#include "state.hpp"

namespace fp::measure::detail {

/// A number as JSON, whatever the locale's decimal point is.
static string json_number(double value) {
  if (!isfinite(value)) return "0";
  string text = format("%.17g", value);
  for (char& character : text) character = character == ',' ? '.' : character;
  return text;
}

static bool has_run(const Row& row) {
  return !row.is_stale() && (row.has_samples() || peek(row.skipped) || peek(row.dropped));
}

bool has_figures(const Module& module) {
  for (const Source* source : module.sources) {
    if (has_samples(*source)) return true;
    for (const Row* row : source->rows) {
      if (source->instrument->reports && has_run(*row)) return true;
    }
  }
  return false;
}

static void append_if_positive(string& json, const char* key, double value) {
  if (value > 0) json += format(",\"%s\":%s", key, json_number(value).c_str());
}

static void append_counters(string& json, const Row& row) {
  const Instrument& instrument = *row.source->instrument;
  if (!row.counters || !peek(row.counters->was_read) || instrument.failure()) return;
  if (!__atomic_load_n(&instrument.is_started, __ATOMIC_ACQUIRE)) return;
  json += format(",\"%s\":{", instrument.counters_key);
  for (size_t i = 0; i < instrument.counter_names.size(); ++i) {
    const double count = instrument.count(*row.counters, i);
    if (!isnan(count)) append_item(json, json_string(instrument.counter_names[i]) + ":" + json_number(count));
  }
  json += '}';
}

static void append_messages(string& json, const Row& row) {
  const MessageBin* bins = __atomic_load_n(&row.messages, __ATOMIC_ACQUIRE);
  if (!bins) return;
  json += ",\"message_sizes\":[";
  for (u32 bin = 0; bin < message_bin_count; ++bin) {
    if (const u64 calls = peek(bins[bin].calls)) {
      append_item(json, format("[%u,%lu,%lu,%lu]", bin, calls, peek(bins[bin].bytes), peek(bins[bin].total_ns)));
    }
  }
  json += ']';
}

static string row_json(const Row& row) {
  string histogram;
  u64 measured = 0;
  for (u32 bucket = 0; bucket < bucket_count; ++bucket) {
    if (const u64 count = row.executions_in(bucket)) {
      measured += count;
      append_item(histogram, format("[%u,%lu]", bucket, count));
    }
  }
  const u64 total = peek(row.total_ns), dropped = peek(row.dropped), shortest = peek(row.min_ns);
  string json = format(
      "\n{\"site\":%u,\"thread\":%u,\"count\":%lu,\"sampled\":%lu,\"total_ns\":%lu,\"min_ns\":%lu,\"max_ns\":%lu,"
      "\"histogram\":[%s]",
      row.site().id, row.thread->id, measured + peek(row.skipped) + dropped, measured, total,
      shortest == ~u64{0} ? 0 : shortest, peek(row.max_ns), histogram.c_str());
  if (row.source->instrument->provider == "timer" && !row.source->sampling.is_on()) {
    const long self = static_cast<long>(peek(row.self_ns));  // rounding can take it just below 0
    json += format(",\"self_ns\":%ld", self < 0 ? 0 : self);
  }
  append_if_positive(json, "bytes", peek(row.work.bytes));
  append_if_positive(json, "distinct_bytes", peek(row.work.distinct_bytes));
  append_if_positive(json, "flops", peek(row.work.flops));
  append_if_positive(json, "dropped", dropped);
  append_if_positive(json, "wait_ns", peek(row.wait_ns));
  append_counters(json, row);
  append_messages(json, row);
  return json + '}';
}

static string source_json(const Source& source) {
  const Instrument& instrument = *source.instrument;
  string json = format("\n{\"id\":%u,\"provider\":%s,\"clock\":%s", source.id, json_string(instrument.provider).c_str(),
                       json_string(source.clock).c_str());
  if (source.sampling.every > 1) json += format(",\"sampling\":{\"every\":%lu}", source.sampling.every);
  if (source.sampling.probability < 1) {
    json += format(",\"sampling\":{\"probability\":%s,\"seed\":%lu}", json_number(source.sampling.probability).c_str(),
                   settings().seed);
  }
  if (instrument.failure()) json += ",\"unavailable\":" + json_string(*instrument.failure());
  if (instrument.provider == "memory" && source.module->memory) json += ",\"memory\":" + memory_json(*source.module->memory);
  if (instrument.provider == "hotspots") json += ",\"samples\":" + samples_json(source);
  string too_fine;
  for (const u32 site : source.too_fine) append_item(too_fine, format("%u", site));
  if (!too_fine.empty()) json += ",\"too_fine\":[" + too_fine + ']';
  json += ",\"rows\":[";
  for (const Row* row : source.rows) {
    if (has_run(*row) && !source.is_too_fine(row->site().id)) append_item(json, row_json(*row));
  }
  return json + "]}";
}

string module_json(const Module& module) {
  string json = format("\n{\"name\":%s,\"description\":\"%s\",\"channels\":[", json_string(module.name).c_str(),
                       module.description_id.c_str());
  for (const Source* source : module.sources) {
    if (source->instrument->reports) append_item(json, source_json(*source));
  }
  return json + "]}";
}

/// The processor's name, where the system gives one.
struct ProcessorName {
  ProcessorName() {
    FILE* file = fopen("/proc/cpuinfo", "re");
    char line[256], found[256];
    for (int i = 0; file && i < 32 && name.empty() && fgets(line, sizeof line, file); ++i) {
      if (sscanf(line, "model name : %255[^\n]", found) == 1) name = found;
    }
    if (file) fclose(file);
  }
  string name;
};

static string process_json() {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  string json = format("{\"host\":%s,\"pid\":%d,\"program\":%s,\"elapsed_ns\":%lu,\"cpu_ns\":%lu,\"peak_rss_bytes\":%ld",
                       json_string(host).c_str(), getpid(), json_string(program_invocation_short_name).c_str(),
                       process_clock().now(), system_ns(CLOCK_PROCESS_CPUTIME_ID), usage.ru_maxrss * 1024);
  const string& processor = immortal<ProcessorName>().name;
  if (!processor.empty()) json += ",\"cpu\":" + json_string(processor);
  json += format(",\"threads\":%ld,\"cpus\":%ld", settings().threads, sysconf(_SC_NPROCESSORS_ONLN));
  if (settings().rank >= 0) json += format(",\"rank\":%ld", settings().rank);
  if (settings().rank >= 0 && settings().ranks > settings().rank) json += format(",\"ranks\":%ld", settings().ranks);
  return json + '}';
}

string report_json(const string& modules, bool complete, const char* label, const string& timeline, const string& journal) {
  const Clock& clock = process_clock();
  const ProbeCost& cost = immortal<ProbeCost>();
  string json = format("{\"format\":\"flowprobe-report\",\"version\":1,\"complete\":%s,\n\"process\":%s,\n",
                       complete ? "true" : "false", process_json().c_str());
  const u64 now_ns = clock.now(), unix_ns = system_ns(CLOCK_REALTIME);
  json += format("\"clock\":{\"source\":\"%s\",\"anchors\":[[0,%lu],[%lu,%lu]]},\n", clock.source, clock.unix_origin_ns,
                 now_ns, unix_ns);
  json += format("\"probe_cost_ns\":%s,\"probe_bias_ns\":%s,\n", json_number(cost.cost_ns).c_str(),
                 json_number(cost.bias_ns).c_str());
  if (label) json += "\"label\":" + json_string(label) + ",\n";
  if (!timeline.empty()) json += "\"timeline\":" + json_string(timeline) + ",\n";
  if (!journal.empty()) json += "\"journal\":" + json_string(journal) + ",\n";
  string given;
  for (const string& message : warnings()) append_item(given, json_string(message));
  if (!given.empty()) json += "\"warnings\":[" + given + "],\n";
  return json + "\"modules\":[" + modules + "]}\n";
}

}  // namespace fp::measure::detail
