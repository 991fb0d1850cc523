// Runs an entry on chosen rows of a data set.
#pragma once

#include <span>

#include "lazygrad/nn/team.h"

namespace lazygrad::nn {

class Batches {
 public:
  // Refuses data that holds a NaN.
  static absl::StatusOr<Batches> create(Session& session, std::string_view entry,
                                        const Tensors& data, int64_t batch_size, Team& team);

  int64_t rows() const { return rows_; }
  int64_t count() const { return count_; }
  int64_t first_row(int64_t batch) const { return batch < count_ ? batch * batch_size_ : rows_; }
  const Tensors& data() const { return data_; }
  std::string fingerprint() const;  // Of the entry, and of a sample of the data.
  const std::vector<std::string>& scalar_outputs() const { return scalars_; }

  // Runs one batch of the rows in that order, or in their own if it is empty. Sets `values` to the
  // scalar outputs. Each of a team runs a share of it.
  absl::Status run(int64_t batch, const Ints& order, std::vector<double>& values);

 private:
  struct Bound {
    Tensors feeds, unconverted;  // The same tensors, unless the data has another dtype.
    BoundEntry entry;
  };
  Batches(Session& session, std::string_view entry, Team& team)
      : session_(&session), team_(&team), entry_(entry) {}
  absl::StatusOr<Bound*> bound_for(int64_t whole_rows);

  Session* session_;
  Team* team_;
  std::string entry_;
  Tensors data_;
  std::vector<DType> dtypes_;
  std::vector<std::string> scalars_;
  int64_t rows_ = -1, batch_size_ = 0, count_ = 0;
  std::map<int64_t, Bound> bound_;
};

}  // namespace lazygrad::nn
