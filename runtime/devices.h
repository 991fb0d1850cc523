// The devices that a session can use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace lazygrad {

struct DeviceInfo {
  std::string name = {}, description = {};
  int64_t memory_bytes = 0, max_allocation_bytes = 0;  // 0: no stated limit.
  std::string precision = {};    // What it computes in a narrower dtype, if anything.
  std::string unavailable = {};  // Why, if so.
};

// The built-in ones, and those of each installed plugin.
std::vector<DeviceInfo> list_devices();

// What a session has done with its accelerators.
struct DeviceStatistics {
  int64_t launches = 0, allocations = 0, held_bytes = 0;
  int64_t uploaded_bytes = 0, downloaded_bytes = 0;
};

}  // namespace lazygrad
