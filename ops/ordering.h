// Running totals and sorting, along one axis.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

Node cumsum(const Operand& x, int axis = -1);
Node cumprod(const Operand& x, int axis = -1);

// Sorting is stable, and takes NaN as the largest value.
struct SortOptions {
  bool descending = false;
};
Node argsort(const Operand& x, int axis = -1, SortOptions options = {});
Node sort(const Operand& x, int axis = -1, SortOptions options = {});
struct TopK {
  Node values, indices;
};
TopK top_k(const Operand& x, Dim k, int axis = -1);  // Largest first.

}  // namespace lazygrad
