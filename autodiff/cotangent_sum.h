// Adds up the cotangents that the users of one value give it.
#pragma once

#include <map>

#include "lazygrad/graph/op.h"

namespace lazygrad {

class CotangentSum {
 public:
  // Gives the newest node of the sum, which holds the error if there is one.
  Node add(const Node& term);
  Node total();  // Unset if nothing was added.

 private:
  Node add_whole(const Node& term);

  DType dtype_ = DType::f32;
  Node sum_;  // In f32 once it holds two halves.
  // The cotangents of slices wait to be laid side by side, since each one within zeros would be as
  // large as the value. They are kept by axis, and then by where they begin.
  std::map<int, std::multimap<int64_t, Node>> slices_;
};

}  // namespace lazygrad
