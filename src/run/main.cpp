// The program behind `flowprobe run`. It is the same for every graph, and reaches one through `entry.cpp`.
//
//     program FOLDER CALLS
//
// FOLDER/arguments holds, as 64-bit words and bytes, the numbers of buffers and of parameters, and then for each
// buffer its size, flags, number of links, the links (offset, earlier buffer whose address belongs there) and its
// content. FOLDER/results gets the content of the returned buffers.
// FOLDER/log gets a line for each step, so that the parent can say where a crash happened.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

extern "C" {
void* flowprobe_entry_init(void** values);
void flowprobe_entry_workspaces(void* state, void** values, char* (*allocate)(size_t bytes, bool on_device));
void flowprobe_entry_call(void* state, void** values);
int flowprobe_entry_exit(void* state);
const char* flowprobe_entry_error();

// Only GPU graphs have these.
__attribute__((weak)) const char* flowprobe_device_problem();
__attribute__((weak)) void* flowprobe_device_alloc(size_t bytes);
__attribute__((weak)) int flowprobe_device_copy(void* to, const void* from, size_t bytes, int to_device);
__attribute__((weak)) void flowprobe_device_free(void* data);
}

namespace {

enum Flag : uint64_t { kOnDevice = 1, kReturned = 2 };

// One allocation of its exact size, so that a sanitizer sees an access past its end.
struct Buffer {
  uint64_t size, flags;
  char* host;
  char* device;
  Buffer* next;
};

Buffer* first_buffer;
Buffer** end_of_buffers = &first_buffer;
void** addresses;  // of each buffer, as the graph sees it
void** values;     // the last of those: one for each parameter
FILE* log_file;

void note(const char* what, const char* detail = "") {
  fprintf(log_file, "%s %s\n", what, detail);
  fflush(log_file);
}

[[noreturn]] void fail(const char* why) {
  note("failed", why ? why : "no reason was given");
  exit(1);
}

FILE* open_in(const char* folder, const char* name, const char* mode) {
  char path[8192];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE* file = fopen(path, mode);
  if (!file) perror(path), exit(1);
  if (*mode == 'r') remove(path);  // so that an interrupted run leaves nothing large behind
  return file;
}

void read_bytes(FILE* file, void* to, size_t bytes) {
  if (fread(to, 1, bytes, file) != bytes) fail("the arguments could not be read");
}

uint64_t read_word(FILE* file) {
  uint64_t word;
  read_bytes(file, &word, sizeof word);
  return word;
}

Buffer* allocate(uint64_t size, uint64_t flags) {
  void* host = nullptr;
  if (posix_memalign(&host, 64, size ? size : 1)) fail("there is not enough memory for the arguments");
  void* device = nullptr;
  if (flags & kOnDevice) {
    device = flowprobe_device_alloc ? flowprobe_device_alloc(size ? size : 1) : nullptr;
    if (!device) fail("there is not enough GPU memory for the arguments");
  }
  Buffer* buffer = *end_of_buffers = new Buffer{size, flags, static_cast<char*>(host), static_cast<char*>(device), nullptr};
  end_of_buffers = &buffer->next;
  return buffer;
}

char* allocate_workspace(size_t bytes, bool on_device) {
  Buffer* buffer = allocate(bytes, on_device ? uint64_t{kOnDevice} : 0);
  return on_device ? buffer->device : buffer->host;
}

void transfer(const Buffer& buffer, bool to_device) {
  if (!buffer.device || !buffer.size) return;
  char *to = to_device ? buffer.device : buffer.host, *from = to_device ? buffer.host : buffer.device;
  if (flowprobe_device_copy(to, from, buffer.size, to_device)) fail("a copy between the host and the GPU failed");
}

void read_arguments(FILE* file) {
  const uint64_t count = read_word(file);
  addresses = new void*[count + 1];
  values = addresses + (count - read_word(file));
  for (uint64_t index = 0; index < count; ++index) {
    const uint64_t size = read_word(file), flags = read_word(file), link_count = read_word(file);
    uint64_t* links = new uint64_t[2 * link_count + 1];
    read_bytes(file, links, 2 * link_count * sizeof *links);
    Buffer* buffer = allocate(size, flags);
    read_bytes(file, buffer->host, size);
    for (uint64_t link = 0; link < link_count; ++link) {
      memcpy(buffer->host + links[2 * link], &addresses[links[2 * link + 1]], sizeof(void*));
    }
    delete[] links;
    transfer(*buffer, true);
    addresses[index] = buffer->device ? buffer->device : buffer->host;
  }
  fclose(file);
}

void write_results(FILE* file) {
  bool written = true;
  for (Buffer* buffer = first_buffer; buffer; buffer = buffer->next) {
    if (!(buffer->flags & kReturned)) continue;
    transfer(*buffer, false);
    written &= fwrite(buffer->host, 1, buffer->size, file) == buffer->size;
  }
  if (fclose(file) || !written) fail("the results could not be written to the temporary folder (TMPDIR)");
}

uint64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return uint64_t(time.tv_sec) * 1000000000 + uint64_t(time.tv_nsec);
}

// Makes the calls, and logs the time of all together and of the fastest.
void call(void* state, uint64_t calls) {
  unsigned long long total = 0, fastest = UINT64_MAX;
  for (uint64_t index = 0; index < calls; ++index) {
    const uint64_t start = now_ns();
    flowprobe_entry_call(state, values);
    const uint64_t elapsed = now_ns() - start;
    if (const char* error = flowprobe_entry_error()) fail(error);
    total += elapsed;
    if (elapsed < fastest) fastest = elapsed;
  }
  fprintf(log_file, "times %llu %llu\n", total, fastest);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  log_file = open_in(words[1], "log", "w");
  if (const char* problem = flowprobe_device_problem ? flowprobe_device_problem() : nullptr) {
    note("no-gpu", problem);
    return 1;
  }
  note("in", "set-up");
  read_arguments(open_in(words[1], "arguments", "rb"));

  note("in", "init");
  void* state = flowprobe_entry_init(values);
  if (!state) fail(flowprobe_entry_error());
  flowprobe_entry_workspaces(state, values, allocate_workspace);
  note("in", "the call");
  call(state, strtoull(words[2], nullptr, 10));
  write_results(open_in(words[1], "results", "wb"));
  note("in", "exit");
  if (flowprobe_entry_exit(state)) fail(flowprobe_entry_error());

  for (Buffer* buffer = first_buffer; buffer; buffer = buffer->next) {
    if (buffer->device) flowprobe_device_free(buffer->device);
  }
  note("done");
  return 0;
}
