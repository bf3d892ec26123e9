// Keeps the figures of a worker process, which may end without running any code of ours: in `_exit`, in `exec`, or by a
// signal. After each call it appends the library's figures to a journal, which is far cheaper than a new report.
#include "state.hpp"

namespace fp::measure::detail {

/// Past this size a new report takes the journal's place.
constexpr u64 journal_limit = 4 << 20;

/// The time that journals may take: this much at once, and a tenth of the time that passes.
constexpr u64 most_credit_ns = 2000000000, credit_divisor = 10;

static bool has_journal = false, has_warned = false;
static u64 in_debt_until_ns = 0;

/// For a process that became a worker before the runtime started in it.
static bool looks_like_a_worker() {
  constexpr unsigned forked_without_exec = 0x40;
  string status, command;
  unsigned flags = 0;
  const size_t name_end = read_file("/proc/self/stat", status) ? status.rfind(')') : string::npos;
  if (name_end != string::npos) sscanf(status.c_str() + name_end, ") %*c %*d %*d %*d %*d %*d %u", &flags);
  // Python's pools also end the workers that they have spawned by a signal.
  read_file("/proc/self/cmdline", command);
  return (flags & forked_without_exec) || command.find("--multiprocessing-fork") != string::npos;
}

void decide_on_journal(bool was_forked) {
  const auto choice = settings().journal;
  put(has_journal, choice == Settings::automatic ? was_forked || looks_like_a_worker() : choice == Settings::on);
  if (was_forked) in_debt_until_ns = 0, has_warned = false;
}

bool keeps_journal() { return peek(has_journal); }

string journal_name(const Sink& sink, u64 number) { return format("%s.%lu.journal", sink.stem.c_str(), number); }

static string journal_path(const Sink& sink) { return sink.folder + "/" + journal_name(sink, sink.journal_number); }

void retire_journal(Sink& sink) {
  if (sink.journal >= 0) close(sink.journal), unlink(journal_path(sink).c_str());
  sink.journal = -1;
  sink.journal_bytes = 0;
  ++sink.journal_number;
}

/// Whether the report on disk and one more line say all that there is to say of `module`.
static bool can_append(const Sink& sink, const Module& module) {
  if (sink.written_complete || sink.written_timeline != (sink.timeline >= 0) || sink.journal_bytes >= journal_limit) return false;
  for (const Module* written : sink.written_modules) {
    if (written == &module) return true;
  }
  return false;
}

static bool append(Sink& sink, const Module& module) {
  if (sink.journal < 0) sink.journal = open(journal_path(sink).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  string line;
  {
    Lock lock(registry_mutex);
    line = module_json(module);
  }
  for (char& character : line) character = character == '\n' ? ' ' : character;
  line += '\n';
  sink.written_id = "the journal is ahead";
  const bool is_written = sink.journal >= 0 && write_all(sink.journal, line.data(), line.size());
  sink.journal_bytes = is_written ? sink.journal_bytes + line.size() : journal_limit;
  return is_written;
}

void add_to_journal(Module& module) {
  drain_timelines();
  Sink& sink = *module.sink;
  if (!can_append(sink, module) || !append(sink, module)) flush_sink(sink, false);
}

static bool is_measuring(const Module& module) {
  Lock lock(registry_mutex);
  for (const Source* source : module.sources) {
    if (source->instrument->reports && peek(source->first_cell)) return true;
  }
  return false;
}

/// Says once, in the report too, that calls are left to the periodic flush.
static void warn_of_arrears(Sink& sink) {
  if (has_warned) return;
  has_warned = true;
  warn("journal", "a worker process makes too many short calls to write its figures after each. Its last calls may be "
                  "missing unless it ends with __dace_exit_NAME or flowprobe_flush; FLOWPROBE_JOURNAL=on writes them all");
  sink.written_id = "a warning is new";
  flush_sink(sink, false);
}

}  // namespace fp::measure::detail

namespace fp::measure {
using namespace detail;

void end_call(Channel& channel) noexcept {
  Module& module = *attach(channel).module;
  end_call_in_region(module);
  if (!keeps_journal() || !is_measuring(module)) return;
  Lock lock(files_mutex);
  if (process_is_exiting()) return;
  const u64 now_ns = process_clock().now();
  const bool is_affordable = in_debt_until_ns < now_ns + credit_divisor * most_credit_ns;
  if (!is_affordable && settings().journal == Settings::automatic) return warn_of_arrears(*module.sink);
  add_to_journal(module);
  in_debt_until_ns = (in_debt_until_ns > now_ns ? in_debt_until_ns : now_ns) + credit_divisor * (process_clock().now() - now_ns);
}

}  // namespace fp::measure
