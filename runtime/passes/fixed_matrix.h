// For products within the body of a scan, one of whose operands is the same in every step.
#pragma once

#include "lazygrad/ops/rules.h"

namespace lazygrad {

// The product with that operand transposed as the kernels read it fastest, or nothing if it is so
// already. `scan` moves the transpose out of the body, so it is done once.
inline Nodes with_matrix_laid_out(Call product, int fixed) {
  Labels labels = labels_of(product.node);
  Ints& own = fixed == 0 ? labels.a : labels.b;
  const int64_t axis = labels.result.empty() ? -1 : index_of(own, labels.result.back());
  if (axis < 0 || axis + 1 == std::ssize(own)) return {};
  product.x[fixed] = move_axis(product.x[fixed], static_cast<int>(axis), -1);
  std::rotate(own.begin() + axis, own.begin() + axis + 1, own.end());
  return {product.again(product.x, {{"a", labels.a}, {"b", labels.b}})};
}

}  // namespace lazygrad
