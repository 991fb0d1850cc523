// The processes that mpirun has started on one training run.
#pragma once

#include "lazygrad/plugins/mpi/collectives.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad::nn {

inline constexpr char kAnotherRankFailed[] = "another rank has failed";

// Every member makes the same calls, in the same order, until one fails.
class Team {
 public:
  Team() = default;                      // This process alone.
  static absl::StatusOr<Team> gather();  // The same, unless it is one of several ranks.

  int rank() const { return mpi_ != nullptr ? mpi_->rank : 0; }
  int size() const { return mpi_ != nullptr ? mpi_->size : 1; }

  // The rows from `begin` to `end` of a batch that this rank runs, and what to bind them with.
  std::pair<int64_t, int64_t> own_rows(int64_t begin, int64_t end) const;
  Share share_of(int64_t whole_rows);

  // Copies the first rank's variables to the others, if they all give the same `job`.
  absl::Status start(Session& session, const std::string& job);
  absl::StatusOr<bool> any(bool says);  // Whether any rank says so.
  // Tells the others of a failure here, and learns of theirs.
  absl::Status finish(const absl::Status& own);

 private:
  explicit Team(const Collectives* mpi) : mpi_(mpi) {}
  absl::StatusOr<bool> meet(bool has_failed, bool says, int64_t elements = 0);
  template <class T>
  void add_up(std::span<const Tensor> xs, std::span<Tensor> results, bool counts,
              void (*sum)(T*, size_t));

  const Collectives* mpi_ = nullptr;
  bool is_over_ = false;
  std::vector<std::byte> buffer_;
};

}  // namespace lazygrad::nn
