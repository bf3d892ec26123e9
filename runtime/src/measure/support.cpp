#include "support.hpp"

#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>

namespace fp::measure::detail {

string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* text = nullptr;
  const int length = vasprintf(&text, pattern, arguments);
  va_end(arguments);
  if (length < 0) return {};
  string result(text, length);
  free(text);
  return result;
}

/// The length of the UTF-8 character at `text`, or 0 if those bytes are none.
static size_t character_length(const unsigned char* text) {
  const unsigned lead = text[0];
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (text[1] < low || text[1] > high) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t i = 2; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
  }
  return length;
}

string json_string(const string& text) {
  string json = "\"";
  for (size_t at = 0; at < text.size();) {
    const auto* next = reinterpret_cast<const unsigned char*>(text.c_str() + at);
    const size_t length = character_length(next);
    if (length == 0 || *next < ' ' || *next == '"' || *next == '\\') {
      json += format("\\u%04x", length ? *next : 0xFFFD);
    } else {
      json.append(text, at, length);
    }
    at += length ? length : 1;
  }
  return json + '"';
}

string content_id(const string& text) {  // FNV-1a, 128 bits
  using u128 = unsigned __int128;
  u128 hash = u128{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (unsigned char byte : text) hash = (hash ^ byte) * (u128{1} << 88 | 0x13b);
  return format("%016lx%016lx", static_cast<u64>(hash >> 64), static_cast<u64>(hash));
}

vector<string> split(const string& text, char separator) {
  vector<string> parts;
  for (size_t start = 0; start < text.size();) {
    size_t end = text.find(separator, start);
    if (end == string::npos) end = text.size();
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

string variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

void append_item(string& json, const string& item) {
  if (!json.empty() && json.back() != '[' && json.back() != '{') json += ',';
  json += item;
}

struct Warnings {
  vector<string> topics, messages;
};
pthread_mutex_t warnings_mutex = PTHREAD_MUTEX_INITIALIZER;

void warn(const string& topic, const string& message, bool is_kept) {
  Warnings& given = immortal<Warnings>();
  Lock lock(warnings_mutex);
  for (const string& known : given.topics) {
    if (known == topic) return;
  }
  given.topics.push_back(topic);
  if (is_kept) given.messages.push_back(message);
  const string line = "flowprobe: warning: " + message + "\n";
  write_all(STDERR_FILENO, line.data(), line.size());
}

vector<string> warnings() {
  Lock lock(warnings_mutex);
  return immortal<Warnings>().messages;
}

string absolute(const string& path) {
  char here[4096];
  return path[0] == '/' || !getcwd(here, sizeof here) ? path : here + ("/" + path);
}

bool make_folders(const string& path) {
  if (mkdir(path.c_str(), 0777) == 0 || errno == EEXIST) return true;
  const size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == string::npos || !make_folders(path.substr(0, slash))) return false;
  return mkdir(path.c_str(), 0777) == 0 || errno == EEXIST;
}

bool write_all(int file, const void* data, size_t size) {
  for (const char* rest = static_cast<const char*>(data); size > 0;) {
    const ssize_t written = write(file, rest, size);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    rest += written;
    size -= written;
  }
  return true;
}

bool replace_file(const string& folder, const string& name, const string& head, const void* tail, size_t tail_size) {
  if (!make_folders(folder)) return false;
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);  // processes on different hosts may share a pid
  const string draft = format("%s/.%s.%d.%ld", folder.c_str(), name.c_str(), getpid(), now.tv_nsec);
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return false;
  const bool filled = write_all(file, head.data(), head.size()) && write_all(file, tail, tail_size);
  if (close(file) == 0 && filled && rename(draft.c_str(), (folder + "/" + name).c_str()) == 0) return true;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  return false;
}

bool read_file(const string& path, string& content) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  content.clear();
  char block[16384];
  ssize_t length;
  while ((length = read(file, block, sizeof block)) > 0 || (length < 0 && errno == EINTR)) {
    if (length > 0) content.append(block, length);
  }
  close(file);
  return length == 0;
}

vector<string> list_folder(const string& path) {
  dirent** entries = nullptr;
  const int count = scandir(path.c_str(), &entries, nullptr, alphasort);
  vector<string> names;
  for (int i = 0; i < count; ++i) {
    if (entries[i]->d_name[0] != '.') names.push_back(entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  return names;
}

void* keep_library_of(void (*function)()) {
  Dl_info found;
  if (!function || !dladdr(reinterpret_cast<void*>(function), &found)) return nullptr;
  void* library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return library ? library : dlopen(nullptr, RTLD_LAZY);  // the function is in the program itself
}

}  // namespace fp::measure::detail
