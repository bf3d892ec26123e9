// The `data` provider. A capture is a folder NAME/PLACE_VERSION[.bin], as DaCe's data reports expect.
#include <sys/stat.h>

#include "flowprobe/measure_data.hpp"
#include "state.hpp"

namespace fp::measure::detail {

/// How often each place has been saved or restored.
class Versions {
 public:
  u64 next(const string& place) {
    for (size_t i = 0; i < places_.size(); ++i) {
      if (places_[i] == place) return ++counts_[i];
    }
    places_.push_back(place);
    counts_.push_back(0);
    return 0;
  }

 private:
  vector<string> places_;
  vector<u64> counts_;
};

struct Captures {
  string save_folder, restore_folder;
  Versions saved, restored;
};

void restart_captures(Captures& captures) { captures.save_folder.clear(), captures.saved = {}; }

static Captures& captures_of(Module& module) { return *(module.captures ? module.captures : module.captures = new Captures); }

static string data_root(const Module& module) {
  const string& chosen = choice_for(module.name).data_dir;
  return chosen.empty() ? module.sink->folder + "/data/" + module.name : chosen;
}

/// DaCe names a capture by the millisecond. One that is taken moves this on to the next.
static string new_capture(const string& root) {
  make_folders(root);
  for (u64 stamp = system_ns(CLOCK_REALTIME) / 1000000;; ++stamp) {
    const string folder = format("%s/%lu", root.c_str(), stamp);
    if (mkdir(folder.c_str(), 0777) == 0 || errno != EEXIST) return folder;
  }
}

static string capture_to_restore(const Module& module, const Captures& captures) {
  const string given = variable("FLOWPROBE_RESTORE_DIR"), root = data_root(module);
  if (!given.empty()) return absolute(given);
  string latest = root;
  for (const string& name : list_folder(root)) {
    if (root + "/" + name != captures.save_folder) latest = root + "/" + name;
  }
  return latest;
}

struct CaptureFile {
  string folder, name;
  string path() const { return folder + "/" + name; }
};

/// As in DaCe, versions are `counted_by` access node for arrays and by name for symbols.
static CaptureFile next_file(Source& source, bool saves, const string& name, const char* place, const char* counted_by) {
  Lock lock(registry_mutex);
  Captures& captures = captures_of(*source.module);
  string& folder = saves ? captures.save_folder : captures.restore_folder;
  if (folder.empty()) folder = saves ? new_capture(data_root(*source.module)) : capture_to_restore(*source.module, captures);
  string safe_name = name;
  for (char& character : safe_name) character = character == '/' ? '_' : character;
  return {folder + "/" + safe_name, format("%s_%lu", place, (saves ? captures.saved : captures.restored).next(counted_by))};
}

static string header_of(const Capture& capture) {
  vector<int> numbers{static_cast<int>(capture.rank)};
  for (u32 i = 0; i < 2 * capture.rank; ++i) numbers.push_back(static_cast<int>(capture.layout[i]));
  return string(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int));
}

/// The bytes from the first element to the last, or 0 if it is empty. False if the header can't describe it.
static bool find_size(const Capture& capture, u64& bytes) {
  u64 last = 0;
  bool is_empty = false, fits = true;
  for (u32 i = 0; i < capture.rank; ++i) {
    const long extent = capture.layout[i], stride = capture.layout[capture.rank + i];
    is_empty |= extent <= 0;
    fits &= stride >= 0 && stride <= __INT_MAX__ && extent <= __INT_MAX__;
    last += static_cast<u64>(extent - 1) * stride;
  }
  bytes = is_empty ? 0 : (last + 1) * capture.element_size;
  return fits;
}

static const char* const unfit = "needs a stride that is negative, or a stride or an extent of more than 31 bits";

static void warn_not_saved(const CaptureFile& file, const char* reason) {
  warn("data save", format("data: cannot save %s: %s", file.path().c_str(), reason));
}

