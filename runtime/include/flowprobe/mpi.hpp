// What generated MPI calls need: start-up, datatypes, and buffers for strided subsets.
#pragma once

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

#include "copy.hpp"

namespace fp::mpi {

// MPI returns an error only if the host has replaced its handler, which aborts.
inline void check(int status, const char* routine) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail("%s failed: %s", routine, text);
}

// A rank that is failing must not wait for the others, so that the launcher can end the job.
__attribute__((visibility("hidden"))) inline void finalize_at_exit(int status, void*) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (!finalized && status == 0) MPI_Finalize();
}

// Makes MPI ready. If the host has started it, the host also ends it. Otherwise it ends with the
// process, not with this graph, because it cannot be started twice.
inline void start(bool from_threads) {
  int started = 0, finalized = 0, level = 0;
  MPI_Finalized(&finalized);
  if (finalized) fail("this graph needs MPI, which has already been finalized");
  MPI_Initialized(&started);
  if (!started) {
    const int wanted = from_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    check(MPI_Init_thread(nullptr, nullptr, wanted, &level), "MPI_Init");
    // The handler and the MPI library must outlive any unloading of this library.
    Dl_info self;
    if (dladdr(reinterpret_cast<void*>(&finalize_at_exit), &self)) {
      dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
#ifdef __GLIBC__
    on_exit(finalize_at_exit, nullptr);
#else
    atexit([] { finalize_at_exit(0, nullptr); });
#endif
  }
  MPI_Query_thread(&level);
  if (from_threads && level < MPI_THREAD_MULTIPLE && detail::max_threads() > 1) {
    fail("this graph calls MPI inside a parallel map: start MPI with MPI_THREAD_MULTIPLE, or use one thread");
  }
}

inline int rank(MPI_Comm communicator = MPI_COMM_WORLD) {
  int result = 0;
  check(MPI_Comm_rank(communicator, &result), "MPI_Comm_rank");
  return result;
}

inline int size(MPI_Comm communicator = MPI_COMM_WORLD) {
  int result = 1;
  check(MPI_Comm_size(communicator, &result), "MPI_Comm_size");
  return result;
}

// Graphs hold a communicator as an integer. It is a pointer in some MPIs and an int in others.
template <class Handle> MPI_Comm communicator(Handle handle) { return (MPI_Comm)(intptr_t)handle; }
inline int64_t handle(MPI_Comm communicator) { return (int64_t)(intptr_t)communicator; }

template <class T> MPI_Datatype datatype() {
  using namespace detail;
  if constexpr (same<T, bool>) return MPI_C_BOOL;
  else if constexpr (same<T, float>) return MPI_FLOAT;
  else if constexpr (same<T, double>) return MPI_DOUBLE;
  else if constexpr (same<T, complex<float>>) return MPI_C_FLOAT_COMPLEX;
  else if constexpr (same<T, complex<double>>) return MPI_C_DOUBLE_COMPLEX;
  else if constexpr (sizeof(T) == 1) return is_signed<T> ? MPI_INT8_T : MPI_UINT8_T;
  else if constexpr (sizeof(T) == 2) return is_signed<T> ? MPI_INT16_T : MPI_UINT16_T;
  else if constexpr (sizeof(T) == 4) return is_signed<T> ? MPI_INT32_T : MPI_UINT32_T;
  else return is_signed<T> ? MPI_INT64_T : MPI_UINT64_T;
}

// A count as MPI takes it.
inline int narrow(int64_t count) {
  if (count < 0 || count > INT32_MAX) fail("MPI cannot take a count of %lld elements", (long long)count);
  return int(count);
}

// The elements of a subset, given by axes of {size, stride} from the slowest to the fastest.
template <class T> struct Subset {
  T* data;
  int count;
  MPI_Datatype type = datatype<T>();
  int64_t bytes;

  Subset(const Subset&) = delete;
  Subset& operator=(const Subset&) = delete;

 protected:
  template <int Rank> Subset(const T* first, const Axis<1> (&list)[Rank]) : data(const_cast<T*>(first)) {
    for (const Axis<1>& axis : list) axes_.add({axis.size, axis.stride[0], 0});
    axes_.make_dense(1);
    count = narrow(axes_.count());
    bytes = count * int64_t(sizeof(T));
    for (int d = 0; d < axes_.rank && count > 0; ++d) dense_ &= axes_.axis[d].stride[0] == axes_.axis[d].stride[1];
  }

  detail::Axes<2> axes_;
  bool dense_ = true;
};

// A subset that is sent or received where it lies, through a derived datatype if it has gaps.
// MPI keeps the datatype alive for a call that is still in progress.
template <class T> struct Message : Subset<T> {
  template <int Rank> Message(const T* first, const Axis<1> (&list)[Rank]) : Subset<T>(first, list) {
    if (this->dense_) return;
    for (int d = this->axes_.rank - 1; d >= 0; --d) {
      const Axis<2>& axis = this->axes_.axis[d];
      MPI_Datatype inner = this->type;
      const MPI_Aint step = axis.stride[0] * MPI_Aint(sizeof(T));
      check(MPI_Type_create_hvector(int(axis.size), 1, step, inner, &this->type), "MPI_Type_create_hvector");
      if (d + 1 < this->axes_.rank) MPI_Type_free(&inner);
    }
    check(MPI_Type_commit(&this->type), "MPI_Type_commit");
    this->count = 1;
  }

  ~Message() {
    if (!this->dense_) MPI_Type_free(&this->type);
  }

  int64_t received_bytes(const MPI_Status& status) const {
    int elements = 0;
    MPI_Get_elements(&status, this->type, &elements);
    return max(elements, 0) * int64_t(sizeof(T));
  }
};

// A subset as the consecutive elements that a collective divides or reduces: a copy if it has gaps.
template <class T> class Packed : public Subset<T> {
 public:
  template <int Rank>
  Packed(const T* first, const Axis<1> (&list)[Rank], bool blocking)
      : Subset<T>(first, list), home_(this->data), blocking_(blocking) {
    if (this->dense_) return;
    if (!blocking) fail("the buffers of a non-blocking MPI collective must be contiguous");
    this->data = memory_.allocate<T>(this->count, "an MPI buffer");
    detail::Axes<2> inward = this->axes_;
    for (int d = 0; d < inward.rank; ++d) {
      const Axis<2>& outward = this->axes_.axis[d];
      inward.axis[d] = {outward.size, outward.stride[1], outward.stride[0]};
    }
    copy_axes<T>(this->data, home_, inward.axis, inward.rank);
  }

  // Writes what was received to the subset.
  void unpack() {
    if (!this->dense_) copy_axes<T>(home_, this->data, this->axes_.axis, this->axes_.rank);
  }

  // `wanted`, after making sure that the subset holds `times` as many elements.
  int holding(int64_t wanted, int64_t times = 1) const {
    const long long needed = wanted * times;
    if (needed > this->count) fail("an MPI buffer of %d elements needs %lld", this->count, needed);
    return int(wanted);
  }

  // Moves the elements to memory of their own if they lie among those of `other`.
  void keep_apart_from(const Packed& other) {
    const uintptr_t own = uintptr_t(this->data), theirs = uintptr_t(other.data);
    if (own >= theirs + uintptr_t(other.bytes) || theirs >= own + uintptr_t(this->bytes)) return;
    if (!blocking_) fail("the buffers of a non-blocking MPI collective must not overlap");
    this->data = memory_.allocate<T>(this->count, "an MPI buffer");
    copy_n(this->data, home_, this->count);
  }

  // What to pass as the send buffer of a reduction into `result`, which this rank may not receive.
  const void* or_in_place(const Packed& result, bool receives) {
    if (receives && this->data == result.data) return MPI_IN_PLACE;
    if (receives) keep_apart_from(result);
    return this->data;
  }

  void divide(int divisor) {
    for (int i = 0; i < this->count; ++i) this->data[i] = T(this->data[i] / divisor);
  }

 private:
  T* home_;
  bool blocking_;
  HostBuffer memory_;
};

// The count and the place in a buffer of each rank's share.
template <int Ranks> struct Shares {
  int counts[Ranks], offsets[Ranks];

  // Takes axes of {count, offset}. `used` says whether this rank reads or writes `buffer`.
  template <class T>
  void set(const Axis<1> (&shares)[Ranks], MPI_Comm communicator, const Packed<T>& buffer, bool used) {
    const int ranks = size(communicator);
    if (ranks != Ranks) fail("an MPI node lists counts for %d ranks, but runs on %d", Ranks, ranks);
    for (int r = 0; r < Ranks; ++r) {
      counts[r] = narrow(shares[r].size);
      offsets[r] = narrow(shares[r].stride[0]);
      if (used && counts[r] > 0) buffer.holding(int64_t(counts[r]) + offsets[r]);
    }
  }
};

// Completes the requests in a subset of an array.
template <int Rank> int wait_all(MPI_Request* first, const Axis<1> (&list)[Rank]) {
  detail::Axes<1> axes;
  for (const Axis<1>& axis : list) axes.add(axis);
  axes.simplify(0);
  const int count = narrow(axes.count());
  const bool dense = axes.rank == 0 || (axes.rank == 1 && axes.axis[0].stride[0] == 1);
  if (dense) return MPI_Waitall(count, first, MPI_STATUSES_IGNORE);
  int status = MPI_SUCCESS;
  for (int i = 0; i < count && status == MPI_SUCCESS; ++i) {
    int64_t offset[1] = {};
    axes.locate(i, offset);
    status = MPI_Wait(first + offset[0], MPI_STATUS_IGNORE);
  }
  return status;
}

}  // namespace fp::mpi
