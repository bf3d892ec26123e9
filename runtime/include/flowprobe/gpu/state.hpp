// Lets DaCe's GPU exports, whose names are the same in every library, serve the state of any library.
//
// A process binds each name to one library's function. That knows neither another graph's layout nor its vendor, so
// every state has the functions of its own library just before it.
#pragma once

#include "context.hpp"

namespace fp::gpu {

// Its layout is shared by all libraries, and so only ever grows at the front.
struct Controls {
  void* block;
  int (*own_take_error)(void* state);
  bool (*own_set_stream)(void* state, int index, void* stream);
  void (*own_set_all_streams)(void* state, void* stream);

  int take_error() { return own_take_error(this + 1); }
  bool set_stream(int index, void* stream) { return own_set_stream(this + 1, index, stream); }
  void set_all_streams(void* stream) { own_set_all_streams(this + 1, stream); }
};

inline Controls& controls_of(void* state) { return static_cast<Controls*>(state)[-1]; }

// The empty base of a graph's state, which is `Own`.
template <class Own> struct State {
  static void* operator new(size_t bytes) {
    constexpr size_t alignment = alignof(Own), before = sizeof(Controls) + alignment - 1;
    void* const block = ::operator new(before + bytes);
    char* const state = reinterpret_cast<char*>((reinterpret_cast<uintptr_t>(block) + before) & -alignment);
    controls_of(state) = {
        block,
        [](void* own) { return context(own).take_error(); },
        [](void* own, int index, void* stream) { return context(own).set_stream(index, static_cast<Stream>(stream)); },
        [](void* own, void* stream) { context(own).set_all_streams(static_cast<Stream>(stream)); },
    };
    return state;
  }

  static void operator delete(void* state) { ::operator delete(controls_of(state).block); }

 private:
  static Context& context(void* state) { return *static_cast<Own*>(state)->gpu_context; }
};

}  // namespace fp::gpu
