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
  Arena(Spares* spares) : spares_(spares) {}
  // The arena of one thread of a team. `outer` is that of the code around the team, which rests meanwhile.
  Arena(Arena* outer) : outer_(outer), spares_(outer->spares_) {}
  ~Arena() {
    close_chunk();
    int64_t& latest = latest_peak(outer_);
    if (peak_ && __atomic_load_n(&latest, __ATOMIC_RELAXED) != peak_) __atomic_store_n(&latest, peak_, __ATOMIC_RELAXED);
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  Arena* for_team() { return this; }

  // Gives up as many idle pages as `bytes` of new memory elsewhere will take.
  __attribute__((noinline)) void make_room(int64_t bytes) {
    if (bytes < detail::least_discard) return;
    const detail::SpinGuard guard(is_locked_);
    const int64_t idle = min(bytes, int64_t(touched_ - top()));
    detail::discard(touched_ - uintptr_t(idle), touched_);
    touched_ -= uintptr_t(idle);
    if (outer_) outer_->make_room(bytes - idle);
  }

 private:
  friend class ArenaBuffer;
  friend class HeapBuffer;

  // Lies at the start of the memory that it describes.
  struct Chunk {
    detail::Memory memory;
    int64_t users;  // counted only once it is closed
  };

  // One temporary's part of a chunk. Those of the open chunk are linked in the order of their addresses.
  struct Piece {
    Chunk* chunk = nullptr;
    Piece *below, *above;
    uintptr_t begin, end;
  };

  // The size that the latest arena of a call, or of a team's thread, needed. The next one starts with that.
  __attribute__((visibility("hidden"))) static int64_t& latest_peak(bool of_team) {
    static int64_t peaks[2];
    return peaks[of_team];
  }

  uintptr_t top() const { return last_->end; }

  void take(Piece& piece, int64_t bytes, size_t boundary, const char* name) {
    const uintptr_t padded = bytes < 16 << 10 ? uintptr_t(max(bytes, 1)) : uintptr_t(bytes) + detail::stagger;
    uintptr_t begin = (top() + boundary - 1) & -boundary;
    if (__builtin_expect(begin + padded > touched_, 0)) begin = extend(padded, boundary, name, bytes);
    piece.chunk = chunk_, piece.below = last_, piece.begin = begin, piece.end = begin + padded;
    last_ = last_->above = &piece;
  }

  __attribute__((noinline)) void give_back(Piece& piece) {
    &piece == last_ ? void(last_ = piece.below) : take_out(piece);
    piece.chunk = nullptr;
  }

  void take_out(Piece& piece) {
    if (piece.chunk == chunk_) {
      piece.above->below = piece.below;
      piece.below->above = piece.above;
      return;
    }
    in_closed_chunks_ -= int64_t(piece.end - piece.begin);
    --piece.chunk->users ? detail::discard(piece.begin, piece.end) : detail::give_up(piece.chunk->memory, spares_);
  }

  // Takes pages into use for a piece of `padded` bytes, and returns where that begins.
  __attribute__((noinline, cold)) uintptr_t extend(uintptr_t padded, size_t boundary, const char* name, int64_t bytes) {
    const int64_t room = int64_t(padded + boundary), used = int64_t(top() - floor_.end);
    peak_ = max(peak_, in_closed_chunks_ + used + room);
    if (room > int64_t(end_ - top())) open_chunk(room, name, bytes);
    const uintptr_t begin = (top() + boundary - 1) & -boundary;
    if (outer_) outer_->make_room(int64_t(begin + padded - touched_));
    touched_ = begin + padded;
    return begin;
  }

  __attribute__((noinline)) void close_chunk() {
    if (!chunk_) return;
    for (const Piece* piece = last_; piece != &floor_; piece = piece->below) {
      ++chunk_->users;
      in_closed_chunks_ += int64_t(piece->end - piece->begin);
    }
    chunk_->users ? detail::discard(top(), touched_) : detail::give_up(chunk_->memory, spares_);
    chunk_ = nullptr, last_ = &floor_;
    floor_.end = touched_ = end_ = 0;
  }

  // Pages that are never touched take no memory, so a chunk is made large enough for whatever may come.
  void open_chunk(int64_t room, const char* name, int64_t bytes) {
    close_chunk();
    const size_t most = size_t(max(peak_, __atomic_load_n(&latest_peak(outer_), __ATOMIC_RELAXED)));
    const size_t sizes[] = {most + most / 8 + 4096, size_t(room)};
    for (const size_t size : sizes) {
      const detail::Memory memory = detail::obtain(int64_t(sizeof(Chunk) + size), 64, spares_);
      chunk_ = reinterpret_cast<Chunk*>(memory.data);
      if (!chunk_) continue;
      *chunk_ = {memory, 0};
      floor_.end = touched_ = reinterpret_cast<uintptr_t>(chunk_ + 1);
      end_ = floor_.end + size;
      return;
    }
    detail::out_of_memory(name, bytes);
  }

  Arena* outer_ = nullptr;
  Spares* spares_ = nullptr;
  Chunk* chunk_ = nullptr;
  Piece floor_{}, *last_ = &floor_;  // the floor ends where the open chunk's memory begins
  uintptr_t touched_ = 0, end_ = 0;
  int64_t in_closed_chunks_ = 0, peak_ = 0;
  bool is_locked_ = false;
};

// A `HostBuffer` whose memory takes the place of an arena's idle pages.
class HeapBuffer : HostBuffer {
 public:
  HeapBuffer(Arena& arena) : HostBuffer(arena.spares_), arena_(arena) {}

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

// Owns the memory of one array: in an arena, or in itself if the array is so small that the bookkeeping would show.
class ArenaBuffer {
 public:
  ArenaBuffer(Arena& arena) : arena_(arena) {}
  ~ArenaBuffer() { release(); }
  ArenaBuffer(const ArenaBuffer&) = delete;
  ArenaBuffer& operator=(const ArenaBuffer&) = delete;

  // Room for `count` elements with undefined values.
  template <class T> T* allocate(int64_t count, const char* name, size_t alignment = 64) {
    alignment = max(alignment, alignof(T));
    const bool is_small = count <= int64_t(sizeof small_ / sizeof(T)) && alignment <= 64;
    return static_cast<T*>(is_small ? (release(), small_) : from_arena(count, sizeof(T), name, alignment));
  }

  void release() {
    if (piece_.chunk) arena_.give_back(piece_);
  }

 private:
  // Inlined at every temporary, this and `give_back` would double the time that a graph takes to compile.
  __attribute__((noinline)) void* from_arena(int64_t count, size_t size, const char* name, size_t alignment) {
    release();
    arena_.take(piece_, detail::bytes_of(count, size, name), detail::boundary_for(alignment), name);
    return reinterpret_cast<void*>(piece_.begin);
  }

  Arena& arena_;
  Arena::Piece piece_;
  alignas(64) unsigned char small_[256];
};

// What holds a temporary in a loop. AddressSanitizer sees the bounds only of a block of its own.
#ifdef __SANITIZE_ADDRESS__
using LoopBuffer = HeapBuffer;
#else
using LoopBuffer = ArenaBuffer;
#endif

}  // namespace fp
