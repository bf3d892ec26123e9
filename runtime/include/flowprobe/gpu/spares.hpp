// A pool for devices that have none, as with HIP before 6.2.
#pragma once

#include "vendor.hpp"

namespace fp::gpu {

// Keeps freed device memory for later work on the same stream, which cannot overtake the work that last used it.
class Spares {
 public:
  Spares() = default;
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() { clear(); }

  // The smallest block that is large enough and wastes at most half, or null. `bytes` becomes its size.
  void* take(int64_t& bytes, Stream stream) {
    Block** best = nullptr;
    for (Block** link = &first_; *link; link = &(*link)->next) {
      const Block& block = **link;
      const bool suits = block.stream == stream && block.bytes >= bytes && block.bytes / 2 <= bytes;
      if (suits && (!best || block.bytes < (*best)->bytes)) best = link;
    }
    if (!best) return nullptr;
    bytes = (*best)->bytes;
    return unlink(*best);
  }

  // Returns false, having done nothing, if it may not hold so much.
  bool keep(void* data, int64_t bytes, Stream stream, uint64_t most_bytes) {
    if (uint64_t(bytes_ + bytes) > most_bytes) return false;
    first_ = new Block{first_, data, bytes, stream};
    bytes_ += bytes;
    return true;
  }

  // Frees all, which waits for the device. Returns whether there was any.
  bool clear() {
    const bool any = first_;
    while (first_) (void)FP_GPU(Free)(unlink(first_));
    return any;
  }

 private:
  struct Block {
    Block* next;
    void* data;
    int64_t bytes;
    Stream stream;
  };

  void* unlink(Block*& link) {
    const Block block = *link;
    delete link;
    link = block.next;
    bytes_ -= block.bytes;
    return block.data;
  }

  Block* first_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace fp::gpu
