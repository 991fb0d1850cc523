#include "lazygrad/plugins/mpi/collectives.h"

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <algorithm>
#include <cstdlib>

namespace {

// Our own, so that the program's messages never meet ours.
MPI_Comm world() {
  static MPI_Comm copy = [] {
    int is_started = 0, threading = 0;
    MPI_Initialized(&is_started);
    if (is_started == 0) {
      MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
      // Finalizing waits for the others, which a rank that has failed must not do.
      on_exit([](int status, void*) { status == 0 ? MPI_Finalize() : 0; }, nullptr);
    }
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &made);
    MPI_Comm_set_errhandler(made, MPI_ERRORS_ARE_FATAL);
    return made;
  }();
  return copy;
}

// MPI counts in int.
template <class T, class F>
void in_pieces(T* values, size_t count, F f) {
  constexpr size_t kPiece = 1 << 28;
  for (size_t done = 0; done < count; done += kPiece)
    f(values + done, static_cast<int>(std::min(kPiece, count - done)));
}

template <class T>
void sum(T* values, size_t count) {
  in_pieces(values, count, [](T* piece, int size) {
    MPI_Allreduce(MPI_IN_PLACE, piece, size, sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM,
                  world());
  });
}

void copy_from_first(std::byte* bytes, size_t count) {
  in_pieces(bytes, count,
            [](std::byte* piece, int size) { MPI_Bcast(piece, size, MPI_BYTE, 0, world()); });
}

}  // namespace

const lazygrad::Collectives* lazygrad_collectives() {
  static const lazygrad::Collectives table = [] {
    lazygrad::Collectives made{0, 1, sum<float>, sum<double>, copy_from_first};
    MPI_Comm_rank(world(), &made.rank);
    MPI_Comm_size(world(), &made.size);
    return made;
  }();
  return &table;
}
