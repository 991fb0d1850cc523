// Softmax and attention.
#pragma once

#include <optional>

#include "lazygrad/graph/node.h"

namespace lazygrad {

Node softmax(const Operand& x, int axis = -1);
Node log_softmax(const Operand& x, int axis = -1);
// Over the elements where `mask` is true. The others are 0, as is a row with none left.
Node masked_softmax(const Operand& x, const Operand& mask, int axis = -1);

struct AttentionOptions {
  bool causal = false;            // Query i sees the keys up to i.
  std::optional<Node> mask = {};  // True where a query may look, or floats to add to the scores.
};
// softmax(q k^T / sqrt(width)) v, on [..., length, width].
Node attention(const Operand& q, const Operand& k, const Operand& v,
               const AttentionOptions& options = {});

}  // namespace lazygrad