static void warn_not_restored(const CaptureFile& file, const char* name, const string& reason) {
  warn("restore " + file.folder, format("data: `%s` keeps its own values, because %s %s", name, file.path().c_str(), reason.c_str()));
}

static string unreadable() { return format("cannot be read (%s)", strerror(errno)); }

}  // namespace fp::measure::detail

namespace fp::measure {
using namespace detail;

void start_captures(Channel& channel) noexcept {
  Module& module = *attach(channel).module;
  Lock lock(registry_mutex);
  captures_of(module) = {};
}

void restore_from(Channel& channel, const char* folder) noexcept {
  Module& module = *attach(channel).module;
  Lock lock(registry_mutex);
  captures_of(module).restore_folder = folder && *folder ? absolute(folder) : "";
  captures_of(module).restored = {};
}

void save_data(Channel& channel, const Capture& capture) noexcept {
  Source& source = attach(channel);
  if (!peek(source.first_cell)) return;
  CaptureFile file = next_file(source, true, capture.name, capture.node, capture.node);
  file.name += ".bin";
  u64 bytes;
  if (!find_size(capture, bytes)) return warn_not_saved(file, (string("it ") + unfit).c_str());
  if (capture.wait_for_device) capture.wait_for_device();
  string staged(capture.copy ? bytes : 0, 0);
  if (capture.copy && !capture.copy(staged.data(), capture.pointer, bytes, false)) {
    return warn_not_saved(file, "the copy from the device failed");
  }
  if (!replace_file(file.folder, file.name, header_of(capture), capture.copy ? staged.data() : capture.pointer, bytes)) {
    warn_not_saved(file, strerror(errno));
  }
}

void restore_data(Channel& channel, const Capture& capture) noexcept {
  Source& source = attach(channel);
  if (!peek(source.first_cell)) return;
  CaptureFile file = next_file(source, false, capture.name, capture.node, capture.node);
  file.name += ".bin";
  string content;
  u64 bytes;
  if (!find_size(capture, bytes)) return warn_not_restored(file, capture.name, unfit);
  if (!read_file(file.path(), content)) return warn_not_restored(file, capture.name, unreadable());
  // DaCe rewrites an edited array with a flat header, so the right size is enough. It also saves the
  // padding after the last element, so with the right header there may be more.
  u32 rank = 0;
  if (content.size() >= sizeof rank) memcpy(&rank, content.data(), sizeof rank);
  const u64 header_size = (1 + 2 * u64{rank}) * sizeof rank;
  const bool is_padded = content.size() > header_size + bytes && content.compare(0, header_size, header_of(capture)) == 0;
  if (content.size() != header_size + bytes && !is_padded) {
    return warn_not_restored(file, capture.name, format("does not hold %lu bytes of values", bytes));
  }
  if (capture.wait_for_device) capture.wait_for_device();
  if (!capture.copy) {
    memcpy(capture.pointer, content.data() + header_size, bytes);
  } else if (!capture.copy(capture.pointer, content.data() + header_size, bytes, true)) {
    warn_not_restored(file, capture.name, "could not be copied to the device");
  }
}

void save_number(Channel& channel, const char* name, const char* state, long double value, int digits) noexcept {
  Source& source = attach(channel);
  if (!peek(source.first_cell)) return;
  const CaptureFile file = next_file(source, true, name, state, name);
  if (!replace_file(file.folder, file.name, format("%.*Lg", digits, value))) warn_not_saved(file, strerror(errno));
}

bool restore_number(Channel& channel, const char* name, const char* state, long double& value) noexcept {
  Source& source = attach(channel);
  if (!peek(source.first_cell)) return false;
  const CaptureFile file = next_file(source, false, name, state, name);
  string text;
  if (!read_file(file.path(), text)) return warn_not_restored(file, name, unreadable()), false;
  if (sscanf(text.c_str(), "%Lg", &value) != 1) return warn_not_restored(file, name, "holds no number"), false;
  return true;
}

}  // namespace fp::measure
