// Checks feeds against a graph's inputs.
#pragma once

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/tensors.h"

namespace lazygrad {

// The sizes that the feeds give to names, after checking the feeds against the graph's inputs.
absl::StatusOr<Sizes> sizes_from_feeds(const Graph& graph, const Tensors& feeds);

// A value for each name in the inputs' shapes: the one given, or `otherwise`.
absl::StatusOr<Sizes> complete_sizes(const Graph& graph, const Sizes& given, int64_t otherwise);

// The inputs that an entry needs.
std::vector<NodePtr> inputs_of(const StoredEntry& entry);

}  // namespace lazygrad
