// How far a training run has come. It is kept in the session's metadata, so checkpoints hold it.
#pragma once

#include <string>
#include <vector>

#include "lazygrad/graph/tensors.h"

namespace lazygrad::nn {

struct FitState {
  static constexpr char kMetadataKey[] = "fit";

  int64_t earlier_epochs = 0;  // Of the runs before this one.
  int64_t epochs = 0;          // What this run was asked for; 0 once it is over.
  int64_t rows = 0, batch_size = 0, batches = 0;
  int64_t next_batch = 0;
  std::vector<double> sums;  // Of this epoch's training outputs, weighted by rows.
  std::vector<std::string> names;
  std::vector<std::vector<double>> history;  // For each finished epoch, a value for each name.

  int64_t epoch() const { return std::ssize(history); }
  Tensors metrics_of(int64_t epoch) const;
  Tensors metrics() const;

  std::string to_text() const;
  static FitState from_text(const std::string& text);  // A fresh state if it cannot be read.
};

}  // namespace lazygrad::nn
