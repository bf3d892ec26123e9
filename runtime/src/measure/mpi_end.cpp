// Has a function called at the start of `MPI_Finalize`, in a process whose MPI the runtime was not built with.
#include "state.hpp"

namespace fp::measure::detail {

/// `MPI_COMM_SELF`, which is an address in Open MPI and a number in the MPICH family. Null for any other library.
static void* own_communicator(void* library) {
  if (void* address = dlsym(library, "ompi_mpi_comm_self")) return address;
  int (*describe)(char*, int*), length = 0;
  vector<char> version(8193);
  if (!bind(library, "MPI_Get_library_version", describe) || describe(version.data(), &length) != 0) return nullptr;
  for (const char* family : {"MPICH", "MVAPICH", "Intel"}) {
    if (strstr(version.data(), family)) return reinterpret_cast<void*>(0x44000001);
  }
  return nullptr;
}

static bool says_yes(void* library, const char* question) {
  int (*ask)(int*), answer = 0;
  return bind(library, question, ask) && ask(&answer) == 0 && answer;
}

/// MPI deletes the attributes of `MPI_COMM_SELF` first, while all of it still works.
bool call_before_mpi_ends(void* user, void (*function)()) {
  using Copy = int (*)(void*, int, void*, void*, void*, int*);
  using Delete = int (*)(void*, int, void*, void*);
  void* library = dlsym(user, "MPI_Initialized") ? user : dlopen(nullptr, RTLD_LAZY);
  int (*make_key)(Copy, Delete, int*, void*) = nullptr, (*set)(void*, int, void*) = nullptr, key = 0;
  if (!bind(library, "MPI_Comm_create_keyval", make_key) || !bind(library, "MPI_Comm_set_attr", set)) return true;
  if (says_yes(library, "MPI_Finalized")) return true;
  if (!says_yes(library, "MPI_Initialized") || !says_yes(library, "MPI_Is_thread_main")) return false;
  void* self = own_communicator(library);
  const Copy never = [](void*, int, void*, void*, void*, int* is_copied) { return *is_copied = 0; };
  const Delete call = [](void*, int, void* kept, void*) { return reinterpret_cast<void (*)()>(kept)(), 0; };
  if (!self || make_key(never, call, &key, nullptr) != 0 || set(self, key, reinterpret_cast<void*>(function)) != 0) {
    warn("mpi end", "this MPI library is not known, so tools are ended only after MPI_Finalize");
  }
  return true;
}

}  // namespace fp::measure::detail
