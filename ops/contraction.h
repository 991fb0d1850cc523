// Matrix products.
#pragma once

#include <optional>
#include <string>

#include "lazygrad/graph/node.h"

namespace lazygrad {

// As in NumPy: leading axes broadcast, and a vector may stand on either side.
Node matmul(const Operand& a, const Operand& b);
// x times the transpose of `weight`, which is [out, in], plus `bias`.
Node linear(const Operand& x, const Operand& weight, const std::optional<Node>& bias = {});
// NumPy's einsum, "..." and the implicit form included. Operands are multiplied left to right.
Node einsum(std::string equation, const Nodes& operands, Source source = LAZYGRAD_CALLER);

}  // namespace lazygrad
