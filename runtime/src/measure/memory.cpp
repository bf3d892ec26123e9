// The `memory` provider: what each container allocates, and what was live at the high-water mark.
#include "state.hpp"

namespace fp::measure::detail {

constexpr u32 space_count = 3;

struct ContainerUse {
  string name;
  Space space;
  u32 slot, site;
  u64 allocations = 0, bytes = 0, largest = 0, live = 0, live_at_peak = 0;
};

struct LiveBlock {
  const void* pointer;
  size_t container;
  u64 bytes;
};

struct SpaceUse {
  u64 live = 0, peak = 0;
  bool is_at_peak = false;  // what is live now is what was live at the peak; it is copied when that ends
};

struct MemoryUse {
  vector<ContainerUse> containers;
  vector<LiveBlock> blocks;
  SpaceUse spaces[space_count];
};

static SpaceUse whole_process[space_count];

static void grow(SpaceUse& space, u64 bytes) {
  space.live += bytes;
  if (space.live > space.peak) space.peak = space.live, space.is_at_peak = true;
}

static size_t container_at(MemoryUse& use, const Row& row, const Buffer& buffer) {
  for (size_t i = 0; i < use.containers.size(); ++i) {
    if (use.containers[i].slot == row.slot && use.containers[i].name == buffer.name) return i;
  }
  use.containers.push_back({buffer.name, buffer.space, row.slot, row.site().id});
  return use.containers.size() - 1;
}

static void release(MemoryUse& use, size_t index) {
  const LiveBlock block = use.blocks[index];
  const Space where = use.containers[block.container].space;
  SpaceUse& space = use.spaces[static_cast<u32>(where)];
  if (space.is_at_peak) {
    for (ContainerUse& container : use.containers) {
      if (container.space == where) container.live_at_peak = container.live;
    }
  }
  space.is_at_peak = false;
  space.live -= block.bytes;
  whole_process[static_cast<u32>(where)].live -= block.bytes;
  use.containers[block.container].live -= block.bytes;
  use.blocks[index] = use.blocks.back();
  use.blocks.pop_back();
}

/// A pointer that was allocated while measurement was off is not known, and is ignored.
static void note_deallocation(MemoryUse& use, const void* pointer) {
  for (size_t i = use.blocks.size(); i-- > 0;) {
    if (use.blocks[i].pointer == pointer) return release(use, i);
  }
}

static void note_allocation(MemoryUse& use, const Row& row, const Buffer& buffer) {
  note_deallocation(use, buffer.pointer);  // in case it was freed outside any site, as after an error
  const size_t index = container_at(use, row, buffer);
  ContainerUse& container = use.containers[index];
  container.allocations += 1;
  container.bytes += buffer.bytes;
  container.live += buffer.bytes;
  if (buffer.bytes > container.largest) container.largest = buffer.bytes;
  use.blocks.push_back({buffer.pointer, index, buffer.bytes});
  grow(use.spaces[static_cast<u32>(buffer.space)], buffer.bytes);
  grow(whole_process[static_cast<u32>(buffer.space)], buffer.bytes);
}

void forget_live_memory(MemoryUse& use) {
  while (!use.blocks.empty()) release(use, use.blocks.size() - 1);
}

void reset_memory(MemoryUse& use) {
  for (ContainerUse& container : use.containers) container.allocations = container.bytes = container.largest = 0;
  for (SpaceUse& space : use.spaces) space.peak = space.live, space.is_at_peak = true;
}

static string space_json(const MemoryUse& use, Space where) {
  const SpaceUse& space = use.spaces[static_cast<u32>(where)];
  string live;
  for (const ContainerUse& container : use.containers) {
    const u64 bytes = space.is_at_peak ? container.live : container.live_at_peak;
    if (container.space != where || !bytes) continue;
    append_item(live, format("{\"name\":%s,\"site\":%u,\"bytes\":%lu}", json_string(container.name).c_str(), container.site, bytes));
  }
  return format("{\"space\":\"%s\",\"peak_bytes\":%lu,\"live_bytes\":%lu,\"process_peak_bytes\":%lu,\"live_at_peak\":[%s]}",
                name_of(where), space.peak, space.live, whole_process[static_cast<u32>(where)].peak, live.c_str());
}

string memory_json(const MemoryUse& use) {
  string json = "{\"containers\":[";
  for (const ContainerUse& container : use.containers) {
    append_item(json, format("{\"name\":%s,\"space\":\"%s\",\"site\":%u,\"allocations\":%lu,\"bytes\":%lu,"
                             "\"largest_bytes\":%lu,\"live_bytes\":%lu}",
                             json_string(container.name).c_str(), name_of(container.space), container.site,
                             container.allocations, container.bytes, container.largest, container.live));
  }
  json += "],\"spaces\":[";
  for (Space where : {Space::host, Space::pinned, Space::device}) {
    if (use.spaces[static_cast<u32>(where)].peak) append_item(json, space_json(use, where));
  }
  return json + "]}";
}

class Memory final : public Instrument {
 public:
  Memory() { measures_every_execution = true; }

 private:
  // A block is noted after it is allocated and dropped before it is freed, since another thread may get its address.
  bool open(Row& row) override {
    if (row.subject->event != Event::deallocation) return true;
    Lock lock(registry_mutex);
    for (const Buffer& buffer : *row.subject) note_deallocation(use_of(row), buffer.pointer);
    return true;
  }

  void close(Row& row) override {
    if (row.subject->event != Event::allocation) return;
    Lock lock(registry_mutex);
    for (const Buffer& buffer : *row.subject) {
      if (buffer.pointer) note_allocation(use_of(row), row, buffer);
    }
  }

  static MemoryUse& use_of(const Row& row) {
    MemoryUse*& use = row.source->module->memory;
    return *(use ? use : use = new MemoryUse);
  }
};

Instrument* make_memory() { return new Memory; }

}  // namespace fp::measure::detail
