// Decides which device runs which nodes, in as few parts as it can.
#pragma once

#include "lazygrad/graph/value_map.h"
#include "lazygrad/runtime/device.h"

namespace lazygrad {

struct Partition {
  // One part, in the order of running: nodes of one device, or one scan, cond or call.
  struct Stage {
    const Device* device = nullptr;  // Null for control.
    NodePtr control = nullptr;
  };
  std::vector<Stage> stages;  // The last is the first device's, even if it has nothing to do.
  // Parameters and constants have no stage. Nor has a view, unless a buffer must hold it: each
  // stage that needs one makes its own.
  NodeMap<size_t> stage_of;
};

absl::StatusOr<Partition> partition(const std::vector<NodePtr>& order, const Values& results,
                                    const std::vector<const Device*>& devices);

}  // namespace lazygrad
