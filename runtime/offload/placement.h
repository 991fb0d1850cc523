// Decides which place computes which nodes, in few stages with few transfers between them.
#pragma once

#include "lazygrad/runtime/offload/places.h"

namespace lazygrad {

struct Stage {
  Place place = kHost;
  Values inputs = {}, results = {};  // Constants of one element are not among the inputs.
};

struct Placement {
  // In the order of starting. Each root that is not a leaf is a result of one stage.
  std::vector<Stage> stages;
  // What the host works out from single numbers alone, such as rates and step counts. Devices get
  // these with each launch.
  NodeSet scalars;
};

absl::StatusOr<Placement> place_nodes(const Graph& graph, const Values& roots, const Places& places,
                                      bool allow_fallback);

}  // namespace lazygrad
