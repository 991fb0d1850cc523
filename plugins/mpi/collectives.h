// What training on several ranks needs of MPI. It is a library apart, which only mpirun's processes
// load. A failure within MPI ends the whole job.
#pragma once

#include <cstddef>

namespace lazygrad {

struct Collectives {
  int rank, size;
  // In place, with the same bits on every rank.
  void (*sum_floats)(float* values, size_t count);
  void (*sum_doubles)(double* values, size_t count);
  void (*copy_from_first)(std::byte* bytes, size_t count);
};

inline constexpr char kCollectivesLibrary[] = "liblazygrad_mpi.so.1";

}  // namespace lazygrad

// Starts MPI, unless the program has.
extern "C" [[gnu::visibility("default")]] const lazygrad::Collectives* lazygrad_collectives();
