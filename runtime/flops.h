// Counts arithmetic: a multiply-add as two, and any other op on a float as one.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

struct FlopCounter {
  double of(const NodeData& node) const;
  double of_all(const Values& roots, int64_t first_id = 0) const;
  double elements(const Shape& shape) const;

  Graph graph;
  Sizes sizes;
  bool products_only = false;
};

}  // namespace lazygrad
