// Memory for the temporaries of loops. It stays warm from one iteration to the next, and yet the process never holds
// more than was live at once.
#pragma once

#include "memory.hpp"

namespace fp {

namespace detail {

// Less than this is not worth a system call, and the page faults after it.
constexpr int64_t least_discard = 1 << 20;

// Gives the pages that lie wholly between the two addresses back to the system.
inline void discard([[maybe_unused]] uintptr_t begin, [[maybe_unused]] uintptr_t end) {
#ifdef __linux__
  constexpr uintptr_t largest_page = 64 << 10;
  constexpr int advise_not_needed = 4;
  if (int64_t(end - begin) < least_discard) return;
  begin = (begin + largest_page - 1) & -largest_page;
  madvise(reinterpret_cast<void*>(begin), (end & -largest_page) - begin, advise_not_needed);
#endif
}

}  // namespace detail

// A stack of temporaries, for one thread.
//
// They lie in one open chunk. When that is too small, a chunk for the most that was ever live takes its place, and the
// old one only shrinks until its last user has left. So a loop soon allocates nothing.
class Arena {
 public:
  Arena() = default;
  // The arena of one thread of a team. `outer` is that of the code around the team, which rests meanwhile.
  Arena(Arena* outer) : outer_(outer) {}
  ~Arena() { close_chunk(); }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  Arena* for_team() { return this; }

  // Gives up as many idle pages as `bytes` of new memory elsewhere will take.
  void make_room(int64_t bytes) {
    if (bytes < detail::least_discard) return;
    const detail::SpinGuard guard(is_locked_);
    const int64_t idle = min(bytes, int64_t(touched_ - top()));
    detail::discard(touched_ - uintptr_t(idle), touched_);
    touched_ -= uintptr_t(idle);
    if (outer_) outer_->make_room(bytes - idle);
  }

 private:
  friend class ArenaBuffer;

  // Lies at the start of the memory that it describes.
  struct Chunk {
    void* block;
    int64_t users;
  };

  // One temporary's part of a chunk. Those of the open chunk are linked in the order of their addresses.
  struct Piece {
    Chunk* chunk = nullptr;
    Piece *below, *above;
    uintptr_t begin, end;
    int64_t room;  // enough for it wherever it starts
  };

  uintptr_t top() const { return last_ ? last_->end : bottom_; }

  __attribute__((noinline)) void take(Piece& piece, int64_t bytes, size_t boundary, const char* name) {
    const int64_t padded = bytes < 16 << 10 ? max(bytes, 1) : bytes + int64_t(detail::stagger);
    const int64_t room = padded + int64_t(boundary);
    if (room > int64_t(end_ - top())) open_chunk(room, name, bytes);
    const uintptr_t begin = (top() + boundary - 1) & -boundary;
    piece = {chunk_, last_, nullptr, begin, begin + uintptr_t(padded), room};
    if (last_) last_->above = &piece;
    last_ = &piece;
    ++chunk_->users;
    peak_ = max(peak_, live_ += room);
    if (piece.end <= touched_) return;
    if (outer_) outer_->make_room(int64_t(piece.end - touched_));
    touched_ = piece.end;
  }

  __attribute__((noinline)) void give_back(Piece& piece) {
    live_ -= piece.room;
    const bool was_last_user = --piece.chunk->users == 0;
    if (piece.chunk == chunk_) {
      (piece.above ? piece.above->below : last_) = piece.below;
      if (piece.below) piece.below->above = piece.above;
    } else if (was_last_user) {
      detail::free(piece.chunk->block);
    } else {
      detail::discard(piece.begin, piece.end);
    }
    piece.chunk = nullptr;
  }

  void close_chunk() {
    if (!chunk_) return;
    chunk_->users ? detail::discard(top(), touched_) : detail::free(chunk_->block);
    chunk_ = nullptr, last_ = nullptr;
    bottom_ = touched_ = end_ = 0;
  }

  // Pages that are never touched take no memory, so a chunk is made large enough for whatever may come.
  __attribute__((noinline, cold)) void open_chunk(int64_t room, const char* name, int64_t bytes) {
    close_chunk();
    const size_t most = size_t(max(max(peak_, live_ + room), 4096));
    const size_t sizes[] = {most + most / 8, size_t(room)};
    for (const size_t size : sizes) {
      void* block = nullptr;
      chunk_ = reinterpret_cast<Chunk*>(detail::obtain(sizeof(Chunk) + size, 64, block));
      if (!chunk_) continue;
      *chunk_ = {block, 0};
      bottom_ = touched_ = reinterpret_cast<uintptr_t>(chunk_ + 1);
      end_ = bottom_ + size;
      return;
    }
    detail::out_of_memory(name, bytes);
  }

  Arena* outer_ = nullptr;
  Chunk* chunk_ = nullptr;
  Piece* last_ = nullptr;
  uintptr_t bottom_ = 0, touched_ = 0, end_ = 0;  // of the open chunk
  int64_t live_ = 0, peak_ = 0;
  bool is_locked_ = false;
};

// A `HostBuffer` whose memory takes the place of an arena's idle pages.
class HeapBuffer : HostBuffer {
 public:
  HeapBuffer(Arena& arena) : arena_(arena) {}

  template <class T> T* allocate(int64_t count, const char* name, size_t alignment = 64) {
    arena_.make_room(detail::bytes_of(count, sizeof(T), name) - capacity());
    return HostBuffer::allocate<T>(count, name, alignment);
  }

  template <class T> T* ensure(int64_t count, const char* name, size_t alignment = 64) {
    arena_.make_room(detail::bytes_of(count, sizeof(T), name) - capacity());
    return HostBuffer::ensure<T>(count, name, alignment);
  }

  using HostBuffer::release;

 private:
  Arena& arena_;
};

// Owns the memory of one array, in an arena.
class ArenaBuffer {
 public:
  ArenaBuffer(Arena& arena) : arena_(arena) {}
  ~ArenaBuffer() { release(); }
  ArenaBuffer(const ArenaBuffer&) = delete;
  ArenaBuffer& operator=(const ArenaBuffer&) = delete;

  // Room for `count` elements with undefined values.
  template <class T> T* allocate(int64_t count, const char* name, size_t alignment = 64) {
    release();
    arena_.take(piece_, detail::bytes_of(count, sizeof(T), name), detail::boundary_for(max(alignment, alignof(T))), name);
    return reinterpret_cast<T*>(piece_.begin);
  }

  void release() {
    if (piece_.chunk) arena_.give_back(piece_);
  }

 private:
  Arena& arena_;
  Arena::Piece piece_;
};

// What holds a temporary in a loop. AddressSanitizer sees the bounds only of a block of its own.
#ifdef __SANITIZE_ADDRESS__
using LoopBuffer = HeapBuffer;
#else
using LoopBuffer = ArenaBuffer;
#endif

}  // namespace fp
