// Dropout.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

// Zeroes each element with probability p and scales the rest by 1 / (1 - p). The identity in
// inference.
Node dropout(const Operand& x, const Operand& p);

// Ascend's DropOutV3, bit for bit, in any mode. `offset` is a non-negative multiple of 4. The mask
// is u8, least significant bit first, 1 for kept, and padded with zeros to a multiple of 16 bytes.
struct Dropped {
  Node y, mask;
};
Dropped dropout_with_mask(const Operand& x, const Operand& p, const Operand& seed,
                          const Operand& offset);

}  // namespace lazygrad
