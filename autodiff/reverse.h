// The driver of reverse mode.
#pragma once

#include <functional>

#include "lazygrad/graph/op.h"
#include "lazygrad/graph/value_map.h"

namespace lazygrad {

// The cotangents of `xs`, given those of `ys`; unset ones are zero. Nodes older than first_id are
// not looked into.
Nodes pull_back(const Graph& graph, const Values& ys, const Nodes& cotangents, const Values& xs,
                int64_t first_id = 0);

// The same for what `build` makes of c's operands, giving cotangents for the wanted ones.
Nodes pull_back_through(const Call& c, const std::vector<bool>& wanted,
                        const std::function<Nodes()>& build);

// In these, c.g may hold unset nodes.
Nodes reverse_scan(const Call& c, const std::vector<bool>& wanted);
Nodes reverse_cond(const Call& c, const std::vector<bool>& wanted);

// The float values that depend on xs.
ValueSet active_values(const std::vector<NodePtr>& order, const Values& xs);

Node or_zeros(const Node& cotangent, const Node& like);

}  // namespace lazygrad
