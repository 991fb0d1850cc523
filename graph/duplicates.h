// Tells which nodes compute the same thing.
#pragma once

#include "lazygrad/graph/value_map.h"

namespace lazygrad {

class Duplicates {
 public:
  // The place for the first node that does what `node` would on these operands. It is null until
  // the caller fills it. A node that is like no other, such as a loop, has no place.
  NodePtr* first_like(const NodeData& node, Values operands);

 private:
  absl::flat_hash_map<std::tuple<const Op*, Values, std::string, int>, NodePtr> first_;
};

}  // namespace lazygrad
