// What npu-sim can compute, and how.
#pragma once

#include "lazygrad/plugins/npu_sim/arrays.h"

namespace lazygrad::plugin {

// Gets the node's operands, and then its result.
using Kernel = std::function<void(const lg_node& node, const std::vector<Array>& arrays)>;

// Throws the reason if there is none.
Kernel kernel_for(const lg_node& node);

}  // namespace lazygrad::plugin
