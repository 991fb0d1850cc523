// Scalars over time, as TensorBoard reads them.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "lazygrad/graph/tensors.h"

namespace lazygrad {

class EventLog {
 public:
  static absl::StatusOr<EventLog> create(
      const std::filesystem::path& folder);  // With a new file in it.
  absl::Status add(int64_t step, const Tensors& scalars);

 private:
  absl::Status write_record(const std::string& bytes);

  std::filesystem::path path_;
};

}  // namespace lazygrad
