// A table with a row of metrics for each epoch.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "lazygrad/nn/fit_state.h"

namespace lazygrad::nn {

class MetricsCsv {
 public:
  // Writes the epochs so far. The rows that earlier runs of this model wrote stay in the file.
  static absl::StatusOr<MetricsCsv> create(const std::filesystem::path& path,
                                           const FitState& state);
  absl::Status add(int64_t epoch, const Tensors& metrics) const;

 private:
  std::filesystem::path path_;
  std::vector<std::string> names_;  // Of the columns after the epoch.
};

}  // namespace lazygrad::nn
