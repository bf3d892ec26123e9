// The `kokkos` provider: plays the part of Kokkos towards a Kokkos Tools connector.
//
// Connectors keep unlocked global state and can't nest kernels. So one thread at a time is heard,
// an outermost map is a kernel, and everything else is a region.
#include "state.hpp"

namespace fp::measure::detail {

class Kokkos final : public Instrument {
 public:
  Kokkos() { reports = samples_by_default = survives_fork = false; }

 private:
  struct SpaceHandle {
    char name[64];
  };
  struct ToolSettings {
    bool requires_global_fencing;
    bool padding[255];
  };
  struct ToolInterface {
    void (*fence)(u32);
    void (*padding[31])();
  };
  enum class Shape { region, kernel, copy };
  struct Open {
    Shape shape;
    u64 kernel_id;
  };
  struct Block {
    SpaceHandle space;
    string name;
    const void* pointer;
    u64 bytes;
  };

  /// Set only during a callback, when the library that owns the function is certainly loaded.
  static inline void (*device_fence_)() = nullptr;

  static void fence(u32) {
    if (device_fence_) device_fence_();
  }

  string start(const Channel&, const Module&) override {
    vector<string> paths = split(variable("KOKKOS_TOOLS_LIBS"), ';');
    if (paths.empty()) paths = split(variable("KOKKOS_PROFILE_LIBRARY"), ';');
    if (paths.empty()) return "KOKKOS_TOOLS_LIBS names no connector";
    void* tool = dlopen(paths[0].c_str(), RTLD_NOW | RTLD_GLOBAL);  // a connector that chains loads the rest
    if (!tool) return format("cannot load the connector: %s", dlerror());
    bind(tool, "kokkosp_begin_parallel_for", begin_kernel_);
    bind(tool, "kokkosp_end_parallel_for", end_kernel_);
    bind(tool, "kokkosp_push_profile_region", push_);
    bind(tool, "kokkosp_pop_profile_region", pop_);
    bind(tool, "kokkosp_allocate_data", allocate_);
    bind(tool, "kokkosp_deallocate_data", deallocate_);
    bind(tool, "kokkosp_begin_deep_copy", begin_copy_);
    bind(tool, "kokkosp_end_deep_copy", end_copy_);
    bind(tool, "kokkosp_finalize_library", finalize_);
    greet(tool);
    tool_ = tool;
    only_ = this;
    return {};
  }

  /// A connector that is built with MPI communicates as it ends. The host may start MPI after the first graph.
  void end_before_mpi() {
    if (!ends_before_mpi_ && open_.empty()) ends_before_mpi_ = call_before_mpi_ends(tool_, [] { stop_for_good(*only_); });
  }

  void greet(void* tool) {
    void (*initialize)(int, u64, u32, void*), (*ask)(u32, ToolSettings*), (*offer)(u32, ToolInterface), (*parse)(int, char**);
    if (bind(tool, "kokkosp_init_library", initialize)) initialize(0, 20211015, 0, nullptr);
    if (bind(tool, "kokkosp_request_tool_settings", ask)) ask(1, &wishes_);
    if (bind(tool, "kokkosp_provide_tool_programming_interface", offer)) offer(1, ToolInterface{fence, {}});
    for (const string& word : split(variable("KOKKOS_TOOLS_ARGS"), ' ')) arguments_.push_back(strdup(word.c_str()));
    const int count = arguments_.size();
    arguments_.push_back(nullptr);
    if (count > 1 && bind(tool, "kokkosp_parse_args", parse)) parse(count, arguments_.data());
  }

  static SpaceHandle handle(const Subject& subject, Space space) {
    SpaceHandle named{};
    snprintf(named.name, sizeof named.name, "%s%s", space == Space::host ? "Host" : subject.is_hip ? "HIP" : "Cuda",
             space == Space::pinned ? "HostPinned" : "");
    return named;
  }

  /// Kokkos's device type (OpenMP 1, Cuda 2, HIP 3) in the top byte.
  static u32 device_id(const Subject& subject) { return (!subject.is_kernel ? 1 : subject.is_hip ? 3 : 2) << 24; }

