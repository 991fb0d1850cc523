// Follows one axis of a value through a graph of primitives, forwards and backwards.
#pragma once

#include "lazygrad/graph/value_map.h"

namespace lazygrad {

// The axes that must be cut together, if `seed` is cut into equal parts along its first.
class BatchAxes {
 public:
  // Nothing, if some value would have to be cut along two axes.
  static std::optional<BatchAxes> follow(const Values& roots, const Value& seed);

  int of(const Value& value) const;  // -1 if it has none.
  bool touches(const NodePtr& node) const;
  // Whether the node, on one part of its operands, gives that part of its results, or where a
  // result has no such axis, a term of it.
  bool can_cut(const NodePtr& node) const;
  int64_t common_factor() const;  // Of all their sizes.

 private:
  ValueMap<int> axes_;
};

}  // namespace lazygrad
