// Hash tables keyed by values and by nodes.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "lazygrad/graph/op.h"

namespace lazygrad {

template <class T>
using ValueMap = absl::flat_hash_map<Value, T>;
using ValueSet = absl::flat_hash_set<Value>;
template <class T>
using NodeMap = absl::flat_hash_map<const NodeData*, T>;
using NodeSet = absl::flat_hash_set<const NodeData*>;

// How often each value is a root, an operand of those nodes, or a result of their regions.
ValueMap<int> count_users(const std::vector<NodePtr>& nodes, const Values& roots);

}  // namespace lazygrad
