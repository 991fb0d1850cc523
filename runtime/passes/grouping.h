// Decides which nodes share a loop. A group is one loop over a shape. It may reduce, and may go on
// to use the reduced values if each comes from few enough elements to stay in the cache.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

// The elementwise ops and reductions among `order`, in groups that keep that order. With `join`
// false, each is alone.
using Groups = std::vector<std::vector<NodePtr>>;
Groups group_into_loops(const std::vector<NodePtr>& order, const Values& roots, bool join);

}  // namespace lazygrad