  void note_deallocation(const void* pointer) {
    for (Block& block : blocks_) {
      if (block.pointer != pointer) continue;
      if (deallocate_) deallocate_(block.space, block.name.c_str(), pointer, block.bytes);
      block = blocks_.back();
      return blocks_.pop_back();
    }
  }

  void note_allocation(const Subject& subject, const Buffer& made) {
    if (!made.pointer) return;
    note_deallocation(made.pointer);
    blocks_.push_back({handle(subject, made.space), made.name, made.pointer, made.bytes});
    if (allocate_) allocate_(blocks_.back().space, made.name, made.pointer, made.bytes);
  }

  void begin(const Row& row) {
    const Subject& subject = *row.subject;
    bool is_in_kernel = false;
    for (const Open& outer : open_) is_in_kernel |= outer.shape == Shape::kernel;
    Open entry{Shape::region, 0};
    if (row.subject->event == Event::copy) {
      entry.shape = Shape::copy;
      const Buffer &from = subject.buffers[0], &to = subject.buffers[1];
      if (begin_copy_) begin_copy_(handle(subject, to.space), to.name, to.pointer, handle(subject, from.space), from.name, from.pointer, to.bytes);
    } else if (!is_in_kernel && strcmp(row.site().kind, "map") == 0) {
      entry.shape = Shape::kernel;
      if (begin_kernel_) begin_kernel_(row.site().name, device_id(subject), &entry.kernel_id);
    } else if (push_) {
      push_(row.site().name);
    }
    open_.push_back(entry);
  }

  void end() {
    const Open entry = open_.back();
    open_.pop_back();
    if (entry.shape == Shape::copy && end_copy_) end_copy_();
    if (entry.shape == Shape::kernel && end_kernel_) end_kernel_(entry.kernel_id);
    if (entry.shape == Shape::region && pop_) pop_();
  }

  template <class Call>
  void fenced(const Row& row, Call call) {
    device_fence_ = row.subject->wait_for_device;
    if (wishes_.requires_global_fencing) fence(0);
    call();
    device_fence_ = nullptr;
  }

  bool open(Row& row) override {
    Lock lock(mutex);
    if (peek(is_stopped)) return false;
    end_before_mpi();
    for (const Buffer& buffer : *row.subject) {
      if (row.subject->event == Event::deallocation) note_deallocation(buffer.pointer);
    }
    if (row.subject->must_pair()) return true;
    if (!open_.empty() && !pthread_equal(speaker_, pthread_self())) {
      warn("kokkos threads", "kokkos: several threads run graphs at once; the connector hears one at a time");
      return false;
    }
    speaker_ = pthread_self();
    fenced(row, [&] { begin(row); });
    return true;
  }

  void close(Row& row) override {
    Lock lock(mutex);
    if (peek(is_stopped)) return;
    for (const Buffer& buffer : *row.subject) {
      if (row.subject->event == Event::allocation) note_allocation(*row.subject, buffer);
    }
    if (!row.subject->must_pair()) fenced(row, [&] { end(); });
  }

  /// Some connectors abort if a region is still open, as it is when a tasklet calls `exit`.
  void stop() override {
    if (pthread_mutex_trylock(&mutex) != 0) return;  // the connector itself is exiting
    while (!open_.empty()) end();
    if (finalize_) finalize_();
    pthread_mutex_unlock(&mutex);
  }

  static inline Kokkos* only_ = nullptr;
  void* tool_ = nullptr;
  bool ends_before_mpi_ = false;
  ToolSettings wishes_{true, {}};
  vector<char*> arguments_{program_invocation_name};
  vector<Open> open_;
  vector<Block> blocks_;
  pthread_t speaker_;
  void (*begin_kernel_)(const char*, u32, u64*), (*end_kernel_)(u64), (*push_)(const char*), (*pop_)();
  void (*allocate_)(SpaceHandle, const char*, const void*, u64), (*deallocate_)(SpaceHandle, const char*, const void*, u64);
  void (*begin_copy_)(SpaceHandle, const char*, const void*, SpaceHandle, const char*, const void*, u64);
  void (*end_copy_)(), (*finalize_)();
};

Instrument* make_kokkos() { return new Kokkos; }

}  // namespace fp::measure::detail
