// Locks, text, files and warnings. Nothing here knows about measurement.
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "flowprobe/measure.hpp"

namespace fp::measure::detail {

using std::string;
using std::vector;

class Lock {
 public:
  explicit Lock(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  ~Lock() { pthread_mutex_unlock(&mutex_); }
  Lock(const Lock&) = delete;

 private:
  pthread_mutex_t& mutex_;
};

/// The one `T` of the process: made on first use and never destroyed, so it is usable during exit.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

__attribute__((format(printf, 1, 2))) string format(const char* pattern, ...);
string json_string(const string& text);
string content_id(const string& text);
vector<string> split(const string& text, char separator);
/// The value of an environment variable; empty if it is not set.
string variable(const char* name);
/// Appends `item` to a list in JSON text, after a comma unless it is the first.
void append_item(string& json, const string& item);

/// Prints `message` unless one was already printed for `topic`. Reports repeat it if `is_kept`.
void warn(const string& topic, const string& message, bool is_kept = true);
vector<string> warnings();
extern pthread_mutex_t warnings_mutex;

string absolute(const string& path);
bool make_folders(const string& path);
bool write_all(int file, const void* data, size_t size);
/// Readers see either the old file or all of the new one. On failure `errno` says why.
bool replace_file(const string& folder, const string& name, const string& head, const void* tail = nullptr,
                  size_t tail_size = 0);
bool read_file(const string& path, string& content);
/// The names in a folder, sorted, without hidden ones.
vector<string> list_folder(const string& path);

/// The shared library that holds `function`, from now on kept loaded. Null if there is none.
void* keep_library_of(void (*function)());

template <class Function>
bool bind(void* library, const string& name, Function*& function) {
  function = library ? reinterpret_cast<Function*>(dlsym(library, name.c_str())) : nullptr;
  return function;
}

}  // namespace fp::measure::detail
