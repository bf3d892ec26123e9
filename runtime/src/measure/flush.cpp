// Puts reports and timelines on disk.
#include <ctype.h>

#include "state.hpp"

namespace fp::measure::detail {

string unique_stem() {
  static u64 made = 0;
  char host[64] = "";
  gethostname(host, sizeof host - 1);
  for (char* at = host; *at; ++at) *at = isalnum(static_cast<unsigned char>(*at)) ? *at : '_';
  // Containers can agree in host name and pid, so the time and an address are mixed in.
  const string unique = content_id(format("%lu %lu %p %ld stem", __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED),
                                          system_ns(CLOCK_REALTIME), static_cast<void*>(&made), settings().rank));
  return format("flowprobe-%s-%d-%s", host, getpid(), unique.substr(20).c_str());
}

static void warn_unwritable(const string& folder) {
  warn("folder " + folder, format("cannot write reports to %s: %s. The program goes on; set FLOWPROBE_REPORT_DIR to use "
                                  "another folder", folder.c_str(), strerror(errno)));
}

static bool open_timeline(Sink& sink) {
  constexpr char header[16] = {'F', 'P', 'T', 'I', 'M', 'E', 'L', 'N', 1, 0, 0, 0, sizeof(TimelineRecord), 0, 0, 0};
  const string name = sink.stem + ".timeline";
  if (!replace_file(sink.folder, name, string(header, sizeof header))) return false;
  sink.timeline = open((sink.folder + "/" + name).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  return sink.timeline >= 0;
}

/// After one failure the timeline ends for good, since it may end within a record.
static void append_to_timeline(Sink& sink, const TimelineRecord* records, u64 count) {
  if (sink.timeline_failed) return;
  if ((sink.timeline >= 0 || open_timeline(sink)) && write_all(sink.timeline, records, count * sizeof *records)) return;
  warn_unwritable(sink.folder);
  sink.timeline_failed = true;
}

static void drain(Thread& thread, u64 produced, const vector<Sink*>& sink_of_channel) {
  for (u64 start = thread.consumed, end; start < produced; start = end) {
    const TimelineRecord* first = &thread.ring[start % Thread::ring_size];
    Sink* sink = sink_of_channel[first->channel];
    end = start + 1;
    while (end < produced && end % Thread::ring_size != 0 && sink_of_channel[first[end - start].channel] == sink) ++end;
    append_to_timeline(*sink, first, end - start);
  }
  __atomic_store_n(&thread.consumed, produced, __ATOMIC_RELEASE);
}

void drain_timelines() {
  vector<Thread*> threads;
  vector<u64> produced;
  vector<Sink*> sink_of_channel;
  {
    Lock lock(registry_mutex);
    threads = registry().threads;
    for (Thread* thread : threads) produced.push_back(__atomic_load_n(&thread->produced, __ATOMIC_ACQUIRE));
    for (Source* source : registry().sources) sink_of_channel.push_back(source->module->sink);
  }
  for (size_t i = 0; i < threads.size(); ++i) drain(*threads[i], produced[i], sink_of_channel);
}

/// Sends each record of `sink`'s timeline either to `taken` or back to a new timeline of `sink`.
static void split_timeline(Sink& sink, const vector<bool>& is_taken, Sink* taken) {
  const string path = sink.folder + "/" + sink.stem + ".timeline";
  FILE* old = sink.timeline < 0 ? nullptr : fopen(path.c_str(), "re");
  if (!old) return;
  close(sink.timeline);
  sink.timeline = -1;
  unlink(path.c_str());
  fseek(old, 16, SEEK_SET);
  vector<TimelineRecord> block(4096), kept;
  while (const size_t count = fread(block.data(), sizeof block[0], block.size(), old)) {
    size_t moved = 0;
    kept.clear();
    for (size_t i = 0; i < count; ++i) {
      const bool moves = block[i].channel < is_taken.size() && is_taken[block[i].channel];
      moves ? void(block[moved++] = block[i]) : kept.push_back(block[i]);
    }
    if (moved && taken) append_to_timeline(*taken, block.data(), moved);
    if (!kept.empty()) append_to_timeline(sink, kept.data(), kept.size());
  }
  fclose(old);
}

bool take_timeline(const vector<Module*>& modules, const string& folder, const string& stem) {
  drain_timelines();
  vector<bool> is_taken;
  vector<Sink*> sinks;
  {
    Lock lock(registry_mutex);
    is_taken.resize(registry().sources.size());
    for (const Module* module : modules) {
      for (const Source* source : module->sources) is_taken[source->id] = true;
    }
    for (Sink* sink : registry().sinks) {
      bool is_used = false;
      for (const Module* module : modules) is_used |= module->sink == sink;
      if (is_used) sinks.push_back(sink);
    }
  }
  Sink taken{folder, stem, {}, {}};
  for (Sink* sink : sinks) split_timeline(*sink, is_taken, stem.empty() ? nullptr : &taken);
  return taken.timeline >= 0 && close(taken.timeline) == 0;
}

static bool write_description(const string& folder, const Module& module) {
  const string shelf = folder + "/descriptions", name = module.description_id + ".json";
  const bool is_there = access((shelf + "/" + name).c_str(), F_OK) == 0 || replace_file(shelf, name, module.description);
  return is_there && write_line_tables(shelf, module);
}

bool write_report(const string& folder, const string& name, const vector<Module*>& modules, const string& json) {
  bool written = true;
  for (const Module* module : modules) written = written && write_description(folder, *module);
  written = written && replace_file(folder, name, json);
  if (!written) warn_unwritable(folder);
  return written;
}

/// A rank that measured nothing still reports, so that the merge knows that it was there.
static bool is_a_listening_rank(const Module& module) {
  for (const Source* source : module.sources) {
    if (settings().rank >= 0 && source->instrument->reports && peek(source->first_cell)) return true;
  }
  return false;
}

bool flush_sink(Sink& sink, bool complete) {
  vector<Module*> modules;
  string figures = sink.departed;
  bool is_due = !sink.written_id.empty() || !figures.empty() || sink.timeline >= 0;
  {
    Lock lock(registry_mutex);
    for (Module* module : registry().modules) {
      if (module->sink != &sink) continue;
      is_due = is_due || has_figures(*module) || is_a_listening_rank(*module);
      modules.push_back(module);
      append_item(figures, module_json(*module));
    }
  }
  const string timeline = sink.timeline >= 0 ? sink.stem + ".timeline" : "";
  const string id = content_id(figures + timeline);
  if (!is_due || (id == sink.written_id && (sink.written_complete || !complete))) return true;
  const string journal = keeps_journal() ? journal_name(sink, sink.journal_number + 1) : "";
  const string json = report_json(figures, complete, nullptr, timeline, journal);
  if (!write_report(sink.folder, sink.stem + ".json", modules, json)) return false;
  retire_journal(sink);
  sink.written_modules = modules;
  sink.written_timeline = !timeline.empty();
  sink.written_id = id;
  sink.written_complete = complete;
  return true;
}

bool flush_all(bool complete) {
  Lock lock(files_mutex);
  if (!complete && process_is_exiting()) return true;  // the process could end in the middle of it
  drain_timelines();
  vector<Sink*> sinks;
  {
    Lock inner(registry_mutex);
    sinks = registry().sinks;
  }
  bool written = true;
  for (Sink* sink : sinks) written &= flush_sink(*sink, complete);
  return written;
}

}  // namespace fp::measure::detail

namespace fp::measure {
using namespace detail;

/// When hundreds of libraries are closed in a row, most leave the writing to a later flush.
void finish(Channel& channel) noexcept {
  static u64 quiet_until_ns = 0;
  Module& module = *attach(channel).module;
  Lock lock(files_mutex);
  const u64 started_ns = system_ns(CLOCK_MONOTONIC), cpu_ns = system_ns(CLOCK_THREAD_CPUTIME_ID);
  if (started_ns < quiet_until_ns) return keeps_journal() ? add_to_journal(module) : void();
  drain_timelines();
  flush_sink(*module.sink, true);
  const u64 spent_ns = system_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
  if (spent_ns > 5000000) quiet_until_ns = started_ns + 20 * spent_ns;
}

void flush_before_abort() noexcept { flush_all(false); }

}  // namespace fp::measure
