// Reads the environment. A value that makes no sense gets a warning and the default.
#include <strings.h>

#include "state.hpp"

namespace fp::measure::detail {

static void warn_about_value(const char* name, const char* expected) {
  warn(name, format("ignoring %s=%s: expected %s", name, variable(name).c_str(), expected));
}

static bool is_one_of(const string& word, const char* words) {
  for (const string& candidate : split(words, ' ')) {
    if (strcasecmp(word.c_str(), candidate.c_str()) == 0) return true;
  }
  return false;
}

static bool means_off(const string& word) { return is_one_of(word, "0 off no false"); }
static bool means_on(const string& word) { return is_one_of(word, "1 on yes true"); }

static bool flag(const char* name) {
  const string value = variable(name);
  if (!value.empty() && !means_on(value) && !means_off(value)) warn_about_value(name, "on or off");
  return means_on(value);
}

static bool parse_number(const string& text, double& number) {
  char* end;
  number = strtod(text.c_str(), &end);
  return !text.empty() && *end == 0 && number >= 0 && number < 1e18;
}

static long first_number_of(const char* names) {
  double number;
  for (const string& name : split(names, ' ')) {
    if (parse_number(variable(name.c_str()), number)) return static_cast<long>(number);
  }
  return -1;
}

/// Whether `rank` is in a list such as `0,4-7,0-9999:100`.
static bool selects(const string& list, long rank) {
  bool found = false;
  for (const string& item : split(list, ',')) {
    long first = -1, last = -1, step = 1;
    int used = 0;
    const int fields = sscanf(item.c_str(), "%ld%n-%ld%n:%ld%n", &first, &used, &last, &used, &step, &used);
    if (fields == 1) last = first;
    if (item[used] != 0 || first < 0 || last < first || step < 1) {
      warn_about_value("FLOWPROBE_RANKS", "a list such as 0,4-7,0-9999:100");
      return true;
    }
    found |= rank >= first && rank <= last && (rank - first) % step == 0;
  }
  return found;
}

Settings::Settings() {
  const string main_switch = variable("FLOWPROBE");
  starts_on = !means_off(main_switch);
  if (starts_on && !means_on(main_switch)) providers = split(main_switch, ',');
  report_dir = variable("FLOWPROBE_REPORT_DIR");
  report_dir = absolute(report_dir.empty() ? "flowprobe-reports" : report_dir);
  timeline = flag("FLOWPROBE_TIMELINE");
  separates_waiting = flag("FLOWPROBE_MPI_WAIT");
  const string journal_switch = variable("FLOWPROBE_JOURNAL");
  journal = flag("FLOWPROBE_JOURNAL") ? on : means_off(journal_switch) ? off : automatic;
  sample = variable("FLOWPROBE_SAMPLE");
  seed = number_setting("FLOWPROBE_SEED", 0);
  const string period = variable("FLOWPROBE_FLUSH_SECONDS");
  if (!period.empty() && !parse_number(period, flush_seconds)) {
    warn_about_value("FLOWPROBE_FLUSH_SECONDS", "a number of seconds, or 0 for never");
    flush_seconds = 10;
  }
  rank = first_number_of(
      "FLOWPROBE_RANK OMPI_COMM_WORLD_RANK MV2_COMM_WORLD_RANK PMIX_RANK PMI_RANK PMI_ID FLUX_TASK_RANK "
      "PALS_RANKID ALPS_APP_PE");
  ranks = first_number_of("OMPI_COMM_WORLD_SIZE MV2_COMM_WORLD_SIZE PMI_SIZE FLUX_JOB_SIZE");
  cpu_set_t allowed{};
  sched_getaffinity(getpid(), sizeof allowed, &allowed);
  threads = atol(variable("OMP_NUM_THREADS").c_str());
  if (threads < 1) threads = CPU_COUNT(&allowed);
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, but only `srun` makes a step. Slurm's own steps have huge ids.
  const long step = first_number_of("SLURM_STEP_ID SLURM_STEPID SLURM_STEP_NUM_TASKS");
  if (step >= 0 && step < 0xfffffff0) {
    if (rank < 0) rank = first_number_of("SLURM_PROCID");
    if (ranks < 0) ranks = first_number_of("SLURM_STEP_NUM_TASKS SLURM_NTASKS");
  }
  const string selection = variable("FLOWPROBE_RANKS");
  if (!selection.empty()) rank_is_selected = selects(selection, rank < 0 ? 0 : rank);
}

bool Settings::lists(const string& provider) const {
  bool listed = providers.empty();
  for (const string& name : providers) {
    listed |= is_one_of(name, provider.c_str()) || (is_one_of(name, "auto") && is_one_of(provider, "hotspots gpu-events"));
  }
  return listed;
}

Sampling Settings::sampling(const string& provider, bool by_default) const {
  double general = 1, own = 0;
  for (const string& item : split(sample, ',')) {
    const size_t equals = item.find('=');
    double rate;
    if (!parse_number(item.substr(equals + 1), rate) || rate < 1e-12 || (rate > 1 && rate != static_cast<u64>(rate))) {
      warn_about_value("FLOWPROBE_SAMPLE", "N for every Nth, a probability below 1, or a list such as 10,papi=0.01");
      return {};
    }
    if (equals == string::npos && by_default) general = rate;
    if (equals != string::npos && item.substr(0, equals) == provider) own = rate;
  }
  const double rate = own > 0 ? own : general;
  return rate < 1 ? Sampling{1, rate} : Sampling{static_cast<u64>(rate), 1};
}

}  // namespace fp::measure::detail

namespace fp::measure {

u64 number_setting(const char* name, u64 otherwise) noexcept {
  const std::string text = detail::variable(name);
  if (text.empty()) return otherwise;
  if (text.size() < 20 && text.find_first_not_of("0123456789") == text.npos) return strtoull(text.c_str(), nullptr, 10);
  detail::warn_about_value(name, "a whole number");
  return otherwise;
}

bool separates_waiting() noexcept { return detail::settings().separates_waiting; }
void warn_once(const char* message) noexcept { detail::warn(message, message); }

}  // namespace fp::measure
