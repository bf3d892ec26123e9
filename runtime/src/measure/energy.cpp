// The `energy` provider: RAPL zones through sysfs, and whole GPUs through NVML.
#include "counters.hpp"

namespace fp::measure::detail {

class Energy final : public CountingInstrument {
 public:
  Energy() { counters_key = "joules", waits_for_device = true; }

 private:
  /// A RAPL counter, which wraps at `range`, and its sum without the wraps. All in microjoules.
  struct Zone {
    int file;
    u64 range, last, total;
  };
  struct Gpu {
    void* device;
    unsigned long long first_mj, last_mj;
  };

  static string first_line(const string& path) {
    string text;
    return read_file(path, text) ? text.substr(0, text.find('\n')) : "";
  }

  static bool read_zone(int file, u64& microjoules) {
    char text[32] = "";
    return pread(file, text, sizeof text - 1, 0) > 0 && sscanf(text, "%lu", &microjoules) == 1;
  }

  /// Returns why no zone could be opened, or nothing.
  string find_zones() {
    string root = variable("FLOWPROBE_POWERCAP_DIR");
    if (root.empty()) root = "/sys/class/powercap";
    string problem = "no RAPL zone in " + root;
    for (const string& entry : list_folder(root)) {
      if (entry.rfind("intel-rapl:", 0) != 0 || counter_names.size() == max_counters) continue;
      const string path = root + "/" + entry;
      Zone zone{::open((path + "/energy_uj").c_str(), O_RDONLY | O_CLOEXEC), 0, 0, 0};
      if (zone.file < 0 || !read_zone(zone.file, zone.last)) {
        problem = format("cannot read %s/energy_uj (%s)", path.c_str(), zone.file < 0 ? strerror(errno) : "not a number");
        if (zone.file >= 0) ::close(zone.file);
        continue;
      }
      zone.range = strtoull(first_line(path + "/max_energy_range_uj").c_str(), nullptr, 10);
      const size_t last_colon = entry.rfind(':');
      const string outer = last_colon == entry.find(':') ? "" : first_line(root + "/" + entry.substr(0, last_colon) + "/name") + "/";
      zones_.push_back(zone);
      counter_names.push_back(outer + first_line(path + "/name"));
    }
    return zones_.empty() ? problem : "";
  }

  void find_gpus() {
    const string path = variable("FLOWPROBE_NVML");
    void* nvml = dlopen(path.empty() ? "libnvidia-ml.so.1" : path.c_str(), RTLD_NOW);
    int (*initialize)(), (*get_count)(unsigned*), (*get_device)(unsigned, void**);
    unsigned count = 0;
    if (!bind(nvml, "nvmlInit_v2", initialize) || !bind(nvml, "nvmlDeviceGetCount_v2", get_count) ||
        !bind(nvml, "nvmlDeviceGetHandleByIndex_v2", get_device) ||
        !bind(nvml, "nvmlDeviceGetTotalEnergyConsumption", read_gpu_) || initialize() != 0 || get_count(&count) != 0) {
      return;
    }
    for (unsigned index = 0; index < count && counter_names.size() < max_counters; ++index) {
      Gpu gpu{};
      if (get_device(index, &gpu.device) != 0 || read_gpu_(gpu.device, &gpu.first_mj) != 0) continue;
      gpu.last_mj = gpu.first_mj;
      gpus_.push_back(gpu);
      counter_names.push_back(format("gpu-%u", index));
    }
  }

  string start(const Channel&, const Module&) override {
    const string problem = find_zones();
    find_gpus();
    if (counter_names.empty()) return problem + ", and no GPU gives its energy through NVML; only times are recorded";
    if (!problem.empty()) warn("rapl", "energy: " + problem + "; only GPUs are measured");
    return {};
  }

  /// A reading that fails leaves the counter where it was; the next one makes up for it.
  void read(double* joules) {
    Lock lock(mutex);
    for (Zone& zone : zones_) {
      u64 now;
      if (read_zone(zone.file, now)) {
        zone.total += now >= zone.last ? now - zone.last : zone.range > zone.last ? now + (zone.range - zone.last) : now;
        zone.last = now;
      }
      *joules++ = zone.total / 1e6;
    }
    for (Gpu& gpu : gpus_) {
      unsigned long long now;
      if (read_gpu_(gpu.device, &now) == 0 && now >= gpu.last_mj) gpu.last_mj = now;
      *joules++ = (gpu.last_mj - gpu.first_mj) / 1e3;
    }
  }

  bool open(Row& row) override { return read(row.counters->at_open), true; }

  void close(Row& row) override {
    double now[max_counters];
    read(now);
    add_gain(row, now);
  }

  /// Two wraps between readings would look like one, so long regions need readings in between.
  void poll() override {
    double unused[max_counters];
    if (!zones_.empty()) read(unused);
  }

  vector<Zone> zones_;
  vector<Gpu> gpus_;
  int (*read_gpu_)(void*, unsigned long long*) = nullptr;
};

Instrument* make_energy() { return new Energy; }

}  // namespace fp::measure::detail
